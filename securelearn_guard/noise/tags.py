"""False sets of tags: a tag that is wrong, missing or swapped for another, or the whole set of another row.

Each tag's odds come from the features, and then also from the row's other tags. Those odds compare a set
with any that differs from it in one tag (Besag, 1975), which gives a likelihood ratio for each fault. The
ratios are calibrated by noise-contrastive estimation (Gutmann and Hyvärinen, 2010): against the same rows
with that fault made in them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Hashes, Ints, Mask, count_codes, expit, logit
from securelearn_guard.diff.change import Rows
from securelearn_guard.features.encoder import Embedder
from securelearn_guard.formats.tags import TagSets, join_tags, split_tags
from securelearn_guard.learn.likelihood import fit_logistic, maximize
from securelearn_guard.learn.reference import TooFewRows
from securelearn_guard.learn.regressors import Estimates, Regressors, RegressorTrainer, training_set
from securelearn_guard.learn.stacking import softmax
from securelearn_guard.noise.faults import SELECTION_ODDS, Fault, Forecast, Indicator, fit_shares
from securelearn_guard.noise.scores import MIN_NEW_CLASS_ROWS, SURE_ENOUGH

FAULTS = (Fault("shuffled"), Fault("wrong"), Fault("missing"), Fault("swapped"))
MIN_TAG_ROWS = 5  # a rarer tag is not judged
MAX_TAGS, MAX_CELLS, MAX_FITTED_ROWS, MAX_GROUPS, MAX_INDICATORS = 500, 60_000, 3000, 32, 3  # bound the work
FOLDS = 5
# A batch whose share of some tag diverges by this much gets a calibration of its own, if there are the rows.
MIN_SELECTION, MIN_CALIBRATION_ROWS = 0.1, 40
MIN_FAULT_RATE = 0.0025  # that is expected of any data
TAG_PENALTY = 4.0  # shrinks each tag's own offset and slope towards those of all


@dataclass(frozen=True, eq=False)
class CellModel:
    """A logistic regression over the cells of rows x tags, with an offset and a slope for each tag."""

    coefficients: Floats
    offsets: Floats
    slopes: Floats

    @classmethod
    def fit(cls, planes: Iterable[Floats], held: Mask, hint: Floats) -> Self:
        """`planes` are rows x tags. Of the many cells that are empty, those with a high `hint` are kept."""
        chances = np.where(held, 1, hint.clip(0) + held.mean() / 4)
        chances = (chances * MAX_CELLS / chances.sum()).clip(max=1)
        cells = np.nonzero(np.random.default_rng(0).random(held.shape, np.float32) < chances)
        columns = np.column_stack([np.broadcast_to(it, held.shape)[cells] for it in planes]).astype(float)
        outcomes, weights, tags = held[cells].astype(float), 1 / chances[cells], cells[1]
        coefficients = fit_logistic(columns, outcomes, weights, np.zeros(columns.shape[1]), 1.0)

        odds, own = columns @ coefficients, np.zeros((held.shape[1], 2))
        terms = np.array([np.ones(len(odds)), odds])
        for _ in range(5):
            proba = expit(odds + (own[tags].T * terms).sum(0))
            slopes = [np.bincount(tags, weights * (outcomes - proba) * it, len(own)) for it in terms]
            curves = [
                [np.bincount(tags, weights * proba * (1 - proba) * a * b, len(own)) for a in terms]
                for b in terms
            ]
            prior = TAG_PENALTY * np.array([1, 10])
            gradient = (np.array(slopes).T - prior * own)[:, :, None]
            own += np.linalg.solve(np.array(curves).T + np.diag(prior), gradient)[:, :, 0].clip(-0.5, 0.5)
        return cls(*(each.astype(np.float32) for each in (coefficients, own[:, 0], 1 + own[:, 1])))

    def __call__(self, planes: Iterable[Floats]) -> Floats:
        odds = sum(weight * plane for weight, plane in zip(self.coefficients, planes, strict=True))
        return (odds * self.slopes + self.offsets).clip(-SURE, SURE)


def _score_planes(found: Estimates, prior: Floats) -> Iterator[Floats]:
    yield from (np.ones(1, np.float32), logit(prior))
    for scores in found.scores.transpose(1, 0, 2):
        # A rare tag's scores are shrunk more than a common one's, and a row's best tag stands out.
        yield from (
            scores,
            np.log(scores.clip(0) + 0.02),
            (scores - prior) / np.sqrt(prior * (1 - prior)) / 4,
        )
        yield scores.max(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Associations:
    """How much more often each tag comes with another than the features explain. Fitted in folds."""

    log_ratios: Floats  # folds x tags x tags

    @classmethod
    def fit(cls, held: Mask, odds: Floats, row_hashes: Hashes) -> Self:
        tags, proba = held.astype(np.float32), expit(odds)
        folds = (row_hashes % np.uint64(FOLDS) == fold for fold in range(FOLDS))
        parts = np.array([[tags[it].T @ each[it] for each in (tags, proba)] for it in folds])
        seen, expected = (parts.sum(0) - parts).transpose(1, 0, 2, 3)
        others = np.array([tags[row_hashes % np.uint64(FOLDS) != fold].sum(0) for fold in range(FOLDS)])[
            :, :, None
        ]
        log_ratios = np.log((seen + 1) / (expected + 1) * (others - expected + 1) / (others - seen + 1))
        return cls((log_ratios * (1 - np.eye(held.shape[1]))).astype(np.float32))

    def planes(self, odds: Floats, row_hashes: Hashes, held: Mask, unlearnt: Ints) -> Iterator[Floats]:
        """What a tag's odds are made from, given the row's others. None depends on the cell itself."""
        tags, proba, together = held.astype(np.float32), expit(odds), np.empty_like(odds)
        for fold, log_ratios in enumerate(self.log_ratios):
            rows = row_hashes % np.uint64(FOLDS) == fold
            together[rows] = tags[rows] @ log_ratios

        def of_others(cells: Floats) -> Floats:
            return (cells.sum(1, keepdims=True) - cells).clip(0)

        others = of_others(tags) + unlearnt[:, None].astype(np.float32)
        yield from (np.ones(1, np.float32), odds, together, together / others.clip(1), np.log1p(others))
        yield from ((others == 0).astype(np.float32), np.log(of_others(proba) + 0.1))
        yield from (np.log1p(of_others(it)) for it in (proba * (1 - tags), (1 - proba) * tags))


@dataclass(frozen=True, eq=False)
class Calibration:
    """From a row's raw evidence to its likelihood ratio for each fault."""

    coefficients: Floats  # evidence x faults
    rates: Floats  # of each fault, among the rows that it was fitted on

    @classmethod
    def fit(cls, given: Floats, made: list[Floats]) -> Self:
        """The given rows may hold faults too, whose rates are also fitted (Lancaster and Imbens, 1996)."""
        evidence, sizes = np.vstack([given, *made]).astype(float), np.array([len(it) for it in made])
        kinds = np.repeat(np.arange(-1, len(made)), [len(given), *sizes])[:, None] == np.arange(len(made))
        is_given, odds = ~kinds.any(1), np.log(sizes.clip(1e-3) / len(given))

        def objective(theta: Floats) -> tuple[float, Floats, Floats]:
            coefficients, rates = theta[len(made) :].reshape(len(made), -1).T, theta[: len(made)]
            logs, shares = evidence @ coefficients, softmax(np.append(rates, 0))
            ratios = np.exp(logs.clip(-30, 30))
            data = shares[-1] + ratios @ shares[:-1]
            total = data + ratios @ np.exp(odds)
            value = np.where(is_given, np.log(data), ((logs + odds) * kinds).sum(1)) - np.log(total)
            surplus = (is_given / data - 1 / total)[:, None]
            by_logs = kinds + ratios * (shares[:-1] * surplus - np.exp(odds) / total[:, None])
            by_coefficients = (by_logs[:, :, None] * evidence[:, None]).reshape(len(evidence), -1)
            scores = np.hstack([shares[:-1] * (ratios - data[:, None]) * surplus, by_coefficients])
            # The scores alone understate the curvature where rows are easy to tell apart, and the fit stalls.
            proba = ratios * np.exp(odds) / total[:, None]
            spread = (proba[:, :, None] * evidence[:, None]).reshape(len(evidence), -1)
            is_own = np.kron(np.eye(len(made)), np.ones((evidence.shape[1],) * 2))
            curvature = np.tile(spread.T @ evidence, len(made)) * is_own - spread.T @ spread
            return (
                float(value.sum()),
                scores.sum(0),
                (scores.T @ scores + np.pad(curvature, (len(made), 0))) / 2,
            )

        # Where the features leave no doubt, any lower rate fits as well, so the prior has to decide.
        anchors = [_tail_share(given[:, kind], each[:, kind]) / 2 for kind, each in enumerate(made)]
        centre = np.r_[
            logit(np.clip(anchors, MIN_FAULT_RATE, 0.1)), np.eye(len(made), evidence.shape[1]).ravel() / 2
        ]
        theta = maximize(objective, centre, 1.0)
        return cls(
            theta[len(made) :].reshape(len(made), -1).T, softmax(np.append(theta[: len(made)], 0))[:-1]
        )

    def __call__(self, evidence: Floats) -> Floats:
        return np.exp((evidence @ self.coefficients).clip(-SURE, SURE))


def _tail_share(given: Floats, made: Floats) -> float:
    """The largest share of the given rows that could be like the made ones (Blanchard et al., 2010)."""
    tails = np.array([0.25, 0.4])  # farther out lie the rows that were false already, and now are twice so
    return float(((given[:, None] > np.quantile(made, 1 - tails)).mean(0) / tails).min()) if len(made) else 0


@dataclass(frozen=True, eq=False)
class TagModel:
    """A `TargetModel` for sets of tags. A forecast's parameters are each tag's log odds, by the features."""

    classes: tuple[str, ...]
    sets: TagSets
    learnt: Ints  # the tags that it knows
    prior: Floats
    learners: Regressors
    by_features: CellModel
    associations: Associations
    by_others: CellModel
    calibration: Calibration

    @classmethod
    def fit(cls, rows: Rows, classes: tuple[str, ...], pretrained: Embedder | None) -> Self:
        training, sets = training_set(rows, len(classes)), TagSets.of(classes)
        counts = sets.counts(count_codes(rows.labels[training.firsts], len(classes)))
        learnt = np.flatnonzero(np.minimum(counts, len(training.firsts) - counts) >= MIN_TAG_ROWS)
        if not len(learnt := learnt[np.argsort(-counts[learnt], kind="stable")[:MAX_TAGS]]):
            raise TooFewRows(
                f"too little to check: it takes a tag that {MIN_TAG_ROWS} rows have, and as many lack"
            )
        held = sets.matrix(rows.labels, learnt)
        prior, unlearnt = held.mean(0, np.float32), sets.sizes[rows.labels] - held.sum(1)
        groups = (held[:, :MAX_GROUPS] * np.arange(1, MAX_GROUPS + 1)[: len(learnt)]).max(1)
        learners = RegressorTrainer(training, groups, pretrained, with_trees=False).fit(
            held.astype(np.float32), np.ones(len(rows))
        )

        found = learners.left_out.take(training.points)
        by_features = CellModel.fit(_score_planes(found, prior), held, found.scores.mean(1))
        odds = by_features(_score_planes(found, prior))
        if held.size <= MAX_CELLS / 2:  # the stacker has learnt something of each of so few errors
            for fold in range(FOLDS):
                left, rest = map(np.flatnonzero, (is_left := training.points % FOLDS == fold, ~is_left))
                others = found.take(rest)
                stacker = CellModel.fit(_score_planes(others, prior), held[rest], others.scores.mean(1))
                odds[left] = stacker(_score_planes(found.take(left), prior))
        associations = Associations.fit(held, odds, rows.row_hashes)
        by_others = CellModel.fit(
            associations.planes(odds, rows.row_hashes, held, unlearnt), held, expit(odds)
        )
        unfitted = Calibration(prior[:0], prior[:0])
        model = cls(classes, sets, learnt, prior, learners, by_features, associations, by_others, unfitted)

        return replace(model, calibration=model._calibrate(rows, odds, prior))

    def _calibrate(self, rows: Rows, odds: Floats, prior: Floats) -> Calibration:
        some = np.s_[:MAX_FITTED_ROWS]
        odds, hashes, (held, unlearnt) = odds[some], rows.row_hashes[some], self.held(rows.labels[some])
        # A small data set has each fault made several times, or chance would decide the calibration.
        again = np.tile(np.arange(len(held)), min(MAX_FITTED_ROWS // len(held), 4))
        given, made = self.evidence(odds, hashes, held, unlearnt, prior), []
        for false in _with_faults(held[again], self.prior):
            changed = (false != held[again]).any(1)
            at = again[changed]
            made.append(self.evidence(odds[at], hashes[at], false[changed], unlearnt[at], prior))
        return Calibration.fit(given, made)

    def _recalibrate(self, prior: Floats, shift: Floats) -> Calibration:
        """On its own rows, chosen by the tag that a batch most seems to have been chosen by."""
        gains = prior * np.log(prior / self.prior) + (1 - prior) * np.log((1 - prior) / (1 - self.prior))
        rows, tag = self.learners.training.rows, int(gains.argmax())
        has_it = self.sets.matrix(rows.labels, self.learnt[[tag]])[:, 0]
        chances = np.where(has_it, prior[tag] / self.prior[tag], (1 - prior[tag]) / (1 - self.prior[tag]))
        rows = rows.take(np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances / chances.max()))
        if gains[tag] < MIN_SELECTION or len(rows) < MIN_CALIBRATION_ROWS:
            return self.calibration
        return self._calibrate(rows, self.forecast(rows, self.learners(rows)).parameters + shift, prior)

    @property
    def noise_rate(self) -> float:
        return float(self.calibration.rates.sum())

    @cached_property
    def tag_names(self) -> list[str]:
        """Of `learnt`."""
        return [self.sets.names[tag] for tag in self.learnt]

    def forecast(self, rows: Rows, estimates: Estimates) -> Forecast:
        return Forecast(self.by_features(_score_planes(estimates, self.prior)), rows.row_hashes, estimates)

    def held(self, labels: Ints) -> tuple[Mask, Ints]:
        """Rows x learnt tags, and how many other tags each row has."""
        held = self.sets.matrix(labels, self.learnt)
        return held, self.sets.sizes[labels] - held.sum(1)

    def toggles(self, odds: Floats, hashes: Hashes, held: Mask, unlearnt: Ints) -> tuple[Floats, Floats]:
        """Rows x tags: each one's part in the ratio for a wrong tag, and in that for a missing one."""
        given = self.by_others(self.associations.planes(odds, hashes, held, unlearnt))
        chances = _chances(self.prior)
        return held * chances * np.exp(-given), ~held * np.exp(given) / (held.sum(1, keepdims=True) + 1)

    def evidence(self, odds: Floats, hashes: Hashes, held: Mask, unlearnt: Ints, prior: Floats) -> Floats:
        """Rows x measures, of which the first are the raw log ratios of `FAULTS`."""
        wrong, missing = (each.sum(1) for each in self.toggles(odds, hashes, held, unlearnt))
        shuffled = (held * (logit(prior) - odds) + np.logaddexp(0, odds) + np.log1p(-prior)).sum(1)
        alone = (held * _chances(self.prior) * np.exp(-odds)).sum(1), (~held * np.exp(odds)).sum(1)
        swapped = alone[0] * alone[1] / held.sum(1).clip(1)
        logs = np.log(np.array([wrong, missing, swapped, *alone]) + 1e-3)
        sizes = held.sum(1) + unlearnt
        return np.column_stack(
            [4 * np.arcsinh(shuffled / 4), *logs, np.log1p(sizes), sizes == 0, np.ones(len(held))]
        )

    def mixture(self, forecast: Forecast, labels: Ints, baseline: float | None) -> TagFaults:
        some, rates = np.s_[:MAX_FITTED_ROWS], self.calibration.rates
        forecast, labels = forecast.take(some), labels[some]
        found = TagFaults(
            self, rates * (baseline or 0) / rates.sum(), np.full(len(rates), 1 / len(rates)), self.prior
        )
        if not len(labels):
            return found
        if baseline is not None:
            prior = self._batch_prior(forecast.parameters, held := self.held(labels)[0])
            shift = self._shift(forecast.parameters, held, prior)
            model = replace(self, calibration=self._recalibrate(prior, shift))
            found = replace(found, model=model, prior=prior, shift=shift)
        shares = fit_shares(found.ratios(forecast, labels)[0], found.shares)[0]
        return replace(found, shares=shares / shares.sum())

    def _batch_prior(self, odds: Floats, held: Mask) -> Floats:
        """Label shift, for each tag whose share in the batch the features bear out."""
        shares, proba = (held.sum(0) + self.prior) / (len(held) + 1), expit(odds)
        gains = np.log(proba * shares / self.prior + (1 - proba) * (1 - shares) / (1 - self.prior)).sum(0)
        return np.where(gains > SELECTION_ODDS, shares, self.prior).astype(np.float32)

    def _shift(self, odds: Floats, held: Mask, prior: Floats) -> Floats:
        """As much of each tag's label shift as its count in the batch needs.

        A batch that was chosen by one tag is rich in its companions too, which the features already show.
        """
        most, part = logit(prior) - logit(self.prior), np.zeros(len(prior), np.float32)
        tags = np.flatnonzero(most)
        for step in 0.5 ** np.arange(1, 8):
            shortfall = (held[:, tags] - expit(odds[:, tags] + (part[tags] + step) * most[tags])).sum(0)
            part[tags] += step * (shortfall * most[tags] > 0)
        return part * most

    def is_judged(self, labels: Ints) -> Mask:
        return labels >= 0

    def has_news(self, labels: Ints) -> bool:
        counts = self.sets.counts(count_codes(labels, len(self.classes)))
        return len(self.learnt) < MAX_TAGS and bool(
            np.any(np.delete(counts, self.learnt) >= MIN_NEW_CLASS_ROWS)
        )

    def suggest(self, forecast: Forecast, labels: Ints, mixture: object) -> tuple[Ints, Mask]:
        """The code is of the tag to take away and the tag to add, each counted from 1."""
        assert isinstance(mixture, TagFaults)
        parts = mixture.ratios(forecast, labels)[0] * mixture.shares
        odds, (held, unlearnt) = mixture.odds(forecast), self.held(labels)
        wrong, missing = self.toggles(odds, forecast.row_hashes, held, unlearnt)
        kinds = parts[:, 1:].argmax(1)
        drops, adds = (kinds != 1) & wrong.any(1), (kinds != 0) & missing.any(1)
        sureness = parts[:, 1:].max(1) / parts.sum(1)
        for cells, is_used in ((wrong, drops), (missing, adds)):
            sureness *= np.where(is_used, cells.max(1) / cells.sum(1).clip(1e-30), 1)
        # Whatever the fault was, a set that the features are sure of is the one to suggest.
        errors = (odds > 0) != held
        is_plain = np.logaddexp(0, -np.abs(odds)).sum(1) < -np.log(SURE_ENOUGH)
        is_plain &= errors.any(1) & ((errors & held).sum(1) <= 1) & ((errors & ~held).sum(1) <= 1)
        wrong[is_plain], missing[is_plain] = (errors & held)[is_plain], (errors & ~held)[is_plain]
        drops, adds = np.where(is_plain, [wrong.any(1), missing.any(1)], [drops, adds])
        codes = drops * (wrong.argmax(1) + 1) * (MAX_TAGS + 1) + adds * (missing.argmax(1) + 1)
        return codes, (is_plain | (sureness > SURE_ENOUGH)) & (codes > 0)

    def name_suggestions(self, labels: Ints, codes: Ints) -> tuple[Ints, tuple[str, ...]]:
        pairs, places = np.unique(np.column_stack([labels, codes]), axis=0, return_inverse=True)
        names = ["", *self.tag_names]
        positions, found = {name: position for position, name in enumerate(self.classes)}, []
        for label, code in pairs.tolist():
            dropped, added = (names[it] for it in divmod(code, MAX_TAGS + 1))
            tags = [tag for tag in (*split_tags(self.classes[label]), added) if tag != dropped]
            found.append(positions.setdefault(join_tags(tags), len(positions)))
        return np.array(found, int)[places.ravel()], tuple(positions)[len(self.classes) :]

    def indicators(self, forecast: Forecast, labels: Ints) -> list[Indicator]:
        """The tags that most rows hold against the odds."""
        surprises = (self.held(labels)[0] & (forecast.parameters < logit(self.prior))).sum(0)
        found, every = [], np.arange(len(self.classes))
        for position in np.argsort(-surprises, kind="stable")[:MAX_INDICATORS].tolist():
            name, members = self.tag_names[position], self.sets.matrix(every, self.learnt[[position]])
            found.append(Indicator(position, (f"not {name}", name), members[:, 0]))
        return found

    def indicator_proba(self, forecast: Forecast, position: int) -> Floats:
        return expit(forecast.parameters[:, position])


def _chances(prior: Floats) -> Floats:
    """That a wrong tag is each of the tags: any of them, or one as common as the true ones."""
    return (prior / prior.sum() + 1 / len(prior)) / 2


def _with_faults(held: Mask, prior: Floats) -> list[Mask]:
    """The rows with each of `FAULTS`. A row that cannot have one stays as it is."""
    rng = np.random.default_rng(0)

    def one_of(odds: Floats | Mask) -> Mask:
        draws = odds / rng.standard_exponential(held.shape, np.float32).clip(1e-9)
        return (draws == draws.max(1, keepdims=True)) & (draws > 0)

    added, dropped = one_of(~held * _chances(prior)), one_of(held)
    can_swap = added.any(1, keepdims=True) & dropped.any(1, keepdims=True)
    return [rng.permutation(held), held | added, held & ~dropped, held ^ ((added | dropped) & can_swap)]


@dataclass(frozen=True, eq=False)
class TagFaults:
    """A `FaultMixture` of `FAULTS`."""

    model: TagModel
    baseline: Floats  # the rate of each fault that counts as honest
    shares: Floats
    prior: Floats  # of each tag, in an honest batch that was chosen as this one was
    shift: Floats | float = 0.0  # of each tag's log odds, in such a batch
    faults = FAULTS

    def odds(self, forecast: Forecast) -> Floats:
        return forecast.parameters + self.shift

    def ratios(self, forecast: Forecast, labels: Ints) -> tuple[Floats, Floats]:
        model, odds = self.model, self.odds(forecast)
        ratios = model.calibration(model.evidence(odds, forecast.row_hashes, *model.held(labels), self.prior))
        false = ratios @ self.baseline
        honest = 1 - self.baseline.sum() + false
        return ratios / honest[:, None], false / honest

    def support(self, forecast: Forecast, old: Ints, new: Ints) -> tuple[Floats, Floats]:
        """By the tags that differ alone."""
        (before, _), (after, _) = self.model.held(old), self.model.held(new)
        proba, prior, changed = expit(forecast.parameters), self.model.prior, before != after
        floor = self.baseline.sum()

        def of(held: Mask) -> Floats:
            densities = (1 - floor) * np.where(held, proba / prior, (1 - proba) / (1 - prior)) + floor
            return np.exp((np.log(densities) * changed).sum(1, dtype=float).clip(-SURE, SURE))

        return of(before), of(after)
