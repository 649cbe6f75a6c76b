"""The linear base learners: ridge regression onto the classes, in three forms, and LDA.

Ridge has exact leave-one-out scores in closed form (Rifkin and Lippert, 2007), so no cross-validation is
needed. Scores are rows x classes, stored a class at a time, since NumPy sums long runs far faster.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats
from securelearn_guard.features.text import Sparse
from securelearn_guard.learn.neighbours import augment, squared_distances
from securelearn_guard.threads import side_by_side

PENALTIES = 0.03 * 4.0 ** np.arange(8, dtype=np.float32)  # the one with the least leave-one-out error is used
TEXT_PENALTY = 0.7  # about the squared length of a row, the usual choice for TF-IDF vectors
LANDMARKS_A_CLASS, MAX_LANDMARKS = 128, 512
MAX_GRAM_ROWS = 3000  # a Gram matrix takes cubic time to invert
LDA_SHRINKAGE = 0.2  # towards a sphere, so that it can be inverted whatever the columns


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
    """As `fit_ridge`, for more columns than rows: solved in the dual.

    Many rows are dealt into blocks, whose models are averaged (Zhang, Duchi and Wainwright, 2013).
    """
    count, prior = -(-len(targets) // MAX_GRAM_ROWS), targets.mean(0)
    blocks = [np.s_[start::count] for start in range(count)]

    def fit(some: list[slice]) -> list[tuple[Floats, Floats]]:
        return [_fit_dual(columns[block], targets[block] - prior) for block in some]

    first, second = side_by_side(lambda: fit(blocks[: count // 2]), lambda: fit(blocks[count // 2 :]))
    model = LinearModel(np.mean([coefficients for coefficients, _ in first + second], 0).T, prior)
    scores = model(columns)
    for block, (_, own_effect) in zip(blocks, first + second, strict=True):
        scores[block] -= own_effect / count
    return model, scores


def _fit_dual(columns: Sparse, targets: Floats) -> tuple[Floats, Floats]:
    """Columns x classes: the coefficients. Rows x classes: what each row adds to its own scores."""
    from scipy.linalg import lapack

    # Sparse products are slow for the few columns that many rows hold, and dense ones for all the others.
    common = np.bincount(columns.indices, minlength=columns.shape[1]) > len(targets) / 30
    dense, rare = columns[:, np.flatnonzero(common)].toarray(), columns[:, np.flatnonzero(~common)]
    gram = (rare @ rare.T).toarray()
    gram += dense @ dense.T
    gram[np.diag_indices_from(gram)] += TEXT_PENALTY
    root = lapack.strtri(lapack.spotrf(gram.T, lower=True, overwrite_a=True)[0], lower=True)[0]
    duals = root.T @ (root @ targets)
    return columns.T @ duals, duals * (1 / np.einsum("ij,ij->j", root, root) - TEXT_PENALTY)[:, None]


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


def fit_lda(points: Floats, targets: Floats) -> LinearModel:
    """Linear discriminant analysis with equal priors. `targets` may weigh the rows."""
    sizes, weights = targets.sum(0)[:, None].clip(1e-6), targets.sum(1)
    means = targets.T @ points / sizes
    rooted = points * np.sqrt(weights)[:, None]
    within = (rooted.T @ rooted - (means * sizes).T @ means).astype(float) / weights.sum()
    sphere = (np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    covariance = (1 - LDA_SHRINKAGE) * within + LDA_SHRINKAGE * sphere
    coefficients = np.linalg.solve(covariance, means.T).T.astype(np.float32)
    return LinearModel(coefficients, -(means * coefficients).sum(1) / 2)
