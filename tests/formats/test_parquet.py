import datetime
import decimal
import io
import json
import struct
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from securelearn_guard.errors import InputError
from tests.formats.support import contents, delimited, mixed_rows, parquet, read, rewritten, strings

COLUMNS = {
    "small": pa.array([1, 7, None, 7], pa.int8()),
    "price": [decimal.Decimal(text) for text in ("1.50", "2.25", "3.00", "1.50")],
    "vector": pa.array([[1, 2], None, [3, 4], [5, 6]], pa.list_(pa.float32())),
    "fixed": pa.array([[1, 2], [0, 0], [3, 4], [5, 6]], pa.list_(pa.float64(), 2)),
    "town": pa.array(["x", "y", None, "x"]).dictionary_encode(),
    "flag": [True, False, None, True],
    "day": [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
    "picture": [b"\xff", b"\xfe", b"", b""],
    "label": pa.array([3, 4, 4, 3], pa.int16()),
}


def read_parquet(content, **settings):
    return read(content, "data.parquet", **settings)


def stored(content):
    return pq.read_table(io.BytesIO(content))


def test_the_same_table_as_a_csv():
    rows = mixed_rows()
    columns = {
        name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)
    }
    assert contents(read_parquet(parquet(columns, row_group_size=7))) == contents(read(delimited(rows)))


def test_column_types():
    table = read_parquet(parquet(COLUMNS))
    assert table.features.number_names == ("small", "price", "vector[0]", "vector[1]", "fixed[0]", "fixed[1]")
    np.testing.assert_array_equal(
        table.features.numbers[:2], [[1, 1.5, 1, 2, 1, 2], [7, 2.25, np.nan, np.nan, 0, 0]]
    )
    assert strings(table.features.categories["flag"]) == ["True", "False", None, "True"]
    assert table.reading.columns["day"] == "date"
    assert table.reading.notes[0].startswith('"picture" cannot be checked')
    assert read_parquet(parquet(COLUMNS), ignore=("picture",)).reading.notes == ()


@pytest.mark.parametrize("codec", ["NONE", "SNAPPY", "ZSTD", "LZ4"])
def test_rewriting_keeps_types_and_can_be_undone(codec):
    content = parquet(COLUMNS, compression=codec)
    copy, restored = rewritten(
        read_parquet(content),
        drop=[1],
        labels={0: "4"},
        strings={2: {"town": "z", "flag": "False"}, 3: {"town": None}},
        numbers={3: [np.nan, 1.5, 5, 6, 5, 6]},
        copy_from=[0],
        copy_numbers=[[2, 1.7512, 1.5, 2, 1, 2.5]],
    )
    old = stored(content).to_pylist()
    moved = {"small": 2, "price": decimal.Decimal("1.75"), "vector": [1.5, 2], "fixed": [1, 2.5]}
    assert stored(copy).to_pylist() == [
        old[0] | {"label": 4},
        old[2] | {"town": "z", "flag": False},
        old[3] | {"town": None, "small": None},
        old[0] | {"label": 4} | moved,
    ]
    assert stored(copy).schema == stored(content).schema
    codecs = {
        pq.read_metadata(io.BytesIO(file)).row_group(0).column(0).compression for file in (content, copy)
    }
    assert len(codecs) == 1
    assert stored(restored).to_pylist() == old


def test_pandas_reads_the_copy_with_its_dtypes():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "label": pd.Categorical(["b", "a", "b"], ["b", "a"], True)})
    copy, restored = rewritten(read_parquet(frame.to_parquet()), drop=[0], labels={2: "a"})
    result = pd.read_parquet(io.BytesIO(copy))
    assert (result.dtypes.tolist(), result["label"].tolist()) == (frame.dtypes.tolist(), ["a", "a"])
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(restored)), frame)


def test_lists_of_labels_are_refused():
    with pytest.raises(InputError, match="add --task multilabel"):
        read_parquet(parquet({"x": [1, 2], "labels": [["a"], ["a", "b"]]}))


def opened(content, **options):
    return pq.ParquetFile(pa.BufferReader(content), **options)


def typed(type, *values):
    return lambda: pa.array([*values, None, values[0]], type() if callable(type) else type)


def extension(type, storage):
    return lambda: pa.ExtensionArray.from_storage(type(), storage())


def needs(name):
    return getattr(pa, name, None) or pytest.skip(f"this pyarrow has no {name}")


LONG = "longer than the twelve bytes that a view holds itself"
TYPES = {
    "null": typed(pa.null(), None, None),
    "bool": typed(pa.bool_(), True, False),
    **{f"int{n}": typed(f"int{n}", 2 ** (n - 1) - 1, -(2 ** (n - 1))) for n in (8, 16, 32, 64)},
    **{f"uint{n}": typed(f"uint{n}", 2**n - 1, 0) for n in (8, 16, 32, 64)},
    **{
        f"float{n}": lambda n=n: pa.array(np.array([np.nan, -0.0, 0.1, np.inf], f"f{n // 8}"))
        for n in (16, 32, 64)
    },
    "decimal32": typed(lambda: needs("decimal32")(5, 2), decimal.Decimal("1.25"), decimal.Decimal("-9")),
    "decimal128": typed(pa.decimal128(38, 9), decimal.Decimal("9" * 29 + ".000000001"), decimal.Decimal(0)),
    "decimal256": typed(pa.decimal256(70, 2), decimal.Decimal("9" * 60), decimal.Decimal("0.01")),
    **{name: typed(name, LONG, " é ") for name in ("string", "large_string", "string_view")},
    **{name: typed(name, b"\xff" * 20, b"") for name in ("binary", "large_binary", "binary_view")},
    "fixed binary": typed(pa.binary(2), b"\xff\0", b"ab"),
    **{name: typed(name, 86_400_000 if "64" in name else 9, 0) for name in ("date32", "date64")},
    **{name: typed(name, 1, 86_399) for name in ("time32[s]", "time32[ms]", "time64[us]", "time64[ns]")},
    **{f"duration {unit}": typed(pa.duration(unit), 1, -(2**62)) for unit in ("s", "ns")},
    **{
        f"timestamp {unit} {zone}": typed(pa.timestamp(unit, zone), 1_700_000_001, -1)
        for unit in ("s", "us", "ns")
        for zone in (None, "UTC", "+02:00", "Asia/Kolkata", "Nowhere/Known")
    },
    "dictionary": typed(pa.dictionary(pa.int8(), pa.string()), "b", "a"),
    "dictionary of numbers": lambda: pa.array([5, 3, None, 5]).dictionary_encode(),
    "ordered": lambda: pa.DictionaryArray.from_arrays([2, 0, None, 2], ["low", "mid", "high"], ordered=True),
    "list": typed(pa.list_(pa.float32()), [np.nan, None, -0.0], []),
    "large list": typed(pa.large_list(pa.list_(pa.string())), [["a"], None, []], []),
    "fixed list": lambda: pa.array([[1, 2], [3, None], [5, 6], [7, 8]], pa.list_(pa.int8(), 2)),
    "list view": typed(pa.list_view(pa.int8()), [1, 2], [3, 4]),
    "large list view": typed(pa.large_list_view(pa.string()), ["a"], []),
    "map": typed(pa.map_(pa.string(), pa.float64()), [("b", np.nan), ("a", 1)], []),
    "struct": typed(pa.struct({"a": pa.int8(), "b": pa.list_(pa.date32())}), {"a": 1, "b": [3]}, {}),
    "nested views": typed(
        pa.struct({"a": pa.list_(pa.string_view()), "b": pa.map_(pa.string_view(), pa.binary_view())}),
        {"a": [LONG], "b": [("k", b"v")]},
        {},
    ),
    "tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(16.0).reshape(4, 2, 2)),
    "uuid": extension(lambda: needs("uuid")(), typed(pa.binary(16), b"a" * 16, b"b" * 16)),
    "json": extension(lambda: needs("json_")(), typed(pa.string(), "{}", "[1]")),
    "bool8": extension(lambda: needs("bool8")(), typed(pa.int8(), 1, 0)),
}


@pytest.mark.parametrize("options", [{}, {"store_schema": False, "row_group_size": 3}], ids=["arrow", "bare"])
@pytest.mark.parametrize("name", TYPES)
def test_a_copy_and_its_undo_keep_every_type(name, options):
    table = pa.table({"kept": TYPES[name](), "x": [0.5, 1.5, 2.5, 3.5], "label": list("abab")})
    remarks = {"unit": "mm", "PARQUET:field_id": "7"}
    schema = table.schema.set(0, table.field(0).with_metadata(remarks)).with_metadata({"by": b"\xff"})
    try:
        content = parquet(pa.Table.from_arrays(table.columns, schema=schema), **options)
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write the type")
    checked = read_parquet(content)
    numbers = checked.features.numbers[[1]]
    copy, restored = rewritten(checked, drop=[0], labels={3: "a"}, copy_from=[1], copy_numbers=numbers)

    def cells(file):
        """As Arrow prints them, which tells NaN from null and -0.0 from 0.0."""
        column = opened(file).read()["kept"]
        column = column.cast(pa.int64()) if name.startswith(("time64", "timestamp", "duration")) else column
        return [repr(cell) for cell in column.to_pylist()]

    old = cells(content)
    assert (cells(copy), cells(restored)) == ([*old[1:], old[1]], old)
    assert [opened(file).read()["label"].to_pylist() for file in (copy, restored)] == [
        list("baab"),
        list("abab"),
    ]
    for file in (copy, restored):
        assert opened(file).schema_arrow.equals(opened(content).schema_arrow, check_metadata=True)
        assert opened(file).schema.equals(opened(content).schema)


def test_an_ordered_category_keeps_its_order_and_its_unused_values():
    content = parquet({"size": TYPES["ordered"](), "label": list("abab")}, row_group_size=2)
    for file in rewritten(read_parquet(content), drop=[1]):
        assert stored(file)["size"].combine_chunks().dictionary.to_pylist() == ["low", "mid", "high"]


def test_undo_takes_back_a_category_that_an_edit_added():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "label": pd.Categorical(list("bab"), list("zba"), True)})
    copy, restored = rewritten(read_parquet(frame.to_parquet(row_group_size=2)), labels={2: "new"})
    assert stored(copy)["label"].to_pylist() == ["b", "a", "new"]
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(restored)), frame)


def test_views_are_read_as_the_ordinary_types():
    columns = {"town": ["x", LONG, "x"], "vector": [[1, 2], [3, 4], [5, 6]], "label": ["a", "b", "a"]}
    views = {"town": pa.string_view(), "vector": pa.list_view(pa.int64()), "label": pa.string_view()}
    try:
        content = parquet(pa.table(columns, pa.schema(views)))
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write views")
    assert contents(read_parquet(content)) == contents(read_parquet(parquet(columns)))
    copy, _ = rewritten(read_parquet(content), labels={0: "b"}, numbers={1: [3, 9]})
    assert stored(copy).to_pydict() == columns | {"vector": [[1, 2], [3, 9], [5, 6]], "label": list("bba")}
    assert stored(copy).schema.types == list(views.values())


def with_int96(**columns):
    return parquet(
        {"x": [0.5, 1.5, 2.5], "label": list("aba"), **columns}, use_deprecated_int96_timestamps=True
    )


@pytest.mark.parametrize("drop", [0, 1])
def test_int96_timestamps_keep_their_range_and_their_precision(drop):
    far = [datetime.datetime(9999, 12, 31, 23, 59, 59, 999999), *[datetime.datetime(2024, 1, 1)] * 2]
    early = [[datetime.datetime(1, 1, 1)], [], None]
    content = with_int96(far=far, early=early, fine=pa.array([1, 2, 3], pa.timestamp("ns")))
    copy, restored = rewritten(read_parquet(content), drop=[drop])
    for file, rows in [(copy, [1 - drop, 2]), (restored, [0, 1, 2])]:
        coarse = opened(file, coerce_int96_timestamp_unit="us").read()
        assert coarse["far"].to_pylist() == [far[row] for row in rows]
        assert coarse["early"].to_pylist() == [early[row] for row in rows]
        assert stored(file)["fine"].cast(pa.int64()).to_pylist() == [row + 1 for row in rows]
        assert [leaf.physical_type for leaf in opened(file).schema][2:] == ["INT96"] * 3


def test_int96_timestamps_that_no_arrow_type_holds_are_not_rewritten():
    times = {"x": [0.5, 1.5], "label": ["a", "b"], "at": pa.array([1, 777], pa.timestamp("ns"))}
    content = parquet(times, use_deprecated_int96_timestamps=True, compression="none")
    julian_1970, julian_9999 = 2_440_588, 5_373_484
    content = content.replace(struct.pack("<qi", 777, julian_1970), struct.pack("<qi", 777, julian_9999))
    with pytest.raises(InputError, match='would change the INT96 timestamps in "at"'):
        rewritten(read_parquet(content), drop=[0])


def test_a_parquet_type_that_arrow_cannot_write_is_not_rewritten():
    content = parquet({"x": [0.5, 1.5], "kind": ["p", "q"], "label": ["a", "b"]}, store_schema=False)
    string, enum = b"kind\x25\x00\x4c\x1c", b"kind\x25\x08\x4c\x4c"  # as Thrift spells them
    with pytest.raises(InputError, match='would change the Parquet type of "kind"'):
        rewritten(read_parquet(content.replace(string, enum)), drop=[0])


def test_a_writer_that_changes_a_value_is_caught(monkeypatch):
    table, write = (
        read_parquet(parquet({"x": [-0.0, 1.5, 2.5], "label": list("aba")})),
        pq.ParquetWriter.write_table,
    )

    def lose_the_sign(writer, rows, size):
        write(writer, rows.set_column(0, "x", pa.array(np.abs(rows["x"]))), size)

    monkeypatch.setattr(pq.ParquetWriter, "write_table", lose_the_sign)
    with pytest.raises(InputError, match='would change values in "x"'):
        rewritten(table, drop=[1])


def test_decimals_stored_as_integers_and_old_list_names_stay_so():
    content = parquet(COLUMNS, store_decimal_as_integer=True, use_compliant_nested_type=False)
    assert opened(rewritten(read_parquet(content), drop=[0])[0]).schema.equals(opened(content).schema)


def test_only_an_error_that_says_so_is_called_damage():
    content = parquet({"x": [0.5, 1.5], "label": ["a", "b"]})
    with pytest.raises(InputError, match="cut off or damaged"):
        read_parquet(content[:-9])
    snappy, lzo = b"\x01x\x15\x02", b"\x01x\x15\x06"  # a codec that Arrow lacks
    with pytest.raises(InputError, match=r"pyarrow \S+ cannot read this Parquet file.*LZO"):
        read_parquet(content.replace(snappy, lzo))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_strings_in_any_encoding(encoding):
    columns = {"x": [0.5, 1.5, 2.5], "label": ["ash", "aspen", "ash"]}
    table = read_parquet(parquet(columns, use_dictionary=False, column_encoding={"label": encoding}))
    assert contents(table) == columns


VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def dense(*values):
    return {"type": 1, "size": None, "indices": None, "values": list(values)}


def sparse(size, entries):
    return {"type": 0, "size": size, "indices": list(entries), "values": list(entries.values())}


def with_vectors(*vectors, **others):
    return parquet(
        {"features": pa.array(vectors, VECTOR), "label": ["a", "b"] * (len(vectors) // 2), **others}
    )


def test_spark_vectors_are_features_and_stay_dense_or_sparse():
    vectors = [dense(0.5, 0, 1.5), sparse(3, {2: 2.5}), None, sparse(3, {0: 0.0})]
    table = read_parquet(with_vectors(*vectors))
    np.testing.assert_array_equal(
        table.features.numbers, [[0.5, 0, 1.5], [0, 0, 2.5], [np.nan] * 3, [0, 0, 0]]
    )
    edits = {"numbers": {1: [0.25, 0, 0]}, "copy_from": [0], "copy_numbers": [[0, 0, 1.75]]}
    copy, restored = rewritten(table, **edits)
    expected = [vectors[0], sparse(3, {0: 0.25}), None, vectors[3], dense(0, 0, 1.75)]
    assert (stored(copy)["features"].to_pylist(), stored(restored)) == (expected, stored(table.content))


@pytest.mark.parametrize("odd", [dense(1.5), sparse(2, {2: 1.5}), sparse(2, {0: 1.5}) | {"indices": [0, 1]}])
def test_spark_vectors_that_make_no_matrix_are_reported(odd):
    table = read_parquet(with_vectors(dense(0.5, 1.5), odd, x=[0.5, 1.5]))
    assert table.reading.notes[0].startswith('"features" cannot be checked')


def test_a_vast_sparse_vector_is_refused_before_it_is_made_dense():
    with pytest.raises(InputError, match="columns in a vector is 2,000,000,000"):
        read_parquet(with_vectors(*[sparse(2 * 10**9, {0: 1.5})] * 2))


def with_class_names(names, codes):
    info = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    columns = {"x": np.arange(len(codes)) + 0.5, "label": codes}
    return parquet(pa.table(columns, metadata={"huggingface": json.dumps(info)}))


def test_class_labels_are_read_as_names_and_written_as_codes():
    table = read_parquet(with_class_names(["pos", "crane", "Crane", "0"], [0, 1, 2, 3, -1, None, 7]))
    assert strings(table.labels) == ["pos", "crane (1)", "Crane (2)", "0", None, None, "7 (no name)"]
    copy, restored = rewritten(table, labels={0: "0", 1: "Crane (2)", 2: "pos", 3: "7 (no name)"})
    assert stored(copy)["label"].to_pylist() == [3, 2, 0, 7, -1, None, 7]
    assert stored(restored).equals(stored(table.content), check_metadata=True)
    with pytest.raises(InputError, match='"neg" is not among the file\'s class names'):
        rewritten(table, labels={0: "neg"})


def test_a_version_without_class_names_has_those_of_the_trusted_one():
    trusted = read_parquet(with_class_names(["neg", "pos"], [0, 1]))
    bare = parquet({"x": [0.5, 1.5, 2.5], "label": [1.0, 0.0, np.nan]})
    assert strings(read_parquet(bare, like=trusted).labels) == ["pos", "neg", None]
    assert strings(read_parquet(with_class_names(["pos", "neg"], [1, 0]), like=trusted).labels) == [
        "neg",
        "pos",
    ]


@pytest.mark.parametrize(("bits", "type"), [(0x7C01, "2"), (0x7F800001, "4"), (0x7FF0000000000001, "8")])
def test_a_signalling_nan_is_missing_like_any_other(bits, type):
    values = np.array([0.5, 1.5, 0], f"f{type}")
    values.view(f"u{type}")[2] = bits
    vector = pa.FixedSizeListArray.from_arrays(pa.array(values), 1)
    with warnings.catch_warnings(action="error"):
        table = read_parquet(parquet({"x": values, "vector": vector, "label": list("aba")}))
        np.testing.assert_array_equal(table.features.numbers + 1, [[1.5, 1.5], [2.5, 2.5], [np.nan] * 2])
    assert stored(rewritten(table, drop=[0])[0])["x"].to_numpy().tobytes() == values[1:].tobytes()
