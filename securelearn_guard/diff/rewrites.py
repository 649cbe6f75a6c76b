"""Tell a rewrite of a column, which follows a rule, from edits of some of its cells.

No transformation is known by name. A rewrite is recognised by what it keeps: rows that shared a value
still share one, numbers keep their order, and texts keep their letters.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.arrow import matches, to_numpy
from securelearn_guard.diff.hashing import canonical, occurrences
from securelearn_guard.diff.shards import AlignedVersion
from securelearn_guard.diff.view import Alignment, View, concat_strings, kinds
from securelearn_guard.formats.table import Features

NEARLY_ALL = 0.9  # what counts as "throughout", leaving room for the edits that are being looked for
MIN_ROWS = 5  # fewer rows show no rule
STRAY = 8  # a row breaks a rule if it misses by this many times what most rows do
SAMPLE_ROWS = 2_000  # enough to measure a share to about 1%
PRECISION = 2.0**-23  # of float32: a smaller relative change comes from how a number is stored


class Vocabulary:
    """The distinct strings of both versions of a column. Each array ends with an entry for a missing cell."""

    def __init__(self, strings: pa.Array) -> None:
        self._strings = strings

    @cached_property
    def normalized(self) -> Floats:
        """A code that strings share if they differ only in case, accents, punctuation and spaces."""
        lowered = pc.utf8_lower(pc.utf8_normalize(self._strings, "NFKD"))
        letters = pc.replace_substring_regex(lowered, r"[^\pL\pN]+", "")
        return np.append(to_numpy(letters.dictionary_encode().indices), np.nan)

    @cached_property
    def lengths(self) -> Floats:
        return np.append(to_numpy(pc.utf8_length(self._strings)), np.nan)

    @cached_property
    def order(self) -> Floats:
        """Each string's place when they are sorted, with whole numbers in the order of their values."""
        places = np.argsort(to_numpy(pc.sort_indices(self._strings)))
        digits = np.where(matches(self._strings, r"\d+"), self.lengths[:-1], 0)
        return np.append(digits * len(places) + places, np.nan)

    @cached_property
    def decorations(self) -> list[Ints]:
        """How many capitals, and how many symbols, each string has."""
        counts = (pc.count_substring_regex(self._strings, it) for it in (r"\p{Lu}", r"[^\pL\pN\pM\pZ\s]"))
        return [np.append(to_numpy(each), np.int64(0)) for each in counts]


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """A column's cells as floats: numbers as they are, strings as codes, and NaN where one is missing."""

    values: Floats
    kind: str  # "number", "category" or "text"
    vocabulary: Vocabulary | None = None  # None for numbers, and for a category that is one-hot encoded

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows])

    def look_up(self, table: Array) -> Array:
        """Each row's entry in one of the vocabulary's arrays."""
        return table[np.nan_to_num(self.values, nan=-1).astype(np.intp)]

    @property
    def normalized(self) -> Floats:
        return self.look_up(self.vocabulary.normalized) if self.vocabulary else self.values

    @property
    def magnitudes(self) -> Floats:
        """What can be ranked: a number, or the length of a text."""
        is_text = self.vocabulary and self.kind == "text"
        return self.look_up(self.vocabulary.lengths) if self.vocabulary and is_text else self.values


@dataclass(frozen=True, eq=False)
class ColumnPair:
    """A current column, and the trusted one that it may have been made from."""

    names: tuple[str, ...]  # in the current version; several if it is one-hot encoded
    current: CodedColumn
    trusted: CodedColumn
    shared: bool  # both versions have it, rather than one having been dropped and the other added

    def take(self, rows: Ints, origins: Ints) -> Self:
        return replace(self, current=self.current.take(rows), trusted=self.trusted.take(origins))

    @property
    def numeric(self) -> bool:
        return self.current.kind == self.trusted.kind == "number"

    @property
    def comparable(self) -> bool:
        """Whether equal values mean equal cells."""
        vocabulary = self.current.vocabulary
        return self.numeric or (vocabulary is not None and vocabulary is self.trusted.vocabulary)

    @cached_property
    def changed(self) -> Mask:
        """Of rows that were paired by `take`, as in all the functions below."""
        return ~equal(self.current.values, self.trusted.values) | (not self.comparable)


def equal(first: Floats, second: Floats) -> Mask:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def sample_of(size: int) -> Ints:
    """Positions in a random order that is the same on every run."""
    return np.random.default_rng(0).choice(size, min(size, SAMPLE_ROWS), replace=False)


def ranks(values: Floats) -> Floats:
    """From 0 to 1. Equal values share their middle rank, and missing ones come last."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[groups] / len(values)


def depends(pair: ColumnPair) -> bool:
    """Whether the current values follow from the trusted ones."""
    return (share := unexplained(pair)) is not None and share < 0.5


def unexplained(pair: ColumnPair, labels: Ints | None = None) -> float | None:
    """0 if the current values follow from the trusted ones, about 1 if unrelated, None if nothing shows it.

    This is von Neumann's ratio, on ranks: how much neighbours differ when sorted by the trusted value, over
    how much they do after a shuffle. Given `labels`, the shuffle is within classes, so that what unrelated
    rows have in common by being of one class does not count.
    """
    rows = sample_of(len(pair.current.values))
    current, trusted = pair.current.take(rows), pair.trusted.take(rows)
    is_text = trusted.kind == "text" and pair.comparable
    if is_text and (share := 1 - float(equal(current.normalized, trusted.normalized).mean())) < 0.5:
        return share
    before, after = ranks(trusted.magnitudes), ranks(current.magnitudes)
    order = np.argsort(before, kind="stable")
    is_telling = (np.diff(before[order]) == 0) | (trusted.kind != "category")

    def roughness(values: Floats) -> float:
        steps = np.abs(np.diff(values[order]))[is_telling]
        return float((steps > 0 if current.kind == "category" else steps).sum())

    classes = np.zeros(len(rows), int) if labels is None else labels[rows]
    by_chance = roughness(after[rotated_within(classes)])
    if by_chance == 0 or np.ptp(before) == 0 or is_telling.sum() < MIN_ROWS:
        return None
    return roughness(after) / by_chance


def rotated_within(classes: Ints) -> Ints:
    """For each row, the one that is a third of the way further through its class."""
    order = np.argsort(classes, kind="stable")
    starts, ends = (np.searchsorted(classes[order], classes[order], side) for side in ("left", "right"))
    others = np.empty_like(order)
    others[order] = order[
        starts + (np.arange(len(order)) - starts + (ends - starts + 2) // 3) % (ends - starts)
    ]
    return others


@dataclass(frozen=True, eq=False)
class ValueMap:
    """What became of each trusted value: for every row, the commonest current value of the rows like it."""

    values: Floats
    votes: Ints  # how many rows have that current value and this row's trusted one
    sizes: Ints  # how many have this row's trusted one

    @classmethod
    def of(cls, before: Floats, after: Floats) -> Self:
        _, groups, sizes = np.unique(before, return_inverse=True, return_counts=True)
        if len(sizes) == len(before):
            return cls(after, sizes, sizes)
        values, codes = np.unique(after, return_inverse=True)
        moves, counts = np.unique(groups * len(values) + codes, return_counts=True)
        sources, targets = np.divmod(moves, len(values))
        best = np.lexsort((counts, sources))[np.cumsum(np.bincount(sources)) - 1]
        return cls(values[targets[best]][groups], counts[best][groups], sizes[groups])


@dataclass(frozen=True)
class ChangeExtent:
    """How much of the table changed, which decides what a change of one column can be taken for."""

    most_rows: bool  # differ from their origins in some column
    all_rows: bool  # nearly all do, in pairs that are beyond doubt: so values may be jittered or recomputed
    all_columns: bool  # as well, most columns do not follow from what they were


def find_edits(pair: ColumnPair, extent: ChangeExtent) -> Mask:
    """The paired rows whose cell is not what a rewrite of the column would have made of it."""
    changed, before = pair.changed, pair.trusted.values
    if not changed.any():
        return changed
    if pair.comparable and not pair.numeric:
        respelt = equal(pair.current.normalized, pair.trusted.normalized)
        if respelt.mean() > 0.5:
            return changed & ~(_normalized(pair, respelt) | _recoded(pair) | _filled(pair))
        if pair.trusted.kind == "text":  # as by stemming, which leaves some texts as they were
            return changed & (not (extent.all_rows or depends(pair)))
    # In a sparse column, most rewrites leave the zeros as they are.
    values, counts = np.unique(before[sample_of(len(before))], return_counts=True)
    is_telling = ~equal(before, values[[counts.argmax()]])
    told = np.count_nonzero(changed & is_telling)
    share = max(changed.mean(), told / (is_telling.sum() or 1) * (extent.most_rows or told >= MIN_ROWS))
    if share > 0.5 and depends(pair):
        return _off_the_map(pair, is_telling & extent.all_rows) & ~_filled(pair)
    if extent.all_columns:
        return np.zeros_like(changed)
    if share > NEARLY_ALL and extent.all_rows:
        images = ValueMap.of(before, pair.current.values)
        return (images.votes > NEARLY_ALL * images.sizes) & ~equal(pair.current.values, images.values)
    explained = _filled(pair) | _recoded(pair)
    return changed & ~(explained | _coarsened(pair) if pair.numeric else explained)


# Rewrites that leave most cells as they were


def _filled(pair: ColumnPair) -> Mask:
    """Missing cells, if all were imputed: with one value, or with values in the range of the others."""
    after, was_missing = pair.current.values, np.isnan(pair.trusted.values)
    if was_missing.all() or not was_missing.any() or np.isnan(after[was_missing]).mean() > 1 - NEARLY_ALL:
        return np.zeros_like(was_missing)
    others = after[~was_missing]
    is_usual = (np.fmin.reduce(others) <= after) & (after <= np.fmax.reduce(others))
    is_usual = is_usual if pair.current.kind == "number" else np.isin(after, others)
    return was_missing & (is_usual | (after == np.nanmedian(after[was_missing])))


def _recoded(pair: ColumnPair) -> Mask:
    """Values that were replaced wherever they stood, and rare categories that were lumped together."""
    before, after, changed = pair.trusted.values, pair.current.values, pair.changed
    images = ValueMap.of(before, after)
    follows = changed & equal(after, images.values) & (images.votes > NEARLY_ALL * images.sizes)
    recoded = follows & (images.sizes >= MIN_ROWS)
    if pair.trusted.kind == "category" and follows.sum() >= MIN_ROWS:
        return recoded | (follows & ~np.isin(after, after[changed & ~follows]))
    return recoded


def _normalized(pair: ColumnPair, respelt: Mask) -> Mask:
    """Strings with the same letters, unless they gained capitals or symbols that most others did not."""
    assert pair.current.vocabulary
    normalized = respelt & pair.changed
    for counts in pair.current.vocabulary.decorations:
        gained = pair.current.look_up(counts) > pair.trusted.look_up(counts)
        normalized &= ~gained | (gained.mean() > 0.5)
    if pair.trusted.kind == "category":
        images = ValueMap.of(pair.trusted.values, pair.current.values)
        normalized &= equal(pair.current.values, images.values) & (2 * images.votes > images.sizes)
    return normalized & (normalized.sum() >= MIN_ROWS)


def _coarsened(pair: ColumnPair) -> Mask:
    """Numbers that lost precision, or were merged with their neighbours, as by clipping or rounding."""
    before, after, changed = pair.trusted.values, pair.current.values, pair.changed
    with np.errstate(invalid="ignore"):
        restored = np.abs(after - before) <= PRECISION * np.abs(before)
    kept = np.sort(before[~changed & ~np.isnan(before)])
    low, high = np.minimum(before, after), np.maximum(before, after)
    # No value that stayed lies between the old value and the new, or is the old one.
    is_adjacent = np.searchsorted(kept, high, "left") <= np.searchsorted(kept, low, "right")
    is_within = (np.fmin.reduce(before) <= after) & (after <= np.fmax.reduce(before))
    merged = changed & is_adjacent & is_within & ~np.isnan(before) & ~np.isin(before, kept)
    _, groups, counts = np.unique(after, return_inverse=True, return_counts=True)
    merged &= counts[groups] > 1
    return restored | (merged & (merged.sum() > 1))


# Rewrites of most cells


def _off_the_map(pair: ColumnPair, is_telling: Mask) -> Mask:
    """Rows that disagree with those that had the same value, or with those that had the nearest ones.

    The rows `is_telling` show how much noise the rewrite adds. With none of them, it must add none.
    """
    before, after = pair.trusted.values, pair.current.values
    is_known = np.isfinite(before) & np.isfinite(after)
    rows = np.flatnonzero(is_known)
    edited = np.zeros(len(before), bool)
    if pair.numeric and len(rows) > 1:
        rows = rows[np.argsort(before[rows])]
        old, new = before[rows], after[rows]
        sign = 1 if np.median(new[len(rows) // 2 :]) >= np.median(new[: len(rows) // 2]) else -1
        steps, is_tied = sign * np.diff(new), np.diff(old) == 0
        edited[rows] = _torn_away(old, new)
        if (steps >= 0).all() and not steps[is_tied].any() and equal(before, after)[~is_known].all():
            return edited
        if is_tied.any():  # or the order of the file would decide who is a neighbour
            rows = np.random.default_rng(0).permutation(rows)
            rows = rows[np.argsort(before[rows], kind="stable")]
        new = sign * after[rows]
        edited[rows] |= _out_of_line(new, is_telling[rows]) & _out_of_line(ranks(new), is_telling[rows])
        # A logarithm has no value below zero, but that is the end of the range and not a row here or there.
        edited |= ~np.isfinite(after) & (before > old[0]) & (before < old[-1]) & ~_recoded(pair)
    images = ValueMap.of(before, after)
    is_agreed = 2 * images.votes > images.sizes
    if (
        pair.numeric
        and is_telling.any()
        and 2 * np.count_nonzero(images.votes > 1) <= np.count_nonzero(images.sizes > 1)
    ):
        return edited  # equal values were jittered apart
    disagrees = is_agreed & ~equal(after, images.values)
    return np.where(is_agreed & (images.sizes >= MIN_ROWS), disagrees, edited | disagrees)


def _out_of_line(values: Floats, is_telling: Mask) -> Mask:
    """Of values that should rise: those that are not between the medians before and after them.

    That is a Hampel filter, with the typical step between neighbours as its scale.
    """
    steps = np.abs(np.diff(values))[is_telling[1:]]
    slack = STRAY * float(np.median(steps)) if len(steps) >= MIN_ROWS else 0
    strays = np.zeros(len(values), bool)
    for _ in range(2):  # the second time without the strays, as a few together mislead their neighbours
        ends = np.full(MIN_ROWS, np.inf)
        windows = sliding_window_view(np.concatenate([-ends, values[~strays], ends]), MIN_ROWS)
        medians = np.sort(windows)[:, MIN_ROWS // 2]
        passed = np.cumsum(~strays)
        below, above = medians[passed - ~strays], medians[passed + MIN_ROWS]
        strays = (values < np.minimum(below, above) - slack) | (values > np.maximum(below, above) + slack)
    return strays


def _torn_away(before: Floats, after: Floats) -> Mask:
    """The few rows beyond a gap that is far wider than the other values' range, and that was not there."""
    torn = np.zeros(len(after), bool)
    ordered, few = np.sort(after), int((1 - NEARLY_ALL) * len(after))
    for sign in (1, -1):
        values = sign * ordered[::sign]
        spans = values[len(values) - few - 1 : -1] - values[few]
        gaps = np.diff(values[len(values) - few - 1 :])
        for place in np.flatnonzero((gaps > STRAY * spans) & (spans > 0))[:1]:
            is_beyond = sign * after > values[len(values) - few - 1 + place]
            beyond, others = before[is_beyond], before[~is_beyond]
            gap = np.maximum(beyond - others.max(), others.min() - beyond).min()
            torn |= is_beyond & (gap < np.ptp(others))
    return torn


def with_imputed(current: Floats, trusted: Floats) -> Floats:
    """`trusted`, with missing cells set to the value that gained most rows, if `current` has none."""
    is_missing = np.isnan(trusted)
    if not is_missing.any() or np.isnan(current).any():
        return trusted
    (values, counts), ordered = np.unique(current, return_counts=True), np.sort(trusted)
    gains = counts - occurrences(ordered, values) * len(current) / len(trusted)
    return np.where(is_missing, values[gains.argmax()], trusted)


def translate(pair: ColumnPair, rows: Ints, origins: Ints) -> Floats:
    """Every trusted row's value as the rewrite would have made it, going by these pairs of rows."""
    before, after = pair.trusted.values, pair.current.values
    seen, firsts = np.unique(before[origins], return_index=True)
    images = ValueMap.of(before[origins], after[rows]).values[firsts]
    guesses = before if pair.comparable else np.full(len(before), np.nan)
    is_known = np.isfinite(seen) & np.isfinite(images)
    if pair.trusted.kind == "number" and is_known.any():
        near = np.interp(before, seen[is_known], images[is_known])
        # Past the ends, a rewrite that keeps values apart goes on, and one that clips them does not.
        for end, inner in ((0, 1), (-1, -2)) if pair.numeric and is_known.sum() > 1 else ():
            (x, y), (u, v) = ((seen[is_known][at], images[is_known][at]) for at in (end, inner))
            near = np.where((before - x) * (x - u) > 0, y + (before - x) * (y - v) / (x - u), near)
        is_kept = pair.numeric and equal(seen, images).mean() > 0.5
        # A value that no pair shows most likely became one that no paired row has, if one lies in its place.
        spare, places = _nearest(np.delete(after, rows), near), np.searchsorted(seen[is_known], before)
        below, above = (images[is_known].take(at, mode="clip") for at in (places - 1, places))
        near = np.where((spare - below) * (above - spare) > 0, spare, _nearest(after, near))
        guesses = np.where(is_kept & np.isin(before, after), before, near)
    places = np.searchsorted(seen, before).clip(max=len(seen) - 1)
    return np.where(equal(seen[places], before), images[places], guesses)


def _nearest(options: Floats, values: Floats) -> Floats:
    options = np.append(np.unique(options[np.isfinite(options)]), np.float64(np.nan))
    places = np.searchsorted(options[:-2] / 2 + options[1:-1] / 2, values)
    return np.where(np.isnan(values), np.nan, options[places])


# Loading the columns of two versions, each current one with the trusted one that it may come from

MAX_COLUMNS = 2_000  # of a wider table, this many are studied, evenly spread
MAX_CELLS = 32_000_000  # held at a time for each version
MAX_PROBES = 64  # columns by which a guess at the pairs is made and tested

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


def _spread[Item](items: Sequence[Item], size: int) -> list[Item]:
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
