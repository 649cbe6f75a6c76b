"""A data set's history, for the terminal or as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from securelearn_guard.phrases import counted, shorten
from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines
from securelearn_guard.report.json import SCHEMA_VERSION, file_entry
from securelearn_guard.report.render import Context
from securelearn_guard.report.text import COLOURS
from securelearn_guard.report.wording import command
from securelearn_guard.result import FileResult


@dataclass(frozen=True)
class Commit:
    id: str
    date: str
    author: str
    subject: str


@dataclass(frozen=True)
class Step:
    commit: Commit
    alone: FileResult  # against its parent
    so_far: FileResult | None  # against the version that the history starts from; None for that version


HEADINGS = ("commit", "date", "rows", "reviewed", "FDR alone", "FDR so far", "subject")


def judged(steps: Sequence[Step]) -> list[FileResult]:
    """The results that the verdict rests on: each commit's, and their sum."""
    return [step.alone for step in steps] + ([steps[-1].so_far] if steps[-1].so_far else [])


def as_json(steps: Sequence[Step]) -> str:
    def entry(result: FileResult | None) -> dict[str, Any] | None:
        return file_entry(result) if result else None

    commits = [
        {**asdict(step.commit), "alone": entry(step.alone), "so_far": entry(step.so_far)} for step in steps
    ]
    verdict, total = wording.overall(judged(steps)), entry(steps[-1].so_far)
    return (
        json.dumps({"schema_version": SCHEMA_VERSION, "verdict": verdict, "commits": commits, "sum": total})
        + "\n"
    )


def as_text(steps: Sequence[Step], context: Context) -> str:
    out = Lines(context.colour)
    verdict, total = wording.overall(judged(steps)), steps[-1].so_far
    title = f"{verdict.upper()} {steps[-1].alone.path}: {counted(len(steps), 'commit')}"
    out.add(title, verdict.upper(), fg=COLOURS[verdict], bold=True)
    out.table("Oldest first:", [HEADINGS, *map(_row, steps)])
    bad = [step for step in steps if step.alone.verdict != "pass"]
    out.table("Did not pass:", [(_short(it), it.commit.author, wording.headline(it.alone)) for it in bad])
    if total:
        out.add()
        out.add(f"All together, against {total.against}: {total.verdict}; {wording.headline(total)}")
    if total and total.verdict == "fail":
        onset = next(step for step in steps if step.so_far and step.so_far.verdict == "fail")
        out.add(f"The sum first broke the policy at {_short(onset)}.")
    commands = [(f"see {_short(it)}", _check(it.alone, context, "--head", _short(it))) for it in bad[:1]]
    if total and total.verdict == "fail":
        commands.append(("see the sum", _check(total, context, "--base", str(total.against))))
    out.table("Next:", list(commands))
    return str(out)


def _row(step: Step) -> tuple[str, ...]:
    alone = step.alone
    sizes = ("", "") if alone.error else (f"{alone.rows:,}", f"{alone.reviewed_rows:,}")
    rates = (_rate(alone), _rate(step.so_far) if step.so_far else "")
    return (_short(step), step.commit.date, *sizes, *rates, shorten(step.commit.subject, 40))


def _rate(result: FileResult) -> str:
    if result.error:
        return "ERROR"
    mark = " FAIL" if result.verdict == "fail" else " audit" if result.mode == "audit" else ""
    return wording.rate(wording.gated_rate(result)[1]) + mark


def _short(step: Step) -> str:
    return step.commit.id[:10]


def _check(result: FileResult, context: Context, *arguments: str) -> str:
    return command(context, "check", result.path, *arguments)
