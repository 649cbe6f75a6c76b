"""The default method: every rule, judged by one teacher."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.config.settings import Settings
from securelearn_guard.detect import cluster, conflicting_copy, false_class, outlier, trigger
from securelearn_guard.detect.copies import Copies
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.label_flip import LabelFlip
from securelearn_guard.detect.labels.batch import Batch
from securelearn_guard.detect.rule import Finder, Rule, Scene
from securelearn_guard.detect.scores import Scores
from securelearn_guard.detect.teacher import Teacher
from securelearn_guard.diff.change import Change, Rows, Sample

# A row that several rules catch is reported by the first.
RULES: Mapping[str, Rule] = {
    "trigger": trigger.fit,
    "outlier": outlier.fit,
    "conflicting-copy": conflicting_copy.fit,
    "cluster": cluster.fit,
    "label-flip": false_class.fit,
}
BLOCK_CELLS = 2**19  # classes x rows scored at once
BLOCK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Calibrated:
    lens: Teacher
    flips: LabelFlip
    copies: Copies | None
    finders: tuple[Finder, ...]

    @classmethod
    def fit(cls, sample: Sample, change: Change, settings: Settings) -> Self:
        teacher = Teacher.fit(sample, len(change.classes), settings.knn.k)
        seen = teacher.see(sample.reviewed)
        batch, copies = (
            (None, None) if teacher.audit else (Batch.fit(teacher, seen), Copies.fit(teacher, change))
        )
        scene = Scene(sample, change, settings, teacher, seen, batch, copies)
        active = [rule for name, rule in RULES.items() if settings.policy.level(name) != "off"]
        flips = LabelFlip.fit(teacher, batch, change, settings.knn.min_vote)
        return cls(teacher, flips, copies, tuple(finder for rule in active for finder in rule(scene)))

    @property
    def patterns(self) -> list[Pattern]:
        return [finder.pattern for finder in self.finders]

    def score(self, rows: Rows) -> Scores:
        step = min(BLOCK_ROWS, BLOCK_CELLS // len(self.lens.taught.classes) + 1)
        return Scores.join(
            [self._score(rows.take(slice(at, at + step))) for at in range(0, max(len(rows), 1), step)]
        )

    def _score(self, rows: Rows) -> Scores:
        seen = self.lens.see(rows)
        return Scores(
            self.flips(seen),
            self.lens.taught.classes[seen.chances.argmax(0)].astype(np.int32),
            self.copies(seen).agreeing if self.copies else np.zeros(len(rows), bool),
            tuple(np.flatnonzero(finder(seen) & (rows.labels >= 0)) for finder in self.finders),
        )
