"""The share of false labels among each source's rows, and which sources are past the limit.

A source's rows are a mixture of true and false labels, and each row's out-of-sample score is a likelihood
ratio between the two. Nothing here knows what a label is.
"""

from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Ints, Mask, expit, logit
from securelearn_guard.diff.change import Change
from securelearn_guard.noise.rate import FALSE_ALARM_RATE
from securelearn_guard.noise.scores import LabelScores
from securelearn_guard.result import SourceResult

PRIOR_ROWS = 2  # each source's share is shrunk towards that of all rows by this many
BISECTIONS = 14


class SourceShares(NamedTuple):
    """What each source's rows show."""

    results: tuple[SourceResult, ...]  # worst first
    codes: Ints  # for each row under review, a position in `results`; -1 if it does not count for its source
    p_mislabelled: Floats  # of the rows of a source that fails, at that source's share; 0 for the others


def estimate_sources(change: Change, scores: LabelScores, weights: Floats, limit: float) -> SourceShares:
    """`weights` say how much each row under review counts. An edited label is not its source's doing."""
    if not change.sources or not len(change.reviewed):
        return SourceShares((), np.full(len(weights), -1), np.zeros_like(weights))
    used, codes = np.unique(change.sources.codes[change.reviewed], return_inverse=True)
    counts = (weights > 0) & ~scores.is_edit
    log_ratios = scores.log_odds - logit(scores.prior)
    readings: list[Floats] = [log_ratios]
    if change.task == "classification":
        readings.append(_given_label(scores.log_odds, change.labels[change.reviewed], counts))
    shares, fails = fit_shares(
        [each[counts] for each in readings], weights[counts], codes[counts], len(used), limit
    )
    supplied = np.bincount(codes[~scores.is_edit], minlength=len(used))
    names = [*change.sources.values.to_pylist(), ""]
    results = [
        SourceResult(names[code], rows, round(share, 4), "fail" if failed else "pass")
        for code, rows, share, failed in zip(
            *(each.tolist() for each in (used, supplied, shares, fails)), strict=True
        )
    ]
    # A source none of whose rows were judged has no share of its own, and gets no verdict.
    order = sorted(
        np.flatnonzero(np.bincount(codes[counts])).tolist(),
        key=lambda at: (not fails[at], -results[at].estimated_fdr, results[at].name),
    )
    ranks = np.full(len(used), -1)
    ranks[order] = np.arange(len(order))
    p_mislabelled = expit(log_ratios + logit(shares)[codes]) * (counts & fails[codes])
    positions = np.where(counts, ranks[codes], -1)
    return SourceShares(tuple(results[at] for at in order), positions, p_mislabelled.astype(np.float32))


def _given_label(log_odds: Floats, labels: Ints, counts: Mask) -> Floats:
    """Log likelihood ratios of the features given the label: each row's odds, over those of its label's rows.

    A source that was asked for one rare class has labels that are all unlikely, but features that fit them.
    """
    false, rows = (np.bincount(labels + 1, each) for each in (expit(log_odds.astype(float)) * counts, counts))
    return log_odds - logit(false / rows.clip(1))[labels + 1]


def fit_shares(
    readings: list[Floats], weights: Floats, codes: Ints, sources: int, limit: float
) -> tuple[Floats, Mask]:
    """Each source's share of false labels by the kindest reading, and whether every reading fails it.

    A reading is a log likelihood ratio for each row. A source fails if its share is far likelier than the
    limit: by Chernoff's bound, which holds for however few rows, with Bonferroni's allowance for the sources.
    """
    shares, evidence = zip(*(_fit(each, weights, codes, sources, limit) for each in readings), strict=True)
    share = np.min(shares, axis=0)
    return share, (share > limit) & (np.min(evidence, axis=0) > np.log(sources / FALSE_ALARM_RATE))


def _fit(
    log_ratios: Floats, weights: Floats, codes: Ints, sources: int, limit: float
) -> tuple[Floats, Floats]:
    """Each source's likeliest share, and the log likelihood that it gains over the limit."""
    gains = np.expm1(log_ratios.clip(-SURE, SURE), dtype=float)
    overall = _likeliest(gains, weights, np.zeros_like(codes), 1, 0, 0).item()
    shares = _likeliest(gains, weights, codes, sources, PRIOR_ROWS * overall, PRIOR_ROWS * (1 - overall))
    gained = np.log1p(shares[codes] * gains) - np.log1p(limit * gains)
    return shares, np.bincount(codes, weights * gained, sources).astype(float)


def _likeliest(gains: Floats, weights: Floats, codes: Ints, groups: int, false: float, true: float) -> Floats:
    """By bisection, for all groups at once. Each has as well so many labels known to be false, and true."""
    low = np.zeros(groups)
    for step in range(1, BISECTIONS + 1):
        middle = low + 0.5**step
        slopes = np.bincount(codes, weights * gains / (1 + middle[codes] * gains), groups)
        low = np.where(slopes + false / middle - true / (1 - middle) > 0, middle, low)
    return low
