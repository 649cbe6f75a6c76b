"""Short names for the array types, and small functions on arrays that every stage uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def count_codes(codes: Ints, size: int) -> Ints:
    """How often each of `size` labels or strings occurs. A code of -1 is missing, and is not counted."""
    return np.bincount(codes + 1, minlength=size + 1)[1:]


def finite(numbers: Array) -> Floats:
    """A copy in which infinities are missing (NaN)."""
    return np.where(np.isfinite(numbers), numbers, np.nan)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges with these starts and lengths, one after another."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def first_rows(hashes: Hashes) -> Ints:
    """One row for each different hash, in the order of the hashes."""
    return np.unique(hashes, return_index=True)[1]


def pixel_axes(shape: tuple[int, ...]) -> slice:
    """The two axes of an image that are its height and width. Its channels may come first or last."""
    return slice(1, 3) if len(shape) == 3 and shape[0] < shape[2] else slice(0, 2)


SURE = 14.0  # log odds beyond this are as good as certain


def logit(chances: Floats) -> Floats:
    return (np.log(chances.clip(1e-9)) - np.log((1 - chances).clip(1e-9))).clip(-SURE, SURE)


def expit(odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(odds / 2)
