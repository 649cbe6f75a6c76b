"""FORT, feature-oriented adversarial training: copies of rows near the decision boundary, slightly moved.

From the SecureLearn paper. docs/method.md gives the steps, and where they differ from the paper's.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from securelearn_guard.arrays import Array, Floats, Hashes, Ints, Mask, count_codes
from securelearn_guard.config.settings import Fort, ModelKind
from securelearn_guard.diff.change import Change, Rows
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.formats.tags import TagSets
from securelearn_guard.threads import in_chunks

TREES = {"rf": 16, "dt": 1}
MIN_CATEGORY_ROWS = 5  # the mean label of fewer rows gives each row's own away
MAX_CODES = 10  # a column with no more values than this holds codes or grades, and stays as it is
# With one size of step, the copies of a common value would share a new one: the mark of a backdoor.
JITTER = 0.1
SAMPLE_CELLS = 2**21
MAX_VALUE = 1e15  # past this a float cannot count in ones


TargetEncoding = Mapping[str, Mapping[str, float]]  # column -> category -> the mean label of its rows


@dataclass(frozen=True)
class Augmenter:
    """Makes the FORT rows of any shard. Categories inform its model, and only numbers move."""

    boundary: Boundary
    encoding: TargetEncoding
    groups: Ints  # for each class of the change, the one that the boundary knows it by

    def __call__(self, rows: Rows) -> tuple[Ints, Array]:
        """The positions of the rows to copy, and the copies' numbers."""
        sources, moved = self.boundary.rows(
            _matrix(rows.features, self.encoding), self.groups[rows.labels], rows.row_hashes
        )
        return sources, moved[:, : len(rows.features.number_names)]


def fit_augmenter(
    change: Change, fetch: Callable[[Ints], Rows], usable: Mask, fort: Fort
) -> Augmenter | None:
    """An augmenter fitted on a sample of the `usable` current rows. None if no number can move."""
    rows = np.flatnonzero(usable)
    if not (len(rows) and fort.share and fort.c):
        return None
    width = len(fetch(rows[:1]).features.number_names)
    sample = fetch(_sample(change, rows, int(np.clip(SAMPLE_CELLS // max(width, 1), 256, 2048))))
    categories, groups = sample.features.categories, _groups(change, sample.labels)
    encoding = {name: _mean_labels(column, groups[sample.labels]) for name, column in categories.items()}
    boundary = fit_boundary(
        _matrix(sample.features, encoding), groups[sample.labels], fort, fixed=len(encoding)
    )
    return Augmenter(boundary, encoding, groups) if boundary else None


def _groups(change: Change, labels: Ints) -> Ints:
    """Numbers have their boundaries between quartiles, and sets where the commonest tag changes."""
    every = np.arange(len(change.classes))
    if change.task == "regression":
        quartiles = np.quantile(labels, [0.25, 0.5, 0.75], method="lower")
        return np.searchsorted(quartiles.clip(max=labels.max() - 1), every)
    if change.task == "multilabel":
        sets = TagSets.of(change.classes)
        common = np.argsort(-sets.counts(count_codes(labels, len(every))), kind="stable")[: MAX_GROUPS - 1]
        return np.column_stack([sets.matrix(every, common), np.ones(len(every), bool)]).argmax(1)
    return every


def _sample(change: Change, rows: Ints, size: int) -> Ints:
    """Chosen by hash, so that row order changes nothing."""
    keys = change.row_hashes[rows] + change.labels[rows].astype(np.uint64)
    lowest = np.argpartition(keys, size)[:size] if len(rows) > size else np.arange(len(rows))
    by_key = np.argsort(keys[lowest])
    return rows[lowest[by_key]]


def _mean_labels(column: DictColumn, labels: Ints) -> dict[str, float]:
    """Target encoding, which puts the categories of one class side by side."""
    counts = np.bincount(column.codes + 1)[1:]
    sums = np.bincount(column.codes + 1, labels)[1:]
    common = np.flatnonzero(counts >= MIN_CATEGORY_ROWS).tolist()
    return {column.values[code].as_py(): sums[code] / counts[code] for code in common}


def _matrix(features: Features, encoding: TargetEncoding) -> Array:
    columns = []
    for name, values in encoding.items():
        column = features.categories[name]
        lookup = [values.get(word, np.nan) for word in column.values.to_pylist()]
        columns.append(np.array([*lookup, np.nan])[column.codes])
    return np.column_stack([features.numbers, *columns]) if columns else features.numbers


@dataclass(frozen=True)
class Boundary:
    """A classifier's decision boundary, and the columns that matter to it."""

    fort: Fort
    stats: ColumnStats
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
        quotas = np.rint(self.fort.share * sizes)[labels[order]]
        chosen = order[ranks < quotas]
        has_margin = margins[chosen] > 0
        return np.sort(chosen[has_margin])

    def move(self, numbers: Array, hashes: Hashes) -> Array:
        """Add `c * sign(f * x + b)` standard deviations, keeping each value valid for its column."""
        stats, columns = self.stats, self.columns
        ordinary = _is_measurement(numbers[:, columns])
        old = np.where(ordinary, numbers[:, columns], 0).astype(np.float64)
        signs = np.sign(self.importances[columns] * stats.standardize(old, columns) + self.fort.b)
        sizes = self.fort.c * stats.bulk[columns] * (1 + JITTER * (hashes[:, None] % 201 / 100 - 1))
        new = _significant(old + signs * _steps(sizes, stats.whole[columns]))
        floor, ceiling = np.minimum(old, stats.low[columns]), np.maximum(old, stats.high[columns])
        new = new.clip(floor, ceiling)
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
        proba = self.model.predict_proba(self.stats.standardize(numbers))
        own = labels[:, None] == self.classes
        return np.where(own, proba, 0).sum(axis=1) - np.where(own, 0, proba).max(axis=1)


def fit_boundary(numbers: Array, labels: Ints, fort: Fort, fixed: int = 0) -> Boundary | None:
    """The boundary, or None if there is none or nothing can move. The last `fixed` columns never move."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or numbers.shape[1] == fixed:
        return None
    stats = _column_stats(numbers)
    movable = np.flatnonzero(stats.movable[: numbers.shape[1] - fixed])
    if not len(movable):
        return None
    model, weights = _fit_classifier(fort.model, stats.standardize(numbers), codes)
    columns = movable[(weights[movable] >= weights[movable].mean()) & (weights[movable] > 0)]
    return Boundary(fort, stats, classes, model, weights / weights.sum(), columns) if len(columns) else None


class Classifier(Protocol):
    """A fitted model, with scikit-learn's interface."""

    def predict_proba(self, points: Floats) -> Floats: ...


def _fit_classifier(kind: ModelKind, points: Floats, labels: Ints) -> tuple[Classifier, Floats]:
    """A model of standardized points, and each column's importance. Every label from 0 up must occur."""
    if kind in TREES:
        forest = fit_forest(points, labels, TREES[kind])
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


def _explained_variance(points: Floats, proba: Floats) -> Floats:
    """How much of each column's variance lies between the predicted classes."""
    sizes = np.maximum(proba.sum(axis=0), 1)
    return ((proba.T @ (points - points.mean(axis=0))) ** 2 / sizes[:, None]).sum(axis=0)


@dataclass(frozen=True)
class ColumnStats:
    """The centre, spread and range of each column, and whether its values may move."""

    mean: Floats
    spread: Floats
    bulk: Floats  # the spread, but no more than the range of the middle 90%: a long tail would inflate it
    low: Floats
    high: Floats
    whole: Mask
    movable: Mask

    def standardize(self, numbers: Array, columns: Ints | slice = slice(None)) -> Floats:
        """Z-scores. Missing and infinite cells take the mean."""
        mean = self.mean[columns]
        points = (np.where(_is_measurement(numbers), numbers, mean) - mean) / self.spread[columns]
        return points.clip(-1e6, 1e6).astype(np.float32)


def _column_stats(numbers: Array) -> ColumnStats:
    values = np.sort(np.where(_is_measurement(numbers), numbers.astype(np.float64), np.nan), axis=0)
    values[0] = np.nan_to_num(values[0])  # missing cells sort last, so this fills only empty columns
    spread = np.nanstd(values, axis=0)
    ranks = np.outer([0.05, 0.95], np.count_nonzero(~np.isnan(values), axis=0)).astype(np.intp)
    (middle,) = np.diff(np.take_along_axis(values, ranks, axis=0), axis=0)
    return ColumnStats(
        mean=np.nanmean(values, axis=0),
        spread=np.where(spread > 0, spread, 1),
        bulk=np.where(middle > 0, np.minimum(spread, middle), spread),
        low=values[0],
        high=np.nanmax(values, axis=0),
        whole=~(np.abs(values - np.rint(values)) > 0).any(axis=0),
        movable=(np.diff(values, axis=0) > 0).sum(axis=0) >= MAX_CODES,
    )


def _is_measurement(numbers: Array) -> Mask:
    return (numbers > -MAX_VALUE) & (numbers < MAX_VALUE)


def _steps(sizes: Floats, whole: Mask) -> Floats:
    rounded = np.maximum(np.rint(sizes), sizes > 0)
    return np.where(whole, rounded, _significant(sizes, digits=3))


def _significant(values: Floats, digits: int = 14) -> Floats:
    """Round to significant digits, so that 5.1 + 0.0083 is written as 5.1083."""
    with np.errstate(all="ignore"):
        unit = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values))))
        return np.where(np.isfinite(unit) & (unit >= 1), np.rint(values * unit) / unit, values)


# A small random forest (Breiman, 2001) of shallow histogram trees
#
# Every failed check writes FORT rows, and importing scikit-learn for them would take longer than the check.
# The tests hold its Gini importances and probabilities to scikit-learn's.

MAX_DEPTH = 7
BINS = 16
MIN_SAMPLES_LEAF = 8  # with fewer rows a leaf would learn a false label, and FORT would then copy it
MAX_GROUPS = 16  # with more classes, each tree splits on its own random grouping of them


@dataclass(frozen=True)
class Tree:
    """A full binary tree. Node n of one level leads to nodes 2n and 2n + 1 of the next."""

    splits: tuple[tuple[Ints, Floats], ...]  # for each level, each node's column and threshold
    leaves: Floats  # leaves x classes
    gains: Floats  # the Gini impurity that each column removes

    def predict_proba(self, points: Floats) -> Floats:
        cells, starts = points.ravel(), np.arange(len(points)) * points.shape[1]
        nodes = np.zeros(len(points), np.intp)
        for columns, thresholds in self.splits:
            nodes = 2 * nodes + (cells[starts + columns[nodes]] > thresholds[nodes])
        return self.leaves[nodes]


@dataclass(frozen=True)
class Forest:
    """The mean of several trees."""

    trees: tuple[Tree, ...]

    @property
    def importances(self) -> Floats:
        return np.sum([tree.gains for tree in self.trees], axis=0)

    def predict_proba(self, points: Floats) -> Floats:
        points = np.ascontiguousarray(points)
        return np.divide(sum(tree.predict_proba(points) for tree in self.trees), len(self.trees))


def fit_forest(points: Floats, labels: Ints, trees: int) -> Forest:
    """A forest of `trees` trees, each on a draw of the rows and columns. A single tree sees them all."""
    rng = np.random.default_rng(0)
    count, width = points.shape
    edges = np.sort(points, axis=0)[np.arange(1, BINS) * count // BINS]
    bins = np.zeros(points.shape, np.uint8)
    for edge in edges:
        bins += points > edge
    tried = width if trees == 1 else int(np.ceil(np.sqrt(width)))
    draws = [np.arange(count)] if trees == 1 else rng.integers(count, size=(trees, count))
    classes = int(labels.max()) + 1
    return Forest(tuple(_grow(bins[rows], edges, labels[rows], classes, tried, rng) for rows in draws))


def _grow(
    bins: Ints, edges: Floats, labels: Ints, classes: int, tried: int, rng: np.random.Generator
) -> Tree:
    count, width = bins.shape
    groups = rng.permutation(classes)[labels] % MAX_GROUPS
    nodes, gains, splits = np.zeros(count, np.intp), np.zeros(width), []
    for level in range(MAX_DEPTH):
        offered = rng.permutation(width)[:tried]
        gain = _split_gains(bins[:, offered], groups, nodes, 2**level)
        best, cuts = np.divmod(gain.argmax(axis=1), BINS - 1)
        columns, won = offered[best], gain.max(axis=1)
        np.add.at(gains, columns, won)
        splits.append((columns, np.where(won > 0, edges[cuts, columns], np.inf)))
        nodes = 2 * nodes + ((bins[np.arange(count), columns[nodes]] > cuts[nodes]) & (won > 0)[nodes])
    counts = np.bincount(nodes * classes + labels, minlength=2**MAX_DEPTH * classes).reshape(-1, classes)
    return Tree(tuple(splits), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), gains)


def _split_gains(bins: Ints, groups: Ints, nodes: Ints, node_count: int) -> Floats:
    """Nodes x (columns x cuts): the impurity that each split would remove."""
    shape = (int(groups.max()) + 1, node_count, bins.shape[1], BINS)
    cells = ((groups * node_count + nodes)[:, None] * shape[2] + np.arange(shape[2])) * BINS + bins
    below = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape).cumsum(axis=3)
    left, whole = below[..., :-1], below[..., -1:]
    gains = (_purity(left) + _purity(whole - left) - _purity(whole)).round(6)
    allowed = np.minimum(left.sum(axis=0), (whole - left).sum(axis=0)) >= min(
        MIN_SAMPLES_LEAF, len(nodes) // 20
    )
    return (gains * allowed).reshape(node_count, -1)


def _purity(counts: Ints) -> Floats:
    return np.einsum("g...,g...->...", counts, counts) / np.maximum(counts.sum(axis=0), 1)
