"""Transforms of numeric columns: scalers, quantile bins and principal components."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, finite

BINS = 8  # enough to follow a curve, while each still holds many rows
MAX_DEVIATIONS = 4.0  # no one cell may decide who a row's neighbours are
MAX_PCA_ROWS = 3000  # leading components settle long before this


def fill_missing(numbers: Array) -> Array:
    """Zero for missing and infinite cells, and none so large that its square overflows."""
    return np.nan_to_num(finite(numbers)).clip(-1e9, 1e9) if numbers.dtype.kind == "f" else numbers


def quantiles(ordered: Floats, shares: Floats) -> Floats:
    """Shares x columns, for columns that are sorted with their missing cells last."""
    last = np.maximum((~np.isnan(ordered)).sum(0) - 1, 0)
    return np.nan_to_num(np.take_along_axis(ordered, np.rint(shares[:, None] * last).astype(int), 0))


@dataclass(frozen=True, eq=False)
class RobustScaler:
    """An arcsinh scaler: linear near a column's median and logarithmic far from it, to tame long tails."""

    centre: Floats
    unit: Floats
    deviation: Floats

    @classmethod
    def fit(cls, ordered: Floats) -> Self:
        """`ordered` has each column sorted, with NaN for missing and infinite cells."""
        low, centre, high = quantiles(ordered, np.array([0.01, 0.5, 0.99]))
        unit = np.nan_to_num(np.abs(ordered.clip(low, high) - centre)).mean(0)
        unit = np.where(unit > 0, unit, np.nan_to_num(np.abs(ordered - centre)).max(0))
        rough = cls(centre, np.where(unit > 0, unit, 1), np.ones(len(unit), np.float32))
        deviation = rough(ordered).std(0)
        return cls(centre, rough.unit, np.where(deviation > 0, deviation, 1))

    def __call__(self, numbers: Array) -> Floats:
        scaled = ((numbers - self.centre) / self.unit).clip(-1e9, 1e9).astype(np.float32)
        scaled[np.isnan(scaled)] = 0
        return (np.arcsinh(scaled) / self.deviation).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)


@dataclass(frozen=True, eq=False)
class StandardScaler:
    """Plain z-scores. Missing and infinite cells are 0."""

    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        known = np.ma.masked_invalid(numbers)
        deviation = known.std(0).filled(0)
        return cls(known.mean(0).filled(0), np.where(deviation > 0, deviation, 1))

    def __call__(self, numbers: Array) -> Floats:
        return fill_missing((numbers - self.mean) / self.deviation).astype(np.float32)


@dataclass(frozen=True, eq=False)
class QuantileBins:
    """Bins of equal counts for each column, and one more for its missing cells."""

    edges: Floats  # edges x columns; infinite where a column needs fewer
    has_missing: Array

    @classmethod
    def fit(cls, ordered: Floats) -> Self:
        """`ordered` is as for `RobustScaler`."""
        low, *inner, high = quantiles(ordered, np.linspace(0, 1, BINS + 1))
        edges = np.array(inner)
        # In a nearly constant column, what matters is whether a cell leaves that value.
        lowest, highest = edges[0], edges[-1]
        just_below = np.nextafter(lowest, -np.inf)
        edges[0] = np.where(lowest == highest, just_below, lowest)
        useless = (np.diff(edges, axis=0, prepend=-np.inf) == 0) | (edges < low) | (edges >= high)
        return cls(np.where(useless, np.inf, edges), np.isnan(ordered[-1]))

    def codes(self, numbers: Array) -> Ints:
        """Each cell's bin, from 0 to `BINS`."""
        codes = np.isnan(numbers).astype(np.uint8) * np.uint8(BINS)
        for edge in self.edges:
            codes += numbers > edge
        return codes

    def only(self, chosen: Array) -> Self:
        """With no bins for the other columns."""
        return type(self)(np.where(chosen, self.edges, np.inf), self.has_missing & chosen)

    def __call__(self, numbers: Array) -> Floats:
        """Step functions: whether each cell is past each edge, or missing. Their sums follow any curve."""
        steps, columns = np.nonzero(np.isfinite(self.edges))
        past = numbers.take(columns, 1) > self.edges[steps, columns]
        return np.hstack([past, np.isnan(numbers[:, self.has_missing])], dtype=np.float32)


def leading_axes(matrix: Any, size: int) -> Floats:
    """The first right singular vectors of a dense or sparse matrix, as columns.

    By randomized subspace iteration (Halko, Martinsson and Tropp, 2011), on the shorter side.
    """
    rows, columns = matrix.shape
    tall = matrix if columns <= rows else matrix.T
    basis = np.random.default_rng(0).standard_normal((tall.shape[1], size + size // 4), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(tall.T @ (tall @ basis))[0]
    scores = tall @ basis
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    variances, rotation = variances[::-1][:size], rotation[:, ::-1][:, :size]
    if columns <= rows:
        return basis @ rotation
    return scores @ (rotation / np.sqrt(variances.clip(1e-6 * variances.max(initial=1))))


@dataclass(frozen=True, eq=False)
class PCA:
    """Principal component analysis."""

    mean: Floats
    axes: Floats

    @classmethod
    def fit(cls, block: Array, size: int) -> Self:
        rows = block[:: -(-len(block) // MAX_PCA_ROWS)].astype(np.float32)
        mean = rows.mean(0)
        return cls(mean, leading_axes(rows - mean, size))

    def __call__(self, block: Array) -> Floats:
        return (block.astype(np.float32) - self.mean) @ self.axes

    def reconstruction_error(self, block: Array) -> Floats:
        """Each row's distance from the space of the components."""
        centred = block.astype(np.float32) - self.mean
        whole, explained = (np.einsum("nd,nd->n", part, part) for part in (centred, centred @ self.axes))
        return np.sqrt((whole - explained).clip(1e-4 * whole), dtype=float)  # less is rounding
