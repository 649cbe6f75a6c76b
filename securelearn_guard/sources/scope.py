"""Which data set each file belongs to."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from securelearn_guard.config.policy_file import Dataset, PathPattern, PolicyFile
from securelearn_guard.config.settings import Settings
from securelearn_guard.formats.paths import is_data_file
from securelearn_guard.sources.contents import Content, Files
from securelearn_guard.sources.dvc import Output, Unplaced


@dataclass(eq=False)
class FileGroup:
    """A data set's files on both sides of a change. A data file that nobody names is a group by itself."""

    pattern: PathPattern
    settings: Settings
    named: bool
    new: dict[str, Content] = field(default_factory=dict)
    old: dict[str, Content] = field(default_factory=dict)
    held_out: set[str] = field(default_factory=set)  # those of `new` that are test data throughout

    @property
    def changed(self) -> bool:
        return self.new != self.old


def takes(pattern: PathPattern, path: str) -> bool:
    """A folder, or a glob with no ending of its own, takes only the kinds of file that we read."""
    if pattern.names(path):
        return not pattern.text.endswith("*") or is_data_file(path)
    return is_data_file(path) and pattern.holds(path)


@dataclass(frozen=True)
class Scope:
    policy: PolicyFile
    asked: tuple[PathPattern, ...] = ()  # the files on the command line

    def with_datasets(self, more: Iterable[Dataset]) -> Self:
        return replace(self, policy=replace(self.policy, datasets=(*self.policy.datasets, *more)))

    def excludes(self, path: str) -> bool:
        excluded = any(pattern.names(path) or pattern.holds(path) for pattern in self.policy.exclude)
        return excluded and PathPattern(path) not in self.asked

    def owner(self, path: str, content: Content | None = None) -> Dataset | None:
        for dataset in self.policy.datasets:
            if takes(dataset.pattern, path) or (_is_unlisted(content) and dataset.pattern.reaches(path)):
                return None if self.excludes(path) else dataset
        return None

    def asked_for(self, pattern: PathPattern) -> list[Dataset]:
        """The policy's data sets that a name on the command line stands for."""
        same = [dataset for dataset in self.policy.datasets if dataset.pattern == pattern]
        if owner := self.owner(pattern.text):
            return same or [owner]
        return same or [dataset for dataset in self.policy.datasets if pattern.holds(dataset.pattern.text)]

    def gather(self, new: Files, old: Files) -> list[FileGroup]:
        """Every named data set, and every other data file that differs."""
        groups = {
            one.pattern: FileGroup(one.pattern, one.settings, one.named) for one in self.policy.datasets[::-1]
        }
        for path in sorted(new.keys() | old.keys()):
            now, before = new.get(path), old.get(path)
            if isinstance(now or before, Unplaced):
                if isinstance(now, Unplaced) and now != before and self._may_be_data_set(path, now):
                    groups[PathPattern(path)] = FileGroup(
                        PathPattern(path), self.policy.defaults, False, {path: now}
                    )
                continue
            if owner := self.owner(path, now or before):
                group = groups[owner.pattern]
            elif now != before and (is_data_file(path) or _is_unlisted(now)) and not self.excludes(path):
                group = groups.setdefault(
                    PathPattern(path), FileGroup(PathPattern(path), self.policy.defaults, False)
                )
            else:
                continue
            if now:
                group.new[path] = now
            if before:
                group.old[path] = before
        return sorted(groups.values(), key=lambda group: group.pattern.text)

    def _may_be_data_set(self, path: str, output: Unplaced) -> bool:
        """Only the output's name is known, and not its folder."""
        names = (PathPattern(posixpath.basename(dataset.pattern.text)) for dataset in self.policy.datasets)
        is_named = any(takes(name, posixpath.basename(path)) for name in names)
        return (is_named or is_data_file(path) or output.md5.endswith(".dir")) and not self.excludes(path)


def _is_unlisted(content: Content | None) -> bool:
    """Whether it is a DVC folder whose list of files is missing, and so might hold anything."""
    return isinstance(content, Output) and content.is_folder
