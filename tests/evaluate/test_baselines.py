import numpy as np
import pytest
from sklearn.linear_model import Ridge

from securelearn_guard.evaluate.models import BASELINES, PENALTY, added_loss, defence_scores, paudice
from tests.support.data import flip, sample


@pytest.mark.parametrize(("name", "corrects"), [("paudice", True), ("roni", False)])
def test_a_baseline_finds_random_flips_among_clear_classes(name, corrects):
    data = sample(600)
    truth, labels = (np.unique(each.labels, return_inverse=True)[1] for each in (data, flip(data, 0.1)))
    defended = BASELINES[name](data.features - data.features.mean(axis=0), labels, np.random.default_rng(0))
    scores = defence_scores(truth, labels, defended)
    assert scores["detection"] > 0.9
    assert scores["harmed"] < 0.05
    assert scores["correction"] == (scores["detection"] if corrects else 0)


def test_paudice_leaves_a_row_whose_neighbours_are_split():
    labels = np.array([0] + [0, 1] * 5)
    assert paudice(np.arange(11.0)[:, None], labels, None)[0] == 0


def test_the_added_loss_is_that_of_training_again():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 4)), np.eye(3)[rng.integers(3, size=40)]
    base, quiz = np.arange(10), np.arange(10, 30)

    def loss(rows):
        model = Ridge(PENALTY, fit_intercept=False).fit(points[rows], targets[rows])
        return ((model.predict(points[quiz]) - targets[quiz]) ** 2).sum()

    retrained = [loss(np.append(base, row)) - loss(base) for row in range(30, 40)]
    assert added_loss(points, targets, base, quiz)[30:] == pytest.approx(retrained)
