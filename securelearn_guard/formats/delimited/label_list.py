"""A file of labels that is one column, with or without a header."""

import re

import numpy as np
import pyarrow.compute as pc

from securelearn_guard.arrow import from_strings, matches
from securelearn_guard.errors import NoRowsError
from securelearn_guard.formats.cells import are_numbers
from securelearn_guard.formats.delimited.header import Structure
from securelearn_guard.formats.delimited.records import Dialect, Records, first_lines
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS

ONE_COLUMN = Dialect("\x1f")  # a separator that no label holds
_TITLE_LINES = 5


def is_list(text: bytes) -> bool:
    """Whether each line is one label. It may hold spaces, unless it starts with an ID, as in `1.jpg cat`."""
    lines = re.sub(r'"[^"\n]*"', "_", first_lines(text)).split("\n")
    if 2 * sum(bool(re.search(r"[,;|\t]", line)) for line in lines) > len(lines):
        return False
    first_words = {words[0] for words in map(str.split, lines) if words[1:]}
    return len(first_words) < 0.9 * len(lines)


def list_structure(records: Records, label: str | None) -> Structure:
    """The header is a line that names the label, or a first line that is like none of those below it."""
    filled = np.flatnonzero(~matches(records.strings, r"[\s\x1a]*"))
    top = [records.cells(record)[0] for record in filled[:_TITLE_LINES].tolist()]
    if not top:
        raise NoRowsError("the file has no rows")
    lines = pc.utf8_trim(records.strings, ' \t\r\n"')
    is_alone = [pc.sum(pc.equal(lines, from_strings([cell])[0])).as_py() <= 1 for cell in top]
    names = [label.casefold()] if label else CONVENTIONAL_LABELS
    named = [place for place, cell in enumerate(top) if cell.casefold() in names and is_alone[place]]
    if not named and (not is_alone[0] or are_numbers(from_strings(top[:2]), ".").all()):
        return Structure([label or "label"], None, filled, filled[:0], [])
    place = named[0] if named else 0
    if place + 1 == len(filled):
        raise NoRowsError("the file has a header but no rows")
    name = label or (top[place] if named else "label")
    return Structure([name], int(filled[place]), filled[place + 1 :], filled[:place], [])
