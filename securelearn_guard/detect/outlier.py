"""Cells that are past z and cut off from the rest of their column; for images and embeddings, whole rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from securelearn_guard.arrays import Array, Floats, Mask
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.fences import NINES, upper_limit
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.teacher import Seen
from securelearn_guard.encode.parts import is_wide, without_gaps
from securelearn_guard.encode.projection import Projection
from securelearn_guard.result import Evidence

RULE = "outlier"
CELL_STRETCH = 2.5
ROW_STRETCH = 1.5  # a sum over many cells varies less than one cell does
SHAPES, SHAPE_ROWS = 24, 1000


@dataclass(frozen=True, eq=False)
class Fence:
    pattern: Pattern
    measure: Callable[[Array], Floats]
    low: float
    high: float
    sentinels: Floats

    def __call__(self, seen: Seen) -> Mask:
        values = self.measure(seen.rows.features.numbers)
        far = (values < self.low) | (values > self.high) | np.isinf(values)
        if far.any():
            far[far] = ~np.isin(values[far], self.sentinels)
        return far


def _cell(column: int, numbers: Array) -> Floats:
    return numbers[:, column].astype(float)


def _strangeness(shapes: Projection, numbers: Array) -> Floats:
    """How much of each row the commonest shapes leave unexplained."""
    left = shapes.residuals(without_gaps(numbers))
    return np.where(np.isinf(numbers).any(1), np.inf, left) if numbers.dtype.kind == "f" else left


def fit(scene: Scene) -> list[Finder]:
    known = scene.sample.known.features
    if is_wide(known):
        some = without_gaps(known.numbers[:: len(known) // SHAPE_ROWS + 1])
        sizes = np.abs(some.astype(np.float32) - np.median(some[:200], 0)).mean(1)
        shapes = Projection.fit(some[sizes <= np.quantile(sizes, 0.9)], min(SHAPES, len(some) // 40 + 1))
        return [_fence(scene, partial(_strangeness, shapes), "are unlike any other row", None, ROW_STRETCH)]
    return [
        _fence(scene, partial(_cell, column), f'have "{name}" far out of range', name, CELL_STRETCH)
        for column, name in enumerate(known.number_names)
    ]


def _fence(
    scene: Scene, measure: Callable[[Array], Floats], summary: str, name: str | None, stretch: float
) -> Fence:
    def ordered(numbers: Array) -> Floats:
        values = measure(numbers)
        return np.sort(values[np.isfinite(values)]).clip(-1e150, 1e150)

    known, z = ordered(scene.sample.known.features.numbers), scene.settings.outliers.z
    new = ordered(scene.sample.reviewed.features.numbers) if scene.sample.trusted else known[:0]
    low, high = -upper_limit(-known[::-1], -new, z, stretch), upper_limit(known, new, z, stretch)
    inside = (known >= low) & (known <= high)
    bulk, (beyond, repeats) = known[inside], np.unique(known[~inside], return_counts=True)
    evidence = (Evidence(name, "range", (float(bulk[0]), float(bulk[-1]))),) if len(bulk) else ()
    sentinels = np.concatenate([NINES, -NINES, [-1], beyond[repeats >= max(3, 0.1 * repeats.sum())]])
    return Fence(Pattern(RULE, summary, evidence, damning=False), measure, low, high, sentinels)
