"""Rows of any kind as vectors, with each column weighted by what it says about the label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints, finite
from securelearn_guard.features.categories import OneHotEncoder
from securelearn_guard.features.numeric import (
    BINS,
    PCA,
    QuantileBins,
    RobustScaler,
    StandardScaler,
    fill_missing,
    leading_axes,
)
from securelearn_guard.features.photos import PhotoDescriptor, is_photo
from securelearn_guard.features.text import Sparse, TfidfVectorizer, count_sketch
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.formats.table import Features

# Bounds on the work.
COMPONENTS = 48  # of the images, or of each text
MAX_DIMENSIONS = 128  # of the embedding
MAX_DESIGN_COLUMNS = 1000
MAX_WIDE_DIMENSIONS, MAX_VECTOR_DIMENSIONS = 2048, 256
MAX_BINNED_COLUMNS = 64  # the most relevant; the others enter the design matrix as straight lines
MAX_LEVELS, MAX_EMBEDDED_LEVELS = 100, 16  # of each category
MAX_SCALER_CELLS = 600_000

# A column's weight is the cube root of its chi-squared statistic a row, which lets a few strong columns
# lead without silencing many weak ones. The floor keeps rows apart that differ in the other columns alone.
MIN_RELEVANCE = 0.003
# If so many images have the label of their nearest by pixels, as digits do, descriptors are a waste of time.
PIXELS_SUFFICE = 0.7


@dataclass(frozen=True, eq=False)
class Encoded:
    embedding: Floats  # for distances
    design_matrix: Floats  # for a model that adds up one effect for each bin and level
    tfidf: Sparse | None = None  # of all the texts
    vectors: tuple[
        Floats, ...
    ] = ()  # of a pretrained model and of photos' descriptors, each of about length 1
    wide: Floats | None = None  # the embedding before PCA cut it, which may drop what parts the classes

    @property
    def is_whole(self) -> bool:
        """Whether the embedding holds all that there is to learn from."""
        return self.tfidf is None and not self.vectors and self.wide is None


Transform = Callable[[Features], Encoded]
Embedder = Callable[[Features], Floats]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns each column into vectors by its role, and joins them."""

    transforms: tuple[Transform, ...]
    pca: PCA | None  # only if they give too many dimensions
    kept: Ints | slice  # of the design matrix's columns

    @classmethod
    def fit(
        cls, features: Features, labels: Ints | None, pretrained: Embedder | None = None
    ) -> tuple[Self, Encoded]:
        """Also gives the rows' own vectors. Without labels, columns are only standardized."""
        fitted: list[tuple[Transform, Encoded]] = []
        fitted += [_Category.fit(features, name, labels) for name in features.categories]
        fitted += [_Text.fit(features, name, labels) for name in features.texts]
        if features.numbers.shape[1]:
            fitted.append((_Image if features.image_shape else _Numbers).fit(features, labels))
        shape = features.image_shape
        if (
            shape
            and is_photo(shape)
            and labels is not None
            and not _suffices(fitted[-1][1].embedding, labels)
        ):
            fitted.append(_Vectors.fit(features, PhotoDescriptor.fit(features.numbers, shape), labels))
        if pretrained and (shape or features.texts):
            fitted.append(_Vectors.fit(features, pretrained, labels))
        whole = _join([encoded for _, encoded in fitted], len(features))
        pca = None
        kept: Ints | slice = slice(None)
        if whole.embedding.shape[1] > MAX_DIMENSIONS:
            pca = PCA.fit(whole.embedding, _components(labels, MAX_DIMENSIONS // 2))
        if whole.design_matrix.shape[1] > MAX_DESIGN_COLUMNS:
            kept = np.argsort(-whole.design_matrix.var(0))[:MAX_DESIGN_COLUMNS]
        encoder = cls(tuple(transform for transform, _ in fitted), pca, kept)
        return encoder, encoder._narrow(whole)

    def __call__(self, features: Features) -> Encoded:
        return self._narrow(_join([transform(features) for transform in self.transforms], len(features)))

    def _narrow(self, whole: Encoded) -> Encoded:
        narrow = replace(whole, design_matrix=whole.design_matrix[:, self.kept])
        if not self.pca:
            return narrow
        is_wide = whole.is_whole and whole.embedding.shape[1] <= MAX_WIDE_DIMENSIONS + 1
        return replace(narrow, embedding=self.pca(whole.embedding), wide=whole.embedding if is_wide else None)


def _join(blocks: list[Encoded], rows: int) -> Encoded:
    constant = np.zeros((rows, 1), np.float32)  # so that a table with nothing to tell still has a dimension
    texts = [block.tfidf for block in blocks if block.tfidf is not None]
    if len(texts) > 1:
        from scipy.sparse import hstack

        texts = [hstack(texts, format="csr") / len(texts) ** 0.5]
    return Encoded(
        np.hstack([*(block.embedding for block in blocks), constant], dtype=np.float32),
        np.hstack([*(block.design_matrix for block in blocks), constant], dtype=np.float32),
        texts[0] if texts else None,
        tuple(vectors for block in blocks for vectors in block.vectors),
    )


def _suffices(points: Floats, labels: Ints) -> bool:
    some = points[:: -(-len(points) // 200)]
    distances = (points**2).sum(1) - 2 * some @ points.T
    itself, nearest = np.argpartition(distances, 1)[:, :2].T
    return bool(np.mean(labels[itself] == labels[nearest]) >= PIXELS_SUFFICE)


def _components(labels: Ints | None, least: int) -> int:
    """Many classes take more directions to tell apart."""
    return least if labels is None else int(np.clip(labels.max() + 1, least, MAX_DIMENSIONS - 1))


def _weight(relevance: Floats) -> Floats:
    return np.cbrt(relevance.clip(0) + MIN_RELEVANCE).astype(np.float32)


def _relevance_of_codes(codes: Ints, size: int, labels: Ints) -> Floats:
    """For each column of codes below `size`: Pearson's chi-squared with the labels, less chance, a row."""
    rows, columns = codes.shape
    totals = np.bincount(labels).clip(1)
    cells = (np.arange(columns) * size + codes) * len(totals) + labels[:, None]
    counts = np.bincount(cells.ravel(), minlength=columns * size * len(totals)).reshape(columns, size, -1)
    levels = counts.sum(2)
    statistic = ((counts**2 / totals).sum(2) / levels.clip(1)).sum(1) - 1
    return statistic - (np.count_nonzero(levels, axis=1) - 1) * (len(totals) - 1) / rows


def _block_weight(scores: Floats, labels: Ints | None) -> float:
    """Scales uncorrelated components to count as a few columns of their joint relevance."""
    variances = scores.var(0)
    size = float(np.sqrt(variances.sum())) or 1.0
    if labels is None:
        return 2 / size
    real, totals = variances > 1e-5 * variances.max(), np.bincount(labels).clip(1)
    sums = (labels == np.arange(len(totals))[:, None]).astype(np.float32) @ (scores - scores.mean(0))[:, real]
    statistic = (sums**2 / variances[real] / totals[:, None]).sum() - real.sum() * (len(totals) - 1)
    return 2 * float(_weight(np.array(statistic / len(labels)))) / size


@dataclass(frozen=True, eq=False)
class _Numbers:
    scaler: RobustScaler | StandardScaler
    bins: QuantileBins
    weights: Floats

    @classmethod
    def fit(cls, features: Features, labels: Ints | None) -> tuple[Self, Encoded]:
        numbers = features.numbers
        some = np.s_[:: -(-numbers.size // MAX_SCALER_CELLS)]
        ordered = np.sort(finite(numbers[some]), 0)
        bins = QuantileBins.fit(ordered)
        if labels is None:
            none = np.zeros(numbers.shape[1], bool)
            transform = cls(StandardScaler.fit(numbers), bins.only(none), (~none).astype(np.float32))
        else:
            relevance = _relevance_of_codes(bins.codes(numbers[some]), BINS + 1, labels[some])
            binned = np.argsort(np.argsort(-relevance, kind="stable")) < MAX_BINNED_COLUMNS
            transform = cls(RobustScaler.fit(ordered), bins.only(binned), _weight(relevance))
        return transform, transform(features)

    def __call__(self, features: Features) -> Encoded:
        scaled = self.scaler(features.numbers)
        return Encoded(scaled * self.weights, np.hstack([scaled, self.bins(features.numbers)]))


@dataclass(frozen=True, eq=False)
class _Category:
    name: str
    one_hot: OneHotEncoder
    weight: float

    @classmethod
    def fit(cls, features: Features, name: str, labels: Ints | None) -> tuple[Self, Encoded]:
        one_hot, weight = OneHotEncoder.fit(features.categories[name], MAX_LEVELS), 1.0
        if labels is not None:
            codes = one_hot.codes(features.categories[name]).clip(max=MAX_EMBEDDED_LEVELS)[:, None]
            weight = _weight(_relevance_of_codes(codes, MAX_EMBEDDED_LEVELS + 1, labels)).item()
        transform = cls(name, one_hot, weight)
        return transform, transform(features)

    def __call__(self, features: Features) -> Encoded:
        levels = self.one_hot(features.categories[self.name])
        return Encoded(levels[:, :MAX_EMBEDDED_LEVELS] * self.weight, levels)


@dataclass(frozen=True, eq=False)
class _Image:
    """Pixels share one scale, and count as one column."""

    pca: PCA
    weight: float

    @classmethod
    def fit(cls, features: Features, labels: Ints | None) -> tuple[Self, Encoded]:
        pixels = fill_missing(features.numbers)
        pca = PCA.fit(pixels, _components(labels, COMPONENTS))
        scores = pca(pixels)
        transform = cls(pca, _block_weight(scores, labels))
        return transform, transform._encode(scores)

    def __call__(self, features: Features) -> Encoded:
        return self._encode(self.pca(fill_missing(features.numbers)))

    def _encode(self, scores: Floats) -> Encoded:
        return Encoded(scores * self.weight, scores * self.weight)


@dataclass(frozen=True, eq=False)
class _Vectors:
    """What a pretrained model or a descriptor makes of each row."""

    embedder: Embedder
    pca: PCA
    components: int  # that enter the embedding
    weight: float

    @classmethod
    def fit(cls, features: Features, embedder: Embedder, labels: Ints | None) -> tuple[Self, Encoded]:
        vectors, components = embedder(features), _components(labels, COMPONENTS)
        pca = PCA.fit(vectors, MAX_VECTOR_DIMENSIONS)
        scores = pca(vectors)
        length = float(scores.var(0).sum()) ** 0.5 or 1.0
        pca, scores = replace(pca, axes=pca.axes / length), scores / length
        transform = cls(embedder, pca, components, 2 * _block_weight(scores[:, :components], labels))
        return transform, transform._encode(scores)

    def __call__(self, features: Features) -> Encoded:
        return self._encode(self.pca(self.embedder(features)))

    def _encode(self, scores: Floats) -> Encoded:
        return Encoded(scores[:, : self.components] * self.weight, scores, vectors=(scores,))


@dataclass(frozen=True, eq=False)
class _Text:
    """Embedded by latent semantic analysis (Deerwester et al., 1990).

    A sketch of all its terms is appended, so that two texts are close only if they share terms.
    """

    name: str
    vectorizer: TfidfVectorizer
    axes: Floats
    weight: float

    @classmethod
    def fit(cls, features: Features, name: str, labels: Ints | None) -> tuple[Self, Encoded]:
        vectorizer, vectors = TfidfVectorizer.fit(Tokens.of_text(features.texts[name]))
        known = vectors[:, vectorizer.repeated]
        axes = leading_axes(known[:: -(-len(features) // 2000)], _components(labels, COMPONENTS))
        transform = cls(name, vectorizer, axes, _block_weight(_unit_rows(known @ axes), labels))
        return transform, transform._encode(vectors)

    def __call__(self, features: Features) -> Encoded:
        return self._encode(self.vectorizer(Tokens.of_text(features.texts[self.name])))

    def _encode(self, vectors: Sparse) -> Encoded:
        known = vectors[:, self.vectorizer.repeated]
        embedding = np.hstack([_unit_rows(known @ self.axes), count_sketch(vectors, COMPONENTS) / 2])
        return Encoded(embedding * self.weight, embedding[:, :0], known)


def _unit_rows(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
