"""The files of one version: in a commit or the index, or on the disk."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from securelearn_guard.config.policy_file import PathPattern
from securelearn_guard.sources import dvc, dvc_stages
from securelearn_guard.sources.contents import Blob, Content, Files, OnDisk, Unavailable
from securelearn_guard.sources.dvc import Output
from securelearn_guard.sources.git import LINK, SUBMODULE, Git, Listing
from securelearn_guard.sources.paths import relative

_MAX_HOPS = 8
_EMPTY = ("e69de29bb2d1d643", "473a0f4c3be8a936")  # how the empty file's name starts, by SHA-1 and SHA-256


@dataclass(frozen=True)
class Stored:
    """A commit or the index."""

    git: Git
    listing: Listing = field(default_factory=dict)
    commit: str = ""  # empty for the index
    name: str = ""

    @classmethod
    def at(cls, git: Git, commit: str, name: str) -> Self:
        return cls(git, git.tree(commit), commit, name[:12] if name == commit else name)

    @cached_property
    def links(self) -> dict[str, str]:
        """Each symbolic link's target, as a path from the root."""
        paths = [path for path, (mode, _) in self.listing.items() if mode == LINK]
        return {
            path: posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(target)))
            for path, target in self._read_all(paths).items()
        }

    @cached_property
    def files(self) -> Files:
        """Every file, with those that DVC tracks and those that links lead to."""
        records = self._read_all([path for path in self.listing if dvc.is_record(path)])

        def read(path: str) -> bytes | None:
            path = self.links.get(path, path)
            if path in records or path not in self.listing:
                return records.get(path)
            return self._read_all([path])[path]

        files: dict[str, Content] = dict(dvc.outputs(records, read, self.git.root, self.commit[:12]))
        for path, (mode, name) in self.listing.items():
            if mode not in (LINK, SUBMODULE):
                files[path] = Blob(name, self.git, path, self.commit)
        if not self.commit and any(name.startswith(_EMPTY) for _, name in self.listing.values()):
            for path in self.git.intents():
                files.pop(path, None)
        return files | _follow(self.links, files)

    def bears_on_dvc(self, paths: Collection[str]) -> bool:
        """Whether a change to these files may change what DVC tracks, or where."""
        if any(map(dvc.is_record, paths)):
            return True
        plans = self._read_all([path for path in self.listing if f"/{path}".endswith("/dvc.yaml")])
        return any(dvc_stages.may_read(plan, path) for plan in plans.values() for path in paths)

    def read(self, path: str) -> bytes | None:
        """A small file, such as the policy."""
        if path not in self.listing:
            return None
        mode, name = self.listing[path]
        return self.files[path]() if mode == LINK else self.git.run("cat-file", "blob", name)

    def _read_all(self, paths: list[str]) -> dict[str, bytes]:
        return dict(zip(paths, self.git.blobs(self.listing[path][1] for path in paths), strict=True))


def _follow(links: Mapping[str, str], files: Files) -> dict[str, Content]:
    found: dict[str, Content] = {}
    for link, target in links.items():
        for _ in range(_MAX_HOPS):
            hop = next((step for step in _steps(target) if step in links), None)
            target = links[hop] + target.removeprefix(hop) if hop else target
        if target in files:
            found[link] = files[target]
        else:
            inside = {
                link + p.removeprefix(target): c for p, c in files.items() if p.startswith(f"{target}/")
            }
            found |= inside or {link: _broken(link, target)}
    return found


def _steps(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[:end]) for end in range(1, len(parts) + 1))


def _broken(link: str, target: str) -> Unavailable:
    return Unavailable(
        f"{link}: it is a link to {target}, which neither git nor DVC tracks, so a change to it cannot be "
        "reviewed; track that file, or add the link to `exclude` in the policy"
    )


@dataclass(frozen=True)
class Disk:
    """The working tree, or a folder outside git."""

    root: Path
    git: Git | None = None

    def file(self, path: str) -> OnDisk:
        return OnDisk(self.root / path, path, self.git)

    def read(self, path: str) -> bytes | None:
        return self.file(path)() if (self.root / path).exists() else None

    def find(self, pattern: PathPattern) -> Iterator[str]:
        """The files that the pattern may take, leaving out hidden folders that it does not spell."""
        literal = self.root / pattern.text
        if os.path.lexists(literal) and not literal.is_dir():
            yield pattern.text
            return
        start = literal if literal.is_dir() else self.root / pattern.stem
        for folder, folders, names in os.walk(start, followlinks=True):
            here = Path(relative(folder, self.root))
            folders[:] = [
                name for name in folders if name[0] != "." and pattern.reaches((here / name).as_posix())
            ]
            yield from ((here / name).as_posix() for name in names)

    def since(self, trusted: Stored, found: Iterable[str]) -> Files:
        """The trusted files as they are now, and those in `found`. An unchanged one keeps its content."""
        files, edits = dict(trusted.files), _edits(trusted)
        if trusted.bears_on_dvc(edits):
            staged = Stored(trusted.git, trusted.git.index()).files
            files = {path: content for path, content in files.items() if content.store != "dvc"}
            files |= {path: content for path, content in staged.items() if content.store == "dvc"}
        for path in edits:
            if (self.root / path).is_file():
                files[path] = self.file(path)
            else:
                files.pop(path, None)
        for path in found:
            before = trusted.files.get(path)
            files[path] = before if before and self._is_same(path, before, edits) else self.file(path)
        return files

    def _is_same(self, path: str, before: Content, edits: dict[str, bool]) -> bool:
        if isinstance(before, Output):
            return before.is_held_by(self.file(path)())
        if not isinstance(before, Blob):
            return False
        if path == before.path and edits.get(path):
            return False
        return not {path, before.path} & edits.keys() or self.file(path)() == before()


def _edits(trusted: Stored) -> dict[str, bool]:
    """Each path that git sees as changed on disk, and whether its bytes surely are."""
    if not trusted.commit:
        return {}
    fields = trusted.git.fields(
        "diff", "--raw", "-z", "--no-renames", "--ignore-submodules", trusted.commit, "--"
    )
    return {path: modes[1:7] == modes[8:14] for modes, path in zip(fields[::2], fields[1::2], strict=True)}
