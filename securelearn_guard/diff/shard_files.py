"""A file of a version, parsed once and then kept: in memory, in the cache, or in a temporary file."""

import hashlib
import os
import pickle
import platform
import secrets
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import securelearn_guard
from securelearn_guard.cache import FileCache, content_key
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.packing import UnpackableError, describe, pack, unpack
from securelearn_guard.errors import InputError
from securelearn_guard.formats.images import names_images
from securelearn_guard.formats.io import InMemory, read_table
from securelearn_guard.formats.paths import module_for
from securelearn_guard.formats.table import DictColumn, Features, Reading, Table
from securelearn_guard.formats.targets import NumberStyle, TagStyle
from securelearn_guard.recent import is_sharing, shared
from securelearn_guard.runner import Runner
from securelearn_guard.sources.digests import digest_of, remember_blob
from securelearn_guard.sources.images import ImageFolder
from securelearn_guard.sources.job import Source
from securelearn_guard.threads import in_parallel, side_by_side

CACHE = FileCache("shards")
TABLE_TYPES = (Table, Features, DictColumn, Reading, NumberStyle, TagStyle)
# Settings that say how rows are judged, and not how they are read. Any other is part of a shard's key.
_JUDGING = ("base", "method", "policy", "knn", "outliers", "fort")


class SpillFile:
    """Tables in a temporary file, which has no name and goes with the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, table: Table) -> int | None:
        """Where the table now is; None if the disk is full, which only means parsing it again."""
        place = self._file.seek(0, os.SEEK_END)
        with suppress(OSError), open(self._file.fileno(), "wb", closefd=False) as file:
            pickle.dump(table, file, protocol=5)
            file.flush()
            return place
        self._file.truncate(place)
        return None

    def get(self, place: int) -> Table:
        self._file.seek(place)
        with open(self._file.fileno(), "rb", closefd=False) as file:
            return pickle.load(file)


@dataclass(eq=False)
class File:
    """One file of a version. A data set's only file is `kept`, and shards go to the cache or to `spill`."""

    source: Source
    settings: Settings
    like: Reading | None
    spill: SpillFile | None = None
    place: int | None = None
    kept: Table | None = None
    digest: bytes | None = None  # of its bytes, once it is known
    is_cached: bool = False  # this process has written its table to the cache, or verified it there

    @property
    def is_cacheable(self) -> bool:
        """Whether its own bytes are all that it is read from. Paths of images show only once it is read."""
        is_file = not isinstance(self.source.load, InMemory | ImageFolder)
        return self.kept is None and is_file and not self.source.labels

    def whole(self) -> Table:
        """With the bytes and layout that it takes to write the file again."""
        return read_table(self.source, self.settings, self.like) if self.kept is None else self.kept

    def table(self) -> Table:
        if self.kept is not None:
            return self.kept
        if self.spill and self.place is not None:
            return self.spill.get(self.place)
        if self.is_cacheable and (stored := CACHE.get(self._key(), verify=not self.is_cached)):
            self.is_cached = True
            return replace(unpack(stored, TABLE_TYPES), path=self.source.path)
        table = values_of(self._parse() if self.is_cacheable else self.whole())
        self.is_cached = self.is_cacheable and self._store(table)
        if self.spill and not self.is_cached:
            self.place = self.spill.put(table)
        return table

    def derived[Value](
        self, make: Callable[[Table], Value], inputs: Sequence[object], types: Sequence[type] = ()
    ) -> Value:
        """`make(self.table())`, cached. `inputs` are all else that it depends on, and `types` its classes."""
        if not self.is_cacheable:
            return make(self.table())
        key, types = self._key(make.__qualname__, *inputs), (*TABLE_TYPES, *types)
        if stored := CACHE.get(key):
            return unpack(stored, types)
        value = make(self.table())
        if self.is_cached:
            CACHE.put(key, pack(value, types))
        return value

    def _key(self, *more: object) -> bytes:
        source = self.source
        self.digest = self.digest or digest_of(source.load)
        settings = {name: value for name, value in vars(self.settings).items() if name not in _JUDGING}
        like = self.like and replace(self.like, notes=())
        place = module_for(source.path), source.held_out, source.partitions, source.images is None
        return content_key(self.digest, _code_version(), describe((place, settings, like, more)))

    def _parse(self) -> Table:
        """Makes sure that the bytes are still those of `digest`, which the table will be stored under."""
        content = self.source.load()

        def find_digest() -> bytes:
            remember_blob(self.source.load, content, digest := hashlib.sha256(content).digest())
            return digest

        read = partial(read_table, replace(self.source, load=lambda: content), self.settings, self.like)
        table, digest = side_by_side(read, find_digest)
        if digest != self.digest:
            raise changed_meanwhile(table)
        return table

    def _store(self, table: Table) -> bool:
        with suppress(UnpackableError):
            return not names_images(table, self.settings) and CACHE.put(self._key(), pack(table, TABLE_TYPES))
        return False

    def __getstate__(self) -> dict[str, Any]:
        """A worker takes the table from its own machine's cache, or parses the file."""
        return vars(File(self.source, self.settings, self.like, digest=self.digest))


def read_unsharded(source: Source, settings: Settings, like: Reading | None) -> Table:
    """The table of a data set of one file. In a series of reviews, each version is parsed once."""
    if not is_sharing() or (like and "images" in like.details):
        return read_table(source, settings, like)

    def read(like: Reading | None) -> Table:
        make = partial(read_table, source, settings, like)
        table = shared("tables", lambda: (source, describe((settings, like))), make)
        return make() if names_images(table, settings) else table  # a `Source` does not tell images apart

    # The next review will want it as read by itself, which mostly gives the kinds of its parent too.
    with suppress(InputError):
        if like and (table := read(None)).reading == like:
            return table
    return read(like)


def values_of(table: Table) -> Table:
    """Without what it takes to write the file again."""
    return replace(table, content=b"", layout=None)


def changed_meanwhile(table: Table) -> InputError:
    return InputError(f"{table.path} changed while it was being checked; run the command again")


def find_digests(files: Sequence[File], run: Runner) -> None:
    """Give each file its digest, on every core or on the cluster."""
    loads = list(dict.fromkeys(file.source.load for file in files if not file.digest))
    digests = dict(zip(loads, (in_parallel if run is map else run)(digest_of, loads), strict=True))
    for file in files:
        file.digest = file.digest or digests[file.source.load]


def secret_salt(files: Sequence[File]) -> int:
    """For hashes that the author of a change must not foresee. It lasts as long as those that are cached."""
    is_cached, key = any(file.is_cacheable for file in files), content_key(b"salt")
    if not (is_cached and (salt := bytes(CACHE.get(key) or b""))):
        salt = secrets.token_bytes(8)
        if is_cached:
            CACHE.put(key, [salt])
    return int.from_bytes(salt)


@cache
def _code_version() -> bytes:
    """A digest of this package's source, and of the versions of what it reads files with."""
    versions = sys.version, platform.machine(), np.__version__, pa.__version__
    files = sorted(Path(securelearn_guard.__file__).parent.rglob("*.py"))
    return content_key(repr(versions).encode(), *(file.read_bytes() for file in files))
