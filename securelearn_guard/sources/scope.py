"""Which data set each file belongs to."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Self

from securelearn_guard.config.policy_file import Dataset, PathPattern, PolicyFile
from securelearn_guard.config.settings import ACCEPTED_FILE, Settings
from securelearn_guard.errors import GuardError
from securelearn_guard.formats.json import probe
from securelearn_guard.formats.paths import (
    CONVENTIONAL_LABELS,
    is_data_file,
    is_hidden,
    is_image,
    is_json,
    is_json_lines,
    partition_glob,
)
from securelearn_guard.sources.contents import Content, Files, Unavailable
from securelearn_guard.sources.dvc import Unplaced, is_unlisted
from securelearn_guard.sources.images import has_classes, within


@dataclass(eq=False)
class FileGroup:
    """A data set's files in both versions. A data file that nobody names is a group by itself."""

    pattern: PathPattern
    settings: Settings
    named: bool
    current: dict[str, Content] = field(default_factory=dict)
    trusted: dict[str, Content] = field(default_factory=dict)
    held_out: set[str] = field(default_factory=set)  # those of `current` that are test data throughout
    links_changed: bool = False  # its file of labels differs, or an image that it names

    @property
    def changed(self) -> bool:
        return self.links_changed or self.current != self.trusted

    @property
    def is_added(self) -> bool:
        return not self.trusted and any(not isinstance(it, Unavailable) for it in self.current.values())

    def may_track(self, path: str) -> bool:
        """Whether this is one of the group's files, or a record of DVC that may track one."""
        tracked = path.removesuffix(".dvc")
        is_its_record = tracked != path and self.pattern.reaches(tracked)
        return takes(self.pattern, path) or is_its_record or path.endswith("dvc.lock")


def takes(pattern: PathPattern, path: str) -> bool:
    """Whether a data set may have this file, going by its name. `shards` also looks inside JSON.

    A folder, or a glob with no ending of its own, takes only the kinds of file that we read.
    """
    if _spells_ending(pattern, path):
        return path == pattern.text or not _is_own_file(path)
    return (may_be_data(path) or is_image(path)) and (pattern.names(path) or pattern.holds(path))


def may_be_data(path: str) -> bool:
    """Whether the name is that of a format that we read."""
    return is_data_file(path) or (is_json(path) and not _is_own_file(path))


def shards(pattern: PathPattern, label: str | None, *trees: Files) -> set[str]:
    """Those of the files that the pattern takes which are data, in any of these trees.

    A folder may also hold JSON that describes its data. JSON is a shard if it has the label or, where there
    is no data in another format, if it holds records at all.

    Its images are the data if it has no table or, where they fill class folders, no table with the label.
    """
    paths = {path for files in trees for path in files if takes(pattern, path)}
    images = {path for path in paths if is_image(path) and not is_hidden(within(pattern.stem, path))}
    tables = _tables(pattern, label, {path for path in paths if not is_image(path)}, trees)
    if tables and has_classes(pattern.stem, images):
        versions = ((path, files[path]) for files in trees for path in tables if path in files)
        if not any(_any_passes(partial(may_have_label, path, label), [it]) for path, it in versions):
            return images
    return tables or images


def may_have_label(path: str, label: str | None, content: bytes) -> bool:
    """Whether a file's first lines name the label. Errs towards yes, and loads no library."""
    if is_json(path):
        return probe.has_label(content, [label])
    if not path.lower().endswith((".csv", ".tsv")):
        return True
    names = "|".join(map(re.escape, [label] if label else CONVENTIONAL_LABELS))
    top = b"\n".join(content[: 1 << 20].replace(b"\0", b"").splitlines()[:10]).decode(errors="replace")
    return re.search(rf"(?im)(^|[,;|\t])\W*({names})\W*($|[,;|\t])", top) is not None


def _tables(pattern: PathPattern, label: str | None, paths: set[str], trees: Sequence[Files]) -> set[str]:
    unsure = {path for path in paths if is_json(path) and not _spells_ending(pattern, path)}

    def is_shard(path: str) -> bool:
        contents = [files[path] for files in trees if path in files]
        if unsure == paths and (is_json_lines(path) or _any_passes(probe.starts_as_records, contents)):
            return True
        return _any_passes(lambda content: probe.has_label(content, [label]), contents)

    return paths - unsure | set(filter(is_shard, unsure))


def holds_classes(path: str, contents: Iterable[Content], labels: probe.Labels) -> bool:
    """Whether some version of a JSON file that nobody named may be training data."""
    return _any_passes(lambda content: probe.holds_classes(path, content, labels), contents)


def unnamed_dataset(path: str, settings: Settings) -> Dataset:
    """The data set of a file that nobody named: the file alone, or with its other partitions."""
    return Dataset(PathPattern(partition_glob(path) or path), settings, named=False)


def _any_passes(test: Callable[[bytes], bool], contents: Iterable[Content]) -> bool:
    """Content that git or DVC lacks passes, so that the check says what is missing. A broken link fails."""
    try:
        return any(test(content()) for content in contents if not isinstance(content, Unavailable))
    except GuardError:
        return True


def _spells_ending(pattern: PathPattern, path: str) -> bool:
    return pattern.names(path) and not pattern.text.endswith("*")


def _is_own_file(path: str) -> bool:
    return posixpath.basename(path) == ACCEPTED_FILE or path.endswith(".manifest.json")


@dataclass(frozen=True)
class Scope:
    """The data sets that a request knows of, which sorts files into them."""

    policy: PolicyFile
    asked: tuple[PathPattern, ...] = ()  # the files on the command line
    label: str | None = None  # the one on the command line
    labels: str | None = None  # likewise the file of labels, from the root

    def with_datasets(self, more: Iterable[Dataset]) -> Self:
        return replace(self, policy=replace(self.policy, datasets=(*self.policy.datasets, *more)))

    def excludes(self, path: str) -> bool:
        excluded = any(pattern.names(path) or pattern.holds(path) for pattern in self.policy.exclude)
        return excluded and PathPattern(path) not in self.asked

    def owner(self, path: str, content: Content | None = None) -> Dataset | None:
        for dataset in self.policy.datasets:
            if takes(dataset.pattern, path) or (is_unlisted(content) and dataset.pattern.reaches(path)):
                return None if self.excludes(path) else dataset
        return None

    def labelled_by(self, path: str) -> list[Dataset]:
        """The data sets whose labels this file holds. It is no shard, and no data set by itself."""
        return [it for it in self.policy.datasets if path == (self.labels or it.settings.labels)]

    def asked_for(self, pattern: PathPattern) -> list[Dataset]:
        """The policy's data sets that a name on the command line stands for."""
        same = [dataset for dataset in self.policy.datasets if dataset.pattern == pattern]
        if labelled := self.labelled_by(pattern.text):
            return same or labelled
        if owner := self.owner(pattern.text):
            return same or [owner]
        return same or [dataset for dataset in self.policy.datasets if pattern.holds(dataset.pattern.text)]

    def gather(self, current: Files, trusted: Files, images: Iterable[str] = ()) -> list[FileGroup]:
        """Every named data set, and every other data file that differs.

        Where none is named, also the tables in the folders above these `images`, which they may name.
        """
        above = {str(it) for path in images if not self.policy.datasets for it in PurePosixPath(path).parents}
        near = {it for it in current if above and may_be_data(it) and (posixpath.dirname(it) or ".") in above}
        groups = {
            one.pattern: FileGroup(one.pattern, one.settings, one.named) for one in self.policy.datasets[::-1]
        }
        label_files = {self.labels or it.settings.labels for it in self.policy.datasets}
        skipped = {it for it in label_files if it and self.owner(it) in (None, *self.labelled_by(it))}
        for path in sorted((current.keys() | trusted.keys()) - skipped):
            now, before = current.get(path), trusted.get(path)
            if isinstance(now or before, Unplaced):
                if isinstance(now, Unplaced) and now != before and self._may_be_data_set(path, now):
                    groups[PathPattern(path)] = FileGroup(
                        PathPattern(path), self.policy.defaults, False, {path: now}
                    )
                continue
            if owner := self.owner(path, now or before):
                group = groups[owner.pattern]
            elif self._may_be_unnamed_data(path, now, before) or (path in near and not self.excludes(path)):
                pattern = unnamed_dataset(path, self.policy.defaults).pattern
                group = groups.setdefault(pattern, FileGroup(pattern, self.policy.defaults, False))
            else:
                continue
            if now:
                group.current[path] = now
            if before:
                group.trusted[path] = before
        listed = {dataset.pattern for dataset in self.policy.datasets} | set(map(PathPattern, near))
        found = [self._without_strays(group) for group in groups.values()]
        found = [it for it in found if (it.changed or it.pattern in listed) and self._may_hold_classes(it)]
        return sorted(found, key=lambda group: group.pattern.text)

    def _may_be_unnamed_data(self, path: str, now: Content | None, before: Content | None) -> bool:
        """A partition counts though it is unchanged, since another of its data set may not be."""
        is_wanted = (may_be_data(path) or is_unlisted(now)) if now != before else partition_glob(path)
        return bool(is_wanted) and not self.excludes(path)

    def _without_strays(self, group: FileGroup) -> FileGroup:
        """Less JSON that is no data, pictures beside tables, and tables beside a data set of images."""
        if not any(is_json(path) or is_image(path) for path in (*group.current, *group.trusted)):
            return group
        pattern, label = group.pattern, self.label or group.settings.label
        data = shards(pattern, label, group.current, group.trusted)
        current, trusted = (
            {path: it for path, it in files.items() if path in data or not takes(pattern, path)}
            for files in (group.current, group.trusted)
        )
        if current and not trusted and has_classes(pattern.stem, list(filter(is_image, group.trusted))):
            table = min(current)
            why = f"with the table {table}, the images in {pattern.text} would no longer be checked"
            current = {table: Unavailable(f"{why}; list it under `exclude`, or by itself in `datasets`")}
        return replace(group, current=current, trusted=trusted)

    def _may_hold_classes(self, group: FileGroup) -> bool:
        """Any label of the policy counts, since the file may be one of its data sets under a new name."""
        path, contents = group.pattern.text, [*group.current.values(), *group.trusted.values()]
        if group.named or group.settings.task != "classification" or not is_json(path):
            return True
        labels = {self.label or group.settings.label, *(it.settings.label for it in self.policy.datasets)}
        return holds_classes(path, contents, labels)

    def _may_be_data_set(self, path: str, output: Unplaced) -> bool:
        """Only the output's name is known, and not its folder."""
        names = (PathPattern(posixpath.basename(dataset.pattern.text)) for dataset in self.policy.datasets)
        is_named = any(takes(name, posixpath.basename(path)) for name in names)
        is_data = is_data_file(path) or is_json_lines(path) or output.md5.endswith(".dir")
        return (is_named or is_data) and not self.excludes(path)
