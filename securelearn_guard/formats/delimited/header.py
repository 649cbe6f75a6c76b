"""Which records are rows, and which a title, a header, units, totals or blank."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.arrow import from_numpy, from_strings, matches, to_numpy
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import MISSING_VALUES, Cells, are_numbers, without_unit
from securelearn_guard.formats.columns import TEXT_WORDS, unique_names
from securelearn_guard.formats.delimited.records import LINE_END, Dialect, Records
from securelearn_guard.formats.labels import NO_LABEL, is_position
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS
from securelearn_guard.phrases import counted


def count_titles(head: list[list[str]], width: int, settings: Settings) -> int:
    """Above a header, a title is whatever cannot be a row. With no header, it is a lone phrase."""
    for count, cells in enumerate(head[:-1]):
        below = [row for row in head[count + 1 :] if len(row) == width]
        is_comment = cells[0].startswith("#") and len(cells) != width
        is_named = len(cells) == width and bool(_label_names(cells, settings.label))
        is_full = not is_comment and sum(map(bool, cells)) > max(1, width / 2)
        if is_named or (is_full and not _stands_above_label(cells, below, settings.label)):
            if count and is_header(cells, below, settings):
                return count
            break
    phrases = (len(cells) < width and (cells[0].startswith("#") or is_phrase(cells)) for cells in head)
    return next((count for count, is_title in enumerate(phrases) if not is_title), 0)


def _stands_above_label(cells: list[str], below: list[list[str]], label: str | None) -> bool:
    """Whether the next record names the label, and this one holds none of its classes."""
    for position in _label_names(below[0], label) if len(below) > 2 else ():
        if not {row[position] for row in below[1:]} & {below[0][position], *cells}:
            return not _label_names(cells, label)
    return False


def is_phrase(cells: list[str]) -> bool:
    """Whether the record is words in its first cell and nothing else, as a title is."""
    return not any(cells[1:]) and any(character.isalpha() for character in cells[0])


def is_header(top: list[str], below: list[list[str]], settings: Settings) -> bool:
    """In order of weight: the label's name, a class in the label's place, words over numbers, repeats."""
    if settings.read.header is not None:
        return settings.read.header
    below = [row for row in below if row != top]
    if not below or len(top) != len(below[0]):
        return not is_position(settings.label)
    recurring = {n for n, cell in enumerate(top) if cell and any(row[n] == cell for row in below)}
    named = _label_names(top, settings.label)
    if named - recurring or (_counts_columns(top) and len(recurring) < len(top)):
        return True
    if settings.label and is_position(settings.label) and int(settings.label) in recurring:
        return False
    point, comma, missing = number_masks([top, *below], len(top))
    numbers = point | comma
    over_numbers = (numbers[1:].sum(axis=0) > (~numbers & ~missing)[1:].sum(axis=0)) & ~missing[0]
    if over_numbers.any():
        return bool(numbers[0, over_numbers].mean() < 0.5)
    is_named_text = any(cell.lower() in TEXT_WORDS for cell in top)
    return not (recurring - named) and (is_named_text or not is_position(settings.label))


def _label_names(top: list[str], label: str | None) -> set[int]:
    """The positions of the cells that read as the label's name."""
    if label == NO_LABEL:
        return set()
    if label is None:
        return {position for position, cell in enumerate(top) if cell.lower() in CONVENTIONAL_LABELS}
    if is_position(label):
        return {position for position in _label_names(top, None) & {int(label)} if len(top[position]) > 1}
    return {position for position, cell in enumerate(top) if cell.casefold() == label.casefold()}


def _counts_columns(top: list[str]) -> bool:
    """Whether these are the names 0, 1, 2... that pandas gives to the columns of an array."""
    names = top[1:] if top[0] == "" else top
    return len(names) > 2 and names == [str(position) for position in range(len(names))]


def number_masks(rows: list[list[str]], width: int) -> tuple[Mask, Mask, Mask]:
    """Rows x columns: numbers if the decimal mark is a point, numbers if it is a comma, missing values."""
    cells = [cell for row in rows for cell in row]
    strings = from_strings(cells)
    missing = np.array([cell in MISSING_VALUES for cell in cells], bool)
    point, comma = are_numbers(strings, "."), are_numbers(strings, ",")
    return point.reshape(-1, width), comma.reshape(-1, width), missing.reshape(-1, width)


_EXACT_DIGITS = 15  # a longer whole number, such as an ID, would lose digits as a float


@dataclass(frozen=True)
class NumberHints:
    """What the first rows suggest about numbers: their columns and decimal marks."""

    mark: str  # the usual decimal mark
    marks: list[str]  # each column's own
    plain: list[str]  # the columns that are likely to hold nothing but numbers and missing values


def number_hints(structure: Structure, dialect: Dialect, decimal: str | None) -> NumberHints:
    """`decimal` is the policy's mark, if it names one."""
    point, comma, missing = number_masks(structure.head, len(structure.names))
    cells = [cell for row in structure.head for cell in row]
    has_comma = np.array(["," in cell for cell in cells], bool).reshape(point.shape)
    is_long = np.array([len(cell) > _EXACT_DIGITS and cell.isdigit() for cell in cells], bool).reshape(
        point.shape
    )
    leaning = comma.sum(axis=0) - point.sum(axis=0)
    if (has_comma & ~point & ~comma).any():
        amounts = [[without_unit(cell) if len(cell) < 40 else cell for cell in row] for row in structure.head]
        if_point, if_comma, _ = number_masks(amounts, len(structure.names))
        own_leaning = if_comma.sum(axis=0) - if_point.sum(axis=0)
    else:
        own_leaning = leaning
    # Where nothing else settles what 1,234 means, semicolons do: they are used because the comma is taken.
    tie_break = dialect.delimiter == ";" and (comma & has_comma).any()
    mark = decimal or ("," if leaning.sum() + tie_break / 2 > 0 else ".")
    numbers = (comma if mark == "," else point) & ~is_long
    is_plain = (numbers | missing).all(axis=0) & numbers.any(axis=0)
    return NumberHints(
        mark=mark,
        marks=["," if lean > 0 else "." if lean < 0 else mark for lean in own_leaning],
        plain=[structure.names[position] for position in np.flatnonzero(is_plain)],
    )


_HEAD_RECORDS, _HEAD_CELLS, _MIN_HEAD_RECORDS = 200, 10_000, 12


@dataclass(frozen=True)
class Structure:
    """The names of a file's columns, and which of its records are the header, rows or neither."""

    names: list[str]
    header: int | None  # a record
    rows: Ints  # records
    skipped: Ints  # the records that are titles or comments, or repeat the header
    head: list[list[str]]  # the cells of the first few rows
    units: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the record of units, if any
    totals: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the records of totals


def find_structure(records: Records, settings: Settings) -> Structure:
    """Find the header and the rows, leaving out titles, comments and blank lines."""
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
    return Structure(names, header, np.flatnonzero(is_row), skipped, below if len(names) == width else [])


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
        if size > _HEAD_CELLS and len(head) >= _MIN_HEAD_RECORDS:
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


_TOTAL = r"(?i:(?:grand |sub)?(?:total(?:s|e|es)?|sum(?:me|a|ma)?|gesamt|totaal|итого|合计|合計|总计):?)"
_STATISTIC = r"(?i:average|avg|mean|median|min|max|count|std|stdev):?"
_NO_UNIT = r"(?i)-*|\[.*\]|\(.*\)|units?:?"


def without_units(structure: Structure, label: str) -> Structure:
    """Leave out a first row that has no class, and has words in place of every number."""
    if structure.header is None or len(structure.head) < 4:
        return structure
    position, (top, *below) = structure.names.index(label), structure.head
    if top[position] and any(row[position] == top[position] for row in below):
        return structure
    point, comma, missing = number_masks(structure.head, len(structure.names))
    numbers = point | comma
    words = ~numbers & ~missing
    over_numbers = numbers[1:].sum(axis=0) > words[1:].sum(axis=0)
    units = int((words[0] & over_numbers).sum())
    if numbers[0].any() or units < (1 if re.fullmatch(_NO_UNIT, top[position]) else 2):
        return structure
    return replace(structure, rows=structure.rows[1:], head=below, units=structure.rows[:1])


def without_totals(records: Records, structure: Structure, label: str) -> Structure:
    """Leave out the last rows that hold a word such as "Total", numbers, and no class."""
    while len(structure.rows) > 2 and _is_named_total(records, structure, structure.names.index(label)):
        structure = without_last_row(structure)
    return structure


def without_last_row(structure: Structure) -> Structure:
    """The structure with its last row counted among the totals."""
    rows, totals = structure.rows[:-1], np.append(structure.rows[-1], structure.totals)
    return replace(structure, rows=rows, head=structure.head[: len(rows)], totals=totals)


def _is_named_total(records: Records, structure: Structure, label: int) -> bool:
    cells = records.cells(structure.rows[-1])
    word = next((cell for cell in cells if cell), "")
    if len(cells) != len(structure.names) or not re.fullmatch(f"{_TOTAL}|{_STATISTIC}", word):
        return False
    point, comma, missing = number_masks([cells], len(cells))
    if not (point | comma).any() or (~point & ~comma & ~missing).sum() > 1:
        return False
    if not cells[label]:
        return True
    # In the label's place there may be the word itself, or the sum of the labels. No other row has either.
    above = records.strings[structure.rows[0] : structure.rows[-1]]
    edge = f"[{records.dialect.separators}]"
    before = f"(?:[^{records.dialect.separators}]*{edge}){{{min(label, 1000)}}}"
    cell = rf"""[ "']*\Q{cells[label]}\E[ "']*"""
    is_class = matches(above, rf"(?s){before}(?:.*{edge})?{cell}(?:{edge}.*|\s*)").any()
    return bool(re.fullmatch(_TOTAL, word)) and not is_class


def ends_in_sums(records: Records, structure: Structure, cells: Mapping[str, Cells]) -> bool:
    """Whether the last row holds nothing but the sums of the columns above it."""
    last = dict(zip(structure.names, records.cells(structure.rows[-1]), strict=False))
    columns = [cells[name] for name, cell in last.items() if cell]
    return 0 < len(columns) < len(cells) and all(_ends_in_sum(column) for column in columns)


def _ends_in_sum(column: Cells) -> bool:
    if not isinstance(column, np.ndarray) or np.count_nonzero(np.nan_to_num(column[:-1])) < 5:
        return False
    with np.errstate(all="ignore"):
        return bool(column[-1] != 0 and abs(np.nansum(column[:-1]) / column[-1] - 1) < 1e-4)


def refuse_swallowed_rows(
    records: Records, structure: Structure, label: str, labels: pa.ChunkedArray
) -> None:
    """Two stray quotes make one valid cell of all the rows between them. Its lines give it away."""
    rows = structure.rows[structure.rows < records.quoted.stop]
    spans = np.diff(records.lines, append=records.lines[-1] + 2)[rows] if len(rows) else rows
    if not (spans > 1).any():
        return
    rows, delimiter = rows[spans > 1], records.dialect.delimiter
    by_record = pc.split_pattern(records.strings.take(from_numpy(rows)), records.newline[-1:].decode())
    lines, owners = by_record.flatten(), to_numpy(pc.list_parent_indices(by_record))
    is_whole = to_numpy(pc.count_substring(lines, delimiter)) == len(structure.names) - 1
    if not is_whole.any():
        return
    cells = pc.split_pattern(lines.filter(from_numpy(is_whole)), delimiter).flatten()
    in_place = cells.take(
        from_numpy(np.arange(structure.names.index(label), len(cells), len(structure.names)))
    )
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
