"""Move values between Python, NumPy and Arrow.

pyarrow's own converters (`pa.array`, `pa.scalar`, `to_numpy`, a Python value as an argument of a compute
function) import pandas, which takes as long as a whole check. These go through the buffers instead.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Array, Mask


def from_numpy(values: Array, missing: Mask | None = None) -> pa.Array:
    """A one-dimensional array of numbers or booleans, with nulls at `missing`."""
    stored = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    array = pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(stored)]
    )
    return array if missing is None else with_missing(array, missing)


def with_missing(values: pa.Array, missing: Mask) -> pa.Array:
    return pc.if_else(from_numpy(missing), pa.nulls(len(values), values.type), values)


def from_strings(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def to_numpy(values: pa.Array | pa.ChunkedArray, fill: float = 0) -> Array:
    """Numbers or booleans, with `fill` for nulls. The result may be a read-only view."""
    values = joined(values)
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8()), fill).view(bool)
    dtype = numpy_type(values.type)
    if len(values) == 0:
        return np.empty(0, dtype)
    stored = np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
    return np.where(to_numpy(values.is_valid()), stored, dtype.type(fill)) if values.null_count else stored


def numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    """Of a type of number. Older Arrow's own answer imports pandas."""
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def joined(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return (
        values.chunk(0)
        if values.num_chunks == 1
        else pa.concat_arrays(values.chunks or [pa.nulls(0, values.type)])
    )


def matches(strings: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    """Which strings match the RE2 `pattern` from end to end."""
    return to_numpy(pc.match_substring_regex(strings, f"^(?:{pattern})$"))
