"""Find, for each current row, the trusted row that it is or was."""

from __future__ import annotations

import secrets
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask, first_rows
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.classes import Classes, find_classes, find_renames
from securelearn_guard.diff.columns import Alignment, rounded, steady_columns
from securelearn_guard.diff.hashing import fingerprint, hash_columns, mix
from securelearn_guard.diff.pairs import Pairs, common
from securelearn_guard.diff.sampling import choose
from securelearn_guard.diff.shards import KEY, File, Marks, Shard, Side, VersionIndex, take_census
from securelearn_guard.diff.view import View
from securelearn_guard.formats.table import Features
from securelearn_guard.runner import Runner
from securelearn_guard.threads import in_chunks

MARGIN = 10


def beyond_chance(found: int, added: int, removed: int, alike: int, sample: int) -> bool:
    """Whether `found` likenesses are far more than expected, if `alike` pairs of a sample are as alike."""
    scale = MARGIN * added * removed / max(1, sample * (sample - 1) // 2)
    # A sample with no such pair may just be too small to show one, unless most rows were found.
    return found > scale * (alike if 2 * found >= min(added, removed) else alike + 1)


def agree_beyond_chance(added: Hashes, removed: Hashes, sample: Hashes) -> bool:
    """Each is a hash of some of the columns; `sample` is of trusted rows that differ in some column."""
    counts = np.unique(sample, return_counts=True)[1]
    found, alike = len(common(added, removed)[0]), int(counts @ (counts - 1)) // 2
    return beyond_chance(found, len(added), len(removed), alike, len(sample))


STEADY = 0.9  # of the rows that pair by their values, the share that must have kept their ID


def pair_by_values(start: Pairs, current: Marks, trusted: Marks) -> tuple[Pairs, list[str]]:
    """Pair rows with the same features, and name the IDs that were not renumbered."""

    def join(pairs: Pairs, ours: list[Hashes], theirs: list[Hashes]) -> Pairs:
        ours, theirs = [*ours, current.salted_hashes], [*theirs, trusted.salted_hashes]
        return pairs.join([*ours, current.labels], [*theirs, trusted.labels]).join(ours, theirs)

    best, steady = join(deepcopy(start), [], []), []
    enough = len(start) + STEADY * (len(best) - len(start))
    for name in sorted(current.ids.keys() & trusted.ids.keys()):
        pairs = join(deepcopy(start), [current.ids[name]], [trusted.ids[name]])
        if len(pairs) >= enough:
            best = join(pairs, [], [])
            steady.append(name)
    return best, steady


def pair_by_id(pairs: Pairs, ours: Hashes, theirs: Hashes, current: Marks, trusted: Marks) -> None:
    """Pair the free rows by an ID that no one vouched for, if the rows paired so far, or labels, agree."""
    rows, origins = pairs.linked()
    edited = current.salted_hashes[rows] != trusted.salted_hashes[origins]
    if edited.any() and np.mean(ours[rows[edited]] == theirs[origins[edited]]) < STEADY:
        return
    rows, origins = deepcopy(pairs).join([ours], [theirs]).linked()
    if len(rows) and _agree(current.labels[rows], trusted.labels[origins]):
        pairs.link(rows, origins)


def identifies(hashes: Hashes) -> bool:
    """Whether most rows have a hash of their own."""
    return 2 * int(np.count_nonzero(np.diff(np.sort(hashes)))) >= len(hashes)


def _agree(ours: Ints, theirs: Ints) -> bool:
    """Whether labels agree more than half way from chance to always: Cohen's kappa over a half."""
    size = int(max(ours.max(), theirs.max())) + 2
    chance = np.bincount(ours + 1, minlength=size) @ np.bincount(theirs + 1, minlength=size) / len(ours) ** 2
    return 2 * np.mean(ours == theirs) > 1 + chance


DIMENSIONS = 8  # few enough for a k-d tree to be quick, and enough that rows seldom meet by chance
NEAR = 0.15  # standard deviations in a typical column
CLEAR = 2.5  # how many times farther the second nearest row must be
CERTAIN = 50  # the same, for a row on its own, when most added rows are not near a removed one
TRIAL_ROWS = 2_000
MOST_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class Sketcher:
    """A random projection that keeps distances. Rows whose words differ land far apart."""

    centre: Floats
    weights: Floats

    @classmethod
    def fit(cls, sample: Features) -> Self:
        numbers = np.ma.masked_invalid(sample.numbers.astype(np.float64))
        with np.errstate(all="ignore"):
            centre, spread = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        directions = np.random.default_rng(0).normal(size=(len(centre), DIMENSIONS))
        scale = np.where(spread > 0, spread, 1) * np.sqrt(len(centre) * DIMENSIONS)
        return cls(centre, directions / scale[:, None])

    def __call__(self, features: Features) -> Floats:
        words = hash_columns(features.words, len(features))
        offsets = mix(words).view(np.int8).reshape(-1, DIMENSIONS) / 4
        numbers = np.nan_to_num(features.numbers - self.centre, posinf=0, neginf=0).clip(-1e30, 1e30)
        return ((numbers @ self.weights).clip(-1e15, 1e15) + offsets).astype(np.float32)


def snap(added: Floats, removed: Floats, row_hashes: Hashes, sample: Floats) -> Ints:
    """For each added row, the first removed row that it is clearly a near copy of, or -1.

    `sample` holds distinct trusted rows, which show how often unrelated ones are near.
    """
    from scipy.spatial import KDTree  # takes 0.3 s, and most changes do not get this far

    firsts = first_rows(row_hashes)
    tree = KDTree(removed[firsts], balanced_tree=False)

    def nearest(points: Floats, margin: float, reach: float = NEAR * CLEAR) -> Ints:
        distances, rows = tree.query(points, k=2, distance_upper_bound=reach, workers=-1)
        clear = distances[:, 0] * margin <= np.minimum(distances[:, 1], reach)
        return np.where(clear, np.append(firsts, -1)[rows[:, 0]], -1)

    # In a few dense columns, some unrelated rows are near by chance, but never half of them.
    trial = added[np.argsort(added[:, 1], kind="stable")[:: -(-len(added) // TRIAL_ROWS)]]
    found = nearest(trial, CLEAR)
    if np.mean(found >= 0) * len(added) >= min(len(added), len(removed)) / 2:
        # The search is far quicker if it goes little farther than rows were seen to move.
        moves = np.linalg.norm(trial[found >= 0] - removed[found[found >= 0]], axis=1)
        farthest = NEAR if len(trial) == len(added) else min(NEAR, 1.5 * float(moves.max()) + 1e-6)
        return nearest(added, CLEAR, farthest * CLEAR)
    radius = NEAR * CLEAR / CERTAIN
    close = np.isfinite(tree.query(added, distance_upper_bound=radius, workers=-1)[0])
    found, usual = np.full(len(added), -1), KDTree(sample)
    alike = (usual.count_neighbors(usual, radius) - len(sample)) // 2
    if beyond_chance(int(close.sum()), len(added), len(removed), alike, len(sample)):
        found[close] = nearest(added[close], CERTAIN)
    return found


MOST_COLUMNS = 200  # in anything wider, one cell moves a row so little that it is found as a near copy
MOST_CELLS = 16_000_000


def pair_by_all_but_one(added: Rows, removed: Rows, trusted: Rows) -> Pairs:
    """`trusted` is a sample of distinct rows."""
    features = trusted.features
    whole = View(features.number_names, tuple(features.categories), tuple(features.texts))
    pairs = Pairs(len(added), len(removed))
    for name in whole.names:
        # A print is the sum of the hashes of the cells.
        column = whole.only({name})
        ours, theirs, usual = (
            rows.row_hashes - fingerprint(column(rows.features)) for rows in (added, removed, trusted)
        )
        if agree_beyond_chance(ours, theirs, usual):
            pairs.join([ours, added.labels], [theirs, removed.labels]).join([ours], [theirs])
    return pairs


SAMPLE_ROWS = 3_000  # enough to tell how widely a column spreads, and how often rows agree by chance
RECOMPUTED = 0.9  # the share of the rows that must have new features under their old keys
STRAY = 5  # how many times farther than most a row has moved, if it was not just recomputed with them


@dataclass(frozen=True, eq=False)
class Origins:
    pairs: Pairs
    same: Mask  # the current rows that have their origin's features, or merely had them recomputed
    certain: bool  # whether rows could be told apart, so that a label cannot have moved unseen
    recomputed: bool = False


@dataclass(frozen=True)
class Matcher:
    alignment: Alignment
    current: Side
    trusted: Side
    ours: Marks
    theirs: Marks

    def by_values(self) -> tuple[Pairs, list[str]]:
        pairs = Pairs(len(self.ours.labels), len(self.theirs.labels))
        starts = {shard.file: shard.start for shard in self.trusted.shards}
        for shard in self.current.shards:
            if shard.file in starts:
                rows = np.arange(len(shard.labels))
                pairs.link(shard.start + rows, starts[shard.file] + rows)
        if not self.alignment.current.names:
            return pairs, [KEY] if KEY in self.ours.ids and KEY in self.theirs.ids else []
        return pair_by_values(pairs, self.ours, self.theirs)

    def finish(self, pairs: Pairs, ids: list[str]) -> Origins:
        """Go on from `by_values` to the rows whose features were edited."""
        same, before = pairs.origins >= 0, len(pairs)
        if KEY in ids:
            pairs.join([self.ours.ids[KEY]], [self.theirs.ids[KEY]])
            if len(pairs) and len(pairs) - before >= RECOMPUTED * len(pairs):
                return Origins(pairs, self._moved_together(pairs), certain=True, recomputed=True)
        self._by_nearness(pairs)
        for name in ids:
            pair_by_id(pairs, self.ours.ids[name], self.theirs.ids[name], self.ours, self.theirs)
        self._by_all_but_one(pairs)
        if self.unmatched(pairs) > 0.5:
            self._by_steady_columns(pairs)
        return Origins(pairs, same, certain=self._distinguishable(ids))

    def unmatched(self, pairs: Pairs) -> float:
        """The share of rows with no partner, in the shards that changed, in the version with fewer."""
        shared = set(self.current.files) & set(self.trusted.files)
        unchanged = sum(len(shard.labels) for shard in self.trusted.shards if shard.file in shared)
        most = min(len(pairs.origins), len(pairs.taken))
        return (most - len(pairs)) / max(1, most - unchanged)

    def probes(self) -> tuple[File, File]:
        """A shard that changed, and the trusted one that is likeliest to have held its rows."""
        ours = next(file for file in self.current.files if file not in self.trusted.files)
        theirs = [file for file in self.trusted.files if file not in self.current.files]
        return ours, next((file for file in theirs if file.source.path == ours.source.path), theirs[0])

    def _distinguishable(self, ids: list[str]) -> bool:
        alignment = self.alignment
        if not (alignment.blurred and alignment.gained):
            return True
        return bool(alignment.current.names) and (bool(ids) or identifies(self.theirs.row_hashes))

    def _by_nearness(self, pairs: Pairs) -> None:
        added, removed = pairs.free()
        sizes = len(added), len(removed)
        if not self.alignment.current.numbers or min(sizes) == 0 or max(sizes) > MOST_ROWS:
            return
        usual = self._sketcher(self._sample.features)
        found = snap(*self._sketches(added, removed), self.theirs.row_hashes[removed], usual)
        salted_hashes = self.ours.salted_hashes.copy()
        salted_hashes[added[found >= 0]] = self.theirs.salted_hashes[removed[found[found >= 0]]]
        pairs.join([salted_hashes, self.ours.labels], [self.theirs.salted_hashes, self.theirs.labels])
        pairs.join([salted_hashes], [self.theirs.salted_hashes])

    def _by_all_but_one(self, pairs: Pairs) -> None:
        (added, removed), width = pairs.free(), len(self.alignment.current.names)
        cells = (len(added) + len(removed)) * width
        if len(added) and len(removed) and 1 < width <= MOST_COLUMNS and cells <= MOST_CELLS:
            found = pair_by_all_but_one(self.current.rows(added), self.trusted.rows(removed), self._sample)
            rows, origins = found.linked()
            pairs.link(added[rows], removed[origins])

    def _by_steady_columns(self, pairs: Pairs) -> None:
        steady = steady_columns(self.alignment, *(file.table() for file in self.probes()))
        if not steady or len(steady) == len(self.alignment.current.names):
            return
        theirs = self.trusted.viewed(self.alignment.trusted.only(steady)).row_hashes
        ours = self.current.viewed(self.alignment.current.only(steady)).row_hashes
        added, removed = pairs.free()
        distinct = first_rows(self.theirs.row_hashes)
        if agree_beyond_chance(ours[added], theirs[removed], theirs[distinct]):
            pairs.join([ours, self.ours.labels], [theirs, self.theirs.labels]).join([ours], [theirs])

    def _moved_together(self, pairs: Pairs) -> Mask:
        """If features were only nudged, a row that moved far was edited under cover of the rest."""
        same = pairs.origins >= 0
        rows, origins = pairs.linked()
        if self.alignment.current.numbers and len(rows) <= MOST_ROWS:
            ours, theirs = self._sketches(rows, np.sort(origins))
            moves = np.linalg.norm(ours - theirs[np.argsort(np.argsort(origins))], axis=1)
            if (usual := float(np.median(moves))) < NEAR:
                same[rows] = moves <= max(NEAR, STRAY * usual)
        return same

    @cached_property
    def _sample(self) -> Rows:
        rows = choose(self.theirs.row_hashes, self.theirs.labels, SAMPLE_ROWS)
        return self.trusted.rows(rows[first_rows(self.theirs.row_hashes[rows])])

    @cached_property
    def _sketcher(self) -> Sketcher:
        return Sketcher.fit(self._sample.features)

    def _sketches(self, ours: Ints, theirs: Ints) -> tuple[Floats, Floats]:
        work = partial(_sketch, self._sketcher)
        return (
            np.concatenate(list(self.current.visit(work, ours))),
            np.concatenate(list(self.trusted.visit(work, theirs))),
        )


def _sketch(sketcher: Sketcher, shard: Shard, rows: Ints) -> Floats:
    table, width = shard.values(), len(shard.view.names)
    return np.concatenate(
        in_chunks(lambda part: sketcher(shard.rows(table, rows[part]).features), len(rows), width)
    )


# Looking for a rounding takes a second for a million rows, so there it must promise to explain enough.
LARGE, ENOUGH = 100_000, 0.01


@dataclass(frozen=True)
class Match:
    alignment: Alignment
    ours: VersionIndex
    theirs: VersionIndex
    classes: Classes
    current: Side
    trusted: Side
    origins: Origins


def match(current: list[File], trusted: list[File], alignment: Alignment, run: Runner) -> Match:
    salt = secrets.randbits(64)
    ours = take_census(current, alignment.current, run, salt)
    theirs = take_census(trusted, alignment.trusted, run, salt, ours)

    def matcher_for(classes: Classes) -> Matcher:
        after, before = ours.side(classes, run), theirs.side(classes, run)
        return Matcher(alignment, after, before, ours.marks(after), theirs.marks(before))

    classes = find_classes(ours.spellings, theirs.spellings)
    matcher = matcher_for(classes)
    pairs, ids = matcher.by_values()
    if alignment.exact and matcher.unmatched(pairs) > (ENOUGH if len(pairs.taken) > LARGE else 0):
        coarser = rounded(alignment, *(file.table() for file in matcher.probes()))
        if not coarser.exact:
            return match(current, trusted, coarser, run)
    origins = matcher.finish(pairs, ids)
    if renames := find_renames(classes.names, matcher.ours.labels, matcher.theirs.labels, pairs.origins):
        classes = find_classes(ours.spellings, theirs.spellings, renames)
        matcher = matcher_for(classes)
        origins = matcher.finish(*matcher.by_values())
    return Match(alignment, ours, theirs, classes, matcher.current, matcher.trusted, origins)
