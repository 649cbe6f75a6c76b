"""`duplicate`: added rows that repeat another row, more often than such a table's rows do by chance."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from securelearn_guard.arrays import Hashes, Mask, first_rows
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import combine, lookup, pair, repeated, repeated_share
from securelearn_guard.diff.view import cells
from securelearn_guard.noise.rate import most_by_chance
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import FittedRule, Flagged, Outcome, RuleContext, Summary

RULE = "duplicate"
SUMMARY = Summary("repeat another row", "repeats another row")
NEVER = 1e-3  # the expected number of a row's twins, from which on further columns are not looked at


def fit(context: RuleContext) -> FittedRule:
    return FittedRule(conclude=partial(_conclude, context))


def _conclude(context: RuleContext, outcome: Outcome) -> Iterator[Notice | Flagged]:
    change = context.change
    # Two annotators' answers on one item are no duplicates.
    hashes = combine([change.row_hashes, change.sources.codes]) if change.sources else change.row_hashes
    if not len(twins := repeated(hashes)):
        return
    is_new = np.zeros(len(hashes), bool)
    is_new[change.reviewed[(change.origins < 0) & ~outcome.accepted]] = True
    rows = np.flatnonzero(lookup(twins, hashes) >= 0)
    rows = rows[np.argsort(is_new[rows], kind="stable")]
    copies = _later(hashes[rows]) & is_new[rows]
    if not copies.any() or copies.sum() <= _by_chance(context, hashes, is_new):
        return
    conflicts = np.count_nonzero(copies & ~_later(pair(hashes[rows], change.labels[rows])))
    relabelled = f", {conflicts:,} with another label" if conflicts else ""
    yield Notice(RULE, SUMMARY.of(int(copies.sum())) + relabelled)
    # Repeats may be meant, as weights, so `sanitize` drops them only where the policy forbids them.
    if context.settings.policy.level(RULE) == "fail":
        flagged = np.searchsorted(change.reviewed, np.sort(rows[copies]))
        if len(flagged := flagged[outcome.is_free[flagged]]):
            yield Flagged(SUMMARY, flagged, np.ones(len(flagged)))


def _later(hashes: Hashes) -> Mask:
    is_later = np.ones(len(hashes), bool)
    is_later[first_rows(hashes)] = False
    return is_later


def _by_chance(context: RuleContext, hashes: Hashes, is_new: Mask) -> float:
    """The most repeats to expect: as among the other rows, or as if the columns were drawn independently."""
    usual = repeated_share(hashes[~is_new])
    is_unique = min((1 - usual) ** 2, np.exp(-_twins(context.reviewed.rows, len(hashes))))
    return most_by_chance(float(is_new.sum() * (1 - is_unique)))


def _twins(sample: Rows, rows: int) -> float:
    """How many of so many rows would equal a given one, were the columns independent."""
    features, twins = sample.take(first_rows(sample.row_hashes)).features, float(rows)
    if features.image_shape or len(features) < 2:
        return 0.0
    for name in features.names:
        counts = np.unique(cells(features, name), return_counts=True)[1]
        twins *= float(counts @ (counts - 1)) / (len(features) * (len(features) - 1))
        if twins < NEVER:
            return 0.0
    return twins
