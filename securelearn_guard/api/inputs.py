"""Data in memory: read it as a table, and apply a repair's edits to a copy of the same type.

Frames are read by the same code as Parquet files and arrays by that of NPZ files, with nothing serialized.
"""

import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse

from securelearn_guard.api.tags import TagLists, as_tag_lists
from securelearn_guard.arrays import Array, Ints
from securelearn_guard.arrow import joined
from securelearn_guard.config.settings import Settings, Task
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats import npz, parquet
from securelearn_guard.formats.io import InMemory
from securelearn_guard.formats.parquet import without_views
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS
from securelearn_guard.formats.table import EditPlan, Reading, SparseRows, Table
from securelearn_guard.sources.job import Source

# One column of pandas, Polars or Arrow to Arrow cells, and edited cells back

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


# Whole frames and arrays


class Input(ABC):
    """Features and labels as the user gave them."""

    index: pd.Index  # the user's name for each row
    settings: dict[str, Any]  # how to read them, shaped like the policy file

    @abstractmethod
    def read(self, settings: Settings, like: Reading | None) -> Table: ...

    @abstractmethod
    def edited(self, table: Table, plan: EditPlan) -> tuple[Any, Any]:
        """The data and `y` with these changes to their table, in the types that were given."""

    def source(self, name: str) -> Source:
        return Source(name, InMemory(self._read))

    def _read(self, settings: Settings, like: Reading | None) -> Table:
        if not len(self.index):
            raise NoRowsError("it has no rows")
        table = self.read(settings, like)
        return replace(table, reading=replace(table.reading, format="memory"))


def as_input(data: Any, y: Any, label: str | None, task: Task = "classification") -> Input:
    """The `Input` for this kind of data. `label` names the column that `y` becomes, if it is given."""
    if is_polars(data, "LazyFrame"):
        raise InputError("a LazyFrame has no rows yet; call its collect() first")
    data = _rectangular(data, "the data's rows differ in length; fill the missing cells with NaN")
    shape = _shape(data)
    if task == "multilabel" and y is not None and (lists := as_tag_lists(y)):
        return Tagged(as_input(data, lists.cells, label), lists)
    if y is not None:
        y = y.toarray() if issparse(y) else y
        y_shape = _shape(_rectangular(y, 'y is ragged; give one label a row, or task="multilabel"'))
        if y_shape[:1] != shape[:1]:
            raise InputError(f"the data has shape {shape} and y has {y_shape}; give one label a row")
    if isinstance(data, pd.DataFrame):
        return PandasFrame(data, y, label)
    if is_polars(data, "DataFrame"):
        return PolarsFrame(data, y, label)
    if isinstance(data, pa.Table):
        return ArrowTable(data, y, label)
    if y is None or not shape:
        raise InputError("give a path, a DataFrame, an Arrow table, or an array and its labels as y")
    if _is_column(data):
        return OneColumn(data, y, label)
    if isinstance(data, np.ndarray) and data.dtype.kind in "OT" and data.ndim <= 2:
        return ObjectArray(data, y, label)
    return Arrays(data, y)


class Tagged(Input):
    """Data of any kind, whose `y` holds sets of tags."""

    def __init__(self, data: Input, lists: TagLists) -> None:
        self._data, self._lists, self.index, self.settings = data, lists, data.index, data.settings

    def read(self, settings: Settings, like: Reading | None) -> Table:
        return self._data.read(settings, like)

    def edited(self, table: Table, plan: EditPlan) -> tuple[Any, Any]:
        data, cells = self._data.edited(table, plan)
        return data, self._lists.restore([it if isinstance(it, str) else None for it in cells], plan.sources)


class Frame(Input):
    """Named columns, each of its own type. `y` becomes one more."""

    def __init__(self, names: list[str], columns: list[Column], y: Any, label: str | None) -> None:
        self._columns, self._y = columns, y
        labels = {label.lower()} if label else CONVENTIONAL_LABELS
        named = list(zip(names, columns, strict=True))
        categories = [name for name, column in named if is_categorical(column) and name.lower() not in labels]
        self.settings = {"read": {"columns": dict.fromkeys(categories, "category")}}
        self._cells = pa.table(list(map(to_cells, columns)), names)
        if y is not None:
            cells = to_cells(_label_column(y))
            if label is not None and names.count(label) == 1 and self._cells[label].chunks == [cells]:
                raise InputError(
                    f'the data still holds its labels, "{label}"; drop that column, or leave out y'
                )
            label = label or "y"
            while label in names:
                label += "_"
            self._cells = pa.table([*self._cells.columns, cells], [*names, label])
            self.settings["label"] = label
        self.index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(self._cells))

    def read(self, settings: Settings, like: Reading | None) -> Table:
        return parquet.read_arrow(self._cells, settings, like)

    def edited(self, table: Table, plan: EditPlan) -> tuple[Any, Any]:
        rows, width = plan.sources, len(self._columns)
        cells = dict(parquet.edited_columns(self._cells, table, plan))
        y = None
        if self._y is not None:
            labels = cells.pop(width) if width in cells else self._cells[width].take(rows).combine_chunks()
            y = _labels_like(self._y, labels, rows)
        columns = {
            position: from_cells(new, self._columns[position], rows) for position, new in cells.items()
        }
        return self._assembled(rows, columns), y

    @abstractmethod
    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        """These rows of the data, with the edited `columns` at their positions."""


class PandasFrame(Frame):
    """A pandas DataFrame, whose index names the rows."""

    def __init__(self, frame: pd.DataFrame, y: Any, label: str | None) -> None:
        super().__init__(list(map(str, frame.columns)), [column for _, column in frame.items()], y, label)
        self._frame, self.index = frame, frame.index

    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        frame = self._frame.take(rows)
        for position, column in columns.items():
            frame.isetitem(position, column)
        return frame


class ObjectArray(PandasFrame):
    """A NumPy array of Python objects, whose columns each have a type of their own."""

    def __init__(self, array: Array, y: Any, label: str | None) -> None:
        super().__init__(pd.DataFrame(array.astype(object)).infer_objects(), y, label)
        self._array = array

    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        cells = super()._assembled(rows, columns).to_numpy(object)
        return cells.reshape(-1, *self._array.shape[1:]).astype(self._array.dtype)


class PolarsFrame(Frame):
    """A Polars DataFrame."""

    def __init__(self, frame: Any, y: Any, label: str | None) -> None:
        super().__init__(frame.columns, frame.get_columns(), y, label)
        self._frame = frame

    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        return self._frame[rows].with_columns(*columns.values())


class ArrowTable(Frame):
    """An Arrow table, whose schema and metadata a copy keeps."""

    def __init__(self, table: pa.Table, y: Any, label: str | None) -> None:
        super().__init__(table.column_names, table.columns, y, label)
        self._schema = table.schema
        self._cells = self._cells.replace_schema_metadata(table.schema.metadata)  # may name the classes

    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        arrays = [
            columns[position] if position in columns else _taken(column, rows)
            for position, column in enumerate(self._columns)
        ]
        fields = [field.with_type(array.type) for field, array in zip(self._schema, arrays, strict=True)]
        return pa.table(arrays, schema=pa.schema(fields, self._schema.metadata))


class OneColumn(Frame):
    """A Series or an Arrow array as the only feature, such as a text."""

    def __init__(self, column: Column, y: Any, label: str | None) -> None:
        super().__init__([str(getattr(column, "name", None) or 0)], [column], y, label)
        if isinstance(column, pd.Series):
            self.index = column.index

    def _assembled(self, rows: Ints, columns: dict[int, Column]) -> Any:
        return columns[0] if columns else _taken(self._columns[0], rows)


class Arrays(Input):
    """An array of rows, images or texts, or a sparse matrix, with its labels."""

    def __init__(self, features: Any, y: Any) -> None:
        self._features, self._y = features, y
        self._is_one_hot = len(_shape(y)) == 2 and _shape(y)[1] > 1
        if issparse(features) and features.ndim != 2:
            raise InputError(f"the sparse data has shape {features.shape}; give it rows and columns")
        self._arrays: dict[str, Any] = {
            "X": SparseRows.of(features) if issparse(features) else _read_only(features),
            "y": _read_only(y) if self._is_one_hot else _label_array(to_cells(_label_column(y))),
        }
        self.index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(_shape(y)[0])
        self.settings = {"label": "y"}

    def read(self, settings: Settings, like: Reading | None) -> Table:
        return npz.read_arrays(self._arrays, settings, like)

    def edited(self, table: Table, plan: EditPlan) -> tuple[Any, Any]:
        rows = plan.sources
        arrays: dict[str, Any] = npz.edited_arrays(self._arrays, table, plan) or {
            name: array.take(rows, axis=0) for name, array in self._arrays.items()
        }
        features, labels = arrays["X"], arrays["y"]
        if issparse(self._features):
            features = type(self._features)(features.matrix)
        if self._is_one_hot:
            return features, labels
        return features, _labels_like(self._y, pa.array(labels, mask=pd.isna(labels) | (labels == "")), rows)


def _is_column(value: object) -> bool:
    return isinstance(value, pd.Series) or is_polars(value, "Series") or is_arrow(value)


def _shape(values: Any) -> tuple[int, ...]:
    return (len(values),) if is_arrow(values) else tuple(np.shape(values))


def _rectangular(values: Any, complaint: str) -> Any:
    """Lists as an array, and anything else as it is."""
    if hasattr(values, "shape") or is_arrow(values):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(complaint) from error
    # NumPy turns the numbers in a list of mixed rows into strings.
    return np.asarray(values, object) if array.ndim == 2 and array.dtype.kind == "U" else array


def _read_only(values: Any) -> Array:
    """A view, so that a check neither copies the user's array nor can change it."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def _taken(column: Column, rows: Ints) -> Column:
    if is_arrow(column):
        return from_cells(to_cells(column).take(rows), column, rows)
    return column.take(rows) if isinstance(column, pd.Series) else column[rows]


def _label_column(y: Any) -> Column:
    shape = _shape(y)
    if len(shape) == 1:
        return y if _is_column(y) else pd.Series(y)
    if shape[1:] != (1,):
        raise InputError(f"y has shape {shape}; give one label a row")
    if is_polars(y, "DataFrame"):
        return y.to_series()
    return y[0] if isinstance(y, pa.Table) else pd.DataFrame(y).iloc[:, 0]


def _label_array(cells: pa.Array) -> Array:
    """Labels as an NPZ file would hold them. A missing one is NaN or an empty string."""
    labels = cells.to_numpy(zero_copy_only=False)
    if labels.dtype.kind in "biuf":
        return labels
    return np.array(["" if label is None else str(label) for label in cells.to_pylist()], str)


def _labels_like(y: Any, cells: pa.Array, rows: Ints) -> Any:
    """Edited labels in the type and shape of `y`. A list comes back as an array."""
    labels = from_cells(cells, _label_column(y), rows)
    if _is_column(y):
        return labels
    if isinstance(y, pd.DataFrame) or is_polars(y, "DataFrame"):
        return labels.to_frame()
    if isinstance(y, pa.Table):
        return pa.table([labels], schema=y.schema)
    values = labels.to_numpy(str if np.asarray(y).dtype.kind == "U" else None)
    return values.reshape(-1, *np.shape(y)[1:])
