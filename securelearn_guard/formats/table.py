"""A file's rows once read, whatever its format."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import pyarrow as pa

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.config.settings import ColumnKind

Undo = dict[str, Any]  # JSON values: what it takes to rebuild a file from its rewritten copy

# What a column is for. An "id" tells rows apart, as dates and ignored columns do, and is no feature.
ColumnRole = Literal["feature", "id", "split", "embedding", "image"]
TargetType = Literal["classes"]  # what the label column holds


@dataclass(frozen=True, eq=False)
class DictColumn:
    """A column of strings, without their padding."""

    codes: Ints  # a position in `values` for each row; -1 is missing
    values: pa.Array  # distinct strings, in no particular order; some may be unused

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that a model would learn from."""

    numbers: (
        Array  # rows x columns; float64 with NaN if missing, or an array's own dtype; images are flattened
    )
    # A large sparse matrix is a `SparseRows` instead, so take a bounded number of rows at a time.
    number_names: tuple[str, ...]
    categories: Mapping[str, DictColumn] = field(default_factory=dict)
    texts: Mapping[str, DictColumn] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None  # set if the numbers are pixels, which are then in image order
    embedding_names: frozenset[str] = frozenset()  # numbers that are positions in an embedding or other array

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_embedding(self) -> bool:
        """Whether all the numbers are positions in an embedding or other array that is not an image."""
        return bool(self.embedding_names) and self.embedding_names.issuperset(self.number_names)

    @property
    def strings(self) -> dict[str, DictColumn]:
        """The categories and the texts."""
        return {**self.categories, **self.texts}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.number_names, *self.strings)

    def take(self, rows: Ints | slice) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            categories={name: strings.take(rows) for name, strings in self.categories.items()},
            texts={name: strings.take(rows) for name, strings in self.texts.items()},
        )


@dataclass(frozen=True)
class Reading:
    """How a file was read, for the report."""

    format: str
    label: str
    columns: Mapping[str, ColumnKind]  # all but the label, in file order; an array is one entry
    details: Mapping[str, str] = field(default_factory=dict)  # such as encoding, delimiter, header
    notes: tuple[str, ...] = ()  # what the user should know, such as words in a column of numbers
    class_names: tuple[str, ...] = ()  # if the file stores labels as positions in this list
    roles: Mapping[str, ColumnRole] = field(default_factory=dict)  # of each of `columns`
    target: TargetType = "classes"


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of one file, or of one object in memory."""

    path: str
    features: Features
    labels: DictColumn  # spelt as in the file
    others: Mapping[
        str, DictColumn
    ]  # IDs, keys, dates and ignored columns: they identify rows but are no features
    holdout: Mask  # checked, but never altered or copied from
    lines: Ints | None  # each row's first line, from 1; None if the format has no lines
    arrays: tuple[tuple[str, int], ...]  # each label array's name and length, if the file has several
    reading: Reading
    content: bytes = field(default=b"", repr=False)  # the file; only `rewrite` needs it
    layout: object = None  # what the format needs to write the file again; private to its module
    from_folders: tuple[str, ...] = ()  # columns that `name=value` folders give, and so no edit can change

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True, eq=False)
class Edits:
    """What repair does to one table. Everything else in the file stays as it is."""

    drop: Ints
    labels: Mapping[int, str]  # row -> new label
    numbers: Mapping[int, Array]  # row -> the trusted row's `Features.numbers`, to undo a bad edit
    strings: Mapping[int, Mapping[str, str | None]]  # row -> the trusted row's categories and texts, likewise
    copy_from: Ints  # FORT rows: copies of these rows, as edited, are appended
    copy_numbers: Array  # with these numbers in place of their own


def normalize_label(label: str) -> str:
    """What is left of a label once case, spacing, the encoding of accents and `1.0` for `1` are set aside."""
    label = " ".join(re.sub("[\u00ad\u200b\u2060\ufeff]", "", label).split())  # those four are invisible
    return unicodedata.normalize("NFC", re.sub(r"^([-+]?\d+)\.0+$", r"\1", label).casefold())
