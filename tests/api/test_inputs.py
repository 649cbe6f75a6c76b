"""Polars frames, Arrow tables and sparse matrices come back in their own types."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from securelearn_guard import GuardError, check, sanitize
from tests.support.data import flip, sample

CLEAN = sample(300)
NOISY = flip(CLEAN, 0.15)
FEATURES = {f"x{position}": column for position, column in enumerate(CLEAN.features.T)}


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


def arrow_table(labels, label_type):
    columns = FEATURES | {
        "x0": pa.array(FEATURES["x0"], pa.float32()),
        "soil": pa.array(["clay", "sand", None] * 100).dictionary_encode(),
        "note": pa.array(["a", "b"] * 150, pa.string_view()),
        "shape": [{"tall": True}] * 300,
        "vector": pa.array(CLEAN.features[:, :2].tolist(), pa.list_(pa.float32(), 2)),
        "label": pa.array(labels).cast(label_type),
    }
    table = pa.table(columns, metadata={"made by": "a test"})
    return pa.concat_tables([table[:100], table[100:]])


@pytest.mark.parametrize(
    "label_type", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]
)
def test_an_arrow_table_keeps_its_schema(label_type):
    given, true = (arrow_table(data.labels, label_type) for data in (NOISY, CLEAN))
    repaired = sanitize(given, reference=true)
    assert repaired.data.schema.equals(given.schema, check_metadata=True)
    assert repaired.data[:300].to_pylist() == true.to_pylist()
    assert repaired.data["label"].to_pylist() == CLEAN.labels[repaired.rows].tolist()
    assert sorted(repaired.report.flagged.index) == list(NOISY.flipped)


@pytest.mark.parametrize("kind", ["String", "Categorical", "Enum"])
def test_a_polars_frame_keeps_its_schema(pl, kind):
    dtype = pl.Enum(["cedar", "birch", "ash"]) if kind == "Enum" else getattr(pl, kind)
    given, true = (
        pl.from_arrow(arrow_table(data.labels, pa.string())).cast({"label": dtype}) for data in (NOISY, CLEAN)
    )
    before = given.to_dicts()
    repaired = sanitize(given, reference=true)
    assert (repaired.data.schema, given.to_dicts()) == (given.schema, before)
    assert repaired.data[:300].to_dicts() == true.to_dicts()
    assert repaired.counts["fort"] == len(repaired.data) - 300 > 0


def test_every_kind_of_frame_gives_the_same_findings(pl):
    columns = FEATURES | {"label": NOISY.labels}
    first, *others = (check(kind(columns)).flagged for kind in (pd.DataFrame, pl.DataFrame, pa.table))
    assert len(first) > 40
    for other in others:
        pd.testing.assert_frame_equal(other, first)


@pytest.mark.parametrize("features", [CLEAN.features, pa.table(FEATURES)], ids=["array", "table"])
@pytest.mark.parametrize("kind", ["text", "small", "categorical", "arrow", "chunked"])
def test_polars_and_arrow_labels_come_back_in_their_type(pl, features, kind):
    spell = {
        "text": lambda labels: pl.Series("kind", labels),
        "small": lambda labels: pl.Series(np.searchsorted(np.unique(labels), labels), dtype=pl.UInt8),
        "categorical": lambda labels: pl.Series(labels, dtype=pl.Categorical),
        "arrow": lambda labels: pa.array(labels).dictionary_encode(),
        "chunked": lambda labels: pa.chunked_array([labels[:9], labels[9:]]),
    }[kind]
    repaired = sanitize(features, spell(NOISY.labels), reference=(features, spell(CLEAN.labels)))
    expected = spell(CLEAN.labels[repaired.rows])
    assert type(repaired.y) is type(expected)
    assert pl.Series(repaired.y).dtype == pl.Series(expected).dtype
    assert pl.Series(repaired.y).to_list() == pl.Series(expected).to_list()


def test_polars_columns_that_arrow_lacks_are_carried_along(pl):
    extras = {"id": pl.Series(range(300), dtype=pl.Int128), "thing": pl.Series([object()] * 300)}
    given = pl.DataFrame(FEATURES | extras | {"label": NOISY.labels})
    repaired = sanitize(given)
    assert repaired.data.schema == given.schema
    assert repaired.data["id"].to_list() == repaired.rows.tolist()


def test_a_lazy_frame_is_told_to_collect(pl):
    with pytest.raises(GuardError, match="collect"):
        check(pl.LazyFrame(FEATURES))


def test_a_repair_shares_no_memory_with_its_input_and_its_manifest_names_no_file():
    repaired = sanitize(CLEAN.features, CLEAN.labels, fort=False)
    np.testing.assert_array_equal(repaired.data, CLEAN.features)
    assert not np.shares_memory(repaired.data, CLEAN.features)
    assert repaired.data.flags.writeable
    manifest = json.loads(repaired.manifest)
    assert (manifest["manifest_version"], manifest["input_sha256"], manifest["flagged"]) == (1, None, [])


def test_a_large_sparse_matrix_is_reviewed_and_repaired_without_being_made_dense():
    data, width = sample(200_000), 250  # 400 MB if it were dense
    matrix = sparse.hstack([sparse.csr_matrix(data.features), sparse.csr_matrix((len(data), width))], "csr")
    labels = data.labels.copy()
    labels[:50] = flip(data, 1).labels[:50]
    tracemalloc.start()
    try:
        repaired = sanitize(matrix, labels, reference=(matrix, data.labels))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(data) * width
    assert type(repaired.data) is sparse.csr_matrix
    assert (repaired.data != matrix).nnz == 0
    assert (repaired.y == data.labels).all()
