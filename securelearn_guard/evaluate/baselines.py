"""The two defences that the paper compares itself with. Each returns the labels as it would leave them."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import KNeighborsClassifier

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.evaluate.models import DROPPED, leading_components

NEIGHBOURS = 10
MIN_VOTE = 0.5

ROUNDS = 10
BASE_ROWS = 100
QUIZ_ROWS = 500
LANDMARKS = 100
PENALTY = 4


def paudice(vectors: Floats, labels: Ints, rng: Generator) -> Ints:
    """Paudice et al.: a row takes the label that at least half of its nearest neighbours have."""
    voters = KNeighborsClassifier(min(NEIGHBOURS, len(labels) - 1)).fit(vectors, labels)
    votes = voters.predict_proba(None)  # None leaves each row out of its own vote
    own = votes[np.arange(len(labels)), np.searchsorted(voters.classes_, labels)]
    outvoted = (votes.max(axis=1) >= MIN_VOTE) & (votes.max(axis=1) > own)
    return np.where(outvoted, voters.classes_[votes.argmax(axis=1)], labels)


def roni(vectors: Floats, labels: Ints, rng: Generator) -> Ints:
    """Barreno et al. and Chan et al.: reject a row if learning from it makes a model worse, on average.

    The model is kernel ridge, since what one more row does to it is known without training it again.
    """
    components = leading_components(vectors).astype(np.float64)
    gamma = 1 / (components.var(axis=0).sum() or 1)
    kernel = Nystroem(gamma=gamma, n_components=min(LANDMARKS, len(labels)), random_state=0)
    points = np.column_stack([kernel.fit_transform(components), np.ones(len(labels))])
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    impact = np.zeros(len(labels))
    for _ in range(ROUNDS):
        base, rest = np.split(rng.permutation(len(labels)), [min(BASE_ROWS, len(labels) // 4)])
        quiz, candidates = np.split(rest, [min(QUIZ_ROWS, len(rest) // 2)])
        impact[candidates] += added_loss(points, targets, base, quiz)[candidates]
    return np.where(impact > 0, DROPPED, labels)


def added_loss(points: Floats, targets: Floats, base: Ints, quiz: Ints) -> Floats:
    """For each row, the rise in squared error on `quiz` if it joins `base` (Sherman-Morrison)."""
    inverse = np.linalg.inv(points[base].T @ points[base] + PENALTY * np.eye(points.shape[1]))
    residuals = targets - points @ (inverse @ points[base].T @ targets[base])
    pulls = points @ inverse
    pulls /= 1 + (pulls * points).sum(axis=1, keepdims=True)
    gain = (pulls @ (points[quiz].T @ residuals[quiz]) * residuals).sum(axis=1)
    drift = (pulls @ (points[quiz].T @ points[quiz]) * pulls).sum(axis=1) * (residuals**2).sum(axis=1)
    return drift - 2 * gain


BASELINES: Mapping[str, Callable[[Floats, Ints, Generator], Ints]] = {"paudice": paudice, "roni": roni}
