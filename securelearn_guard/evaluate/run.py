"""Run an experiment's trials side by side: split, poison, defend, train and measure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from typing import cast

import numpy as np
from joblib import Parallel, delayed

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Method, ModelKind
from securelearn_guard.diff.classes import encode_labels
from securelearn_guard.evaluate.attacks import ATTACKS
from securelearn_guard.evaluate.baselines import BASELINES
from securelearn_guard.evaluate.dataset import EvalDataset, choose, in_memory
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
from securelearn_guard.evaluate.models import DROPPED, defence_scores, model_scores, train
from securelearn_guard.pipeline import review
from securelearn_guard.repair.sanitize import Sanitized, sanitize
from securelearn_guard.review import Review
from securelearn_guard.sources.job import Job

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
