"""Sort a file's columns into the label, the features, and those that only identify rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Ints
from securelearn_guard.model.table import Reading, Table
from securelearn_guard.phrases import listed, not_found, quoted
from securelearn_guard.read import limits
from securelearn_guard.read.columns.column import Cells, Column, are_stored_as_numbers, as_floats, read_column
from securelearn_guard.read.columns.features import to_features, words_of
from securelearn_guard.read.columns.holdout import held_out, holdout_columns, is_split
from securelearn_guard.read.columns.images import described
from securelearn_guard.read.columns.kinds import is_named_id
from securelearn_guard.read.columns.words import in_use, plainly_spelt, to_words

MOST_NOTES = 3


@dataclass(frozen=True)
class Sheet:
    """A file as named columns, before anything is known of their kinds."""

    format: str
    cells: Mapping[str, Cells]
    label: str
    lines: Ints | None = None
    mark: str = "."  # the usual decimal mark
    details: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # those that the format settles


def unique_names(names: Sequence[str]) -> list[str]:
    """Fill in empty and repeated names as pandas does, so that saving a file with it renames nothing."""
    limits.COLUMNS.check(len(names))
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, given in enumerate(names):
        name = first = given.strip() or f"Unnamed: {position}"
        while name in unique:
            repeats[first] += 1
            name = f"{first}.{repeats[first]}"
        unique[name] = None
    return list(unique)


def set_aside(settings: Settings) -> set[str]:
    """The columns that the policy keeps out of the features."""
    return {*settings.key, *settings.ignore, *holdout_columns(settings)}


def known_kinds(settings: Settings, like: Reading | None) -> dict[str, ColumnKind]:
    return {**(like.columns if like else {}), **settings.read.columns}


def to_table(sheet: Sheet, settings: Settings, like: Reading | None) -> Table:
    columns = _read_columns(sheet, settings, like)
    features = to_features(columns, len(sheet.cells[sheet.label]), like)
    others = words_of(columns, "id", "date")
    image = {"image": described(features.image_shape)} if features.image_shape else {}
    notes = (
        *sheet.notes,
        *_column_notes(columns),
        *(
            f"the policy names {quoted(name)}, which is not a column"
            for name in (*settings.ignore, *settings.read.columns)
            if name not in columns
        ),
    )
    kinds = {name: column.kind for name, column in columns.items()}
    return Table(
        path="",
        features=features,
        labels=to_words(sheet.cells[sheet.label]),
        others=others,
        holdout=held_out(others, settings, len(features)),
        lines=sheet.lines,
        arrays=(),
        reading=Reading(sheet.format, sheet.label, kinds, {**sheet.details, **image}, notes),
    )


def _column_notes(columns: Mapping[str, Column]) -> list[str]:
    """A batch that was saved another way can touch every column, and must not bury the findings."""
    notes = {name: column.note for name, column in columns.items() if column.note}
    if len(notes) <= MOST_NOTES:
        return list(notes.values())
    first, *others = notes
    return [f"{notes[first]}; likewise {listed(others, MOST_NOTES)}"]


def _read_columns(sheet: Sheet, settings: Settings, like: Reading | None) -> dict[str, Column]:
    cells = {name: values for name, values in sheet.cells.items() if name != sheet.label}
    for name in (*settings.key, *holdout_columns(settings)):
        if name not in cells:
            raise InputError(f"for the policy's key or holdout, {not_found('column', name, list(cells))}")
    if (twin := f"{sheet.label}.1") in cells and twin not in settings.ignore:
        raise InputError(f"two columns are named {quoted(sheet.label)}; rename one, or ignore {quoted(twin)}")
    aside, known = set_aside(settings), {**sheet.kinds, **known_kinds(settings, like)}
    columns = {
        name: Column("id", words=plainly_spelt(to_words(values)))
        if name in aside
        else read_column(name, values, known.get(name), sheet.mark, sheet.lines)
        for name, values in cells.items()
    }
    open_names = [name for name in columns if name not in aside and name not in known]
    for name in open_names:
        if (words := columns[name].words) and is_split(name, words):
            columns[name] = replace(columns[name], kind="id")
    if not any(_is_varying_feature(column) for column in columns.values()):
        # With nothing else to go on, distinct words such as names or addresses must be the feature.
        for name in open_names:
            is_plain_id = is_named_id(name) or are_stored_as_numbers(cells[name])
            words = columns[name].words
            if columns[name].kind == "id" and not is_plain_id and not (words and is_split(name, words)):
                columns[name] = replace(columns[name], kind="text")
    return columns


def _is_varying_feature(column: Column) -> bool:
    """A constant column teaches nothing, nor does the empty one that a trailing delimiter makes."""
    if column.words:
        return column.kind in ("category", "text") and len(in_use(column.words)[0]) > 1
    numbers = as_floats(column.numbers)
    return bool(np.fmin.reduce(numbers, initial=np.inf) < np.fmax.reduce(numbers, initial=-np.inf))
