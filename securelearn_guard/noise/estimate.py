"""From every row's scores to the estimated FDR: the share of false labels among the rows under review."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeIs

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Policy
from securelearn_guard.diff.change import Change
from securelearn_guard.learn.reference import is_informative
from securelearn_guard.noise.class_moves import ClassMove, class_moves
from securelearn_guard.noise.edits import net_rate
from securelearn_guard.noise.rate import (
    Z_INTERVAL,
    Rate,
    detectable_share,
    estimate,
    information,
    least_detectable,
    pooled,
)
from securelearn_guard.noise.scores import CalibratedScorer, LabelScorer, LabelScores
from securelearn_guard.result import Estimate

if TYPE_CHECKING:
    from securelearn_guard.noise.targets import TargetScorer

RowKind = Literal["added", "edited", "relabelled"]  # in an audit, every row is added


@dataclass(frozen=True, eq=False)
class FalseLabels:
    """The arrays have an entry for each row under review."""

    summary: Estimate
    rates: dict[RowKind, Rate]  # each kind of row is estimated by itself, so that none can pad another
    whole: Rate
    p_mislabelled: Floats  # beyond the baseline; 0 for rows that are accepted or not judged
    weights: Floats  # how much each row counts: 0 for those rows, and little for copies
    moves: list[ClassMove]


def is_for_targets(scorer: LabelScorer | None) -> TypeIs[TargetScorer]:
    """Whether it judges numbers or tags. `isinstance` would make a check of classes import their models."""
    return hasattr(scorer, "with_suggestions")


def estimate_false_labels(
    scorer: LabelScorer | None, scores: LabelScores, change: Change, accepted: Mask, policy: Policy
) -> FalseLabels:
    calibrated = scorer if isinstance(scorer, CalibratedScorer) else None
    targets = scorer if is_for_targets(scorer) else None
    labels = change.labels[change.reviewed]
    is_relabelled = (change.old_labels >= 0) & (labels >= 0)
    has_moved = is_relabelled & ~accepted & (change.task == "classification")
    moves = class_moves(change, has_moved, scores.correction_odds, policy.max_class_fdr)

    weights = (scores.is_judged & ~accepted).astype(np.float32)
    if (judge := calibrated or targets) and judge.duplicates:
        weights *= np.where(
            is_relabelled, 1, judge.duplicates.weights(scores.is_copy, scores.log_odds < 0, change)
        )
    for move in moves:
        weights[move.rows] *= not move.is_redefinition
    is_counted = scores.is_judged & ~accepted & ((weights > 0) | ~is_relabelled)
    kinds: dict[RowKind, Mask] = {
        "added": is_counted & (change.origins < 0),
        "edited": is_counted & (change.origins >= 0) & ~scores.is_edit,
        "relabelled": is_counted & scores.is_edit,
    }

    training_rows = _training_rows(calibrated or targets, float(weights.sum()))
    rates, p_mislabelled = {}, np.zeros(len(labels), np.float32)
    evidence, learnt = weights, training_rows
    if calibrated and not calibrated.has_trusted_rows and training_rows < np.inf:
        # Rows with the same features share the model's one mistake, so together they count as one.
        _, points, sizes = np.unique(
            change.row_hashes[change.reviewed], return_inverse=True, return_counts=True
        )
        evidence, learnt = weights / sizes[points], np.inf
    for kind, rows in kinds.items():
        rates[kind], p_mislabelled[rows] = estimate(scores.odds(rows), evidence[rows], learnt, True)
    if accepted.any():
        # Flags go by the rate with the accepted rows in, or accepting some would clear others unseen.
        unaccepted = estimate_false_labels(scorer, scores, change, np.zeros_like(accepted), policy)
        p_mislabelled = np.where(is_counted, unaccepted.p_mislabelled, 0)
    rates["relabelled"] = net_rate(rates["relabelled"])
    whole = pooled(list(rates.values()), [float(weights[rows].sum()) for rows in kinds.values()])

    broken = int(np.sum(p_mislabelled[kinds["relabelled"]] > 0.5))
    summary = Estimate(
        fdr=round(whole.share, 4),
        low=round(whole.low, 4),
        high=round(whole.high, 4),
        baseline_fdr=None if change.audit else 0.0,
        model_fdr=round(_model_fdr(labels[scores.is_judged], scores.predicted_class[scores.is_judged]), 4),
        mended=int(kinds["relabelled"].sum()) - broken,
        broken=broken,
    )
    if calibrated:
        summary = _with_power(summary, calibrated, float(weights.sum()), training_rows, policy.max_fdr)
    elif targets:
        summary = _with_target_power(summary, targets, float(weights.sum()), training_rows, policy.max_fdr)
    return FalseLabels(summary, rates, whole, p_mislabelled, weights, moves)


def _training_rows(scorer: CalibratedScorer | TargetScorer | None, rows: float) -> float:
    """How many rows the judge's own error is worth, as `estimate` takes it."""
    if not scorer:
        return np.inf
    if is_for_targets(scorer):
        if scorer.has_trusted_rows:
            return len(scorer.added.model.learners.training.hashes)
    elif scorer.added:
        return len(scorer.added.model.training.hashes)
    # An audit's model learnt from these very rows, so only repeated rows overstate the evidence.
    repeats = len(scorer.model.training.rows) / len(scorer.model.training.hashes) - 1
    return max(rows, 1) / repeats if repeats else np.inf


def _model_fdr(labels: Ints, predicted: Ints) -> float:
    """FP / (FP + TP), averaged over the classes that were predicted."""
    called, wrong = np.bincount(predicted), np.bincount(predicted, labels != predicted)
    return float(np.mean(wrong[called > 0] / called[called > 0])) if len(labels) else 0.0


def _with_power(
    summary: Estimate, scorer: CalibratedScorer, rows: float, training_rows: float, limit: float
) -> Estimate:
    """With the baseline and `detectable_fdr`. An audit's interval allows for its model's own error."""
    judge = scorer.added
    proba = judge.honest_proba(judge.sample) if judge and len(judge.sample) else scorer.model.left_out.proba
    proba = proba[:: -(-proba.size // 5_000)].clip(1e-6)
    rows /= 1 + rows / training_rows
    if not rows or not is_informative(judge.model if judge else scorer.model):
        return replace(summary, high=1.0 if rows else 0.0)
    summary = replace(summary, detectable_fdr=round(detectable_share(proba, rows, limit, bool(judge)), 4))
    if judge:
        return replace(summary, baseline_fdr=round(scorer.reference.noise_rate, 4))
    reach = Z_INTERVAL / np.sqrt(rows * information(proba, max(summary.fdr, 0.002), False) + 1e-9)
    low, high = min(summary.low, summary.fdr - reach), max(summary.high, summary.fdr + reach)
    return replace(summary, low=round(max(float(low), 0), 4), high=round(min(float(high), 1), 4))


def _with_target_power(
    summary: Estimate, scorer: TargetScorer, rows: float, training_rows: float, limit: float
) -> Estimate:
    """As `_with_power`. There are no predicted classes to give a model's FDR."""
    summary, rows = replace(summary, model_fdr=0.0), rows / (1 + rows / training_rows)
    if not rows or not scorer.is_informative:
        return replace(summary, high=1.0 if rows else 0.0)
    detectable = least_detectable(lambda share: rows * scorer.information(share), limit)
    baseline = round(scorer.model.target.noise_rate, 4) if scorer.has_trusted_rows else summary.baseline_fdr
    return replace(summary, detectable_fdr=round(detectable, 4), baseline_fdr=baseline)
