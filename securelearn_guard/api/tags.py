"""Sets of tags that are given as `y`: a matrix of 0 and 1, or a collection of tags for each row."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from securelearn_guard.arrays import Ints
from securelearn_guard.errors import InputError

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


class TagLists(NamedTuple):
    """`y` as a column of JSON lists, which any data can be given beside."""

    cells: pd.Series
    restore: Callable[[list[str | None], Ints], Any]  # from edited cells and their rows to the type of `y`


def as_tag_lists(y: Any) -> TagLists | None:
    """None if `y` is text, such as "cat|dog", which is read as in a file."""
    index, shape = y.index if isinstance(y, pd.Series | pd.DataFrame) else None, getattr(y, "shape", ())
    if len(shape) == 2 and not (isinstance(y, np.ndarray) and y.dtype.kind in "OUT"):
        return _of_matrix(y, index)
    is_arrow = isinstance(y, pa.Array | pa.ChunkedArray)
    rows = y.to_pylist() if is_arrow else y.to_list() if hasattr(y, "to_list") else list(y)
    sets = [list(row) if isinstance(row, COLLECTIONS) else None for row in rows]
    if not (given := [tags for tags in sets if tags is not None]):
        return None
    if any(tags is None and not pd.isna(row) for tags, row in zip(sets, rows, strict=True)):
        raise InputError("y holds both lists of tags and single values; give every row a list, or None")
    if len({len(tags) for tags in given}) == 1 < len(given[0]) and len(given) == len(sets):
        matrix = np.array(given)
        if matrix.dtype.kind in "biuf" and np.isin(matrix, (0, 1)).all():
            found = _of_matrix(matrix, index)
            return found._replace(restore=lambda cells, at: _like(y, found.restore(cells, at).tolist(), at))
    tags = {str(tag): tag for each in given for tag in each}
    cells = [None if each is None else json.dumps(list(map(str, each))) for each in sets]

    def restore(edited: list[str | None], sources: Ints) -> Any:
        def row(cell: str | None, source: int) -> Any:
            if cell is None or cell == cells[source]:
                return rows[source]
            kind = type(rows[source]) if isinstance(rows[source], set | frozenset | tuple) else list
            return kind(tags.get(tag, tag) for tag in json.loads(cell))

        return _like(y, list(map(row, edited, sources.tolist(), strict=False)), sources)

    return TagLists(pd.Series(cells, index, object), restore)


def _like(y: Any, values: list[Any], rows: Ints) -> Any:
    if isinstance(y, pd.Series):
        return pd.Series(values, y.index[rows], object, y.name)
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return pa.array(values, y.type)
    if isinstance(y, np.ndarray):
        return np.fromiter(values, object, len(values))
    return type(y)(y.name, values, y.dtype) if hasattr(y, "dtype") else values  # a Polars Series, or a list


def _of_matrix(y: Any, index: pd.Index | None) -> TagLists:
    """The tags are the names of a frame's columns, or else their positions."""
    matrix = y.toarray() if issparse(y) else np.asarray(y)
    columns = getattr(y, "column_names", None) or getattr(y, "columns", range(matrix.shape[1]))
    names = np.array(list(map(str, columns)))
    if pd.isna(matrix).any() or not ((matrix == 0) | (matrix == 1)).all():
        raise InputError("y must be a matrix of 0 and 1, with a column for each tag")

    def restore(edited: list[str | None], rows: Ints) -> Any:
        sets = [json.loads(cell or "[]") for cell in edited]
        if unknown := {tag for tags in sets for tag in tags} - set(names.tolist()):
            raise InputError(f"y has no column for the tag {min(unknown)!r}")
        held = np.array([np.isin(names, tags) for tags in sets]).astype(matrix.dtype)
        if isinstance(y, pd.DataFrame):
            return pd.DataFrame(held, y.index[rows], y.columns).astype(y.dtypes)
        if isinstance(y, pa.Table):
            return pa.table(list(held.T), y.column_names).cast(y.schema)
        if hasattr(y, "schema"):  # Polars
            return type(y)(held, y.schema, orient="row")
        return type(y)(held) if issparse(y) else held

    return TagLists(
        pd.Series([json.dumps(names[row == 1].tolist()) for row in matrix], index, object), restore
    )
