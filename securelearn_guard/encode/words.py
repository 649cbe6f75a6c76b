"""Categories and free text as positions in a vocabulary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.formats.table import DictColumn

LONGEST_TEXT = 20_000  # characters of a cell that are read


@dataclass(frozen=True, eq=False)
class Terms:
    """Which terms each row holds, as pairs. A category is one term; a text has one for each of its words."""

    rows: Ints
    codes: Ints
    values: list[str]

    @classmethod
    def of_category(cls, column: DictColumn) -> Self:
        rows = np.flatnonzero(column.codes >= 0)
        used, codes = np.unique(column.codes[rows], return_inverse=True)
        return cls(rows, codes, column.values.take(from_numpy(used)).to_pylist())

    @classmethod
    def of_text(cls, column: DictColumn) -> Self:
        rows = np.flatnonzero(column.codes >= 0)
        cells = pc.utf8_slice_codeunits(column.values.take(from_numpy(column.codes[rows])), 0, LONGEST_TEXT)
        pieces = pc.utf8_split_whitespace(cells)
        spelt = pc.list_flatten(pieces).dictionary_encode()
        bare = pc.replace_substring_regex(
            pc.utf8_lower(spelt.dictionary), r"^\pP+|\pP+$", ""
        ).dictionary_encode()
        codes, size = to_numpy(bare.indices, 0)[to_numpy(spelt.indices, 0)], max(len(bare.dictionary), 1)
        pairs = np.sort(rows[to_numpy(pc.list_parent_indices(pieces), 0)] * size + codes)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return cls(pairs // size, pairs % size, bare.dictionary.to_pylist())

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))


@dataclass(frozen=True)
class Vocabulary:
    """The commonest terms of a column, commonest first."""

    positions: dict[str, int]

    @classmethod
    def fit(cls, terms: Terms, size: int) -> Self:
        counts = terms.counts()
        repeated = sorted((-counts[code], terms.values[code]) for code in np.flatnonzero(counts > 1))
        return cls({term: position for position, (_, term) in enumerate(repeated[:size])})

    def __call__(self, terms: Terms, rows: int) -> Floats:
        """Rows x terms, 1 where the row holds the term."""
        found = np.array([self.positions.get(term, -1) for term in terms.values], int)[terms.codes]
        marks = np.zeros((rows, len(self.positions)), np.float32)
        marks[terms.rows[found >= 0], found[found >= 0]] = 1
        return marks
