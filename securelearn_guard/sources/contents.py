"""Where a file's bytes are. Each kind loads them when called, and is equal to another of the same bytes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from securelearn_guard.errors import InputError, VersionError
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.lfs import pointer_in, resolve_lfs, smudge_all

Store = Literal["disk", "git", "dvc"]  # content in LFS counts as in git: it has the same readers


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
        return resolve_lfs(self.git, self.stored(), self.path) if self.git else self.stored()

    def stored(self, check_size: CheckSize | None = None) -> bytes:
        """Its own bytes, though they be a pointer."""
        try:
            if check_size:
                check_size(self.file.stat().st_size, self.path)
            return self.file.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from error


@dataclass(frozen=True)
class Blob:
    """A file in git's object store. An LFS pointer is resolved."""

    name: str
    git: Git = field(compare=False)
    path: str = field(compare=False)
    ref: str = field(compare=False)
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        return resolve_lfs(self.git, self.stored(), self.path, self.ref)

    def stored(self) -> bytes:
        """Its own bytes, though they be a pointer."""
        return self.git.run("cat-file", "blob", self.name)


@dataclass(frozen=True)
class Unavailable:
    """Content that cannot be had. It fails when it is loaded, so that other data sets still get a result."""

    why: str
    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        raise VersionError(self.why)


# Many small files at a time, such as images

BATCH = 64  # files that are held at a time
CheckSize = Callable[[int, str], None]  # raises if the file with this size and path is too large to load


def load_all(
    contents: Sequence[Content], check_size: CheckSize, *, keep_pointers: bool = False
) -> list[bytes]:
    """The bytes of each, with a few processes for all, and not some for each."""
    blobs = {place: it for place, it in enumerate(contents) if isinstance(it, Blob)}
    found: dict[int, bytes] = {}
    if blobs:
        git, names = next(iter(blobs.values())).git, [blob.name for blob in blobs.values()]
        for blob, size in zip(blobs.values(), git.sizes(names), strict=True):
            check_size(size, blob.path)
        found = dict(zip(blobs, git.blobs(names), strict=True))
    pointers: dict[int, Blob | OnDisk] = {}
    for place, content in enumerate(contents):
        if isinstance(content, OnDisk):
            found[place] = content.stored(check_size)
        elif place not in found:
            found[place] = content()
        if isinstance(content, Blob | OnDisk) and content.git and (pointer := pointer_in(found[place])):
            check_size(pointer.size, content.path)
            pointers[place] = content
    if pointers and not keep_pointers and (in_git := next(iter(pointers.values())).git):
        smudged = smudge_all(in_git, {place: found[place] for place in pointers})
        # Loading one alone says why it could not be had.
        found |= {place: smudged.get(place) or content() for place, content in pointers.items()}
    return [found[place] for place in range(len(contents))]
