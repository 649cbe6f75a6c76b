"""Which rows under review repeat a trusted row, exactly or nearly."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Mask, first_rows
from securelearn_guard.detect.signals.panel import Opinions
from securelearn_guard.detect.teacher import Seen, Teacher
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.hashing import lookup, occurrences, pair

# How far a near copy may be from its original, in distances to the next nearest point. Agreeing copies only
# lose weight, and only beyond the trusted rows' own share of them, so they can be drawn wider.
AGREEING, CONFLICTING = 0.6, 0.25


class Likeness(NamedTuple):
    """How each row stands to its original."""

    exact: Mask
    closeness: Floats  # 0 for an exact copy, 1 for no copy at all
    alike: Mask  # the labels agree

    @property
    def agreeing(self) -> Mask:
        return self.alike & (self.closeness < AGREEING)

    def copies(self, exact: bool) -> Mask:
        return (self.exact == exact) & (self.closeness < CONFLICTING)


@dataclass(frozen=True, eq=False)
class Copies:
    """Only rows that the change left alone are originals: a row that replaces one is an edit."""

    teacher: Teacher
    row_hashes: Hashes  # the originals that a row under review repeats, ascending
    pairs: Hashes  # the same with their labels
    standing: Mask  # the known points that are originals
    usual: Likeness  # of the known rows, among the trusted ones

    @classmethod
    def fit(cls, teacher: Teacher, change: Change) -> Self:
        kept = np.ones(len(change.trusted_row_hashes), bool)
        kept[change.removed] = kept[change.origins[change.origins >= 0]] = False
        row_hashes, labels = change.trusted_row_hashes[kept], change.trusted_labels[kept]
        repeated = lookup(np.sort(change.row_hashes[change.reviewed]), row_hashes) >= 0
        return cls(
            teacher,
            np.sort(row_hashes[repeated]),
            np.sort(pair(row_hashes[repeated], labels[repeated])),
            lookup(np.sort(row_hashes), teacher.taught.row_hashes) >= 0,
            _among_trusted(teacher, change),
        )

    def __call__(self, seen: Seen) -> Likeness:
        rows, original = seen.rows, seen.opinions.near[:, 0]
        exact = lookup(self.row_hashes, rows.row_hashes) >= 0
        closeness = _closeness(seen.opinions, self.teacher.lesson.left_out.points)
        closeness[(seen.own >= 0) | ~self.standing[original]] = 1
        same = lookup(self.pairs, pair(rows.row_hashes, rows.labels)) >= 0
        alike = np.where(exact, same, self.teacher.taught.labels[original] == seen.labels)
        return Likeness(exact, closeness * ~exact, alike)


def _among_trusted(teacher: Teacher, change: Change) -> Likeness:
    known, rows, left_out = teacher.taught, teacher.known, teacher.lesson.left_out
    pairs = np.sort(pair(change.trusted_row_hashes, change.trusted_labels))
    exact = occurrences(np.sort(change.trusted_row_hashes), rows.row_hashes) > 1
    same = occurrences(pairs, pair(rows.row_hashes, rows.labels)) > 1
    alike = np.where(exact, same, known.labels[left_out.near[known.points, 0]] == known.codes[rows.labels])
    return Likeness(exact, _closeness(left_out, left_out.points)[known.points] * ~exact, alike)


def _closeness(rows: Opinions, known: Floats) -> Floats:
    """The distance to the nearest known point, over that to the next."""
    nearest = rows.near[:, [0, min(1, rows.near.shape[1] - 1)]]
    first, second = (np.linalg.norm(rows.points - known[column], axis=1) + 1e-9 for column in nearest.T)
    return first / second


def novelty(copies: Copies, agreeing: Mask, fitting: Mask, change: Change) -> Floats:
    """How much each row counts. Repeats count only as far as the trusted rows repeat each other."""
    pairs = pair(change.row_hashes[change.reviewed], change.labels[change.reviewed])
    repeats = np.ones(len(pairs), bool)
    repeats[first_rows(pairs)] = False
    padding, usual = agreeing | repeats & fitting, float(copies.usual.agreeing.mean())
    allowed = (len(pairs) - padding.sum()) * usual / max(1 - usual, 1e-9)
    weight = min((1.2 * allowed + 3 * allowed**0.5) / max(padding.sum(), 1), 1)
    weights = np.where(padding, weight, 1).astype(np.float32)
    # Near copies show only if their original was in the sample, so those that show stand for more.
    near = agreeing & (lookup(copies.row_hashes, change.row_hashes[change.reviewed]) < 0)
    unsampled = len(change.trusted_row_hashes) / len(copies.teacher.known) - 1
    expected = usual * len(pairs)
    hidden, rest = max(near.sum() - 1.5 * expected - 10, 0) * unsampled, fitting & ~padding
    weights[rest] *= max(1 - hidden / max(rest.sum(), 1), 0.05)
    return weights
