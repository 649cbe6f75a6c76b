"""A category as indicators of its values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.formats.table import DictColumn


@dataclass(frozen=True)
class OneHotEncoder:
    """Indicators of a category's commonest values, commonest first."""

    positions: dict[str, int]

    @classmethod
    def fit(cls, column: DictColumn, size: int) -> Self:
        tokens = Tokens.of_category(column)
        counts = np.bincount(tokens.codes)
        repeated = sorted((-counts[code], tokens.values[code]) for code in np.flatnonzero(counts > 1))
        return cls({value: position for position, (_, value) in enumerate(repeated[:size])})

    def codes(self, column: DictColumn) -> Ints:
        """Each row's position among the values; one past the last for any other value."""
        tokens, other = Tokens.of_category(column), len(self.positions)
        positions = np.array([self.positions.get(it, other) for it in tokens.values], int)
        codes = np.full(len(column.codes), other)
        codes[tokens.rows] = positions[tokens.codes]
        return codes

    def __call__(self, column: DictColumn) -> Floats:
        size = len(self.positions)
        return np.eye(size + 1, size, dtype=np.float32)[self.codes(column)]
