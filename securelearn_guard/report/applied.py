"""What `apply` says about its work."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from securelearn_guard.phrases import counted, percent
from securelearn_guard.repair.answers import Answers
from securelearn_guard.report.escape import Lines, shell
from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import command, spot_check
from securelearn_guard.result import FileResult

ACTIONS = ("confirmed", "relabelled", "dropped")


def as_text(
    result: FileResult,
    answers: Answers,
    receipt: Path | None,
    moves: Mapping[str, str | None],
    steps: Mapping[str, Sequence[str]],
    context: Context,
) -> str:
    """`moves` is what `image_moves` gives, and `steps` maps a purpose to the words of its command."""
    out = Lines(context.colour)
    out.add(f"{result.path}: {headline(answers) if receipt else 'this sheet is applied already'}", bold=True)
    for sentence in remarks(answers, result):
        out.add(f"  {sentence}")
    out.table("No image was moved or deleted. To do that, run:", [(_move(*it),) for it in moves.items()])
    commands = [("check it again", command(context, "check", result.path))]
    if answers.edits and not answers.sample:
        # The false labels that are left are those that the model missed, so a check now understates them.
        commands.append(("measure what is left", spot_check(result, context)))
    commands += [(purpose, shell(words)) for purpose, words in steps.items()]
    if receipt:
        commands.append(("undo this", command(context, "apply", result.path, "--undo", receipt.as_posix())))
    out.table("Next:", commands)
    return str(out)


def _move(image: str, folder: str | None) -> str:
    return shell(["rm", "--", image] if folder is None else ["mv", "-i", "--", image, f"{folder}/"])


def headline(answers: Answers) -> str:
    """How many rows were changed, and how."""
    done = [f"{counted(answers.counts[it], 'row')} {it}" for it in ACTIONS if answers.counts[it]]
    return ", ".join(done) or "no row was answered"


def remarks(answers: Answers, result: FileResult) -> Iterator[str]:
    """What was left out, and what a spot check found."""
    if answers.applied_before:
        yield f"{counted(answers.applied_before, 'edit')} had been made by an earlier run"
    if answers.unanswered:
        yield f"{counted(answers.unanswered, 'row')} left as before, with no answer"
    if sample := answers.sample:
        rate, limit = sample.rate, result.settings.policy.max_fdr
        yield (
            f"spot check: about {percent(rate.share)} of {counted(sample.rows, 'label')} were false before "
            f"these edits (90% interval {percent(rate.low)} to {percent(rate.high)}, max_fdr {limit:g})"
        )
        if missing := sample.drawn - sample.answered:
            yield (
                f"the interval allows for any answer in {missing:,} of the {sample.drawn:,} rows drawn; "
                "write ok where the label is right, and apply the sheet again"
            )


def as_json(
    result: FileResult, answers: Answers, receipt: Path | None, moves: Mapping[str, str | None]
) -> str:
    sample = answers.sample
    summary: dict[str, object] = {
        "path": result.path,
        **{action: answers.counts[action] for action in ACTIONS},
        "unanswered": answers.unanswered,
        "applied_before": answers.applied_before,
        "estimated_fdr": sample and round(sample.rate.share, 6),
        "interval": sample and [round(sample.rate.low, 6), round(sample.rate.high, 6)],
        "sample": sample and {name: getattr(sample, name) for name in ("rows", "drawn", "answered", "false")},
        "receipt": receipt and receipt.as_posix(),
    }
    summary |= {"moves": moves} if result.is_image_folder else {}
    return json.dumps(summary) + "\n"
