import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import jsonschema
import pytest
import yaml

from securelearn_guard.config import schema
from securelearn_guard.config.policy_file import override, parse_policy
from securelearn_guard.config.settings import Fort, Knn, Outliers, Policy, ReadOptions, Settings
from securelearn_guard.errors import PolicyError
from tests.support import PROJECT

VERSION_1 = Path(__file__).with_name("policy-v1.yaml")


def parse(text):
    return parse_policy(text.encode(), "policy.yaml")


def keys(section, prefix=""):
    for key, inner in section["properties"].items():
        is_section = "properties" in inner and key != "rules"
        yield from keys(inner, f"{prefix}{key}.") if is_section else [prefix + key]


def test_a_stored_policy_of_version_1_is_read_whole():
    policy = parse_policy(VERSION_1.read_bytes(), "policy.yaml")
    digits, loans = policy.datasets
    assert loans.pattern.text == "data/train*.csv"
    assert loans.settings == Settings(
        label="outcome",
        key=("loan_id",),
        ignore=("notes",),
        holdout={"split": ("test",)},
        base="v1.0",
        read=ReadOptions("cp1252", ";", ",", True, None, {"zip": "category"}),
        policy=Policy(0.02, 0.3, 0.04, 0.5, {"deletion": "off", "schema": "fail"}),
        knn=Knn(9, 0.5),
        outliers=Outliers(4),
        fort=Fort(0.02, 0.002, "gnb", 0.2),
    )
    assert (digits.settings.holdout, digits.settings.method) == (True, "paper")
    assert (digits.settings.read.features, digits.settings.policy.max_fdr) == ("images", 0.1)
    assert [pattern.text for pattern in policy.exclude] == ["tests/fixtures"]


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "version: 1\ndatasets:\npolicy:\n"])
def test_an_empty_policy_gives_the_defaults(text):
    assert parse(text).defaults == Settings()


def test_names_stay_as_they_are_spelt():
    settings = parse("label: no\nkey: 01\nholdout: {fold: [1.0, on]}\nfort: {b: 1e-3}").defaults
    assert (settings.label, settings.key, settings.holdout) == ("no", ("01",), {"fold": ("1.0", "on")})
    assert settings.fort.b == 0.001


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_is_read(encoding):
    content = "datasets:\r\n  - path: .\\data\\größe.csv\r\n".encode(encoding)
    assert parse_policy(content, "policy.yaml").datasets[0].pattern.text == "data/größe.csv"


def test_entries_can_share_settings_by_anchor():
    policy = parse("datasets:\n  - &loans {path: a.csv, label: outcome}\n  - {<<: *loans, path: b.csv}")
    assert [(it.pattern.text, it.settings.label) for it in policy.datasets] == [
        ("a.csv", "outcome"),
        ("b.csv", "outcome"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("policy:\n  max_fdrr: 0.1", ':2: unknown key "max_fdrr"; did you mean "max_fdr"?'),
        ("max_fdr: 0.1", 'did you mean "max_fdr", under "policy"?'),
        ("policy: {rules: {label_flip: warn}}", 'did you mean "label-flip"?'),
        ("knn: {wibble: 1}", "the keys here are k, min_vote"),
        ("policy: {max_fdr: 5}", "policy.max_fdr must be at most 1, not 5"),
        ("policy: {max_fdr: 5%}", "policy.max_fdr must be a number, not 5%"),
        ("policy: {max_fdr: .nan}", "must be a number"),
        ("policy: {max_fdr: }", "must be a number"),
        ("knn: {k: 2.5}", "knn.k must be a whole number"),
        ("outliers: {z: 0}", "must be above 0"),
        ("method: best", 'must be one of "calibrated", "paper", not "best"'),
        ("label: a\nlabel: b", ':2: "label" is set twice'),
        ("datasets:\n  - label: a", 'needs a "path"'),
        ("datasets: [{path: ../a.csv}]", "outside the repository"),
        ("datasets: [{path: a.csv}, {path: ./a.csv}]", "a.csv has two entries"),
        ("datasets: a.csv", "datasets must be a list"),
        ("brand_new: 1\nversion: 2", "reads version 1, not 2"),
        ("- a", "must be a mapping"),
        ("a: b\n\tc: d", "policy.yaml:2: "),
        ("datasets:\n  - path: *.csv", "quote"),
        ("label: \0", "not YAML"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        parse(text)


def test_overrides_are_checked_and_leave_the_rest():
    settings = override(Settings(knn=Knn(k=3)), {"knn": {"min_vote": 1}, "key": ("id",), "label": 4})
    assert (settings.knn, settings.key, settings.label) == (Knn(3, 1.0), ("id",), "4")
    with pytest.raises(PolicyError, match="at least 1"):
        override(Settings(), {"knn": {"k": 0}})


def test_the_schema_has_a_key_for_each_setting():
    def names(settings, prefix=""):
        for field in fields(settings):
            value = getattr(settings, field.name)
            yield from names(value, f"{field.name}.") if is_dataclass(value) else [prefix + field.name]

    assert sorted(keys(schema.SETTINGS)) == sorted(names(Settings()))


def listed_rules(policy):
    """The rules that the schema offers to editors: at the top level, and in a data set."""
    sections = policy, policy["properties"]["datasets"]["items"]
    return [each["properties"]["policy"]["properties"]["rules"]["properties"] for each in sections]


def test_the_published_schema_is_the_one_in_force():
    published = json.loads((PROJECT / "securelearn_guard/config/policy.schema.json").read_text())
    in_force = json.loads(json.dumps(schema.POLICY))
    # A rule that is newer than the published copy is allowed by it all the same.
    for current, listed in zip(listed_rules(in_force), listed_rules(published), strict=True):
        for name in current.keys() - listed.keys():
            del current[name]
    assert published == in_force, "run: python -m securelearn_guard.config.schema"
    jsonschema.validate({"policy": {"rules": {"newer": "warn"}}}, published)
    # Editors read YAML 1.2, in which off is a word.
    jsonschema.validate(yaml.safe_load(VERSION_1.read_text().replace("off", '"off"')), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"policy": {"max_fdrr": 0.1}}, published)


def test_the_manual_has_each_setting_and_valid_examples():
    page = (PROJECT / "docs/policy.md").read_text()
    assert [key for key in keys(schema.POLICY) if f"`{key}`" not in page] == []
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert any(policy.datasets for policy in list(map(parse, examples)))
