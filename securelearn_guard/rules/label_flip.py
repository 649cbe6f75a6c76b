"""`label-flip`: labels that look false, in all or in one class, and changes to classes that need sign-off."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask, count_codes
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.learn.reference import MIN_CLASS_ROWS, ReferenceModel, learnability
from securelearn_guard.noise.batch import lies_apart
from securelearn_guard.noise.class_moves import ClassMove
from securelearn_guard.noise.estimate import FalseLabels
from securelearn_guard.noise.rate import Z_INTERVAL, Rate, binomial
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.phrases import counted, first_of, listed, percent, quoted
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import (
    FittedRule,
    Flagged,
    Outcome,
    Pattern,
    Remark,
    RuleContext,
    Summary,
)

RULE = "label-flip"
MIN_ROWS = 10  # fewer say nothing of a class
LEARNABLE_AUC = 0.7  # the usual floor for acceptable discrimination (Hosmer and Lemeshow)
# How learnable the trusted classes must be, for a new one to be false that has no region, or shares one.
SEPARATE, DISTINCT = 0.5, 0.8
MAX_PAIRS, MAX_NAMED = 12, 3  # of classes that get a finding of their own, and that a sentence names


def fit(context: RuleContext) -> FittedRule:
    unlearnable = _unlearnable_classes(context)
    # Where the old classes overlap too, a new one that does may be as real as they are.
    is_false = bool(unlearnable) and learnability(context.model) > SEPARATE
    return FittedRule(
        patterns=[_false_classes(context, labels) for labels in unlearnable if is_false],
        conclude=partial(_conclude, context, [label for labels in unlearnable for label in labels]),
    )


def _conclude(context: RuleContext, unlearnable: list[int], outcome: Outcome) -> Iterator[Notice | Flagged]:
    policy, found = context.settings.policy, outcome.false_labels
    if context.settings.method == "paper":
        yield from _model_fdr(found, "max_fdr", policy.max_fdr)
    else:
        claims = list(too_many(found, context.change, policy.max_fdr))
        requests = list(_sign_offs(context, found.moves, unlearnable))
        failing = [kind for kind, rate in found.rates.items() if rate.exceeds(policy.max_fdr)]
        if failing == ["relabelled"] and context.edits_are_borderline:
            rows = counted(found.summary.mended + found.summary.broken, "label")
            requests = requests or [
                f"{rows} were edited in borderline rows, which the features cannot confirm"
            ]
        else:
            yield from claims or _ruined_classes(context, outcome)
        yield from (Notice(RULE, message, needs_sign_off=True) for message in requests)
    yield from _model_fdr(found, "max_model_fdr", policy.max_model_fdr)
    yield from _flags(context.change, outcome)
    yield from _remarks(context, outcome)


def _remarks(context: RuleContext, outcome: Outcome) -> Iterator[Remark]:
    change = context.change
    labels = change.labels[change.reviewed][~outcome.scores.is_judged]
    for move in outcome.false_labels.moves:
        if move.kind == "split" and len(move.rows) >= MIN_CLASS_ROWS:
            labels = labels[labels != move.new]
            names = [quoted(change.classes[each]) for each in (move.new, move.old)]
            yield Remark(RULE, f"{names[0]} was split from {names[1]}, with {counted(len(move.rows), 'row')}")
    if len(labels := labels[labels >= 0]):
        names = [change.classes[label] for label in np.unique(labels)]
        rows = "1 row was" if len(labels) == 1 else f"{len(labels):,} rows were"
        verb = "has" if len(names) == 1 else "each have"
        cause = f"{listed(names, MAX_NAMED)} {verb} too few distinct rows to learn from"
        yield Remark(RULE, f"{rows} not judged: {cause}")
    if not change.audit and not context.trusted and context.settings.method != "paper":
        yield Remark(RULE, "the trusted rows are too few to learn from, so the new rows judged each other")


def _model_fdr(found: FalseLabels, setting: str, limit: float | None) -> Iterator[Notice]:
    if limit is not None and found.summary.model_fdr > limit:
        yield Notice(RULE, f"model FDR {found.summary.model_fdr:.3f} exceeds {setting} {limit:g}")


def too_many(found: FalseLabels, change: Change, limit: float) -> Iterator[Notice]:
    """Each kind of row must pass by itself."""
    nouns = {
        "added": "labels of added rows",
        "edited": "labels of edited rows",
        "relabelled": "edited labels",
    }
    failing = {nouns[kind]: rate for kind, rate in found.rates.items() if rate.exceeds(limit)}
    if failing and found.whole.share > limit:
        failing = {"labels" if change.audit else "new labels": found.whole}
    for noun, rate in failing.items():
        about = "at least about" if change.audit else "about"
        figures = f"estimated FDR {_past(rate, limit)}, max_fdr {limit:g}"
        yield Notice(RULE, f"{about} {percent(rate.share)} of the {noun} look false ({figures})")


def _past(rate: Rate, limit: float) -> str:
    """With enough digits to show that it is past the limit."""
    return f"{rate.share:.2f}" if round(rate.share, 2) > limit else f"{rate.share:.4f}"


def _ruined_classes(context: RuleContext, outcome: Outcome) -> Iterator[Notice]:
    """False labels that are few in all, but many for one class."""
    change, policy, found = context.change, context.settings.policy, outcome.false_labels
    classes, rows = len(change.classes), np.flatnonzero(found.weights > 0)
    labels, old = change.labels[change.reviewed[rows]], change.old_labels[rows]
    false = np.where(found.p_mislabelled[rows] > 0.5, found.p_mislabelled[rows], 0)
    true, whole = (
        np.bincount(labels, (1 - false) * found.weights[rows], classes),
        count_codes(change.labels, classes),
    )
    sources = np.where(old >= 0, old, outcome.scores.suggested_class[rows])
    under_review = "rows" if change.audit else "rows under review"
    for ends, words in (
        (labels, "labelled {} look false"),
        (sources, "that look like {} have another label"),
    ):
        moved = np.bincount(ends, false, classes)
        for label in np.flatnonzero((moved >= MIN_ROWS) & (moved > policy.max_fdr * whole)):
            rate = binomial(moved[label], total := moved[label] + true[label])
            if rate.low > policy.max_class_fdr:
                what = words.format(quoted(change.classes[label]))
                figures = f"{_past(rate, policy.max_class_fdr)}, max_class_fdr {policy.max_class_fdr:g}"
                yield Notice(
                    RULE, f"about {moved[label]:,.0f} of the {total:,.0f} {under_review} {what} ({figures})"
                )


def _sign_offs(context: RuleContext, moves: list[ClassMove], unlearnable: list[int]) -> Iterator[str]:
    """Changes that may be honest, but that nothing in the data can tell from poison."""
    names, limit = [quoted(name) for name in context.change.classes], context.settings.policy.max_class_fdr
    moves = [move for move in moves if move.kind != "corrected"]
    large = [
        it for it in moves if (it.share > limit or it.share_of_new > max(limit, 0.5)) and it.kind != "split"
    ]
    for new in dict.fromkeys(move.new for move in large):
        into = [move for move in large if move.new == new]
        if _size(into) < MIN_ROWS:
            continue
        if merged := [names[move.old] for move in into if move.kind == "merged"]:
            verb = "was" if len(merged) == 1 else "were"
            yield f"{first_of(merged[:MAX_NAMED], len(merged))} {verb} merged into {names[new]}"
        for move in (move for move in into if move.kind != "merged"):
            rows = f"{len(move.rows):,} of the {move.class_rows:,} rows of {names[move.old]}"
            grown = "" if move.share > limit else f", of which they are {move.share_of_new:.0%}"
            yield f"{rows} were relabelled {names[new]}{grown} (max_class_fdr {limit:g})"

    splits = [move for move in moves if move.kind == "split" and move.new in unlearnable]
    if _size(splits) >= MIN_ROWS:
        classes = listed(
            [context.change.classes[new] for new in sorted({it.new for it in splits})], MAX_NAMED
        )
        yield f"{_size(splits):,} rows were moved to {classes}, which the features do not set apart"
    labels = context.change.labels[context.change.reviewed]
    is_stray = np.isin(labels, unlearnable) & (count_codes(labels, len(names))[labels] < MIN_ROWS)
    if not splits and is_stray.sum() >= max(MIN_ROWS, limit * len(labels)):
        yield f"{is_stray.sum():,} rows are in small new classes, which the features do not set apart"
    if context.overrules_trusted:
        yield "the new rows agree with each other, but contradict most of the few trusted labels"
    if context.edits_contradict_trusted and not large and _size(moves) >= MIN_ROWS:
        example = f"such as {names[moves[0].old]} to {names[moves[0].new]}"
        yield f"{_size(moves):,} similar rows were relabelled, {example}, against what the other rows suggest"


def _size(moves: list[ClassMove]) -> int:
    return sum(len(move.rows) for move in moves)


def _flags(change: Change, outcome: Outcome) -> Iterator[Flagged]:
    """Labels that are more likely false than not, grouped by their class and the one that they look like."""
    scores, names, old = outcome.scores, change.classes, change.old_labels
    p_false = 1 - (1 - outcome.false_labels.p_mislabelled) * (1 - scores.p_baseline)
    rows = np.flatnonzero(outcome.is_free & (p_false > 0.5))
    others = np.where(old[rows] >= 0, old[rows], scores.suggested_class[rows])
    moves = change.labels[change.reviewed[rows]].astype(np.int64) * len(names) + others
    pairs, sizes = np.unique(moves, return_counts=True)
    largest = pairs[np.argsort(-sizes, kind="stable")[:MAX_PAIRS]]
    parts = [
        (f'labelled "{names[it // len(names)]}"', f'"{names[it % len(names)]}"', moves == it)
        for it in largest
    ]
    parts.append(("in rarer pairs of classes", "another class", ~np.isin(moves, largest)))
    for subject, other, part in parts:
        if part.any():
            summary = Summary(f"{subject} look like {other}", f"{subject} looks like {other}")
            yield Flagged(summary, rows[part], p_false[rows[part]], relabellable=True)


def _unlearnable_classes(context: RuleContext) -> list[list[int]]:
    """The new classes that cannot be told from the classes that their rows came from, or look like."""
    if not (model := context.new_version) or not context.trusted:
        return []
    reviewed, old = context.reviewed, context.model
    is_new = reviewed.predictions.labels < 0
    labels = reviewed.rows.labels
    if np.sum(is_new) < MIN_ROWS:
        return []
    # Each row of the new version, with its class before the change and the one that the trusted rows expect.
    kept = old.left_out.take(np.flatnonzero(~np.isin(old.training.hashes, reviewed.rows.row_hashes)))
    points = np.r_[
        model.predict(reviewed.rows).own_point,
        lookup(model.training.hashes, old.training.hashes[kept.own_point]),
    ]
    expected = old.training.learnt[np.r_[reviewed.predictions.proba.argmax(1), kept.proba.argmax(1)]]
    before = np.r_[
        np.where(is_new | (context.old_labels >= 0), context.old_labels, labels),
        old.training.learnt[kept.labels],
    ]
    wins = {}
    for label in np.intersect1d(labels[is_new], model.training.learnt).tolist():
        is_member = np.r_[labels == label, np.zeros(len(kept.labels), bool)]
        hosts = before if np.mean(before[is_member] >= 0) > 0.5 else expected
        scores = model.left_out.proba[points, model.training.columns[label]]
        wins[label] = _wins(scores[points >= 0], is_member[points >= 0], hosts[points >= 0])
        if learnability(old) > DISTINCT and _is_outvoted(model, label):
            wins[label] = np.zeros_like(wins[label])

    # Small classes say little each, so they are tested together.
    small = [label for label, each in wins.items() if len(each) < MIN_ROWS]
    found = []
    for group in [small, *([label] for label in wins if label not in small)]:
        every = np.concatenate([[], *(wins[label] for label in group)])
        if (
            len(every) >= MIN_ROWS
            and every.mean() + Z_INTERVAL * every.std() / len(every) ** 0.5 < LEARNABLE_AUC
        ):
            found.append(group)
    return found


def _is_outvoted(model: ReferenceModel, label: int) -> bool:
    """Whether a class is a minority in its own region, among rows that are no different from its own."""
    known = model.left_out
    is_member = known.labels == model.training.columns[label]
    if is_member.sum() < 2 * MIN_ROWS or np.median(known.self_confidence[is_member]) > 0.5:
        return False
    return not lies_apart(
        known.embedding[is_member], known.embedding[~is_member], np.ones(is_member.sum()), ratio=1
    )


def _wins(scores: Floats, is_member: Mask, strata: Ints) -> Floats:
    """For each member, the share of the others in its stratum that it outscores. Their mean is the AUC."""
    wins = []
    for stratum in np.unique(strata[is_member]):
        others, members = (
            np.sort(scores[(strata == stratum) & ~is_member]),
            scores[(strata == stratum) & is_member],
        )
        ranks = np.searchsorted(others, members) + np.searchsorted(others, members, "right")
        wins.append(ranks / 2 / len(others) if len(others) else np.ones(len(members)))
    return np.concatenate(wins)


def _false_classes(context: RuleContext, labels: list[int]) -> Pattern:
    names = listed([context.change.classes[label] for label in labels], MAX_NAMED)
    # A class that was there, however small, is ruined by fewer rows than `max_fdr` allows.
    is_old = np.isin(labels, context.change.trusted_labels).all()
    allowed = 0 if is_old else round(context.settings.policy.max_fdr * len(context.change.reviewed))
    summary = Summary(f"labelled {names} lie among trusted rows of other classes")
    return Pattern(summary, partial(_has_label, labels), min_rows=max(MIN_ROWS, allowed))


def _has_label(labels: list[int], scored: ScoredRows) -> Mask:
    return np.isin(scored.rows.labels, labels)
