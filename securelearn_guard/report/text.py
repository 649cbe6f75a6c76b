"""The report for the terminal: the verdict, a finding for each pattern, and what to type next."""

from collections.abc import Mapping, Sequence

from securelearn_guard.phrases import quoted, shorten
from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult, Finding, Flag

FINDINGS_SHOWN = 5
ROWS_SHOWN = 3  # of a finding, with their keys and texts
MAX_TEXT = 100
HINTS = {"report": "(open it in a browser)"}
COLOURS = {"pass": "green", "fail": "red", "error": "magenta"}


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as text."""
    out = Lines(context.colour)
    for position, result in enumerate(results, 1):
        _verdict(out, result)
        if result.verdict == "fail" and result.as_shown().findings:
            _findings(out, result, context.texts.get(result.path))
        out.table("Written:", [(kind, path, HINTS.get(kind, "")) for kind, path in result.outputs.items()])
        out.table("Next:", wording.next_steps(result, context))
        if position < len(results) and (result.verdict == "fail" or result.outputs):
            out.add()
    return str(out)


def rows_shown(result: FileResult) -> list[int]:
    """The rows whose texts a terminal shows, numbered as in `Place.index`."""
    findings = wording.leading(result, FINDINGS_SHOWN) if result.verdict == "fail" else []
    return [flag.place.index for finding in findings for flag in finding.flags[:ROWS_SHOWN]]


def _verdict(out: Lines, result: FileResult) -> None:
    word = result.verdict.upper()
    headline = wording.headline(result)
    first, *rest = headline.split("\n") if result.error else [headline]
    out.add(f"{word} {result.path}: {first}", word, fg=COLOURS[result.verdict], bold=True)
    indent = " " * len(word)
    for sentence in [*rest, *wording.summary(result)]:
        out.add(f"{indent} {sentence}")
    for warning in result.warnings:
        out.add(f"{indent} warning: {warning.rule}: {warning.message}", "warning", fg="yellow")


def _findings(out: Lines, result: FileResult, texts: Mapping[int, str] | None) -> None:
    shown = wording.leading(result, FINDINGS_SHOWN)
    for finding in shown:
        _finding(out, result, finding, texts)
    out.add()
    out.add(wording.totals(result, len(shown)))


def _finding(out: Lines, result: FileResult, finding: Finding, texts: Mapping[int, str] | None) -> None:
    worst, first = finding.flags[0].place, finding.flags[:ROWS_SHOWN]
    out.add()
    title = f"{finding.rule}: {finding.summary}"
    out.add(f"{wording.where(worst)}: {title}", title, bold=True)
    has_rows = texts and any(texts[flag.place.index] or flag.place.key for flag in first)
    if texts and has_rows:
        lines, others = [_row(flag, worst.path, texts) for flag in first], finding.flags[ROWS_SHOWN:]
    else:
        lines, others = wording.key_lines(result, finding), finding.flags[1:]
    for line in [*wording.evidence_lines(finding), *lines]:
        out.add(f"  {line}")
    if others:
        out.add(f"  also {wording.positions(others, worst.path, 3)}", dim=True)


def _row(flag: Flag, home: str, texts: Mapping[int, str]) -> str:
    place, text = flag.place, shorten(texts[flag.place.index], MAX_TEXT)
    key = f", key {quoted(place.key)}" if place.key else ""
    return f"{wording.locate(place, home)}{key}" + (f": {text}" if text else "")
