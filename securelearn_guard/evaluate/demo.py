"""The data for `demo`: the Wisconsin breast cancer set (Wolberg, Street and Mangasarian), in batches."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.evaluate.attacks import outlier_oriented
from securelearn_guard.evaluate.models import model_scores, train

LABEL = "diagnosis"
TEST_ROWS, FIRST_ROWS, HONEST_ROWS = 150, 150, 50
POISON_RATE = 0.35


@dataclass(frozen=True)
class DemoData:
    """The demo's batches, each as lines of CSV, and test rows that are in none of them."""

    header: str
    first: list[str]
    honest: list[str]
    poisoned: list[str]
    false_labels: int
    classes: list[str]
    tests: Floats
    answers: Ints

    @classmethod
    def make(cls, seed: int = 0) -> Self:
        data, rng = load_breast_cancer(), np.random.default_rng(seed)
        cuts = np.cumsum([TEST_ROWS, FIRST_ROWS, HONEST_ROWS])
        test, first, honest, poisoned = np.split(rng.permutation(len(data.target)), cuts)
        labels, classes = data.target.copy(), data.target_names.tolist()
        labels[poisoned] = outlier_oriented(scale(data.data)[poisoned], labels[poisoned], POISON_RATE, rng)

        def lines(rows: Ints) -> list[str]:
            return [
                ",".join([*(f"{cell:g}" for cell in data.data[row]), classes[labels[row]]]) for row in rows
            ]

        header = ",".join([*data.feature_names, LABEL]).replace(" ", "_")
        false_labels = int(np.count_nonzero(labels != data.target))
        return cls(
            header,
            lines(first),
            lines(honest),
            lines(poisoned),
            false_labels,
            classes,
            data.data[test],
            labels[test],
        )

    def accuracy(self, text: str) -> float:
        """Of a random forest that is trained on this CSV."""
        cells = np.array([line.split(",") for line in text.splitlines()[1:]])
        labels = np.array([self.classes.index(name) for name in cells[:, -1]])
        forest = train("rf", cells[:, :-1].astype(float), labels, seed=0)
        return model_scores(self.answers, forest.predict(self.tests))["accuracy"]
