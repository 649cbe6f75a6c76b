"""The arrays in an NPZ archive. Nothing is ever unpickled."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from math import prod

import numpy as np
from numpy.lib import format as npy

from securelearn_guard.errors import InputError
from securelearn_guard.model.arrays import Array
from securelearn_guard.phrases import quoted
from securelearn_guard.read import limits
from securelearn_guard.read.signatures import kind_of


def load_arrays(content: bytes) -> dict[str, Array]:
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
    except (InputError, MemoryError):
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
        if prod(shape) * max(dtype.itemsize, 1) > member.file_size:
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


def are_identical(one: Array, other: Array) -> bool:
    """The same dtype, shape and bits."""
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    if one.dtype.names:  # the padding between fields holds anything
        return all(are_identical(one[name], other[name]) for name in one.dtype.names)
    return one.tobytes() == other.tobytes()


def to_bytes(array: Array) -> bytes:
    stored = io.BytesIO()
    np.save(stored, array, allow_pickle=False)
    return stored.getvalue()
