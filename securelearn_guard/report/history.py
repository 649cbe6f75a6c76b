"""A data set's history, for the terminal or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from securelearn_guard.history import CommitResult, all_results
from securelearn_guard.phrases import counted, shorten
from securelearn_guard.report import wording
from securelearn_guard.report.escape import Lines
from securelearn_guard.report.json import SCHEMA_VERSION, file_entry
from securelearn_guard.report.render import Context
from securelearn_guard.report.text import COLOURS
from securelearn_guard.result import FileResult

HEADINGS = ("commit", "date", "rows", "reviewed", "FDR alone", "FDR so far", "subject")


def as_json(steps: Sequence[CommitResult]) -> str:
    """The history for programs. Each result is shaped like a file in a check's report."""

    def entry(result: FileResult | None) -> dict[str, Any] | None:
        return file_entry(result) if result else None

    report = {
        "schema_version": SCHEMA_VERSION,
        "verdict": wording.overall(all_results(steps)),
        "commits": [
            {**asdict(step.commit), "alone": entry(step.alone), "so_far": entry(step.so_far)}
            for step in steps
        ],
        "sum": entry(steps[-1].so_far),
    }
    return json.dumps(report) + "\n"


def as_text(steps: Sequence[CommitResult], context: Context) -> str:
    """The history for the terminal: a line for each commit, then the reason for all that did not pass."""
    out = Lines(context.colour)
    verdict, total = wording.overall(all_results(steps)), steps[-1].so_far
    title = f"{verdict.upper()} {steps[-1].alone.path}: {counted(len(steps), 'commit')}"
    out.add(title, verdict.upper(), fg=COLOURS[verdict], bold=True)
    out.table("Oldest first:", [HEADINGS, *map(_row, steps)])
    bad, onsets = [step for step in steps if step.alone.verdict != "pass"], _onsets(steps)
    out.table("Did not pass:", [(_short(it), it.commit.author, wording.headline(it.alone)) for it in bad])
    out.table("The sum did not pass from:", [(_short(it), wording.headline(so_far)) for it, so_far in onsets])
    if total:
        out.add()
        out.add(f"All together, against {total.against}: {total.verdict}; {wording.headline(total)}")

    commands = []
    for step in bad[:1]:
        head = ("--head", _short(step))
        commands.append((f"see {_short(step)}", wording.command(context, "check", step.alone.path, *head)))
        if step.alone.needs_sign_off:
            commands.append(("if it is meant, sign it off", wording.sign_off(context, step.alone, *head)))
    if total and total.verdict == "fail":
        commands.append(("see the sum", _check_sum(total, context)))
    elif failed := [(step, so_far) for step, so_far in onsets if so_far.verdict == "fail"]:
        step, so_far = failed[0]
        commands.append(
            (f"see the sum at {_short(step)}", _check_sum(so_far, context, "--head", _short(step)))
        )
    out.table("Next:", commands)
    return str(out)


def _onsets(steps: Sequence[CommitResult]) -> list[tuple[CommitResult, FileResult]]:
    """Each step, with its sum, at which the sum stops passing or fails in another way than before."""
    found, before = [], None
    for step in steps:
        now = _failure(step.so_far) if step.so_far else None
        if step.so_far and now and now != before:
            found.append((step, step.so_far))
        before = now
    return found


def _row(step: CommitResult) -> tuple[str, ...]:
    alone = step.alone
    sizes = ("", "") if alone.error else (f"{alone.rows:,}", f"{alone.reviewed_rows:,}")
    cells = (_cell(alone), _cell(step.so_far) if step.so_far else "")
    return (_short(step), step.commit.date, *sizes, *cells, shorten(step.commit.subject, 40))


def _cell(result: FileResult) -> str:
    """The estimate, as far as it is known and bears on the verdict, and the rule that failed."""
    figure = wording.rate(wording.gated_rate(result)[1]) + ("+" if wording.is_lower_bound(result) else "")
    if failure := _failure(result):
        return f"{figure} {failure}" if wording.rests_on_estimate(result) else failure
    if result.signed_off is not None:
        return "signed off"
    if not result.judged_rows:
        return "-"
    if wording.is_weak(result):
        detectable = result.estimate.detectable_fdr
        figure = "unknown" if detectable >= 1 else f"up to {wording.rate(detectable)}"
    return figure + (" audit" if result.mode == "audit" else "")


def _failure(result: FileResult) -> str | None:
    if result.verdict == "fail":
        return "needs sign-off" if result.needs_sign_off else f"FAIL {result.reasons[0].rule}"
    return "ERROR" if result.verdict == "error" else None


def _short(step: CommitResult) -> str:
    return step.commit.id[:10]


def _check_sum(so_far: FileResult, context: Context, *arguments: str) -> str:
    base = ("--base", so_far.against) if so_far.against else ("--no-base",)
    return wording.command(context, "check", so_far.path, *base, *arguments)
