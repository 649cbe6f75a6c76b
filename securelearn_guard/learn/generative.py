"""The generative base learners: naive Bayes for text, and linear discriminant analysis (LDA).

Their scores are log likelihoods, rows x classes. They learn a class from a few rows, as ridge does not.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.text import Sparse
from securelearn_guard.learn.linear import LinearModel

SMOOTHING = 0.03  # about the TF-IDF weight of one term in one text
LDA_SHRINKAGE = 0.2  # towards a sphere, so that it can be inverted whatever the columns


def fit_naive_bayes(
    columns: Sparse, labels: Ints, classes: int, smoothing: float = SMOOTHING
) -> tuple[LinearModel, Floats]:
    """Multinomial, with equal priors. Also gives each row's scores as if that row had been left out."""
    members = np.eye(classes, dtype=np.float32)[labels]
    counts = (columns.T @ members).T + np.float32(smoothing)
    totals = counts.sum(1)
    model = LinearModel(np.log(counts / totals[:, None]), np.zeros(classes, np.float32))
    scores, lengths, without = model(columns), columns.sum(1), columns.copy()
    own = counts[np.repeat(labels, np.diff(columns.indptr)), columns.indices]
    without.data *= np.log((own - columns.data).clip(smoothing))
    scores[np.arange(len(labels)), labels] = without.sum(1) - lengths * np.log(
        (totals[labels] - lengths).clip(smoothing)
    )
    return model, scores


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


@dataclass(frozen=True, eq=False)
class LeaveOneOutLDA:
    """LDA for many dimensions or classes, which scores a row that it learnt from as if it had not.

    The shrinkage is at least that of Chen et al. (2010). Rows are left out by the Sherman-Morrison formula.
    """

    model: LinearModel
    means: Floats
    precision: Floats
    sizes: Ints
    noise: Floats  # a mean of few rows is noisy, and so lies this much further from a row than the true one
    share: float  # of one row in the covariance
    hashes: Hashes  # of the rows that it learnt from, ascending
    labels: Ints

    @classmethod
    def fit(cls, points: Floats, hashes: Hashes, labels: Ints, classes: int) -> Self:
        width, freedom = points.shape[1], max(len(points) - classes, 1)
        sizes, means = np.bincount(labels, minlength=classes).clip(1), np.zeros((classes, width), np.float32)
        for label, rows in enumerate(np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1])):
            means[label] = points[rows].sum(0) / sizes[label]
        residuals = points - means[labels]
        within = (residuals.T @ residuals).astype(float) / freedom
        trace, squares = np.trace(within) + 1e-6, np.vdot(within, within)
        estimated = (squares + trace**2) / (freedom * abs(squares - trace**2 / width) + 1e-12)
        shrinkage = float(np.clip(estimated, LDA_SHRINKAGE, 1))
        covariance = (1 - shrinkage) * within + shrinkage * trace / width * np.eye(width)
        precision = np.linalg.inv(covariance).astype(np.float32)
        coefficients, noise = means @ precision, (np.vdot(precision, within) / sizes).astype(np.float32)
        model = LinearModel(coefficients, (noise - (means * coefficients).sum(1)) / 2)
        return cls(model, means, precision, sizes, noise, (1 - shrinkage) / freedom, hashes, labels)

    def __call__(self, points: Floats, hashes: Hashes) -> Floats:
        scores, known = self.model(points), lookup(self.hashes, hashes)
        rows = np.flatnonzero(known >= 0)
        labels, every = self.labels[known[rows]], np.arange(len(rows))
        residuals = points[rows] - self.means[labels]
        # Once a row is left out, it is so many times further from its class's mean.
        grown = (self.sizes / (self.sizes - 1).clip(1)).astype(np.float32)[labels]
        length = np.einsum("nd,nd->n", residuals @ self.precision, residuals)
        stretch = grown * self.share / (1 - grown * self.share * length).clip(1e-3)
        along = residuals @ self.model.coefficients.T
        losses = stretch[:, None] * (length[:, None] + along[every, labels][:, None] - along) ** 2
        losses[every, labels] = (
            (grown**2 - 1) * length - (grown - 1) * self.noise[labels] + stretch * (grown * length) ** 2
        )
        scores[rows] -= losses / 2
        return scores
