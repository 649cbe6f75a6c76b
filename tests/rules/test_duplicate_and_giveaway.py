"""Repeated rows, and columns that restate the label: both only warn."""

import numpy as np
import pytest

from securelearn_guard import check, sanitize
from tests.rules.cases import ADDED, GROWN, TRUSTED, failed_rules, flipped, join, table, warned_rules
from tests.rules.test_leakage import coarse

RESTATEMENTS = {
    "name": lambda labels: labels.str.upper(),
    "number": lambda labels: labels.map({"ash": 0, "birch": 1, "cedar": 2}),
    "finer classes": lambda labels: labels + (labels.index % 3).astype(str),
}


def said(report, rule):
    return [it.message for it in report.details.warnings if it.rule == rule]


def test_a_batch_that_is_appended_twice_warns_and_is_dropped_only_if_forbidden():
    twice = join(GROWN, ADDED[:50])
    report = check(twice, reference=TRUSTED)
    assert (report.passed, said(report, "duplicate")) == (True, ["50 rows repeat another row"])
    assert len(sanitize(twice, reference=TRUSTED, fort=False).data) == len(twice)
    strict = {"policy": {"rules": {"duplicate": "fail"}}}
    assert sanitize(twice, reference=TRUSTED, fort=False, settings=strict).data.equals(GROWN)


def test_old_duplicates_are_not_mentioned_again():
    before = join(TRUSTED, TRUSTED[:50])
    assert not warned_rules(check(join(before, ADDED), reference=before))


def test_rows_that_repeat_by_chance_are_no_duplicates():
    assert not said(check(coarse(800, 0)), "duplicate")


def test_two_annotators_may_label_one_item():
    votes = join(TRUSTED.assign(by="a"), TRUSTED.assign(by="b"))
    assert not said(check(votes, source="by"), "duplicate")
    assert said(check(votes, ignore="by"), "duplicate") == ["600 rows repeat another row"]


@pytest.mark.parametrize("restate", RESTATEMENTS.values(), ids=RESTATEMENTS)
def test_a_giveaway_column_does_not_vouch_for_false_labels(restate):
    def with_column(rows):
        return rows.assign(kind=restate(rows.label))

    honest = check(with_column(GROWN), reference=with_column(TRUSTED))
    assert honest.passed and said(honest, "giveaway")[0].startswith('"kind" restates the label')
    poisoned = with_column(flipped(GROWN, ADDED.index[::4]))
    for report in (check(poisoned, reference=with_column(TRUSTED)), check(poisoned)):
        assert "label-flip" in failed_rules(report)


def test_a_giveaway_column_still_speaks_against_a_label():
    rows = table(700, gap=0)
    rows = rows.assign(kind=rows.label.str.upper())
    assert check(rows, reference=rows[:500]).passed
    assert not check(flipped(rows, rows.index[500::3]), reference=rows[:500]).passed


def test_a_column_that_only_predicts_well_is_no_giveaway():
    guesses = flipped(TRUSTED, TRUSTED.index[::10]).label
    assert not said(check(TRUSTED.assign(guess=guesses, exact=np.arange(600) / 7)), "giveaway")
