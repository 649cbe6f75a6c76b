"""The paper's three attacks. Each returns a copy of the labels in which a share `rate` is false.

`points` holds a finite, scaled row for each label. Labels are whole numbers, of two or more classes.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from sklearn.cluster import KMeans
from sklearn.svm import LinearSVC

from securelearn_guard.arrays import Floats, Ints

Attack = Callable[[Floats, Ints, float, Generator], Ints]

MAX_SUBPOPULATIONS = 100
MIN_SUBPOPULATION = 15
# Two poisoned rows for each honest one, so that the poison wins the subpopulation's vote.
POISONED_SHARE = 2 / 3


def random_labels(points: Floats, labels: Ints, rate: float, rng: Generator) -> Ints:
    """RLPA: rows chosen at random get another class, chosen at random."""
    return _flip(labels, rng.permutation(len(labels))[: _budget(labels, rate)], rng)


def outlier_oriented(points: Floats, labels: Ints, rate: float, rng: Generator) -> Ints:
    """OOP: the rows farthest from a surrogate model's decision boundaries get another class."""
    farthest_first = np.argsort(-_boundary_distances(points, labels), kind="stable")
    return _flip(labels, farthest_first[: _budget(labels, rate)], rng)


def subpopulation(points: Floats, labels: Ints, rate: float, rng: Generator) -> Ints:
    """SubP: in one k-means cluster after another, most rows get the same wrong label.

    Those rows stand for the ones that the attacker injects: real members of the subpopulation, not copies.
    """
    poisoned, budget = labels.copy(), _budget(labels, rate)
    clusters = _clusters(points, rng)
    for cluster in rng.permutation(np.unique(clusters)):
        members = rng.permutation(np.flatnonzero(clusters == cluster))
        target = rng.choice(np.setdiff1d(labels, np.bincount(labels[members]).argmax()))
        size = min(budget, int(np.ceil(POISONED_SHARE * len(members))))
        rows = members[labels[members] != target][:size]
        poisoned[rows] = target
        budget -= len(rows)
    return poisoned


ATTACKS: Mapping[str, Attack] = {"oop": outlier_oriented, "subp": subpopulation, "rlpa": random_labels}


def _budget(labels: Ints, rate: float) -> int:
    return round(rate * len(labels))


def _flip(labels: Ints, rows: Ints, rng: Generator) -> Ints:
    classes, positions = np.unique(labels, return_inverse=True)
    steps = rng.integers(1, len(classes), size=len(rows))
    poisoned = labels.copy()
    poisoned[rows] = classes[(positions[rows] + steps) % len(classes)]
    return poisoned


def _boundary_distances(points: Floats, labels: Ints) -> Floats:
    surrogate = LinearSVC(C=0.1, dual=False, tol=1e-2).fit(points, labels)
    scores, weights = surrogate.decision_function(points), surrogate.coef_
    if scores.ndim == 1:
        return np.abs(scores)
    runner_up, winner = np.argsort(scores, axis=1)[:, -2:].T
    rows = np.arange(len(points))
    slopes = np.linalg.norm(weights[winner] - weights[runner_up], axis=1)
    return (scores[rows, winner] - scores[rows, runner_up]) / np.maximum(slopes, 1e-12)


def _clusters(points: Floats, rng: Generator) -> Ints:
    count = min(MAX_SUBPOPULATIONS, len(points) // MIN_SUBPOPULATION, len(np.unique(points, axis=0)))
    kmeans = KMeans(max(count, 1), n_init=1, max_iter=20, random_state=int(rng.integers(2**31)))
    return kmeans.fit_predict(points)
