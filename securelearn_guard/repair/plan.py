"""Decide what a repair does to each row under review.

First each flagged row is restored, relabelled or dropped. Then, if the check failed, the most doubtful of
the remaining rows are taken out too, until the expected share of false labels is within `max_fdr`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask, count_codes
from securelearn_guard.diff.change import Change
from securelearn_guard.errors import InputError
from securelearn_guard.phrases import not_found, quoted
from securelearn_guard.result import LABEL_FLIP, SOURCE
from securelearn_guard.review import Review


class Suspicion(NamedTuple):
    """What a check says of each of `Change.reviewed`."""

    p_mislabelled: Floats
    rules: Array  # the rule that flagged it; "" if none did
    suggested: Ints  # its true class; -1 if none is clear
    rejected: Mask | None = None  # it comes from a source that the user drops
    by_source: Sequence[Mask] = ()  # the rows of each source that fails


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


def dropping_sources(review: Review, names: Sequence[str]) -> Review:
    """The same check, whose repair also takes out the rows under review that these sources supplied."""
    change, path = review.change, review.job.path
    if names and not change.sources:
        raise InputError(
            f"{path}: to drop a source, name the column of sources with --source or in the policy"
        )
    for name in names:
        is_its = change.supplied_by([name])
        if change.sources and not is_its.any():
            raise InputError(f"{path}: {not_found('source', name, change.sources.values.to_pylist())}")
        if not is_its[change.reviewed].any():
            raise InputError(
                f"{path}: no row from {quoted(name)} is under review, and only those are dropped. "
                "To drop the ones that are already trusted, add --no-base"
            )
    return replace(review, dropped_sources=tuple(dict.fromkeys(names)))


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
    # A label that was edited or verified since is no longer its source's doing.
    is_theirs = (change.old_labels < 0) & ~review.accepted[change.reviewed]
    rejected = change.supplied_by(review.dropped_sources)[change.reviewed] & is_theirs
    rules[rejected] = SOURCE
    failed = result.failed_sources if policy.level(SOURCE) == "fail" else []
    by_source = [change.supplied_by([it.name])[change.reviewed] & is_theirs for it in failed]
    suspicion = Suspicion(review.decision.p_mislabelled, rules, suggested, rejected, by_source)
    plan = plan_rows(change, suspicion, review.holdout, review.accepted, policy.max_fdr if must_trim else 1)
    if found := result.spot_check:  # which also counts the false labels that the model cannot see
        false = found.estimated_fdr * plan.class_sizes.sum() - len(plan.repairs.rows)
        plan = replace(plan, unfound=max(plan.unfound, float(false)))
    return plan


def plan_rows(
    change: Change, suspicion: Suspicion, holdout: Mask, accepted: Mask, max_fdr: float
) -> RepairPlan:
    """The plan for these suspicions. `holdout` and `accepted` cover every current row."""
    rows, (p_mislabelled, rules, suggested, rejected, by_source) = change.reviewed, suspicion
    labels, held, flagged = change.labels[rows], holdout[rows], rules != ""
    trusted_labels, altered = _trusted_state(change)
    restorable = (trusted_labels >= 0) & (altered | (trusted_labels != labels))

    leaving = flagged & ~held & ~restorable
    if rejected is not None:  # neither spared nor relabelled
        leaving &= ~rejected
    spared = leaving & np.isin(labels, _emptied_classes(change, change.labels, rows[leaving], holdout))
    relabelled = leaving & ~spared & (suggested >= 0) & (suggested != labels)
    removed = flagged & ~(held | spared | relabelled)

    # A new label is false if the old one was true after all.
    risks = np.where(relabelled, np.minimum(p_mislabelled, 1 - p_mislabelled), p_mislabelled)
    training = ~(held | accepted[rows]) & (labels >= 0)
    new_labels = np.where(relabelled, suggested, labels)
    candidates = training & ~(removed | spared)
    trimmed = _most_doubtful(change, risks, candidates, by_source, max_fdr)
    # If that would erase a class, its rows stay and the others have to reach the policy without them.
    all_labels = change.labels.copy()
    all_labels[rows] = np.where((removed | trimmed) & restorable, trusted_labels, new_labels)
    emptied = _emptied_classes(change, all_labels, rows[(removed | trimmed) & ~restorable], holdout)
    if (erased := trimmed & ~restorable & np.isin(new_labels, emptied)).any():
        trimmed = _most_doubtful(change, risks, candidates & ~erased, by_source, max_fdr)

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


def _most_doubtful(
    change: Change, risks: Floats, candidates: Mask, by_source: Sequence[Mask], max_fdr: float
) -> Mask:
    """The fewest candidates to take out so that the mean risk of the others is at most `max_fdr`.

    Each failed source, and added, edited and relabelled rows, have to reach it, so that none can pad another.
    """
    chosen = np.zeros(len(risks), bool)
    is_added, is_relabelled = change.origins < 0, change.old_labels >= 0
    for kind in (*by_source, is_added, is_relabelled, ~is_added & ~is_relabelled):
        members = np.flatnonzero(candidates & kind & ~chosen)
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


def _emptied_classes(change: Change, labels: Ints, leaving: Ints, holdout: Mask) -> Ints:
    """The classes that have no training row but those that are `leaving`. A number or a set may be unique."""
    if change.task != "classification":
        return labels[:0]
    staying = ~holdout
    staying[leaving] = False
    return np.setdiff1d(labels[leaving], labels[staying])
