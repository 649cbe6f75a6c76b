"""`suspects`: list the most doubtful rows, or draw a spot check, for a person to verify."""

from pathlib import Path

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli.console import progress, show, wants_colour
from securelearn_guard.cli.options import (
    DATA_PATH,
    Options,
    examples,
    scheduler_option,
    shared_options,
    stored_options,
)
from securelearn_guard.cli.outputs import refuse_inputs
from securelearn_guard.files import Readers, write_atomically

DEFAULT_TOP = 50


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
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--top", metavar="N|all", callback=_parse_top, help=f"How many rows.  [default: {DEFAULT_TOP}]")
@click.option(
    "--format", type=click.Choice(("text", "csv", "json")), default="text", help="The list's format."
)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the list here.")
@shared_options
@stored_options
@scheduler_option
def command(
    file: str, top: slice | None, format: str, output: Path | None, options: Options, scheduler: str | None
) -> None:
    """List the rows under review, most doubtful first, whether or not the check passes."""
    from securelearn_guard.explain.cells import cells_of
    from securelearn_guard.explain.suspects import name_rows, rank
    from securelearn_guard.report import suspects as formats

    job = options.job(file)
    if output:
        refuse_inputs(output, job.inputs)
    with progress() as tell:
        review = decisive(job, scheduler, tell)
        ranking = rank(review)
        ranking = ranking.take(~review.accepted[ranking.rows]).take(top or slice(DEFAULT_TOP))
        suspects = name_rows(review, ranking)
    if format == "csv":
        text = formats.as_csv(suspects, cells_of(review.aligned, ranking.rows))
    elif format == "json":
        text = formats.as_json(review.result, suspects)
    else:
        text = formats.as_text(review.result, suspects, not output and wants_colour())
    if output:
        write_atomically(output, text.encode(errors="backslashreplace"), Readers(job.inputs))
    else:
        show(text)
