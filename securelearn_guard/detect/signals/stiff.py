"""Linear discriminants: a judge too stiff to bend round a poisoned patch."""

import numpy as np

from securelearn_guard.arrays import Floats
from securelearn_guard.detect.signals.ridge import Linear

ROUNDS = 5
SHRINKAGE = 0.2


def discriminants(points: Floats, shares: Floats) -> Linear:
    """`shares` is classes x rows, and may weigh the rows."""
    sizes, weights = shares.sum(1, keepdims=True).clip(1e-6), shares.sum(0)
    means = shares @ points / sizes
    rooted = points * np.sqrt(weights)[:, None]
    within = (rooted.T @ rooted - (means * sizes).T @ means).astype(float) / weights.sum()
    sphere = (np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    slopes = np.linalg.solve((1 - SHRINKAGE) * within + SHRINKAGE * sphere, means.T).T.astype(np.float32)
    return Linear(slopes, -(means * slopes).sum(1, keepdims=True) / 2)


def fit_stiff(points: Floats, shares: Floats) -> Linear:
    """Refitted on the rows that it agrees with."""
    model = discriminants(points, shares)
    for _ in range(ROUNDS - 1):
        agrees = model(points).argmax(0) == np.arange(len(shares))[:, None]
        model = discriminants(points, shares * np.where(agrees, 1, 0.02).astype(np.float32))
    return model


def lags(scores: Floats) -> Floats:
    """As one signal: how far each class is behind the best."""
    return (scores - scores.max(0)).clip(-100)[None] / 10
