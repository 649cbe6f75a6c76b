"""The role that the readers give each column."""

import numpy as np
import pytest

from securelearn_guard.diff.view import View
from tests.formats.support import by_column, npz, parquet, read

RNG = np.random.default_rng(0)
LABELS = [0, 1] * 20


def test_each_column_of_a_table_has_a_role():
    columns = {
        "id": range(40),
        "size": RNG.random(40),
        "town": ["Ayr", "Bath"] * 20,
        "part": ["train", "test"] * 20,
        "v": RNG.random((40, 2)).tolist(),
        "label": LABELS,
    }
    table = read(parquet(columns), "data.parquet")
    assert table.reading.label_style is None
    assert table.reading.roles == {
        "id": "id",
        "size": "feature",
        "town": "feature",
        "part": "split",
        "v[0]": "embedding",
        "v[1]": "embedding",
    }
    view = View.of(table)
    assert not view(table.features).is_embedding
    assert view.only({"v[0]", "v[1]", "town"})(table.features).is_embedding


@pytest.mark.parametrize(("width", "role"), [(20, "feature"), (96, "embedding")])
def test_a_long_run_of_numbered_columns_is_an_embedding(width, role):
    table = read(by_column(**{f"dim_{position}": RNG.random(40) for position in range(width)}))
    assert set(table.reading.roles.values()) == {role}


@pytest.mark.parametrize(("shape", "role"), [((40, 30), "embedding"), ((40, 8, 8), "image")])
def test_an_array_is_an_embedding_or_an_image(shape, role):
    table = read(npz(X=RNG.random(shape), y=LABELS), "data.npz")
    assert table.reading.roles == {"X": role}
    assert View.of(table)(table.features).is_embedding == (role == "embedding")
