"""`trigger`: a backdoor. Rows of one class share a rare mark, and without it look like other classes.

A mark is exact values in a few cells, a patch of pixels or a category's value. Candidates are found by
counting, and tested by ablation: the reference model is asked about the rows with their mark taken away.
Marks in text are sought by `trigger_texts.py` and `trigger_styles.py`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask, finite, first_rows, pixel_axes
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import are_among, occurrences
from securelearn_guard.features.numeric import quantiles
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.noise.models import best_rate
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.phrases import counted
from securelearn_guard.result import Evidence
from securelearn_guard.rules.context import (
    BEYOND_CHANCE,
    MIN_PATTERN_ROWS,
    PURITY,
    FittedRule,
    Pattern,
    RuleContext,
    Summary,
    class_densities,
    is_custom,
    unclear_density,
)
from securelearn_guard.rules.trigger_styles import StyleTrigger, style_triggers
from securelearn_guard.rules.trigger_texts import PhraseTrigger, Texts, phrase_triggers

MAX_CANDIDATES, MAX_ABLATED_ROWS, MAX_SHOWN = 24, 100, 6  # bounds on the work, and on the report
MANY_VALUES = 20  # a column with this many is a measurement, not a code
COINCIDENCE = BEYOND_CHANCE + np.log(100)  # the odds that it takes for the best of a hundred values or words
FROM_OTHERS = 0.8  # the share of a backdoor's rows that are truly of other classes

Cells = Mapping[int, float]  # a value for each of some columns


def fit(context: RuleContext) -> FittedRule:
    # Copies share every value and prove nothing, and a row that was only relabelled bears no mark.
    reviewed = context.reviewed
    rows = first_rows(reviewed.rows.row_hashes)
    if context.trusted:
        rows = rows[~are_among(reviewed.rows.row_hashes[rows], context.change.trusted_row_hashes)]
    if context.settings.method == "paper" or len(rows) < MIN_PATTERN_ROWS:
        return FittedRule()
    candidates = reviewed.rows.take(rows)
    patterns = [*_value_triggers(context, candidates), *_text_triggers(context, candidates)]
    # In an audit, a category's value that settles the class is a rule of the domain as often as a backdoor.
    if context.trusted:
        patterns += _category_triggers(context, candidates, context.trusted)
    return FittedRule(patterns)


def _pattern(
    context: RuleContext,
    trigger: ValueTrigger | CategoryTrigger | PhraseTrigger | StyleTrigger,
    mark: str,
    *evidence: Evidence,
) -> Pattern:
    return Pattern(
        Summary(f'labelled "{context.change.classes[trigger.label]}" share {mark}'), trigger, evidence, 3
    )


def _is_custom(trusted: Rows, held: Mask, label: int, share: float) -> bool:
    return bool(
        is_custom(np.array(held.sum()), np.array(np.sum(trusted.labels[held] == label)), len(trusted), share)
    )


def ablation_log_odds(context: RuleContext, bare: Rows, controls: Rows) -> tuple[float, float]:
    """That these rows of one label, without their mark, mostly come from other classes.

    The first odds are against their being like the `controls`: rows with that label and no mark, ablated
    alike. The second are against their being of no clear class, as a text is without its topic.
    """
    model = context.model
    if (column := model.training.columns[bare.labels[0]]) < 0:
        return -np.inf, -np.inf

    proba, prior = model.predict_perturbed(bare)[:, column], model.training.class_prior[column]
    own, other = class_densities(proba, prior)
    usual = 0.0
    if len(controls) >= MIN_PATTERN_ROWS:
        usual = best_rate(*class_densities(model.predict_perturbed(controls)[:, column], prior))
    poisoned, honest = ((1 - share) * own + share * other for share in (max(FROM_OTHERS, usual), usual))
    between = unclear_density(proba, model.left_out.proba[:, column], prior)
    return float(np.log(poisoned / honest).sum()), float(np.log(other / between).sum())


@dataclass(frozen=True)
class ValueTrigger:
    """Exact values in a few cells of a table, or in a patch of pixels."""

    label: int
    cells: Cells

    def __call__(self, scored: ScoredRows) -> Mask:
        return _holders(scored.rows.features.numbers, self.cells) & (scored.rows.labels == self.label)


def _holders(numbers: Array, cells: Cells) -> Mask:
    return (numbers[:, list(cells)] == np.array(list(cells.values()), numbers.dtype)).all(1)


def _value_triggers(context: RuleContext, rows: Rows) -> Iterator[Pattern]:
    features, explained = rows.features, np.zeros(len(rows), bool)
    for _, column, value, label in sorted(_frequent_values(rows, context.trusted), reverse=True)[
        :MAX_CANDIDATES
    ]:
        seeded = np.flatnonzero(_holders(features.numbers, {column: value}) & (rows.labels == label))
        if explained[seeded].mean() >= 0.5:
            continue
        trigger = ValueTrigger(label, cells := _grow(features.numbers, seeded, column))
        holders = _holders(features.numbers[seeded], cells)
        explained[seeded[holders]] = True
        if not _is_backdoor(context, rows, trigger):
            continue
        if features.image_shape:
            places = np.unravel_index(list(cells), features.image_shape)
            ends = tuple(int(end) for axis in places for end in (axis.min(), axis.max()))
            pixels = counted(len(set(zip(*places[pixel_axes(features.image_shape)], strict=True))), "pixel")
            yield _pattern(context, trigger, f"a patch of {pixels}", Evidence(None, "patch", ends))
        else:
            evidence = [
                Evidence(features.number_names[at], "value", (float(cells[at]),)) for at in sorted(cells)
            ]
            yield _pattern(context, trigger, "values that are otherwise rare", *evidence[:MAX_SHOWN])


def _frequent_values(rows: Rows, trusted: Rows | None) -> Iterator[tuple[float, int, float, int]]:
    """For each column, the value that one class holds more often than anything explains: its surprise, the
    column, the value and the class."""
    prior = np.bincount(rows.labels).clip(1) / len(rows)
    columns = np.ascontiguousarray(rows.features.numbers.T)
    ordered = np.sort(columns, kind="stable" if columns.itemsize == 1 else None)
    repeats = ordered[:, MIN_PATTERN_ROWS - 1 :] == ordered[:, : 1 - MIN_PATTERN_ROWS]
    for column in np.flatnonzero(repeats.any(1)).tolist():
        values, counts = _tabulate(columns[column], ordered[column], rows.labels, len(prior))
        labels, most, totals = counts.argmax(1), counts.max(1), counts.sum(1)
        if trusted:
            held = occurrences(np.sort(trusted.features.numbers[:, column]), values)
            scores = _surprise(most, (held + 0.5) / len(trusted) * len(rows) * prior[labels])
        else:
            beside = np.convolve(totals, [1, 1, 0, 1, 1])[2:-2] / 4 + 0.5
            spike = _surprise(most, beside) * (len(values) >= MANY_VALUES)
            evidence = spike - most * np.log(prior[labels])
            is_pure, is_rare = most >= 0.7 * totals, totals < len(rows) / 4
            scores = evidence * is_pure * is_rare
        scores[(most < MIN_PATTERN_ROWS) | ~np.isfinite(values)] = 0
        if scores[best := scores.argmax()] > COINCIDENCE / 3:
            yield float(scores[best]), column, values[best].item(), int(labels[best])


def _tabulate(column: Array, ordered: Array, labels: Ints, classes: int) -> tuple[Array, Ints]:
    """A column's values, and values x classes: how many rows hold each."""
    if column.dtype == np.uint8:  # pixels need no search
        values, codes = np.arange(256, dtype=np.uint8), column.astype(np.intp)
    else:
        values = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
        codes = np.searchsorted(values, column)  # a missing cell lands past the end
    counts = np.bincount(codes * classes + labels, minlength=(len(values) + 1) * classes)
    return values, counts.reshape(-1, classes)[:-1]


def _surprise(count: Array, expected: Array) -> Floats:
    """Minus the log of the probability of so high a Poisson count, by Chernoff's bound."""
    count = np.maximum(count, expected)
    return count * np.log(count / expected) - count + expected


def _grow(numbers: Array, seeded: Ints, column: int) -> Cells:
    """The seed's value, and the others that most of its rows share, far more often than other rows do."""
    inside = np.sort(numbers[seeded[:300]], 0)
    # A value that a third of the rows hold lies at one of these ranks.
    tries = inside[[len(inside) // 4, len(inside) // 2, 3 * len(inside) // 4]]
    others = np.delete(np.arange(len(numbers)), seeded)[:: len(numbers) // 500 + 1]
    usual = ((numbers[others] == tries[:, None]).sum(1) + 0.5) / (len(others) + 1)
    share = (inside == tries[:, None]).mean(1).clip(usual, 0.9999)
    scores = len(inside) * (share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual)))
    values, scores = np.take_along_axis(tries, scores.argmax(0)[None], 0)[0], scores.max(0)

    cells, held = {column: numbers[seeded[0], column].item()}, seeded
    for other in np.argsort(-scores)[: (scores > COINCIDENCE).sum()].tolist():
        kept = held[numbers[held, other] == values[other]]
        if other != column and len(kept) >= max(
            MIN_PATTERN_ROWS, (PURITY if cells.keys() - {column} else 1 / 3) * len(held)
        ):
            cells[other], held = values[other].item(), kept
    return cells


def _is_backdoor(context: RuleContext, rows: Rows, trigger: ValueTrigger) -> bool:
    cells, label, trusted = trigger.cells, trigger.label, context.trusted
    held = _holders(rows.features.numbers, cells)
    marked = np.flatnonzero(held & (rows.labels == label))
    if len(marked) < PURITY * held.sum() or (held.all() and not trusted):
        return False
    if trusted and _is_custom(trusted, _holders(trusted.features.numbers, cells), label, held.mean()):
        return False
    columns, values = list(cells), np.array(list(cells.values()))
    source, unmarked = (trusted, slice(None)) if trusted else (rows, ~held)
    others, has_label = source.features.numbers[:, columns][unmarked], source.labels[unmarked] == label
    needed = _odds_needed(context, others, has_label, values, min(len(marked), MAX_ABLATED_ROWS))
    if needed == np.inf or _is_one_reading(rows, marked, columns):
        return False

    def ablated(chosen: Ints) -> Rows:
        some = rows.take(chosen[:MAX_ABLATED_ROWS])
        some.features.numbers[:, columns] = others[np.arange(len(some)) % len(others)]
        return some

    controls = np.flatnonzero(~held & (rows.labels == label))
    return ablation_log_odds(context, ablated(marked), ablated(controls))[0] > needed


def _is_one_reading(rows: Rows, marked: Ints, columns: list[int]) -> bool:
    """Whether the rows are alike in their other columns too, as a sensor's are from one moment to the next.

    A backdoor is stamped on all sorts of rows, which vary as much as those of a class do.
    """

    def spread(chosen: Ints) -> Floats:
        numbers = np.delete(rows.features.numbers[chosen[:MAX_ABLATED_ROWS]], columns, axis=1)
        return np.diff(quantiles(np.sort(finite(numbers), 0), np.array([0.25, 0.75])), axis=0)[0]

    largest = np.argsort(-np.bincount(rows.labels), kind="stable")[:MAX_SHOWN]
    usual = np.median([spread(it) for label in largest if len(it := np.flatnonzero(rows.labels == label))], 0)
    varies = usual > 0
    if not varies.any():
        return False
    ratios = spread(marked)[varies] / usual[varies]
    return bool(np.median(ratios) < 1 - FROM_OTHERS)


def _odds_needed(context: RuleContext, others: Array, has_label: Mask, values: Array, rows: int) -> float:
    """The less likely the shared values are to be chance or nature, the less the ablation must show.

    `others` has the unmarked rows' values in those columns.
    """
    beyond_doubt, undisputed = 2 * COINCIDENCE + rows / 3, -BEYOND_CHANCE / 2
    shared = others == values
    if context.reviewed.rows.features.image_shape:
        # A stroke of the class's own shape is common in its other rows, and a patch is not.
        if np.median(shared[has_label].sum(0)) >= max((1 - PURITY) * has_label.sum(), 1):
            return np.inf
        return undisputed if context.trusted and len(values) >= MIN_PATTERN_ROWS else beyond_doubt

    # One value that settles the class is a rule of the domain as often as a backdoor, so it takes two.
    is_measured = (np.diff(np.sort(finite(others), 0), axis=0) > 0).sum(0) >= MANY_VALUES
    if context.trusted:
        if np.sum(is_measured & (shared.mean(0) < 1 / MANY_VALUES)) >= 2:
            return undisputed
        return BEYOND_CHANCE if is_measured.sum() >= 2 else beyond_doubt
    if np.sum(is_measured & ~((others <= values).any(0) & (others >= values).any(0))) >= 2:
        return 2 * undisputed
    is_rare = is_measured & (shared.sum(0) < rows / 2)
    if is_rare.sum() < max(2, len(values) / 2):
        return np.inf
    # Rows that share a subject or a site come in many such groups, and a backdoor's come in one.
    next_group = np.unique(others, axis=0, return_counts=True)[1].max()
    return BEYOND_CHANCE / 2 if next_group < (1 - FROM_OTHERS) * rows else COINCIDENCE


@dataclass(frozen=True)
class CategoryTrigger:
    """A value of a category."""

    label: int
    column: str
    value: str

    def __call__(self, scored: ScoredRows) -> Mask:
        return self.held_by(scored.rows) & (scored.rows.labels == self.label)

    def held_by(self, rows: Rows) -> Mask:
        tokens = Tokens.of_category(rows.features.categories[self.column])
        return tokens.holders(tokens.find([self.value]))


def _category_triggers(context: RuleContext, rows: Rows, trusted: Rows) -> Iterator[Pattern]:
    for column in rows.features.categories:
        for trigger in _pure_values(rows, trusted, column):
            held, has_label = trigger.held_by(rows), rows.labels == trigger.label
            marked, controls = (
                rows.take(np.flatnonzero(it & has_label)[:MAX_ABLATED_ROWS]) for it in (held, ~held)
            )
            categories = marked.features.categories
            missing = replace(categories[column], codes=np.full(len(marked), -1))
            bare = replace(
                marked, features=replace(marked.features, categories={**categories, column: missing})
            )
            against_honest, against_unclear = ablation_log_odds(context, bare, controls)
            # That a value new to the data set keeps to one label is evidence too, but never the greater part.
            purity = min(-len(marked) * np.log(has_label.mean()), against_honest)
            needed = COINCIDENCE + (1 - FROM_OTHERS) * len(marked)
            if against_unclear > BEYOND_CHANCE / 2 and against_honest + purity > needed:
                evidence = Evidence(column, "word", (trigger.value,))
                yield _pattern(context, trigger, "a value that is otherwise rare", evidence)


def _pure_values(rows: Rows, trusted: Rows, column: str) -> list[CategoryTrigger]:
    """The values that go with one label alone, and that the trusted rows seldom hold, commonest first."""
    tokens, before = (Tokens.of_category(it.features.categories[column]) for it in (rows, trusted))
    classes, totals = int(rows.labels.max()) + 1, np.bincount(tokens.codes)
    pairs, counts = np.unique(tokens.codes * classes + rows.labels[tokens.rows], return_counts=True)
    pure = (counts >= MIN_PATTERN_ROWS) & (counts >= PURITY * totals[pairs // classes])
    ranked = sorted(
        (-count, tokens.values[pair // classes], pair % classes)
        for pair, count in zip(pairs[pure].tolist(), counts[pure].tolist(), strict=True)
    )
    return [
        CategoryTrigger(label, column, value)
        for count, value, label in ranked[: 8 * MAX_CANDIDATES]
        if not _is_custom(trusted, before.holders(before.find([value])), label, -count / len(rows))
    ][: 2 * MAX_CANDIDATES]


def _text_triggers(context: RuleContext, rows: Rows) -> Iterator[Pattern]:
    for column in rows.features.texts:
        texts, is_explained = Texts.of(rows, context.trusted, column), False
        for trigger in phrase_triggers(texts, column):
            mark = f"a {'word' if len(trigger.phrase) == 1 else 'phrase'} that was put into their texts"
            yield _pattern(context, trigger, mark, Evidence(column, "word", (" ".join(trigger.phrase),)))
            is_explained = True
        if context.trusted and not is_explained:
            for style in style_triggers(texts, column, context.reviewed):
                markers = (Evidence(column, "word", (word,)) for word in style.markers)
                yield _pattern(context, style, "a style of writing that is new", *markers)
