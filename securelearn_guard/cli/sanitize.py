"""`sanitize`: write a repaired copy of a data set, mend it in place, or undo either."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli.console import progress, say, show, wants_colour
from securelearn_guard.cli.options import (
    DATA_PATH,
    Options,
    at_most_one,
    examples,
    scheduler_option,
    shared_options,
)
from securelearn_guard.cli.outputs import (
    ENDINGS,
    OutputFolder,
    Outputs,
    beside,
    html_report,
    refuse_inputs,
    with_label_copy,
    write_to_folder,
)
from securelearn_guard.errors import InputError, OutputError
from securelearn_guard.files import Readers, Transaction, relative, sha256, write_atomically
from securelearn_guard.formats.paths import is_data_file, is_json
from securelearn_guard.report import repairs
from securelearn_guard.report.render import Context
from securelearn_guard.result import RepairCounts
from securelearn_guard.sources import dvc
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.job import Job, Source
from securelearn_guard.sources.versions import enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.repair.sanitize import Sanitized
    from securelearn_guard.review import Review

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "sanitize",
    epilog=examples(
        "securelearn-guard sanitize data/train.csv",
        "securelearn-guard sanitize new.csv --reference old.csv --output clean.csv",
        "securelearn-guard sanitize data/train.csv --in-place",
        "securelearn-guard sanitize data/train.csv --source vendor --drop-source acme",
        "securelearn-guard sanitize clean.csv --undo clean.csv.manifest.json --output new.csv",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--output", type=FILE, help="Write the copy here.  [default: in .securelearn-guard/]")
@click.option("--no-fort", is_flag=True, help="Append no FORT rows.")
@click.option("--in-place", is_flag=True, help="Mend FILE itself, with no FORT rows.")
@click.option(
    "--drop-source",
    multiple=True,
    metavar="NAME",
    help="Also drop this source's rows under review.",
)
@click.option("--undo", type=FILE, metavar="MANIFEST", help="Rebuild the input that FILE was made from.")
@shared_options
@scheduler_option
def command(
    file: str,
    output: Path | None,
    no_fort: bool,
    in_place: bool,
    drop_source: tuple[str, ...],
    undo: Path | None,
    options: Options,
    scheduler: str | None,
) -> None:
    """Write a repaired copy of a data set, with a manifest from which the input can be rebuilt.

    A flagged row is relabelled if its true label is clear, and otherwise dropped. A bad edit of a trusted row
    is undone. If the check fails, the most doubtful rows go too, until the rest is expected to be within
    max_fdr. FORT rows, slightly moved copies of rows near the decision boundary, are appended.
    """
    from securelearn_guard.repair.plan import dropping_sources
    from securelearn_guard.repair.sanitize import sanitize

    at_most_one(output=output, in_place=in_place)
    at_most_one(undo=undo, drop_source=drop_source)
    if undo:
        return undo_repair(file, undo, output, in_place)
    job = options.job(file)
    if not job.shards:
        raise InputError(f"{file} has been deleted, so there is nothing to sanitize")
    if in_place and job.is_image_folder:
        raise OutputError(f"no image in {job.path} is ever moved; leave out --in-place, for a list of them")
    if output:
        refuse_unfit_target(output, job)
    fort, counts = not (no_fort or in_place), RepairCounts()
    context = Context(options=options.words)
    with progress() as tell:
        review = dropping_sources(decisive(job, scheduler, tell), drop_source)
        tell("repairing")
        copies, folder = _counted(sanitize(review, fort), counts), OutputFolder(None, job.inputs)
        if in_place:
            outputs = write_in_place(review, copies, folder)
        elif output:
            outputs = write_to_file(review, list(copies), output, context)
        else:
            outputs = write_to_folder(review, copies, folder, context)
    steps = _after_mending(job, outputs["manifest"]) if in_place and outputs else {}
    show(repairs.render(review, counts, outputs, steps, fort=fort, colour=wants_colour()))


def _after_mending(job: Job, manifest: str) -> dict[str, list[str]]:
    undo = [Context.program, "sanitize", _as_argument(job), "--undo", manifest, "--in-place"]
    return stage_step(job) | {"undo this": undo}


def stage_step(job: Job) -> dict[str, list[str]]:
    """The purpose and words of the command that records edited data in git or DVC, if either has it."""
    paths = [_as_argument(job), *(it.labels.path for it in job.shards if it.labels)]
    if any(source.store == "dvc" for source in job.trusted or ()):
        return {"record the mended data": ["dvc", "add", *paths]}
    is_in_git = enclosing_disk(job.focus or job.path).git
    return {"stage the mended data": ["git", "add", *paths]} if is_in_git else {}


def _as_argument(job: Job) -> str:
    path = job.focus or job.path
    return f"./{path}" if path.startswith("-") else path


def _counted(copies: Iterable[Sanitized], counts: RepairCounts) -> Iterator[Sanitized]:
    for copy in copies:
        counts.update(copy.counts)
        yield copy
        del copy  # before the next is made


def undo_repair(file: str, manifest: Path, output: Path | None, in_place: bool) -> None:
    """Rebuild the input that a manifest describes, and say so."""
    from securelearn_guard.repair.sanitize import rebuild

    if not (output or in_place):
        raise click.UsageError("--undo needs --output FILE or --in-place")
    manifests = _manifests(file, manifest, in_place)
    readers, exact = Readers([*manifests, *manifests.values()]), True
    if output:
        content, exact = rebuild(_source(Path(file)), _source(manifest))
        write_new(output, content, readers)
    else:
        with Transaction(readers) as transaction:
            for path, its_manifest in manifests.items():
                content, is_exact = rebuild(_source(path), _source(its_manifest))
                refuse_read_only(path)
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


# The places other than the output folder that it can write to, and when it may

# A report beside a copy ends with its own hash, which tells it from a page that the user wrote or edited.
CHECKSUM = b"<!-- sha256 %s -->\n"
CHECKSUM_PATTERN = re.compile(CHECKSUM % b"[0-9a-f]{64}")
# A report that an earlier release stored has no checksum, and is known by its start and its manifest.
REPORT_START = re.compile(
    rb"(?s)\A<!doctype html>.*Content-Security-Policy.*<title>[^<]*securelearn-guard", re.I
)


def refuse_unfit_target(target: Path, job: Job) -> None:
    """Refuse an `--output` that would replace any file but an earlier copy, manifest or report."""
    if len(job.shards) != 1 and job.focus is None:
        raise OutputError(f"{job.path} has {len(job.shards)} shards; name one, or leave out --output")
    ending = ".csv" if job.is_image_folder else Path(job.focus or job.shards[0].path).suffix
    is_data = is_data_file(target.name) or is_json(target.name) or target.suffix == ".npy"
    if is_data and target.suffix.lower() != ending.lower():
        raise OutputError(f"a copy keeps its input's format, so {target} should end in {ending}")
    for paths in _targets(target, job):
        _refuse_others_files(paths, job)


def _targets(target: Path, job: Job) -> list[dict[str, Path]]:
    """The paths of the copy. That of a file of labels goes beside it: clean.npy has clean.labels.npy."""
    if not (labels := job.shards[0].labels):
        return [beside(target)]
    name = f"{target.name.partition('.')[0]}.labels{''.join(Path(labels.path).suffixes)}"
    return [beside(target), beside(target.with_name(name))]


def _refuse_others_files(paths: Mapping[str, Path], job: Job) -> None:
    for path in paths.values():
        refuse_inputs(path, job.inputs)
    manifest = _manifest(paths["manifest"])
    checks: dict[str, Callable[[bytes], bool]] = {
        "sanitized": lambda content: sha256(content) == manifest.get("copy_sha256"),
        "manifest": lambda _: bool(manifest),
        "report": lambda content: _is_report(content, bool(manifest)),
    }
    for kind, path in paths.items():
        if _has_content(path) and not (path.is_file() and checks[kind](path.read_bytes())):
            what = "sanitized copy" if kind == "sanitized" else f"sanitized copy's {kind}"
            raise OutputError(f"{path} exists and is not a {what}; remove it, or choose another name")


def write_to_file(review: Review, copies: Sequence[Sanitized], target: Path, context: Context) -> Outputs:
    """Write the copy to `target`, with its labels, manifest and report beside it: all or none."""
    targets, report = _targets(target, review.job), html_report(review, context)
    refuse_unfit_target(target, review.job)  # again, since a check can take minutes
    with Transaction(Readers(review.job.inputs)) as transaction:
        for copy, paths in zip(copies, targets, strict=True):
            transaction.write(paths["sanitized"], copy.content)
            transaction.write(paths["manifest"], copy.manifest)
        transaction.write(targets[0]["report"], _with_checksum(report))
    return with_label_copy(*targets)


def write_in_place(
    review: Review,
    copies: Iterable[Sanitized],
    folder: OutputFolder,
    also: Callable[[Transaction, Path | None], None] = lambda *_: None,
) -> Outputs:
    """Mend every shard or none. The manifest that is returned undoes them all.

    Each manifest is named for the content that it rebuilds, so no later run replaces or removes it.
    `also` is given that manifest, if there is one, and may write more files with the rest.
    """
    job = review.job
    manifests: dict[str, Path] = {}
    hashes: dict[str, str] = {}
    with Transaction(Readers(job.inputs)) as transaction:
        for copy in copies:
            if (copy_hash := sha256(copy.content)) != copy.input_hash:
                _refuse_changed(Path(copy.path), copy.input_hash)
                refuse_read_only(Path(copy.path))
                folder.create()
                name = f"{folder.place(copy.path)}.{copy.input_hash[:8]}-{copy_hash[:8]}{ENDINGS['manifest']}"
                manifests[copy.path], hashes[copy.path] = Path(name), copy.input_hash
                transaction.write(Path(name), copy.manifest)
                transaction.write(Path(copy.path), copy.content, in_place=True)
            del copy  # before the next is made
        if not manifests:
            also(transaction, None)
            return {}
        if (job.focus or len(job.shards) == 1) and not job.shards[0].labels:
            (undo,) = manifests.values()
        else:
            content = _manifest_list(job.path, manifests, folder.path)
            undo = folder.path / f"shards.{sha256(content)[:16]}{ENDINGS['manifest']}"
            transaction.write(undo, content)
        also(transaction, undo)
        for path, input_hash in hashes.items():
            _refuse_changed(Path(path), input_hash)  # while later shards were mended
    folder.sweep([it for it in job.shards if any(file.path in manifests for file in it.files)])
    return {"manifest": undo.as_posix()}


def _manifest_list(dataset: str, manifests: Mapping[str, Path], folder: Path) -> bytes:
    from securelearn_guard.repair.manifest import ManifestList, write_manifest_list

    def from_folder(path: str | Path) -> str:
        return relative(os.path.realpath(path), folder.resolve())

    paths = {from_folder(shard): from_folder(manifest) for shard, manifest in manifests.items()}
    return write_manifest_list(ManifestList(from_folder(dataset), paths))


def _refuse_changed(path: Path, input_hash: str) -> None:
    if not path.is_file() or sha256(path.read_bytes()) != input_hash:
        raise OutputError(f"{path} on disk is not what was checked: it has changed, or is not pulled yet")


def refuse_read_only(path: Path) -> None:
    """Refuse to edit a read-only file. DVC and git-annex link to such files, which hold earlier versions."""
    if dvc.is_in_cache(path):  # writable, on a file system that has no permissions
        raise OutputError(f"{path} is a link into DVC's cache; run `dvc unprotect` on it first")
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise OutputError(f"{path} is read-only; make it writable, with `dvc unprotect` if DVC tracks it")


def write_new(target: Path, content: bytes, readers: Readers) -> None:
    """Write a file that must not exist yet."""
    if _has_content(target):
        raise OutputError(f"{target} exists; remove it, or choose another name")
    write_atomically(target, content, readers)


def _has_content(path: Path) -> bool:
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _manifest(path: Path) -> dict[str, Any]:
    """Empty unless the file is a manifest."""
    from securelearn_guard.repair.manifest import read_manifest

    with suppress(InputError, OSError):
        return read_manifest(path.read_bytes(), str(path)) if path.is_file() else {}
    return {}


def _with_checksum(page: bytes) -> bytes:
    return page + CHECKSUM % sha256(page).encode()


def _is_report(content: bytes, has_manifest: bool) -> bool:
    if checksum := CHECKSUM_PATTERN.search(content):
        return content == _with_checksum(content[: checksum.start()])
    return has_manifest and REPORT_START.search(content) is not None
