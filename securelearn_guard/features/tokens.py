"""Texts as sequences of tokens, in any script."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Ints, Mask, spans
from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.formats.table import DictColumn

MAX_CHARACTERS = 20_000  # of a cell. Of a longer one, the start and the end are read
# Whatever is no letter or digit, and the characters of Chinese and Japanese, which have no spaces.
_BY_ITSELF = r"[^\pL\pN\pM\s\pZ]|\p{Han}|\p{Hiragana}|\p{Katakana}"


@dataclass(frozen=True, eq=False)
class Tokens:
    """Every token of some rows, in the order of the rows and of their texts.

    A token is a word in lower case, a punctuation mark, an invisible character, or one character of a script
    that has no spaces. A category's value is one token.
    """

    rows: Ints
    codes: Ints  # into `values`
    values: list[str]
    size: int  # the number of rows, with those that have no token

    @classmethod
    def of_category(cls, column: DictColumn) -> Self:
        rows = np.flatnonzero(column.codes >= 0)
        used, codes = np.unique(column.codes[rows], return_inverse=True)
        return cls(rows, codes, column.values.take(from_numpy(used)).to_pylist(), len(column.codes))

    @classmethod
    def of_text(cls, column: DictColumn) -> Self:
        rows, half = np.flatnonzero(column.codes >= 0), MAX_CHARACTERS // 2
        cells = column.values.take(from_numpy(column.codes[rows]))
        is_long = from_numpy(to_numpy(pc.utf8_length(cells)) > MAX_CHARACTERS)
        cells = pc.if_else(is_long, pc.utf8_replace_slice(cells, half, -half, " "), cells)
        # The pattern is slow, so it is run on each distinct run of characters once.
        runs, run_rows = _split(pc.utf8_lower(cells))
        spaced = pc.replace_substring_regex(runs.dictionary, _BY_ITSELF, r" \0 ")
        parts, owners = _split(spaced)
        lengths, used = np.bincount(owners, minlength=len(spaced)), to_numpy(runs.indices, 0)
        places = spans((np.cumsum(lengths) - lengths)[used], lengths[used])
        codes = to_numpy(parts.indices, 0)[places].astype(np.int64)
        return cls(
            np.repeat(rows[run_rows], lengths[used]), codes, parts.dictionary.to_pylist(), len(column.codes)
        )

    @cached_property
    def positions(self) -> Ints:
        """Of each token in its text."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, np.arange(self.size))[self.rows]

    def find(self, phrase: Sequence[str]) -> Ints:
        """Each place where these tokens start, one after another in one text."""
        if not all(token in self.values for token in phrase):
            return self.rows[:0]
        starts = np.flatnonzero(
            self.codes[: max(len(self.codes) - len(phrase) + 1, 0)] == self.values.index(phrase[0])
        )
        for offset, token in enumerate(phrase[1:], 1):
            starts = starts[self.codes[starts + offset] == self.values.index(token)]
        return starts[self.rows[starts] == self.rows[starts + len(phrase) - 1]]

    def holders(self, places: Ints | Mask) -> Mask:
        """The rows that have a token at these places."""
        return np.bincount(self.rows[places], minlength=self.size) > 0

    def take(self, places: Ints | Mask) -> Self:
        return replace(self, rows=self.rows[places], codes=self.codes[places])


def _split(texts: pa.Array) -> tuple[pa.DictionaryArray, Ints]:
    """What stands between white space, and the text that each piece is from."""
    pieces = pc.utf8_split_whitespace(texts)
    flat = pc.list_flatten(pieces)
    is_real = from_numpy(to_numpy(pc.binary_length(flat)) > 0)
    return flat.filter(is_real).dictionary_encode(), to_numpy(
        pc.list_parent_indices(pieces).filter(is_real), 0
    )
