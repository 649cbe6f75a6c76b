"""Get from a Parquet file's bytes to an Arrow table, and back without changing a value or a type."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.arrow import from_numpy, joined, to_numpy
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.edits import unfaithful
from securelearn_guard.formats.signatures import kind_of
from securelearn_guard.phrases import quoted


def is_list(type: pa.DataType) -> bool:
    """Whether this is any of Arrow's list types."""
    is_stored_in_order = isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return (is_stored_in_order and not pa.types.is_map(type)) or _is_list_view(type)


def lists_of(values: pa.Array, lengths: Ints, missing: Mask, type: pa.DataType | None = None) -> pa.Array:
    """`values` cut into a large list for each row. The rows at `missing` are null."""
    offsets = from_numpy(np.append(0, np.cumsum(lengths, dtype=np.int64)))
    return pa.LargeListArray.from_arrays(offsets, values, type, mask=from_numpy(missing))


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """Flat arrays that together say all that `array` holds: its nulls, its lists' lengths and its values."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        yield from leaves(array.storage)
    elif pa.types.is_dictionary(type):
        yield from leaves(array.dictionary_decode())
        if type.ordered and array.null_count < len(array):
            yield array.dictionary
    elif pa.types.is_map(type):
        yield from leaves(array.view(pa.list_(type.field(0))))
    elif pa.types.is_struct(type):
        yield array.is_valid()
        for child in array.flatten():
            yield from leaves(child)
    elif is_list(type):
        yield array.value_lengths()
        yield from leaves(array.flatten())
    else:
        yield array


def are_identical(one: pa.Array, other: pa.Array) -> bool:
    """Bit for bit. To Arrow's own `equals`, NaN differs from itself and -0.0 is 0.0."""
    return list(map(_bits, leaves(one))) == list(map(_bits, leaves(other)))


def without_views(table: pa.Table) -> pa.Table:
    """Few of Arrow's functions take views. Parquet stores them just as it does the ordinary types."""
    for position, field in enumerate(table.schema):
        column = table.column(position)
        if _is_list_view(field.type):
            lists = joined(column)
            lengths, type = to_numpy(pc.list_value_length(lists)), pa.large_list(field.type.value_field)
            column = lists_of(lists.flatten(), lengths, to_numpy(lists.is_null()), type)
        if (type := _plain_type(column.type)) != field.type:
            table = table.set_column(position, field.with_type(type), column.cast(type))
    return table


def _is_list_view(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListViewType | pa.LargeListViewType)


def _plain_type(type: pa.DataType) -> pa.DataType:
    def plain(field: pa.Field) -> pa.Field:
        return field.with_type(_plain_type(field.type))

    if pa.types.is_string_view(type):
        return pa.large_string()
    if pa.types.is_binary_view(type):
        return pa.large_binary()
    if pa.types.is_struct(type):
        return pa.struct(map(plain, type))
    if pa.types.is_map(type):
        return pa.map_(plain(type.key_field), plain(type.item_field), type.keys_sorted)
    if pa.types.is_large_list(type):
        return pa.large_list(plain(type.value_field))
    if pa.types.is_list(type) or pa.types.is_fixed_size_list(type):
        return pa.list_(plain(type.value_field), getattr(type, "list_size", -1))
    return type


def _bits(leaf: pa.Array) -> pa.Array:
    return leaf.view(pa.binary(leaf.type.byte_width)) if pa.types.is_floating(leaf.type) else leaf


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
    describe_shape = json.loads(leaf.logical_type.to_json())
    if describe_shape in [{"Type": "Int", "bitWidth": bits, "isSigned": True} for bits in (32, 64)]:
        describe_shape = {"Type": "None"}
    if describe_shape["Type"] not in ("Decimal", "Null"):
        describe_shape["physical"] = leaf.physical_type
    for remark in ("is_from_converted_type", "force_set_converted_type"):
        describe_shape.pop(remark, None)
    return {**describe_shape, "levels": (leaf.max_definition_level, leaf.max_repetition_level)}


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
