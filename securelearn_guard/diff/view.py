"""The columns in which two versions are compared, and the rows of a table in those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Floats, Hashes, Ints, count_codes
from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.diff.hashing import ODD, Pairs, canonical, common, fingerprint, hash_string_column
from securelearn_guard.formats.table import DictColumn, Features, SparseRows, Table


@dataclass(frozen=True)
class View:
    """A choice of feature columns. Calling it gives a table's rows in those columns."""

    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    image_shape: tuple[int, ...] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # a name here -> its name in the table
    embedding_names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, table: Table) -> Self:
        """All of a table's features, in the order of their names. Pixels keep their own order."""
        features = table.features
        numbers = features.number_names if features.image_shape else tuple(sorted(features.number_names))
        return cls(
            numbers,
            tuple(sorted(features.categories)),
            tuple(sorted(features.texts)),
            features.image_shape,
            embedding_names=features.embedding_names,
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categories + self.texts

    def only(self, names: set[str]) -> Self:
        return replace(
            self,
            numbers=tuple(name for name in self.numbers if name in names),
            categories=tuple(name for name in self.categories if name in names),
            texts=tuple(name for name in self.texts if name in names),
            image_shape=self.image_shape if names.issuperset(self.numbers) else None,
            embedding_names=self.embedding_names & names,
        )

    def __call__(self, features: Features, rows: Ints | slice = slice(None)) -> Features:
        def strings(columns: Mapping[str, DictColumn], names: Sequence[str]) -> dict[str, DictColumn]:
            return {name: columns[self.renamed.get(name, name)].take(rows) for name in names}

        return Features(
            self._numbers(features, rows),
            self.numbers,
            strings(features.categories, self.categories),
            strings(features.texts, self.texts),
            self.image_shape,
            self.embedding_names,
            features.image_files_of(rows) if self.image_shape else None,
        )

    def _numbers(self, features: Features, rows: Ints | slice) -> Array:
        numbers = features.numbers
        if not self.renamed and self.numbers == features.number_names:
            return numbers[rows]
        positions = {name: position for position, name in enumerate(features.number_names)}
        columns = [positions[self.renamed.get(name, name)] for name in self.numbers]
        # A choice of a sparse matrix's rows is dense, so it is narrowed first.
        is_narrowed = isinstance(numbers, SparseRows) and len(columns) < len(positions)
        return numbers[:, columns][rows] if is_narrowed else numbers[rows][:, columns]


def is_array(table: Table) -> bool:
    """Whether the numbers are the cells of one array, and not columns with names of their own."""
    names = table.features.number_names
    return bool(names) and names[0] not in table.reading.columns


def compact(features: Features) -> Features:
    """Drop the strings that these rows do not use, so that they do not keep a whole shard's in memory."""
    return replace(
        features,
        categories={name: used(strings) for name, strings in features.categories.items()},
        texts={name: used(strings) for name, strings in features.texts.items()},
    )


def used(strings: DictColumn) -> DictColumn:
    kept = np.flatnonzero(count_codes(strings.codes, len(strings.values)))
    codes = np.full(len(strings.values) + 1, -1, np.int32)
    codes[kept] = np.arange(len(kept))
    return DictColumn(codes[strings.codes], strings.values.take(from_numpy(kept)))


def decode(strings: DictColumn) -> list[str | None]:
    strings = used(strings)
    values = [*strings.values.to_pylist(), None]
    return [values[code] for code in strings.codes.tolist()]


def stack(parts: Sequence[Features]) -> Features:
    """The rows of several shards, in one view, as one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    files = [part.image_files for part in parts]
    return replace(
        first,
        numbers=np.concatenate([part.numbers for part in parts]),
        image_files=None if any(it is None for it in files) else np.concatenate([it[:] for it in files]),
        categories={name: concat_strings([p.categories[name] for p in parts]) for name in first.categories},
        texts={name: concat_strings([part.texts[name] for part in parts]) for name in first.texts},
    )


def concat_strings(parts: Sequence[DictColumn]) -> DictColumn:
    merged = pa.concat_arrays([part.values for part in parts]).dictionary_encode()
    positions = to_numpy(merged.indices)
    tables = np.split(positions, np.cumsum([len(part.values) for part in parts[:-1]]))
    codes = [np.concatenate([table, [-1]])[part.codes] for table, part in zip(tables, parts, strict=True)]
    return DictColumn(np.concatenate(codes), merged.dictionary)


# Aligning the columns of two versions: which are shared, renamed, lost or gained

QUANTILES = np.linspace(0.02, 0.98, 25)
ALIKE = 0.3  # the most that the profiles of one column differ by, once rows were added or removed
MAX_CANDIDATES = 4  # how many of the columns with the nearest profiles are compared value by value


@np.errstate(all="ignore")  # cells may be as large as a float can be
def find_renamed(
    current: Features, trusted: Features, new: Sequence[str], old: Sequence[str]
) -> dict[str, str]:
    """New name -> old name. Of columns that are equally alike, the next in order is taken."""
    if not new or not old:
        return {}
    kind_of, trusted_kind_of = kinds(current), kinds(trusted)
    profiles, old_kinds = (
        np.array([_profile(trusted, name) for name in old]),
        np.array([trusted_kind_of[name] for name in old]),
    )
    scales = np.abs(profiles - np.median(profiles, axis=1, keepdims=True)).sum(axis=1) + 1e-12
    candidates = []
    for position, name in enumerate(new):
        distances = np.abs(profiles - _profile(current, name)).sum(axis=1) / scales
        distances[old_kinds != kind_of[name]] = np.inf
        nearest = {
            *np.argsort(distances, kind="stable")[:MAX_CANDIDATES].tolist(),
            min(position, len(old) - 1),
        }
        for other in (each for each in nearest if distances[each] <= ALIKE):
            overlap = len(common(cells(current, name), cells(trusted, old[other]))[0])
            if overlap or kind_of[name] != "category":
                candidates.append((-overlap, distances[other], abs(other - position), name, old[other]))
    renamed: dict[str, str] = {}
    taken = set()
    for *_, name, rival_name in sorted(candidates):
        if name not in renamed and rival_name not in taken:
            renamed[name] = rival_name
            taken.add(rival_name)
    return renamed


def kinds(features: Features) -> dict[str, str]:
    groups = {"number": features.number_names, "category": features.categories, "text": features.texts}
    return {name: kind for kind, names in groups.items() for name in names}


def cells(features: Features, name: str) -> Hashes:
    if name in features.strings:
        return hash_string_column(features.strings[name], ODD)
    return canonical(features.numbers[:, features.number_names.index(name)]).view(np.uint64)


def _profile(features: Features, name: str) -> Floats:
    """The quantiles and mean of numbers; for words, the share of the rows in each of some hash buckets."""
    if name in features.texts:
        return np.zeros(len(QUANTILES) + 1)
    if name in features.categories:
        buckets = (cells(features, name) % np.uint64(len(QUANTILES) + 1)).astype(np.intp)
        return np.bincount(buckets, minlength=len(QUANTILES) + 1) / len(features)
    column = np.nan_to_num(cells(features, name).view(np.float64), posinf=0, neginf=0)
    return np.append(np.quantile(column, QUANTILES), column.mean())


MAX_REORDERED = 200  # in a wider array of the same width, no one moves columns about


@dataclass(frozen=True)
class Alignment:
    """The feature columns that two versions share, and those that only one has."""

    current: View
    trusted: View  # the same columns under the same names
    lost: tuple[str, ...] = ()  # trusted features that are gone, emptied or of another kind
    gained: tuple[str, ...] = ()

    @property
    def replaces_columns(self) -> bool:
        """Whether the gained columns may be the lost ones in another form."""
        return bool(self.lost and self.gained)

    def matches(self, current: Table, trusted: Table) -> int:
        after, before = self.current(current.features), self.trusted(trusted.features)
        return len(Pairs(len(current), len(trusted)).join([fingerprint(after)], [fingerprint(before)]))


def align(current: Table, trusted: Table) -> Alignment:
    """Line columns up by name or, if they were renamed, by their values."""
    if is_array(current) or is_array(trusted):
        return _align_arrays(current, trusted)
    plain = _share(current, trusted)
    names, trusted_names = current.reading.columns, trusted.reading.columns
    gained, lost = set(plain.gained) - set(trusted_names), set(plain.lost) - set(names)
    new, old = [name for name in names if name in gained], [name for name in trusted_names if name in lost]
    guesses = [find_renamed(current.features, trusted.features, new, old)]
    if len(new) == len(old):
        guesses.insert(0, dict(zip(new, old, strict=True)))
    kept = {name: name for name in plain.current.names}
    options = [_share(current, trusted, kept | guess) for guess in guesses if guess]
    if not options:
        return plain
    scores = [_worth(option, current, trusted) for option in options]
    if max(scores) == 0 and not guesses[-1]:
        return plain
    best = options[int(np.argmax(scores))] if max(scores) else options[-1]
    # Unrelated columns can be distributed alike, but then rows that matched without them no longer do.
    return plain if kept and 2 * best.matches(current, trusted) < plain.matches(current, trusted) else best


def _worth(option: Alignment, current: Table, trusted: Table) -> int:
    """The fewer the columns, the more rows match by chance."""
    return option.matches(current, trusted) * len(option.current.names) ** 2


def _align_arrays(current: Table, trusted: Table) -> Alignment:
    """An array's columns have no names, so one that is added or moved shifts those after it."""
    new, old = current.features.number_names, trusted.features.number_names
    in_order = dict(zip(new, old, strict=False))
    if len(new) == len(old) and (len(new) > MAX_REORDERED or current.features.image_shape):
        return _share(current, trusted, in_order)
    options = [_share(current, trusted, in_order)]
    if not current.features.image_shape:
        moved = find_renamed(current.features, trusted.features, new, old)
        # A few columns, such as those of zeros, look the same in any units.
        is_chance = len(new) == len(old) and 2 * len(moved) < len(new)
        options += [_share(current, trusted, moved)] if moved and not is_chance else []
    scores = [_worth(option, current, trusted) for option in options]
    if max(scores) or len(new) == len(old) or len(options[-1].lost) == 0:
        return options[int(np.argmax(scores))]
    return _share(current, trusted, {})


def _share(current: Table, trusted: Table, names: Mapping[str, str] | None = None) -> Alignment:
    """`names` gives the trusted name of each column that may be shared, if it is not its own."""
    kind_of, trusted_kind_of = kinds(current.features), kinds(trusted.features)
    names = {name: name for name in kind_of} if names is None else names
    blank, was_blank = empty_columns(current.features), empty_columns(trusted.features)
    shared = {
        new: old
        for new, old in names.items()
        if kind_of[new] == trusted_kind_of.get(old)
        and (is_array(current) or (new in blank) == (old in was_blank))
    }
    view = View.of(current).only(set(shared))
    renamed = {new: old for new, old in shared.items() if new != old}
    lost = _in_file_order(trusted, trusted_kind_of.keys() - shared.values())
    gained = _in_file_order(current, kind_of.keys() - shared.keys())
    return Alignment(view, replace(view, renamed=renamed), lost, gained)


def _in_file_order(table: Table, names: set[str]) -> tuple[str, ...]:
    return tuple(
        name for name in dict.fromkeys([*table.reading.columns, *table.features.names]) if name in names
    )


def empty_columns(features: Features) -> set[str]:
    """The columns in which every cell is missing."""
    has_floats = features.numbers.dtype.kind == "f"  # so that no image is decoded
    suspects = np.flatnonzero(np.isnan(features.numbers[:100]).all(axis=0)) if has_floats else ()
    empty = {features.number_names[each] for each in suspects if np.isnan(features.numbers[:, each]).all()}
    return empty | {name for name, column in features.strings.items() if (column.codes < 0).all()}
