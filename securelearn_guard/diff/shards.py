"""One version of a data set, as shards that are read once, indexed, and visited one at a time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, Mask, count_codes
from securelearn_guard.config.settings import Settings, Task
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.classes import encode_labels
from securelearn_guard.diff.hashing import combine, fingerprint, hash_columns
from securelearn_guard.diff.shard_files import (
    File,
    SpillFile,
    changed_meanwhile,
    find_digests,
    read_unsharded,
    values_of,
)
from securelearn_guard.diff.view import View, compact, concat_strings, decode, empty_columns, stack, used
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats.images import ImageRows
from securelearn_guard.formats.table import DictColumn, Features, Reading, SparseRows, Table
from securelearn_guard.result import Place
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Source
from securelearn_guard.threads import in_chunks


def task_of(files: Sequence[File]) -> Task:
    return files[0].settings.task if files else "classification"


def open_files(sources: tuple[Source, ...], settings: Settings, like: Reading | None = None) -> list[File]:
    """The first file with rows is read at once, and decides how the columns of the others are read."""
    if len(sources) == 1:
        return [File(sources[0], settings, like, kept=read_unsharded(sources[0], settings, like))]
    spill = SpillFile()
    for position, source in enumerate(sources):
        first = File(source, settings, like, spill)
        with suppress(NoRowsError):
            reading = first.table().reading
            return [first, *(File(other, settings, reading, spill) for other in sources[position + 1 :])]
    raise NoRowsError(f"{sources[0].path} has no rows, and nor has any other shard of its data set")


def open_current(sources: tuple[Source, ...], settings: Settings, trusted: Table) -> list[File]:
    """Columns keep their trusted kinds, except numbers that have all become words, as by binning."""
    like = trusted.reading
    files = open_files(sources, settings, like)
    table = files[0].table()
    emptied = (empty_columns(table.features) - empty_columns(trusted.features)) & {*like.columns}
    if not emptied & {*table.features.number_names}:
        return files
    kinds = {name: kind for name, kind in like.columns.items() if name not in emptied}
    return open_files(sources, settings, replace(like, columns=kinds))


def open_trusted(sources: tuple[Source, ...], settings: Settings) -> list[File]:
    """As `open_files`, but without what it takes to write the files again."""
    try:
        files = open_files(sources, settings)
    except InputError:
        if not (settings.key or settings.holdout):
            raise
        # The version may be older than the columns that these name.
        aside = (*settings.ignore, *settings.key)
        files = open_files(sources, replace(settings, key=(), holdout=False, ignore=aside))
    if files[0].kept is not None:
        files[0].kept = values_of(files[0].kept)
    return files


def share_unchanged(trusted: list[File], current: list[File], run: Runner) -> list[File]:
    """Let a shard whose bytes have not changed be one file in both versions, to be read once."""
    if len(current) == len(trusted) == 1 or current[0].settings != trusted[0].settings:
        return trusted
    if any(file.source.labels for file in (*trusted, *current)) or trusted[0].table().image_column:
        return trusted  # their rows also depend on other files
    paths = {file.source.path: file for file in current}
    twins = [(file, paths[file.source.path]) for file in trusted if file.source.path in paths]
    twins = [(old, new) for old, new in twins if old.source.partitions == new.source.partitions]
    find_digests([file for twin in twins for file in twin], run)
    shared = {old: new for old, new in twins if old.digest == new.digest}
    return [shared.get(file, file) for file in trusted]


KEY = ""  # stands for the policy's `key` columns among the IDs


@dataclass(frozen=True, eq=False)
class ShardIndex:
    """What is kept of a shard once it has been read: a few bytes for each row."""

    reading: Reading
    columns: View  # all of its own features
    others: tuple[str, ...]  # the columns that are not features
    spellings: list[str]
    labels: Ints  # a position in `spellings`; -1 is missing
    holdout: Mask
    sources: DictColumn | None  # None if it has no such column as the policy's `source`
    row_hashes: Hashes
    salted_hashes: Hashes  # as `row_hashes`, but with a secret salt, so that no one can forge a trusted row's
    ids: Mapping[str, Hashes]

    def counts(self) -> Counter[str]:
        counts = count_codes(self.labels, len(self.spellings)).tolist()
        return Counter(dict(zip(self.spellings, counts, strict=True)))


def summarize(table: Table, view: View, settings: Settings, salt: int | None) -> ShardIndex:
    """Without a salt there is nothing to match against, and what serves only that is left out."""
    labels = used(table.labels)
    row_hashes = fingerprint_in(view, table.features)
    return ShardIndex(
        reading=table.reading,
        columns=View.of(table),
        others=tuple(table.others),
        spellings=labels.values.to_pylist(),
        labels=labels.codes,
        holdout=table.holdout,
        sources=table.others.get(settings.source) if settings.source else None,
        row_hashes=row_hashes,
        salted_hashes=row_hashes[:0] if salt is None else fingerprint_in(view, table.features, salt),
        ids={} if salt is None else _ids(table, settings.key, salt),
    )


def fingerprint_in(view: View, features: Features, salt: int = 0) -> Hashes:
    """`fingerprint(view(features))`, without a copy of all the numbers.

    Images are hashed as files instead, so that none is decoded.
    """
    if isinstance(features.numbers, ImageRows):
        first, second = features.numbers.digest_words()
        return combine([first + np.uint64(salt), second]) * np.uint64(bool(view.numbers))
    if isinstance(features.numbers, SparseRows):
        return fingerprint(view(features), salt)
    numbers, words = view.only(set(view.numbers)), view.only({*view.categories, *view.texts})
    parts = in_chunks(
        lambda rows: fingerprint(numbers(features, rows), salt), len(features), len(view.numbers)
    )
    return np.concatenate(parts) + fingerprint(words(features), salt)


def fingerprint_of(view: View, features: Features, rows: Ints) -> Hashes:
    """`fingerprint(view(features, rows))`, in the quicker way. Of images too, it hashes the pixels."""
    if 2 * len(rows) > len(features) and not isinstance(features.numbers, ImageRows):
        return fingerprint_in(view, features)[rows]
    return np.concatenate(
        in_chunks(lambda part: fingerprint(view(features, rows[part])), len(rows), len(view.names))
    )


def _ids(table: Table, key: Sequence[str], salt: int) -> dict[str, Hashes]:
    groups = {name: [name] for name in table.others if table.reading.columns.get(name) == "id"}
    return {
        group: hash_columns({name: table.others[name] for name in names}, len(table), salt)
        for group, names in ({KEY: key} if key else groups).items()
    }


@dataclass(frozen=True, eq=False)
class Shard:
    """One file's part of an `AlignedVersion`, which can be sent to a worker."""

    file: File
    view: View
    start: int
    labels: Ints
    row_hashes: Hashes

    @property
    def source(self) -> Source:
        return self.file.source

    def table(self) -> Table:
        return self._unchanged(self.file.whole())

    def values(self) -> Table:
        """Quicker than `table`, but not enough to write the file again."""
        return self._unchanged(self.file.table())

    def rows(self, table: Table, rows: Ints) -> Rows:
        return Rows(compact(self.view(table.features, rows)), self.labels[rows], self.row_hashes[rows])

    def _unchanged(self, table: Table) -> Table:
        if len(table) != len(self.labels):
            raise changed_meanwhile(table)
        return table


@dataclass(frozen=True, eq=False)
class AlignedVersion:
    """A version's rows in the columns and classes of a comparison, numbered from 0 through all its files."""

    files: Sequence[File]
    views: Sequence[View]
    starts: Ints  # of each file, and then the number of rows
    labels: Ints
    row_hashes: Hashes
    run: Runner
    sources: DictColumn | None = None

    @property
    def shards(self) -> list[Shard]:
        spans = zip(self.files, self.views, self.starts.tolist(), self.starts[1:].tolist(), strict=False)
        return [
            Shard(file, view, start, self.labels[start:stop], self.row_hashes[start:stop])
            for file, view, start, stop in spans
        ]

    @property
    def version(self) -> Version:
        return Version(self.rows, self.places, lambda names: self.only(names).row_hashes)

    def visit[Outcome](self, work: Callable[[Shard, Ints], Outcome], rows: Ints) -> Iterator[Outcome]:
        """Call `work` on each shard that has some of these ascending rows, with their positions in it."""
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        tasks = [(shard, part) for shard, part in zip(self.shards, parts, strict=False) if len(part)]
        return self.run(partial(_visit, work), tasks or [(shard, rows) for shard in self.shards[:1]])

    def rows(self, rows: Ints) -> Rows:
        wanted, positions = np.unique(rows, return_inverse=True)
        features = stack([part.features for part in self.visit(_rows, wanted)])
        return Rows(features.take(positions), self.labels[rows], self.row_hashes[rows])

    def places(self, rows: Ints) -> list[Place]:
        wanted, positions = np.unique(rows, return_inverse=True)
        found = [place for part in self.visit(_places, wanted) for place in part]
        return [found[position] for position in positions.tolist()]

    def only(self, names: set[str]) -> Self:
        """The same rows in some of their columns."""
        return self.viewed(self.views[0].only(names))

    def viewed(self, view: View) -> Self:
        """The same rows in other columns."""
        if all(each == view for each in self.views):
            return self
        row_hashes = np.concatenate(list(self.run(partial(_row_hashes, view), self.files)))
        return replace(self, views=[view] * len(self.files), row_hashes=row_hashes)


def _visit[Outcome](work: Callable[[Shard, Ints], Outcome], task: tuple[Shard, Ints]) -> Outcome:
    shard, rows = task
    return work(shard, rows - shard.start)


def _rows(shard: Shard, rows: Ints) -> Rows:
    return shard.rows(shard.values(), rows)


def _row_hashes(view: View, file: File) -> Hashes:
    return file.derived(lambda table: fingerprint_in(view, table.features), (view,))


def _places(shard: Shard, rows: Ints) -> list[Place]:
    table = shard.values()
    names: list[str | None] = [name for name, _ in table.arrays] or [None]
    starts = np.cumsum([0, *(size for _, size in table.arrays[:-1])])
    arrays = np.searchsorted(starts, rows, side="right") - 1
    nothing = [None] * len(rows)
    key = shard.file.settings.key or (table.image_column,)
    columns = [decode(table.others[name].take(rows)) for name in key if name]
    keys = [", ".join(cell or "" for cell in cells) for cells in zip(*columns, strict=True)]
    return [
        Place(index, shard.source.path, names[array], row, line, key)
        for index, array, row, line, key in zip(
            (rows + shard.start).tolist(),
            arrays.tolist(),
            (rows - starts[arrays]).tolist(),
            nothing if table.lines is None else table.lines[rows].tolist(),
            keys or nothing,
            strict=True,
        )
    ]


@dataclass(frozen=True, eq=False)
class VersionIndex:
    """The indexes of all the shards of a version."""

    files: Sequence[File]
    views: Sequence[View]
    shards: Sequence[ShardIndex]
    row_hashes: Hashes  # of all the files' rows
    salted_hashes: Hashes

    @classmethod
    def of(cls, files: Sequence[File], views: Sequence[View], shards: Sequence[ShardIndex]) -> Self:
        """The shards are left with views of the joined hashes, so that those are held only once."""
        row_hashes, salted_hashes = (
            np.concatenate([np.empty(0, np.uint64), *parts])
            for parts in ([each.row_hashes for each in shards], [each.salted_hashes for each in shards])
        )
        spans = pairwise(np.cumsum([0, *(len(each.labels) for each in shards)]))
        shards = [
            replace(each, row_hashes=row_hashes[start:stop], salted_hashes=salted_hashes[start:stop])
            for each, (start, stop) in zip(shards, spans, strict=True)
        ]
        return cls(files, views, shards, row_hashes, salted_hashes)

    @cached_property
    def spellings(self) -> Counter[str]:
        counts = [shard.counts() for shard in self.shards]
        for more in counts[1:]:
            counts[0].update(more)
        return counts[0] if counts else Counter()

    @property
    def task(self) -> Task:
        return task_of(self.files)

    @property
    def columns(self) -> View:
        """All of the version's own features."""
        return self.shards[0].columns

    @property
    def kinds(self) -> dict[str, str]:
        return {**self.shards[0].reading.columns, **dict.fromkeys(self.columns.numbers, "number")}

    @cached_property
    def sources(self) -> DictColumn | None:
        """Who supplied each row. A shard may be older than the column that says so."""
        if not (known := next((shard.sources for shard in self.shards if shard.sources), None)):
            return None
        return concat_strings(
            [it.sources or replace(known, codes=np.full(len(it.labels), -1)) for it in self.shards]
        )

    def holdout(self, whole: Collection[str]) -> Mask:
        """The rows that their own file marks as held out, and all those of the files `whole`."""
        pairs = zip(self.files, self.shards, strict=True)
        parts = (shard.holdout | (file.source.path in whole) for file, shard in pairs)
        return np.concatenate([np.empty(0, bool), *parts])

    def aligned(self, codes: Mapping[str, int], run: Runner) -> AlignedVersion:
        """The version's rows, with `codes` giving the class of each normalized label."""
        labels = [encode_labels(codes, shard.spellings)[shard.labels] for shard in self.shards]
        return AlignedVersion(
            files=self.files,
            views=self.views,
            starts=np.cumsum([0, *map(len, labels)]),
            labels=np.concatenate([np.empty(0, np.int32), *labels]),
            row_hashes=self.row_hashes,
            run=run if len(self.files) > 1 else map,  # an only file is in this process's memory
            sources=self.sources,
        )

    def identities(self, version: AlignedVersion) -> RowIdentities:
        names = set.intersection(*(set(shard.ids) for shard in self.shards))
        return RowIdentities(
            labels=version.labels,
            row_hashes=version.row_hashes,
            salted_hashes=self.salted_hashes,
            ids={name: np.concatenate([each.ids[name] for each in self.shards]) for name in names},
        )


def index_version(
    files: Sequence[File], view: View, run: Runner, salt: int | None = None, other: VersionIndex | None = None
) -> VersionIndex:
    """Index each shard that has rows. Files that `other` has already indexed are not read again."""
    indexed = (
        dict(zip(other.files, zip(other.views, other.shards, strict=True), strict=True)) if other else {}
    )
    work = partial(_summarize, view, View.of(files[0].table()), files[0].source.path, salt)
    unread = [file for file in files if file not in indexed]
    find_digests([file for file in unread if file.is_cacheable], run)
    # The first file is already parsed here, so a cluster would only read it again.
    shards = [*map(work, unread[:1]), *run(work, unread[1:])]
    indexed |= {file: (view, shard) for file, shard in zip(unread, shards, strict=True) if shard}
    files = [file for file in files if file in indexed]
    return VersionIndex.of(files, [indexed[file][0] for file in files], [indexed[file][1] for file in files])


def _summarize(view: View, expected: View, first: str, salt: int | None, file: File) -> ShardIndex | None:
    def require_columns(found: View) -> None:
        if found != expected:
            odd = sorted(set(found.names) ^ set(expected.names))
            cause = f'only one has "{odd[0]}"' if odd else "their kinds or shapes differ"
            raise InputError(
                f"{file.source.path} and {first} are shards of one data set, so they need the same columns, "
                f"but {cause}. List the column under `ignore` in the policy, or make them separate data sets"
            )

    def index(table: Table) -> ShardIndex:
        require_columns(View.of(table))
        return summarize(table, view, file.settings, salt)

    try:
        shard = file.derived(index, (view, salt), (ShardIndex, View))
    except NoRowsError:
        return None
    require_columns(shard.columns)
    return shard


@dataclass(frozen=True, eq=False)
class RowIdentities:
    """The labels, hashes and IDs by which the rows of a version are matched."""

    labels: Ints
    row_hashes: Hashes
    salted_hashes: Hashes
    ids: Mapping[str, Hashes]

    def take(self, rows: Ints) -> Self:
        ids = {name: hashes[rows] for name, hashes in self.ids.items()}
        return type(self)(self.labels[rows], self.row_hashes[rows], self.salted_hashes[rows], ids)


@dataclass(frozen=True)
class Version:
    """Fetches rows of one version, numbered as in `Change`. Each call reads a shard at most once."""

    rows: Callable[[Ints], Rows]
    places: Callable[[Ints], list[Place]]
    hashes_in: Callable[[set[str]], Hashes] | None = None  # of every row, in some of its columns
