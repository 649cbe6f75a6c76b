"""64-bit hashes of rows, from parsed values. Accepted rows are stored with them, so they must not change."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Hashes, Ints
from securelearn_guard.formats.sparse import SparseRows
from securelearn_guard.formats.table import DictColumn, Features


def pair(row_hashes: Hashes, labels: Ints) -> Hashes:
    """A hash of each row's features and label together."""
    return row_hashes ^ (labels.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))


def lookup(ordered: Array, wanted: Array) -> Ints:
    """Where each wanted hash is among the ordered ones, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    places = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)


def occurrences(ordered: Array, wanted: Array) -> Ints:
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted)


BLOCK = 1 << 15  # cells hashed at a time, so that the temporary arrays stay in the processor's cache
ODD = np.uint64(0x9E3779B97F4A7C15)


def mix(values: Hashes) -> Hashes:
    """Scramble in place, one to one. This is the last step of the SplitMix64 generator."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def combine(parts: Iterable[Array]) -> Hashes:
    """One hash from several arrays of hashes or codes."""
    first, *rest = parts
    total = first.astype(np.uint64)
    for part in rest:
        total = mix(total)
        total += part.astype(np.uint64, copy=False)
    return total


def seed(text: str | bytes, salt: int = 0) -> np.uint64:
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    digest = hashlib.blake2b(content, digest_size=8, salt=salt.to_bytes(8, "little")).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def canonical(numbers: Array) -> Array:
    """A float64 copy in which equal values have equal bits: one zero, and one NaN."""
    values = np.add(numbers, 0.0, dtype=np.float64)
    if numbers.dtype.kind == "f":
        np.copyto(values, np.nan, where=np.isnan(values))
    return values


def fingerprint(features: Features, salt: int = 0) -> Hashes:
    """A hash of each row. Without a secret salt, someone can make up a row to match a given hash."""
    total = _hash_numbers(features.numbers, _seeds(features.number_names, salt))
    return total + hash_columns(features.words, len(features), salt)


def hash_columns(columns: Mapping[str, DictColumn], rows: int, salt: int = 0) -> Hashes:
    total = np.zeros(rows, np.uint64)
    for name, words in columns.items():
        total += hash_words(words, seed(name, salt))
    return total


def hash_words(words: DictColumn, start: np.uint64) -> Hashes:
    return mix(np.append(_hash_strings(words.values, start), start))[words.codes]


@lru_cache(maxsize=4)
def _seeds(names: tuple[str, ...], salt: int) -> Hashes:
    return np.array([seed(name, salt) for name in names], np.uint64)


def _hash_numbers(numbers: Array, seeds: Hashes) -> Hashes:
    if isinstance(numbers, SparseRows):
        return numbers.row_hashes(lambda cells, at: mix(canonical(cells).view(np.uint64) + seeds[at]))
    total = np.empty(len(numbers), np.uint64)
    step = max(1, BLOCK // max(1, len(seeds)))
    for start in range(0, len(numbers), step):
        cells = canonical(numbers[start : start + step]).view(np.uint64)
        cells += seeds
        mix(cells).sum(axis=1, out=total[start : start + step])
    return total


def _hash_strings(strings: pa.Array, start: np.uint64) -> Hashes:
    """Sum a hash of each byte and its position, straight from Arrow's buffers."""
    if not len(strings):
        return np.empty(0, np.uint64)
    strings = strings.cast(pa.large_binary())
    _, ends, content = strings.buffers()
    offsets = np.frombuffer(ends, np.int64)[strings.offset :][: len(strings) + 1]
    letters = np.frombuffer(content or b"", np.uint8)
    cuts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], BLOCK * 4))
    cuts = np.unique(np.concatenate([[0], cuts, [len(strings)]]))
    parts = [_hash_runs(letters, offsets[low : high + 1], start) for low, high in pairwise(cuts)]
    return np.concatenate(parts)


def _hash_runs(letters: Array, offsets: Array, start: np.uint64) -> Hashes:
    positions = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    cells = (positions << 8 | letters[offsets[0] : offsets[-1]]).view(np.uint64) * ODD + start
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mix(cells))])
    return np.diff(sums[offsets - offsets[0]])
