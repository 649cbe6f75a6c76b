"""Turn `--line` and `--row` into rows, numbered as in `Place.index`."""

from collections.abc import Sequence

import numpy as np

from securelearn_guard.errors import InputError
from securelearn_guard.formats.table import Table
from securelearn_guard.review import Review, ShardLike


def locate(
    review: Review, lines: Sequence[int] = (), rows: Sequence[int] = (), array: str | None = None
) -> list[int]:
    """The rows at these lines and positions, which count within the shard that the user named.

    `rows` count within `array`, or else within the first array.
    """
    shard = _named_shard(review)
    table = shard.table()
    found = [*(_at_line(table, line) for line in lines), *(_at_row(table, row, array) for row in rows)]
    return [shard.start + row for row in found]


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
