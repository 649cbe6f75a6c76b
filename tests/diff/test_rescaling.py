"""A change of units is no change to the rows, and hides none."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.changes import gist
from tests.support.data import flip, sample

OLD = replace(sample(400), features=(sample(400).features * 9 + 60).round())
UNITS = {
    "divided": lambda x: x / 255,
    "as float32": lambda x: x.astype(np.float32) / 255,
    "standardized and rounded": lambda x: ((x - x.mean(axis=0)) / x.std(axis=0)).round(3),
    "between 0 and 1": lambda x: (x - x.min(axis=0)) / np.ptp(x, axis=0),
    "logarithms": np.log1p,
    "one column": lambda x: x * [1000, 1, 1, 1, 1, 1],
}


@pytest.fixture(params=["csv", "npz"])
def review(guard, tmp_path, request):
    def run(data, convert, old=OLD):
        names = [f"{name}.{request.param}" for name in ("new", "old")]
        replace(data, features=convert(data.features)).save(tmp_path / names[0])
        old.save(tmp_path / names[1])
        return guard("check", names[0], "--reference", names[1], "--format", "json", "--emit", "never")

    return run


@pytest.mark.parametrize("convert", UNITS.values(), ids=UNITS)
def test_only_the_labels_that_changed_are_under_review(review, convert):
    assert gist(review(OLD, convert)) == ("pass", "review", 0)
    assert gist(review(flip(OLD, 0.03), convert)) == ("fail", "review", 12)


def test_columns_with_gaps_or_one_value(review):
    old = replace(OLD, features=np.c_[OLD.features, np.zeros(400), np.full(400, np.nan)])
    old.features[::7, 0] = np.nan
    assert gist(review(old, lambda x: x / 127.5 - 1, old)) == ("pass", "review", 0)


def test_values_that_keep_their_order_but_stray_are_not_taken_for_rescaled(review):
    outcome = review(OLD, lambda x: np.where(x > np.quantile(x, 0.98), x * 1000, x * 2))
    assert outcome.file["verdict"] == "fail"


def test_rescaling_together_with_new_rows_leaves_only_those(review):
    batch = replace(OLD, features=np.random.default_rng(0).normal(OLD.features, 3).round())
    assert gist(review(OLD + batch, UNITS["divided"]))[1:] == ("review", 400)
