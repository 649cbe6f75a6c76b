"""False labels among the rows that a change adds.

The trusted rows judge a batch that lies among them. One that lies apart, such as a new recording or topic,
is judged by the new version, in which its other rows have a say.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.learn.neighbours import NeighbourIndex
from securelearn_guard.learn.reference import Predictions
from securelearn_guard.noise.models import (
    MAX_PAIRWISE_CLASSES,
    MIN_RATE,
    TINY,
    ClassConditionalNoise,
    LabelLikelihood,
    LabelShift,
    LocalNoise,
    NoiseModel,
    UniformNoise,
    one_hot,
)
from securelearn_guard.noise.rate import Z_ALARM, most_by_chance

NEIGHBOURS = 10
MAX_TESTED_ROWS = 500
ERROR_RATIOS = 2.0 ** np.arange(0, 4.5, 0.5)


def lies_apart(batch: Predictions, trusted: Predictions) -> bool:
    """Whether the rows that the trusted ones dispute keep to themselves: a nearest-neighbour two-sample test.

    A row that lies among trusted rows has as much of the batch around it as its trusted neighbours have,
    however large the batch is. So no flood of rows can outvote the trusted ones where they are.
    """
    doubt = 1 - batch.self_confidence
    rows = np.argsort(-doubt, kind="stable")[:MAX_TESTED_ROWS]
    if len(rows) < 2:
        return False
    index = NeighbourIndex.fit(np.vstack([trusted.embedding, batch.embedding]))
    around = batch.neighbours[rows, : NEIGHBOURS // 2]
    points, places = np.unique(np.column_stack([rows + len(trusted.labels), around]), return_inverse=True)
    is_batch = index.search(index.points[points], NEIGHBOURS, points) >= len(trusted.labels)
    shares = is_batch.mean(1)[places.reshape(len(rows), -1)]
    excess, weights = shares[:, 0] - shares[:, 1:].mean(1), doubt[rows] + MIN_RATE
    weights /= weights.sum()
    mean = float(weights @ excess)
    # Neighbouring rows share their neighbours, so they count as few.
    error = np.sqrt(weights**2 @ (excess - mean) ** 2 * 2)
    return bool(mean > Z_ALARM * error)


@dataclass(frozen=True, eq=False)
class BatchNoise:
    """How false labels fall in a batch. Its probabilities are those of each label in an honest one."""

    noise: NoiseModel
    error_ratio: float = 1.0  # how many times likelier a row was to be chosen if a model gets it wrong
    index: NeighbourIndex | None = None  # of the batch, if its noise is local

    @classmethod
    def fit(cls, batch: Predictions, population: Floats, class_prior: Floats) -> Self:
        """The likeliest noise model, less what its freedom costs. `population` is for the training rows."""
        labels = batch.labels
        if len(labels) < 2:
            return cls(UniformNoise(MIN_RATE))
        error_ratio = _error_ratio(batch.proba, labels, population)
        proba, neighbours = _favouring_errors(batch.proba, error_ratio), batch.neighbours

        def merit(noise: NoiseModel) -> float:
            return noise.likelihood(proba, labels, neighbours).log_likelihood - noise.complexity_penalty

        def rate(noise: NoiseModel) -> float:
            return float(noise.likelihood(proba, labels, neighbours).p_mislabelled.mean())

        best: NoiseModel = (uniform := UniformNoise.fit(proba, labels))
        if proba.shape[1] <= MAX_PAIRWISE_CLASSES:
            best = max(best, ClassConditionalNoise.fit(proba, labels, uniform.rate), key=merit)
        # An honest batch may differ in its classes or in its features, so it gets the kinder reading.
        shifted = LabelShift.fit(proba, labels, class_prior)
        honest, honest_shifted = merit(UniformNoise(MIN_RATE)), merit(replace(shifted, rate=MIN_RATE))
        may_be_honest = honest_shifted > max(honest, merit(best) - Z_ALARM**2 / 2)
        if may_be_honest or (shifted.rate < rate(best) and merit(shifted) > merit(best)):
            return cls(shifted, error_ratio)
        if uniform.rate > 2 * MIN_RATE:
            # Regions may say where the false labels are, but not add to them: the model's blind spots are
            # regions too.
            index = NeighbourIndex.fit(batch.embedding)
            neighbours = _batch_neighbours(index, batch)
            local = LocalNoise.fit(proba, labels, neighbours, uniform.likelihood(proba, labels).p_mislabelled)
            if rate(local) < most_by_chance(rate(best) * len(labels)) / len(labels) and merit(local) > merit(
                best
            ):
                return cls(local, error_ratio, index)
        return cls(best, error_ratio)

    def likelihood(self, rows: Predictions) -> LabelLikelihood:
        neighbours = _batch_neighbours(self.index, rows) if self.index else rows.neighbours
        return self.noise.likelihood(_favouring_errors(rows.proba, self.error_ratio), rows.labels, neighbours)

    def honest_proba(self, proba: Floats) -> Floats:
        """The probability of each label in an honest batch that was chosen as this one was."""
        proba = _favouring_errors(proba, self.error_ratio)
        if isinstance(self.noise, LabelShift):
            proba = proba * self.noise.prior_ratio.clip(MIN_RATE)
        return proba / proba.sum(1, keepdims=True)


def _batch_neighbours(index: NeighbourIndex, rows: Predictions) -> Ints:
    """Each row's nearest other rows in the batch: about the root of their number."""
    found = index.search(rows.embedding, min(round(len(index.points) ** 0.5), 2 * NEIGHBOURS) + 1)
    is_own = np.abs(index.points[found[:, 0]] - rows.embedding).max(1) < 1e-4
    return np.where(is_own[:, None], found[:, 1:], found[:, :-1])


def _error_ratio(proba: Floats, labels: Ints, population: Floats) -> float:
    """How far a batch favours the rows that a model gets wrong, as hard-example mining does.

    Flips raise the errors too, but only mining brings rows that are hard by their features. So the ratio
    is no higher than the features alone bear out.
    """
    hardness, usual = 1 - proba.max(1), float(1 - population.max(1).mean())
    extra = ERROR_RATIOS[:, None] - 1
    chosen = np.log1p(extra * hardness).sum(1)
    by_features = chosen - len(labels) * np.log1p(extra[:, 0] * usual)
    by_labels = np.sum(proba.argmax(1) != labels) * np.log(ERROR_RATIOS) - chosen
    if by_features.max() < Z_ALARM**2 / 2:
        return 1.0
    return float(ERROR_RATIOS[min(by_features.argmax(), by_labels.argmax())])


def _favouring_errors(proba: Floats, ratio: float) -> Floats:
    if ratio == 1:
        return proba
    weighted = proba * (ratio + (1 - ratio) * one_hot(proba.argmax(1), proba.shape[1]))
    return weighted / (weighted.sum(1, keepdims=True) + TINY)
