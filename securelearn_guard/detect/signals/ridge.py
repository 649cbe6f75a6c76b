"""Ridge regression onto the classes, with exact leave-one-out scores, on a kernel or on any columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats
from securelearn_guard.detect.signals.neighbours import lift, squared_distances

LANDMARKS, MOST_LANDMARKS = 128, 512  # for each class and one more, and in all
PENALTIES = 0.03 * 4.0 ** np.arange(8, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Linear:
    slopes: Floats  # classes x columns
    offsets: Floats

    def __call__(self, columns: Floats) -> Floats:
        """Classes x rows."""
        return self.slopes @ columns.T + self.offsets


def fit_ridge(columns: Floats, targets: Floats, weights: Floats) -> tuple[Linear, Floats]:
    """The model at the best penalty, and each row's scores as if that row had been left out."""
    mean, prior = weights @ columns / weights.sum(), (targets @ weights / weights.sum())[:, None]
    centred = columns - mean
    rooted = centred * np.sqrt(weights)[:, None]
    sizes, axes = np.linalg.eigh(rooted.T @ rooted)
    basis, shrinks = centred @ axes, 1 / (sizes.clip(0) + PENALTIES[:, None])
    lifts = (targets - prior) * weights @ basis
    leverages = ((shrinks @ (basis**2).T + 1 / weights.sum()) * weights).clip(0, 0.999)

    def misses(penalty: int, classes: slice) -> Floats:
        fitted = lifts[classes] * shrinks[penalty] @ basis.T + prior[classes]
        return (targets[classes] - fitted) / (1 - leverages[penalty])

    best = min(range(len(PENALTIES)), key=lambda penalty: (misses(penalty, np.s_[:32]) ** 2 @ weights).sum())
    slopes = lifts * shrinks[best] @ axes.T
    return Linear(slopes, prior - slopes @ mean[:, None]), targets - misses(best, np.s_[:])


@dataclass(frozen=True, eq=False)
class Kernel:
    """A row's likeness to each of some landmark rows: Nyström's stand-in for all pairs."""

    landmarks: Floats
    width: float

    @classmethod
    def fit(cls, points: Floats, classes: int) -> tuple[Self, Floats]:
        """Also gives the matrix that makes a ridge penalty the kernel's own norm."""
        size = min(LANDMARKS * (classes + 1), MOST_LANDMARKS, len(points))
        chosen = points[np.linspace(0, len(points) - 1, size).astype(int)].astype(float)
        gaps = np.sqrt(squared_distances(chosen, lift(chosen)))
        width = float(gaps.mean()) or 1.0
        root = np.linalg.cholesky(np.exp(-gaps / width) + 1e-3 * np.eye(len(chosen)))
        return cls(lift(chosen / width).astype(np.float32), width), np.linalg.inv(root).T.astype(np.float32)

    def __call__(self, points: Floats) -> Floats:
        gaps = squared_distances(points / self.width, self.landmarks)
        return np.exp(np.negative(np.sqrt(gaps, out=gaps), out=gaps), out=gaps)
