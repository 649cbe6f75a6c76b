"""`apply`: make the edits that a filled sheet asks for and record its verified rows, or undo both."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from securelearn_guard.attempt import decisive
from securelearn_guard.cli import accept
from securelearn_guard.cli.console import progress, say, show, wants_colour
from securelearn_guard.cli.options import DATA_PATH, Options, examples, shared_options
from securelearn_guard.cli.outputs import OutputFolder
from securelearn_guard.cli.sanitize import FILE, stage_step, undo_repair, write_in_place
from securelearn_guard.config.accepted import (
    SPOT_CHECK,
    Accepted,
    SpotCheck,
    format_accepted,
    parse_accepted,
)
from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.errors import InputError
from securelearn_guard.files import Transaction, relative, sha256, write_atomically
from securelearn_guard.report.render import Context
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.versions import Versions, enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.repair.answers import Answer, Answers
    from securelearn_guard.review import Review

RECEIPT = "applied.{}.json"  # in the output folder


@click.command(
    "apply",
    epilog=examples(
        "securelearn-guard apply data/train.csv sheet.csv",
        'securelearn-guard apply data/train.csv sheet.csv --by "the lab" --reason "second reading"',
        "securelearn-guard apply data/train.csv --undo .securelearn-guard/applied.5f0c9a1e.json",
    ),
)
@click.argument("file", type=DATA_PATH)
@click.argument("sheet", type=FILE, required=False)
@click.option("--format", type=click.Choice(("text", "json")), default="text", help="The summary's format.")
@click.option("--reason", metavar="TEXT", help="How the rows were verified.  [default: the sheet's name]")
@accept.by_option
@click.option("--undo", type=FILE, metavar="RECEIPT", help="Take back an earlier run, in place of a SHEET.")
@shared_options
def command(
    file: str,
    sheet: Path | None,
    format: str,
    reason: str | None,
    by: str | None,
    undo: Path | None,
    options: Options,
) -> None:
    """Relabel and drop rows of FILE as a filled sheet says, and record the verified ones as accepted.

    The sheet comes from `suspects` or the HTML report. In verified_label, write the true label, or ok if the
    row has it. In drop, write yes. Rows with neither stay as they are. If any line is in doubt, nothing is
    changed. A spot check also gives the share of false labels before these edits.
    """
    from securelearn_guard.formats.sheet import read_sheet
    from securelearn_guard.repair.answers import image_moves, match_sheet
    from securelearn_guard.report import applied

    versions = Versions(options.request, enclosing_disk(file))
    if undo and not sheet:
        return _undo(file, undo, options, versions)
    if undo or not sheet:
        raise click.UsageError("give either a SHEET or --undo RECEIPT")
    lines, job = read_sheet(_read(sheet), str(sheet)), options.job(file)
    if not job.shards:
        raise InputError(f"{file} has been deleted, so there is nothing to apply the sheet to")
    folder = OutputFolder(None, job.inputs, versions.disk.root)
    with progress() as tell:
        review = decisive(job, None, tell)
        answers = match_sheet(review, lines, _earlier_answers(folder, versions.inside(job.path)))
        if not (answers.new or answers.applied_before):
            raise InputError(f"{sheet} has no answer; fill in verified_label or drop, and save it as CSV")
        tell("applying")
        stamp = accept.Stamp.now((reason or "").strip() or f"verified in {sheet.name}", by, versions)
        receipt = _write(review, answers, stamp, folder, versions)
    to_stage = accept.files_to_commit(versions) if receipt else []
    moves = image_moves(review, answers)
    if format == "json":
        return show(applied.as_json(review.result, answers, receipt, moves))
    # Once a tracked file is edited, a plain check reviews only those edits.
    is_audit = review.result.mode == "audit" and versions.disk.git and not options.request.no_base
    context = Context(options=(*options.words, *(["--no-base"] if is_audit else [])), colour=wants_colour())
    steps = stage_step(replace(job, focus=None)) if receipt and answers.edits else {}
    steps |= {"stage the accepted rows": ["git", "add", *to_stage]} if to_stage else {}
    show(applied.as_text(review.result, answers, receipt, moves, steps, context))


def _write(
    review: Review, answers: Answers, stamp: accept.Stamp, folder: OutputFolder, versions: Versions
) -> Path | None:
    """Write the data, the accepted rows and the receipt: all or none. Gives the receipt, if any."""
    from securelearn_guard.repair.answers import edited_copies
    from securelearn_guard.repair.record import Receipt, write_receipt

    receipts: list[Path] = []

    def record(transaction: Transaction, manifest: Path | None) -> None:
        if not (manifest or added or removed):
            return
        receipt = Receipt(
            versions.inside(review.job.path),
            relative(manifest, folder.path) if manifest else None,
            format_accepted(added).decode(),
            format_accepted(removed).decode(),
            answers.new,
        )
        content = write_receipt(receipt)
        receipts.append(folder.path / RECEIPT.format(sha256(content)[:8]))
        transaction.write(receipts[0], content)
        entries = format_accepted({*known, *added} - removed)
        transaction.write(versions.disk.root / ACCEPTED_FILE, entries, in_place=True)

    with accept.accepted_file(versions) as known:
        added, removed = _entries(review, answers, stamp, versions, known)
        whole = replace(review, job=replace(review.job, focus=None))
        copies = () if review.job.is_image_folder else edited_copies(review, answers)
        write_in_place(whole, copies, folder, record)
    return receipts[0] if receipts else None


def _entries(
    review: Review, answers: Answers, stamp: accept.Stamp, versions: Versions, known: list[Accepted]
) -> tuple[set[Accepted], set[Accepted]]:
    """The entries that the file of accepted rows gains, and those that it loses."""
    from securelearn_guard.repair.record import spot_checks_after

    kept = {answers.rows[id]: it for id, it in answers.new.items() if not it.drop}
    labels = {row: it.verified_label for row, it in kept.items() if it.verified_label and it.is_false}
    added = set(accept.row_entries(review, sorted(kept), stamp, versions, known, labels))
    if not (added or answers.counts["dropped"]):
        return set(), set()
    old = {it for it in known if it.kind == SPOT_CHECK and SpotCheck.of(it) in review.job.spot_checks}
    path = versions.inside(review.job.shards[0].path)
    after = spot_checks_after(review, answers, list(map(SpotCheck.of, old)), stamp.at)
    new = {each.entry(path) for each in after if each.anchors}
    return (added | new) - set(known), old - new


def _earlier_answers(folder: OutputFolder, dataset: str) -> dict[str, Answer]:
    from securelearn_guard.repair.record import read_receipt

    answers: dict[str, Answer] = {}
    for path in sorted(folder.path.glob(RECEIPT.format("*")), key=lambda it: it.stat().st_mtime_ns):
        with suppress(InputError):
            receipt = read_receipt(_read(path), str(path))
            answers |= receipt.answers if receipt.dataset == dataset else {}
    return answers


def _undo(file: str, path: Path, options: Options, versions: Versions) -> None:
    from securelearn_guard.repair.record import read_receipt

    receipt, job = read_receipt(_read(path), str(path)), options.job(file)
    if receipt.dataset != versions.inside(job.path):
        raise InputError(f"{path} undoes {versions.shown(receipt.dataset)}, not {file}")
    added, removed = ({*parse_accepted(it.encode(), str(path))} for it in (receipt.added, receipt.removed))
    with accept.accepted_file(versions) as known:
        if any(it.kind == SPOT_CHECK for it in added - set(known)):
            raise InputError(f"a later sheet has changed the spot check of {file}; undo that one first")
        if receipt.manifest:
            undo_repair(job.path, path.parent / receipt.manifest, None, in_place=True)
        write_atomically(
            versions.disk.root / ACCEPTED_FILE, format_accepted(accept.without(known, added) | removed)
        )
    path.unlink()
    say(f"Took its rows back out of {versions.shown(ACCEPTED_FILE)}.")


def _read(path: Path) -> bytes:
    return OnDisk(path, str(path))()
