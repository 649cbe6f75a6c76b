"""Rows as reports show them, beside their nearest neighbours: for `explain` and for the HTML report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from securelearn_guard.accept import accepted_among
from securelearn_guard.arrays import Array, Floats, Ints
from securelearn_guard.diff.change import Rows
from securelearn_guard.explain.contrast import Extreme, FeatureContribution, contributions, extremes
from securelearn_guard.formats.table import Features
from securelearn_guard.learn.reference import ReferenceModel, class_proba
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
    is_class_learnt: bool  # if not, the vote and `proba` say nothing of the row's own class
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


def beside_neighbours(
    review: Review, rows: Rows, places: list[Place], first: Sequence[str], *, are_trusted: bool = False
) -> Neighbourhood:
    """The rows and their nearest neighbours, with the columns `first` before the others.

    A row that the model learnt from is not its own neighbour.
    """
    model = review.model
    training = model.training.rows if model else rows

    def display(some: Rows, where: list[Place]) -> DisplayRows:
        labels = [review.change.classes[label] if label >= 0 else "" for label in some.labels.tolist()]
        return DisplayRows(
            where, labels, cells(some.features, first), thumbnails(some.features, training.features)
        )

    nearest: Ints = np.empty((len(rows), 0), int)
    if model and len(rows):
        nearest = model.nearest(
            rows, review.job.settings.knn.k, leave_out=are_trusted or not review.sample.trusted
        )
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
    under_review, places = index in review.change.reviewed, review.current.places(indexes)
    return Explanation(
        result=review.result,
        comparison=beside_neighbours(review, row, places, first, are_trusted=not under_review),
        under_review=under_review,
        is_class_learnt=model is None or label in model.training.learnt,
        accepted=bool(accepted_among(review, indexes, review.job.accepted)[0]),
        finding=finding,
        flag=flag,
        proba={classes[each]: float(proba[each]) for each in ranked},
        other_class=None if other_class is None else classes[other_class],
        contributions=tuple(found),
        extremes=tuple(far),
    )


# What the HTML report shows beyond the result. The work does not grow with the data set.

MAX_COMPARED, BYTES_COMPARED = 2000, 4_000_000  # of the flagged rows that are shown beside their neighbours
TRUSTED_MAPPED, UNFLAGGED_MAPPED, FLAGGED_MAPPED = 1000, 800, 300
ASPECT = 2.0  # the map's width over its height
MAX_ON_A_RING = 12


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A scatter plot of a sample of the rows on a unit square, with a disc for each class."""

    classes: Mapping[str, tuple[float, float]]  # the centre of each class's disc
    radius: float  # of a disc, as a share of the map's width
    trusted: Floats
    reviewed: Floats  # those that are not flagged
    flagged: Floats
    flagged_rows: Ints  # the `Place.index` of each


@dataclass(frozen=True)
class HtmlData:
    """What the HTML report shows of one data set beyond its result."""

    comparison: Neighbourhood  # of the worst flagged rows
    deciding: tuple[tuple[str, ...], ...]  # for each finding, the columns that decide it
    map: ClassMap | None


def gather_html_data(review: Review) -> HtmlData:
    """Gather the rows and the map that the HTML report shows."""
    result = review.result.as_shown()
    places = [flag.place for flag in result.flags]
    flagged, compared = np.array([place.index for place in places], int), _to_compare(review, result.findings)
    mapped = flagged[np.linspace(0, len(flagged) - 1, min(len(flagged), FLAGGED_MAPPED)).astype(int)]
    # Fetching reads the shards, so it is done once.
    rows = review.current.rows(np.concatenate([flagged[compared], mapped]))
    compared_rows, mapped_rows = rows.take(slice(len(compared))), rows.take(slice(len(compared), None))

    deciding = tuple(_evidence_columns(finding, rows) for finding in result.findings)
    first = [column for columns in deciding for column in columns]
    comparison = beside_neighbours(review, compared_rows, [places[each] for each in compared], first)
    row_map = _map(review, review.model, mapped_rows, mapped, flagged) if review.model else None
    return HtmlData(comparison, deciding, row_map)


def _to_compare(review: Review, findings: Sequence[Finding]) -> Ints:
    """As many flagged rows as fit: the worst of all, the worst of each finding, and the least sure."""
    if not findings:
        return np.empty(0, int)
    scores = np.array([flag.score for each in findings for flag in each.flags])
    overall = np.argsort(-scores, kind="stable").argsort()
    in_turn = np.concatenate([np.arange(len(each.flags)) for each in findings]) * len(findings)
    ranks = np.minimum.reduce([overall, in_turn, overall.max() - overall])
    size = page_bytes(review.sample.reviewed.features) * (1 + review.job.settings.knn.k)
    return np.argsort(ranks, kind="stable")[: min(MAX_COMPARED, BYTES_COMPARED // size)]


def _evidence_columns(finding: Finding, rows: Rows) -> tuple[str, ...]:
    """The features that the finding's evidence is about."""
    columns = dict.fromkeys(evidence.column for evidence in finding.evidence)
    return tuple(column for column in columns if column and column in rows.features.names)


def _map(review: Review, model: ReferenceModel, mapped: Rows, indexes: Ints, flagged: Ints) -> ClassMap:
    reviewed = review.sample.reviewed
    unflagged = np.flatnonzero(~np.isin(reviewed.row_hashes, review.change.row_hashes[flagged]))
    trusted = review.sample.trusted or reviewed.take(slice(0))
    kinds = [trusted.take(slice(TRUSTED_MAPPED)), reviewed.take(unflagged[:UNFLAGGED_MAPPED]), mapped]
    predictions = [model.predict(rows) for rows in kinds if len(rows)]
    points = np.concatenate([each.embedding for each in predictions])
    proba = np.concatenate([class_proba(model, each) for each in predictions])
    centres, radius, places = class_map(points, proba)
    classes = dict(zip(review.change.classes, map(tuple, centres.tolist()), strict=True))
    first, second, third = np.split(places, np.cumsum([len(rows) for rows in kinds[:2]]))
    return ClassMap(classes, radius, trusted=first, reviewed=second, flagged=third, flagged_rows=indexes)


def class_map(points: Floats, proba: Floats) -> tuple[Floats, float, Floats]:
    """The discs' centres, their radius and the rows' places, as shares of the map's width and height."""
    centres = _centres(proba.shape[1])
    weights = proba**2 / np.maximum((proba**2).sum(axis=1, keepdims=True), 1e-12)
    distances = np.linalg.norm(centres[:MAX_ON_A_RING, None] - centres, axis=2)
    radius = 0.38 * distances[distances > 0].min(initial=9)
    places = weights @ centres + 0.94 * radius * _spread(points, weights)
    low, high = centres.min(axis=0), centres.max(axis=0)
    # The margin above and below leaves room for the names.
    width = ((high - low + 2 * radius) * [1.02, 1.12 * ASPECT]).max()
    middle, size = (low + high) / 2, np.array([width, width / ASPECT])
    return (centres - middle) / size + 0.5, radius / width, (places - middle) / size + 0.5


def _centres(count: int) -> Floats:
    if count == 3:  # a ring of three would leave half the map empty
        return np.array([[-1.5, 0.45], [0, -0.45], [1.5, 0.45]])
    steps = np.arange(count)
    if count > MAX_ON_A_RING:  # as the seeds of a sunflower
        angles, radii = steps * np.pi * (3 - 5**0.5), np.sqrt(steps + 0.5)
        return np.column_stack([ASPECT * radii * np.cos(angles), radii * np.sin(angles)])
    angles = np.linspace(np.pi, 3 * np.pi, 1000)
    ring = np.column_stack([1.25 * ASPECT * np.cos(angles), np.sin(angles)])
    walked = np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()
    return ring[np.searchsorted(walked, walked[-1] * steps / count)]


def _spread(points: Floats, weights: Floats) -> Floats:
    """Each row's offset from the middle of its disc, within the unit disc."""
    points = np.nan_to_num(points[:, :64].astype(float), posinf=0, neginf=0)
    rest = points - weights @ (weights.T @ points / np.maximum(weights.sum(axis=0), 1e-12)[:, None])
    rest = np.pad(rest, [(0, 0), (0, 2)])
    offsets = rest @ np.linalg.eigh(rest.T @ rest)[1][:, -2:]
    # The jitter parts rows that are the same, as many are in a table of categories.
    jitter = np.random.default_rng(0).normal(0, 0.3, offsets.shape)
    offsets = offsets / (offsets.std(axis=0) + 1e-12) + jitter
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    return offsets / lengths * np.tanh(lengths / 1.7)
