"""Numeric columns as coordinates, with their tails tamed, and as steps at their quantiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, finite

STEPS = 7  # eight bins follow a curve, and still hold enough rows each
REACH = 4.0  # no cell may pull its row further than this many deviations


def quantiles(ordered: Floats, shares: Floats) -> Floats:
    """Shares x columns, for columns that are sorted with their gaps last."""
    last = np.maximum((~np.isnan(ordered)).sum(0) - 1, 0)
    return np.nan_to_num(np.take_along_axis(ordered, np.rint(shares[:, None] * last).astype(int), 0))


@dataclass(frozen=True, eq=False)
class Scale:
    """Linear near a column's median and logarithmic far from it, so that a long tail crowds nothing."""

    centre: Floats
    unit: Floats
    deviation: Floats

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        values = finite(numbers)
        low, centre, high = quantiles(np.sort(values, 0), np.array([0.01, 0.5, 0.99]))
        unit = np.nan_to_num(np.abs(values.clip(low, high) - centre)).mean(0)
        unit = np.where(unit > 0, unit, np.nan_to_num(np.abs(values - centre)).max(0))
        rough = cls(centre, np.where(unit > 0, unit, 1), np.ones(len(unit), np.float32))
        deviation = rough(numbers).std(0)
        return cls(centre, rough.unit, np.where(deviation > 0, deviation, 1))

    def __call__(self, numbers: Array) -> Floats:
        scaled = ((numbers - self.centre) / self.unit).clip(-1e9, 1e9).astype(np.float32)
        scaled[np.isnan(scaled)] = 0
        return (np.arcsinh(scaled) / self.deviation).clip(-REACH, REACH)


@dataclass(frozen=True, eq=False)
class Standard:
    """Plain z-scores. Gaps and infinities are 0."""

    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        known = np.ma.masked_invalid(numbers)
        deviation = known.std(0).filled(0)
        return cls(known.mean(0).filled(0), np.where(deviation > 0, deviation, 1))

    def __call__(self, numbers: Array) -> Floats:
        return (
            np.nan_to_num((finite(numbers) - self.mean) / self.deviation).clip(-1e9, 1e9).astype(np.float32)
        )


@dataclass(frozen=True, eq=False)
class Steps:
    """Whether a cell is past each quantile of its column, or a gap. Sums of these can follow any curve."""

    columns: Ints
    edges: Floats
    gapped: Ints

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        ordered = np.sort(finite(numbers), 0)
        cuts = [_cuts(column[~np.isnan(column)]) for column in ordered.T]
        columns = np.repeat(np.arange(len(cuts)), [len(edges) for edges in cuts])
        return cls(columns, np.concatenate([[], *cuts]), np.flatnonzero(np.isnan(ordered[-1])))

    @property
    def owners(self) -> Ints:
        """The column that each step comes from."""
        return np.concatenate([self.columns, self.gapped])

    def __call__(self, numbers: Array) -> Floats:
        past, gaps = numbers.take(self.columns, 1) > self.edges, np.isnan(numbers[:, self.gapped])
        return np.hstack([past, gaps], dtype=np.float32)


def _cuts(ordered: Floats) -> Floats:
    if not len(ordered):
        return ordered
    edges = ordered[np.arange(1, STEPS + 1) * len(ordered) // (STEPS + 1)]
    if edges[0] == edges[-1]:  # nearly constant: what matters is whether a cell leaves that value
        edges = np.array([np.nextafter(edges[0], -np.inf), edges[0]])
    return np.unique(edges[(edges >= ordered[0]) & (edges < ordered[-1])])
