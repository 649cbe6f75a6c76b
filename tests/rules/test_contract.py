"""What holds for every rule, under both methods."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import GuardError, check
from tests.rules.cases import (
    BREACHES,
    GROWN,
    RULE_LEVELS,
    TRUSTED,
    altered,
    flagged,
    join,
    members,
    options,
    shuffled,
    table,
)

pytestmark = pytest.mark.parametrize("method", ["calibrated", "paper"])
every_rule = pytest.mark.parametrize("rule", RULE_LEVELS)
both_questions = pytest.mark.parametrize("audit", [False, True], ids=["review", "audit"])


def gist(report):
    """Flagged rows go by the input's index, which follows them when they move."""
    details = report.details
    rows = report.flagged.drop(columns="row").round(3).sort_index().to_csv()
    return details.verdict, details.estimate, details.reasons, details.warnings, details.sources, rows


@every_rule
@both_questions
def test_the_result_is_the_same_twice_and_in_any_row_order(rule, method, audit):
    rows, trusted, given = BREACHES[rule].copy(), TRUSTED.copy(), {"method": method, **options(rule)}
    first, again = (check(rows, reference=None if audit else trusted, **given) for _ in range(2))
    mixed = rows.sample(frac=1, random_state=0)
    assert again.render("json") == first.render("json")
    assert gist(check(mixed, reference=None if audit else shuffled(trusted), **given)) == gist(first)
    assert first.flagged.row.is_unique
    pd.testing.assert_frame_equal(rows, BREACHES[rule])
    pd.testing.assert_frame_equal(trusted, TRUSTED)


def with_missing_cells(rows):
    # Chosen by the row's own values, so that a trusted row has the same gap in both versions.
    return rows.assign(x2=rows.x2.mask((rows.x5 * 1000).round() % 10 == 0))


AWKWARD = {
    "missing cells": with_missing_cells,
    "constant and empty columns": lambda rows: rows.assign(same=1.0, word="same", empty=np.nan),
    "tiny classes": lambda rows: join(rows, table(3, seed=9).assign(label=["elm", "fir", "fir"])),
}


@every_rule
@pytest.mark.parametrize("awkward", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_awkward_table_gets_the_verdict_of_a_plain_one(rule, method, awkward):
    plain = check(BREACHES[rule], reference=TRUSTED, method=method, **options(rule))
    report = check(awkward(BREACHES[rule]), reference=awkward(TRUSTED), method=method, **options(rule))
    assert report.verdict == plain.verdict
    assert report.estimated_fdr == pytest.approx(plain.estimated_fdr, abs=0.02)


@both_questions
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_infinite_cell_is_an_outlier(method, audit):
    rows = altered(GROWN, [700], x0=np.inf)
    assert 700 in flagged(check(rows, reference=None if audit else TRUSTED, method=method), "outlier")


def test_one_class_is_no_pass(method):
    with pytest.raises(GuardError, match="class"):
        check(TRUSTED.loc[members(TRUSTED, "ash")], method=method)
