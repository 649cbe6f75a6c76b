"""How the cells of a text are separated and quoted, worked out from its first lines."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

from securelearn_guard.arrow import matches
from securelearn_guard.errors import InputError
from securelearn_guard.formats.text import as_one_string
from securelearn_guard.phrases import quoted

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
    sample = _sample(text)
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


def _sample(text: bytes) -> str:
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
