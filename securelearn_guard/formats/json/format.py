"""Read JSON records, and rewrite or restore them so that all other bytes stay as they are."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Ints
from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.formats.cells import Cells, decode, holding, with_units
from securelearn_guard.formats.columns import RawTable, to_table, unique_names
from securelearn_guard.formats.json.probe import KeyPath
from securelearn_guard.formats.json.records import JsonRecords, find_records, lists_as_text, parse_cells
from securelearn_guard.formats.labels import label_column, sample_step
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS
from securelearn_guard.formats.table import DictColumn, EditPlan, Edits, Reading, Table, Undo, plan_edits
from securelearn_guard.formats.targets import TagStyle
from securelearn_guard.formats.text import (
    Element,
    Splice,
    TextCodec,
    edited_vector,
    open_text,
    restore_text,
    rewrite_text,
    vector_edits,
    with_vectors,
)

_NUMBER = r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|Infinity)"
_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = re.compile(rf"\s*[{{,](\s*)({_STRING})(\s*:\s*)")
_JSON_START = r"(?i)[\[{\d]|true$|false$"
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class JsonLayout:
    """What it takes to write the file again."""

    codec: TextCodec
    records: JsonRecords
    paths: dict[str, KeyPath]  # where each column is in a record
    elements: dict[str, Element]  # the columns of numbers that come from vectors


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """Read a file as a table. See `Format` in io.py."""
    text, codec = open_text(content, settings.read.encoding, "JSON")
    wanted = settings.label or (like and like.label)
    labels = {wanted.split(".")[0].strip().casefold(), wanted.casefold()} if wanted else CONVENTIONAL_LABELS
    records = find_records(text, lambda key: key.casefold() in labels)
    columns = parse_cells(records)
    if settings.task == "multilabel":
        columns = _with_choices(columns)
    if not columns:
        raise NoLabelError("the records have no keys")
    names = unique_names([".".join(path).encode(errors="replace").decode() for path in columns])
    cells = dict(zip(names, columns.values(), strict=True))
    label = label_column(names, settings.label, like, partial(_sample, cells, len(records)))
    settings = replace(settings, ignore=_with_nested(settings.ignore, names, label))
    details = {"encoding": codec.encoding} | ({"records": f'under "{records.key}"'} if records.key else {})
    format = ("json" if records.in_array else "jsonl") + (".gz" if codec.gzipped else "")
    raw, elements = with_vectors(
        RawTable(format, cells, label, records.lines, details=details), settings, like
    )
    layout = JsonLayout(codec, records, dict(zip(names, columns, strict=True)), elements)
    return replace(to_table(_with_lists_as_text(raw), settings, like), layout=layout)


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The file with the edits made, and the record that undoes them."""
    layout = table.layout
    assert isinstance(layout, JsonLayout)
    records, plan = layout.records, plan_edits(table, edits)
    updates, sources = _updates(table, layout, plan), plan.sources

    def body(row: int) -> str:
        return _with_values(records.body(sources[row]), updates.get(row, {}))

    kept = sources[: plan.kept]
    splices = _removals(records, kept)
    splices += [
        (int(records.starts[sources[row]]), int(records.ends[sources[row]]), body(row))
        for row in updates
        if row < len(kept)
    ]
    if copies := [body(row) for row in range(len(kept), len(sources))]:
        place = int(records.ends[kept[-1]] if len(kept) else records.starts[0])
        splices.append((place, place, _separator(records).join([""] * bool(len(kept)) + copies)))
    return rewrite_text(records.text, layout.codec, sorted(splices))


restore = restore_text


def _with_choices(columns: Mapping[KeyPath, Cells]) -> dict[KeyPath, Cells]:
    """Label Studio writes several choices as {"choices": [...]}, and a single one as a string."""
    merged = dict(columns)
    for path, lists in columns.items():
        if path[1:] and path[-1] == "choices" and not isinstance(lists, np.ndarray):
            texts = lists_as_text(lists) if pa.types.is_nested(lists.type) else lists
            cells = pc.replace_substring_regex(texts.cast(pa.string()), r"(?s)^\[.*", r'{"choices": \0}')
            single = merged.get(path[:-1])
            merged[path[:-1]] = cells if single is None else pc.coalesce(cells, pc.cast(single, pa.string()))
            del merged[path]
    return merged


def _with_nested(ignored: tuple[str, ...], names: list[str], label: str) -> tuple[str, ...]:
    """To ignore an object is to ignore all the columns inside it."""
    inside = {it: [name for name in names if f"{name}.".startswith(f"{it}.")] for it in ignored}
    return tuple(name for it in ignored for name in inside[it] or [it] if name != label)


def _sample(cells: Mapping[str, pa.Array | pa.ChunkedArray], rows: int) -> list[tuple[str, ...]]:
    chosen = from_numpy(np.arange(0, rows, sample_step(rows, len(cells))))
    columns = [
        [""] * len(chosen) if pa.types.is_nested(it.type) else it.take(chosen).cast(pa.string()).to_pylist()
        for it in cells.values()
    ]
    return list(zip(*columns, strict=True))


def _with_lists_as_text(raw: RawTable) -> RawTable:
    """Lists that are no vectors, such as tokens or tags, are read word by word."""
    cells: dict[str, Cells] = dict(raw.cells)
    kinds: dict[str, ColumnKind] = dict(raw.kinds)
    for name, column in raw.cells.items():
        if isinstance(column, np.ndarray):
            continue
        if pa.types.is_nested(column.type):
            cells[name] = column = lists_as_text(column)
        if pa.types.is_string(column.type) and column.null_count < len(column):
            filled = np.flatnonzero(to_numpy(column.is_valid()))
            if matches(column.take(from_numpy(filled[:: len(filled) // 200 + 1])), r"(?s)\[.*\]").all():
                kinds[name] = "text"
    return replace(raw, cells=cells, kinds=kinds)


def _removals(records: JsonRecords, kept: Ints) -> list[Splice]:
    """A record goes with its line or, in an array, with the comma on the side that leaves valid JSON."""
    starts, ends = records.starts, records.ends
    last = kept[-1] if len(kept) else -1
    line_end = re.compile(rb"[ \t]*(?:\r*\n|\r)?[ \t]*")
    splices = []
    for row in np.setdiff1d(np.arange(len(records)), kept).tolist():
        start, end = int(starts[row]), int(ends[row])
        if not records.in_array:
            end += len(line_end.findall(records.text, end, end + 1024)[0])
        elif row < last:
            end = int(starts[row + 1])
        elif row > 0:
            start = int(ends[row - 1])
        splices.append((start, end, ""))
    return splices


def _separator(records: JsonRecords) -> str:
    """What to put between records that are appended."""
    if not records.in_array:
        newline = re.search(rb"\r*\n|\r", records.text)
        return newline[0].decode() if newline else "\n"
    return records.text[records.ends[0] : records.starts[1]].decode() if len(records) > 1 else ", "


Update = Callable[[str | None], str]  # from a value's JSON text, or None if it has no key, to its new text


def _updates(table: Table, layout: JsonLayout, plan: EditPlan) -> dict[int, dict[KeyPath, Update]]:
    """For each row of the copy that changes, how to write each of its new values."""
    updates: dict[int, dict[KeyPath, Update]] = defaultdict(dict)
    writer = _Writer(layout.records, ascii_only=layout.records.text.isascii() or not layout.codec.is_unicode)
    strings = {**table.features.strings, table.reading.label: table.labels}
    for name, values in plan.strings.items():
        path = layout.paths[name]
        if name not in table.features.strings and isinstance(style := table.reading.label_style, TagStyle):
            for row, value in values.items():
                updates[row][path] = partial(
                    writer.tags, value, style.kind != "joined" and style.kind != "slots"
                )
            continue
        example = cache(partial(writer.example, path, strings[name]))
        for row, value in values.items():
            updates[row][path] = partial(writer.word, value, example)
    for column, rows, numbers in plan.number_cells():
        if (name := table.features.number_names[column]) not in layout.elements:
            for row, spelling in zip(rows.tolist(), decode(numbers, "."), strict=True):
                updates[row][layout.paths[name]] = partial(writer.number, spelling)
    for name, row, length, spellings, was_missing in vector_edits(table, plan, layout.elements):
        updates[row][layout.paths[name]] = partial(writer.vector, length, spellings, was_missing)
    return updates


@dataclass(frozen=True)
class _Writer:
    """Writes a new value as JSON, in the type that the file uses for it."""

    records: JsonRecords
    ascii_only: bool

    def example(self, path: KeyPath, column: DictColumn, word: str) -> str | None:
        """The JSON text of this word in some record, or else of any word in the column."""
        rows = np.flatnonzero(holding(column, (word,)))
        rows = rows if len(rows) else np.flatnonzero(column.codes >= 0)
        return _value_at(self.records.body(int(rows[0])), path) if len(rows) else None

    def word(self, word: str | None, example: Callable[[str], str | None], old: str | None) -> str:
        if word is None:
            return "null"
        # Among numbers, a string such as "unknown" says nothing of the type that the new value has.
        is_telling = old is not None and _type(old.strip('"')) == _type(word) != "null"
        like = old if is_telling else example(word) or old
        if like is None or _type(like) != _type(word) or _type(word) in ("string", "null"):
            return self._dumps(word)
        if _type(word) == "list":
            try:
                return self._dumps(_DECODER.decode(word))
            except ValueError:
                return self._dumps(word)
        return word.lower() if _type(word) == "boolean" else _number_like(word, like)

    def tags(self, cell: str | None, is_json: bool, old: str | None) -> str:
        """`is_json` if the cell is a list or a flag, which a record may yet hold in a string."""
        if cell is None or not is_json or (old or "").startswith('"[') or not re.match(_JSON_START, cell):
            return self._dumps(cell)
        return self._dumps(json.loads(cell.lower() if cell.isalpha() else cell))

    def number(self, spelling: str, old: str | None) -> str:
        if not spelling:
            return "null"
        if old and old.startswith('"') and re.search(r"\d", cell := json.loads(old).strip()):
            return self._dumps(with_units(spelling, cell))
        return _number_like(spelling.replace("inf", "Infinity"), old or "")

    def vector(self, length: int, spellings: Mapping[int, str], was_missing: bool, old: str | None) -> str:
        is_string = old is not None and old.startswith('"')
        cell = None if was_missing or old is None else json.loads(old) if is_string else old
        if is_string:
            return self._dumps(edited_vector(cell, length, spellings))
        numbers = {place: spelling.replace("inf", "Infinity") for place, spelling in spellings.items()}
        return edited_vector(cell, length, numbers, missing="null") or "null"

    def _dumps(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=self.ascii_only)


def _type(text: str) -> str:
    """The JSON type that this text has, or would have with no quotes."""
    if re.fullmatch(_NUMBER, text):
        return "number"
    if text.lower() in ("true", "false"):
        return "boolean"
    return "null" if text == "null" else "list" if text.startswith("[") else "string"


def _number_like(spelling: str, old: str) -> str:
    """A whole number in place of a float stays a float."""
    return f"{spelling}.0" if spelling.lstrip("-").isdigit() and "." in old else spelling


def _members(body: str) -> Iterator[tuple[re.Match[str], int]]:
    """For each member of an object: what stands before its value, and where the value ends."""
    end = 0
    while found := _MEMBER.match(body, end):
        end = _DECODER.raw_decode(body, found.end())[1]
        yield found, end


def _value_at(body: str, path: KeyPath) -> str:
    for key in path:
        body = next(body[found.end() : end] for found, end in _members(body) if json.loads(found[2]) == key)
    return body


def _with_values(body: str, updates: Mapping[KeyPath, Update]) -> str:
    """An object with these values changed or added, and all else as it was."""
    if not updates:
        return body
    by_key: dict[str, dict[KeyPath, Update]] = defaultdict(dict)
    for path, update in updates.items():
        by_key[path[0]][path[1:]] = update

    def new_value(key: str, old: str | None) -> str:
        own, is_object = by_key.pop(key), bool(old and old.startswith("{"))
        direct = own.pop((), None)
        nested = _with_values(old if old and is_object else "{}", own)
        # In a file where a key holds now an object and now a plain value, only one of the two may be set.
        value = direct(None if is_object else old) if direct else "null"
        if value != "null" and own and nested != "{}" and not is_object:
            raise InputError(f"a repaired record would hold both an object and a value under {key!r}")
        if value != "null":
            return value
        return nested if is_object or nested != "{}" else "null" if direct else old or "null"

    parts, done, last, space, colon = [], 0, 1, "", ": "
    for found, last in _members(body):
        space, colon = found[1], found[3]
        if (key := json.loads(found[2])) in by_key:
            parts += [body[done : found.end()], new_value(key, body[found.end() : last])]
            done = last
    parts.append(body[done:last])
    has_members = last > 1
    for key in list(by_key):
        if (value := new_value(key, None)) != "null":
            parts.append(f"{',' * has_members}{space}{json.dumps(key)}{colon}{value}")
            has_members = True
    return "".join([*parts, body[last:]])
