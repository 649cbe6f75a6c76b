"""Finds the rows that nearly copy one of some originals, with no labels and no model.

A copy is far nearer to its original than to the next nearest: Lowe's ratio test (2004).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from securelearn_guard.arrays import Floats, Hashes, Ints, finite
from securelearn_guard.arrow import to_numpy
from securelearn_guard.diff.hashing import ODD, hash_string_column, mix, seed
from securelearn_guard.formats.cells import to_dict_column
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.learn.neighbours import NeighbourIndex

DIMENSIONS = 64  # one for each bit of a hash
MAX_CHARACTERS = 1_000  # of a text
CANDIDATES = 4  # measured again, since the index rounds small distances
MAX_EXACT_PAIRS = 4_000_000  # fewer are quicker to compare than to index
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # scripts in which each character counts as a word


class Nearest(NamedTuple):
    originals: Ints
    ratios: Floats  # the distance to it, over that to the next nearest


@dataclass(frozen=True, eq=False)
class NearCopyIndex:
    """Each column counts alike: a number in standard deviations, and a text by its words."""

    centres: Floats
    scales: Floats
    index: NeighbourIndex

    @classmethod
    def fit(cls, originals: Features, queries: int) -> Self:
        """`originals` are distinct, and `queries` is about how many rows will be looked up."""
        numbers = finite(originals.numbers).astype(np.float32)
        known = np.isfinite(numbers)
        counts = known.sum(0).clip(1)
        centres = np.where(known, numbers, 0).sum(0, dtype=float) / counts
        variances = (np.where(known, numbers - centres, 0) ** 2).sum(0) / counts
        if originals.image_shape or originals.is_embedding:
            variances[:] = variances.mean()
        scales = np.sqrt(np.where(variances > 0, variances, 1))
        points = _vectors(originals, centres, scales)
        return cls(centres, scales, NeighbourIndex.fit(points, queries * len(points) <= MAX_EXACT_PAIRS))

    def __call__(self, rows: Features) -> Nearest:
        return self._nearest(_vectors(rows, self.centres, self.scales), None)

    def left_out(self, count: int) -> Nearest:
        """For the first originals, among the others."""
        points = self.index.points[:count]
        return self._nearest(points, np.arange(len(points)))

    def _nearest(self, points: Floats, own: Ints | None) -> Nearest:
        found = self.index.search(points, CANDIDATES, own)
        distances = np.column_stack(
            [np.linalg.norm(points - self.index.points[it], axis=1) for it in found.T]
        )
        first, second = np.sort(distances)[:, :2].T
        return Nearest(found[np.arange(len(found)), distances.argmin(1)], first / (second + 1e-9))


@np.errstate(all="ignore")  # cells may be infinite, or as large as a float can be
def _vectors(rows: Features, centres: Floats, scales: Floats) -> Floats:
    """A random projection, which keeps distances (Johnson and Lindenstrauss, 1984)."""
    points: Floats = np.nan_to_num((rows.numbers - centres) / scales).clip(-1e3, 1e3).astype(np.float32)
    if points.shape[1] <= DIMENSIONS and not rows.strings:
        return points
    points = points @ _directions(mix(np.arange(1, points.shape[1] + 1, dtype=np.uint64) * ODD))
    for name, column in rows.categories.items():
        points += _directions(hash_string_column(column, seed(name)))
    for name, column in rows.texts.items():
        points += _bags_of_words(column, seed(name))
    return points


def _directions(hashes: Hashes) -> Floats:
    """A vector of length 1 for each hash."""
    bits = np.unpackbits(hashes.astype("<u8").view(np.uint8)).reshape(-1, DIMENSIONS)
    return (2 * bits.astype(np.float32) - 1) / np.float32(DIMENSIONS**0.5)


def _bags_of_words(texts: DictColumn, start: np.uint64) -> Floats:
    """A vector of length 1 for each row's words, whatever their case, spacing and punctuation."""
    plain = pc.utf8_lower(pc.utf8_slice_codeunits(texts.values, 0, MAX_CHARACTERS))
    if not to_numpy(pc.string_is_ascii(plain)).all():
        plain = pc.replace_substring_regex(plain, f"[{UNSPACED}]", r" \0 ")
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(plain, r"[^\pL\pN\pM ]+", " "))
    words, owners = to_dict_column(pc.list_flatten(lists)), to_numpy(pc.list_parent_indices(lists))
    hashes, size = hash_string_column(words, start), len(texts.values) + 1
    # A count sketch (Charikar et al., 2002). Each of a hash's eight bytes gives one place and one sign.
    parts = hashes.astype("<u8").view(np.uint8).reshape(-1, 8)
    signs = np.where(parts >= 128, 1.0, -1.0) * (words.codes >= 0)[:, None]
    places = owners[:, None] * DIMENSIONS + parts % DIMENSIONS
    sums = np.bincount(places.ravel(), signs.ravel(), size * DIMENSIONS).reshape(size, -1).astype(float)
    is_wordless = np.count_nonzero(sums, axis=1) == 0  # such as a row of emoji, which is then like no other
    sums = sums + is_wordless[:, None] * _directions(
        hash_string_column(DictColumn(np.append(np.arange(size - 1), -1), texts.values), start)
    )
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)[texts.codes]
