"""Read a sheet of a person's decisions, as a spreadsheet, an editor or the HTML report saves it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from securelearn_guard.errors import InputError
from securelearn_guard.formats.delimited.records import Dialect, find_records
from securelearn_guard.formats.text import open_text
from securelearn_guard.phrases import quoted

ID, LABEL, VERIFIED, DROP, SAMPLE = "id", "label", "verified_label", "drop", "sample"
YES, NO = ("yes", "y", "x", "true", "1", "1.0", "drop"), ("", "no", "n", "false", "0", "0.0", "keep")

# The header gives the delimiter away. Guessing it would take the apostrophes of text cells for quotes.
_ANSWER = r"(?:verified[_ ]label|drop)"
_DELIMITER = re.compile(rf'(?i)([,;\t|])[ "]*{_ANSWER}\b|\b{_ANSWER}[ "]*([,;\t|])')
_DRAW = re.compile(r"s(\d{1,9})-(\d{1,9})of(\d{1,12})-(\d{1,9})of(\d{1,12})", re.IGNORECASE)


class Draw(NamedTuple):
    """How a row of a spot check was drawn. Each row carries it, so that the sheet can be sorted."""

    stratum: int
    stratum_drawn: int
    stratum_rows: int
    drawn: int
    rows: int

    def __str__(self) -> str:
        return "s{}-{}of{}-{}of{}".format(*self)

    @classmethod
    def parse(cls, cell: str) -> Self | None:
        """None unless a draw could have given it."""
        if not (found := _DRAW.fullmatch(cell)):
            return None
        draw = cls(*map(int, found.groups()))
        return draw if 0 < draw.stratum_drawn <= min(draw.stratum_rows, draw.drawn) else None


@dataclass(frozen=True)
class SheetRow:
    """One line of a sheet. Labels are as the cells spell them."""

    where: str  # such as `sheet.csv:12`
    id: str
    label: str
    verified_label: str
    drop: bool
    draw: Draw | None

    @property
    def is_answered(self) -> bool:
        return self.drop or bool(self.verified_label)


def read_sheet(content: bytes, name: str) -> list[SheetRow]:
    """The rows of a CSV file, which errors call `name`."""
    try:
        text = open_text(content, None, "CSV")[0].removeprefix("\ufeff".encode())
        found = _DELIMITER.search(text.decode())
        records = find_records(text, Dialect(found[1] or found[2])) if found else None
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    lines = ((line, records.cells(at)) for at, line in enumerate(records.lines.tolist())) if records else ()
    header: list[str] = []
    rows = []
    for line, cells in lines:
        if _is_header(names := [cell.lower().replace(" ", "_") for cell in cells]):
            header = names
            if twice := [it for it in (ID, VERIFIED, DROP) if header.count(it) > 1]:
                raise InputError(f"{name}:{line}: two columns are named {twice[0]}; delete or rename one")
        elif header:
            if any(cells[len(header) :]):
                raise InputError(f"{name}:{line}: it has {len(cells)} cells, and the header {len(header)}")
            rows.append((f"{name}:{line}", dict(zip(header, cells, strict=False))))
    if not header:
        raise _no_sheet(name)
    return sheet_rows(rows)


def is_sheet(file: Path) -> bool:
    """Whether a file starts as `suspects` and the HTML report start a sheet, in any dialect."""
    with suppress(OSError), file.open("rb") as stream:
        names = re.findall(r"\w+", stream.readline(500).decode("ascii", "ignore"))
        return {ID, LABEL, VERIFIED, DROP} <= set(names)
    return False


def read_frame(columns: Mapping[str, Iterable[str]], name: str) -> list[SheetRow]:
    """The rows of a sheet in memory, which has "" for a missing cell."""
    if not _is_header(list(columns)):
        raise _no_sheet(name)
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return sheet_rows((f"{name}: row {row}", cells) for row, cells in enumerate(rows))


def sheet_rows(rows: Iterable[tuple[str, Mapping[str, str]]]) -> list[SheetRow]:
    """From each row's place and cells. Those with neither an id nor an answer, such as notes, are skipped."""
    found = []
    for where, cells in rows:
        id, label, verified, drop, sample = (
            cells.get(column, "").strip() for column in (ID, LABEL, VERIFIED, DROP, SAMPLE)
        )
        if drop.lower() not in (*YES, *NO):
            raise InputError(f"{where}: {DROP} is {quoted(drop)}; write yes, or leave it empty")
        row = SheetRow(where, id.lower(), label, verified, drop.lower() in YES, Draw.parse(sample))
        if row.is_answered and not id:
            raise InputError(f"{where}: it has an answer but no {ID}")
        if id and sample and not row.draw:
            raise InputError(f"{where}: {SAMPLE} is {quoted(sample)}, which `suspects` did not write")
        found += [row] if id else []
    return found


def _is_header(names: list[str]) -> bool:
    return ID in names and (VERIFIED in names or DROP in names)


def _no_sheet(name: str) -> InputError:
    return InputError(
        f"{name} is no sheet: it needs the columns {ID} and {VERIFIED} or {DROP}, as `suspects` writes them"
    )
