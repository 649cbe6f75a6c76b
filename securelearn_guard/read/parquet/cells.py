"""Parquet's column types as columns of plain cells, and edits to them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, joined, to_numpy
from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Ints
from securelearn_guard.read.columns.column import Cells, is_numeric
from securelearn_guard.read.parquet import vectors
from securelearn_guard.read.parquet.nested import is_list, lists_of


def is_plain(type: pa.DataType) -> bool:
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
    if vectors.is_vector(column.type):
        matrix = vectors.to_matrix(joined(column))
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
    if not (is_list(column.type) or vectors.is_vector(column.type)):
        return _with_values(column, rows, values)
    is_valid = to_numpy(column.is_valid())
    held = is_valid[rows]
    if not held.any():
        return column
    rows, positions, values = rows[held], positions[held], values.filter(from_numpy(held))
    if vectors.is_vector(column.type):
        return _with_values(column, *vectors.edited(column, rows, positions, to_numpy(values, np.nan)))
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
        raise InputError(f"a repaired value does not fit its column's type, {type} ({error})") from error
