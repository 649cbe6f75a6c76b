"""`outlier`: cells that are past z and cut off from the rest of their column; in images and embeddings, rows.

A z-score alone takes a long tail for errors. So a value must also lie beyond a gap that the tail below it
cannot explain, by Hill's (1975) estimate of that tail.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from securelearn_guard.arrays import Array, Floats, Hashes, Mask
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.numeric import PCA, StandardScaler, fill_missing
from securelearn_guard.noise.rate import binomial
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.result import Evidence, Notice
from securelearn_guard.rules.context import BEYOND_CHANCE, FittedRule, Outcome, Pattern, RuleContext, Summary

RULE = "outlier"
MIN_OUTLIERS = 3  # one or two odd rows are no rate
MIN_VALUES = 10  # a column with fewer holds codes, and has no tail; and a tail is measured by this many
MAX_SHARE = 0.1  # more rows than this are a part of the column
# An outlier makes its column at least this many times as wide. A sum over many cells varies less than one.
CELL_STRETCH, ROW_STRETCH = 2.5, 1.5
UNIT_STRETCH = 10  # a new recording has ranges of its own, so there it takes a slip of the decimal point
COMPONENTS, PCA_ROWS = 24, 1000
NINES = 10.0 ** np.arange(2, 10) - 1  # 99, 999 and so on stand for a missing value

Measure = Callable[[Array], Floats]


def fit(context: RuleContext) -> FittedRule:
    if context.settings.method == "paper":
        return _fit_z_scores(context)
    known = (context.trusted or context.reviewed.rows).features
    patterns, unchanged = [], _unchanged_features(context.change)
    if not known.image_shape:
        for column, name in enumerate(known.number_names):
            summary = Summary(f'have "{name}" far out of range', f'has "{name}" far out of range')
            patterns.append(_pattern(context, unchanged, partial(_cells, column), summary, name, column))
    if known.image_shape or (known.is_embedding and known.numbers.shape[1] > 4 * COMPONENTS):
        some = fill_missing(known.numbers[:: len(known) // PCA_ROWS + 1]).astype(np.float32)
        median_row = np.median(some[:200], 0)
        sizes = np.abs(some - median_row).mean(1)
        pca = PCA.fit(some[sizes <= np.quantile(sizes, 1 - MAX_SHARE)], min(COMPONENTS, len(some) // 40 + 1))
        summary = Summary("are unlike any other row", "is unlike any other row")
        patterns.append(_pattern(context, unchanged, partial(_reconstruction_error, pca), summary))
    return FittedRule(patterns, conclude=partial(_too_many, context.settings.policy.max_outlier_rate))


def _unchanged_features(change: Change) -> Hashes:
    """The sorted hashes of the rows that were only relabelled, and so bring no new cell.

    A row that gets its first label is not among them: its cells were not checked when it came in.
    """
    hashes, is_same = change.row_hashes[change.reviewed], (change.old_labels >= 0) & (not change.recomputed)
    is_same[is_same] = change.trusted_row_hashes[change.origins[is_same]] == hashes[is_same]
    unchanged = np.sort(hashes[is_same])
    return unchanged[lookup(np.sort(hashes[~is_same]), unchanged) < 0] if len(unchanged) else unchanged


def _too_many(limit: float, outcome: Outcome) -> Iterator[Notice]:
    far, rows = outcome.matched, int(np.sum(~outcome.accepted))
    if far >= MIN_OUTLIERS and binomial(far, rows).exceeds(limit):
        yield Notice(RULE, f"outlier rate {far / rows:.3f} exceeds max_outlier_rate {limit:g}")


def _fit_z_scores(context: RuleContext) -> FittedRule:
    """The paper's step: any cell past z. Such rows are dropped, but only the model's FDR fails a check."""
    z, scaler = context.settings.outliers.z, StandardScaler.fit(context.model.training.rows.features.numbers)
    text = f"a cell more than {z:g} standard deviations from its column's mean"
    return FittedRule(
        [Pattern(Summary(f"have {text}", f"has {text}"), partial(_past_z, scaler, z), always_fails=False)]
    )


def _past_z(scaler: StandardScaler, z: float, scored: ScoredRows) -> Mask:
    numbers = scored.rows.features.numbers
    return np.logical_or.reduce((np.abs(scaler(numbers)) > z) | np.isinf(numbers), 1)


def _cells(column: int, numbers: Array) -> Floats:
    return numbers[:, column].astype(float)


def _reconstruction_error(pca: PCA, numbers: Array) -> Floats:
    error = pca.reconstruction_error(fill_missing(numbers))
    return np.where(np.isinf(numbers).any(1), np.inf, error) if numbers.dtype.kind == "f" else error


@dataclass(frozen=True, eq=False)
class OutlierBounds:
    """The range of one column, or of one measure of a row."""

    measure: Measure
    column: int | None
    low: float
    high: float
    sentinels: Floats  # codes that may lie outside it
    unchanged: Hashes  # rows whose cells the trusted version has already, ascending

    def __call__(self, scored: ScoredRows) -> Mask:
        if self.column is not None:
            lowest, highest = scored.column_ranges[:, self.column]
            if self.low < lowest and highest < self.high:
                return np.zeros(len(scored.rows), bool)
        values = self.measure(scored.rows.features.numbers)
        far = (values < self.low) | (values > self.high) | np.isinf(values)
        far[far] = ~np.isin(values[far], self.sentinels) & (
            lookup(self.unchanged, scored.rows.row_hashes[far]) < 0
        )
        return far


def _pattern(
    context: RuleContext,
    unchanged: Hashes,
    measure: Measure,
    summary: Summary,
    name: str | None = None,
    column: int | None = None,
) -> Pattern:
    def ordered(numbers: Array) -> Floats:
        values = measure(numbers)
        return np.sort(values[np.isfinite(values)]).clip(-1e150, 1e150)

    reviewed = ordered(context.reviewed.rows.features.numbers)
    known, new = (
        (ordered(context.trusted.features.numbers), reviewed) if context.trusted else (reviewed, reviewed[:0])
    )
    cell_stretch = UNIT_STRETCH if context.lies_apart else CELL_STRETCH
    z, stretch = context.settings.outliers.z, ROW_STRETCH if column is None else cell_stretch
    low, high = -upper_limit(-known[::-1], -new, z, stretch), upper_limit(known, new, z, stretch)
    inside = (known >= low) & (known <= high)
    bulk, (beyond, repeats) = known[inside], np.unique(known[~inside], return_counts=True)
    evidence = (Evidence(name, "range", (float(bulk[0]), float(bulk[-1]))),) if len(bulk) else ()
    codes = beyond[repeats >= max(MIN_OUTLIERS, MAX_SHARE * repeats.sum())]
    bounds = OutlierBounds(
        measure, column, low, high, np.concatenate([NINES, -NINES, [-1], codes]), unchanged
    )
    return Pattern(summary, bounds, evidence, always_fails=False)


def upper_limit(known: Floats, new: Floats, z: float, stretch: float) -> float:
    """Lies past z, in the first gap that the tail below it cannot explain. `known` is ascending."""
    if not len(known):
        return np.inf
    margin = int(MAX_SHARE * len(known))
    pooled = np.sort(np.concatenate([known, new])) if len(new) else known
    # Measured from inside the column, so that outliers at its other end do not widen it.
    pooled = pooled[np.searchsorted(pooled, known[margin]) :]
    values = pooled[np.diff(pooled, prepend=-np.inf) > 0]
    if max(-values[0], values[-1]) >= NINES[0]:
        values = values[~np.isin(np.abs(values), NINES)]
    if len(values) < MIN_VALUES:
        return np.inf
    spans = values - values[0]
    tops = np.flatnonzero((spans[1:] > stretch * spans[:-1]) & (values[:-1] >= known[-1 - margin]))

    def limit_past(top: int) -> float:
        bulk = pooled[: np.searchsorted(pooled, values[top], "right")]
        start = max(top - MIN_VALUES, top // 2)
        tail_index = np.log(spans[start + 1 : top + 1] / spans[start]).mean()
        by_luck = np.exp(min(BEYOND_CHANCE * tail_index / max(len(pooled) - len(bulk), 1), 5))
        return float(max(values[0] + spans[top] * max(stretch, by_luck), bulk.mean() + z * bulk.std()))

    gaps = (top for top in tops.tolist() if top >= MIN_VALUES - 1 and not _belongs(known, new, values, top))
    limit = next((limit_past(top) for top in gaps if values[top + 1] > limit_past(top)), None)
    limit = limit_past(len(values) - 1) if limit is None else limit
    # A few new rows far past all trusted ones need no gap. Many would be a column that moves on,
    # and a batch that outnumbers the trusted rows is bound to reach further into the tail.
    last = int(np.searchsorted(values, known[-1], "right")) - 1
    if (
        MIN_VALUES <= last + 1 < len(values)
        and len(new) <= len(known)
        and np.mean(new > known[-1]) <= MAX_SHARE
    ):
        return min(limit, limit_past(last))
    return limit


def _belongs(known: Floats, new: Floats, values: Floats, top: int) -> bool:
    """Whether what lies past `values[top]` is a part of the column all the same."""
    if not len(new):
        return len(values) > CELL_STRETCH * (
            top + 1
        )  # most of its values are there, as when it is mostly zero
    before = known > values[top]
    return bool(before.sum() >= MIN_OUTLIERS and before.mean() > np.mean(new > values[top]) / 3)
