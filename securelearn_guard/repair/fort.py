"""FORT, feature-oriented adversarial training: copies of rows near the decision boundary, slightly moved."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from securelearn_guard.arrays import Array, Floats, Hashes, Ints, Mask
from securelearn_guard.config.settings import Fort, ModelKind
from securelearn_guard.diff.change import Change, Rows
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.repair.forest import grow_forest
from securelearn_guard.threads import in_chunks

TREES = {"rf": 16, "dt": 1}


class Classifier(Protocol):
    def predict_proba(self, points: Floats) -> Floats: ...


def fit_model(kind: ModelKind, points: Floats, labels: Ints) -> tuple[Classifier, Floats]:
    """A model of standardized points, and each column's importance. Every label from 0 up must occur."""
    if kind in TREES:
        forest = grow_forest(points, labels, TREES[kind])
        return forest, forest.importances
    model = _fit_scikit_learn(kind, points, labels)
    return model, _explained_variance(points, model.predict_proba(points))


def _fit_scikit_learn(kind: ModelKind, points: Floats, labels: Ints) -> Classifier:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neural_network import MLPClassifier

    if kind == "gnb":
        return GaussianNB(var_smoothing=1e-3).fit(points, labels)
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=40, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(points, labels)


def _explained_variance(points: Floats, chances: Floats) -> Floats:
    """How much of each column's variance lies between the predicted classes."""
    sizes = np.maximum(chances.sum(axis=0), 1)
    return ((chances.T @ (points - points.mean(axis=0))) ** 2 / sizes[:, None]).sum(axis=0)


MAX_CODES = 10  # a column with no more values than this holds codes or grades, and stays as it is
# With one size of step, the copies of a common value would share a new one: the mark of a backdoor.
JITTER = 0.1
SAMPLE_CELLS = 2**21
MAX_VALUE = 1e15  # past this a float cannot count in ones


@dataclass(frozen=True)
class Scale:
    """What each column's values are like."""

    mean: Floats
    spread: Floats
    bulk: Floats  # the spread, but no more than the range of the middle 90%: a long tail would inflate it
    low: Floats
    high: Floats
    whole: Mask
    movable: Mask

    def standardize(self, numbers: Array, columns: Ints | slice = slice(None)) -> Floats:
        """Gaps and infinities take the mean."""
        mean = self.mean[columns]
        points = (np.where(_ordinary(numbers), numbers, mean) - mean) / self.spread[columns]
        return points.clip(-1e6, 1e6).astype(np.float32)


@dataclass(frozen=True)
class Boundary:
    """What FORT learns from a sample, which is enough to make rows for any shard."""

    fort: Fort
    scale: Scale
    classes: Ints
    model: Classifier
    importances: Floats  # they sum to 1
    columns: Ints  # those that move

    def nearest(self, numbers: Array, labels: Ints, hashes: Hashes) -> Ints:
        """In each class, the share of its rows that the model gets right by the smallest margin."""
        width = max(numbers.shape[1], len(self.classes))
        parts = in_chunks(lambda rows: self._margins(numbers[rows], labels[rows]), len(labels), width)
        margins = np.concatenate(parts)
        order = np.lexsort((hashes, np.where(margins > 0, margins, np.inf), labels))
        sizes = np.bincount(labels)
        ranks = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        chosen = order[ranks < np.rint(self.fort.share * sizes)[labels[order]]]
        return np.sort(chosen[margins[chosen] > 0])

    def move(self, numbers: Array, hashes: Hashes) -> Array:
        """Add `c * sign(f * x + b)` standard deviations, keeping each value valid for its column."""
        scale, columns = self.scale, self.columns
        ordinary = _ordinary(numbers[:, columns])
        old = np.where(ordinary, numbers[:, columns], 0).astype(np.float64)
        signs = np.sign(self.importances[columns] * scale.standardize(old, columns) + self.fort.b)
        sizes = self.fort.c * scale.bulk[columns] * (1 + JITTER * (hashes[:, None] % 201 / 100 - 1))
        new = _tidy(old + signs * _steps(sizes, scale.whole[columns]))
        new = new.clip(np.minimum(old, scale.low[columns]), np.maximum(old, scale.high[columns]))
        moved = numbers.copy()
        moved[:, columns] = np.where(ordinary, new.astype(numbers.dtype), numbers[:, columns])
        return moved

    def rows(self, numbers: Array, labels: Ints, hashes: Hashes) -> tuple[Ints, Array]:
        """The positions of the rows to copy, and the copies. A copy always differs from its source."""
        sources = self.nearest(numbers, labels, hashes)
        old = numbers[sources]
        new = self.move(old, hashes[sources])
        differs = ((new != old) & np.isfinite(old)).any(axis=1)
        return sources[differs], new[differs]

    def _margins(self, numbers: Array, labels: Ints) -> Floats:
        chances = self.model.predict_proba(self.scale.standardize(numbers))
        own = labels[:, None] == self.classes
        return np.where(own, chances, 0).sum(axis=1) - np.where(own, 0, chances).max(axis=1)


def sample_size(width: int) -> int:
    """How many rows to learn from."""
    return int(np.clip(SAMPLE_CELLS // max(width, 1), 256, 2048))


def learn_boundary(numbers: Array, labels: Ints, fort: Fort, fixed: int = 0) -> Boundary | None:
    """None if there is no boundary or nothing can move. The last `fixed` columns only inform the model."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or numbers.shape[1] == fixed:
        return None
    scale = _measure(numbers)
    movable = np.flatnonzero(scale.movable[: numbers.shape[1] - fixed])
    if not len(movable):
        return None
    model, weights = fit_model(fort.model, scale.standardize(numbers), codes)
    columns = movable[(weights[movable] >= weights[movable].mean()) & (weights[movable] > 0)]
    return Boundary(fort, scale, classes, model, weights / weights.sum(), columns) if len(columns) else None


def fort_rows(numbers: Array, labels: Array, fort: Fort) -> tuple[Ints, Array]:
    """FORT for plain arrays: the positions of the rows copied, and the moved copies to append."""
    codes = np.unique(labels, return_inverse=True)[1]
    hashes = np.random.default_rng(0).integers(2**64, size=len(codes), dtype=np.uint64)
    sample = np.argsort(hashes)[: sample_size(numbers.shape[1])]
    boundary = learn_boundary(numbers[sample], codes[sample], fort)
    return boundary.rows(numbers, codes, hashes) if boundary else (sample[:0], numbers[:0])


def _measure(numbers: Array) -> Scale:
    values = np.sort(np.where(_ordinary(numbers), numbers.astype(np.float64), np.nan), axis=0)
    values[0] = np.nan_to_num(values[0])  # gaps sort last, so this fills only columns that are all gaps
    spread = np.nanstd(values, axis=0)
    ranks = np.outer([0.05, 0.95], np.count_nonzero(~np.isnan(values), axis=0)).astype(np.intp)
    (middle,) = np.diff(np.take_along_axis(values, ranks, axis=0), axis=0)
    return Scale(
        mean=np.nanmean(values, axis=0),
        spread=np.where(spread > 0, spread, 1),
        bulk=np.where(middle > 0, np.minimum(spread, middle), spread),
        low=values[0],
        high=np.nanmax(values, axis=0),
        whole=~(np.abs(values - np.rint(values)) > 0).any(axis=0),
        movable=(np.diff(values, axis=0) > 0).sum(axis=0) >= MAX_CODES,
    )


def _ordinary(numbers: Array) -> Mask:
    return (numbers > -MAX_VALUE) & (numbers < MAX_VALUE)


def _steps(sizes: Floats, whole: Mask) -> Floats:
    return np.where(whole, np.maximum(np.rint(sizes), sizes > 0), _tidy(sizes, digits=3))


def _tidy(values: Floats, digits: int = 14) -> Floats:
    """Round to significant digits, so that 5.1 + 0.0083 is written as 5.1083."""
    with np.errstate(all="ignore"):
        unit = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values))))
        return np.where(np.isfinite(unit) & (unit >= 1), np.rint(values * unit) / unit, values)


MIN_WORD_ROWS = 5

WordValues = Mapping[str, Mapping[str, float]]  # column -> word -> the number that stands for it


@dataclass(frozen=True)
class Augmenter:
    boundary: Boundary
    words: WordValues

    def rows(self, rows: Rows) -> tuple[Ints, Array]:
        """The positions of the rows to copy, and the copies' numbers."""
        sources, moved = self.boundary.rows(_matrix(rows.features, self.words), rows.labels, rows.row_hashes)
        return sources, moved[:, : len(rows.features.number_names)]


def choose_sample(change: Change, usable: Mask, width: int) -> Ints:
    """By hash, so that row order changes nothing."""
    rows, size = np.flatnonzero(usable), sample_size(width)
    keys = change.row_hashes[rows] + change.labels[rows].astype(np.uint64)
    lowest = np.argpartition(keys, size)[:size] if len(rows) > size else np.arange(len(rows))
    return rows[lowest[np.argsort(keys[lowest])]]


def learn_augmenter(sample: Rows, fort: Fort) -> Augmenter | None:
    """None if no number can move."""
    words = {name: _mean_labels(column, sample.labels) for name, column in sample.features.categories.items()}
    boundary = learn_boundary(_matrix(sample.features, words), sample.labels, fort, fixed=len(words))
    return Augmenter(boundary, words) if boundary else None


def _mean_labels(column: DictColumn, labels: Ints) -> dict[str, float]:
    """A word stands for its rows' mean label, which puts words of one class side by side."""
    counts = np.bincount(column.codes + 1)[1:]
    sums = np.bincount(column.codes + 1, labels)[1:]
    common = np.flatnonzero(counts >= MIN_WORD_ROWS).tolist()
    return {column.values[code].as_py(): sums[code] / counts[code] for code in common}


def _matrix(features: Features, words: WordValues) -> Array:
    columns = []
    for name, values in words.items():
        column = features.categories[name]
        lookup = [values.get(word, np.nan) for word in column.values.to_pylist()]
        columns.append(np.array([*lookup, np.nan])[column.codes])
    return np.column_stack([features.numbers, *columns]) if columns else features.numbers
