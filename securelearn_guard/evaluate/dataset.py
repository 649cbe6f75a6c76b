"""The rows that an experiment works on, kept in their own format so that the real check reads them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.classes import Classes, encode_labels, find_classes
from securelearn_guard.diff.shards import open_files
from securelearn_guard.diff.view import View, concat_strings, decode, stack
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.evaluate.models import Vectorizer, leading_components
from securelearn_guard.formats.io import read_table, rewrite, scratch_copy
from securelearn_guard.formats.table import DictColumn, Edits, Reading, Table
from securelearn_guard.sources.job import Job, Source

MIN_CLASS_ROWS = 10


@dataclass(frozen=True)
class EvalDataset:
    """A sample of a data set's labelled training rows. Their labels are taken to be true."""

    shards: tuple[Source, ...]
    settings: Settings
    reading: Reading
    classes: Classes
    total_rows: int
    labels: Ints
    view: View
    vectorizer: Vectorizer
    vectors: Floats  # for the models and the baseline defences
    points: Floats  # fewer columns, for the attacks

    @classmethod
    def sample(cls, job: Job, max_rows: int) -> Self:
        shards, reading, total_rows = _sample_shards(job, max_rows)
        tables = [read_table(shard, job.settings, reading) for shard in shards]
        columns, view = [table.labels for table in tables], View.of(tables[0])
        classes = _classes(columns)
        if any(set(View.of(table).names) != set(view.names) for table in tables):
            raise InputError(f"the shards of {job.path} do not all have the same columns")
        if not view.names:
            raise InputError(f"{job.path} has no column that a model could learn from")
        features = stack([view(table.features) for table in tables])
        vectorizer = Vectorizer.fit(features)
        vectors, labels = vectorizer(features), _labels(columns, classes)
        return cls(
            shards,
            job.settings,
            reading,
            classes,
            total_rows,
            labels,
            view,
            vectorizer,
            vectors,
            leading_components(vectors),
        )

    def copy(self, kept: Mask, labels: Ints) -> tuple[Source, ...]:
        """The shards with only the rows `kept`, and with `labels` in place of their own."""
        copies, start = [], 0
        for table in self._read(self.shards):
            rows = slice(start, start := start + len(table))
            changed = np.flatnonzero((kept & (labels != self.labels))[rows])
            names = {int(row): self.classes.names[labels[rows][row]] for row in changed}
            copies += _cut(table, kept[rows], names)
        return tuple(copies)

    def load(self, shards: Sequence[Source]) -> tuple[Floats, Ints]:
        """The vectors and labels of a copy."""
        tables = self._read(shards)
        features = stack([self.view(table.features) for table in tables])
        return self.vectorizer(features), _labels([table.labels for table in tables], self.classes)

    def _read(self, shards: Sequence[Source]) -> list[Table]:
        return [read_table(shard, self.settings, self.reading) for shard in shards]


def in_memory(path: str, content: bytes) -> Source:
    """A file that is only in memory."""
    return Source(path, partial(bytes, content))


def choose(labels: Ints, among: Mask, share: float, rng: Generator, min_rows: int = 0) -> Mask:
    """A stratified sample: a random share of each class, and `min_rows` of it if it has them."""
    chosen = np.zeros(len(labels), bool)
    for label in np.unique(labels[among]):
        rows = rng.permutation(np.flatnonzero(among & (labels == label)))
        chosen[rows[: max(round(share * len(rows)), min_rows)]] = True
    return chosen


def _sample_shards(job: Job, max_rows: int) -> tuple[tuple[Source, ...], Reading, int]:
    """Holds one whole shard at a time."""
    if not job.shards:
        raise InputError(f"{job.path} has been deleted, so there is nothing to evaluate")
    files = open_files(job.shards, job.settings)
    reading = files[0].table().reading

    def tables() -> Iterator[Table]:
        for file in files:
            with suppress(NoRowsError):
                yield read_table(scratch_copy(file.source), job.settings, reading)

    columns, holdouts = zip(*((table.labels, table.holdout) for table in tables()), strict=True)
    labels = _labels(columns, _classes(columns))
    usable = (labels >= 0) & ~np.concatenate(holdouts)
    if np.count_nonzero(np.bincount(labels[usable]) >= MIN_CLASS_ROWS) < 2:
        held = ", not counting held-out rows" if any(map(np.any, holdouts)) else ""
        raise InputError(f"{job.path}: evaluate needs two classes of {MIN_CLASS_ROWS} rows or more{held}")
    chosen = choose(labels, usable, max_rows / usable.sum(), np.random.default_rng(0), MIN_CLASS_ROWS)
    parts = np.split(chosen, np.cumsum([len(holdout) for holdout in holdouts])[:-1])
    shards = (shard for table, kept in zip(tables(), parts, strict=True) for shard in _cut(table, kept, {}))
    return tuple(shards), reading, len(labels)


def _cut(table: Table, kept: Mask, labels: Mapping[int, str]) -> list[Source]:
    """The edited shard, unless it has no rows left."""
    edits = Edits(np.flatnonzero(~kept), labels, {}, {}, np.empty(0, int), table.features.numbers[:0])
    return [in_memory(table.path, rewrite(table, edits)[0])] if kept.any() else []


def _classes(columns: Sequence[DictColumn]) -> Classes:
    return find_classes(Counter(filter(None, decode(concat_strings(columns)))), Counter())


def _labels(columns: Sequence[DictColumn], classes: Classes) -> Ints:
    strings = concat_strings(columns)
    return encode_labels(classes.current, strings.values.to_pylist())[strings.codes]
