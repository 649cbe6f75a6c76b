"""Where a file's bytes are. Each kind loads them when called, and is equal to another of the same bytes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from securelearn_guard.errors import InputError, VersionError
from securelearn_guard.phrases import shorten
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
        return resolve_lfs(self.git, content, self.path) if self.git else content


@dataclass(frozen=True)
class Blob:
    """A file in git's object store. An LFS pointer is resolved."""

    name: str
    git: Git = field(compare=False)
    path: str = field(compare=False)
    ref: str = field(compare=False)
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        return resolve_lfs(self.git, self.git.run("cat-file", "blob", self.name), self.path, self.ref)


@dataclass(frozen=True)
class Unavailable:
    """Content that cannot be had. It fails when it is loaded, so that other data sets still get a result."""

    why: str
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        raise VersionError(self.why)


# From a Git LFS pointer to its content

_POINTER = re.compile(rb"version https://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")


def resolve_lfs(git: Git, content: bytes, path: str, ref: str = "") -> bytes:
    """`content` itself, unless it is a pointer. `ref` is the commit that it comes from."""
    pointer = _POINTER.fullmatch(content) if len(content) <= 1024 else None
    if not pointer:
        return content
    import hashlib

    # A setting that spares a checkout the download would hand the pointer back.
    everything = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=")
    done = git.attempt(*everything, "lfs", "smudge", "--", path, stdin=content, GIT_LFS_SKIP_SMUDGE="0")
    found = done.stdout
    if len(found) == int(pointer[2]) and hashlib.sha256(found).hexdigest().encode() == pointer[1]:
        return found
    fetch = f"run `git lfs fetch origin {ref}`" if ref else "run `git lfs pull`"
    if git.attempt("lfs", "version").returncode:
        raise VersionError(f"{path}: its content is in Git LFS; install git-lfs and {fetch}")
    if said := _complaint(done.stderr):
        raise VersionError(f"{path}: git-lfs could not get its content; {fetch}\ngit-lfs says: {said}")
    raise VersionError(f"{path}: its content in Git LFS is missing or damaged; {fetch}")


def _complaint(stderr: bytes) -> str:
    """git-lfs's error, without its progress, and without the passwords and signatures of any address."""
    lines = stderr.decode(errors="replace").splitlines()
    said = " ".join(line for line in lines if not line.startswith(("Downloading", "Errors logged", "Use `")))
    return shorten(" ".join(re.sub(r"(?<=://)[^/\s]*@|(?<=\w)\?\w[^\s\"]*", "", said).split()), 1000)
