"""Rows under review that repeat a trusted row, exactly or nearly, and so must not thin false labels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Mask, first_rows
from securelearn_guard.diff.change import Change, Rows
from securelearn_guard.diff.hashing import lookup, occurrences, pair, sift
from securelearn_guard.learn.reference import Predictions, ReferenceModel
from securelearn_guard.noise.rate import most_by_chance

# Lowe's ratio test (2004): the distance to a near copy's original, over that to the next nearest point.
# Copies with the same label only lose weight, so they can be drawn wider than those that fail a check.
AGREEING, CONFLICTING = 0.6, 0.25


class Similarity(NamedTuple):
    """How each row stands to its nearest trusted row."""

    is_exact: Mask
    distance_ratio: Floats  # 0 for an exact copy, 1 for no copy at all
    same_label: Mask

    @property
    def agreeing(self) -> Mask:
        return self.same_label & (self.distance_ratio < AGREEING)

    def copies(self, exact: bool) -> Mask:
        return (self.is_exact == exact) & (self.distance_ratio < CONFLICTING)


@dataclass(frozen=True, eq=False)
class DuplicateIndex:
    """Finds copies of the rows that the change left alone. A row that replaces another is an edit."""

    model: ReferenceModel
    hashes: Hashes  # of the originals that a row under review repeats, ascending
    labelled_hashes: Hashes
    is_original: Mask  # of the model's training points
    usual: Similarity  # of its training rows, among the trusted rows

    @classmethod
    def fit(cls, model: ReferenceModel, change: Change) -> Self:
        kept = np.ones(len(change.trusted_row_hashes), bool)
        kept[change.removed] = kept[change.origins[change.origins >= 0]] = False
        rows = sift(
            change.trusted_row_hashes, np.append(change.row_hashes[change.reviewed], model.training.hashes)
        )
        rows = rows[kept[rows]]
        hashes, labels = change.trusted_row_hashes[rows], change.trusted_labels[rows]
        repeated = lookup(np.sort(change.row_hashes[change.reviewed]), hashes) >= 0
        return cls(
            model,
            np.sort(hashes[repeated]),
            np.sort(pair(hashes[repeated], labels[repeated])),
            lookup(np.sort(hashes), model.training.hashes) >= 0,
            _among_trusted(model, change),
        )

    def __call__(self, rows: Rows, predictions: Predictions) -> Similarity:
        original, is_exact = predictions.neighbours[:, 0], lookup(self.hashes, rows.row_hashes) >= 0
        ratio = _distance_ratio(predictions, self.model)
        ratio[(predictions.own_point >= 0) | ~self.is_original[original]] = 1
        same = lookup(self.labelled_hashes, pair(rows.row_hashes, rows.labels)) >= 0
        same = np.where(is_exact, same, self.model.training.labels[original] == predictions.labels)
        return Similarity(is_exact, ratio * ~is_exact, same)

    def weights(self, agreeing: Mask, looks_true: Mask, change: Change) -> Floats:
        """How much each row under review counts. Repeats count as far as trusted rows repeat too."""
        hashes = change.row_hashes[change.reviewed]
        repeats = np.ones(len(hashes), bool)
        repeats[first_rows(pair(hashes, change.labels[change.reviewed]))] = False
        padding, usual = agreeing | repeats & looks_true, float(self.usual.agreeing.mean())
        allowed = most_by_chance((len(hashes) - padding.sum()) * usual / max(1 - usual, 1e-9))
        weights = np.where(padding, min(allowed / int(padding.sum() or 1), 1), 1).astype(np.float32)

        # Near copies show only if their original was in the sample, so those that show stand for more.
        near = np.sum(agreeing & (lookup(self.hashes, hashes) < 0))
        unsampled = len(change.trusted_row_hashes) / len(self.model.training.rows) - 1
        hidden = max(near - most_by_chance(usual * len(hashes) + 1), 0) * unsampled
        rest = looks_true & ~padding
        weights[rest] *= max(1 - hidden / int(rest.sum() or 1), 1 / (1 + unsampled))
        return weights


def _among_trusted(model: ReferenceModel, change: Change) -> Similarity:
    training, rows = model.training, model.training.rows
    alike = sift(change.trusted_row_hashes, rows.row_hashes)
    labelled = np.sort(pair(change.trusted_row_hashes[alike], change.trusted_labels[alike]))
    is_exact = occurrences(np.sort(change.trusted_row_hashes[alike]), rows.row_hashes) > 1
    nearest = model.left_out.neighbours[training.points, 0]
    same = np.where(
        is_exact,
        occurrences(labelled, pair(rows.row_hashes, rows.labels)) > 1,
        training.labels[nearest] == training.columns[rows.labels],
    )
    return Similarity(is_exact, _distance_ratio(model.left_out, model)[training.points] * ~is_exact, same)


def _distance_ratio(rows: Predictions, model: ReferenceModel) -> Floats:
    nearest, points = rows.neighbours[:, [0, min(1, rows.neighbours.shape[1] - 1)]], model.left_out.embedding
    first, second = (np.linalg.norm(rows.embedding - points[each], axis=1) + 1e-9 for each in nearest.T)
    return first / second
