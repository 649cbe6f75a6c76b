"""Edit delimited text by replacing stretches of it, so that all other bytes stay as they are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from securelearn_guard.model.table import Edits, Table
from securelearn_guard.read.changes import Changes, plan
from securelearn_guard.read.columns.numbers import spell, with_units
from securelearn_guard.read.delimited.dialect import SPACES, Dialect
from securelearn_guard.read.delimited.outline import Outline
from securelearn_guard.read.delimited.records import Records
from securelearn_guard.read.delimited.vectors import Element, edited_vector

Splice = tuple[int, int, str]  # the bytes from one offset to another give way to this text


def spliced(text: bytes, splices: Iterable[Splice]) -> tuple[bytes, list[Splice]]:
    """The new text, and the splices that turn it back. Splices are in the order of the text."""
    parts, reverse, done, shift = [], [], 0, 0
    for start, end, replacement in splices:
        new = replacement.encode()
        parts += [text[done:start], new]
        reverse.append((start + shift, start + shift + len(new), text[start:end].decode()))
        done, shift = end, shift + len(new) - (end - start)
    return b"".join([*parts, text[done:]]), reverse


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
        for row, new, was_gap in zip(rows.tolist(), spell(numbers, marks[position]), were_gaps, strict=True):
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
    """Each cell is written once, however many of its numbers change."""
    names = table.features.number_names
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        if name in elements:
            columns[elements[name].column].append(column)
    for name, own in columns.items():
        position, length = positions[name], elements[names[own[0]]].length
        places = np.array([elements[names[column]].position for column in own])
        for edit in np.flatnonzero(changes.moved[:, own].any(axis=1)).tolist():
            row, moved = int(changes.number_rows[edit]), changes.moved[edit, own]
            new = dict(
                zip(places[moved].tolist(), spell(changes.numbers[edit, own][moved], "."), strict=True)
            )
            cells = bodies.split(row)
            was_gap = np.isnan(table.features.numbers[changes.sources[row], own]).all()
            vector = edited_vector(None if was_gap else bodies.dialect.unquoted(cells[position]), length, new)
            cells[position] = bodies.dialect.written(vector, cells[position])
