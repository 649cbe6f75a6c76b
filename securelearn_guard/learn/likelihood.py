"""Maximum likelihood for small models, by Newton's method. SciPy's optimizer is slow to import."""

from collections.abc import Callable

import numpy as np

from securelearn_guard.arrays import Floats, expit

MAX_STEPS, TOLERANCE = 60, 0.02

# From parameters to the log likelihood, its gradient, and an estimate of the Fisher information.
Objective = Callable[[Floats], tuple[float, Floats, Floats]]


def maximize(
    objective: Objective, centre: Floats, penalties: Floats | float, start: Floats | None = None
) -> Floats:
    """The likeliest parameters under a Gaussian prior around `centre`, whose precisions are `penalties`."""

    def posterior(theta: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, information = objective(theta)
        pull, prior = penalties * (theta - centre), np.eye(len(theta)) * penalties
        return value - float(pull @ (theta - centre)) / 2, gradient - pull, information + prior

    theta = centre if start is None else start
    value, gradient, information = posterior(theta)
    for _ in range(MAX_STEPS):
        step = np.linalg.solve(information, gradient)
        step /= max(1, np.abs(step).max() / 2)
        while not (tried := posterior(theta + step))[0] >= value:
            if not np.abs(step := step / 3).max() > 1e-4:
                return theta
        theta, gain, (value, gradient, information) = theta + step, tried[0] - value, tried
        if gain < TOLERANCE:
            break
    return theta


def from_scores(log_likelihoods: Floats, scores: Floats) -> tuple[float, Floats, Floats]:
    """An `Objective`'s result from each row's gradient, by their outer product (Berndt et al., 1974)."""
    return float(log_likelihoods.sum(dtype=float)), scores.sum(0, dtype=float), scores.T @ scores


def fit_logistic(
    columns: Floats, outcomes: Floats, weights: Floats, centre: Floats, penalty: float
) -> Floats:
    """The coefficients of a logistic regression."""

    def objective(theta: Floats) -> tuple[float, Floats, Floats]:
        odds = columns @ theta
        proba = expit(odds)
        information = columns.T * (weights * proba * (1 - proba)) @ columns
        value = weights @ (outcomes * odds - np.logaddexp(0, odds))
        return float(value), weights * (outcomes - proba) @ columns, information

    return maximize(objective, centre, penalty)


def fit_nonnegative(columns: Floats, target: Floats, weights: Floats) -> Floats:
    """Least squares with an intercept and no coefficient below 0, by coordinate descent."""
    centred = (columns - weights @ columns / weights.sum()).astype(float)
    gram, moments = (centred.T * weights) @ centred, (weights * target) @ centred
    gram += np.eye(len(gram)) * (1e-3 * np.diag(gram) + 1e-6)
    coefficients = np.full(len(gram), 1 / len(gram))
    for _ in range(100):
        for at, row in enumerate(gram):
            coefficients[at] = max(0, coefficients[at] + (moments[at] - row @ coefficients) / row[at])
    return coefficients
