"""Read delimited text, and rewrite or restore it so that all other bytes stay as they are."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from securelearn_guard.arrays import Ints
from securelearn_guard.arrow import from_numpy, matches
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import MISSING_VALUES, Cells, decode, with_units
from securelearn_guard.formats.columns import RawTable, non_feature_columns, to_table
from securelearn_guard.formats.delimited.header import (
    Structure,
    ends_in_sums,
    find_structure,
    number_hints,
    refuse_swallowed_rows,
    without_last_row,
    without_totals,
    without_units,
)
from securelearn_guard.formats.delimited.label_list import ONE_COLUMN, is_list, list_structure
from securelearn_guard.formats.delimited.records import (
    SPACES,
    Dialect,
    Records,
    find_dialect,
    find_records,
    mixed_line_ends,
)
from securelearn_guard.formats.labels import (
    NO_LABEL,
    is_position,
    label_candidates,
    label_column,
    sample_step,
)
from securelearn_guard.formats.table import EditPlan, Edits, Reading, Table, Undo, plan_edits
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
from securelearn_guard.phrases import counted


def splices_for(
    table: Table,
    edits: Edits,
    records: Records,
    structure: Structure,
    marks: Sequence[str],
    elements: Mapping[str, Element],
) -> list[Splice]:
    """The changes to the text that make these edits."""
    plan = plan_edits(table, edits)
    sources = structure.rows[plan.sources]
    texts = _RowTexts(records, sources.tolist())
    positions = {name: position for position, name in enumerate(structure.names)}
    _edit(texts, table, plan, positions, marks)
    _edit_vectors(texts, table, plan, positions, elements)

    offsets, newline = records.offsets, records.newline.decode()
    dropped = structure.rows[sorted(set(edits.drop.tolist()))]
    splices = [(int(offsets[record]), int(offsets[record + 1]), "") for record in dropped]
    for row in texts.cells.keys() & range(plan.kept):
        start = int(offsets[sources[row]])
        splices.append((start, start + len(texts.old(row).encode()), texts.new(row)))
    if copies := "".join(texts.new(row) + newline for row in range(plan.kept, len(sources))):
        last = structure.rows[-1]
        end = int(offsets[last + 1])
        is_open = records.text[end - 1] != records.newline[-1] and last not in dropped
        splices.append((end, end, newline + copies.removesuffix(newline) if is_open else copies))
    return sorted(splices)


class _RowTexts:
    """The copy's rows as text. A row is split into cells only if one of them changes."""

    def __init__(self, records: Records, sources: list[int]) -> None:
        self.records, self.sources = records, sources
        self.dialect: Dialect = records.dialect
        self.cells: dict[int, list[str]] = {}

    def old(self, row: int) -> str:
        return self.records.body(self.sources[row])

    def split(self, row: int) -> list[str]:
        if row not in self.cells:
            self.cells[row] = self.dialect.split(self.old(row))
        return self.cells[row]

    def new(self, row: int) -> str:
        if row not in self.cells:
            return self.old(row)
        if self.dialect.delimiter != SPACES:
            return self.dialect.delimiter.join(self.cells[row])
        new_cells = iter(self.cells[row])
        return re.sub(f"(?=[^ \t]){self.dialect.cell}", lambda _: next(new_cells), self.old(row))


def _edit(
    texts: _RowTexts, table: Table, plan: EditPlan, positions: Mapping[str, int], marks: Sequence[str]
) -> None:
    dialect = texts.dialect
    for name, values in plan.strings.items():
        position = positions[name]
        for row, value in values.items():
            cells = texts.split(row)
            cells[position] = dialect.written(value or "", cells[position])
    for column, rows, numbers in plan.number_cells():
        if (name := table.features.number_names[column]) not in positions:
            continue
        position = positions[name]
        fits_unquoted = marks[position] != dialect.delimiter
        were_missing = np.isnan(table.features.numbers[plan.sources[rows], column]).tolist()
        for row, new, was_missing in zip(
            rows.tolist(), decode(numbers, marks[position]), were_missing, strict=True
        ):
            cells = texts.split(row)
            old = cells[position]
            if fits_unquoted and new and not old.strip("-0123456789.,"):
                cells[position] = new
            else:
                cells[position] = dialect.written(
                    new if was_missing else with_units(new, dialect.unquoted(old)), old
                )


def _edit_vectors(
    texts: _RowTexts,
    table: Table,
    plan: EditPlan,
    positions: Mapping[str, int],
    elements: Mapping[str, Element],
) -> None:
    for name, row, length, spellings, was_missing in vector_edits(table, plan, elements):
        cells, position = texts.split(row), positions[name]
        old = None if was_missing else texts.dialect.unquoted(cells[position])
        cells[position] = texts.dialect.written(edited_vector(old, length, spellings), cells[position])


@dataclass(frozen=True)
class DelimitedLayout:
    """What it takes to write the file again."""

    codec: TextCodec
    records: Records
    structure: Structure
    marks: list[str]  # each column's decimal mark
    elements: dict[str, Element]  # the columns of numbers that come from vectors


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """Read a file as a table. See `Format` in io.py."""
    text, codec = open_text(content, settings.read.encoding, "CSV")
    records = find_records(text, find_dialect(text, settings.read.delimiter))
    structure = find_structure(records, settings)
    label = _label(records, structure, settings, like)
    if label != NO_LABEL:
        structure = without_totals(records, without_units(structure, label), label)
    hints = number_hints(structure, records.dialect, settings.read.decimal)
    as_strings = {label, *non_feature_columns(settings)}
    numeric = [name for name in hints.plain if name not in as_strings]
    cells = parse_cells(records, structure, numeric, hints.mark)
    if ends_in_sums(records, structure, cells):
        structure = without_last_row(structure)
        cells = parse_cells(records, structure, numeric, hints.mark)
    if label != NO_LABEL:
        refuse_swallowed_rows(records, structure, label, cells[label])
    layout = DelimitedLayout(codec, records, structure, hints.marks, {})
    raw, elements = with_vectors(_raw_table(layout, cells, label, hints.mark), settings, like)
    return replace(to_table(raw, settings, like), layout=replace(layout, elements=elements))


def read_labels(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """As `read`, but the labels may be the only column."""
    text, codec = open_text(content, settings.read.encoding, "CSV")
    if not is_list(text):
        return read(content, settings, like)
    records = find_records(text, ONE_COLUMN)
    structure = list_structure(records, settings.label)
    layout = DelimitedLayout(codec, records, structure, ["."], {})
    raw = _raw_table(layout, parse_cells(records, structure, [], "."), structure.names[0], ".")
    return replace(to_table(raw, settings, like), layout=layout)


def _raw_table(layout: DelimitedLayout, cells: dict[str, Cells], label: str, mark: str) -> RawTable:
    codec, records, structure = layout.codec, layout.records, layout.structure
    return RawTable(
        format=("tsv" if records.dialect.delimiter == "\t" else "csv") + (".gz" if codec.gzipped else ""),
        cells=cells,
        label=label,
        lines=records.lines[structure.rows],
        mark=mark,
        details=_details(codec, records, structure, mark),
    )


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The file with the edits made, and the record that undoes them."""
    layout = table.layout
    assert isinstance(layout, DelimitedLayout)
    splices = splices_for(table, edits, layout.records, layout.structure, layout.marks, layout.elements)
    return rewrite_text(layout.records.text, layout.codec, splices)


restore = restore_text


def _label(records: Records, structure: Structure, settings: Settings, like: Reading | None) -> str:
    def sample() -> list[list[str]]:
        rows = map(records.cells, structure.rows[:: sample_step(len(structure.rows), len(structure.names))])
        return [cells for cells in rows if len(cells) == len(structure.names)]

    if structure.header is None and not is_position(settings.label) and settings.label != NO_LABEL:
        raise NoLabelError(
            "the first row is data, not a header, so give the label's position, "
            f"from --label 0 to --label {len(structure.names) - 1}; or set read.header to true",
            label_candidates(structure.names, sample()),
        )
    return label_column(structure.names, settings.label, like, sample)


def _details(codec: TextCodec, records: Records, structure: Structure, mark: str) -> dict[str, str]:
    details = {
        "encoding": codec.encoding,
        "delimiter": records.dialect.name,
        "header": "none" if structure.header is None else f"line {records.lines[structure.header]}",
    }
    if records.dialect.quote != '"':
        details["quotes"] = "single" if records.dialect.quote else "none"
    if mark == ",":
        details["decimal"] = "comma"
    left_out = {
        "titles and repeated headers": structure.skipped,
        "units": structure.units,
        "totals": structure.totals,
    }
    for what, skipped in left_out.items():
        if len(skipped):
            lines = ", ".join(map(str, records.lines[skipped[:10]]))
            details[what] = f"line {lines}{', ...' if len(skipped) > 10 else ''}"
    return details


# Parsing the rows into columns with Arrow, a slab at a time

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
    return map(slice, starts, [*starts[1:], len(structure.rows)], strict=False)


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
