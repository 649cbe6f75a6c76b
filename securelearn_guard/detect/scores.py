"""What either method makes of a chunk of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.detect.evidence import Doubts


@dataclass(frozen=True, eq=False)
class Scores:
    doubts: Doubts
    predicted: Ints  # from the features alone
    agreeing: Mask  # copies of a trusted row, with its label
    found: tuple[Ints, ...]  # the rows of each pattern

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        starts = np.cumsum([0, *(len(part.predicted) for part in parts[:-1])])
        found = ([rows + start for rows in part.found] for part, start in zip(parts, starts, strict=True))
        return cls(
            Doubts(
                *(
                    np.concatenate([getattr(part.doubts, field.name) for part in parts])
                    for field in fields(Doubts)
                )
            ),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate([part.agreeing for part in parts]),
            tuple(map(np.concatenate, zip(*found, strict=True))),
        )
