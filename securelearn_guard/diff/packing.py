"""Tables and their indexes as bytes, for the cache: a JSON header, and then each array as it is in memory.

Unlike a pickle, the bytes can name no code to run: only the dataclasses that the caller lists. Unpacking
copies no array, so of a file that is mapped into memory only the rows that are used get read.
"""

import json
from collections.abc import Buffer, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

_LENGTH_BYTES = 8
_ALIGNMENT = 64
_SEQUENCES = {"tuple": tuple, "list": list, "frozenset": frozenset}
_STRINGS = (pa.string(), pa.large_string())


class UnpackableError(TypeError):
    """The value holds something else than plain data and the listed dataclasses, such as a sparse matrix."""


def pack(value: object, types: Sequence[type]) -> list[Buffer]:
    """The parts of the bytes, in order. They share the memory of the value's arrays."""
    packer = _Packer(types)
    header = json.dumps(packer.encode(value)).encode()
    header += b" " * (-(_LENGTH_BYTES + len(header)) % _ALIGNMENT)
    return [len(header).to_bytes(_LENGTH_BYTES), header, *packer.parts]


def unpack(packed: memoryview, types: Sequence[type]) -> Any:
    start = _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES])
    header = json.loads(bytes(packed[_LENGTH_BYTES:start]))
    return _decode(packed[start:], {kind.__name__: kind for kind in types}, header)


# Neither is a nested function: one that calls itself is a cycle, which would keep each shard in memory.


class _Packer:
    def __init__(self, types: Sequence[type]) -> None:
        self.types, self.end = types, 0
        self.parts: list[Buffer] = []

    def encode(self, it: Any) -> Any:
        kind = type(it)
        if it is None or kind in (str, int, float, bool):
            return it
        if kind in _SEQUENCES.values():
            return [kind.__name__, *map(self.encode, it)]
        if kind is dict:
            return ["dict", *map(self.encode, it.items())]
        if kind in self.types:
            return ["dataclass", kind.__name__, *(self.encode(getattr(it, each.name)) for each in fields(it))]
        if kind is bytes:
            return ["bytes", self._add(it)]
        if kind is np.ndarray and it.dtype.kind in "biuf":
            order: Any = "F" if it.flags.fnc else "C"  # sums are rounded by it
            return ["numpy", self._add(np.ascontiguousarray(it.ravel(order))), it.dtype.str, it.shape, order]
        if isinstance(it, pa.Array) and it.type in _STRINGS:
            spans = [None if buffer is None else self._add(buffer) for buffer in it.buffers()]
            return ["arrow", spans, _STRINGS.index(it.type), len(it), it.offset]
        raise UnpackableError(kind)

    def _add(self, content: Buffer) -> list[int]:
        start, size = self.end, memoryview(content).nbytes
        self.parts += [content, bytes(-size % _ALIGNMENT)]
        self.end += size + -size % _ALIGNMENT
        return [start, start + size]


def _decode(body: memoryview, classes: Mapping[str, type], it: Any) -> Any:
    if not isinstance(it, list):
        return it
    decode = partial(_decode, body, classes)
    match it:
        case ["dict", *pairs]:
            return dict(map(decode, pairs))
        case ["dataclass", name, *values]:
            return classes[name](*map(decode, values))
        case ["bytes", span]:
            return bytes(body[slice(*span)])
        case ["numpy", span, dtype, shape, order]:
            return np.frombuffer(body[slice(*span)], dtype).reshape(shape, order=order)
        case ["arrow", spans, kind, length, offset]:
            buffers = [span and pa.py_buffer(body[slice(*span)]) for span in spans]
            return pa.Array.from_buffers(_STRINGS[kind], length, buffers, offset=offset)
    return _SEQUENCES[it[0]](map(decode, it[1:]))


def describe(value: object) -> bytes:
    """Settings and the like, as part of a key. Unlike `repr`, it is the same in every process."""

    def plain(it: Any) -> Any:
        if isinstance(it, frozenset):
            return sorted(it)
        if isinstance(it, Mapping):
            return dict(it)
        return [type(it).__name__, *(getattr(it, each.name) for each in fields(it))]

    return json.dumps(value, default=plain).encode()
