"""Read one column of cells as numbers or as words."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind
from securelearn_guard.model.arrays import Floats, Ints
from securelearn_guard.model.table import Words
from securelearn_guard.phrases import counted, quoted
from securelearn_guard.read import limits
from securelearn_guard.read.columns.kinds import are_mostly_numbers, kind_of_numbers, kind_of_words
from securelearn_guard.read.columns.numbers import parse_measurements
from securelearn_guard.read.columns.words import counts_of, in_use, plainly_spelt, to_words, without_gaps

Cells: TypeAlias = pa.Array | pa.ChunkedArray | Floats


@dataclass(frozen=True)
class Column:
    kind: ColumnKind
    numbers: Cells | None = None  # if the kind is "number"
    words: Words | None = None  # otherwise
    note: str | None = None


def read_column(name: str, cells: Cells, kind: ColumnKind | None, mark: str, lines: Ints | None) -> Column:
    """`kind` is None if it is to be worked out, and `mark` is the file's usual decimal mark."""
    if are_stored_as_numbers(cells):
        kind = kind or kind_of_numbers(name, as_floats(cells))
        return Column(kind, numbers=cells) if kind == "number" else Column(kind, words=spelt(cells))
    assert not isinstance(cells, np.ndarray)
    if pa.types.is_temporal(cells.type):
        return Column(kind if kind in ("category", "id") else "date", words=to_words(cells))
    words = without_gaps(to_words(cells))
    if kind == "number" or (kind is None and not _are_too_long_for_floats(words)):
        values = parse_measurements(words.values, mark)
        numbers = np.append(values, np.nan)[words.codes]
        if kind is None and are_mostly_numbers(values, counts_of(words)):
            kind = kind_of_numbers(name, numbers)
        if kind == "number":
            return Column(kind, numbers=numbers, note=_stray_words(name, words, values, lines))
    kind = kind or kind_of_words(name, *in_use(words), len(cells))
    if kind in ("category", "text"):
        longest = to_numpy(pc.binary_length(words.values)).max(initial=0)
        limits.CELL_BYTES.check(int(longest), f" in {quoted(name)}")
    return Column(kind, words=plainly_spelt(words))


def is_numeric(type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_decimal(type))


def are_stored_as_numbers(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) or is_numeric(cells.type)


def as_floats(cells: Cells) -> Floats:
    return cells if isinstance(cells, np.ndarray) else to_numpy(cells.cast(pa.float64(), safe=False), np.nan)


def spelt(numbers: Cells) -> Words:
    """Whole numbers are spelt alike whether the file held them as integers or as floats."""
    cells = from_numpy(numbers, np.isnan(numbers)) if isinstance(numbers, np.ndarray) else numbers
    try:
        return to_words(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return without_gaps(to_words(cells))


def _are_too_long_for_floats(words: Words) -> bool:
    return len(words.values) > 0 and bool(matches(words.values, r"\d{17,}").all())


def _stray_words(name: str, words: Words, values: Floats, lines: Ints | None) -> str | None:
    """Where they are, but not what they say: notes reach logs and comments, and a cell may be private."""
    rows = np.flatnonzero(np.append(np.isnan(values), False)[words.codes])
    if len(rows) == 0:
        return None
    first = f"row {rows[0]}" if lines is None else f"line {lines[rows[0]]}"
    return (
        f"{quoted(name)} is a column of numbers with words in {counted(len(rows), 'cell')}, "
        f"read as gaps (first on {first})"
    )
