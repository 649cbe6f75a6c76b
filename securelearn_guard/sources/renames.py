"""Find a data set's trusted version when its files were renamed, split or converted.

git cannot: it sees no likeness between two archives or two pointers, nor between a file and a third of it.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from securelearn_guard.config.settings import POLICY_FILE, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.sources.contents import Content, Files, Unavailable
from securelearn_guard.sources.job import Source
from securelearn_guard.sources.scope import FileGroup, Scope
from securelearn_guard.sources.sides import EffectivePolicy


@dataclass(frozen=True)
class Outline:
    rows: int
    labels: frozenset[str]
    columns: frozenset[str]

    def resembles(self, other: Outline) -> bool:
        return 3 * len(self.columns & other.columns) >= 2 * len(self.columns | other.columns)


def outline(source: Source, settings: Settings) -> Outline | None:
    """None if the file is not a labelled table."""
    from securelearn_guard.formats.io import read_table

    try:
        table = read_table(source, settings)
    except InputError:
        return None
    return Outline(len(table), frozenset(table.labels.values.to_pylist()), frozenset(table.features.names))


@dataclass(frozen=True)
class Legacy:
    donor: FileGroup
    files: Files  # those that it lost or, if it was only edited, all that it had


class RenameDetector:
    """What some groups have lost. Reads each file once, however many it is compared with."""

    def __init__(self, groups: Iterable[FileGroup]) -> None:
        self._lost: list[Legacy] = []
        self._edited: list[Legacy] = []
        self._by_mark: dict[object, list[Legacy]] = defaultdict(list)
        self._outlines: dict[tuple[Source, int], Outline | None] = {}
        for group in groups:
            if lost := {path: content for path, content in group.old.items() if path not in group.new}:
                self._lost.append(Legacy(group, lost))
                for mark in {*lost.values(), *map(posixpath.basename, lost)}:
                    self._by_mark[mark].append(self._lost[-1])
            elif group.old and group.changed:
                self._edited.append(Legacy(group, dict(group.old)))

    def of(self, heir: FileGroup) -> list[Legacy]:
        """Lost files with its bytes; else with its name and columns; else with its columns."""
        return (
            self._marked(heir.new.values())[:1]
            or self._alike(heir, self._marked(map(posixpath.basename, heir.new)))
            or self._alike(heir, self._lost)
        )

    def split_from(self, heir: FileGroup) -> list[Legacy]:
        """Files with its columns that are still there, with fewer rows."""
        return [legacy for legacy in self._alike(heir, self._edited) if self._shrank(legacy.donor)]

    def _marked(self, marks: Iterable[object]) -> list[Legacy]:
        return [legacy for mark in marks for legacy in self._by_mark.get(mark, ())]

    def _alike(self, heir: FileGroup, legacies: list[Legacy]) -> list[Legacy]:
        def is_alike(legacy: Legacy) -> bool:
            settings = (heir if heir.named else legacy.donor).settings
            new = self._outline(*min(heir.new.items()), settings)
            old = new and self._outline(*min(legacy.files.items()), settings)
            return bool(new and old and new.resembles(old))

        return list(filter(is_alike, legacies))

    def _shrank(self, group: FileGroup) -> bool:
        edited = [path for path in group.old if group.new[path] != group.old[path]]
        new, old = (
            sum(found.rows for path in edited if (found := self._outline(path, files[path], group.settings)))
            for files in (group.new, group.old)
        )
        return new < old

    def _outline(self, path: str, content: Content, settings: Settings) -> Outline | None:
        key = (Source(path, content), id(settings))
        if key not in self._outlines:
            self._outlines[key] = outline(key[0], settings)
        return self._outlines[key]


def follow_moves(
    groups: list[FileGroup], matters: Callable[[FileGroup], bool], terms: EffectivePolicy
) -> list[FileGroup]:
    """The groups that matter, once each that comes from another has taken over its old files."""
    kept = set(filter(matters, groups))
    anywhere, watched = RenameDetector(groups), RenameDetector(group for group in groups if group in kept)
    moves = [
        (heir, legacy)
        for heir in groups
        if heir.new and not heir.old
        for legacy in (anywhere.of(heir) or anywhere.split_from(heir) if heir in kept else watched.of(heir))
    ]
    additions, proposed = {dataset.pattern for dataset in terms.additions}, Scope(terms.proposed)
    for heir, legacy in moves:
        donor = legacy.donor
        if not matters(heir) and proposed.excludes(heir.pattern.text):
            continue
        if matters(donor) and (heir.pattern in additions or not heir.named):
            heir.settings, heir.named = donor.settings, donor.named
        if not matters(heir):
            _refuse_escape(heir, legacy, proposed)
            kept.add(heir)
        heir.old |= legacy.files
        donor.old = {
            path: it for path, it in donor.old.items() if path in donor.new or path not in legacy.files
        }
        if not donor.old and not donor.new:
            kept.discard(donor)
    return _joined([group for group in groups if group in kept])


def _refuse_escape(heir: FileGroup, legacy: Legacy, proposed: Scope) -> None:
    old, new = min(legacy.files), min(heir.new)
    if proposed.owner(old) and not proposed.owner(new):
        why = f"{old} was moved to {new}, where no later change to it would be checked"
        fix = f"in {POLICY_FILE}, put the new path in place of the old one, or add it to `exclude`"
        heir.new = {new: Unavailable(f"{why}; {fix}")}


def _joined(groups: list[FileGroup]) -> list[FileGroup]:
    """The parts of a split are one data set, or each would seem to have lost the others' rows."""
    joined: dict[object, FileGroup] = {}
    # A test part joins the training part, under that one's name and settings.
    for group in sorted(groups, key=lambda group: group.settings.holdout is True):
        is_test = group.settings.holdout is True
        settings = replace(group.settings, holdout=False) if is_test else group.settings
        whole = joined.setdefault((frozenset(group.old), repr(settings)) if group.old else group, group)
        whole.new |= group.new
        if is_test:
            whole.held_out.update(group.new)
    wholes = set(joined.values())
    return [group for group in groups if group in wholes]
