"""What the table of old label against new label shows: splits, merges and other moves of much of a class."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask, count_codes
from securelearn_guard.diff.change import Change

MIN_CORRECTION_ODDS = np.log(10)  # strong evidence, on Jeffreys's scale


@dataclass(frozen=True, eq=False)
class ClassMove:
    """The rows that went from one class to another.

    corrected  they look like any other rows of their new class, and are too few to give it a new meaning
    split      to a new class that holds rows of this one alone
    merged     all that is left of the class goes the same way, or much of it joins others in a new class
    swapped    most of the class leaves, for one that most of its own rows have left
    moved      any other
    """

    old: int
    new: int
    rows: Ints  # positions among the rows under review
    class_rows: int  # of the old class, in the trusted version
    new_class_rows: int  # of the new class, in the current one
    kind: Literal["corrected", "split", "merged", "swapped", "moved"]

    @property
    def share(self) -> float:
        return len(self.rows) / self.class_rows

    @property
    def share_of_new(self) -> float:
        return len(self.rows) / self.new_class_rows

    @property
    def is_redefinition(self) -> bool:
        """Whether a class was given a new meaning, so that its old rows cannot judge these labels."""
        return self.kind == "merged" or (self.kind == "moved" and self.share > 0.5)


def class_moves(
    change: Change, relabelled: Mask, correction_odds: Floats, max_share: float
) -> list[ClassMove]:
    """Largest first. `correction_odds` is as in `LabelScores`, and `max_share` is of a class."""
    classes, rows = len(change.classes), np.flatnonzero(relabelled)
    if not len(rows):
        return []
    old, new = change.old_labels[rows].astype(np.int64), change.labels[change.reviewed[rows]]
    before, now = (count_codes(labels, classes) for labels in (change.trusted_labels, change.labels))
    pairs, places, sizes = np.unique(old * classes + new, return_inverse=True, return_counts=True)
    sources, targets = np.divmod(pairs, classes)
    is_vacated = np.bincount(old, minlength=classes) > before / 2
    is_most = sizes > before[sources] / 2
    joined = np.bincount(targets, is_most, classes)

    # In a campaign of clear corrections, a move needs only not to speak against itself.
    evidence = np.bincount(places, correction_odds[rows])
    needed = -MIN_CORRECTION_ODDS if evidence.sum() > MIN_CORRECTION_ODDS else MIN_CORRECTION_ODDS
    kinds = np.select(
        [
            (before[targets] == 0) & is_most & (joined[targets] > 1),
            before[targets] == 0,
            (evidence > needed) & (sizes <= max_share * now[targets]),
            is_vacated[sources] & is_vacated[targets],
            is_most & (now[sources] == 0),
        ],
        ["merged", "split", "corrected", "swapped", "merged"],
        "moved",
    )
    members = np.split(rows[np.argsort(places, kind="stable")], np.cumsum(sizes)[:-1])
    moves = zip(
        sources.tolist(),
        targets.tolist(),
        members,
        before[sources].tolist(),
        now[targets].tolist(),
        kinds.tolist(),
        strict=True,
    )
    return sorted((ClassMove(*move) for move in moves), key=lambda move: -len(move.rows))
