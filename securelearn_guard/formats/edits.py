"""`Edits` as a format needs them: which cells get new values, and how rows move."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Array, Ints
from securelearn_guard.errors import InputError
from securelearn_guard.formats.table import DictColumn, Edits, Table, Undo, normalize_label


@dataclass(frozen=True)
class EditPlan:
    """The rows and new cells of a repaired copy. It has the input's rows `sources`, in that order."""

    sources: Ints
    kept: int  # the rows after these are appended copies
    touched: Ints  # the input's rows that were dropped or edited
    number_rows: Ints
    numbers: Array  # the numbers of `number_rows`
    moved: Array  # which of those differ from the source's
    strings: dict[str, dict[int, str | None]]  # column, the label's included -> row -> new value

    def number_cells(self) -> Iterator[tuple[int, Ints, Array]]:
        """For each column of numbers that changes: its position, the rows, and their new values."""
        for column in np.flatnonzero(self.moved.any(axis=0)).tolist():
            moved = self.moved[:, column]
            yield column, self.number_rows[moved], self.numbers[moved, column]


def plan_edits(table: Table, edits: Edits) -> EditPlan:
    """Turn edits of the input's rows into the rows and cells of the copy."""
    kept = np.setdiff1d(np.arange(len(table)), edits.drop)
    sources = np.append(kept, edits.copy_from).astype(np.int64)
    edited = np.array(sorted({*edits.labels, *edits.numbers, *edits.strings}), np.int64)

    restored = np.flatnonzero(np.isin(kept, list(edits.numbers)))
    number_rows = np.append(restored, np.arange(len(kept), len(sources)))
    old = table.features.numbers[sources[number_rows]]
    blocks = [edits.numbers[row][None] for row in kept[restored].tolist()]
    numbers = np.concatenate([old[:0], *blocks, *([edits.copy_numbers] if len(edits.copy_from) else [])])
    moved = (numbers != old) & ((numbers == numbers) | (old == old))

    columns = table.features.strings
    strings: dict[str, dict[int, str | None]] = defaultdict(dict)
    places = np.flatnonzero(np.isin(sources, edited))
    for place, row in zip(places.tolist(), sources[places].tolist(), strict=True):
        if row in edits.labels:
            strings[table.reading.label][place] = edits.labels[row]
        for name, value in edits.strings.get(row, {}).items():
            if value != _string_at(columns[name], row):
                strings[name][place] = value
    touched = np.union1d(edited, edits.drop).astype(np.int64)
    return EditPlan(sources, len(kept), touched, number_rows, numbers, moved, dict(strings))


def rows_leaving_folder(table: Table, edits: Edits) -> Ints:
    """The input's rows that `edits` give another value in a column that is stored as a folder's name."""
    if not table.from_folders:
        return edits.drop[:0]
    plan, label = plan_edits(table, edits), table.reading.label
    is_stored_so = [name in table.from_folders for name in table.features.number_names]
    places = plan.number_rows[plan.moved[:, np.array(is_stored_so, bool)].any(axis=1)].tolist()
    for name in table.from_folders:
        for place, word in plan.strings.get(name, {}).items():
            if name != label or normalize_label(word or "") != normalize_label(
                _string_at(table.labels, 0) or ""
            ):
                places.append(place)
    return plan.sources[sorted({place for place in places if place < plan.kept})]


def unfaithful(what: str) -> InputError:
    """The refusal to write a copy that would differ from its input in more than the edits."""
    return InputError(
        f"a copy would change {what}, so none is written; mend the flagged rows at their source"
    )


def row_undo(rows: int, kept: Ints, touched: Ints) -> Undo:
    """What `original_order` needs, for formats that save the touched rows whole."""
    return {"rows": rows, "touched": touched.tolist(), "dropped": np.setdiff1d(touched, kept).tolist()}


def original_order(undo: Undo) -> Ints:
    """The input's rows, as positions in the saved rows followed by the copy's."""
    is_kept = np.ones(undo["rows"], bool)
    is_kept[undo["dropped"]] = False
    order = np.cumsum(is_kept) - 1 + len(undo["touched"])
    order[undo["touched"]] = np.arange(len(undo["touched"]))
    return order


def _string_at(strings: DictColumn, row: int) -> str | None:
    code = int(strings.codes[row])
    return None if code < 0 else strings.values[code].as_py()
