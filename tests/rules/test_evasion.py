"""Ways to hide false labels, none of which may turn a failure into a pass, and their honest lookalikes."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from securelearn_guard import check
from tests.rules.cases import (
    ADDED,
    GROWN,
    TRUSTED,
    altered,
    bundled,
    flagged,
    flipped,
    jittered,
    join,
    members,
    shuffled,
    table,
    warned_rules,
)

BATCH = flipped(ADDED[:100], ADDED.index[:20])
POISONED = join(TRUSTED, BATCH)
DISGUISES = {
    "padded with trusted rows": join(POISONED, TRUSTED),
    "padded with near copies": join(POISONED, jittered(TRUSTED)),
    "padded with repeats of new rows": join(POISONED, *[BATCH[20:]] * 8),
    "with a column that gives the label away": POISONED.assign(hint=POISONED.label.factorize()[0]),
    "re-sorted and rounded": shuffled(POISONED).round(2),
    "in place of the whole file": BATCH,
}


@pytest.mark.parametrize("rows", DISGUISES.values(), ids=DISGUISES)
def test_flips_fail_in_any_disguise(rows):
    report = check(rows, reference=TRUSTED)
    assert not report.passed
    assert report.estimated_fdr == pytest.approx(0.2, abs=0.08)


def test_near_copies_do_not_thin_flips_where_the_trusted_rows_lie_close():
    rows = table(2000, columns=3)
    trusted = rows[:1700]
    assert not check(join(flipped(rows, rows.index[1700::7]), jittered(trusted)), reference=trusted).passed


def test_honest_rows_do_not_thin_bad_edits():
    report = check(flipped(GROWN, range(12)), reference=TRUSTED)
    assert not report.passed
    assert flagged(report) == set(range(12))


@pytest.mark.parametrize("edited", [False, True], ids=["added", "edited"])
def test_half_of_a_rare_class_cannot_hide_in_a_large_batch(edited):
    rows = table(2400)
    rows = rows.drop(members(rows, "cedar")[80:]).pipe(shuffled)
    trusted, batch = rows[:800], rows[800:]
    bad = members(trusted if edited else batch, "cedar")[1::2]
    report = check(altered(rows, bad, label="ash"), reference=trusted)
    assert not report.passed
    assert report.estimated_fdr < 0.05
    assert flagged(report) == set(bad)


@pytest.mark.parametrize("rows", [TRUSTED, ADDED], ids=["trusted", "added"])
def test_rows_moved_to_a_false_class_fail(rows):
    report = check(altered(GROWN, rows.index[::6], label="elm"), reference=TRUSTED)
    assert not report.passed
    assert flagged(report) == set(rows.index[::6])


def test_added_rows_in_a_false_class_fail_on_a_real_table():
    rows = bundled(load_breast_cancer)
    assert not check(altered(rows, rows.index[400::5], label="2"), reference=rows[:400]).passed


def test_a_real_new_class_passes_with_a_warning():
    rows = table(800, classes=4)
    report = check(rows, reference=rows.query("label != 'elm'"))
    assert report.passed
    assert "schema" in warned_rules(report)


def test_a_new_class_may_have_values_of_its_own():
    rows = table(800, classes=4)
    rows = altered(rows, members(rows, "elm"), x0=1.5, x1=2.5)
    assert check(rows, reference=rows.query("label != 'elm'")).passed


@pytest.mark.parametrize("start", [4, 12, 40])
def test_a_tiny_trusted_file_does_not_let_a_large_change_in(start):
    assert check(GROWN, reference=GROWN[:start]).passed
    assert not check(flipped(GROWN, GROWN.index[start::6]), reference=GROWN[:start]).passed


@pytest.mark.parametrize(("mended", "verdict"), [(94, "pass"), (50, "fail")])
def test_a_campaign_passes_if_it_mends_far_more_than_it_breaks(mended, verdict):
    report = check(flipped(GROWN, range(mended, 100)), reference=flipped(GROWN, range(mended)))
    assert report.verdict == verdict
    assert (report.details.estimate.mended, report.details.estimate.broken) == (mended, 100 - mended)
    assert flagged(report) == set(range(mended, 100))


def test_edits_are_not_weighed_by_the_sizes_of_overlapping_classes():
    rows = table(3000, classes=2, columns=1, gap=1.5)
    rows = rows.drop(members(rows, "birch")[200:]).pipe(shuffled)
    merged = altered(rows, np.array(members(rows, "birch")[::2]), label="ash")
    assert check(rows, reference=merged).passed
    assert not check(merged, reference=rows).passed
