"""Rows that someone has verified: the digests to store, and the rows that stored digests stand for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.compare import DiffView
from securelearn_guard.diff.digests import digest_rows, find_accepted
from securelearn_guard.diff.digests_v1 import Recomputed
from securelearn_guard.diff.shards import Shard
from securelearn_guard.review import Review, ShardLike
from securelearn_guard.sources.job import Job


def digests(review: Review, indexes: Ints) -> Iterator[tuple[ShardLike, Ints, str, list[str]]]:
    """The digests of these ascending rows. For each shard: its rows, its columns' digest, and theirs."""
    for shard, rows in _by_shard(review, indexes):
        yield shard, rows, *digest_rows(shard.table(), rows - shard.start, review.job.settings.key)


def accepted_rows(job: Job, view: DiffView) -> Mask:
    """A mask over all current rows, of those under review that someone has verified."""
    change = view.change
    accepted = np.zeros(len(change.labels), bool)
    if job.accepted and len(change.reviewed):
        work = partial(_find, job.settings.key, job.accepted, _recomputed(change))
        accepted[change.reviewed] = _join(change, change.reviewed, view.current.visit(work, change.reviewed))
    return accepted


def accepted_among(review: Review, indexes: Ints, accepted: frozenset[str]) -> Mask:
    """Whether the digests stand for each of these ascending rows, numbered as in `Place.index`."""
    if not accepted:
        return np.zeros(len(indexes), bool)
    change, key = review.change, review.job.settings.key
    wanted = np.union1d(indexes, change.reviewed)  # together, as the check does it
    parts = (
        find_accepted(shard.table(), rows - shard.start, key, accepted, _recomputed(change))
        for shard, rows in _by_shard(review, wanted)
    )
    return _join(change, wanted, parts)[np.searchsorted(wanted, indexes)]


def _by_shard(review: Review, indexes: Ints) -> Iterator[tuple[ShardLike, Ints]]:
    parts = np.split(indexes, np.searchsorted(indexes, [shard.start for shard in review.shards[1:]]))
    return ((shard, rows) for shard, rows in zip(review.shards, parts, strict=False) if len(rows))


def _recomputed(change: Change) -> Recomputed:
    return "unknown" if change.audit else "yes" if change.recomputed else "no"


def _find(
    key: Sequence[str], accepted: frozenset[str], recomputed: Recomputed, shard: Shard, rows: Ints
) -> tuple[Mask, Mask]:
    return find_accepted(shard.values(), rows, key, accepted, recomputed)


def _join(change: Change, rows: Ints, parts: Iterable[tuple[Mask, Mask]]) -> Mask:
    """A trusted row that is under review with its old label was edited, not recomputed with the rest."""
    same, moved = map(np.concatenate, zip(*parts, strict=True))
    edited = change.reviewed[change.origins >= 0]
    edited = edited[change.labels[edited] == change.trusted_labels[change.origins[change.origins >= 0]]]
    return same | (moved & ~np.isin(rows, edited))
