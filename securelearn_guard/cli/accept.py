"""`accept`: record rows that someone has verified, or sign off a whole change."""

import getpass
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli.console import progress, say
from securelearn_guard.cli.options import DATA_PATH, Options, examples, shared_options, stored_options
from securelearn_guard.cli.outputs import OutputFolder
from securelearn_guard.config.accepted import CHANGE, COLUMNS, Accepted, format_accepted, parse_accepted
from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.errors import InputError
from securelearn_guard.files import write_atomically
from securelearn_guard.phrases import counted
from securelearn_guard.report.escape import shell
from securelearn_guard.report.wording import question
from securelearn_guard.sources.contents import Unavailable
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.plan import job_for, plan
from securelearn_guard.sources.versions import Versions, enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.review import Review

ATTRIBUTES = ".gitattributes"
LOCK = "accepted.lock"  # in the output folder, which git ignores

by_option = click.option("--by", metavar="NAME", help="Who verified it.  [default: git's user.name]")


class Stamp(NamedTuple):
    """Why, by whom and when an entry was made, for those who review the file."""

    reason: str
    by: str | None
    at: str

    @classmethod
    def now(cls, reason: str, by: str | None, versions: Versions) -> Self:
        git = versions.disk.git
        by = by or (git.answer("config", "user.name") if git else None) or _login()
        return cls(reason, by, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")


def _login() -> str | None:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return None


@click.command(
    "accept",
    epilog=examples(
        'securelearn-guard accept data/train.csv --id kqdtbmrcshfnpg --reason "checked with the lab"',
        'securelearn-guard accept data/digits.npz --all --reason "a new scanner"',
        'securelearn-guard accept data/train.csv --change --reason "the two grades are now one"',
    ),
)
@click.argument("file", type=DATA_PATH)
@click.option("--id", "ids", multiple=True, metavar="ID", help="A row, by its id in a report. Repeatable.")
@click.option("--line", "lines", type=int, multiple=True, metavar="N", help="A row, by its line. Repeatable.")
@click.option("--row", "rows", type=int, multiple=True, metavar="N", help="A row, from 0. Repeatable.")
@click.option("--array", metavar="NAME", help="The label array that --row counts in, if there are several.")
@click.option("--all", "flagged", is_flag=True, help="Every row that is flagged now.")
@click.option("--change", is_flag=True, help="Sign off the whole change, exactly as it is now.")
@click.option(
    "--reason", required=True, metavar="TEXT", help="How you know that the rows or change are right."
)
@by_option
@shared_options
@stored_options
def command(
    file: str,
    ids: tuple[str, ...],
    lines: tuple[int, ...],
    rows: tuple[int, ...],
    array: str | None,
    flagged: bool,
    change: bool,
    reason: str,
    by: str | None,
    options: Options,
) -> None:
    """Record rows that you have verified, or sign off a change.

    Rows stop counting against the data set until their values or label change. A sign-off lets in exactly one
    change, and any further edit lapses it. To take either back, delete its line from the file of accepted
    rows.
    """
    if flagged + change + bool(ids or lines or rows) != 1:
        raise click.UsageError("pick rows with --id, --line or --row, or else pass one of --all and --change")
    if not (reason := reason.strip()):
        raise click.UsageError(
            f"--reason must say how you know that {'it is' if change else 'they are'} right"
        )
    versions = Versions(options.request, enclosing_disk(file))
    stamp = Stamp.now(reason, by, versions)
    if change:
        return _sign_off(replace(options.request, files=(file,)), stamp, versions)
    from securelearn_guard.review import locate

    with progress() as tell:
        review = decisive(options.job(file), None, tell)
    indexes = sorted(set(_flagged(review) if flagged else locate(review, lines, rows, array, ids)))
    if not indexes:
        hint = " To let the change in as a whole, pass --change." if review.result.verdict == "fail" else ""
        return say(f"Nothing to accept: no row is flagged.{hint}")
    if not (new := _record(versions, partial(row_entries, review, indexes, stamp, versions))):
        return say("Nothing to accept: those rows are accepted already.")
    count = sum(entry.kind != COLUMNS for entry in new)
    say(f"Accepted {counted(count, 'row')} in {versions.shown(ACCEPTED_FILE)}.")
    _ask_to_commit(versions)


def _flagged(review: Review) -> list[int]:
    return [flag.place.index for flag in review.result.flags if review.job.focus in (None, flag.place.path)]


def row_entries(
    review: Review,
    indexes: list[int],
    stamp: Stamp,
    versions: Versions,
    known: list[Accepted],
    new_labels: Mapping[int, str] | None = None,
) -> list[Accepted]:
    """An entry for each row that is not accepted yet, and one for the columns of each file that has some.

    A row of `new_labels` is accepted with that label, which it is about to get.
    """
    import numpy as np

    from securelearn_guard.accept import accepted_among, digests

    if not indexes:
        return []
    shards, rows = {versions.inside(shard.path) for shard in review.job.shards}, np.array(indexes)
    new_labels, stored = new_labels or {}, frozenset(it.digest for it in known if it.path in shards)
    rows = rows[~accepted_among(review, rows, stored) | np.isin(rows, list(new_labels))]
    keys = {place.index: place.key for place in review.current.places(rows)} if len(rows) else {}
    names, entries = (*review.change.classes, ""), []
    for shard, part, columns, found in digests(review, rows, new_labels):
        path = versions.inside(shard.source.path)
        entries.append(Accepted(columns, path, kind=COLUMNS))
        # The entries go into git, so they must not give away the keys of data that is kept out of it.
        shows_keys = review.job.settings.show_keys or not (git := versions.disk.git) or git.would_add(path)
        for digest, row in zip(found, part.tolist(), strict=True):
            label = names[review.change.labels[row]]
            entry = Accepted(digest, path, new_labels.get(row, label), stamp.reason)
            was = label if row in new_labels else None
            key = keys[row] if shows_keys else None
            entries.append(entry.with_fields(by=stamp.by, at=stamp.at, key=key, was=was))
    return entries


def without(known: list[Accepted], unwanted: set[Accepted]) -> set[Accepted]:
    """The other entries, with the columns that their rows still need."""
    from securelearn_guard.accept import columns_of

    kept = set(known) - unwanted
    needed = {(it.path, columns_of(it.digest)) for it in kept}
    return kept | {it for it in known if it.kind == COLUMNS and (it.path, columns_of(it.digest)) in needed}


def _sign_off(request: Request, stamp: Stamp, versions: Versions) -> None:
    from securelearn_guard.signoff import change_digest

    job = _change_job(request, versions)
    with progress() as tell:
        result = decisive(job, None, tell).result
        digest = change_digest(job, result.rows) if result.verdict == "fail" else None
    if not digest and result.signed_off is None:
        return say("Nothing to sign off: the check passes.", f"  {question(result)}")
    path = versions.inside((job.shards or job.trusted or ())[0].path)

    def entries(known: list[Accepted]) -> list[Accepted]:
        is_known = any((it.digest, it.path) == (digest, path) for it in known)
        entry = Accepted(digest or "", path, reason=stamp.reason, kind=CHANGE)
        return [entry.with_fields(by=stamp.by, at=stamp.at)] if digest and not is_known else []

    if not _record(versions, entries):
        return say("Nothing to sign off: this change is signed off already.")
    say(f"Signed off in {versions.shown(ACCEPTED_FILE)}, until the data is edited again:")
    say(f"  {question(result)}", *(f"  {each.rule}: {each.message}" for each in result.reasons))
    if job.settings.base and not request.head:
        say("Once it is in, move the policy's `base` to it, or later changes are judged together with it.")
    _ask_to_commit(versions)


def _change_job(request: Request, versions: Versions) -> Job:
    """The job as a hook or CI will see it, where that differs from a check of the disk."""
    if request.head and not plan(request).jobs:
        raise InputError(f"the commit {request.head} did not change {request.files[0]}")
    job = job_for(request)
    if request.on_disk and versions.disk.git and isinstance(job.shards[0].load, Unavailable):
        # Only git can tell a data set that was deleted from one that is merely not there.
        return next((it for it in plan(replace(request, staged=True)).jobs if not it.shards), job)
    # On the disk --base overrides a pinned base, but in CI the pin holds too.
    if not (request.on_disk and request.base and job.settings.base):
        return job
    pinned = job_for(replace(request, base=job.settings.base))
    return replace(pinned, unpinned=job if job.trusted else None) if pinned.trusted else job


def _record(versions: Versions, new_entries: Callable[[list[Accepted]], list[Accepted]]) -> list[Accepted]:
    """Add to the file what `new_entries` finds missing from it, and return that."""
    with accepted_file(versions) as known:
        if new := new_entries(known):
            write_atomically(versions.disk.root / ACCEPTED_FILE, format_accepted([*known, *new]))
    return new


@contextmanager
def accepted_file(versions: Versions) -> Iterator[list[Accepted]]:
    """The file's entries. Runs take turns to read and rewrite it, or one would undo another."""
    from filelock import FileLock

    folder = OutputFolder(None, root=versions.disk.root)
    folder.create()
    with FileLock(folder.path / LOCK):
        yield parse_accepted(versions.disk.read(ACCEPTED_FILE) or b"", versions.shown(ACCEPTED_FILE))


def _ask_to_commit(versions: Versions) -> None:
    if written := files_to_commit(versions):
        ref = versions.request.policy_from
        how = (
            f"It has no effect until {ref} has it, so merge it before the data"
            if ref
            else "Commit it with the data"
        )
        say(f"{how}: {shell(['git', 'add', *written])}")


def files_to_commit(versions: Versions) -> list[str]:
    """The file of accepted rows, and git's attributes if they had to be told of it. None outside git."""
    if not versions.disk.git:
        return []
    written = [ACCEPTED_FILE, *([ATTRIBUTES] if _merge_by_union(versions.disk.root / ATTRIBUTES) else [])]
    return list(map(versions.shown, written))


def _merge_by_union(attributes: Path) -> bool:
    """Have git keep both sides where two branches accept rows at the same place. Says whether that is new."""
    content = attributes.read_bytes() if attributes.exists() else b""
    if ACCEPTED_FILE.encode() in content:
        return False
    line_end = b"\n" if content and not content.endswith(b"\n") else b""
    write_atomically(attributes, content + line_end + f"/{ACCEPTED_FILE} merge=union\n".encode())
    return True
