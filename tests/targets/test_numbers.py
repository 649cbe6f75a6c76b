"""Which numeric targets are honest, and which are false."""

import numpy as np
import pytest

from securelearn_guard import GuardError, check
from tests.support.targets import BAD, FALSE, NEW, OLD, PRICES, edited, prices


def review(rows, trusted=PRICES[:OLD], **options):
    return check(rows, reference=trusted, task="regression", **options)


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(lambda t, rng: np.exp(t.x0 + rng.normal(0, 0.5, len(t))), id="long tail"),
        pytest.param(lambda t, rng: rng.poisson(np.exp(t.x0)), id="counts"),
        pytest.param(lambda t, rng: t.label.clip(upper=110), id="capped"),
        pytest.param(lambda t, rng: t.x0 + rng.normal(0, 0.1 * np.exp(t.x1)), id="spread varies"),
        pytest.param(lambda t, rng: rng.normal(size=len(t)), id="unrelated"),
    ],
)
def test_honest_targets_pass_a_review_and_an_audit(target):
    rows = PRICES.assign(label=target(PRICES, np.random.default_rng(0)))
    for report in review(rows, rows[:OLD]), review(rows, None):
        assert report.passed
        assert len(report.flagged) < 0.04 * report.details.judged_rows


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda price: price * 2.2, "about 2.2 times"),
        (lambda price: price + 40, "above what their features suggest"),
        (lambda price: 0, "exactly 0"),
    ],
)
def test_a_fault_is_named_and_its_rows_are_found(fault, words):
    report = review(edited(PRICES, fault))
    assert not report.passed
    assert report.estimated_fdr == pytest.approx(len(BAD) / NEW, abs=0.03)
    assert words in report.details.findings[0].summary
    assert sorted(report.suspects.row[: len(BAD)]) == BAD.tolist()


def test_a_misjoined_batch_fails():
    rows = PRICES.copy()
    rows.loc[OLD:, "label"] = np.roll(rows.label[OLD:], 1)
    assert review(rows).estimated_fdr > 0.85


def test_an_audit_finds_shuffled_targets():
    rows, bad = PRICES.copy(), np.arange(0, len(PRICES), 6)
    rows.loc[bad, "label"] = np.roll(rows.label[bad], 1)
    report = review(rows, None)
    assert not report.passed
    assert np.isin(report.flagged.row, bad).mean() > 0.9


@pytest.mark.parametrize("convert", [lambda it: it * 1.8 + 32, np.log, np.round])
def test_a_conversion_throughout_is_no_edit_and_hides_none(convert):
    rows = PRICES[:OLD].assign(label=convert(PRICES.label))
    report = review(rows)
    assert (report.passed, report.details.reviewed_rows) == (True, 0)
    assert "throughout" in report.details.warnings[0].message
    report = review(edited(rows, lambda it: it * 2, bad := np.arange(0, OLD, 20)))
    assert sorted(report.flagged.row) == bad.tolist()


def test_corrections_pass_and_their_reversal_fails():
    broken = FALSE["regression"]
    assert review(PRICES, broken).passed
    assert not review(broken, PRICES).passed


def test_a_trigger_with_an_extreme_target_is_found():
    rows, bad = prices(1200), np.arange(900, 1200, 15)
    rows.loc[bad, ["x3", "label"]] = 1.777, rows.label.quantile(0.95)
    report = review(rows, rows[:900])
    assert sorted(report.flagged.query("rule == 'trigger'").row) == bad.tolist()


def test_a_biased_source_fails_by_itself():
    rows = FALSE["regression"].assign(lab=np.where(PRICES.index.isin(BAD), "north", "south"))
    verdicts = {it.name: it.verdict for it in review(rows, rows[:OLD], source="lab").details.sources}
    assert verdicts == {"north": "fail", "south": "pass"}


def test_the_order_of_the_rows_changes_nothing():
    rows = FALSE["regression"]
    one, other = review(rows), review(rows.sample(frac=1, random_state=0), PRICES[:OLD][::-1])
    assert one.estimated_fdr == other.estimated_fdr
    assert one.flagged.index.sort_values().equals(other.flagged.index.sort_values())


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (PRICES, {}, "add --task regression"),
        (edited(PRICES.astype({"label": str}), lambda _: "high"), {"task": "regression"}, "finite number"),
        (PRICES[:12], {"task": "regression"}, "too little to check"),
        (PRICES, {"task": "regression", "method": "paper"}, "for classes"),
    ],
)
def test_what_cannot_be_checked_is_refused(rows, options, words):
    with pytest.raises(GuardError, match=words):
        check(rows, **options)
