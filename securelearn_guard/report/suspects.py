"""The list of suspects: as text, as JSON, and as the sheet that a person fills in for `apply`."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from securelearn_guard.formats.sheet import DROP, SAMPLE, VERIFIED, Draw
from securelearn_guard.phrases import counted, quoted, shorten
from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines, spreadsheet, spreadsheet_label
from securelearn_guard.report.json import row_fields
from securelearn_guard.result import FileResult, Flag

Cells = Mapping[str, Sequence[str]]  # a column -> its cell in each row

MAX_EXCERPT = 80
MAX_CELL = 32_000  # Excel spills a longer cell over the next rows
NAMES = ("label", "suggested_label", "key")  # the columns that must come back as they were written


def as_text(
    result: FileResult,
    suspects: Sequence[Flag],
    is_sample: bool,
    texts: Mapping[int, str] | None,
    colour: bool,
) -> str:
    """`texts` is None for a log, which gets no text, and keys only if the policy allows them."""
    out = Lines(colour)
    out.add(f"{result.path}: {wording.question(result)}")
    has_keys = texts is not None or result.settings.show_keys
    rows = [
        (
            flag.id,
            wording.locate(flag.place, result.path),
            (has_keys and flag.place.key) or "",
            f"{flag.score:.3f}",
            quoted(flag.label),
            "" if flag.suggested_label is None else quoted(flag.suggested_label),
            flag.rule,
            shorten(texts[flag.place.index], MAX_EXCERPT) if texts else "",
        )
        for flag in suspects
    ]
    names = ("id", "place", "key", "score", "label", "suggested", "flagged by", "text")
    columns = [column for column in zip(names, *rows, strict=True) if any(column[1:])]
    heading = f"{len(rows):,} of {counted(result.reviewed_rows, 'row')} under review, worst first:"
    out.table(f"A spot check of {heading}" if is_sample else heading, list(zip(*columns, strict=True)))
    return str(out)


def as_json(result: FileResult, suspects: Sequence[Flag], draws: Sequence[Draw]) -> str:
    """`draws` is empty unless the rows are a spot check."""
    entries = _entries(suspects, draws)
    return (
        json.dumps({"path": result.path, "reviewed_rows": result.reviewed_rows, "suspects": entries}) + "\n"
    )


def as_csv(suspects: Sequence[Flag], draws: Sequence[Draw], cells: Cells) -> str:
    """`cells` has the rows' own columns, which follow ours and make way for their names."""
    entries = _entries(suspects, draws)
    names = ["id", SAMPLE, "path", "array", "row", "line", "key", "rule", "score", "label", "suggested_label"]
    names = [name for name in names if name not in ("array", SAMPLE) or any(it.get(name) for it in entries)]
    columns = {name: ["" if it[name] is None else str(it[name]) for it in entries] for name in names}
    columns |= {name: [""] * len(entries) for name in (VERIFIED, DROP)}
    for name, column in cells.items():
        while name.strip().lower().replace(" ", "_") in {*columns, SAMPLE} or name in columns:
            name += " (data)"
        columns[name] = [shorten(cell, MAX_CELL) for cell in column]
    escaped = (
        [spreadsheet(name), *map(spreadsheet_label if name in NAMES else spreadsheet, column)]
        for name, column in columns.items()
    )
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(zip(*escaped, strict=True))
    # Without the byte order mark, Excel reads UTF-8 as the computer's legacy encoding.
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()


def _entries(suspects: Sequence[Flag], draws: Sequence[Draw]) -> list[dict[str, Any]]:
    return [_entry(flag) | ({SAMPLE: str(draws[at])} if draws else {}) for at, flag in enumerate(suspects)]


def _entry(flag: Flag) -> dict[str, Any]:
    return row_fields(flag) | {
        "rule": flag.rule or None,
        "label": flag.label,
        "suggested_label": flag.suggested_label,
        "score": float(f"{flag.score:.6g}"),
    }
