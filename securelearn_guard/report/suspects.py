"""The list of suspects: as text, as JSON, and as the sheet that a person fills in for `apply`."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from securelearn_guard.phrases import counted, quoted
from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines, spreadsheet
from securelearn_guard.result import FileResult, Flag

Cells = Mapping[str, Sequence[str]]  # a column -> its cell in each row


def as_text(result: FileResult, suspects: Sequence[Flag], colour: bool) -> str:
    out = Lines(colour)
    out.add(f"{result.path}: {wording.question(result)}")
    rows = [
        (
            flag.id,
            wording.locate(flag.place, result.path),
            f"{flag.score:.3f}",
            quoted(flag.label),
            "" if flag.suggested_label is None else quoted(flag.suggested_label),
            flag.rule,
        )
        for flag in suspects
    ]
    heading = f"{len(rows):,} of {counted(result.reviewed_rows, 'row')} under review, worst first:"
    out.table(heading, [("id", "place", "score", "label", "suggested", "flagged by"), *rows] if rows else [])
    return str(out)


def as_json(result: FileResult, suspects: Sequence[Flag]) -> str:
    entries = [_entry(flag) for flag in suspects]
    return (
        json.dumps({"path": result.path, "reviewed_rows": result.reviewed_rows, "suspects": entries}) + "\n"
    )


def as_csv(suspects: Sequence[Flag], cells: Cells) -> str:
    """`cells` has the rows' own columns, which follow ours and make way for their names."""
    entries = [_entry(flag) for flag in suspects]
    names = ["id", "path", "array", "row", "line", "key", "rule", "score", "label", "suggested_label"]
    names = [name for name in names if name != "array" or any(it[name] for it in entries)]
    columns = {name: ["" if it[name] is None else str(it[name]) for it in entries] for name in names}
    columns |= {name: [""] * len(entries) for name in ("verified_label", "drop")}
    for name, column in cells.items():
        while name.strip().lower() in columns or name in columns:
            name += " (data)"
        columns[name] = list(column)
    text = io.StringIO()
    csv.writer(text).writerows(
        map(spreadsheet, row) for row in [columns, *zip(*columns.values(), strict=True)]
    )
    # Without the byte order mark, Excel reads UTF-8 as the computer's legacy encoding.
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()


def _entry(flag: Flag) -> dict[str, Any]:
    place = flag.place
    return {
        "id": flag.id,
        "path": place.path,
        "array": place.array,
        "row": place.row,
        "line": place.line,
        "key": place.key,
        "rule": flag.rule or None,
        "label": flag.label,
        "suggested_label": flag.suggested_label,
        "score": float(f"{flag.score:.6g}"),
    }
