"""Turn a finished check into a sanitized copy of each shard, and a copy back into its input."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.errors import InputError
from securelearn_guard.files import sha256
from securelearn_guard.formats.io import InMemory, file_edits, restore, rewrite
from securelearn_guard.formats.table import Edits, Features, SparseRows, Table, rows_leaving_folder
from securelearn_guard.repair.fort import Augmenter, fit_augmenter
from securelearn_guard.repair.manifest import (
    describe_check,
    describe_rows,
    read_manifest,
    undo_hash,
    write_manifest,
)
from securelearn_guard.repair.plan import RowRepairs, plan_repair
from securelearn_guard.result import RepairCounts
from securelearn_guard.review import Review, ShardLike
from securelearn_guard.sources.job import Source


@dataclass(frozen=True)
class Sanitized:
    """The repaired copy of one file: a shard, its file of labels, or the list of a folder's images."""

    path: str  # of the input
    input_hash: str
    rows: int  # of the input
    content: bytes  # empty for data in memory, to which the caller applies `edits`
    manifest: bytes
    edits: Edits
    counts: RepairCounts


def sanitize(review: Review, fort: bool = True) -> Iterator[Sanitized]:
    """The copy of each shard, one at a time, so that they need not fit in memory together. Writes nothing."""
    if review.job.focus not in (None, *(shard.source.path for shard in review.shards)):
        raise InputError(f"{review.job.focus} has no rows, so there is nothing to sanitize")
    plan = plan_repair(review)
    work = partial(_sanitize_shard, describe_check(review, plan))
    return chain.from_iterable(review.run(work, _tasks(review, plan.repairs, fort)))


def make_repairs(review: Review, repairs: RowRepairs, labels: tuple[str, ...]) -> Iterator[Sanitized]:
    """As `sanitize`, with repairs that a person chose. Their `labels` are positions in these."""
    tasks = (replace(task, classes=labels) for task in _tasks(review, repairs, fort=False))
    work = partial(_sanitize_shard, describe_check(review, plan_repair(review)))
    return chain.from_iterable(review.run(work, tasks))


def rebuild(copy: Source, manifest: Source) -> tuple[bytes, bool]:
    """The input that a copy was made from, and whether it has the same bytes as well as the same values."""
    record, content = read_manifest(manifest.load(), manifest.path), copy.load()
    if sha256(content) != record["copy_sha256"]:
        raise InputError(f"{copy.path} is not the copy that {manifest.path} describes, or has changed since")
    original = restore(record["path"], content, record["undo"])
    return original, sha256(original) == record["input_sha256"]


@dataclass(frozen=True)
class _ShardTask:
    """All that a worker needs to repair one shard."""

    shard: ShardLike
    repairs: RowRepairs  # their rows are counted within the shard
    classes: tuple[str, ...]
    trusted: Features | None  # a row for each of the repairs' origins
    usable: Mask  # the rows that FORT may copy
    augmenter: Augmenter | None


def _tasks(review: Review, repairs: RowRepairs, fort: bool) -> Iterator[_ShardTask]:
    change = review.change
    usable = ~review.holdout & (change.labels >= 0)
    usable[repairs.rows] = False
    fort = fort and not review.result.has_image_files
    augmenter = fit_augmenter(change, review.current.rows, usable, review.job.settings.fort) if fort else None
    ends = [*(shard.start for shard in review.shards), len(usable)][1:]
    for shard, end in zip(review.shards, ends, strict=True):
        if review.job.focus not in (None, shard.source.path):
            continue
        part = repairs.take((repairs.rows >= shard.start) & (repairs.rows < end))
        origins = part.origins[part.origins >= 0]
        trusted = review.trusted.rows(origins).features if review.trusted and len(origins) else None
        part = replace(part, rows=part.rows - shard.start)
        yield _ShardTask(shard, part, change.classes, trusted, usable[shard.start : end], augmenter)


def _sanitize_shard(check: Mapping[str, Any], task: _ShardTask) -> list[Sanitized]:
    """The shard's copy, and that of its file of labels if it has one. The first has the counts."""
    table = task.shard.table()
    edits = _edits(task, table)
    # An image file is never written, so a row whose image was edited cannot be restored.
    stuck = np.array(list(edits.numbers), int) if table.image_column else rows_leaving_folder(table, edits)
    if len(stuck):
        task = _dropping(task, stuck)
        edits = _edits(task, table)
    described = {
        **check,
        "flagged": describe_rows(table, task.repairs, edits),
        "fort_sources": edits.copy_from.tolist(),
    }
    is_file = not isinstance(task.shard.source.load, InMemory)
    copies = [_copy(*file, described, is_file) for file in file_edits(table, edits)]
    copies[0].counts.update(task.repairs.actions.tolist(), fort=len(edits.copy_from))
    return copies


def _copy(table: Table, edits: Edits, described: Mapping[str, Any], is_file: bool) -> Sanitized:
    content, undo = rewrite(table, edits) if is_file else (b"", {})
    input_hash = sha256(table.content)
    manifest = {
        "path": table.path,
        "input_sha256": input_hash if is_file else None,
        "copy_sha256": sha256(content) if is_file else None,
        **described,
        "undo_sha256": undo_hash(undo),
        "undo": undo,
    }
    return Sanitized(
        table.path, input_hash, len(table), content, write_manifest(manifest), edits, RepairCounts()
    )


def _dropping(task: _ShardTask, rows: Ints) -> _ShardTask:
    """Drop these rows in place of editing them: a manifest is of one file, so no row can move."""
    repairs = task.repairs
    is_dropped = np.isin(repairs.rows, rows)
    still_restored = np.flatnonzero(~is_dropped[repairs.origins >= 0])
    trusted = None if task.trusted is None else task.trusted.take(still_restored)
    actions = np.where(is_dropped, "dropped", repairs.actions)
    origins = np.where(is_dropped, -1, repairs.origins)
    return replace(task, repairs=replace(repairs, actions=actions, origins=origins), trusted=trusted)


def _edits(task: _ShardTask, table: Table) -> Edits:
    """The shard's repairs and FORT rows, in the table's own columns."""
    repairs = task.repairs
    relabelled = repairs.take(np.isin(repairs.actions, ["relabelled", "restored"]))
    names = [task.classes[label] for label in relabelled.labels.tolist()]
    restored = repairs.rows[repairs.origins >= 0]
    numbers, strings = {}, {}
    if (trusted := task.trusted) is not None:
        cells = _overlay(table, restored, trusted.number_names, trusted.numbers)
        numbers = dict(zip(restored.tolist(), cells, strict=True))
        strings = {row: _strings(trusted, position) for position, row in enumerate(restored.tolist())}
    return Edits(
        repairs.rows[repairs.actions == "dropped"],
        dict(zip(relabelled.rows.tolist(), names, strict=True)),
        numbers,
        strings,
        *_fort_rows(task, table),
    )


def _fort_rows(task: _ShardTask, table: Table) -> tuple[Ints, Array]:
    """The rows to copy, and the copies' numbers. A large sparse matrix gets none: they would be dense."""
    usable = np.flatnonzero(task.usable)
    is_sparse = isinstance(table.features.numbers, SparseRows)
    if task.augmenter is None or not len(usable) or is_sparse or not table.takes_copies:
        return usable[:0], table.features.numbers[:0]
    rows = task.shard.rows(table, usable)
    chosen, moved = task.augmenter(rows)
    return usable[chosen], _overlay(table, usable[chosen], rows.features.number_names, moved)


def _overlay(table: Table, rows: Ints, names: tuple[str, ...], values: Array) -> Array:
    """These rows' numbers, with `values` in the named columns. The rules see columns in another order."""
    positions = {name: position for position, name in enumerate(table.features.number_names)}
    shared = [index for index, name in enumerate(names) if name in positions]
    numbers = table.features.numbers[rows]
    numbers[:, [positions[names[index]] for index in shared]] = values[:, shared]
    return numbers


def _strings(features: Features, row: int) -> dict[str, str | None]:
    return {
        name: column.values[int(column.codes[row])].as_py() if column.codes[row] >= 0 else None
        for name, column in features.strings.items()
    }
