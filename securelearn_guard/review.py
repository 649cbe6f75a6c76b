"""A finished check, with what repair and explanation need to go on from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.diff.row_ids import LOST, find_rows, row_ids
from securelearn_guard.diff.shards import AlignedVersion, Version
from securelearn_guard.errors import InputError
from securelearn_guard.formats.table import Table
from securelearn_guard.learn.reference import ReferenceModel
from securelearn_guard.phrases import listed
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
    aligned: AlignedVersion  # the current version, to visit its shards
    dropped_sources: tuple[str, ...] = ()  # whose rows a repair takes out, flagged or not

    def row_ids(self, rows: Ints) -> list[str]:
        """The `id` of each of these current rows, numbered as in `Place.index`."""
        return row_ids(self.aligned, rows)


# From `--id`, `--line` and `--row` to rows, numbered as in `Place.index`


def locate(
    review: Review,
    lines: Sequence[int] = (),
    rows: Sequence[int] = (),
    array: str | None = None,
    ids: Sequence[str] = (),
) -> list[int]:
    """The rows with these ids, and those at these lines and positions in the shard that the user named.

    `rows` count within `array`, or else within the first array.
    """
    named = find_rows(review.aligned, ids).tolist() if ids else []
    if lost := [id for id, row in zip(ids, named, strict=True) if row < 0]:
        raise InputError(f"{review.job.path} has no row with the id {listed(lost, 3)}: {LOST}")
    if not (lines or rows):
        return named
    shard = _named_shard(review)
    table = shard.table()
    found = [*(_at_line(table, line) for line in lines), *(_at_row(table, row, array) for row in rows)]
    return named + [shard.start + row for row in found]


def _named_shard(review: Review) -> ShardLike:
    job = review.job
    named = [shard for shard in review.shards if job.focus in (None, shard.source.path)]
    if len(named) != 1:
        raise InputError(f"{job.path} has {len(review.shards)} files; name the one that the row is in")
    return named[0]


def _at_line(table: Table, line: int) -> int:
    if table.lines is None:
        raise InputError(f"{table.path} has no lines; use --row")
    first, last = int(table.lines[0]), int(table.lines[-1])
    row = int(np.searchsorted(table.lines, min(max(line, first), last)))
    if table.lines[row] != line:
        raise InputError(
            f"{table.path}: no row starts on line {line}; the nearest is line {table.lines[row]}"
        )
    return row


def _at_row(table: Table, row: int, array: str | None) -> int:
    start = 0
    for name, size in table.arrays or ((None, len(table)),):
        if array in (None, name):
            if not 0 <= row < size:
                within = f"{table.path}: {name}" if name else table.path
                raise InputError(f"{within} has no row {row}; its rows count from 0 to {size - 1}")
            return start + row
        start += size
    known = ", ".join(name for name, _ in table.arrays) or "only one"
    raise InputError(f'{table.path} has no array of labels "{array}"; it has {known}')
