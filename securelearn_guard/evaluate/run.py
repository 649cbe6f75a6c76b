"""Run an experiment's trials side by side: split, poison, defend, train and measure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import isnan
from typing import Self, cast

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Method, ModelKind, Settings
from securelearn_guard.diff.classes import Classes, encode_labels, find_classes
from securelearn_guard.diff.shards import open_files
from securelearn_guard.diff.view import View, concat_strings, decode, stack
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.evaluate.attacks import ATTACKS
from securelearn_guard.evaluate.experiment import (
    BATCH_SHARE,
    NO_DEFENCE,
    TEST_SHARE,
    Cell,
    Evaluation,
    Experiment,
    Spread,
    Trial,
)
from securelearn_guard.evaluate.models import (
    BASELINES,
    DROPPED,
    Vectorizer,
    defence_scores,
    leading_components,
    model_scores,
    train,
)
from securelearn_guard.formats.io import read_table, rewrite, scratch_copy
from securelearn_guard.formats.table import DictColumn, Edits, Reading, Table
from securelearn_guard.pipeline import review
from securelearn_guard.repair.sanitize import Sanitized, sanitize
from securelearn_guard.review import Review
from securelearn_guard.sources.job import Job, Source

# The rows, kept in their own format so that the real check and repair run on them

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
        if job.settings.task != "classification":
            raise InputError(
                f"{job.path}: evaluate's attacks are on classes, and the task is {job.settings.task}"
            )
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
    if job.shards[0].labels or files[0].table().image_column:
        raise InputError(f"{job.path}: attacks are tried on one file of features and labels, such as an NPZ")

    def tables() -> Iterator[Table]:
        for file in files:
            with suppress(NoRowsError):
                yield read_table(scratch_copy(file.source), job.settings, reading)

    columns, holdouts = zip(*((table.labels, table.holdout) for table in tables()), strict=True)
    labels = _labels(columns, _classes(columns))
    usable = (labels >= 0) & ~np.concatenate(holdouts)
    if np.count_nonzero(np.bincount(labels[usable]) >= MIN_CLASS_ROWS) < 2:
        held = ", not counting held-out rows" if any(it.any() for it in holdouts) else ""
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


# The trials

Scores = dict[str, float]  # by metric


@dataclass(frozen=True)
class Defended:
    """A poisoned copy after a defence."""

    labels: Ints  # of every row of the poisoned copy; DROPPED if it was removed
    training: tuple[Floats, Ints]  # what a model gets to learn from
    blocked: bool | None = None  # None if the defence is not a gate


@dataclass
class Poisoned:
    """A poisoned copy of the data set. Its masks and labels cover all the data set's rows."""

    dataset: EvalDataset
    labels: Ints
    rows: Mask  # those in the copy
    trusted: Mask  # those that are in the trusted version too; none in an audit
    seed: int
    _reviews: dict[str, Review] = field(default_factory=dict)

    def defend(self, defence: str, model: ModelKind | None) -> Defended:
        """FORT takes its boundary and importances from the kind of model that will be trained."""
        if defence == NO_DEFENCE or defence in BASELINES:
            return self._by_baseline(defence)
        method, _, fort = defence.partition("+")
        checked = self._review(cast(Method, method), model)
        copies = list(sanitize(checked, fort=bool(fort)))
        return Defended(
            self._labels_after(copies),
            self.dataset.load([in_memory(copy.path, copy.content) for copy in copies]),
            checked.result.verdict == "fail",
        )

    def _by_baseline(self, defence: str) -> Defended:
        vectors, labels = self.dataset.vectors[self.rows], self.labels[self.rows]
        if baseline := BASELINES.get(defence):
            proposed = baseline(vectors, labels, np.random.default_rng(self.seed))
            labels = np.where(self.trusted[self.rows], labels, proposed)
        return Defended(labels, (vectors[labels != DROPPED], labels[labels != DROPPED]))

    @cached_property
    def _job(self) -> Job:
        dataset = self.dataset
        trusted = dataset.copy(self.trusted, dataset.labels) or None
        shards = dataset.copy(self.rows, self.labels)
        return Job(shards[0].path, shards, dataset.settings, trusted, "the trusted rows" if trusted else None)

    def _review(self, method: Method, model: ModelKind | None) -> Review:
        settings = replace(self.dataset.settings, method=method)
        if method not in self._reviews:
            self._reviews[method] = review(replace(self._job, settings=settings))
        fort = replace(settings.fort, model=model or settings.fort.model)
        return replace(self._reviews[method], job=replace(self._job, settings=replace(settings, fort=fort)))

    def _labels_after(self, copies: list[Sanitized]) -> Ints:
        labels, start = self.labels[self.rows], 0
        for copy in copies:
            edits, shard = copy.edits, labels[start : (start := start + copy.rows)]
            shard[list(edits.labels)] = encode_labels(
                self.dataset.classes.current, list(edits.labels.values())
            )[:-1]
            shard[edits.drop] = DROPPED
        return labels


def evaluate(
    job: Job, experiment: Experiment, jobs: int | None = None, progress: Callable[[str], None] | None = None
) -> Evaluation:
    """Run all the trials, in `jobs` processes or one for each core. That does not change the result."""
    tell = progress or (lambda _: None)
    tell(f"reading {job.path}")
    dataset, trials = EvalDataset.sample(job, experiment.rows), experiment.trials()
    tell(f"0 of {len(trials)} trials done")
    work = (delayed(run_trial)(dataset, experiment, trial) for trial in trials)
    values: dict[Cell, dict[str, list[float]]] = {}
    for done, found in enumerate(Parallel(jobs or -1, return_as="generator")(work), 1):
        tell(f"{done} of {len(trials)} trials done")
        for cell, scores in found.items():
            metrics = values.setdefault(cell, defaultdict(list))
            for metric, value in scores.items():
                if not isnan(value):
                    metrics[metric].append(value)
    return Evaluation(
        path=job.path,
        label=dataset.reading.label,
        classes=len(dataset.classes.names),
        rows=dataset.total_rows,
        used_rows=len(dataset.labels),
        settings=job.settings,
        experiment=experiment,
        cells={
            cell: {metric: Spread(tuple(each)) for metric, each in metrics.items()}
            for cell, metrics in values.items()
        },
    )


def run_trial(dataset: EvalDataset, experiment: Experiment, trial: Trial) -> dict[Cell, Scores]:
    """The scores of each defence and model on one poisoned copy."""
    poisoned = poison(dataset, experiment, trial)
    models = experiment.models_for(trial.mode)
    found = {}
    for defence in experiment.defences:
        if defence == NO_DEFENCE and not models:
            continue
        defended = None
        for model in models or (None,):
            if defended is None or defence.endswith("+fort"):
                defended = poisoned.defend(defence, model)
            scores = {} if defence == NO_DEFENCE else _score_defence(poisoned, defended)
            if model:
                scores |= _score_model(model, poisoned, defended, trial.seed)
            found[Cell(trial.mode, trial.attack, trial.rate, defence, model)] = scores
    return found


def poison(dataset: EvalDataset, experiment: Experiment, trial: Trial) -> Poisoned:
    """The trial's poisoned copy. Splits depend on the seed alone, so all cells share their rows."""
    truth, rng = dataset.labels, np.random.default_rng(trial.seed)
    rows = np.ones(len(truth), bool)
    if experiment.protocol == "clean":
        rows = ~choose(truth, rows, TEST_SHARE, rng)
    exposed: Mask = rows if trial.mode == "audit" else choose(truth, rows, BATCH_SHARE, rng)
    labels = truth.copy()
    if trial.rate:
        labels[exposed] = ATTACKS[trial.attack](dataset.points[exposed], truth[exposed], trial.rate, rng)
    return Poisoned(dataset, labels, rows, rows & ~exposed, trial.seed)


def _score_defence(poisoned: Poisoned, defended: Defended) -> Scores:
    exposed = poisoned.rows & ~poisoned.trusted
    truth, after = poisoned.dataset.labels[exposed], defended.labels[exposed[poisoned.rows]]
    gate = {} if defended.blocked is None else {"blocked": float(defended.blocked)}
    return defence_scores(truth, poisoned.labels[exposed], after) | gate


def _score_model(kind: ModelKind, poisoned: Poisoned, defended: Defended, seed: int) -> Scores:
    """Nothing if the defence left too few rows to learn from."""
    dataset, (vectors, labels) = poisoned.dataset, defended.training
    tests, answers = dataset.vectors[~poisoned.rows], dataset.labels[~poisoned.rows]
    if not len(answers):  # the paper's protocol: its test rows come out of the defended ones
        test = choose(labels, labels >= 0, TEST_SHARE, np.random.default_rng(seed))
        tests, answers, vectors, labels = vectors[test], labels[test], vectors[~test], labels[~test]
    if len(labels) < 2 or not len(answers):
        return {}
    return model_scores(answers, train(kind, vectors, labels, seed).predict(tests))
