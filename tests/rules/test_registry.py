"""A new rule is one module and one line, in this package or in another."""

import html
import json
import os
import re
import shutil
import sys
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import cmarkgfm
import pandas as pd
import pytest
from cmarkgfm.cmark import Options

from securelearn_guard.report.render import FORMATS
from tests.support import PROJECT
from tests.support.command import run
from tests.support.data import HONEST, TRUSTED

MODULE = """
import numpy as np

from securelearn_guard.result import Evidence
from securelearn_guard.rules.context import FittedRule, Pattern, Summary


def fit(context):
    return FittedRule([Pattern(Summary("have a whole number"), _is_whole, (Evidence("x0", "whole"),))])


def _is_whole(scored):
    return np.mod(scored.rows.features.numbers[:, 0], 1) == 0
"""
ENTRY = 'Rule("whole-number", "fail", "Rows with a whole number in their first column")'
WHOLE_ROWS = [303, 317, 340]

MARKUP = "<img src=x> [link](http://a.invalid) `a` | @name\n::error::forged \x1b[2J"
LOUD_MODULE = f"""
from securelearn_guard.result import Evidence, Notice
from securelearn_guard.rules.context import FittedRule, Pattern, Remark, Summary
from securelearn_guard.rules.registry import Rule

TEXT = {MARKUP!r}
RULE = Rule("loud", "fail", TEXT)


def fit(context):
    evidence = (Evidence(TEXT, TEXT, (TEXT,), (TEXT,)),)
    pattern = Pattern(Summary(TEXT), lambda scored: scored.rows.labels == 0, evidence)
    return FittedRule([pattern], [Notice("loud", TEXT), Remark("` | " + TEXT, TEXT)])
"""
PLUG_IN = {
    "whole.py": f"{MODULE}\n\nfrom securelearn_guard.rules.registry import Rule\n\nRULE = {ENTRY}\n",
    "loud.py": LOUD_MODULE,
    "plug_in-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: plug-in\nVersion: 1\n",
    "plug_in-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "plug_in-1.dist-info/RECORD": "",
    "plug_in-1.dist-info/entry_points.txt": """
[securelearn_guard.rules]
whole-number = whole:RULE
loud = loud:RULE
misnamed = whole:RULE
no-rule = whole:fit
broken = absent:RULE
""",
}


@pytest.fixture(scope="module")
def built_in(tmp_path_factory):
    """The import path of a copy of the package, with one more module and one more line."""
    package = tmp_path_factory.mktemp("copy") / "securelearn_guard"
    shutil.copytree(PROJECT / package.name, package)
    (package / "rules/whole_number.py").write_text(MODULE)
    registry = package / "rules/registry.py"
    registry.write_text(registry.read_text().replace("RULES = [\n", f"RULES = [\n    {ENTRY},\n"))
    return package.parent


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The import path of the package as it is, and of another that pip has installed."""
    folder = tmp_path_factory.mktemp("plug-in")
    with zipfile.ZipFile(wheel := folder / "plug_in-1-py3-none-any.whl", "w") as archive:
        for name, text in PLUG_IN.items():
            archive.writestr(name, text)
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", folder / "site", wheel, check=True)
    return os.pathsep.join(map(str, [PROJECT, folder / "site"]))


@pytest.fixture
def command(tmp_path):
    """Run a command on an honest change in which three new rows have a whole number."""
    features = HONEST.features.copy()
    features[WHOLE_ROWS, 0] = features[WHOLE_ROWS, 0].round()
    replace(HONEST, features=features).save(tmp_path / "new.csv")
    TRUSTED.save(tmp_path / "old.csv")

    def guard(import_path, rules, name, *options):
        (tmp_path / ".securelearn-guard.yaml").write_text(json.dumps({"policy": {"rules": rules}}))
        words = "-m", "securelearn_guard", name, "new.csv", "--reference", "old.csv", *options
        return run(sys.executable, *words, cwd=tmp_path, env={"PYTHONPATH": import_path})

    return guard


@pytest.fixture
def reports(command, tmp_path):
    """The exit code of a check, and its report in each format."""

    def check(import_path, rules):
        also = [f"--also={format}=report.{format}" for format in FORMATS]
        outcome = command(import_path, rules, "check", "--emit", "never", *also)
        assert outcome.code in (0, 1), outcome.output
        return outcome.code, {it: (tmp_path / f"report.{it}").read_text(encoding="utf-8") for it in FORMATS}

    return check


@pytest.fixture(params=["built_in", "installed"])
def import_path(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("level", ["fail", "warn", "off"])
def test_a_new_rule_obeys_the_policy_and_is_in_every_report(reports, import_path, level):
    code, texts = reports(import_path, {"whole-number": level})
    (entry,) = json.loads(texts["json"])["files"]
    breach = [{"rule": "whole-number", "message": "3 rows have a whole number"}]
    reasons = [{"rule": each["rule"], "message": each["message"]} for each in entry["reasons"]]
    assert code == (level == "fail")
    assert reasons == (breach if level == "fail" else [])
    assert entry["warnings"] == (breach if level == "warn" else [])
    assert [flag["row"] for flag in entry["flagged"]] == ([] if level == "off" else WHOLE_ROWS)
    for format, text in texts.items():
        assert ("3 rows have a whole number" in text) == (level != "off"), format
        assert "whole-number" in text or level == "off", format
    rules = json.loads(texts["sarif"])["runs"][0]["tool"]["driver"]["rules"]
    descriptions = {rule["id"]: rule["shortDescription"]["text"] for rule in rules}
    assert descriptions["whole-number"] == "Rows with a whole number in their first column"


def test_a_new_rule_has_its_rows_repaired(command, import_path, tmp_path):
    outcome = command(import_path, {"whole-number": "fail"}, "sanitize", "--no-fort", "--output", "copy.csv")
    assert outcome.code == 0, outcome.output
    expected = pd.read_csv(tmp_path / "new.csv").drop(WHOLE_ROWS).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "copy.csv"), expected)
    (manifest,) = tmp_path.rglob("*manifest.json")
    flagged = [(it["row"], it["rule"], it["action"]) for it in json.loads(manifest.read_text())["flagged"]]
    assert flagged == [(row, "whole-number", "dropped") for row in WHOLE_ROWS]


def test_a_built_in_rule_runs_at_its_default_level(command, built_in):
    entry = command(built_in, {}, "check", "--emit", "never", "--format", "json").file
    assert [reason["rule"] for reason in entry["reasons"]] == ["whole-number"]


def test_an_installed_rule_runs_only_if_the_policy_names_it(reports, installed):
    code, texts = reports(installed, {})
    assert (code, [format for format, text in texts.items() if "whole-number" in text]) == (0, [])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("whole-numbers", '.securelearn-guard.yaml:1: no rule "whole-numbers" is built in or installed'),
        ("broken", "absent:RULE does not load: No module named 'absent'"),
        ("misnamed", "whole:RULE is not a Rule with that id"),
        ("no-rule", "whole:fit is not a Rule with that id"),
    ],
)
def test_a_rule_that_cannot_run_is_an_error(command, installed, name, message):
    outcome = command(installed, {name: "warn"}, "check")
    assert (outcome.code, message in outcome.stderr) == (2, True), outcome.output


def test_the_text_of_an_installed_rule_stays_text(reports, installed):
    code, texts = reports(installed, {"loud": "fail"})
    assert code == 1
    for format, text in texts.items():
        assert "forged" in text, format
        assert "\x1b" not in text, format
        assert "\n::error::forged" not in text, format

    comment = cmarkgfm.github_flavored_markdown_to_html(texts["markdown"], Options.CMARK_OPT_UNSAFE)
    assert ("<img" in comment, "<a " in comment, "@name" in comment) == (False, False, False)
    assert "<img src=x> [link]" in html.unescape(comment)
    assert "<img src=x>" not in texts["html"]
    assert "<img src=x>" in ElementTree.fromstring(texts["junit"]).find(".//failure").text
    assert MARKUP in [warning["message"] for warning in json.loads(texts["json"])["files"][0]["warnings"]]
    sarif_texts = re.findall(r'"text": ("(?:\\.|[^"\\])*")', texts["sarif"])
    links = {re.search(r".link.+?\(", text)[0] for text in map(json.loads, sarif_texts) if "forged" in text}
    assert links == {"[link\\]("}
