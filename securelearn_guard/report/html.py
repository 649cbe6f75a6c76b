"""The report as one page that opens offline. Its template, styles and scripts are in `page/`."""

from base64 import b64encode
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from securelearn_guard.explain.marks import Span, marked_spans
from securelearn_guard.explain.pictures import as_file
from securelearn_guard.explain.rows import ClassMap, DisplayRows, HtmlData
from securelearn_guard.explain.targets import TargetPlot
from securelearn_guard.formats.tags import tag_changes
from securelearn_guard.phrases import counted, percent
from securelearn_guard.report import wording
from securelearn_guard.report.escape import spreadsheet_label
from securelearn_guard.report.page import page
from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import command, locate, selector
from securelearn_guard.result import FileResult, Flag, Place

SCRIPTS = ("dom.js", "map.js", "plot.js", "detail.js", "choices.js", "sheet.js", "list.js", "report.js")
COMMANDS = ("accept", "apply", "explain")
# By rule, for the rows that a person would keep by mistake if they checked only the label.
ADVICE = {
    "trigger": "A backdoor can work with a right label too. Keep the row only if the mark belongs there.",
    "outlier": "Its values are in doubt, whatever its label. Keep the row only if they are real.",
    "leakage": "A copy inflates test scores, even with a right label. Keep the row only if it is no copy.",
    "duplicate": "Its label may be right. Keep the row only if the repeat is meant.",
}


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as an HTML page: errors, then failures, then passes."""
    return page(
        "report.html",
        styles=("base.css", "report.css"),
        scripts=SCRIPTS,
        results=sorted(
            (result.as_shown() for result in results), key=lambda it: wording.WORST_FIRST.index(it.verdict)
        ),
        context=context,
        wording=wording,
        counted=counted,
        percent=percent,
        class_totals=_class_totals,
        payload=payload,
    )


class ClassTotal(NamedTuple):
    """How a class was hit."""

    name: str
    rows: int
    flagged: int  # of its rows
    look_alikes: int  # flagged rows of other classes that look like it


def _class_totals(result: FileResult, context: Context) -> list[ClassTotal]:
    """The classes that were hit hardest come first, and then the largest."""
    flags, data = result.flags, context.html_data.get(result.path)
    flagged = Counter[str | None](it.label for it in flags)
    alike = Counter[str | None](_look_alike(it, data) for it in flags)
    if result.settings.task == "multilabel":
        changes = [_tag_changes(flag, data) for flag in flags]
        flagged, alike = (
            Counter[str | None](tag for each in changes for tag in each[side]) for side in (0, 1)
        )
    totals = (ClassTotal(name, rows, flagged[name], alike[name]) for name, rows in result.classes.items())
    return sorted(totals, key=lambda it: (-it.flagged - it.look_alikes, -it.rows))


def _look_alike(flag: Flag, data: HtmlData | None) -> str | None:
    if flag.suggested_label is not None or not data:
        return flag.suggested_label
    return data.look_alikes.get(flag.place.index)


def _tag_changes(flag: Flag, data: HtmlData | None) -> tuple[list[str], list[str]]:
    """The tags that look wrong, and those that seem to be missing."""
    return tag_changes(flag.label, _look_alike(flag, data) or flag.label)


def payload(result: FileResult, context: Context) -> dict[str, Any]:
    """The data that the page's scripts draw one data set's rows and map from."""
    pairs = sorted(result.numbered_flags, key=lambda pair: -pair[0].score)
    flags, data = [flag for flag, _ in pairs], context.html_data.get(result.path)
    places = [flag.place for flag in flags]
    labels = [*result.classes, *(it for flag in flags for it in (flag.label, _look_alike(flag, data)) if it)]
    is_tags = result.settings.task == "multilabel"
    return {
        "path": result.path,
        "task": result.settings.task,
        "against": result.against if result.mode == "review" else None,
        "classes": [total.name for total in _class_totals(result, context)],
        "sheetLabels": [[name, spreadsheet_label(name)] for name in dict.fromkeys(labels)],
        "sources": [source.name for source in result.sources],
        "findings": [
            {"rule": it.rule, "summary": it.summary, "advice": ADVICE.get(it.rule)} for it in result.findings
        ],
        "commands": None if context.in_python else {it: command(context, it, result.path) for it in COMMANDS},
        "rows": {
            "id": [flag.id for flag in flags],
            "index": [place.index for place in places],
            "position": [selector(place)[1] for place in places],
            "finding": [number for _, number in pairs],
            "score": [round(min(flag.score, 1e9), 2) for flag in flags],
        },
        "words": {
            "path": _coded(place.path for place in places),
            "array": _coded(place.array for place in places),
            "unit": _coded(selector(place)[0].removeprefix("--") for place in places),
            "key": _coded(place.key for place in places),
            "source": _coded(data and data.sources.get(place.index) for place in places),
            "label": _coded(flag.label for flag in flags),
            "old": _coded(flag.old_label for flag in flags),
            "suggested": _coded(flag.suggested_label for flag in flags),
            "alike": _coded(_look_alike(flag, data) for flag in flags),
            "disputed": _coded(tuple(chain(*_tag_changes(it, data))) if is_tags else None for it in flags),
        },
        "samples": data and _samples(data, result),
    }


def _coded(column: Iterable[Hashable]) -> dict[str, list[Any]]:
    cells = list(column)
    codes = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    return {"values": list(codes), "codes": list(map(codes.get, cells)) if len(codes) > 1 else []}


def _samples(data: HtmlData, result: FileResult) -> dict[str, Any]:
    comparison = data.comparison
    return {
        "columns": list(comparison.rows.cells),
        "deciding": data.deciding,
        "indexes": [place.index for place in comparison.rows.places],
        "rows": _display_rows(comparison.rows, result, data.photos) | {"marks": _marks(data, result)},
        "neighbours": _display_rows(comparison.neighbours, result),
        "nearest": comparison.nearest.tolist(),
        "map": data.map and _map(data.map),
    }


def _display_rows(
    rows: DisplayRows, result: FileResult, photos: Mapping[int, bytes] | None = None
) -> dict[str, Any]:
    """Flagged rows come with `photos`, and one that has none there keeps every pixel of its thumbnail."""
    pictures = [
        (photos or {}).get(place.index) or as_file(pixels, lossless=photos is not None)
        for place, pixels in zip(
            rows.places, () if rows.thumbnails is None else rows.thumbnails, strict=False
        )
    ]
    return {
        "places": [_place_name(place, result) for place in rows.places],
        "labels": _coded(rows.labels),
        "cells": [_coded(column) for column in rows.cells.values()],
        "pictures": None if rows.thumbnails is None else [b64encode(it).decode() for it in pictures],
        "patches": rows.patches,
    }


def _place_name(place: Place, result: FileResult) -> str:
    if result.is_image_folder and place.key:
        return place.key.rpartition("/")[2]
    return locate(place, result.path, result.against)


def _marks(data: HtmlData, result: FileResult) -> dict[str, dict[int, list[Span]]]:
    """By column and then by row, the parts of a cell that are evidence, counted in code points."""
    rows, numbers = data.comparison.rows, {flag.place.index: it for flag, it in result.numbered_flags}
    marks: dict[str, dict[int, list[Span]]] = {}
    for row, place in enumerate(rows.places):
        number = numbers[place.index]
        for column in rows.cells.keys() & data.deciding[number]:
            if spans := marked_spans(rows.cells[column][row], column, result.findings[number].evidence):
                marks.setdefault(column, {})[row] = spans
    return dict(sorted(marks.items()))


def _map(row_map: ClassMap | TargetPlot) -> dict[str, Any]:
    if isinstance(row_map, TargetPlot):
        frame: dict[str, Any] = {
            "classes": [],
            "across": row_map.across,
            "down": row_map.down,
            "lines": row_map.lines,
        }
    else:
        classes = [[name, round(x, 3), round(y, 3)] for name, (x, y) in row_map.classes.items()]
        frame = {"classes": classes, "radius": round(row_map.radius, 3)}
    return {
        **frame,
        "trusted": row_map.trusted.round(3).tolist(),
        "reviewed": row_map.reviewed.round(3).tolist(),
        "flagged": row_map.flagged.round(3).tolist(),
        "indexes": row_map.flagged_rows.tolist(),
    }
