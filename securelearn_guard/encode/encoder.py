"""Rows of any kind as points, in which distance follows what the columns say about the label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.encode.parts import Encoded, Part, fit_parts
from securelearn_guard.encode.projection import Projection
from securelearn_guard.formats.table import Features

MOST_COORDINATES = 128
MOST_MARKS = 1600


@dataclass(frozen=True, eq=False)
class Encoder:
    parts: tuple[Part, ...]
    projection: Projection | None  # only if the parts give too many coordinates
    kept: Ints | slice  # likewise for marks

    @classmethod
    def fit(cls, features: Features, shares: Floats | None) -> tuple[Self, Encoded]:
        """`shares` is classes x rows. Without it, columns are only standardized, as in the paper."""
        fitted = fit_parts(features, shares)
        whole = _join([encoded for _, encoded in fitted], len(features))
        encoder = cls(
            tuple(part for part, _ in fitted),
            Projection.fit(whole.points, MOST_COORDINATES)
            if whole.points.shape[1] > MOST_COORDINATES
            else None,
            np.argsort(-whole.marks.var(0))[:MOST_MARKS]
            if whole.marks.shape[1] > MOST_MARKS
            else slice(None),
        )
        return encoder, encoder._narrow(whole)

    def __call__(self, features: Features) -> Encoded:
        return self._narrow(_join([part(features) for part in self.parts], len(features)))

    def _narrow(self, whole: Encoded) -> Encoded:
        return Encoded(
            self.projection(whole.points) if self.projection else whole.points, whole.marks[:, self.kept]
        )


def _join(blocks: list[Encoded], rows: int) -> Encoded:
    constant = np.zeros((rows, 1), np.float32)  # so that a table with nothing to tell still has a coordinate
    return Encoded(
        np.hstack([*(block.points for block in blocks), constant], dtype=np.float32),
        np.hstack([*(block.marks for block in blocks), constant], dtype=np.float32),
    )
