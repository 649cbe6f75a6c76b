"""The feature array of an NPZ archive, as a table's features."""

import numpy as np

from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Array, Ints
from securelearn_guard.model.table import Features, Reading, Words
from securelearn_guard.read import limits
from securelearn_guard.read.columns.column import spelt
from securelearn_guard.read.columns.images import flattened_shape
from securelearn_guard.read.columns.kinds import kind_of_numbers
from securelearn_guard.read.columns.sheet import known_kinds, set_aside
from securelearn_guard.read.npz.values import array_words

# The same for every archive, so that renaming an array changes no row.
NAME = "X"
_WIDEST_TABLE = 200  # anything wider is pixels or embeddings, and has no ID column to look for


def read_features(
    array: Array, settings: Settings, like: Reading | None
) -> tuple[Features, Ints, dict[str, ColumnKind], dict[str, Words]]:
    """The features, their positions in a flattened row, the kinds, and the columns that were left out."""
    if array.dtype.kind in "US" and array.size == len(array):
        texts = {NAME: array_words(NAME, array)}
        return Features(np.empty((len(array), 0)), (), texts=texts), np.arange(0), {NAME: "text"}, {}
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise InputError(
            f"the features are {array.dtype} {array.shape}; they must be numbers, or one string a row"
        )
    limits.ARRAY_WIDTH.check(array.size // len(array))
    numbers = _computable(array).reshape(len(array), -1)
    digits = len(str(numbers.shape[1] - 1))
    names = [f"{NAME}[{position:0{digits}}]" for position in range(numbers.shape[1])]
    left_out = _left_out(numbers, names, settings, like) if array.ndim == 2 else {}
    columns = np.array([position for position, name in enumerate(names) if name not in left_out], np.int64)
    if len(columns) == 0:
        raise InputError(
            "there is no feature beside the label: the columns hold IDs or dates, or are ignored"
        )
    others = {name: spelt(numbers[:, names.index(name)]) for name in left_out}
    if left_out:
        numbers = numbers[:, columns]
    shape = (
        array.shape[1:] if sum(side > 1 for side in array.shape[1:]) > 1 else flattened_shape(numbers, like)
    )
    features = Features(numbers, tuple(names[column] for column in columns), image_shape=shape)
    return features, columns, {NAME: "number", **left_out}, others


def _computable(array: Array) -> Array:
    """The array in its own dtype, unless arithmetic on that is slow or overflows."""
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    if array.dtype.kind == "f":
        # NumPy warns of every sum with a signalling NaN.
        if (is_nan := np.isnan(array)).any():
            array = np.where(is_nan, np.nan, array)
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _left_out(
    numbers: Array, names: list[str], settings: Settings, like: Reading | None
) -> dict[str, ColumnKind]:
    kinds: dict[str, ColumnKind] = {}
    if like is None and 1 < len(names) <= _WIDEST_TABLE:
        kinds = {name: kind_of_numbers(name, numbers[:, position]) for position, name in enumerate(names)}
    kinds |= known_kinds(settings, like) | dict.fromkeys(set_aside(settings), "id")
    return {name: kinds[name] for name in names if kinds.get(name) in ("id", "date")}
