"""Draw a stratified random sample of rows to verify, and estimate the share of false labels from it.

The estimate and its interval rest on the random draw alone. The scores only shape the strata, so poor ones
cost width and never coverage. The interval inverts the score test for a weighted sum of proportions, which is
Wilson's interval when there is one stratum, and stays sound where a stratum shows no false label.
"""

from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.noise.rate import Z_ALARM, Z_INTERVAL, Rate

STRATUM_DRAWS = 5  # fewer say too little of a stratum's variance
DOUBTFUL = 0.2  # the top share of the ranking, which is kept apart from the rest of its classes
CONTINUITY = 0.25  # of an average row's weight: half of Yates's correction, as in a mid-p test


class Strata(NamedTuple):
    """An entry for each stratum."""

    rows: Ints
    drawn: Ints


def stratify(labels: Ints, size: int) -> tuple[Ints, Strata]:
    """The stratum of each row, for a sample of `size`. The rows are ranked, the most doubtful first.

    Noise differs most between classes and along the ranking, so strata follow both. The worst row is twice
    as likely to be drawn as the best: a steeper slope loses more where the ranking is poor than it gains.
    """
    rows, size = len(labels), min(size, len(labels))
    count = max(size // STRATUM_DRAWS, 1)
    drawn = np.diff(np.arange(count + 1) * size // count)
    depth = np.arange(rows) / rows
    order = np.lexsort((labels, depth >= DOUBTFUL))
    weights = np.cumsum(1 + (1 - depth[order]) ** 3)
    ideal = np.diff(np.searchsorted(weights, weights[-1] * np.cumsum(drawn) / size), prepend=-1)
    # Each stratum holds its draws, and shares the other rows with the rest.
    spare = np.cumsum((ideal - drawn).clip(0))
    sizes = drawn + np.diff(spare * (rows - size) // (spare[-1] or 1), prepend=0)
    strata = np.empty(rows, int)
    strata[order] = np.repeat(np.arange(count), sizes)
    return strata, Strata(sizes, drawn)


def draw(strata: Ints, sizes: Strata, rng: np.random.Generator) -> Ints:
    """The sample's rows, ascending."""
    shuffled = np.lexsort((rng.random(len(strata)), strata))
    place = np.arange(len(strata)) - np.repeat(np.cumsum(sizes.rows) - sizes.rows, sizes.rows)
    return np.sort(shuffled[place < np.repeat(sizes.drawn, sizes.rows)])


def spot_check_rate(strata: Strata, answered: Ints, false: Ints) -> Rate:
    """The share of false labels, from each stratum's answers.

    People skip the hard rows, so the interval allows for unanswered rows being all true, or all false.
    """
    seen = answered > 0
    share = float(np.average(false[seen] / answered[seen], weights=strata.rows[seen]))
    low, at_least = (_lower_limit(strata, false, z) for z in (Z_INTERVAL, Z_ALARM))
    high = 1 - _lower_limit(strata, answered - false, Z_INTERVAL)
    return Rate(share, min(low, share), max(high, share), min(at_least, share))


def _lower_limit(strata: Strata, hits: Ints, z: float) -> float:
    """The lowest overall share that the score test does not reject."""
    rows, drawn = strata
    weights, seen = rows / rows.sum(), hits / drawn
    unseen = 1 - drawn / rows  # the finite population correction
    variances = weights**2 * unseen / np.maximum(drawn - 1, 1)
    edge = weights @ seen - CONTINUITY * (weights**2 / drawn) @ unseen

    def likeliest(pull: float) -> Floats:
        """Each stratum's maximum likelihood share, under a Lagrange multiplier on the overall share."""
        slope = pull * weights * unseen / drawn
        return 2 * seen / (1 + slope + np.sqrt(((1 + slope) ** 2 - 4 * slope * seen).clip(0)))

    low, high = -10.0, 30.0  # of the multiplier's logarithm
    for _ in range(40):
        shares = likeliest(np.exp(middle := (low + high) / 2))
        is_rejected = edge - weights @ shares > z * np.sqrt(variances @ (shares * (1 - shares)).clip(0))
        low, high = (low, middle) if is_rejected else (middle, high)
    return max(float(weights @ shares), float(hits.sum() / rows.sum()))
