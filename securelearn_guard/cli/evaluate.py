"""`evaluate`: poison copies of a data set, and measure what each defence does about it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from securelearn_guard.cli.console import progress, say, show
from securelearn_guard.cli.options import DATA_PATH, Options, examples, setting_options
from securelearn_guard.cli.outputs import OutputFolder
from securelearn_guard.evaluate.experiment import (
    ATTACK_NAMES,
    DEFENCES,
    MODEL_NAMES,
    WHOLE_MATRIX,
    Experiment,
    Mode,
    Protocol,
    as_csv,
    as_json,
    lines,
)
from securelearn_guard.files import Readers
from securelearn_guard.sources.job import Job

MAX_RATE = 0.5
QUICK = Experiment()


def rate(text: str) -> float:
    """Parse a poison rate, such as 0.15 or 15%."""
    try:
        share = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 6)
    except ValueError:
        share = 0
    if not 0 < share <= MAX_RATE:
        raise click.BadParameter(
            f"give a share above 0 and up to {MAX_RATE}, such as 0.15 or 15%, not {text}"
        )
    return share


@click.command(
    "evaluate",
    epilog=examples(
        "securelearn-guard evaluate data/train.csv --label outcome",
        "securelearn-guard evaluate data/train.csv --attack subp --rate 5% --rate 8%",
        "securelearn-guard evaluate data/train.csv --full --protocol paper",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--full", is_flag=True, help="Run the paper's whole matrix.")
@click.option("--attack", "attacks", type=click.Choice(ATTACK_NAMES), multiple=True, help="How to poison.")
@click.option("--rate", "rates", type=rate, multiple=True, help="The share of labels to make false.")
@click.option("--defence", "defences", type=click.Choice(DEFENCES), multiple=True, help="How to repair.")
@click.option("--model", "models", type=click.Choice(MODEL_NAMES), multiple=True, help="What to train.")
@click.option(
    "--mode",
    "modes",
    type=click.Choice(get_args(Mode)),
    multiple=True,
    help="Poison the whole file, or a batch added to trusted rows.",
)
@click.option(
    "--protocol",
    type=click.Choice(get_args(Protocol)),
    help="Set the test rows aside first, or after defending.  [default: clean]",
)
@click.option("--seeds", type=click.IntRange(1, 100), help=f"Runs of each cell.  [default: {QUICK.seeds}]")
@click.option("--rows", type=click.IntRange(100), help=f"Sample this many rows.  [default: {QUICK.rows}]")
@click.option("--jobs", type=click.IntRange(1), help="Processes to run.  [default: one for each core]")
@click.option("--format", "form", type=click.Choice(["text", "csv", "json"]), help="What to print.")
@click.option(
    "--emit-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the page, CSV and JSON here.  [default: .securelearn-guard/evaluate]",
)
@setting_options
def command(
    file: str,
    full: bool,
    jobs: int | None,
    form: str | None,
    emit_dir: Path | None,
    options: Options,
    **axes: Any,
) -> None:
    """Poison copies of a data set, and measure what the gate catches and what repair wins back.

    The default is a quick run. Repeat --attack, --rate, --defence, --model or --mode to choose a slice of the
    matrix. FILE is never changed.
    """
    from securelearn_guard.evaluate.plots import as_html
    from securelearn_guard.evaluate.run import evaluate

    chosen = {name: _distinct(value) for name, value in axes.items() if value}
    experiment = replace(WHOLE_MATRIX if full else QUICK, **chosen)
    job = replace(options, request=replace(options.request, no_base=True)).job(file)
    with progress() as tell:
        evaluation = evaluate(job, experiment, jobs, tell)
    texts = {"html": as_html(evaluation), "csv": as_csv(evaluation), "json": as_json(evaluation)}
    outputs = {}
    try:
        outputs = _write(job, emit_dir, texts)
    finally:  # a long run is not lost for want of a place to write
        if form in texts:
            show(texts[form])
        else:
            say(*lines(evaluation, outputs))


def _distinct(value: Any) -> Any:
    return tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value


def _write(job: Job, place: Path | None, texts: dict[str, str]) -> dict[str, str]:
    """In a folder of its own, since a check clears out what it finds stale in the main one."""
    if place is None:
        main = OutputFolder(None)
        main.create()
        place = main.path / "evaluate"
    folder, source = OutputFolder(place, job.inputs), job.shards[0].path
    paths = {kind: Path(f"{folder.place(source)}.evaluation.{kind}") for kind in texts}
    files = {paths[kind]: text.encode(errors="backslashreplace") for kind, text in texts.items()}
    folder.write(source, "", "evaluated", files, Readers(job.inputs))
    return {kind: path.as_posix() for kind, path in paths.items()}
