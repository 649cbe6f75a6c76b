"""What `sanitize` says about its work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from securelearn_guard.phrases import counted
from securelearn_guard.report.escape import Lines, shell
from securelearn_guard.report.wording import question
from securelearn_guard.result import Action, RepairCounts

if TYPE_CHECKING:
    from securelearn_guard.review import Review

DONE: Mapping[Action, str] = {
    "relabelled": "relabelled",
    "restored": "restored to the trusted version",
    "dropped": "dropped",
}
LEFT: Mapping[Action, str] = {
    "held_out": "held-out rows are never altered",
    "spared": "a whole class would have been erased",
}


def render(
    review: Review,
    tally: RepairCounts,
    outputs: Mapping[str, str],
    steps: Mapping[str, Sequence[str]],
    *,
    fort: bool,
    colour: bool,
) -> str:
    """`steps` maps a purpose to the words of its command."""
    out = Lines(colour)
    out.add(f"{review.job.focus or review.job.path}: {headline(tally)}", bold=True)
    for sentence in [question(review.result), *remarks(review, tally, fort)]:
        out.add(f"  {sentence}")
    out.table("Written:", list(outputs.items()))
    out.table("Next:", [(purpose, shell(words)) for purpose, words in steps.items()])
    return str(out)


def headline(tally: RepairCounts) -> str:
    done = [f"{counted(tally[action], 'row')} {words}" for action, words in DONE.items() if tally[action]]
    added = f"; {counted(tally['fort'], 'FORT row')} appended" if tally["fort"] else ""
    return (", ".join(done) or "no row was repaired") + added


def remarks(review: Review, tally: RepairCounts, fort: bool) -> Iterator[str]:
    for action, reason in LEFT.items():
        if tally[action]:
            yield f"{counted(tally[action], 'flagged row')} left unchanged: {reason}"
    if any(tally[action] for action in LEFT):
        yield "those still count against the check: mend them by hand, or `accept` the ones that you verify"
    if unfound := round(review.decision.unfound):
        left = counted(unfound, "false label")
        yield f"probably left: about {left}, which a second check will underestimate"
    elif review.result.findings:
        yield "probably no other false label remains"
    if review.result.verdict == "fail" and not review.result.findings:
        yield f"the check fails, but on no row in particular: {review.result.reasons[0].message}"
    if fort and not tally["fort"]:
        yield "no FORT rows: no numeric column of the training rows has many values and bears on the label"
