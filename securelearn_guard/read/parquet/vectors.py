"""Spark ML's vectors: a struct that holds each row either whole or as its non-zero entries."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.model.arrays import Floats, Ints, Mask
from securelearn_guard.read import limits
from securelearn_guard.read.parquet.nested import is_list, lists_of

_SPARSE = 0  # the `type` of a sparse row; that of a dense one is 1


def is_vector(type: pa.DataType) -> bool:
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
