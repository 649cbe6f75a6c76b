"""Choose between a review, an audit and a deletion, and gather the views that the rules judge."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from securelearn_guard.arrays import Hashes, Ints
from securelearn_guard.diff.change import Change, Rows, Schema
from securelearn_guard.diff.classes import keeps_order
from securelearn_guard.diff.matching import Match, match
from securelearn_guard.diff.shard_files import File
from securelearn_guard.diff.shards import (
    AlignedVersion,
    Version,
    VersionIndex,
    index_version,
    open_current,
    open_files,
    open_trusted,
    share_unchanged,
    task_of,
)
from securelearn_guard.diff.targets import find_targets
from securelearn_guard.diff.view import View, align
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.phrases import counted, first_of, quoted
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Job

NO_ROWS = np.empty(0, np.intp)
NO_FILES = VersionIndex.of([], [], [])
MAX_FORMER_LABELS = 3  # columns that are tried as the label's former name; each try reads both versions


@dataclass(frozen=True, eq=False)
class DiffView:
    """A change as seen in one set of columns. A change passes only if each of its views does."""

    change: Change
    current: AlignedVersion
    trusted: Version | None = None
    training_labels: Ints | None = None  # of the trusted rows; -1 for those that cannot be learnt from
    stands_for: Ints | None = None  # if `current` is a stand-in, the current row behind each of its rows
    originals: Version | None = None  # if `trusted` leaves out columns, the same rows with them


@dataclass(frozen=True)
class Comparison:
    """What a change did to a data set's rows, columns and classes."""

    current_index: VersionIndex  # of the current version
    views: list[DiffView]  # the first is the one that reports and repair go by
    schema: Schema
    notes: tuple[str, ...] = ()
    # Trusted feature columns were lost, emptied, retyped or rewritten, or the versions could not be matched.
    features_changed: bool = False
    trusted_index: VersionIndex | None = None

    def whole_versions(self) -> tuple[DiffView, DiffView] | None:
        """Audit views of the current and the trusted version, each in its own columns and classes."""
        if self.trusted_index is None:
            return None
        run = self.views[0].current.run
        return _whole_view(self.current_index, run), _whole_view(self.trusted_index, run)


def compare(job: Job, run: Runner) -> Comparison:
    """Read a job's versions and match their rows."""
    comparison = _compare(job, run)
    with_rows = {file.source.path for file in comparison.current_index.files}
    if empty := [source.path for source in job.shards if source.path not in with_rows]:
        note = f"skipped {counted(len(empty), 'shard')} with no rows: {first_of(empty[:3], len(empty))}"
        return replace(comparison, notes=(*comparison.notes, note))
    return comparison


def _compare(job: Job, run: Runner) -> Comparison:
    if not job.trusted:
        return _audit(open_files(job.shards, job.settings), run)
    settings = replace(job.trusted_settings or job.settings, task=job.settings.task)
    open_version = partial(open_trusted, job.trusted, settings)
    if not job.shards:
        return _deletion(open_version(), run)
    try:
        return _review(job, open_version(), run)
    except InputError:
        if not (fault := _fault(open_version, run)):
            raise
    for source in job.trusted:
        if source.store == "disk":
            source.load()  # a path that cannot be opened is a slip in the command, and not a broken version
    current = open_files(job.shards, job.settings)
    for label in _former_labels(fault, current):
        with suppress(InputError):
            found = _review(job, open_trusted(job.trusted, replace(settings, label=label)), run)
            if _keeps_classes(found.views[0].change):
                note = f"the trusted version has the label under another name, {quoted(label)}"
                return replace(found, notes=(note, *found.notes))
    # Or a broken version, once committed, would block its own repair.
    return _audit(current, run, f"it cannot be read ({fault})")


def _fault(open_version: Callable[[], list[File]], run: Runner) -> InputError | None:
    try:
        index_version(open_version(), View(), run)
    except InputError as error:
        return error
    return None


def _former_labels(fault: InputError, current: list[File]) -> Sequence[str]:
    """The trusted columns that the current version lacks. Labels mostly stand last or first."""
    names = fault.found or fault.columns if isinstance(fault, NoLabelError) else ()
    gone = [name for name in names if name not in current[0].table().reading.columns]
    return list(dict.fromkeys([*gone[-1:], *gone]))[:MAX_FORMER_LABELS]


def _keeps_classes(change: Change) -> bool:
    """Whether most rows of either version are in classes that the other has."""
    labels = change.labels, change.trusted_labels
    return not change.audit and all(np.isin(one, other).mean() > 0.5 for one, other in (labels, labels[::-1]))


def _review(job: Job, trusted: list[File], run: Runner) -> Comparison:
    current = open_current(job.shards, job.settings, trusted[0].table())
    alignment = align(current[0].table(), trusted[0].table())
    found = match(current, share_unchanged(trusted, current, run), alignment, run)
    if not found.origins.certain:
        cause = "the features that the two share do not tell rows apart; if they were recomputed, set `key`"
        audit = _audit(current, run, cause)
    elif found.current_index.spellings and not _share_classes_or_rows(found):
        shared = alignment.current if alignment.current.names else None
        audit = _audit(current, run, "the two have no class in common", shared)
    else:
        changed = bool(alignment.lost or found.origins.rewritten)
        views = list(_review_views(found))
        return Comparison(found.current_index, views, _schema(found), (), changed, found.trusted_index)
    return replace(audit, features_changed=True, trusted_index=found.trusted_index)


def _share_classes_or_rows(found: Match) -> bool:
    if found.current_index.task == "regression" or {*found.classes.current.values()} & {
        *found.classes.trusted.values()
    }:
        return True
    labelled = np.count_nonzero(found.trusted.labels[found.origins.pairs.taken] >= 0)
    return bool(2 * labelled >= min(len(found.current.labels), len(found.trusted.labels)))


def _audit(files: list[File], run: Runner, cause: str | None = None, view: View | None = None) -> Comparison:
    index = index_version(files, view or View.of(files[0].table()), run)
    classes = find_targets(index.task, index.spellings, Counter())
    views = [_audit_view(classes.names, index.aligned(classes.current, run))]
    notes = (f"every row was audited, as the trusted version is no guide: {cause}",) if cause else ()
    return Comparison(index, views, Schema(index.spellings), notes)


def _deletion(trusted: list[File], run: Runner) -> Comparison:
    index = index_version(trusted, View(), run)
    classes = find_targets(index.task, Counter(), index.spellings)
    nothing, before = NO_FILES.aligned({}, run), index.aligned(classes.trusted, run)
    view = _view(classes.names, nothing, before, NO_ROWS, NO_ROWS, np.arange(len(before.labels)))
    return Comparison(NO_FILES, [view], Schema({}))


def _schema(found: Match) -> Schema:
    alignment, classes = found.alignment, found.classes
    return Schema(
        spellings=found.current_index.spellings,
        trusted_spellings=found.trusted_index.spellings,
        renamed_classes=classes.renames,
        columns=found.current_index.kinds,
        trusted_columns=found.trusted_index.kinds,
        renamed_columns={old: new for new, old in alignment.trusted.renamed.items() if old != new},
        unusable=tuple(sorted(set(alignment.lost) & set(alignment.gained))),
        rewritten=found.origins.rewritten,
        recomputed=found.origins.recomputed,
        unread_rows=_unread(found.current_index) - _unread(found.trusted_index),
        label_rewrite=classes.rewrite,
        renumbered=keeps_order(classes.renames),
        respelt_classes=classes.respellings,
    )


# The views


def _review_views(found: Match) -> Iterator[DiffView]:
    """First in the trusted version's features, so that an added column cannot vouch for a label.

    Then in the columns that the change took away or rewrote, so that doing so hides no false label. Last
    with the columns that it added, which may hold a trigger.
    """
    alignment, pairs, columns = found.alignment, found.origins.pairs, found.current_index.columns
    is_relabelled = found.current.labels != found.trusted.labels[pairs.origins]
    rows, removed = np.flatnonzero(~found.origins.same | is_relabelled), np.flatnonzero(~pairs.taken)
    shared = _view(found.classes.names, found.current, found.trusted, rows, pairs.origins[rows], removed)
    inherited = columns.only({*alignment.current.names, *found.origins.rewritten})
    yield _in_current_columns(shared, found, inherited) if found.origins.rewritten else shared
    if not len(rows):
        return
    if alignment.lost or found.origins.rewritten:
        yield from _in_trusted_columns(shared, found)
    if len(inherited.names) == len(columns.names):
        return
    if 2 * len(pairs) >= min(len(pairs.origins), len(pairs.taken)):
        yield _in_current_columns(shared, found, columns)
    else:
        yield _audit_view(found.classes.names, found.current.viewed(columns), rows)


def _view(
    classes: tuple[str, ...],
    current: AlignedVersion,
    trusted: AlignedVersion,
    reviewed: Ints,
    origins: Ints,
    removed: Ints,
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
        task=task_of(current.files or trusted.files),
        sources=current.sources,
    )
    return DiffView(change, current, trusted.version, trusted.labels)


def _audit_view(classes: tuple[str, ...], current: AlignedVersion, rows: Ints | None = None) -> DiffView:
    labels, row_hashes = current.labels, current.row_hashes
    rows = np.arange(len(labels), dtype=np.int32) if rows is None else rows
    origins = np.broadcast_to(-1, len(rows))
    change = Change(True, classes, labels, row_hashes, labels[:0], row_hashes[:0], rows, origins, NO_ROWS)
    return DiffView(replace(change, task=task_of(current.files), sources=current.sources), current)


def _whole_view(index: VersionIndex, run: Runner) -> DiffView:
    classes = find_targets(index.task, index.spellings, Counter())
    return _audit_view(classes.names, index.aligned(classes.current, run).viewed(index.columns))


def _in_current_columns(shared: DiffView, found: Match, columns: View) -> DiffView:
    """Learn from the unedited rows that both versions have, with current features and trusted labels."""
    current, trusted, pairs = found.current.viewed(columns), found.trusted, found.origins.pairs
    rows, origins = pairs.linked()
    partners, training_labels = np.zeros(len(trusted.labels), np.intp), np.full_like(trusted.labels, -1)
    partners[origins] = rows
    unedited = origins[found.origins.same[rows]]
    training_labels[unedited] = trusted.labels[unedited]

    def hashes(version: AlignedVersion) -> Hashes:
        return np.where(pairs.taken, version.row_hashes[partners], trusted.row_hashes)

    def fetch(wanted: Ints) -> Rows:
        return replace(current.rows(partners[wanted]), labels=trusted.labels[wanted])

    change = replace(
        shared.change, row_hashes=current.row_hashes, trusted_row_hashes=hashes(current), recomputed=True
    )
    version = Version(fetch, trusted.places, lambda names: hashes(current.only(names)))
    return DiffView(change, current, version, training_labels)


def _in_trusted_columns(shared: DiffView, found: Match) -> Iterator[DiffView]:
    """Judge the new labels of edited rows, if there are any, by the features that those rows used to have."""
    change = shared.change
    moved = (change.origins >= 0) & (change.labels[change.reviewed] != change.trusted_labels[change.origins])
    if not moved.any():
        return
    trusted = found.trusted.viewed(found.trusted_index.columns)
    rows, origins = change.reviewed[moved], change.origins[moved]
    labels, stands_for = trusted.labels.copy(), np.full(len(trusted.labels), -1)
    labels[origins], stands_for[origins] = change.labels[rows], rows
    origins = np.sort(origins)
    view = _view(
        change.classes, replace(trusted, labels=labels, sources=None), trusted, origins, origins, NO_ROWS
    )
    yield replace(view, stands_for=stands_for)


def _unread(index: VersionIndex) -> Counter[str]:
    return sum((Counter(shard.reading.unread) for shard in index.shards), Counter())
