"""How each kind of column adds to a row's point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Array, Floats, finite
from securelearn_guard.encode.numbers import Scale, Standard, Steps
from securelearn_guard.encode.projection import Projection
from securelearn_guard.encode.words import Terms, Vocabulary
from securelearn_guard.formats.table import Features

WIDE = 200  # more numeric columns than this are one measurement, such as an image or an embedding
COMPONENTS = 48
LEVELS = 100  # of each category
NEAR_LEVELS = 16  # of those, the ones that count towards distance
WORDS = 1500  # of all texts together


@dataclass(frozen=True, eq=False)
class Encoded:
    points: Floats  # for distances
    marks: Floats  # for a model that adds up one effect for each step, level or word


Part = Callable[[Features], Encoded]
Fitted = tuple[Part, Encoded]


def is_wide(features: Features) -> bool:
    return features.image_shape is not None or features.numbers.shape[1] > WIDE


def without_gaps(numbers: Array) -> Array:
    return np.nan_to_num(finite(numbers)).clip(-1e9, 1e9) if numbers.dtype.kind == "f" else numbers


def fit_parts(features: Features, shares: Floats | None) -> list[Fitted]:
    parts = [_fit_category(features, name, shares) for name in features.categories]
    parts += [_fit_text(features, name, shares) for name in features.texts]
    if features.numbers.shape[1]:
        parts.append((_fit_wide if is_wide(features) else _fit_numbers)(features, shares))
    return parts


def _weight(marks: Floats, shares: Floats | None) -> float:
    """Grows with the share of the labels' variance that the marks explain, beyond chance."""
    if shares is None:
        return 1.0
    centred = marks - marks.mean(0)
    sizes, axes = np.linalg.eigh((centred.T @ centred).astype(float))
    real = sizes > 1e-5 * sizes.max(initial=1)
    lifts = (shares @ centred) @ axes[:, real]
    explained = (lifts**2 / sizes[real] / shares.sum(1, keepdims=True).clip(1)).sum()
    by_chance = real.sum() * (len(shares) - 1) / len(marks)
    return (max(explained - by_chance, 0) + 0.003) ** 0.33


@dataclass(frozen=True, eq=False)
class _Numbers:
    scale: Scale | Standard
    steps: Steps
    weights: Floats

    def __call__(self, features: Features) -> Encoded:
        scaled = self.scale(features.numbers)
        return Encoded(scaled * self.weights, np.hstack([scaled, self.steps(features.numbers)]))


def _fit_numbers(features: Features, shares: Floats | None) -> Fitted:
    steps = Steps.fit(features.numbers)
    marks, owners = steps(features.numbers), steps.owners
    weights = [_weight(marks[:, owners == column], shares) for column in range(features.numbers.shape[1])]
    scale = Standard.fit(features.numbers) if shares is None else Scale.fit(features.numbers)
    part = _Numbers(scale, steps, np.array(weights, np.float32))
    return part, part(features)


@dataclass(frozen=True, eq=False)
class _Category:
    name: str
    levels: Vocabulary
    weight: float

    def __call__(self, features: Features) -> Encoded:
        marks = self.levels(Terms.of_category(features.categories[self.name]), len(features))
        return Encoded(marks[:, :NEAR_LEVELS] * self.weight, marks)


def _fit_category(features: Features, name: str, shares: Floats | None) -> Fitted:
    terms = Terms.of_category(features.categories[name])
    levels = Vocabulary.fit(terms, LEVELS)
    part = _Category(name, levels, _weight(levels(terms, len(features))[:, :NEAR_LEVELS], shares))
    return part, part(features)


@dataclass(frozen=True, eq=False)
class _Reduced:
    """A block of many columns that count as one."""

    block: Callable[[Features], Array]
    projection: Projection
    weight: float
    sparse: bool  # each column may tell by itself, as a word does

    def __call__(self, features: Features) -> Encoded:
        return self.encode(self.block(features))

    def encode(self, block: Array) -> Encoded:
        points = self.projection(block) * self.weight
        return Encoded(points, block if self.sparse else points)


def _fit_reduced(
    read: Callable[[Features], Array], features: Features, shares: Floats | None, sparse: bool
) -> Fitted:
    block = read(features)
    projection = Projection.fit(
        block, COMPONENTS if shares is None else max(COMPONENTS, min(len(shares), 127))
    )
    points = projection(block)
    size = float(np.sqrt(points.var(0).sum())) or 1.0
    part = _Reduced(read, projection, 2 * _weight(points / size, shares) / size, sparse)
    return part, part.encode(block)


@dataclass(frozen=True, eq=False)
class _Measurement:
    scale: Scale | None  # pixels share one scale already

    def __call__(self, features: Features) -> Array:
        return (self.scale or without_gaps)(features.numbers)


def _fit_wide(features: Features, shares: Floats | None) -> Fitted:
    scale = None if features.image_shape else Scale.fit(features.numbers[:: -(-len(features) // 1000)])
    return _fit_reduced(_Measurement(scale), features, shares, sparse=False)


@dataclass(frozen=True, eq=False)
class _Text:
    name: str
    words: Vocabulary
    rarity: Floats

    def __call__(self, features: Features) -> Array:
        marks = self.words(Terms.of_text(features.texts[self.name]), len(features)) * self.rarity
        return 2 * marks / np.linalg.norm(marks, axis=1, keepdims=True).clip(1e-6)


def _fit_text(features: Features, name: str, shares: Floats | None) -> Fitted:
    terms = Terms.of_text(features.texts[name])
    words = Vocabulary.fit(terms, WORDS // len(features.texts))
    rarity = np.log(2 * len(features) / words(terms, len(features)).sum(0))
    return _fit_reduced(_Text(name, words, rarity), features, shares, sparse=True)
