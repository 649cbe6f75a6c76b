import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from securelearn_guard.arrays import expit
from securelearn_guard.noise import rate
from securelearn_guard.noise.models import LabelOdds, UniformNoise
from securelearn_guard.noise.rate import Rate, binomial, detectable_share

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
PRIOR_ODDS = -3.0


def estimate(prior_odds, odds, weights, **options):
    prior = expit(prior_odds)
    return rate.estimate(LabelOdds(prior, prior, odds), weights, **options)[0]


def planted(share, rows, seed, gap=3.0):
    """Each row shows a normal score, `gap` higher if its label is false, so its true odds are known."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=rows) + gap * (rng.random(rows) < share)
    return np.full(rows, PRIOR_ODDS), PRIOR_ODDS + gap * (scores - gap / 2), np.ones(rows)


@quick
@given(st.floats(0, 0.6), st.floats(2, 6), st.integers(0, 1000))
def test_the_estimate_recovers_a_planted_share(share, gap, seed):
    found = estimate(*planted(share, 10_000, seed, gap))
    assert found.share == pytest.approx(share, abs=0.025)
    assert 0 <= found.low <= found.share <= found.high <= 1


@pytest.mark.parametrize("share", [0.03, 0.15, 0.4])
@pytest.mark.parametrize("rows", [200, 2000])
def test_the_interval_holds_the_share_about_nine_times_in_ten(share, rows):
    rates = [estimate(*planted(share, rows, seed)) for seed in range(100)]
    assert 0.8 <= np.mean([each.low <= share <= each.high for each in rates]) <= 0.97


def test_the_interval_narrows_with_more_rows_but_not_past_the_training_rows():
    few, many = (estimate(*planted(0.15, rows, 0)) for rows in (200, 20_000))
    bounded = estimate(*planted(0.15, 20_000, 0), training_rows=200)
    assert many.high - many.low < min(few.high - few.low, bounded.high - bounded.low) / 5


@quick
@given(st.integers(0, 1000))
def test_a_weight_counts_as_that_many_rows(seed):
    prior, odds, _ = planted(0.2, 100, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 100)
    repeated = estimate(*(each.repeat(weights) for each in (prior, odds, _)))
    assert vars(estimate(prior, odds, weights)) == pytest.approx(vars(repeated))


def test_rows_that_say_nothing_exceed_no_limit():
    prior = np.full(500, PRIOR_ODDS)
    assert not estimate(prior, prior, np.ones(500)).exceeds(0.01)
    assert estimate(prior[:0], prior[:0], np.ones(0)) == Rate()


@quick
@given(st.integers(1, 99))
def test_a_large_count_gives_its_own_share(percent):
    assert binomial(100 * percent, 10_000).share == pytest.approx(percent / 100, abs=0.01)


@pytest.mark.parametrize(
    ("hits", "rows", "exceeds"), [(1, 10, False), (5, 10, True), (40, 1000, False), (70, 1000, True)]
)
def test_a_limit_is_exceeded_only_on_enough_evidence(hits, rows, exceeds):
    assert binomial(hits, rows).exceeds(0.05) == exceeds


def failures(proba, share, rng, trials=200):
    """How often labels drawn from `proba`, with `share` of them flipped, exceed a limit of 0.05."""
    noise, given = UniformNoise(0.05), UniformNoise(share).label_proba(proba).cumsum(1)
    draws = ((rng.random((len(proba), 1)) > given[:, :-1]).sum(1) for _ in range(trials))
    return np.mean([rate.estimate(noise.likelihood(proba, it).odds)[0].exceeds(0.05) for it in draws])


@pytest.mark.parametrize(("rows", "classes", "overlap"), [(60, 3, 0.05), (300, 2, 1), (2000, 5, 0.3)])
def test_the_stated_false_alarm_rate_and_power_hold(rows, classes, overlap):
    rng = np.random.default_rng(0)
    proba = UniformNoise(0.002).label_proba(rng.dirichlet([overlap] * classes, rows))
    detectable = detectable_share(proba, rows, 0.05, is_calibrated=True)
    assert failures(proba, 0.05 * rate.HONEST_SLIPS, rng) <= 3 * rate.FALSE_ALARM_RATE
    assert 0.8 <= failures(proba, detectable, rng) <= 0.97


def test_nothing_is_detectable_by_features_that_say_nothing():
    assert detectable_share(np.full((100, 4), 0.25), 10_000, 0.05, is_calibrated=True) == 1
