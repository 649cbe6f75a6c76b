"""Rows that someone has verified: the digests to store, and the rows that stored digests accept."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, combinations, islice, permutations
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, Mask
from securelearn_guard.arrow import from_strings
from securelearn_guard.diff import digests_v1
from securelearn_guard.diff.change import Change
from securelearn_guard.diff.compare import DiffView
from securelearn_guard.diff.digests_v1 import Recomputed, among, short_hash, tags_of
from securelearn_guard.diff.hashing import canonical, fingerprint, hash_columns
from securelearn_guard.diff.shards import Shard, fingerprint_of
from securelearn_guard.diff.view import View, decode, is_array
from securelearn_guard.formats.table import DictColumn, Table, normalize_label
from securelearn_guard.review import Review, ShardLike
from securelearn_guard.sources.job import Job


def digests(
    review: Review, indexes: Ints, new_labels: Mapping[int, str]
) -> Iterator[tuple[ShardLike, Ints, str, list[str]]]:
    """The digests of these ascending rows. For each shard: its rows, its columns' digest, and theirs.

    `new_labels` has the labels that some of them are about to get.
    """
    for shard, rows in _by_shard(review, indexes):
        table = shard.table()
        if labels := {row - shard.start: new_labels[row] for row in rows.tolist() if row in new_labels}:
            table = replace(table, labels=_relabelled(table.labels, labels))
        yield shard, rows, *digest_rows(table, rows - shard.start, review.job.settings.key)


def former_labels(review: Review, indexes: Ints) -> list[str | None]:
    """For each of these ascending rows, the label that it had before `apply` corrected it, if it did."""
    stored = ((ROW.fullmatch(digest), was) for digest, was in review.job.former_labels.items())
    by_values = {Row(*found.groups()).values: was for found, was in stored if found}
    if not by_values:
        return [None] * len(indexes)
    tables = ((shard.table(), rows - shard.start) for shard, rows in _by_shard(review, indexes))
    return [
        by_values.get(it)
        for table, rows in tables
        for it in _values(table, rows, _view(table, _naming(table)))
    ]


def _relabelled(column: DictColumn, labels: Mapping[int, str]) -> DictColumn:
    spellings = dict.fromkeys([*column.values.to_pylist(), *labels.values()])
    positions, codes = {name: at for at, name in enumerate(spellings)}, column.codes.astype(int)
    codes[list(labels)] = [positions[label] for label in labels.values()]
    return DictColumn(codes, from_strings(spellings))


def columns_of(digest: str) -> str | None:
    """The name that the digests of rows share with the digest of their columns."""
    row, columns = ROW.fullmatch(digest), COLUMNS.fullmatch(digest)
    return row[3] if row else columns[1] if columns else None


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
    same, moved = (np.concatenate(it) for it in zip(*parts, strict=True))
    edited = change.reviewed[change.origins >= 0]
    old_rows = change.origins[change.origins >= 0]
    edited = edited[change.labels[edited] == change.trusted_labels[old_rows]]
    return same | (moved & ~np.isin(rows, edited))


# The digests. They must never change: users keep them in git.
#
# A row's digest, `row:TAG:VALUES:COLUMNS:FAR:KEY_TAG:KEY`, holds a SHA-256 of its label and features, and one
# of its label and key. A tag is cheap to work out for all rows, and says which few are worth hashing in full.
#
# COLUMNS names a second digest, `columns:NAME:COLUMNS:PROBES`, which rows that are accepted together share.
# It lists the hashed names of the features, so that a row can be hashed in the same columns after some are
# added or renamed. Its probes are short hashes of a few rows of the file, picked by their keys. If most of
# those have other values now, the features were recomputed; if not, a row with other values was edited.

MAX_COLUMNS = 1_000  # more are not listed, to keep the line short
MAX_GUESSES = 24  # at which new name is which old one; enough for every order of four
PROBES = 16

ROW = re.compile(r"row:([0-9a-f]{8}):(\w+):(\w+):([01]):([0-9a-f]{8}|):(\w*)")
COLUMNS = re.compile(r"columns:(\w+):((?:[0-9a-f]{12})*):((?:[0-9a-f]{12})*)")

Naming = Mapping[str, str]  # a column's hashed name, as stored -> its name in the table


class Row(NamedTuple):
    tag: str
    values: str
    columns: str
    far: str  # "1" if it lay far outside the other rows, so that it may do so again
    key_tag: str
    key: str


class Columns(NamedTuple):
    names: Sequence[str] = ()  # hashed, in the file's order
    probes: Sequence[str] = ()  # each a key's tag, and a byte for each half of the columns

    @classmethod
    def parse(cls, names: str, probes: str) -> Self:
        return cls(re.findall(".{12}", names), re.findall(".{12}", probes))


def digest_rows(table: Table, rows: Ints, key: Sequence[str]) -> tuple[str, list[str]]:
    """The digest of the table's columns, and that of each row."""
    naming, probes = _naming(table), ""
    key_tags = keys = [""] * len(rows)
    if key:
        all_tags = _key_tags(table, key)
        key_tags, keys = [f"{tag:08x}" for tag in all_tags[rows].tolist()], _keys(table, rows, key)
        probes = "".join(_probes(table, _unique(all_tags)[:PROBES], all_tags, list(naming), naming))
    body = f"{''.join(naming) if len(naming) <= MAX_COLUMNS else ''}:{probes}"
    name, view = short_hash([body])[:12], _view(table, naming)
    tags, values = tags_of(fingerprint(view(table.features, rows))).tolist(), _values(table, rows, view)
    far = _is_far(table, rows, table.features.names).tolist()
    return f"columns:{name}:{body}", [
        f"row:{tags[row]:08x}:{values[row]}:{name}:{far[row]:d}:{key_tags[row]}:{keys[row]}"
        for row in range(len(rows))
    ]


def find_accepted(
    table: Table, rows: Ints, key: Sequence[str], accepted: Collection[str], recomputed: Recomputed
) -> tuple[Mask, Mask]:
    """Of `rows`, those that have the accepted values, and those whose values were recomputed since."""
    same, moved = digests_v1.find_accepted(table, rows, key, accepted, recomputed)
    moved[moved] = ~_is_far(table, rows[moved], table.features.names)

    listed = {it[1]: Columns.parse(it[2], it[3]) for it in map(COLUMNS.fullmatch, accepted) if it}
    groups: dict[str, list[Row]] = {}
    for row in (Row(*it.groups()) for it in map(ROW.fullmatch, accepted) if it):
        groups.setdefault(row.columns, []).append(row)
    matcher = _Matcher(table, rows, key if recomputed != "no" else ())
    for name, stored in groups.items():
        columns = listed.get(name, Columns())
        same |= matcher.by_values(stored, columns)
        if matcher.is_recomputed(columns, recomputed):
            moved |= matcher.by_key(stored)
    return same, moved


class _Matcher:
    """Looks for stored rows among some rows of a table."""

    def __init__(self, table: Table, rows: Ints, key: Sequence[str]) -> None:
        self._table, self._rows, self._key = table, rows, key
        self._naming = _naming(table)
        self._tags: dict[frozenset[tuple[str, str]], Hashes] = {}

    def by_values(self, stored: Sequence[Row], columns: Columns) -> Mask:
        """By the guess at the columns that finds most: a wrong one finds rows with equal cells in two."""
        table, rows, best = self._table, self._rows, np.zeros(len(self._rows), bool)
        names = columns.names or list(self._naming)
        for naming in (each for each in self._guesses(names) if len(each) == len(names)):
            view, guess = _view(table, naming), frozenset(naming.items())
            if guess not in self._tags:
                self._tags[guess] = tags_of(fingerprint_of(view, table.features, rows))
            found = among(self._tags[guess], {row.tag for row in stored})
            hashes, added = _values(table, rows[found], view), set(table.features.names) - {*naming.values()}
            found = self._narrow(found, hashes, {row.values: row for row in stored}, added)
            best = max(best, found, key=np.count_nonzero)
            if np.count_nonzero(best) >= len(stored):
                break
        return best

    def by_key(self, stored: Sequence[Row]) -> Mask:
        found = among(self._key_tags[self._rows], {row.key_tag for row in stored if row.key})
        hashes = _keys(self._table, self._rows[found], self._key)
        return self._narrow(found, hashes, {row.key: row for row in stored}, self._table.features.names)

    def is_recomputed(self, columns: Columns, recomputed: Recomputed) -> bool:
        """Whether most probes have other values. In an audit they are the only evidence."""
        if not self._key:
            return False
        before = {probe[:8]: probe for probe in columns.probes}
        rows = self._key_rows[among(self._key_tags[self._key_rows], set(before))]
        if len(rows) < 2:  # one could be the accepted row itself
            return recomputed == "yes"
        names = columns.names or list(self._naming)
        # Without a review's word for it, both halves must differ: one does if a single column was rewritten.
        needed = 1 if recomputed == "yes" else min(2, len(names))
        for naming in self._guesses(names):
            pairs = [(it, before[it[:8]]) for it in _probes(self._table, rows, self._key_tags, names, naming)]
            changed = sum((new[8:10] != old[8:10]) + (new[10:] != old[10:]) >= needed for new, old in pairs)
            if 2 * changed <= len(rows):
                return False
        return True

    @cached_property
    def _key_tags(self) -> Hashes:
        return _key_tags(self._table, self._key)

    @cached_property
    def _key_rows(self) -> Ints:
        return _unique(self._key_tags)

    def _guesses(self, names: Sequence[str]) -> Iterator[Naming]:
        """The ways in which stored columns may be today's. Renamed ones most likely kept their order."""
        kept = {name: self._naming[name] for name in names if name in self._naming}
        lost = [name for name in names if name not in kept]
        new = [column for name, column in self._naming.items() if name not in kept]
        if len(new) < len(lost):
            yield kept
        orders = islice(chain(combinations(new, len(lost)), permutations(new, len(lost))), MAX_GUESSES + 1)
        for order in dict.fromkeys(orders):
            yield kept | dict(zip(lost, order, strict=True))

    def _narrow(
        self, found: Mask, hashes: Sequence[str], stored: Mapping[str, Row], unseen: Collection[str]
    ) -> Mask:
        """Keep in `found` the stored rows, less any that is now far out in a column that nobody has seen."""
        found[found] = [each in stored for each in hashes]
        was_far = np.array([stored[each].far == "1" for each in hashes if each in stored], bool)
        found[found] = was_far | ~_is_far(self._table, self._rows[found], unseen)
        return found


def _naming(table: Table) -> dict[str, str]:
    return {short_hash([name])[:12]: name for name in table.features.names}


def _view(table: Table, naming: Naming) -> View:
    """The columns under their stored names, in the order of those."""
    features = table.features
    numbers, categories, texts = (
        tuple(sorted(name for name, column in naming.items() if column in kind))
        for kind in (set(features.number_names), features.categories, features.texts)
    )
    return View(numbers, categories, texts, renamed=naming)


def _labels(table: Table, rows: Ints) -> list[str | None]:
    return [spelling and normalize_label(spelling) for spelling in decode(table.labels.take(rows))]


def _values(table: Table, rows: Ints, view: View) -> list[str]:
    features = view(table.features, rows)
    strings = [decode(features.strings[name]) for name in sorted(features.strings)]
    numbers = canonical(features.numbers).astype("<f8")
    cells = zip(_labels(table, rows), *strings, strict=True)
    return [short_hash(list(row), numbers[position].tobytes()) for position, row in enumerate(cells)]


def _keys(table: Table, rows: Ints, key: Sequence[str]) -> list[str]:
    columns = [decode(table.others[name].take(rows)) for name in key]
    return [short_hash(list(cells)) for cells in zip(_labels(table, rows), *columns, strict=True)]


def _key_tags(table: Table, key: Sequence[str]) -> Hashes:
    """Of every row. The key's columns count by their order in the policy, so they may be renamed."""
    columns = {str(position): table.others[name] for position, name in enumerate(key)}
    return tags_of(hash_columns(columns, len(table)))


def _unique(key_tags: Hashes) -> Ints:
    """The rows whose tag no other row has, in the order of their tags."""
    _, rows, counts = np.unique(key_tags, return_index=True, return_counts=True)
    return rows[counts == 1]


def _probes(table: Table, rows: Ints, key_tags: Hashes, names: Sequence[str], naming: Naming) -> list[str]:
    halves = [
        fingerprint(_view(table, {it: naming[it] for it in half if it in naming})(table.features, rows))
        for half in (sorted(names)[::2], sorted(names)[1::2])
    ]
    columns = (key_tags[rows].tolist(), *(half.tolist() for half in halves))
    return [f"{tag:08x}{even % 256:02x}{odd % 256:02x}" for tag, even, odd in zip(*columns, strict=True)]


def _is_far(table: Table, rows: Ints, names: Collection[str]) -> Mask:
    """Whether a row's number in a named column is farther from the other rows' range than that is wide.

    The columns of an array share one range, since each by itself may be nearly always zero.
    """
    features, wanted = table.features, set(names)
    columns = [position for position, name in enumerate(features.number_names) if name in wanted]
    if table.image_column or not (columns and 0 < len(rows) < len(table)):
        return np.zeros(len(rows), bool)
    others, axis = np.delete(features.numbers, rows, axis=0), None if is_array(table) else 0
    low, high = (canonical(np.atleast_1d(end.reduce(others, axis))) for end in (np.fmin, np.fmax))
    with np.errstate(invalid="ignore", over="ignore"):
        far = (features.numbers[rows] < 2 * low - high) | (features.numbers[rows] > 2 * high - low)
    return far[:, columns].any(axis=1)
