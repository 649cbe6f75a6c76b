"""The user's own classifier or probabilities, as out-of-sample probabilities for every row."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing

from securelearn_guard.api.inputs import as_input
from securelearn_guard.arrays import Array, Floats, Ints
from securelearn_guard.attempt import decisive
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError
from securelearn_guard.learn.stacking import softmax
from securelearn_guard.sources.job import Job, OwnProbabilities

FOLDS = 5
MEMORIZED = 0.9  # of the labels that the built-in learners call false: a model that backs so many saw them


def own_probabilities(
    data: tuple[Any, Any], reference: tuple[Any, Any] | None, settings: Settings, model: Any, pred_probs: Any
) -> OwnProbabilities:
    """`data` and `reference` are features and labels, or a frame and None. Give `model` or `pred_probs`."""
    if model is not None and pred_probs is not None:
        raise InputError("give model= or pred_probs=, not both")
    if settings.task != "classification" or settings.method == "paper":
        raise InputError("model= and pred_probs= are for classes, and for the method calibrated")
    features, labels = _split(*data, settings)
    codes, classes = pd.factorize(labels, sort=True)
    if model is None:
        return OwnProbabilities(codes, _validated(pred_probs, len(codes), classes))
    if isinstance(model, type) or not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise InputError(f"model= takes a scikit-learn classifier, not {type(model).__name__}")
    if reference is None:
        return OwnProbabilities(codes, _cross_validated(model, features, codes, len(classes)))
    # Only trusted rows train it, so that the rows under review cannot vouch for each other.
    trusted, trusted_labels = _split(*reference, settings)
    trusted_codes = pd.Index(classes).get_indexer(trusted_labels)
    known = np.flatnonzero(trusted_codes >= 0)
    fitted = clone(model).fit(_safe_indexing(trusted, known), trusted_codes[known])
    of_trusted = _cross_validated(model, trusted, trusted_codes, len(classes))
    return OwnProbabilities(codes, _predict(fitted, features, len(classes)), of_trusted)


def refuse_in_sample(job: Job) -> None:
    """For a job that passed. Probabilities from a model that memorized the labels would pass any of them."""
    assert job.own_probabilities
    agrees = job.own_probabilities.current.argmax(1) == job.own_probabilities.columns
    alone = decisive(replace(job, own_probabilities=None)).result
    doubted = [flag.place.index for flag in alone.flags if flag.rule == "label-flip"]
    if alone.verdict == "fail" and doubted and agrees[doubted].mean() >= MEMORIZED:
        raise InputError(
            f"pred_probs look in-sample: they back {agrees[doubted].sum():,} of the {len(doubted):,} labels "
            "that fail the check without them; give out-of-fold ones, as from cross_val_predict, or model="
        )


def _split(data: Any, y: Any, settings: Settings) -> tuple[Any, Array]:
    """The features as the user's model takes them, and one label a row."""
    if y is None:
        label = as_input(data, None, settings.label).read(settings, None).reading.label
        names = list(map(str, getattr(data, "column_names", None) or data.columns))
        kept = [
            at
            for at, name in enumerate(names)
            if name not in (label, settings.source, *settings.key, *settings.ignore)
        ]
        data, y = _safe_indexing(data, kept, axis=1), _safe_indexing(data, names.index(label), axis=1)
    labels = np.asarray(y)
    return data.tocsr() if hasattr(data, "tocsr") else data, labels.argmax(1) if labels.size > len(
        labels
    ) else labels.ravel()


def _validated(pred_probs: Any, rows: int, classes: Array) -> Floats:
    names = list(map(str, classes))  # a header that was read from a file holds strings
    if isinstance(pred_probs, pd.DataFrame):
        if set(pred_probs.columns) == set(names):
            pred_probs = pred_probs[names]
        elif set(pred_probs.columns) == set(classes):
            pred_probs = pred_probs[list(classes)]
    try:
        proba = np.asarray(pred_probs, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"pred_probs must be numbers: {error}") from error
    if proba.shape != (rows, len(classes)):
        raise InputError(
            f"pred_probs has shape {proba.shape}, for {rows:,} rows of {len(classes):,} classes; "
            "give a column for each class, in sorted order"
        )
    if not ((proba >= 0).all() and np.allclose(proba.sum(1), 1, atol=0.02)):
        raise InputError("each row of pred_probs must be probabilities that sum to 1, not logits")
    return proba


def _cross_validated(model: Any, features: Any, codes: Ints, classes: int) -> Floats:
    proba, rows = np.full((len(codes), classes), 1 / classes, np.float32), np.flatnonzero(codes >= 0)
    if (largest := np.bincount(codes[rows], minlength=1).max()) < FOLDS:
        raise InputError(f"model= is cross-validated {FOLDS} ways, and the largest class has {largest} rows")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes too small for each fold
        folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(rows, codes[rows]))
    for learnt, left_out in ((rows[first], rows[second]) for first, second in folds):
        fitted = clone(model).fit(_safe_indexing(features, learnt), codes[learnt])
        proba[left_out] = _predict(fitted, _safe_indexing(features, left_out), classes)
    return proba


def _predict(fitted: Any, features: Any, classes: int) -> Floats:
    """With a column for every class. They need not be calibrated, so margins or bare answers will do."""
    if hasattr(fitted, "predict_proba"):
        known = fitted.predict_proba(features)
    elif hasattr(fitted, "decision_function"):
        margins = fitted.decision_function(features)
        known = softmax(margins if margins.ndim > 1 else np.column_stack([-margins, margins]))
    else:
        known = fitted.predict(features)[:, None] == fitted.classes_
    proba = np.zeros((len(known), classes), np.float32)
    proba[:, fitted.classes_] = known
    return proba
