"""The paper's four models and its metrics, on plain vectors that owe nothing to the gate's encoder."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.config.settings import ModelKind
from securelearn_guard.formats.table import DictColumn, Features, normalize_label

DROPPED = -1  # in place of the label of a row that a defence removed
MAX_CATEGORIES = 32
MAX_DEVIATIONS = 20
TREES = 30
HIDDEN_UNITS = 64
STEPS = 400  # of 200 rows each
WORDS = HashingVectorizer(n_features=1024, alternate_sign=False, binary=True, norm=None, dtype=np.float32)


@dataclass(frozen=True)
class Vectorizer:
    """Features to vectors: standardized, mean-imputed numbers, one-hot categories and hashed words."""

    mean: Floats
    spread: Floats
    categories: Mapping[str, OneHotEncoder]

    @classmethod
    def fit(cls, features: Features) -> Self:
        numbers = np.ma.masked_invalid(features.numbers.astype(np.float64))
        # Pixels share one scale, or a corner that is nearly always blank would outweigh the rest.
        spread = np.ma.filled(numbers.std(axis=None if features.image_shape else 0), 0)
        categories = {name: _one_hot(strings) for name, strings in features.categories.items()}
        return cls(numbers.mean(axis=0).filled(0), np.where(spread > 0, spread, 1), categories)

    def __call__(self, features: Features) -> Floats:
        scaled = np.nan_to_num((features.numbers - self.mean) / self.spread)
        blocks = [
            scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS),
            *(
                self.categories[name].transform(_cells(each)[:, None])
                for name, each in features.categories.items()
            ),
            *(WORDS.transform(_cells(strings)).toarray() for strings in features.texts.values()),
        ]
        return np.hstack(blocks, dtype=np.float32)


def leading_components(vectors: Floats, count: int = 40) -> Floats:
    """The vectors' first `count` principal components, or the vectors themselves if they are as few."""
    if min(vectors.shape) <= count:
        return vectors
    return PCA(count, svd_solver="randomized", random_state=0).fit_transform(vectors)


def _one_hot(strings: DictColumn) -> OneHotEncoder:
    encoder = OneHotEncoder(
        max_categories=MAX_CATEGORIES, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    return encoder.fit(_cells(strings)[:, None])


def _cells(strings: DictColumn) -> Array:
    return np.array([*map(normalize_label, strings.values.to_pylist()), ""], object)[strings.codes]


def train(kind: ModelKind, vectors: Floats, labels: Ints, seed: int) -> Any:
    """A scikit-learn classifier of this kind, fitted."""
    epochs = max(10, STEPS * 200 // max(len(labels), 200))
    model = {
        "rf": RandomForestClassifier(TREES, random_state=seed),
        "dt": DecisionTreeClassifier(random_state=seed),
        "gnb": GaussianNB(),
        "mlp": MLPClassifier((HIDDEN_UNITS,), learning_rate_init=0.002, max_iter=epochs, random_state=seed),
    }[kind]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(vectors, labels)


def model_scores(truth: Ints, predicted: Ints) -> dict[str, float]:
    """Accuracy; recall and F1 averaged over the true classes; FDR averaged over the predicted ones."""
    size = max(truth.max(), predicted.max()) + 1
    actual, claimed = np.bincount(truth, minlength=size), np.bincount(predicted, minlength=size)
    hits = np.bincount(truth[truth == predicted], minlength=size)
    present, named = actual > 0, claimed > 0
    return {
        "accuracy": _share(truth == predicted),
        "recall": float(np.mean(hits[present] / actual[present])),
        "f1": float(np.mean(2 * hits[present] / (actual + claimed)[present])),
        "fdr": float(np.mean(1 - hits[named] / claimed[named])),
    }


def defence_scores(truth: Ints, poisoned: Ints, defended: Ints) -> dict[str, float]:
    """What a defence did, given each row's label at three points. A row that it removed is `DROPPED`.

    A poisoned row is detected if it was relabelled or dropped, and corrected only if it has its true label
    again. An honest row is harmed if it was relabelled or dropped.
    """
    false, touched = poisoned != truth, defended != poisoned
    return {
        "detection": _share(touched[false]),
        "correction": _share((defended == truth)[false]),
        "harmed": _share(touched[~false]),
    }


def _share(mask: Mask) -> float:
    return float(mask.mean()) if len(mask) else float("nan")
