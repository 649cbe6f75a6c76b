"""SecureLearn's two steps as printed: relabel by the vote of k neighbours, then drop rows past z."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Ints
from securelearn_guard.config.settings import Settings
from securelearn_guard.detect.evidence import Doubts, Pattern
from securelearn_guard.detect.outlier import RULE
from securelearn_guard.detect.scores import Scores
from securelearn_guard.detect.signals.neighbours import Index, tally
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.diff.hashing import lookup, pair
from securelearn_guard.encode.encoder import Encoder
from securelearn_guard.encode.numbers import Standard
from securelearn_guard.errors import InputError


@dataclass(frozen=True, eq=False)
class Paper:
    known: Rows  # ordered by `pair`
    encoder: Encoder
    index: Index
    standard: Standard
    classes: int
    settings: Settings
    audit: bool

    @classmethod
    def fit(cls, sample: Sample, change: Change, settings: Settings) -> Self:
        known = sample.known
        if len(known) < 2:
            raise InputError("too little to check: a vote takes at least two labelled rows")
        known = known.take(np.argsort(pair(known.row_hashes, known.labels), kind="stable"))
        encoder, encoded = Encoder.fit(known.features, None)
        standard = Standard.fit(known.features.numbers)
        index = Index.fit(encoded.points, exact=True)
        return cls(known, encoder, index, standard, len(change.classes), settings, not sample.trusted)

    @property
    def lens(self) -> Self:
        return self

    @property
    def patterns(self) -> list[Pattern]:
        z = self.settings.outliers.z
        return [Pattern(RULE, f"have a cell more than {z:g} standard deviations from its column's mean")]

    def points(self, rows: Rows) -> Floats:
        return self.encoder(rows.features).points

    def neighbours(self, rows: Rows, k: int) -> Ints:
        own = lookup(pair(self.known.row_hashes, self.known.labels), pair(rows.row_hashes, rows.labels))
        return self.index.search(self.points(rows), k, own if self.audit else None)

    def chances(self, rows: Rows) -> Floats:
        voters = self.known.labels[self.neighbours(rows, self.settings.knn.k)]
        return tally(voters, np.array(1 / voters.shape[1]), self.classes).T

    def score(self, rows: Rows) -> Scores:
        votes, nothing, labelled = self.chances(rows), np.zeros(len(rows), np.float32), rows.labels >= 0
        winner = votes.argmax(1)
        outvoted = (winner != rows.labels) & (votes.max(1) >= self.settings.knn.min_vote - 1e-6)
        odds = np.where(outvoted, SURE, -SURE)
        far = (np.abs(self.standard(rows.features.numbers)) > self.settings.outliers.z) | np.isinf(
            rows.features.numbers
        )
        doubts = Doubts(labelled, nothing, odds, nothing, odds, winner, outvoted)
        return Scores(doubts, winner, nothing > 0, (np.flatnonzero(far.any(1) & labelled),))
