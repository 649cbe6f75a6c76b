"""Make text from a user's file safe wherever we print it, and build terminal output from it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

from securelearn_guard.phrases import shorten

MAX_SENTENCE = 400

# Control characters, line separators, overrides of the writing direction, and bytes that did not decode.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What the runners of GitHub Actions and Azure Pipelines take for a command.
_RUNNER_COMMAND = re.compile(r"^\s*:(?=:)|##(?=(?:vso)?\[)")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^\s*[-+=#]|(?<=\d)[.)](?= )")
# GitHub finds mentions, references, links and emoji after it has undone backslashes.
_AUTOLINK = re.compile(r"[@#](?=\\?\w)|:(?=[/\w+-])|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
# What a spreadsheet takes for the start of a formula, in half or full width. A signed number is not one.
_FORMULA = re.compile(r"(?![-+][\d.]+(?:[eE][-+]?\d+)?\Z)[\s\0]*[-+=@\uff0b\uff0d\uff1d\uff20]")
# What it may turn into a number, date or time and save otherwise, such as 007, 1.10, 3-4 or MARCH1.
_CONVERTED = re.compile(
    r"(?!-?(?:0|[1-9]\d{0,10})\Z)"
    r"(?:\W*\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d|')",
    re.IGNORECASE,
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def visible(text: str) -> str:
    """The text on one line, with anything unprintable spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def terminal(line: str) -> str:
    """A line that neither a terminal nor a CI log will take for a command. Pass the whole line."""
    return _RUNNER_COMMAND.sub(r"\g<0>\\", visible(line))


def markdown(text: str) -> str:
    """Text that GitHub shows as it is, in a paragraph, list item or table cell."""
    escaped = _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", terminal(text))
    return _AUTOLINK.sub(r"\g<0>&ZeroWidthSpace;", escaped.translate(_ENTITIES))


def spreadsheet(cell: str) -> str:
    """A CSV cell that a spreadsheet shows as text, and never runs as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def spreadsheet_label(label: str) -> str:
    """A CSV cell that a spreadsheet also saves as it is. `apply` takes the apostrophe off again."""
    return f"'{label}" if _CONVERTED.match(label) else spreadsheet(label)


def shell(words: Iterable[str]) -> str:
    """A command that can be pasted, and that `terminal` leaves as it is."""
    return " ".join(map(_quote, words))


def message(sentences: Iterable[str]) -> str:
    """A line for each sentence, as a CI service shows them."""
    return "\n".join(terminal(shorten(sentence, MAX_SENTENCE)) for sentence in sentences)


def _quote(word: str) -> str:
    if re.fullmatch(r"[\w./:+-][\w./:+=@~-]*", word) and terminal(word) == word:
        return word
    if terminal(word) != word:
        return "$'" + "".join(map(_spell, word.encode(errors="surrogateescape"))) + "'"
    if not re.search(r'["$`\\!%]', word):
        return f'"{word}"'  # unlike single quotes, these work on Windows too
    return "'" + word.replace("'", "'\\''") + "'"


def _spell(byte: int) -> str:
    return chr(byte) if re.fullmatch(rb"[\w ./-]", bytes([byte])) else f"\\x{byte:02x}"


class Lines:
    """A builder of terminal output, which escapes each line."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._lines: list[str] = []

    def add(self, line: str = "", mark: str = "", **style: Any) -> None:
        """Add a line, with the first `mark` in it (or all of it) in a style of `click.style`."""
        line = terminal(line).rstrip()
        if self._colour and style:
            mark = terminal(mark) or line
            line = line.replace(mark, click.style(mark, **style), 1)
        self._lines.append(line)

    def table(self, heading: str, rows: Sequence[Sequence[str]]) -> None:
        """Add a blank line, a heading and aligned columns, unless there are no rows."""
        if not rows:
            return
        self.add()
        self.add(heading, bold=True)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.add("  " + "  ".join(map(str.ljust, row, widths, strict=False)))

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)
