"""Which rows are flagged, each once, in groups that share a pattern."""

import re
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Settings
from securelearn_guard.decide.decision import Group
from securelearn_guard.decide.labels import Labels
from securelearn_guard.detect.evidence import Evidence, Pattern
from securelearn_guard.diff.change import Change
from securelearn_guard.phrases import counted

FLIP = "label-flip"
SUSPECT = 0.45  # once the check has failed, a missed false label costs more than a second look
RELABEL = 0.8  # a row that is less surely false than this is dropped rather than relabelled
MOST_PAIRS = 12  # of classes that get a finding of their own
SINGULAR = {"have": "has", "are": "is", "look": "looks"}


def flag(
    evidence: Evidence, change: Change, labels: Labels, counts: Mask, settings: Settings
) -> tuple[tuple[Group, ...], float]:
    """The groups, largest first, and how many false labels probably remain outside them."""
    doubts, old = evidence.doubts, change.old_labels
    honest = (1 - labels.excess) * np.where(doubts.judged & (old < 0), 1 - doubts.usual, 1)
    clear = doubts.clear & (honest < 1 - RELABEL)
    rows = _Rows(change, 1 - honest, np.where(old >= 0, old, doubts.rival), clear | (old >= 0))
    free, groups = counts.copy(), []
    for pattern, found in evidence.patterns:
        if len(found := found[free[found]]) >= pattern.least:
            groups.append(rows.group(pattern, found, np.ones(len(found))))
            free[found] = False
    if settings.policy.level(FLIP) != "off":
        found = np.flatnonzero(free & (rows.false > (SUSPECT if labels.reasons else 0.5)))
        groups += rows.by_classes(found)
        free[found] = False
    groups.sort(key=lambda group: (group.rule == FLIP and not group.contrast, -len(group.rows)))
    return tuple(groups), float(rows.false[free].sum())


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows under review."""

    change: Change
    false: Floats
    rivals: Ints
    clear: Mask

    def moves(self, rows: Ints) -> Ints:
        """Each row's label and rival as one number."""
        labels = self.change.labels[self.change.reviewed[rows]].astype(np.int64)
        return labels * len(self.change.classes) + self.rivals[rows]

    def group(self, pattern: Pattern, rows: Ints, scores: Floats) -> Group:
        order = np.argsort(-scores, kind="stable")
        rows, contrast = rows[order], None
        moves, sizes = np.unique(self.moves(rows), return_counts=True)
        if pattern.mendable and sizes.max() > 0.8 * len(rows):
            contrast = divmod(int(moves[sizes.argmax()]), len(self.change.classes))
        return Group(
            pattern.rule,
            _summary(len(rows), pattern.summary),
            pattern.evidence,
            self.change.reviewed[rows],
            scores[order],
            np.where(self.clear[rows] & pattern.mendable, self.rivals[rows], -1),
            contrast,
            pattern.damning,
        )

    def by_classes(self, rows: Ints) -> list[Group]:
        """False labels, grouped by the class they have and the class they look like."""
        moves, names = self.moves(rows), self.change.classes
        pairs, sizes = np.unique(moves, return_counts=True)
        largest = pairs[np.argsort(-sizes, kind="stable")[:MOST_PAIRS]]
        parts = [
            (f'labelled "{names[move // len(names)]}" look like "{names[move % len(names)]}"', moves == move)
            for move in largest
        ]
        parts.append(("in rarer pairs of classes look like another class", ~np.isin(moves, largest)))
        return [
            self.group(Pattern(FLIP, text, mendable=True, damning=False), rows[part], self.false[rows[part]])
            for text, part in parts
            if part.any()
        ]


def _summary(rows: int, text: str) -> str:
    """The texts are written for several rows."""
    if rows == 1:
        text = re.sub(
            r'^have\b|^are\b|\blook(?= like ("|another))', lambda verb: SINGULAR[verb[0]], text, count=1
        )
    return f"{counted(rows, 'row')} {text}"
