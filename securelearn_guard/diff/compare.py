"""Choose between a review, an audit and a deletion, and gather what the rules need for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from securelearn_guard.arrays import Ints
from securelearn_guard.diff.change import Change, Rows, Schema
from securelearn_guard.diff.classes import find_classes
from securelearn_guard.diff.columns import align
from securelearn_guard.diff.matching import Match, match
from securelearn_guard.diff.shards import (
    File,
    Side,
    VersionIndex,
    open_files,
    open_trusted,
    share_unchanged,
    take_census,
)
from securelearn_guard.diff.view import View
from securelearn_guard.errors import InputError
from securelearn_guard.phrases import counted, first_of
from securelearn_guard.review import Version
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Job

NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class DiffView:
    change: Change
    current: Side
    trusted: Version | None = None
    teachers: Ints | None = None  # the trusted rows' labels, with -1 for those that cannot be learnt from
    actual: Ints | None = None  # if `current` is a stand-in, the current row that each of its rows stands for


def audit_look(classes: tuple[str, ...], current: Side, rows: Ints | None = None) -> DiffView:
    labels, row_hashes = current.labels, current.row_hashes
    rows = np.arange(len(labels), dtype=np.int32) if rows is None else rows
    origins = np.broadcast_to(-1, len(rows))
    change = Change(True, classes, labels, row_hashes, labels[:0], row_hashes[:0], rows, origins, NO_ROWS)
    return DiffView(change, current)


def deletion_look(classes: tuple[str, ...], nothing: Side, trusted: Side) -> DiffView:
    return _look(classes, nothing, trusted, NO_ROWS, NO_ROWS, np.arange(len(trusted.labels)))


def review_looks(match: Match) -> list[DiffView]:
    alignment, found = match.alignment, match.origins
    origins = found.pairs.origins
    rows = np.flatnonzero(~found.same | (match.current.labels != match.trusted.labels[origins]))
    removed = np.flatnonzero(~found.pairs.taken)
    shared = _look(match.classes.names, match.current, match.trusted, rows, origins[rows], removed)
    if found.recomputed:
        views = [match.ours.columns]
        if alignment.gained and alignment.current.names:
            views.append(alignment.current)  # a column that was added may give the labels away
        looks = [_in_current_columns(shared, match, view) for view in views]
        return [*looks, *_in_trusted_columns(shared, match)]
    if not len(rows):
        return [shared]
    looks = [shared, *(_in_trusted_columns(shared, match) if alignment.blurred else [])]
    if alignment.gained and 2 * len(found.pairs) >= min(len(origins), len(found.pairs.taken)):
        looks.append(_in_current_columns(shared, match, match.ours.columns))
    elif alignment.gained:
        looks.append(audit_look(match.classes.names, match.current.viewed(match.ours.columns), rows))
    return looks


def _look(
    classes: tuple[str, ...], current: Side, trusted: Side, reviewed: Ints, origins: Ints, removed: Ints
) -> DiffView:
    change = Change(
        audit=False,
        classes=classes,
        labels=current.labels,
        row_hashes=current.row_hashes,
        trusted_labels=trusted.labels,
        trusted_row_hashes=trusted.row_hashes,
        reviewed=reviewed,
        origins=origins,
        removed=removed,
    )
    return DiffView(change, current, trusted.version, trusted.labels)


def _in_current_columns(shared: DiffView, match: Match, view: View) -> DiffView:
    """Learn from the rows that both versions have, with their current features and trusted labels."""
    current, trusted, found = match.current.viewed(view), match.trusted, match.origins
    rows, origins = found.pairs.linked()
    partners, teachers = np.zeros(len(trusted.labels), np.intp), np.full_like(trusted.labels, -1)
    partners[origins] = rows
    taught = origins[found.same[rows]] if found.recomputed else origins
    teachers[taught] = trusted.labels[taught]
    row_hashes = np.where(found.pairs.taken, current.row_hashes[partners], trusted.row_hashes)

    def fetch(wanted: Ints) -> Rows:
        return replace(current.rows(partners[wanted]), labels=trusted.labels[wanted])

    change = replace(
        shared.change, row_hashes=current.row_hashes, trusted_row_hashes=row_hashes, recomputed=True
    )
    return DiffView(change, current, Version(fetch, trusted.places), teachers)


def _in_trusted_columns(shared: DiffView, match: Match) -> list[DiffView]:
    """Judge the new labels of edited rows, if there are any, by the features that those rows used to have."""
    change = shared.change
    moved = (change.origins >= 0) & (change.labels[change.reviewed] != change.trusted_labels[change.origins])
    if not moved.any():
        return []
    trusted = match.trusted.viewed(match.theirs.columns)
    rows, origins = change.reviewed[moved], change.origins[moved]
    labels, actual = trusted.labels.copy(), np.full(len(trusted.labels), -1)
    labels[origins], actual[origins] = change.labels[rows], rows
    origins = np.sort(origins)
    look = _look(change.classes, replace(trusted, labels=labels), trusted, origins, origins, NO_ROWS)
    return [replace(look, actual=actual)]


NO_FILES = VersionIndex.of([], [], [])


@dataclass(frozen=True)
class Comparison:
    census: VersionIndex
    looks: list[DiffView]  # the first is the one that reports and repair go by
    schema: Schema
    notes: tuple[str, ...] = ()
    # Trusted feature columns were lost, emptied, retyped or rewritten, or the versions could not be matched.
    features_changed: bool = False
    trusted_index: VersionIndex | None = None

    def whole_versions(self) -> tuple[DiffView, DiffView] | None:
        """Audit views of the current and the trusted version, each in its own columns and classes."""
        if self.trusted_index is None:
            return None
        run = self.looks[0].current.run
        return _whole(self.census, run), _whole(self.trusted_index, run)


def _whole(index: VersionIndex, run: Runner) -> DiffView:
    classes = find_classes(index.spellings, Counter())
    return audit_look(classes.names, index.side(classes, run).viewed(index.columns))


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
        return replace(_audit(current, run, cause), features_changed=True, trusted_index=found.theirs)
    if found.ours.spellings and not _share_a_class(found):
        audit = _audit(current, run, "the two have no class in common", shared)
        return replace(audit, features_changed=True, trusted_index=found.theirs)
    changed = found.alignment.blurred or found.origins.recomputed
    return Comparison(found.ours, review_looks(found), _schema(found), (), changed, found.theirs)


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
        rewritten=found.ours.columns.names if found.origins.recomputed else tuple(alignment.trusted.rounding),
        rounded=bool(alignment.trusted.rounding),
        recomputed=found.origins.recomputed,
    )
