"""A version's files. A lone file stays in memory; shards wait on disk, parsed, until they are needed."""

import os
import pickle
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.model.job import Source
from securelearn_guard.model.review import Runner
from securelearn_guard.model.table import Reading, Table
from securelearn_guard.read.tables import read_table


class Shelf:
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
    source: Source
    settings: Settings
    like: Reading | None
    shelf: Shelf | None = None
    place: int | None = None
    kept: Table | None = None

    def whole(self) -> Table:
        """With the bytes and layout that it takes to write the file again."""
        return read_table(self.source, self.settings, self.like) if self.kept is None else self.kept

    def table(self) -> Table:
        if self.shelf is None:
            return self.whole()
        if self.place is not None:
            return self.shelf.get(self.place)
        table = _values(self.whole())
        self.place = self.shelf.put(table)
        return table

    def __getstate__(self) -> dict[str, Any]:
        return vars(File(self.source, self.settings, self.like))


def open_files(sources: tuple[Source, ...], settings: Settings, like: Reading | None = None) -> list[File]:
    """The first file with rows is read at once, and decides how the columns of the others are read."""
    if len(sources) == 1:
        return [File(sources[0], settings, like, kept=read_table(sources[0], settings, like))]
    shelf = Shelf()
    for position, source in enumerate(sources):
        first = File(source, settings, like, shelf)
        with suppress(NoRowsError):
            reading = first.table().reading
            return [first, *(File(other, settings, reading, shelf) for other in sources[position + 1 :])]
    raise NoRowsError(f"{sources[0].path} has no rows, and nor has any other shard of its data set")


def open_trusted(sources: tuple[Source, ...], settings: Settings) -> list[File]:
    try:
        files = open_files(sources, settings)
    except InputError:
        if not (settings.key or settings.holdout):
            raise
        # The version may be older than the columns that these name.
        aside = (*settings.ignore, *settings.key)
        files = open_files(sources, replace(settings, key=(), holdout=False, ignore=aside))
    if files[0].kept is not None:
        files[0].kept = _values(files[0].kept)
    return files


def share_unchanged(trusted: list[File], current: list[File], run: Runner) -> list[File]:
    """Let a shard whose bytes have not changed be one file in both versions, to be read once."""
    if len(current) == len(trusted) == 1 or current[0].settings != trusted[0].settings:
        return trusted
    paths = {file.source.path: file for file in current}
    twins = [(file, paths[file.source.path]) for file in trusted if file.source.path in paths]
    twins = [(old, new) for old, new in twins if old.source.partitions == new.source.partitions]
    equal = run(_same_bytes, [(old.source, new.source) for old, new in twins])
    shared = dict(twin for twin, same in zip(twins, equal, strict=True) if same)
    return [shared.get(file, file) for file in trusted]


def _values(table: Table) -> Table:
    return replace(table, content=b"", layout=None)


def _same_bytes(pair: tuple[Source, Source]) -> bool:
    return pair[0].load() == pair[1].load()
