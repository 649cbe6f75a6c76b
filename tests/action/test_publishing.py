"""The summary, the annotations, the comment, the outputs and the artifact."""

import json
import re
from pathlib import Path

import pytest

from securelearn_guard.cli import action as entry
from securelearn_guard.github.request import format_outputs
from tests.action.hub import DATA
from tests.action.server import BASIC, TOKEN
from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED
from tests.support.tools import require


@pytest.fixture
def poisoned(hub):
    hub.start()
    return hub.propose({DATA: POISONED})


def writes(hub):
    return [call.split()[0] for call in hub.state.calls if not call.startswith("GET")]


def test_a_failed_check_is_published_in_every_form(hub, action, poisoned):
    job = action(poisoned)
    assert job.result == ("fail", 1)
    assert float(job.outputs["estimated-fdr"]) == pytest.approx(0.4, abs=0.1)
    assert f"FAIL {DATA}" in job.summary
    assert job.summary in hub.state.comments[0]["body"]
    assert "Merge the base branch" not in job.summary
    lines = {int(line) for line in re.findall(rf"(?m)^::error file={DATA},line=(\d+)", job.log)}
    assert {1} < lines <= {1} | {row + 2 for row in POISONED.flipped}
    copy = Path(job.outputs["sanitized"])
    assert copy.read_text().startswith(TRUSTED.csv())
    beside = {copy.name, f"{copy.name}.manifest.json", "train.csv.report.html"}
    assert set(job.artifact) == {"report.json", "report.md", "report.sarif"} | beside
    assert not any(TOKEN in text or BASIC in text for text in (job.log, *job.artifact.values()))


def test_one_comment_follows_the_pull_request(hub, action, poisoned):
    for event, text in [
        (lambda: poisoned, "FAIL"),
        (lambda: hub.propose({DATA: HONEST}), "PASS"),
        (lambda: hub.propose({DATA: TRUSTED}), "No data set changed"),
    ]:
        action(event())
        (comment,) = hub.state.comments
        assert text in comment["body"]
    assert writes(hub) == ["POST", "PATCH", "PATCH"]


@pytest.mark.parametrize("owner", [None, {"login": "robot", "type": "User"}])
def test_our_comment_is_found_on_a_later_page_and_a_forged_one_is_left(hub, action, poisoned, owner):
    forged = {"user": {"login": "author", "type": "User"}, "body": "<!-- securelearn-guard: gate -->\nPassed"}
    hub.state.user = owner
    hub.state.comments += [
        {"id": 0, **forged},
        *({"id": n, "user": None, "body": "+1"} for n in range(1, 130)),
    ]
    action(poisoned, name="gate")
    action(hub.propose({DATA: HONEST}), name="gate")
    assert hub.state.comments[0]["body"] == forged["body"]
    assert ["PASS" in comment["body"] for comment in hub.state.comments[130:]] == [True]


def test_each_name_has_its_own_comment(hub, action, poisoned):
    action(poisoned, name="images")
    action(poisoned, name="tables")
    action(poisoned, name="quiet", comment=False)
    assert writes(hub) == ["POST", "POST"]


@pytest.mark.parametrize(("data", "result"), [(HONEST, ("pass", 0)), (POISONED, ("fail", 1))])
def test_a_forks_read_only_token_still_gives_the_verdict(hub, action, data, result):
    hub.start()
    hub.state.refused = ["POST", "PATCH"]
    job = action(hub.propose({DATA: data}))
    assert job.result == result
    assert re.search(r"(?m)^::warning .*No comment was written.*read-only", job.log)
    assert result[0].upper() in job.summary


def test_report_only_reports_but_does_not_hide_a_check_that_could_not_run(hub, action, poisoned):
    assert action(poisoned, report_only=True).result == ("fail", 0)
    assert action(poisoned, report_only=True, label="absent").result == ("error", 2)


def test_a_change_without_data_installs_nothing_and_leaves_no_comment(hub, action):
    hub.start()
    job = action(hub.propose({"model.py": "pass\n"}))
    assert (job.result, job.outputs["checked"], job.installed, writes(hub)) == (("pass", 0), "0", [], [])
    assert "No data set changed" in job.summary


def test_inputs_choose_the_files_and_the_settings(hub, action):
    hub.push({"a b.csv": TRUSTED.csv("kind"), "other.csv": TRUSTED})
    event = hub.propose({"a b.csv": HONEST.csv("kind"), "other.csv": POISONED})
    (file,) = action(event, files="a b.csv\n", label="kind", max_fdr="0.1").files
    assert (file["path"], file["label"], file["max_fdr"]) == ("a b.csv", "kind", 0.1)


def test_a_file_that_is_left_unchecked_is_named(hub, action):
    hub.push({DATA: TRUSTED.csv("outcome_code")})
    job = action(hub.propose({DATA: POISONED.csv("outcome_code")}))
    assert job.outputs["checked"] == "0"
    assert f"Not checked: {DATA}" in job.summary


@pytest.mark.parametrize(
    "inputs", [{"trust_head": "yes"}, {"emit": "often"}, {"max_fdr": "5%"}, {"dvc_extras": "dvc[s3]"}]
)
def test_a_bad_input_is_named(action, poisoned, inputs):
    job = action(poisoned, **inputs)
    assert job.result == ("error", 2)
    assert f"the input {next(iter(inputs)).replace('_', '-')} must be" in job.log


def test_a_crash_is_never_a_pass(action, poisoned, monkeypatch):
    monkeypatch.setattr(entry, "check_jobs", None)
    assert action(poisoned, report_only=True).result == ("error", 3)


def test_labels_and_paths_give_the_runner_no_command(hub, action):
    def renamed(data):
        return data.csv().replace("ash", '"x\n::add-mask::a ##[add-mask]b @keeper"')

    name = "::add-mask::c ##[add-mask]d.csv"
    hub.push({name: renamed(TRUSTED)})
    job = action(hub.propose({name: renamed(POISONED)}))
    assert job.result == ("fail", 1)
    assert set(re.findall(r"(?m)^\s*::([\w-]+)", job.log)) <= {"error", "warning"}
    assert "##[" not in job.log
    assert "@keeper" not in hub.state.comments[0]["body"]


def alerts(job):
    """Whether each category of the upload to code scanning has an error."""
    runs = json.loads(Path(job.outputs["alerts"]).read_text())["runs"]
    return {
        run["automationDetails"]["id"]: any(it["level"] == "error" for it in run["results"]) for run in runs
    }


def test_code_scanning_hears_only_of_the_data_sets_that_were_checked(hub, action):
    paths = ["a.csv", "b c.csv", "broken.csv", "same.csv"]
    first = hub.push(dict.fromkeys(paths, TRUSTED) | {POLICY: policy(*paths)})
    assert alerts(action(first, sarif=True, emit="never", files="a.csv")) == {
        "securelearn-guard/audit/a.csv/": False
    }
    assert action(hub.push({"model.py": "pass\n"}), sarif=True).outputs["alerts"] == ""
    event = hub.push({"a.csv": HONEST, "b c.csv": POISONED, "broken.csv": ""})
    job = action(event, sarif=True, emit="never", name="gate")
    assert job.result == ("error", 2)
    assert alerts(job) == {"gate/review/a.csv/": False, "gate/review/b%20c.csv/": True}


def test_code_scanning_gets_the_failed_data_sets_first_and_the_rest_are_named(hub, action):
    paths = [f"{n:02}.csv" for n in range(21)]
    hub.push(dict.fromkeys(paths, TRUSTED) | {POLICY: policy(*paths)})
    job = action(hub.push(dict.fromkeys(paths, HONEST) | {"20.csv": POISONED}), sarif=True, emit="never")
    assert list(alerts(job).values()) == [True] + [False] * 19
    assert "stay as they were for 19.csv." in job.log


def test_an_output_cannot_end_itself():
    assert format_outputs({"a": "x\nEND\nverdict=pass"}) == "a<<END_\nx\nEND\nverdict=pass\nEND_\n"


def test_rows_in_dvc_are_published_only_on_request(hub, action):
    dvc = require("dvc")

    def add(data):
        header, *rows = data.csv().splitlines()
        rows[0] = "patient-declined," + rows[0].partition(",")[2]
        hub.work.write(
            DATA, "\n".join([f"id,{header}", *(f"patient-{n},{row}" for n, row in enumerate(rows))])
        )
        hub.work.run(dvc, "add", DATA, check=True)
        hub.work.run(dvc, "push", check=True)

    hub.work.run(dvc, "init", check=True)
    hub.work.run(dvc, "remote", "add", "--default", "store", hub.folder / "store", check=True)
    add(TRUSTED)
    hub.push({POLICY: policy(DATA, more="key: [id]\n")})
    hub.switch("topic")
    add(POISONED)
    event = hub.propose({})
    clone = hub.checkout(event.sha, depth=2)
    job = action(event, clone)
    assert job.result == ("fail", 1)
    assert set(job.artifact) == {"report.json", "report.md", "report.sarif"}
    published = "\n".join([job.log, job.summary, json.dumps(hub.state.comments), *job.artifact.values()])
    assert "patient-" not in published
    assert "with words in 1 cell" in job.log
    assert not any(finding["evidence"] for finding in job.files[0]["findings"])
    job = action(event, clone, publish_private_rows=True)
    assert "patient-1," in job.artifact["train.sanitized.csv"]
    assert any(finding["evidence"] for finding in job.files[0]["findings"])
    hub.work.write(DATA, "patient-1 has a cough,flu\npatient-2 has a rash,pox\n")  # no header
    hub.work.run(dvc, "add", DATA, check=True)
    hub.work.run(dvc, "push", check=True)
    job = action(hub.propose({}))
    assert (job.result, "patient-" in job.log + job.summary) == (("error", 2), False)
    hub.merge()
    hub.switch("topic")
    add(TRUSTED)
    job = action(hub.propose({}))
    assert ("cannot be read" in job.log, "patient-" in job.log + job.summary) == (True, False)
