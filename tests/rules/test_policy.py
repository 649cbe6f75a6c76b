import pytest

from securelearn_guard import check
from tests.rules.cases import (
    BREACHES,
    GROWN,
    RULE_LEVELS,
    TRUSTED,
    altered,
    failed_rules,
    flagged,
    members,
    options,
    shuffled,
    table,
    warned_rules,
)

WHOLE_CHANGE = {"unverified", "deletion", "schema", "giveaway"}  # these flag no rows


def under(rows, trusted=TRUSTED, **policy):
    return check(rows, reference=trusted, settings={"policy": policy})


def breach(rule, **policy):
    return check(BREACHES[rule], reference=TRUSTED, settings={"policy": policy}, **options(rule))


@pytest.mark.parametrize("rule", RULE_LEVELS)
@pytest.mark.parametrize("level", ["fail", "warn", "off"])
def test_a_rule_fails_warns_or_is_silent_as_the_policy_says(rule, level):
    report = breach(rule, rules=dict.fromkeys(RULE_LEVELS, "off") | {rule: level})
    assert report.passed == (level != "fail")
    assert failed_rules(report) == ({rule} if level == "fail" else set())
    assert warned_rules(report) == ({rule} if level == "warn" else set())
    flags = level == "fail" or (level == "warn" and rule != "duplicate")
    assert bool(flagged(report)) == (flags and rule not in WHOLE_CHANGE)


@pytest.mark.parametrize("rule", RULE_LEVELS)
def test_by_default_only_the_rules_that_warn_pass(rule):
    assert breach(rule).passed == (rule in {"deletion", "schema", "duplicate", "giveaway"})


def test_a_rule_set_to_warn_does_not_hide_its_rows_from_the_estimate():
    rows = altered(GROWN, members(GROWN[600:], "ash", 60), x0=0.21, x3=-0.56, label="birch")
    report = under(rows, rules={"trigger": "warn"})
    assert "trigger" in warned_rules(report)
    assert "label-flip" in failed_rules(report)


@pytest.mark.parametrize(("rule", "limit"), [("label-flip", "max_fdr"), ("outlier", "max_outlier_rate")])
def test_a_higher_limit_passes_and_still_flags(rule, limit):
    report = under(BREACHES[rule], **{limit: 0.2})
    assert report.passed
    assert flagged(report) == flagged(under(BREACHES[rule]))


def test_max_class_fdr_guards_a_small_class():
    rows = table(2400)
    rows = rows.drop(members(rows, "cedar")[80:]).pipe(shuffled)
    ruined = altered(rows, members(rows[800:], "cedar")[::2], label="ash")
    (reason,) = under(ruined, rows[:800], rules={"cluster": "off"}).details.reasons
    assert '"cedar"' in reason.message
    assert "max_class_fdr" in reason.message
    assert under(ruined, rows[:800], rules={"cluster": "off"}, max_class_fdr=0.8).passed


def test_the_model_fdr_gates_only_when_asked():
    hard = table(600, gap=1)
    assert under(hard, None).passed
    assert not under(hard, None, max_model_fdr=0.05).passed


@pytest.mark.parametrize("rule", [rule for rule in RULE_LEVELS if rule not in {*WHOLE_CHANGE, "duplicate"}])
def test_accepting_every_flagged_row_turns_a_failure_into_a_pass(rule, guard, tmp_path):
    BREACHES[rule].to_csv(tmp_path / "new.csv", index=False)
    TRUSTED.to_csv(tmp_path / "old.csv", index=False)
    files = ("new.csv", "--reference", "old.csv", *(f"--{k}={v}" for k, v in options(rule).items()))
    before = guard("check", *files, "--format", "json", "--emit", "never")
    assert before.code == 1
    assert guard("accept", *files, "--all", "--reason", "verified").code == 0
    after = guard("check", *files, "--format", "json")
    assert (after.code, after.file["flagged"]) == (0, [])
    assert after.file["accepted_rows"] == len(before.file["flagged"])
