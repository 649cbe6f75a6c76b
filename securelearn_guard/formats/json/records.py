"""Find the records of a JSON text, and parse them into columns."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from securelearn_guard.arrays import Array, Ints
from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.json.probe import RECORD_KEYS, KeyPath, leaves
from securelearn_guard.phrases import listed, quoted

# Where each record starts and ends, with no Python loop over records

_SCAN_BYTES = 2**22
_SPACE = r"[ \t\r\n]*"
_BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"
_BETWEEN_LINES = rf"[ \t\r\n{_BOM}]*"  # files that were joined each bring their byte order mark
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


@dataclass(frozen=True)
class JsonRecords:
    """A JSON text, and the place in it of each object that is a row."""

    text: bytes
    starts: Ints
    ends: Ints
    lines: Ints  # each record's first line, from 1
    in_array: bool  # otherwise they follow each other with no commas, as in JSON Lines
    key: str | None = None  # the top-level key that holds the array

    def __len__(self) -> int:
        return len(self.starts)

    def body(self, row: int) -> str:
        return self.text[self.starts[row] : self.ends[row]].decode()

    def parse(self, row: int) -> dict[str, Any]:
        line = int(self.lines[row])
        try:
            record: dict[str, Any] = _DECODER.decode(self.body(row))
        except json.JSONDecodeError as error:
            raise _invalid(error, line) from error
        except ValueError as error:
            raise InputError(f"the record on line {line} cannot be read: {error}") from error
        return record

    def joined(self, rows: slice) -> pa.Buffer:
        """These records end to end."""
        strings = _spans(self.text, self.starts[rows], self.ends[rows])
        return strings.buffers()[2][: int((self.ends[rows] - self.starts[rows]).sum())]


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("it has a key twice, and programs differ on which value counts")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


@dataclass(frozen=True)
class _Brackets:
    """The brackets of the outer three levels that stand outside strings."""

    places: Ints
    levels: Array  # 1 for the outermost pair
    opens: Array
    lines: Ints

    def pairs(self, level: int, start: int, stop: int) -> tuple[Ints, Ints, Ints]:
        """The start, end and line of each object or array at this level, from `start` to `stop`."""
        chosen = (self.levels == level) & (self.places >= start) & (self.places < stop)
        opening = chosen & self.opens
        return self.places[opening], self.places[chosen & ~self.opens] + 1, self.lines[opening]


def find_records(text: bytes, is_label: Callable[[str], bool]) -> JsonRecords:
    """The layout is told from the text, whatever the file's name. `is_label` tells a lone record by a key."""
    first = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    brackets = _find_brackets(text)
    starts, ends, _ = brackets.pairs(1, first, len(text))
    level, start, stop, key = 1, first, len(text), None
    if len(starts) == 1 and not (text[first : starts[0]].strip() or text[ends[0] :].strip()):
        if text[starts[0]] == ord("["):
            level, start, stop = 2, starts[0] + 1, ends[0] - 1
        elif wrapped := _wrapped_array(text, brackets, first, is_label):
            level, (key, start, stop) = 3, wrapped
    records = JsonRecords(text, *brackets.pairs(level, start, stop), in_array=level > 1, key=key)
    _refuse_other_values(records, start, stop)
    if not len(records):
        raise NoRowsError("the file has no rows")
    lengths = records.ends - records.starts
    limits.ROW_BYTES.check(int(lengths.max()), f" on line {records.lines[lengths.argmax()]}")
    return records


def _find_brackets(text: bytes) -> _Brackets:
    newline = _newline(text)
    is_mark = bytes(byte in b'"[]{}' + newline for byte in range(256))
    # With the escapes out of the way, every quote opens or closes a string.
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text
    parts, depth, in_string, line, deepest = [], 0, False, 1, (0, 0)
    for start in range(0, len(plain), _SCAN_BYTES):
        block = plain[start : start + _SCAN_BYTES]
        places = np.flatnonzero(np.frombuffer(block.translate(is_mark), bool))
        marks = np.frombuffer(block, np.uint8)[places]
        inside = np.logical_xor.accumulate(np.append(in_string, marks == ord('"')))
        found = np.flatnonzero((_STEPS[marks] != 0) & ~inside[1:])
        steps, breaks = _STEPS[marks[found]], np.flatnonzero(marks == newline[0])
        levels = depth + np.cumsum(steps) + (steps < 0)
        lines = line + np.searchsorted(breaks, found)
        if len(found):
            deepest = max(deepest, (int(levels.max()), int(lines[levels.argmax()])))
        kept = levels <= 3
        parts.append((start + places[found[kept]], levels[kept], steps[kept] > 0, lines[kept]))
        depth, in_string, line = depth + int(steps.sum()), bool(inside[-1]), line + len(breaks)
    brackets = _Brackets(*(np.concatenate(it) for it in zip(*parts, strict=True)))
    is_broken = depth or in_string or (brackets.levels < 1).any()
    if (is_broken or deepest[0] > limits.NESTING.maximum) and (error := _syntax_error(text)):
        raise error
    limits.NESTING.check(deepest[0], f" on line {deepest[1]}")
    if is_broken:
        raise InputError("the file is not valid JSON: its brackets or quotes do not pair up")
    return brackets


def _wrapped_array(
    text: bytes, brackets: _Brackets, first: int, is_label: Callable[[str], bool]
) -> tuple[str, int, int] | None:
    """The key and the inside of a top-level object's array of records. None if the object is a record."""
    starts, ends, _ = brackets.pairs(2, first, len(text))
    # Each array that may hold records gives way to its number, so that only the envelope is parsed.
    arrays: list[tuple[int, int, bool]] = []
    parts, done, may_hold = [], first, re.compile(rb"\[\s*[{\]]")
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        if text[start] == ord("[") and text[end - 1] == ord("]"):
            parts += [text[done:start], b"[%d]" % len(arrays)]
            arrays.append((start + 1, end - 1, bool(may_hold.match(text, start))))
            done = end
    try:
        envelope = _DECODER.decode(b"".join([*parts, text[done:]]).decode())
    except ValueError as error:
        raise _syntax_error(text) or InputError(f"the top-level object cannot be read: {error}") from error
    found = {key: arrays[value[0]] for key, value in envelope.items() if isinstance(value, list)}
    keys = [key for key, (start, stop, holds) in found.items() if holds and text.find(b"{", start, stop) >= 0]
    usual = [key for key in found if key.lower() in RECORD_KEYS and found[key][2]]
    is_record = any(is_label(key) and not isinstance(value, dict | list) for key, value in envelope.items())
    if is_record and not set(usual) & set(keys):
        return None
    if len(keys) > 1 and len(usual) != 1:
        raise InputError(f"{listed(keys)} each hold records; save each in a file of its own")
    if not (keys or usual):
        raise NoLabelError(
            "the file is one JSON object, and holds no array of records; save a record for each row, "
            'as `to_json(orient="records")` does in pandas'
        )
    key = (keys if len(keys) == 1 else usual)[0]
    try:
        for start, stop, _ in (found[other] for other in found if other != key):
            json.loads(text[start - 1 : stop + 1])
    except ValueError as error:
        raise _syntax_error(text) or InputError(f"an array beside {quoted(key)} cannot be read") from error
    return key, *found[key][:2]


def _refuse_other_values(records: JsonRecords, start: int, stop: int) -> None:
    """Only objects may stand from `start` to `stop`, with commas between them if they are in an array."""
    text = records.text
    after, before = np.append(start, records.ends), np.append(records.starts, stop)
    between = _spans(text, after, before)
    fits = matches(between, _SPACE if records.in_array else _BETWEEN_LINES).copy()
    if records.in_array:
        fits[1:-1] = matches(between, f"{_SPACE},{_SPACE}")[1:-1]
    strays = np.append(
        after[~fits], records.starts[np.frombuffer(text, np.uint8)[records.starts] != ord("{")]
    )
    if len(strays) or (records.in_array and text[stop] != ord("]")):
        raise _syntax_error(text) or _not_a_record(text, int(strays.min(initial=stop)), records.key)


def _spans(text: bytes, starts: Ints, ends: Ints) -> pa.Array:
    offsets = np.column_stack([starts, ends]).astype(np.int64).ravel()
    both = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    return both.take(from_numpy(np.arange(0, len(offsets), 2)))


def _newline(text: bytes) -> bytes:
    return b"\n" if b"\n" in text else b"\r"


def _not_a_record(text: bytes, place: int, key: str | None = None) -> InputError:
    value = re.compile(rb"[^\s,]").search(text, place)
    line = text.count(_newline(text), 0, value.start() if value else place) + 1
    where = f" under {quoted(key)}" if key else ""
    return InputError(
        f"line {line} holds a value{where} that is not a record; each row must be a JSON object"
    )


def _syntax_error(text: bytes) -> InputError | None:
    """The first one, if the text is not a run of JSON values."""
    if marker := re.search(rb"(?m)^(<{7}|>{7})( |\r?$)", text):
        line = text.count(b"\n", 0, marker.start()) + 1
        return InputError(f"line {line} is a merge conflict marker; resolve the conflict first")
    string, place = text.replace(_newline(text), b"\n").decode(), 0
    value = re.compile(rf"[^ \t\r\n{_BOM}]")
    decoder = json.JSONDecoder(object_pairs_hook=lambda _: None, parse_int=lambda _: None)
    with suppress(RecursionError):
        while found := value.search(string, place):
            try:
                place = decoder.raw_decode(string, found.start())[1]
            except json.JSONDecodeError as error:
                start = string.count("\n", 0, found.start()) + 1
                # A line that was cut short shows only when the next one does not continue it.
                is_cut = error.lineno > start and error.colno == 1 and string.startswith('{"', found.start())
                if is_cut:
                    return InputError(f"line {start} is not valid JSON: its record is not closed")
                return _invalid(error, 1)
    return None


def _invalid(error: json.JSONDecodeError, first_line: int) -> InputError:
    why = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    if error.doc.startswith(("//", "/*", "#", "```"), error.pos):
        why = "it holds a comment or a Markdown fence"
    elif error.doc.startswith(("]", "}"), error.pos) and error.doc[: error.pos].rstrip().endswith(","):
        why = "a comma stands before its closing bracket"
    return InputError(f"line {first_line + error.lineno - 1} is not valid JSON: {why}")


# Records to columns: with Arrow if each key has one type, and otherwise one by one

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
    except pa.ArrowException, UnicodeError:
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
    return map(slice, starts, [*starts[1:], len(records)], strict=False)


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
