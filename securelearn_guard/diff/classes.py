"""The classes of both versions: spellings of one class, and a class that was renamed, are one."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, Mask, count_codes
from securelearn_guard.formats.table import normalize_label

MIN_RENAMED = 2 / 3  # of a class's rows must take the new name: twice as many as are left to be reviewed

# What may stand around a name: first only what ends or quotes a sentence, so that "C++." can be "C++" though
# there is a "C". A comparison, and the sign or point of a number, are part of the name.
_AROUND = (r"""[.,;:!?'"`*_()\[\]{}\u2018-\u201f\u3002\s]""", r"(?:[^\w<>=\u2264\u2265]|_)")
_TRIMS = [re.compile(rf"^(?:(?![-\u2212.]\d){each})+|{each}+$|(?<!\d) | (?!\d)") for each in _AROUND]


@dataclass(frozen=True)
class Classes:
    """The classes of a comparison, and the class of each label in either version."""

    names: tuple[str, ...]  # sorted; each as the current version most often spells it
    current: Mapping[str, int]  # normalized label -> position in `names`
    trusted: Mapping[str, int]
    renames: Mapping[str, str]  # trusted name -> current name
    respellings: Mapping[str, str]  # a new spelling -> the trusted name that it is taken for
    rewrite: str = ""  # as `Schema.label_rewrite`


def encode_labels(codes: Mapping[str, int], spellings: Sequence[str]) -> Ints:
    """The class of each spelling, and then -1, which is where the code of a missing label points."""
    found = np.array([*map(codes.get, spellings, repeat(-1)), -1], np.int32)
    for at in np.flatnonzero(found[:-1] < 0).tolist():  # numbers, which may be as many as the rows, skip this
        found[at] = codes.get(normalize_label(spellings[at]), -1)
    return found


def find_classes(
    current: Counter[str], trusted: Counter[str], renames: Mapping[str, str] | None = None
) -> Classes:
    """From the number of rows with each spelling. `renames` is in the names that are given without it."""
    renames, spelt, trusted_spelt = renames or {}, _commonest(current), _commonest(trusted)
    aliases = _respellings([key for key in spelt if key not in trusted_spelt], trusted_spelt)
    names: dict[str, str] = {}
    for key, spelling in (*spelt.items(), *trusted_spelt.items()):
        names.setdefault(aliases.get(key, key), spelling)
    now = {key: names[aliases.get(key, key)] for key in spelt}
    taken = set(renames.values())

    def successor(name: str) -> str:
        return renames.get(name, f"{name} (before renumbering)" if name in taken else name)

    before = {key: successor(names[key]) for key in trusted_spelt}
    ordered = tuple(sorted({*now.values(), *before.values()}))
    positions = {name: position for position, name in enumerate(ordered)}
    codes, trusted_codes = ({key: positions[name] for key, name in each.items()} for each in (now, before))
    respellings = {spelt[key]: trusted_spelt[meant] for key, meant in aliases.items()}
    return Classes(ordered, codes, trusted_codes, renames, respellings)


def _commonest(counts: Counter[str]) -> dict[str, str]:
    """Normalized label -> its commonest spelling, commonest first."""
    spellings: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda each: (-counts[each], each)):
        spellings.setdefault(normalize_label(spelling), spelling)
    return spellings


def _respellings(new: Sequence[str], trusted: Collection[str]) -> dict[str, str]:
    """New names that equal exactly one trusted name, but for spaces and the punctuation around them."""
    aliases: dict[str, str] = {}
    for trim in _TRIMS if new else ():
        meanings = defaultdict(list)
        for key in trusted:
            meanings[trim.sub("", key)].append(key)
        cores = {key: core for key in new if key not in aliases and (core := trim.sub("", key))}
        claims = Counter(cores.values())
        for key, core in cores.items():
            # "A+" and "A-" cannot both be "A".
            if len(meanings[core]) == 1 and (claims[core] == 1 or trim is _TRIMS[0]):
                aliases[key] = meanings[core][0]
    return aliases


def find_renames(
    names: Sequence[str], labels: Ints, trusted_labels: Ints, origins: Ints, trusted_hashes: Hashes
) -> dict[str, str]:
    """Trusted name -> current name, for the classes whose rows went one to one to another name.

    The old name must be gone and the other new, unless numbers were renumbered in their order. So a swap is
    never a rename. Nor is a merge or a shuffle, in which two classes go mostly to one, nor a split.
    """
    now, before = (count_codes(each, len(names)) > 0 for each in (labels, trusted_labels))
    if not (before & ~now).any():
        return {}
    rows = np.flatnonzero((origins >= 0) & (labels >= 0) & (trusted_labels[origins] >= 0))
    sources, targets = trusted_labels[origins[rows]], labels[rows]
    # Among equal rows with different labels, there is no telling which row became which.
    is_clear = _has_one_label(trusted_hashes[origins[rows]], sources)
    is_clear |= ~np.isin(sources, sources[is_clear])
    moves = _count_pairs(sources[is_clear], targets[is_clear])
    sizes = count_codes(sources[is_clear], len(names))
    successors = dict(reversed(moves.keys()))
    predecessors = {new: old for old, new in reversed(moves)}
    claims = Counter(successors.values())
    split = {old for new, old in predecessors.items() if not before[new] and not claims[new]}
    one_to_one = {
        old: new
        for old, new in successors.items()
        if claims[new] == 1 and old not in split and moves[old, new] > MIN_RENAMED * sizes[old]
    }
    if one_to_one != successors or not keeps_order(
        {names[old]: names[new] for old, new in successors.items()}
    ):
        one_to_one = {old: new for old, new in one_to_one.items() if not now[old] and not before[new]}
    return {names[old]: names[new] for old, new in sorted(one_to_one.items()) if old != new}


def keeps_order(renames: Mapping[str, str]) -> bool:
    """Whether all the names are whole numbers, and the new ones are in the order of the old."""
    plain = [(normalize_label(old), normalize_label(new)) for old, new in renames.items()]
    if not plain or not all(re.fullmatch(r"[-+]?[0-9]{1,18}", name) for each in plain for name in each):
        return False
    numbers = sorted((int(old), int(new)) for old, new in plain)
    return all(first[1] < second[1] for first, second in pairwise(numbers))


def _has_one_label(hashes: Hashes, labels: Ints) -> Mask:
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return np.bincount(groups, labels != labels[firsts][groups])[groups] == 0


def count_moves(old: Ints, new: Ints) -> dict[tuple[int, int], int]:
    """How many rows went from each class to each other one, most first."""
    moved = (old != new) & (old >= 0) & (new >= 0)
    return _count_pairs(old[moved], new[moved])


def _count_pairs(old: Ints, new: Ints) -> dict[tuple[int, int], int]:
    moves, counts = np.unique(old.astype(np.int64) << 32 | new, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return {divmod(int(moves[each]), 1 << 32): int(counts[each]) for each in order}
