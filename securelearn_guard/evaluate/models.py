"""The paper's four models, its metrics and its two baseline defences. None uses the detector."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.config.settings import ModelKind
from securelearn_guard.formats.table import DictColumn, Features, normalize_label

DROPPED = -1  # in place of the label of a row that a defence removed
MAX_CATEGORIES = 32
MAX_DEVIATIONS = 20
TREES = 30
HIDDEN_UNITS = 64
STEPS = 400  # of 200 rows each
WORDS = HashingVectorizer(n_features=1024, alternate_sign=False, binary=True, norm=None, dtype=np.float32)


@dataclass(frozen=True)
class Vectorizer:
    """Features to vectors: standardized, mean-imputed numbers, one-hot categories and hashed words."""

    mean: Floats
    spread: Floats
    categories: Mapping[str, OneHotEncoder]

    @classmethod
    def fit(cls, features: Features) -> Self:
        numbers = np.ma.masked_invalid(features.numbers.astype(np.float64))
        # Pixels share one scale, or a corner that is nearly always blank would outweigh the rest.
        spread = np.ma.filled(numbers.std(axis=None if features.image_shape else 0), 0)
        categories = {name: _one_hot(strings) for name, strings in features.categories.items()}
        return cls(numbers.mean(axis=0).filled(0), np.where(spread > 0, spread, 1), categories)

    def __call__(self, features: Features) -> Floats:
        scaled = np.nan_to_num((features.numbers - self.mean) / self.spread)
        blocks = [
            scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS),
            *(
                self.categories[name].transform(_cells(each)[:, None])
                for name, each in features.categories.items()
            ),
            *(WORDS.transform(_cells(strings)).toarray() for strings in features.texts.values()),
        ]
        return np.hstack(blocks, dtype=np.float32)


def leading_components(vectors: Floats, count: int = 40) -> Floats:
    """The vectors' first `count` principal components, or the vectors themselves if they are as few."""
    if min(vectors.shape) <= count:
        return vectors
    return PCA(count, svd_solver="randomized", random_state=0).fit_transform(vectors)


def _one_hot(strings: DictColumn) -> OneHotEncoder:
    encoder = OneHotEncoder(
        max_categories=MAX_CATEGORIES, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    return encoder.fit(_cells(strings)[:, None])


def _cells(strings: DictColumn) -> Array:
    return np.array([*map(normalize_label, strings.values.to_pylist()), ""], object)[strings.codes]


def train(kind: ModelKind, vectors: Floats, labels: Ints, seed: int) -> Any:
    """A scikit-learn classifier of this kind, fitted."""
    epochs = max(10, STEPS * 200 // max(len(labels), 200))
    model = {
        "rf": RandomForestClassifier(TREES, random_state=seed),
        "dt": DecisionTreeClassifier(random_state=seed),
        "gnb": GaussianNB(),
        "mlp": MLPClassifier((HIDDEN_UNITS,), learning_rate_init=0.002, max_iter=epochs, random_state=seed),
    }[kind]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(vectors, labels)


def model_scores(truth: Ints, predicted: Ints) -> dict[str, float]:
    """Accuracy; recall and F1 averaged over the true classes; FDR averaged over the predicted ones."""
    size = max(truth.max(), predicted.max()) + 1
    actual, claimed = np.bincount(truth, minlength=size), np.bincount(predicted, minlength=size)
    hits = np.bincount(truth[truth == predicted], minlength=size)
    present, named = actual > 0, claimed > 0
    return {
        "accuracy": _share(truth == predicted),
        "recall": float(np.mean(hits[present] / actual[present])),
        "f1": float(np.mean(2 * hits[present] / (actual + claimed)[present])),
        "fdr": float(np.mean(1 - hits[named] / claimed[named])),
    }


def defence_scores(truth: Ints, poisoned: Ints, defended: Ints) -> dict[str, float]:
    """What a defence did, given each row's label at three points. A row that it removed is `DROPPED`.

    A poisoned row is detected if it was relabelled or dropped, and corrected only if it has its true label
    again. An honest row is harmed if it was relabelled or dropped.
    """
    false, touched = poisoned != truth, defended != poisoned
    return {
        "detection": _share(touched[false]),
        "correction": _share((defended == truth)[false]),
        "harmed": _share(touched[~false]),
    }


def _share(mask: Mask) -> float:
    return float(mask.mean()) if len(mask) else float("nan")


# The defences that the paper compares itself with. Each returns the labels as it would leave them.

NEIGHBOURS = 10
MIN_VOTE = 0.5

ROUNDS = 10
BASE_ROWS = 100
QUIZ_ROWS = 500
LANDMARKS = 100
PENALTY = 4


def paudice(vectors: Floats, labels: Ints, rng: Generator) -> Ints:
    """Paudice et al.: a row takes the label that at least half of its nearest neighbours have."""
    voters = KNeighborsClassifier(min(NEIGHBOURS, len(labels) - 1)).fit(vectors, labels)
    votes = voters.predict_proba(None)  # None leaves each row out of its own vote
    own = votes[np.arange(len(labels)), np.searchsorted(voters.classes_, labels)]
    outvoted = (votes.max(axis=1) >= MIN_VOTE) & (votes.max(axis=1) > own)
    return np.where(outvoted, voters.classes_[votes.argmax(axis=1)], labels)


def roni(vectors: Floats, labels: Ints, rng: Generator) -> Ints:
    """Barreno et al. and Chan et al.: reject a row if learning from it makes a model worse, on average.

    The model is kernel ridge, since what one more row does to it is known without training it again.
    """
    components = leading_components(vectors).astype(np.float64)
    gamma = 1 / (components.var(axis=0).sum() or 1)
    kernel = Nystroem(gamma=gamma, n_components=min(LANDMARKS, len(labels)), random_state=0)
    points = np.column_stack([kernel.fit_transform(components), np.ones(len(labels))])
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    impact = np.zeros(len(labels))
    for _ in range(ROUNDS):
        base, rest = np.split(rng.permutation(len(labels)), [min(BASE_ROWS, len(labels) // 4)])
        quiz, candidates = np.split(rest, [min(QUIZ_ROWS, len(rest) // 2)])
        impact[candidates] += added_loss(points, targets, base, quiz)[candidates]
    return np.where(impact > 0, DROPPED, labels)


def added_loss(points: Floats, targets: Floats, base: Ints, quiz: Ints) -> Floats:
    """For each row, the rise in squared error on `quiz` if it joins `base` (Sherman-Morrison)."""
    inverse = np.linalg.inv(points[base].T @ points[base] + PENALTY * np.eye(points.shape[1]))
    residuals = targets - points @ (inverse @ points[base].T @ targets[base])
    pulls = points @ inverse
    pulls /= 1 + (pulls * points).sum(axis=1, keepdims=True)
    gain = (pulls @ (points[quiz].T @ residuals[quiz]) * residuals).sum(axis=1)
    drift = (pulls @ (points[quiz].T @ points[quiz]) * pulls).sum(axis=1) * (residuals**2).sum(axis=1)
    return drift - 2 * gain


BASELINES: Mapping[str, Callable[[Floats, Ints, Generator], Ints]] = {"paudice": paudice, "roni": roni}
