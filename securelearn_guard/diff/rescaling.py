"""Round or rescale a trusted column as the current one was, so that equal rows have equal values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from securelearn_guard.arrays import Array, Floats

Ties = Literal["even", "exact", "away"]
TIES: tuple[Ties, ...] = ("even", "exact", "away")  # as NumPy, printf and spreadsheets round a half
MOST_DIGITS = 15
STUDIED, RUN = 20_000, 1_000  # distinct values of a column


@dataclass(frozen=True)
class Rounding:
    digits: int
    significant: bool  # digits count from the first that is not zero, not from the decimal point
    ties: Ties = "even"

    def __call__(self, column: Array) -> Floats:
        values = column.astype(np.float64)
        with np.errstate(all="ignore"):
            places = self.digits - 1 - np.floor(np.log10(np.abs(values))) if self.significant else self.digits
            up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
            wide: Array = values.astype(np.longdouble) if self.ties == "exact" else values
            scaled = wide * up / down
            whole = np.rint(scaled * (1 + 1e-15) if self.ties == "away" else scaled).astype(np.float64)
            rounded = whole * down / up
        return np.where(np.isfinite(rounded), rounded, values)


def find_rounding(current: Array, trusted: Array) -> Rounding | None:
    """The rounding that the current values obey and that best turns the trusted column into it."""
    ours, our_counts = np.unique(current[np.isfinite(current)], return_counts=True)
    theirs, counts = np.unique(trusted[np.isfinite(trusted)], return_counts=True)
    if not len(ours):
        return None
    # Runs of neighbouring values, since those are the ones that round to the same.
    studied = np.arange(len(theirs)) // RUN % max(1, len(theirs) // STUDIED) == 0
    theirs, counts = theirs[studied], counts[studied]

    def overlap(rounding: Rounding | None) -> int:
        values = (rounding(theirs) if rounding else theirs).astype(np.result_type(ours, np.float32))
        places = np.minimum(np.searchsorted(ours, values), len(ours) - 1)
        return int(
            np.minimum(np.bincount(places, counts * (ours[places] == values), len(ours)), our_counts).sum()
        )

    coarsest = [
        _coarsest(ours[:: max(1, len(ours) // STUDIED)], significant) for significant in (False, True)
    ]
    options = [
        Rounding(found.digits, found.significant, ties)
        for found in coarsest
        if found and not _obeys(theirs, found)
        for ties in TIES
    ]
    return max([None, *options], key=overlap) if options else None


def _coarsest(column: Array, significant: bool) -> Rounding | None:
    options = (Rounding(digits, significant) for digits in range(int(significant), MOST_DIGITS + 1))
    return next((each for each in options if _obeys(column[-64:], each) and _obeys(column, each)), None)


def _obeys(column: Array, rounding: Rounding) -> bool:
    # An array of float32 holds the nearest that it can to each rounded value.
    return np.array_equal(rounding(column).astype(column.dtype), column)


Curve = Callable[[Floats], Floats]
# Not any map that keeps the order, since that could move a few values a long way unseen.
CURVES: tuple[Curve, ...] = (np.positive, np.log, np.log1p, np.sqrt)
SLACK = 0.1  # standard deviations by which a value may miss the curve, as it may have been rounded after
CLEAR = 5  # how many times farther than that the values must have moved, or they were only jittered


@dataclass(frozen=True, eq=False)
class Rescaling:
    curve: Curve
    scale: float
    shift: float
    # The distinct values that were seen, and what each became: the formula would miss in the last digit.
    before: Floats
    after: Floats

    def __call__(self, column: Floats) -> Floats:
        places = np.minimum(np.searchsorted(self.before, column), len(self.before) - 1)
        with np.errstate(all="ignore"):
            by_formula = self.scale * self.curve(column) + self.shift
        return np.where(self.before[places] == column, self.after[places], by_formula)


def find_rescaling(current: Array, trusted: Array) -> Rescaling | None:
    """What turns the trusted column's values into the current one's, if those are of the same rows."""
    ours, theirs = (np.sort(each[np.isfinite(each)].astype(np.float64)) for each in (current, trusted))
    if len(ours) != len(theirs) or np.array_equal(ours, theirs):
        return None
    if ours[0] == ours[-1]:
        is_shifted = theirs[0] == theirs[-1]
        return Rescaling(np.positive, 1, ours[0] - theirs[0], theirs[:1], ours[:1]) if is_shifted else None
    with np.errstate(all="ignore"):
        allowed = min(SLACK * ours.std(), np.abs(ours - theirs).max() / CLEAR)
        for curve in CURVES:
            scale, shift, miss = _fit(curve(theirs), ours)
            if miss <= allowed:
                before, firsts = np.unique(theirs, return_index=True)
                return Rescaling(curve, scale, shift, before, ours[firsts])
    return None


def _fit(x: Floats, y: Floats) -> tuple[float, float, float]:
    """The least-squares line's slope and intercept, and the most by which it misses."""
    scale = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
    shift = y.mean() - scale * x.mean()
    return float(scale), float(shift), float(np.abs(scale * x + shift - y).max())
