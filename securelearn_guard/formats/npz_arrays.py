"""The arrays in an NPZ archive: which are labels, features and keys, and their values. Never unpickles."""

import io
import re
import sys
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import cast

import numpy as np
from numpy.lib import format as npy

from securelearn_guard.arrays import Array, Ints
from securelearn_guard.arrow import from_numpy, from_strings
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError, NoLabelError, OtherTaskError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import to_dict_column
from securelearn_guard.formats.columns import (
    flattened_shape,
    kind_of_numbers,
    known_kinds,
    non_feature_columns,
    spelt,
)
from securelearn_guard.formats.labels import NO_LABEL, ONE_LABEL_A_ROW
from securelearn_guard.formats.limits import kind_of
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS, HELD_OUT, TRAINING
from securelearn_guard.formats.table import (
    ARRAY_NAME,
    MAX_DENSE_CELLS,
    DictColumn,
    Features,
    Reading,
    SparseRows,
    normalize_label,
)
from securelearn_guard.phrases import not_found, quoted

# The name of the features in every archive, so that renaming an array changes no row.
_MAX_TABLE_WIDTH = 200  # anything wider is pixels or embeddings, and has no ID column to look for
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
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "_is_array"}


def load_arrays(content: bytes) -> dict[str, Array]:
    """Every array of the archive, by name."""
    kind = kind_of(content)
    if kind != "a zip or NPZ archive":
        raise InputError(
            f"this is {kind or 'text or other bytes'}, not an NPZ archive; save it with numpy.savez"
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            # zipfile never gives more than a member's stated size.
            limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()))
            arrays = {member.filename.removesuffix(".npy"): _load(archive, member) for member in members}
    except InputError, MemoryError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"this archive is cut off or damaged ({error})") from error
    except Exception as error:  # zipfile, its codecs and NumPy's header parser each have errors of their own
        raise InputError(f"this archive cannot be read ({error})") from error
    if not arrays:
        raise InputError("this zip archive holds no NumPy arrays")
    return arrays


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise InputError(
                f"the array {quoted(member.filename.removesuffix('.npy'))} holds Python objects, "
                "which are never unpickled; save it as numbers, or as strings with .astype(str)"
            )
        if prod(shape) * max(dtype.itemsize, 1) > member.file_size - file.tell() * bool(dtype.itemsize):
            raise EOFError(f"{member.filename} is shorter than its header says")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def with_arrays(content: bytes, arrays: Mapping[str, Array]) -> bytes:
    """The archive with these arrays replaced. Order and compression stay, and no time is stamped on it."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w") as new:
        new.comment = old.comment
        for member in old.infolist():
            name = member.filename.removesuffix(".npy")
            stored = (
                to_bytes(arrays[name]) if name in arrays and name != member.filename else old.read(member)
            )
            new.writestr(zipfile.ZipInfo(member.filename), stored, member.compress_type, compresslevel=1)
    return copy.getvalue()


def as_archive(name: str, content: bytes) -> bytes:
    """An archive whose one array is this NPY file."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content)
    return packed.getvalue()


def are_identical(one: Array, other: Array) -> bool:
    """Whether two arrays have the same dtype, shape and bits, or two sparse matrices the same entries."""
    if isinstance(one, SparseRows) and isinstance(other, SparseRows):
        pairs = zip(to_parts(one).values(), to_parts(other).values(), strict=True)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    if one.dtype.names:  # the padding between fields holds anything
        return all(are_identical(one[name], other[name]) for name in one.dtype.names)
    return one.tobytes() == other.tobytes()


def to_bytes(array: Array) -> bytes:
    """The array as an NPY file."""
    stored = io.BytesIO()
    np.save(stored, array, allow_pickle=False)
    return stored.getvalue()


def with_matrix(stored: dict[str, Array]) -> dict[str, Array]:
    """The arrays, with one `SparseRows` in place of the parts that `scipy.sparse.save_npz` writes, if any."""
    if not ({"shape", "data"} <= stored.keys() and {"indptr", "row", "coords"} & stored.keys()):
        return stored
    others = {name: array for name, array in stored.items() if name not in _SPARSE_PARTS}
    return {ARRAY_NAME: cast(Array, from_parts(stored))} | others


def from_parts(parts: Mapping[str, Array]) -> SparseRows:
    """The matrix that these arrays hold as CSR, CSC or COO."""
    from scipy import sparse

    try:
        rows, columns = shape = tuple(map(int, parts["shape"]))
        limits.UNPACKED_BYTES.check(8 * rows)
        limits.ARRAY_WIDTH.check(columns)
        dtype = parts["data"].dtype.newbyteorder("=")
        data = parts["data"].astype(np.float32 if dtype == np.float16 else dtype, copy=False)
        if "indptr" not in parts:
            coordinates = parts["coords"] if "coords" in parts else (parts["row"], parts["col"])
            return SparseRows.of(sparse.coo_array((data, tuple(coordinates)), shape))
        layout = sparse.csc_array if _is_by_column(parts) else sparse.csr_array
        matrix = layout((data, parts["indices"], parts["indptr"]), shape)
        # SciPy's compiled loops trust the indices, and its own check skips those of a matrix with no entries.
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("indptr must not decrease")
        matrix.check_format(full_check=True)
        return SparseRows.of(matrix)
    except (ValueError, TypeError, IndexError, KeyError, OverflowError) as error:
        raise InputError(f"the sparse matrix cannot be read as CSR, CSC or COO ({error})") from error


def to_parts(rows: SparseRows, like: Mapping[str, Array] | None = None) -> dict[str, Array]:
    """The arrays that hold the matrix: in the layout and dtypes of the arrays `like`, or else as CSR."""
    matrix = rows.matrix.tocsc() if like and _is_by_column(like) else rows.matrix
    parts = {
        "shape": np.array(rows.shape),
        "data": matrix.data,
        "indices": matrix.indices,
        "indptr": matrix.indptr,
    }
    if like is None:
        return parts
    if "indptr" not in like:
        row, column = matrix.tocoo().coords
        parts |= {"row": row, "col": column, "coords": np.stack([row, column])}
    return {name: part.astype(like[name].dtype) for name, part in parts.items() if name in like}


def _is_by_column(parts: Mapping[str, Array]) -> bool:
    return "format" in parts and parts["format"].tolist() in ("csc", b"csc")


@dataclass(frozen=True)
class SplitArrays:
    """The names of the arrays that hold one split, such as the training rows."""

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


def find_splits(arrays: Mapping[str, Array], settings: Settings) -> list[SplitArrays]:
    """The archive's splits, training rows first."""
    if settings.label == NO_LABEL:
        return [_unlabelled_split(arrays, settings)]
    labels = sorted(_label_arrays(arrays, settings.label), key=lambda name: (_is_held_out(name), name))
    taken = set(labels)
    splits = []
    for label in labels:
        aligned = [name for name in arrays if name not in taken and _goes_with(name, label, arrays)]
        taken.update(aligned)
        features = _feature_array(label, aligned, arrays, settings)
        splits.append(SplitArrays(label, features, (label, *aligned), _is_held_out(label)))
    return splits


def _unlabelled_split(arrays: Mapping[str, Array], settings: Settings) -> SplitArrays:
    """The features stand in for the labels, which another file holds."""
    features = _feature_array("the labels", [name for name in arrays if arrays[name].ndim], arrays, settings)
    aligned = tuple(name for name, array in arrays.items() if array.shape[:1] == arrays[features].shape[:1])
    return SplitArrays(features, features, aligned, _is_held_out(features))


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
    if isinstance(array, SparseRows):
        return False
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
        usable = [name for name in aligned if name not in (*settings.key, *settings.ignore, settings.source)]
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


def read_features(
    array: Array, settings: Settings, like: Reading | None
) -> tuple[Features, Ints, dict[str, ColumnKind], dict[str, DictColumn]]:
    """The features, their positions in a flattened row, the kinds, and the columns that were left out."""
    if array.dtype.kind in "US" and array.size == len(array):
        texts = {ARRAY_NAME: array_strings(ARRAY_NAME, array)}
        return Features(np.empty((len(array), 0)), (), texts=texts), np.arange(0), {ARRAY_NAME: "text"}, {}
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise InputError(
            f"the features are {array.dtype} {array.shape}; they must be numbers, or one string a row"
        )
    limits.ARRAY_WIDTH.check(array.size // len(array))
    numbers = _as_matrix(array)
    digits = len(str(numbers.shape[1] - 1))
    names = [f"{ARRAY_NAME}[{position:0{digits}}]" for position in range(numbers.shape[1])]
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
    kept = tuple(names[column] for column in columns)
    features = Features(numbers, kept, image_shape=shape, embedding_names=frozenset(() if shape else kept))
    return features, columns, {ARRAY_NAME: "number", **left_out}, others


def _as_matrix(array: Array) -> Array:
    """A row of numbers for each entry. A large sparse matrix stays sparse."""
    if not isinstance(array, SparseRows) or array.size <= MAX_DENSE_CELLS:
        return _computable(np.asarray(array)).reshape(len(array), -1)
    matrix = array.matrix
    entries = _computable(matrix.data), matrix.indices, matrix.indptr
    return cast(Array, SparseRows(type(matrix)(entries, matrix.shape)))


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
    if like is None and 1 < len(names) <= _MAX_TABLE_WIDTH:
        kinds = {name: kind_of_numbers(name, numbers[:, position]) for position, name in enumerate(names)}
    kinds |= known_kinds(settings, like) | dict.fromkeys(non_feature_columns(settings), "id")
    return {name: kinds[name] for name in names if kinds.get(name) in ("id", "date")}


def array_strings(name: str, array: Array) -> DictColumn:
    """One value a row, spelt as Python spells it. NaN is missing."""
    if array.size != len(array) or array.dtype.kind not in "biufUSM":
        raise InputError(
            f"the array {quoted(name)} must hold one number or string a row, not {array.dtype} {array.shape}"
        )
    values = array.reshape(-1).astype(array.dtype.newbyteorder("="))
    if values.dtype.kind in "iu":
        return to_dict_column(from_numpy(values))
    if values.dtype.kind == "U" and np.frombuffer(values, np.uint32).max(initial=0) > sys.maxunicode:
        raise InputError(f"the array {quoted(name)} holds strings that are not valid Unicode")
    distinct, codes = np.unique(values, return_inverse=True)
    return to_dict_column(from_strings(map(_spelt, distinct))).take(codes)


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
        raise OtherTaskError(
            f"the label {quoted(name)} holds several labels a row; {ONE_LABEL_A_ROW}", "multilabel"
        )
    positions = labels.argmax(axis=1)
    return positions if ones.all() else np.where(ones, positions.astype(str), "")


def with_strings(array: Array, values: dict[int, str | None]) -> Array:
    """A copy of `array` in which these rows hold the values that `array_strings` would spell so."""
    rows, texts = list(values), [value or "" for value in values.values()]
    if is_one_hot(array):
        changed = array.copy()
        changed[rows] = np.array(list(map(normalize_label, texts)))[:, None] == np.arange(
            array.shape[1]
        ).astype(str)
        return changed
    if array.dtype.kind in "US":
        new = np.array([text.encode() for text in texts] if array.dtype.kind == "S" else texts)
        wide = np.result_type(array, new)
        changed = array.astype(wide.newbyteorder(array.dtype.byteorder))
    elif array.dtype.kind == "b":
        new, changed = np.array(list(map(normalize_label, texts))) == "true", array.copy()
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
    """The refusal to write a value that the array would change."""
    return InputError(f"a repaired value does not fit its array's type, {array.dtype}")


def _spelt(value: np.generic) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value != value else str(value)
