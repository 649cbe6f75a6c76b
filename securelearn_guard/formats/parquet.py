"""Read, rewrite and restore Parquet files, with Hugging Face's class names and Spark's vectors."""

from __future__ import annotations

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy, with_missing
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import Cells, to_dict_column
from securelearn_guard.formats.columns import RawTable, is_numeric, to_table, unique_names
from securelearn_guard.formats.edits import EditPlan, original_order, plan_edits, row_undo
from securelearn_guard.formats.labels import ONE_LABEL_A_ROW, label_column, sample_step
from securelearn_guard.formats.parquet_storage import (
    explaining_errors,
    is_list,
    lists_of,
    load,
    load_exact,
    save,
)
from securelearn_guard.formats.table import DictColumn, Edits, Reading, Table, Undo, normalize_label
from securelearn_guard.phrases import listed, quoted
from securelearn_guard.sources.job import Partitions


def is_plain(type: pa.DataType) -> bool:
    """Whether a column of this type has one number, string or date in each cell."""
    if pa.types.is_dictionary(type):
        return is_plain(type.value_type)
    words = (pa.string(), pa.large_string(), pa.bool_(), pa.null())
    return type in words or is_numeric(type) or pa.types.is_temporal(type)


def plain_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A plain column, made safe to compute with."""
    if pa.types.is_floating(column.type):
        # NumPy warns of every sum with a signalling NaN.
        is_nan = pc.is_nan(column.cast(pa.float32()) if column.type == pa.float16() else column)
        if pc.any(is_nan).as_py():
            return joined(column).take(from_numpy(np.arange(len(column)), to_numpy(is_nan)))
    if pa.types.is_timestamp(column.type) and column.type.tz:
        try:
            column.drop_null().slice(0, 1).cast(pa.string())
        except pa.ArrowInvalid:  # a zone that this machine or this pyarrow does not know: spell it in UTC
            return column.cast(pa.timestamp(column.type.unit))
    return column


def elements(column: pa.ChunkedArray) -> list[Cells]:
    """A column for each position in vectors of one length, such as embeddings. Otherwise none."""
    if is_vector(column.type):
        matrix = to_matrix(joined(column))
        return [] if matrix is None else list(matrix.T)
    if not (is_list(column.type) and is_numeric(column.type.value_type)):
        return []
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(lengths) != 1:
        return []
    values, is_valid = plain_cells(joined(pc.list_flatten(column))), to_numpy(column.is_valid())
    starts = from_numpy((np.cumsum(is_valid) - 1) * lengths[0], ~is_valid)
    return [values.slice(position).take(starts) for position in range(lengths[0])]


def with_cells(column: pa.Array, rows: Ints, positions: Ints, values: pa.Array) -> pa.Array:
    """`column` with `values` in these rows and, if it holds lists, at these positions. Its type stays."""
    if not (is_list(column.type) or is_vector(column.type)):
        return _with_values(column, rows, values)
    is_valid = to_numpy(column.is_valid())
    held = is_valid[rows]
    if not held.any():
        return column
    rows, positions, values = rows[held], positions[held], values.filter(from_numpy(held))
    if is_vector(column.type):
        return _with_values(column, *edited(column, rows, positions, to_numpy(values, np.nan)))
    lengths = to_numpy(pc.list_value_length(column))
    flat = _with_values(column.flatten(), (np.cumsum(lengths) - lengths)[rows] + positions, values)
    return lists_of(flat, lengths, ~is_valid).cast(column.type)


def without_added_categories(column: pa.DictionaryArray, categories: pa.Array) -> pa.DictionaryArray:
    """`column` with its former `categories`, if no row needs another. An edit may have added some."""
    codes = pc.index_in(column.dictionary, categories).take(column.indices)
    if len(categories) == 0 or codes.null_count > column.null_count:
        return column
    codes = codes.cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=column.type.ordered)


def _with_values(column: pa.Array, rows: Ints, values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        values = _as(values, column.type.value_type)
        known = pc.unique(pa.concat_arrays([column.dictionary, values.drop_null()]))
        codes = _with_values(column.indices, rows, pc.index_in(values, known))
        return pa.DictionaryArray.from_arrays(codes, known, ordered=column.type.ordered)
    order = np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, _as(values, column.type)]).take(from_numpy(order))


def _as(values: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_floating(values.type) and pa.types.is_integer(type):
        values = pc.round(values)
    try:
        return values.cast(type, safe=not pa.types.is_decimal(type))
    except pa.ArrowException as error:
        raise InputError(f"a repaired value does not fit its column's type, {type}") from error


_UNLABELLED = "-1"
_UNNAMED = " (no name)"


def class_names(schema: pa.Schema, column: str) -> tuple[str, ...]:
    """The name of each code, or none. A name that is empty or stands for two codes gets the code added."""
    try:
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        names = [str(name).strip() for name in feature["names"]] if feature["_type"] == "ClassLabel" else []
    except (LookupError, TypeError, ValueError, RecursionError):
        return ()
    uses = Counter(map(normalize_label, names))
    return tuple(
        name if name and uses[normalize_label(name)] == 1 else f"{name} ({code})".strip()
        for code, name in enumerate(names)
    )


def named(codes: DictColumn, names: Sequence[str]) -> DictColumn:
    """Labels as their names. -1 is no label."""
    known = {_UNLABELLED: ""} | {str(code): name for code, name in enumerate(names)}
    spellings = from_strings([*(known.get(code, code + _UNNAMED) for code in codes.values.to_pylist()), ""])
    positions = np.where(codes.codes < 0, len(codes.values), codes.codes)
    return to_dict_column(pa.DictionaryArray.from_arrays(from_numpy(positions), spellings))


def coded(labels: Sequence[str | None], names: Sequence[str]) -> list[str | None]:
    """The codes that `named` reads as these labels."""
    known = {"": _UNLABELLED} | {normalize_label(name): str(code) for code, name in enumerate(names)}

    def code_of(label: str) -> str:
        if normalize_label(label) not in known and not label.endswith(_UNNAMED):
            raise InputError(f"the repaired label {quoted(label)} is not among the file's class names")
        return known.get(normalize_label(label), label.removesuffix(_UNNAMED))

    return [code_of(label or "") for label in labels]


_SPARSE = 0  # the `type` of a sparse row; that of a dense one is 1


def is_vector(type: pa.DataType) -> bool:
    """Whether this is the struct in which Spark ML stores a vector."""
    if not pa.types.is_struct(type) or [field.name for field in type] != [
        "type",
        "size",
        "indices",
        "values",
    ]:
        return False
    kind, size, indices, values = (field.type for field in type)
    if not (is_list(indices) and is_list(values) and pa.types.is_floating(values.value_type)):
        return False
    return all(map(pa.types.is_integer, (kind, size, indices.value_type)))


def to_matrix(vectors: pa.Array) -> Floats | None:
    """A row for each vector, with NaN for a null one. None unless they are well formed and of one size."""
    _, size, indices, values = vectors.flatten()
    is_valid, is_sparse = to_numpy(vectors.is_valid()), _are_sparse(vectors)
    lengths = to_numpy(pc.list_value_length(values))
    widths = np.unique(np.where(is_sparse, to_numpy(size), lengths)[is_valid])
    if len(widths) != 1 or widths[0] <= 0:
        return None
    width, indices = int(widths[0]), indices.filter(from_numpy(is_sparse))
    limits.COLUMNS.check(width, " in a vector")
    limits.UNPACKED_BYTES.check(8 * width * len(vectors), " as a dense matrix")
    positions = to_numpy(indices.flatten(), -1)
    are_paired = np.array_equal(to_numpy(pc.list_value_length(indices)), lengths[is_sparse])
    if not are_paired or ((positions < 0) | (positions >= width)).any():
        return None
    numbers = to_numpy(values.flatten().cast(pa.float64()), np.nan)
    numbers, of_sparse = np.where(np.isnan(numbers), np.nan, numbers), np.repeat(is_sparse, lengths)
    matrix = np.zeros((len(vectors), width))
    matrix[~is_valid] = np.nan
    matrix[is_valid & ~is_sparse] = numbers[~of_sparse].reshape(-1, width)
    matrix[np.repeat(np.flatnonzero(is_sparse), lengths[is_sparse]), positions] = numbers[of_sparse]
    return matrix


def edited(vectors: pa.Array, rows: Ints, positions: Ints, numbers: Floats) -> tuple[Ints, pa.Array]:
    """The rows that change, and their vectors with `numbers` at these positions. A sparse one stays so."""
    changed, local = np.unique(rows, return_inverse=True)
    old = vectors.take(from_numpy(changed))
    matrix, is_sparse = to_matrix(old), _are_sparse(old)
    assert matrix is not None
    matrix[local, positions] = numbers
    is_stored = (matrix != 0) | ~is_sparse[:, None]
    lengths = is_stored.sum(axis=1)
    kind, size, indices, values = old.flatten()
    new_indices = lists_of(from_numpy(np.nonzero(is_stored[is_sparse])[1]), lengths * is_sparse, ~is_sparse)
    new_values = lists_of(from_numpy(matrix[is_stored]), lengths, np.zeros(len(old), bool))
    parts = [kind, size, new_indices.cast(indices.type), new_values.cast(values.type)]
    return changed, pa.StructArray.from_arrays(parts, fields=list(vectors.type))


def _are_sparse(vectors: pa.Array) -> Mask:
    return to_numpy(vectors.flatten()[0], 1) == _SPARSE


Places = dict[str, tuple[int, int]]  # a column of the table -> the file's column, and a position in its lists


@explaining_errors("read")
def read(content: bytes, settings: Settings, like: Reading | None, partitions: Partitions = ()) -> Table:
    """Read a file as a table. See `Format` in io.py."""
    return read_arrow(load(content), settings, like, partitions)


def read_arrow(
    stored: pa.Table, settings: Settings, like: Reading | None, partitions: Partitions = ()
) -> Table:
    """An Arrow table, from a file or from memory, as a table to check."""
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
    raw = RawTable("parquet", cells, label, notes=notes if unchecked else ())
    table = replace(to_table(raw, settings, like), layout=places, from_folders=from_folders)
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
    """The file with the edits made, and the record that undoes them."""
    stored, plan = load_exact(table.content), plan_edits(table, edits)
    copy = stored.take(from_numpy(plan.sources))
    for column, edited in edited_columns(stored, table, plan):
        copy = copy.set_column(column, copy.field(column), edited)
    saved = save(stored.take(from_numpy(plan.touched)), table.content)
    undo = row_undo(len(table), plan.sources[: plan.kept], plan.touched)
    return save(copy, table.content), undo | {"parquet": base64.b64encode(saved).decode()}


def edited_columns(stored: pa.Table, table: Table, plan: EditPlan) -> Iterator[tuple[int, pa.Array]]:
    """The position of each column of `stored` in which a cell changes, and that column of the copy."""
    assert isinstance(table.layout, dict)
    for column, cells in _new_cells(table, plan, table.layout).items():
        rows, positions, values = zip(*cells, strict=True)
        taken = joined(stored.column(column).take(from_numpy(plan.sources)))
        yield (
            column,
            with_cells(taken, np.concatenate(rows), np.concatenate(positions), pa.concat_arrays(values)),
        )


@explaining_errors("rewrite")
def restore(copy: bytes, undo: Undo) -> bytes:
    """The input of `rewrite`, value for value."""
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
    rows = stored.take(from_numpy(np.arange(0, stored.num_rows, sample_step(*stored.shape))))
    columns = [
        plain_cells(column).cast(pa.string()).to_pylist() if is_plain(column.type) else [""] * len(column)
        for column in rows
    ]
    return list(zip(*columns, strict=True))


def _new_cells(table: Table, plan: EditPlan, places: Places) -> dict[int, list[tuple[Ints, Ints, pa.Array]]]:
    """For each of the file's columns that changes: runs of rows, positions in their lists, and values."""
    cells = defaultdict(list)
    for name, rows, values in _changed_columns(table, plan):
        if name in table.from_folders:
            continue
        column, position = places[name]
        cells[column].append((rows, np.full(len(rows), position), values))
    return cells


def _changed_columns(table: Table, plan: EditPlan) -> Iterator[tuple[str, Ints, pa.Array]]:
    for name, cells in plan.strings.items():
        values = list(cells.values())
        if name == table.reading.label and table.reading.class_names and name not in table.from_folders:
            values = coded(values, table.reading.class_names)
        missing = np.array([value is None for value in values])
        yield (
            name,
            np.array(list(cells)),
            with_missing(from_strings(value or "" for value in values), missing),
        )
    for column, rows, numbers in plan.number_cells():
        yield table.features.number_names[column], rows, from_numpy(numbers, np.isnan(numbers))
