"""Pack a DataFrame as Parquet and arrays as NPZ, and unpack a sanitized copy in the shape that was given."""

import io
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from securelearn_guard.api.columns import from_cells, to_cells, to_strings
from securelearn_guard.arrays import Array, Ints
from securelearn_guard.errors import InputError
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS
from securelearn_guard.sources.job import Source


class Packed(ABC):
    ending: str
    index: pd.Index
    settings: dict[str, Any]  # how to read `content`, shaped like the policy file

    @property
    @abstractmethod
    def content(self) -> bytes: ...

    @abstractmethod
    def unpack(self, copy: bytes, rows: Ints) -> tuple[Any, Any]:
        """The data and `y`, from a copy that holds these rows of the input."""

    def source(self, name: str) -> Source:
        return Source(name + self.ending, partial(bytes, self.content))


class PackedFrame(Packed):
    ending = ".parquet"

    def __init__(self, frame: pd.DataFrame, y: Any, label: str | None) -> None:
        self._frame, self._y, self.index = frame, y, frame.index
        self._columns = [column for _, column in frame.items()]
        self._names = [str(name) for name in frame.columns]
        labels = {label.lower()} if label else CONVENTIONAL_LABELS
        categories = [
            str(name) for name in frame.select_dtypes("category") if str(name).lower() not in labels
        ]
        self.settings = {"read": {"columns": dict.fromkeys(categories, "category")}}
        if y is not None:
            self._columns.append(_series(y))
            if any(
                column.name == label and column.equals(self._columns[-1]) for column in self._columns[:-1]
            ):
                raise InputError(
                    f'the data still holds its labels, "{label}"; drop that column, or leave out y'
                )
            self._names.append(label or "y")
            while self._names[-1] in self._names[:-1]:
                self._names[-1] += "_"
            self.settings["label"] = self._names[-1]

    @cached_property
    def content(self) -> bytes:
        buffer = io.BytesIO()
        pq.write_table(pa.table(list(map(to_cells, self._columns)), self._names), buffer, compression="none")
        return buffer.getvalue()

    def unpack(self, copy: bytes, rows: Ints) -> tuple[pd.DataFrame, Any]:
        before, after = _parquet(self.content).take(rows), _parquet(copy)
        frame, width = self._frame.take(rows), self._frame.shape[1]
        for position in range(width):
            if not after[position].equals(before[position]):
                cells = after[position].to_pylist()
                frame.isetitem(position, from_cells(cells, self._columns[position], frame.index))
        return frame, None if self._y is None else _labels_like(self._y, after[width].to_pylist(), rows)


class PackedColumns(PackedFrame):
    """A Series, or an array of Python objects, whose columns each have a type of their own."""

    def __init__(self, data: pd.Series | Array, y: Any, label: str | None) -> None:
        super().__init__(pd.DataFrame(data).infer_objects(), y, label)
        self._data = data

    def unpack(self, copy: bytes, rows: Ints) -> tuple[Any, Any]:
        frame, y = super().unpack(copy, rows)
        if isinstance(self._data, pd.Series):
            return frame.iloc[:, 0].rename(self._data.name).astype(self._data.dtype), y
        return frame.to_numpy(object).reshape(-1, *self._data.shape[1:]), y


class PackedArrays(Packed):
    ending = ".npz"

    def __init__(self, features: Any, y: Any) -> None:
        self._features, self._y = features, y
        self._dense = features.toarray() if hasattr(features, "toarray") else np.asarray(features)
        self._is_one_hot = np.ndim(y) == 2 and np.shape(y)[1] > 1
        self.index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(y))
        self.settings = {"label": "y"}

    @cached_property
    def content(self) -> bytes:
        labels = self._y if self._is_one_hot else _as_npz(_series(self._y))
        buffer = io.BytesIO()
        np.savez(buffer, X=self._dense, y=labels)
        return buffer.getvalue()

    def unpack(self, copy: bytes, rows: Ints) -> tuple[Any, Any]:
        with np.load(io.BytesIO(copy)) as arrays:
            features, labels = arrays["X"], arrays["y"]
        if hasattr(self._features, "toarray"):
            features = type(self._features)(features)
        if self._is_one_hot:
            return features, labels
        return features, _labels_like(
            self._y, [None if cell == "" else cell for cell in labels.tolist()], rows
        )


def pack(data: Any, y: Any, label: str | None) -> Packed:
    """`label` names the column that `y` becomes, if it is given."""
    data = _rectangular(data, "the data's rows differ in length; fill the gaps with NaN")
    if y is not None and _rectangular(y, "y is ragged; give one label a row").shape[:1] != data.shape[:1]:
        raise InputError(f"the data has shape {data.shape} and y has {np.shape(y)}; give one label a row")
    if isinstance(data, pd.DataFrame):
        return PackedFrame(data, y, label)
    if y is None or not data.shape:
        raise InputError("give a path, a pandas DataFrame, or an array and its labels as y")
    if isinstance(data, pd.Series) or (getattr(data, "dtype", None) == np.dtype(object) and data.ndim <= 2):
        return PackedColumns(data, y, label)
    return PackedArrays(data, y)


def _rectangular(values: Any, complaint: str) -> Any:
    try:
        array = values if hasattr(values, "shape") else np.asarray(values)
    except ValueError as error:
        raise InputError(complaint) from error
    # NumPy turns the numbers in a list of mixed rows into strings.
    is_mixed = array is not values and array.ndim == 2 and array.dtype.kind == "U"
    return np.asarray(values, object) if is_mixed else array


def _parquet(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read()


def _series(y: Any) -> pd.Series:
    if np.ndim(y) == 1:
        return pd.Series(y)
    if np.shape(y)[1:] != (1,):
        raise InputError(f"y has shape {np.shape(y)}; give one label a row")
    return pd.DataFrame(y).iloc[:, 0]


def _as_npz(labels: pd.Series) -> Array:
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return labels.to_numpy()
    return np.array(to_strings(labels).fill_null("").to_pylist(), str)


def _labels_like(y: Any, cells: list[Any], rows: Ints) -> Any:
    like = _series(y)
    labels = from_cells(cells, like, like.index[rows])
    if isinstance(y, pd.Series | pd.DataFrame):
        return labels if y.ndim == 1 else labels.to_frame()
    values = labels.to_numpy(str if np.asarray(y).dtype.kind == "U" else None)
    return values.reshape(-1, *np.shape(y)[1:])
