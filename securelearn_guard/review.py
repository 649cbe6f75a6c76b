"""A finished check, with what repair and explanation need to go on from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.decide.decision import Decision
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.formats.table import Table
from securelearn_guard.result import FileResult, Place
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Job, Source


class Lens(Protocol):
    """The fitted model, as the later stages may use it. No row is judged by its own label."""

    @property
    def known(self) -> Rows:
        """The rows that it learnt from: a sample of the trusted rows or, in an audit, of all rows."""

    def points(self, rows: Rows) -> Floats:
        """The rows in the space where neighbours are found."""

    def neighbours(self, rows: Rows, k: int) -> Ints:
        """For each row, its k nearest rows of `known`, nearest first."""

    def chances(self, rows: Rows) -> Floats:
        """Rows x classes: the chance of each class, from the features alone."""


class ShardLike(Protocol):
    """One file of a version. It pickles without its rows, and reads them again where it is sent."""

    @property
    def source(self) -> Source: ...

    @property
    def start(self) -> int:
        """The number that `Change` gives its first row."""

    def table(self) -> Table: ...

    def rows(self, table: Table, rows: Ints) -> Rows:
        """Rows of `table()`, counted from 0, as the rules see them."""


@dataclass(frozen=True)
class Version:
    """Fetches rows of one version, numbered as in `Change`. Each call reads a shard at most once."""

    rows: Callable[[Ints], Rows]
    places: Callable[[Ints], list[Place]]


@dataclass(frozen=True, eq=False)
class Review:
    job: Job
    result: FileResult
    change: Change
    decision: Decision
    sample: Sample
    lens: Lens | None  # None if there was nothing to review or to learn from
    current: Version
    known: Version  # fetches `lens.known` by position in it, to say where a neighbour is
    trusted: Version | None  # in the columns that both versions share, rounded as the current one is
    shards: Sequence[ShardLike]  # of the current version
    run: Runner
    holdout: Mask  # of every current row
    accepted: Mask  # likewise: the rows that someone has verified
