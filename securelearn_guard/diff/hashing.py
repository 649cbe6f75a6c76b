"""64-bit hashes of rows, from parsed values, and pairing and sampling rows by them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Hashes, Ints, Mask
from securelearn_guard.formats.table import DictColumn, Features, SparseRows

# Hashing. Accepted rows are stored with these hashes, so they must not change.


def pair(row_hashes: Hashes, labels: Ints) -> Hashes:
    """A hash of each row's features and label together."""
    return row_hashes ^ (labels.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))


def lookup(ordered: Array, wanted: Array) -> Ints:
    """Where each wanted hash is among the ordered ones, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    places = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)


def sift(hashes: Hashes, wanted: Hashes) -> Ints:
    """The positions of all the hashes that are wanted, and of a few others, in one pass with no sort."""
    size = min(256 << len(wanted).bit_length(), 1 << 22)
    is_wanted = np.zeros(size, bool)
    is_wanted[wanted.view(np.int64) & (size - 1)] = True
    return np.flatnonzero(is_wanted[hashes.view(np.int64) & (size - 1)])


def are_among(wanted: Hashes, hashes: Hashes) -> Mask:
    """`np.isin`, but many times quicker for a few hashes among millions."""
    return lookup(np.sort(hashes[sift(hashes, wanted)]), wanted) >= 0


def occurrences(ordered: Array, wanted: Array) -> Ints:
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted)


def repeated(hashes: Hashes) -> Hashes:
    """The hashes that occur more than once, ascending."""
    ordered = np.sort(hashes)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def repeated_share(hashes: Hashes) -> float:
    """The share of them that have a twin, which is about the chance that one more would too."""
    ordered = np.sort(hashes)
    is_next = ordered[1:] == ordered[:-1]
    return float(np.mean(np.append(is_next, False) | np.append(False, is_next)))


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
    return total + hash_columns(features.strings, len(features), salt)


def hash_columns(columns: Mapping[str, DictColumn], rows: int, salt: int = 0) -> Hashes:
    total = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        total += hash_string_column(column, seed(name, salt))
    return total


def hash_string_column(column: DictColumn, start: np.uint64) -> Hashes:
    return mix(np.append(_hash_strings(column.values, start), start))[column.codes]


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
    block_starts = np.arange(offsets[0], offsets[-1], BLOCK * 4)
    cuts = np.searchsorted(offsets, block_starts)
    cuts = np.unique(np.concatenate([[0], cuts, [len(strings)]]))
    parts = [_hash_runs(letters, offsets[low : high + 1], start) for low, high in pairwise(cuts)]
    return np.concatenate(parts)


def _hash_runs(letters: Array, offsets: Array, start: np.uint64) -> Hashes:
    positions = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    cells = (positions << 8 | letters[offsets[0] : offsets[-1]]).view(np.uint64) * ODD + start
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mix(cells))])
    return np.diff(sums[offsets - offsets[0]])


# Pairing current rows with trusted rows, one to one, as multisets

PART_ROWS = 1_000_000  # sorted at a time, which bounds the temporary arrays


def distinct(hashes: Hashes) -> Hashes:
    """Give the second and later copies of a hash new ones, the same in whichever array they are."""
    ordered = np.sort(hashes)
    repeats = ordered[1:] == ordered[:-1]
    if not repeats.any():
        return hashes
    # Two quick sorts, the second by run and position, take far less time than one stable sort.
    order = np.argsort(hashes)
    firsts = np.maximum.accumulate(np.where(np.append(False, repeats), 0, np.arange(len(hashes))))
    order = np.sort(firsts << 32 | order) & 0xFFFFFFFF
    copies = np.empty(len(hashes), np.uint64)
    copies[order] = np.arange(len(hashes)) - firsts
    return hashes + mix(copies * ODD)


def common(left: Hashes, right: Hashes) -> tuple[Ints, Ints]:
    """The positions of what both multisets hold. Equal hashes pair up in order."""
    if not len(left) or not len(right):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    if (parts := max(len(left), len(right)) // PART_ROWS) < 2:
        return _common(left, right)
    left_parts, right_parts = (
        (mix(each.copy()) % np.uint64(parts)).astype(np.uint16) for each in (left, right)
    )
    found = []
    for part in range(parts):
        rows, others = np.flatnonzero(left_parts == part), np.flatnonzero(right_parts == part)
        if len(rows) and len(others):
            first, second = _common(left[rows], right[others])
            both = [rows[first], others[second]]
            found.append(np.array(both, np.int32))
    first, second = np.concatenate([np.empty((2, 0), np.int32), *found], axis=1)
    return first, second


def _common(left: Hashes, right: Hashes) -> tuple[Ints, Ints]:
    left, right = distinct(left), distinct(right)
    left_order, right_order = np.argsort(left), np.argsort(right)
    found = np.searchsorted(right[right_order], left[left_order])
    partners = right_order[np.minimum(found, len(right) - 1, out=found)]
    equal = right[partners] == left[left_order]
    return left_order[equal], partners[equal]


class Pairs:
    """A matching that grows, from the surest evidence to the weakest."""

    def __init__(self, current: int, trusted: int) -> None:
        self.origins = np.full(current, -1, np.int32)
        self.taken = np.zeros(trusted, bool)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.taken))

    def link(self, current: Ints, trusted: Ints) -> None:
        self.origins[current] = trusted
        self.taken[trusted] = True

    def linked(self) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(self.origins >= 0)
        return rows, self.origins[rows]

    def free(self) -> tuple[Ints, Ints]:
        return np.flatnonzero(self.origins < 0), np.flatnonzero(~self.taken)

    def join(self, current: Sequence[Array], trusted: Sequence[Array]) -> Pairs:
        """Pair free rows that agree in all of these arrays. Position breaks ties."""
        size = min(len(self.origins), len(self.taken))
        in_place = (self.origins[:size] < 0) & ~self.taken[:size]
        for left, right in zip(current, trusted, strict=True):
            in_place &= left[:size] == right[:size]
        rows = np.flatnonzero(in_place)
        self.link(rows, rows)
        added, removed = self.free()
        left, right = common(
            combine(part[added] for part in current), combine(part[removed] for part in trusted)
        )
        self.link(added[left], removed[right])
        return self


# Bounded samples, chosen by hash so that the order of the rows changes nothing

CLASS_FLOOR = 100  # rows that a small class is topped up to, as long as that at most doubles the sample


def choose(row_hashes: Hashes, labels: Ints, size: int) -> Ints:
    """Positions of `size` labelled rows, and more from small classes, in the order of their hashes."""
    rows = np.flatnonzero(labels >= 0)
    labels = labels[rows]
    ranks = _ranks(combine([row_hashes[rows], labels]))
    if len(rows) > size:
        kept = _top_up(ranks, labels, size)
        rows, ranks = rows[kept], ranks[kept]
    return rows[np.argsort(ranks)]


def _ranks(hashes: Hashes) -> Hashes:
    # Each copy of a row has a draw of its own. Every draw depends on all the rows, so that the author
    # of a change cannot shape a row to land in the sample or out of it.
    hashes = distinct(hashes)
    return mix(hashes ^ seed(np.sort(hashes).tobytes()))


def _top_up(ranks: Hashes, labels: Ints, size: int) -> Ints:
    kept = ranks < np.partition(ranks, size)[size]
    counts = np.bincount(labels)
    floor = min(CLASS_FLOOR, max(2, size // int(np.count_nonzero(counts))))
    short = np.bincount(labels[kept], minlength=len(counts)) < np.minimum(counts, floor)
    rows = np.flatnonzero(short[labels])
    rows = rows[np.lexsort((ranks[rows], labels[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    kept[rows[places < floor]] = True
    return np.flatnonzero(kept)
