"""The training rows and the held-out rows that a change must keep apart, in one data set or in several."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, Mask
from securelearn_guard.diff.classes import find_classes
from securelearn_guard.diff.compare import Comparison
from securelearn_guard.diff.shards import AlignedVersion, VersionIndex, index_version, open_files
from securelearn_guard.diff.view import View
from securelearn_guard.errors import GuardError, NoLabelError, NoRowsError
from securelearn_guard.sources.job import Counterpart, Job, Source

MIN_SHARED = 2 / 3  # of the narrower table's columns. One with fewer in common is about something else
NO_HASHES = np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a version."""

    version: AlignedVersion
    rows: Ints

    @property
    def hashes(self) -> Hashes:
        return self.version.row_hashes[self.rows]


@dataclass(frozen=True, eq=False)
class SplitPair:
    """Rows of the data set that is checked, and the rows that they must not copy, in the same columns."""

    own: Split
    other: Split
    is_held_out: bool  # `own` is, and `other` is for training
    other_path: str  # empty if both are in one data set
    is_new: Mask  # of `own`: the change brought the row's features
    former: Callable[[], tuple[Hashes, Hashes]]  # the trusted rows of `own`, and those of `other`


@dataclass(eq=False)
class Splits:
    """Gives the pairs of a change. Other data sets are read only if it brings new rows."""

    job: Job
    comparison: Comparison
    unread: list[str] = field(default_factory=list)  # a warning for each counterpart that cannot be read

    def pairs(self) -> Iterator[SplitPair]:
        view, job = self.comparison.views[0], self.job
        if not job.shards or not view.current.views[0].names:
            return
        held = self.comparison.current_index.holdout(job.held_out)
        if not job.counterparts and held.all() == held.any():
            return
        is_new = self._new_rows()
        if held.any() and not held.all():
            for is_held_out in (False, True):
                own, other = (
                    Split(view.current, np.flatnonzero(held == it)) for it in (is_held_out, not is_held_out)
                )
                yield SplitPair(
                    own, other, is_held_out, "", is_new[own.rows], partial(self._former, is_held_out)
                )
        for counterpart in job.counterparts if view.change.audit or is_new.any() else ():
            try:
                yield from self._with(counterpart, held, is_new | counterpart.is_older)
            except NoLabelError, NoRowsError:  # a set with no labels has none to leak
                continue
            except GuardError:  # which may quote cells that this data set's report must not show
                self.unread.append(f"not compared with {counterpart.path}; check that file to see why")

    def _new_rows(self) -> Mask:
        change = self.comparison.views[0].change
        is_new = np.zeros(len(change.labels), bool)
        if not change.audit:
            before = np.append(change.trusted_row_hashes, np.uint64(0))[change.origins]
            is_new[change.reviewed] = (change.origins < 0) | (before != change.row_hashes[change.reviewed])
        return is_new

    def _former(self, is_held_out: bool) -> tuple[Hashes, Hashes]:
        hashes, index = self.comparison.views[0].change.trusted_row_hashes, self.comparison.trusted_index
        if not index or not len(hashes):
            return NO_HASHES, NO_HASHES
        is_own = index.holdout(self.job.held_out) == is_held_out
        return hashes[is_own], hashes[~is_own]

    def _with(self, counterpart: Counterpart, held: Mask, is_new: Mask) -> Iterator[SplitPair]:
        view = self.comparison.views[0]
        rows = np.flatnonzero(~held) if counterpart.is_held_out else np.arange(len(held))
        if not len(rows) or not (index := self._index(counterpart, counterpart.shards)):
            return
        names = set(index.views[0].names)
        version = index.aligned(find_classes(index.spellings, Counter()).current, view.current.run)
        other = Split(version, np.flatnonzero(~index.holdout(()) | counterpart.is_held_out))

        def former() -> tuple[Hashes, Hashes]:
            own = view.trusted.hashes_in(names) if view.trusted and view.trusted.hashes_in else NO_HASHES
            if counterpart.trusted is None:
                return own, other.hashes
            try:
                before = self._index(counterpart, counterpart.trusted)
            except GuardError:
                before = None
            return own, before.row_hashes if before else NO_HASHES

        if len(other.rows):
            own = Split(view.current.only(names), rows)
            yield SplitPair(own, other, not counterpart.is_held_out, counterpart.path, is_new[rows], former)

    def _index(self, counterpart: Counterpart, shards: tuple[Source, ...]) -> VersionIndex | None:
        """In the columns that it shares with the data set. None if those are too few."""
        if not shards:
            return None
        current = self.comparison.views[0].current
        files = open_files(shards, counterpart.settings, self.comparison.current_index.shards[0].reading)
        columns, theirs = current.views[0], View.of(files[0].table())
        shared = {*columns.numbers} & {*theirs.numbers} | {*columns.texts} & {*theirs.texts}
        shared |= {*columns.categories} & {*theirs.categories}
        is_alike = len(shared) >= MIN_SHARED * min(len(columns.names), len(theirs.names))
        if not shared or not is_alike or theirs.image_shape != columns.image_shape:
            return None
        return index_version(files, columns.only(shared), current.run)
