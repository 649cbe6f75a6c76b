"""Categories and free text as terms, and text as sparse TF-IDF vectors."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.formats.table import DictColumn

Sparse = Any  # a SciPy CSR array. SciPy is slow to import, so only data with text loads it

MAX_CHARACTERS = 20_000  # of a cell, whose words are read
MAX_NGRAM_CHARACTERS = 300  # of a cell, whose character n-grams are read; a longer text has words enough
MAX_NGRAM = 4
HASH_BITS = 18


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
        rows, cells = _cells(column, MAX_CHARACTERS)
        pieces = pc.utf8_split_whitespace(cells)
        spelt = pc.list_flatten(pieces).dictionary_encode()
        bare = pc.replace_substring_regex(spelt.dictionary, r"^\pP+|\pP+$", "").dictionary_encode()
        codes, size = to_numpy(bare.indices, 0)[to_numpy(spelt.indices, 0)], max(len(bare.dictionary), 1)
        pairs = _distinct(rows[to_numpy(pc.list_parent_indices(pieces), 0)] * size + codes)
        return cls(pairs // size, pairs % size, bare.dictionary.to_pylist())

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))


@dataclass(frozen=True)
class OneHotEncoder:
    """Indicators of a category's commonest values, commonest first."""

    positions: dict[str, int]

    @classmethod
    def fit(cls, column: DictColumn, size: int) -> Self:
        terms = Terms.of_category(column)
        counts = terms.counts()
        repeated = sorted((-counts[code], terms.values[code]) for code in np.flatnonzero(counts > 1))
        return cls({term: position for position, (_, term) in enumerate(repeated[:size])})

    def codes(self, column: DictColumn) -> Ints:
        """Each row's position among the values; one past the last for any other value."""
        terms, other = Terms.of_category(column), len(self.positions)
        codes = np.full(len(column.codes), other)
        codes[terms.rows] = np.array([self.positions.get(it, other) for it in terms.values], int)[terms.codes]
        return codes

    def __call__(self, column: DictColumn) -> Floats:
        size = len(self.positions)
        return np.eye(size + 1, size, dtype=np.float32)[self.codes(column)]


@dataclass(frozen=True, eq=False)
class TfidfVectorizer:
    """Hashed words and character n-grams (Weinberger et al., 2009), so that any script works."""

    idf: Floats  # of each hash bucket
    repeated: Ints  # the buckets that occur in more than one training row; no other can tell anything

    @classmethod
    def fit(cls, column: DictColumn) -> tuple[Self, Sparse]:
        """Also gives the column's own vectors."""
        rows, buckets = _hashed_terms(column)
        counts = np.bincount(buckets, minlength=1 << HASH_BITS)
        idf = (1 + np.log((1 + len(column.codes)) / (1 + counts))).astype(np.float32)
        vectorizer = cls(idf, np.flatnonzero(counts > 1))
        return vectorizer, vectorizer._vectors(rows, buckets, len(column.codes))

    def __call__(self, column: DictColumn) -> Sparse:
        """Rows x hash buckets, each row of length 1."""
        return self._vectors(*_hashed_terms(column), len(column.codes))

    def _vectors(self, rows: Ints, buckets: Ints, size: int) -> Sparse:
        from scipy.sparse import csr_array

        weights = self.idf[buckets]
        weights /= np.sqrt(np.bincount(rows, weights**2, size), dtype=np.float32)[rows]
        starts = np.searchsorted(rows, np.arange(size + 1)).astype(np.int32)
        return csr_array((weights, buckets.astype(np.int32), starts), shape=(size, len(self.idf)))


def count_sketch(vectors: Sparse, size: int) -> Floats:
    """A few signed sums of the columns, which keep distances roughly (Charikar et al., 2002)."""
    rows = np.repeat(np.arange(vectors.shape[0]), np.diff(vectors.indptr))
    signed = vectors.data * (1 - 2 * (vectors.indices & 1))
    sums = np.bincount(rows * size + (vectors.indices >> 1) % size, signed, vectors.shape[0] * size)
    return sums.reshape(-1, size).astype(np.float32)


def _cells(column: DictColumn, characters: int) -> tuple[Ints, pa.Array]:
    """The rows that have a text, and the start of each, in lower case."""
    rows = np.flatnonzero(column.codes >= 0)
    cells = pc.utf8_slice_codeunits(column.values.take(from_numpy(column.codes[rows])), 0, characters)
    return rows, pc.utf8_lower(cells)


def _hashed_terms(column: DictColumn) -> tuple[Ints, Ints]:
    """Each distinct pair of a row and a hash bucket, in order."""
    words = Terms.of_text(column)
    hashes = np.array([zlib.crc32(word.encode()) for word in words.values], np.int64) % (1 << HASH_BITS)
    pairs = [words.rows << HASH_BITS | hashes[words.codes]]

    rows, cells = _cells(column, MAX_NGRAM_CHARACTERS)
    padded = [f" {cell} " for cell in cells.to_pylist()]
    letters = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners, running = np.repeat(rows, [len(cell) for cell in padded]), letters
    for last in range(1, MAX_NGRAM):
        running = (running[:-1] * np.uint64(0x10FFFF) + letters[last:]) * np.uint64(0x9E3779B97F4A7C15)
        buckets = (running >> np.uint64(64 - HASH_BITS)).astype(np.int64)
        pairs.append((owners[last:] << HASH_BITS | buckets)[owners[last:] == owners[:-last]])
    distinct = _distinct(np.concatenate(pairs))
    return distinct >> HASH_BITS, distinct % (1 << HASH_BITS)


def _distinct(numbers: Ints) -> Ints:
    ordered = np.sort(numbers)
    return ordered[np.diff(ordered, prepend=-1) > 0]
