"""The image files of one version: those in a folder with a folder a class, and those that a table names."""

import csv
import hashlib
import io
import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar

from securelearn_guard.cache import Cache
from securelearn_guard.config.settings import ReadOptions, Settings
from securelearn_guard.files import is_outside, relative
from securelearn_guard.formats.paths import is_image, is_split
from securelearn_guard.sources.contents import (
    BATCH,
    Blob,
    CheckSize,
    Content,
    Files,
    OnDisk,
    Store,
    Unavailable,
    load_all,
)
from securelearn_guard.sources.dvc import Output, is_in_cache, is_unlisted
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.lfs import pointer_in

MIN_CLASS_IMAGES = 10  # with fewer, a folder is more likely to hold plots or icons than a class
_DIGESTS = Cache("image-digests")
_MD5 = re.compile("[0-9a-f]{32}")
_TRIED_PATHS = 200  # to find the folder that a column's paths start from


def split_and_class(paths: Collection[str]) -> list[tuple[str, str]]:
    """Of each path within a folder: train/cat/1.jpg gives ("train", "cat"). What is not there is empty."""
    folders = [path.split("/")[:-1] for path in paths]
    has_splits = any(len(parts) > 1 and is_split(parts[0]) for parts in folders)

    def place(first: str = "", second: str = "", *_: str) -> tuple[str, str]:
        return (first, second) if has_splits and is_split(first) else ("", first)

    return [place(*parts) for parts in folders]


def class_sizes(folder: str, paths: Collection[str]) -> Counter[str]:
    """How many of these images each class of the folder has."""
    return Counter(name for _, name in split_and_class([within(folder, it) for it in paths]) if name)


def has_classes(folder: str, paths: Collection[str]) -> bool:
    """Whether the images fill class folders, so that nobody need say that they are a data set."""
    return sum(size >= MIN_CLASS_IMAGES for size in class_sizes(folder, paths).values()) > 1


def file_at(path: str, files: Files) -> Content | None:
    """The file, or else the DVC folder above it whose list is missing, and which fails when it is loaded."""
    if path in files or not files:
        return files.get(path)
    while path := path.rpartition("/")[0]:
        if is_unlisted(files.get(path)):
            return files[path]
    return None


def within(folder: str, path: str) -> str:
    """A path from the root, as one from the folder."""
    return path.removeprefix(f"{folder}/")


@dataclass(frozen=True, eq=False)
class ImageFolder:
    """The `Source.load` of a folder of images. Its bytes are a CSV list of their paths and classes."""

    folder: str  # from the root
    images: Files  # in the list's order
    PATH: ClassVar[str] = "path"

    def __call__(self) -> bytes:
        width = 3 if any(split for split, _ in self._places.values()) else 2
        text = io.StringIO()
        rows = ((path, name, split or "train") for path, (split, name) in self._places.items())
        csv.writer(text, lineterminator="\n").writerows(
            row[:width] for row in [(self.PATH, "label", "split"), *rows]
        )
        return text.getvalue().encode(errors="replace")

    def class_folder(self, path: str, label: str) -> str:
        """Where an image belongs if it has this label: in the split that it is in now."""
        split, _ = self._places[path]
        return posixpath.normpath(posixpath.join(self.folder, split, label))

    @cached_property
    def _places(self) -> dict[str, tuple[str, str]]:
        places = split_and_class([within(self.folder, path) for path in self.images])
        return dict(zip(self.images, places, strict=True))

    def settings(self, settings: Settings) -> Settings:
        """How to read the list. What the policy says of columns is about other data sets."""
        options = ReadOptions("utf-8", ",", header=True, columns={self.PATH: "id", "split": "id"})
        return Settings(label="label", task=settings.task, holdout=settings.holdout is True, read=options)


@dataclass(frozen=True)
class Outside(Unavailable):
    """A path that leads where no cell may. Nothing there is opened."""


@dataclass(frozen=True)
class Blank:
    """Stands in for an image that a trusted version lacks."""

    store: ClassVar[Store] = "git"

    def __call__(self) -> bytes:
        return b""


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Where one version's images are. Paths are from the root."""

    root: Path
    git: Git | None
    tracked: Files = field(repr=False)  # those that are read from git or DVC
    trusted: Files | None = field(repr=False)  # those of the trusted version; None if this is that version
    is_on_disk: bool
    newer: Collection[str] = field(default=(), repr=False)  # on the disk, but a later version's
    known_digests: dict[Content, bytes] = field(default_factory=dict, repr=False)  # both versions share it
    folder: str = ""  # of the table that names them

    def shown(self, path: str) -> str:
        return relative(self.root / path)

    def is_trusted(self, path: str, content: Content) -> bool:
        return self.trusted is None or self.trusted.get(path) == content

    def find(self, cells: Sequence[str], start: str | None) -> tuple[list[str], list[Content]]:
        """Each cell's path and file. Paths begin at `start`, or else at the table's folder or the root.

        A commit has its own images. Only if it tracks none of them, as when git ignores them, are they taken
        from the disk.
        """
        in_repository = self.git is not None and not is_outside(self.folder)
        starts = [start] if start is not None else [self.folder, *([""] if in_repository else [])]
        finder = _Finder(self, "" if in_repository else starts[0], in_repository)
        some = cells[:: len(cells) // _TRIED_PATHS + 1]
        choices = [
            replace(finder, start=it, uses_disk=disk) for disk in (self.is_on_disk, True) for it in starts
        ]
        found = (it for it in choices if any(not isinstance(it(cell)[1], Unavailable) for cell in some))
        pairs = list(map(next(found, choices[0]), cells))
        return [path for path, _ in pairs], [content for _, content in pairs]

    def digests(self, contents: Sequence[Content], check_size: CheckSize) -> list[bytes]:
        """A hash of each file. DVC and LFS have it on record, and that of a git blob is cached."""
        algorithm, known = "md5" if (self.root / ".dvc").is_dir() else "sha256", self.known_digests
        unknown = [content for content in dict.fromkeys(contents) if content not in known]
        if algorithm == "md5":
            in_dvc = (it for it in unknown if isinstance(it, Output) and _MD5.fullmatch(it.md5))
            known |= {it: bytes.fromhex(it.md5) for it in in_dvc}
        keys = {it: f"{algorithm} {it.name}".encode() for it in unknown if isinstance(it, Blob)}
        cached = _DIGESTS.get(list(keys.values())) if keys else {}
        known |= {blob: cached[key] for blob, key in keys.items() if key in cached}
        unknown = [content for content in unknown if content not in known]
        for start in range(0, len(unknown), 4 * BATCH):
            batch = unknown[start : start + 4 * BATCH]
            stored = load_all(batch, check_size, keep_pointers=algorithm == "sha256")
            for content, found in zip(batch, stored, strict=True):
                pointer = pointer_in(found)
                known[content] = (
                    bytes.fromhex(pointer.sha256)
                    if pointer
                    else hashlib.new(algorithm, found, usedforsecurity=False).digest()
                )
        if fresh := {key: known[blob] for blob, key in keys.items() if key not in cached}:
            _DIGESTS.put(fresh)
        return [known[content] for content in contents]


@dataclass(frozen=True, eq=False)
class _Finder:
    """Gives a cell's path and file. No path may lead out of `bound`, by `..` or through a link."""

    files: ImageFiles
    bound: str
    in_repository: bool
    start: str = ""
    uses_disk: bool = False
    real: Callable[[Path], str] = field(default_factory=lambda: cache(os.path.realpath))

    def __call__(self, cell: str) -> tuple[str, Content]:
        files, cell = self.files, cell.replace("\\", "/")
        path = posixpath.normpath(posixpath.join(self.start, cell))
        if posixpath.isabs(cell) or self.bound:
            path = relative(files.root / path, files.root)
        if is_outside(relative(files.root / path, files.root / self.bound) if self.bound else path):
            return path, self._outside
        if not is_image(path) or "\0" in path:
            return path, Unavailable("is not that of an image")
        # Cells are read with composed accents, and macOS may have saved the name without.
        for spelling in dict.fromkeys([path, unicodedata.normalize("NFD", path)]):
            if content := file_at(spelling, files.tracked):
                return spelling, self._outside if isinstance(content, Unavailable) else content
            if self.uses_disk and spelling not in files.newer and (content := self._on_disk(spelling)):
                return spelling, content
        return path, Unavailable("leads to no file; add the image, or set read.images to the paths' folder")

    def _on_disk(self, path: str) -> Content | None:
        files, real = self.files, self.real
        file = files.root / path
        is_link = os.path.islink(file)  # noqa: PTH114 - never raises
        target = os.path.realpath(file) if is_link else real(file.parent)
        bound = real(files.root / self.bound)
        is_inside = f"{target}{os.sep}".startswith(bound.rstrip(os.sep) + os.sep)
        if not (is_inside or (is_link and self.in_repository and is_in_cache(file))):
            return self._outside
        return OnDisk(file, path, files.git) if os.path.isfile(file) else None  # noqa: PTH113 - likewise

    @property
    def _outside(self) -> Outside:
        where = "repository" if self.in_repository else "table's folder"
        return Outside(f"leads out of the {where}, where no image is read; move the images into it")
