"""A set of tags as one label, such as `cat|dog`, and many such labels as a matrix."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from securelearn_guard.arrays import Ints, Mask, spans
from securelearn_guard.formats.table import normalize_label

NO_TAGS = "[]"  # the empty set, which is a label

normalize_tag = lru_cache(2**16)(normalize_label)


def join_tags(tags: Iterable[str]) -> str:
    """The label of a set, which is the same in whatever order its tags come."""
    distinct = {normalize_tag(tag): tag.strip() for tag in tags}
    return "|".join(re.sub(r"([\\|])", r"\\\1", distinct[key]) for key in sorted(distinct) if key) or NO_TAGS


def split_tags(label: str) -> list[str]:
    """The reverse of `join_tags`."""
    if "\\" not in label:
        return [] if label == NO_TAGS else label.split("|")
    return [re.sub(r"(?s)\\(.)", r"\1", tag) for tag in re.findall(r"(?s)(?:\\.|[^|])+", label)]


def tag_changes(label: str, other: str) -> tuple[list[str], list[str]]:
    """The tags that only the first set has, and those that only the second has."""
    first, second = ({normalize_tag(tag): tag for tag in split_tags(it)} for it in (label, other))
    return [first[key] for key in first if key not in second], [
        second[key] for key in second if key not in first
    ]


@dataclass(frozen=True, eq=False)
class TagSets:
    """The tags of each of some labels, in compressed sparse rows. One more, empty, stands for no label."""

    names: tuple[str, ...]  # sorted
    tags: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        sets = [*map(split_tags, labels), []]
        spellings = {normalize_tag(tag): tag for tags in sets for tag in tags}
        positions = {key: position for position, key in enumerate(sorted(spellings))}
        tags = np.array([positions[normalize_tag(tag)] for tags in sets for tag in tags], np.intp)
        sizes = np.array(list(map(len, sets)))
        return cls(tuple(map(spellings.__getitem__, positions)), tags, sizes.cumsum() - sizes, sizes)

    def counts(self, rows: Ints) -> Ints:
        """How many rows have each tag, from how many have each label."""
        return np.bincount(self.tags, np.repeat(rows, self.sizes[:-1]), len(self.names)).astype(int)

    def matrix(self, labels: Ints, tags: Ints) -> Mask:
        """Rows x these tags."""
        columns, sizes = np.full(len(self.names), -1), self.sizes[labels]
        columns[tags] = np.arange(len(tags))
        places = spans(self.starts[labels], sizes)
        rows, found = np.repeat(np.arange(len(labels)), sizes), columns[self.tags[places]]
        held = np.zeros((len(labels), len(tags)), bool)
        held[rows[found >= 0], found[found >= 0]] = True
        return held
