"""A taught panel, the stack that weighs its opinions, and how false labels fall among the rows it learnt."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.detect.labels.flips import Aimed, Even, Patchy, Split
from securelearn_guard.detect.labels.likelihood import Stack
from securelearn_guard.detect.labels.stack import fit_even, fit_given
from securelearn_guard.detect.signals.panel import Opinions, Panel, Training
from securelearn_guard.detect.signals.ridge import Linear

# Over the rows, the gain in log likelihood that it takes to believe in false labels.
# Leave-one-out signals are noisy in a small table, and there the noise can pass for flips.
WORTH = 1500


@dataclass(frozen=True, eq=False)
class Lesson:
    panel: Panel
    left_out: Opinions  # of each known point, formed without it
    stack: Stack
    flips: Even | Aimed | Patchy

    @classmethod
    def plain(cls, training: Training) -> Self:
        panel, left_out = training.teach(np.ones(len(training.labels), np.float32))
        stack = fit_even(left_out.signals, training.labels, WORTH / len(training.labels))
        return cls(panel, left_out, stack, Even(stack.rate))

    @classmethod
    def without(
        cls, training: Training, falsity: Floats, flips: Even | Patchy, stiff: Linear | None = None
    ) -> Self:
        """Taught again, with each row heard only as far as its label is believed."""
        panel, left_out = training.teach((1 - 0.995 * falsity).astype(np.float32), stiff)
        classes = len(training.shares)
        if isinstance(flips, Patchy):
            emitted = flips.emitted(training.near, classes)
        else:
            emitted = flips.aimed(classes).emitted(training.labels)
        return cls(panel, left_out, fit_given(left_out.signals, emitted), flips)

    @property
    def chances(self) -> Floats:
        """Of the known points."""
        return self.stack(self.left_out.signals)

    def labelled(self, chances: Floats) -> Floats:
        """The chance of each label, false ones included."""
        return (self.flips if isinstance(self.flips, Aimed) else Even(self.stack.rate)).labelled(chances)

    def split(self, chances: Floats, labels: Ints, near: Ints) -> Split:
        return (
            self.flips(chances, labels, near)
            if isinstance(self.flips, Patchy)
            else self.flips(chances, labels)
        )
