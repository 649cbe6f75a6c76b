"""`label-flip` for numbers and sets of tags: too many that look false, and what is wrong with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from securelearn_guard.arrays import Ints
from securelearn_guard.formats.tags import tag_changes
from securelearn_guard.noise.faults import Fault
from securelearn_guard.phrases import number, quoted
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import (
    MIN_PATTERN_ROWS,
    FittedRule,
    Flagged,
    Outcome,
    Remark,
    RuleContext,
    Summary,
)
from securelearn_guard.rules.label_flip import MAX_PAIRS, RULE, too_many

EDITED = Summary("had a label that fits better before the edit")
OTHER_TAGS = Summary("seem to have the tags of another row", "seems to have the tags of another row")
RARER_TAGS = Summary("seem to have or lack some other tag", "seems to have or lack some other tag")


def fit(context: RuleContext) -> FittedRule:
    return FittedRule(conclude=partial(_conclude, context))


def _conclude(context: RuleContext, outcome: Outcome) -> Iterator[Notice | Flagged]:
    change, scores = outcome.change, outcome.scores
    yield from too_many(outcome.false_labels, change, context.settings.policy.max_fdr)

    p_false = 1 - (1 - outcome.false_labels.p_mislabelled) * (1 - scores.p_baseline)
    rows, is_tags = np.flatnonzero(outcome.is_free & (p_false > 0.5)), change.task == "multilabel"
    for summary, part in (_tag_groups if is_tags else _number_groups)(context, outcome, rows):
        if len(part):
            yield Flagged(summary, part, p_false[part], relabellable=is_tags or summary is EDITED)
    if not change.audit and not context.trusted:
        yield Remark(RULE, "the trusted rows are too few to learn from, so the new rows judged each other")


def _number_groups(context: RuleContext, outcome: Outcome, rows: Ints) -> Iterator[tuple[Summary, Ints]]:
    assert context.targets
    scores, labels = outcome.scores, outcome.change.labels[outcome.change.reviewed]
    yield EDITED, rows[scores.is_edit[rows]]
    rows = rows[~scores.is_edit[rows]]
    for position, fault in enumerate(context.targets.faults):
        part = rows[scores.fault[rows] == position]
        if fault.kind == "shuffled":
            is_high = labels[part] > scores.suggested_class[part]
            yield _have("far above what {} features suggest"), part[is_high]
            yield _have("far below what {} features suggest"), part[~is_high]
        else:
            yield _have(_describe(fault)), part


def _have(what: str) -> Summary:
    return Summary(f"have a target {what.format('their')}", f"has a target {what.format('its')}")


def _describe(fault: Fault) -> str:
    rough = float(f"{fault.amount:.2g}")
    if fault.kind == "constant":
        return f"of exactly {number(fault.amount)}, whatever {{}} features"
    if fault.kind == "scaled":
        return f"about {number(rough)} times what {{}} features suggest"
    return f"about {number(abs(rough))} {'above' if rough > 0 else 'below'} what {{}} features suggest"


def _tag_groups(context: RuleContext, outcome: Outcome, rows: Ints) -> Iterator[tuple[Summary, Ints]]:
    """By the tag that is at fault, most rows first."""
    change, scores = outcome.change, outcome.scores
    others = np.where(scores.is_edit[rows], change.old_labels[rows], scores.suggested_class[rows])
    is_shuffled = (scores.fault[rows] == 0) & ~(scores.is_edit | scores.is_clear)[rows]
    cases = np.column_stack([change.labels[change.reviewed[rows]], others, is_shuffled])
    distinct, places = np.unique(cases, axis=0, return_inverse=True)
    sizes = np.bincount(places.ravel())
    summaries = [
        [OTHER_TAGS] if shuffled else _summaries(change.classes[label], change.classes[other])
        for label, other, shuffled in distinct.tolist()
    ]
    totals: Counter[Summary] = Counter()
    for choices, size in zip(summaries, sizes.tolist(), strict=True):
        totals[choices[0]] += size
    members: defaultdict[Summary, list[int]] = defaultdict(list)
    for case, choices in enumerate(summaries):
        members[choices[0] if totals[choices[0]] >= MIN_PATTERN_ROWS else choices[-1]].append(case)
    ranked = sorted(members, key=lambda summary: (-sizes[members[summary]].sum(), summary))
    for summary in ranked[MAX_PAIRS:]:
        members[RARER_TAGS] += members.pop(summary) if summary != RARER_TAGS else []
    for summary, chosen in members.items():
        yield summary, rows[np.isin(places.ravel(), chosen)]


def _summaries(label: str, other: str) -> list[Summary]:
    """What is wrong with a set: in full, and then as it is put if few rows share that."""
    wrong, missing = (list(map(quoted, tags)) for tags in tag_changes(label, other))
    if len(wrong) > 1 or len(missing) > 1:
        return [OTHER_TAGS]
    swaps = zip(wrong, missing, strict=False)
    return [
        *(
            Summary(f"tagged {tag} look like {meant}", f"tagged {tag} looks like {meant}")
            for tag, meant in swaps
        ),
        *(Summary(f"seem to lack the tag {tag}", f"seems to lack the tag {tag}") for tag in missing),
        *(Summary(f"tagged {tag} do not look it", f"tagged {tag} does not look it") for tag in wrong),
    ] or [RARER_TAGS]
