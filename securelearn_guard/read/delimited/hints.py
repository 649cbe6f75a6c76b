"""What the first rows say about how numbers are written. Whole columns have the last word."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.read.columns.numbers import without_unit
from securelearn_guard.read.delimited.dialect import Dialect
from securelearn_guard.read.delimited.header import number_masks
from securelearn_guard.read.delimited.outline import Outline

_EXACT_DIGITS = 15  # a longer whole number, such as an ID, would lose digits as a float


@dataclass(frozen=True)
class Hints:
    mark: str  # the usual decimal mark
    marks: list[str]  # each column's own
    plain: list[str]  # the columns that are likely to hold nothing but numbers and gaps


def number_hints(outline: Outline, dialect: Dialect, decimal: str | None) -> Hints:
    """`decimal` is the policy's mark, if it names one."""
    point, comma, gaps = number_masks(outline.head, len(outline.names))
    cells = [cell for row in outline.head for cell in row]
    has_comma = np.array(["," in cell for cell in cells], bool).reshape(point.shape)
    is_long = np.array([len(cell) > _EXACT_DIGITS and cell.isdigit() for cell in cells], bool).reshape(
        point.shape
    )
    leaning = comma.sum(axis=0) - point.sum(axis=0)
    if (has_comma & ~point & ~comma).any():
        amounts = [[without_unit(cell) if len(cell) < 40 else cell for cell in row] for row in outline.head]
        if_point, if_comma, _ = number_masks(amounts, len(outline.names))
        own_leaning = if_comma.sum(axis=0) - if_point.sum(axis=0)
    else:
        own_leaning = leaning
    # Where nothing else settles what 1,234 means, semicolons do: they are used because the comma is taken.
    tie_break = dialect.delimiter == ";" and (comma & has_comma).any()
    mark = decimal or ("," if leaning.sum() + tie_break / 2 > 0 else ".")
    numbers = (comma if mark == "," else point) & ~is_long
    is_plain = (numbers | gaps).all(axis=0) & numbers.any(axis=0)
    return Hints(
        mark=mark,
        marks=["," if lean > 0 else "." if lean < 0 else mark for lean in own_leaning],
        plain=[outline.names[position] for position in np.flatnonzero(is_plain)],
    )
