"""The columns in which two versions are compared, and the rows of a table in those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Array, Ints, count_codes
from securelearn_guard.arrow import from_numpy, to_numpy
from securelearn_guard.formats.sparse import SparseRows
from securelearn_guard.formats.table import DictColumn, Features, Table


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
    return replace(
        first,
        numbers=np.concatenate([part.numbers for part in parts]),
        categories={name: concat_strings([p.categories[name] for p in parts]) for name in first.categories},
        texts={name: concat_strings([part.texts[name] for part in parts]) for name in first.texts},
    )


def concat_strings(parts: Sequence[DictColumn]) -> DictColumn:
    merged = pa.concat_arrays([part.values for part in parts]).dictionary_encode()
    positions = to_numpy(merged.indices)
    tables = np.split(positions, np.cumsum([len(part.values) for part in parts[:-1]]))
    codes = [np.concatenate([table, [-1]])[part.codes] for table, part in zip(tables, parts, strict=True)]
    return DictColumn(np.concatenate(codes), merged.dictionary)
