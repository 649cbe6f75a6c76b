"""Turn the decision on a change into its result: give flagged rows their places, and classes their names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from securelearn_guard.arrays import Array, Ints, Mask, count_codes
from securelearn_guard.diff.change import Change, Sample
from securelearn_guard.diff.classes import count_moves
from securelearn_guard.diff.compare import Comparison, DiffView
from securelearn_guard.diff.hashing import pair
from securelearn_guard.diff.row_ids import row_ids
from securelearn_guard.diff.shards import Version
from securelearn_guard.explain.contrast import MIN_ROWS_TO_SUMMARIZE, contrast
from securelearn_guard.formats.tags import TagSets
from securelearn_guard.learn.reference import ReferenceModel
from securelearn_guard.result import (
    LABEL_FLIP,
    ChangeCounts,
    Evidence,
    FileResult,
    Finding,
    Flag,
    Notice,
    Place,
)
from securelearn_guard.review import Review
from securelearn_guard.sources.job import Job
from securelearn_guard.verdict import Decision, Group

CONTRASTED_GROUPS = 50  # reports show the largest findings first, and no one reads further
CONTRASTED_ROWS = 1_000
NOTHING_MATCHES = "no row matches the trusted version, so all were judged as new"
KEY_ADVICE = "; if they are the same rows with other values, name their ID column as `key` in the policy"


@dataclass(frozen=True)
class Judgement:
    """The decision on one view of a change, with what it was fitted on."""

    view: DiffView
    decision: Decision
    sample: Sample
    sampled_rows: tuple[Ints, Ints]  # where the sample's rows are, in the trusted and the current version
    model: ReferenceModel | None  # None if no labelled row is under review

    @property
    def passes(self) -> bool:
        return not self.decision.reasons

    @property
    def finds_fault(self) -> bool:
        """Whether it fails for more than want of a sign-off."""
        return any(not reason.needs_sign_off for reason in self.decision.reasons)

    def is_worse_than(self, other: Judgement) -> bool:
        return (self.finds_fault, not self.passes) > (other.finds_fault, not other.passes)

    def with_warnings(self, *notices: Notice) -> Self:
        warnings = tuple(dict.fromkeys([*notices, *self.decision.warnings]))
        return replace(self, decision=replace(self.decision, warnings=warnings))

    def excused(self, rules: Collection[str]) -> Self:
        """With these rules' reasons as warnings, since the trusted version breaks them as much."""
        reasons = self.decision.reasons
        old = [
            replace(it, message=f"as in the trusted version, {it.message}")
            for it in reasons
            if it.rule in rules
        ]
        decision = replace(self.decision, reasons=tuple(it for it in reasons if it.rule not in rules))
        return replace(self, decision=decision).with_warnings(*old)


def finish(job: Job, comparison: Comparison, first: Judgement, deciding: Judgement, accepted: Mask) -> Review:
    """Reports and repair go by the view of `first`, and the verdict by that of `deciding`."""
    main, decision = first.view, _in_current_rows(deciding, first.view.change)
    if main.change.task == "multilabel":  # each view may suggest sets that no row has
        main = replace(main, change=replace(main.change, classes=deciding.view.change.classes))
    return Review(
        job=job,
        result=_result(job, comparison, main, decision, _contrasts(deciding), accepted),
        change=main.change,
        decision=decision,
        sample=first.sample,
        model=first.model,
        current=main.current.version,
        training=_training_rows(first),
        trusted=main.originals or main.trusted,
        shards=main.current.shards,
        run=main.current.run,
        holdout=comparison.current_index.holdout(job.held_out),
        accepted=accepted,
        aligned=main.current,
    )


def _in_current_rows(judgement: Judgement, main: Change) -> Decision:
    """A view may stand in for the current rows, and may judge only some of those under review."""
    decision, stands_for, rows = judgement.decision, judgement.view.stands_for, judgement.view.change.reviewed
    if judgement.view.change is main:
        return decision

    def spread(values: Array) -> Array:
        every = np.zeros((len(main.labels), *values.shape[1:]), values.dtype)
        every[rows if stands_for is None else stands_for[rows]] = values
        return every[main.reviewed]

    scores = replace(decision.scores, **{name: spread(it) for name, it in vars(decision.scores).items()})
    groups = (
        each if stands_for is None else replace(each, rows=stands_for[each.rows]) for each in decision.groups
    )
    return replace(
        decision, groups=tuple(groups), p_mislabelled=spread(decision.p_mislabelled), scores=scores
    )


def _training_rows(judgement: Judgement) -> Version:
    """Fetches the rows that the model learnt from, by their position in its training set."""
    view, sample = judgement.view, judgement.sample
    if not judgement.model:
        return view.current.version
    training = judgement.model.training.rows

    def places(wanted: Ints) -> list[Place]:
        hashes = pair(training.row_hashes[wanted], training.labels[wanted]).tolist()
        found: dict[int, Place] = {}
        sides = zip(
            (sample.trusted, sample.reviewed),
            judgement.sampled_rows,
            (view.trusted, view.current.version),
            strict=True,
        )
        for rows, positions, version in sides:
            if rows and version:
                keys = pair(rows.row_hashes, rows.labels)
                chosen = np.isin(keys, np.array([it for it in hashes if it not in found], np.uint64))
                if chosen.any():
                    found |= dict(zip(keys[chosen].tolist(), version.places(positions[chosen]), strict=True))
        return [found[each] for each in hashes]

    return Version(training.take, places)


Contrasts = dict[int, tuple[Evidence, ...]]  # by the position of a group


def _result(
    job: Job, comparison: Comparison, main: DiffView, decision: Decision, contrasts: Contrasts, accepted: Mask
) -> FileResult:
    change, readings = main.change, [shard.reading for shard in comparison.current_index.shards]
    notes = dict.fromkeys([*comparison.notes, *(note for reading in readings for note in reading.notes)])
    is_replaced = len(change.removed) == len(change.trusted_labels) > 0
    if is_replaced and decision.reasons and decision.estimate.fdr > 0.5:
        notes[NOTHING_MATCHES + ("" if job.settings.key else KEY_ADVICE)] = None
    return FileResult(
        path=job.path,
        verdict="fail" if decision.reasons else "pass",
        settings=job.settings,
        mode="audit" if change.audit else "review",
        against=None if change.audit else job.against,
        label=readings[0].label if readings else job.settings.label,
        rows=len(change.labels),
        reviewed_rows=len(change.reviewed),
        judged_rows=decision.judged,
        accepted_rows=int(np.count_nonzero(accepted)),
        classes=_count_classes(change),
        change=_count_changes(change),
        estimate=decision.estimate,
        reasons=decision.reasons,
        warnings=(*decision.warnings, *(Notice("reading", note) for note in notes)),
        findings=_findings(decision, contrasts, main),
        sources=decision.sources,
        reading=_describe(comparison),
    )


def _count_classes(change: Change) -> dict[str, int]:
    """The rows of each class, or with each tag. Numbers have neither."""
    if change.task == "regression":
        return {}
    names, counts = change.classes, count_codes(change.labels, len(change.classes))
    if change.task == "multilabel":
        names, counts = (sets := TagSets.of(names)).names, sets.counts(counts)
    return {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}


def _describe(comparison: Comparison) -> dict[str, str]:
    shards = comparison.current_index.shards
    if not shards:
        return {}
    reading = shards[0].reading
    described = {"format": reading.format, **reading.details}
    if shards[0].others:
        described["left out"] = ", ".join(shards[0].others)
    if len(shards) > 1:
        described["shards"] = str(len(shards))
    return described


def _findings(decision: Decision, contrasts: Contrasts, main: DiffView) -> tuple[Finding, ...]:
    groups, change = decision.groups, main.change
    if not groups:
        return ()
    flagged = np.concatenate([group.rows for group in groups])
    places, ids = iter(main.current.places(flagged)), iter(row_ids(main.current, flagged))
    old_labels = change.old_labels
    names: list[str | None] = [*change.classes, None]
    found = []
    for number, group in enumerate(groups):
        cells = zip(
            islice(places, len(group.rows)),
            islice(ids, len(group.rows)),
            change.labels[group.rows].tolist(),
            group.suggested.tolist(),
            group.scores.tolist(),
            old_labels[np.searchsorted(change.reviewed, group.rows)].tolist(),
            strict=True,
        )
        flags = tuple(
            Flag(place, group.rule, names[label] or "", names[suggested], score, names[old], id)
            for place, id, label, suggested, score, old in cells
        )
        found.append(Finding(group.rule, group.summary, group.evidence + contrasts.get(number, ()), flags))
    return tuple(found)


def _count_changes(change: Change) -> ChangeCounts:
    if change.audit:
        return ChangeCounts()
    edited = change.origins >= 0
    moved = edited & (change.task != "regression")
    moves = count_moves(change.trusted_labels[change.origins[moved]], change.labels[change.reviewed[moved]])
    return ChangeCounts(
        added=int(np.count_nonzero(~edited)),
        edited=int(np.count_nonzero(edited)),
        removed=len(change.removed),
        moves={(change.classes[old], change.classes[new]): rows for (old, new), rows in moves.items()},
    )


def _tag_contrasts(judgement: Judgement, groups: Sequence[Group]) -> Contrasts:
    """For the findings whose rows all have, or all lack, one tag."""
    from securelearn_guard.explain.targets import tag_sides, target_model
    from securelearn_guard.noise.tags import TagModel

    if not isinstance(model := target_model(judgement.model), TagModel):
        return {}
    change, found = judgement.view.change, {}
    others = np.where(change.old_labels >= 0, change.old_labels, judgement.decision.scores.suggested_class)
    for number, group in enumerate(groups):
        rows = group.rows[:CONTRASTED_ROWS]
        pairs = zip(change.labels[rows], others[np.searchsorted(change.reviewed, rows)], strict=True)
        names = [(change.classes[label], change.classes[other]) for label, other in pairs]
        if (
            group.rule == LABEL_FLIP
            and len(rows) >= MIN_ROWS_TO_SUMMARIZE
            and (sides := tag_sides(model, names))
        ):
            found[number] = contrast(judgement.view.current.rows(rows), sides.rows, sides.names, 0, 1)
    return found


def _contrasts(judgement: Judgement) -> Contrasts:
    groups = judgement.decision.groups[:CONTRASTED_GROUPS]
    if judgement.view.change.task == "multilabel":
        return _tag_contrasts(judgement, groups)
    pairs = {number: group.contrast for number, group in enumerate(groups) if group.contrast}
    if not pairs:
        return {}
    known, classes = judgement.sample.known, judgement.view.change.classes
    parts = [groups[number].rows[:: -(-len(groups[number].rows) // CONTRASTED_ROWS)] for number in pairs]
    rows, ends = judgement.view.current.rows(np.concatenate(parts)), np.cumsum([len(part) for part in parts])
    return {
        number: contrast(rows.take(slice(end - len(part), end)), known, classes, *pair)
        for (number, pair), part, end in zip(pairs.items(), parts, ends, strict=True)
    }
