"""After a change of wording, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
from dataclasses import replace
from pathlib import Path

import click
import pytest

from securelearn_guard.report.render import Context, render
from securelearn_guard.result import Estimate, Notice
from tests.report.examples import BROKEN, FAILED, MERGED, NASTY, PASSED, finding

SNAPSHOTS = Path(__file__).parent / "snapshots"


@pytest.mark.parametrize(("format", "name"), [("text", "report.txt"), ("markdown", "report.md")])
def test_the_whole_report(format, name):
    report = render(format, [FAILED, MERGED, PASSED, BROKEN], Context(options=("--label", "outcome")))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(report, encoding="utf-8")
    assert report == (SNAPSHOTS / name).read_text(encoding="utf-8")


def test_a_pass_takes_two_lines_and_still_says_where_to_look():
    lines = render("text", [replace(PASSED, findings=FAILED.findings)]).splitlines()
    assert len(lines) == 2
    assert lines[1].endswith("doubtful: lines 5012, 5013, 5014 and 35 more")


def test_a_pass_never_claims_more_than_was_found():
    assert "no label was judged" in render("text", [replace(PASSED, judged_rows=0)])
    unsure = Estimate(0.07, 0, 0.3, detectable_fdr=0.1)
    assert "too little evidence to fail" in render("text", [replace(PASSED, estimate=unsure)])


def test_many_reasons_of_one_rule_do_not_hide_another():
    reasons = (*(Notice("label-flip", f"class {n}") for n in range(50)), Notice("trigger", "a backdoor"))
    lines = render("text", [replace(FAILED, reasons=reasons)]).splitlines()
    assert [line.strip() for line in lines[1:4]] == ["class 1", "class 2", "a backdoor"]
    assert "47 more reasons" in lines[4]


def test_colour_adds_nothing_but_colour():
    coloured = render("text", [FAILED, NASTY], Context(colour=True))
    assert coloured.startswith("\x1b[31m")
    assert click.unstyle(coloured) == render("text", [FAILED, NASTY])


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_users_text_cannot_command_the_log(format):
    for line in render(format, [NASTY, replace(BROKEN, error=NASTY.path)]).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_small_backdoor_is_shown_among_many_larger_findings(format):
    flips = [finding("label-flip", f"pair {n}", (), [n, n + 100]) for n in range(30)]
    report = render(
        format, [replace(FAILED, findings=(*flips, finding("trigger", "a rare word", (), [999])))]
    )
    assert "a rare word" in report
    assert "pair 29" not in report
    assert "31 findings in 61 rows" in report


def test_commands_name_the_shard_and_never_pass_a_file_as_an_option():
    result = replace(FAILED, path="part *.csv", findings=(finding("label-flip", "", (), [0], path="-b.csv"),))
    report = render("text", [result], Context(options=("--base", "v1")))
    assert "securelearn-guard explain ./-b.csv --base v1 --id bbbbbbbbbbbbbb\n" in report
    assert 'securelearn-guard sanitize "part *.csv" --base v1 --in-place\n' in report


def test_only_many_flagged_rows_bring_the_command_that_accepts_them_all():
    many = replace(FAILED, findings=(finding("label-flip", "", (), range(200)),))
    assert 'accept data/loans.csv --all --reason "rows verified"\n' in render("text", [many])
    assert "--all" not in render("text", [FAILED])
