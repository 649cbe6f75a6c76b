"""Turn a finished check into a sanitized copy of each shard, and a copy back into its input."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from securelearn_guard.errors import InputError
from securelearn_guard.files import sha256
from securelearn_guard.model.arrays import Ints, Mask
from securelearn_guard.model.job import Source
from securelearn_guard.model.review import Review
from securelearn_guard.model.sanitized import Sanitized
from securelearn_guard.model.tally import Tally
from securelearn_guard.read.changes import rows_leaving_folder
from securelearn_guard.read.tables import restore, rewrite
from securelearn_guard.repair.augment import Augmenter, choose_sample, learn_augmenter
from securelearn_guard.repair.edits import Task, make_edits
from securelearn_guard.repair.manifest import (
    describe_check,
    describe_rows,
    read_manifest,
    undo_hash,
    write_manifest,
)
from securelearn_guard.repair.plan import plan_repair


def sanitize(review: Review, fort: bool = True) -> Iterator[Sanitized]:
    """Yields the shards one at a time, so that they need not fit in memory together. Writes nothing."""
    if review.job.focus not in (None, *(shard.source.path for shard in review.shards)):
        raise InputError(f"{review.job.focus} has no rows, so there is nothing to sanitize")
    return review.run(partial(_sanitize_shard, describe_check(review)), _tasks(review, fort))


def rebuild(copy: Source, manifest: Source) -> tuple[bytes, bool]:
    """The input that a copy was made from, and whether it has the same bytes as well as the same values."""
    record, content = read_manifest(manifest.load(), manifest.path), copy.load()
    if sha256(content) != record["copy_sha256"]:
        raise InputError(f"{copy.path} is not the copy that {manifest.path} describes, or has changed since")
    original = restore(record["path"], content, record["undo"])
    return original, sha256(original) == record["input_sha256"]


def _tasks(review: Review, fort: bool) -> Iterator[Task]:
    change = review.change
    plan = plan_repair(change, review.decision, review.holdout)
    usable = ~review.holdout & (change.labels >= 0)
    usable[plan.rows] = False
    augmenter = _augmenter(review, usable) if fort else None
    ends = [*(shard.start for shard in review.shards), len(usable)][1:]
    for shard, end in zip(review.shards, ends, strict=True):
        if review.job.focus not in (None, shard.source.path):
            continue
        part = plan.take((plan.rows >= shard.start) & (plan.rows < end))
        origins = part.origins[part.origins >= 0]
        trusted = review.trusted.rows(origins).features if review.trusted and len(origins) else None
        part = replace(part, rows=part.rows - shard.start)
        yield Task(shard, part, change.classes, trusted, usable[shard.start : end], augmenter)


def _augmenter(review: Review, usable: Mask) -> Augmenter | None:
    fort = review.job.settings.fort
    if not (usable.any() and fort.share and fort.c):
        return None
    width = len(review.sample.reviewed.features.number_names)
    return learn_augmenter(review.current.rows(choose_sample(review.change, usable, width)), fort)


def _dropping(task: Task, rows: Ints) -> Task:
    """Drop these rows in place of mending them: a manifest is of one file, so no row can move."""
    plan = task.plan
    is_dropped = np.isin(plan.rows, rows)
    trusted = (
        None if task.trusted is None else task.trusted.take(np.flatnonzero(~is_dropped[plan.origins >= 0]))
    )
    actions, origins = np.where(is_dropped, "dropped", plan.actions), np.where(is_dropped, -1, plan.origins)
    return replace(task, plan=replace(plan, actions=actions, origins=origins), trusted=trusted)


def _sanitize_shard(check: Mapping[str, Any], task: Task) -> Sanitized:
    table, path = task.shard.table(), task.shard.source.path
    edits = make_edits(task, table)
    if len(leaving := rows_leaving_folder(table, edits)):
        task = _dropping(task, leaving)
        edits = make_edits(task, table)
    content, undo = rewrite(table, edits)
    input_hash = sha256(table.content)
    manifest = {
        "path": path,
        "input_sha256": input_hash,
        "copy_sha256": sha256(content),
        **check,
        "flagged": describe_rows(table, task.plan, edits),
        "fort_sources": edits.copy_from.tolist(),
        "undo_sha256": undo_hash(undo),
        "undo": undo,
    }
    counts = Tally(task.plan.actions.tolist())
    counts["fort"] = len(edits.copy_from)
    return Sanitized(path, input_hash, len(table), content, write_manifest(manifest), edits, counts)
