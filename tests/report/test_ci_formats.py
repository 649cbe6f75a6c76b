"""The formats that CI services read: GitHub's workflow commands, SARIF and JUnit."""

import json
import re
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from securelearn_guard.report.render import render
from securelearn_guard.report.wording import evidence_lines
from securelearn_guard.result import Evidence, Notice
from securelearn_guard.rules.registry import RULES
from tests.report.examples import BROKEN, FAILED, NASTY, PASSED, PATH, finding
from tests.support.data import POISONED, TRUSTED


def commands(results):
    """As the runner parses them."""
    for line in render("github", results).splitlines():
        name, listed, message = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        properties = dict(pair.split("=", 1) for pair in listed.split(","))
        yield name, {key: unquote(value) for key, value in properties.items()}, unquote(message)


def sarif(results):
    (run,) = json.loads(render("sarif", results))["runs"]
    return run


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def test_annotations_give_the_reason_then_each_finding_on_its_worst_line():
    found = list(commands([FAILED]))
    assert [(name, *properties.values()) for name, properties, _ in found] == [
        ("error", PATH, "1", "label-flip"),
        ("error", PATH, "5012", "label-flip"),
        ("error", PATH, "5302", "outlier"),
        ("warning", PATH, "1", "schema"),
    ]
    assert found[1][2].split("\n")[:2] == [FAILED.findings[0].summary, *evidence_lines(FAILED.findings[0])]


def test_every_failed_data_set_is_among_the_ten_annotations_that_github_keeps():
    crowded = replace(FAILED, findings=FAILED.findings * 10)
    kept = list(commands([crowded, replace(FAILED, path="other.csv"), BROKEN]))[:10]
    assert {properties["file"] for _, properties, _ in kept} == {PATH, "other.csv", BROKEN.path}


def test_a_pass_has_no_error():
    assert render("github", [PASSED]) == ""
    doubtful = replace(PASSED, findings=FAILED.findings)
    assert {name for name, _, _ in commands([doubtful])} == {"notice"}
    assert {result["level"] for result in sarif([doubtful])["results"]} == {"note"}


def test_an_awkward_path_and_message_come_back_whole():
    awkward = "100%0A, of it::é #1.csv"
    result = replace(PASSED, path=awkward, warnings=(Notice("schema", awkward),))
    assert list(commands([result])) == [
        ("warning", {"file": awkward, "line": "1", "title": "schema"}, awkward)
    ]
    uri, _ = place(sarif([result])["results"][0]["locations"][0])
    assert (unquote(uri), re.search(r"[^\w%./-]", uri, re.ASCII)) == (awkward, None)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["::", "##[", "\n", "\r", "]]>", "\uffff", "\udcff"]) | st.text(max_size=3)))
def test_any_text_stays_text(pieces):
    text = "".join(pieces)
    result = replace(
        NASTY, path=text, findings=(finding("cluster", text, (Evidence(None, text),), [0], path=text),)
    )
    assert [name for name, _, _ in commands([result])] == ["error"] * 3 + ["warning"]
    assert "##[" not in render("github", [result])
    assert len(sarif([result])["results"]) == 4
    assert len(ElementTree.fromstring(render("junit", [result])).findall(".//failure")) == 1


def test_sarif_has_what_code_scanning_needs():
    document = json.loads(render("sarif", [FAILED, replace(PASSED, warnings=(Notice("unheard-of", "x"),))]))
    assert (document["version"], document["$schema"].rpartition("/")[2]) == (
        "2.1.0",
        "sarif-schema-2.1.0.json",
    )
    (run,) = document["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert {rule.id for rule in RULES} <= rules.keys()
    assert len(run["results"]) == 5
    for result in run["results"]:
        assert all(
            rules[result["ruleId"]][part]["text"] for part in ("shortDescription", "fullDescription", "help")
        )
        assert result["message"]["text"]
        assert place(result["locations"][0]) in {(PATH, 1), (PATH, 5012), (PATH, 5302)}


def test_sarif_lists_a_findings_other_rows_within_githubs_limits():
    findings = (finding("label-flip", "[a](b)", (), range(5000)),)
    result = sarif([replace(FAILED, findings=findings)])["results"][1]
    assert [place(it)[1] for it in result["relatedLocations"]] == list(range(3, 103))
    assert result["message"]["text"].startswith(r"\[a\](b)")
    assert len(sarif([FAILED] * 2000)["results"]) == 5000


def test_sarif_says_when_a_check_could_not_run():
    assert sarif([FAILED])["invocations"][0]["executionSuccessful"]
    (invocation,) = sarif([PASSED, BROKEN])["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"][0]["message"]["text"] == BROKEN.error


def test_junit_has_a_case_for_each_data_set():
    (suite,) = ElementTree.fromstring(render("junit", [PASSED, FAILED, BROKEN]))
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error"]
    assert suite[1][0].get("message") == FAILED.reasons[0].message
    assert suite[1][0].text == render("text", [FAILED])


@pytest.mark.parametrize(("ending", "has_lines"), [("csv", True), ("npz", False)])
def test_one_run_of_the_command_writes_all_three(guard, tmp_path, ending, has_lines):
    old, new = TRUSTED.save(tmp_path / f"old.{ending}"), POISONED.save(tmp_path / f"new.{ending}")
    also = ("--also", "sarif=a.sarif", "--also", "junit=a.xml")
    outcome = guard(
        "check", new.name, "--reference", old.name, "--emit", "never", "--format", "github", *also
    )
    assert (outcome.code, outcome.stdout.startswith(f"::error file={new.name},line=1,")) == (1, True)
    assert ElementTree.parse(tmp_path / "a.xml").getroot().get("failures") == "1"
    results = json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["results"]
    lines = {place(result["locations"][0])[1] for result in results} - {1}
    assert bool(lines) == has_lines
    assert lines <= {row + 2 for row in POISONED.flipped}
