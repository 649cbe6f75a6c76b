"""Find where each record of a JSON text starts and ends, with no Python loop over records."""

import codecs
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Ints
from securelearn_guard.arrow import from_numpy, matches
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.json.probe import RECORD_KEYS
from securelearn_guard.phrases import listed, quoted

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
    brackets = _Brackets(*map(np.concatenate, zip(*parts, strict=True)))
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
