"""The layout that scipy.sparse.save_npz writes, read and written without SciPy."""

from collections.abc import Mapping

import numpy as np

from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Array, Ints, Mask
from securelearn_guard.read import limits

MATRIX = "X"  # the name that the matrix goes by
STORED_ZEROS = "X stored zeros"  # where it has an entry of 0, which is not the same as none to every model
_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "_is_array"}


def is_sparse(arrays: Mapping[str, Array]) -> bool:
    return {"shape", "data"} <= arrays.keys() and bool({"indptr", "row", "coords"} & arrays.keys())


def densified(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays, with one matrix in place of its parts."""
    try:
        rows, columns = map(int, arrays["shape"])
        limits.UNPACKED_BYTES.check(rows * columns * arrays["data"].itemsize, " as a dense matrix")
        matrix = np.zeros((rows, columns), arrays["data"].dtype)
        with np.errstate(invalid="ignore"):
            np.add.at(matrix, _coordinates(arrays), arrays["data"])
    except (ValueError, TypeError, IndexError, KeyError, OverflowError) as error:
        raise InputError(f"the sparse matrix cannot be read as CSR, CSC or COO ({error})") from error
    return {MATRIX: matrix} | {name: array for name, array in arrays.items() if name not in _PARTS}


def stored_zeros(matrix: Array, arrays: Mapping[str, Array]) -> Mask:
    """Which zeros of the densified `matrix` have an entry in its parts."""
    is_stored = np.zeros(matrix.shape, bool)
    is_stored[_coordinates(arrays)] = True
    return is_stored & (matrix == 0)


def parts_of(matrix: Array, zeros: Mask | None, old: Mapping[str, Array]) -> dict[str, Array]:
    """`matrix` in the layout and dtypes of the `old` arrays, with entries for these `zeros`."""
    is_stored = matrix if zeros is None else (matrix != 0) | zeros
    lines, is_stored = (matrix.T, is_stored.T) if _by_column(old) else (matrix, is_stored)
    major, minor = np.nonzero(is_stored)
    parts = {
        "shape": np.array(matrix.shape),
        "data": lines[major, minor],
        "indices": minor,
        "indptr": np.searchsorted(major, np.arange(len(lines) + 1)),
        "row": major,
        "col": minor,
        "coords": np.stack([major, minor]),
    }
    return {name: part.astype(old[name].dtype) for name, part in parts.items() if name in old}


def _coordinates(arrays: Mapping[str, Array]) -> tuple[Ints, ...]:
    if "coords" in arrays:
        return tuple(arrays["coords"])
    if "row" in arrays:
        return arrays["row"], arrays["col"]
    major = np.searchsorted(arrays["indptr"], np.arange(len(arrays["indices"])), side="right") - 1
    return (arrays["indices"], major) if _by_column(arrays) else (major, arrays["indices"])


def _by_column(arrays: Mapping[str, Array]) -> bool:
    return "format" in arrays and arrays["format"].tolist() in ("csc", b"csc")
