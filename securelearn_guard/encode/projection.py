"""Many columns as a few principal components."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Floats

FITTED_ROWS = 3000  # leading components settle long before this


@dataclass(frozen=True, eq=False)
class Projection:
    mean: Floats
    axes: Floats

    @classmethod
    def fit(cls, block: Array, size: int) -> Self:
        """By the randomized method of Halko, Martinsson and Tropp."""
        rows = block[:: -(-len(block) // FITTED_ROWS)].astype(np.float32)
        mean = rows.mean(0)
        rows -= mean
        axes = np.random.default_rng(0).standard_normal((rows.shape[1], size + 16), np.float32)
        for _ in range(2):
            axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
        scores = rows @ axes
        return cls(mean, axes @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :size])

    def __call__(self, block: Array) -> Floats:
        return (block.astype(np.float32) - self.mean) @ self.axes

    def residuals(self, block: Array) -> Floats:
        """Each row's distance from the space of the components."""
        centred = block.astype(np.float32) - self.mean
        whole, explained = (np.einsum("nd,nd->n", part, part) for part in (centred, centred @ self.axes))
        return np.sqrt((whole - explained).clip(1e-4 * whole), dtype=float)  # less is rounding
