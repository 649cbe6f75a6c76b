"""Approximate nearest neighbours, at a cost for each row that does not grow with the file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints

CELLS = 40
CANDIDATES = 1024
BLOCK = 2**18  # distances held at once, to stay in the cache


def augment(points: Floats) -> Floats:
    """Points as columns, with their norms, so that `squared_distances` is one matrix product."""
    return np.vstack([-2 * points.T, np.ones(len(points), points.dtype), (points * points).sum(1)])


def squared_distances(points: Floats, augmented: Floats) -> Floats:
    padded = np.column_stack(
        [points, np.einsum("nd,nd->n", points, points), np.ones(len(points), points.dtype)]
    )
    distances = padded @ augmented
    return np.abs(distances, out=distances)  # rounding can take a distance of 0 below it


def nearest(points: Floats, augmented: Floats, k: int) -> Ints:
    """Exactly, nearest first. Each distance carries its position in its lowest bits, to spare an argsort."""
    size = augmented.shape[1]
    low, step = (1 << size.bit_length()) - 1, max(BLOCK // size, 32)
    real, whole = (np.float32, np.int32) if size < 2**12 else (np.float64, np.int64)
    found = np.empty((len(points), k), np.intp)
    for start in range(0, len(points), step):
        distances = squared_distances(points[start : start + step], augmented)
        keys: Array = distances.astype(real, copy=False).view(whole)
        keys &= ~low
        keys |= np.arange(size, dtype=whole)
        keys.partition(k - 1)
        found[start : start + step] = np.sort(keys[:, :k]) & low
    return found


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    """An inverted-file index: k-means cuts space into cells, and each cell has its candidate points."""

    points: Floats
    augmented: Floats
    centroids: Floats
    candidates: Ints  # cells x candidates

    @classmethod
    def fit(cls, points: Floats, exact: bool = False) -> Self:
        augmented, size = augment(points), max(CANDIDATES, len(points) // 6)
        if exact or len(points) < 1.5 * size:
            return cls(points, augmented, augment(points[:1]), np.arange(len(points))[None])
        centroids = points[:: len(points) // CELLS][:CELLS]
        for _ in range(4):
            members = squared_distances(points, augment(centroids)).argmin(1) == np.arange(CELLS)[:, None]
            centroids = (
                members.astype(np.float32) @ points / members.sum(1, dtype=np.float32).clip(1)[:, None]
            )
        distances = squared_distances(centroids, augmented) * ~members
        return cls(points, augmented, augment(centroids), np.sort(np.argpartition(distances, size)[:, :size]))

    def search(self, points: Floats, k: int, own: Ints | None = None) -> Ints:
        """Each row's k nearest points or as many as there are, leaving out its `own` (-1 for none)."""
        spare = own is not None
        k = min(k + spare, self.candidates.shape[1])
        cells, found = (
            squared_distances(points, self.centroids).argmin(1),
            np.empty((len(points), k), np.intp),
        )
        for cell, candidates in enumerate(self.candidates):
            if len(rows := np.flatnonzero(cells == cell)):
                found[rows] = candidates[nearest(points[rows], self.augmented[:, candidates], k)]
        if own is None:
            return found
        return np.where(
            np.logical_or.accumulate(found == own[:, None], 1)[:, :-1], found[:, 1:], found[:, :-1]
        )


def vote(labels: Ints, weights: Floats, classes: int) -> Floats:
    """Rows x classes: the weight that each class has among each row's neighbours, whose labels are given."""
    rows = len(labels)
    cells = labels * rows + np.arange(rows)[:, None]
    totals = np.bincount(cells.ravel(), np.broadcast_to(weights, labels.shape).ravel(), classes * rows)
    return totals.reshape(classes, rows).astype(np.float32).T


def rank_weights(k: int) -> Floats:
    """Weights for k neighbours that fall with their rank, and sum to 1."""
    weights = 1 / (2 + np.arange(k, dtype=np.float32))
    return weights / weights.sum()
