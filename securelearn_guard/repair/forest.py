"""A small random forest (Breiman, 2001) of shallow histogram trees, for FORT.

Every failed check writes FORT rows, and importing scikit-learn for them would take longer than the check.
The tests hold its Gini importances and probabilities to scikit-learn's.
"""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Ints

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
