"""The fast numerics, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from securelearn_guard.detect.signals.neighbours import Index
from securelearn_guard.detect.signals.ridge import PENALTIES, fit_ridge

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
    found = Index.fit(points).search(queries, k, np.arange(rows) if leave_out else None)
    nearest = np.sort(distances)[:, : min(k, rows - leave_out)]
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), nearest, rtol=1e-3, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in found.tolist())


@pytest.mark.parametrize(("exact", "least"), [(False, 0.9), (True, 0.999)])
def test_a_large_search_misses_few_neighbours(exact, least):
    points, queries = cloud(0, 6000, 6), cloud(1, 300, 6)
    found, nearest = Index.fit(points, exact).search(queries, 7), cdist(queries, points).argsort()[:, :7]
    assert (found[:, :, None] == nearest[:, None]).any(2).mean() >= least


@settings(quick, max_examples=10)
@given(seeds, st.integers(10, 30), st.integers(1, 12), st.integers(2, 4))
def test_leave_one_out_scores_equal_a_refit_without_the_row(seed, rows, width, classes):
    rng, columns = np.random.default_rng(seed), cloud(seed, rows, width).astype(float)
    labels = (columns @ rng.normal(size=(width, classes))).argmax(1)
    targets, weights = np.eye(classes)[labels], rng.uniform(0.2, 1, rows)
    model, left_out = fit_ridge(columns, targets.T, weights)

    def refit(penalty, kept):
        return Ridge(float(penalty)).fit(columns[kept], targets[kept], weights[kept]).predict(columns)

    penalty = min(PENALTIES, key=lambda each: np.abs(refit(each, np.s_[:]) - model(columns).T).max())
    np.testing.assert_allclose(model(columns).T, refit(penalty, np.s_[:]), atol=1e-4)
    brute = [refit(penalty, np.arange(rows) != row)[row] for row in range(rows)]
    np.testing.assert_allclose(left_out.T, brute, atol=1e-3)
