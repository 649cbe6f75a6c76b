"""A verdict for each annotator or vendor, and dropping one."""

import io
import json
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from securelearn_guard import GuardError, check, sanitize
from securelearn_guard.noise.rate import FALSE_ALARM_RATE
from securelearn_guard.noise.sources import fit_shares
from tests.rules.cases import altered, failed_rules, flagged, flipped, join, members, table
from tests.support.changes import POLICY, policy, staged

TRUSTED = table(600).assign(vendor="staff")
HONEST = table(1200, seed=1).assign(vendor=["acme", *"bcdefg" * 3, "b"] * 60)
ACME = HONEST.index[HONEST.vendor == "acme"]
BATCH = flipped(HONEST, ACME)
LAX = {"policy": {"max_class_fdr": 0.3}}
BY_VENDOR = policy("train.csv", more="    source: vendor\n")


def review(batch, **options):
    return check(join(TRUSTED, batch), reference=TRUSTED, source="vendor", **options)


def failing(report):
    return list(report.sources.index[report.sources.verdict == "fail"])


def csv(*parts):
    return join(*parts).to_csv(index=False)


@pytest.fixture
def project(repo):
    repo.commit({POLICY: BY_VENDOR, "train.csv": csv(altered(TRUSTED, [0, 1], vendor="acme"))})
    return repo


def deliver(project, batch):
    before = (project.path / "train.csv").read_text()
    return before, staged(project, {"train.csv": before + batch.to_csv(index=False, header=False)})


def test_a_vendor_who_hides_in_a_large_batch_fails_by_name():
    assert check(join(TRUSTED, BATCH), reference=TRUSTED, ignore="vendor", max_fdr=0.1, settings=LAX).passed
    report = review(BATCH, max_fdr=0.1, settings=LAX)
    assert (failed_rules(report), failing(report)) == ({"source"}, ["acme"])
    assert report.sources.rows.to_dict() == BATCH.vendor.value_counts().to_dict()
    assert report.sources.estimated_fdr["acme"] > 0.9 and report.sources.estimated_fdr[1:].max() < 0.03
    assert len(flagged(report) & set(ACME + len(TRUSTED))) >= 57


def test_an_audit_names_the_vendor_too():
    assert failing(check(BATCH, source="vendor")) == ["acme"]


def test_honest_vendors_pass_though_one_supplies_a_single_class():
    report = review(altered(HONEST, members(HONEST, "ash", 80), vendor="ash only"))
    assert (report.passed, failing(report), len(report.sources)) == (True, [], 8)


@pytest.mark.parametrize("sources", [1, 20, 500])
def test_many_sources_at_the_limit_seldom_give_one_false_alarm(sources):
    rng, codes, alarms = np.random.default_rng(sources), np.repeat(np.arange(sources), 12), 0
    for _ in range(80):
        is_false = rng.random(len(codes)) < 0.05
        log_ratios = rng.normal(np.where(is_false, 4.5, -4.5), 3)
        alarms += fit_shares([log_ratios], np.ones(len(codes)), codes, sources, 0.05)[1].any()
    assert alarms <= 80 * FALSE_ALARM_RATE


def test_leaving_the_name_out_hides_nothing():
    batch = altered(BATCH, ACME, vendor=None)
    assert failing(review(batch)) == [""]
    copy = sanitize(join(TRUSTED, batch), reference=TRUSTED, source="vendor", drop_source="", fort=False)
    assert copy.data.vendor.notna().all()


def test_a_source_whose_labels_were_only_corrected_gets_no_verdict():
    assert check(HONEST, reference=BATCH, source="vendor").sources.empty


def test_a_source_column_that_is_not_there_is_an_error():
    with pytest.raises(GuardError, match='did you mean "vendor"'):
        check(HONEST, source="vender")


def test_a_plain_repair_brings_the_vendor_within_the_policy():
    copy = sanitize(join(TRUSTED, BATCH), reference=TRUSTED, source="vendor", fort=False).data
    assert check(copy, reference=TRUSTED, source="vendor").passed


def test_the_step_that_a_failure_gives_drops_the_vendor_and_can_be_undone(project):
    before, outcome = deliver(project, BATCH)
    assert (outcome.code, outcome.file["sources"][0]["name"]) == (1, "acme")
    delivered = (project.path / "train.csv").read_text()
    assert "sanitize train.csv --drop-source acme --in-place" in project.guard("hook", "train.csv").output
    said = project.guard("sanitize", "train.csv", "--drop-source", "acme", "--in-place").stdout
    assert 'dropped 60 rows from "acme"; kept 2 already trusted' in said
    mended = (project.path / "train.csv").read_text()
    assert mended == before + HONEST.drop(ACME).to_csv(index=False, header=False)
    assert staged(project).code == 0
    (manifest,) = project.path.glob(".securelearn-guard/train.csv.*-*.manifest.json")
    assert json.loads(manifest.read_text())["dropped_sources"] == ["acme"]
    assert project.guard("sanitize", "train.csv", "--undo", manifest, "--in-place").code == 0
    assert (project.path / "train.csv").read_text() == delivered


def test_sources_that_pass_can_be_dropped_and_may_be_numbers():
    rows = HONEST.assign(vendor=HONEST.index % 4)
    assert set(sanitize(rows, source="vendor", drop_source=[0, 3]).data.vendor) == {1, 2}


@pytest.mark.parametrize(
    ("name", "hint"), [("Acme", 'did you mean "acme"'), ("staff", 'no row from "staff" is under review')]
)
def test_a_name_that_would_drop_nothing_is_refused(project, name, hint):
    deliver(project, HONEST[:100])
    outcome = project.guard("sanitize", "train.csv", "--drop-source", name, "--in-place")
    assert (outcome.code, hint in outcome.stderr, project.git("diff", "--name-only")) == (2, True, "")


def test_dropping_needs_a_column_of_sources():
    with pytest.raises(GuardError, match="--source"):
        sanitize(HONEST, drop_source="acme")


def test_a_name_stays_text_in_every_report():
    name = "-$(x) `y`|<b>@z\x1b[31m\n::error::'\u202e"
    report = review(altered(BATCH, ACME, vendor=name))
    assert json.loads(report.render("json"))["files"][0]["sources"][0]["name"] == name
    for format in ("text", "markdown", "github", "sarif", "junit"):
        shown = report.render(format)
        assert "(x)" in shown and not {"\x1b", "\u202e"} & set(shown) and "\n::error::" not in shown
    ElementTree.fromstring(report.render("junit"))
    prose = "".join(report.render("markdown").split("```")[::2])
    assert "<b>" not in prose and "@z" not in prose and "| Source | Rows |" in prose
    word = report.render("text").partition("--drop-source ")[2].partition(" --in-place")[0]
    assert subprocess.check_output(["bash", "-c", f"printf %s {word}"]).decode() == name


def test_init_proposes_a_column_that_names_who_supplied_each_row(repo):
    arrays = io.BytesIO()
    np.savez(
        arrays, X=BATCH.filter(like="x"), y=BATCH.label.to_numpy(str), annotator=BATCH.vendor.to_numpy(str)
    )
    repo.commit(
        {
            "a.csv": csv(BATCH.rename(columns={"vendor": "Worker ID"})),
            "b.npz": arrays.getvalue(),
            "c.csv": csv(TRUSTED.drop(columns="vendor").assign(source=TRUSTED.index * 1.5, coder_age=30)),
        }
    )
    outcome = repo.guard("init")
    entries = yaml.safe_load((repo.path / POLICY).read_text())["datasets"]
    assert [entry.get("source") for entry in entries] == ["Worker ID", "annotator", None]
    assert '"Worker ID" names 7 sources, of which 1 would fail an audit' in outcome.stdout


def test_a_vendor_of_false_numbers_fails_by_name():
    rng = np.random.default_rng(0)
    rows = join(TRUSTED, HONEST)
    honest = rows.assign(label=rows.x0 + rows.x1 + rng.normal(0, 0.5, len(rows)))
    its = ACME + len(TRUSTED)
    false = altered(honest, its, label=rng.permutation(honest.label[its]))
    options = {"reference": honest[: len(TRUSTED)], "source": "vendor", "task": "regression"}
    assert (failing(check(false, **options)), failing(check(honest, **options))) == (["acme"], [])
