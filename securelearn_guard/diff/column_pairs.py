"""Load the columns of two versions side by side, each current one with the trusted one it may come from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.arrow import matches
from securelearn_guard.diff.columns import Alignment, kinds
from securelearn_guard.diff.hashing import canonical
from securelearn_guard.diff.rewrites import CodedColumn, ColumnPair, Vocabulary
from securelearn_guard.diff.shards import AlignedVersion
from securelearn_guard.diff.view import View, concat_strings
from securelearn_guard.formats.table import Features

MAX_COLUMNS = 2_000  # of a wider table, this many are studied, evenly spread
MAX_CELLS = 32_000_000  # held at a time for each version
MAX_PROBES = 64  # columns by which a guess at the pairs is made and tested

Item = TypeVar("Item")
Lineage = tuple[tuple[str, ...], str]  # current columns, and the trusted one that they may come from


def find_lineages(alignment: Alignment) -> list[Lineage]:
    """Shared columns come from themselves, and added ones from a lost one, by their names or their order.

    `log_income` may be `income`, and `town_Ayr` and `town_Bath` may be `town`. The rows must bear that out.
    """
    shared: list[Lineage] = [
        ((name,), alignment.trusted.renamed.get(name, name)) for name in alignment.current.names
    ]
    if not alignment.replaces_columns or max(len(alignment.lost), len(alignment.gained)) > MAX_COLUMNS:
        return shared
    longest_first = "|".join(map(re.escape, sorted(alignment.lost, key=len, reverse=True)))
    mention = re.compile(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])")
    derived: defaultdict[str, list[str]] = defaultdict(list)
    for name in alignment.gained:
        derived[found[0] if (found := mention.search(name)) else ""].append(name)
    unnamed, unused = derived.pop("", []), [name for name in alignment.lost if name not in derived]
    if len(unnamed) == len(unused):
        derived.update((source, [name]) for source, name in zip(unused, unnamed, strict=True))
    return [*shared, *((tuple(sorted(names)), source) for source, names in derived.items())]


@dataclass(frozen=True, eq=False)
class RowSubset:
    """Some rows of a version, in all of its own columns."""

    version: AlignedVersion
    columns: View
    rows: Ints

    def load(self, names: set[str]) -> _Cells:
        view = self.columns.only(names)
        return _Cells(replace(self.version, views=[view] * len(self.version.files)).rows(self.rows).features)


class ColumnPairs:
    """The pairs of columns, which are read a block at a time if they are too many to hold."""

    def __init__(self, alignment: Alignment, current: RowSubset, trusted: RowSubset) -> None:
        self._current, self._trusted, self._shared = current, trusted, set(alignment.current.names)
        lineages = find_lineages(alignment)
        self._lineages = _spread(lineages, MAX_COLUMNS)
        self.complete = len(lineages) <= MAX_COLUMNS
        self._block = max(2, MAX_CELLS // max(len(current.rows), len(trusted.rows)))

    def __iter__(self) -> Iterator[ColumnPair]:
        if len(self._lineages) <= self._block:
            yield from self._all
            return
        for start in range(0, len(self._lineages), self._block):
            yield from self._load(self._lineages[start : start + self._block])

    @cached_property
    def probes(self) -> list[ColumnPair]:
        if len(self._lineages) <= self._block:
            return _spread(self._all, MAX_PROBES)
        return self._load(_spread(self._lineages, min(MAX_PROBES, self._block)))

    @cached_property
    def _all(self) -> list[ColumnPair]:
        return self._load(self._lineages)

    def _load(self, lineages: Sequence[Lineage]) -> list[ColumnPair]:
        if not lineages:
            return []
        current = self._current.load({name for names, _ in lineages for name in names})
        trusted = self._trusted.load({source for _, source in lineages})
        pairs = (_pair(current, trusted, *lineage, lineage[0][0] in self._shared) for lineage in lineages)
        return [pair for pair in pairs if pair]


def own_columns(selection: RowSubset, rows: Ints) -> list[CodedColumn]:
    """Some of the columns of a few of the selected rows, whatever the other version has."""
    names = _spread(selection.columns.names, MAX_COLUMNS // 4)
    cells = replace(selection, rows=selection.rows[rows]).load(set(names))
    return [cells.column(name) for name in names]


def _spread(items: Sequence[Item], size: int) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(size, len(items))).round().astype(int)
    return [items[place] for place in places.tolist()]


class _Cells:
    """A version's features, by the name of the column."""

    def __init__(self, features: Features) -> None:
        self.strings, self.kinds = features.strings, kinds(features)
        self._numbers = dict(
            zip(features.number_names, np.asfortranarray(np.asarray(features.numbers)).T, strict=True)
        )

    def column(self, name: str) -> CodedColumn:
        if name in self._numbers:
            return CodedColumn(canonical(self._numbers[name]), "number")
        strings = self.strings[name]
        return CodedColumn(_as_floats(strings.codes), self.kinds[name], Vocabulary(strings.values))

    def one_hot(self, names: Sequence[str]) -> CodedColumn | None:
        """The category that these columns encode; None unless each holds only 0 and 1, or false and true."""
        codes, is_binary = np.zeros(1), []
        for position, name in enumerate(names, 1):
            values = self.column(name).values
            if name in self.strings:
                strings = self.strings[name]
                is_on, is_off = (matches(strings.values, it) for it in ("(?i)true|1", "(?i)false|0"))
                values = np.append(np.where(is_on | is_off, is_on, np.nan), np.nan)[strings.codes]
            codes = codes + position * values
            is_binary.append(np.isin(values, (0, 1)).mean())
        return CodedColumn(codes, "category") if min(is_binary) > 0.5 else None


def _pair(
    current: _Cells, trusted: _Cells, names: tuple[str, ...], source: str, shared: bool
) -> ColumnPair | None:
    name = names[0]
    after, before = current.one_hot(names) if names[1:] else current.column(name), trusted.column(source)
    if after is None or (not shared and any(np.isnan(each.values).all() for each in (after, before))):
        return None
    if after.vocabulary and before.vocabulary:
        both = concat_strings([current.strings[name], trusted.strings[source]])
        vocabulary, codes = Vocabulary(both.values), np.split(_as_floats(both.codes), [len(after.values)])
        after, before = (
            CodedColumn(codes[0], after.kind, vocabulary),
            CodedColumn(codes[1], before.kind, vocabulary),
        )
    return ColumnPair(names, after, before, shared)


def _as_floats(codes: Ints) -> Floats:
    return np.where(codes < 0, np.nan, codes)
