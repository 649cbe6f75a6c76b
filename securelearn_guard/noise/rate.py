"""The share of false labels in a set of rows: its estimate, its interval, and the test that fails a check.

All three come from one likelihood curve, by Wilks's theorem.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np

from securelearn_guard.arrays import SURE, Floats
from securelearn_guard.learn.stacking import softmax
from securelearn_guard.noise.models import TINY, LabelOdds, UniformNoise

FALSE_ALARM_RATE = 0.025  # how often an honest set of rows may fail, if it holds all the slips that it may
HONEST_SLIPS = 0.4  # an honest set may hold this part of the policy's limit
INTERVAL, POWER = 0.9, 0.9  # of the reported interval; and with which `detectable_share` is detected
Z_ALARM, Z_INTERVAL, Z_POWER = map(NormalDist().inv_cdf, (1 - FALSE_ALARM_RATE, (1 + INTERVAL) / 2, POWER))

STEPS = np.linspace(0, 1, 600) ** 2  # of the noise's greatest scale; finest near none, where limits lie
BINS = np.linspace(
    -SURE, SURE, 1121
)  # of log likelihood ratios, so that the work does not grow with the rows


@dataclass(frozen=True)
class Rate:
    share: float = 0.0
    low: float = 0.0  # the interval
    high: float = 0.0
    at_least: float = 0.0  # any lower share is rejected at the false-alarm rate

    def exceeds(self, limit: float) -> bool:
        """Whether it is past the limit, and too high for an honest set of rows to give by chance."""
        return self.share > limit and self.at_least > HONEST_SLIPS * limit


def estimate(
    rows: LabelOdds, weights: Floats | None = None, training_rows: float = np.inf, spare_worst: bool = False
) -> tuple[Rate, Floats]:
    """The rate, and each row's probability of being false at that rate.

    The noise keeps the shape that its model gave it, and is scaled to where these labels are likeliest. That
    model is itself an estimate from `training_rows`, so more rows than that add little certainty. With
    `spare_worst` no single row can carry the rate, however sure the model is of it.
    """
    weights = np.ones(len(rows.prior)) if weights is None else weights
    if (total := float(weights.sum(dtype=float))) <= 0:
        return Rate(), np.zeros(len(weights))
    # At the greatest scale, some class has no true label left. A label's likelihood is linear in the scale.
    most = 1 / max(float(rows.outflow.max()), TINY)
    outflow, inflow = most * rows.outflow, most * (1 - rows.outflow).clip(TINY) * np.exp(rows.log_odds)
    ratios = np.log((1 - outflow).clip(0) + inflow)
    if spare_worst:
        ratios = ratios.clip(max=max(np.partition(ratios, -2)[-2] if len(ratios) > 1 else 0, Z_ALARM**2 / 2))
    ratios, counts = _histogram(ratios, weights)
    curve = np.log1p(STEPS[:, None] * np.expm1(ratios)) @ counts / (1 + total / training_rows)
    shares = (STEPS * most * float(weights @ rows.prior) / total).clip(max=1)

    # Most sets of rows are honest, so a high share takes a little more evidence than a low one.
    posterior = curve - Z_ALARM**2 / 2 * np.sqrt(shares)
    best = int(posterior.argmax())
    false = STEPS[best] * inflow
    p_mislabelled = false / (false + (1 - STEPS[best] * outflow).clip(TINY))
    # Noise of a poorly chosen shape promises more false labels than it finds.
    shares *= min(1, float(weights @ p_mislabelled) / total / max(shares[best], TINY)) if best else 1

    likely = shares[curve >= curve.max() - Z_INTERVAL**2 / 2]
    at_least = shares[posterior >= posterior[best] - Z_ALARM**2 / 2][0]
    return Rate(*np.round([shares[best], likely[0], likely[-1], at_least], 4).tolist()), p_mislabelled


def binomial(hits: float, rows: float) -> Rate:
    """For rows that are known to be bad or not."""
    return estimate(LabelOdds.even(np.array([SURE, -SURE])), np.array([hits, rows - hits]))[0]


def pooled(rates: Sequence[Rate], sizes: Sequence[float]) -> Rate:
    """Of several sets of rows together."""
    figures = np.array([astuple(rate) for rate in rates])
    return Rate(*(np.array(sizes) @ figures / max(sum(sizes), 1e-9)).tolist())


def _histogram(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean value and the weight of each bin that is used."""
    values = values.clip(-SURE, SURE)
    places = np.rint((values + SURE) / (BINS[1] - BINS[0])).astype(np.intp)
    counts, sums = (np.bincount(places, each).astype(float) for each in (weights, weights * values))
    return sums[counts > 0] / counts[counts > 0], counts[counts > 0]


def information(proba: Floats, rate: float, is_calibrated: bool) -> float:
    """The Fisher information that one label holds about the rate of uniform noise.

    Unless the probabilities were calibrated on other labels, their temperature is estimated from the same
    ones, and what it could mimic is taken off.
    """
    noise = UniformNoise(rate)
    given, by_rate = noise.label_proba(proba), UniformNoise(1).label_proba(proba) - proba
    whole = float((by_rate**2 / given).sum(dtype=float))
    if is_calibrated:
        return whole / len(proba)
    by_temperature = noise.label_proba(softmax(1.01 * np.log(proba))) - given
    shared, own = ((by_temperature * other / given).sum(dtype=float) for other in (by_rate, by_temperature))
    return max(whole - shared**2 / max(own, 1e-12), 0) / len(proba)


def detectable_share(proba: Floats, rows: float, limit: float, is_calibrated: bool) -> float:
    """The smallest share of random flips among so many rows that would nearly always exceed the limit.

    `proba` is for a sample of them.
    """
    # Labels that say nothing cannot train a model, but one that is already trained can see past that share.
    most = 0.99 if is_calibrated else 1 - 1 / proba.shape[1]
    return least_detectable(lambda share: rows * information(proba, share, is_calibrated), limit, most)


def least_detectable(information_at: Callable[[float], float], limit: float, most: float = 0.99) -> float:
    """From the rows' Fisher information at any share, whose root is the speed at which the test's statistic
    grows with the share."""
    shares = np.linspace(min(HONEST_SLIPS * limit, most) ** 0.5, most**0.5, 40).clip(0.01) ** 2
    speeds = np.sqrt([information_at(float(share)) for share in shares])
    distances = np.r_[0, np.cumsum(np.diff(shares) * (speeds[1:] + speeds[:-1]) / 2)]
    needed = max(Z_ALARM, float(np.interp(limit, shares, distances))) + Z_POWER
    return float(np.interp(needed, distances, shares, right=1))


def most_by_chance(expected: float) -> float:
    """An upper bound on a Poisson count whose mean was itself estimated from about as many."""
    return expected + Z_ALARM * (2 * expected) ** 0.5
