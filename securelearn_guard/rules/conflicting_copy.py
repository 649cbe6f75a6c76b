"""`conflicting-copy`: copies or near copies of a trusted row under another label, beyond what is usual."""

from functools import partial

import numpy as np

from securelearn_guard.arrays import Mask, count_codes
from securelearn_guard.noise.duplicates import DuplicateIndex
from securelearn_guard.noise.rate import most_by_chance
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.rules.context import MIN_PATTERN_ROWS, FittedRule, Pattern, RuleContext, Summary

SUMMARIES = {
    True: Summary("repeat a trusted row with another label"),
    False: Summary("nearly repeat a trusted row with another label"),
}


def fit(context: RuleContext) -> FittedRule:
    if not (duplicates := context.duplicates):
        return FittedRule()
    return FittedRule(
        [
            Pattern(
                summary,
                partial(_conflicts, duplicates, exact),
                (),
                _min_rows(context, duplicates, exact),
                True,
            )
            for exact, summary in SUMMARIES.items()
        ]
    )


def _conflicts(duplicates: DuplicateIndex, exact: bool, scored: ScoredRows) -> Mask:
    found = duplicates(scored.rows, scored.predictions)
    # The trusted rows cannot show how often a class that they lack would conflict with them.
    return found.copies(exact) & ~found.same_label & (scored.predictions.labels >= 0)


def _min_rows(context: RuleContext, duplicates: DuplicateIndex, exact: bool) -> int:
    """More conflicts than a batch of these labels would have, were it like the trusted rows."""
    change, known = context.change, context.model.training.rows.labels
    classes, copied = len(change.classes), duplicates.usual.copies(exact)
    conflicts = copied & ~duplicates.usual.same_label
    rates = (np.bincount(known, conflicts, classes) + conflicts.mean()) / (count_codes(known, classes) + 1)
    sizes = count_codes(change.labels[change.reviewed], classes)
    # A few slips in any batch fall on repeated rows; they are for the estimated FDR to weigh.
    slips = context.settings.policy.max_fdr * float(copied.mean() * sizes.sum())
    return round(MIN_PATTERN_ROWS + most_by_chance(2 * float(rates @ sizes)) + slips)
