"""Read, rewrite and restore NPZ archives."""

import base64
import io
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats.cells import plainly_spelt
from securelearn_guard.formats.columns import column_roles, described, held_out, holdout_columns
from securelearn_guard.formats.edits import Changes, original_order, plan, row_undo, unfaithful
from securelearn_guard.formats.npz_arrays import (
    MATRIX,
    STORED_ZEROS,
    Split,
    are_identical,
    array_words,
    densified,
    find_splits,
    is_sparse,
    label_values,
    load_arrays,
    misfit,
    parts_of,
    read_features,
    split_and_stem,
    stored_zeros,
    to_bytes,
    with_arrays,
    with_words,
)
from securelearn_guard.formats.table import Edits, Reading, Table, Undo, normalize_label
from securelearn_guard.phrases import listed, not_found, quoted


@dataclass(frozen=True)
class Layout:
    splits: list[Split]
    columns: Ints  # where each of the table's numbers is in a flattened row of the feature array


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    arrays = _dense(load_arrays(content))
    if all(array.shape[:1] == (0,) for array in arrays.values()):
        raise NoRowsError("the arrays have no rows")
    splits = [split for split in find_splits(arrays, settings) if len(arrays[split.labels])]
    if not splits:
        raise NoRowsError("the arrays have no rows")
    sizes = [len(arrays[split.labels]) for split in splits]
    label = "+".join(split.labels for split in splits)
    labels = _stacked({split.labels: label_values(split.labels, arrays[split.labels]) for split in splits})
    stacked = _stacked({split.features: arrays[split.features] for split in splits})
    features, columns, kinds, others = read_features(stacked, settings, like)
    for name in (*settings.key, *holdout_columns(settings)):
        if name not in others:
            others[name] = plainly_spelt(array_words(name, _stacked(_siblings(name, splits, arrays))))
            kinds[name] = "id"
    details = {"features": "+".join(split.features for split in splits)}
    if features.image_shape:
        details["image"] = described(features.image_shape)
    return Table(
        path="",
        features=features,
        labels=array_words(label, labels),
        others=others,
        holdout=held_out(others, settings, len(labels)) | np.repeat([s.is_held_out for s in splits], sizes),
        lines=None,
        arrays=tuple(zip((split.labels for split in splits), sizes, strict=True)) if len(splits) > 1 else (),
        reading=Reading("npz", label, kinds, details, roles=column_roles(kinds, features, others, settings)),
        layout=Layout(splits, columns),
    )


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    layout = table.layout
    assert isinstance(layout, Layout)
    stored = load_arrays(table.content)
    arrays, changes = _editable(stored), plan(table, edits)
    changed: dict[str, Array] = {}
    undos, start = [], 0
    for split in layout.splits:
        end = start + len(arrays[split.labels])
        places = np.flatnonzero((changes.sources >= start) & (changes.sources < end))
        touched = changes.touched[(changes.touched >= start) & (changes.touched < end)] - start
        sources = changes.sources[places] - start
        if len(touched) or len(places) != end - start:
            aligned = list(split.aligned)
            if MATRIX in aligned and STORED_ZEROS in arrays:
                aligned.append(STORED_ZEROS)
            changed |= {name: arrays[name][sources] for name in aligned}
            _edit(changed, split, table, changes, places, layout.columns)
            saved = {name: _packed(arrays[name][touched]) for name in aligned}
            undos.append(row_undo(end - start, sources[places < changes.kept], touched) | {"arrays": saved})
        start = end
    copy, undo = _saved(table.content, stored, changed), {"splits": undos}
    _verify(copy, undo, arrays)
    return copy, undo


def restore(copy: bytes, undo: Undo) -> bytes:
    stored = load_arrays(copy)
    return _saved(copy, stored, _restored(_editable(stored), undo))


def _restored(arrays: Mapping[str, Array], undo: Undo) -> dict[str, Array]:
    """The input's arrays, of those that the copy changed."""
    restored = {}
    for split in undo["splits"]:
        for name, packed in split["arrays"].items():
            saved = np.load(io.BytesIO(zlib.decompress(base64.b64decode(packed))), allow_pickle=False)
            rows = arrays[name] if name in arrays else np.zeros(arrays[MATRIX].shape, bool)
            restored[name] = np.concatenate([saved, rows])[original_order(split)].astype(saved.dtype)
    return restored


def _verify(copy: bytes, undo: Undo, original: Mapping[str, Array]) -> None:
    """Refuse a copy that does not give its input back. That proves its other rows and arrays unchanged."""
    arrays = _editable(load_arrays(copy))
    arrays |= _restored(arrays, undo)
    for name, array in original.items():
        if not are_identical(arrays[name], array):
            raise unfaithful(f"the array {quoted(name)}")


def _edit(
    arrays: dict[str, Array], split: Split, table: Table, changes: Changes, places: Ints, columns: Ints
) -> None:
    """`places` are the rows of the whole copy that this split's arrays hold."""
    for edited, values in changes.words.items():
        name = split.labels if edited == table.reading.label else split.features
        rows = np.intersect1d(places, list(values))
        if len(rows):
            local, words = np.searchsorted(places, rows), list(map(values.get, rows.tolist()))
            arrays[name] = with_words(arrays[name], dict(zip(local.tolist(), words, strict=True)))
            written = array_words(name, label_values(name, arrays[name][local]))
            spellings = [*map(normalize_label, written.values.to_pylist()), ""]
            if [spellings[code] for code in written.codes] != [normalize_label(word or "") for word in words]:
                raise misfit(arrays[name])
    ours = np.isin(changes.number_rows, places)
    if len(columns) and ours.any():
        features = arrays[split.features]
        flat, rows = features.reshape(len(features), -1), np.searchsorted(places, changes.number_rows[ours])
        row, column = np.nonzero(changes.moved[ours])
        numbers = changes.numbers[ours][row, column]
        if flat.dtype.kind != "f":
            numbers = _whole(numbers, flat, changes.number_rows[ours][row] >= changes.kept)
        flat[rows[row], columns[column]] = numbers
        arrays[split.features] = flat.reshape(features.shape)


def _whole(numbers: Array, array: Array, are_appended: Mask) -> Array:
    """Numbers for an array of integers, where they would wrap around. Only a made-up row's are clipped."""
    low, high = (0, 1) if array.dtype.kind == "b" else (np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
    numbers = np.rint(numbers) if numbers.dtype.kind == "f" else numbers
    rough = numbers.astype(float)
    is_low, fits = rough < low, (rough >= low) & (rough < float(high + 1))
    if not (fits | are_appended).all():
        raise misfit(array)
    whole = np.where(fits, numbers, 0).astype(array.dtype)
    whole[is_low], whole[rough >= float(high + 1)] = low, high
    return whole


def _editable(stored: dict[str, Array]) -> dict[str, Array]:
    """The dense arrays, and what else it takes to write a sparse matrix as it was."""
    arrays = _dense(stored)
    if is_sparse(stored) and (zeros := stored_zeros(arrays[MATRIX], stored)).any():
        arrays[STORED_ZEROS] = zeros
    return arrays


def _dense(stored: dict[str, Array]) -> dict[str, Array]:
    return densified(stored) if is_sparse(stored) else stored


def _saved(content: bytes, stored: Mapping[str, Array], changed: dict[str, Array]) -> bytes:
    if is_sparse(stored) and MATRIX in changed:
        changed |= parts_of(changed.pop(MATRIX), changed.pop(STORED_ZEROS, None), stored)
    return with_arrays(content, changed)


def _packed(array: Array) -> str:
    return base64.b64encode(zlib.compress(to_bytes(array), 1)).decode()


def _stacked(arrays: Mapping[str, Array]) -> Array:
    first, *rest = arrays.values()
    if any(
        array.shape[1:] != first.shape[1:] or (array.dtype.kind in "biuf") != (first.dtype.kind in "biuf")
        for array in rest
    ):
        raise InputError(f"the arrays {listed(list(arrays))} differ in the shape or type of a row")
    try:
        return np.concatenate([first, *rest]) if rest else first
    except (TypeError, ValueError) as error:
        raise InputError(f"the arrays {listed(list(arrays))} hold different types") from error


def _siblings(wanted: str, splits: Sequence[Split], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Each split's array of this kind: ids_train and ids_test for "ids"."""
    found = {}
    for split in splits:
        names = [name for name in split.aligned if split_and_stem(name)[1] == split_and_stem(wanted)[1]]
        if not names:
            raise InputError(f"for the policy's key or holdout, {not_found('array', wanted, split.aligned)}")
        found[names[0]] = arrays[names[0]]
    return found
