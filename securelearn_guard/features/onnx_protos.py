"""ONNX's protocol buffers, and NumPy's arrays to and from them.

Only the `onnx` package's generated module is run. Importing the whole adds a fifth of a second to each
review, to register kinds of numbers that these models do not have.
"""

import runpy
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from securelearn_guard.arrays import Array

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto
else:
    _GENERATED = runpy.run_path(str(Path(find_spec("onnx").origin).with_name("onnx_ml_pb2.py")))
    ModelProto, TensorProto = _GENERATED["ModelProto"], _GENERATED["TensorProto"]

__all__ = ["ModelProto", "array_of", "attribute", "tensor", "value_info"]

_KINDS: dict[str, int] = {
    "float32": TensorProto.FLOAT,
    "float16": TensorProto.FLOAT16,
    "int64": TensorProto.INT64,
    "int8": TensorProto.INT8,
    "uint8": TensorProto.UINT8,
}
_DTYPES = {kind: name for name, kind in _KINDS.items()}
_ATTRIBUTES = {int: ("INT", "i"), float: ("FLOAT", "f"), str: ("STRING", "s"), list: ("INTS", "ints")}


def tensor(name: str, values: Array) -> dict[str, Any]:
    kind = _KINDS[values.dtype.name]
    return {"name": name, "data_type": kind, "dims": values.shape, "raw_data": values.tobytes()}


def array_of(stored: TensorProto) -> Array:
    """Raises `KeyError` for a kind of number that no graph of ours takes."""
    dtype = _DTYPES[stored.data_type]
    listed = stored.float_data or stored.int32_data or stored.int64_data
    values = np.array(listed, dtype) if listed else np.frombuffer(stored.raw_data, dtype)
    return values.reshape(stored.dims)


def value_info(name: str, dtype: str, shape: tuple[int | str, ...] | None = None) -> dict[str, Any]:
    """An input or output. A side that is given by name may have any length."""
    sides = [{"dim_param" if isinstance(side, str) else "dim_value": side} for side in shape or ()]
    tensor_type = {"elem_type": _KINDS[dtype], "shape": {"dim": sides} if shape else None}
    return {"name": name, "type": {"tensor_type": tensor_type}}


def attribute(name: str, value: int | float | str | list[int]) -> dict[str, Any]:
    kind, field = _ATTRIBUTES[type(value)]
    return {"name": name, "type": kind, field: value.encode() if isinstance(value, str) else value}
