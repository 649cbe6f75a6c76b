"""The whole sequence of a check, from a job to its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from securelearn_guard.accept import accepted_rows
from securelearn_guard.arrays import Floats, Ints, Mask, count_codes
from securelearn_guard.config.settings import Settings
from securelearn_guard.decide.decision import Decision
from securelearn_guard.decide.verdict import decide
from securelearn_guard.detect import deletion, schema, stages
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.diff.classes import count_moves
from securelearn_guard.diff.compare import Comparison, DiffView, compare
from securelearn_guard.diff.hashing import combine
from securelearn_guard.diff.pairs import common
from securelearn_guard.diff.sampling import choose
from securelearn_guard.diff.shards import Shard
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.explain.contrast import contrast
from securelearn_guard.formats.table import Features
from securelearn_guard.result import ChangeCounts, Evidence, FileResult, Finding, Flag, Notice
from securelearn_guard.review import Lens, Review, Version
from securelearn_guard.runner import Runner, runner
from securelearn_guard.sources.job import Job
from securelearn_guard.threads import in_chunks

NOTHING_MATCHES = (
    "no row matches the trusted version; if the features were rescaled, commit that apart from rows that "
    "are added or removed, and if they were recomputed, set `key` in the policy"
)


def review(job: Job, scheduler: str | None = None, progress: Callable[[str], None] | None = None) -> Review:
    say, run = progress or (lambda _: None), runner(scheduler)
    found = _review(job, run, say)
    if found.change.recomputed and found.result.verdict == "pass":
        return _spoilt_by_recomputing(job, run, say) or found
    return found


def _spoilt_by_recomputing(job: Job, run: Runner, say: Callable[[str], None]) -> Review | None:
    """New features have none to be compared with, so they are audited. What was wrong before is excused."""
    audit = replace(job, trusted=None, against=None, trusted_settings=None)
    now = _review(audit, run, say)
    if now.result.verdict == "pass":
        return None
    trusted = replace(audit, shards=job.trusted or (), settings=job.trusted_settings or job.settings)
    before = _review(trusted, run, say).result
    rise = now.result.estimate.fdr - before.estimate.fdr
    if before.verdict == "fail" and rise <= job.settings.policy.max_fdr:
        return None
    cause = Notice("reading", f"every row was audited, as the features were recomputed since {job.against}")
    return replace(now, result=replace(now.result, warnings=(cause, *now.result.warnings)))


def _review(job: Job, run: Runner, say: Callable[[str], None]) -> Review:
    say(f"reading {job.path}")
    comparison = compare(job, run)
    main, *others = comparison.looks
    _require_classes(job, comparison)
    accepted = accepted_rows(job, main)
    notices = [*deletion.notices(main.change), *schema.notices(main.change, comparison.schema)]

    first = decisive = judge(main, accepted[main.change.reviewed], notices, job.settings, say)
    for look in others:
        if not decisive.decision.reasons:
            rows = look.change.reviewed if look.actual is None else look.actual[look.change.reviewed]
            other = judge(look, accepted[rows], notices, job.settings, say)
            decisive = other if other.decision.reasons else decisive
    return Review(
        job=job,
        result=_result(job, comparison, decisive, accepted),
        change=main.change,
        decision=replace(in_actual_rows(decisive), p_mislabelled=_p_mislabelled(decisive, main.change)),
        sample=first.sample,
        lens=first.lens,
        current=main.current.version,
        known=first.known,
        trusted=main.trusted,
        shards=main.current.shards,
        run=run,
        holdout=comparison.census.holdout(job.held_out),
        accepted=accepted,
    )


def _require_classes(job: Job, comparison: Comparison) -> None:
    if not job.shards:
        return
    classes, label = comparison.looks[0].change.classes, comparison.census.summaries[0].reading.label
    if not comparison.census.spellings:
        error = InputError if classes else NoLabelError
        raise error(f'{job.path}: the label "{label}" is empty in every row, so nothing can be checked')
    if len(classes) == 1:
        raise NoLabelError(
            f'{job.path}: the label "{label}" has one class, "{classes[0]}", so no label can be told to be '
            "false. Name another with --label, or give the other classes with --reference"
        )


def _result(job: Job, comparison: Comparison, judgement: Judgement, accepted: Mask) -> FileResult:
    main, decision = comparison.looks[0], judgement.decision
    change, readings = main.change, [summary.reading for summary in comparison.census.summaries]
    counts = count_codes(change.labels, len(change.classes)).tolist()
    notes = dict.fromkeys([*comparison.notes, *(note for reading in readings for note in reading.notes)])
    is_replaced = len(change.removed) == len(change.trusted_labels) > 0
    if is_replaced and decision.reasons and decision.estimate.fdr > 0.5:
        notes[NOTHING_MATCHES] = None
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
        classes={name: count for name, count in zip(change.classes, counts, strict=True) if count},
        change=count_changes(change),
        estimate=decision.estimate,
        reasons=decision.reasons,
        warnings=(*decision.warnings, *(Notice("reading", note) for note in notes)),
        findings=findings(judgement, main),
        reading=_describe(comparison),
    )


def _describe(comparison: Comparison) -> dict[str, str]:
    summaries = comparison.census.summaries
    if not summaries:
        return {}
    reading = summaries[0].reading
    described = {"format": reading.format, **reading.details}
    if summaries[0].others:
        described["left out"] = ", ".join(summaries[0].others)
    if len(summaries) > 1:
        described["shards"] = str(len(summaries))
    return described


@dataclass(frozen=True)
class Judgement:
    look: DiffView
    decision: Decision
    sample: Sample
    lens: Lens | None
    known: Version


def judge(
    look: DiffView,
    accepted: Mask,
    notices: Sequence[Notice],
    settings: Settings,
    progress: Callable[[str], None],
) -> Judgement:
    change, current = look.change, look.current
    if not len(change.reviewed):
        nothing = Rows(Features(np.empty((0, 0)), ()), change.labels[:0], change.row_hashes[:0])
        decision = decide(None, change, accepted, notices, settings)
        return Judgement(look, decision, Sample(None, nothing), None, current.version)

    size = stages.sample_size(len(current.views[0].names), settings.method)
    chosen = change.reviewed[choose(change.row_hashes[change.reviewed], change.labels[change.reviewed], size)]
    sample, teacher = Sample(None, current.rows(chosen)), current.version
    if look.trusted and look.teachers is not None and stages.can_teach(look.teachers, len(change.reviewed)):
        teacher, chosen = look.trusted, choose(change.trusted_row_hashes, look.teachers, size)
        sample = Sample(teacher.rows(chosen), sample.reviewed)
    progress(f"learning from {len(chosen):,} rows")
    fitted = stages.fit(sample, change, settings)

    progress(f"judging {len(change.reviewed):,} rows")
    scored = current.visit(partial(_score, fitted), change.reviewed)
    evidence = stages.merge(fitted, [part for shard in scored for part in shard], change)
    decision = decide(evidence, change, accepted, notices, settings)
    return Judgement(look, decision, sample, fitted.lens, _known(fitted.lens, sample, teacher, chosen))


def _score(fitted: stages.Fitted, shard: Shard, rows: Ints) -> list[stages.Scores]:
    table = shard.values()
    return in_chunks(
        lambda part: stages.score(fitted, shard.rows(table, rows[part])), len(rows), len(shard.view.names)
    )


def _known(lens: Lens | None, sample: Sample, teacher: Version, chosen: Ints) -> Version:
    """Fetches the rows that the lens kept of the sample, by their position in the lens."""
    if lens is None:
        return teacher
    kept, positions = common(
        *(combine([rows.row_hashes, rows.labels]) for rows in (lens.known, sample.known))
    )
    rows = chosen[positions[np.argsort(kept)]]
    return Version(lens.known.take, lambda wanted: teacher.places(rows[wanted]))


CONTRASTED_GROUPS = 50  # reports show the largest findings first, and no one reads further
CONTRASTED_ROWS = 1_000


def in_actual_rows(judgement: Judgement) -> Decision:
    decision, actual = judgement.decision, judgement.look.actual
    if actual is None:
        return decision
    return replace(decision, groups=tuple(replace(each, rows=actual[each.rows]) for each in decision.groups))


def _p_mislabelled(judgement: Judgement, main: Change) -> Floats:
    """For each of `main.reviewed`. The view that decided may have judged only some of those rows."""
    rows, actual = judgement.look.change.reviewed, judgement.look.actual
    p_mislabelled = np.zeros(len(main.labels))
    p_mislabelled[rows if actual is None else actual[rows]] = judgement.decision.p_mislabelled
    return p_mislabelled[main.reviewed]


def findings(judgement: Judgement, main: DiffView) -> tuple[Finding, ...]:
    groups, change = in_actual_rows(judgement).groups, main.change
    if not groups:
        return ()
    places = iter(main.current.places(np.concatenate([group.rows for group in groups])))
    contrasts, old_labels = _contrasts(judgement), change.old_labels
    names: list[str | None] = [*change.classes, None]
    found = []
    for number, group in enumerate(groups):
        cells = zip(
            islice(places, len(group.rows)),
            change.labels[group.rows].tolist(),
            group.suggested.tolist(),
            group.scores.tolist(),
            old_labels[np.searchsorted(change.reviewed, group.rows)].tolist(),
            strict=True,
        )
        flags = tuple(
            Flag(place, group.rule, names[label] or "", names[suggested], score, names[old])
            for place, label, suggested, score, old in cells
        )
        found.append(Finding(group.rule, group.summary, group.evidence + contrasts.get(number, ()), flags))
    return tuple(found)


def count_changes(change: Change) -> ChangeCounts:
    if change.audit:
        return ChangeCounts()
    edited = change.origins >= 0
    moves = count_moves(change.trusted_labels[change.origins[edited]], change.labels[change.reviewed[edited]])
    return ChangeCounts(
        added=int(np.count_nonzero(~edited)),
        edited=int(np.count_nonzero(edited)),
        removed=len(change.removed),
        moves={(change.classes[old], change.classes[new]): rows for (old, new), rows in moves.items()},
    )


def _contrasts(judgement: Judgement) -> dict[int, tuple[Evidence, ...]]:
    groups = judgement.decision.groups[:CONTRASTED_GROUPS]
    pairs = {number: group.contrast for number, group in enumerate(groups) if group.contrast}
    if not pairs:
        return {}
    known, classes = judgement.sample.known, judgement.look.change.classes
    parts = [groups[number].rows[:: -(-len(groups[number].rows) // CONTRASTED_ROWS)] for number in pairs]
    rows, ends = judgement.look.current.rows(np.concatenate(parts)), np.cumsum([len(part) for part in parts])
    return {
        number: contrast(rows.take(slice(end - len(part), end)), known, classes, *pair)
        for (number, pair), part, end in zip(pairs.items(), parts, ends, strict=True)
    }
