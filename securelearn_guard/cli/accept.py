"""`accept`: record rows that someone has verified."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli.console import progress, say
from securelearn_guard.cli.options import DATA_PATH, Options, examples, shared_options
from securelearn_guard.cli.outputs import OutputFolder
from securelearn_guard.config.accepted import COLUMNS, Accepted, format_accepted, parse_accepted
from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.files import write_atomically
from securelearn_guard.phrases import counted
from securelearn_guard.report.escape import shell
from securelearn_guard.sources.sides import Sides, home

if TYPE_CHECKING:
    from securelearn_guard.review import Review

ATTRIBUTES = ".gitattributes"
LOCK = "accepted.lock"  # in the output folder, which git ignores


@click.command(
    "accept",
    epilog=examples(
        'securelearn-guard accept data/train.csv --line 12 --line 40 --reason "checked with the lab"',
        'securelearn-guard accept data/digits.npz --all --reason "a new scanner"',
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--line", "lines", type=int, multiple=True, metavar="N", help="A row, by its line. Repeatable.")
@click.option("--row", "rows", type=int, multiple=True, metavar="N", help="A row, from 0. Repeatable.")
@click.option("--array", metavar="NAME", help="The label array that --row counts in, if there are several.")
@click.option("--all", "flagged", is_flag=True, help="Every row that is flagged now.")
@click.option("--reason", required=True, metavar="TEXT", help="How you know that the rows are right.")
@shared_options
def command(
    file: str,
    lines: tuple[int, ...],
    rows: tuple[int, ...],
    array: str | None,
    flagged: bool,
    reason: str,
    options: Options,
) -> None:
    """Record rows that you have verified.

    They stop counting against the data set until their values or label change. To take one back, delete its
    line from the file of accepted rows.
    """
    if flagged == bool(lines or rows):
        raise click.UsageError("pick rows with --line or --row, or else pass --all")
    if not reason.strip():
        raise click.UsageError("--reason must say how you know that the rows are right")
    from securelearn_guard.locate import locate

    with progress() as tell:
        checked = decisive(options.job(file), None, tell)
    indexes = _flagged(checked) if flagged else locate(checked, lines, rows, array)
    sides = Sides(options.request, home(file))
    if not indexes:
        return say("Nothing to accept: no row is flagged.")
    with _locked(sides.disk.root):
        _record(checked, sorted(set(indexes)), reason.strip(), sides)


def _flagged(review: "Review") -> list[int]:
    return [flag.place.index for flag in review.result.flags if review.job.focus in (None, flag.place.path)]


def _locked(root: Path) -> AbstractContextManager[object]:
    """Runs take turns to read and rewrite the file of accepted rows, or one would undo another."""
    from filelock import FileLock

    folder = OutputFolder(None, root=root)
    folder.create()
    return FileLock(folder.path / LOCK)


def _new_entries(
    review: "Review", indexes: list[int], reason: str, sides: Sides, known: list[Accepted]
) -> list[Accepted]:
    """An entry for each row that is not accepted yet, and one for the columns of each file that has some."""
    import numpy as np

    from securelearn_guard.accept import accepted_among, digests

    shards, rows = {sides.inside(shard.path) for shard in review.job.shards}, np.array(indexes)
    rows = rows[~accepted_among(review, rows, frozenset(it.digest for it in known if it.path in shards))]
    names, entries = (*review.change.classes, ""), []
    for shard, part, columns, found in digests(review, rows):
        path = sides.inside(shard.source.path)
        entries.append(Accepted(columns, path, kind=COLUMNS))
        labels = review.change.labels[part]
        entries += [Accepted(it, path, names[label], reason) for it, label in zip(found, labels, strict=True)]
    return entries


def _record(review: "Review", indexes: list[int], reason: str, sides: Sides) -> None:
    disk, name = sides.disk, sides.shown(ACCEPTED_FILE)
    known = parse_accepted(disk.read(ACCEPTED_FILE) or b"", name)
    new = _new_entries(review, indexes, reason, sides, known)
    if not new:
        return say("Nothing to accept: those rows are accepted already.")
    write_atomically(disk.root / ACCEPTED_FILE, format_accepted([*known, *new]))
    say(f"Accepted {counted(sum(entry.kind != COLUMNS for entry in new), 'row')} in {name}.")
    if disk.git:
        written = [name, sides.shown(ATTRIBUTES)] if _merge_by_union(disk.root / ATTRIBUTES) else [name]
        say(f"Commit it with the data: {shell(['git', 'add', *written])}")


def _merge_by_union(attributes: Path) -> bool:
    """Have git keep both sides where two branches accept rows at the same place. Says whether that is new."""
    content = attributes.read_bytes() if attributes.exists() else b""
    if ACCEPTED_FILE.encode() in content:
        return False
    gap = b"\n" if content and not content.endswith(b"\n") else b""
    write_atomically(attributes, content + gap + f"/{ACCEPTED_FILE} merge=union\n".encode())
    return True
