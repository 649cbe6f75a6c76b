"""Tell JSON that may be training data from settings, lock files and reports. Imports nothing heavy."""

import gzip
import io
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from securelearn_guard.formats import limits
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS, is_json_lines

# The top-level keys under which exports keep their records.
RECORD_KEYS = ("data", "dataset", "examples", "instances", "items", "records", "rows", "samples")
MIN_RECORDS = 10  # no label can be judged among fewer
_HEAD_BYTES = 2**24
_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_LINES = re.compile(r"\{[^\n]*\}[ \t\r]*\n\s*\{")  # a whole object on the first line, and more after it

Labels = Collection[str | None] | None  # the label's names, with None for the conventional ones; or any key
KeyPath = tuple[str, ...]  # the keys that lead to a value in a record


def leaves(record: dict[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each value that is no object, with the keys that lead to it."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def holds_classes(path: str, content: bytes, labels: Labels) -> bool:
    """Whether the file starts with records whose label repeats, as classes do and a menu's captions don't."""
    values: dict[str, set[str]] = defaultdict(set)
    rows: Counter[str] = Counter()
    try:
        for record in islice(_records(_head(content)), 2 * limits.CLASSES.maximum):
            for name, value in _label_cells(record, labels).items():
                values[name].add(str(value))
                rows[name] += 1
                if rows[name] >= max(MIN_RECORDS, 2 * len(values[name])):
                    return True
    except ValueError, RecursionError:
        # Settings often hold comments, but broken JSON Lines with a label are for the reader to report.
        return bool(rows) and is_json_lines(path)
    return False


def has_label(content: bytes, labels: Labels) -> bool:
    """Whether one of the first records has the label."""
    with suppress(ValueError, RecursionError):
        return any(_label_cells(record, labels) for record in islice(_records(_head(content)), MIN_RECORDS))
    return False


def starts_as_records(content: bytes) -> bool:
    """Whether the file starts as JSON Lines or an array of objects does, whatever follows."""
    text = _head(content)
    with suppress(ValueError, RecursionError):
        return bool(_LINES.match(text) or re.match(r"\[\s*\{", text) or _wrapped_start(text))
    return False


def _label_cells(record: dict[str, Any], labels: Labels) -> dict[str, Any]:
    cells = {".".join(keys).strip().casefold(): value for keys, value in leaves(record) if value is not None}
    if labels is None:
        return cells
    names = {label.strip().casefold() for label in labels if label}
    if None in labels:
        is_point = isinstance(cells.get("x"), int | float)
        names |= {name for name in CONVENTIONAL_LABELS if name != "y" or not is_point}
    return {name: cells[name] for name in names & cells.keys()}


def _head(content: bytes) -> str:
    head = content[:_HEAD_BYTES]
    if content.startswith(b"\x1f\x8b"):
        head = b""
        with suppress(EOFError, OSError, zlib.error), gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            while len(head) < _HEAD_BYTES and (part := file.read1(2**20)):
                head += part
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def _records(text: str) -> Iterator[dict[str, Any]]:
    start = 1 if text.startswith("[") else _wrapped_start(text)
    while (start := _skip(text, start)) < len(text) and text[start] != "]":
        record, start = _DECODER.raw_decode(text, start)
        if not isinstance(record, dict):
            return
        yield record


def _wrapped_start(text: str) -> int:
    """The place after `{"data": [`, or 0 if the text is no such object."""
    place = 1
    if not text.startswith("{") or _LINES.match(text):
        return 0
    while text.startswith('"', place := _skip(text, place)):
        key, place = _DECODER.raw_decode(text, place)
        place = _skip(text, place)
        if key.lower() in RECORD_KEYS and text.startswith("[", place):
            return place + 1
        place = _DECODER.raw_decode(text, place)[1]
    return 0


def _skip(text: str, place: int) -> int:
    found = _BETWEEN.match(text, place)
    return found.end() if found else place
