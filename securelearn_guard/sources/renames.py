"""Find a data set's trusted version when its files were renamed, split or converted.

git cannot: it sees no likeness between two archives or two pointers, nor between a file and a third of it.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from securelearn_guard.config.settings import POLICY_FILE, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.sources.contents import Content, Files, Unavailable
from securelearn_guard.sources.job import Source
from securelearn_guard.sources.scope import FileGroup, Scope
from securelearn_guard.sources.versions import EffectivePolicy


@dataclass(frozen=True)
class TableSummary:
    """Enough of a table to tell whether another file is a version of it."""

    rows: int
    labels: frozenset[str]
    columns: frozenset[str]

    def resembles(self, other: TableSummary) -> bool:
        return 3 * len(self.columns & other.columns) >= 2 * len(self.columns | other.columns)


def summarize(source: Source, settings: Settings) -> TableSummary | None:
    """A file's rows, labels and columns, or None if it is not a labelled table."""
    from securelearn_guard.formats.io import read_table

    try:
        table = read_table(source, settings)
    except InputError:
        return None
    return TableSummary(
        len(table), frozenset(table.labels.values.to_pylist()), frozenset(table.features.names)
    )


@dataclass(frozen=True)
class RenameSource:
    """Files of the trusted version that a data set under another name may have come from."""

    origin: FileGroup
    files: Files  # those that it lost or, if it was only edited, all that it had


class RenameDetector:
    """Finds where an added data set came from. Reads each file once, however many it is compared with."""

    def __init__(self, groups: Iterable[FileGroup]) -> None:
        self._lost: list[RenameSource] = []
        self._edited: list[RenameSource] = []
        self._by_content_or_name: dict[object, list[RenameSource]] = defaultdict(list)
        self._summaries: dict[tuple[Source, int], TableSummary | None] = {}
        for group in groups:
            if lost := {
                path: content for path, content in group.trusted.items() if path not in group.current
            }:
                self._lost.append(RenameSource(group, lost))
                for key in {*lost.values(), *map(posixpath.basename, lost)}:
                    self._by_content_or_name[key].append(self._lost[-1])
            elif group.trusted and group.changed:
                self._edited.append(RenameSource(group, dict(group.trusted)))

    def of(self, target: FileGroup) -> list[RenameSource]:
        """Lost files with its bytes; else with its name and columns; else with its columns."""
        return (
            self._lost_with(target.current.values())[:1]
            or self._alike(target, self._lost_with(map(posixpath.basename, target.current)))
            or self._alike(target, self._lost)
        )

    def split_from(self, target: FileGroup) -> list[RenameSource]:
        """Files with its columns that are still there, with fewer rows."""
        return [source for source in self._alike(target, self._edited) if self._shrank(source.origin)]

    def _lost_with(self, keys: Iterable[object]) -> list[RenameSource]:
        return [source for key in keys for source in self._by_content_or_name.get(key, ())]

    def _alike(self, target: FileGroup, sources: list[RenameSource]) -> list[RenameSource]:
        def is_alike(source: RenameSource) -> bool:
            settings = (target if target.named else source.origin).settings
            current = self._summary(*min(target.current.items()), settings)
            trusted = current and self._summary(*min(source.files.items()), settings)
            return bool(current and trusted and current.resembles(trusted))

        return list(filter(is_alike, sources))

    def _shrank(self, group: FileGroup) -> bool:
        edited = [path for path in group.trusted if group.current[path] != group.trusted[path]]
        current, trusted = (
            sum(found.rows for path in edited if (found := self._summary(path, files[path], group.settings)))
            for files in (group.current, group.trusted)
        )
        return current < trusted

    def _summary(self, path: str, content: Content, settings: Settings) -> TableSummary | None:
        key = (Source(path, content), id(settings))
        if key not in self._summaries:
            self._summaries[key] = summarize(key[0], settings)
        return self._summaries[key]


def follow_moves(
    groups: list[FileGroup], matters: Callable[[FileGroup], bool], effective: EffectivePolicy
) -> list[FileGroup]:
    """The groups that matter, once each that comes from another has taken over its old files."""
    kept = set(filter(matters, groups))
    anywhere, watched = RenameDetector(groups), RenameDetector(group for group in groups if group in kept)
    moves = [
        (target, source)
        for target in groups
        if target.current and not target.trusted
        for source in (
            anywhere.of(target) or anywhere.split_from(target) if target in kept else watched.of(target)
        )
    ]
    additions, proposed = {dataset.pattern for dataset in effective.additions}, Scope(effective.proposed)
    for target, source in moves:
        origin = source.origin
        if not matters(target) and proposed.excludes(target.pattern.text):
            continue
        if matters(origin) and (target.pattern in additions or not target.named):
            target.settings, target.named = origin.settings, origin.named
        if not matters(target):
            _refuse_move_out_of_policy(target, source, proposed)
            kept.add(target)
        target.trusted |= source.files
        origin.trusted = {
            path: it
            for path, it in origin.trusted.items()
            if path in origin.current or path not in source.files
        }
        if not origin.trusted and not origin.current:
            kept.discard(origin)
    return _joined([group for group in groups if group in kept])


def _refuse_move_out_of_policy(target: FileGroup, source: RenameSource, proposed: Scope) -> None:
    trusted, current = min(source.files), min(target.current)
    if proposed.owner(trusted) and not proposed.owner(current):
        why = f"{trusted} was moved to {current}, where no later change to it would be checked"
        fix = f"in {POLICY_FILE}, put the new path in place of the old one, or add it to `exclude`"
        target.current = {current: Unavailable(f"{why}; {fix}")}


def _joined(groups: list[FileGroup]) -> list[FileGroup]:
    """The parts of a split are one data set, or each would seem to have lost the others' rows."""
    joined: dict[object, FileGroup] = {}
    # A test part joins the training part, under that one's name and settings.
    for group in sorted(groups, key=lambda group: group.settings.holdout is True):
        is_test = group.settings.holdout is True
        settings = replace(group.settings, holdout=False) if is_test else group.settings
        whole = joined.setdefault(
            (frozenset(group.trusted), repr(settings)) if group.trusted else group, group
        )
        whole.current |= group.current
        if is_test:
            whole.held_out.update(group.current)
    wholes = set(joined.values())
    return [group for group in groups if group in wholes]
