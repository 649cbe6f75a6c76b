"""False numbers: the honest distribution of a row's target, and how a false one departs from it.

The honest distribution is an ordinal location-scale model (McCullagh, 1980) on the targets' normal scores.
That goes by their order, so units, long tails, counts and caps need no treatment of their own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from securelearn_guard.arrays import Floats, Ints, Mask, expit
from securelearn_guard.diff.change import Rows
from securelearn_guard.features.encoder import Embedder
from securelearn_guard.learn.likelihood import fit_nonnegative, from_scores, maximize
from securelearn_guard.learn.reference import TooFewRows
from securelearn_guard.learn.regressors import (
    Estimates,
    Regressors,
    RegressorTrainer,
    local_mean,
    training_set,
)
from securelearn_guard.learn.stacking import softmax
from securelearn_guard.noise.faults import (
    MIN_WEIGHT,
    REFIT_RATE,
    SELECTION_ODDS,
    Fault,
    Forecast,
    Indicator,
    fit_shares,
)
from securelearn_guard.noise.models import MIN_RATE, TINY
from securelearn_guard.phrases import number

STEPS = np.linspace(-2.6, 2.6, 209)  # normal scores near which the targets are cut into intervals
TAIL_STEPS, TAIL_GROWTH = 32, 1.5  # past those, each interval is this many times as wide as the last
WIDTHS = np.array([1.0, 2.0, 4.0])  # of the normal distributions whose mixture gives the errors their tails
LEANS = 1 - 1 / WIDTHS  # how far a skew moves each, in its own standard deviations
SKEW_PENALTY = 30.0  # a skew that follows the location freely could mimic shuffled targets, and hide them
WILD = 0.05  # of the shuffled targets, the share that is expected anywhere, however far from the honest ones
GROUPS = 8  # of equal size, by which columns are weighed and a batch's choice of targets is described
EXTREME = 0.15  # the share of the targets, at either end, to which a backdoor would tie its mark
MAX_FITTED_ROWS, CANDIDATES, MAX_FAULTS = 4000, 16, 3  # bounds on the work
FAULT_ODDS = 6.0  # the log likelihood that a fault must gain, since its amount was chosen to fit
# In standard deviations of the honest errors: a smaller bias in some rows is a part of the spread, and a
# whole batch may drift a little. An audit has no trusted rows to show the spread's true shape.
MIN_BIAS, MIN_AUDIT_BIAS, DRIFTS = 1.5, 3.0, np.array([0, -0.1, 0.1, -0.2, 0.2, -0.3, 0.3])
WIDENINGS = (1.0, 1.15, 1.4)  # a fault must explain the rows better than a wider spread does


@dataclass(frozen=True, eq=False)
class NormalScores:
    """Cuts the targets into intervals, and gives each edge the normal score of the share below it."""

    edges: Floats  # ascending
    scores: Floats
    wide: Ints  # the edges that part intervals of many rows each, between which chance plays little part

    @classmethod
    def fit(cls, values: Floats) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) < 2:
            raise TooFewRows("too little to check: every row has the same target")
        below = ndtri(counts.cumsum()[:-1] / len(values))
        # Cuts on both sides of a step give a value that many rows share an interval of its own.
        after = np.searchsorted(below, STEPS)
        cuts = np.unique(np.r_[after - 1, after].clip(0, len(below) - 1))
        edges, width = (distinct[cuts] + distinct[cuts + 1]) / 2, np.diff(np.quantile(distinct, [0.4, 0.6]))

        def tail(edge: np.floating, sign: int) -> tuple[Floats, Floats]:
            past, growth = sign * (values - edge), TAIL_GROWTH ** np.arange(TAIL_STEPS)
            steps = 2 * np.median(past[past > 0]) + width * (growth - 1)
            shares = ((past[past > 0] > steps[:, None]).sum(1) + 0.5 / growth) / (len(values) + 1)
            return (edge + sign * steps)[::sign], -sign * ndtri(shares)[::sign]

        (low, low_scores), (high, high_scores) = tail(edges[0], -1), tail(edges[-1], 1)
        blocks = np.rint(ndtr(below[cuts]) * max(len(values) ** 0.5 / 1.5, 2) - 0.5)
        is_wide = np.r_[np.ones(TAIL_STEPS + 1), np.diff(blocks), np.ones(TAIL_STEPS)] > 0
        is_wide[-TAIL_STEPS - 1] = True
        scores = np.r_[low_scores, below[cuts], high_scores]
        return cls(np.r_[low, edges, high], scores, np.flatnonzero(is_wide))

    def widened(self, values: Floats) -> tuple[Floats, Floats]:
        """2 x rows: the edges of each value's wide interval. And the share of it that is the value's own."""
        places = np.searchsorted(self.edges[self.wide], values)
        positions = np.r_[-1, self.wide, len(self.edges)][np.array([places, places + 1])]
        ends = np.r_[-np.inf, self.edges, np.inf][positions + 1]
        wild = WILD * (positions[1] - positions[0]) / (len(self.edges) + 1)
        return ends, self.shuffled(values) / ((1 - WILD) * _normal_mass(self(ends)) + wild)

    def ends(self, values: Floats) -> Floats:
        """2 x rows: the edges of each value's interval."""
        places = np.searchsorted(self.edges, values)
        return np.r_[-np.inf, self.edges, np.inf][np.array([places, places + 1])]

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, self.edges, self.scores, -50, 50)

    def inverse(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.edges)

    def centres(self, values: Floats) -> Floats:
        """The score of the middle of each value's interval."""
        return ndtri(ndtr(self(self.ends(values))).mean(0).clip(1e-4, 1 - 1e-4))

    def shuffled(self, values: Floats) -> Floats:
        """The probability of each value's interval, for a target that has nothing to do with its row."""
        return (1 - WILD) * _normal_mass(self(self.ends(values))) + WILD / (len(self.edges) + 1)


def _normal_mass(ends: Floats) -> Floats:
    """Between two ends, taken from the nearer tail, which keeps its digits."""
    return np.abs(np.diff(ndtr(np.where(ends[0] > 0, -ends, ends)), axis=0)[0])


@dataclass(frozen=True, eq=False)
class LocationScale:
    """Stacks the base learners into a location, and signs of doubt into a scale."""

    location: Floats
    skew: Floats  # how far the wider distributions lie to one side, from the same columns as the location
    log_scale: Floats
    tails: Floats  # the share of each of `WIDTHS`
    noise_rate: float  # of shuffled targets

    @classmethod
    def fit(cls, centres: Floats, doubts: Floats, ends: Floats, false: Floats) -> Self:
        """By maximum likelihood. `ends` are the scores around each target; `false` is its chance if so."""
        cuts = np.cumsum([centres.shape[1], centres.shape[1], doubts.shape[1], len(WIDTHS)])
        middles = ends.clip(-3, 3).mean(0)
        blend = np.linalg.solve(centres.T @ centres + np.eye(cuts[0]), centres.T @ middles)
        spread = np.log(np.median(np.abs(middles - centres @ blend)) + 0.01)
        prior = np.r_[blend, np.zeros(len(blend) + doubts.shape[1] - 1), spread, 0, -2, -5, -4]

        def objective(theta: Floats) -> tuple[float, Floats, Floats]:
            location, skew, log_scale, tails, odds = np.split(theta, cuts)
            scale, shares, rate = _scale(doubts @ log_scale), softmax(tails), expit(odds)
            unskewed = (ends - centres @ location)[:, None] / (scale * WIDTHS[:, None])
            z = unskewed - LEANS[:, None] * (centres @ skew)
            masses, densities = _normal_mass(z), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
            honest = shares @ masses
            total = (1 - rate) * honest + rate * false
            gradients = [
                centres * ((shares / WIDTHS) @ (densities[0] - densities[1]) / scale)[:, None],
                centres * ((shares * LEANS) @ (densities[0] - densities[1]))[:, None],
                doubts * (shares @ (densities[0] * unskewed[0] - densities[1] * unskewed[1]))[:, None],
                shares * (masses - honest).T,
                rate * (false - honest)[:, None],
            ]
            return from_scores(np.log(total), np.hstack(gradients) * ((1 - rate) / total)[:, None])

        penalties = np.r_[np.full(cuts[2], 10.0), np.full(len(WIDTHS) + 1, 0.5)]
        penalties[cuts[0] : cuts[1] - 1] = SKEW_PENALTY
        location, skew, log_scale, tails, odds = np.split(maximize(objective, prior, penalties), cuts)
        return cls(location, skew, log_scale, softmax(tails), float(expit(odds[0])))


def _scale(logs: Floats) -> Floats:
    return np.exp(logs.clip(-6, 2))


@dataclass(frozen=True, eq=False)
class NumberModel:
    """A `TargetModel` for numbers. A forecast's parameters are the location, the scale and the skew."""

    values: Floats  # of each class of the change, ascending
    scores: NormalScores
    span: tuple[float, float]  # of the targets, which the learners' second output maps to 0 and 1
    learners: Regressors
    stacker: LocationScale

    @classmethod
    def fit(cls, rows: Rows, classes: tuple[str, ...], pretrained: Embedder | None) -> NumberModel:
        training, values = training_set(rows, len(classes)), np.array(classes, float)
        scores = NormalScores.fit(given := values[rows.labels])
        centres, (low, high) = scores.centres(given), scores.inverse(STEPS[[0, -1]])
        # Effects may add up in the target's own unit, so it is also learnt as it is.
        targets = np.column_stack([centres, (given.clip(low, high) - low) / (high - low)]).astype(np.float32)
        trainer = RegressorTrainer(
            training, (ndtr(centres) * GROUPS).astype(int), pretrained, with_trees=True
        )
        some, unfitted = np.s_[:MAX_FITTED_ROWS], LocationScale(given[:0], given[:0], given[:0], given[:0], 0)

        def fit(weights: Floats) -> NumberModel:
            model = cls(values, scores, (low, high), trainer.fit(targets, weights), unfitted)
            found = model.learners.left_out.take(training.points[some])
            ends, false = scores(scores.ends(given[some])), scores.shuffled(given[some])
            return replace(model, stacker=LocationScale.fit(*model._columns(found), ends, false))

        model = fit(np.ones(len(rows)))
        if model.noise_rate < REFIT_RATE:
            return model
        forecast = model.forecast(rows, model.learners(rows))
        p_false = NumberFaults(model, model.noise_rate).ratios(forecast, rows.labels)[1]
        return fit((1 - p_false).clip(MIN_WEIGHT))

    @property
    def noise_rate(self) -> float:
        return self.stacker.noise_rate

    @cached_property
    def _blend(self) -> Floats:
        """Each base learner's weight. None is negative (Breiman, 1996), since the difference between two
        left-out scores can tell of the very target that was left out."""
        learners = self.learners
        return fit_nonnegative(self._centres(learners.left_out), learners.targets[:, 0], learners.weights)

    @cached_property
    def _errors(self) -> tuple[Floats, float]:
        """Points x 1: each left-out error, over the usual one. And the usual one in the target's unit."""
        target, mean = self.learners.targets[:, 0], self._centres(self.learners.left_out) @ self._blend
        mean += np.average(target - mean, weights=self.learners.weights)
        errors, in_unit = (
            np.abs(target - mean),
            np.abs(self.scores.inverse(target) - self.scores.inverse(mean)),
        )
        relative = (errors / (np.median(errors) + TINY)).clip(max=6).astype(np.float32)[:, None]
        return relative, float(np.median(in_unit))

    def _centres(self, found: Estimates) -> Floats:
        low, high = self.span
        as_is = self.scores(low + found.scores[:, 2:, 1].astype(float).clip(0, 1) * (high - low))
        return np.column_stack([found.scores[:, :, 0], found.tree_scores, as_is])

    def _columns(self, found: Estimates) -> tuple[Floats, Floats]:
        """What the location and the scale are made from. The last column of each is a constant."""
        learners, centres, (errors, usual) = self.learners, self._centres(found), self._errors
        points, blend, ones = learners.left_out.embedding, centres @ self._blend, np.ones(len(centres))
        gaps, mean = (
            np.linalg.norm(found.embedding - points[found.neighbours[:, 0]], axis=1),
            blend.clip(-2.5, 2.5),
        )
        # A spread that is even in the target's own unit is wider in scores wherever the targets are dense.
        around = self.scores(self.scores.inverse(mean) + usual * np.array([[-2], [2]])).clip(-4, 4)
        signs = [
            *(local_mean(errors, learners.weights, it)[:, 0] + 0.1 for it in (found.neighbours, found.alike)),
            4 * centres.std(1) + 0.1,
            2 * learners.targets[found.alike[:, :10], 0].std(1) + 0.1,
            3 * gaps / (self._radius + TINY) + 0.15,
            around[1] - around[0] + 0.02,
        ]
        return np.column_stack([blend, ones]), np.column_stack([mean, mean**2 / 2, *np.log(signs), ones])

    @cached_property
    def _radius(self) -> float:
        return float(self.learners.left_out.embedding.var(0).sum() ** 0.5)

    def forecast(self, rows: Rows, estimates: Estimates) -> Forecast:
        centres, doubts = self._columns(estimates)
        parameters = [
            centres @ self.stacker.location,
            _scale(doubts @ self.stacker.log_scale),
            centres @ self.stacker.skew,
        ]
        return Forecast(np.column_stack(parameters), rows.row_hashes, estimates)

    def mass(self, parameters: Floats, ends: Floats) -> Floats:
        """The probability that each row's target lies between its two ends."""
        z = (self.scores(ends) - parameters[:, 0])[:, None] / (parameters[:, 1] * WIDTHS[:, None])
        return self.stacker.tails @ _normal_mass(z - LEANS[:, None] * parameters[:, 2])

    def quantile(self, forecast: Forecast, z: float) -> Floats:
        """The target that lies `z` standard deviations from each row's expected one."""
        spread = self._width * forecast.parameters[:, 1]
        return self.scores.inverse(forecast.parameters[:, 0] + z * spread).clip(*self._known[[0, -1]])

    def honest_quantiles(self, forecast: Forecast, shares: list[float]) -> Floats:
        """For one row, the targets below which these shares of its honest ones lie."""
        edges = self.scores.edges
        below = self.mass(forecast.parameters, np.array([np.full(len(edges), -np.inf), edges]))
        return np.interp(shares, below, edges)

    @property
    def _width(self) -> float:
        return float(np.exp(self.stacker.tails @ np.log(WIDTHS)))

    @cached_property
    def _known(self) -> Floats:
        return np.sort(self.values[self.learners.training.rows.labels])

    def mixture(self, forecast: Forecast, labels: Ints, baseline: float | None) -> NumberFaults:
        return NumberFaults.fit(
            self, forecast.take(np.s_[:MAX_FITTED_ROWS]), labels[:MAX_FITTED_ROWS], baseline
        )

    def is_judged(self, labels: Ints) -> Mask:
        return labels >= 0

    def has_news(self, labels: Ints) -> bool:
        return False

    def suggest(self, forecast: Forecast, labels: Ints, mixture: object) -> tuple[Ints, Mask]:
        """The target of some training row that is nearest to the expected one. It is shown, never written."""
        expected = self.nearest_known(self.quantile(forecast, 0))
        return np.searchsorted(self.values, expected), np.zeros(len(labels), bool)

    def nearest_known(self, values: Floats) -> Floats:
        return self._known[np.searchsorted((self._known[1:] + self._known[:-1]) / 2, values)]

    def name_suggestions(self, labels: Ints, codes: Ints) -> tuple[Ints, tuple[str, ...]]:
        return codes, ()

    @cached_property
    def _extremes(self) -> Floats:
        """The highest of the low targets, and the lowest of the high ones."""
        low, high = np.quantile(self._known, [EXTREME, 1 - EXTREME], method="nearest")
        distinct = np.unique(self._known)
        return np.array([min(low, distinct[-2]), max(high, distinct[1])])

    def indicators(self, forecast: Forecast, labels: Ints) -> list[Indicator]:
        low, high = self._extremes
        return [
            Indicator(1, (f"under {number(high)}", f"{number(high)} or more"), self.values >= high),
            Indicator(0, (f"over {number(low)}", f"{number(low)} or less"), self.values <= low),
        ]

    def indicator_proba(self, forecast: Forecast, position: int) -> Floats:
        low, high = self.scores.ends(self._extremes[[position]])
        return self.mass(forecast.parameters, np.array([low, [np.inf]] if position else [[-np.inf], high]))


@dataclass(frozen=True, eq=False)
class NumberFaults:
    """A `FaultMixture` of numbers that are shuffled, in another unit, biased or all the same."""

    model: NumberModel
    baseline: float
    faults: tuple[Fault, ...] = (Fault("shuffled"),)
    weights: tuple[float, ...] = (1.0,)
    drift: float = 0.0
    widening: float = 1.0
    usual: tuple[
        tuple[Fault, float], ...
    ] = ()  # faults that the model's own rows seem to have, and their shares
    prior_ratio: Floats | None = None  # of each group of targets, if the batch was chosen by them

    @property
    def shares(self) -> Floats:
        return np.array(self.weights) / sum(self.weights)

    @classmethod
    def fit(cls, model: NumberModel, forecast: Forecast, labels: Ints, baseline: float | None) -> Self:
        """Faults are added one at a time, for as long as one explains enough."""
        found, given = cls(model, MIN_RATE / 10 if baseline is None else baseline), model.values[labels]
        if len(labels) < 2:
            return found
        if baseline is not None:
            found = replace(found, prior_ratio=found._prior_ratio(forecast.parameters, given))
        drifts = [replace(found, drift=drift) for drift in DRIFTS[: 1 if baseline is None else None]]
        found = found._with_faults(forecast, given, is_audit=baseline is None)
        # A drift must do nearly as well as faults, which would explain a part of it.
        return max([found, *drifts[1:]], key=lambda it: it._merit(forecast, given))

    def _merit(self, forecast: Forecast, given: Floats) -> float:
        honest = self._honest(forecast.parameters, given)
        ratios = self._false(forecast.parameters, given, self.faults) / honest[:, None]
        gain = fit_shares(ratios, np.zeros(len(self.faults)))[1]
        # The model's own location and scale are estimates, so a small change to them costs little.
        chance = len(self.model.learners.targets) * (self.drift**2 / 2 + np.log(self.widening) ** 2)
        return (
            float(np.log(honest).sum()) + gain - FAULT_ODDS * len(self.faults) - min(chance, SELECTION_ODDS)
        )

    def _with_faults(self, forecast: Forecast, given: Floats, *, is_audit: bool) -> Self:
        found, parameters = self, forecast.parameters
        expected, low, high = (self.model.quantile(forecast, z) for z in (0, -1, 1))
        least = (MIN_AUDIT_BIAS if is_audit else MIN_BIAS) * (high - low) / 2

        def is_large(fault: Fault) -> bool:
            moves = expected * (fault.amount - 1) if fault.kind == "scaled" else fault.amount
            return fault.kind == "constant" or bool(np.mean(np.abs(moves) > least) >= 0.5)

        for _ in range(MAX_FAULTS):
            honest = found._honest(parameters, given)[:, None]
            ratios = found._false(parameters, given, found.faults) / honest
            shares, reached = fit_shares(ratios, np.zeros(len(found.faults)))
            unexplained = shares[0] * ratios[:, 0] / (1 - shares.sum() + ratios @ shares)
            if unexplained.sum() < 2:
                break
            gains = {}
            for fault in filter(is_large, _candidates(given, expected, unexplained)):
                more = np.column_stack([ratios, found._false(parameters, given, [fault]) / honest])
                gains[fault] = fit_shares(more, np.zeros(more.shape[1]))[1]
            if gains[best := max(gains, key=gains.__getitem__)] < reached + FAULT_ODDS:
                break
            if not is_audit:
                found = found._with_usual(best)
            more_faults = replace(found, faults=(*found.faults, best))
            rivals = (replace(found, drift=drift, widening=wider) for drift in DRIFTS for wider in WIDENINGS)
            if more_faults._merit(forecast, given) < max(it._merit(forecast, given) for it in rivals):
                break
            found = more_faults
        ratios = found._false(parameters, given, found.faults) / found._honest(parameters, given)[:, None]
        return replace(found, weights=tuple(fit_shares(ratios, np.eye(len(found.faults))[0])[0].tolist()))

    def _with_usual(self, fault: Fault) -> Self:
        """As much of a fault as the model's own rows show is a flaw of the model, and so counts as honest."""
        rows = self.model.learners.training.rows.take(np.s_[:MAX_FITTED_ROWS])
        own, given = (
            self.model.forecast(rows, self.model.learners(rows)).parameters,
            self.model.values[rows.labels],
        )
        plain = replace(self, prior_ratio=None)
        ratios = plain._false(own, given, [fault]) / plain._honest(own, given)[:, None]
        return replace(self, usual=(*self.usual, (fault, float(fit_shares(ratios, np.zeros(1))[0][0]))))

    @cached_property
    def _groups(self) -> Floats:
        """The edges of the groups of targets, from minus to plus infinity."""
        scores = self.model.scores
        inner = np.searchsorted(scores.scores, ndtri(np.arange(1, GROUPS) / GROUPS))
        return np.r_[
            -np.inf,
            np.unique(scores.edges[inner.clip(TAIL_STEPS, len(scores.edges) - TAIL_STEPS - 1)]),
            np.inf,
        ]

    def _group_proba(self, parameters: Floats) -> Floats:
        ends = np.array([self._groups[:-1], self._groups[1:]]).T
        return np.column_stack([self.model.mass(parameters, each[:, None]) for each in ends])

    def _prior_ratio(self, parameters: Floats, given: Floats) -> Floats | None:
        """Label shift (Saerens et al., 2002), if the features bear it out. A bias leaves them as they are."""
        usual = np.diff(ndtr(self.model.scores(self._groups)))
        counts = np.bincount(np.searchsorted(self._groups, given) - 1, minlength=len(usual))
        ratio = (counts / usual + 1) / (len(given) + 1)
        return ratio if np.log(self._group_proba(parameters) @ ratio).sum() > SELECTION_ODDS else None

    def _honest(self, parameters: Floats, given: Floats) -> Floats:
        moved = parameters + np.array([self.drift, self.widening - 1, 0]) * parameters[:, 1:2]
        true = self.model.mass(moved, self.model.scores.ends(given))
        if self.prior_ratio is not None:
            true *= self._chosen(given) / (self._group_proba(moved) @ self.prior_ratio)
        honest = (1 - self.baseline) * true + self.baseline * self._shuffled(given)
        for fault, share in self.usual:
            honest = (1 - share) * honest + share * self._false(parameters, given, [fault])[:, 0]
        return honest

    def _chosen(self, given: Floats) -> Floats:
        return (
            np.ones(1)
            if self.prior_ratio is None
            else self.prior_ratio[np.searchsorted(self._groups, given) - 1]
        )

    def _shuffled(self, given: Floats) -> Floats:
        return self.model.scores.shuffled(given) * self._chosen(given)

    def _false(self, parameters: Floats, given: Floats, faults: list[Fault] | tuple[Fault, ...]) -> Floats:
        """Rows x faults: the probability of each target's interval."""
        model, ends, columns = self.model, self.model.scores.ends(given), []
        for kind, amount in faults:
            if kind == "shuffled":
                columns.append(self._shuffled(given))
            elif kind == "constant":
                columns.append((ends[0] < amount) & (amount <= ends[1]))
            else:
                # Narrow intervals hold few rows, so their masses are noisy. A fault that averaged that noise
                # away would seem to explain any new rows.
                wide, share = model.scores.widened(given)
                true = np.sort(wide / amount, 0) if kind == "scaled" else wide - amount
                columns.append(share * model.mass(parameters, true))
        return np.column_stack(columns)

    def ratios(self, forecast: Forecast, labels: Ints) -> tuple[Floats, Floats]:
        given = self.model.values[labels]
        ratios = self._false(forecast.parameters, given, self.faults)
        ratios = ratios / self._honest(forecast.parameters, given)[:, None]
        return ratios, self.baseline * ratios[:, 0]

    def support(self, forecast: Forecast, old: Ints, new: Ints) -> tuple[Floats, Floats]:
        before, after = self.ratios(forecast, old)[0][:, 0], self.ratios(forecast, new)[0] @ self.shares
        return 1 / before, 1 / after


def _candidates(given: Floats, expected: Floats, doubts: Floats) -> list[Fault]:
    """The biases, factors and constants that would explain the doubted rows."""

    def typical(amounts: Floats, weights: Floats) -> list[float]:
        order = np.argsort(amounts)
        totals = weights[order].cumsum()
        chosen = np.searchsorted(totals, totals[-1] * (np.arange(CANDIDATES) + 0.5) / CANDIDATES)
        return list(np.unique(amounts[order][chosen]).tolist())

    has_factor = (given != 0) & (expected != 0)
    factors = typical(given / np.where(has_factor, expected, 1), doubts * has_factor)
    values, places = np.unique(given, return_inverse=True)
    return [
        Fault("constant", float(values[np.bincount(places, doubts).argmax()])),
        *(Fault("shifted", bias) for bias in typical(given - expected, doubts)),
        *(Fault("scaled", factor) for factor in factors if factor),
    ]
