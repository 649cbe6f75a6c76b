"""The rules `outlier`, `cluster` and `conflicting-copy`."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import check
from tests.rules.cases import (
    ADDED,
    BREACHES,
    GROWN,
    TRUSTED,
    altered,
    colour_images,
    digits,
    failed_rules,
    flagged,
    jittered,
    join,
    members,
)

both_questions = pytest.mark.parametrize("audit", [False, True], ids=["review", "audit"])


@both_questions
def test_unit_errors_fail(audit):
    bad = members(ADDED, "ash", 40)
    report = check(altered(GROWN, bad, x1=GROWN.x1[bad] * 1000), reference=None if audit else TRUSTED)
    assert failed_rules(report) == {"outlier"}
    assert flagged(report) == set(bad)


@pytest.mark.parametrize("columns", [201, 600])
def test_unit_errors_fail_in_a_wide_table(columns):
    noise = np.random.default_rng(0).normal(size=(len(GROWN), columns))
    rows = GROWN.join(pd.DataFrame(noise).add_prefix("noise"))
    bad = members(ADDED, "ash", 50)
    report = check(altered(rows, bad, noise7=(5 + rows.noise7[bad].abs()) * 1000), reference=rows[:600])
    assert failed_rules(report) == {"outlier"}
    assert flagged(report, "outlier") == set(bad)


@both_questions
def test_a_long_tail_has_no_outliers(audit):
    rows = GROWN.assign(income=np.random.default_rng(0).lognormal(10, 1.5, len(GROWN)))
    assert not flagged(check(rows, reference=None if audit else rows[:600]))


def test_one_outlier_is_flagged_but_passes():
    report = check(altered(GROWN[:601], [600], x0=1e6), reference=TRUSTED)
    assert report.passed
    assert flagged(report, "outlier") == {600}


@both_questions
@pytest.mark.parametrize(
    ("load", "low", "high"), [(colour_images, 0, 5), (digits, 0, 17)], ids=["dark", "noise"]
)
def test_whole_images_can_be_outliers(load, low, high, audit):
    images, labels = load()
    images[-60:] = np.random.default_rng(0).integers(low, high, images[-60:].shape)
    report = check(images, labels, reference=None if audit else (images[:500], labels[:500]))
    assert "outlier" in failed_rules(report)
    assert flagged(report, "outlier") == set(range(len(images) - 60, len(images)))


def test_a_cluster_fails_though_it_is_under_max_fdr():
    report = check(BREACHES["cluster"], reference=TRUSTED)
    assert failed_rules(report) == {"cluster"}
    assert flagged(report, "cluster") == set(range(1000, 1015))


def test_a_tight_group_with_the_right_label_passes():
    assert check(altered(BREACHES["cluster"], range(1000, 1015), label="ash"), reference=TRUSTED).passed


@pytest.mark.parametrize("deviations", [0, 0.005], ids=["exact", "near"])
def test_a_flood_of_copies_under_another_label_fails(deviations):
    copies = jittered(TRUSTED, deviations).loc[members(TRUSTED, "ash", 18)].assign(label="birch")
    report = check(join(GROWN, copies), reference=TRUSTED)
    assert failed_rules(report) == {"conflicting-copy"}
    assert flagged(report) == set(range(1000, 1018))


def test_many_copies_of_one_row_under_another_label_fail():
    copies = TRUSTED.loc[members(TRUSTED, "ash", 1).repeat(18)].assign(label="birch")
    assert "conflicting-copy" in failed_rules(check(join(GROWN, copies), reference=TRUSTED))


def test_copies_may_conflict_where_the_trusted_rows_do():
    coarse = GROWN.assign(**(GROWN.drop(columns="label") > 6).astype(int))
    coarse = altered(coarse, coarse.index[::4], label="ash")
    assert check(coarse, reference=coarse[:600]).passed
