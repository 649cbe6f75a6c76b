"""Fit a method on a sample, score any chunk of rows, and merge the chunks."""

from collections.abc import Iterator, Sequence

import numpy as np

from securelearn_guard.arrays import Ints
from securelearn_guard.config.settings import Method, Settings
from securelearn_guard.detect.calibrated import Calibrated
from securelearn_guard.detect.copies import novelty
from securelearn_guard.detect.evidence import Evidence
from securelearn_guard.detect.paper import Paper
from securelearn_guard.detect.scores import Scores
from securelearn_guard.detect.teacher import LEAST_CLASS
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.encode.parts import WIDE
from securelearn_guard.phrases import listed
from securelearn_guard.result import Notice
from securelearn_guard.threads import serial_blas

__all__ = ["Fitted", "Scores", "can_teach", "fit", "merge", "sample_size", "score"]

Fitted = Calibrated | Paper
HANDFUL = 100
POORLY = 0.3  # of the way from guessing to always right


def sample_size(width: int, method: Method = "calibrated") -> int:
    """Wide rows take more examples to learn. The paper's vote asks every row, as far as memory allows."""
    rows, cells = (
        (100_000, 60_000_000) if method == "paper" else (12_000 if width > WIDE else 6_000, 12_000_000)
    )
    return max(min(rows, cells // max(width, 1)), 2_000)


def can_teach(trusted_labels: Ints, reviewed: int) -> bool:
    """A handful of trusted rows knows less than the rows under review do themselves."""
    sizes = np.bincount(trusted_labels[trusted_labels >= 0])
    return bool((sizes >= LEAST_CLASS).sum() >= 2 and sizes.sum() >= min(HANDFUL, reviewed / 10))


def fit(sample: Sample, change: Change, settings: Settings) -> Fitted:
    with serial_blas():
        return (Paper if settings.method == "paper" else Calibrated).fit(sample, change, settings)


def score(fitted: Fitted, rows: Rows) -> Scores:
    return fitted.score(rows)


def merge(fitted: Fitted, parts: Sequence[Scores], change: Change) -> Evidence:
    scores, labels = Scores.join(parts), change.labels[change.reviewed]
    judged, weights, baseline = scores.doubts.judged, np.ones(len(labels), np.float32), 0.0
    warnings = list(_unjudged(labels[~judged], change))
    if isinstance(fitted, Calibrated):
        warnings += _blind(fitted)
        if fitted.lens.audit and not change.audit:
            warnings.append(
                Notice(
                    "label-flip", "the trusted rows are too few to learn from, so the new rows were audited"
                )
            )
        if fitted.copies:
            weights = novelty(fitted.copies, scores.agreeing, scores.doubts.odds < 0, change)
            baseline = fitted.lens.lesson.stack.rate
    return Evidence(
        scores.doubts,
        weights,
        tuple(zip(fitted.patterns, scores.found, strict=True)),
        None if change.audit else baseline,
        _model_fdr(labels[judged], scores.predicted[judged]),
        len(fitted.lens.known),
        tuple(warnings),
    )


def _model_fdr(labels: Ints, predicted: Ints) -> float:
    """FP / (FP + TP), averaged over the classes that were predicted."""
    called, wrong = np.bincount(predicted), np.bincount(predicted, labels != predicted)
    return float(np.mean(wrong[called > 0] / called[called > 0])) if len(labels) else 0.0


def _unjudged(labels: Ints, change: Change) -> Iterator[Notice]:
    if len(labels := labels[labels >= 0]):
        names = [change.classes[label] for label in np.unique(labels)]
        rows = "1 row was" if len(labels) == 1 else f"{len(labels):,} rows were"
        why = f"fewer than {LEAST_CLASS} different {'rows' if change.audit else 'trusted rows'} to learn from"
        yield Notice(
            "label-flip",
            f"{rows} not judged: {listed(names, 5)} {'has' if len(names) == 1 else 'each have'} {why}",
        )


def _blind(fitted: Calibrated) -> Iterator[Notice]:
    lesson, taught = fitted.lens.lesson, fitted.lens.taught
    right = (lesson.chances / taught.mix[:, None]).argmax(0) == taught.labels
    recall, guess = (
        np.mean(np.bincount(taught.labels, right, len(taught.mix)) / taught.mix / len(right)),
        1 / len(taught.mix),
    )
    clear = np.mean(lesson.chances.max(0) > 0.9)
    if lesson.stack.rate < 0.05 and ((recall - guess) / (1 - guess) < POORLY or clear < POORLY):
        message = f"the features tell the classes apart poorly ({recall:.0%} right, {guess:.0%} by guessing)"
        yield Notice("label-flip", f"{message}, so little could be checked and false labels may go unseen")
