"""Every format says only what is known."""

import json
import re
from dataclasses import replace

import pytest

from securelearn_guard.history import Commit, CommitResult
from securelearn_guard.report.history import as_text
from securelearn_guard.report.render import FORMATS, Context, render
from securelearn_guard.report.wording import headline, next_steps, summary
from securelearn_guard.result import Estimate, Notice
from tests.report.examples import FAILED, MERGED, PASSED

FOR_PEOPLE = [format for format in FORMATS if format != "json"]
UNVERIFIED = replace(FAILED, reasons=(Notice("unverified", "most labels were blanked"),), findings=())


def shown(format, result):
    """The report's words, without a page's code or SARIF's list of rules."""
    report = render(format, [result])
    if format == "sarif":
        return json.dumps(json.loads(report)["runs"][0]["results"])
    return re.sub(r"(?s)<(script|style)\b.*?</\1>", "", report)


def commands(result):
    return [re.sub(r" data/loans.csv| --reason.*", "", it)[18:] for _, it in next_steps(result, Context())]


@pytest.mark.parametrize(
    ("mode", "rows", "fdr", "detectable", "line"),
    [
        ("review", 400, 0, 0.1, "no sign of false labels (estimated FDR 0.00, max_fdr 0.05)"),
        ("review", 400, 0.02, 0.1, "about 2% of the new labels look false (estimated FDR 0.02,"),
        ("audit", 400, 0.02, 0.1, "at least about 2% of the labels look false (estimated FDR 0.02,"),
        (
            "review",
            400,
            0,
            0.15,
            "no sign of false labels, but up to about 15% could pass (detectable FDR 0.15,",
        ),
        (
            "review",
            6,
            0,
            0.8,
            "no sign of false labels, but with only 6 rows to judge, up to about 80% could",
        ),
        (
            "audit",
            400,
            0,
            1,
            "the features say little about the labels, so any share could be false and pass",
        ),
    ],
)
def test_the_first_line_of_a_pass(mode, rows, fdr, detectable, line):
    result = replace(PASSED, mode=mode, judged_rows=rows, estimate=Estimate(fdr, detectable_fdr=detectable))
    assert headline(result).startswith(line)


@pytest.mark.parametrize("format", ["text", "markdown", "html", "junit"])
@pytest.mark.parametrize("result", [PASSED, replace(FAILED, reasons=(Notice("outlier", "far out"),))])
def test_a_weak_check_gives_its_detectable_fdr_and_no_estimate_of_zero(format, result):
    report = shown(format, replace(result, estimate=Estimate(detectable_fdr=0.6)))
    assert "detectable FDR 0.60" in report
    assert "estimated fdr" not in report.lower()


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_an_audit_prints_no_interval(format):
    assert not re.search("90%|9% to 15%|0.09 to 0.15", shown(format, replace(FAILED, mode="audit")))


def test_the_estimate_is_given_once_whichever_rule_fails():
    for result in FAILED, replace(FAILED, reasons=(Notice("outlier", "far out"),)):
        assert " ".join([headline(result), *summary(result)]).count("12%") == 1


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_change_that_needs_sign_off_is_not_called_false(format):
    report = shown(format, MERGED)
    assert "needs sign-off" in report
    assert not re.search("false|looks? like|sanitize|FDR", report)
    assert ("--change" in report) == (format not in ("sarif", "github"))


def test_json_needs_sign_off_only_if_that_is_the_only_reason():
    mixed = replace(FAILED, reasons=(*FAILED.reasons, *MERGED.reasons))
    files = json.loads(render("json", [MERGED, mixed, FAILED, PASSED]))["files"]
    assert [it["needs_sign_off"] for it in files] == [True, False, False, False]
    assert [it["needs_sign_off"] for it in files[1]["reasons"]] == [False, True]
    assert files[3]["detectable_fdr"] == 0.08


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (MERGED, ["accept --change"]),
        (UNVERIFIED, ["accept --change"]),
        (replace(UNVERIFIED, findings=FAILED.findings), ["accept --change"]),
        (replace(FAILED, findings=()), ["sanitize --in-place", "sanitize", "accept --change"]),
        (
            FAILED,
            [
                "explain --id bbbbbbbbbbhbcb",
                "suspects --output sheet-after-3.csv",
                "accept --id bbbbbbbbbbhbcb",
                "sanitize --in-place",
                "sanitize",
            ],
        ),
    ],
)
def test_each_kind_of_failure_gets_steps_that_can_end_it(result, expected):
    assert commands(result) == expected
    assert expected[-1].split()[-1] in render("markdown", [result])


def test_history_names_the_rule_and_reason_of_whatever_did_not_pass():
    weak = replace(PASSED, estimate=Estimate(detectable_fdr=0.3))
    backdoor = replace(weak, verdict="fail", reasons=(Notice("trigger", "a rare word"),))
    pairs = [(weak, backdoor), (MERGED, FAILED), (PASSED, PASSED)]
    steps = [CommitResult(Commit(f"c{n}", "today", "Test", "Edit"), *pair) for n, pair in enumerate(pairs)]
    lines = [" ".join(line.split()) for line in as_text(steps, Context()).splitlines()]
    assert lines[0].startswith("FAIL")
    assert {
        "c0 today 5,400 400 up to 0.30 FAIL trigger Edit",
        "c1 today 5,400 400 needs sign-off 0.12 FAIL label-flip Edit",
        "c0 a rare word",
        f"c1 {FAILED.reasons[0].message}",
    } <= set(lines)
    assert any("accept data/loans.csv --head c1 --change" in line for line in lines)


@pytest.mark.parametrize(("low", "shown_as"), [(0.9, ["90% to 100%"]), (0.999, [])])
def test_an_interval_is_given_only_if_its_ends_differ(low, shown_as):
    estimate = replace(FAILED.estimate, fdr=1.0, low=low, high=1.0, baseline_fdr=0.0)
    sentences = summary(replace(FAILED, estimate=estimate))
    assert [each.partition(": ")[2] for each in sentences if "interval" in each] == shown_as


def test_a_percentage_agrees_with_the_rate_beside_it():
    line = headline(replace(PASSED, estimate=replace(PASSED.estimate, detectable_fdr=0.175)))
    assert "up to about 17% could pass (detectable FDR 0.17," in line
