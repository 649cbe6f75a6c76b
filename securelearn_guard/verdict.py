"""Apply the policy and the accepted rows to what the rules found. Nothing else decides a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Policy
from securelearn_guard.diff.change import Change
from securelearn_guard.noise.estimate import FalseLabels
from securelearn_guard.noise.scores import SURE_ENOUGH, LabelScores
from securelearn_guard.noise.sources import estimate_sources
from securelearn_guard.result import SOURCE, Estimate, Evidence, Notice, SourceResult
from securelearn_guard.rules.context import FittedRule, Flagged, Outcome, Remark


@dataclass(frozen=True, eq=False)
class Group:
    """Flagged rows that share a pattern, worst first."""

    rule: str
    summary: str
    evidence: tuple[Evidence, ...]
    rows: Ints  # current rows, numbered as in `Change`
    scores: Floats
    suggested: Ints  # a class for each row; -1 where none is clear
    contrast: tuple[int, int] | None = None  # (labelled as, look like), if most rows share both


@dataclass(frozen=True, eq=False)
class Decision:
    """The verdict on a change, before rows are given their places and classes their names."""

    estimate: Estimate
    judged: int
    reasons: tuple[Notice, ...]  # the check fails if there are any
    warnings: tuple[Notice, ...]
    groups: tuple[Group, ...]  # largest first; a row is in at most one
    p_mislabelled: Floats  # of each of `Change.reviewed`, beyond the baseline; 0 if accepted or not judged
    scores: LabelScores  # likewise
    sources: tuple[SourceResult, ...] = ()  # worst first


def decide(
    rules: Mapping[str, FittedRule],
    matches: Sequence[Ints],
    scores: LabelScores,
    false_labels: FalseLabels,
    change: Change,
    accepted: Mask,
    policy: Policy,
) -> Decision:
    """`matches` has the rows of each pattern of each rule, in order."""
    sources = estimate_sources(change, scores, false_labels.weights, policy.max_fdr)
    if SOURCE in rules:  # a label is more doubtful for coming from a source that fails
        doubts = np.maximum(false_labels.p_mislabelled, sources.p_mislabelled)
        false_labels = replace(false_labels, p_mislabelled=doubts)
    is_free, found = ~accepted, iter(matches)
    breaches: list[Notice] = []
    groups: list[Group] = []

    def flag(rule: str, rows: Flagged) -> None:
        groups.append(_group(rule, rows, scores, false_labels, change))
        is_free[rows.rows] = False

    def fails(breach: Notice) -> bool:
        return policy.level(breach.rule) == "fail" and not isinstance(breach, Remark)

    for id, rule in rules.items():
        unflagged = int(is_free.sum())
        for pattern, rows in zip(rule.patterns, found, strict=False):
            if len(rows := rows[is_free[rows]]) >= pattern.min_rows:
                flag(
                    id,
                    Flagged(
                        pattern.summary, rows, np.ones(len(rows)), pattern.evidence, pattern.relabellable
                    ),
                )
                breaches += [Notice(id, groups[-1].summary)] if pattern.always_fails else []
        breaches += [replace(breach, rule=id) for breach in rule.breaches]
        matched = unflagged - int(is_free.sum())
        outcome = Outcome(change, scores, false_labels, sources, accepted, is_free.copy(), matched)
        for each in rule.conclude(outcome) if rule.conclude else ():
            if isinstance(each, Notice):
                breaches.append(replace(each, rule=id))
            else:
                flag(id, each)

    # A claim leads a request for sign-off, and false labels lead the other claims.
    breaches.sort(key=lambda breach: (breach.needs_sign_off, breach.rule != "label-flip"))
    groups.sort(
        key=lambda group: (change.task == "classification" and _is_remainder(group), -len(group.rows))
    )
    return Decision(
        estimate=false_labels.summary,
        judged=int(scores.is_judged.sum()),
        reasons=tuple(filter(fails, breaches)),
        warnings=tuple(breach for breach in breaches if not fails(breach)),
        groups=tuple(groups),
        p_mislabelled=false_labels.p_mislabelled,
        scores=scores,
        sources=sources.results,
    )


def _is_remainder(group: Group) -> bool:
    """Whether these are the false labels that were left over, in pairs of classes too rare for a group."""
    return group.rule == "label-flip" and group.contrast is None and int(group.suggested.max()) >= 0


def _group(
    rule: str, flagged: Flagged, scores: LabelScores, false_labels: FalseLabels, change: Change
) -> Group:
    """A row gets its old label back if it had one. Another is suggested only where it is sure enough."""
    order = np.argsort(-flagged.scores, kind="stable")
    rows = flagged.rows[order]
    labels, old = change.labels[change.reviewed[rows]], change.old_labels[rows]
    others = np.where(old >= 0, old, scores.suggested_class[rows])
    p_true = (1 - false_labels.p_mislabelled[rows]) * (1 - scores.p_baseline[rows])
    is_clear = flagged.relabellable & ((old >= 0) | scores.is_clear[rows] & (p_true < 1 - SURE_ENOUGH))
    pairs, sizes = np.unique(np.column_stack([labels, others]), axis=0, return_counts=True)
    is_one_pair = (
        flagged.relabellable and change.task == "classification" and sizes.max() > SURE_ENOUGH * len(rows)
    )
    return Group(
        rule,
        flagged.summary.of(len(rows)),
        flagged.evidence,
        change.reviewed[rows],
        flagged.scores[order],
        np.where(is_clear, others, -1),
        tuple(pairs[sizes.argmax()].tolist()) if is_one_pair else None,
    )
