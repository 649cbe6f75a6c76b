"""`check`: judge data sets against the policy. The hooks and the Action run their jobs through it too."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from securelearn_guard.attempt import attempt
from securelearn_guard.cli.console import Exit, complain, exit_code, is_watched, progress, show, wants_colour
from securelearn_guard.cli.options import (
    DATA_PATH,
    Function,
    Options,
    examples,
    scheduler_option,
    shared_options,
    stored_options,
    together,
)
from securelearn_guard.cli.outputs import emit, refuse_inputs
from securelearn_guard.config.settings import ACCEPTED_FILE, POLICY_FILE
from securelearn_guard.errors import GuardError, OutputError
from securelearn_guard.files import Readers, write_atomically
from securelearn_guard.formats.json.probe import starts_as_records
from securelearn_guard.formats.paths import is_data_file, is_json
from securelearn_guard.report.render import FORMATS, Context, render
from securelearn_guard.result import FileResult, Notice
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.plan import not_checked, plan
from securelearn_guard.sources.versions import enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.explain.rows import HtmlData
    from securelearn_guard.review import Review


# Running a request's jobs, and reporting on them


@dataclass(frozen=True)
class Gate:
    """How to run a check, and where its results go."""

    format: str = "text"
    output: Path | None = None
    also: tuple[tuple[str, Path], ...] = ()
    emit: str = "on-fail"
    emit_dir: Path | None = None
    exit_zero: bool = False
    scheduler: str | None = None

    @property
    def reports(self) -> list[tuple[str, Path | None]]:
        return [(self.format, self.output), *self.also]


def _parse_also(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    pairs = [value.partition("=") for value in values]
    if any(format not in FORMATS or not file for format, _, file in pairs):
        raise click.BadParameter(f"give FORMAT=FILE, with FORMAT one of {', '.join(FORMATS)}")
    return tuple((format, Path(file)) for format, _, file in pairs)


_options = together(
    click.option("--format", type=click.Choice(FORMATS), default="text", help="The report's format."),
    click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here."),
    click.option(
        "--also", multiple=True, metavar="FORMAT=FILE", callback=_parse_also, help="Write one more report."
    ),
    click.option(
        "--emit",
        type=click.Choice(("on-fail", "always", "never")),
        default="on-fail",
        show_default=True,
        help="When to write a sanitized copy, its manifest and an HTML report.",
    ),
    click.option("--emit-dir", type=click.Path(file_okay=False, path_type=Path), help="Where to write them."),
    click.option("--exit-zero", is_flag=True, help="Exit 0 though the policy fails, for a trial period."),
    scheduler_option,
)


def gate_options(function: Function) -> Function:
    """Adds the options that make a `Gate`, and passes it as `gate`."""

    @_options
    @functools.wraps(function)
    def gathering(**values: Any) -> Any:
        return function(gate=Gate(**{field.name: values.pop(field.name) for field in fields(Gate)}), **values)

    return gathering


def run_gate(options: Options, gate: Gate, program: str = Context.program, if_idle: str = "") -> Exit:
    """Check the request's data sets and write the reports. `if_idle` is said if there are none."""
    planned = plan(options.request)
    data = [path for job in planned.jobs for path in job.inputs]
    inputs = data + _own_files(options.request)
    _refuse_clashes([target for _, target in gate.reports if target], inputs)
    words = options.words_for(planned.jobs) + shard_words(planned.jobs, options.request)
    context = Context(program=program, options=words)
    texts: dict[str, dict[int, str]] = {}
    is_read = gate.format == "text" and not gate.output and is_watched()
    results, html_data = check_jobs(planned.jobs, gate, inputs, context, texts if is_read else None)
    context = replace(context, html_data=html_data)
    for format, target in gate.reports:
        if target:
            report = render(format, results, context).encode(errors="backslashreplace")
            write_atomically(target, report, Readers(data) if data else None)
        else:
            show(render(format, results, replace(context, colour=wants_colour(), texts=texts)))
    complain(
        *planned.notes, *left_alone(planned.jobs, results), *([if_idle] if if_idle and not results else [])
    )
    if gate.output or gate.format != "text":
        complain(*(line for it in results if it.error for line in f"error: {it.error}".split("\n")))
    return exit_code(results, gate.exit_zero)


def left_alone(jobs: Sequence[Job], results: Sequence[FileResult]) -> list[str]:
    """A note on the files that were not checked, which may be data whose label has another name."""
    checked = {result.path for result in results}
    paths = [job.path for job in jobs if job.shards and job.path not in checked]
    return not_checked(paths, "in which no column of class labels was found; see `securelearn-guard init`")


def shard_words(jobs: Sequence[Job], request: Request) -> tuple[str, ...]:
    """The `--shard-of` options that make a suggested command judge its shard with the rest."""
    typed = set(map(Path, request.files)) - set(map(Path, request.shard_of))
    wholes = [job.path for job in jobs if len(job.shards) > 1 and (job.guessed or Path(job.path) in typed)]
    return tuple(word for path in wholes if not Path(path).is_file() for word in ("--shard-of", path))


def _own_files(request: Request) -> list[Path]:
    root = enclosing_disk().root
    return [Path(request.config or root / POLICY_FILE), root / ACCEPTED_FILE, *map(Path, request.files)]


def _refuse_clashes(targets: list[Path], inputs: list[Path]) -> None:
    if len({target.resolve() for target in targets}) < len(targets):
        raise click.UsageError("two reports cannot go to one file")
    for target in targets:
        refuse_inputs(target, inputs)
        if target.exists() and _holds_data(target):
            raise OutputError(f"{target} is a data file, which no report may replace; choose another name")


def _holds_data(file: Path) -> bool:
    return is_data_file(file.name) or (is_json(file.name) and starts_as_records(file.read_bytes()))


def check_jobs(
    jobs: Sequence[Job],
    gate: Gate,
    inputs: Sequence[Path] = (),
    context: Context | None = None,
    texts: dict[str, dict[int, str]] | None = None,
) -> tuple[list[FileResult], dict[str, HtmlData]]:
    """A result for each job that is training data and, if a report is HTML, what that shows of it.

    `texts`, if given, is filled for `Context.texts`.
    """
    results: list[FileResult] = []
    html_data: dict[str, HtmlData] = {}
    context = replace(context or Context(), html_data=html_data)
    with progress() as tell:
        for job in jobs:
            try:
                if review := attempt(job, gate.scheduler, tell):
                    review = replace(review, result=_remarked(review.result, job))
                    tell(f"reporting on {job.path}")
                    html_data |= _html_data(review, gate)
                    if texts is not None:
                        texts[review.result.path] = _texts(review)
                    # A repair would only undo a change that may be honest.
                    when = "never" if review.result.needs_sign_off else gate.emit
                    results.append(emit(review, when, gate.emit_dir, inputs, context))
            except GuardError as error:
                results.append(_remarked(FileResult(job.path, "error", job.settings, error=str(error)), job))
    return results, html_data


def _html_data(review: Review, gate: Gate) -> dict[str, HtmlData]:
    if all(format != "html" for format, _ in gate.reports):
        return {}
    from securelearn_guard.explain.rows import gather_html_data

    return {review.result.path: gather_html_data(review)}


def _texts(review: Review) -> dict[int, str]:
    import numpy as np

    from securelearn_guard.explain.cells import excerpts
    from securelearn_guard.report.text import rows_shown

    return excerpts(review.aligned, np.array(rows_shown(review.result), int))


def _remarked(result: FileResult, job: Job) -> FileResult:
    warnings = (*(Notice("policy", text) for text in job.remarks), *result.warnings)
    return replace(result, warnings=warnings, policy_from=job.policy_from)


# The command


@click.command(
    "check",
    epilog=examples(
        "securelearn-guard check",
        "securelearn-guard check data/train.csv --label outcome",
        "securelearn-guard check new.csv --reference old.csv",
        "securelearn-guard check --base origin/main... --also junit=data.xml",
    ),
)
@click.argument("files", nargs=-1, type=DATA_PATH)
@shared_options
@stored_options
@gate_options
def command(files: tuple[str, ...], options: Options, gate: Gate) -> Exit:
    """Check data sets, and fail if they break the policy.

    Rows that differ from the trusted version, by default the last commit, are reviewed against it. A file
    that is new or unchanged is audited whole. FILES may be folders or quoted globs of shards; with none, the
    policy's data sets are checked.
    """
    request = replace(options.request, files=files)
    return run_gate(replace(options, request=request), gate, if_idle="No data set has changed.")
