"""The classes of both versions: spellings of one class, and a class that was renamed, are one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Ints, count_codes
from securelearn_guard.formats.table import normalize_label


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]  # sorted; each as the current version most often spells it
    codes: Mapping[str, int]  # by folded label
    renames: Mapping[str, str]  # trusted name -> current name

    def encode(self, spellings: list[str]) -> Ints:
        """The class of each spelling, and then -1, which is where the code of a gap points."""
        return np.array([*(self.codes.get(normalize_label(each), -1) for each in spellings), -1], np.int32)


def find_classes(
    current: Counter[str], trusted: Counter[str], renames: Mapping[str, str] | None = None
) -> Classes:
    renames = renames or {}
    names: dict[str, str] = {}
    for counts in (current, trusted):
        for spelling in sorted(counts, key=lambda each: (-counts[each], each)):
            names.setdefault(normalize_label(spelling), spelling)
    ordered = tuple(sorted(set(names.values()) - set(renames)))
    positions = {name: position for position, name in enumerate(ordered)}
    return Classes(ordered, {key: positions[renames.get(name, name)] for key, name in names.items()}, renames)


def find_renames(names: tuple[str, ...], labels: Ints, trusted: Ints, origins: Ints) -> dict[str, str]:
    """A name that is gone and one that is new, each holding most of the other's rows.

    A name that both versions use is never part of a rename, so two classes cannot be swapped this way.
    """
    now, before = (count_codes(each, len(names)) > 0 for each in (labels, trusted))
    gone, new = before & ~now, now & ~before
    if not gone.any() or not new.any():
        return {}
    sources, targets = trusted[origins[origins >= 0]], labels[origins >= 0]
    left, arrived = (count_codes(each, len(names)) for each in (sources, targets))
    return {
        names[old]: names[label]
        for (old, label), count in count_moves(sources, targets).items()
        if gone[old] and new[label] and 2 * count > max(left[old], arrived[label])
    }


def count_moves(old: Ints, new: Ints) -> dict[tuple[int, int], int]:
    """How many rows went from each class to each other one, most first."""
    moved = (old != new) & (old >= 0) & (new >= 0)
    moves, counts = np.unique(old[moved].astype(np.int64) << 32 | new[moved], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return {divmod(int(moves[each]), 1 << 32): int(counts[each]) for each in order}
