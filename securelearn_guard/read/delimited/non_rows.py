"""Records that parse as one row but are none, or are many: units, totals, and rows inside a stray quote."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, from_strings, matches, to_numpy
from securelearn_guard.errors import InputError
from securelearn_guard.phrases import counted
from securelearn_guard.read.columns.column import Cells
from securelearn_guard.read.delimited.header import number_masks
from securelearn_guard.read.delimited.outline import Outline
from securelearn_guard.read.delimited.records import Records

_TOTAL = r"(?i:(?:grand |sub)?(?:total(?:s|e|es)?|sum(?:me|a|ma)?|gesamt|totaal|итого|合计|合計|总计):?)"
_STATISTIC = r"(?i:average|avg|mean|median|min|max|count|std|stdev):?"
_NO_UNIT = r"(?i)-*|\[.*\]|\(.*\)|units?:?"


def without_units(outline: Outline, label: str) -> Outline:
    """Leave out a first row that has no class, and has words in place of every number."""
    if outline.header is None or len(outline.head) < 4:
        return outline
    position, (top, *below) = outline.names.index(label), outline.head
    if top[position] and any(row[position] == top[position] for row in below):
        return outline
    point, comma, gaps = number_masks(outline.head, len(outline.names))
    numbers = point | comma
    words = ~numbers & ~gaps
    over_numbers = numbers[1:].sum(axis=0) > words[1:].sum(axis=0)
    units = int((words[0] & over_numbers).sum())
    if numbers[0].any() or units < (1 if re.fullmatch(_NO_UNIT, top[position]) else 2):
        return outline
    return replace(outline, rows=outline.rows[1:], head=below, units=outline.rows[:1])


def without_totals(records: Records, outline: Outline, label: str) -> Outline:
    """Leave out the last rows that hold a word such as "Total", numbers, and no class."""
    while len(outline.rows) > 2 and _is_named_total(records, outline, outline.names.index(label)):
        outline = without_last_row(outline)
    return outline


def without_last_row(outline: Outline) -> Outline:
    rows, totals = outline.rows[:-1], np.append(outline.rows[-1], outline.totals)
    return replace(outline, rows=rows, head=outline.head[: len(rows)], totals=totals)


def _is_named_total(records: Records, outline: Outline, label: int) -> bool:
    cells = records.cells(outline.rows[-1])
    word = next((cell for cell in cells if cell), "")
    if len(cells) != len(outline.names) or not re.fullmatch(f"{_TOTAL}|{_STATISTIC}", word):
        return False
    point, comma, gaps = number_masks([cells], len(cells))
    if not (point | comma).any() or (~point & ~comma & ~gaps).sum() > 1:
        return False
    if not cells[label]:
        return True
    # In the label's place there may be the word itself, or the sum of the labels. No other row has either.
    above = records.strings[outline.rows[0] : outline.rows[-1]]
    edge = f"[{records.dialect.separators}]"
    before = f"(?:[^{records.dialect.separators}]*{edge}){{{min(label, 1000)}}}"
    cell = rf"""[ "']*\Q{cells[label]}\E[ "']*"""
    is_class = matches(above, rf"(?s){before}(?:.*{edge})?{cell}(?:{edge}.*|\s*)").any()
    return bool(re.fullmatch(_TOTAL, word)) and not is_class


def ends_in_sums(records: Records, outline: Outline, cells: Mapping[str, Cells]) -> bool:
    """Whether the last row holds nothing but the sums of the columns above it."""
    last = dict(zip(outline.names, records.cells(outline.rows[-1]), strict=False))
    columns = [cells[name] for name, cell in last.items() if cell]
    return 0 < len(columns) < len(cells) and all(_ends_in_sum(column) for column in columns)


def _ends_in_sum(column: Cells) -> bool:
    if not isinstance(column, np.ndarray) or np.count_nonzero(np.nan_to_num(column[:-1])) < 5:
        return False
    with np.errstate(all="ignore"):
        return bool(column[-1] != 0 and abs(np.nansum(column[:-1]) / column[-1] - 1) < 1e-4)


def refuse_swallowed_rows(records: Records, outline: Outline, label: str, labels: pa.ChunkedArray) -> None:
    """Two stray quotes make one valid cell of all the rows between them. Its lines give it away."""
    rows = outline.rows[outline.rows < records.quoted.stop]
    spans = np.diff(records.lines, append=records.lines[-1] + 2)[rows] if len(rows) else rows
    if not (spans > 1).any():
        return
    rows, delimiter = rows[spans > 1], records.dialect.delimiter
    by_record = pc.split_pattern(records.strings.take(from_numpy(rows)), records.newline[-1:].decode())
    lines, owners = by_record.flatten(), to_numpy(pc.list_parent_indices(by_record))
    is_whole = to_numpy(pc.count_substring(lines, delimiter)) == len(outline.names) - 1
    if not is_whole.any():
        return
    cells = pc.split_pattern(lines.filter(from_numpy(is_whole)), delimiter).flatten()
    in_place = cells.take(from_numpy(np.arange(outline.names.index(label), len(cells), len(outline.names))))
    classes = pc.utf8_trim_whitespace(pc.unique(labels))
    classes = classes.filter(pc.invert(pc.is_in(classes, from_strings([""]))))
    padding = f" \r\n{records.dialect.quote}"
    has_class = to_numpy(pc.is_in(pc.utf8_trim(in_place, padding).cast(pa.string()), classes))
    filled, whole, labelled = (
        np.bincount(found, minlength=len(rows))
        for found in (owners[~matches(lines, r"\s*")], owners[is_whole], owners[is_whole][has_class])
    )
    # The line with the record's own label is always one. Where line breaks in cells are usual, so is chance.
    suspect = (whole >= 0.8 * filled) & (labelled > 1)
    if suspect.sum() < (filled > 1).sum() / 2:
        suspect &= labelled > 3
    if suspect.any():
        first = suspect.argmax()
        raise InputError(
            f"line {records.lines[rows[first]]} opens a quote that takes in the next "
            f"{counted(int(filled[first]) - 1, 'line')}, which look like rows; remove the stray quote, "
            "or put the cell in quotes and double the quote inside it"
        )
