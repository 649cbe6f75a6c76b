"""Parse the rows into columns with Arrow, a slab at a time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from securelearn_guard.arrays import Ints
from securelearn_guard.arrow import from_numpy, matches
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import MISSING_VALUES, Cells
from securelearn_guard.formats.delimited.dialect import SPACES
from securelearn_guard.formats.delimited.header import Structure
from securelearn_guard.formats.delimited.records import Records, mixed_line_ends
from securelearn_guard.phrases import counted

_SLAB_BYTES = 2**23
# Arrow parses a block on each thread, and pays for every column of every block.
_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 2**20, 2**10
_PADDED_MISSING = [*MISSING_VALUES, *(f" {value}" for value in MISSING_VALUES)]


def parse_cells(
    records: Records, structure: Structure, numeric: Sequence[str], mark: str
) -> dict[str, Cells]:
    """Those of the `numeric` columns that hold only plain numbers are parsed straight into one matrix."""
    limits.UNPACKED_BYTES.check(8 * len(structure.rows) * len(numeric))
    matrix = np.empty((len(structure.rows), len(numeric)))
    strings, plain = [], list(numeric)
    for slab in _slabs(records, structure):
        rows = structure.rows[slab]
        cells = _parse(records, structure, rows, plain, mark)
        if cells is None:
            plain = _still_plain(records, structure, rows, plain, mark)
        elif len(plain) == len(numeric):
            if plain:
                blocks = [batch.to_tensor(null_to_nan=True) for batch in cells.select(plain).to_batches()]
                np.concatenate(blocks, out=matrix[slab])
            strings.append(cells.select(sorted({*structure.names} - {*plain})))
    if len(plain) < len(numeric):
        del matrix, strings
        return parse_cells(records, structure, plain, mark)
    words = pa.concat_tables(strings)
    columns = dict(zip([*words.column_names, *plain], [*words.columns, *matrix.T], strict=True))
    return {name: columns[name] for name in structure.names}


def _block_bytes(structure: Structure) -> int:
    return max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * len(structure.names))


def _slabs(records: Records, structure: Structure) -> Iterator[slice]:
    slab_of_row = records.offsets[structure.rows] // max(_SLAB_BYTES, _block_bytes(structure))
    starts = np.flatnonzero(np.diff(slab_of_row, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(structure.rows)])


def _parse(
    records: Records, structure: Structure, rows: Ints, floats: Collection[str], mark: str
) -> pa.Table | None:
    """None if a row is broken, or a cell in one of the columns `floats` is not a plain number."""
    dialect = records.dialect
    longest = int((records.offsets[rows + 1] - records.offsets[rows]).max())
    block = min(max(_block_bytes(structure), 2 * longest), 2**31 - 1)
    types = dict.fromkeys(structure.names, pa.string()) | dict.fromkeys(floats, pa.float64())
    try:
        cells = csv.read_csv(
            pa.BufferReader(_body(records, rows)),
            csv.ReadOptions(column_names=structure.names, block_size=block),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=bool(rows[0] < records.quoted.stop),
            ),
            csv.ConvertOptions(
                column_types=types, null_values=_PADDED_MISSING, decimal_point=mark, check_utf8=False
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


def _still_plain(
    records: Records, structure: Structure, rows: Ints, names: list[str], mark: str
) -> list[str]:
    """Fewer than `names`, which could not all be parsed as floats in these rows."""
    cells = _parse(records, structure, rows, (), mark) if names else None
    if cells is None:
        raise _broken_row(records, structure, rows)
    pattern = "|".join([rf" *-?\d+(?:[{mark}]\d*)?(?:[eE][-+]?\d\d?)? *", *map(re.escape, _PADDED_MISSING)])
    found = matches(pa.chunked_array([chunk for name in names for chunk in cells[name].chunks]), pattern)
    plain = np.flatnonzero(found.reshape(len(names), -1).all(axis=1))
    return [names[position] for position in plain] if len(plain) < len(names) else []


def _broken_row(records: Records, structure: Structure, rows: Ints) -> InputError:
    width, dialect = len(structure.names), records.dialect
    for record in rows.tolist():
        cells, line = dialect.split(records.body(record)), records.lines[record]
        if any(re.search("[\r\n]", cell) and dialect.unquoted(cell) == cell.strip() for cell in cells):
            return mixed_line_ends(line)
        if len(cells) != width:
            others = "the other rows have" if structure.header is None else "the header has"
            return InputError(
                f"line {line} has {counted(len(cells), 'cell')}, but {others} {width} "
                f"(delimiter: {dialect.name})"
            )
    return InputError(f"the rows from line {records.lines[rows[0]]} on cannot be split into {width} columns")
