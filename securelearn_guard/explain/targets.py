"""What reports show of a number or a set of tags: what the model expected, and a plot of the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from securelearn_guard.arrays import Floats, Ints, expit
from securelearn_guard.diff.change import Rows
from securelearn_guard.formats.tags import tag_changes
from securelearn_guard.learn.reference import ReferenceModel
from securelearn_guard.noise.tags import TagModel
from securelearn_guard.noise.targets import IndicatorModel, forecast_of
from securelearn_guard.phrases import number

if TYPE_CHECKING:  # it loads SciPy
    from securelearn_guard.noise.numbers import NumberModel

NEAR_SHARE = 0.1  # of the training rows, which stand for those with about some target
MAX_LANES, LANE_POINTS = 6, 60

Tick = tuple[float, str]


def target_model(model: ReferenceModel | None) -> NumberModel | TagModel | None:
    """None for classes."""
    return cast("NumberModel | TagModel", model.target) if isinstance(model, IndicatorModel) else None


class Expected(NamedTuple):
    """The median of a row's honest targets, and the range that holds 90% of them."""

    median: float
    low: float
    high: float


def _expected_number(model: NumberModel, row: Rows) -> Expected:
    forecast = forecast_of(model, row)
    quantiles = np.r_[model.quantile(forecast, 0), model.honest_quantiles(forecast, [0.05, 0.95])]
    return Expected(*model.nearest_known(quantiles).tolist())


def _tag_chances(model: TagModel, row: Rows) -> dict[str, float]:
    """From the features alone, likeliest first."""
    proba = expit(forecast_of(model, row).parameters[0])
    return {model.tag_names[at]: float(proba[at]) for at in np.argsort(-proba, kind="stable").tolist()}


class Sides(NamedTuple):
    """Training rows to compare a row with: those labelled 0 have its target, and those labelled 1 another."""

    rows: Rows
    names: tuple[str, str]


def _number_sides(model: NumberModel, given: float, expected: float) -> Sides | None:
    """None if the two targets are too close to have rows of their own."""
    rows = model.learners.training.rows
    values, sides = model.values[rows.labels], np.full(len(rows), -1)
    size = int(NEAR_SHARE * len(rows))
    near = [np.argsort(np.abs(values - it), kind="stable")[:size] for it in (given, expected)]
    if np.isin(near[0], near[1]).any():
        return None
    sides[near[0]], sides[near[1]] = 0, 1
    own, other = (f"about {number(float(np.median(values[it])))}" for it in near)
    return Sides(replace(rows, labels=sides), (own, other))


def tag_sides(model: TagModel, pairs: Sequence[tuple[str, str]]) -> Sides | None:
    """By a tag that all these labels lack, or else have, against their look-alikes. None if there is none."""
    changes, rows = [tag_changes(*pair) for pair in pairs], model.learners.training.rows
    for is_missing in (True, False):
        if shared := set(model.tag_names).intersection(*(each[is_missing] for each in changes)):
            tag = min(shared)
            has_it = model.sets.matrix(rows.labels, model.learnt[[model.tag_names.index(tag)]])[:, 0]
            names = (f"not {tag}", tag) if is_missing else (tag, f"not {tag}")
            return Sides(replace(rows, labels=(has_it == is_missing).astype(int)), names)
    return None


def compare_target(
    model: NumberModel | TagModel, row: Rows, label: str, other: str | None
) -> tuple[dict[str, float], Expected | None, Sides | None]:
    """A row's chance of each tag or its expected number, and the rows to compare it with."""
    if isinstance(model, TagModel):
        return _tag_chances(model, row), None, tag_sides(model, [(label, other)]) if label and other else None
    expected = _expected_number(model, row)
    return {}, expected, _number_sides(model, float(label), expected.median) if label else None


@dataclass(frozen=True, eq=False)
class TargetPlot:
    """A scatter plot of a sample of the rows on a unit square, whose origin is at the top left."""

    trusted: Floats
    reviewed: Floats  # those that are not flagged
    flagged: Floats
    flagged_rows: Ints  # the `Place.index` of each
    across: list[Tick]
    down: list[Tick]
    lines: list[tuple[float, float, float, float]]


def plot_targets(
    model: NumberModel | TagModel,
    classes: Sequence[str],
    kinds: Sequence[Rows],
    flagged_rows: Ints,
    others: Ints,
) -> TargetPlot:
    """`kinds` are the trusted, unflagged and flagged rows, and `others` what each flagged one looks like."""
    if not isinstance(model, TagModel):
        return _plot_numbers(model, kinds, flagged_rows)
    changes = (tag_changes(classes[a], classes[b]) for a, b in zip(kinds[2].labels, others, strict=True))
    disputed = [wrong + missing for wrong, missing in changes]
    return _plot_tags(model, kinds, flagged_rows, disputed)


def _plot_numbers(model: NumberModel, kinds: Sequence[Rows], flagged_rows: Ints) -> TargetPlot:
    """Given against expected. A target far outside the others lies on the edge."""
    pairs = [
        np.column_stack([model.quantile(forecast_of(model, it), 0), model.values[it.labels]])
        if len(it)
        else np.empty((0, 2))
        for it in kinds
    ]
    usual = model.values[model.learners.training.rows.labels]
    low, middle, high = np.quantile(usual, [0.002, 0.5, 0.998])
    if low == high:
        low, high = usual.min(), usual.max()
    is_log = low > 0 and high - middle > 4 * (middle - low)  # a long tail would crowd the rest into a corner

    def scaled(values: Floats) -> Floats:
        return np.log10(values.clip(low / 1e3)) if is_log else values

    ends, every = scaled(np.array([low, high])), scaled(np.concatenate(pairs))
    reach = ends + np.diff(ends) * [-1, 1]
    starts, stops = (np.array([ends[at], it(every[:, 1])]) for at, it in enumerate((np.min, np.max)))
    starts[1], stops[1] = starts[1].clip(reach[0], ends[0]), stops[1].clip(ends[1], reach[1])

    def placed(values: Floats) -> Floats:
        shares = ((scaled(values) - starts) / (stops - starts)).clip(0, 1)
        return np.column_stack([shares[:, 0], 1 - shares[:, 1]])

    def ticks(axis: int) -> list[Tick]:
        values = _round_numbers(float(starts[axis]), float(stops[axis]), is_log)
        places = placed(np.column_stack([values, values]))[:, axis].tolist()
        return [(place, number(value)) for place, value in zip(places, values.tolist(), strict=True)]

    (x0, y0), (x1, y1) = placed(np.array([[low, low], [high, high]], float)).tolist()
    first, second, third = map(placed, pairs)
    return TargetPlot(first, second, third, flagged_rows, ticks(0), ticks(1), [(x0, y0, x1, y1)])


def _round_numbers(start: float, stop: float, is_log: bool) -> Floats:
    """A few, for the ticks of an axis. On a logarithmic one, the ends are exponents."""
    if is_log and stop - start > 1:
        values = np.outer(
            10.0 ** np.arange(np.floor(start), stop), [1, 3] if stop - start < 3 else [1]
        ).ravel()
        values = values[(values >= 10**start) & (values <= 10**stop)]
        return values[:: len(values) // 7 + 1]
    start, stop = (10**start, 10**stop) if is_log else (start, stop)
    steps = 10 ** np.floor(np.log10((stop - start) / 5)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= (stop - start) / 6)]
    return np.arange(np.ceil(start / step), np.floor(stop / step) + 1) * step + 0.0


def _plot_tags(
    model: TagModel, kinds: Sequence[Rows], flagged_rows: Ints, disputed: list[list[str]]
) -> TargetPlot:
    """Two lanes for each of the most disputed tags, in which a row lies by its chance of that tag."""
    names, rng = model.tag_names, np.random.default_rng(0)
    counts = Counter(tag for tags in disputed for tag in tags)
    shown = sorted(range(len(names)), key=lambda at: -counts[names[at]])[:MAX_LANES]
    points, rows = [], flagged_rows[:0]
    for kind, some in enumerate(kinds):
        if not len(some):
            points.append(np.empty((0, 2)))
            continue
        proba = expit(forecast_of(model, some).parameters[:, shown])
        held = model.held(some.labels)[0][:, shown]
        if kind == 2:
            is_drawn = np.array([[names[at] in tags for at in shown] for tags in disputed])
            rows = flagged_rows[np.nonzero(is_drawn)[0]]
        else:
            is_drawn = np.where(held, held.cumsum(0), (~held).cumsum(0)) <= LANE_POINTS
        lanes = (2 * np.arange(len(shown)) + ~held)[is_drawn]
        down = (lanes + rng.uniform(0.25, 0.75, len(lanes))) / (2 * len(shown))
        points.append(np.column_stack([proba[is_drawn], down]))
    captions = [f"{verb} {names[at]}" for at in shown for verb in ("has", "lacks")]
    return TargetPlot(
        points[0],
        points[1],
        points[2],
        rows,
        across=[(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)],
        down=[((lane + 0.5) / len(captions), caption) for lane, caption in enumerate(captions)],
        lines=[(0, at / len(shown), 1, at / len(shown)) for at in range(1, len(shown))],
    )
