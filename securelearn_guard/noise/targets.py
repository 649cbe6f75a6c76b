"""Score targets that are numbers or sets of tags. It is to those what `scores.py` is to classes."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Ints, Mask, first_rows
from securelearn_guard.diff.change import Change, Rows, Sample
from securelearn_guard.features.encoder import Embedder
from securelearn_guard.learn.reference import Predictions, TooFewRows, TrainingSet
from securelearn_guard.noise.batch import lies_apart
from securelearn_guard.noise.duplicates import DuplicateIndex
from securelearn_guard.noise.faults import Fault, FaultMixture, Forecast, Indicator, TargetModel, fit_shares
from securelearn_guard.noise.models import MIN_RATE
from securelearn_guard.noise.rate import Z_ALARM
from securelearn_guard.noise.scores import LabelScores, ScoredRows, new_version_rows

OTHER_UNIT = 5  # a new region has targets of its own, but none that are so many times too large or small
MAX_NAMED_SUGGESTIONS = 20_000  # of the most doubtful rows; each takes a step in Python
POWER_ROWS = 2000
OPTIMISM = 20.0  # the log likelihood that a stacker gains on its own rows by chance: about its parameters


@dataclass(frozen=True, eq=False)
class IndicatorTraining(TrainingSet):
    """A training set whose classes are taken as two."""

    members: Mask

    @cached_property
    def learnt(self) -> Ints:
        return np.array([self.members.argmin(), self.members.argmax()])

    @cached_property
    def columns(self) -> Ints:
        return np.append(self.members, -1)


@dataclass(frozen=True, eq=False)
class IndicatorModel:
    """A `TargetModel` as a `ReferenceModel` of two classes, so that code for classes can use it."""

    target: TargetModel
    position: int
    training: IndicatorTraining

    @classmethod
    def of(cls, target: TargetModel, indicator: Indicator) -> Self:
        parts = (getattr(target.learners.training, field.name) for field in fields(TrainingSet))
        return cls(target, indicator.position, IndicatorTraining(*parts, indicator.members))  # type: ignore[call-arg]

    def recode(self, rows: Rows) -> Rows:
        """With 0 or 1 for each label."""
        return replace(rows, labels=self.training.columns[rows.labels])

    def recoded(self) -> Self:
        """The model of rows that were recoded."""
        rows, members = self.recode(self.training.rows), np.array([False, True])
        return replace(self, training=replace(self.training, rows=rows, classes=2, members=members))

    @cached_property
    def left_out(self) -> Predictions:
        return self.predict(self.training.rows.take(self.training.firsts))

    def predict(self, rows: Rows) -> Predictions:
        return self.predictions(forecast_of(self.target, rows), rows.labels)

    def predictions(self, forecast: Forecast, labels: Ints) -> Predictions:
        yes = self.target.indicator_proba(forecast, self.position).clip(MIN_RATE, 1 - MIN_RATE)
        proba, found = np.column_stack([1 - yes, yes]).astype(np.float32), forecast.estimates
        columns = self.training.columns[labels]
        return Predictions(columns, proba, proba, found.embedding, found.neighbours, found.own_point)

    def predict_perturbed(self, rows: Rows) -> Floats:
        return self.predictions(
            self.target.forecast(rows, self.target.learners.afresh(rows)), rows.labels
        ).proba

    def learnability(self) -> float:
        """The share of the targets' variance that the best base learner explains."""
        targets, scores = self.target.learners.targets, self.target.learners.left_out.scores
        errors = ((scores - targets[:, None]) ** 2).mean(0).sum(1)
        return max(0.0, 1 - float(errors.min() / targets.var(0).sum()))

    def nearest(self, rows: Rows, k: int, leave_out: bool) -> Ints:
        found = self.target.learners(rows)
        own = found.own_point if leave_out else None
        return self.training.firsts[self.target.learners.index.search(found.embedding, k, own)]


def forecast_of(model: TargetModel, rows: Rows) -> Forecast:
    return model.forecast(rows, model.learners(rows))


@dataclass(frozen=True, eq=False)
class ScoredTargets(ScoredRows):
    """Its `predictions` are of the model's first indicator."""

    forecast: Forecast


class Judge(NamedTuple):
    """A model, and the faults that it finds among some rows."""

    model: TargetModel
    mixture: FaultMixture


@dataclass(frozen=True, eq=False)
class TargetScorer:
    """The `LabelScorer` of numbers and of tags."""

    model: IndicatorModel  # of the trusted rows or, if there are too few, of all rows
    added: Judge
    edits: FaultMixture | None = None
    corrected: float = 0.0  # of the edits that break nothing, the share whose old target was false
    lies_apart: bool = False
    duplicates: DuplicateIndex | None = None

    @property
    def has_trusted_rows(self) -> bool:
        return self.duplicates is not None

    @classmethod
    def fit(cls, sample: Sample, old_labels: Ints, change: Change, pretrained: Embedder | None) -> Self:
        def fit(rows: Rows) -> TargetModel:
            return _model_type(change)(rows, change.classes, pretrained)

        try:
            trusted = fit(sample.trusted) if sample.trusted else None
        except TooFewRows:
            trusted = None
        distinct = first_rows(sample.reviewed.row_hashes)
        rows, old = sample.reviewed.take(distinct), old_labels[distinct]
        target = trusted or fit(new_version_rows(sample, old_labels))
        forecast = forecast_of(target, rows)
        model = IndicatorModel.of(target, target.indicators(forecast, rows.labels)[0])
        if not trusted:
            return cls(model, Judge(target, target.mixture(forecast, rows.labels, None)))

        baseline, added, edited = max(target.noise_rate, MIN_RATE), *map(np.flatnonzero, (old < 0, old >= 0))
        batch, found = rows.take(added), forecast.take(added)
        judge, apart = Judge(target, target.mixture(found, batch.labels, baseline)), False
        doubt = _doubt(judge, found, batch.labels)
        if not _has_other_unit(judge.mixture):
            near = lies_apart(found.estimates.embedding, target.learners.left_out.embedding, doubt, ratio=1)
            if (has_news := target.has_news(batch.labels)) or near:
                whole = fit(new_version_rows(sample, old_labels))
                found, known = forecast_of(whole, batch), whole.learners
                points = known.left_out.embedding[~np.isin(known.training.hashes, rows.row_hashes)]
                if (apart := near and lies_apart(found.estimates.embedding, points, doubt)) or has_news:
                    judge = Judge(whole, whole.mixture(found, batch.labels, baseline))
        scorer = cls(model, judge, lies_apart=apart, duplicates=DuplicateIndex.fit(model, change))
        if not len(edited):
            return scorer
        edits = target.mixture(found := forecast.take(edited), rows.labels[edited], baseline)
        before, after = edits.support(found, old[edited], rows.labels[edited])
        # Against both targets' being honest, as two measurements are: that the old was false, or the new.
        corrected, broken = fit_shares(np.column_stack([1 / before, 1 / after]), np.ones(2))[0]
        return replace(scorer, edits=edits, corrected=float(corrected / (1 - broken)))

    def score(self, rows: Rows, old_labels: Ints) -> ScoredTargets:
        (judge, mixture), target, scores = self.added, self.model.target, LabelScores.unjudged(len(rows))
        forecast = forecast_of(target, rows)
        by_judge = forecast if judge is target else forecast_of(judge, rows)
        ratios, p_baseline = mixture.ratios(by_judge, rows.labels)
        odds, is_judged = ratios @ mixture.shares, judge.is_judged(rows.labels)
        scores.suggested_class[:], scores.is_clear[:] = judge.suggest(by_judge, rows.labels, mixture)
        scores.fault[:] = (ratios * mixture.shares).argmax(1)
        if self.edits and len(edited := np.flatnonzero((old_labels >= 0) & (rows.labels >= 0))):
            before, after = self.edits.support(forecast.take(edited), old_labels[edited], rows.labels[edited])
            odds[edited] = before / after / (self.corrected + (1 - self.corrected) * before)
            scores.is_edit[edited] = is_judged[edited] = True
        if self.has_trusted_rows:
            scores.p_baseline[:] = p_baseline * (is_judged & ~scores.is_edit)
        scores.is_judged[:], scores.prior[:], scores.outflow[:] = is_judged, 0.5, 0.5
        scores.log_odds[:] = np.log(odds.clip(np.exp(-SURE), np.exp(SURE))) if self.is_informative else -SURE
        predictions = self.model.predictions(forecast, rows.labels)
        if self.duplicates:
            scores.is_copy[:] = self.duplicates(rows, predictions).agreeing
        return ScoredTargets(rows, predictions, scores, forecast)

    def with_suggestions(self, change: Change, scores: LabelScores) -> Change:
        """Turn the codes in `scores.suggested_class` into classes. The change gains those that no row has."""
        rows, codes = np.flatnonzero(scores.is_judged), scores.suggested_class.copy()
        if change.task == "multilabel":
            rows = rows[np.argsort(-scores.log_odds[rows], kind="stable")[:MAX_NAMED_SUGGESTIONS]]
        scores.suggested_class[:] = labels = change.labels[change.reviewed]
        scores.suggested_class[rows], more = self.added.model.name_suggestions(labels[rows], codes[rows])
        return replace(change, classes=change.classes + more)

    @property
    def outputs(self) -> int:
        return self.added.model.learners.targets.shape[1]

    @property
    def faults(self) -> tuple[Fault, ...]:
        """What `LabelScores.fault` counts in."""
        return self.added.mixture.faults

    @cached_property
    def shuffled_ratios(self) -> Floats:
        """2 x rows: the likelihood ratios of the judge's own rows, with their targets and with others'."""
        model = self.added.model
        rows = model.learners.training.rows.take(np.s_[:POWER_ROWS])
        forecast = forecast_of(model, rows)
        mixture = model.mixture(forecast.take(np.s_[:0]), rows.labels[:0], max(model.noise_rate, MIN_RATE))
        both = rows.labels, np.random.default_rng(0).permutation(rows.labels)
        return np.array([mixture.ratios(forecast, labels)[0][:, 0] for labels in both]).clip(np.exp(-SURE))

    @cached_property
    def is_informative(self) -> bool:
        """Whether the features say anything of the targets. No row may be doubted on a guess."""
        gains = np.diff(np.log(self.shuffled_ratios), axis=0)[0]
        return bool(gains.sum() - OPTIMISM > Z_ALARM * gains.std() * len(gains) ** 0.5)

    def information(self, rate: float) -> float:
        """The Fisher information that one target holds about the share of shuffled ones.

        In an audit, the honest tails are fitted to the same rows, and could mimic all but the clear cases.
        """
        ratios = self.shuffled_ratios.ravel()
        if not self.has_trusted_rows:
            ratios = np.where(rate * ratios > 1, ratios, 1)
        return float(np.mean((ratios - 1) ** 2 / (1 - rate + rate * ratios) * 2 / (1 + ratios)))


def _model_type(change: Change) -> Callable[[Rows, tuple[str, ...], Embedder | None], TargetModel]:
    if change.task == "regression":
        from securelearn_guard.noise.numbers import NumberModel

        return NumberModel.fit
    from securelearn_guard.noise.tags import TagModel

    return TagModel.fit


def _doubt(judge: Judge, forecast: Forecast, labels: Ints) -> Floats:
    odds = judge.mixture.ratios(forecast, labels)[0] @ judge.mixture.shares
    return odds / (odds + 10)


def _has_other_unit(mixture: FaultMixture) -> bool:
    factors = (amount for kind, amount in mixture.faults if kind == "scaled")
    return any(not 1 / OTHER_UNIT < factor < OTHER_UNIT for factor in factors)
