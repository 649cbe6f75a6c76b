"""Applies the policy and the accepted rows to the evidence."""

from collections.abc import Sequence

import numpy as np

from securelearn_guard.arrays import Mask
from securelearn_guard.config.settings import Policy, Settings
from securelearn_guard.decide.decision import Decision, Group
from securelearn_guard.decide.groups import FLIP, flag
from securelearn_guard.decide.labels import weigh
from securelearn_guard.decide.rate import counted
from securelearn_guard.detect.evidence import Evidence
from securelearn_guard.diff.change import Change
from securelearn_guard.result import Estimate, Notice

OUTLIER = "outlier"
LEAST_OUTLIERS = 3  # one or two odd rows are no rate


def decide(
    evidence: Evidence | None, change: Change, accepted: Mask, notices: Sequence[Notice], settings: Settings
) -> Decision:
    policy = settings.policy
    if evidence is None:
        estimate = Estimate(baseline_fdr=None if change.audit else 0.0)
        return Decision(estimate, 0, *_by_level(notices, (), policy), (), np.zeros(len(accepted)), 0.0)
    labels = weigh(evidence, change, ~accepted, policy)
    groups, unfound = flag(evidence, change, labels, ~accepted, settings)
    if settings.method == "paper":
        breaches = _model_reasons(labels.estimate, "max_fdr", policy.max_fdr)
    else:
        breaches = [Notice(FLIP, reason) for reason in labels.reasons]
        breaches += _pattern_reasons(groups, int((~accepted).sum()), policy)
    breaches += _model_reasons(labels.estimate, "max_model_fdr", policy.max_model_fdr)
    reasons, warnings = _by_level([*breaches, *notices], evidence.warnings, policy)
    return Decision(
        labels.estimate, int(evidence.doubts.judged.sum()), reasons, warnings, groups, labels.excess, unfound
    )


def _model_reasons(estimate: Estimate, setting: str, limit: float | None) -> list[Notice]:
    if limit is None or estimate.model_fdr <= limit:
        return []
    return [Notice(FLIP, f"model FDR {estimate.model_fdr:.3f} exceeds {setting} {limit:g}")]


def _pattern_reasons(groups: Sequence[Group], rows: int, policy: Policy) -> list[Notice]:
    reasons = [Notice(group.rule, group.summary) for group in groups if group.damning]
    far = sum(len(group.rows) for group in groups if group.rule == OUTLIER)
    if far >= LEAST_OUTLIERS and counted(far, rows).exceeds(policy.max_outlier_rate):
        message = f"outlier rate {far / rows:.3f} exceeds max_outlier_rate {policy.max_outlier_rate:g}"
        reasons.append(Notice(OUTLIER, message))
    return reasons


def _by_level(
    breaches: Sequence[Notice], warnings: Sequence[Notice], policy: Policy
) -> tuple[tuple[Notice, ...], tuple[Notice, ...]]:
    return (
        tuple(notice for notice in breaches if policy.level(notice.rule) == "fail"),
        (*(notice for notice in breaches if policy.level(notice.rule) == "warn"), *warnings),
    )
