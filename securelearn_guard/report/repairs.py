"""What `sanitize` says about its work."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from securelearn_guard.phrases import counted, first_of, from_source, quoted
from securelearn_guard.report.escape import Lines, shell
from securelearn_guard.report.wording import question
from securelearn_guard.result import Action, RepairCounts

if TYPE_CHECKING:
    from securelearn_guard.repair.plan import RepairPlan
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
MIN_KEPT = 0.5  # when most of a batch has to go, the rest is its easy rows and no fair sample
MAX_CLASSES_SHOWN = 12


def render(
    review: Review,
    counts: RepairCounts,
    outputs: Mapping[str, str],
    steps: Mapping[str, Sequence[str]],
    *,
    fort: bool,
    colour: bool,
) -> str:
    """The command's whole output. `steps` maps a purpose to the words of its command."""
    out = Lines(colour)
    out.add(f"{review.job.focus or review.job.path}: {headline(counts)}", bold=True)
    for sentence in [question(review.result), *remarks(review, counts, fort)]:
        out.add(f"  {sentence}")
    out.table("Written:", list(outputs.items()))
    out.table("Next:", [(purpose, shell(words)) for purpose, words in steps.items()])
    return str(out)


def headline(counts: RepairCounts) -> str:
    """How many rows were changed, and how."""
    done = [f"{counted(counts[action], 'row')} {words}" for action, words in DONE.items() if counts[action]]
    added = f"; {counted(counts['fort'], 'FORT row')} appended" if counts["fort"] else ""
    return (", ".join(done) or "no row was repaired") + added


def remarks(review: Review, counts: RepairCounts, fort: bool) -> Iterator[str]:
    """What the repair cost, and what it could not do."""
    from securelearn_guard.repair.plan import plan_repair

    result = review.result
    if result.signed_off is not None:
        yield "not repaired, since this change is signed off"
    if review.dropped_sources or not result.is_left_to_person:
        plan = plan_repair(review)
        if review.job.focus and len(plan.repairs.rows):
            yield f"the figures below are for a repair of all of {review.job.path}"
        yield from _dropped_sources(review, plan)
        yield from _costs(review, plan)
        yield from _remains(plan, counts)
        if result.spot_check and result.spot_check.fails:
            yield "a spot check found more than a model can; mend the rest with `suspects` and `apply`"
        elif result.reasons and not (len(plan.repairs.rows) or result.unrepairable_reasons):
            yield f"not repaired, since no row stands out: {result.reasons[0].message}"
    for reason in result.unrepairable_reasons:
        if reason.needs_sign_off:
            yield f"not repaired, since it needs sign-off: {reason.message}"
        else:
            yield f"not repaired, since no row is at fault, so the check still fails: {reason.message}"
    if any(reason.needs_sign_off for reason in result.reasons):
        yield "if that is what you meant, record it with `accept --change`; if not, revert the change"
    if result.is_image_folder:
        yield "no file was moved: the copy lists the images to keep, each with its label"
    elif fort and not counts["fort"] and not result.has_image_files:
        needs = "a dense numeric column that has many values and bears on the label"
        unkeyed = ", and labels that no key joins" if result.settings.labels else ""
        yield f"no FORT rows: they need {needs}{unkeyed}"


def _dropped_sources(review: Review, plan: RepairPlan) -> Iterator[str]:
    change, dropped = review.change, plan.repairs.rows[plan.repairs.actions == "dropped"]
    for name in review.dropped_sources:
        is_its = change.supplied_by([name])
        gone, trusted = int(is_its[dropped].sum()), int(is_its.sum() - is_its[change.reviewed].sum())
        others = int(is_its.sum()) - gone - trusted
        yield (
            f"dropped {counted(gone, 'row')} {from_source(name)}"
            + (f"; kept {others:,} accepted, relabelled or held out" if others else "")
            + (f"; kept {trusted:,} already trusted, which --no-base drops too" if trusted else "")
        )


def _costs(review: Review, plan: RepairPlan) -> Iterator[str]:
    if trimmed := int(plan.repairs.trimmed.sum()):
        limit = review.result.settings.policy.max_fdr
        yield f"taken out only to reach max_fdr {limit:g}: {counted(trimmed, 'doubtful row')}"
    classes = zip(review.change.classes, plan.class_losses.tolist(), plan.class_sizes.tolist(), strict=True)
    worst = sorted((entry for entry in classes if entry[1]), key=lambda entry: -entry[1] / entry[2])
    if worst and review.change.task == "classification":
        shown = [f"{quoted(name)} {lost:,} of {size:,}" for name, lost, size in worst[:MAX_CLASSES_SHOWN]]
        yield f"each class lost, of its rows under review: {first_of(shown, len(worst))}"
    total = int(plan.class_sizes.sum())
    if review.result.reasons and plan.kept < MIN_KEPT * total:
        advice = "have the data labelled again" if review.change.audit else "reject the change"
        yield f"little is left, {plan.kept:,} of the {counted(total, 'row')} under review: better to {advice}"


def _remains(plan: RepairPlan, counts: RepairCounts) -> Iterator[str]:
    for action, reason in LEFT.items():
        if counts[action]:
            yield f"{counted(counts[action], 'flagged row')} left unchanged: {reason}"
    if any(counts[action] for action in LEFT):
        yield "those still count against the check: mend them by hand, or `accept` the ones that you verify"
    if unfound := round(plan.unfound):
        left = f"{counted(unfound, 'false label')} in {counted(plan.kept, 'row')}"
        yield f"probably left: about {left}, which a second check will underestimate"
    elif len(plan.repairs.rows):
        yield "probably no other false label remains"
