"""What the known rows teach: the trusted rows or, in an audit, all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, first_rows
from securelearn_guard.detect.labels.aimed import with_aimed
from securelearn_guard.detect.labels.flips import own
from securelearn_guard.detect.labels.lesson import Lesson
from securelearn_guard.detect.labels.patches import without_patches
from securelearn_guard.detect.labels.reversal import without_far_end
from securelearn_guard.detect.signals.panel import Opinions, Training
from securelearn_guard.diff.change import Rows, Sample
from securelearn_guard.diff.hashing import lookup, pair
from securelearn_guard.encode.encoder import Encoder
from securelearn_guard.errors import InputError

LEAST_CLASS = 3  # different rows of a class, below which nothing can be learnt of it


@dataclass(frozen=True, eq=False)
class Known:
    """Rows with the same features are one point, so that copies cannot vouch for each other."""

    rows: Rows
    classes: Ints  # those large enough to learn, as positions in `Change.classes`
    codes: Ints  # the reverse; -1 for the others, and last for no label
    row_hashes: Hashes  # of each point, ascending
    firsts: Ints  # a row for each point
    points: Ints  # the point of each row

    @classmethod
    def of(cls, rows: Rows, classes: int) -> Self:
        different = first_rows(pair(rows.row_hashes, rows.labels))
        sizes = np.bincount(rows.labels[different], minlength=classes)
        learnt = np.flatnonzero(sizes >= LEAST_CLASS)
        if len(learnt) < 2:
            raise InputError(
                f"too little to check: it takes two classes of {LEAST_CLASS} different rows each"
            )
        codes = np.full(classes + 1, -1)
        codes[learnt] = np.arange(len(learnt))
        rows = rows.take(np.flatnonzero(codes[rows.labels] >= 0))
        return cls(rows, learnt, codes, *np.unique(rows.row_hashes, return_index=True, return_inverse=True))

    @property
    def labels(self) -> Ints:
        """Of each point, as positions in `classes`."""
        return self.codes[self.rows.labels[self.firsts]]

    @property
    def mix(self) -> Floats:
        """Each class's share of the points."""
        return np.bincount(self.labels, minlength=len(self.classes)).clip(0.5).astype(np.float32) / len(
            self.row_hashes
        )

    def shares(self) -> Floats:
        """Classes x points."""
        counts = np.zeros((len(self.classes), len(self.row_hashes)), np.float32)
        np.add.at(counts, (self.codes[self.rows.labels], self.points), 1)
        return counts / counts.sum(0)


@dataclass(frozen=True, eq=False)
class Seen:
    """Rows with what the teacher makes of them. Classes are positions in `Known.classes`."""

    rows: Rows
    labels: Ints  # -1 if the class was not learnt
    own: Ints  # the known point with the same features, or -1
    opinions: Opinions
    chances: Floats  # true classes x rows

    @property
    def support(self) -> Floats:
        """The chance of each row's own label; 1 where that is not known."""
        return np.where(self.labels >= 0, own(self.chances, self.labels), 1)


@dataclass(frozen=True, eq=False)
class Teacher:
    taught: Known
    encoder: Encoder
    lesson: Lesson
    audit: bool

    @classmethod
    def fit(cls, sample: Sample, classes: int, k: int) -> Self:
        known, audit = Known.of(sample.known, classes), not sample.trusted
        shares = known.shares()
        encoder, encoded = Encoder.fit(known.rows.features.take(known.firsts), shares)
        training = Training(encoded, known.labels, shares, k)
        plain = Lesson.plain(training)
        doubters = (with_aimed, without_far_end, without_patches) if audit else (with_aimed,)
        lessons = (
            lesson
            for doubter in doubters
            if plain.stack.weights.any() and (lesson := doubter(plain, training))
        )
        return cls(known, encoder, next(lessons, plain), audit)

    def see(self, rows: Rows) -> Seen:
        own = lookup(self.taught.row_hashes, rows.row_hashes)
        opinions = self.lesson.left_out.take(own)
        if len(fresh := np.flatnonzero(own < 0)):
            formed = self.lesson.panel(self.encoder(rows.features.take(fresh)))
            opinions.points[fresh], opinions.near[fresh] = formed.points, formed.near
            opinions.signals[:, :, fresh] = formed.signals
        return Seen(rows, self.taught.codes[rows.labels], own, opinions, self.lesson.stack(opinions.signals))

    def imagine(self, rows: Rows) -> Floats:
        """The chance of each label, for rows whose features were altered after their prints were taken."""
        opinions = self.lesson.panel(
            self.encoder(rows.features), lookup(self.taught.row_hashes, rows.row_hashes)
        )
        return self.lesson.labelled(self.lesson.stack(opinions.signals))

    @property
    def known(self) -> Rows:
        return self.taught.rows

    def points(self, rows: Rows) -> Floats:
        return self.encoder(rows.features).points

    def neighbours(self, rows: Rows, k: int) -> Ints:
        own = lookup(self.taught.row_hashes, rows.row_hashes) if self.audit else None
        return self.taught.firsts[self.lesson.panel.index.search(self.points(rows), k, own)]

    def chances(self, rows: Rows) -> Floats:
        chances = np.zeros((len(rows), len(self.taught.codes) - 1), np.float32)
        chances[:, self.taught.classes] = self.see(rows).chances.T
        return chances
