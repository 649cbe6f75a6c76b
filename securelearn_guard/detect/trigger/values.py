"""Triggers made of exact values: a few cells of a table, or a patch of pixels."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Array, Mask, finite
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.teacher import Seen
from securelearn_guard.detect.trigger import marks
from securelearn_guard.detect.trigger.search import COINCIDENCE, MANY_VALUES, Cells, holders, shared_cells
from securelearn_guard.diff.change import Rows
from securelearn_guard.result import Evidence

SHOWN = 6
PATCH = 8  # pixels


@dataclass(frozen=True)
class Stamp:
    pattern: Pattern
    label: int
    cells: Cells

    def __call__(self, seen: Seen) -> Mask:
        return holders(seen.rows.features.numbers, self.cells) & (seen.rows.labels == self.label)


def fit(scene: Scene) -> list[Finder]:
    rows = marks.candidates(scene)
    if len(rows) < marks.LEAST_ROWS:
        return []
    return [
        Stamp(_describe(scene, cells, label), label, cells)
        for cells, label in shared_cells(rows, scene.sample.trusted)
        if _is_backdoor(scene, rows, cells, label)
    ]


def _is_backdoor(scene: Scene, rows: Rows, cells: Cells, label: int) -> bool:
    held, trusted = holders(rows.features.numbers, cells), scene.sample.trusted
    marked, share = np.flatnonzero(held & (rows.labels == label)), held.mean()
    if len(marked) < marks.PURITY * held.sum() or (held.all() and not trusted):
        return False
    if trusted and marks.is_custom(trusted, holders(trusted.features.numbers, cells), label, share):
        return False
    columns, values, tried = list(cells), np.array(list(cells.values())), min(len(marked), marks.MOST_TRIED)
    source, unmarked = (trusted, slice(None)) if trusted else (rows, ~held)
    others = source.features.numbers[:, columns][unmarked]
    if rows.features.image_shape:
        needed = _needed_of_patch(others[source.labels[unmarked] == label] == values, tried, bool(trusted))
    else:
        needed = (_needed_in_review if trusted else _needed_in_audit)(others, values, len(marked))
    if needed == np.inf:
        return False
    bare = rows.take(marked[:tried])
    bare.features.numbers[:, columns] = others[np.arange(tried) % len(others)]
    return marks.disguise(scene.teacher, bare) > needed


# The less likely the shared values are to be chance or nature, the less disguise is needed.


def _beyond_doubt(rows: int) -> float:
    return 2 * COINCIDENCE + min(rows, marks.MOST_TRIED) / 3


def _measured(others: Array) -> Mask:
    return (np.diff(np.sort(finite(others), 0), axis=0) > 0).sum(0) >= MANY_VALUES


def _needed_of_patch(held_by_kin: Mask, rows: int, review: bool) -> float:
    """A stroke of the class's own shape is common in its other rows, and a patch is not."""
    if np.median(held_by_kin.sum(0)) >= max(0.1 * len(held_by_kin), 1):
        return np.inf
    return -2 if review and held_by_kin.shape[1] >= PATCH else _beyond_doubt(rows)


def _needed_in_review(others: Array, values: Array, rows: int) -> float:
    measured = _measured(others)
    if (measured & ((others == values).mean(0) < 0.05)).sum() >= 2:
        return -2
    return min(rows, marks.MOST_TRIED) / 5 + 3 if measured.sum() >= 2 else _beyond_doubt(rows)


def _needed_in_audit(others: Array, values: Array, rows: int) -> float:
    """One value that settles the class is a rule of the domain as often as a backdoor, so it takes two."""
    measured, inside = _measured(others), (others <= values).any(0) & (others >= values).any(0)
    if (measured & ~inside).sum() >= 2:
        return -COINCIDENCE / 2
    rare = measured & ((others == values).sum(0) < rows / 2)
    return COINCIDENCE if rare.sum() >= max(2, len(values) / 2) else np.inf


def _describe(scene: Scene, cells: Cells, label: int) -> Pattern:
    features = scene.sample.reviewed.features
    if features.image_shape:
        places = np.unravel_index(list(cells), features.image_shape)
        ends = tuple(int(end) for axis in places for end in (axis.min(), axis.max()))
        return marks.pattern(scene, label, f"a patch of {len(cells)} pixels", Evidence(None, "patch", ends))
    evidence = [Evidence(features.number_names[at], "value", (float(cells[at]),)) for at in sorted(cells)]
    return marks.pattern(scene, label, "values that are otherwise rare", *evidence[:SHOWN])
