"""The share of false labels in a set of rows, with its interval."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import SURE, Floats, expit

SHIFTS = np.sinh(np.linspace(-5.5, 5.5, 801)) / 10  # finest near no shift, where the best one usually lies
BINS = np.linspace(-SURE, SURE, 561)
DROP = 1.353  # the fall in log likelihood at the ends of a 90% interval
SCEPTICISM = 4.0  # a high share needs this much more evidence, times its root, since most changes are honest
ROOM = 0.4  # the evidence is enough when the whole interval is above this share of the limit


@dataclass(frozen=True)
class Rate:
    share: float = 0.0
    low: float = 0.0
    high: float = 0.0
    shift: float = 0.0  # to add to each row's odds

    def exceeds(self, limit: float, room: float = ROOM) -> bool:
        return self.share > limit and self.low > room * limit


def estimate(prior_odds: Floats, odds: Floats, weights: Floats, taught: float = np.inf) -> Rate:
    """Raises or lowers all the rows' odds together, to where their labels are likeliest.

    The model is itself a guess from `taught` rows, so more rows than that add little certainty.
    """
    total = float(weights.sum(dtype=float))
    if total <= 0:
        return Rate()
    before, after = _histogram(prior_odds, weights), _histogram(odds, weights)
    used = (before > 0) | (after > 0)
    before, after, bins = before[used], after[used], BINS[used]
    shifted = SHIFTS[:, None] + bins
    curve = np.logaddexp(0, shifted) @ (after - before) / (1 + total / taught)
    shares = expit(shifted) @ before / total
    curve -= SCEPTICISM * np.sqrt(shares)
    best = curve.argmax()
    likely = shares[curve >= curve[best] - DROP]
    return Rate(float(shares[best]), float(likely[0]), float(likely[-1]), float(SHIFTS[best]))


def counted(hits: float, rows: float) -> Rate:
    """For rows that are known to be bad or not."""
    return estimate(np.zeros(2), np.array([SURE, -SURE]), np.array([hits, rows - hits]))


def _histogram(odds: Floats, weights: Floats) -> Floats:
    places = np.rint((odds.clip(-SURE, SURE) + SURE) / (BINS[1] - BINS[0])).astype(np.intp)
    return np.bincount(places, weights, len(BINS)).astype(float)
