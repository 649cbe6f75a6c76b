"""Choose between a review, an audit and a deletion, and gather what the rules need for it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from securelearn_guard.errors import InputError
from securelearn_guard.model.change import Schema
from securelearn_guard.model.job import Job
from securelearn_guard.model.review import Runner
from securelearn_guard.phrases import counted, first_of
from securelearn_guard.pipeline.compare.census import Census, take_census
from securelearn_guard.pipeline.compare.files import File, open_files, open_trusted, share_unchanged
from securelearn_guard.pipeline.compare.looks import Look, audit_look, deletion_look, review_looks
from securelearn_guard.pipeline.compare.match import Match, match
from securelearn_guard.read.matching.classes import find_classes
from securelearn_guard.read.matching.columns import align
from securelearn_guard.read.matching.view import View

NO_FILES = Census.of([], [], [])


@dataclass(frozen=True)
class Comparison:
    census: Census
    looks: list[Look]  # the first is the one that reports and repair go by
    schema: Schema
    notes: tuple[str, ...] = ()


def compare(job: Job, run: Runner) -> Comparison:
    comparison = _compare(job, run)
    with_rows = {file.source.path for file in comparison.census.files}
    if empty := [source.path for source in job.shards if source.path not in with_rows]:
        note = f"skipped {counted(len(empty), 'shard')} with no rows: {first_of(empty[:3], len(empty))}"
        return replace(comparison, notes=(*comparison.notes, note))
    return comparison


def _compare(job: Job, run: Runner) -> Comparison:
    if not job.trusted:
        return _audit(open_files(job.shards, job.settings), run)
    open_old = partial(open_trusted, job.trusted, job.trusted_settings or job.settings)
    if not job.shards:
        return _deletion(open_old(), run)
    try:
        return _review(job, open_old(), run)
    except InputError:
        if job.trusted[0].store == "disk" or not (fault := _fault(open_old, run)):
            raise
    # Or a broken version, once committed, would block its own repair.
    return _audit(open_files(job.shards, job.settings), run, f"it cannot be read ({fault})")


def _fault(open_version: Callable[[], list[File]], run: Runner) -> InputError | None:
    try:
        take_census(open_version(), View(), run)
    except InputError as error:
        return error
    return None


def _review(job: Job, trusted: list[File], run: Runner) -> Comparison:
    current = open_files(job.shards, job.settings, trusted[0].table().reading)
    alignment = align(current[0].table(), trusted[0].table())
    trusted = share_unchanged(trusted, current, run)

    found = match(current, trusted, alignment, run)
    shared = alignment.current if alignment.current.names else None
    if not found.origins.certain:
        cause = "the features that the two share do not tell rows apart; if they were recomputed, set `key`"
        return _audit(current, run, cause)
    if found.ours.spellings and not _share_a_class(found):
        return _audit(current, run, "the two have no class in common", shared)
    return Comparison(found.ours, review_looks(found), _schema(found))


def _audit(files: list[File], run: Runner, cause: str | None = None, view: View | None = None) -> Comparison:
    census = take_census(files, view or View.of(files[0].table()), run)
    classes = find_classes(census.spellings, Counter())
    look = audit_look(classes.names, census.side(classes, run))
    notes = (f"every row was audited, as the trusted version is no guide: {cause}",) if cause else ()
    return Comparison(census, [look], Schema(census.spellings), notes)


def _deletion(trusted: list[File], run: Runner) -> Comparison:
    census = take_census(trusted, View(), run)
    classes = find_classes(Counter(), census.spellings)
    look = deletion_look(classes.names, NO_FILES.side(classes, run), census.side(classes, run))
    return Comparison(NO_FILES, [look], Schema({}))


def _share_a_class(found: Match) -> bool:
    ours, theirs = (found.classes.encode(list(each.spellings))[:-1] for each in (found.ours, found.theirs))
    return bool(np.isin(ours, theirs).any())


def _schema(found: Match) -> Schema:
    alignment = found.alignment
    return Schema(
        spellings=found.ours.spellings,
        trusted_spellings=found.theirs.spellings,
        renamed_classes=found.classes.renames,
        columns=found.ours.kinds,
        trusted_columns=found.theirs.kinds,
        renamed_columns={old: new for new, old in alignment.trusted.renamed.items() if old != new},
        unusable=tuple(sorted(set(alignment.lost) & set(alignment.gained))),
        rounded=bool(alignment.trusted.rounding),
        recomputed=found.origins.recomputed,
    )
