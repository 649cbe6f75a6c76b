"""Descriptors of a photo's textures, edges and colours, for which no model need be downloaded."""

from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from securelearn_guard.arrays import Array, Floats, pixel_axes
from securelearn_guard.features.numeric import fill_missing
from securelearn_guard.formats.table import Features

MIN_SIDE, MAX_SIDE = 16, 32  # in pixels. A smaller image is all shape, and a larger one is shrunk
PATCH, STRIDE, FILTERS = 5, 2, 96
CELLS, ORIENTATIONS, SHADES = 4, 8, 4
BATCH = 64  # images at a time, whose patches stay in the cache


def is_photo(shape: tuple[int, ...]) -> bool:
    """Whether arrays of this shape are grey or colour pictures that are large enough to have textures."""
    sides = shape[pixel_axes(shape)]
    return len(shape) in (2, 3) and min(sides) >= MIN_SIDE and prod(shape) <= 4 * prod(sides)


@dataclass(frozen=True, eq=False)
class PhotoDescriptor:
    """Three blocks of equal weight: responses to whitened patches of the photos themselves (Coates, Lee and
    Ng, 2011), histograms of oriented gradients (Dalal and Triggs, 2005), and colours."""

    shape: tuple[int, ...]
    low: float  # these two bring the pixels between 0 and 1
    span: float
    filters: Floats  # values of a patch x filters
    scales: tuple[float, ...] = (1, 1, 1)  # of the blocks

    @classmethod
    def fit(cls, pixels: Array, shape: tuple[int, ...]) -> Self:
        some = fill_missing(pixels[:: -(-len(pixels) // 200)])
        low, span = float(some.min()), float(np.ptp(some)) or 1.0
        patches = _patches(_shrink(some, shape, low, span))
        patches = patches.reshape(-1, patches.shape[3])[::3]
        variances, axes = np.linalg.eigh(np.cov(patches.T))
        whitening = axes / np.sqrt(variances.clip(0) + 0.1) @ axes.T
        white = patches @ whitening
        centroids = white[np.random.default_rng(0).choice(len(white), FILTERS)]
        for _ in range(4):  # spherical k-means
            centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-6)
            matches = white @ centroids.T
            centroids += (matches * (np.abs(matches) == np.abs(matches).max(1, keepdims=True))).T @ white
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-6)
        rough = cls(shape, low, span, (whitening @ centroids.T).astype(np.float32))
        return replace(rough, scales=tuple(float(it.var(0).sum()) ** 0.5 or 1 for it in rough._blocks(some)))

    def __call__(self, features: Features) -> Floats:
        """Rows x descriptors."""
        blocks = self._blocks(features.numbers)
        return np.hstack([block / scale for block, scale in zip(blocks, self.scales, strict=True)])

    def _blocks(self, pixels: Array) -> list[Floats]:
        parts = []
        for start in range(0, max(len(pixels), 1), BATCH):
            images = _shrink(fill_missing(pixels[start : start + BATCH]), self.shape, self.low, self.span)
            parts.append((self._textures(images), _gradients(images), _colours(images)))
        return [np.concatenate(block) for block in zip(*parts, strict=True)]

    def _textures(self, images: Floats) -> Floats:
        patches = _patches(images)
        responses = (patches.reshape(-1, len(self.filters)) @ self.filters).reshape(
            *patches.shape[:3], FILTERS
        )
        strong = [_pool((each - 0.5).clip(0), 2) for each in (responses, -responses)]
        return np.sqrt(np.hstack(strong))


def _shrink(pixels: Array, shape: tuple[int, ...], low: float, span: float) -> Floats:
    """Images x height x width x channels, without transparency."""
    images: Array = pixels.reshape(len(pixels), *shape, *[1] * (3 - len(shape))).astype(np.float32)
    images = (np.moveaxis(images, 1, 3) if pixel_axes(shape).start else images)[..., :3]
    for axis in (1, 2):
        if (side := images.shape[axis]) > MAX_SIDE:
            images = np.moveaxis(np.tensordot(_averages(side, MAX_SIDE), images, (1, axis)), 0, axis)
    return ((images - low) / span).clip(0, 1)


def _averages(side: int, parts: int) -> Floats:
    """Parts x side: the weights that average each part of a line of pixels."""
    members = np.arange(side) * parts // side == np.arange(parts)[:, None]
    return (members / members.sum(1, keepdims=True)).astype(np.float32)


def _pool(maps: Floats, cells: int) -> Floats:
    """The mean of each map in each cell of a square grid."""
    count, height, width, depth = maps.shape
    weights = np.kron(_averages(height, cells), _averages(width, cells))
    return (weights @ maps.reshape(count, height * width, depth)).reshape(count, cells * cells * depth)


def _patches(images: Floats) -> Floats:
    """Images x down x across x values, each patch without its brightness and contrast."""
    windows = sliding_window_view(images, (PATCH, PATCH), (1, 2))[:, ::STRIDE, ::STRIDE]
    patches = windows.reshape(*windows.shape[:3], images.shape[3] * PATCH**2)
    patches = patches - patches.mean(3, keepdims=True)
    return patches / np.sqrt(np.einsum("...v,...v", patches, patches) / patches.shape[3] + 2e-4)[..., None]


def _gradients(images: Floats) -> Floats:
    down, across = np.gradient(images.mean(3), axis=(1, 2))
    bins = (np.arctan2(down, across) % np.pi * (ORIENTATIONS / np.pi) + 0.5).astype(int) % ORIENTATIONS
    histograms = _pool(
        np.eye(ORIENTATIONS, dtype=np.float32)[bins] * np.hypot(down, across)[..., None], CELLS
    )
    return np.sqrt(histograms / (histograms.mean(1, keepdims=True) + 1e-4))


def _colours(images: Floats) -> Floats:
    count, size = len(images), SHADES ** images.shape[3]
    codes = (images * SHADES).astype(int).clip(max=SHADES - 1) @ SHADES ** np.arange(images.shape[3])
    counts = np.bincount((codes + size * np.arange(count)[:, None, None]).ravel(), minlength=count * size)
    shares = counts.reshape(count, size) / (images.shape[1] * images.shape[2])
    return np.hstack([np.sqrt(shares), _pool(images, CELLS) / 2], dtype=np.float32)
