"""Labels, keys and text that are stored as arrays."""

import sys

import numpy as np

from securelearn_guard.arrow import from_numpy, from_strings
from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Array
from securelearn_guard.model.change import fold
from securelearn_guard.model.table import Words
from securelearn_guard.phrases import quoted
from securelearn_guard.read.columns.words import to_words
from securelearn_guard.read.labels import ONE_LABEL_A_ROW


def array_words(name: str, array: Array) -> Words:
    """One value a row, spelt as Python spells it. NaN is a gap."""
    if array.size != len(array) or array.dtype.kind not in "biufUSM":
        raise InputError(
            f"the array {quoted(name)} must hold one number or string a row, not {array.dtype} {array.shape}"
        )
    values = array.reshape(-1).astype(array.dtype.newbyteorder("="))
    if values.dtype.kind in "iu":
        return to_words(from_numpy(values))
    if values.dtype.kind == "U" and np.frombuffer(values, np.uint32).max(initial=0) > sys.maxunicode:
        raise InputError(f"the array {quoted(name)} holds strings that are not valid Unicode")
    distinct, codes = np.unique(values, return_inverse=True)
    return to_words(from_strings(map(_spelt, distinct))).take(codes)


def is_one_hot(labels: Array) -> bool:
    return labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf"


def label_values(name: str, labels: Array) -> Array:
    """One value a row. A one-hot row gives its position, or NaN if it is all zeros."""
    if not is_one_hot(labels):
        return labels.reshape(-1) if labels.size == len(labels) else labels
    if not ((labels == 0) | (labels == 1)).all():
        raise InputError(
            f"the label {quoted(name)} holds {labels.shape[1]} numbers a row, and is not one-hot; "
            f"{ONE_LABEL_A_ROW}"
        )
    ones = np.count_nonzero(labels, axis=1)
    if ones.max() > 1:
        raise InputError(f"the label {quoted(name)} holds several labels a row; {ONE_LABEL_A_ROW}")
    positions = labels.argmax(axis=1)
    return positions if ones.all() else np.where(ones, positions.astype(str), "")


def with_words(array: Array, values: dict[int, str | None]) -> Array:
    """A copy of `array` in which these rows hold the values that `array_words` would spell so."""
    rows, texts = list(values), [value or "" for value in values.values()]
    if is_one_hot(array):
        changed = array.copy()
        changed[rows] = np.array(list(map(fold, texts)))[:, None] == np.arange(array.shape[1]).astype(str)
        return changed
    if array.dtype.kind in "US":
        new = np.array([text.encode() for text in texts] if array.dtype.kind == "S" else texts)
        wide = np.result_type(array, new)
        changed = array.astype(wide.newbyteorder(array.dtype.byteorder))
    elif array.dtype.kind == "b":
        new, changed = np.array(list(map(fold, texts))) == "true", array.copy()
    else:
        try:
            new, changed = (
                np.array([text.removesuffix(".0") or "nan" for text in texts]).astype(array.dtype),
                array.copy(),
            )
        except (ValueError, OverflowError) as error:
            raise misfit(array) from error
    changed[rows] = new.reshape(-1, *array.shape[1:])
    return changed


def misfit(array: Array) -> InputError:
    return InputError(f"a repaired value does not fit its array's type, {array.dtype}")


def _spelt(value: np.generic) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value != value else str(value)
