"""Read delimited text, and rewrite or restore it so that all other bytes stay as they are."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import NoLabelError
from securelearn_guard.formats.cells import decode, with_units
from securelearn_guard.formats.columns import Sheet, set_aside, to_table
from securelearn_guard.formats.delimited.cells import parse_cells
from securelearn_guard.formats.delimited.dialect import SPACES, Dialect, find_dialect
from securelearn_guard.formats.delimited.header import (
    Outline,
    ends_in_sums,
    find_outline,
    number_hints,
    refuse_swallowed_rows,
    without_last_row,
    without_totals,
    without_units,
)
from securelearn_guard.formats.delimited.records import Records, find_records
from securelearn_guard.formats.edits import Changes, plan
from securelearn_guard.formats.labels import is_position, label_candidates, label_column, sample_step
from securelearn_guard.formats.table import Edits, Reading, Table, Undo
from securelearn_guard.formats.text import Splice, TextCodec, open_text, restore_text, rewrite_text
from securelearn_guard.formats.vectors import Element, edited_vector, vector_edits, with_vectors


def splices_for(
    table: Table,
    edits: Edits,
    records: Records,
    outline: Outline,
    marks: Sequence[str],
    elements: Mapping[str, Element],
) -> list[Splice]:
    changes = plan(table, edits)
    sources = outline.rows[changes.sources]
    bodies = _Bodies(records, sources.tolist())
    positions = {name: position for position, name in enumerate(outline.names)}
    _edit(bodies, table, changes, positions, marks)
    _edit_vectors(bodies, table, changes, positions, elements)

    offsets, newline = records.offsets, records.newline.decode()
    dropped = outline.rows[sorted(set(edits.drop.tolist()))]
    splices = [(int(offsets[record]), int(offsets[record + 1]), "") for record in dropped]
    for row in bodies.cells.keys() & range(changes.kept):
        start = int(offsets[sources[row]])
        splices.append((start, start + len(bodies.old(row).encode()), bodies.new(row)))
    if copies := "".join(bodies.new(row) + newline for row in range(changes.kept, len(sources))):
        last = outline.rows[-1]
        end = int(offsets[last + 1])
        is_open = records.text[end - 1] != records.newline[-1] and last not in dropped
        splices.append((end, end, newline + copies.removesuffix(newline) if is_open else copies))
    return sorted(splices)


class _Bodies:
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
    bodies: _Bodies, table: Table, changes: Changes, positions: Mapping[str, int], marks: Sequence[str]
) -> None:
    dialect = bodies.dialect
    for name, values in changes.words.items():
        position = positions[name]
        for row, value in values.items():
            cells = bodies.split(row)
            cells[position] = dialect.written(value or "", cells[position])
    for column, rows, numbers in changes.number_cells():
        if (name := table.features.number_names[column]) not in positions:
            continue
        position = positions[name]
        fits_unquoted = marks[position] != dialect.delimiter
        were_gaps = np.isnan(table.features.numbers[changes.sources[rows], column]).tolist()
        for row, new, was_gap in zip(rows.tolist(), decode(numbers, marks[position]), were_gaps, strict=True):
            cells = bodies.split(row)
            old = cells[position]
            if fits_unquoted and new and not old.strip("-0123456789.,"):
                cells[position] = new
            else:
                cells[position] = dialect.written(
                    new if was_gap else with_units(new, dialect.unquoted(old)), old
                )


def _edit_vectors(
    bodies: _Bodies,
    table: Table,
    changes: Changes,
    positions: Mapping[str, int],
    elements: Mapping[str, Element],
) -> None:
    for name, row, length, spellings, was_missing in vector_edits(table, changes, elements):
        cells, position = bodies.split(row), positions[name]
        old = None if was_missing else bodies.dialect.unquoted(cells[position])
        cells[position] = bodies.dialect.written(edited_vector(old, length, spellings), cells[position])


@dataclass(frozen=True)
class Layout:
    codec: TextCodec
    records: Records
    outline: Outline
    marks: list[str]  # each column's decimal mark
    elements: dict[str, Element]  # the columns of numbers that come from vectors


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    text, codec = open_text(content, settings.read.encoding, "CSV")
    records = find_records(text, find_dialect(text, settings.read.delimiter))
    outline = find_outline(records, settings)
    label = _label(records, outline, settings, like)
    outline = without_totals(records, without_units(outline, label), label)
    hints = number_hints(outline, records.dialect, settings.read.decimal)
    as_strings = {label, *set_aside(settings)}
    numeric = [name for name in hints.plain if name not in as_strings]
    cells = parse_cells(records, outline, numeric, hints.mark)
    if ends_in_sums(records, outline, cells):
        outline = without_last_row(outline)
        cells = parse_cells(records, outline, numeric, hints.mark)
    refuse_swallowed_rows(records, outline, label, cells[label])
    sheet = Sheet(
        format=("tsv" if records.dialect.delimiter == "\t" else "csv") + (".gz" if codec.gzipped else ""),
        cells=cells,
        label=label,
        lines=records.lines[outline.rows],
        mark=hints.mark,
        details=_details(codec, records, outline, hints.mark),
    )
    sheet, elements = with_vectors(sheet, settings, like)
    layout = Layout(codec, records, outline, hints.marks, elements)
    return replace(to_table(sheet, settings, like), layout=layout)


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    layout = table.layout
    assert isinstance(layout, Layout)
    splices = splices_for(table, edits, layout.records, layout.outline, layout.marks, layout.elements)
    return rewrite_text(layout.records.text, layout.codec, splices)


restore = restore_text


def _label(records: Records, outline: Outline, settings: Settings, like: Reading | None) -> str:
    def sample() -> list[list[str]]:
        rows = map(records.cells, outline.rows[:: sample_step(len(outline.rows), len(outline.names))])
        return [cells for cells in rows if len(cells) == len(outline.names)]

    if outline.header is None and not is_position(settings.label):
        raise NoLabelError(
            "the first row is data, not a header, so give the label's position, "
            f"from --label 0 to --label {len(outline.names) - 1}; or set read.header to true",
            label_candidates(outline.names, sample()),
        )
    return label_column(outline.names, settings.label, like, sample)


def _details(codec: TextCodec, records: Records, outline: Outline, mark: str) -> dict[str, str]:
    details = {
        "encoding": codec.encoding,
        "delimiter": records.dialect.name,
        "header": "none" if outline.header is None else f"line {records.lines[outline.header]}",
    }
    if records.dialect.quote != '"':
        details["quotes"] = "single" if records.dialect.quote else "none"
    if mark == ",":
        details["decimal"] = "comma"
    left_out = {
        "titles and repeated headers": outline.skipped,
        "units": outline.units,
        "totals": outline.totals,
    }
    for what, skipped in left_out.items():
        if len(skipped):
            lines = ", ".join(map(str, records.lines[skipped[:10]]))
            details[what] = f"line {lines}{', ...' if len(skipped) > 10 else ''}"
    return details
