"""Which arrays are labels, which are their features, and which must stay aligned with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.model.arrays import Array
from securelearn_guard.phrases import not_found, quoted
from securelearn_guard.read.formats import CONVENTIONAL_LABELS
from securelearn_guard.read.shard_names import HELD_OUT, TRAINING

_LABELS = {*CONVENTIONAL_LABELS, "targets", "ys"}
_FEATURES = {
    "x",
    "xs",
    "data",
    "features",
    "images",
    "image",
    "imgs",
    "inputs",
    "embeddings",
    "text",
    "texts",
}
_SPLIT = f"{TRAINING}|{HELD_OUT}"


@dataclass(frozen=True)
class Split:
    labels: str
    features: str
    aligned: tuple[str, ...]  # all arrays with an entry for each row, those two included
    is_held_out: bool


def split_and_stem(name: str) -> tuple[str, str]:
    """x_train gives ("train", "x"), and so do trainX and Xtrain. X gives ("", "x")."""
    if found := re.fullmatch(rf"({_SPLIT})(?:[_.\- ](.+)|([xy]))", name.lower()):
        return found[1], found[2] or found[3]
    if found := re.fullmatch(rf"(?:(.+)[_.\- ]|([xy]))({_SPLIT})", name.lower()):
        return found[3], found[1] or found[2]
    return "", name.lower()


def find_splits(arrays: Mapping[str, Array], settings: Settings) -> list[Split]:
    """Training rows come first."""
    labels = sorted(_label_arrays(arrays, settings.label), key=lambda name: (_is_held_out(name), name))
    taken = set(labels)
    splits = []
    for label in labels:
        aligned = [name for name in arrays if name not in taken and _goes_with(name, label, arrays)]
        taken.update(aligned)
        features = _feature_array(label, aligned, arrays, settings)
        splits.append(Split(label, features, (label, *aligned), _is_held_out(label)))
    return splits


def _is_held_out(name: str) -> bool:
    return re.fullmatch(HELD_OUT, split_and_stem(name)[0]) is not None


def _label_arrays(arrays: Mapping[str, Array], wanted: str | None) -> list[str]:
    if wanted is not None:
        named = [wanted] if wanted in arrays else wanted.split("+")
        stems = {split_and_stem(name)[1] for name in named}
        found = [
            name
            for name in arrays
            if name in named or (all(split := split_and_stem(name)) and split[1] in stems)
        ]
        if missing := [
            name for name in named if name not in arrays and (not found or split_and_stem(name)[0])
        ]:
            raise NoLabelError(not_found("array", missing[0], list(arrays)))
        return found
    found = [name for name in arrays if split_and_stem(name)[1] in _LABELS]
    if not found and arrays.keys() == {"arr_0", "arr_1"}:
        found = [name for name, array in arrays.items() if _could_be_labels(array)]
    if not found or len({split_and_stem(name)[0] for name in found}) < len(found):
        message = f"it is not clear which array holds the labels; choose one with --label: {_shapes(arrays)}"
        candidates = [name for name, array in arrays.items() if _could_be_labels(array)]
        raise InputError(message) if found else NoLabelError(message, candidates)
    return found


def _could_be_labels(array: Array) -> bool:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        return array.ndim == 1
    return array.shape[1] == 1 or bool(((array == 0) | (array == 1)).all() and (array.sum(axis=1) == 1).all())


def _goes_with(name: str, label: str, arrays: Mapping[str, Array]) -> bool:
    split = split_and_stem(name)[0]
    return arrays[name].shape[:1] == arrays[label].shape[:1] != () and split in ("", split_and_stem(label)[0])


def _feature_array(label: str, aligned: list[str], arrays: Mapping[str, Array], settings: Settings) -> str:
    if wanted := settings.read.features:
        found = [name for name in aligned if split_and_stem(name)[1] == split_and_stem(wanted)[1]]
    else:
        usable = [name for name in aligned if name not in (*settings.key, *settings.ignore)]
        named = [name for name in usable if split_and_stem(name)[1] in _FEATURES]
        found = [name for name in named if arrays[name].ndim > 1] or named
        found = found or [name for name in usable if arrays[name].ndim > 1] or usable
    if len(found) != 1:
        raise InputError(
            f"it is not clear which array holds the features for {quoted(label)}, one entry for each label; "
            f"set read.features to one of: {_shapes(arrays)}"
        )
    return found[0]


def _shapes(arrays: Mapping[str, Array]) -> str:
    return ", ".join(f"{quoted(name)} {array.shape}" for name, array in list(arrays.items())[:40])
