"""Read a file of any format as a table, write it again with edits, and undo those edits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Protocol, cast

import pyarrow as pa

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.columns import with_test_split
from securelearn_guard.formats.images import ImageLayout, ImageRows, read_folder, with_images
from securelearn_guard.formats.label_file import JoinedLayout, read_joined
from securelearn_guard.formats.labels import refuse_non_classes
from securelearn_guard.formats.limits import refuse_placeholders
from securelearn_guard.formats.paths import DELIMITED, FORMATS, JSON, NPY, module_for
from securelearn_guard.formats.table import Edits, Reading, Table, Undo, rows_leaving_folder
from securelearn_guard.phrases import listed
from securelearn_guard.sources.contents import Files
from securelearn_guard.sources.images import ImageFolder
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
    if source.labels:
        table = read_joined(partial(_read_file, source), partial(_read_labels, source.labels), settings, like)
    elif isinstance(source.load, ImageFolder):
        table = _read_file(source, source.load.settings(settings), None)
    else:
        table = _read_file(source, settings, like)
    with _naming(source.path):
        table = with_test_split(_with_images(table, source, settings, like), settings, source.held_out)
        if not table.features.names:
            columns = list(table.reading.columns)
            left_out = f": {listed(columns)} hold IDs or dates, or are ignored" if columns else ""
            raise NoLabelError(f"there is no feature beside the label{left_out}")
    with _naming((source.labels or source).path):
        if settings.task == "classification":
            is_first = like is None and not table.reading.class_names
            refuse_non_classes(table.labels, table.reading.label, is_first=is_first)
    pa.default_memory_pool().release_unused()
    return table


def image_files(source: Source, settings: Settings) -> Files:
    """The images that a table names, by their paths from the root. None is loaded."""
    rows = read_table(source, settings).features.numbers
    return dict(zip(rows.paths, rows.contents, strict=True)) if isinstance(rows, ImageRows) else {}


def file_edits(table: Table, edits: Edits) -> list[tuple[Table, Edits]]:
    """The files behind a table, each with its share of the edits, for `rewrite`. The labels' file is last."""
    if not isinstance(table.layout, JoinedLayout | ImageLayout):
        return [(table, edits)]
    with _naming(table.path):
        return [file for part in table.layout.file_edits(edits) for file in file_edits(*part)]


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The file with `edits` made, and what `restore` needs to get the input back. See also `file_edits`."""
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


def _read_file(source: Source, settings: Settings, like: Reading | None) -> Table:
    content = source.load()
    with _naming(source.path):
        return replace(_read(source, content, settings, like), path=source.path, content=content)


def _read_labels(source: Source, settings: Settings, like: Reading | None) -> Table:
    if (module := module_for(source.path)) not in (NPY, DELIMITED):
        return _read_file(source, settings, like)
    content = source.load()
    with _naming(source.path):
        refuse_placeholders(content)
        return replace(
            import_module(module).read_labels(content, settings, like), path=source.path, content=content
        )


def _with_images(table: Table, source: Source, settings: Settings, like: Reading | None) -> Table:
    if source.images is None:
        return table
    if isinstance(source.load, ImageFolder):
        return read_folder(table, source.load, source.images, settings)
    return with_images(table, source.images, settings, like)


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
