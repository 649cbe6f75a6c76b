"""Spot checks: draw one from a review, record what it found, and hold later checks to that.

A model cannot see labels that are consistently false, but a random sample that a person has verified can. So
the record says how many false labels the sample implies among the rows that nobody has verified. Later sheets
count it down, and a later spot check that is no smaller replaces it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.config.accepted import SpotCheck
from securelearn_guard.diff.row_ids import find_rows
from securelearn_guard.explain.suspects import Ranking, rank
from securelearn_guard.formats.sheet import Draw
from securelearn_guard.noise.rate import Rate
from securelearn_guard.noise.spot_check import draw, stratify
from securelearn_guard.result import LABEL_FLIP, Notice, SpotCheckResult
from securelearn_guard.review import Review

ANCHORS = 24


def draw_sample(review: Review, size: int, seed: int = 0) -> tuple[Ranking, list[Draw]]:
    """Some of the labelled rows under review that nobody has verified, worst first.

    The draw is seeded by all of those rows, so that no supplier can keep a bad row out of it.
    """
    ranking, change = rank(review), review.change
    ranking = ranking.take(_unverified(review)[ranking.rows])
    if not len(ranking):
        return ranking, []
    labels = change.labels[ranking.rows]
    strata, sizes = stratify(labels, size)
    content = int((change.row_hashes[ranking.rows] * (2 * labels.astype(np.uint64) + 1)).sum())
    chosen = draw(strata, sizes, np.random.default_rng([seed, content]))
    draws = [
        Draw(at + 1, int(sizes.drawn[at]), int(sizes.rows[at]), len(chosen), len(ranking))
        for at in strata[chosen].tolist()
    ]
    return ranking.take(chosen), draws


def anchors(review: Review, population: Mask) -> tuple[str, ...]:
    """The ids of a few rows, by which a later check knows whether it judges the same population."""
    rows = np.flatnonzero(population)
    return tuple(review.row_ids(rows[np.argsort(review.change.row_hashes[rows], kind="stable")[:ANCHORS]]))


def about(review: Review, records: Sequence[SpotCheck], population: Ints) -> list[SpotCheck]:
    """The spot checks that were drawn from these rows: most of their anchors are among them, unchanged."""
    return [
        record
        for record in records
        if 2 * np.isin(find_rows(review.aligned, record.anchors), population).sum() > len(record.anchors)
    ]


def with_spot_checks(review: Review) -> Review:
    """The review with the worst spot check of its rows. That can fail a check, but excuses nothing."""
    result, reviewed = review.result, review.change.reviewed
    unverified = int(_unverified(review).sum())
    if not unverified:
        return review
    if not (records := about(review, review.job.spot_checks, reviewed)):
        return _unmeasured(review)

    def rate(record: SpotCheck) -> Rate:
        # Rows that were removed by other means take their part of the false labels with them.
        scale = min(len(reviewed) / max(record.rows, 1), 1) / unverified
        return Rate(*(np.array(record.false_labels) * scale).clip(0, 1).round(4).tolist())

    policy = result.settings.policy
    record = max(records, key=lambda it: (rate(it).exceeds(policy.max_fdr), rate(it).share))
    found, estimate = rate(record), result.estimate
    fails = found.exceeds(policy.max_fdr) and policy.level(LABEL_FLIP) == "fail"
    if found.share >= estimate.fdr or (result.verdict == "pass" and not fails):
        estimate = replace(estimate, fdr=found.share, low=found.low, high=found.high)
    shown = SpotCheckResult(record.answered, record.at, found.share, (found.low, found.high), fails)
    result = replace(result, estimate=estimate, spot_check=shown)
    notice = Notice(LABEL_FLIP, shown.sentence(policy.max_fdr))
    if fails:
        result = replace(result, verdict="fail", reasons=(notice, *result.reasons))
    elif found.exceeds(policy.max_fdr) and policy.level(LABEL_FLIP) == "warn":
        result = replace(result, warnings=(notice, *result.warnings))
    return replace(review, result=result)


def _unmeasured(review: Review) -> Review:
    """Warn of a pass that a sheet's corrections brought about, if no spot check has measured the rest."""
    result = review.result
    is_corrected = review.job.former_labels and result.accepted_rows
    if not is_corrected or result.verdict != "pass" or result.settings.policy.level(LABEL_FLIP) == "off":
        return review
    message = (
        "a sheet corrected the labels that the model doubted, so this estimate understates the rest; "
        "`suspects --sample 100` measures them"
    )
    return replace(review, result=replace(result, warnings=(Notice(LABEL_FLIP, message), *result.warnings)))


def _unverified(review: Review) -> Mask:
    """Of every current row: whether it is under review, has a label, and is not accepted."""
    is_reviewed = np.zeros(len(review.accepted), bool)
    is_reviewed[review.change.reviewed] = True
    return is_reviewed & ~review.accepted & (review.change.labels >= 0)
