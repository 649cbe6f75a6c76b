"""The linear base learners: ridge regression onto the classes, with and without a kernel.

Ridge has exact leave-one-out scores in closed form (Rifkin and Lippert, 2007), so no cross-validation is
needed. Scores are rows x classes, stored a class at a time, since NumPy sums long runs far faster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats
from securelearn_guard.features.text import Sparse
from securelearn_guard.learn.neighbours import augment, squared_distances
from securelearn_guard.threads import in_parallel

PENALTIES = 0.03 * 4.0 ** np.arange(8, dtype=np.float32)  # the one with the least leave-one-out error is used
TEXT_PENALTY = 0.7  # about the squared length of a row, the usual choice for TF-IDF vectors
KERNEL_PENALTY = 0.3
LANDMARKS_A_CLASS, MAX_LANDMARKS = 128, 512
MAX_GRAM_ROWS = 3000  # a Gram matrix takes cubic time to invert


@dataclass(frozen=True, eq=False)
class LinearModel:
    coefficients: Floats  # classes x columns
    intercepts: Floats

    def __call__(self, columns: Floats | Sparse) -> Floats:
        return np.asfortranarray((self.coefficients @ columns.T).T) + self.intercepts


def fit_ridge(columns: Floats, targets: Floats, weights: Floats) -> tuple[LinearModel, Floats]:
    """The model at the best penalty, and each row's scores as if that row had been left out."""
    mean, prior = weights @ columns / weights.sum(), weights @ targets / weights.sum()
    centred, residuals = columns - mean, (targets - prior).T
    rooted = centred * np.sqrt(weights)[:, None]
    variances, axes = np.linalg.eigh(rooted.T @ rooted)
    basis, shrinkage = centred @ axes, 1 / (variances.clip(0) + PENALTIES[:, None])
    covariances = residuals * weights @ basis
    leverages = ((shrinkage @ (basis**2).T + 1 / weights.sum()) * weights).clip(0, 0.999)

    def errors(penalty: int, classes: slice) -> Floats:
        fitted = covariances[classes] * shrinkage[penalty] @ basis.T
        return (residuals[classes] - fitted) / (1 - leverages[penalty])

    best = min(range(len(PENALTIES)), key=lambda penalty: (errors(penalty, np.s_[:32]) ** 2 @ weights).sum())
    coefficients = covariances * shrinkage[best] @ axes.T
    return LinearModel(coefficients, prior - coefficients @ mean), targets - errors(best, np.s_[:]).T


def fit_sparse_ridge(columns: Sparse, targets: Floats) -> tuple[LinearModel, Floats]:
    """As `fit_ridge`, for more columns than rows."""
    duals, own_effect = _fit_dual(lambda rows: _sparse_gram(columns[rows]), targets, TEXT_PENALTY)
    model = LinearModel((columns.T @ duals).T, targets.mean(0))
    return model, model(columns) - own_effect


def _sparse_gram(columns: Sparse) -> Floats:
    # Sparse products are slow for the few columns that many rows hold, and dense ones for all the others.
    common = np.bincount(columns.indices, minlength=columns.shape[1]) > columns.shape[0] / 30
    dense, rare = columns[:, np.flatnonzero(common)].toarray(), columns[:, np.flatnonzero(~common)]
    gram = (rare @ rare.T).toarray()
    gram += dense @ dense.T
    return gram


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """Ridge regression with a Gaussian kernel on every training row, for vectors of about length 1."""

    support: Floats
    duals: Floats
    intercepts: Floats

    @classmethod
    def fit(cls, points: Floats, targets: Floats) -> tuple[Self, Floats]:
        """Also gives each row's scores as if that row had been left out."""
        duals, own_effect = _fit_dual(
            lambda rows: _gaussian(points[rows], augment(points[rows])), targets, KERNEL_PENALTY
        )
        model = cls(augment(points), duals, targets.mean(0))
        return model, model(points) - own_effect

    def __call__(self, points: Floats) -> Floats:
        parts = np.array_split(points, len(points) // 500 + 1)
        return np.vstack([_gaussian(part, self.support) @ self.duals for part in parts]) + self.intercepts


def _gaussian(points: Floats, augmented: Floats) -> Floats:
    kernel = squared_distances(points, augmented)
    kernel *= -0.5
    return np.exp(kernel, out=kernel)


def _fit_dual(gram_of: Callable[[slice], Floats], targets: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Rows x classes: ridge's dual coefficients, and what each row adds to its own scores.

    Many rows are dealt into blocks, whose models are averaged (Zhang, Duchi and Wainwright, 2013).
    """
    from scipy.linalg import lapack

    count, residuals = -(-len(targets) // MAX_GRAM_ROWS), targets - targets.mean(0)
    duals, own_effect = np.empty((2, *targets.shape), np.float32)

    def solve(start: int) -> None:
        gram = gram_of(rows := np.s_[start::count])
        gram[np.diag_indices_from(gram)] += penalty
        root = lapack.spotrf(gram.T, lower=True, overwrite_a=True)[0]
        root = lapack.strtri(root, lower=True, overwrite_c=True)[0]
        duals[rows] = root.T @ (root @ residuals[rows]) / count
        own_effect[rows] = duals[rows] * (1 / np.einsum("ij,ij->j", root, root) - penalty)[:, None]

    in_parallel(solve, range(count))
    return duals, own_effect


@dataclass(frozen=True, eq=False)
class NystromKernel:
    """A row's Laplacian kernel with each of some landmark rows (Williams and Seeger, 2001)."""

    landmarks: Floats
    bandwidth: float
    whitening: Floats  # makes a ridge penalty on the result the kernel's own norm

    @classmethod
    def fit(cls, points: Floats, classes: int) -> Self:
        size = min(LANDMARKS_A_CLASS * (classes + 1), MAX_LANDMARKS, len(points))
        chosen = points[np.linspace(0, len(points) - 1, size).astype(int)].astype(float)
        centred = chosen - chosen[0]  # or rounding sets equal rows apart
        distances = np.sqrt(squared_distances(centred, augment(centred)))
        bandwidth = float(distances.mean()) or 1.0
        root = np.linalg.cholesky(np.exp(-distances / bandwidth) + 1e-3 * np.eye(len(chosen)))
        whitening = np.linalg.inv(root).T.astype(np.float32)
        return cls(augment(chosen / bandwidth).astype(np.float32), bandwidth, whitening)

    def __call__(self, points: Floats) -> Floats:
        kernel = squared_distances(points / self.bandwidth, self.landmarks)
        return np.exp(np.negative(np.sqrt(kernel, out=kernel), out=kernel), out=kernel)
