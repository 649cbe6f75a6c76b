"""Copies or near copies of a trusted row under another label, beyond what the trusted rows do themselves."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Mask, count_codes
from securelearn_guard.detect.copies import Copies
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.teacher import Seen

RULE = "conflicting-copy"
MANY = 8
SUMMARIES = {
    True: "repeat a trusted row with another label",
    False: "nearly repeat a trusted row with another label",
}


@dataclass(frozen=True, eq=False)
class Conflicts:
    pattern: Pattern
    copies: Copies
    exact: bool

    def __call__(self, seen: Seen) -> Mask:
        likeness = self.copies(seen)
        # The trusted rows cannot show how often a class that they lack would conflict with them.
        return likeness.copies(self.exact) & ~likeness.alike & (seen.labels >= 0)


def fit(scene: Scene) -> list[Finder]:
    if not (copies := scene.copies):
        return []
    return [
        Conflicts(Pattern(RULE, summary, least=_least(scene, copies, exact), mendable=True), copies, exact)
        for exact, summary in SUMMARIES.items()
    ]


def _least(scene: Scene, copies: Copies, exact: bool) -> int:
    """More conflicts than a batch of these labels would have, were it like the trusted rows."""
    known, classes = scene.teacher.known.labels, len(scene.change.classes)
    copied = copies.usual.copies(exact)
    conflicts = copied & ~copies.usual.alike
    rates = (np.bincount(known, conflicts, classes) + conflicts.mean()) / (count_codes(known, classes) + 1)
    sizes = count_codes(scene.change.labels[scene.change.reviewed], classes)
    usual = float(rates @ sizes)
    # A few slips in any batch fall on repeated rows; they are for the estimated FDR to weigh.
    slips = scene.settings.policy.max_fdr * float(copied.mean() * sizes.sum())
    return round(MANY + 2 * usual + 4 * usual**0.5 + slips)
