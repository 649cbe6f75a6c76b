"""The reference model: class probabilities for any row, formed without a look at that row's own label."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, first_rows
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import pair
from securelearn_guard.errors import InputError

MIN_CLASS_ROWS = 3  # leaving one out must leave a pair


class TooFewRows(InputError):
    """There are not two classes to learn."""


def learnable_classes(rows: Rows, classes: int) -> Ints:
    """The classes that have enough different rows."""
    different = first_rows(pair(rows.row_hashes, rows.labels))
    return np.flatnonzero(np.bincount(rows.labels[different], minlength=classes) >= MIN_CLASS_ROWS)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows that a model learns from. Rows with the same features are one point, so that when one is
    left out its copies are too."""

    rows: Rows
    classes: int  # of the whole check, including any that are too small to be among `rows`
    hashes: Hashes  # of each point, ascending
    firsts: Ints  # a row for each point
    points: Ints  # the point of each row

    @classmethod
    def of(cls, rows: Rows, classes: int) -> Self:
        learnable = learnable_classes(rows, classes)
        if len(rows) > MIN_CLASS_ROWS and (rows.row_hashes == rows.row_hashes[0]).all():
            raise TooFewRows("too little to check: every row has the same features")
        if len(learnable) < 2:
            raise TooFewRows(
                f"too little to check: it takes two classes of {MIN_CLASS_ROWS} different rows each"
            )
        rows = rows.take(np.flatnonzero(np.isin(rows.labels, learnable)))
        return cls(rows, classes, *np.unique(rows.row_hashes, return_index=True, return_inverse=True))

    @cached_property
    def learnt(self) -> Ints:
        """The classes that the model knows. Probabilities have a column for each."""
        return np.flatnonzero(np.bincount(self.rows.labels))

    @cached_property
    def columns(self) -> Ints:
        """The column of each class; -1 for one that was not learnt, and last for no label."""
        columns = np.full(self.classes + 1, -1)
        columns[self.learnt] = np.arange(len(self.learnt))
        return columns

    @cached_property
    def labels(self) -> Ints:
        """The column of each point's label."""
        return self.columns[self.rows.labels[self.firsts]]

    @cached_property
    def class_prior(self) -> Floats:
        counts = np.bincount(self.labels, minlength=len(self.learnt)).clip(0.5)
        return (counts / counts.sum()).astype(np.float32)

    def soft_labels(self) -> Floats:
        """Points x classes: the share of each label among a point's rows."""
        counts = np.zeros((len(self.hashes), len(self.learnt)), np.float32, order="F")
        np.add.at(counts, (self.points, self.columns[self.rows.labels]), 1)
        return counts / counts.sum(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a reference model makes of some rows. Classes are columns, as in `TrainingSet.learnt`."""

    labels: Ints  # the column of each row's given label; -1 if that class was not learnt
    proba: Floats  # rows x classes: the probability of each true class
    votes: Floats  # rows x classes: the vote of the policy's k nearest neighbours
    embedding: Floats
    neighbours: Ints  # the nearest training points, nearest first, other than the row's own
    own_point: Ints  # the training point with the same features, or -1

    @property
    def self_confidence(self) -> Floats:
        """The probability of each row's given label; 1 where that is not known."""
        return np.where(self.labels >= 0, of_label(self.proba, self.labels), 1)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})


def of_label(values: Floats, labels: Ints) -> Floats:
    """From rows x classes, each row's entry for its own label."""
    return values[np.arange(len(labels)), labels]


class ReferenceModel(Protocol):
    """Any classifier that can give out-of-sample probabilities. It must pickle, to run on Dask."""

    @property
    def training(self) -> TrainingSet: ...

    @property
    def left_out(self) -> Predictions:
        """For each training point, as if it had been left out."""

    def predict(self, rows: Rows) -> Predictions:
        """A row that is among the training points gets its left-out prediction."""

    def predict_perturbed(self, rows: Rows) -> Floats:
        """Probabilities for rows whose features were altered after they were hashed."""

    def nearest(self, rows: Rows, k: int, leave_out: bool) -> Ints:
        """Each row's k nearest of `training.rows`, with or without itself."""


def learnability(model: ReferenceModel) -> float:
    """McFadden's pseudo R-squared of the left-out predictions: 0 for the class prior, 1 for certainty."""
    known, prior = model.left_out, model.training.class_prior
    loss = -np.log(known.self_confidence.clip(0.01 * prior[known.labels])).mean()
    return max(0.0, 1 - float(loss / -np.log(prior[known.labels]).mean()))


def class_proba(model: ReferenceModel, predictions: Predictions) -> Floats:
    """With a column for every class of the check, and 0 for those that were not learnt."""
    proba = np.zeros((len(predictions.labels), model.training.classes), np.float32)
    proba[:, model.training.learnt] = predictions.proba
    return proba


def is_informative(model: ReferenceModel) -> bool:
    """Whether its predictions depend on the features at all."""
    return bool(np.ptp(model.left_out.proba, axis=0).any())
