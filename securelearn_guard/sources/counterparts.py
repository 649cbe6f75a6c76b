"""Which other data sets are the held-out side of a training set, or the training side of a held-out one.

Names pair them, as train.csv and test.csv. So does the policy, unless each has a partner by name: one fold's
test rows are rightly in the next fold's training set.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from securelearn_guard.config.policy_file import PathPattern, override
from securelearn_guard.config.settings import Settings
from securelearn_guard.formats.paths import HELD_OUT, TRAINING
from securelearn_guard.sources.contents import Files
from securelearn_guard.sources.scope import FileGroup, Scope, shards, takes
from securelearn_guard.sources.versions import Disk, Versions

_SPLIT_WORD = re.compile(rf"(?i)(?<![a-z])(?:{TRAINING}|{HELD_OUT})(?![a-z])")
_SHARD = re.compile(r"\d+-of-\d+(-[0-9a-f]+)?")


class OtherSplit(NamedTuple):
    pattern: PathPattern
    settings: Settings
    is_held_out: bool
    current: Files
    trusted: Files


@dataclass(frozen=True)
class SplitFinder:
    """Looks in the current version, whether or not the change touches what it finds."""

    scope: Scope
    versions: Versions

    def of(self, group: FileGroup) -> Iterator[OtherSplit]:
        is_held_out = _is_held_out(group.pattern, group.settings)
        by_name = self._by_name(group.pattern) if is_held_out == _is_named_held_out(group.pattern) else []
        # Its own policy entry says how to read a file. Failing that, it is read as its partner is.
        plain = replace(
            group.settings, key=(), ignore=(*group.settings.ignore, *group.settings.key), holdout=False
        )
        found = {it: replace(plain, labels=_labels_of(it, group)) for it in by_name}
        for other in self.scope.policy.datasets:
            held, training = (group, other) if is_held_out else (other, group)
            if (
                other.settings.label == group.settings.label
                and _is_surely_held_out(held.pattern, held.settings)
                and not _is_held_out(training.pattern, training.settings)
                and not (by_name and self._by_name(other.pattern))
            ):
                found[other.pattern] = other.settings
        taken = {*group.current, self.versions.inside(self.versions.request.reference or ".")}
        for pattern, settings in found.items():
            if files := {path: it for path, it in self._files(pattern).items() if path not in taken}:
                taken |= files.keys()
                owner, trusted = self.scope.owner(min(files)), self.versions.trusted
                before = {
                    path: it
                    for path, it in (trusted.files if trusted else {}).items()
                    if takes(pattern, path)
                }
                settings = owner.settings if owner else settings
                settings = replace(
                    override(settings, self.versions.request.overrides), labels=settings.labels
                )
                if settings.labels and not self._files(PathPattern(settings.labels)):
                    continue
                data = shards(pattern, settings.label, files, before) - {settings.labels}
                files, before = ({path: it[path] for path in it if path in data} for it in (files, before))
                if files:
                    yield OtherSplit(pattern, settings, not is_held_out, files, before)

    def _by_name(self, pattern: PathPattern) -> list[PathPattern]:
        """The patterns that have files, and differ from this one only by naming the opposite split."""
        if not (word := _split_word(pattern)):
            return []
        text = _SHARD.sub("[0-9]*", pattern.text)
        opposite = TRAINING if _is_named_held_out(pattern) else HELD_OUT

        def renamed(new: str) -> PathPattern:
            return PathPattern(_SPLIT_WORD.sub(lambda it: new if it[0] == word else it[0], text))

        words = {it for path in self._paths(renamed("*")) for it in _SPLIT_WORD.findall(path)}
        others = (renamed(it) for it in sorted(words) if re.fullmatch(opposite, it.lower()))
        return [other for other in others if self._files(other)]

    def _paths(self, pattern: PathPattern) -> list[str]:
        current = self.versions.current
        paths = current.find(pattern) if isinstance(current, Disk) else current.files
        stem = pattern.stem.removeprefix(".")
        near = (path for path in paths if stem in path)
        return [path for path in near if takes(pattern, path) and not self.scope.excludes(path)]

    def _files(self, pattern: PathPattern) -> Files:
        current = self.versions.current
        if isinstance(current, Disk):
            return {path: current.file(path) for path in self._paths(pattern)}
        return {path: current.files[path] for path in self._paths(pattern)}


def _split_word(pattern: PathPattern) -> str:
    """The last, since the folders that lead to a data set may have any names."""
    return ["", *_SPLIT_WORD.findall(pattern.text)][-1]


def _labels_of(other: PathPattern, group: FileGroup) -> str | None:
    """The other split's file of labels, as y_test.npy is to y_train.npy. None if the name has no split."""
    labels, own, theirs = group.settings.labels or "", _split_word(group.pattern), _split_word(other)
    renamed = _SPLIT_WORD.sub(lambda it: theirs if it[0] == own else it[0], labels)
    return renamed if renamed != labels else None


def _is_named_held_out(pattern: PathPattern) -> bool:
    return re.fullmatch(HELD_OUT, _split_word(pattern).lower()) is not None


def _is_held_out(pattern: PathPattern, settings: Settings) -> bool:
    return settings.holdout is True or _is_named_held_out(pattern)


def _is_surely_held_out(pattern: PathPattern, settings: Settings) -> bool:
    """A folder named dev or test may well hold training data."""
    return _is_held_out(PathPattern(posixpath.basename(pattern.text)), settings)
