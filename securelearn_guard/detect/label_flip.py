"""Rows whose features point to another class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, logit
from securelearn_guard.detect.evidence import Doubts
from securelearn_guard.detect.labels.batch import Batch
from securelearn_guard.detect.labels.flips import own
from securelearn_guard.detect.teacher import Seen, Teacher
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.hashing import lookup, pair

SLIP = 0.004  # no label fits worse than this
TO_UNKNOWN = 1.0  # log odds against moving a trusted row to a class that was not learnt; a few rows may move
SURE_RIVAL = 0.8  # of the chance left to the other classes


@dataclass(frozen=True, eq=False)
class LabelFlip:
    teacher: Teacher
    batch: Batch | None  # None in an audit
    min_vote: float
    edited: Hashes  # the edited rows, ascending
    old_labels: Ints  # of each of those, and then -1

    @classmethod
    def fit(cls, teacher: Teacher, batch: Batch | None, change: Change, min_vote: float) -> Self:
        rows, origins = change.reviewed[change.origins >= 0], change.origins[change.origins >= 0]
        edited, firsts = np.unique(pair(change.row_hashes[rows], change.labels[rows]), return_index=True)
        old = teacher.taught.codes[change.trusted_labels[origins[firsts]]]
        return cls(teacher, batch, min_vote, edited, np.r_[old, -1])

    def __call__(self, seen: Seen) -> Doubts:
        rows = np.arange(len(seen.labels))
        taught = self.teacher.lesson.split(seen.chances, seen.labels, seen.opinions.near)
        split = self.batch(seen) if self.batch else taught
        usual = taught.falsity if self.batch else np.zeros(len(rows), np.float32)
        others = seen.chances.copy()
        others[seen.labels, rows] = 0
        rival = others.argmax(0)
        clear = others[rival, rows] > SURE_RIVAL * others.sum(0)
        clear &= seen.opinions.signals[0, rival, rows] >= self.min_vote - 1e-6
        rival = self.teacher.taught.classes[rival].astype(np.int32)
        return Doubts(
            seen.labels >= 0,
            logit(split.prior),
            logit(split.falsity),
            usual,
            self._edit_odds(seen),
            rival,
            clear,
        )

    def _edit_odds(self, seen: Seen) -> Floats:
        """How much likelier the features are under the old label than under the new, whatever their sizes."""
        if not len(self.edited):
            return np.zeros(len(seen.labels), np.float32)
        old = self.old_labels[lookup(self.edited, pair(seen.rows.row_hashes, seen.rows.labels))]
        fits = seen.chances / self.teacher.taught.mix[:, None] + SLIP
        # An old label that was never learnt, such as a misspelling, fits no better than chance.
        odds = np.log(np.where(old >= 0, own(fits, old), 0.5) / own(fits, seen.labels))
        return np.where(seen.labels >= 0, odds, TO_UNKNOWN)
