"""Gather what the HTML report shows beyond the result. The work does not grow with the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.diff.change import Rows
from securelearn_guard.explain.rows import Neighbourhood, beside_neighbours, page_bytes
from securelearn_guard.learn.reference import ReferenceModel, class_proba
from securelearn_guard.result import Finding
from securelearn_guard.review import Review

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
