"""A finished check, with what repair and explanation need to go on from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.diff.shards import Version
from securelearn_guard.formats.table import Table
from securelearn_guard.learn.reference import ReferenceModel
from securelearn_guard.result import FileResult
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Job, Source
from securelearn_guard.verdict import Decision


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


@dataclass(frozen=True, eq=False)
class Review:
    job: Job
    result: FileResult
    change: Change
    decision: Decision
    sample: Sample
    model: ReferenceModel | None  # None if there was nothing to review or to learn from
    current: Version
    training: Version  # fetches `model.training.rows`, to say where a neighbour is
    trusted: Version | None  # in the columns that both versions share, rounded as the current one is
    shards: Sequence[ShardLike]  # of the current version
    run: Runner
    holdout: Mask  # of every current row
    accepted: Mask  # likewise: the rows that someone has verified
