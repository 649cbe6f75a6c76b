"""Score each row's label: choose who judges it, and give the odds that it is false."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from securelearn_guard.arrays import SURE, Array, Floats, Ints, Mask, first_rows
from securelearn_guard.cache import content_key
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.diff.view import stack
from securelearn_guard.learn.ensemble import ModelOptions
from securelearn_guard.learn.reference import (
    Predictions,
    ReferenceModel,
    TrainingSet,
    is_informative,
    learnable_classes,
)
from securelearn_guard.learn.specialists import suits_trees
from securelearn_guard.noise.audit import NoisyLabelModel, fit_audit, fit_new_version, fit_trusted
from securelearn_guard.noise.batch import BatchNoise, lies_apart
from securelearn_guard.noise.duplicates import DuplicateIndex
from securelearn_guard.noise.edits import EditNoise, are_borderline, net_share
from securelearn_guard.noise.models import MIN_RATE, LabelLikelihood, LabelOdds, UniformNoise
from securelearn_guard.noise.rate import HONEST_SLIPS, binomial, estimate
from securelearn_guard.recent import shared

MIN_NEW_CLASS_ROWS = 10  # a new class starts small, and so few rows cannot vouch for each other
CAMPAIGN = 0.1  # of the trusted rows
UNANIMOUS = 0.9
SURE_ENOUGH = 0.8  # to relabel a row: that its label is false, and that one other class is then the true one


@dataclass(frozen=True, eq=False)
class LabelScores:
    """One entry a row. Odds are log odds that its label is false, beyond the trusted rows' own noise."""

    is_judged: Mask
    is_edit: Mask  # it was judged by its old label against its new one
    prior: Floats  # these three are as in `LabelOdds`
    outflow: Floats
    log_odds: Floats
    p_baseline: Floats  # the probability that the label is false at the trusted rows' rate
    correction_odds: Floats  # for an edited label: that the row is typical of its new class, not borderline
    predicted_class: Ints  # from the features alone
    suggested_class: Ints  # the likeliest other than the label
    is_clear: Mask  # that class is sure enough to relabel the row
    is_copy: Mask  # of a trusted row, with its label
    fault: Ints  # for a number or a set of tags: the likeliest of its scorer's `faults`

    @classmethod
    def unjudged(cls, rows: int) -> Self:
        kinds = (bool, bool, *[np.float32] * 5, np.int32, np.int32, bool, bool, np.int8)
        return cls(*(np.zeros(rows, kind) for kind in kinds))

    def odds(self, rows: Mask) -> LabelOdds:
        return LabelOdds(self.prior[rows], self.outflow[rows], self.log_odds[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Rows under review, with the reference model's predictions and the scores of their labels."""

    rows: Rows
    predictions: Predictions
    labels: LabelScores

    @cached_property
    def column_ranges(self) -> Array:
        """The lowest and the highest number of each column, or NaN if it has none."""
        numbers = self.rows.features.numbers
        return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])


class LabelScorer(Protocol):
    """A method of judging labels, fitted on a sample. It must pickle, to run on Dask."""

    @property
    def model(self) -> ReferenceModel: ...

    def score(self, rows: Rows, old_labels: Ints) -> ScoredRows:
        """`old_labels` has the label that the change replaced, or -1."""


@dataclass(frozen=True, eq=False)
class BatchJudge:
    """A model, and the noise that it finds among some added rows."""

    model: ReferenceModel
    baseline: NoisyLabelModel | UniformNoise
    noise: BatchNoise
    sample: Floats  # the model's probabilities for some of those rows

    @classmethod
    def fit(cls, model: ReferenceModel, baseline: NoisyLabelModel | UniformNoise, batch: Predictions) -> Self:
        proba, population = (baseline.label_proba(each.proba) for each in (batch, model.left_out))
        noise = BatchNoise.fit(replace(batch, proba=proba), population, model.training.class_prior)
        return cls(model, baseline, noise, batch.proba)

    def honest_proba(self, proba: Floats) -> Floats:
        """From the model's probabilities, to those of each label in an honest batch like this one."""
        return self.noise.honest_proba(self.baseline.label_proba(proba))

    def likelihood(self, rows: Predictions) -> LabelLikelihood:
        return self.noise.likelihood(replace(rows, proba=self.baseline.label_proba(rows.proba)))

    def settles(self, batch: Predictions, limit: float) -> bool:
        """Whether it finds false labels, and can tell on which side of the limit their share lies."""
        rate, _ = estimate(self.likelihood(batch).odds, training_rows=len(self.model.training.hashes))
        return rate.exceeds(limit) or (rate.at_least > 0 and rate.share <= limit)


@dataclass(frozen=True, eq=False)
class CalibratedScorer:
    """The default `LabelScorer`. In an audit it has only `reference`."""

    reference: NoisyLabelModel  # of the trusted rows or, if there are too few, of all rows
    min_vote: float
    new_version: ReferenceModel | None = None  # of the trusted rows and those under review, if it was needed
    added: BatchJudge | None = None  # of the added rows in classes that `reference` knows
    added_classes: BatchJudge | None = None  # of the rows in new classes
    by_trusted: BatchJudge | None = (
        None  # what `reference` makes of the added rows, even if it is not their judge
    )
    lies_apart: bool = False  # the added rows do, from the trusted ones
    edits: EditNoise | None = None
    edits_contradict_trusted: bool = False  # though the new version bears them out
    edits_are_borderline: bool = False
    overrules_trusted: bool = False  # the new version takes most of the trusted labels for false
    duplicates: DuplicateIndex | None = None

    @property
    def model(self) -> ReferenceModel:
        return self.reference.model

    @property
    def has_trusted_rows(self) -> bool:
        return self.duplicates is not None

    @classmethod
    def fit(cls, sample: Sample, old_labels: Ints, change: Change, settings: Settings) -> CalibratedScorer:
        classes = len(change.classes)
        options = replace(ModelOptions.of(settings), more=sample.more, predicted=change.predicted)
        if not sample.trusted or len(learnable_classes(sample.trusted, classes)) < 2:
            rows = new_version_rows(sample, old_labels)
            return cls(fit_audit(TrainingSet.of(rows, classes), options), settings.knn.min_vote)
        training = TrainingSet.of(sample.trusted, classes)

        def identity() -> bytes:
            arrays = training.rows.row_hashes, training.rows.labels, change.trusted_row_hashes
            described = ascii((change.classes, training.rows.features.names, settings)).encode()
            return content_key(described, *(it.tobytes() for it in (*arrays, change.trusted_labels)))

        reference = shared("models", identity, lambda: fit_trusted(training, options))
        review = _Review(reference, sample, old_labels, change, settings, options)
        # Trees on all trusted rows tell better which labels are false, but double the time of a check.
        if sample.more and suits_trees(training.rows.features, classes) and review.finds_false_labels():
            reference = fit_trusted(training, replace(options, with_trees=True))
            review = _Review(reference, sample, old_labels, change, settings, options)
        return review.fit()

    def score(self, rows: Rows, old_labels: Ints) -> ScoredRows:
        by_reference, scores = self.model.predict(rows), LabelScores.unjudged(len(rows))
        by_new = self.new_version.predict(rows) if self.new_version else by_reference
        is_known, is_edit = by_reference.labels >= 0, (old_labels >= 0) & self.has_trusted_rows
        usual = self.reference.noise.likelihood(
            by_reference.proba, by_reference.labels, by_reference.neighbours
        )

        if not self.has_trusted_rows:
            self._record(scores, is_known, self.model, by_reference, usual.odds)
        for judge, chosen in (
            (self.added, is_known & ~is_edit),
            (self.added_classes, ~is_known & self._is_large(by_new)),
        ):
            if judge:
                predictions = by_reference if judge.model is self.model else by_new
                self._record(scores, chosen, judge.model, predictions, judge.likelihood(predictions).odds)
                if judge.model is self.model and is_informative(self.model):
                    scores.p_baseline[:] = usual.p_mislabelled * scores.is_judged
        if self.edits and (chosen := is_known & is_edit).any():
            model = self.model if self.edits.training is self.model.training else self.new_version
            predictions = by_reference if model is self.model else by_new
            broken, typical = self.edits.log_odds(predictions.proba, old_labels, rows.labels)
            self._record(scores, chosen, model or self.model, predictions, LabelOdds.even(broken))
            scores.correction_odds[chosen], scores.is_edit[chosen] = typical[chosen], True
        if self.duplicates:
            scores.is_copy[:] = self.duplicates(rows, by_reference).agreeing
        return ScoredRows(rows, by_reference, scores)

    def _is_large(self, rows: Predictions) -> Mask:
        """Whether each row's class has enough rows in the new version to judge it."""
        training = (self.new_version or self.model).training
        sizes = np.bincount(training.labels, minlength=len(training.learnt))
        return (rows.labels >= 0) & (sizes[rows.labels] >= MIN_NEW_CLASS_ROWS)

    def _record(
        self,
        scores: LabelScores,
        chosen: Mask,
        model: ReferenceModel,
        rows: Predictions,
        odds: LabelOdds,
    ) -> None:
        if not is_informative(model):  # no label may be doubted on a guess
            odds = odds._replace(log_odds=np.full(len(chosen), -SURE))
        every, others = np.arange(len(chosen)), rows.proba.copy(order="K")
        others[every, rows.labels] = 0
        likeliest = others.argmax(1)
        is_clear = others[every, likeliest] > SURE_ENOUGH * others.sum(1)
        values = {
            "is_judged": chosen,
            "predicted_class": model.training.learnt[rows.proba.argmax(1)],
            "suggested_class": model.training.learnt[likeliest],
            "is_clear": is_clear & (rows.votes[every, likeliest] >= self.min_vote - 1e-6),
            **odds._asdict(),
        }
        for name, column in values.items():
            np.copyto(getattr(scores, name), column, "unsafe", where=chosen)


class _Review:
    """Chooses the judge of each kind of row under review. Fits the new version's model if need be."""

    def __init__(
        self,
        reference: NoisyLabelModel,
        sample: Sample,
        old_labels: Ints,
        change: Change,
        settings: Settings,
        options: ModelOptions,
    ) -> None:
        self.reference, self.sample, self.change, self.settings = reference, sample, change, settings
        self.all_old_labels, self.trusted, self.options = old_labels, reference.model, options
        distinct = first_rows(sample.reviewed.row_hashes)
        self.rows, self.old_labels = sample.reviewed.take(distinct), old_labels[distinct]
        self.predictions = self.trusted.remember(self.rows)
        self.baseline = UniformNoise(max(reference.noise_rate, MIN_RATE))
        self._new: tuple[ReferenceModel, Predictions] | None = None

    @cached_property
    def _added(self) -> tuple[Ints, Predictions, BatchJudge]:
        """The added rows in classes that the trusted rows have, and what those make of them."""
        batch = self.predictions.take(
            rows := np.flatnonzero((self.predictions.labels >= 0) & (self.old_labels < 0))
        )
        return rows, batch, BatchJudge.fit(self.trusted, self.reference, batch)

    def finds_false_labels(self) -> bool:
        """Whether the added rows seem to have more than an honest batch may."""
        _, batch, judge = self._added
        return estimate(judge.likelihood(batch).odds)[0].share > HONEST_SLIPS * self.settings.policy.max_fdr

    def fit(self) -> CalibratedScorer:
        is_known, is_edit = self.predictions.labels >= 0, self.old_labels >= 0
        rows, batch, by_trusted = self._added
        added = by_trusted
        apart = self._lies_apart(rows)
        # A batch that outnumbers the trusted rows knows more than they do, but may not overrule them.
        knows_more = len(rows) > len(self.trusted.training.hashes)
        # A change that relabels many trusted rows disputes their standard, and its edits answer for that.
        is_campaign = np.sum(self.change.old_labels >= 0) > CAMPAIGN * len(self.change.trusted_labels)
        limit = self.settings.policy.max_fdr
        if len(rows) and (apart or is_campaign or (knows_more and not by_trusted.settles(batch, limit))):
            model, predictions = self._new_version()
            added = BatchJudge.fit(model, self.baseline, predictions.take(rows))
        edits, contradict = self._judge_edits(edited := np.flatnonzero(is_known & is_edit))
        added_classes = None
        if not np.isin(
            learnable_classes(self.rows, len(self.change.classes)), self.trusted.training.learnt
        ).all():
            model, predictions = self._new_version()
            sizes = np.bincount(self.rows.labels)[self.rows.labels]
            rows = np.flatnonzero(~is_known & (sizes >= MIN_NEW_CLASS_ROWS) & (predictions.labels >= 0))
            added_classes = BatchJudge.fit(model, self.baseline, predictions.take(rows))
        return CalibratedScorer(
            self.reference,
            self.settings.knn.min_vote,
            new_version=self._new and self._new[0],
            added=added,
            added_classes=added_classes,
            by_trusted=by_trusted,
            lies_apart=apart,
            edits=edits,
            edits_contradict_trusted=contradict,
            edits_are_borderline=are_borderline(
                self.trusted, self.predictions.proba[edited], self.old_labels[edited]
            ),
            overrules_trusted=knows_more and added is not by_trusted and self._overrules_trusted(),
            duplicates=DuplicateIndex.fit(self.trusted, self.change),
        )

    def _overrules_trusted(self) -> bool:
        """Whether the trusted labels that stand are worse than chance, by a model of the new version."""
        model = self._new_version()[0]
        trusted = model.left_out.take(np.flatnonzero(~np.isin(model.training.hashes, self.rows.row_hashes)))
        is_doubted = trusted.self_confidence < model.training.class_prior[trusted.labels]
        return is_informative(model) and binomial(int(is_doubted.sum()), len(is_doubted)).at_least > 0.5

    def _judge_edits(self, rows: Ints) -> tuple[EditNoise, bool]:
        """The untouched rows judge edits, unless a whole region was relabelled and now hangs together."""
        labels = self.old_labels[rows], self.rows.labels[rows]

        def judged_by(model: ReferenceModel, predictions: Predictions) -> tuple[EditNoise, float]:
            noise = EditNoise.fit(model, predictions.proba[rows], *labels)
            odds = noise.log_odds(predictions.proba[rows], *labels)[0]
            return noise, estimate(LabelOdds.even(odds))[0].share

        by_trusted, broken = judged_by(self.trusted, self.predictions)
        densities = by_trusted.densities(self.predictions.proba[rows], *labels)
        is_disputed = np.sum(densities.old > densities.new) > UNANIMOUS * len(rows)
        if (net_share(broken) or is_disputed) and self._may_lie_apart(rows):
            by_new, still_broken = judged_by(*self._new_version())
            if not net_share(still_broken):
                return by_new, bool(is_disputed)
        return by_trusted, False

    def _may_lie_apart(self, rows: Ints) -> bool:
        """By the trusted rows' embedding, which is at hand but blurs what is new."""
        batch = self.predictions.take(rows)
        return lies_apart(
            batch.embedding, self.trusted.left_out.embedding, 1 - batch.self_confidence, ratio=1
        )

    def _lies_apart(self, rows: Ints) -> bool:
        if not self._may_lie_apart(rows):
            return False
        (model, predictions), doubt = self._new_version(), 1 - self.predictions.self_confidence[rows]
        is_trusted = ~np.isin(model.training.hashes, self.rows.row_hashes)
        return lies_apart(predictions.embedding[rows], model.left_out.embedding[is_trusted], doubt)

    def _new_version(self) -> tuple[ReferenceModel, Predictions]:
        if self._new is None:
            training = TrainingSet.of(
                new_version_rows(self.sample, self.all_old_labels), len(self.change.classes)
            )
            is_new = np.isin(training.hashes, self.rows.row_hashes)
            model = fit_new_version(training, self.options, is_new, self.baseline.rate)
            self._new = model, model.predict(self.rows)
        return self._new


def new_version_rows(sample: Sample, old_labels: Ints) -> Rows:
    """The rows under review, and the trusted rows whose labels still stand."""
    reviewed = sample.reviewed
    if not (trusted := sample.trusted):
        return reviewed
    kept = np.flatnonzero(~np.isin(trusted.row_hashes, reviewed.row_hashes[old_labels >= 0]))
    parts = trusted.take(kept), reviewed
    return replace(
        reviewed,
        features=stack([part.features for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        row_hashes=np.concatenate([part.row_hashes for part in parts]),
    )
