"""How false labels fall among the rows of a change, judged by what the trusted rows taught."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, softmax
from securelearn_guard.detect.labels.flips import (
    LEAST_RATE,
    MOST_AIMED_CLASSES,
    Aimed,
    Even,
    Flips,
    Patchy,
    Remixed,
    Split,
)
from securelearn_guard.detect.labels.lesson import Lesson
from securelearn_guard.detect.signals.neighbours import Index
from securelearn_guard.detect.teacher import Seen, Teacher
from securelearn_guard.diff.hashing import lookup

NEIGHBOURS = 40
PATCHY_PRICE = 5.0  # in log likelihood
HARD, LEAST_TRUST = 0.7, 0.4  # a batch this much less clear than the trusted rows is one of hard cases


@dataclass(frozen=True, eq=False)
class Batch:
    lesson: Lesson
    row_hashes: Hashes  # of its different rows, ascending
    rows: Ints  # those rows in the sample
    index: Index
    near: Ints
    flips: Flips
    lifts: Floats  # each class's share of the batch over its share before; 1 unless the mix changed
    trust: float  # less than 1 for hard cases, whose chances rest on fine calibration

    @classmethod
    def fit(cls, teacher: Teacher, seen: Seen) -> Self:
        judged, lesson = np.flatnonzero(seen.labels >= 0), teacher.lesson
        row_hashes, firsts = np.unique(seen.rows.row_hashes[judged], return_index=True)
        rows, unchanged = judged[firsts], np.ones(len(seen.chances), np.float32)
        index = Index.fit(seen.opinions.points[rows])
        if not lesson.stack.weights.any():
            return cls(lesson, row_hashes, rows, index, np.zeros((0, 0), int), Even(LEAST_RATE), unchanged, 0)
        if len(rows) < 2:
            return cls(
                lesson, row_hashes, rows, index, np.zeros((len(rows), 0), int), Even(0.05), unchanged, 1
            )
        near = index.search(index.points, NEIGHBOURS, np.arange(len(rows)))
        chances, labels = lesson.labelled(seen.chances[:, rows]), seen.labels[rows]
        trust = np.clip(
            _clarity(chances) / _clarity(lesson.labelled(lesson.chances)) / HARD, LEAST_TRUST, 1
        ).item()
        tempered = _temper(chances, trust)
        even = Even.fit(tempered, labels)
        likelihood, flips = _best_account(even, tempered, labels, _close(near, len(rows)))
        remixed = Remixed.fit(chances, labels, teacher.taught.mix)
        if remixed(chances, labels).likelihood - remixed.price < likelihood:
            return cls(lesson, row_hashes, rows, index, near, flips, unchanged, trust)
        # An honest batch can differ in its classes or in its features, so it gets the kinder reading.
        return cls(
            lesson,
            row_hashes,
            rows,
            index,
            near,
            even if even.rate < remixed.rate else remixed,
            remixed.lifts,
            trust,
        )

    def __call__(self, seen: Seen) -> Split:
        chances = self.lesson.labelled(seen.chances)
        if isinstance(self.flips, Remixed):
            return self.flips(chances, seen.labels)
        if isinstance(self.flips, Patchy):
            near = self.index.search(
                seen.opinions.points, NEIGHBOURS, lookup(self.row_hashes, seen.rows.row_hashes)
            )
            return self.flips(_temper(chances, self.trust), seen.labels, _close(near, len(self.rows)))
        return self.flips(_temper(chances, self.trust), seen.labels)


def _clarity(chances: Floats) -> float:
    return float(chances.max(0).mean() - np.partition(chances, -2, 0)[-2].mean()) + 1e-6


def _temper(chances: Floats, trust: float) -> Floats:
    """Also levels near ties, which say more of the model's noise than of the rows."""
    lags = np.log(chances.max(0) / chances)
    return softmax(-trust * lags * np.tanh(lags / 0.6))


def _close(near: Ints, rows: int) -> Ints:
    return near[:, : np.clip(rows // 25, 3, 24)]


def _best_account(even: Even, chances: Floats, labels: Ints, near: Ints) -> tuple[float, Flips]:
    """By likelihood, each paying for what it is free to choose."""
    plain = even(chances, labels)
    accounts: list[tuple[float, Flips]] = [(plain.likelihood, even)]
    if len(chances) <= MOST_AIMED_CLASSES:
        aimed = Aimed.fit(chances, labels, even.rate)
        # Each stray label, even one at the baseline rate, can be given a leak of its own.
        strays = min(np.sum(chances.argmax(0) != labels), len(chances) * (len(chances) - 1))
        accounts.append((aimed(chances, labels).likelihood - max(aimed.price, 0.8 * strays), aimed))
    if even.rate > 2 * LEAST_RATE:
        patchy = Patchy.fit(chances, labels, near, plain.falsity)
        # Patches may say where the false labels are, but the model's own blind spots are patches too.
        if patchy.falsity.mean() < 1.25 * even.rate + 0.01:
            accounts.append((patchy(chances, labels, near).likelihood - PATCHY_PRICE, patchy))
    return max(accounts, key=lambda account: account[0])
