"""Metric learning for kernel regression (Weinberger and Tesauro, 2007), with one weight for each column.

It finds the few columns by which near rows have near targets, such as a map's coordinates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.learn.neighbours import augment, nearest

MAX_COLUMNS, MAX_POINTS = 24, 3000
STEPS, STEP_ROWS, STEP_SIZE, STEP_NEIGHBOURS = 60, 128, 0.15, 32


@dataclass(frozen=True, eq=False)
class DiagonalMetric:
    columns: Ints
    scales: Floats

    @classmethod
    def fit(cls, points: Floats, target: Floats, importances: Floats) -> Self:
        """By Adam on the leave-one-out error of inverse distance weighting, starting from `importances`."""
        columns = np.argsort(-importances, kind="stable")[:MAX_COLUMNS]
        points, rng = points[:MAX_POINTS, columns], np.random.default_rng(0)
        deviations = np.where((spread := points.std(0)) > 1e-6, spread, 1)
        logs = np.log(importances[columns] / (importances.max() or 1) + 1e-3) / 4
        momentum, variance = np.zeros((2, len(columns)))
        for _ in range(STEPS):
            scaled = (points * (np.exp(logs) / deviations)).astype(np.float32)
            rows = rng.integers(len(points), size=STEP_ROWS)
            around = nearest(scaled[rows], augment(scaled), min(STEP_NEIGHBOURS + 1, len(points)))[:, 1:]
            squares = (scaled[rows, None] - scaled[around]) ** 2
            distances = squares.sum(2) + 1e-3
            shares = distances**-1.5 / (distances**-1.5).sum(1, keepdims=True)
            means = (shares * target[around]).sum(1, keepdims=True)
            pulls = (means - target[rows, None]) * shares * (means - target[around]) / distances
            gradient = np.einsum("rn,rnc->c", pulls, squares)
            momentum, variance = 0.8 * momentum + 0.2 * gradient, 0.9 * variance + 0.1 * gradient**2
            logs -= STEP_SIZE * momentum / (np.sqrt(variance) + 1e-9)
        return cls(columns, (np.exp(logs - logs.max()) / deviations).astype(np.float32))

    def __call__(self, points: Floats) -> Floats:
        return points[:, self.columns] * self.scales
