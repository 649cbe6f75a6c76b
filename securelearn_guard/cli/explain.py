"""`explain`: show why one row was flagged, or was not."""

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
from securelearn_guard.report.render import Context


@click.command(
    "explain",
    epilog=examples(
        "securelearn-guard explain data/train.csv --line 5012",
        "securelearn-guard explain new.npz --reference old.npz --row 17",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--id", metavar="ID", help="The row's id, from a report or from `suspects`.")
@click.option("--line", type=int, metavar="N", help="The line that the row starts on.")
@click.option("--row", type=int, metavar="N", help="The row's position, from 0.")
@click.option(
    "--array", metavar="NAME", help="The array of labels that --row counts in, if there are several."
)
@shared_options
@stored_options
@scheduler_option
def command(
    file: str,
    id: str | None,
    line: int | None,
    row: int | None,
    array: str | None,
    options: Options,
    scheduler: str | None,
) -> None:
    """Show why a row was flagged, or was not.

    Gives the neighbours' vote, the columns that decide it, and the row beside its nearest neighbours.
    """
    if [id, line, row].count(None) != 2:
        raise click.UsageError("name one row, with --id, --line or --row")

    from securelearn_guard.explain.rows import explain
    from securelearn_guard.report.explanation import render
    from securelearn_guard.review import locate

    with progress() as tell:
        done = decisive(options.job(file), scheduler, tell)
    lines, rows = ([] if it is None else [it] for it in (line, row))
    (index,) = locate(done, lines, rows, array, [] if id is None else [id])
    show(render(explain(done, index), Context(options=options.words_for([done.job]), colour=wants_colour())))
