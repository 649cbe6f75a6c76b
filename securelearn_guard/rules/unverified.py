"""`unverified`: a change that itself takes away what it, or the next one, would be checked by."""

from collections.abc import Iterator

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, count_codes, first_rows
from securelearn_guard.diff.hashing import pair
from securelearn_guard.learn.reference import MIN_CLASS_ROWS
from securelearn_guard.noise.rate import binomial
from securelearn_guard.phrases import quoted
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import ChangeContext, FittedRule

RULE = "unverified"
HANDFUL = 100  # fewer labelled rows cannot show a few false labels in a hundred
MIN_LEARNABILITY = 0.1  # features that said less than this had little to lose
MIN_ROWS = 10


def fit(context: ChangeContext) -> FittedRule:
    causes = [
        *(list(_labels_lost(context)) or _features_lost(context)),
        *_tiny_classes(context),
        *_unread_arrays(context),
    ]
    return FittedRule(
        breaches=[Notice(RULE, cause, needs_sign_off=True) for cause in causes],
    )


def _labels_lost(context: ChangeContext) -> Iterator[str]:
    change = context.change
    if not len(change.labels):  # a deleted data set is reviewed against its last version if it comes back
        return
    before, now = context.trusted_labelled, int(np.sum(change.labels >= 0))
    blanked = int(np.sum((change.old_labels >= 0) & (change.labels[change.reviewed] < 0)))
    if blanked > before / 2:
        yield f"the change blanks {blanked:,} of {before:,} labels, which would leave too few to check by"
    elif now < min(HANDFUL, before / 4):
        yield f"the change cuts {before:,} labelled rows to {now:,}, too few to check later changes by"


def _tiny_classes(context: ChangeContext) -> Iterator[str]:
    """Beyond the share that a long tail of trusted classes leads one to expect (Good and Turing)."""
    change = context.change
    if change.audit or change.task != "classification":
        return
    classes, rows = len(change.classes), change.reviewed[change.labels[change.reviewed] >= 0]
    labels = change.labels[rows]
    if np.sum(_distinct_rows(change.row_hashes[rows], labels, classes)[labels] < MIN_CLASS_ROWS) < MIN_ROWS:
        return  # as for most changes, which so are spared a sort of both versions
    before = _distinct_rows(change.trusted_row_hashes, change.trusted_labels, classes)
    now = _distinct_rows(change.row_hashes, change.labels, classes)
    tiny = int(np.sum(np.maximum(before, now)[labels] < MIN_CLASS_ROWS))
    sizes = count_codes(change.trusted_labels, classes)
    usual = sizes[before <= MIN_CLASS_ROWS].sum() / (sizes.sum() or 1)
    if (
        tiny >= MIN_ROWS
        and binomial(tiny, len(labels)).at_least > usual + context.settings.policy.max_class_fdr
    ):
        share = f"{tiny:,} of the {len(labels):,} rows under review"
        yield f"{share} are in classes of fewer than {MIN_CLASS_ROWS} distinct rows, too small to check"


def _distinct_rows(hashes: Hashes, labels: Ints, classes: int) -> Ints:
    """How many distinct rows each class has. Repeats give a model nothing more to learn from."""
    return count_codes(labels[first_rows(pair(hashes, labels))], classes)


def _features_lost(context: ChangeContext) -> Iterator[str]:
    if (
        (found := context.learnability)
        and found.trusted > MIN_LEARNABILITY
        and found.current < found.trusted / 2
    ):
        figures = f"{found.current:.0%} of the labels, and {found.trusted:.0%} before"
        yield f"the features explain {figures}; were columns dropped, or joined to the wrong rows?"


def _unread_arrays(context: ChangeContext) -> Iterator[str]:
    for name, rows in context.schema.unread_rows.items():
        if rows >= MIN_ROWS:
            yield f"the change adds {rows:,} rows to the array {quoted(name)}, which is not read"
