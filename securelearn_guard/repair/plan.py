"""Decide what happens to each flagged row."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.decide.decision import Decision
from securelearn_guard.diff.change import Change


@dataclass(frozen=True)
class RepairPlan:
    """One entry for each flagged row, in row order."""

    rows: Ints
    rules: Array
    actions: Array  # of `Action`
    labels: Ints  # the class that the row has afterwards, if it is kept
    origins: Ints  # the trusted row whose features it gets back; -1 if its own stay

    def take(self, chosen: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def plan_repair(change: Change, decision: Decision, holdout: Mask) -> RepairPlan:
    rows, rules, suggested = _flagged(decision)
    old = change.labels[rows]
    origins = _origins(change)[rows]
    trusted_labels, altered = _trusted_state(change, rows, origins)
    held = holdout[rows]
    restored = ~held & (trusted_labels >= 0) & (altered | (trusted_labels != old))
    spared = ~held & ~restored & np.isin(old, _emptied_classes(change, rows[~held & ~restored], holdout))
    relabelled = ~(held | restored | spared) & (suggested >= 0) & (suggested != old)
    actions = np.select(
        [held, restored, spared, relabelled], ["held_out", "restored", "spared", "relabelled"], "dropped"
    )
    labels = np.select([restored, relabelled], [trusted_labels, suggested], old)
    return RepairPlan(rows, rules, actions, labels, np.where(restored & altered, origins, -1))


def _flagged(decision: Decision) -> tuple[Ints, Array, Ints]:
    groups, none = decision.groups, np.empty(0, np.intp)
    rows = np.concatenate([none, *(group.rows for group in groups)])
    suggested = np.concatenate([none, *(group.suggested for group in groups)])
    rules = np.repeat([group.rule for group in groups] or [""], [len(group.rows) for group in groups] or 0)
    order = np.argsort(rows)
    return rows[order], rules[order], suggested[order]


def _origins(change: Change) -> Ints:
    origins = np.full(len(change.labels), -1)
    origins[change.reviewed] = change.origins
    return origins


def _trusted_state(change: Change, rows: Ints, origins: Ints) -> tuple[Ints, Mask]:
    """Each row's label in the trusted version, or -1, and whether its features have been edited since."""
    edited = origins >= 0
    labels, altered = np.full(len(rows), -1), np.zeros(len(rows), bool)
    labels[edited] = change.trusted_labels[origins[edited]]
    if not change.recomputed:
        altered[edited] = change.trusted_row_hashes[origins[edited]] != change.row_hashes[rows[edited]]
    return labels, altered


def _emptied_classes(change: Change, leaving: Ints, holdout: Mask) -> Ints:
    staying = ~holdout & (change.labels >= 0)
    staying[leaving] = False
    return np.flatnonzero(np.bincount(change.labels[staying], minlength=len(change.classes)) == 0)
