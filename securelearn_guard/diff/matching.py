"""Find, for each current row, the trusted row that it is or was.

Rows with equal features are paired by their hashes, which is all that most changes need. If both versions
have rows left, `RewriteMatcher` follows them through whatever was done to the columns.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask, first_rows
from securelearn_guard.diff import linkage
from securelearn_guard.diff.classes import Classes, find_classes, find_renames
from securelearn_guard.diff.hashing import Pairs
from securelearn_guard.diff.linkage import Encoding, Links
from securelearn_guard.diff.rewrites import (
    MIN_ROWS,
    NEARLY_ALL,
    SAMPLE_ROWS,
    ChangeExtent,
    ColumnPairs,
    RowSubset,
    depends,
    find_edits,
    own_columns,
    sample_of,
    translate,
    with_imputed,
)
from securelearn_guard.diff.shard_files import File, secret_salt
from securelearn_guard.diff.shards import (
    KEY,
    AlignedVersion,
    RowIdentities,
    VersionIndex,
    index_version,
)
from securelearn_guard.diff.targets import find_rewrite, find_targets
from securelearn_guard.diff.view import Alignment
from securelearn_guard.runner import Runner

MAX_ROUNDS = 5  # each round's new pairs may show what became of values that no earlier pair had


@dataclass(frozen=True, eq=False)
class Origins:
    """Where each current row comes from."""

    pairs: Pairs
    same: Mask  # the current rows that have their origin's features, or what a rewrite made of them
    certain: bool = True  # whether rows could be told apart, so that a label cannot have moved unseen
    rewritten: tuple[str, ...] = ()  # the current columns that hold trusted features in another encoding
    recomputed: bool = False  # most of those do not follow from any one trusted column


@dataclass(frozen=True)
class Match:
    """Both versions in the columns that they share, and how their rows and classes correspond."""

    alignment: Alignment
    current_index: VersionIndex
    trusted_index: VersionIndex
    classes: Classes
    current: AlignedVersion
    trusted: AlignedVersion
    origins: Origins


def match(current: list[File], trusted: list[File], alignment: Alignment, run: Runner) -> Match:
    """Pair the rows. If that shows classes to have been renamed, pair them again under the new names."""
    salt = secret_salt([*current, *trusted])
    index = index_version(current, alignment.current, run, salt)
    trusted_index = index_version(trusted, alignment.trusted, run, salt, index)

    def match_as(classes: Classes) -> Match:
        after, before = index.aligned(classes.current, run), trusted_index.aligned(classes.trusted, run)
        identities = index.identities(after), trusted_index.identities(before)
        pairs, ids = _pair_equal_rows(alignment, after, before, *identities)
        origins = Origins(pairs, pairs.origins >= 0)
        if alignment.replaces_columns or all(map(len, pairs.free())):
            columns = index.columns, trusted_index.columns
            selections = map(
                RowSubset, (after, before), columns, _rows_to_study(alignment, pairs, before), strict=False
            )
            with np.errstate(all="ignore"):  # cells may be infinite, or as large as a float can be
                origins = RewriteMatcher(alignment, pairs, ids, identities, *selections).origins()
        return Match(alignment, index, trusted_index, classes, after, before, origins)

    found = match_as(find_targets(index.task, index.spellings, trusted_index.spellings))
    labels, trusted_labels = found.current.labels, found.trusted.labels
    origins = found.origins.pairs.origins
    if index.task != "classification":
        if rewrite := find_rewrite(index.task, found.classes.names, labels, trusted_labels, origins):
            return match_as(find_targets(index.task, index.spellings, trusted_index.spellings, rewrite))
    elif renames := find_renames(
        found.classes.names, labels, trusted_labels, origins, found.trusted.row_hashes
    ):
        return match_as(find_classes(index.spellings, trusted_index.spellings, renames))
    return found


def _pair_equal_rows(
    alignment: Alignment,
    after: AlignedVersion,
    before: AlignedVersion,
    current: RowIdentities,
    trusted: RowIdentities,
) -> tuple[Pairs, list[str]]:
    """Pair rows that are equal in the shared columns, and name the IDs that were not renumbered."""
    start, names = Pairs(len(current.labels), len(trusted.labels)), sorted(current.ids.keys() & trusted.ids)
    starts = {shard.file: shard.start for shard in before.shards}
    for shard in after.shards:
        if shard.file in starts:
            rows = np.arange(len(shard.labels))
            start.link(shard.start + rows, starts[shard.file] + rows)
    if not alignment.current.names:
        return start, names

    def join(pairs: Pairs, ids: list[Hashes], trusted_ids: list[Hashes]) -> Pairs:
        ids, trusted_ids = [*ids, current.salted_hashes], [*trusted_ids, trusted.salted_hashes]
        return pairs.join([*ids, current.labels], [*trusted_ids, trusted.labels]).join(ids, trusted_ids)

    best, steady = join(deepcopy(start), [], []), []
    enough = len(start) + NEARLY_ALL * (len(best) - len(start))
    for name in names:
        pairs = join(deepcopy(start), [current.ids[name]], [trusted.ids[name]])
        if len(pairs) >= enough:
            best = join(pairs, [], [])
            steady.append(name)
    return best, steady


def _rows_to_study(alignment: Alignment, pairs: Pairs, trusted: AlignedVersion) -> tuple[Ints, Ints]:
    """The rows with no partner, and enough of the others to show what stayed the same."""
    (added, removed), (rows, origins) = pairs.free(), pairs.linked()
    size = max(2 * SAMPLE_ROWS, 2 * min(len(added), len(removed)))
    if len(rows) > size and not alignment.replaces_columns:
        hashes = trusted.row_hashes[origins]
        chosen = hashes <= np.partition(hashes, size)[size]
        rows, origins = rows[chosen], origins[chosen]
    return np.sort(np.concatenate([added, rows])), np.sort(np.concatenate([removed, origins]))


@dataclass(frozen=True, eq=False)
class ColumnRewrites:
    """What some pairs of rows show was done to the columns."""

    edited: Mask  # of the pairs: those that no rewrite accounts for
    mapped: frozenset[str] = frozenset()  # current columns that were rewritten, and follow from a trusted one
    recomputed: frozenset[str] = frozenset()  # those that were rewritten, and do not

    @property
    def is_rewrite(self) -> bool:
        return bool(self.mapped or self.recomputed)

    @property
    def is_recomputed(self) -> bool:
        """If so, the few columns that seem to follow from their former values do so only loosely."""
        return len(self.recomputed) > len(self.mapped)


class RewriteMatcher:
    """Pairs rows through a rewrite, in four steps.

    1. Guess most pairs from what the rewrite left intact, and keep the first guess that the rows bear out.
    2. Learn from those pairs what became of each column, and translate the trusted rows likewise.
    3. Pair the remaining rows, which are now equal or nearly so.
    4. Find the pairs that the rewrite does not account for, which are edits.

    With no rewrite, the translation changes nothing. Rows are numbered among those that were selected.
    """

    def __init__(
        self,
        alignment: Alignment,
        equal: Pairs,
        steady_ids: Sequence[str],
        identities: tuple[RowIdentities, RowIdentities],
        current: RowSubset,
        trusted: RowSubset,
    ) -> None:
        self._alignment, self._all_equal, self._steady_ids = alignment, equal, steady_ids
        self._selections = current, trusted
        self._current, self._trusted = identities[0].take(current.rows), identities[1].take(trusted.rows)
        self._columns = ColumnPairs(alignment, current, trusted)
        self._equal = self._no_pairs()
        rows = np.flatnonzero(equal.origins[current.rows] >= 0)
        self._equal.link(rows, np.searchsorted(trusted.rows, equal.origins[current.rows[rows]]))

    def origins(self) -> Origins:
        guess, is_related = self._guess()
        pairs, found = deepcopy(self._equal), ColumnRewrites(np.zeros(0, bool))
        if guess is not None:
            found = self._explain(guess, is_related)
            if not found.is_recomputed and found.edited.mean() > 0.5:  # they are not the same rows after all
                found = ColumnRewrites(found.edited)
            elif found.is_rewrite or self._alignment.replaces_columns:
                pairs = self._no_pairs()
                pairs.link(guess[0][~found.edited], guess[1][~found.edited])
                if not found.edited.any() and not all(map(len, pairs.free())):
                    return self._conclude(pairs, found, is_guessed=True)
        for _ in range(MAX_ROUNDS):
            known, paired = found.mapped, len(pairs)
            if all(map(len, pairs.free())):
                self._pair_the_rest(pairs, found)
            found = self._explain(pairs.linked(), is_related)
            has_learnt = found.is_rewrite and (len(pairs) > paired or not found.mapped <= known)
            if not has_learnt or not all(map(len, pairs.free())):
                break
        return self._conclude(pairs, found, is_guessed=guess is not None)

    # Step 1

    def _guess(self) -> tuple[Links | None, bool]:
        """Most of the pairs, and whether their features are shown to be of the same rows."""
        current, trusted, probes = self._current, self._trusted, self._columns.probes
        size, is_replaced = min(len(current.labels), len(trusted.labels)), self._alignment.replaces_columns
        likely, doubtful = [], []
        for links, name in self._guesses():
            if 2 * len(links[0]) >= size or (name == KEY and len(links[0]) >= MIN_ROWS):
                misses = linkage.disagreements(probes, links, trusted.labels)
                typical = float(np.median(misses)) if len(misses) else 1
                if typical < 1 - NEARLY_ALL and len(links[0]) > NEARLY_ALL * size:
                    return links, True
                if typical < 0.5:
                    likely.append(((1 - typical) * len(links[0]), links))
                else:
                    doubtful.append((links, name, bool((misses < 1 - NEARLY_ALL).any())))
        best = max(likely, key=lambda each: each[0])[1] if likely else None
        if not is_replaced and len(self._equal) > NEARLY_ALL * size:
            return best, True
        whole = self._is_whole([name for pair in probes for name in pair.names])
        nearest = linkage.by_ranks(probes, current.labels, trusted.labels, whole=whole)
        if 2 * len(nearest[0]) >= size and (best is None or not self._includes(best, nearest)):
            best = nearest
        return self._best_of(doubtful) if best is None else (best, True)

    def _includes(self, links: Links, others: Links) -> bool:
        pairs = self._no_pairs()
        pairs.link(*links)
        hashes, origins = self._trusted.row_hashes, pairs.origins[others[0]]
        return bool(np.mean((origins >= 0) & (hashes[origins] == hashes[others[1]])) > NEARLY_ALL)

    def _guesses(self) -> Iterator[tuple[Links, str | None]]:
        """Each with the ID or key that it goes by."""
        current, trusted = self._current, self._trusted
        for name in sorted(current.ids.keys() & trusted.ids):
            yield linkage.by_unique(current.ids[name], trusted.ids[name]), name
        yield linkage.by_order(current.labels, trusted.labels), None
        yield from ((links, "kept columns") for links in linkage.by_kept_columns(self._columns.probes))

    def _best_of(self, guesses: Sequence[tuple[Links, str | None, bool]]) -> tuple[Links | None, bool]:
        """Of guesses that most columns do not bear out, as when the features are new embeddings."""
        ranked: list[tuple[bool, float, int, Links, bool]] = []
        alignment = self._alignment
        is_new = alignment.replaces_columns and len(alignment.gained) >= len(alignment.current.names)
        for links, name, some_agree in guesses:
            if name == KEY and KEY in self._steady_ids:
                return links, True
            labels, trusted_labels = self._current.labels[links[0]], self._trusted.labels[links[1]]
            agreement = linkage.label_agreement(labels, trusted_labels)
            is_real = name != "kept columns" and self._neighbours_agree(links)
            if name is None and not is_real:
                # The labels of any two files agree in order, if both are sorted by them.
                shifted = linkage.label_agreement(labels[1:], trusted_labels[:-1])
                agreement *= is_new and 2 * (1 - agreement) < 1 - shifted
            if is_real or agreement > 0.5:
                is_related = is_real or some_agree or is_new
                ranked.append((is_real, agreement, -len(ranked), links, is_related))
        return max(ranked)[3:] if ranked else (None, False)

    def _neighbours_agree(self, links: Links) -> bool:
        chosen = np.sort(sample_of(len(links[0]))[: SAMPLE_ROWS // 4])
        (current, trusted), origins = self._selections, links[1][chosen]
        now, later = (own_columns(current, rows[chosen]) for rows in (links[0], linkage.lagged(links[0])))
        classes = self._trusted.labels[origins]
        return linkage.neighbours_agree(now, later, own_columns(trusted, origins), classes)

    # Steps 2 and 4

    def _explain(self, links: Links, is_related: bool) -> ColumnRewrites:
        rows, origins = links
        edited, mapped, recomputed = np.zeros(len(rows), bool), set[str](), set[str]()
        if not len(rows):
            return ColumnRewrites(edited)
        differ = self._current.salted_hashes[rows] != self._trusted.salted_hashes[origins]
        if not (differ.any() or self._alignment.replaces_columns):
            return ColumnRewrites(edited)
        share = 1 if self._alignment.replaces_columns else float(differ.mean())
        all_rows = is_related and share > NEARLY_ALL
        misses = linkage.disagreements(self._columns.probes if all_rows else (), links)
        extent = ChangeExtent(share > 0.5, all_rows, bool(len(misses) and np.median(misses) > 0.5))
        rewrites = []
        for pair in (each.take(rows, origins) for each in self._columns):
            if not (pair.shared or depends(pair)):
                continue
            edits = find_edits(pair, extent)
            if not pair.shared and edits.mean() > 1 - NEARLY_ALL:
                continue  # it was made from more than that one column
            edited |= edits
            if (rewritten := (pair.changed | (not pair.shared)) & ~edits).any():
                is_mapped = pair.changed.mean() < 0.5 or depends(pair)
                rewrites.append((pair.names, is_mapped, np.packbits(rewritten)))
        size = len(rows) if is_related else min(len(self._current.labels), len(self._trusted.labels))
        if np.count_nonzero(~edited) < (1 - NEARLY_ALL) * size:  # too few follow the rule for it to be one
            return ColumnRewrites(differ | edited)
        unedited = np.packbits(~edited)
        for names, is_mapped, bits in rewrites:
            if (bits & unedited).any():  # rows that were wrongly paired can seem to follow a rule
                (mapped if is_mapped else recomputed).update(names)
        if not self._columns.complete:  # the columns that were not studied are taken to be like the others
            if not extent.most_rows:
                return ColumnRewrites(differ)
            (recomputed if extent.all_columns else mapped).update(
                {*self._alignment.current.names} - mapped - recomputed
            )
        return ColumnRewrites(
            edited if mapped or recomputed else differ, frozenset(mapped), frozenset(recomputed)
        )

    def _translate(
        self, pairs: Pairs, found: ColumnRewrites, rows: Ints, origins: Ints
    ) -> tuple[Encoding, bool]:
        """Some rows in the current encoding, and whether that has all of the current features."""
        columns: list[tuple[Floats, Floats, bool]] = []
        links, used = pairs.linked(), list[str]()
        for pair in self._columns:
            is_mapped, values = pair.names[0] in found.mapped, (pair.current.values, pair.trusted.values)
            if is_mapped and pair.trusted.kind == "text":
                values = pair.current.normalized, pair.trusted.normalized
            elif is_mapped and len(links[0]) and not found.is_recomputed:
                values = pair.current.values, translate(pair, *links)
            elif is_mapped or not pair.shared or pair.names[0] in found.recomputed:
                continue
            else:
                values = values[0], with_imputed(*values)
            columns.append((values[0][rows], values[1][origins], pair.current.kind == "number"))
            used += pair.names
        return Encoding(columns), self._is_whole(used)

    # Step 3

    def _pair_the_rest(self, pairs: Pairs, found: ColumnRewrites) -> None:
        """From the surest evidence to the weakest. Labels choose only among rows that are equally alike."""
        (added, removed), usual = pairs.free(), self._distinct_trusted_rows
        encoding, is_whole = self._translate(pairs, found, added, np.concatenate([removed, usual]))
        labels, trusted_labels = self._current.labels[added], self._trusted.labels[removed]
        rest, size = Pairs(len(added), len(removed)), len(removed)

        def join(hashes: Hashes, trusted_hashes: Hashes, *, is_sure: bool = False) -> None:
            """`trusted_hashes` goes on with those of the distinct rows, which show what chance does."""
            rows, origins = rest.free()
            if is_sure or linkage.agree_beyond_chance(
                hashes[rows], trusted_hashes[origins], trusted_hashes[size:]
            ):
                rest.join([hashes, labels], [trusted_hashes[:size], trusted_labels])
                rest.join([hashes], [trusted_hashes[:size]])

        if encoding.columns:
            hashes, trusted_hashes = encoding.hashes(0), encoding.hashes(1)
            join(hashes, trusted_hashes, is_sure=is_whole)
        if KEY in self._steady_ids:
            rest.join([self._current.ids[KEY][added]], [self._trusted.ids[KEY][removed]])
        rows, origins = rest.free()
        if any(is_numeric for *_, is_numeric in encoding.columns) and len(rows) and len(origins):
            points, trusted_points = encoding.points()
            candidates = points[rows], trusted_points[origins], trusted_hashes[origins]
            near = None if found.is_rewrite else linkage.nearest_of_most(*candidates)
            if near is None:
                margin = linkage.CLEAR**2 if found.is_rewrite else linkage.CERTAIN
                near = linkage.near_copies(*candidates, trusted_points[size:], margin)
            snapped = hashes.copy()
            twins = origins[near[near >= 0]]
            snapped[rows[near >= 0]] = trusted_hashes[twins]
            if (near >= 0).any():
                join(snapped, trusted_hashes, is_sure=True)
        for name in self._steady_ids:
            self._pair_by_id(pairs, rest, added, removed, name)
        width = len(encoding.columns)
        if width > 1 and width * (len(added) + size) <= linkage.MAX_STEPS:
            for cells, trusted_cells in zip(encoding.cell_hashes(0), encoding.cell_hashes(1), strict=True):
                if all(map(len, rest.free())):
                    join(hashes - cells, trusted_hashes - trusted_cells)  # equal in all columns but one
        rows, origins = rest.linked()
        pairs.link(added[rows], removed[origins])

    def _pair_by_id(self, pairs: Pairs, rest: Pairs, added: Ints, removed: Ints, name: str) -> None:
        """By an ID that no one vouched for, if the rows paired so far have kept theirs and labels agree."""
        ids, trusted_ids = self._current.ids[name], self._trusted.ids[name]
        proposed = deepcopy(rest).join([ids[added]], [trusted_ids[removed]]).linked()

        def with_pairs(links: Links) -> Links:
            rows, origins = pairs.linked()
            return np.append(rows, added[links[0]]), np.append(origins, removed[links[1]])

        rows, origins = with_pairs(rest.linked())
        differ = self._current.salted_hashes[rows] != self._trusted.salted_hashes[origins]
        if differ.any() and np.mean(ids[rows[differ]] == trusted_ids[origins[differ]]) < NEARLY_ALL:
            return
        rows, origins = with_pairs(proposed)
        if linkage.label_agreement(self._current.labels[rows], self._trusted.labels[origins]) > 0.5:
            rest.link(*proposed)

    def _conclude(self, pairs: Pairs, found: ColumnRewrites, *, is_guessed: bool) -> Origins:
        """In the numbers that rows have in their whole version."""
        alignment, (current, trusted) = self._alignment, self._selections
        whole, (rows, origins) = deepcopy(self._all_equal), pairs.linked()
        whole.origins[current.rows], whole.taken[trusted.rows] = -1, False
        whole.link(current.rows[rows], trusted.rows[origins])
        same = whole.origins >= 0
        same[current.rows[rows[found.edited]]] = False
        certain, recomputed = True, found.recomputed
        if alignment.replaces_columns and not is_guessed:
            distinct = len(first_rows(self._trusted.row_hashes))
            certain = bool(alignment.current.names) and 2 * distinct >= len(trusted.rows)
        elif not alignment.current.names:
            recomputed |= {*alignment.gained} - found.mapped
        rewritten = tuple(
            name for name in current.columns.names if name in found.mapped or name in recomputed
        )
        return Origins(whole, same, certain, rewritten, len(recomputed) > len(found.mapped))

    def _no_pairs(self) -> Pairs:
        return Pairs(len(self._current.labels), len(self._trusted.labels))

    def _is_whole(self, names: Sequence[str]) -> bool:
        """Whether rows that are equal in these columns cannot be told apart by others."""
        needed = self._selections[0].columns if self._alignment.replaces_columns else self._alignment.current
        return len(names) >= len(needed.names)

    @cached_property
    def _distinct_trusted_rows(self) -> Ints:
        if not self._alignment.current.names:
            return sample_of(len(self._trusted.labels))
        return first_rows(self._trusted.row_hashes)[: 2 * SAMPLE_ROWS]
