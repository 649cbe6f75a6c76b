"""The report as one page that opens offline. Its template, styles and script are in `page/`."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from securelearn_guard.explain.rows import ClassMap, DisplayRows, HtmlData
from securelearn_guard.phrases import counted
from securelearn_guard.report import wording
from securelearn_guard.report.page import page
from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import command, locate, selector, within
from securelearn_guard.result import FileResult, Flag, Place


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as an HTML page, failures first."""
    return page(
        "report.html",
        styles=("base.css", "report.css"),
        scripts=("dom.js", "map.js", "detail.js", "accept.js", "table.js", "report.js"),
        results=sorted(
            (result.as_shown() for result in results), key=lambda result: result.verdict == "pass"
        ),
        context=context,
        wording=wording,
        counted=counted,
        suspected_moves=_suspected_moves,
        payload=payload,
    )


def _suspected_moves(result: FileResult) -> Counter[tuple[str, str]]:
    """From the class that flagged rows look like, to the label that they have."""
    return Counter((it.suggested_label, it.label) for it in result.flags if it.suggested_label is not None)


def payload(result: FileResult, context: Context) -> dict[str, Any]:
    """The data that the page's script draws one data set's rows and map from."""
    pairs = sorted(result.numbered_flags, key=lambda pair: -pair[0].score)
    flags = [flag for flag, _ in pairs]
    places = [flag.place for flag in flags]
    sources = {(place.path, place.array): place for place in places}
    data = context.html_data.get(result.path)
    return {
        "path": result.path,
        "against": result.against if result.mode == "review" else None,
        "findings": [{"rule": finding.rule, "summary": finding.summary} for finding in result.findings],
        "source": _coded((place.path, place.array) for place in places)
        | {"values": [_source(place, context) for place in sources.values()]},
        "acceptAll": command(context, "accept", result.path, "--all"),
        "rows": {
            "index": [place.index for place in places],
            "selector": [selector(place)[1] for place in places],
            "finding": [number for _, number in pairs],
            "score": [round(min(flag.score, 1e9), 2) for flag in flags],
        },
        "words": _words(flags),
        "samples": data and _samples(data, result),
    }


def _source(place: Place, context: Context) -> dict[str, str | None]:
    """A shard or array, and how a command names it."""
    return {
        "path": place.path,
        "array": place.array,
        "accept": within(context, "accept", place),
        "explain": within(context, "explain", place),
        "option": selector(place)[0],
    }


def _words(flags: list[Flag]) -> dict[str, Any]:
    return {
        "key": _coded(flag.place.key for flag in flags),
        "label": _coded(flag.label for flag in flags),
        "old": _coded(flag.old_label for flag in flags),
        "suggested": _coded(flag.suggested_label for flag in flags),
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
        "rows": _display_rows(comparison.rows, result),
        "neighbours": _display_rows(comparison.neighbours, result),
        "nearest": comparison.nearest.tolist(),
        "map": data.map and _map(data.map),
    }


def _display_rows(rows: DisplayRows, result: FileResult) -> dict[str, Any]:
    images = rows.thumbnails
    return {
        "places": [locate(place, result.path, result.against) for place in rows.places],
        "labels": _coded(rows.labels),
        "cells": [_coded(column) for column in rows.cells.values()],
        "shape": None if images is None else images.shape[1:],
        "pixels": None if images is None else b64encode(images.tobytes()).decode(),
    }


def _map(row_map: ClassMap) -> dict[str, Any]:
    return {
        "classes": [[name, round(x, 3), round(y, 3)] for name, (x, y) in row_map.classes.items()],
        "radius": round(row_map.radius, 3),
        "trusted": row_map.trusted.round(3).tolist(),
        "reviewed": row_map.reviewed.round(3).tolist(),
        "flagged": row_map.flagged.round(3).tolist(),
        "indexes": row_map.flagged_rows.tolist(),
    }
