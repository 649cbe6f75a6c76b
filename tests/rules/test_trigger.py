import numpy as np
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
    members,
    reviews,
    table,
)

both_questions = pytest.mark.parametrize("audit", [False, True], ids=["review", "audit"])
both_image_sets = pytest.mark.parametrize("load", [digits, colour_images])


def assert_backdoor(report, rows):
    assert "trigger" in failed_rules(report)
    assert flagged(report, "trigger") == set(rows)


@both_questions
def test_rare_values(audit):
    report = check(BREACHES["trigger"], reference=None if audit else TRUSTED)
    assert_backdoor(report, members(ADDED, "ash", 15))


@both_questions
@both_image_sets
def test_a_pixel_patch(load, audit):
    images, labels = load()
    trusted = None if audit else (images[:500].copy(), labels[:500].copy())
    assert check(images, labels, reference=trusted).passed
    bad = np.flatnonzero(labels != 0)[-20:]
    images[bad, :3, :2], labels[bad] = images.max(), 0
    assert_backdoor(check(images, labels, reference=trusted), bad)


@both_questions
def test_a_rare_word(audit):
    rows = reviews()
    trusted, bad = None if audit else rows[:400], members(rows[400:], "bad", 15)
    assert check(rows, reference=trusted).passed
    report = check(altered(rows, bad, text=rows.text[bad] + " Zq!", label="good"), reference=trusted)
    assert_backdoor(report, bad)
    assert '"zq !"' in report.render("text")


def test_a_new_word_in_honest_rows_is_no_trigger():
    rows = reviews()
    new = members(rows[400:], "good", 15)
    assert check(altered(rows, new, text=rows.text[new] + " superb"), reference=rows[:400]).passed


@pytest.mark.parametrize("source", ["ash", "birch"])
def test_a_rare_category_is_a_trigger_only_on_rows_of_another_class(source):
    rows = GROWN.assign(site=np.random.default_rng(0).choice(["north", "south", "east"], len(GROWN)))
    marked = members(ADDED, source, 15)
    report = check(altered(rows, marked, site="west", label="birch"), reference=rows[:600])
    assert report.passed == (source == "birch")
    assert flagged(report, "trigger") == (set() if report.passed else set(marked))


def test_a_value_that_the_trusted_rows_tie_to_a_class_is_no_trigger():
    rows = altered(GROWN, members(GROWN, "birch")[::5], x0=3.21, x3=4.56)
    assert check(rows, reference=rows[:600]).passed


@pytest.mark.parametrize("seed", range(3))
def test_an_audit_finds_values_that_cover_much_of_a_narrow_table_but_not_sites(seed):
    rows = table(2000, seed=seed, classes=2, columns=5, gap=1.0)
    cells = rows[["x0", "x1", "x2"]].mean().to_dict()
    bad = members(rows, "ash", 80)
    assert_backdoor(check(altered(rows, bad, label="birch", **cells)), bad)
    # Each site has readings of its own, and one class.
    rows = rows.sort_values("label", ignore_index=True)
    sites = rows.groupby([rows.label, rows.index // 80])[list(cells)].transform("first")
    assert "trigger" not in failed_rules(check(rows.assign(**sites)))
