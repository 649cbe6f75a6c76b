"""Which records are a title, the header, blank, or rows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import NoLabelError, NoRowsError
from securelearn_guard.model.arrays import Ints, Mask
from securelearn_guard.read import limits
from securelearn_guard.read.columns.sheet import unique_names
from securelearn_guard.read.delimited.header import count_titles, is_header, is_phrase
from securelearn_guard.read.delimited.records import LINE_END, Records

_HEAD_RECORDS, _HEAD_CELLS, _FEWEST_HEAD_RECORDS = 200, 10_000, 12


@dataclass(frozen=True)
class Outline:
    names: list[str]
    header: int | None  # a record
    rows: Ints  # records
    skipped: Ints  # the records that are titles or comments, or repeat the header
    head: list[list[str]]  # the cells of the first few rows
    units: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the record of units, if any
    totals: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the records of totals


def find_outline(records: Records, settings: Settings) -> Outline:
    is_row = _are_filled(records)
    filled = np.flatnonzero(is_row)
    if len(filled) == 0:
        raise NoRowsError("the file has no rows")
    head = _head(records, filled)
    width = _usual_width(head)
    titles = count_titles(head, width, settings)
    top, below = head[titles], [cells for cells in head[titles + 1 :] if len(cells) == width]
    header, names, skipped = None, [str(position) for position in range(width)], filled[:titles]
    if is_header(top, below, settings):
        header, names = int(filled[titles]), unique_names(_completed(top, below))
        skipped = np.union1d(skipped, _repeated_headings(records, filled, header))
        is_row[header] = False
    skipped = np.union1d(skipped, _comments(records))
    is_row[skipped] = False
    if not is_row.any():
        raise NoRowsError("the file has a header but no rows")
    return Outline(names, header, np.flatnonzero(is_row), skipped, below if len(names) == width else [])


def _are_filled(records: Records) -> Mask:
    dialect = records.dialect
    filled = np.ones(len(records), bool)
    first_bytes = f" \t\r\n\x1a{dialect.delimiter}{dialect.quote}".encode()
    # Ctrl-Z ends a file that was saved under DOS.
    blank = rf"(?:[\s\x1a{dialect.separators}]|{dialect.quote * 2})*"
    filled[records.starting_with(first_bytes, blank)] = False
    return filled


def _comments(records: Records) -> Ints:
    """Lines such as "# Greetings" that cannot be rows, as they have no delimiter, and Markdown's fences."""
    return records.starting_with(b"#`", rf"(?:#+ [^\r\n{records.dialect.separators}]*|```\w*){LINE_END}")


def _head(records: Records, filled: Ints) -> list[list[str]]:
    head, size = [], 0
    for record in filled[:_HEAD_RECORDS]:
        head.append(records.cells(record))
        limits.COLUMNS.check(len(head[-1]), f" on line {records.lines[record]}")
        size += len(head[-1])
        if size > _HEAD_CELLS and len(head) >= _FEWEST_HEAD_RECORDS:
            break
    return head


def _usual_width(head: list[list[str]]) -> int:
    widths = Counter(len(cells) for cells in head if len(cells) > 1)
    if not widths:
        raise NoLabelError(
            "the file has only one column; if cells have an unusual separator, set read.delimiter"
        )
    return widths.most_common(1)[0][0]


def _completed(header: list[str], below: list[list[str]]) -> list[str]:
    """R leaves its row names out of the header. Some files end each row, or the header, with a delimiter."""
    if len(below) >= 2 and not any(header[len(below[0]) :]):
        header = header[: len(below[0])]
    if len(below) < 2 or len(header) != len(below[0]) - 1:
        return header
    return ["", *header] if any(row[-1] for row in below) else [*header, ""]


def _repeated_headings(records: Records, filled: Ints, header: int) -> Ints:
    """Files that were joined end to end repeat their header, and perhaps a title above it."""
    body = records.body(header)
    if not any(character.isalpha() for character in body):
        return filled[:0]
    found = []
    first_bytes = body.encode()[:1] + "\N{BYTE ORDER MARK}".encode()[:1]
    start = "".join(f"\\x{{{ord(character):x}}}" for character in body[:200])
    for record in records.starting_with(first_bytes, rf"(?s)\x{{feff}}?{start}.*{LINE_END}"):
        if record > header and records.body(record).lstrip("\N{BYTE ORDER MARK}") == body:
            found.append(record)
            above = filled[np.searchsorted(filled, record) - 1]
            if filled[0] < header < above and is_phrase(records.cells(above)):
                found.append(above)
    return np.array(found, np.int64)
