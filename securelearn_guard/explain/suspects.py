"""Rank the rows under review by how doubtful their labels are, whether or not the check passes."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask, expit
from securelearn_guard.config.settings import Policy
from securelearn_guard.result import LABEL_FLIP, Flag
from securelearn_guard.review import Review

# Where a check finds no false labels, every row's chance of being one is 0. The rows are then scored by
# their own odds, scaled to below this, so that they still have an order.
UNFOUND = 0.1


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows under review, worst first."""

    rows: Ints  # numbered as in `Place.index`
    scores: Floats  # from 0 to 1; 0 for a row that is accepted or was not judged
    suggested: Ints  # the likeliest other class, or -1
    rules: Array  # the rule that flagged the row, or ""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints | Mask | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def rank(review: Review) -> Ranking:
    """Rows that form a pattern, such as a trigger, come first, and accepted rows last."""
    change, decision, labels = review.change, review.decision, review.decision.scores
    rows, old = change.reviewed, change.old_labels
    is_open = labels.is_judged & ~review.accepted[rows]
    p_false = 1 - (1 - decision.p_mislabelled.astype(float)) * (1 - labels.p_baseline)
    scores = np.where(is_open, np.maximum(p_false, UNFOUND * expit(labels.log_odds.astype(float))), 0)
    suggested = np.where(is_open, np.where(old >= 0, old, labels.suggested_class), -1)
    suggested[suggested == change.labels[rows]] = -1

    rules, is_pattern = np.full(len(rows), "", object), np.zeros(len(rows), bool)
    serious = {it.rule for it in decision.reasons}
    serious |= {it.rule for it in decision.warnings if Policy().level(it.rule) == "fail"}
    for group in decision.groups:
        places = np.searchsorted(rows, group.rows)
        rules[places] = group.rule
        if group.rule in serious:
            scores[places], is_pattern[places] = group.scores, group.rule != LABEL_FLIP
    scores[is_pattern] = 1
    # Ties go by content, so that the order of the file changes nothing.
    order = np.lexsort(
        (change.row_hashes[rows], -labels.log_odds, ~is_pattern, -scores, review.accepted[rows])
    )
    return Ranking(rows, scores, suggested, rules).take(order)


def name_rows(review: Review, ranking: Ranking) -> list[Flag]:
    """The rows with their places and ids, and the names of their classes."""
    if not len(ranking):
        return []
    change, rows = review.change, ranking.rows
    names: list[str | None] = [*change.classes, None]
    old_labels = change.old_labels[np.searchsorted(change.reviewed, rows)]
    columns = (ranking.rules, change.labels[rows], ranking.suggested, ranking.scores, old_labels)
    return [
        Flag(place, rule, names[label] or "", names[suggested], score, names[old], id)
        for place, id, rule, label, suggested, score, old in zip(
            review.current.places(rows), review.row_ids(rows), *(it.tolist() for it in columns), strict=True
        )
    ]
