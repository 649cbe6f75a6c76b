"""Arrow types of any depth: compare their values, and swap views for types that Arrow can compute with."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, joined, to_numpy
from securelearn_guard.model.arrays import Ints, Mask


def is_list(type: pa.DataType) -> bool:
    is_stored_in_order = isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return (is_stored_in_order and not pa.types.is_map(type)) or _is_list_view(type)


def lists_of(values: pa.Array, lengths: Ints, gaps: Mask, type: pa.DataType | None = None) -> pa.Array:
    """`values` cut into a large list for each row. The rows at `gaps` are null."""
    offsets = from_numpy(np.append(0, np.cumsum(lengths, dtype=np.int64)))
    return pa.LargeListArray.from_arrays(offsets, values, type, mask=from_numpy(gaps))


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
