"""Rows as reports show them, beside their nearest neighbours: for `explain` and for the HTML report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from securelearn_guard.accept import accepted_among
from securelearn_guard.arrays import Array, Floats, Ints, pixel_axes
from securelearn_guard.arrow import to_numpy
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.view import decode
from securelearn_guard.explain.contrast import Extreme, FeatureContribution, contributions, extremes
from securelearn_guard.explain.marks import Box, patch_box
from securelearn_guard.explain.pictures import photos
from securelearn_guard.explain.targets import (
    Expected,
    Sides,
    TargetPlot,
    compare_target,
    plot_targets,
    target_model,
)
from securelearn_guard.formats.table import Features
from securelearn_guard.learn.reference import ReferenceModel, class_proba
from securelearn_guard.phrases import number, shorten
from securelearn_guard.result import LABEL_FLIP, SOURCE, FileResult, Finding, Flag, Place
from securelearn_guard.review import Review

MAX_COLUMNS = 40


@dataclass(frozen=True)
class Room:
    """How much of a row is shown."""

    characters: int  # of a cell
    side: int  # of an image, in pixels
    image_bytes: int  # about the most that it takes in the HTML report


# For a row in question, and for its neighbours, whose images may lose detail.
WHOLE, BRIEF = Room(100_000, 96, 3 * 96**2), Room(300, 64, 2000)


@dataclass(frozen=True, eq=False)
class DisplayRows:
    """Rows as a report shows them: cells as short text, or images as thumbnails."""

    places: list[Place]
    labels: list[str]
    cells: Mapping[str, list[str]]  # by column, the deciding ones first; empty for images
    thumbnails: Array | None  # rows x height x width x 1 or 3, as bytes
    patches: Sequence[Box | None] = ()  # where a trigger lies in each thumbnail


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Rows beside their nearest neighbours."""

    rows: DisplayRows
    neighbours: DisplayRows
    nearest: Ints  # positions in `neighbours`, nearest first: k for each row, or for each of the first rows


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
    expected: Expected | None  # for a number, in place of `proba`, which for a set is of each tag
    own_class: str  # what `contributions` compare: the rows with this label, and
    other_class: str | None  # the class that they speak for
    contributions: tuple[FeatureContribution, ...]
    extremes: tuple[Extreme, ...]


def page_bytes(features: Features, room: Room) -> Ints:
    """About how much of the HTML report each row takes."""
    if features.image_shape:
        return np.full(len(features), min(len(features.number_names), room.image_bytes))
    sizes = np.full(len(features), 20 + 10 * min(len(features.names), MAX_COLUMNS))
    for column in list(features.texts.values())[:MAX_COLUMNS]:
        lengths = np.pad(to_numpy(pc.utf8_length(column.values), 0), (0, 1))
        sizes += lengths[column.codes].clip(max=room.characters)
    return sizes


def cells(features: Features, first: Iterable[str], room: Room = WHOLE) -> dict[str, list[str]]:
    """The cells of each column as text, with the columns `first` before the others."""
    if features.image_shape:
        return {}
    strings = {**features.texts, **features.categories}
    numbers = dict(zip(features.number_names, features.numbers.T, strict=True))

    def column(name: str) -> list[str]:
        if name in numbers:
            return _format_distinct(numbers[name].astype(float), number)
        values = strings[name].values
        return _format_distinct(
            strings[name].codes,
            lambda code: "" if code < 0 else shorten(values[code].as_py(), room.characters),
        )

    return {name: column(name) for name in list(dict.fromkeys([*first, *strings, *numbers]))[:MAX_COLUMNS]}


def _format_distinct(values: Array, spell: Callable[[Any], str]) -> list[str]:
    distinct, codes = np.unique(values, return_inverse=True)
    spelt = [spell(value) for value in distinct.tolist()]
    return np.array(spelt, dtype=object)[codes].tolist()


def thumbnails(
    features: Features, like: Features, room: Room = BRIEF, patches: Sequence[Box | None] = ()
) -> Array | None:
    """Small copies of the images, or None if the rows are not images.

    They are shaded by the usual range of the pixels in `like`, so that a row out of range looks it. An image
    is shrunk by keeping every so many pixels, counted from the corner of its patch, which is so never lost.
    """
    if (shape := features.image_shape) is None:
        return None
    images = features.numbers.reshape(len(features), *shape)
    if images.ndim == 3:
        images = images[..., None]
    elif pixel_axes(shape).start:
        images = np.moveaxis(images, 1, 3)
    step, corners = _step(shape, room), np.zeros((2, len(images), 1), int)
    for row, box in enumerate(patches):
        corners[:, row, 0] = [start % step for start, _ in box] if box else 0
    down, across = (
        np.minimum(corner + np.arange(0, size, step), size - 1)
        for corner, size in zip(corners, images.shape[1:3], strict=True)
    )
    images = images[np.arange(len(images))[:, None, None], down[:, :, None], across[:, None, :]]
    images = images[..., : 3 if images.shape[3] in (3, 4) else 1].astype(np.float32)
    usual = np.nan_to_num(like.numbers[:100].astype(np.float32))
    low, high = np.sort(usual.min(axis=1))[len(usual) // 4], np.sort(usual.max(axis=1))[len(usual) * 3 // 4]
    for white in (1, 255):  # the usual scales, on which a stretch would falsify the colours
        if low >= 0 and white / 2 <= high <= white:
            low, high = 0, white
    with np.errstate(all="ignore"):
        return np.nan_to_num((images - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)


def _step(shape: tuple[int, ...], room: Room) -> int:
    return -(-max(shape[pixel_axes(shape)]) // room.side)


def _shrunk(box: Box, step: int) -> Box:
    """The pixels of a thumbnail that come from its patch."""
    down, across = ((start // step, start // step - (start - end) // step) for start, end in box)
    return down, across


def beside_neighbours(
    review: Review,
    rows: Rows,
    places: list[Place],
    findings: Sequence[Finding | None],
    first: Sequence[str],
    *,
    compared: int = 1,
    are_trusted: bool = False,
) -> Neighbourhood:
    """The rows, each of which is in its finding, and the nearest neighbours of the first `compared`.

    The columns `first` come before the others. A row that the model learnt from is not its own neighbour.
    """
    model, shape = review.model, rows.features.image_shape
    training = model.training.rows if model else rows

    def display(some: Rows, where: list[Place], room: Room, boxes: Sequence[Box | None] = ()) -> DisplayRows:
        return DisplayRows(
            where,
            [review.change.classes[label] if label >= 0 else "" for label in some.labels.tolist()],
            cells(some.features, first, room),
            thumbnails(some.features, training.features, room, boxes),
            [box and _shrunk(box, _step(shape, room)) for box in boxes] if shape else (),
        )

    nearest: Ints = np.empty((compared, 0), int)
    if model and compared:
        leave_out = are_trusted or not review.sample.trusted
        nearest = model.nearest(rows.take(slice(compared)), review.job.settings.knn.k, leave_out=leave_out)
    used, positions = np.unique(nearest, return_inverse=True)
    patches = [patch_box(finding.evidence, shape) if finding else None for finding in findings]
    return Neighbourhood(
        display(rows, places, WHOLE, patches),
        display(training.take(used), review.training.places(used) if len(used) else [], BRIEF),
        positions.reshape(nearest.shape),
    )


def explain(review: Review, index: int) -> Explanation:
    """The explanation of the row whose `Place.index` is `index`."""
    indexes, classes, model = np.array([index]), review.change.classes, review.model
    row = review.current.rows(indexes)
    flags = ((finding, flag) for finding in review.result.findings for flag in finding.flags)
    finding, flag = next((pair for pair in flags if pair[1].place.index == index), (None, None))

    label, suggested = int(row.labels[0]), flag.suggested_label if flag else None
    name, expected, found = (*classes, "")[label], None, []
    if target := target_model(model):
        proba, expected, sides = compare_target(target, row, name, suggested or _look_alike(review, index))
    else:
        proba, sides = _compare_class(model, row, classes, suggested)
    if sides:
        found = contributions(row, sides.rows, 0, 1)[:5]
    far = extremes(row, model.training.rows) if model else []

    first = [*(_evidence_columns(finding, row) if finding and finding.rule != LABEL_FLIP else ())]
    first += [each.column for each in far] + [each.column for each in found]
    under_review, places = index in review.change.reviewed, review.current.places(indexes)
    return Explanation(
        result=review.result,
        comparison=beside_neighbours(review, row, places, [finding], first, are_trusted=not under_review),
        under_review=under_review,
        is_class_learnt=model is None or target is not None or label in model.training.learnt,
        accepted=bool(accepted_among(review, indexes, review.job.accepted)[0]),
        finding=finding,
        flag=flag,
        proba=proba,
        expected=expected,
        own_class=sides.names[0] if sides else name,
        other_class=sides.names[1] if sides else None,
        contributions=tuple(found),
        extremes=tuple(far),
    )


def _compare_class(
    model: ReferenceModel | None, row: Rows, classes: Sequence[str], suggested: str | None
) -> tuple[dict[str, float], Sides | None]:
    """Each class's chance, likeliest first, and the rows of its own class and of the likeliest other."""
    if not model:
        return {}, None
    proba, label, rows = class_proba(model, model.predict(row))[0], int(row.labels[0]), model.training.rows
    ranked = np.argsort(-proba, kind="stable").tolist()
    other = classes.index(suggested) if suggested in classes else next(it for it in ranked if it != label)
    sides = np.select([rows.labels == label, rows.labels == other], [0, 1], -1)
    names = (*classes, "")[label], classes[other]
    return {classes[it]: float(proba[it]) for it in ranked}, Sides(replace(rows, labels=sides), names)


def _look_alike(review: Review, index: int) -> str | None:
    """The likeliest other label of a row under review."""
    likeliest = review.decision.scores.suggested_class[review.change.reviewed == index]
    return review.change.classes[likeliest[0]] if len(likeliest) and likeliest[0] >= 0 else None


# What the HTML report shows beyond the result. The work does not grow with the data set.

MAX_SHOWN, BYTES_SHOWN = 10_000, 3_000_000  # of the flagged rows whose cells are shown
MAX_PHOTOS = 1000  # in place of both, if the rows are image files
MAX_COMPARED, BYTES_COMPARED = 2000, 3_000_000  # and of those that come with their neighbours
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
    map: ClassMap | TargetPlot | None
    look_alikes: Mapping[int, str]  # by `Place.index`: the class that a flagged label is doubted in favour of
    sources: Mapping[int, str]  # likewise: who supplied a flagged row, if the policy names a `source`
    photos: Mapping[int, bytes]  # likewise: a small copy of its image file, if it has one


def gather_html_data(review: Review) -> HtmlData:
    """Gather the rows and the map that the HTML report shows."""
    result = review.result.as_shown()
    places = [flag.place for flag in result.flags]
    flagged, like = np.array([place.index for place in places], int), review.sample.reviewed.features
    most = min(MAX_SHOWN, BYTES_SHOWN // page_bytes(like, WHOLE).min(initial=BYTES_SHOWN))
    shown = _most_wanted(result.findings)[: MAX_PHOTOS if result.has_image_files else most]
    mapped = flagged[np.linspace(0, len(flagged) - 1, min(len(flagged), FLAGGED_MAPPED)).astype(int)]
    # Fetching reads the shards, so it is done once.
    rows = review.current.rows(np.concatenate([flagged[shown], mapped]))
    mapped_rows, rows = rows.take(slice(len(shown), None)), rows.take(slice(len(shown)))
    if not result.has_image_files:
        shown = shown[page_bytes(rows.features, WHOLE).cumsum() <= BYTES_SHOWN]
        rows = rows.take(slice(len(shown)))

    deciding = tuple(_evidence_columns(finding, rows) for finding in result.findings)
    findings = [finding for finding in result.findings for _ in finding.flags]
    with_neighbours = review.job.settings.knn.k * page_bytes(rows.features, BRIEF).cumsum() <= BYTES_COMPARED
    comparison = beside_neighbours(
        review,
        rows,
        [places[each] for each in shown],
        [findings[each] for each in shown],
        [column for columns in deciding for column in columns],
        compared=min(MAX_COMPARED, int(with_neighbours.sum())),
    )
    row_map = _map(review, review.model, mapped_rows, mapped, flagged) if review.model else None
    column = review.change.sources
    sources = (
        {it: name or "" for it, name in zip(flagged.tolist(), decode(column.take(flagged)), strict=True)}
        if column
        else {}
    )
    # A patch is shown in the pixels that it was found in: a JPEG would blur it.
    unpatched = [row for row, box in zip(flagged[shown], comparison.rows.patches, strict=False) if not box]
    files = photos(review, np.array(unpatched, int)) if result.has_image_files else {}
    return HtmlData(comparison, deciding, row_map, _look_alikes(review, result), sources, files)


def _look_alikes(review: Review, result: FileResult) -> dict[int, str]:
    """A flag suggests a label only if that is clear, but its finding counts it under the likeliest."""
    rows = [flag.place.index for flag in result.flags if flag.rule in (LABEL_FLIP, SOURCE)]
    likeliest = review.decision.scores.suggested_class[np.searchsorted(review.change.reviewed, rows)].tolist()
    return {row: review.change.classes[it] for row, it in zip(rows, likeliest, strict=True) if it >= 0}


def _most_wanted(findings: Sequence[Finding]) -> Ints:
    """The flagged rows, with these first: the worst of all, the worst of each finding, and the least sure."""
    if not findings:
        return np.empty(0, int)
    scores = np.array([flag.score for each in findings for flag in each.flags])
    overall = np.argsort(-scores, kind="stable").argsort()
    in_turn = np.concatenate([np.arange(len(each.flags)) for each in findings]) * len(findings)
    ranks = np.minimum.reduce([overall, in_turn, overall.max() - overall])
    return np.argsort(ranks, kind="stable")


def _evidence_columns(finding: Finding, rows: Rows) -> tuple[str, ...]:
    """The features that the finding's evidence is about."""
    columns = dict.fromkeys(evidence.column for evidence in finding.evidence)
    return tuple(column for column in columns if column and column in rows.features.names)


def _map(
    review: Review, model: ReferenceModel, mapped: Rows, indexes: Ints, flagged: Ints
) -> ClassMap | TargetPlot:
    reviewed = review.sample.reviewed
    unflagged = np.flatnonzero(~np.isin(reviewed.row_hashes, review.change.row_hashes[flagged]))
    trusted = review.sample.trusted or reviewed.take(slice(0))
    kinds = [trusted.take(slice(TRUSTED_MAPPED)), reviewed.take(unflagged[:UNFLAGGED_MAPPED]), mapped]
    if target := target_model(model):
        old, positions = review.change.old_labels, np.searchsorted(review.change.reviewed, indexes)
        others = np.where(old >= 0, old, review.decision.scores.suggested_class)[positions]
        judged = np.flatnonzero(mapped.labels >= 0)
        kinds[2] = mapped.take(judged)
        return plot_targets(target, review.change.classes, kinds, indexes[judged], others[judged])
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
