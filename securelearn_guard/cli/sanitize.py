"""`sanitize`: write a repaired copy of a data set, mend it in place, or undo either."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli import destinations
from securelearn_guard.cli.console import progress, say, show, wants_colour
from securelearn_guard.cli.options import (
    DATA_PATH,
    Options,
    at_most_one,
    examples,
    scheduler_option,
    shared_options,
)
from securelearn_guard.cli.outputs import OutputFolder, write_to_folder
from securelearn_guard.errors import InputError
from securelearn_guard.files import Readers, Transaction, sha256
from securelearn_guard.report import repairs
from securelearn_guard.report.render import Context
from securelearn_guard.result import RepairCounts
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.job import Job, Source
from securelearn_guard.sources.versions import enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.repair.sanitize import Sanitized

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "sanitize",
    epilog=examples(
        "securelearn-guard sanitize data/train.csv",
        "securelearn-guard sanitize new.csv --reference old.csv --output clean.csv",
        "securelearn-guard sanitize data/train.csv --in-place",
        "securelearn-guard sanitize clean.csv --undo clean.csv.manifest.json --output new.csv",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--output", type=FILE, help="Write the copy here.  [default: in .securelearn-guard/]")
@click.option("--no-fort", is_flag=True, help="Append no FORT rows.")
@click.option("--in-place", is_flag=True, help="Mend FILE itself, with no FORT rows.")
@click.option("--undo", type=FILE, metavar="MANIFEST", help="Rebuild the input that FILE was made from.")
@shared_options
@scheduler_option
def command(
    file: str,
    output: Path | None,
    no_fort: bool,
    in_place: bool,
    undo: Path | None,
    options: Options,
    scheduler: str | None,
) -> None:
    """Write a repaired copy of a data set, with a manifest from which the input can be rebuilt.

    A flagged row is relabelled if its true label is clear, and otherwise dropped. A bad edit of a trusted row
    is undone. If the check fails, the most doubtful rows go too, until the rest is expected to be within
    max_fdr. FORT rows, slightly moved copies of rows near the decision boundary, are appended.
    """
    from securelearn_guard.repair.sanitize import sanitize

    at_most_one(output=output, in_place=in_place)
    if undo:
        return _undo(file, undo, output, in_place)
    job = options.job(file)
    if not job.shards:
        raise InputError(f"{file} has been deleted, so there is nothing to sanitize")
    if output:
        destinations.refuse_unfit_target(output, job)
    fort, counts = not (no_fort or in_place), RepairCounts()
    context = Context(options=options.words)
    with progress() as tell:
        review = decisive(job, scheduler, tell)
        tell("repairing")
        copies, folder = _counted(sanitize(review, fort), counts), OutputFolder(None, job.inputs)
        if in_place:
            outputs = destinations.write_in_place(review, copies, folder)
        elif output:
            (copy,) = copies
            outputs = destinations.write_to_file(review, copy, output, context)
        else:
            outputs = write_to_folder(review, copies, folder, context)
    steps = _after_mending(job, outputs["manifest"]) if in_place and outputs else {}
    show(repairs.render(review, counts, outputs, steps, fort=fort, colour=wants_colour()))


def _after_mending(job: Job, manifest: str) -> dict[str, list[str]]:
    path, steps = job.focus or job.path, {}
    file = f"./{path}" if path.startswith("-") else path
    if any(source.store == "dvc" for source in job.trusted or ()):
        steps["record the mended data"] = ["dvc", "add", file]
    elif enclosing_disk(path).git:
        steps["stage the mended data"] = ["git", "add", file]
    steps["undo this"] = [Context.program, "sanitize", file, "--undo", manifest, "--in-place"]
    return steps


def _counted(copies: Iterable[Sanitized], counts: RepairCounts) -> Iterator[Sanitized]:
    for copy in copies:
        counts.update(copy.counts)
        yield copy
        del copy  # before the next is made


def _undo(file: str, manifest: Path, output: Path | None, in_place: bool) -> None:
    from securelearn_guard.repair.sanitize import rebuild

    if not (output or in_place):
        raise click.UsageError("--undo needs --output FILE or --in-place")
    manifests = _manifests(file, manifest, in_place)
    readers, exact = Readers([*manifests, *manifests.values()]), True
    if output:
        content, exact = rebuild(_source(Path(file)), _source(manifest))
        destinations.write_new(output, content, readers)
    else:
        with Transaction(readers) as transaction:
            for path, its_manifest in manifests.items():
                content, is_exact = rebuild(_source(path), _source(its_manifest))
                destinations.refuse_read_only(path)
                transaction.write(path, content, in_place=True)
                exact &= is_exact
    say(f"Rebuilt {output or file}: {'byte for byte' if exact else 'value for value, but packed anew'}")


def _manifests(file: str, manifest: Path, in_place: bool) -> dict[Path, Path]:
    """Each file to rebuild, and its manifest. A run that was killed may have left shards as they were."""
    from securelearn_guard.repair.manifest import read_manifest, read_manifest_list

    listed = read_manifest_list(_source(manifest).load(), str(manifest))
    if listed is None:
        return {Path(file): manifest}
    if not in_place:
        raise click.UsageError(f"{manifest} undoes several shards, so it needs --in-place")
    folder = manifest.resolve().parent
    if (dataset := (folder / listed.dataset).resolve()) != Path(file).resolve():
        raise InputError(f"{manifest} undoes {dataset}, not {file}")
    paths = {(folder / shard).resolve(): folder / name for shard, name in listed.manifests.items()}
    return {
        shard: path
        for shard, path in paths.items()
        if sha256(_source(shard).load()) != read_manifest(_source(path).load(), str(path))["input_sha256"]
    }


def _source(path: Path) -> Source:
    return Source(str(path), OnDisk(path, str(path)))
