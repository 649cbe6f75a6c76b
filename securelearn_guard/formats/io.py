"""Read a file of any format as a table, write it again with edits, and undo those edits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Protocol, cast

import pyarrow as pa

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.columns import with_test_split
from securelearn_guard.formats.labels import refuse_non_classes
from securelearn_guard.formats.limits import refuse_placeholders
from securelearn_guard.formats.paths import DELIMITED, FORMATS, JSON, module_for
from securelearn_guard.formats.table import Edits, Reading, Table, Undo, rows_leaving_folder
from securelearn_guard.phrases import listed
from securelearn_guard.sources.job import Source


class Format(Protocol):
    """What a format's module provides. Its errors leave out the path."""

    def read(self, content: bytes, settings: Settings, like: Reading | None) -> Table: ...

    def rewrite(self, table: Table, edits: Edits) -> tuple[bytes, Undo]: ...

    def restore(self, copy: bytes, undo: Undo) -> bytes: ...


@dataclass(frozen=True)
class InMemory:
    """The `Source.load` of data that is not a file. It has no bytes, and builds its table directly."""

    read: Callable[[Settings, Reading | None], Table]

    def __call__(self) -> bytes:
        return b""


def read_table(source: Source, settings: Settings, like: Reading | None = None) -> Table:
    """`like` is how the trusted version or the first shard was read: shared columns keep its kinds."""
    content = source.load()
    with _naming(source.path):
        table = with_test_split(_read(source, content, settings, like), settings, source.held_out)
        if table.reading.target == "classes":
            is_first = like is None and not table.reading.class_names
            refuse_non_classes(table.labels, table.reading.label, is_first=is_first)
    pa.default_memory_pool().release_unused()
    return replace(table, path=source.path, content=content)


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The file with `edits` made, and what `restore` needs to get the input back."""
    if not (len(edits.drop) or edits.labels or edits.numbers or edits.strings or len(edits.copy_from)):
        return table.content, {}
    with _naming(table.path):
        if len(rows_leaving_folder(table, edits)):
            raise InputError(f"{listed(table.from_folders)} is in the folder's name, and cannot be edited")
        return _format(table.path).rewrite(table, edits)


def restore(path: str, copy: bytes, undo: Undo) -> bytes:
    """The input of `rewrite`: byte for byte if it is plain text, and value for value if it is packed."""
    with _naming(path):
        return _format(path).restore(copy, undo) if undo else copy


def scratch_copy(source: Source) -> Source:
    """The same table in a file that takes any edit and needs no folder, for experiments in memory."""
    if module_for(source.path) != FORMATS[".parquet"]:
        return source
    from securelearn_guard.formats.parquet import standalone

    content = source.load()
    with _naming(source.path):
        refuse_placeholders(content)
        return replace(source, load=partial(bytes, standalone(content, source.partitions)), partitions=())


def _read(source: Source, content: bytes, settings: Settings, like: Reading | None) -> Table:
    if isinstance(source.load, InMemory):
        return source.load.read(settings, like)
    limits.FILE_BYTES.check(len(content))
    # Spark writes an empty part of text as an empty file. In a packed format, that is a failed write.
    if not content and module_for(source.path) in (DELIMITED, JSON):
        raise NoRowsError("the file is empty")
    refuse_placeholders(content)
    if not source.partitions:
        return _format(source.path).read(content, settings, like)
    from securelearn_guard.formats.parquet import read

    return read(content, settings, like, source.partitions)


def _format(path: str) -> Format:
    return cast(Format, import_module(module_for(path)))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to read it; split it into shards") from error
