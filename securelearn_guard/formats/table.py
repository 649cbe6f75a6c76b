"""A file's rows once read, whatever its format, and the edits that a repair makes to them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.lib.mixins import NDArrayOperatorsMixin

from securelearn_guard.arrays import Array, Hashes, Ints, Mask
from securelearn_guard.config.settings import ColumnKind
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits

ARRAY_NAME = "X"  # what an array of features is called among the columns, whatever the file calls it

Undo = dict[str, Any]  # JSON values: what it takes to rebuild a file from its rewritten copy

# What a column is for. An "id" tells rows apart, as dates and ignored columns do, and is no feature.
ColumnRole = Literal["feature", "id", "split", "embedding", "image"]


class LabelStyle(Protocol):
    """How a file writes a label that is a number or a set of tags."""

    def canonical(self, label: str) -> str:
        """The spelling that a `Table` would give it. Refuses what is no such label."""

    def cells(self, label: str) -> dict[str, str | None]:
        """What to write in each of the label's columns."""


@dataclass(frozen=True, eq=False)
class DictColumn:
    """A column of strings, without their padding."""

    codes: Ints  # a position in `values` for each row; -1 is missing
    values: pa.Array  # distinct strings, in no particular order; some may be unused

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that a model would learn from."""

    numbers: (
        Array  # rows x columns; float64 with NaN if missing, or an array's own dtype; images are flattened
    )
    # A large sparse matrix is a `SparseRows` instead, so take a bounded number of rows at a time.
    number_names: tuple[str, ...]
    categories: Mapping[str, DictColumn] = field(default_factory=dict)
    texts: Mapping[str, DictColumn] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None  # set if the numbers are pixels, which are then in image order
    embedding_names: frozenset[str] = frozenset()  # numbers that are positions in an embedding or other array
    # If the pixels are files scaled down, a choice of its rows is an array of `images.ImageFile`.
    image_files: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_embedding(self) -> bool:
        """Whether all the numbers are positions in an embedding or other array that is not an image."""
        return bool(self.embedding_names) and self.embedding_names.issuperset(self.number_names)

    @property
    def strings(self) -> dict[str, DictColumn]:
        """The categories and the texts."""
        return {**self.categories, **self.texts}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.number_names, *self.strings)

    def image_files_of(self, rows: Ints | slice) -> Array | None:
        return None if self.image_files is None else self.image_files[rows]

    def take(self, rows: Ints | slice) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            image_files=self.image_files_of(rows),
            categories={name: strings.take(rows) for name, strings in self.categories.items()},
            texts={name: strings.take(rows) for name, strings in self.texts.items()},
        )


@dataclass(frozen=True)
class Reading:
    """How a file was read, for the report."""

    format: str
    label: str
    columns: Mapping[str, ColumnKind]  # all but the label, in file order; an array is one entry
    details: Mapping[str, str] = field(default_factory=dict)  # such as encoding, delimiter, header
    notes: tuple[str, ...] = ()  # what the user should know, such as words in a column of numbers
    class_names: tuple[str, ...] = ()  # if the file stores labels as positions in this list
    roles: Mapping[str, ColumnRole] = field(default_factory=dict)  # of each of `columns`
    label_style: LabelStyle | None = None  # None for classes
    unread: Mapping[str, int] = field(default_factory=dict)  # other arrays shaped like the features -> rows
    metadata: tuple[str, ...] = ()  # other arrays with one value for each row, which the policy could name


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of one file, or of one object in memory."""

    path: str
    features: Features
    labels: DictColumn  # classes are spelt as in the file; numbers and tags as `targets.py` says
    others: Mapping[
        str, DictColumn
    ]  # IDs, keys, dates and ignored columns: they identify rows but are no features
    holdout: Mask  # checked, but never altered or copied from
    lines: Ints | None  # each row's first line, from 1; None if the format has no lines
    arrays: tuple[tuple[str, int], ...]  # each label array's name and length, if the file has several
    reading: Reading
    content: bytes = field(default=b"", repr=False)  # the file; only `rewrite` needs it
    layout: object = None  # what the format needs to write the file again; private to its module
    from_folders: tuple[str, ...] = ()  # columns that `name=value` folders give, and so no edit can change
    image_column: str | None = None  # the one of `others` whose cells are the paths of its features
    takes_copies: bool = True  # whether rows can be appended: not if each needs a key or an image of its own

    def __len__(self) -> int:
        return len(self.features)

    def position(self, row: int) -> str:
        """A row's line, or its number if the format has no lines."""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


@dataclass(frozen=True, eq=False)
class Edits:
    """What repair does to one table. Everything else in the file stays as it is."""

    drop: Ints
    labels: Mapping[int, str]  # row -> new label
    numbers: Mapping[int, Array]  # row -> the trusted row's `Features.numbers`, to undo a bad edit
    strings: Mapping[int, Mapping[str, str | None]]  # row -> the trusted row's categories and texts, likewise
    copy_from: Ints  # FORT rows: copies of these rows, as edited, are appended
    copy_numbers: Array  # with these numbers in place of their own


def normalize_label(label: str) -> str:
    """What is left of a label once case, spacing, the encoding of accents and `1.0` for `1` are set aside."""
    label = " ".join(re.sub("[\u00ad\u200b\u2060\ufeff]", "", label).split())  # those four are invisible
    return unicodedata.normalize("NFC", re.sub(r"^([-+]?\d+)\.0+$", r"\1", label).casefold())


# A sparse matrix as a table's numbers, made dense only a bounded part at a time

MAX_DENSE_CELLS = 2**24  # a matrix this small is one bounded part, and quicker to use as an array


@dataclass(frozen=True, eq=False)
class SparseRows(NDArrayOperatorsMixin):
    """Stands in for a two-dimensional array.

    A choice of rows, or one column, is a dense array. A choice of columns with all their rows stays sparse.
    Any other use makes the whole matrix dense, and is refused if that is past the limit on size.
    """

    matrix: Any  # a `scipy.sparse.csr_array` with sorted indices and no duplicates
    ndim = 2

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From a SciPy matrix of any format, which is not changed."""
        from scipy.sparse import csr_array

        rows = csr_array(matrix)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return cls(rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def size(self) -> int:
        return int(self.shape[0]) * int(self.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(rows, int | np.integer):
            return self[[rows]][0, columns]
        if not _is_everything(rows):
            return np.asarray(type(self)(self.matrix[rows]))[:, columns]
        if isinstance(columns, int | np.integer):
            return self.matrix[:, [columns]].toarray()[:, 0]
        return self if _is_everything(columns) else self.of(self.matrix[:, columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        limits.UNPACKED_BYTES.check(self.size * self.dtype.itemsize, " as a dense matrix")
        return np.asarray(self.matrix.toarray(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        return type(self)(self.matrix.astype(dtype, copy=copy))

    def take(self, positions: Ints, axis: int) -> Self:
        """These rows or columns, still sparse."""
        return self.of(self.matrix[:, positions] if axis else self.matrix[positions])

    def row_hashes(self, hash_cells: Callable[[Array, Ints], Hashes]) -> Hashes:
        """Each row's sum of `hash_cells(values, columns)` over all its cells, from the stored ones alone."""
        matrix, width = self.matrix, self.shape[1]
        of_zeros = hash_cells(np.zeros(width, self.dtype), np.arange(width))
        sums = np.zeros(matrix.nnz + 1, np.uint64)
        np.cumsum(hash_cells(matrix.data, matrix.indices) - of_zeros[matrix.indices], out=sums[1:])
        return np.diff(sums[matrix.indptr]) + of_zeros.sum()

    def stacked(self, below: SparseRows) -> Self:
        """With more rows at the end."""
        from scipy.sparse import vstack

        return self.of(vstack([self.matrix, below.matrix], format="csr"))

    def with_cells(self, rows: Ints, columns: Ints, values: Array) -> Self:
        """A copy with these values. A cell that becomes 0 loses its entry, and no other entry changes."""
        old = self.matrix.tocoo()
        width, is_new = np.int64(self.shape[1]), values != 0
        stays = ~np.isin(old.row * width + old.col, rows * width + columns)
        data, *coordinates = (
            np.append(before[stays], after[is_new].astype(before.dtype))
            for before, after in ((old.data, values), (old.row, rows), (old.col, columns))
        )
        return self.of(type(old)((data, tuple(coordinates)), self.shape))


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


# `Edits` as a format needs them: which cells get new values, and how rows move


@dataclass(frozen=True)
class EditPlan:
    """The rows and new cells of a repaired copy. It has the input's rows `sources`, in that order."""

    sources: Ints
    kept: int  # the rows after these are appended copies
    touched: Ints  # the input's rows that were dropped or edited
    number_rows: Ints
    numbers: Array  # the numbers of `number_rows`
    moved: Array  # which of those differ from the source's
    strings: dict[str, dict[int, str | None]]  # column, the label's included -> row -> new value

    def number_cells(self) -> Iterator[tuple[int, Ints, Array]]:
        """For each column of numbers that changes: its position, the rows, and their new values."""
        for column in np.flatnonzero(self.moved.any(axis=0)).tolist():
            moved = self.moved[:, column]
            yield column, self.number_rows[moved], self.numbers[moved, column]


def plan_edits(table: Table, edits: Edits) -> EditPlan:
    """Turn edits of the input's rows into the rows and cells of the copy."""
    kept = np.setdiff1d(np.arange(len(table)), edits.drop)
    sources = np.append(kept, edits.copy_from).astype(np.int64)
    edited = np.array(sorted({*edits.labels, *edits.numbers, *edits.strings}), np.int64)

    restored = np.flatnonzero(np.isin(kept, list(edits.numbers)))
    number_rows = np.append(restored, np.arange(len(kept), len(sources)))
    old = table.features.numbers[sources[number_rows]]
    blocks = [edits.numbers[row][None] for row in kept[restored].tolist()]
    numbers = np.concatenate([old[:0], *blocks, *([edits.copy_numbers] if len(edits.copy_from) else [])])
    moved = (numbers != old) & ((numbers == numbers) | (old == old))

    columns = table.features.strings
    strings: dict[str, dict[int, str | None]] = defaultdict(dict)
    places = np.flatnonzero(np.isin(sources, edited))
    for place, row in zip(places.tolist(), sources[places].tolist(), strict=True):
        if row in edits.labels:
            label, style = edits.labels[row], table.reading.label_style
            for name, value in (style.cells(label) if style else {table.reading.label: label}).items():
                strings[name][place] = value
        for name, value in edits.strings.get(row, {}).items():
            if value != _string_at(columns[name], row):
                strings[name][place] = value
    touched = np.union1d(edited, edits.drop).astype(np.int64)
    return EditPlan(sources, len(kept), touched, number_rows, numbers, moved, dict(strings))


def rows_leaving_folder(table: Table, edits: Edits) -> Ints:
    """The input's rows that `edits` give another value in a column that is stored as a folder's name."""
    if not table.from_folders:
        return edits.drop[:0]
    plan, label = plan_edits(table, edits), table.reading.label
    is_stored_so = [name in table.from_folders for name in table.features.number_names]
    places = plan.number_rows[plan.moved[:, np.array(is_stored_so, bool)].any(axis=1)].tolist()
    for name in table.from_folders:
        for place, word in plan.strings.get(name, {}).items():
            if name != label or normalize_label(word or "") != normalize_label(
                _string_at(table.labels, 0) or ""
            ):
                places.append(place)
    return plan.sources[sorted({place for place in places if place < plan.kept})]


def unfaithful(what: str) -> InputError:
    """The refusal to write a copy that would differ from its input in more than the edits."""
    return InputError(
        f"a copy would change {what}, so none is written; mend the flagged rows at their source"
    )


def row_undo(rows: int, kept: Ints, touched: Ints) -> Undo:
    """What `original_order` needs, for formats that save the touched rows whole."""
    return {"rows": rows, "touched": touched.tolist(), "dropped": np.setdiff1d(touched, kept).tolist()}


def original_order(undo: Undo) -> Ints:
    """The input's rows, as positions in the saved rows followed by the copy's."""
    is_kept = np.ones(undo["rows"], bool)
    is_kept[undo["dropped"]] = False
    order = np.cumsum(is_kept) - 1 + len(undo["touched"])
    order[undo["touched"]] = np.arange(len(undo["touched"]))
    return order


def _string_at(strings: DictColumn, row: int) -> str | None:
    code = int(strings.codes[row])
    return None if code < 0 else strings.values[code].as_py()
