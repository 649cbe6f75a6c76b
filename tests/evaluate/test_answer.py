import pytest

from securelearn_guard.config.settings import Settings
from securelearn_guard.evaluate.experiment import Cell, Evaluation, Experiment, Spread, answers

RATES = (0.06, 0.1, 0.2)


def sentences(honest, *poisoned, rates=RATES):
    """Each argument is how many of two runs were blocked."""
    experiment = Experiment(("rlpa",), rates, ("calibrated",), (), ("audit",), seeds=2)
    cells = {
        Cell("audit", "rlpa" if rate else "none", rate, "calibrated", None): {
            "blocked": Spread((runs > 0, runs > 1))
        }
        for rate, runs in zip((0, *rates), (honest, *poisoned), strict=True)
    }
    (found,) = answers(Evaluation("a.csv", "y", 2, 100, 100, Settings(), experiment, cells)).values()
    return found


@pytest.mark.parametrize(
    ("blocked", "expected"),
    [
        ((2, 2, 2), "It stops random-label poison from 6%, the lowest tried."),
        ((1, 2, 2), "It stops random-label poison from 10%, and 1 of 2 runs at 6%."),
        ((2, 0, 2), "It stops random-label poison from 20%, and 0 of 2 runs at 10%."),
        ((2, 2, 1), "It misses random-label poison: at 20% it stops 1 of 2 runs."),
    ],
)
def test_a_rate_counts_only_if_it_and_all_higher_ones_were_always_stopped(blocked, expected):
    assert sentences(0, *blocked)[1:] == [expected]


def test_a_gate_that_fails_honest_rows_is_not_credited_with_catching_poison():
    (sentence,) = sentences(2, 2, 2, 2)
    assert "fails your rows as they are, in 2 of 2 runs" in sentence


@pytest.mark.parametrize(
    ("rates", "blocked", "expected"),
    [
        (
            (0.03,),
            (0,),
            "3% random-label poison is under max_fdr, so meant to pass: it stops 0 of 2 runs.",
        ),
        (
            (0.05,),
            (1,),
            "5% random-label poison is not over max_fdr, so meant to pass: it stops 1 of 2 runs.",
        ),
        (
            (0.03, 0.1),
            (0, 2),
            "It stops random-label poison from 10%, and 0 of 2 runs at 3%, which is under max_fdr.",
        ),
        ((0.03, 0.1), (0, 0), "It misses random-label poison: at 10% it stops 0 of 2 runs."),
    ],
)
def test_poison_that_the_policy_allows_is_no_miss(rates, blocked, expected):
    assert sentences(0, *blocked, rates=rates)[1:] == [expected]


@pytest.mark.parametrize(
    ("repaired", "expected"),
    [
        (
            (0.95, 0.7),
            [
                "Repair lowers rf accuracy in 1 of 4 runs; "
                "at worst from 80.0% to 70.0% (20% random-label, seed 1)."
            ],
        ),
        ((0.95, 0.8), []),
    ],
)
def test_a_seed_in_which_repair_does_harm_is_named_though_the_mean_gains(repaired, expected):
    experiment = Experiment(("rlpa",), (0.2,), ("none", "calibrated"), ("rf",), ("audit",), seeds=2)
    cells = {
        Cell("audit", attack, rate, defence, "rf"): {
            "accuracy": Spread(repaired if rate and defence != "none" else (0.8, 0.8)),
            "blocked": Spread((rate > 0, rate > 0)),
        }
        for attack, rate in (("none", 0), ("rlpa", 0.2))
        for defence in experiment.defences
    }
    (found,) = answers(Evaluation("a.csv", "y", 2, 100, 100, Settings(), experiment, cells)).values()
    assert found[2:] == expected
