import numpy as np
import pytest
from sklearn import metrics

from securelearn_guard.evaluate.models import DROPPED, defence_scores, model_scores


@pytest.mark.parametrize("seed", range(5))
def test_model_scores_agree_with_scikit_learn(seed):
    truth, predicted = np.random.default_rng(seed).integers(4, size=(2, 200))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted, average="macro")
    accuracy = metrics.accuracy_score(truth, predicted)
    expected = {"accuracy": accuracy, "recall": recall, "f1": f1, "fdr": 1 - precision}
    assert model_scores(truth, predicted) == pytest.approx(expected)


def test_a_class_that_is_never_predicted_costs_recall_and_has_no_fdr():
    scores = model_scores(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]))
    assert (scores["recall"], scores["fdr"]) == (0.5, 0.25)


def test_a_dropped_row_is_detected_but_not_corrected():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 1, 1])
    poisoned = np.array([1, 1, 1, 1, 1, 1, 1, 1, 1])
    defended = np.array([0, 2, DROPPED, 1, DROPPED, 0, 1, 1, 1])
    assert defence_scores(truth, poisoned, defended) == {"detection": 0.75, "correction": 0.25, "harmed": 0.4}


def test_without_poison_there_is_no_detection_rate():
    labels = np.array([0, 1])
    assert np.isnan(defence_scores(labels, labels, labels)["detection"])
