"""The fast numerics, against brute force, SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from securelearn_guard.arrays import logit
from securelearn_guard.features.numeric import leading_axes
from securelearn_guard.learn import linear
from securelearn_guard.learn.linear import PENALTIES, fit_ridge
from securelearn_guard.learn.neighbours import NeighbourIndex
from securelearn_guard.learn.stacking import NO_NOISE, StackerLoss
from securelearn_guard.noise.models import UniformNoise, one_hot

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 1000)


def cloud(seed, rows, columns):
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32)


@quick
@given(seeds, st.integers(2, 300), st.integers(1, 20), st.integers(1, 40), st.booleans())
def test_the_search_finds_the_nearest_points_in_order(seed, rows, columns, k, leave_out):
    points = cloud(seed, rows, columns).round(1)  # so that some are tied, or the same
    queries = points if leave_out else cloud(seed + 1, 30, columns)
    distances = cdist(queries, points, "sqeuclidean")
    if leave_out:
        np.fill_diagonal(distances, np.inf)
    found = NeighbourIndex.fit(points).search(queries, k, np.arange(rows) if leave_out else None)
    nearest = np.sort(distances)[:, : min(k, rows - leave_out)]
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), nearest, rtol=1e-3, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in found.tolist())


@pytest.mark.parametrize(("exact", "least"), [(False, 0.9), (True, 0.999)])
def test_a_large_search_misses_few_neighbours(exact, least):
    points, queries = cloud(0, 6000, 6), cloud(1, 300, 6)
    found, nearest = (
        NeighbourIndex.fit(points, exact).search(queries, 7),
        cdist(queries, points).argsort()[:, :7],
    )
    assert (found[:, :, None] == nearest[:, None]).any(2).mean() >= least


@settings(quick, max_examples=10)
@given(seeds, st.integers(10, 30), st.integers(1, 12), st.integers(2, 4))
def test_leave_one_out_scores_equal_a_refit_without_the_row(seed, rows, width, classes):
    rng, columns = np.random.default_rng(seed), cloud(seed, rows, width).astype(float)
    labels = (columns @ rng.normal(size=(width, classes))).argmax(1)
    targets, weights = np.eye(classes)[labels], rng.uniform(0.2, 1, rows)
    model, left_out = fit_ridge(columns, targets, weights)

    def refit(penalty, kept):
        return Ridge(float(penalty)).fit(columns[kept], targets[kept], weights[kept]).predict(columns)

    penalty = min(PENALTIES, key=lambda each: np.abs(refit(each, np.s_[:]) - model(columns)).max())
    np.testing.assert_allclose(model(columns), refit(penalty, np.s_[:]), atol=1e-4)
    brute = [refit(penalty, np.arange(rows) != row)[row] for row in range(rows)]
    np.testing.assert_allclose(left_out, brute, atol=1e-3)


@pytest.mark.parametrize("blocks", [1, 3])
def test_sparse_leave_one_out_scores_equal_a_refit_without_the_row(blocks, monkeypatch):
    monkeypatch.setattr(linear, "MAX_GRAM_ROWS", 60 // blocks)
    columns = sparse.random_array((60, 200), density=0.03, format="csr", dtype=np.float32, random_state=0)
    targets = one_hot(np.arange(60) % 3, 3)
    model, left_out = linear.fit_sparse_ridge(columns, targets)

    def refit(without):
        ridge, rows = Ridge(linear.TEXT_PENALTY, fit_intercept=False), np.arange(60)
        parts = [np.setdiff1d(rows[start::blocks], without) for start in range(blocks)]
        fits = [
            ridge.fit(columns[it].toarray(), targets[it] - 1 / 3).predict(columns.toarray()) for it in parts
        ]
        return np.mean(fits, 0) + 1 / 3

    np.testing.assert_allclose(model(columns), refit([]), atol=1e-4)
    np.testing.assert_allclose(left_out, [refit([row])[row] for row in range(60)], atol=1e-4)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_the_leading_axes_span_those_of_a_full_svd(shape):
    matrix = cloud(0, shape[0], 5) * 10 @ cloud(1, 5, shape[1]) + cloud(2, *shape)
    cosines = np.linalg.svd(np.linalg.svd(matrix)[2][:5] @ leading_axes(matrix, 5))[1]
    np.testing.assert_allclose(cosines, 1, atol=1e-3)


def noisy_stack(seed, classes):
    """Three learners of falling skill, and labels of which 15% are false."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=500)
    scores = one_hot(truth, classes) + rng.normal(size=(3, 500, classes)) * [[[0.4]], [[0.8]], [[3]]]
    given = one_hot((truth + rng.integers(1, classes, 500) * (rng.random(500) < 0.15)) % classes, classes)
    return StackerLoss(scores.astype(np.float32), given, UniformNoise(1).label_proba(given))


@settings(quick, max_examples=8)
@given(seeds, st.integers(2, 5))
def test_the_stackers_derivatives_are_those_of_its_loss(seed, classes):
    loss = noisy_stack(seed, classes)
    theta = np.random.default_rng(seed).uniform(0, 1, 3 + classes + 1)
    gradient, hessian = loss.derivatives(loss.at(theta))
    for axis, step in enumerate(np.eye(len(theta)) * 0.01):
        above, below = loss.at(theta + step), loss.at(theta - step)
        assert gradient[axis] == pytest.approx((above.loss - below.loss) / 0.02, rel=0.01, abs=0.05)
        change = (loss.derivatives(above)[0] - loss.derivatives(below)[0]) / 0.02
        np.testing.assert_allclose(hessian[axis], change, rtol=0.01, atol=0.05)


@settings(quick, max_examples=8)
@given(seeds, st.integers(2, 5))
def test_the_stacker_reaches_the_minimum_that_scipy_does(seed, classes):
    loss = noisy_stack(seed, classes)
    ours = loss.minimize(6, 0.15, 0.45)
    theirs = optimize.minimize(
        lambda theta: ((step := loss.at(theta)).loss, loss.derivatives(step)[0]),
        np.r_[2, 2, 2, np.zeros(classes), logit(np.array(0.15))],
        jac=True,
        bounds=[(0, None)] * 3 + [(None, None)] * classes + [tuple(logit(np.array([NO_NOISE, 0.45])))],
    )
    assert ours.loss == pytest.approx(theirs.fun, abs=0.1)
    assert ours.noise_rate == pytest.approx(0.15, abs=0.07)
