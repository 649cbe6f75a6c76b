"""Text as sparse TF-IDF vectors of its words, word pairs and runs of characters."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints
from securelearn_guard.features.tokens import Tokens

Sparse = Any  # a SciPy CSR array. SciPy is slow to import, so only data with text loads it

NGRAMS = range(3, 6)  # the lengths of the runs of characters, which stay within a word
MAX_SPELT_TOKENS = 80  # of a text, whose runs of characters are read; a longer one has words enough
MAX_SPELT_LETTERS = 200  # of a token
HASH_BITS = 20  # of the words and pairs; the runs of characters have as many again
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class TfidfVectorizer:
    """Terms are hashed (Weinberger et al., 2009). Words and pairs weigh as much as runs of characters."""

    idf: Floats  # of each hash bucket
    repeated: Ints  # the buckets that occur in more than one training row; no other can tell anything

    @classmethod
    def fit(cls, tokens: Tokens) -> tuple[Self, Sparse]:
        """Also gives the rows' own vectors."""
        terms = _terms(tokens)
        counts = np.bincount(terms.indices, minlength=terms.shape[1])
        idf = (1 + np.log((1 + tokens.size) / (1 + counts.astype(np.float32)))).astype(np.float32)
        vectorizer = cls(idf, np.flatnonzero(counts > 1))
        return vectorizer, vectorizer._weigh(terms)

    def __call__(self, tokens: Tokens) -> Sparse:
        """Rows x hash buckets, each row of length 1."""
        return self._weigh(_terms(tokens))

    def _weigh(self, terms: Sparse) -> Sparse:
        weights = self.idf[terms.indices]
        halves = 2 * _rows_of(terms) + (terms.indices >> HASH_BITS)
        terms.data = weights / np.sqrt(2 * np.bincount(halves, weights**2), dtype=np.float32)[halves]
        return terms


def count_sketch(vectors: Sparse, size: int) -> Floats:
    """A few signed sums of the columns, which keep distances roughly (Charikar et al., 2002)."""
    signed = vectors.data * (1 - 2 * (vectors.indices & 1))
    cells = _rows_of(vectors) * size + (vectors.indices >> 1) % size
    return np.bincount(cells, signed, vectors.shape[0] * size).reshape(-1, size).astype(np.float32)


def indicators(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Sparse:
    """1 in each of these cells, however often it is named."""
    from scipy.sparse import csr_array

    matrix = csr_array(
        (np.ones(len(rows), np.float32), (rows.astype(np.int32), columns.astype(np.int32))), shape
    )
    matrix.data[:] = 1
    return matrix


def _rows_of(matrix: Sparse) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _terms(tokens: Tokens) -> Sparse:
    """Rows x hash buckets: which terms each row holds."""
    words = (
        np.array([zlib.crc32(word.encode()) for word in tokens.values], np.uint64)[tokens.codes] * _MULTIPLIER
    )
    is_pair = tokens.rows[1:] == tokens.rows[:-1]
    pairs = _extend(words[:-1], words[1:])[is_pair]
    shape = (tokens.size, 2 << HASH_BITS)
    by_word = indicators(np.r_[tokens.rows, tokens.rows[1:][is_pair]], _buckets(np.r_[words, pairs]), shape)
    first = tokens.take(tokens.positions < MAX_SPELT_TOKENS)
    used = indicators(first.rows, first.codes, (tokens.size, len(tokens.values)))
    terms = by_word + used @ _spellings(tokens.values)
    terms.sort_indices()  # so that sums do not depend on which other rows there are
    return terms


def _spellings(words: list[str]) -> Sparse:
    """Words x hash buckets: the runs of characters in each."""
    padded = [f" {word[:MAX_SPELT_LETTERS]} " for word in words]
    letters = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(words)), np.array([len(word) for word in padded], int))
    running, rows, buckets = letters, [], []
    for length in range(2, NGRAMS.stop):
        running = _extend(running[:-1], letters[length - 1 :])
        if length in NGRAMS:
            is_inside = owners[length - 1 :] == owners[: 1 - length]
            rows.append(owners[length - 1 :][is_inside])
            buckets.append(_buckets(running[is_inside]) + (1 << HASH_BITS))
    return indicators(np.concatenate(rows), np.concatenate(buckets), (len(words), 2 << HASH_BITS))


def _extend(hashes: Hashes, following: Hashes) -> Hashes:
    return (hashes * np.uint64(0x10FFFF) + following) * _MULTIPLIER


def _buckets(hashes: Hashes) -> Ints:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int64)
