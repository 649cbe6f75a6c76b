"""Pair current rows with trusted rows, one to one, as multisets."""

from collections.abc import Sequence

import numpy as np

from securelearn_guard.arrays import Array, Hashes, Ints
from securelearn_guard.diff.hashing import ODD, combine, mix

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
    ours, theirs = ((mix(each.copy()) % np.uint64(parts)).astype(np.uint16) for each in (left, right))
    found = []
    for part in range(parts):
        rows, others = np.flatnonzero(ours == part), np.flatnonzero(theirs == part)
        if len(rows) and len(others):
            first, second = _common(left[rows], right[others])
            found.append(np.array([rows[first], others[second]], np.int32))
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

    def join(self, current: Sequence[Array], trusted: Sequence[Array]) -> "Pairs":
        """Pair free rows that agree in all of these arrays. Position breaks ties."""
        size = min(len(self.origins), len(self.taken))
        in_place = (self.origins[:size] < 0) & ~self.taken[:size]
        for ours, theirs in zip(current, trusted, strict=True):
            in_place &= ours[:size] == theirs[:size]
        rows = np.flatnonzero(in_place)
        self.link(rows, rows)
        added, removed = self.free()
        left, right = common(
            combine(part[added] for part in current), combine(part[removed] for part in trusted)
        )
        self.link(added[left], removed[right])
        return self
