"""Ways in which false labels can fall. Each says how likely a row's label is if honest, and if false."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask

LEAST_RATE = 0.002  # even a clean batch is given room for a slip
LOCAL = 0.9  # the weight of a row's neighbours against the overall rate
MOST_AIMED_CLASSES = 100  # more have too few rows a pair
TINY = 1e-7


class Split(NamedTuple):
    honest: Floats
    false: Floats
    prior: Floats  # the chance that the label is false, before it is seen

    @property
    def falsity(self) -> Floats:
        return self.false / (self.honest + self.false + TINY)

    @property
    def likelihood(self) -> float:
        return float(np.log(self.honest + self.false + TINY).sum(dtype=float))


def own(chances: Floats, labels: Ints) -> Floats:
    return chances[labels, np.arange(len(labels))]


def one_hot(labels: Ints, classes: int) -> Floats:
    return (labels == np.arange(classes)[:, None]).astype(np.float32)


def best_rate(honest: Floats, false: Floats) -> float:
    """The likeliest rate, given each row's likelihood if honest and if false."""
    low, high, lift = LEAST_RATE, 1 - LEAST_RATE, false - honest
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if (lift / (honest + middle * lift + TINY)).sum() > 0 else (low, middle)
    return low


@dataclass(frozen=True)
class Even:
    """Any row is as likely as another to be moved, and to any other class."""

    rate: float

    @classmethod
    def fit(cls, chances: Floats, labels: Ints) -> Self:
        support = own(chances, labels)
        return cls(best_rate(support, (1 - support) / (len(chances) - 1)))

    def __call__(self, chances: Floats, labels: Ints) -> Split:
        support = own(chances, labels)
        false = self.rate * (1 - support) / (len(chances) - 1)
        return Split((1 - self.rate) * support, false, np.full_like(support, self.rate))

    def labelled(self, chances: Floats) -> Floats:
        """The chance of each label, false ones included."""
        return (1 - self.rate) * chances + self.rate * (1 - chances) / (len(chances) - 1)

    def aimed(self, classes: int) -> "Aimed":
        return Aimed(self.labelled(np.eye(classes, dtype=np.float32)))


@dataclass(frozen=True, eq=False)
class Aimed:
    """Each class leaks into each other class at a rate of its own."""

    moves: Floats  # true class x label

    @classmethod
    def fit(cls, chances: Floats, labels: Ints, start: float) -> Self:
        classes, given = len(chances), one_hot(labels, len(chances))
        moves = even = Even(start).aimed(classes).moves
        for _ in range(12):
            truths = chances * moves[:, labels]
            counts = (truths / (truths.sum(0) + TINY)) @ given.T + 3 * even  # three rows' worth of doubt
            moves = counts / counts.sum(1, keepdims=True)
        return cls(moves)

    @property
    def price(self) -> float:
        """The gain in log likelihood that so many free rates could bring by luck."""
        return 2 + len(self.moves) * (1 + len(self.moves) / 10)

    def labelled(self, chances: Floats) -> Floats:
        return self.moves.T @ chances

    def emitted(self, labels: Ints) -> Floats:
        """Classes x rows: the chance of the row's label, were that its true class."""
        return self.moves[:, labels]

    def __call__(self, chances: Floats, labels: Ints) -> Split:
        joint = chances * self.emitted(labels)
        honest = own(joint, labels)
        return Split(honest, (joint.sum(0) - honest).clip(0), 1 - self.moves.diagonal() @ chances)


@dataclass(frozen=True, eq=False)
class Remixed:
    """The classes come in other shares than before, so features are judged given the label."""

    rate: float
    lifts: Floats  # each class's share now, over its share before
    before: Floats

    @classmethod
    def fit(cls, chances: Floats, labels: Ints, before: Floats) -> Self:
        now = np.bincount(labels, minlength=len(chances)) / len(labels)
        halves = cls(0.5, (now / before).astype(np.float32), before)
        return replace(halves, rate=best_rate(*halves(chances, labels)[:2]))

    @property
    def price(self) -> float:
        return 0.7 * (len(self.lifts) - 1)

    def __call__(self, chances: Floats, labels: Ints) -> Split:
        support, lifts, before = own(chances, labels), self.lifts[labels].clip(1e-3), self.before[labels]
        false = self.rate * (1 - support) * lifts * before / (1 - before)
        return Split((1 - self.rate) * support * lifts, false, np.full_like(support, self.rate))


@dataclass(frozen=True, eq=False)
class Patchy:
    """False labels gather, so a row is as suspect as its neighbours. `near` never holds the row itself."""

    labels: Ints  # of the rows that can be neighbours
    falsity: Floats

    @classmethod
    def fit(cls, chances: Floats, labels: Ints, near: Ints, start: Floats) -> Self:
        support, same = own(chances, labels), labels[near] == labels[:, None]
        patchy = cls(labels, np.maximum(start, 0.02 * (1 - support)))
        for _ in range(6):
            arrive, leave = patchy.rates(near, same, len(chances))
            patchy = cls(labels, Split(support * (1 - leave), arrive * (1 - support), leave).falsity)
        return patchy

    @property
    def background(self) -> float:
        return max(float(self.falsity.mean()), LEAST_RATE) * (1 - LOCAL)

    def rates(self, near: Ints, same: Mask, classes: int) -> tuple[Floats, Floats]:
        """Around each row, the rates at which rows are moved to its label and away from it."""
        weights, rate = _by_rank(near), self.background
        false = self.falsity[near]
        arrive = (false * same) @ weights
        return arrive + rate / (classes - 1), false @ weights - arrive + rate

    def emitted(self, near: Ints, classes: int) -> Floats:
        arrive, leave = self.rates(near, self.labels[near] == self.labels[:, None], classes)
        return np.where(one_hot(self.labels, classes), 1 - leave, arrive)

    def __call__(self, chances: Floats, labels: Ints, near: Ints) -> Split:
        theirs, support = self.labels[near], own(chances, labels)
        arrive, leave = self.rates(near, theirs == labels[:, None], len(chances))
        movable = 1 - np.take_along_axis(chances.T, theirs, 1)
        prior = (self.falsity[near] * movable) @ _by_rank(near) + self.background
        return Split(support * (1 - leave), arrive * (1 - support), prior)


def _by_rank(near: Ints) -> Floats:
    weights = 1 / (8 + np.arange(near.shape[1], dtype=np.float32))
    return LOCAL * weights / weights.sum()


Flips = Even | Aimed | Remixed | Patchy
