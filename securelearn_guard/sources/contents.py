"""Where a file's bytes are. Each kind loads them when called, and is equal to another that holds the same."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from securelearn_guard.errors import InputError, VersionError
from securelearn_guard.sources import lfs
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.job import Store


class Content(Protocol):
    """A file's bytes, loaded on demand."""

    store: ClassVar[Store]

    def __call__(self) -> bytes: ...


Files = Mapping[str, Content]  # by path from the root


@dataclass(frozen=True)
class OnDisk:
    """A file on the disk. An LFS pointer is resolved."""

    file: Path
    path: str  # as messages call it
    git: Git | None = None
    store: ClassVar[Store] = "disk"

    def __call__(self) -> bytes:
        try:
            content = self.file.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from error
        return lfs.resolve(self.git, content, self.path) if self.git else content


@dataclass(frozen=True)
class Blob:
    """A file in git's object store. An LFS pointer is resolved."""

    name: str
    git: Git = field(compare=False)
    path: str = field(compare=False)
    ref: str = field(compare=False)
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        return lfs.resolve(self.git, self.git.run("cat-file", "blob", self.name), self.path, self.ref)


@dataclass(frozen=True)
class Unavailable:
    """Content that cannot be had. It fails when it is loaded, so that other data sets still get a result."""

    why: str
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        raise VersionError(self.why)
