"""Rows as reports show them, beside their nearest neighbours, and the reasons for one row's verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from securelearn_guard.accept import accepted_among
from securelearn_guard.arrays import Array, Ints
from securelearn_guard.diff.change import Rows
from securelearn_guard.explain.contrast import Extreme, FeatureContribution, contributions, extremes
from securelearn_guard.formats.table import Features
from securelearn_guard.learn.reference import class_proba
from securelearn_guard.phrases import number, shorten
from securelearn_guard.result import FileResult, Finding, Flag, Place
from securelearn_guard.review import Review

MAX_COLUMNS = 40
MAX_CHARACTERS = 300
MAX_SIDE = 48


@dataclass(frozen=True, eq=False)
class DisplayRows:
    """Rows as a report shows them: cells as short text, or images as thumbnails."""

    places: list[Place]
    labels: list[str]
    cells: Mapping[str, list[str]]  # by column, the deciding ones first; empty for images
    thumbnails: Array | None  # rows x height x width x 1 or 3, as bytes


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Rows beside their nearest neighbours."""

    rows: DisplayRows
    neighbours: DisplayRows
    nearest: Ints  # rows x k: positions in `neighbours`, nearest first


@dataclass(frozen=True)
class Explanation:
    """Why one row was flagged, or was not."""

    result: FileResult
    comparison: Neighbourhood  # of the one row
    under_review: bool
    accepted: bool
    finding: Finding | None
    flag: Flag | None
    proba: Mapping[str, float]  # of each class, from the features alone; likeliest first
    other_class: str | None  # the class that `contributions` speak for
    contributions: tuple[FeatureContribution, ...]
    extremes: tuple[Extreme, ...]


def page_bytes(features: Features) -> int:
    """About how much room a row takes in the HTML report."""
    if features.image_shape:
        return min(len(features.number_names), 3 * MAX_SIDE**2)
    columns = len(features.number_names) + len(features.categories)
    return 20 + 10 * min(columns, MAX_COLUMNS) + MAX_CHARACTERS * min(len(features.texts), MAX_COLUMNS)


def cells(features: Features, first: Iterable[str]) -> dict[str, list[str]]:
    """The cells of each column as short text, with the columns `first` before the others."""
    if features.image_shape:
        return {}
    strings = {**features.texts, **features.categories}
    numbers = dict(zip(features.number_names, features.numbers.T, strict=True))

    def column(name: str) -> list[str]:
        if name in numbers:
            return _format_distinct(numbers[name].astype(float), number)
        values = strings[name].values
        return _format_distinct(strings[name].codes, lambda code: "" if code < 0 else values[code].as_py())

    return {name: column(name) for name in list(dict.fromkeys([*first, *strings, *numbers]))[:MAX_COLUMNS]}


def _format_distinct(values: Array, decode: Callable[[Any], str]) -> list[str]:
    distinct, codes = np.unique(values, return_inverse=True)
    spelt = [shorten(decode(value), MAX_CHARACTERS) for value in distinct.tolist()]
    return np.array(spelt, dtype=object)[codes].tolist()


def thumbnails(features: Features, like: Features) -> Array | None:
    """Small copies of the images, or None if the rows are not images.

    They are shaded by the usual range of the pixels in `like`, so that a row out of range looks it.
    """
    if features.image_shape is None:
        return None
    images = features.numbers.reshape(len(features), *features.image_shape)
    if images.ndim == 3:
        images = images[..., None]
    elif images.shape[1] < images.shape[3]:  # channels come first
        images = np.moveaxis(images, 1, 3)
    step = -(-max(images.shape[1:3]) // MAX_SIDE)
    images = images[:, ::step, ::step, : 3 if images.shape[3] in (3, 4) else 1].astype(np.float32)
    usual = np.nan_to_num(like.numbers[:100].astype(np.float32))
    low, high = np.sort(usual.min(axis=1))[len(usual) // 4], np.sort(usual.max(axis=1))[len(usual) * 3 // 4]
    with np.errstate(all="ignore"):
        return np.nan_to_num((images - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)


def beside_neighbours(review: Review, rows: Rows, places: list[Place], first: Sequence[str]) -> Neighbourhood:
    """The rows and their nearest neighbours, with the columns `first` before the others."""
    model = review.model
    training = model.training.rows if model else rows

    def display(some: Rows, where: list[Place]) -> DisplayRows:
        labels = [review.change.classes[label] if label >= 0 else "" for label in some.labels.tolist()]
        return DisplayRows(
            where, labels, cells(some.features, first), thumbnails(some.features, training.features)
        )

    nearest: Ints = np.empty((len(rows), 0), int)
    if model and len(rows):
        nearest = model.nearest(rows, review.job.settings.knn.k, leave_out=not review.sample.trusted)
    used, positions = np.unique(nearest, return_inverse=True)
    neighbours = display(training.take(used), review.training.places(used) if len(used) else [])
    return Neighbourhood(display(rows, places), neighbours, positions.reshape(nearest.shape))


def explain(review: Review, index: int) -> Explanation:
    """The explanation of the row whose `Place.index` is `index`."""
    indexes, classes, model = np.array([index]), review.change.classes, review.model
    row = review.current.rows(indexes)
    flags = ((finding, flag) for finding in review.result.findings for flag in finding.flags)
    finding, flag = next((pair for pair in flags if pair[1].place.index == index), (None, None))

    proba = class_proba(model, model.predict(row))[0] if model else np.empty(0)
    ranked = np.argsort(-proba, kind="stable").tolist()
    label = int(row.labels[0])
    other_class = next((each for each in ranked if each != label), None)
    if flag and flag.suggested_label in classes:
        other_class = classes.index(flag.suggested_label)
    found = (
        contributions(row, model.training.rows, label, other_class)[:5]
        if model and other_class is not None
        else []
    )
    far = extremes(row, model.training.rows) if model else []

    first = [each.column for each in far] + [each.column for each in found]
    return Explanation(
        result=review.result,
        comparison=beside_neighbours(review, row, review.current.places(indexes), first),
        under_review=index in review.change.reviewed,
        accepted=bool(accepted_among(review, indexes, review.job.accepted)[0]),
        finding=finding,
        flag=flag,
        proba={classes[each]: float(proba[each]) for each in ranked},
        other_class=None if other_class is None else classes[other_class],
        contributions=tuple(found),
        extremes=tuple(far),
    )
