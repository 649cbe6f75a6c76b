import numpy as np
import pytest

from securelearn_guard.config.settings import ReadOptions
from securelearn_guard.errors import InputError
from tests.formats.support import by_column, contents, delimited, parquet, read, rewritten

VECTORS = np.random.default_rng(0).normal(size=(30, 24)).round(4)
LABELS = ["a", "b"] * 15
SPELLINGS = {
    "list": lambda vector: str(vector.tolist()),
    "tuple": lambda vector: str(tuple(vector.tolist())),
    "NumPy": str,
    "NumPy's repr": lambda vector: repr(vector.astype(np.float32)),
    "NumPy's scalars": lambda vector: f"[{', '.join(f'np.float64({x})' for x in vector)}]",
    "nested": lambda vector: str(vector.reshape(2, -1)),
    "PyTorch": lambda vector: f"tensor({vector.tolist()}, device='cuda:0')",
    "PostgreSQL": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    "bare": lambda vector: " ".join(map(str, vector)),
}


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_vectors_read_as_parquet_lists_do_and_are_written_back(spelling, delimiter):
    rows = zip(LABELS, map(SPELLINGS[spelling], VECTORS), strict=True)
    content = delimited([["label", "v"], *rows], delimiter=delimiter).encode()
    table = read(content)
    assert contents(table) == contents(read(parquet({"label": LABELS, "v": VECTORS.tolist()}), "a.parquet"))

    edited = np.where(np.arange(24) % 5, VECTORS[3], -1e-9)
    copy, restored = rewritten(table, numbers={3: edited}, copy_from=[1], copy_numbers=[VECTORS[1] / 3])
    expected = [*VECTORS[:3], edited, *VECTORS[4:], VECTORS[1] / 3]
    assert np.array_equal(read(copy).features.numbers, expected)
    assert restored == content


def test_an_edit_keeps_the_rest_of_the_cell():
    table = read('v,label\n"[ 1.   2.50\n  3. ]",a\n[4. 5. 6.],b\n')
    copy, _ = rewritten(table, numbers={0: [1, 2.5, np.nan], 1: [np.nan] * 3})
    assert copy == b'v,label\n"[ 1.   2.50\n  nan ]",a\n,b\n'


def test_cells_that_are_not_such_vectors_are_missing_and_can_be_restored():
    table = read(by_column(v=["", "[1, 2]", "private", *map(str, VECTORS[3:].tolist())]))
    assert np.isnan(table.features.numbers).all(axis=1).tolist() == [True] * 3 + [False] * 27
    assert table.reading.notes == (
        '"v" holds vectors of 24 numbers, but for 2 cells, read as missing (first on line 3)',
    )
    copy, _ = rewritten(table, numbers=dict(enumerate(VECTORS[:3])))
    assert np.array_equal(read(copy).features.numbers, VECTORS)


def test_bad_cells_do_not_turn_a_trusted_vector_into_text():
    trusted = read(by_column(v=["[1, 2]", "[3, 5]"]))
    assert contents(read(by_column(v=["[1, 2]", "x", "y"]), like=trusted))["v[1]"] == [2, None, None]


@pytest.mark.parametrize(
    "cells", [["[1, 2]", "[1, 2, 3]"], ["(1,200)", "(3,400)"], ["020 7946 0001", "020 7946 0002"]]
)
def test_other_cells_of_several_numbers_are_one_column(cells):
    assert list(read(by_column(v=cells * 5)).reading.columns) == ["v"]


def test_the_policy_can_keep_a_vector_whole():
    text = by_column(v=["[1, 2]", "[3, 5]"], x=[1, 5])
    assert read(text, ignore=("v",)).features.names == ("x",)
    assert read(text, read=ReadOptions(columns={"v": "category"})).features.names == ("x", "v")


@pytest.mark.parametrize("spelling", [str, repr])
def test_vectors_that_numpy_abridged_are_refused(spelling):
    with pytest.raises(InputError, match=r'vectors in "v" were saved with "\.\.\." .* line 2'):
        read(by_column(v=[spelling(np.arange(2000.0) + row) for row in range(4)]))
