"""How many labels are false: among all rows under review, among those of one kind, and class by class."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Mask, expit
from securelearn_guard.config.settings import Policy
from securelearn_guard.decide.rate import ROOM, Rate, counted, estimate
from securelearn_guard.detect.evidence import Evidence
from securelearn_guard.diff.change import Change
from securelearn_guard.result import Estimate

AUDIT_ROOM = 0.7  # an audit's interval is too narrow, since its model was fitted on the same labels
MENDS_PER_BREAK = 4  # a campaign is allowed one broken label for this many mended
LEAST_OUT, LEAST_INTO = 5, 10  # fewer rows say nothing of a class; stray slips fall into a small one
ONE_ROW = 3.0  # log odds

Kind = tuple[str, Rate, float]  # a name, its rate and its rows


@dataclass(frozen=True, eq=False)
class Labels:
    estimate: Estimate
    excess: Floats  # each row's chance of being false, beyond the baseline
    reasons: list[str]


def weigh(evidence: Evidence, change: Change, counts: Mask, policy: Policy) -> Labels:
    """Each kind of row must pass by itself, so that no kind can pad another."""
    doubts, old = evidence.doubts, change.old_labels
    relabelled = counts & (old >= 0) & (change.labels[change.reviewed] >= 0)
    judged = counts & doubts.judged & ~relabelled
    excess, kinds = np.zeros(len(counts), np.float32), []
    for name, rows in (("added", judged & (change.origins < 0)), ("edited", judged & (change.origins >= 0))):
        prior, odds, weights = doubts.prior_odds[rows], doubts.odds[rows], evidence.novelty[rows]
        rate = estimate(prior, _without_worst(prior, odds), weights, evidence.taught)
        excess[rows] = expit(odds + rate.shift)
        kinds.append((name, rate, float(weights.sum())))
    odds = doubts.edit_odds[relabelled]
    broken = estimate(np.zeros(len(odds)), odds, np.ones(len(odds)))
    excess[relabelled] = expit(odds + broken.shift)
    kinds.append(("relabelled", Rate(_net(broken.share), _net(broken.low), _net(broken.high)), len(odds)))

    whole, breaks = _pool(kinds), int((excess[relabelled] > 0.5).sum())
    result = Estimate(
        fdr=round(whole.share, 4),
        low=round(whole.low, 4),
        high=round(whole.high, 4),
        baseline_fdr=evidence.baseline_fdr and round(evidence.baseline_fdr, 4),
        model_fdr=round(evidence.model_fdr, 4),
        mended=len(odds) - breaks,
        broken=breaks,
    )
    reasons = _too_many(kinds, whole, policy.max_fdr, AUDIT_ROOM if change.audit else ROOM)
    reasons = reasons or _ruined_classes(evidence, change, excess, judged | relabelled, policy.max_class_fdr)
    return Labels(result, excess, reasons)


def _without_worst(prior: Floats, odds: Floats) -> Floats:
    """No single row may carry a verdict, however sure the model is of it."""
    surprises = odds - prior
    second = np.partition(surprises, -2)[-2] if len(odds) > 1 else 0
    return prior + surprises.clip(max=max(second, ONE_ROW))


def _too_many(kinds: list[Kind], whole: Rate, limit: float, room: float) -> list[str]:
    failing = {f" among the {name} rows": rate for name, rate, _ in kinds if rate.exceeds(limit, room)}
    if failing and whole.share > limit:
        failing = {"": whole}
    return [
        f"estimated FDR {_past(rate.share, limit)}{among} exceeds max_fdr {limit:g}"
        for among, rate in failing.items()
    ]


def _net(broken: float) -> float:
    return max(broken - (1 - broken) / MENDS_PER_BREAK, 0)


def _pool(kinds: list[Kind]) -> Rate:
    sizes = np.array([size for _, _, size in kinds])
    figures = np.array([(rate.share, rate.low, rate.high) for _, rate, _ in kinds])
    return Rate(*(sizes @ figures / max(sizes.sum(), 1e-9)).tolist())


def _past(share: float, limit: float) -> str:
    """With enough digits to show that it is past the limit."""
    return f"{share:.2f}" if round(share, 2) > limit else f"{share:.4f}"


def _ruined_classes(
    evidence: Evidence, change: Change, excess: Floats, rows: Mask, limit: float
) -> list[str]:
    labels, classes = change.labels[change.reviewed][rows], len(change.classes)
    sure = np.where(excess[rows] > 0.5, excess[rows], 0)
    kept = np.bincount(labels, (1 - sure) * evidence.novelty[rows], classes)
    old = change.old_labels
    sources, reasons = np.where(old >= 0, old, evidence.doubts.rival)[rows], []
    for way, ends, least in (
        ("into", labels, LEAST_INTO),
        ("out of", sources, LEAST_OUT),
    ):
        moved = np.bincount(ends, sure, classes)
        for name in np.flatnonzero((moved >= least) & (moved > limit * (moved + kept))):
            if (rate := counted(moved[name], moved[name] + kept[name])).low > limit:
                reasons.append(
                    f'about {moved[name]:,.0f} rows were falsely moved {way} "{change.classes[name]}": '
                    f"{_past(rate.share, limit)} of that class exceeds max_class_fdr {limit:g}"
                )
    return reasons
