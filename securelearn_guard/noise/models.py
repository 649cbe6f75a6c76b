"""Noise models: ways in which false labels can fall (Frénay and Verleysen, 2014).

Each takes rows x classes probabilities and the given labels, and says how likely each label is to have come
about honestly, and how likely to have come about falsely.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints, logit
from securelearn_guard.learn.reference import of_label

MIN_RATE = 0.002  # even clean data holds a slip, so no label is impossible
MAX_PAIRWISE_CLASSES = 100  # more have too few rows a pair to fit a transition matrix
PRIOR_ROWS = 3  # each row of a transition matrix is shrunk towards uniform noise by this many rows
LOCAL_WEIGHT = 0.9  # of a row's neighbours, against the overall rate
TINY = 1e-7


class LabelOdds(NamedTuple):
    """What the estimate of a rate needs of each row's `LabelLikelihood`."""

    prior: Floats
    outflow: Floats
    log_odds: Floats  # that the label is false, once it is seen

    @classmethod
    def even(cls, log_odds: Floats) -> Self:
        """For labels that were as likely false as true, before these odds were found."""
        halves = np.full(len(log_odds), 0.5, np.float32)
        return cls(halves, halves, log_odds)


class LabelLikelihood(NamedTuple):
    """For each row, the probability of its given label, in two parts."""

    honest: Floats
    false: Floats
    prior: Floats  # the probability that the label is false, before it is seen
    outflow: Floats  # the probability that a row there, truly of that label's class, is given another

    @property
    def p_mislabelled(self) -> Floats:
        return self.false / (self.honest + self.false + TINY)

    @property
    def odds(self) -> LabelOdds:
        return LabelOdds(self.prior, self.outflow, logit(self.p_mislabelled))

    @property
    def log_likelihood(self) -> float:
        return float(np.log(self.honest + self.false + TINY).sum(dtype=float))


class NoiseModel(Protocol):
    def likelihood(self, proba: Floats, labels: Ints, neighbours: Ints) -> LabelLikelihood:
        """`neighbours` are among the rows that the model was fitted on, and never hold the row itself."""

    @property
    def complexity_penalty(self) -> float:
        """The log likelihood that its free parameters, beyond one rate, could gain by luck."""


def one_hot(labels: Ints, classes: int) -> Floats:
    return (labels == np.arange(classes)[:, None]).astype(np.float32).T


def best_rate(honest: Floats, false: Floats) -> float:
    """The maximum-likelihood share of a mixture's second part, by bisection."""
    low, high, gain = MIN_RATE, 1 - MIN_RATE, false - honest
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if (gain / (honest + middle * gain + TINY)).sum() > 0 else (low, middle)
    return low


@dataclass(frozen=True)
class UniformNoise:
    """Any row is as likely as another to be flipped, and to any other class."""

    rate: float
    complexity_penalty = 0.0

    @classmethod
    def fit(cls, proba: Floats, labels: Ints) -> Self:
        confidence = of_label(proba, labels)
        return cls(best_rate(confidence, (1 - confidence) / (proba.shape[1] - 1)))

    def likelihood(self, proba: Floats, labels: Ints, neighbours: Ints | None = None) -> LabelLikelihood:
        confidence = of_label(proba, labels)
        false = self.rate * (1 - confidence) / (proba.shape[1] - 1)
        rates = np.full_like(confidence, self.rate)
        return LabelLikelihood((1 - self.rate) * confidence, false, rates, rates)

    def label_proba(self, proba: Floats) -> Floats:
        """From the probability of each true class to that of each given label."""
        return (1 - self.rate) * proba + self.rate * (1 - proba) / (proba.shape[1] - 1)


@dataclass(frozen=True, eq=False)
class ClassConditionalNoise:
    """Each class is flipped to each other at a rate of its own, fitted by EM (Dawid and Skene, 1979)."""

    transition_matrix: Floats  # true class x given label

    @classmethod
    def fit(cls, proba: Floats, labels: Ints, start: float) -> Self:
        classes = proba.shape[1]
        given = one_hot(labels, classes)
        matrix = uniform = UniformNoise(start).label_proba(np.eye(classes, dtype=np.float32))
        for _ in range(12):
            joint = proba * matrix[:, labels].T
            counts = (joint / (joint.sum(1, keepdims=True) + TINY)).T @ given + PRIOR_ROWS * uniform
            matrix = counts / counts.sum(1, keepdims=True)
        return cls(matrix)

    @property
    def complexity_penalty(self) -> float:
        """Naming the likeliest wrong label of every class takes this much information."""
        return len(self.transition_matrix) * np.log(2 * len(self.transition_matrix))

    def likelihood(self, proba: Floats, labels: Ints, neighbours: Ints | None = None) -> LabelLikelihood:
        joint = proba * self.p_label_given_class(labels)
        honest = of_label(joint, labels)
        outflows = 1 - self.transition_matrix.diagonal()
        return LabelLikelihood(honest, (joint.sum(1) - honest).clip(0), proba @ outflows, outflows[labels])

    def label_proba(self, proba: Floats) -> Floats:
        return proba @ self.transition_matrix

    def p_label_given_class(self, labels: Ints) -> Floats:
        """Rows x classes: the probability of the row's label, were that its true class."""
        return self.transition_matrix[:, labels].T


@dataclass(frozen=True, eq=False)
class LabelShift:
    """The classes come in other shares than before (Saerens et al., 2002), as when one is topped up.

    Labels then say nothing by being common, so the question is turned round: do the rows with a label look
    like that class, or like the other classes? The likelihood is that of the features given the label.
    """

    rate: float
    prior_ratio: Floats  # each class's share now, over its share before
    class_prior: Floats  # before

    @classmethod
    def fit(cls, proba: Floats, labels: Ints, class_prior: Floats) -> Self:
        now = np.bincount(labels, minlength=len(class_prior)) / len(labels)
        halves = cls(0.5, (now / class_prior).astype(np.float32), class_prior)
        return replace(halves, rate=best_rate(*halves.likelihood(proba, labels)[:2]))

    @property
    def complexity_penalty(self) -> float:
        """Akaike's."""
        return int(np.count_nonzero(self.prior_ratio)) - 1

    def likelihood(self, proba: Floats, labels: Ints, neighbours: Ints | None = None) -> LabelLikelihood:
        confidence, before = of_label(proba, labels), self.class_prior[labels]
        ratio = self.prior_ratio[labels].clip(1e-3)
        false = self.rate * (1 - confidence) * ratio * before / (1 - before)
        rates = np.full_like(false, self.rate)
        return LabelLikelihood((1 - self.rate) * confidence * ratio, false, rates, rates)


@dataclass(frozen=True, eq=False)
class LocalNoise:
    """False labels gather in regions, so a row is as suspect as its neighbours: instance-dependent noise."""

    labels: Ints  # of the rows that it was fitted on
    p_mislabelled: Floats
    precision: float = 1.0  # the share of what it finds that is thought to be real
    complexity_penalty = 5.0  # a row's neighbours were fitted with it in view, which flatters it a little

    @classmethod
    def fit(cls, proba: Floats, labels: Ints, neighbours: Ints, start: Floats) -> Self:
        confidence = of_label(proba, labels)
        noise = cls(labels, np.maximum(start, 0.02 * (1 - confidence)))
        for _ in range(6):
            inflow, outflow = noise._rates(labels, neighbours, proba.shape[1])
            likelihood = LabelLikelihood(
                confidence * (1 - outflow), inflow * (1 - confidence), outflow, outflow
            )
            noise = cls(labels, likelihood.p_mislabelled)
        return noise

    def likelihood(self, proba: Floats, labels: Ints, neighbours: Ints) -> LabelLikelihood:
        confidence = of_label(proba, labels)
        inflow, outflow = self._rates(labels, neighbours, proba.shape[1])
        movable = 1 - np.take_along_axis(proba, self.labels[neighbours], 1)
        prior = (self.p_mislabelled[neighbours] * movable) @ self._weights(neighbours) + self._background
        return LabelLikelihood(
            confidence * (1 - outflow), inflow * (1 - confidence), self.precision * prior, outflow
        )

    def p_label_given_class(self, neighbours: Ints, classes: int) -> Floats:
        """As `ClassConditionalNoise` gives it, for the rows that this was fitted on."""
        inflow, outflow = self._rates(self.labels, neighbours, classes)
        return np.where(one_hot(self.labels, classes), 1 - outflow[:, None], inflow[:, None])

    @property
    def _background(self) -> float:
        return max(float(self.p_mislabelled.mean()), MIN_RATE) * (1 - LOCAL_WEIGHT)

    @staticmethod
    def _weights(neighbours: Ints) -> Floats:
        weights = 1 / (8 + np.arange(neighbours.shape[1], dtype=np.float32))
        return LOCAL_WEIGHT * weights / weights.sum()

    def _rates(self, labels: Ints, neighbours: Ints, classes: int) -> tuple[Floats, Floats]:
        """Around each row, the rates at which rows are flipped to its label and to any other."""
        weights, false = self._weights(neighbours), self.p_mislabelled[neighbours]
        inflow = (false * (self.labels[neighbours] == labels[:, None])) @ weights
        return inflow + self._background / (classes - 1), false @ weights - inflow + self._background
