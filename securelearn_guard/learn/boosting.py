"""Stochastic gradient boosting (Friedman, 2002) of histogram trees, for squared error or log loss.

A model is grown for each fold that is left out, all in the same array operations. It is written here since
importing scikit-learn would take as long as fitting it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask, expit, logit

FOLDS, ROUNDS, DEPTH, LEARNING_RATE = 5, 120, 6, 0.18
BINS, OFFERED_CUTS = 256, 16  # each tree may cut a column at a few of its edges, drawn anew
SPLIT_ROWS, SPLIT_COLUMNS = 4000, 8  # a tree's splits are chosen on so many; its leaves use every row
LEAF_PENALTY = 8.0  # in rows


class TreeLevel(NamedTuple):
    """One level of a full binary tree for each fold. Node n leads to nodes 2n and 2n + 1 of the next."""

    columns: Ints
    cuts: Array


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """For one output."""

    edges: Floats  # columns x edges
    trees: list[tuple[list[TreeLevel], Floats]]  # the levels and the leaves of each round
    mean: float
    importances: Floats  # the squared error that each column removes
    residuals: Floats  # folds x training rows. By default, row r is left out of fold r % `FOLDS`

    @classmethod
    def fit(
        cls,
        points: Floats,
        target: Array,
        weights: Floats,
        is_learnt: Mask | None = None,
        rounds: int = ROUNDS,
    ) -> tuple[Self, Floats]:
        """Also gives each row's score by the model that left it out. The rows must be in random order.

        `is_learnt` is folds x rows, and may leave each row out of one fold at most. For a boolean target,
        scores are a quarter of the log odds.
        """
        (count, width), rng = points.shape, np.random.default_rng(0)
        edges = np.array([_edges(column) for column in points.T])
        codes, mean = _codes(points, edges), float(weights @ target / weights.sum())
        if is_learnt is None:
            is_learnt = np.arange(count) % FOLDS != np.arange(FOLDS)[:, None]
        if is_binary := target.dtype == bool:
            mean = float(logit(np.array(mean))) / 4
        learnt = counted = is_learnt * weights.astype(np.float32)
        fitted = np.full(is_learnt.shape, mean, np.float32)
        importances = np.zeros(width)
        trees: list[tuple[list[TreeLevel], Floats]] = []
        for _ in range(rounds):
            residuals = target - (expit(4 * fitted) if is_binary else fitted)
            if is_binary:  # a Newton step, in quarters of log odds, which are about on the scale of a share
                curvature = (4 * np.abs(residuals) * (1 - np.abs(residuals))).clip(1e-3)
                residuals, learnt = residuals / curvature, counted * curvature
            rows = rng.choice(count, min(SPLIT_ROWS, count * 2 // 3), replace=False)
            # Columns that have been of use are offered more often, which matters in a wide table.
            odds = np.sqrt(importances + importances.mean() / 10 + 1e-9)
            offered = rng.choice(len(edges), min(SPLIT_COLUMNS, len(edges)), False, odds / odds.sum())
            levels, gains = _grow(codes[np.ix_(rows, offered)].T, residuals[:, rows], learnt[:, rows], rng)
            levels = [TreeLevel(offered[columns], cuts) for columns, cuts in levels]
            importances[offered] += gains
            nodes = _leaves(codes, levels)
            sums, sizes = (
                np.bincount(nodes.ravel(), each.ravel(), len(is_learnt) << DEPTH)
                for each in (residuals * learnt, learnt)
            )
            leaves = (LEARNING_RATE * sums / (sizes + LEAF_PENALTY)).astype(np.float32)
            fitted += leaves.take(nodes)
            trees.append((levels, leaves))
        model = cls(edges, trees, mean, importances, (target - fitted).astype(np.float32))
        return model, (fitted * ~is_learnt).sum(0)

    def __call__(self, points: Floats) -> Floats:
        codes = _codes(points, self.edges)
        total = sum(leaves.take(_leaves(codes, levels)) for levels, leaves in self.trees)
        return np.mean(total, 0) + np.float32(self.mean)


def _edges(column: Floats) -> Floats:
    """Quantiles in which a repeated value counts for less, so that zeros leave bins for the rest."""
    values, counts = np.unique(column, return_counts=True)
    ends = np.cumsum(np.sqrt(counts))
    return values[np.searchsorted(ends, np.arange(1, BINS) * ends[-1] / BINS)]


def _codes(points: Floats, edges: Floats) -> Array:
    """Each cell's bin."""
    columns = [np.searchsorted(*each).astype(np.uint8) for each in zip(edges, points.T, strict=True)]
    return np.column_stack(columns)


def _leaves(codes: Array, levels: list[TreeLevel]) -> Ints:
    """Folds x rows: the leaf that each row reaches."""
    starts, nodes = np.arange(len(codes)) * codes.shape[1], np.arange(len(levels[0].cuts))[:, None]
    for columns, cuts in levels:
        nodes = nodes + nodes + (codes.take(columns.take(nodes) + starts) > cuts.take(nodes))
    return nodes


def _grow(
    codes: Array, residuals: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[list[TreeLevel], Floats]:
    """From columns x rows, the splits that remove the most squared error, and what each column removes."""
    width, step = len(codes), BINS // OFFERED_CUTS
    shift = int(rng.integers(1, step + 1))
    nodes, rows = np.nonzero(weights)
    bins = ((codes.astype(np.intp) + step - shift) // step).take(rows, 1)
    both = [np.tile(each[nodes, rows], width) for each in (residuals * weights, weights)]
    starts, below = bins * width + np.arange(width)[:, None], np.tri(OFFERED_CUTS + 1, dtype=np.float32)
    levels, removed, every = [], np.zeros(width), np.arange(len(rows))
    for level in range(DEPTH):
        count = len(weights) << level
        cells = (starts * count + nodes).ravel()
        sums, sizes = (
            below @ np.bincount(cells, each, len(below) * width * count).astype("f4").reshape(len(below), -1)
            for each in both
        )
        gains = sums**2 / (sizes + LEAF_PENALTY) + (sums[-1] - sums) ** 2 / (sizes[-1] - sizes + LEAF_PENALTY)
        gains = (gains[:-1] - gains[-1]).reshape(-1, count)
        cuts, columns = np.divmod(gains.argmax(0), width)
        removed += np.bincount(columns, gains.max(0).clip(0), width)
        nodes = 2 * nodes + (bins.take(columns.take(nodes) * len(rows) + every) > cuts.take(nodes))
        levels.append(TreeLevel(columns, (cuts * step + shift - 1).astype(np.uint8)))
    return levels, removed
