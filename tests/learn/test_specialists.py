"""Each learner's left-out scores are those of a fit without the row, and each helps where it should."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.kernel_ridge import KernelRidge as TheirKernelRidge
from sklearn.naive_bayes import MultinomialNB

from securelearn_guard import check, pipeline
from securelearn_guard.learn.generative import SMOOTHING, LeaveOneOutLDA, fit_naive_bayes
from securelearn_guard.learn.linear import KERNEL_PENALTY, KernelRidge
from securelearn_guard.noise import scores

LABELS = np.arange(60) % 3


def test_naive_bayes_against_scikit_learn():
    columns = random_array((60, 30), density=0.3, rng=0, dtype=np.float32).tocsr()
    _, left_out = fit_naive_bayes(columns, LABELS, 3)
    for row in (0, 31):
        others = np.arange(60) != row
        theirs = MultinomialNB(alpha=SMOOTHING).fit(columns[others], LABELS[others]).feature_log_prob_
        assert left_out[row] == pytest.approx((columns[[row]] @ theirs.T)[0], rel=1e-4)


def test_kernel_ridge_against_scikit_learn():
    points, targets = (
        np.random.default_rng(0).normal(size=(60, 4)).astype("f4"),
        np.eye(3, dtype="f4")[LABELS],
    )
    _, left_out = KernelRidge.fit(points, targets)
    theirs = TheirKernelRidge(KERNEL_PENALTY, kernel="rbf", gamma=0.5).fit(points[1:], targets[1:] - 1 / 3)
    assert left_out[0] == pytest.approx(theirs.predict(points[:1])[0] + 1 / 3, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_lda_finds_nothing_in_noise_that_it_learnt_from(seed):
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(900, 300)) * rng.lognormal(size=300)).astype(np.float32)
    labels, hashes = np.arange(900) % 3, np.arange(900, dtype=np.uint64)
    lda = LeaveOneOutLDA.fit(points, hashes, labels, 3)
    assert np.mean(lda.model(points).argmax(1) == labels) > 0.5
    assert np.mean(lda(points, hashes).argmax(1) == labels) == pytest.approx(1 / 3, abs=0.07)


def flipped(labels, start=0):
    rng, classes = np.random.default_rng(1), labels.max() + 1
    is_false = (rng.random(len(labels)) < 0.12) & (np.arange(len(labels)) >= start)
    return np.where(is_false, (labels + rng.integers(1, classes, len(labels))) % classes, labels), is_false


def f1(report, is_false):
    return 2 * is_false[report.flagged.row].sum() / (len(report.flagged) + is_false.sum())


def test_classes_that_lie_in_an_embeddings_weakest_directions():
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=2000)
    points = rng.normal(size=(10, 200))[labels] * 0.4 + rng.normal(size=(2000, 200))
    points += rng.normal(size=(2000, 80)) @ rng.normal(size=(80, 200)) / 3
    assert check(points, labels).passed
    given, is_false = flipped(labels)
    assert f1(check(points, given), is_false) > 0.8


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setitem(pipeline.SAMPLE_LIMITS, "calibrated", (600, 10**7))
    monkeypatch.setattr(pipeline, "MIN_SAMPLE_ROWS", 600)


def test_many_classes_are_learnt_from_more_rows_than_the_sample(small_sample):
    rng = np.random.default_rng(0)
    labels = rng.integers(100, size=5000)
    points = rng.normal(size=(100, 60))[labels] * 0.55 + rng.normal(size=(5000, 60))
    assert check(points, labels).passed
    given, is_false = flipped(labels)
    assert f1(check(points, given), is_false) > 0.85


def test_trees_on_all_trusted_rows_find_more(small_sample, monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).random((8000, 4)), columns=list("abcd"))
    labels = ((table.a * 5).astype(int) + (table.b * 2).astype(int)).to_numpy() % 2
    given, is_false = flipped(labels, 7400)
    with_trees = f1(check(table, given, reference=(table[:7400], labels[:7400])), is_false)
    monkeypatch.setattr(scores, "suits_trees", lambda *_: False)
    assert with_trees > 0.05 + f1(check(table, given, reference=(table[:7400], labels[:7400])), is_false)


@pytest.mark.parametrize("layout", ["grey", "channels last", "channels first"])
def test_photos_that_differ_in_texture_alone(layout):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    noise = rng.normal(size=(400, 41, 41))
    images = np.where(
        labels[:, None, None], noise[:, 1:, 1:] + noise[:, :-1, 1:], noise[:, 1:, 1:] + noise[:, 1:, :-1]
    )
    images = (128 + 25 * images.repeat(2, 1).repeat(2, 2)).clip(0, 255).astype(np.uint8)[:, :48, :48]
    if layout != "grey":
        images = np.stack([images] * 3, 3 if layout == "channels last" else 1)
    assert check(images, labels).passed
    given, is_false = flipped(labels)
    assert f1(check(images, given), is_false) > 0.9
