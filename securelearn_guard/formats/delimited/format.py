"""Read delimited text, and rewrite or restore it so that all other bytes stay as they are."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import NoLabelError
from securelearn_guard.formats.cells import decode, with_units
from securelearn_guard.formats.columns import RawTable, non_feature_columns, to_table
from securelearn_guard.formats.delimited.cells import parse_cells
from securelearn_guard.formats.delimited.dialect import SPACES, Dialect, find_dialect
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
from securelearn_guard.formats.delimited.records import Records, find_records
from securelearn_guard.formats.edits import EditPlan, plan_edits
from securelearn_guard.formats.labels import is_position, label_candidates, label_column, sample_step
from securelearn_guard.formats.table import Edits, Reading, Table, Undo
from securelearn_guard.formats.text import Splice, TextCodec, open_text, restore_text, rewrite_text
from securelearn_guard.formats.vectors import Element, edited_vector, vector_edits, with_vectors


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
    structure = without_totals(records, without_units(structure, label), label)
    hints = number_hints(structure, records.dialect, settings.read.decimal)
    as_strings = {label, *non_feature_columns(settings)}
    numeric = [name for name in hints.plain if name not in as_strings]
    cells = parse_cells(records, structure, numeric, hints.mark)
    if ends_in_sums(records, structure, cells):
        structure = without_last_row(structure)
        cells = parse_cells(records, structure, numeric, hints.mark)
    refuse_swallowed_rows(records, structure, label, cells[label])
    raw = RawTable(
        format=("tsv" if records.dialect.delimiter == "\t" else "csv") + (".gz" if codec.gzipped else ""),
        cells=cells,
        label=label,
        lines=records.lines[structure.rows],
        mark=hints.mark,
        details=_details(codec, records, structure, hints.mark),
    )
    raw, elements = with_vectors(raw, settings, like)
    layout = DelimitedLayout(codec, records, structure, hints.marks, elements)
    return replace(to_table(raw, settings, like), layout=layout)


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

    if structure.header is None and not is_position(settings.label):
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
