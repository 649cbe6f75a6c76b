"""Read, rewrite and restore NPZ archives."""

import base64
import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from securelearn_guard.arrays import Array, Ints, Mask
from securelearn_guard.config.settings import Settings, Task
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats.cells import normalize_spelling
from securelearn_guard.formats.columns import column_roles, describe_shape, held_out, holdout_columns
from securelearn_guard.formats.labels import NO_LABEL
from securelearn_guard.formats.npz_arrays import (
    SplitArrays,
    are_identical,
    array_strings,
    find_splits,
    from_parts,
    is_one_hot,
    label_values,
    load_arrays,
    misfit,
    read_features,
    split_and_stem,
    to_bytes,
    to_parts,
    with_arrays,
    with_matrix,
    with_strings,
)
from securelearn_guard.formats.table import (
    ARRAY_NAME,
    DictColumn,
    EditPlan,
    Edits,
    LabelStyle,
    Reading,
    SparseRows,
    Table,
    Undo,
    normalize_label,
    original_order,
    plan_edits,
    row_undo,
    unfaithful,
)
from securelearn_guard.formats.targets import array_targets
from securelearn_guard.phrases import listed, not_found, quoted

_STORED_ZEROS = "X stored zeros"  # a name in manifests; see `_as_sparse`


@dataclass(frozen=True)
class ArchiveLayout:
    """Where a table's rows and numbers are among the arrays."""

    splits: list[SplitArrays]
    columns: Ints  # where each of the table's numbers is in a flattened row of the feature array


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """The archive's splits as one table."""
    return read_arrays(with_matrix(load_arrays(content)), settings, like)


def read_arrays(arrays: Mapping[str, Array], settings: Settings, like: Reading | None) -> Table:
    """Named arrays, from an archive or from memory, as a table to check."""
    if all(array.shape[:1] == (0,) for array in arrays.values()):
        raise NoRowsError("the arrays have no rows")
    splits = [split for split in find_splits(arrays, settings) if len(arrays[split.labels])]
    if not splits:
        raise NoRowsError("the arrays have no rows")
    sizes = [len(arrays[split.labels]) for split in splits]
    if settings.label == NO_LABEL:
        label, labels, style = NO_LABEL, array_strings(NO_LABEL, np.full(sizes[0], "")), None
    else:
        label = "+".join(split.labels for split in splits)
        labels, style = _labels(label, {it.labels: arrays[it.labels] for it in splits}, settings.task)
    stacked = _stacked({split.features: arrays[split.features] for split in splits})
    features, columns, kinds, others = read_features(stacked, settings, like)
    stems = {split_and_stem(name)[1] for name in splits[0].aligned}
    source = [settings.source] if settings.source and split_and_stem(settings.source)[1] in stems else []
    for name in (*settings.key, *holdout_columns(settings), *source):
        if name not in others:
            others[name] = normalize_spelling(array_strings(name, _stacked(_siblings(name, splits, arrays))))
            kinds[name] = "id"
    details = {"features": "+".join(split.features for split in splits)}
    used = {name for split in splits for name in (split.features, split.labels)} | others.keys()
    shape = arrays[splits[0].features].shape[1:]
    unread = {
        name: len(it) for name, it in arrays.items() if name not in used and shape and it.shape[1:] == shape
    }
    if features.image_shape:
        details["image"] = describe_shape(features.image_shape)
    return Table(
        path="",
        features=features,
        labels=labels,
        others=others,
        holdout=held_out(others, settings, sum(sizes)) | np.repeat([s.is_held_out for s in splits], sizes),
        lines=None,
        arrays=tuple(zip((split.labels for split in splits), sizes, strict=True)) if len(splits) > 1 else (),
        reading=Reading(
            "npz",
            label,
            kinds,
            details,
            roles=column_roles(kinds, features, others, settings),
            unread=unread,
            label_style=style,
            metadata=tuple(name for name in splits[0].aligned if name not in used and arrays[name].ndim == 1),
        ),
        layout=ArchiveLayout(splits, columns),
    )


def _labels(name: str, arrays: Mapping[str, Array], task: Task) -> tuple[DictColumn, LabelStyle | None]:
    if task != "classification":
        return array_targets(name, _stacked(arrays), task)
    return array_strings(name, _stacked({key: label_values(key, it) for key, it in arrays.items()})), None


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The archive with `edits` made, and the rows that `restore` needs to undo them."""
    stored, plan = load_arrays(table.content), plan_edits(table, edits)
    arrays = with_matrix(stored)
    undos = [
        row_undo(len(arrays[part.split.labels]), part.sources[part.places < plan.kept], part.touched)
        | {"arrays": {name: _packed(arrays[name].take(part.touched, axis=0)) for name in part.split.aligned}}
        for part in _changed_splits(arrays, table, plan)
    ]
    copy, undo = _saved(table.content, stored, edited_arrays(arrays, table, plan)), {"splits": undos}
    _verify(copy, undo, arrays)
    return copy, undo


def edited_arrays(arrays: Mapping[str, Array], table: Table, plan: EditPlan) -> dict[str, Array]:
    """A copy of each array that `changes` touch, with the changes made."""
    assert isinstance(table.layout, ArchiveLayout)
    edited: dict[str, Array] = {}
    for split, places, sources, _ in _changed_splits(arrays, table, plan):
        edited |= {name: arrays[name].take(sources, axis=0) for name in split.aligned}
        _edit(edited, split, table, plan, places, table.layout.columns)
    return edited


def restore(copy: bytes, undo: Undo) -> bytes:
    """The archive that `rewrite` made this copy from."""
    stored = load_arrays(copy)
    return _saved(copy, stored, _restored(with_matrix(stored), undo))


class _SplitChange(NamedTuple):
    split: SplitArrays
    places: Ints  # the rows of the whole copy that its arrays hold
    sources: Ints  # for each of those, its row in the split's own arrays
    touched: Ints  # the split's rows that are dropped or edited


def _changed_splits(arrays: Mapping[str, Array], table: Table, plan: EditPlan) -> Iterator[_SplitChange]:
    assert isinstance(table.layout, ArchiveLayout)
    start = 0
    for split in table.layout.splits:
        end = start + len(arrays[split.labels])
        places = np.flatnonzero((plan.sources >= start) & (plan.sources < end))
        touched = plan.touched[(plan.touched >= start) & (plan.touched < end)] - start
        if len(touched) or len(places) != end - start:
            yield _SplitChange(split, places, plan.sources[places] - start, touched)
        start = end


def _restored(arrays: Mapping[str, Array], undo: Undo) -> dict[str, Array]:
    """The input's arrays, of those that the copy changed."""
    restored: dict[str, Any] = {}
    for split in undo["splits"]:
        saved, order = (
            {name: _unpacked(packed) for name, packed in split["arrays"].items()},
            original_order(split),
        )
        zeros = saved.pop(_STORED_ZEROS, False)
        for name, rows in saved.items():
            if isinstance(array := arrays[name], SparseRows):
                restored[name] = _as_sparse(rows, zeros).stacked(array).take(order, axis=0)
            else:
                restored[name] = np.concatenate([rows, array])[order].astype(rows.dtype)
    return restored


def _as_sparse(rows: Array, zeros: Array) -> SparseRows:
    """Saved rows of a sparse matrix. A manifest may hold them dense, with a mask of their stored zeros."""
    if isinstance(rows, SparseRows):
        return rows
    row, column = np.nonzero((rows != 0) | zeros)
    return from_parts({"shape": np.array(rows.shape), "data": rows[row, column], "row": row, "col": column})


def _verify(copy: bytes, undo: Undo, original: Mapping[str, Array]) -> None:
    """Refuse a copy that does not give its input back. That proves its other rows and arrays unchanged."""
    arrays = with_matrix(load_arrays(copy))
    arrays |= _restored(arrays, undo)
    for name, array in original.items():
        if not are_identical(arrays[name], array):
            raise unfaithful(f"the array {quoted(name)}")


def _edit(
    arrays: dict[str, Array], split: SplitArrays, table: Table, plan: EditPlan, places: Ints, columns: Ints
) -> None:
    """Write the new cells into one split's `arrays`, which hold the copy's rows `places`."""
    for edited, values in plan.strings.items():
        name = split.labels if edited == table.reading.label else split.features
        rows = np.intersect1d(places, list(values))
        if len(rows):
            local, strings = np.searchsorted(places, rows), list(map(values.get, rows.tolist()))
            if name == split.labels and table.reading.label_style and is_one_hot(arrays[name]):
                arrays[name] = arrays[name].copy()
                arrays[name][local] = [json.loads(flags or "") for flags in strings]
                continue
            arrays[name] = with_strings(arrays[name], dict(zip(local.tolist(), strings, strict=True)))
            if name == split.labels and table.reading.label_style and arrays[name].dtype.kind == "f":
                continue  # it takes the nearest number that it can hold
            written = array_strings(name, label_values(name, arrays[name][local]))
            spellings = [*map(normalize_label, written.values.to_pylist()), ""]
            if [spellings[code] for code in written.codes] != [
                normalize_label(word or "") for word in strings
            ]:
                raise misfit(arrays[name])
    is_here = np.isin(plan.number_rows, places)
    if not (len(columns) and is_here.any()):
        return
    features = arrays[split.features]
    row, column = np.nonzero(plan.moved[is_here])
    numbers, copy_rows = plan.numbers[is_here][row, column], plan.number_rows[is_here][row]
    if features.dtype.kind != "f":
        numbers = _whole(numbers, features, copy_rows >= plan.kept)
    cells = np.searchsorted(places, copy_rows), columns[column]
    if isinstance(features, SparseRows):
        arrays[split.features] = features.with_cells(*cells, numbers)
    else:
        flat = features.reshape(len(features), -1)
        flat[cells] = numbers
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


def _saved(content: bytes, stored: Mapping[str, Array], changed: dict[str, Array]) -> bytes:
    if isinstance(changed.get(ARRAY_NAME), SparseRows):
        changed |= to_parts(cast(SparseRows, changed.pop(ARRAY_NAME)), like=stored)
    return with_arrays(content, changed)


def _packed(array: Array) -> str | dict[str, Any]:
    """The array as JSON, for a manifest."""
    if isinstance(array, SparseRows):
        return {name: _packed(part) for name, part in to_parts(array).items()}
    return base64.b64encode(zlib.compress(to_bytes(array), 1)).decode()


def _unpacked(packed: str | dict[str, Any]) -> Any:
    if isinstance(packed, dict):
        return from_parts({name: _unpacked(part) for name, part in packed.items()})
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(packed))), allow_pickle=False)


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


def _siblings(wanted: str, splits: Sequence[SplitArrays], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Each split's array of this kind: ids_train and ids_test for "ids"."""
    found = {}
    for split in splits:
        names = [name for name in split.aligned if split_and_stem(name)[1] == split_and_stem(wanted)[1]]
        if not names:
            raise InputError(f"for the policy's key or holdout, {not_found('array', wanted, split.aligned)}")
        found[names[0]] = arrays[names[0]]
    return found
