"""Read, rewrite and restore delimited text."""

from dataclasses import dataclass, replace

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import NoLabelError
from securelearn_guard.model.table import Edits, Reading, Table, Undo
from securelearn_guard.read.columns.sheet import Sheet, set_aside, to_table
from securelearn_guard.read.delimited.cells import parse_cells
from securelearn_guard.read.delimited.detection import find_dialect
from securelearn_guard.read.delimited.hints import number_hints
from securelearn_guard.read.delimited.non_rows import (
    ends_in_sums,
    refuse_swallowed_rows,
    without_last_row,
    without_totals,
    without_units,
)
from securelearn_guard.read.delimited.outline import Outline, find_outline
from securelearn_guard.read.delimited.packing import Packing, open_text
from securelearn_guard.read.delimited.records import Records, find_records
from securelearn_guard.read.delimited.vectors import Element, with_vectors
from securelearn_guard.read.delimited.writing import spliced, splices_for
from securelearn_guard.read.labels import is_position, label_candidates, label_column


@dataclass(frozen=True)
class Layout:
    packing: Packing
    records: Records
    outline: Outline
    marks: list[str]  # each column's decimal mark
    elements: dict[str, Element]  # the columns of numbers that come from vectors


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    text, packing = open_text(content, settings.read.encoding)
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
        format=("tsv" if records.dialect.delimiter == "\t" else "csv") + (".gz" if packing.gzipped else ""),
        cells=cells,
        label=label,
        lines=records.lines[outline.rows],
        mark=hints.mark,
        details=_details(packing, records, outline, hints.mark),
    )
    sheet, elements = with_vectors(sheet, settings, like)
    layout = Layout(packing, records, outline, hints.marks, elements)
    return replace(to_table(sheet, settings, like), layout=layout)


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    layout = table.layout
    assert isinstance(layout, Layout)
    splices = splices_for(table, edits, layout.records, layout.outline, layout.marks, layout.elements)
    text, reverse = spliced(layout.records.text, splices)
    packing = layout.packing
    return packing.pack(text), {"encoding": packing.encoding, "gzipped": packing.gzipped, "splices": reverse}


def restore(copy: bytes, undo: Undo) -> bytes:
    packing = Packing(undo["encoding"], undo["gzipped"])
    return packing.pack(spliced(packing.unpack(copy), undo["splices"])[0])


def _label(records: Records, outline: Outline, settings: Settings, like: Reading | None) -> str:
    def sample() -> list[list[str]]:
        rows = map(records.cells, outline.rows[:: len(outline.rows) // 200 + 1])
        return [cells for cells in rows if len(cells) == len(outline.names)]

    if outline.header is None and not is_position(settings.label):
        raise NoLabelError(
            "the first row is data, not a header, so give the label's position, "
            f"from --label 0 to --label {len(outline.names) - 1}; or set read.header to true",
            label_candidates(outline.names, sample()),
        )
    return label_column(outline.names, settings.label, like, sample)


def _details(packing: Packing, records: Records, outline: Outline, mark: str) -> dict[str, str]:
    details = {
        "encoding": packing.encoding,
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
