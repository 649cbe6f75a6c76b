"""Parse the rows into columns with Arrow, a slab at a time, also where a cell holds a vector."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import GAPS, Cells, are_gaps, are_numbers
from securelearn_guard.formats.columns import Sheet, known_kinds, set_aside
from securelearn_guard.formats.delimited.dialect import SPACES
from securelearn_guard.formats.delimited.header import Outline
from securelearn_guard.formats.delimited.records import Records, mixed_line_ends
from securelearn_guard.formats.table import Reading
from securelearn_guard.phrases import counted, quoted

_SLAB_BYTES = 2**23
# Arrow parses a block on each thread, and pays for every column of every block.
_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 2**20, 2**10
_PADDED_GAPS = [*GAPS, *(f" {gap}" for gap in GAPS)]


def parse_cells(records: Records, outline: Outline, numeric: Sequence[str], mark: str) -> dict[str, Cells]:
    """Those of the `numeric` columns that hold only plain numbers are parsed straight into one matrix."""
    limits.UNPACKED_BYTES.check(8 * len(outline.rows) * len(numeric))
    matrix = np.empty((len(outline.rows), len(numeric)))
    strings, plain = [], list(numeric)
    for slab in _slabs(records, outline):
        rows = outline.rows[slab]
        cells = _parse(records, outline, rows, plain, mark)
        if cells is None:
            plain = _still_plain(records, outline, rows, plain, mark)
        elif len(plain) == len(numeric):
            if plain:
                blocks = [batch.to_tensor(null_to_nan=True) for batch in cells.select(plain).to_batches()]
                np.concatenate(blocks, out=matrix[slab])
            strings.append(cells.select(sorted({*outline.names} - {*plain})))
    if len(plain) < len(numeric):
        del matrix, strings
        return parse_cells(records, outline, plain, mark)
    words = pa.concat_tables(strings)
    columns = dict(zip([*words.column_names, *plain], [*words.columns, *matrix.T], strict=True))
    return {name: columns[name] for name in outline.names}


def _block_bytes(outline: Outline) -> int:
    return max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * len(outline.names))


def _slabs(records: Records, outline: Outline) -> Iterator[slice]:
    slab_of_row = records.offsets[outline.rows] // max(_SLAB_BYTES, _block_bytes(outline))
    starts = np.flatnonzero(np.diff(slab_of_row, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(outline.rows)])


def _parse(
    records: Records, outline: Outline, rows: Ints, floats: Collection[str], mark: str
) -> pa.Table | None:
    """None if a row is broken, or a cell in one of the columns `floats` is not a plain number."""
    dialect = records.dialect
    longest = int((records.offsets[rows + 1] - records.offsets[rows]).max())
    block = min(max(_block_bytes(outline), 2 * longest), 2**31 - 1)
    types = dict.fromkeys(outline.names, pa.string()) | dict.fromkeys(floats, pa.float64())
    try:
        cells = csv.read_csv(
            pa.BufferReader(_body(records, rows)),
            csv.ReadOptions(column_names=outline.names, block_size=block),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=bool(rows[0] < records.quoted.stop),
            ),
            csv.ConvertOptions(
                column_types=types, null_values=_PADDED_GAPS, decimal_point=mark, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    return cells if cells.num_rows == len(rows) else None


def _body(records: Records, rows: Ints) -> pa.Buffer:
    """The rows end to end, in a form that Arrow reads: no runs of spaces, and no padding before a quote."""
    dialect = records.dialect
    strings = records.strings.take(from_numpy(rows))
    if dialect.delimiter == SPACES:
        strings = pc.replace_substring_regex(strings, r"^[ \t]+|[ \t]+([\r\n]*)$", r"\1")
        strings = pc.replace_substring_regex(strings, f"({dialect.cell}){dialect.separator}", r"\1 ")
    elif rows[0] < records.quoted.stop and _has_padded_quotes(records, rows):
        strings = pc.replace_substring_regex(strings, f" *({dialect.cell}(?:{dialect.separator}|$))", r"\1")
    return strings.buffers()[2][: np.frombuffer(strings.buffers()[1], np.int64)[len(strings)]]


def _has_padded_quotes(records: Records, rows: Ints) -> bool:
    start, end = records.offsets[[rows[0], rows[-1] + 1]]
    data = np.frombuffer(records.text, np.uint8)[start:end]
    return bool(((data[:-1] == ord(" ")) & (data[1:] == ord(records.dialect.quote))).any())


def _still_plain(records: Records, outline: Outline, rows: Ints, names: list[str], mark: str) -> list[str]:
    """Fewer than `names`, which could not all be parsed as floats in these rows."""
    cells = _parse(records, outline, rows, (), mark) if names else None
    if cells is None:
        raise _broken_row(records, outline, rows)
    pattern = "|".join([rf" *-?\d+(?:[{mark}]\d*)?(?:[eE][-+]?\d\d?)? *", *map(re.escape, _PADDED_GAPS)])
    found = matches(pa.chunked_array([chunk for name in names for chunk in cells[name].chunks]), pattern)
    plain = np.flatnonzero(found.reshape(len(names), -1).all(axis=1))
    return [names[position] for position in plain] if len(plain) < len(names) else []


def _broken_row(records: Records, outline: Outline, rows: Ints) -> InputError:
    width, dialect = len(outline.names), records.dialect
    for record in rows.tolist():
        cells, line = dialect.split(records.body(record)), records.lines[record]
        if any(re.search("[\r\n]", cell) and dialect.unquoted(cell) == cell.strip() for cell in cells):
            return mixed_line_ends(line)
        if len(cells) != width:
            others = "the other rows have" if outline.header is None else "the header has"
            return InputError(
                f"line {line} has {counted(len(cells), 'cell')}, but {others} {width} "
                f"(delimiter: {dialect.name})"
            )
    return InputError(f"the rows from line {records.lines[rows[0]]} on cannot be split into {width} columns")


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


def with_vectors(sheet: Sheet, settings: Settings, like: Reading | None) -> tuple[Sheet, dict[str, Element]]:
    """The sheet with its vectors spread over columns, which are named as those of a Parquet list are."""
    known = known_kinds(settings, like)
    as_written = {sheet.label, *set_aside(settings), *known}
    known_vectors = {found[1] for name in known if (found := re.fullmatch(r"(.*)\[0+\]", name))}
    cells: dict[str, Cells] = {}
    elements, notes = {}, []
    for name, column in sheet.cells.items():
        matrix = None
        if name not in as_written and not isinstance(column, np.ndarray):
            matrix, note = _read_vectors(sheet, name, name in known_vectors)
            notes += [note] if note else []
        if matrix is None:
            cells[name] = column
            continue
        length = matrix.shape[1]
        for position, values in enumerate(matrix.T):
            part = f"{name}[{position:0{len(str(length - 1))}}]"
            if part in sheet.cells:
                raise InputError(f"{quoted(part)} is both a column and part of a vector; rename the column")
            cells[part], elements[part] = values, Element(name, position, length)
    limits.COLUMNS.check(len(cells))
    kinds: dict[str, ColumnKind] = dict.fromkeys(elements, "number")
    return replace(sheet, cells=cells, notes=(*sheet.notes, *notes), kinds=kinds), elements


def _read_vectors(sheet: Sheet, name: str, is_known: bool) -> tuple[Floats | None, str | None]:
    """A row for each cell, if nine in ten are vectors of one length; and a note on the other cells."""
    column = sheet.cells[name]
    assert isinstance(column, pa.ChunkedArray) and sheet.lines is not None
    is_filled = ~are_gaps(column)
    filled = np.flatnonzero(is_filled)
    if len(filled) == 0:
        return None, None
    sample = column.take(from_numpy(filled[:: len(filled) // _SAMPLE_CELLS + 1]))
    if not is_known and not matches(sample, r"\s*(?:array|tensor)?[-\[({0-9.](?s:.*)[\s,](?s:.*)").any():
        return None, None
    if (abridged := matches(sample, _ABRIDGED)).mean() > 0.5:
        line = sheet.lines[filled[abridged.argmax() * (len(filled) // _SAMPLE_CELLS + 1)]]
        raise InputError(
            f'the vectors in {quoted(name)} were saved with "..." for most of their numbers, as on line '
            f"{line}; save them as lists or in Parquet, or ignore the column"
        )
    if not is_known and _are_vectors(sample).mean() < 0.5:
        return None, None
    parsed = [_parse_vectors(chunk) for chunk in column.chunks if len(chunk)]
    lengths = np.concatenate([lengths for lengths, _ in parsed])
    length = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    strays = np.flatnonzero(is_filled & (lengths != length))
    if length == 0 or (not is_known and len(strays) > 0.1 * len(filled)):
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
        f"read as gaps (first on line {sheet.lines[strays[0]]})"
    )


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


def edited_vector(old: str | None, length: int, spellings: Mapping[int, str]) -> str:
    """The cell with new numbers at some positions, and all else as it was. `old` is None if it held none."""
    if len(spellings) == length and not any(spellings.values()):
        return ""
    pieces = re.split(rf"(?<![\w.])({_NUMBER})", old or f"[{', '.join(['nan'] * length)}]")
    for position, spelling in spellings.items():
        pieces[2 * position + 1] = spelling or "nan"
    return "".join(pieces)
