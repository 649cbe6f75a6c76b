import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from securelearn_guard import check
from tests.rules.cases import ADDED, GROWN, TRUSTED, altered, bundled, flagged, flipped, join, members, table

REAL = {load.__name__: bundled(load) for load in (load_iris, load_wine, load_breast_cancer, load_digits)}
real_tables = pytest.mark.parametrize("rows", REAL.values(), ids=REAL)
both_questions = pytest.mark.parametrize("audit", [False, True], ids=["review", "audit"])


def first_half(rows):
    return rows[: len(rows) // 2]


@real_tables
@both_questions
def test_a_clean_table_passes(rows, audit):
    report = check(rows, reference=None if audit else first_half(rows))
    assert report.passed
    assert len(report.flagged) <= 0.03 * len(rows)


@real_tables
@both_questions
def test_random_flips_fail_and_are_counted(rows, audit):
    bad = rows.index[0 if audit else len(rows) // 2 :: 5]
    report = check(flipped(rows, bad), reference=None if audit else first_half(rows))
    assert not report.passed
    assert report.estimated_fdr == pytest.approx(0.2, abs=0.06)
    assert 2 * len(flagged(report) & set(bad)) / (len(report.flagged) + len(bad)) > 0.8


@pytest.mark.parametrize("gap", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 4])
@both_questions
def test_overlap_is_not_poison(gap, classes, audit):
    rows = table(1200, gap=gap, classes=classes)
    assert check(rows, reference=None if audit else first_half(rows)).passed


def test_labels_that_nothing_predicts_pass_and_say_so():
    rng = np.random.default_rng(0)
    report = check(rng.integers(0, 256, (1600, 16, 16, 3), np.uint8), rng.integers(0, 4, 1600))
    assert report.passed
    assert report.detectable_fdr == 1
    assert report.flagged.empty


@both_questions
def test_flips_from_one_class_to_another_fail(audit):
    bad = members(GROWN if audit else ADDED, "ash")[::3]
    report = check(altered(GROWN, bad, label="birch"), reference=None if audit else TRUSTED)
    assert not report.passed
    assert flagged(report) <= set(bad)
    # In an audit, a row whose neighbours were flipped too may go unseen.
    assert len(report.flagged) >= (0.9 if audit else 1) * len(bad)
    assert set(report.flagged.suggested_label.dropna()) == {"ash"}


def test_flips_in_one_slice_of_a_column_fail():
    bad = ADDED.query("label == 'ash'").nlargest(50, "x0").index
    report = check(altered(GROWN, bad, label="birch"), reference=TRUSTED)
    assert not report.passed
    assert flagged(report) == set(bad)


def test_flips_near_the_boundary_fail_in_a_review_of_clear_classes():
    rows = table(1200, classes=2, columns=1, gap=5)
    bad = (rows.x0[600:] - 2.5).abs().nsmallest(90).index
    assert not check(flipped(rows, bad), reference=first_half(rows)).passed


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_as_noisy_as_the_trusted_rows_passes(seed):
    rows = table(1200, seed=seed)
    noisy = flipped(rows, rows.index[::8])
    report = check(noisy, reference=first_half(noisy))
    assert report.passed
    assert report.details.estimate.baseline_fdr == pytest.approx(1 / 8, abs=0.03)


@pytest.mark.parametrize(("flips", "verdict"), [(1, "pass"), (5, "fail")])
@pytest.mark.parametrize("seed", range(3))
def test_a_commit_of_ten_rows_fails_only_on_enough_evidence(flips, verdict, seed):
    bad = range(600, 600 + flips)
    report = check(flipped(join(TRUSTED, table(10, seed=seed + 1)), bad), reference=TRUSTED)
    assert report.verdict == verdict
    assert flagged(report) == set(bad)


@pytest.mark.parametrize("seed", range(8))
def test_one_clear_flip_does_not_condemn_nine_unclear_rows(seed):
    rows = table(2010, classes=2, columns=1, gap=2, seed=seed)
    assert check(altered(rows, [2000], x0=-2.0, label="birch"), reference=rows[:2000]).passed


def test_a_batch_of_one_class_passes():
    rows = table(1200, gap=1)
    assert check(
        join(first_half(rows), rows[600:].query("label == 'ash'")), reference=first_half(rows)
    ).passed


@pytest.mark.parametrize("seed", range(4))
def test_noise_spread_over_many_classes_is_not_taken_for_leaks(seed):
    rows, rng = table(2000, classes=10, columns=12, seed=seed), np.random.default_rng(seed)
    rows.loc[::10, "label"] = rng.choice(rows.label.unique(), 200)
    report = check(rows, reference=rows[:1500])
    assert report.passed
    assert report.estimated_fdr < 0.05
