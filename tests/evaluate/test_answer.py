import pytest

from securelearn_guard.config.settings import Settings
from securelearn_guard.evaluate.experiment import Cell, Evaluation, Experiment, Spread, answers

RATES = (0.05, 0.1, 0.2)


def sentences(honest, *poisoned):
    """Each argument is how many of two runs were blocked."""
    experiment = Experiment(("rlpa",), RATES, ("calibrated",), (), ("audit",), seeds=2)
    cells = {
        Cell("audit", "rlpa" if rate else "none", rate, "calibrated", None): {
            "blocked": Spread((runs > 0, runs > 1))
        }
        for rate, runs in zip((0, *RATES), (honest, *poisoned), strict=True)
    }
    (found,) = answers(Evaluation("a.csv", "y", 2, 100, 100, Settings(), experiment, cells)).values()
    return found


@pytest.mark.parametrize(
    ("blocked", "expected"),
    [
        ((2, 2, 2), "It stops random-label poison from 5%, the lowest tried."),
        ((1, 2, 2), "It stops random-label poison from 10%, and 1 of 2 runs at 5%."),
        ((2, 0, 2), "It stops random-label poison from 20%, and 0 of 2 runs at 10%."),
        ((2, 2, 1), "It misses random-label poison: at 20% it stops 1 of 2 runs."),
    ],
)
def test_a_rate_counts_only_if_it_and_all_higher_ones_were_always_stopped(blocked, expected):
    assert sentences(0, *blocked)[1:] == [expected]


def test_a_gate_that_fails_honest_rows_is_not_credited_with_catching_poison():
    (sentence,) = sentences(2, 2, 2, 2)
    assert "fails your rows as they are, in 2 of 2 runs" in sentence
