"""The generative base learners: naive Bayes for text, and linear discriminant analysis (LDA).

Their scores are log likelihoods, rows x classes. They learn a class from a few rows, as ridge does not.
"""

from __future__ import annotations

import numpy as np

from securelearn_guard.arrays import Floats, Ints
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


def fit_lda_left_out(points: Floats, labels: Ints, classes: int) -> tuple[LinearModel, Floats]:
    """LDA for many dimensions or classes. Also gives each row's scores as if that row had been left out.

    The shrinkage is at least that of Chen et al. (2010). Rows are left out by the Sherman-Morrison formula.
    """
    count, width = points.shape
    sizes, means = np.bincount(labels, minlength=classes), np.zeros((classes, width), np.float32)
    np.add.at(means, labels, points)
    means /= sizes.clip(1)[:, None]
    residuals = points - means[labels]
    within = (residuals.T @ residuals).astype(float) / max(count - classes, 1)
    trace, squares = np.trace(within) + 1e-6, np.vdot(within, within)
    shrinkage = np.clip(
        (squares + trace**2) / (count * (squares - trace**2 / width) + 1e-12), LDA_SHRINKAGE, 1
    )
    precision = np.linalg.inv((1 - shrinkage) * within + shrinkage * trace / width * np.eye(width)).astype(
        np.float32
    )
    coefficients = means @ precision
    # A mean of few rows is noisy, and so lies further from every row than the true one does.
    noise = np.vdot(precision, within) / sizes.clip(1)
    model = LinearModel(coefficients, ((noise - (means * coefficients).sum(1)) / 2).astype(np.float32))

    scores, rows = model(points), np.arange(count)
    grown = (sizes / (sizes - 1).clip(1))[
        labels
    ]  # a row's distance from its class's mean, once it is left out
    length = np.einsum("nd,nd->n", residuals @ precision, residuals)
    weight = grown * (1 - shrinkage) / max(count - classes, 1)
    stretch = weight / (1 - weight * length).clip(1e-3)
    along = residuals @ coefficients.T
    along = length[:, None] + along[rows, labels][:, None] - along
    own = (
        scores[rows, labels]
        - ((grown**2 - 1) * length - (grown - 1) * noise[labels] + stretch * (grown * length) ** 2) / 2
    )
    scores -= (stretch[:, None] * along**2 / 2).astype(np.float32)
    scores[rows, labels] = own
    return model, scores
