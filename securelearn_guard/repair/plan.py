"""Decide what a repair does to each row under review.

First each flagged row is restored, relabelled or dropped. Then, if the check failed, the most doubtful of
the remaining rows are taken out too, until the expected share of false labels is within `max_fdr`.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask, count_codes
from securelearn_guard.diff.change import Change
from securelearn_guard.result import LABEL_FLIP
from securelearn_guard.review import Review


class Suspicion(NamedTuple):
    """What a check says of each of `Change.reviewed`."""

    p_mislabelled: Floats
    rules: Array  # the rule that flagged it; "" if none did
    suggested: Ints  # its true class; -1 if none is clear


@dataclass(frozen=True)
class RowRepairs:
    """What happens to the rows that are flagged or taken out, in row order."""

    rows: Ints
    rules: Array
    actions: Array  # of `Action`
    labels: Ints  # the class that the row has afterwards, if it is kept
    origins: Ints  # the trusted row whose features it gets back; -1 if its own stay
    trimmed: Mask  # dropped or restored only to reach `max_fdr`

    def take(self, chosen: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


@dataclass(frozen=True)
class RepairPlan:
    """The repair of one data set, and what it leaves."""

    repairs: RowRepairs
    unfound: float  # the expected number of false labels in the training rows that stay under review
    class_sizes: Ints  # how many training rows of each class were under review
    class_losses: Ints  # how many of those it no longer has
    kept: int  # how many of them all are neither dropped nor restored


def plan_repair(review: Review) -> RepairPlan:
    """Plan the repair of a checked data set. A change that needs or has sign-off is left as it is."""
    change, result = review.change, review.result
    rules, suggested = np.full(len(change.reviewed), "", object), np.full(len(change.reviewed), -1)
    for group in () if result.is_left_to_person else review.decision.groups:
        positions = np.searchsorted(change.reviewed, group.rows)
        rules[positions], suggested[positions] = group.rule, group.suggested
    if change.giveaways:  # another label would contradict them
        suggested[:] = -1
    policy = result.settings.policy
    must_trim = result.blames_rows and policy.level(LABEL_FLIP) == "fail"
    suspicion = Suspicion(review.decision.p_mislabelled, rules, suggested)
    return plan_rows(change, suspicion, review.holdout, review.accepted, policy.max_fdr if must_trim else 1)


def plan_rows(
    change: Change, suspicion: Suspicion, holdout: Mask, accepted: Mask, max_fdr: float
) -> RepairPlan:
    """The plan for these suspicions. `holdout` and `accepted` cover every current row."""
    rows, (p_mislabelled, rules, suggested) = change.reviewed, suspicion
    labels, held, flagged = change.labels[rows], holdout[rows], rules != ""
    trusted_labels, altered = _trusted_state(change)
    restorable = (trusted_labels >= 0) & (altered | (trusted_labels != labels))

    leaving = flagged & ~held & ~restorable
    spared = leaving & np.isin(labels, _emptied_classes(change.labels, rows[leaving], holdout))
    relabelled = leaving & ~spared & (suggested >= 0) & (suggested != labels)
    removed = flagged & ~(held | spared | relabelled)

    # A new label is false if the old one was true after all.
    risks = np.where(relabelled, np.minimum(p_mislabelled, 1 - p_mislabelled), p_mislabelled)
    training = ~(held | accepted[rows]) & (labels >= 0)
    new_labels = np.where(relabelled, suggested, labels)
    candidates = training & ~(removed | spared)
    trimmed = _most_doubtful(change, risks, candidates, max_fdr)
    # If that would erase a class, its rows stay and the others have to reach the policy without them.
    all_labels = change.labels.copy()
    all_labels[rows] = np.where((removed | trimmed) & restorable, trusted_labels, new_labels)
    emptied = _emptied_classes(all_labels, rows[(removed | trimmed) & ~restorable], holdout)
    if (erased := trimmed & ~restorable & np.isin(new_labels, emptied)).any():
        trimmed = _most_doubtful(change, risks, candidates & ~erased, max_fdr)

    removed |= trimmed
    restored = removed & restorable
    actions = np.select(
        [held, restored, removed, spared], ["held_out", "restored", "dropped", "spared"], "relabelled"
    )
    repairs = RowRepairs(
        rows=rows,
        rules=np.where(flagged, rules, LABEL_FLIP),
        actions=actions,
        labels=np.select([restored, removed], [trusted_labels, labels], new_labels),
        origins=np.where(restored & altered, change.origins, -1),
        trimmed=trimmed,
    )
    lost = training & ((actions == "dropped") | (repairs.labels != labels))
    return RepairPlan(
        repairs=repairs.take(flagged | trimmed),
        unfound=float(risks[training & ~removed].sum()),
        class_sizes=count_codes(labels[training], len(change.classes)),
        class_losses=count_codes(labels[lost], len(change.classes)),
        kept=int(np.count_nonzero(training & ~removed)),
    )


def _most_doubtful(change: Change, risks: Floats, candidates: Mask, max_fdr: float) -> Mask:
    """The fewest candidates to take out so that the mean risk of the others is at most `max_fdr`.

    Added, edited and relabelled rows each have to reach it, so that no kind can pad another.
    """
    chosen = np.zeros(len(risks), bool)
    is_added, is_relabelled = change.origins < 0, change.old_labels >= 0
    for kind in (is_added, is_relabelled, ~is_added & ~is_relabelled):
        members = np.flatnonzero(candidates & kind)
        if not len(members) or risks[members].mean(dtype=float) <= max_fdr:
            continue
        # Ties go by content, so that the order of the rows changes nothing.
        rows = change.reviewed[members]
        members = members[np.lexsort((change.labels[rows], change.row_hashes[rows], risks[members]))]
        means = risks[members].cumsum(dtype=float) / np.arange(1, len(members) + 1)
        chosen[members[means > max_fdr]] = True
    return chosen


def _trusted_state(change: Change) -> tuple[Ints, Mask]:
    """Each reviewed row's trusted label, or -1, and whether it has trusted features to get back.

    It has none if they were recomputed: the old ones would put two encodings in one file.
    """
    edited = change.origins >= 0
    origins, rows = change.origins[edited], change.reviewed[edited]
    labels, altered = np.full(len(edited), -1), np.zeros(len(edited), bool)
    labels[edited] = change.trusted_labels[origins]
    if not change.recomputed:
        altered[edited] = change.trusted_row_hashes[origins] != change.row_hashes[rows]
        altered[edited] |= bool(change.giveaways)  # which the hashes leave out
    return labels, altered


def _emptied_classes(labels: Ints, leaving: Ints, holdout: Mask) -> Ints:
    """The classes that have no training row but those that are `leaving`."""
    staying = ~holdout
    staying[leaving] = False
    return np.setdiff1d(labels[leaving], labels[staying])
