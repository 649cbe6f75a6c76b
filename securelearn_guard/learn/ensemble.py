"""The built-in reference model: a stack of k-NN votes, ridge regressions, and what else suits the data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.change import Predicted, Rows
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.encoder import Embedder, Encoded, Encoder
from securelearn_guard.learn.linear import (
    LinearModel,
    NystromKernel,
    fit_ridge,
)
from securelearn_guard.learn.neighbours import NeighbourIndex, rank_weights, vote
from securelearn_guard.learn.reference import Predictions, TrainingSet
from securelearn_guard.learn.specialists import Specialist, fit_specialists
from securelearn_guard.learn.stacking import SoftmaxStacker, fit_stacker
from securelearn_guard.threads import side_by_side

NEIGHBOURS = 32
MIN_PROBA = 1e-3  # by the user's model, which may be too sure


@dataclass(frozen=True, eq=False)
class ModelOptions:
    """What the reference model may use, beside its training set."""

    k: int
    pretrained: Embedder | None = None
    predicted: Predicted | None = None  # by the user's own model
    more: Callable[[int], Rows] | None = None  # as in `Sample`
    with_trees: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if not settings.encoder:
            return cls(settings.knn.k)
        from securelearn_guard.features.pretrained import load_encoder

        return cls(settings.knn.k, load_encoder(settings.encoder))


class BaseScores(NamedTuple):
    """The base learners' scores for some rows, with what they were formed from."""

    embedding: Floats
    neighbours: Ints
    scores: Floats  # learners x rows x classes; the first is the vote of the policy's k


@dataclass(frozen=True, eq=False)
class BaseLearners:
    k: int
    labels: Ints  # of the training points
    sample_weights: Floats
    classes: int
    index: NeighbourIndex
    kernel: NystromKernel
    kernel_ridge: LinearModel
    additive_ridge: LinearModel
    specialists: tuple[Specialist, ...]
    lda: LinearModel | None  # only in an audit that found false labels in regions
    predicted: Predicted | None  # with a column for each class that was learnt

    def __call__(self, rows: Encoded, hashes: Hashes, own: Ints | None = None) -> BaseScores:
        fitted = [self.kernel_ridge(self.kernel(rows.embedding)), self.additive_ridge(rows.design_matrix)]
        neighbours = self.index.search(rows.embedding, _neighbour_count(self.k, len(self.labels)), own)
        special = [each(rows, hashes) for each in self.specialists]
        return self.join(rows.embedding, hashes, neighbours, fitted, special)

    def join(
        self, embedding: Floats, hashes: Hashes, neighbours: Ints, fitted: list[Floats], special: list[Floats]
    ) -> BaseScores:
        k = min(self.k, neighbours.shape[1])
        ballots = (np.full(k, 1 / k, np.float32), rank_weights(neighbours.shape[1]))
        shares = [*(self._vote(neighbours[:, : len(it)], it) for it in ballots), *fitted]
        kinds = list(zip(special, self.specialists, strict=True))
        shares += [each for each, learner in kinds if not learner.gives_likelihoods]
        # A share as it is parts the common classes, and its logarithm parts the rare ones.
        scores = [*shares, *(np.log(share.clip(0) + 1 / NEIGHBOURS) / 3 for share in shares)]
        scores += [margins(each) for each, learner in kinds if learner.gives_likelihoods]
        scores += [margins(self.lda(embedding))] if self.lda else []
        if self.predicted:  # last, so that it can be left out
            known = lookup(self.predicted.hashes, hashes)
            scores.append(np.log(self.predicted.proba[known] * (known >= 0)[:, None] + MIN_PROBA) / 3)
        return BaseScores(embedding, neighbours, stack_scores(scores))

    def _vote(self, neighbours: Ints, ballot: Floats) -> Floats:
        """Neighbours that have all lost their weight give no class a share."""
        weights = self.sample_weights[neighbours] * ballot
        return vote(self.labels[neighbours], weights, self.classes) / weights.sum(1)[:, None].clip(0.25)


def stack_scores(scores: list[Floats]) -> Floats:
    """Learners x rows x classes, stored a class at a time."""
    shape = (len(scores), *scores[0].shape[::-1])
    return np.stack([each.T for each in scores], out=np.empty(shape, np.float32)).transpose(0, 2, 1)


def margins(scores: Floats) -> Floats:
    """How far each class is behind the best, on about the scale of the other learners' scores."""
    return (scores - scores.max(1, keepdims=True)).clip(-100) / 10


def _neighbour_count(k: int, points: int) -> int:
    return min(max(k, min(NEIGHBOURS, points // 4)), points - 1)


class Trainer:
    """Fits the base learners. What does not depend on the sample weights is done once, for any refit."""

    def __init__(self, training: TrainingSet, options: ModelOptions) -> None:
        self.training, self.options, self.targets = training, options, training.soft_labels()
        self.encoder, self.encoded = Encoder.fit(
            training.rows.features.take(training.firsts), training.labels, options.pretrained
        )

    @cached_property
    def index(self) -> NeighbourIndex:
        return NeighbourIndex.fit(self.encoded.embedding)

    @cached_property
    def neighbours(self) -> Ints:
        points = self.encoded.embedding
        return self.index.search(
            points, _neighbour_count(self.options.k, len(points)), np.arange(len(points))
        )

    @cached_property
    def _kernel(self) -> tuple[NystromKernel, Floats]:
        kernel = NystromKernel.fit(self.encoded.embedding, self.targets.shape[1])
        return kernel, kernel(self.encoded.embedding) @ kernel.whitening

    @cached_property
    def _specialists(self) -> list[tuple[Specialist, Floats]]:
        return list(
            fit_specialists(
                self.training, self.encoder, self.encoded, self.options.more, self.options.with_trees
            )
        )

    def fit(
        self, weights: Floats | None = None, lda: LinearModel | None = None
    ) -> tuple[BaseLearners, BaseScores]:
        """Also gives the training points' leave-one-out scores."""
        kept = np.ones(len(self.targets), np.float32) if weights is None else weights.astype(np.float32)
        (smooth, by_kernel), (neighbours, (additive, by_columns)) = side_by_side(
            lambda: fit_ridge(self._kernel[1], self.targets, kept),
            lambda: (self.neighbours, fit_ridge(self.encoded.design_matrix, self.targets, kept)),
        )
        kernel, specialists = self._kernel[0], tuple(each for each, _ in self._specialists)
        smooth = replace(smooth, coefficients=smooth.coefficients @ kernel.whitening.T)
        labels, classes = self.training.labels, self.targets.shape[1]
        if predicted := self.options.predicted:
            predicted = replace(predicted, proba=predicted.proba[:, self.training.learnt])
        learners = BaseLearners(
            self.options.k,
            labels,
            kept,
            classes,
            self.index,
            kernel,
            smooth,
            additive,
            specialists,
            lda,
            predicted,
        )
        special = [scores for _, scores in self._specialists]
        return learners, learners.join(
            self.encoded.embedding, self.training.hashes, neighbours, [by_kernel, by_columns], special
        )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A `ReferenceModel`. `noise/audit.py` fits it, since its stacker is fitted together with the noise."""

    training: TrainingSet
    encoder: Encoder
    learners: BaseLearners
    base_scores: BaseScores  # of the training points, each left out
    stacker: SoftmaxStacker
    remembered: list[tuple[Hashes, Predictions]] = field(default_factory=list, init=False)

    @cached_property
    def left_out(self) -> Predictions:
        return self._predictions(self.base_scores, self.training.labels, np.arange(len(self.training.labels)))

    def predict(self, rows: Rows) -> Predictions:
        own, labels = lookup(self.training.hashes, rows.row_hashes), self.training.columns[rows.labels]
        for hashes, known in [(self.training.hashes, self.left_out), *self.remembered]:
            if not (is_new := (places := lookup(hashes, rows.row_hashes)) < 0).all():
                found = replace(known.take(places), labels=labels, own_point=own)
                if is_new.any():
                    for name, values in vars(self.predict(rows.take(np.flatnonzero(is_new)))).items():
                        getattr(found, name)[is_new] = values
                return found
        return self._predictions(self.learners(self.encoder(rows.features), rows.row_hashes), labels, own)

    def remember(self, rows: Rows) -> Predictions:
        """Predict rows that will be asked about again, in place of any before. Their hashes must ascend."""
        self.remembered[:] = [(rows.row_hashes, found := self.predict(rows))]
        return found

    def predict_perturbed(self, rows: Rows) -> Floats:
        own = lookup(self.training.hashes, rows.row_hashes)
        scores = self.learners(self.encoder(rows.features), rows.row_hashes, own).scores
        return self._built_in(scores[:-1]) if self.learners.predicted else self.stacker(scores)

    @cached_property
    def _built_in(self) -> SoftmaxStacker:
        """Without the user's own probabilities, which do not follow a change to a row."""
        return fit_stacker(self.base_scores.scores[:-1], np.eye(self.learners.classes)[self.training.labels])

    def nearest(self, rows: Rows, k: int, leave_out: bool) -> Ints:
        own = lookup(self.training.hashes, rows.row_hashes) if leave_out else None
        return self.training.firsts[self.learners.index.search(self.encoder(rows.features).embedding, k, own)]

    def _predictions(self, base: BaseScores, labels: Ints, own: Ints) -> Predictions:
        return Predictions(
            labels, self.stacker(base.scores), base.scores[0], base.embedding, base.neighbours, own
        )
