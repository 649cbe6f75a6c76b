import json
from dataclasses import replace
from importlib.resources import files

import jsonschema

from securelearn_guard.report.render import render
from tests.report.examples import BROKEN, FAILED, HOSTILE, NASTY, PASSED
from tests.support.data import POISONED

SCHEMA = json.loads((files("securelearn_guard.report") / "report.schema.json").read_text())


def test_the_schema_describes_every_field():
    report = json.loads(render("json", [FAILED, PASSED, BROKEN, NASTY]))
    jsonschema.validate(report, SCHEMA)
    entry = report["files"][0]
    assert list(entry) == list(SCHEMA["$defs"]["file"]["properties"])
    assert list(entry["flagged"][0]) == list(SCHEMA["$defs"]["flag"]["properties"])
    assert report["verdict"] == "error"
    assert report["files"][3]["flagged"][0]["label"] == HOSTILE


def test_a_real_check_follows_the_schema_and_gives_the_same_bytes_twice(guard, tmp_path):
    POISONED.save(tmp_path / "a.csv")
    first, second = (guard("check", "a.csv", "--format", "json") for _ in range(2))
    jsonschema.validate(first.report, SCHEMA)
    assert first.file["flagged"]
    assert first.stdout == second.stdout


def test_an_infinite_score_is_still_json():
    finding = FAILED.findings[1]
    finding = replace(finding, flags=(replace(finding.flags[0], score=float("inf")),))
    report = json.loads(render("json", [replace(FAILED, findings=(finding,))]))
    assert report["files"][0]["flagged"][0]["score"] is None
