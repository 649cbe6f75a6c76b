"""Read, rewrite and restore Parquet files, with Hugging Face's class names and Spark's vectors."""

import base64
import inspect
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy, with_missing
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoRowsError, OtherTaskError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import Cells, to_dict_column
from securelearn_guard.formats.columns import RawTable, is_numeric, to_table, unique_names
from securelearn_guard.formats.labels import NO_LABEL, ONE_LABEL_A_ROW, label_column, sample_step
from securelearn_guard.formats.limits import kind_of
from securelearn_guard.formats.paths import Partitions
from securelearn_guard.formats.table import (
    DictColumn,
    EditPlan,
    Edits,
    Reading,
    Table,
    Undo,
    normalize_label,
    original_order,
    plan_edits,
    row_undo,
    unfaithful,
)
from securelearn_guard.formats.targets import lists_as_json
from securelearn_guard.phrases import listed, quoted

# From a file's bytes to an Arrow table, and back without changing a value or a type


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


# From an Arrow table to a `Table`, and edits back


def is_plain(type: pa.DataType) -> bool:
    """Whether a column of this type has one number, string or date in each cell."""
    if pa.types.is_dictionary(type):
        return is_plain(type.value_type)
    words = (pa.string(), pa.large_string(), pa.bool_(), pa.null())
    return type in words or is_numeric(type) or pa.types.is_temporal(type)


def plain_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A plain column, made safe to compute with."""
    if pa.types.is_floating(column.type):
        # NumPy warns of every sum with a signalling NaN.
        is_nan = pc.is_nan(column.cast(pa.float32()) if column.type == pa.float16() else column)
        if pc.any(is_nan).as_py():
            return joined(column).take(from_numpy(np.arange(len(column)), to_numpy(is_nan)))
    if pa.types.is_timestamp(column.type) and column.type.tz:
        try:
            column.drop_null().slice(0, 1).cast(pa.string())
        except pa.ArrowInvalid:  # a zone that this machine or this pyarrow does not know: spell it in UTC
            return column.cast(pa.timestamp(column.type.unit))
    return column


def elements(column: pa.ChunkedArray) -> list[Cells]:
    """A column for each position in vectors of one length, such as embeddings. Otherwise none."""
    if is_vector(column.type):
        matrix = to_matrix(joined(column))
        return [] if matrix is None else list(matrix.T)
    if not (is_list(column.type) and is_numeric(column.type.value_type)):
        return []
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(lengths) != 1:
        return []
    values, is_valid = plain_cells(joined(pc.list_flatten(column))), to_numpy(column.is_valid())
    starts = from_numpy((np.cumsum(is_valid) - 1) * lengths[0], ~is_valid)
    return [values.slice(position).take(starts) for position in range(lengths[0])]


def with_cells(column: pa.Array, rows: Ints, positions: Ints, values: pa.Array) -> pa.Array:
    """`column` with `values` in these rows and, if it holds lists, at these positions. Its type stays."""
    if not (is_list(column.type) or is_vector(column.type)):
        return _with_values(column, rows, values)
    is_valid = to_numpy(column.is_valid())
    held = is_valid[rows]
    if not held.any():
        return column
    rows, positions, values = rows[held], positions[held], values.filter(from_numpy(held))
    if is_vector(column.type):
        return _with_values(column, *edited(column, rows, positions, to_numpy(values, np.nan)))
    lengths = to_numpy(pc.list_value_length(column))
    flat = _with_values(column.flatten(), (np.cumsum(lengths) - lengths)[rows] + positions, values)
    return lists_of(flat, lengths, ~is_valid).cast(column.type)


def without_added_categories(column: pa.DictionaryArray, categories: pa.Array) -> pa.DictionaryArray:
    """`column` with its former `categories`, if no row needs another. An edit may have added some."""
    codes = pc.index_in(column.dictionary, categories).take(column.indices)
    if len(categories) == 0 or codes.null_count > column.null_count:
        return column
    codes = codes.cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=column.type.ordered)


def _with_values(column: pa.Array, rows: Ints, values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        values = _as(values, column.type.value_type)
        known = pc.unique(pa.concat_arrays([column.dictionary, values.drop_null()]))
        codes = _with_values(column.indices, rows, pc.index_in(values, known))
        return pa.DictionaryArray.from_arrays(codes, known, ordered=column.type.ordered)
    order = np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, _as(values, column.type)]).take(from_numpy(order))


def _as_lists(cells: pa.Array, type: pa.DataType) -> pa.Array:
    """The reverse of `lists_as_json`."""
    try:
        values = [json.loads(cell) for cell in cells.to_pylist()]
        return pa.array(values, type) if pa.types.is_struct(type) else pa.array(values).cast(type)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"a repaired label does not fit its column's type, {type}") from error


def _as(values: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_floating(values.type) and pa.types.is_integer(type):
        values = pc.round(values)
    try:
        return values.cast(type, safe=not pa.types.is_decimal(type))
    except pa.ArrowException as error:
        raise InputError(f"a repaired value does not fit its column's type, {type}") from error


_UNLABELLED = "-1"
_UNNAMED = " (no name)"


def class_names(schema: pa.Schema, column: str) -> tuple[str, ...]:
    """The name of each code, or none. A name that is empty or stands for two codes gets the code added."""
    try:
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        names = [str(name).strip() for name in feature["names"]] if feature["_type"] == "ClassLabel" else []
    except LookupError, TypeError, ValueError, RecursionError:
        return ()
    uses = Counter(map(normalize_label, names))
    return tuple(
        name if name and uses[normalize_label(name)] == 1 else f"{name} ({code})".strip()
        for code, name in enumerate(names)
    )


def named(codes: DictColumn, names: Sequence[str]) -> DictColumn:
    """Labels as their names. -1 is no label."""
    known = {_UNLABELLED: ""} | {str(code): name for code, name in enumerate(names)}
    spellings = from_strings([*(known.get(code, code + _UNNAMED) for code in codes.values.to_pylist()), ""])
    positions = np.where(codes.codes < 0, len(codes.values), codes.codes)
    return to_dict_column(pa.DictionaryArray.from_arrays(from_numpy(positions), spellings))


def coded(labels: Sequence[str | None], names: Sequence[str]) -> list[str | None]:
    """The codes that `named` reads as these labels."""
    known = {"": _UNLABELLED} | {normalize_label(name): str(code) for code, name in enumerate(names)}

    def code_of(label: str) -> str:
        if normalize_label(label) not in known and not label.endswith(_UNNAMED):
            raise InputError(f"the repaired label {quoted(label)} is not among the file's class names")
        return known.get(normalize_label(label), label.removesuffix(_UNNAMED))

    return [code_of(label or "") for label in labels]


_SPARSE = 0  # the `type` of a sparse row; that of a dense one is 1


def is_vector(type: pa.DataType) -> bool:
    """Whether this is the struct in which Spark ML stores a vector."""
    if not pa.types.is_struct(type) or [field.name for field in type] != [
        "type",
        "size",
        "indices",
        "values",
    ]:
        return False
    kind, size, indices, values = (field.type for field in type)
    if not (is_list(indices) and is_list(values) and pa.types.is_floating(values.value_type)):
        return False
    return all(map(pa.types.is_integer, (kind, size, indices.value_type)))


def to_matrix(vectors: pa.Array) -> Floats | None:
    """A row for each vector, with NaN for a null one. None unless they are well formed and of one size."""
    _, size, indices, values = vectors.flatten()
    is_valid, is_sparse = to_numpy(vectors.is_valid()), _are_sparse(vectors)
    lengths = to_numpy(pc.list_value_length(values))
    widths = np.unique(np.where(is_sparse, to_numpy(size), lengths)[is_valid])
    if len(widths) != 1 or widths[0] <= 0:
        return None
    width, indices = int(widths[0]), indices.filter(from_numpy(is_sparse))
    limits.COLUMNS.check(width, " in a vector")
    limits.UNPACKED_BYTES.check(8 * width * len(vectors), " as a dense matrix")
    positions = to_numpy(indices.flatten(), -1)
    are_paired = np.array_equal(to_numpy(pc.list_value_length(indices)), lengths[is_sparse])
    if not are_paired or ((positions < 0) | (positions >= width)).any():
        return None
    numbers = to_numpy(values.flatten().cast(pa.float64()), np.nan)
    numbers, of_sparse = np.where(np.isnan(numbers), np.nan, numbers), np.repeat(is_sparse, lengths)
    matrix = np.zeros((len(vectors), width))
    matrix[~is_valid] = np.nan
    matrix[is_valid & ~is_sparse] = numbers[~of_sparse].reshape(-1, width)
    matrix[np.repeat(np.flatnonzero(is_sparse), lengths[is_sparse]), positions] = numbers[of_sparse]
    return matrix


def edited(vectors: pa.Array, rows: Ints, positions: Ints, numbers: Floats) -> tuple[Ints, pa.Array]:
    """The rows that change, and their vectors with `numbers` at these positions. A sparse one stays so."""
    changed, local = np.unique(rows, return_inverse=True)
    old = vectors.take(from_numpy(changed))
    matrix, is_sparse = to_matrix(old), _are_sparse(old)
    assert matrix is not None
    matrix[local, positions] = numbers
    is_stored = (matrix != 0) | ~is_sparse[:, None]
    lengths = is_stored.sum(axis=1)
    kind, size, indices, values = old.flatten()
    new_indices = lists_of(from_numpy(np.nonzero(is_stored[is_sparse])[1]), lengths * is_sparse, ~is_sparse)
    new_values = lists_of(from_numpy(matrix[is_stored]), lengths, np.zeros(len(old), bool))
    parts = [kind, size, new_indices.cast(indices.type), new_values.cast(values.type)]
    return changed, pa.StructArray.from_arrays(parts, fields=list(vectors.type))


def _are_sparse(vectors: pa.Array) -> Mask:
    return to_numpy(vectors.flatten()[0], 1) == _SPARSE


Places = dict[str, tuple[int, int]]  # a column of the table -> the file's column, and a position in its lists


@explaining_errors("read")
def read(content: bytes, settings: Settings, like: Reading | None, partitions: Partitions = ()) -> Table:
    """Read a file as a table. See `Format` in io.py."""
    return read_arrow(load(content), settings, like, partitions)


def read_arrow(
    stored: pa.Table, settings: Settings, like: Reading | None, partitions: Partitions = ()
) -> Table:
    """An Arrow table, from a file or from memory, as a table to check."""
    if stored.num_rows == 0:
        raise NoRowsError("the file has no rows")
    own_columns, stored = stored.num_columns, _with_partitions(stored, partitions)
    from_folders = tuple(stored.column_names[own_columns:])
    names = unique_names(stored.column_names)
    label = label_column(names, settings.label, like, lambda: _sample(stored))
    label_field = pa.field(label, pa.null()) if label == NO_LABEL else stored.field(names.index(label))
    if not is_plain(label_type := label_field.type):
        if settings.task != "multilabel" or not (is_list(label_type) or pa.types.is_struct(label_type)):
            raise OtherTaskError(
                f"the label {quoted(label)} holds {label_type}; {ONE_LABEL_A_ROW}", "multilabel"
            )
        stored = stored.set_column(
            names.index(label), label_field.name, lists_as_json(stored[names.index(label)])
        )
    cells, places, unread = _flattened(stored, names, settings)
    unchecked = [name for name in unread if name not in settings.ignore]
    notes = (f"{listed(unchecked)} cannot be checked: only numbers, strings and lists of one length can",)
    settings = replace(settings, ignore=tuple(name for name in settings.ignore if name not in unread))
    raw = RawTable("parquet", cells, label, notes=notes if unchecked else ())
    table = replace(to_table(raw, settings, like), layout=places, from_folders=from_folders)
    classes = class_names(stored.schema, label_field.name)
    if like and (is_numeric(label_type) or label in from_folders):
        # A version that was saved without the names, as pandas does, still has the same codes.
        classes = classes or like.class_names
    if not classes or table.reading.label_style or not matches(table.labels.values, r"-?\d+").all():
        return table
    reading = replace(table.reading, class_names=classes)
    return replace(table, labels=named(table.labels, classes), reading=reading)


@explaining_errors("rewrite")
def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The file with the edits made, and the record that undoes them."""
    stored, plan = load_exact(table.content), plan_edits(table, edits)
    copy = stored.take(from_numpy(plan.sources))
    for column, edited in edited_columns(stored, table, plan):
        copy = copy.set_column(column, copy.field(column), edited)
    saved = save(stored.take(from_numpy(plan.touched)), table.content)
    undo = row_undo(len(table), plan.sources[: plan.kept], plan.touched)
    return save(copy, table.content), undo | {"parquet": base64.b64encode(saved).decode()}


def edited_columns(stored: pa.Table, table: Table, plan: EditPlan) -> Iterator[tuple[int, pa.Array]]:
    """The position of each column of `stored` in which a cell changes, and that column of the copy."""
    assert isinstance(table.layout, dict)
    for column, cells in _new_cells(table, plan, table.layout).items():
        rows, positions, values = zip(*cells, strict=True)
        taken = joined(stored.column(column).take(from_numpy(plan.sources)))
        if column == table.layout.get(table.reading.label, [None])[0] and not is_plain(taken.type):
            yield column, _with_values(taken, rows[0], _as_lists(values[0], taken.type))
            continue
        yield (
            column,
            with_cells(taken, np.concatenate(rows), np.concatenate(positions), pa.concat_arrays(values)),
        )


@explaining_errors("rewrite")
def restore(copy: bytes, undo: Undo) -> bytes:
    """The input of `rewrite`, value for value."""
    saved = base64.b64decode(undo["parquet"])
    original = load_exact(saved, copy).take(from_numpy(original_order(undo)))
    for position, (field, old) in enumerate(zip(original.schema, load_exact(saved).columns, strict=True)):
        if pa.types.is_dictionary(field.type):
            column = without_added_categories(joined(original.column(position)), joined(old).dictionary)
            original = original.set_column(position, field, column)
    return save(original, copy)


@explaining_errors("read")
def standalone(content: bytes, partitions: Partitions) -> bytes:
    """The file with its partitions as columns, in Arrow's own types. Good to edit and read, not to keep."""
    sink = pa.BufferOutputStream()
    pq.write_table(_with_partitions(load(content), partitions), sink)
    return sink.getvalue().to_pybytes()


def _with_partitions(stored: pa.Table, partitions: Partitions) -> pa.Table:
    """A column of the file's own comes before a folder of the same name."""
    for name, value in partitions:
        if name not in unique_names(stored.column_names):
            codes = from_numpy(np.zeros(len(stored), np.int32))
            cells = pa.DictionaryArray.from_arrays(codes, from_strings([value or ""]))
            stored = stored.append_column(name, cells)
    return stored


def _flattened(
    stored: pa.Table, names: Sequence[str], settings: Settings
) -> tuple[dict[str, Cells], Places, list[str]]:
    """The plain columns, where each came from, and the names of the columns that have no plain cells."""
    cells, places, unread = {}, {}, []
    for column, (name, values) in enumerate(zip(names, stored.columns, strict=True)):
        if is_plain(values.type):
            cells[name], places[name] = plain_cells(values), (column, 0)
        elif name not in settings.ignore and (parts := elements(values)):
            for position, part in enumerate(parts):
                part_name = f"{name}[{position:0{len(str(len(parts) - 1))}}]"
                cells[part_name], places[part_name] = part, (column, position)
        else:
            unread.append(name)
    limits.COLUMNS.check(len(cells))
    return cells, places, unread


def _sample(stored: pa.Table) -> list[tuple[str, ...]]:
    rows = stored.take(from_numpy(np.arange(0, stored.num_rows, sample_step(*stored.shape))))
    columns = [
        plain_cells(column).cast(pa.string()).to_pylist() if is_plain(column.type) else [""] * len(column)
        for column in rows
    ]
    return list(zip(*columns, strict=True))


def _new_cells(table: Table, plan: EditPlan, places: Places) -> dict[int, list[tuple[Ints, Ints, pa.Array]]]:
    """For each of the file's columns that changes: runs of rows, positions in their lists, and values."""
    cells = defaultdict(list)
    for name, rows, values in _changed_columns(table, plan):
        if name in table.from_folders:
            continue
        column, position = places[name]
        cells[column].append((rows, np.full(len(rows), position), values))
    return cells


def _changed_columns(table: Table, plan: EditPlan) -> Iterator[tuple[str, Ints, pa.Array]]:
    for name, cells in plan.strings.items():
        values = list(cells.values())
        if name == table.reading.label and table.reading.class_names and name not in table.from_folders:
            values = coded(values, table.reading.class_names)
        missing = np.array([value is None for value in values])
        yield (
            name,
            np.array(list(cells)),
            with_missing(from_strings(value or "" for value in values), missing),
        )
    for column, rows, numbers in plan.number_cells():
        yield table.features.number_names[column], rows, from_numpy(numbers, np.isnan(numbers))
