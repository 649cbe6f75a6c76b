"""`history`: show when false labels came into a data set."""

from dataclasses import replace

import click

from securelearn_guard.cli.console import Exit, exit_code, progress, show, wants_colour
from securelearn_guard.cli.options import DATA_PATH, Options, examples, setting_options
from securelearn_guard.history import all_results, history
from securelearn_guard.report.history import as_json, as_text
from securelearn_guard.report.render import Context


@click.command(
    "history",
    epilog=examples(
        "securelearn-guard history data/train.csv", "securelearn-guard history data/train.csv --since v1.0"
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--since", metavar="REF", help="Start from this commit's version.  [default: the first]")
@click.option("--format", type=click.Choice(("text", "json")), default="text", help="The report's format.")
@setting_options
def command(file: str, since: str | None, format: str, options: Options) -> Exit:
    """Review each commit that touched a data set, and their sum.

    The sum shows poison that came a little at a time. Every commit is judged by today's policy.
    """
    with progress() as tell:
        steps = history(replace(options.request, files=(file,)), since, tell)
    context = Context(options=options.words, colour=wants_colour())
    show(as_json(steps) if format == "json" else as_text(steps, context))
    return exit_code(all_results(steps))
