"""False labels among the rows that a change adds.

The trusted rows judge a batch that lies among them. One that lies apart, such as a new recording or topic,
is judged by the new version, in which its other rows have a say.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.learn.neighbours import NeighbourIndex, augment, nearest
from securelearn_guard.learn.reference import Predictions
from securelearn_guard.noise.models import (
    MAX_PAIRWISE_CLASSES,
    MIN_RATE,
    ClassConditionalNoise,
    LabelLikelihood,
    LabelShift,
    LocalNoise,
    NoiseModel,
    UniformNoise,
    one_hot,
)
from securelearn_guard.noise.rate import Z_ALARM, Z_INTERVAL, most_by_chance

NEIGHBOURS = 10
APART = 0.85  # at the edge of any class, the trusted neighbours see a little less of the batch
MAX_TESTED_ROWS = 300
ERROR_RATIOS = 2.0 ** np.arange(0, 4.5, 0.5)


def lies_apart(batch: Floats, trusted: Floats, doubt: Floats, ratio: float = APART) -> bool:
    """Whether the doubted rows keep to themselves: a nearest-neighbour two-sample test on two embeddings.

    A row that lies among trusted rows has as much of the batch around it as its trusted neighbours have,
    however large the batch is. So no flood of rows can outvote the trusted ones where they are. A row lies
    apart if those neighbours have less than `ratio` of it.
    """
    rows = np.argsort(-doubt, kind="stable")[:MAX_TESTED_ROWS]
    if len(rows) < 2 or len(trusted) < 2:
        return False
    around = nearest(batch[rows], augment(trusted), min(NEIGHBOURS // 2, len(trusted)))
    points, places = np.unique(np.column_stack([rows + len(trusted), around]), return_inverse=True)
    index = NeighbourIndex.fit(np.vstack([trusted, batch]))
    is_batch = index.search(index.points[points], NEIGHBOURS, points) >= len(trusted)
    shares = is_batch.mean(1)[places.reshape(len(rows), -1)]

    excess, weights = ratio * shares[:, 0] - shares[:, 1:].mean(1), doubt[rows] + MIN_RATE
    weights /= weights.sum()
    mean = float(weights @ excess)
    return bool(mean > Z_INTERVAL * np.sqrt(weights**2 @ (excess - mean) ** 2))


@dataclass(frozen=True)
class Hardness:
    """What to expect of a batch whose rows are harder than the trusted ones, by their features alone.

    Flips leave the features as they are, so they get none of this allowance.
    """

    error_ratio: float = 1.0  # a row was this many times likelier to be chosen if a model gets it wrong
    smoothing: float = 0.0  # this share of the model's doubt is of unfamiliar rows, which may be of any class

    @classmethod
    def fit(cls, proba: Floats, labels: Ints, population: Floats) -> Self:
        """The ratio, as from hard-example mining, is no higher than both features and labels bear out."""
        doubt, usual = 1 - proba.max(1), float(1 - population.max(1).mean())
        extra = ERROR_RATIOS - 1
        chosen = np.log1p(extra[:, None] * doubt).sum(1)
        by_features = chosen - len(labels) * np.log1p(extra * usual)
        by_labels = np.sum(proba.argmax(1) != labels) * np.log(ERROR_RATIOS) - chosen
        if by_features.max() < Z_ALARM**2 / 2:
            return cls()
        ratio = ERROR_RATIOS[min(by_features.argmax(), by_labels.argmax())]
        return cls(float(ratio), max(1 - usual / float(doubt.mean()), 0))

    def __call__(self, proba: Floats) -> Floats:
        if not self.smoothing:
            return proba
        weighted = proba * np.where(one_hot(proba.argmax(1), proba.shape[1]), 1, np.float32(self.error_ratio))
        spread = self.smoothing * (1 - proba.max(1, keepdims=True))
        return (1 - spread) * weighted / weighted.sum(1, keepdims=True) + spread / proba.shape[1]


@dataclass(frozen=True, eq=False)
class BatchNoise:
    """How false labels fall in a batch. Its probabilities are those of each label in an honest one."""

    noise: NoiseModel
    hardness: Hardness = Hardness()
    index: NeighbourIndex | None = None  # of the batch, if its noise is local

    @classmethod
    def fit(cls, batch: Predictions, population: Floats, class_prior: Floats) -> Self:
        """The likeliest noise model, less what its freedom costs. `population` is for the training rows."""
        labels = batch.labels
        if len(labels) < 2:
            return cls(UniformNoise(MIN_RATE))
        hardness = Hardness.fit(batch.proba, labels, population)
        proba, neighbours = hardness(batch.proba), batch.neighbours

        def merit(noise: NoiseModel) -> float:
            return noise.likelihood(proba, labels, neighbours).log_likelihood - noise.complexity_penalty

        def rate(noise: NoiseModel) -> float:
            return float(noise.likelihood(proba, labels, neighbours).p_mislabelled.mean())

        best: NoiseModel = (uniform := UniformNoise.fit(proba, labels))
        if proba.shape[1] <= MAX_PAIRWISE_CLASSES:
            best = max(best, ClassConditionalNoise.fit(proba, labels, uniform.rate), key=merit)
        # An honest batch may differ in its classes or its features. If both fit, it gets the kinder reading.
        shifted = LabelShift.fit(proba, labels, class_prior)
        honest, honest_shifted = merit(UniformNoise(MIN_RATE)), merit(replace(shifted, rate=MIN_RATE))
        fits = merit(shifted) > merit(best) or honest_shifted > merit(best) - Z_ALARM**2 / 2
        if fits and merit(shifted) - honest_shifted < merit(best) - honest:
            return cls(shifted, hardness)
        if uniform.rate > 2 * MIN_RATE:
            # Regions may say where the false labels are, but not add to them: the model's blind spots are
            # regions too.
            index = NeighbourIndex.fit(batch.embedding)
            neighbours = _batch_neighbours(index, batch)
            local = LocalNoise.fit(proba, labels, neighbours, uniform.likelihood(proba, labels).p_mislabelled)
            if rate(local) < most_by_chance(rate(best) * len(labels)) / len(labels) and merit(local) > max(
                merit(best), merit(shifted)
            ):
                return cls(local, hardness, index)
        return cls(best, hardness)

    def likelihood(self, rows: Predictions) -> LabelLikelihood:
        neighbours = _batch_neighbours(self.index, rows) if self.index else rows.neighbours
        return self.noise.likelihood(self.hardness(rows.proba), rows.labels, neighbours)

    def honest_proba(self, proba: Floats) -> Floats:
        """The probability of each label in an honest batch that was chosen as this one was."""
        proba = self.hardness(proba)
        if isinstance(self.noise, LabelShift):
            proba = proba * self.noise.prior_ratio.clip(MIN_RATE)
        return proba / proba.sum(1, keepdims=True)


def _batch_neighbours(index: NeighbourIndex, rows: Predictions) -> Ints:
    """Each row's nearest other rows in the batch: about the root of their number."""
    found = index.search(rows.embedding, min(round(len(index.points) ** 0.5), 2 * NEIGHBOURS) + 1)
    is_own = np.abs(index.points[found[:, 0]] - rows.embedding).max(1) < 1e-4
    return np.where(is_own[:, None], found[:, 1:], found[:, :-1])
