import numpy as np
import pytest
from scipy.stats import binomtest

from securelearn_guard.noise.spot_check import Strata, draw, spot_check_rate, stratify

ROWS = 2_000
DEPTH = np.linspace(0, 1, ROWS)
LABELS = np.random.default_rng(0).integers(0, 4, ROWS)
NOISE = {
    "rare": np.full(ROWS, 0.02),
    "even": np.full(ROWS, 0.4),
    "as ranked": (1 - DEPTH) ** 5,
    "against the ranking": DEPTH**5,
    "one class": (LABELS == 2) * 0.9,
}


def rates(is_false, size, draws):
    strata, sizes = stratify(LABELS, size)
    rng = np.random.default_rng(1)
    for _ in range(draws):
        rows = draw(strata, sizes, rng)
        yield spot_check_rate(sizes, sizes.drawn, np.bincount(strata[rows], is_false[rows]))


@pytest.mark.parametrize("noise", NOISE)
def test_the_estimate_is_unbiased_and_its_interval_holds_whatever_the_noise(noise):
    is_false = np.random.default_rng(2).random(ROWS) < NOISE[noise]
    found, truth = list(rates(is_false, 100, 200)), is_false.mean()
    assert np.mean([it.share for it in found]) == pytest.approx(truth, abs=0.01)
    assert np.mean([it.low <= truth <= it.high for it in found]) >= 0.86  # 0.9, less two standard errors


@pytest.mark.parametrize("noise", ["as ranked", "one class"])
def test_noise_that_follows_the_ranking_or_a_class_gives_a_narrower_interval(noise):
    is_false = np.random.default_rng(2).random(ROWS) < NOISE[noise]
    low, high = binomtest(round(100 * is_false.mean()), 100).proportion_ci(0.9, "wilson")
    assert np.mean([it.high - it.low for it in rates(is_false, 100, 30)]) < 0.85 * (high - low)


def test_one_large_stratum_gives_wilsons_interval():
    strata = Strata(np.array([10**9]), np.array([1_000]))
    rate = spot_check_rate(strata, strata.drawn, np.array([120]))
    assert (rate.low, rate.high) == pytest.approx(
        binomtest(120, 1_000).proportion_ci(0.9, "wilson"), abs=5e-4
    )


def test_a_sample_of_every_row_is_exact():
    is_false = np.random.default_rng(2).random(ROWS) < 0.3
    (rate,) = rates(is_false, 2 * ROWS, 1)
    assert (rate.low, rate.share, rate.high) == pytest.approx([is_false.mean()] * 3)


def test_any_size_draws_that_many_distinct_rows_and_every_row_can_be_drawn():
    rng = np.random.default_rng(3)
    for rows, size in rng.integers(1, 60, (300, 2)):
        strata, sizes = stratify(rng.integers(0, 5, rows), size)
        assert np.bincount(strata).tolist() == sizes.rows.tolist()
        assert sizes.drawn.min() > 0
        assert len(set(draw(strata, sizes, rng))) == min(rows, size)
