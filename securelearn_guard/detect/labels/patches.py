"""Finds patches of false labels in an audit, by a judge too stiff to learn them.

That judge also errs wherever the true boundary bends, so it is believed only if it convicts clearly more
rows than its own misfit can explain.
"""

from dataclasses import replace

import numpy as np

from securelearn_guard.arrays import Floats, Mask
from securelearn_guard.detect.labels.flips import Even, Patchy, Split, own
from securelearn_guard.detect.labels.lesson import Lesson
from securelearn_guard.detect.labels.stack import fit_even, fit_given
from securelearn_guard.detect.signals.panel import Training
from securelearn_guard.detect.signals.ridge import Linear
from securelearn_guard.detect.signals.stiff import discriminants, fit_stiff, lags

LEAST_PER_CLASS = 20  # rows; with fewer, the judge fits its own rows too well to convict others
SETTLED = 0.75  # the panel is this sure of a label only where its class is at home
LEAST_SETTLED = 0.1  # of the rows; with fewer, misfit cannot be measured
LEAST_CONVICTED = 0.035  # of the rows, beyond those that the plain lesson explains
MISFIT = 2.2  # the judge errs this much more often among unsettled rows than among settled ones
OVERLAP = 0.4  # and this share of the panel's own doubt can pass for patches
MOSTLY = 0.6
POISON_LOSS, PER_LOSS = (
    0.15,
    0.55,
)  # the loss a row that patches alone cost; rows convicted for each unit more
MOST_OF_TWO = 0.3  # at a higher rate the judge cannot tell which of two classes is which
WORTH = 3.5  # in log likelihood


def without_patches(plain: Lesson, training: Training) -> Lesson | None:
    labels, classes = training.labels, len(training.shares)
    if len(labels) < LEAST_PER_CLASS * classes:
        return None
    support = own(plain.chances, labels)
    homes, settled = training.shares * support**2, support > SETTLED
    stiff = fit_stiff(training.points, homes)
    signals = lags(stiff(training.points))
    missed = settled & (own(signals[0], labels) < 0)
    stack = fit_even(signals[:, :, ~missed], labels[~missed], WORTH)
    if classes == 2 and stack.rate > MOST_OF_TWO:
        return None
    chances, even = stack(signals), Even(stack.rate)
    split = even(chances, labels)

    bar = 1.5 * plain.stack.rate + LEAST_CONVICTED
    hidden = _hidden_misfit(support, split) if classes > 2 else 0.0
    misfit = max(MISFIT * missed.sum() / max(settled.sum(), 1) * (1 - settled.mean()), hidden)
    # Two classes have one boundary, so the stack's one slope absorbs much of the misfit.
    excused = bar + misfit if classes > 2 else np.hypot(bar, 0.8 * misfit)
    convicts = np.mean((split.falsity > 0.5) & ~missed) > excused
    patchy = Patchy.fit(chances, labels, training.near, split.falsity)
    if convicts and patchy(chances, labels, training.near).likelihood < split.likelihood:
        return Lesson.without(training, split.falsity, even, stiff)
    if not convicts and (settled.mean() < LEAST_SETTLED or np.mean(patchy.falsity * ~settled) < bar / 4):
        return None

    patchy, stiff = _settle(patchy, training, homes)
    gathered = np.mean(patchy.falsity * ~settled) - bar - OVERLAP * (1 - plain.chances.max(0).mean())
    if not convicts and gathered < 0:
        return None
    # With two classes a patch can be pure; with more, pure ground is the class's own.
    lesson = _teach_again(patchy, stiff, training, spared=settled & (classes > 2))
    falsity = lesson.split(lesson.chances, labels, training.near).falsity
    if convicts and classes > 2 and falsity.mean() < bar:  # the panel only learnt the patches back
        return Lesson.without(training, patchy.falsity, patchy, stiff)
    certain = np.mean((falsity > 0.99) & ~settled) > 1.6 * bar + hidden / 3
    return lesson if convicts or certain or gathered > misfit else None


def _hidden_misfit(support: Floats, split: Split) -> float:
    """Where few rows are settled they hide the judge's misfit, but its loss against the panel shows it."""
    if np.mean(support > SETTLED) > MOSTLY:
        return 0.0
    return max(PER_LOSS * (float(np.log(support).mean()) - split.likelihood / len(support) - POISON_LOSS), 0)


def _settle(patchy: Patchy, training: Training, homes: Floats) -> tuple[Patchy, Linear]:
    """Refits the stiff judge without the patches, and the patches by that judge."""
    for _ in range(2):
        stiff = discriminants(training.points, homes * (1 - patchy.falsity))
        signals = lags(stiff(training.points))
        chances = fit_given(signals, patchy.emitted(training.near, len(homes)))(signals)
        patchy = Patchy.fit(chances, training.labels, training.near, patchy.falsity)
    return patchy, stiff


def _teach_again(patchy: Patchy, stiff: Linear, training: Training, spared: Mask) -> Lesson:
    """The whole panel wins back the rows that only the stiff judge's misfit convicted."""
    for _ in range(3):
        lesson = Lesson.without(training, patchy.falsity * np.where(spared, 0.3, 1), patchy, stiff)
        patchy = Patchy.fit(lesson.chances, training.labels, training.near, patchy.falsity)
    return replace(lesson, flips=patchy)
