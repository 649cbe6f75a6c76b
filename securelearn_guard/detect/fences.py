"""Where the bulk of a column ends."""

import numpy as np

from securelearn_guard.arrays import Floats

LEAST_VALUES = 10  # a column with fewer is a code or a count, and has no bulk to measure by
MOST_SHARE = 0.1  # more known rows than this are a part of the column
TAIL = 10  # the top values, which show how long a tail is
LUCK = 7.0  # minus the log of a chance too small to believe
NINES = 10 ** np.arange(2, 10) - 1  # 99, 999 and so on stand for a gap


def upper_limit(known: Floats, new: Floats, z: float, stretch: float) -> float:
    """Lies past z, in the first gap that the tail below it cannot explain. `known` is ascending.

    A value beyond the limit would make the column at least `stretch` times as wide.
    """
    margin = int(MOST_SHARE * len(known))
    if not len(known):
        return np.inf
    pooled = np.sort(np.concatenate([known, new])) if len(new) else known
    # Measured from inside the column, so that outliers at its other end do not widen it.
    pooled = pooled[np.searchsorted(pooled, known[margin]) :]
    values = pooled[np.r_[True, pooled[1:] > pooled[:-1]]]
    values = values[(np.abs(values)[:, None] != NINES).all(1)]
    if len(values) < LEAST_VALUES:
        return np.inf
    spans = values - values[0]
    tops = np.flatnonzero((np.r_[spans[1:], np.inf] > stretch * spans) & (values >= known[-1 - margin]))

    def limit_past(top: int) -> float:
        bulk = pooled[pooled <= values[top]]
        start = max(top - TAIL, top // 2)
        tail = np.log(spans[start + 1 : top + 1] / spans[start]).mean()  # Hill's estimate
        reach = spans[top] * max(stretch, np.exp(min(LUCK * tail / max(len(pooled) - len(bulk), 1), 5)))
        return float(max(values[0] + reach, bulk.mean() + z * bulk.std()))

    gaps = (top for top in tops[:-1] if top >= LEAST_VALUES - 1 and not _belongs(known, new, values, top))
    limit = next(
        (limit_past(top) for top in gaps if values[top + 1] > limit_past(top)), limit_past(len(values) - 1)
    )
    # A few new rows far past all trusted ones need no gap. Many would be a column that moves on.
    last = int(np.searchsorted(values, known[-1], "right")) - 1
    if len(new) and last >= LEAST_VALUES - 1 and np.mean(new > known[-1]) <= MOST_SHARE:
        return min(limit, limit_past(last))
    return limit


def _belongs(known: Floats, new: Floats, values: Floats, top: int) -> bool:
    """Whether what lies past `values[top]` is a part of the column all the same."""
    if not len(new):
        return len(values) > 2.5 * (top + 1)  # most of its values are there, as when it is mostly zero
    before = known > values[top]
    return bool(before.sum() >= 3 and before.mean() > np.mean(new > values[top]) / 3)
