"""The base learners for real-valued outputs: forms of a numeric target, or a 0/1 column for each tag.

As for classes, no row is predicted from its own target, nor from that of a row with the same features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.encoder import Embedder, Encoder
from securelearn_guard.learn.boosting import FOLDS, BoostedTrees
from securelearn_guard.learn.ensemble import NEIGHBOURS
from securelearn_guard.learn.linear import (
    MAX_LANDMARKS,
    KernelRidge,
    LinearModel,
    NystromKernel,
    fit_ridge,
    fit_sparse_ridge,
)
from securelearn_guard.learn.metric import DiagonalMetric
from securelearn_guard.learn.neighbours import NeighbourIndex, rank_weights
from securelearn_guard.learn.reference import TooFewRows, TrainingSet

MIN_POINTS = 20  # fewer show no spread
FEW_NEIGHBOURS = 3


class Estimates(NamedTuple):
    """What each base learner expects of some rows."""

    embedding: Floats
    neighbours: Ints  # the nearest training points, nearest first, other than the row's own
    own_point: Ints  # the training point with the same features, or -1
    scores: Floats  # rows x learners x outputs
    alike: Ints  # as `neighbours`, by the metric that was learnt with the trees, if there are any
    tree_scores: Floats  # rows x learners, for the first output; none without trees

    def take(self, rows: Ints | slice) -> Estimates:
        return Estimates._make(each[rows] for each in self)


def training_set(rows: Rows, classes: int) -> TrainingSet:
    """Every row is learnt from, however rare its label."""
    training = TrainingSet(rows, classes, *np.unique(rows.row_hashes, return_index=True, return_inverse=True))
    if len(training.hashes) < MIN_POINTS:
        raise TooFewRows(f"too little to check: it takes {MIN_POINTS} different rows with a label")
    return training


def local_mean(values: Floats, weights: Floats, neighbours: Ints) -> Floats:
    """Rows x outputs: the mean of the neighbours' values, of which the nearest count most."""
    shares = weights[neighbours] * rank_weights(neighbours.shape[1])
    shares /= shares.sum(1, keepdims=True)
    total = np.zeros((len(neighbours), values.shape[1]), np.float32)
    for points, share in zip(neighbours.T, shares.T, strict=True):
        total += values[points] * share[:, None]
    return total


def _local_means(values: Floats, weights: Floats, neighbours: Ints) -> list[Floats]:
    return [local_mean(values, weights, neighbours[:, :k]) for k in (FEW_NEIGHBOURS, NEIGHBOURS)]


@dataclass(frozen=True, eq=False)
class TreeLearners:
    """Boosted trees, and the targets and the trees' errors among a row's neighbours in a learnt metric."""

    trees: BoostedTrees
    metric: DiagonalMetric
    index: NeighbourIndex
    values: Floats  # points x (1 + folds): the target, and the error of each fold's trees
    weights: Floats

    @classmethod
    def fit(cls, points: Floats, target: Floats, weights: Floats) -> tuple[Self, tuple[Ints, Floats]]:
        trees, left_out = BoostedTrees.fit(points, target, weights)
        metric = DiagonalMetric.fit(points, left_out + weights * (target - left_out), trees.importances)
        values = np.column_stack([target, trees.residuals.T]).astype(np.float32)
        learners = cls(trees, metric, NeighbourIndex.fit(metric(points)), values, weights)
        return learners, learners.around(
            points, left_out, every := np.arange(len(points)), np.eye(FOLDS)[every % FOLDS]
        )

    def around(
        self, points: Floats, by_trees: Floats, own: Ints, folds: Floats | float = 1 / FOLDS
    ) -> tuple[Ints, Floats]:
        """The neighbours, and the learners' scores.

        `folds` weighs the trees that gave `by_trees`. The errors of any others would hold a row's own target.
        """
        alike = self.index.search(self.metric(points), min(NEIGHBOURS, len(self.values) // 4), own)
        means = np.array(_local_means(self.values, self.weights, alike))
        return alike, np.column_stack(
            [by_trees, *means[:, :, 0], *(by_trees + (means[:, :, 1:] * folds).sum(2))]
        )


@dataclass(frozen=True, eq=False)
class Regressors:
    """Nearest neighbours, and kernel, additive and text ridge regression; for a number, also trees."""

    training: TrainingSet
    targets: Floats  # points x outputs
    weights: Floats
    encoder: Encoder
    index: NeighbourIndex
    kernel: NystromKernel
    kernel_ridge: LinearModel
    additive_ridge: LinearModel
    text_ridge: LinearModel | None
    vector_ridges: tuple[KernelRidge, ...]
    trees: TreeLearners | None
    left_out: Estimates  # of each point

    def __call__(self, rows: Rows) -> Estimates:
        own = lookup(self.training.hashes, rows.row_hashes)
        found = self.left_out.take(own)
        if len(new := np.flatnonzero(own < 0)):
            for whole, part in zip(found, self.afresh(rows.take(new)), strict=True):
                whole[new] = part
        return found

    def afresh(self, rows: Rows) -> Estimates:
        """From the rows' features as they are, which may have been altered since they were hashed."""
        own, encoded = lookup(self.training.hashes, rows.row_hashes), self.encoder(rows.features)
        points = encoded.embedding
        neighbours = self.index.search(points, self.left_out.neighbours.shape[1], own)
        scores = _local_means(self.targets, self.weights, neighbours)
        scores += [self.kernel_ridge(self.kernel(points)), self.additive_ridge(encoded.design_matrix)]
        scores += [self.text_ridge(encoded.tfidf)] if self.text_ridge else []
        scores += [ridge(it) for ridge, it in zip(self.vector_ridges, encoded.vectors, strict=True)]
        by_trees = self.trees.around(points, self.trees.trees(points), own) if self.trees else None
        return Estimates(
            points, neighbours, own, np.stack(scores, 1), *(by_trees or (neighbours, points[:, :0]))
        )


class RegressorTrainer:
    """Fits `Regressors`. What does not depend on the sample weights is done once, for any refit."""

    def __init__(
        self, training: TrainingSet, groups: Ints, pretrained: Embedder | None, *, with_trees: bool
    ) -> None:
        """`groups` gives each row one of a few classes, by which the encoder weighs the columns."""
        self.training, self.with_trees = training, with_trees
        groups = np.unique(groups[training.firsts], return_inverse=True)[1]
        self.encoder, self.encoded = Encoder.fit(
            training.rows.features.take(training.firsts), groups, pretrained
        )

    @cached_property
    def _geometry(self) -> tuple[NeighbourIndex, Ints, NystromKernel, Floats]:
        points = self.encoded.embedding
        index, kernel = NeighbourIndex.fit(points), NystromKernel.fit(points, MAX_LANDMARKS)
        neighbours = index.search(points, min(NEIGHBOURS, len(points) // 4), np.arange(len(points)))
        return index, neighbours, kernel, kernel(points) @ kernel.whitening

    def fit(self, targets: Floats, weights: Floats) -> Regressors:
        """Both have an entry for each training row."""
        places, encoded, (index, neighbours, kernel, basis) = (
            self.training.points,
            self.encoded,
            self._geometry,
        )
        means, totals = (
            np.zeros((len(neighbours), targets.shape[1]), np.float32),
            np.bincount(places, weights),
        )
        np.add.at(means, places, targets * (weights / totals[places]).astype(np.float32)[:, None])
        weights = (totals / np.bincount(places)).astype(np.float32)

        smooth, by_kernel = fit_ridge(basis, means, weights)
        smooth = replace(smooth, coefficients=smooth.coefficients @ kernel.whitening.T)
        additive, by_columns = fit_ridge(encoded.design_matrix, means, weights)
        scores, text, trees = [*_local_means(means, weights, neighbours), by_kernel, by_columns], None, None
        if encoded.tfidf is not None:
            text, by_text = fit_sparse_ridge(encoded.tfidf, means)
            scores.append(by_text)
        of_vectors = [KernelRidge.fit(vectors, means) for vectors in encoded.vectors]
        scores += [left_out for _, left_out in of_vectors]
        points = encoded.embedding
        by_trees = neighbours, points[:, :0]
        if self.with_trees:
            trees, by_trees = TreeLearners.fit(points, means[:, 0], weights)
        left_out = Estimates(points, neighbours, np.arange(len(points)), np.stack(scores, 1), *by_trees)
        return Regressors(
            self.training,
            means,
            weights,
            self.encoder,
            index,
            kernel,
            smooth,
            additive,
            text,
            tuple(ridge for ridge, _ in of_vectors),
            trees,
            left_out,
        )
