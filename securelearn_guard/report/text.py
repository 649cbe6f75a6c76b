"""The report for the terminal: the verdict, a finding for each pattern, and what to type next."""

from collections.abc import Sequence

from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult, Finding

FINDINGS_SHOWN = 5
HINTS = {"report": "(open it in a browser)"}
COLOURS = {"pass": "green", "fail": "red", "error": "magenta"}


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as text."""
    out = Lines(context.colour)
    for position, result in enumerate(results, 1):
        _verdict(out, result)
        if result.verdict == "fail" and result.as_shown().findings:
            _findings(out, result)
        out.table("Written:", [(kind, path, HINTS.get(kind, "")) for kind, path in result.outputs.items()])
        out.table("Next:", wording.next_steps(result, context))
        if position < len(results) and (result.verdict == "fail" or result.outputs):
            out.add()
    return str(out)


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


def _findings(out: Lines, result: FileResult) -> None:
    shown = wording.leading(result, FINDINGS_SHOWN)
    for finding in shown:
        _finding(out, finding)
    out.add()
    out.add(wording.totals(result, len(shown)))


def _finding(out: Lines, finding: Finding) -> None:
    worst, others = finding.flags[0].place, finding.flags[1:]
    out.add()
    title = f"{finding.rule}: {finding.summary}"
    out.add(f"{wording.where(worst)}: {title}", title, bold=True)
    for line in wording.evidence_lines(finding):
        out.add(f"  {line}")
    if others:
        out.add(f"  also {wording.positions(others, worst.path, 3)}", dim=True)
