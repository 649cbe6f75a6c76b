"""The tests that any kind of mark must meet to be a trigger."""

import numpy as np

from securelearn_guard.arrays import Mask, first_rows
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.rule import Scene
from securelearn_guard.detect.teacher import Teacher
from securelearn_guard.diff.change import Rows
from securelearn_guard.result import Evidence

RULE = "trigger"
LEAST_ROWS = 8
PURITY = 0.9  # of the rows with a mark, the share that must have one label
MOST_SEEDS = 24
MOST_TRIED = 100  # rows of one pattern that are judged without the mark


def candidates(scene: Scene) -> Rows:
    """Copies share every value and prove nothing, and a row that was only relabelled bears no mark."""
    rows = first_rows(scene.seen.rows.row_hashes)
    return scene.seen.rows.take(rows if scene.teacher.audit else rows[scene.seen.own[rows] < 0])


def is_custom(trusted: Rows, held: Mask, label: int, share: float) -> bool:
    """Whether the trusted rows hold the mark nearly as often as `share`, or already tie it to the label."""
    tied = held.sum() >= 3 and np.mean(trusted.labels[held] == label) >= PURITY
    return bool(tied or share < 3 * (held.sum() + 0.3) / len(trusted))


def disguise(teacher: Teacher, bare: Rows) -> float:
    """Log odds that these rows of one label, their mark taken away, mostly come from other classes."""
    label = teacher.taught.codes[bare.labels[0]]
    if label < 0:
        return -np.inf
    usual, chances = teacher.taught.mix[label], teacher.imagine(bare)[label].clip(0.005, 0.999)
    return float(np.log(0.2 + 0.8 * (1 - chances) / (1 - usual) * usual / chances).sum())


def pattern(scene: Scene, label: int, mark: str, *evidence: Evidence) -> Pattern:
    return Pattern(RULE, f'labelled "{scene.change.classes[label]}" share {mark}', evidence, least=3)
