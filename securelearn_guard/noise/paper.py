"""`method: paper`: labels are judged by a plain k-NN vote, as in SecureLearn (Paracha et al., 2025)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Ints
from securelearn_guard.config.settings import Knn
from securelearn_guard.diff.change import Rows, Sample
from securelearn_guard.diff.hashing import lookup, pair
from securelearn_guard.features.encoder import Encoder
from securelearn_guard.learn.neighbours import NeighbourIndex, vote
from securelearn_guard.learn.reference import Predictions, TooFewRows, TrainingSet
from securelearn_guard.noise.models import LabelOdds
from securelearn_guard.noise.scores import LabelScores, ScoredRows


@dataclass(frozen=True, eq=False)
class KnnScorer:
    """A `LabelScorer` that is its own `ReferenceModel`. Every row votes, copies and tiny classes included."""

    training: TrainingSet
    encoder: Encoder
    index: NeighbourIndex
    knn: Knn
    is_audit: bool

    @classmethod
    def fit(cls, sample: Sample, classes: int, knn: Knn) -> Self:
        rows = sample.known
        if len(rows) < 2:
            raise TooFewRows("too little to check: a vote takes at least two labelled rows")
        rows = rows.take(np.argsort(pair(rows.row_hashes, rows.labels), kind="stable"))
        every = np.arange(len(rows))
        training = TrainingSet(rows, classes, pair(rows.row_hashes, rows.labels), every, every)
        encoder, encoded = Encoder.fit(rows.features, None)
        return cls(
            training, encoder, NeighbourIndex.fit(encoded.embedding, exact=True), knn, not sample.trusted
        )

    @property
    def model(self) -> Self:
        return self

    @property
    def left_out(self) -> Predictions:
        return replace(self, is_audit=True).predict(self.training.rows)

    def predict(self, rows: Rows) -> Predictions:
        embedding, own = self.encoder(rows.features).embedding, self._own(rows)
        neighbours = self.index.search(embedding, self.knn.k, own if self.is_audit else None)
        voters, classes = self.training.labels[neighbours], len(self.training.learnt)
        votes = vote(voters, np.array(1 / neighbours.shape[1]), classes)
        return Predictions(self.training.columns[rows.labels], votes, votes, embedding, neighbours, own)

    def predict_perturbed(self, rows: Rows) -> Floats:
        return self.predict(rows).proba

    def nearest(self, rows: Rows, k: int, leave_out: bool) -> Ints:
        return self.index.search(
            self.encoder(rows.features).embedding, k, self._own(rows) if leave_out else None
        )

    def score(self, rows: Rows, old_labels: Ints) -> ScoredRows:
        predictions = self.predict(rows)
        winner = self.training.learnt[predictions.votes.argmax(1)]
        outvoted = (winner != rows.labels) & (predictions.votes.max(1) >= self.knn.min_vote - 1e-6)
        scores = replace(
            LabelScores.unjudged(len(rows)),
            is_judged=rows.labels >= 0,
            is_edit=(rows.labels >= 0) & (old_labels >= 0),
            **LabelOdds.even(np.where(outvoted, SURE, -SURE))._asdict(),
            predicted_class=winner,
            suggested_class=winner,
            is_clear=outvoted,
        )
        return ScoredRows(rows, predictions, scores)

    def _own(self, rows: Rows) -> Ints:
        return lookup(self.training.hashes, pair(rows.row_hashes, rows.labels))
