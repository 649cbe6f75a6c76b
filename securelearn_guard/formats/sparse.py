"""A sparse matrix as a table's numbers, made dense only a bounded part at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from securelearn_guard.arrays import Array, Hashes, Ints
from securelearn_guard.formats import limits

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
