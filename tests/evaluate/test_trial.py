from collections import Counter

import numpy as np
import pytest

from securelearn_guard.config.settings import Settings
from securelearn_guard.evaluate.experiment import DEFENCES, Experiment, Trial
from securelearn_guard.evaluate.models import DROPPED
from securelearn_guard.evaluate.run import EvalDataset, in_memory, poison
from securelearn_guard.sources.job import Job
from tests.support.data import Data, sample


def dataset_of(*parts, max_rows=5000):
    shards = tuple(in_memory(f"{index}.csv", part.csv().encode()) for index, part in enumerate(parts))
    return EvalDataset.sample(Job("*.csv", shards, Settings()), max_rows)


@pytest.fixture(scope="module")
def dataset():
    return dataset_of(sample(120), sample(240, seed=1))


@pytest.mark.parametrize(
    ("protocol", "mode", "rows", "trusted", "false"),
    [("clean", "audit", 270, 0, 54), ("clean", "review", 270, 216, 11), ("paper", "audit", 360, 0, 72)],
)
def test_only_the_rows_under_review_are_poisoned(dataset, protocol, mode, rows, trusted, false):
    poisoned = poison(dataset, Experiment(protocol=protocol), Trial(mode, "rlpa", 0.2, 0))
    changed = poisoned.labels != dataset.labels
    assert (poisoned.rows.sum(), poisoned.trusted.sum(), changed.sum()) == (rows, trusted, false)
    assert not (changed & (poisoned.trusted | ~poisoned.rows)).any()


@pytest.mark.parametrize("mode", ["audit", "review"])
@pytest.mark.parametrize("defence", DEFENCES)
def test_a_model_learns_from_what_the_defence_left_and_never_from_a_test_row(dataset, mode, defence):
    poisoned = poison(dataset, Experiment(), Trial(mode, "rlpa", 0.2, 0))
    defended = poisoned.defend(defence, "gnb")
    vectors, labels = defended.training
    kept = defended.labels != DROPPED
    left = Counter(zip(map(bytes, dataset.vectors[poisoned.rows][kept]), defended.labels[kept], strict=True))
    trained = Counter(zip(map(bytes, vectors), labels, strict=True))
    assert left <= trained
    assert (trained > left) == defence.endswith("+fort")
    assert not set(map(bytes, vectors)) & set(map(bytes, dataset.vectors[~poisoned.rows]))
    trusted = poisoned.trusted[poisoned.rows]
    assert (defended.labels[trusted] == dataset.labels[poisoned.trusted]).all()


def test_fort_follows_the_model_that_is_trained(dataset):
    poisoned = poison(dataset, Experiment(), Trial("audit", "none", 0, 0))
    forest, network = (poisoned.defend("calibrated+fort", model).training[0] for model in ("rf", "mlp"))
    assert not np.array_equal(forest, network)


def test_a_sample_keeps_rare_classes():
    rare = Data(np.full((4, 6), 50.0) + np.eye(4, 6), np.array(["yew"] * 4))
    sampled = dataset_of(sample(3000) + rare, max_rows=150)
    assert np.bincount(sampled.labels).tolist() == [50, 50, 50, 4]
    assert sampled.total_rows == 3004
