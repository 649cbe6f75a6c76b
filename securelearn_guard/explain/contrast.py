"""Which columns make some rows look like another class than their label, in the user's names and units.

Every candidate is a binary indicator: past the midpoint of the two classes, holding a value, using a word.
That puts numbers, categories and text on one scale, the log odds that the indicator gives to the other class.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Array, Floats, finite
from securelearn_guard.diff.change import Rows
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.phrases import MAX_QUOTED, shorten
from securelearn_guard.result import Evidence

ROWS_COMPARED = 500
MIN_WEIGHT = 0.1
# A summary of fewer rows than this would put their cells in a public log.
MIN_ROWS_TO_SUMMARIZE = 3


@dataclass(frozen=True)
class FeatureContribution:
    """A column, or a word in one, that makes some rows look like another class than their label."""

    weight: float
    column: str
    statistic: str  # "median", "mean", or the "share" of rows that hold `word`
    figures: tuple[float, ...]  # in the rows, in the class of their label, in the class they look like
    word: str | None = None


@dataclass(frozen=True)
class Extreme:
    """A cell far outside the range that holds nearly all of its column."""

    column: str
    value: float
    low: float
    high: float


def contrast(
    rows: Rows, training: Rows, classes: Sequence[str], labelled: int, look_like: int
) -> tuple[Evidence, ...]:
    """The evidence that rows of the class `labelled` look like the class `look_like`."""
    found = []
    for each in contributions(rows, training, labelled, look_like)[:3]:
        word = () if each.word is None else (shorten(each.word, MAX_QUOTED),)
        here = each.figures[0] if len(rows) >= MIN_ROWS_TO_SUMMARIZE else None
        values = (*word, here, *each.figures[1:])
        found.append(Evidence(each.column, each.statistic, values, (classes[labelled], classes[look_like])))
    return tuple(found)


def contributions(rows: Rows, training: Rows, labelled: int, look_like: int) -> list[FeatureContribution]:
    """The features that speak for `look_like`, weightiest first. Single pixels say nothing to a reader."""
    members = [np.flatnonzero(training.labels == label)[:ROWS_COMPARED] for label in (labelled, look_like)]
    if rows.features.image_shape or not len(rows) or not all(map(len, members)):
        return []
    sides = [rows.features.take(slice(ROWS_COMPARED)), *map(training.features.take, members)]
    found = list(_number_contributions(sides))
    for name in rows.features.categories:
        found += _word_contributions(name, [Tokens.of_category(side.categories[name]) for side in sides])[:1]
    for name in rows.features.texts:
        found += _word_contributions(name, [_words(side.texts[name]) for side in sides])[:3]
    return sorted(
        (contribution for contribution in found if contribution.weight > MIN_WEIGHT),
        key=lambda contribution: -contribution.weight,
    )


def extremes(rows: Rows, training: Rows) -> list[Extreme]:
    """The first row's cells that lie far outside the middle 90% of their columns, farthest first."""
    if rows.features.image_shape or not len(training):
        return []
    values = rows.features.numbers[0].astype(float)
    cells = finite(training.features.numbers[:ROWS_COMPARED])
    low, high = _quantile(cells, 0.05), _quantile(cells, 0.95)
    with np.errstate(all="ignore"):
        # A column that is nearly all one value has no width, so its whole range stands in.
        width = np.where(high > low, high - low, _quantile(cells, 1) - _quantile(cells, 0))
        distances = np.nan_to_num(np.maximum(low - values, values - high) / width)
    return [
        Extreme(rows.features.number_names[column], values[column], low[column], high[column])
        for column in np.argsort(-distances, kind="stable")[:3]
        if distances[column] > 1
    ]


def _number_contributions(sides: Sequence[Features]) -> Iterator[FeatureContribution]:
    cells = [finite(side.numbers) for side in sides]
    medians = np.array([_quantile(each, 0.5) for each in cells])
    sizes = np.array([np.isfinite(each).sum(axis=0) for each in cells])
    with np.errstate(all="ignore"):
        # A column that is mostly zeros has the same median in both classes.
        use_mean = medians[1] == medians[2]
        centres = np.where(use_mean, np.array([np.nansum(each, axis=0) for each in cells]) / sizes, medians)
        here, own, other = centres
        past = np.array(
            [(np.sign(other - own) * (each - (own + other) / 2) > 0).sum(axis=0) for each in cells]
        )
        weights = np.where(abs(here - other) < abs(here - own), _log_odds(past, sizes), 0)
    for column in np.argsort(-weights, kind="stable")[:8]:
        what = "mean" if use_mean[column] else "median"
        figures = tuple(centres[:, column].tolist())
        yield FeatureContribution(weights[column], sides[0].number_names[column], what, figures)


def _quantile(cells: Floats, share: float) -> Floats:
    """A cell of each column, leaving out its missing values. `np.nanquantile` loops over the columns."""
    ranks = (np.maximum(np.isfinite(cells).sum(axis=0) - 1, 0) * share).astype(int)
    return np.sort(cells, axis=0)[ranks, np.arange(cells.shape[1])]


def _word_contributions(column: str, sides: Sequence[Tokens]) -> list[FeatureContribution]:
    tallies = [_tally(side) for side in sides]
    words = sorted(word for word in +tallies[0] if tallies[2][word] >= MIN_ROWS_TO_SUMMARIZE)
    counts = np.array([[tally[word] for word in words] for tally in tallies])
    sizes = np.array([[side.size] for side in sides])
    shares = counts / sizes
    weights = np.where(shares[2] > shares[1], _log_odds(counts, sizes), 0)
    return [
        FeatureContribution(weights[i], column, "share", tuple(shares[:, i].tolist()), words[i])
        for i in np.argsort(-weights, kind="stable")[:3]
    ]


def _tally(tokens: Tokens) -> Counter[str]:
    """How many rows hold each token."""
    codes = np.unique(tokens.codes.astype(np.int64) * tokens.size + tokens.rows) // (tokens.size or 1)
    return Counter(dict(zip(tokens.values, np.bincount(codes).tolist(), strict=False)))


def _words(column: DictColumn) -> Tokens:
    tokens = Tokens.of_text(column)
    return tokens.take(np.array([it[0].isalnum() for it in tokens.values], bool)[tokens.codes])


def _log_odds(counts: Array, sizes: Array) -> Floats:
    here = counts[0] / sizes[0]
    own, other = (counts[1:] + 1) / (sizes[1:] + 2)
    return here * np.log(other / own) + (1 - here) * np.log((1 - other) / (1 - own))
