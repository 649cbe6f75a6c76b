"""Which rows are under review, and how they relate to the trusted version."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask
from securelearn_guard.config.settings import Task
from securelearn_guard.formats.table import DictColumn, Features


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the rules see them. Within a check, all have the same columns, in the order of their names."""

    features: Features
    labels: Ints  # a position in `Change.classes`; -1 is no label
    row_hashes: Hashes  # a hash of each row's features, without its label

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | slice) -> Self:
        return replace(
            self,
            features=self.features.take(rows),
            labels=self.labels[rows],
            row_hashes=self.row_hashes[rows],
        )


@dataclass(frozen=True, eq=False)
class Predicted:
    """Class probabilities that were formed outside the check, for rows that are known by their hashes."""

    hashes: Hashes  # ascending
    proba: Floats  # rows x `Change.classes`


@dataclass(frozen=True, eq=False)
class Change:
    """Rows are numbered from 0 through all shards of a version, in order. An audit has no trusted rows."""

    audit: bool
    classes: tuple[str, ...]  # of both versions, sorted; spellings of one class, and a renamed class, are one
    labels: Ints  # of every current row
    row_hashes: Hashes
    trusted_labels: Ints  # of every trusted row
    trusted_row_hashes: Hashes
    reviewed: Ints  # the current rows under review, ascending
    origins: Ints  # for each of `reviewed`, the trusted row that it is an edit of; -1 if it was added
    removed: Ints  # the trusted rows that are gone, not counting edited ones
    task: Task = "classification"  # for any other, each distinct number or set of tags is one of `classes`
    recomputed: bool = False  # the trusted rows were given their current features, in place of their own
    sources: DictColumn | None = None  # who supplied each current row, if the policy names a `source`
    giveaways: tuple[str, ...] = ()  # the columns that restate the label
    predicted: Predicted | None = None  # by the user's own model

    def supplied_by(self, names: Collection[str]) -> Mask:
        """Which current rows these sources supplied. "" stands for the rows that name none."""
        if not (self.sources and names):
            return np.zeros(len(self.labels), bool)
        return np.array([name in names for name in [*self.sources.values.to_pylist(), ""]])[
            self.sources.codes
        ]

    @property
    def old_labels(self) -> Ints:
        """For each of `reviewed`, the label that the change replaced, or -1."""
        old, edited = np.full(len(self.reviewed), -1), self.origins >= 0
        old[edited] = self.trusted_labels[self.origins[edited]]
        return np.where(old == self.labels[self.reviewed], -1, old)


@dataclass(frozen=True, eq=False)
class Sample:
    """Bounded samples to fit on, chosen and ordered by hash, so that row order changes nothing.

    Both are uniform, except that small classes are topped up; `Change` gives the true class sizes.
    Rows with no label are left out.
    """

    trusted: Rows | None
    reviewed: Rows
    more: Callable[[int], Rows] | None = None  # so many rows like `known`, if there are more than it has

    @property
    def known(self) -> Rows:
        """The rows to learn from."""
        return self.trusted or self.reviewed


@dataclass(frozen=True)
class Schema:
    """How the labels are spelt, and how the columns differ from the trusted version's."""

    spellings: Mapping[str, int]  # a label as in the file -> rows
    trusted_spellings: Mapping[str, int] = field(default_factory=dict)
    renamed_classes: Mapping[str, str] = field(default_factory=dict)  # old name -> new name
    columns: Mapping[str, str] = field(default_factory=dict)  # name -> kind; empty in an audit
    trusted_columns: Mapping[str, str] = field(default_factory=dict)
    renamed_columns: Mapping[str, str] = field(default_factory=dict)
    unusable: tuple[str, ...] = ()  # in both versions, but of two kinds, or empty in one
    rewritten: tuple[str, ...] = ()  # current columns whose values were rewritten throughout
    recomputed: bool = False  # most of those follow from no one trusted column, as with new embeddings
    unread_rows: Mapping[str, int] = field(
        default_factory=dict
    )  # that the change adds to arrays of `Reading.unread`
    label_rewrite: str = ""  # what was done to every number, or to the names of tags
    renumbered: bool = False  # `renamed_classes` are whole numbers that kept their order
    respelt_classes: Mapping[str, str] = field(default_factory=dict)  # new spelling -> the trusted name
