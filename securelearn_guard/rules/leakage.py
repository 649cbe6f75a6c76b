"""`leakage`: new training rows that copy held-out rows, exactly or nearly, and the other way round.

Rows also repeat by chance. So a change is measured by the originals that it is the first to copy, against the
rate at which the older rows of its split did so: the Good-Turing estimate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask, count_codes, first_rows
from securelearn_guard.diff.hashing import common, lookup, mix, repeated_share
from securelearn_guard.diff.splits import Split, SplitPair
from securelearn_guard.learn.near_copies import NearCopyIndex, Nearest
from securelearn_guard.noise.rate import most_by_chance
from securelearn_guard.result import LEAKAGE, Notice
from securelearn_guard.rules.context import (
    BEYOND_CHANCE,
    ChangeContext,
    FittedRule,
    Flagged,
    Outcome,
    Remark,
    Summary,
)

MIN_ORIGINALS = 3  # fewer only warn
MIN_OLD_ROWS = 100  # fewer do not show the rate of chance, so the other split's own repeats do
UNEVEN = 2  # a batch is no random sample, so its odds of a repeat may be this many times the usual ones
# Bands of the ratio test. In few columns the outer one is full of chance, which must not hide the inner.
BANDS = (0.0, 0.1, 0.4)
# Bounds on the search for near copies: the rows and cells of each split, and the rows that measure chance.
MAX_ROWS, MAX_CELLS, CHANCE_ROWS = 20_000, 4_000_000, 2_000
MIN_NEAR_ROWS = 10  # among fewer originals, the ratio test says nothing


def fit(context: ChangeContext) -> FittedRule:
    return FittedRule(conclude=partial(_conclude, context))


def _conclude(context: ChangeContext, outcome: Outcome) -> Iterator[Notice | Flagged]:
    if not context.splits:
        return
    reviewed = context.change.reviewed
    is_accepted, is_free = np.zeros((2, len(context.change.labels)), bool)
    is_accepted[reviewed], is_free[reviewed] = outcome.accepted, outcome.is_free
    for pair in context.splits.pairs():
        overlap = _Overlap(pair, ~is_accepted[pair.own.rows], context.change.audit)
        for is_exact, rows in overlap.leaks().items():
            summary = _summary(pair, is_exact)
            yield Notice(LEAKAGE, summary.of(len(rows)))
            if len(rows := rows[is_free[rows]]):
                is_free[rows] = False
                yield Flagged(summary, np.searchsorted(reviewed, rows), np.ones(len(rows)))
        # Within one data set, the training rows' side says all that there is to say.
        if pair.other_path or not pair.is_held_out:
            yield from (Remark(LEAKAGE, message) for message in overlap.remarks())
    yield from (Remark(LEAKAGE, message) for message in context.splits.unread)


def _summary(pair: SplitPair, is_exact: bool) -> Summary:
    own, other = ("that are held out", "training") if pair.is_held_out else ("for training", "held-out")
    how, where = "" if is_exact else "nearly ", f" of {pair.other_path}" if pair.other_path else ""
    return Summary(
        f"{own} {how}copy {other} rows{where}", f"{own.replace('are', 'is')} {how}copies a {other} row{where}"
    )


class _Hits(NamedTuple):
    """Some rows that were looked up among the other split's."""

    rows: Ints  # positions in `SplitPair.own`
    originals: Ints  # the row that each copies, or -1

    @property
    def copies(self) -> Ints:
        return self.rows[self.originals >= 0]


@dataclass(eq=False)
class _Overlap:
    """What one split has of another. Each part is worked out only when it is needed."""

    pair: SplitPair
    counts: Mask  # of `pair.own`: the rows that no one has accepted
    is_audit: bool
    has_leaks: bool = False

    def leaks(self) -> dict[bool, Ints]:
        """The current rows that the change copied, by whether exactly."""
        new, found = np.flatnonzero(self.pair.is_new & self.counts), {}
        exact = _Hits(new, self._exact[new])
        if _distinct(exact.originals) >= MIN_ORIGINALS:
            old = _Hits(self._old, self._exact[self._old])
            found[True] = self._beyond_chance(exact, old, lambda: self._usual)
        if near := self._near(new[exact.originals < 0], MAX_ROWS):
            found[False] = np.concatenate([self._near_leaks(*near, band) for band in pairwise(BANDS)])
        found = {is_exact: self.pair.own.rows[np.sort(rows)] for is_exact, rows in found.items() if len(rows)}
        self.has_leaks = bool(found)
        return found

    def remarks(self) -> Iterator[str]:
        """Copies that the change is not to blame for, if they are more than chance explains."""
        rows = np.flatnonzero(self.counts & ~(self.pair.is_new & self.has_leaks))
        copies = _Hits(rows, self._exact[rows]).copies
        if len(copies) and self._is_odd(rows, copies):
            is_old = not (self.is_audit or self.pair.is_new[copies].any())
            yield _summary(self.pair, True).of(len(copies)) + (", as before this change" if is_old else "")
        rows = rows[self._exact[rows] < 0]
        if self.is_audit and (near := self._near(rows[~self.pair.is_new[rows]], CHANCE_ROWS)):
            share = float(np.mean(near[1].ratios < BANDS[-1]))
            if share * len(near[0]) >= MIN_ORIGINALS and _is_significant(
                share * len(near[0]), len(near[0]), *self._usual_near((0, BANDS[-1]))
            ):
                yield f"about {_summary(self.pair, False).of(round(share * len(rows)))}"

    def _is_odd(self, rows: Ints, copies: Ints) -> bool:
        """Whether either split has more rows of the other than that one's own repeats lead one to expect."""
        if len(copies) > most_by_chance(len(rows) * _uneven(self._usual)):
            return True
        expected = len(self.pair.other.rows) * _uneven(repeated_share(self.pair.own.hashes))
        return _distinct(self._exact[copies]) > most_by_chance(expected)

    def _near_leaks(self, rows: Ints, nearest: Nearest, band: tuple[float, float]) -> Ints:
        new = _Hits(rows, _within(nearest, band))
        if _distinct(new.originals) < MIN_ORIGINALS:
            return rows[:0]
        old = self._old_near
        hits = _Hits(old[0], _within(old[1], band)) if old else _Hits(rows[:0], rows[:0])
        return self._beyond_chance(new, hits, lambda: self._usual_near(band)[0])

    def _beyond_chance(self, new: _Hits, old: _Hits, usual: Callable[[], float]) -> Ints:
        """The copies among the new rows, if they are too many. `usual` gives the other split's own rate."""
        if not self._is_too_many(new, old, usual, 0):
            return new.rows[:0]
        # A row that left the other split was moved, and a copy that replaces an earlier one was mended.
        (own, other), hashes = self.pair.former(), self.pair.own.hashes
        stays = lookup(np.sort(_less(other, self.pair.other.hashes)), hashes[new.rows]) < 0
        new = _Hits(new.rows[stays], new.originals[stays])
        replaced = np.count_nonzero(lookup(np.sort(other), np.unique(_less(own, hashes))) >= 0)
        return new.copies if self._is_too_many(new, old, usual, int(replaced)) else new.rows[:0]

    def _is_too_many(self, new: _Hits, old: _Hits, usual: Callable[[], float], allowed: int) -> bool:
        firsts = _distinct(np.setdiff1d(new.originals, old.originals)) - allowed
        if firsts < MIN_ORIGINALS:
            return False
        if len(old.rows) < MIN_OLD_ROWS:
            return _is_significant(firsts, len(new.rows), usual(), len(self.pair.other.rows))
        # One class may repeat itself far more than the others.
        labels = self.pair.own.version.labels[self.pair.own.rows] + 1
        is_only = np.append(count_codes(old.originals, 0) == 1, False)[old.originals]
        size = int(labels.max()) + 1
        hits, rows = (np.bincount(labels[old.rows], each, size) for each in (is_only, None))
        rates = (hits + is_only.mean()) / (rows + 1)
        return _is_significant(firsts, len(new.rows), float(rates[labels[new.rows]].mean()), len(old.rows))

    @cached_property
    def _old(self) -> Ints:
        return np.flatnonzero(~self.pair.is_new)

    @cached_property
    def _exact(self) -> Ints:
        """For each of `pair.own`, a number for the row that it equals, or -1."""
        hashes = self.pair.own.hashes
        ordered = np.sort(hashes)
        return lookup(ordered[lookup(np.sort(self.pair.other.hashes), ordered) >= 0], hashes)

    @cached_property
    def _usual(self) -> float:
        """The share of the other split's rows that have a twin there."""
        return repeated_share(self.pair.other.hashes)

    @cached_property
    def _index(self) -> NearCopyIndex | None:
        other = self.pair.other
        rows = _sample(other, np.arange(len(other.rows)), MAX_ROWS)
        if len(rows) < MIN_NEAR_ROWS:
            return None
        queries = CHANCE_ROWS if self.is_audit else int(self.pair.is_new.sum())
        return NearCopyIndex.fit(other.version.rows(other.rows[rows]).features, queries)

    def _near(self, rows: Ints, size: int) -> tuple[Ints, Nearest] | None:
        """A sample of these rows, and what each is nearest to."""
        if len(rows) < MIN_ORIGINALS or not self._index:
            return None
        own = self.pair.own
        rows = _sample(own, rows, size)
        return rows, self._index(own.version.rows(own.rows[rows]).features)

    @cached_property
    def _old_near(self) -> tuple[Ints, Nearest] | None:
        return self._near(self._old[self._exact[self._old] < 0], CHANCE_ROWS)

    @cached_property
    def _left_out(self) -> Nearest:
        assert self._index
        return self._index.left_out(CHANCE_ROWS)

    def _usual_near(self, band: tuple[float, float]) -> tuple[float, int]:
        """The share of the other split's rows that nearly copy another of them, and of how many."""
        return float(np.mean(_within(self._left_out, band) >= 0)), len(self._left_out.ratios)


def _sample(split: Split, rows: Ints, size: int) -> Ints:
    """Distinct rows, chosen and ordered by hash."""
    size = min(size, max(MAX_CELLS // len(split.version.views[0].names), CHANCE_ROWS // 2))
    ranks = mix(split.version.row_hashes[split.rows[rows]])
    if len(rows) > 2 * size:
        is_low = ranks <= np.partition(ranks, 2 * size)[2 * size]
        rows, ranks = rows[is_low], ranks[is_low]
    return rows[first_rows(ranks)[:size]]


def _within(nearest: Nearest, band: tuple[float, float]) -> Ints:
    return np.where((nearest.ratios >= band[0]) & (nearest.ratios < band[1]), nearest.originals, -1)


def _distinct(originals: Ints) -> int:
    return int(np.count_nonzero(count_codes(originals, 0)))


def _less(hashes: Hashes, others: Hashes) -> Hashes:
    """The difference of two multisets."""
    return np.delete(hashes, common(hashes, others)[0])


def _uneven(rate: float) -> float:
    return UNEVEN * rate / (1 + (UNEVEN - 1) * rate)


def _is_significant(hits: float, rows: int, usual: float, usual_rows: int) -> bool:
    """A G-test of a rate against the usual one, which was itself measured on `usual_rows`."""
    usual = _uneven(usual)
    table: Floats = np.array([[hits, rows - hits], [usual * usual_rows, (1 - usual) * usual_rows]])
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    filled, by_chance = table[table > 0], expected[table > 0]
    evidence = float(filled @ np.log(filled / by_chance))
    return hits > usual * rows and evidence > BEYOND_CHANCE
