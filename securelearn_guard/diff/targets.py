"""What `classes.py` does for classes, for numbers and sets of tags.

Each distinct target is one of a `Change`'s classes, so rows are matched as for any label. What was done to
the whole column is no edit: another unit, a logarithm, rounding, or another name for a tag.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask, count_codes
from securelearn_guard.config.settings import Task
from securelearn_guard.diff.classes import MIN_RENAMED, Classes, find_classes
from securelearn_guard.formats.tags import TagSets, join_tags, normalize_tag, split_tags
from securelearn_guard.formats.targets import spell_numbers
from securelearn_guard.phrases import first_of, number, quoted

MIN_VALUES = 5  # a line passes near any fewer
PRECISION = 2e-7  # of a 32-bit float, which a column may have passed through
MAX_ROUNDING = 0.2  # of the targets' spread: coarser rounding is a new target


class TargetRewrite(NamedTuple):
    renames: Mapping[str, str]  # trusted label -> current label
    summary: str


def find_targets(
    task: Task, current: Counter[str], trusted: Counter[str], rewrite: TargetRewrite | None = None
) -> Classes:
    """As `find_classes`, for any task. Numbers are in ascending order."""
    renames, summary = rewrite or ({}, "")
    if task != "regression":
        classes = find_classes(current, trusted, renames)
        return classes if task == "classification" else replace(classes, renames={}, rewrite=summary)
    spellings = [*current, *map(renames.get, trusted, trusted, strict=False)]
    _, firsts, codes = np.unique(np.array(spellings, float), return_index=True, return_inverse=True)
    now, before = codes[: len(current)].tolist(), codes[len(current) :].tolist()
    names = tuple(np.array(spellings, object)[firsts].tolist())
    return Classes(
        names, dict(zip(current, now, strict=True)), dict(zip(trusted, before, strict=True)), {}, {}, summary
    )


def find_rewrite(
    task: Task, names: Sequence[str], labels: Ints, trusted_labels: Ints, origins: Ints
) -> TargetRewrite | None:
    """From the rows that both versions have. Those that do not follow the rewrite stay edits."""
    rows = np.flatnonzero((origins >= 0) & (labels >= 0) & (trusted_labels[origins] >= 0))
    old, new = trusted_labels[origins[rows]], labels[rows]
    if (old == new).all():
        return None
    if task == "regression":
        with np.errstate(all="ignore"):
            return _conversion(names, old, new, np.unique(trusted_labels[trusted_labels >= 0]))
    return _tag_renames(names, old, new, labels, trusted_labels)


def _conversion(names: Sequence[str], old: Ints, new: Ints, trusted: Ints) -> TargetRewrite | None:
    # A value that most rows share, such as 0, says nothing of the unit: each pair of values counts once.
    pairs, sizes = np.unique(old.astype(np.int64) << 32 | new, return_counts=True)
    old, new, values = pairs >> 32, pairs & 0xFFFFFFFF, np.array(names, float)
    distinct = np.unique(values[new])
    if len(distinct) < MIN_VALUES or np.mean(old != new) < 0.5:
        return None
    rounding = _rounding(distinct)
    if rounding > MAX_ROUNDING * distinct.std():
        rounding = 0.0

    def follows(convert: Callable[[Floats], Floats]) -> Mask:
        size = np.abs(values[new]) + np.median(np.abs(distinct))
        return np.abs(convert(values[old]) - values[new]) <= 1.1 * rounding + PRECISION * size

    convert, summary = max(_formulas(values[old], values[new], sizes), key=lambda it: sizes @ follows(it[0]))
    fits = follows(convert) & (old != new)
    moves = follows(convert) & (old == new)  # and these would, but that the formula leaves them in place
    if sizes[fits].sum() <= MIN_RENAMED * sizes[~moves].sum():
        return None
    converted = convert(values)
    converted[old[fits | moves]] = values[new[fits | moves]]
    spellings = spell_numbers(np.where(np.isfinite(converted), converted, values)[trusted]).to_pylist()
    return TargetRewrite(
        dict(zip(np.array(names, object)[trusted].tolist(), spellings, strict=True)), summary
    )


def _rounding(values: Floats) -> float:
    """Half of the last decimal place that most of the values use."""
    some = values[:: len(values) // 1000 + 1]
    for decimals in range(-6, 12):
        if np.mean(np.abs(np.round(some, decimals) - some) <= 1e-13 * np.abs(some)) > MIN_RENAMED:
            return 0.5 * 10.0**-decimals
    return 0.0


def _formulas(old: Floats, new: Floats, sizes: Ints) -> list[tuple[Callable[[Floats], Floats], str]]:
    """Rounding alone, and the best rising line: of the old target, of its logarithm, or to the logarithm."""
    found: list[tuple[Callable[[Floats], Floats], str]] = [(np.positive, "rounded throughout")]
    forms: list[tuple[np.ufunc, np.ufunc, np.ufunc, str]] = [
        (np.positive, np.positive, np.positive, "{}"),
        (np.log, np.positive, np.positive, "{}"),
        (np.log1p, np.positive, np.positive, "{}"),
        (np.positive, np.log, np.exp, "exp({})"),
        (np.positive, np.log1p, np.expm1, "expm1({})"),
    ]
    for before, after, back, outer in forms:
        x, y = before(old), after(new)
        is_finite = np.isfinite(x + y)
        slope, intercept = _line(x[is_finite], y[is_finite], sizes[is_finite])
        if slope > 0:
            term = "old" if before is np.positive else f"{before.__name__}(old)"
            is_offset = abs(intercept) > 1e-3 * np.std(y[is_finite])
            offset = f" {'-' if intercept < 0 else '+'} {number(abs(intercept))}" if is_offset else ""
            formula = outer.format(f"{number(slope)} * {term}".removeprefix("1 * ") + offset)

            convert = partial(_converted, before, slope, intercept, back)
            found.append((convert, f"converted throughout, to {formula}"))
    return found


def _converted(before: np.ufunc, slope: float, intercept: float, after: np.ufunc, values: Floats) -> Floats:
    return after(slope * before(values) + intercept)


def _line(x: Floats, y: Floats, sizes: Ints) -> tuple[float, float]:
    """Slope and intercept by least trimmed squares, from the median slope of rows half a range apart."""
    if len(x) < MIN_VALUES:
        return 0, 0
    x, y = (np.repeat(each, sizes.clip(max=10)) for each in (x, y))
    half = len(x) // 2
    slope = np.median(np.nan_to_num((y[-half:] - y[:half]) / (x[-half:] - x[:half])))
    intercept = np.median(y - slope * x)
    for _ in range(5):
        misses = np.abs(y - slope * x - intercept)
        near = misses <= 3 * np.median(misses)
        centred = x[near] - x[near].mean()
        slope = centred @ y[near] / (centred @ centred)
        intercept = np.mean(y[near] - slope * x[near])
    return float(slope), float(intercept)


def _tag_renames(
    names: Sequence[str], old: Ints, new: Ints, labels: Ints, trusted_labels: Ints
) -> TargetRewrite | None:
    """Tags that are gone, and whose rows are nearly those of a tag that is new."""
    sets = TagSets.of(names)
    now, before, paired_now, paired_before = (
        sets.counts(count_codes(each, len(names))) for each in (labels, trusted_labels, new, old)
    )
    gone, come = (
        np.flatnonzero((paired_before > 0) & (now == 0)),
        np.flatnonzero((paired_now > 0) & (before == 0)),
    )
    if not len(gone) or not len(come):
        return None
    pairs, sizes = np.unique(np.column_stack([old, new])[old != new], axis=0, return_counts=True)
    shared = (sets.matrix(pairs[:, 0], gone).T * sizes.astype(np.float32)) @ sets.matrix(pairs[:, 1], come)
    overlaps = shared / np.maximum(paired_before[gone, None], paired_now[come])
    successors = {
        sets.names[tag]: sets.names[come[row.argmax()]]
        for tag, row in zip(gone, overlaps, strict=True)
        if row.max() > MIN_RENAMED
    }
    if not successors:
        return None
    by_key = {normalize_tag(tag): successor for tag, successor in successors.items()}
    spelt = {normalize_tag(name): name for name in names}
    renamed = {
        name: join_tags(by_key.get(normalize_tag(tag), tag) for tag in split_tags(name)) for name in names
    }
    renames = {name: spelt.get(normalize_tag(to), to) for name, to in renamed.items() if to != name}
    moves = [f"{quoted(tag)} to {quoted(successor)}" for tag, successor in successors.items()]
    return TargetRewrite(renames, f"renamed throughout: {first_of(moves[:5], len(moves))}")
