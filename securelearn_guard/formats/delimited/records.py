"""The dialect of a delimited text, and where each of its records starts."""

import codecs
import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.arrow import from_numpy, matches
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.text import as_one_string
from securelearn_guard.phrases import quoted

# How cells are separated and quoted, worked out from the first lines

SPACES = " "  # as a delimiter: any run of spaces or tabs
DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", SPACES: "spaces"}


@dataclass(frozen=True)
class Dialect:
    """How a file separates and quotes its cells, with the patterns that split a record."""

    delimiter: str = ","
    quote: str = '"'  # empty if quotes are ordinary characters
    escape: str = ""  # a backslash, if that and not doubling keeps a quote inside a cell

    @property
    def name(self) -> str:
        return DELIMITERS.get(self.delimiter, quoted(self.delimiter))

    # The patterns below suit both Python's `re` and Arrow's RE2.

    @property
    def separators(self) -> str:
        """The delimiter's characters, to go inside square brackets."""
        return r" \t" if self.delimiter == SPACES else f"\\x{ord(self.delimiter):02x}"

    @property
    def separator(self) -> str:
        return f"[{self.separators}]{'+' if self.delimiter == SPACES else ''}"

    @property
    def inside(self) -> str:
        """What may stand between a cell's quotes."""
        ordinary = f"[^{self.quote}{self.escape * 2}]*"
        escaped = r"|\\[\s\S]" if self.escape else ""
        return f"{ordinary}(?:(?:{self.quote * 2}{escaped}){ordinary})*"

    @property
    def after(self) -> str:
        """A closing quote, and any stray characters between it and the delimiter."""
        return f"{self.quote}(?:[^{self.quote}{self.separators}][^{self.separators}]*)?"

    @property
    def cell(self) -> str:
        if not self.quote:
            return f"[^{self.separators}]*"
        escaped = r"|\\." if self.escape else ""
        first = f"(?:[^ {self.quote}{self.separators}{self.escape * 2}]{escaped})"
        plain = f"(?:{first}(?:[^{self.separators}{self.escape * 2}]{escaped})*)?"
        padding = "" if self.delimiter == SPACES else " *"
        return f"{padding}(?:{self.quote}{self.inside}{self.after}|{plain})"

    @cached_property
    def _cell_and_separator(self) -> re.Pattern[str]:
        return re.compile(f"({self.cell}|[^{self.separators}]*)({self.separator}|\\Z)")

    def split(self, record: str) -> list[str]:
        """A record's cells as they are written, with quotes and padding. `record` has no line end."""
        if self.delimiter != SPACES and not self.escape and not (self.quote and self.quote in record):
            return record.split(self.delimiter)
        cells = []
        body = record.strip(" \t") if self.delimiter == SPACES else record
        for cell, separator in self._cell_and_separator.findall(body):
            cells.append(cell)
            if not separator:
                break
        return cells

    def unquoted(self, cell: str) -> str:
        cell = cell.strip()
        if self.quote and len(cell) > 1 and cell[0] == cell[-1] == self.quote:
            return cell[1:-1].replace((self.escape or self.quote) + self.quote, self.quote).strip()
        return cell

    def written(self, value: str, old: str) -> str:
        """`value` as a cell in place of `old`, with the same padding and quotes."""
        core = old.strip(" ")
        if not self.quote:
            value = re.sub(f"[\r\n{self.separators}]", " ", value)
        elif core.startswith(self.quote) or self._needs_quotes.search(value):
            if self.escape:
                value = value.replace(self.escape, self.escape * 2)
            value = value.replace(self.quote, (self.escape or self.quote) + self.quote)
            value = f"{self.quote}{value}{self.quote}"
        return old.replace(core, value, 1) if core else value

    @cached_property
    def _needs_quotes(self) -> re.Pattern[str]:
        if_empty = "|^$" if self.delimiter == SPACES else ""
        return re.compile(f'^{self.quote}|["\r\n{self.separators}{self.escape * 2}]{if_empty}')


_SAMPLE_BYTES, _SAMPLE_LINES = 2**14, 12
_OPENING_APOSTROPHE = r"(?<![^\s,;|])'"


def find_dialect(text: bytes, delimiter: str | None) -> Dialect:
    """`delimiter` is the policy's, if it names one."""
    if delimiter is not None and delimiter not in {*DELIMITERS, *":~^#@!/\x01\x1f"}:
        raise InputError(
            f"read.delimiter is {quoted(delimiter)}, but must be one of , ; | : ~ ^ # @ ! / or "
            '"\\t" in double quotes for a tab, or " " for runs of spaces'
        )
    sample = first_lines(text)
    delimiters = [delimiter] if delimiter else _on_most_lines(sample)
    may_have_unusual_quotes = re.search(rf"""{_OPENING_APOSTROPHE}|\\["',;|]""", sample)
    is_plain = len(delimiters) == 1 and not may_have_unusual_quotes
    dialect = Dialect(delimiters[0]) if is_plain else _detected(sample, delimiters)
    if f"\\{dialect.quote}".encode() not in text:
        return dialect
    # A backslash before a quote either escapes it or ends the cell. The whole text mostly fits only one.
    readings = (replace(dialect, escape=escape) for escape in ("", "\\"))
    return next((reading for reading in readings if _is_well_quoted(text, reading)), dialect)


def _is_well_quoted(text: bytes, dialect: Dialect) -> bool:
    """Whether each quote opens a cell, closes one or is escaped. Between tabs it may be punctuation."""
    ends, quote = rf"{dialect.separators}\r\n", dialect.quote
    if dialect.escape:
        plain = rf"(?:[^{ends}{quote}\\]|\\.)*"
    elif dialect.delimiter == "\t":
        plain = f"(?:[^{ends}{quote}][^{ends}]*)?"
    else:
        plain = f"[^{ends}{quote}]*"
    cell = f"(?: *{quote}{dialect.inside}{quote} *|{plain})"
    return bool(matches(as_one_string(text), rf"\x{{feff}}?{cell}(?:[{ends}]{cell})*")[0])


def _detected(sample: str, delimiters: list[str]) -> Dialect:
    # Imported only where there is a choice to make: it takes a sixth of the time of a small check.
    from clevercsv import Detector

    single_spaced = re.sub(r"(?m)^ +| +(?= |$)", "", sample)
    # CleverCSV takes quadratic time on a long word.
    shortened = re.sub(r"""([^\s,;|"']{40})[^\s,;|"']+""", r"\1", single_spaced)[: 8 * _SAMPLE_BYTES]
    with warnings.catch_warnings(action="ignore"):
        found = Detector().detect(shortened, delimiters)
    if found is None:
        return Dialect(delimiters[0])
    quote = "'" if found.quotechar == "'" and re.search(_OPENING_APOSTROPHE, sample) else '"'
    # A quote before a letter closes no cell. CleverCSV misses that in cells of several lines.
    is_escaped = found.escapechar == "\\" or re.search(rf"\\{quote}\w", sample)
    delimiter = found.delimiter if found.delimiter in delimiters else delimiters[0]
    return Dialect(delimiter, quote, "\\" if is_escaped else "")


def first_lines(text: bytes) -> str:
    """Whole lines from the top: enough for a title not to outvote the rows."""
    lines = text[: 64 * _SAMPLE_BYTES].splitlines()
    size = 0
    for count, line in enumerate(lines):
        size += len(line)
        if size > _SAMPLE_BYTES and count >= _SAMPLE_LINES:
            del lines[count:]
            break
    return b"\n".join(line for line in lines if line.strip()).decode("utf-8-sig", "ignore")


def _on_most_lines(sample: str) -> list[str]:
    """The delimiters to choose from. Prose is full of spaces and commas, but seldom has tabs."""
    lines = _outside_quotes(sample).split("\n")
    marks = [mark for mark in DELIMITERS if mark != SPACES]
    found = [mark for mark in marks if sum(mark in line for line in lines) >= 0.7 * len(lines)]
    # Unquoted prose or lists put a mark on most lines too, but not as often on each as on the header.
    even = [mark for mark in found if len({line.count(mark) for line in lines[:-1] or lines}) == 1]
    if "\t" in found and ("\t" in lines[0] or not even):
        return ["\t"]
    return even or found or list(DELIMITERS)


def _outside_quotes(sample: str) -> str:
    """Of the two ways to escape a quote, the one that closes fewer cells in the middle of a word is taken."""
    readings = (re.sub(rf'(?<![^\s,;|])"({escaped}""|[^"])*', "", sample) for escaped in ("", r"\\.|"))
    return min(readings, key=lambda outside: len(re.findall(r'"[^\t\n,;|]', outside)))


# Where each record starts, and on which line, with no Python loop over lines

_SCAN_BYTES = 2**20
LINE_END = r"\r*\n?"


@dataclass(frozen=True)
class Records:
    """All of a text, cut into records: lines, joined where a quoted cell holds a line break.

    A run of blank lines may be one record.
    """

    text: bytes
    dialect: Dialect
    newline: bytes
    offsets: Ints  # where each record starts, and where the last one ends
    lines: Ints  # each record's first line, from 1

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def strings(self) -> pa.Array:
        return pa.LargeStringArray.from_buffers(
            len(self), pa.py_buffer(self.offsets), pa.py_buffer(self.text)
        )

    @cached_property
    def quoted(self) -> slice:
        """The records from the first quote to the last. Often that is none, or the header alone."""
        quote = self.dialect.quote.encode()
        if not quote or (first := self.text.find(quote)) < 0:
            return slice(0, 0)
        start, stop = np.searchsorted(self.offsets, [first, self.text.rfind(quote)], side="right").tolist()
        return slice(start - 1, stop)

    def body(self, record: int) -> str:
        """The record without its line end."""
        return self.text[self.offsets[record] : self.offsets[record + 1]].rstrip(b"\r\n").decode()

    def cells(self, record: int) -> list[str]:
        return [self.dialect.unquoted(cell) for cell in self.dialect.split(self.body(record))]

    def starting_with(self, first_bytes: bytes, pattern: str) -> Ints:
        """The records that match `pattern`. Only those that start with one of `first_bytes` are tried."""
        starts = np.frombuffer(self.text, np.uint8)[self.offsets[:-1]]
        tried = np.flatnonzero(np.isin(starts, list(first_bytes)))
        if len(tried) > len(self) / 8:
            return np.flatnonzero(matches(self.strings, pattern))
        return tried[matches(self.strings.take(from_numpy(tried)), pattern)] if len(tried) else tried

    def joining(self, starts_record: Mask) -> Self:
        return replace(
            self, offsets=self.offsets[np.append(starts_record, True)], lines=self.lines[starts_record]
        )


def find_records(text: bytes, dialect: Dialect) -> Records:
    """Cut a text into records. Stray quotes and merge conflict markers are errors."""
    lines = _lines(text, dialect)
    if len(conflicts := lines.starting_with(b"<>", rf"(?:<{{7}}|>{{7}})(?: .*)?{LINE_END}")):
        raise InputError(
            f"line {lines.lines[conflicts[0]]} is a merge conflict marker; resolve the conflict first"
        )
    records = _across_quotes(lines) if lines.quoted.stop else lines
    _refuse_quotes_after_stray_ends(records)
    lengths = np.diff(records.offsets)
    limits.ROW_BYTES.check(int(lengths.max()), f" on line {records.lines[lengths.argmax()]}")
    return records


def _across_quotes(lines: Records) -> Records:
    dialect = lines.dialect
    ends_in_quotes = _ends_in_quotes(lines)
    as_punctuation = replace(lines, dialect=replace(dialect, quote="", escape=""))
    if not ends_in_quotes.any():
        return as_punctuation if _has_tabs_in_quotes(lines) and _is_unquoted(lines) else lines
    records = lines.joining(np.append(True, ~ends_in_quotes[:-1]))
    stray = _first_stray_quote(records)
    if (stray is not None or dialect.delimiter == "\t") and _is_unquoted(lines):
        return as_punctuation
    if stray is not None:
        raise InputError(f"line {stray} opens a quote that is not closed at the end of a cell")
    return records


def _refuse_quotes_after_stray_ends(records: Records) -> None:
    """Arrow starts a row at either kind of line end, so it would open a quoted cell where we see none."""
    dialect, stray = records.dialect, "\r" if records.newline.endswith(b"\n") else "\n"
    start, stop = records.offsets[[records.quoted.start, records.quoted.stop]]
    if records.text.find((stray + dialect.quote).encode(), start, stop) >= 0:
        plain = f" *(?:[^ {dialect.quote}{dialect.separators}][^{dialect.separators}]*)?"
        before = f"(?:{dialect.cell}{dialect.separator})*{plain}"
        found = matches(records.strings, f"(?s){before}{stray}{dialect.quote}.*")
        if found.any():
            raise mixed_line_ends(records.lines[found.argmax()])


def mixed_line_ends(line: int) -> InputError:
    """The error for a line that ends otherwise than the file's first."""
    return InputError(f"line {line} holds a line end of another kind than the file's first")


def _lines(text: bytes, dialect: Dialect) -> Records:
    first_end = re.search(rb"\r{0,2}\n|\r", text)
    newline = first_end[0] if first_end else b"\n"
    data = np.frombuffer(text, np.uint8)
    is_blank = np.isin(np.arange(256), list(f" \t\r\n{dialect.delimiter}".encode()))
    first = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    starts, numbers, next_line = [np.array([first])], [np.array([1])], 2
    for start in range(0, len(data), _SCAN_BYTES):
        part = data[start : start + _SCAN_BYTES]
        ends = np.flatnonzero(part == newline[-1]) + 1
        kept = np.flatnonzero(~_are_inside_blank_runs(part, ends, is_blank))
        starts.append(ends[kept] + start)
        numbers.append(kept + next_line)
        next_line += len(ends)
    offsets = np.concatenate(starts, dtype=np.int64)
    if offsets[-1] < len(text):
        offsets = np.append(offsets, len(text))
    return Records(text, dialect, newline, offsets, np.concatenate(numbers)[: len(offsets) - 1])


def _are_inside_blank_runs(data: Array, ends: Ints, is_blank: Mask) -> Mask:
    """Which line ends have a blank line on both sides. They are left out, to save memory."""
    inside = np.zeros(len(ends), bool)
    if is_blank[data[ends[:-1]]].sum() > 1:
        whole_lines = data[: int(ends[-1])]
        are_blank = is_blank[whole_lines]
        blank = np.logical_and.reduceat(are_blank, ends[:-1])
        inside[1:-1] = blank[:-1] & blank[1:]
    return inside


def _ends_in_quotes(lines: Records) -> Mask:
    """For each line, whether it ends inside a quoted cell."""
    dialect = lines.dialect
    opening = f"(?:{dialect.cell}{dialect.separator})* *{dialect.quote}{dialect.inside}"
    if_outside = np.zeros(len(lines), bool)
    if_outside[lines.quoted] = matches(lines.strings[lines.quoted], opening)
    if not if_outside.any():
        return if_outside
    if_inside = matches(lines.strings, f"{dialect.inside}(?:{dialect.after}{dialect.separator}{opening})?")
    # A line either settles the state whatever came before it, or keeps it, or turns it round.
    settled = np.maximum.accumulate(np.where(if_outside == if_inside, np.arange(1, len(lines) + 1), 0))
    turns = np.append(0, np.cumsum(if_outside & ~if_inside))
    return np.append(False, if_outside)[settled] ^ ((turns[1:] - turns[settled]) % 2 == 1)


def _first_stray_quote(records: Records) -> int | None:
    """The line of a quote that would swallow the rows after it, if there is one."""
    dialect = records.dialect
    cell = f"(?: *{dialect.quote}{dialect.inside}{dialect.quote} *|[^{dialect.separators}\\n]*)"
    stray = ~matches(records.strings, f"{cell}(?:{dialect.separator}{cell})*{LINE_END}|{_blank(dialect)}")
    last = records.strings.slice(len(records) - 1)
    stray[-1] |= not matches(last, f"{dialect.cell}(?:{dialect.separator}{dialect.cell})*")[0]
    return int(records.lines[stray.argmax()]) if stray.any() else None


def _blank(dialect: Dialect) -> str:
    return rf"[\s{dialect.separators}]*"


def _has_tabs_in_quotes(lines: Records) -> bool:
    """In a TSV file that was saved with no quoting, a quotation can start in one cell and end in the next."""
    quote = lines.dialect.quote
    pattern = rf"(?s)(?:.*\t)? *{quote}[^\t{quote}]*\t.*"
    return lines.dialect.delimiter == "\t" and bool(matches(lines.strings[lines.quoted], pattern).any())


def _is_unquoted(lines: Records) -> bool:
    """Whether quotes are only punctuation: most lines have no cell in quotes, and each is a whole row."""
    dialect = lines.dialect
    in_quotes = f" *{dialect.quote}{dialect.inside}{dialect.quote}"
    pattern = rf"(?s)(?:.*{dialect.separator})?{in_quotes}\s*(?:{dialect.separator}.*)?"
    if matches(lines.strings, pattern).mean() > 0.5:
        return False
    data = np.frombuffer(lines.text, np.uint8)
    separators = np.diff(np.searchsorted(np.flatnonzero(data == ord(lines.dialect.delimiter)), lines.offsets))
    filled = separators[~matches(lines.strings, _blank(dialect))]
    return bool(len(filled) and filled.min() == filled.max() > 0)
