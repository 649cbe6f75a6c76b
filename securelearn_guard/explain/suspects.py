"""Rank the rows under review by how doubtful their labels are, whether or not the check passes."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from securelearn_guard.accept import former_labels
from securelearn_guard.arrays import Array, Floats, Ints, Mask, expit
from securelearn_guard.config.settings import Policy
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.shards import Shard
from securelearn_guard.learn.reference import ReferenceModel, class_proba, of_label
from securelearn_guard.noise.verified import LabelCorrector, Observed, pool
from securelearn_guard.result import LABEL_FLIP, Flag
from securelearn_guard.review import Review
from securelearn_guard.threads import in_chunks, serial_blas

# Where a check finds no false labels, every row's chance of being one is 0. The rows are then scored by
# their own odds, scaled to below this, so that they still have an order.
UNFOUND = 0.1
MAX_VERIFIED = 2_000  # rows to learn from


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows under review, worst first."""

    rows: Ints  # numbered as in `Place.index`
    scores: Floats  # from 0 to 1; 0 for a row that is accepted or was not judged
    suggested: Ints  # the likeliest other class, or -1
    rules: Array  # the rule that flagged the row, or ""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints | Mask | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def rank(review: Review) -> Ranking:
    """Rows that form a pattern, such as a trigger, come first, and accepted rows last."""
    change, decision, labels = review.change, review.decision, review.decision.scores
    rows, old = change.reviewed, change.old_labels
    is_open = labels.is_judged & ~review.accepted[rows]
    p_false = 1 - (1 - decision.p_mislabelled.astype(float)) * (1 - labels.p_baseline)
    scores = np.where(is_open, np.maximum(p_false, UNFOUND * expit(labels.log_odds.astype(float))), 0)
    suggested = np.where(is_open, np.where(old >= 0, old, labels.suggested_class), -1)
    if corrected := _by_verified_rows(review, is_open, scores[is_open]):
        scores[is_open], suggested[is_open] = corrected
    suggested[suggested == change.labels[rows]] = -1

    rules, is_pattern = np.full(len(rows), "", object), np.zeros(len(rows), bool)
    serious = {it.rule for it in decision.reasons}
    serious |= {it.rule for it in decision.warnings if Policy().level(it.rule) == "fail"}
    for group in decision.groups:
        places = np.searchsorted(rows, group.rows)
        rules[places] = group.rule
        if group.rule in serious and not (corrected and group.rule == LABEL_FLIP):
            scores[places], is_pattern[places] = group.scores, group.rule != LABEL_FLIP
    scores[is_pattern] = 1
    # Ties go by content, so that the order of the file changes nothing.
    order = np.lexsort(
        (change.row_hashes[rows], -labels.log_odds, ~is_pattern, -scores, review.accepted[rows])
    )
    return Ranking(rows, scores, suggested, rules).take(order)


def _by_verified_rows(review: Review, is_open: Mask, scores: Floats) -> tuple[Floats, Ints] | None:
    """Each open row's chance of a false label, and its likeliest other class, as verified rows teach them.

    It takes a spot check: rows that were accepted one by one are only those that turned out to be right.
    """
    change, model = review.change, review.model
    if not (change.audit and review.result.spot_check and model and is_open.any()):
        return None
    if change.task != "classification":
        return None
    verified = np.flatnonzero(review.accepted & (change.labels >= 0))
    verified = np.sort(verified[np.argsort(change.row_hashes[verified], kind="stable")[:MAX_VERIFIED]])
    if not len(verified):
        return None
    rows, codes = review.aligned.rows(verified), {name: code for code, name in enumerate(change.classes)}
    given = [
        codes.get(was or "", now)
        for was, now in zip(former_labels(review, verified), rows.labels, strict=True)
    ]
    if not (mistakes := int(np.count_nonzero(rows.labels != given))):
        return None
    with serial_blas():
        observed = _observe(model, rows)._replace(labels=np.array(given))
        corrector = LabelCorrector.fit(observed, rows.labels, model.left_out.embedding.mean(0))
    shards = review.aligned.visit(partial(_correct_shard, model, corrector), change.reviewed[is_open])
    p_false, suggested = map(np.concatenate, zip(*(part for shard in shards for part in shard), strict=True))
    return pool(scores, p_false, mistakes), suggested


def _observe(model: ReferenceModel, rows: Rows) -> Observed:
    predictions = model.predict(rows)
    return Observed(class_proba(model, predictions), predictions.embedding, rows.labels)


def _correct_shard(
    model: ReferenceModel, corrector: LabelCorrector, shard: Shard, rows: Ints
) -> list[tuple[Floats, Ints]]:
    table = shard.values()

    def correct(part: slice) -> tuple[Floats, Ints]:
        observed = _observe(model, shard.rows(table, rows[part]))
        proba = corrector(observed)
        p_false = 1 - of_label(proba, observed.labels)
        proba[np.arange(len(proba)), observed.labels] = -1
        return p_false, proba.argmax(1)

    return in_chunks(correct, len(rows), max(len(shard.view.names), 4 * model.training.classes))


def name_rows(review: Review, ranking: Ranking) -> list[Flag]:
    """The rows with their places and ids, and the names of their classes."""
    if not len(ranking):
        return []
    change, rows = review.change, ranking.rows
    names: list[str | None] = [*change.classes, None]
    old_labels = change.old_labels[np.searchsorted(change.reviewed, rows)]
    columns = (ranking.rules, change.labels[rows], ranking.suggested, ranking.scores, old_labels)
    return [
        Flag(place, rule, names[label] or "", names[suggested], score, names[old], id)
        for place, id, rule, label, suggested, score, old in zip(
            review.current.places(rows), review.row_ids(rows), *(it.tolist() for it in columns), strict=True
        )
    ]
