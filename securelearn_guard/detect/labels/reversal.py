"""Finds the far end of one class that carries the other's label: poison aimed at the clearest rows.

It forms pure ground, which every judge takes for a second home of the label. What gives it away is that it
is purer than the label's real home, and lies where the overlap of the two classes points the other way.
"""

import numpy as np

from securelearn_guard.arrays import Floats, Mask
from securelearn_guard.detect.labels.flips import Patchy, own
from securelearn_guard.detect.labels.lesson import Lesson
from securelearn_guard.detect.signals.panel import Training
from securelearn_guard.detect.signals.stiff import discriminants

SLICES = 20
LEAST_ROWS = 10 * SLICES
CLIFF = 0.5  # how much commoner the label is at the far end than somewhere on the way there
PURER = 0.1  # and than at its home


def without_far_end(plain: Lesson, training: Training) -> Lesson | None:
    if len(training.shares) != 2 or len(training.labels) < LEAST_ROWS:
        return None
    support = own(plain.chances, training.labels)
    cliff, far = max((_far_end(training, support, label) for label in (0, 1)), key=lambda found: found[0])
    if cliff < CLIFF:
        return None
    patchy = Patchy(training.labels, far.astype(np.float32))
    return Lesson.without(
        training, patchy.falsity, patchy, discriminants(training.points, training.shares * ~far)
    )


def _far_end(training: Training, support: Floats, label: int) -> tuple[float, Mask]:
    """Sets the label's purest rows aside, and lets back those that the remaining rows' boundary accepts."""
    labelled = training.labels == label
    if labelled.mean() < 0.05 or labelled.all():
        return 0.0, labelled
    aside = labelled & (support > np.quantile(support[labelled], 0.25))
    for _ in range(8):
        scores = discriminants(training.points, training.shares * ~aside)(training.points)
        lead = scores[label] - scores[1 - label]
        aside = labelled & (lead < np.quantile(lead[~labelled], 0.7)) & (support > 0.3)
    shares = np.array([labelled[rows].mean() for rows in np.array_split(np.argsort(lead), SLICES)])
    thirds = np.convolve(shares, np.ones(3) / 3, "valid")
    far, valley, home = shares[:2].mean(), thirds[2:15].min(), thirds[-4:].max()
    return (float(far - valley) if far > max(home + PURER, 0.7) and home > valley + 0.2 else 0.0), aside
