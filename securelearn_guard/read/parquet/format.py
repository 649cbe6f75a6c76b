"""Read, rewrite and restore Parquet files."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, with_gaps
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import NoLabelError, NoRowsError
from securelearn_guard.model.arrays import Ints
from securelearn_guard.model.job import Partitions
from securelearn_guard.model.table import Edits, Reading, Table, Undo
from securelearn_guard.phrases import listed, quoted
from securelearn_guard.read import limits
from securelearn_guard.read.changes import Changes, original_order, plan, row_undo
from securelearn_guard.read.columns.column import Cells, is_numeric
from securelearn_guard.read.columns.sheet import Sheet, to_table, unique_names
from securelearn_guard.read.labels import ONE_LABEL_A_ROW, label_column
from securelearn_guard.read.parquet.cells import (
    elements,
    is_plain,
    plain_cells,
    with_cells,
    without_added_categories,
)
from securelearn_guard.read.parquet.class_names import class_names, coded, named
from securelearn_guard.read.parquet.storage import explaining_errors, load, load_exact, save

Places = dict[str, tuple[int, int]]  # a column of the table -> the file's column, and a position in its lists


@explaining_errors("read")
def read(content: bytes, settings: Settings, like: Reading | None, partitions: Partitions = ()) -> Table:
    stored = load(content)
    if stored.num_rows == 0:
        raise NoRowsError("the file has no rows")
    own_columns, stored = stored.num_columns, _with_partitions(stored, partitions)
    from_folders = tuple(stored.column_names[own_columns:])
    names = unique_names(stored.column_names)
    label = label_column(names, settings.label, like, lambda: _sample(stored))
    label_field = stored.field(names.index(label))
    if not is_plain(label_type := label_field.type):
        raise NoLabelError(f"the label {quoted(label)} holds {label_type}; {ONE_LABEL_A_ROW}")
    cells, places, unread = _flattened(stored, names, settings)
    unchecked = [name for name in unread if name not in settings.ignore]
    notes = (f"{listed(unchecked)} cannot be checked: only numbers, strings and lists of one length can",)
    settings = replace(settings, ignore=tuple(name for name in settings.ignore if name not in unread))
    sheet = Sheet("parquet", cells, label, notes=notes if unchecked else ())
    table = replace(to_table(sheet, settings, like), layout=places, from_folders=from_folders)
    classes = class_names(stored.schema, label_field.name)
    if like and (is_numeric(label_type) or label in from_folders):
        # A version that was saved without the names, as pandas does, still has the same codes.
        classes = classes or like.class_names
    if not classes or not matches(table.labels.values, r"-?\d+").all():
        return table
    reading = replace(table.reading, class_names=classes)
    return replace(table, labels=named(table.labels, classes), reading=reading)


@explaining_errors("rewrite")
def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    assert isinstance(table.layout, dict)
    stored, changes = load_exact(table.content), plan(table, edits)
    copy = stored.take(from_numpy(changes.sources))
    for column, cells in _new_cells(table, changes, table.layout).items():
        rows, positions, values = zip(*cells, strict=True)
        edited = with_cells(
            joined(copy.column(column)),
            np.concatenate(rows),
            np.concatenate(positions),
            pa.concat_arrays(values),
        )
        copy = copy.set_column(column, copy.field(column), edited)
    saved = save(stored.take(from_numpy(changes.touched)), table.content)
    undo = row_undo(len(table), changes.sources[: changes.kept], changes.touched)
    return save(copy, table.content), undo | {"parquet": base64.b64encode(saved).decode()}


@explaining_errors("rewrite")
def restore(copy: bytes, undo: Undo) -> bytes:
    saved = base64.b64decode(undo["parquet"])
    original = load_exact(saved, copy).take(from_numpy(original_order(undo)))
    for position, (field, old) in enumerate(zip(original.schema, load_exact(saved).columns, strict=True)):
        if pa.types.is_dictionary(field.type):
            column = without_added_categories(joined(original.column(position)), joined(old).dictionary)
            original = original.set_column(position, field, column)
    return save(original, copy)


@explaining_errors("read")
def standalone(content: bytes, partitions: Partitions) -> bytes:
    """The file with its partitions as columns, in Arrow's own types. Good to edit and read, not to keep."""
    sink = pa.BufferOutputStream()
    pq.write_table(_with_partitions(load(content), partitions), sink)
    return sink.getvalue().to_pybytes()


def _with_partitions(stored: pa.Table, partitions: Partitions) -> pa.Table:
    """A column of the file's own comes before a folder of the same name."""
    for name, value in partitions:
        if name not in unique_names(stored.column_names):
            codes = from_numpy(np.zeros(len(stored), np.int32))
            cells = pa.DictionaryArray.from_arrays(codes, from_strings([value or ""]))
            stored = stored.append_column(name, cells)
    return stored


def _flattened(
    stored: pa.Table, names: Sequence[str], settings: Settings
) -> tuple[dict[str, Cells], Places, list[str]]:
    """The plain columns, where each came from, and the names of the columns that have no plain cells."""
    cells, places, unread = {}, {}, []
    for column, (name, values) in enumerate(zip(names, stored.columns, strict=True)):
        if is_plain(values.type):
            cells[name], places[name] = plain_cells(values), (column, 0)
        elif name not in settings.ignore and (parts := elements(values)):
            for position, part in enumerate(parts):
                part_name = f"{name}[{position:0{len(str(len(parts) - 1))}}]"
                cells[part_name], places[part_name] = part, (column, position)
        else:
            unread.append(name)
    limits.COLUMNS.check(len(cells))
    return cells, places, unread


def _sample(stored: pa.Table) -> list[tuple[str, ...]]:
    rows = stored.take(from_numpy(np.arange(0, stored.num_rows, stored.num_rows // 200 + 1)))
    columns = [
        plain_cells(column).cast(pa.string()).to_pylist() if is_plain(column.type) else [""] * len(column)
        for column in rows
    ]
    return list(zip(*columns, strict=True))


def _new_cells(
    table: Table, changes: Changes, places: Places
) -> dict[int, list[tuple[Ints, Ints, pa.Array]]]:
    """For each of the file's columns that changes: runs of rows, positions in their lists, and values."""
    cells = defaultdict(list)
    for name, rows, values in _changed_columns(table, changes):
        if name in table.from_folders:
            continue
        column, position = places[name]
        cells[column].append((rows, np.full(len(rows), position), values))
    return cells


def _changed_columns(table: Table, changes: Changes) -> Iterator[tuple[str, Ints, pa.Array]]:
    for name, words in changes.words.items():
        values = list(words.values())
        if name == table.reading.label and table.reading.class_names and name not in table.from_folders:
            values = coded(values, table.reading.class_names)
        gaps = np.array([value is None for value in values])
        yield name, np.array(list(words)), with_gaps(from_strings(value or "" for value in values), gaps)
    for column, rows, numbers in changes.number_cells():
        yield table.features.number_names[column], rows, from_numpy(numbers, np.isnan(numbers))
