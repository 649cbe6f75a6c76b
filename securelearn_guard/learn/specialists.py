"""Base learners that only some data has: texts, photos, embeddings, or many classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from securelearn_guard.arrays import Floats, Hashes
from securelearn_guard.diff.change import Rows
from securelearn_guard.features.encoder import Encoded, Encoder
from securelearn_guard.learn.generative import LeaveOneOutLDA, fit_naive_bayes
from securelearn_guard.learn.linear import KernelRidge, fit_sparse_ridge
from securelearn_guard.learn.reference import TrainingSet
from securelearn_guard.threads import in_chunks

MANY_CLASSES = 32  # with more, ridge regression confuses them
ROWS_A_CLASS, MAX_CELLS = 60, 60_000_000  # that LDA learns from, if the sample is too small for its classes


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
    training: TrainingSet, encoder: Encoder, encoded: Encoded, more: Callable[[int], Rows] | None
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
    parts, hashes, labels = [reads(encoded) for reads in dense], training.hashes, training.labels
    size = min(ROWS_A_CLASS * classes, MAX_CELLS // (training.rows.features.numbers.shape[1] or 1))
    if dense and more and size > 1.5 * len(hashes):
        rows = more(size)
        rows = rows.take(np.flatnonzero(training.columns[rows.labels] >= 0))
        hashes, firsts = np.unique(np.r_[hashes, rows.row_hashes], return_index=True)
        labels = np.r_[labels, training.columns[rows.labels]][firsts]

        def encode(chunk: slice) -> list[Floats]:
            some = encoder(rows.features.take(chunk))
            return [reads(some) for reads in dense]

        chunks = in_chunks(encode, len(rows), len(rows.features.names))
        parts = [np.vstack(each)[firsts] for each in zip(parts, *chunks, strict=True)]
    for reads, points in zip(dense, parts, strict=True):
        lda = Specialist(LeaveOneOutLDA.fit(points, hashes, labels, classes), reads, True)
        yield lda, lda(encoded, training.hashes)


def _vectors(position: int, rows: Encoded) -> Floats:
    return rows.vectors[position]
