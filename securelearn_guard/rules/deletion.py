"""`deletion`: a change that removes the data set, or much of a class."""

import numpy as np

from securelearn_guard.arrays import count_codes
from securelearn_guard.diff.change import Change
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import ChangeContext, FittedRule

RULE = "deletion"
MUCH = 0.25
FEW = 3  # fewer rows than this are everyday tidying, unless they are all that the class had
NAMED = 5


def fit(context: ChangeContext) -> FittedRule:
    return FittedRule(breaches=_breaches(context.change))


def _breaches(change: Change) -> list[Notice]:
    removed, total = len(change.removed), len(change.trusted_labels)
    if not removed:
        return []
    if not len(change.labels):
        return [Notice(RULE, f"the change deletes the data set, with its {total:,} rows")]
    if change.task != "classification":
        is_much = removed >= max(MUCH * total, FEW)
        return [Notice(RULE, f"the change removes {removed:,} of {total:,} trusted rows")] if is_much else []
    had, lost = (
        count_codes(labels, len(change.classes))
        for labels in (change.trusted_labels, change.trusted_labels[change.removed])
    )
    shares = lost / np.maximum(had, 1)
    hit = np.flatnonzero((shares >= MUCH) & ((lost >= FEW) | (lost == had)))
    if not len(hit):
        return []
    worst = hit[np.argsort(-shares[hit], kind="stable")][:NAMED]
    named = ", ".join(f'{lost[each]:,} of the {had[each]:,} in "{change.classes[each]}"' for each in worst)
    more = f", and much of {len(hit) - NAMED:,} more" if len(hit) > NAMED else ""
    return [Notice(RULE, f"the change removes {removed:,} of {total:,} trusted rows: {named}{more}")]
