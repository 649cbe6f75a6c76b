"""Get from a Parquet file's bytes to an Arrow table, and back without changing a value or a type."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from securelearn_guard.arrow import joined, to_numpy
from securelearn_guard.errors import InputError
from securelearn_guard.phrases import quoted
from securelearn_guard.read import limits
from securelearn_guard.read.changes import unfaithful
from securelearn_guard.read.parquet.nested import are_identical, is_list, leaves, without_views
from securelearn_guard.read.signatures import kind_of

# Arrow raises the same exceptions for a broken file and for a sound one that it does not support.
_DAMAGE = r"(?i)corrupt|truncated|deserializ|unexpected end|smaller than|file size is|invalid.*utf-?8"


@contextmanager
def explaining_errors(verb: str) -> Iterator[None]:
    """Turn Arrow's errors into bad input. The file is called damaged only if the error says that it is."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = " ".join(str(error).split())
        if re.search(_DAMAGE, cause):
            raise InputError(f"this Parquet file is cut off or damaged ({cause})") from error
        raise InputError(f"pyarrow {pa.__version__} cannot {verb} this Parquet file ({cause})") from error


def load(content: bytes) -> pa.Table:
    """The table to check. Each distinct string is held once, if its encoding allows."""
    if not content.startswith(b"PAR1"):
        raise InputError(f"this is {kind_of(content) or 'text or other bytes'}, not a Parquet file")
    file = _open(content)
    _check_size(file)
    strings = [field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())]
    # Arrow cannot read the DELTA encodings as a dictionary, and it is not safe to ask which a column has.
    with suppress(OSError, pa.ArrowNotImplementedError):
        return _read(content, read_dictionary=strings)
    return _read(content)


def load_exact(*contents: bytes) -> pa.Table:
    """The rows of files with the same columns, one after another, with every value as it is stored."""

    def read(unit: str) -> pa.Table:
        return pa.concat_tables([_read(content, coerce_int96_timestamp_unit=unit) for content in contents])

    table = read("ns")
    if not any(leaf.physical_type == "INT96" for leaf in _open(contents[0]).schema):
        return table
    # INT96 has the range of microseconds and the precision of nanoseconds. Arrow gives one or the other.
    in_microseconds = read("us")
    for position, field in enumerate(in_microseconds.schema):
        coarse = in_microseconds.column(position)
        if coarse.type != table.field(position).type and _needs_range(field.name, table[position], coarse):
            table = table.set_column(position, field, coarse)
    return table


def save(table: pa.Table, like: bytes) -> bytes:
    """A file with the types, metadata, compression and row groups of `like`. Refuses one that differs."""
    original, sink = _open(like), pa.BufferOutputStream()
    metadata = original.metadata
    group_size = (metadata.row_group(0).num_rows or None) if metadata.num_row_groups > 1 else None
    with pq.ParquetWriter(sink, table.schema, store_schema=False, **_options(original)) as writer:
        writer.write_table(table, group_size)
        # This has the writer's own Arrow schema, with the types that Parquet or this pyarrow does not know.
        if metadata.metadata:
            writer.add_key_value_metadata(metadata.metadata)
    copy: bytes = sink.getvalue().to_pybytes()
    _verify_types(_open(copy), original)
    _verify_values(load_exact(copy), table)
    return copy


def _open(content: bytes, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(content), **options)


def _read(content: bytes, **options: object) -> pa.Table:
    table = _open(content, **options).read()
    table.validate(full=True)
    return without_views(table)


def _needs_range(name: str, nanoseconds: pa.ChunkedArray, microseconds: pa.ChunkedArray) -> bool:
    """Whether a column has a time outside the years 1677 to 2262, where nanoseconds wrap around."""
    is_wrapped = is_cut = False
    for one, other in zip(leaves(joined(nanoseconds)), leaves(joined(microseconds)), strict=True):
        if one.type != other.type:
            fine, coarse = to_numpy(one.view(pa.int64())), to_numpy(other.view(pa.int64()))
            is_wrapped |= not np.array_equal(fine // 1000, coarse)
            is_cut |= not np.array_equal(fine, coarse * 1000)
    if is_wrapped and is_cut:
        raise unfaithful(f"the INT96 timestamps in {quoted(name)}")
    return is_wrapped


def _options(original: pq.ParquetFile) -> dict[str, object]:
    """How Arrow's writer comes closest to a file's own."""
    metadata, columns = original.metadata, list(original.schema)
    codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else "NONE"
    options: dict[str, object] = {
        "compression": codec.replace("UNCOMPRESSED", "NONE"),
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in columns),
        "use_compliant_nested_type": not any(".list.item" in leaf.path for leaf in columns),
        "store_decimal_as_integer": any(
            leaf.logical_type.type == "DECIMAL" and leaf.physical_type.startswith("INT") for leaf in columns
        ),
    }
    if "write_time_adjusted_to_utc" in inspect.signature(pq.write_table).parameters:
        options["write_time_adjusted_to_utc"] = any(
            leaf.logical_type.type == "TIME" and _type_of(leaf)["isAdjustedToUTC"] for leaf in columns
        )
    return options


def _type_of(leaf: pq.ColumnSchema) -> dict[str, Any]:
    """A column's Parquet type, without what two writers spell differently for the same type."""
    described = json.loads(leaf.logical_type.to_json())
    if described in [{"Type": "Int", "bitWidth": bits, "isSigned": True} for bits in (32, 64)]:
        described = {"Type": "None"}
    if described["Type"] not in ("Decimal", "Null"):
        described["physical"] = leaf.physical_type
    for remark in ("is_from_converted_type", "force_set_converted_type"):
        described.pop(remark, None)
    return {**described, "levels": (leaf.max_definition_level, leaf.max_repetition_level)}


def _verify_types(copy: pq.ParquetFile, original: pq.ParquetFile) -> None:
    for new, old in zip(copy.schema_arrow, original.schema_arrow, strict=True):
        if not new.equals(old):
            raise unfaithful(f"the type of {quoted(old.name)}")
    for new, old in zip(copy.schema, original.schema, strict=True):
        if _type_of(new) != _type_of(old):
            raise unfaithful(f"the Parquet type of {quoted(old.path)}")
    if (copy.metadata.metadata or {}) != (original.metadata.metadata or {}):
        raise unfaithful("the file's metadata")


def _verify_values(copy: pa.Table, meant: pa.Table) -> None:
    for name, new, old in zip(meant.column_names, copy.columns, meant.columns, strict=True):
        # Only INT96 differs in type here: a part of its rows may fit in another unit than all of them.
        if not are_identical(joined(new if new.type == old.type else new.cast(old.type)), joined(old)):
            raise unfaithful(f"values in {quoted(name)}")


def _check_size(file: pq.ParquetFile) -> None:
    """Asks nothing of the columns' own metadata: where that is damaged, pyarrow aborts the process."""
    metadata = file.metadata
    limits.COLUMNS.check(metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    limits.UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups))
    # Runs of one value are stored once, so the stated size can be far too small.
    first_row = next(file.iter_batches(1), ()) if metadata.num_rows else ()
    width = sum(len(cell.flatten()) if is_list(cell.type) else 1 for cell in first_row)
    limits.UNPACKED_BYTES.check(8 * width * metadata.num_rows)
