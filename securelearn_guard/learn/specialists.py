"""Base learners that only some data has: texts, photos, embeddings, many classes, or many rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.encoder import MAX_DIMENSIONS, Encoded, Encoder
from securelearn_guard.formats.table import Features
from securelearn_guard.learn.boosting import BoostedTrees
from securelearn_guard.learn.generative import LeaveOneOutLDA, fit_naive_bayes
from securelearn_guard.learn.linear import KernelRidge, fit_sparse_ridge
from securelearn_guard.learn.reference import TrainingSet
from securelearn_guard.threads import in_chunks, in_parallel

MANY_CLASSES = 32  # with more, ridge regression confuses them
ROWS_A_CLASS = 60  # that LDA learns from, or half as many as there are dimensions
MAX_CELLS, MAX_TREE_ROWS, MAX_TREE_CLASSES, ROUNDS = 60_000_000, 50_000, 12, 60  # bounds on the work


@dataclass(frozen=True, eq=False)
class Specialist:
    """A fitted learner, and the part of an encoded row that it reads."""

    model: Callable[..., Floats]
    reads: Callable[[Encoded], Any]
    gives_likelihoods: bool  # their logarithms, rather than each class's share

    def __call__(self, rows: Encoded, hashes: Hashes) -> Floats:
        part = self.reads(rows)
        return self.model(part, hashes) if isinstance(self.model, LeaveOneOutLDA) else self.model(part)


def fit_specialists(
    training: TrainingSet,
    encoder: Encoder,
    encoded: Encoded,
    more: Callable[[int], Rows] | None,
    with_trees: bool,
) -> Iterator[tuple[Specialist, Floats]]:
    """Each with the training points' leave-one-out scores."""
    targets, classes = training.soft_labels(), len(training.learnt)
    if encoded.tfidf is not None:
        ridge, scores = fit_sparse_ridge(encoded.tfidf, targets)
        yield Specialist(ridge, attrgetter("tfidf"), False), scores
        bayes, scores = fit_naive_bayes(encoded.tfidf, training.labels, classes)
        yield Specialist(bayes, attrgetter("tfidf"), True), scores

    dense: list[Callable[[Encoded], Floats]] = [partial(_vectors, at) for at in range(len(encoded.vectors))]
    for reads in dense:
        kernel, scores = KernelRidge.fit(reads(encoded), targets)
        yield Specialist(kernel, reads, False), scores

    if encoded.wide is not None:
        dense = [attrgetter("wide")]
    elif classes > MANY_CLASSES and not dense and encoded.tfidf is None:
        dense = [attrgetter("embedding")]
    for reads in dense:
        size = classes * max(ROWS_A_CLASS, reads(encoded).shape[1] // 2)
        points = _Points.of(training, encoder, encoded, reads, more, size)
        lda = Specialist(LeaveOneOutLDA.fit(*points, classes), reads, True)
        yield lda, lda(encoded, training.hashes)

    if with_trees:
        points = _Points.of(training, encoder, encoded, attrgetter("embedding"), more, MAX_TREE_ROWS)
        trees, scores = OneVersusRest.fit(points, lookup(points.hashes, training.hashes), classes)
        yield Specialist(trees, attrgetter("embedding"), True), scores


def suits_trees(features: Features, classes: int) -> bool:
    """Whether these are the columns of a table, and the classes few enough to boost each."""
    is_table = not (features.texts or features.image_shape or features.is_embedding)
    return is_table and len(features.names) < MAX_DIMENSIONS and classes <= MAX_TREE_CLASSES


class _Points(NamedTuple):
    """The training points and, if there are many more, further rows; in the order of their hashes."""

    values: Floats
    hashes: Hashes
    labels: Ints

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        encoder: Encoder,
        encoded: Encoded,
        reads: Callable[[Encoded], Floats],
        more: Callable[[int], Rows] | None,
        size: int,
    ) -> _Points:
        width = len(training.rows.features.names)
        if not more or (size := min(size, MAX_CELLS // width)) < 1.5 * len(training.hashes):
            return cls(reads(encoded), training.hashes, training.labels)
        rows = more(size)
        is_new = (training.columns[rows.labels] >= 0) & (lookup(training.hashes, rows.row_hashes) < 0)
        if not len(rows := rows.take(np.flatnonzero(is_new))):
            return cls(reads(encoded), training.hashes, training.labels)
        chunks = in_chunks(lambda chunk: reads(encoder(rows.features.take(chunk))), len(rows), width)
        hashes, firsts = np.unique(np.r_[training.hashes, rows.row_hashes], return_index=True)
        labels = np.r_[training.labels, training.columns[rows.labels]]
        return cls(np.vstack([reads(encoded), *chunks])[firsts], hashes, labels[firsts])


@dataclass(frozen=True, eq=False)
class OneVersusRest:
    """Boosted trees for each class's log probability. Two classes need only one model."""

    models: list[BoostedTrees]

    @classmethod
    def fit(cls, points: _Points, tested: Ints, classes: int) -> tuple[Self, Floats]:
        """Also gives the `tested` points' scores, by the half of the trees that never saw each."""
        is_learnt, weights = np.ones((2, len(points.labels)), bool), np.ones(len(points.labels))
        is_learnt[np.arange(len(tested)) % 2, tested] = False

        def fit(label: int) -> tuple[BoostedTrees, Floats]:
            return BoostedTrees.fit(points.values, points.labels == label, weights, is_learnt, ROUNDS)

        fitted = in_parallel(fit, range(classes == 2, classes))
        return cls([model for model, _ in fitted]), _log_proba([scores[tested] for _, scores in fitted])

    def __call__(self, points: Floats) -> Floats:
        return _log_proba([model(points) for model in self.models])


def _log_proba(scores: list[Floats]) -> Floats:
    odds = 4 * np.column_stack([-scores[0], *scores] if len(scores) == 1 else scores)
    return -np.logaddexp(0, -odds)


def _vectors(position: int, rows: Encoded) -> Floats:
    return rows.vectors[position]
