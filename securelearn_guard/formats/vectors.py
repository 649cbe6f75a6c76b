"""Read vectors that are saved as text or as JSON lists as columns of numbers, and edit them in place."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import Cells, are_missing, are_numbers, decode
from securelearn_guard.formats.columns import (
    RawTable,
    are_stored_as_numbers,
    known_kinds,
    non_feature_columns,
)
from securelearn_guard.formats.edits import EditPlan
from securelearn_guard.formats.table import Reading, Table
from securelearn_guard.phrases import counted, quoted

# The patterns suit both Python's `re` and Arrow's RE2.
_NUMBER = r"-?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|infinity|inf))"
_CALL = r"(?:array|tensor|np\.u?(?:float|int)[0-9]+)\("
_KEYWORD = r",\s*(?:dtype|device|grad_fn|shape)=(?:\([^)]*\)|[^,)]*)"
_ITEM = rf"(?:{_CALL}{_NUMBER}\)|{_NUMBER})"
_ITEMS = rf"[\[\s]*{_ITEM}(?:[\[\]\s,]+{_ITEM})+[\]\s,]*"
_BRACKETED = rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|{_CALL}\[{_ITEMS}\](?:{_KEYWORD})*\)"
# Fewer numbers with no brackets could be a telephone number, or an amount with its thousands set apart.
_BARE = rf"{_NUMBER}(?:[\s,]+{_NUMBER}){{7,}}"
_VECTOR = rf"\s*(?:{_BRACKETED}|{_BARE})\s*"
_ABRIDGED = rf"\s*(?:{_CALL})?\[{_ITEMS}\.\.\.,?{_ITEMS}\](?:{_KEYWORD})*\)?\s*"
_PUNCTUATION_TO_SPACES = bytes.maketrans(b"[](){},", b" " * 7)
_SAMPLE_CELLS = 100


@dataclass(frozen=True)
class Element:
    """Where in the file a column of numbers comes from."""

    column: str
    position: int
    length: int  # of the whole vector


def with_vectors(
    raw: RawTable, settings: Settings, like: Reading | None
) -> tuple[RawTable, dict[str, Element]]:
    """The sheet with its vectors spread over columns, which are named as those of a Parquet list are."""
    known = known_kinds(settings, like)
    as_written = {raw.label, *non_feature_columns(settings), *known}
    known_vectors = {found[1] for name in known if (found := re.fullmatch(r"(.*)\[0+\]", name))}
    cells: dict[str, Cells] = {}
    elements, notes = {}, []
    for name, column in raw.cells.items():
        matrix = None
        if name not in as_written and not are_stored_as_numbers(column):
            matrix, note = _read_vectors(raw, name, name in known_vectors)
            notes += [note] if note else []
        if matrix is None:
            cells[name] = column
            continue
        length = matrix.shape[1]
        for position, values in enumerate(matrix.T):
            part = f"{name}[{position:0{len(str(length - 1))}}]"
            if part in raw.cells:
                raise InputError(f"{quoted(part)} is both a column and part of a vector; rename the column")
            cells[part], elements[part] = values, Element(name, position, length)
    limits.COLUMNS.check(len(cells))
    kinds: dict[str, ColumnKind] = dict.fromkeys(elements, "number")
    return replace(raw, cells=cells, notes=(*raw.notes, *notes), kinds=kinds), elements


def _read_vectors(raw: RawTable, name: str, is_known: bool) -> tuple[Floats | None, str | None]:
    """A row for each cell, if nine in ten are vectors of one length; and a note on the other cells."""
    column = raw.cells[name]
    assert not isinstance(column, np.ndarray) and raw.lines is not None
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if pa.types.is_nested(column.type):
        parsed = [(to_numpy(pc.list_value_length(it)), to_numpy(it.flatten(), np.nan)) for it in chunks]
        is_filled = to_numpy(pc.list_value_length(column)) > 0
    else:
        is_filled = to_numpy(column.is_valid()) & ~are_missing(column)
        if not _may_be_vectors(raw, name, np.flatnonzero(is_filled), is_known):
            return None, None
        parsed = [_parse_vectors(chunk) for chunk in chunks if len(chunk)]
    lengths = np.concatenate([lengths for lengths, _ in parsed])
    length = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    strays = np.flatnonzero(is_filled & (lengths != length))
    if length == 0 or (not is_known and len(strays) > 0.1 * is_filled.sum()):
        return None, None
    limits.COLUMNS.check(length, f" in the vectors of {quoted(name)}")
    limits.UNPACKED_BYTES.check(8 * len(column) * length)
    matrix, start = np.full((len(column), length), np.nan), 0
    for sizes, numbers in parsed:
        fits = sizes == length
        matrix[start : start + len(sizes)][fits] = numbers[np.repeat(fits, sizes)].reshape(-1, length)
        start += len(sizes)
    if len(strays) == 0:
        return matrix, None
    return matrix, (
        f"{quoted(name)} holds vectors of {length:,} numbers, but for {counted(len(strays), 'cell')}, "
        f"read as missing (first on line {raw.lines[strays[0]]})"
    )


def _may_be_vectors(raw: RawTable, name: str, filled: Ints, is_known: bool) -> bool:
    """Judges a column of strings by a sample of its `filled` cells."""
    if len(filled) == 0:
        return False
    assert raw.lines is not None
    rows = filled[:: len(filled) // _SAMPLE_CELLS + 1]
    sample = pc.take(raw.cells[name], from_numpy(rows))
    if not is_known and not matches(sample, r"\s*(?:array|tensor)?[-\[({0-9.](?s:.*)[\s,](?s:.*)").any():
        return False
    if (abridged := matches(sample, _ABRIDGED)).mean() > 0.5:
        raise InputError(
            f'the vectors in {quoted(name)} were saved with "..." for most of their numbers, as on line '
            f"{raw.lines[rows[abridged.argmax()]]}; save them as lists or in Parquet, or ignore the column"
        )
    return is_known or bool(_are_vectors(sample).mean() >= 0.5)


def _are_vectors(cells: pa.Array | pa.ChunkedArray) -> Mask:
    """(1,200) is a negative amount."""
    return matches(cells, _VECTOR) & ~are_numbers(cells, ".") & ~are_numbers(cells, ",")


def _parse_vectors(cells: pa.Array) -> tuple[Ints, Floats]:
    """How many numbers each cell holds, which is 0 if it is no vector, and all the numbers end to end."""
    lengths, found = np.zeros(len(cells), np.int64), _are_vectors(cells)
    if not found.any():
        return lengths, np.empty(0)
    vectors = cells.filter(from_numpy(found))
    if pc.any(pc.match_substring(vectors, "(")).as_py():
        vectors = pc.replace_substring_regex(vectors, f"{_CALL}|{_KEYWORD}", " ")
    _, offsets, text = vectors.buffers()
    spaced = pa.py_buffer(text.to_pybytes().translate(_PUNCTUATION_TO_SPACES))
    vectors = pa.StringArray.from_buffers(len(vectors), offsets, spaced, offset=vectors.offset)
    numbers = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(vectors))
    lengths[found] = to_numpy(pc.list_value_length(numbers))
    return lengths, to_numpy(numbers.flatten().cast(pa.float64()))


def vector_edits(
    table: Table, plan: EditPlan, elements: Mapping[str, Element]
) -> Iterator[tuple[str, int, int, dict[int, str], bool]]:
    """Each vector that changes: its column, row in the copy, length, new numbers, and if it was missing."""
    names = table.features.number_names
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        if name in elements:
            columns[elements[name].column].append(column)
    for name, own in columns.items():
        places = np.array([elements[names[column]].position for column in own])
        for edit in np.flatnonzero(plan.moved[:, own].any(axis=1)).tolist():
            row, moved = int(plan.number_rows[edit]), plan.moved[edit, own]
            new = zip(places[moved].tolist(), decode(plan.numbers[edit, own][moved], "."), strict=True)
            was_missing = bool(np.isnan(table.features.numbers[plan.sources[row], own]).all())
            yield name, row, elements[names[own[0]]].length, dict(new), was_missing


def edited_vector(old: str | None, length: int, spellings: Mapping[int, str], missing: str = "nan") -> str:
    """The cell with new numbers at some positions, and all else as it was. `old` is None if it held none."""
    if len(spellings) == length and not any(spellings.values()):
        return ""
    pieces = re.split(rf"(?<![\w.])({_NUMBER}|null)", old or f"[{', '.join([missing] * length)}]")
    for position, spelling in spellings.items():
        pieces[2 * position + 1] = spelling or missing
    return "".join(pieces)
