"""Parse JSON records into columns: with Arrow if each key has one type, and otherwise record by record."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from securelearn_guard.arrays import Ints
from securelearn_guard.arrow import from_numpy, from_strings, joined, to_numpy
from securelearn_guard.formats import limits
from securelearn_guard.formats.json.probe import KeyPath, leaves
from securelearn_guard.formats.json.records import JsonRecords

_SLAB_BYTES = 2**22
_SAMPLE_ROWS = 200
_EXACT = 2**53  # floats hold every whole number below this
_NUMBERS, _WORDS = pa.list_(pa.float64()), pa.list_(pa.string())

Columns = dict[KeyPath, pa.Array | pa.ChunkedArray]


def parse_cells(records: JsonRecords) -> Columns:
    """Each key's values as numbers, lists of numbers or strings. Any other list is its JSON text."""
    sample = _gather(records, range(0, len(records), len(records) // _SAMPLE_ROWS + 1))
    columns = _with_arrow(records, {path: _type_of(values) for path, (_, values) in sample.items()})
    if columns is None:
        gathered = _gather(records, range(len(records)))
        columns = {path: _column(*gathered.pop(path), len(records)) for path in list(gathered)}
    return {path: _plain(column) for path, column in columns.items()}


def lists_as_text(lists: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Lists of numbers or strings as `as_text` spells them."""
    lists = joined(lists)
    items = lists.flatten()
    if pa.types.is_string(items.type):
        items = pc.replace_substring(pc.replace_substring(items, "\\", "\\\\"), '"', '\\"')
        items = _between('"', items, '"')
    else:
        items = pc.replace_substring_regex(items.cast(pa.string()), r"^(-?)inf$", r"\1Infinity")
        items = pc.replace_substring(items, "nan", "NaN")
    spelt = _lists(items.fill_null(_string("null")), to_numpy(pc.list_value_length(lists)))
    return _between("[", pc.binary_join(spelt, _string(", ")), "]").take(
        from_numpy(np.arange(len(lists)), to_numpy(lists.is_null()))
    )


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON that escapes only quotes and backslashes."""
    if isinstance(value, list):
        return f"[{', '.join(map(_item, value))}]"
    return value if isinstance(value, str) else _item(value)


def _item(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_item(key)}: {_item(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT:
        return str(int(value))
    return as_text(value) if isinstance(value, list) else json.dumps(value)


def _gather(records: JsonRecords, rows: Iterable[int]) -> dict[KeyPath, tuple[list[int], list[Any]]]:
    """For each key, the rows in which it is not null, and its values there."""
    found: dict[KeyPath, tuple[list[int], list[Any]]] = {}
    for row in rows:
        for path, value in leaves(records.parse(row)):
            if path not in found:
                found[path] = [], []
                limits.COLUMNS.check(len(found), f" by line {records.lines[row]}")
                limits.UNPACKED_BYTES.check(8 * len(found) * len(records), " as a dense matrix")
            if value is not None:
                found[path][0].append(row)
                found[path][1].append(value)
    objects = {path[:end] for path in found for end in range(1, len(path))}
    return {path: cells for path, cells in found.items() if cells[0] or path not in objects}


def _type_of(values: list[Any]) -> pa.DataType | None:
    """The Arrow type that holds all these values exactly, or None if they are mixed."""
    types = set(map(type, values))
    if types == {list}:
        items = {type(item) for value in values for item in value} - {type(None)}
        return _WORDS if items <= {str} else _NUMBERS if items <= {int, float} else None
    if types == {int} and max(map(abs, values)) >= _EXACT:
        return pa.int64() if max(map(abs, values)) < 2**63 else None
    if types and types <= {int, float}:
        return pa.float64()
    return pa.string() if types <= {str} else pa.bool_() if types == {bool} else None


def _with_arrow(records: JsonRecords, types: dict[KeyPath, pa.DataType | None]) -> Columns | None:
    """None if some record does not fit the types. Arrow's own guesses would turn strings into dates."""
    objects = {path[:end] for path in types for end in range(1, len(path))}
    if not types or any(kind is None for kind in types.values()) or objects & types.keys():
        return None
    try:
        options = arrow_json.ParseOptions(
            pa.schema(_fields(types)), newlines_in_values=True, unexpected_field_behavior="error"
        )
        parsed = pa.concat_tables(
            arrow_json.read_json(pa.BufferReader(body), arrow_json.ReadOptions(False, len(body) + 1), options)
            for body in map(records.joined, _slabs(records))
        )
        parsed.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    columns = dict(_leaves(parsed.column_names, parsed.columns))
    if parsed.num_rows != len(records) or any(map(_may_be_rounded, columns.values())):
        return None
    return columns


def _fields(types: dict[KeyPath, pa.DataType | None]) -> list[pa.Field]:
    nested: dict[str, dict[KeyPath, pa.DataType | None]] = {}
    for path, kind in types.items():
        nested.setdefault(path[0], {})[path[1:]] = kind
    return [pa.field(key, it[()] if () in it else pa.struct(_fields(it))) for key, it in nested.items()]


def _leaves(
    names: Iterable[str], columns: Iterable[pa.ChunkedArray]
) -> Iterator[tuple[KeyPath, pa.ChunkedArray]]:
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type):
            inner = _leaves([field.name for field in column.type], column.flatten())
            yield from (((name, *path), leaf) for path, leaf in inner)
        else:
            yield (name,), column


def _slabs(records: JsonRecords) -> Iterator[slice]:
    starts = np.flatnonzero(np.diff(records.starts // _SLAB_BYTES, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(records)])


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Whether floats may have been long whole numbers, such as IDs."""
    if not pa.types.is_floating(column.type):
        return False
    numbers = to_numpy(column)
    return bool(np.abs(numbers).max() >= _EXACT and (numbers == np.rint(numbers)).all())


def _column(rows: list[int], values: list[Any], size: int) -> pa.Array:
    kind = _type_of(values)
    try:
        if kind == _NUMBERS:
            items = np.array([item for value in values for item in value], float)
            cells = _lists(from_numpy(items, np.isnan(items)), np.array(list(map(len, values))))
        elif kind in (pa.float64(), pa.int64()):
            cells = from_numpy(np.array(values, np.int64 if kind == pa.int64() else float))
        else:
            cells = from_strings(map(as_text, values))
    except OverflowError:
        cells = from_strings(map(as_text, values))
    positions = np.full(size, -1)
    positions[rows] = np.arange(len(rows))
    return cells.take(from_numpy(positions, positions < 0))


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    if pa.types.is_floating(column.type):
        numbers = to_numpy(column, np.nan)
        missing = np.isnan(numbers)
        known = np.where(missing, 0, numbers)
        are_whole = (known == np.rint(known)).all() and np.abs(known).max() < _EXACT
        return from_numpy(known.astype(np.int64) if are_whole else known, missing)
    is_words = pa.types.is_nested(column.type) and pa.types.is_string(column.type.value_type)
    return lists_as_text(column) if is_words else column


def _lists(items: pa.Array, lengths: Ints) -> pa.Array:
    return pa.ListArray.from_arrays(from_numpy(np.append(0, np.cumsum(lengths)).astype(np.int32)), items)


def _between(before: str, strings: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(_string(before), strings, _string(after), _string(""))


def _string(text: str) -> pa.Scalar:
    return from_strings([text])[0]
