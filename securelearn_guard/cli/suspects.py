"""`suspects`: list the most doubtful rows, or draw a spot check, for a person to verify."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli.console import complain, is_watched, progress, show, wants_colour
from securelearn_guard.cli.options import (
    DATA_PATH,
    Options,
    at_most_one,
    examples,
    scheduler_option,
    shared_options,
    stored_options,
)
from securelearn_guard.cli.outputs import refuse_inputs
from securelearn_guard.errors import InputError, OutputError
from securelearn_guard.files import Readers, write_atomically
from securelearn_guard.formats.json.probe import starts_as_records
from securelearn_guard.formats.paths import is_data_file
from securelearn_guard.phrases import counted
from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import SHEET_ROWS
from securelearn_guard.report.wording import command as command_line

if TYPE_CHECKING:
    from securelearn_guard.formats.sheet import Draw

FORMATS = ("text", "csv", "json")


def _parse_top(ctx: click.Context, param: click.Parameter, value: str | None) -> slice | None:
    if value is None:
        return None
    if value != "all" and not (value.isdecimal() and int(value)):
        raise click.BadParameter("give a number of rows, or all")
    return slice(None if value == "all" else int(value))


@click.command(
    "suspects",
    epilog=examples(
        "securelearn-guard suspects data/train.csv",
        "securelearn-guard suspects data/train.csv --top 200 --output sheet.csv",
        "securelearn-guard suspects data/train.csv --sample 100 --output sheet.csv",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--top", metavar="N|all", callback=_parse_top, help=f"How many rows.  [default: {SHEET_ROWS}]")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Draw a spot check of so many rows.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Draw another sample.")
@click.option("--format", type=click.Choice(FORMATS), help="[default: by the output's ending, or else text]")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the list here.")
@shared_options
@stored_options
@scheduler_option
def command(
    file: str,
    top: slice | None,
    sample: int | None,
    seed: int,
    format: str | None,
    output: Path | None,
    options: Options,
    scheduler: str | None,
) -> None:
    """List the rows under review, most doubtful first, whether or not the check passes.

    As CSV, the list is a sheet for a person to fill in, and for `apply` to carry out. From a filled spot
    check, `apply` also measures the share of false labels, even those that no model can see.
    """
    from securelearn_guard.explain.cells import cells_of, excerpts
    from securelearn_guard.explain.suspects import name_rows, rank
    from securelearn_guard.report import suspects as formats
    from securelearn_guard.spot_check import draw_sample

    at_most_one(top=top, sample=sample)
    job, format = options.job(file), format or _format_of(output)
    if output:
        refuse_inputs(output, job.inputs)
        _refuse_to_replace(output)
    draws: list[Draw] = []
    with progress() as tell:
        review = decisive(job, scheduler, tell)
        if sample:
            ranking, draws = draw_sample(review, sample, seed)
        else:
            ranking = rank(review)
            ranking = ranking.take(~review.accepted[ranking.rows]).take(top or slice(SHEET_ROWS))
        suspects = name_rows(review, ranking)
    if format == "csv":
        text = formats.as_csv(suspects, draws, cells_of(review.aligned, ranking.rows) if suspects else {})
    elif format == "json":
        text = formats.as_json(review.result, suspects, draws)
    else:
        texts = excerpts(review.aligned, ranking.rows) if output or is_watched() else None
        text = formats.as_text(review.result, suspects, bool(sample), texts, not output and wants_colour())
    if output:
        write_atomically(output, text.encode(errors="backslashreplace"), Readers(job.inputs))
    else:
        show(text)
    if not suspects and review.result.mode == "review":
        complain("No row under review is left to verify. To list those of the whole file, pass --no-base.")
    elif output and format == "csv":
        apply = command_line(Context(options=options.words_for([job])), "apply", file, output.as_posix())
        complain(
            f"Wrote {counted(len(suspects), 'row')} to {output}.",
            "Under verified_label write the true label, or ok if the row has it; under drop, yes.",
            "Save it as CSV, and run:",
            f"  {apply}",
        )


def _format_of(output: Path | None) -> str:
    ending = output.suffix.lower()[1:] if output else ""
    if ending in ("xlsx", "xls", "ods"):
        raise OutputError(f"a sheet is CSV, which spreadsheets open; give {output} the ending .csv")
    return ending if ending in FORMATS else "text"


def _refuse_to_replace(output: Path) -> None:
    """A sheet has the ending of a data set, and a filled one may hold hours of work."""
    from securelearn_guard.formats.sheet import read_sheet

    if not (output.is_file() and (content := output.read_bytes())):
        return
    try:
        is_precious = any(line.is_answered for line in read_sheet(content, str(output)))
    except InputError:
        is_list = content.startswith(b'{"path": ') and b'"suspects": [' in content
        is_precious = is_data_file(output.name) or (not is_list and starts_as_records(content))
    if is_precious:
        raise OutputError(f"{output} holds data or answers; remove it, or choose another name")
