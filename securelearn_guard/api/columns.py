"""Convert one column of pandas, Polars or Arrow to Arrow cells, and edited cells back to its own type."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Ints
from securelearn_guard.arrow import joined
from securelearn_guard.formats.parquet_storage import without_views

Column = Any  # a pandas or Polars `Series`, or an Arrow array


def is_polars(value: object, kind: str) -> bool:
    """Whether `value` is of this Polars class. Polars is not a dependency, and is never imported here."""
    return "polars" in sys.modules and isinstance(value, getattr(sys.modules["polars"], kind))


def is_arrow(value: object) -> bool:
    return isinstance(value, pa.Array | pa.ChunkedArray)


def is_categorical(column: Column) -> bool:
    if isinstance(column, pd.Series):
        return isinstance(column.dtype, pd.CategoricalDtype)
    return bool(pa.types.is_dictionary(to_cells(column[:0]).type))


def to_cells(column: Column) -> pa.Array:
    """The column in Arrow. pandas' categories, and its values that have no one Arrow type, are strings."""
    if not isinstance(column, pd.Series):
        try:
            cells = column if is_arrow(column) else column.to_arrow()
        except pa.ArrowInvalid:  # Arrow has no 128-bit integers
            cells = column.cast(str).to_arrow()
        return joined(without_views(pa.table([cells], [""]))[0])
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column, from_pandas=True)
        if not isinstance(cells.type, pa.DictionaryType | pa.ExtensionType):
            return joined(cells)
    return pa.array(list(map(str, column.tolist())), pa.string(), mask=column.isna().to_numpy())


def from_cells(cells: pa.Array, like: Column, rows: Ints) -> Column:
    """`cells` in the type of `like`, the column as it was given. They are its `rows`, once edited."""
    if isinstance(like, pd.Series):
        return _to_pandas(cells, like, like.index[rows])
    if not is_arrow(like):
        return _to_polars(cells, like)
    if pa.types.is_dictionary(like.type) and cells.type != like.type:
        cells = cells.cast(like.type.value_type).dictionary_encode()
    with suppress(pa.ArrowNotImplementedError):  # Arrow casts nothing to a list view
        cells = cells.cast(like.type)
    return pa.chunked_array([cells]) if isinstance(like, pa.ChunkedArray) else cells


def _to_pandas(cells: pa.Array, like: pd.Series, index: pd.Index) -> pd.Series:
    dtype = like.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return pd.Series(cells.to_numpy(zero_copy_only=False), index, name=like.name).astype(dtype)
    values, is_category = cells.to_pylist(), is_categorical(like)
    if any(isinstance(value, str) for value in values):
        given = dtype.categories if is_category else like.dropna().tolist()
        # A class is named without the padding that its cells may have.
        known = {str(value).strip(): value for value in given} | {str(value): value for value in given}
        values = [known.get(value, value) for value in values]
    if is_category:
        # A row that is restored to its trusted version can bring a category back.
        extra = pd.Index(values).dropna().unique().difference(dtype.categories, sort=False)
        dtype = pd.CategoricalDtype([*dtype.categories, *extra], dtype.ordered) if len(extra) else dtype
    return pd.Series(values, index, object, like.name).astype(dtype)


def _to_polars(cells: pa.Array, like: Column) -> Column:
    dtype = like.dtype
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if is_polars(dtype, "Enum"):
        dtype = type(dtype)(
            list(dict.fromkeys([*dtype.categories, *pc.unique(cells).drop_null().to_pylist()]))
        )
    return type(like)(like.name, cells).cast(dtype)
