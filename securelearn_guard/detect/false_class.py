"""A new or tiny class whose rows lie among those of the trusted classes: false labels under another name."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Mask, first_rows
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.signals.neighbours import Index
from securelearn_guard.detect.teacher import Seen

RULE = "label-flip"
LEAST_ROWS = 10
VOTERS = 3
SEPARATE = 0.55  # of the way from chance to always; classes that overlap more excuse a new one that does


@dataclass(frozen=True)
class FalseClass:
    pattern: Pattern
    label: int

    def __call__(self, seen: Seen) -> Mask:
        return seen.rows.labels == self.label


def fit(scene: Scene) -> list[Finder]:
    seen, taught, left_out = scene.seen, scene.teacher.taught, scene.teacher.lesson.left_out
    sizes = np.bincount(seen.rows.labels[seen.labels < 0])
    if scene.teacher.audit or sizes.max(initial=0) < LEAST_ROWS:
        return []
    # How well a class can keep together here: beside its own rows more often than chance would have it.
    together = np.mean(taught.labels[left_out.near[:, :VOTERS]] == taught.labels[:, None])
    chance = float((taught.mix**2).sum())
    if together - chance < SEPARATE * (1 - chance):
        return []
    allowed = round(scene.settings.policy.max_fdr * len(scene.change.reviewed))
    found: list[Finder] = []
    for label in np.flatnonzero(sizes >= LEAST_ROWS).tolist():
        rows = np.flatnonzero(seen.rows.labels == label)
        rows = rows[first_rows(seen.rows.row_hashes[rows])]
        points, hosts = seen.opinions.points[rows], seen.chances[:, rows].argmax(0)
        near = Index.fit(np.vstack([points, left_out.points])).search(points, VOTERS, np.arange(len(rows)))
        # If its rows were drawn from the classes that they look like, this many neighbours would be its own.
        drawn = np.bincount(hosts)[hosts]
        scattered = np.mean(drawn / (drawn + taught.mix[hosts] * len(taught.row_hashes)))
        # A class that was there, however small, is ruined by fewer rows than `max_fdr` allows.
        old = label in scene.change.trusted_labels
        if np.mean(near < len(rows)) < scattered + (0.35 if old else 0.18) * (together - scattered):
            summary = f'labelled "{scene.change.classes[label]}" lie among trusted rows of other classes'
            least = LEAST_ROWS if old else max(LEAST_ROWS, allowed)
            found.append(FalseClass(Pattern(RULE, summary, least=least), label))
    return found
