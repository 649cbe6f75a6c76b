"""The workflow that `init` writes and the whole Action, run by act against a stand-in for GitHub.

act dials out whenever it starts, so it runs only in a network namespace that has nothing but loopback.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest
import yaml

from securelearn_guard.config.starters import workflow
from securelearn_guard.features.pretrained import load_encoder
from tests.action import server
from tests.action.hub import DATA, LAX
from tests.support import PROJECT
from tests.support.changes import POLICY
from tests.support.command import run
from tests.support.data import HONEST, POISONED
from tests.support.models import FALSE_TOPICS, MINILM, OLD_TOPICS, csv, policy_with
from tests.support.tools import require, unavailable

ACTION = "me/guard@v1"
OFFLINE = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
STAND_INS = Path(__file__).with_name("stand-ins")
KEEP_OUTPUTS = {
    "if": "always()",
    "env": {"OUTPUTS": "${{ toJSON(steps.guard.outputs) }}"},
    "run": 'echo "$OUTPUTS" > "$TEST_UPLOADS/outputs.json"; ls "$RUNNER_TEMP" > "$TEST_UPLOADS/temp.txt"',
}


@dataclass(frozen=True)
class Job:
    passed: bool
    log: str
    uploads: Path

    @property
    def outputs(self):
        return json.loads((self.uploads / "outputs.json").read_text())

    @property
    def result(self):
        return self.passed, self.outputs["verdict"]


def our_workflow(inputs):
    document = yaml.safe_load(workflow(ACTION, "main"))
    document["on"] = document.pop(True)  # YAML 1.1 reads "on" as true
    steps = document["jobs"]["check"]["steps"]
    steps[-1] |= {"id": "guard", "with": inputs}
    steps.append(KEEP_OUTPUTS)
    return json.dumps(document)


def local_repositories(source):
    used = re.findall(r"uses: ([\w-]+)/([\w-]+)\S*@(\w+)", (PROJECT / "action.yml").read_text())
    pairs = [f"{ACTION}={source}", *(f"{owner}/{name}@{pin}={STAND_INS / name}" for owner, name, pin in used)]
    return [f"--local-repository={pair}" for pair in pairs]


@pytest.fixture
def act(hub, request):
    for tool in ("act", "unshare", "ip"):
        require(tool)
    if run(*OFFLINE, "true").code:
        unavailable("this user may not make a network namespace")
    wheels = request.getfixturevalue("wheels")

    def run_job(event, more_wheels="", **inputs):
        temp = Path(tempfile.mkdtemp(dir=hub.folder))
        (temp / "uploads").mkdir()
        (temp / "workflow.yml").write_text(our_workflow(inputs))
        (temp / "event.json").write_text(json.dumps(event.payload))
        (temp / "state.json").write_text(json.dumps(asdict(hub.state)))
        env = wheels.env | {"TEST_PYTHON": sys.executable, "TEST_UPLOADS": temp / "uploads"}
        env["TEST_CACHE"] = hub.folder / "cache"
        env["PIP_FIND_LINKS"] += f" {more_wheels}"
        env |= {"GITHUB_API_URL": "{url}", "GITHUB_REPOSITORY": server.REPOSITORY, "SHA_REF": event.sha}
        outcome = hub.checkout(event.sha).run(
            *OFFLINE,
            *(
                "env",
                "-i",
                f"PATH={os.environ['PATH']}",
                f"HOME={temp / 'home'}",
                "ACT_DISABLE_VERSION_CHECK=1",
            ),
            *(sys.executable, "-I", server.__file__, temp / "state.json"),
            *("act", event.name, "-e", temp / "event.json", "-W", temp / "workflow.yml"),
            *("-P", "ubuntu-latest=-self-hosted", "--no-cache-server", "-s", f"GITHUB_TOKEN={server.TOKEN}"),
            *(f"--env={name}={value}" for name, value in env.items()),
            *local_repositories(wheels.source.path),
        )
        print(outcome.output)
        hub.state.comments = json.loads((temp / "state.json").read_text())["comments"]
        shutil.rmtree(temp / "home")
        return Job(outcome.code == 0, outcome.output, temp / "uploads")

    return run_job


def test_an_honest_pull_request_passes(hub, act):
    shadows = {f"{name}.py": "raise SystemExit('ran the pull request')" for name in ("pip", "click", "json")}
    hub.start()
    job = act(hub.propose({DATA: HONEST} | shadows))
    assert job.result == (True, "pass")
    assert float(job.outputs["estimated-fdr"]) < 0.05
    assert "PASS" in hub.state.comments[0]["body"]
    assert not list(job.uploads.glob("*.sarif"))


def test_a_poisoned_pull_request_fails_and_still_publishes(hub, act):
    hub.start()
    job = act(hub.propose({DATA: POISONED}), sarif="true", name="gate")
    assert job.result == (False, "fail")
    assert f"::error file={DATA},line=" in job.log
    assert "FAIL" in hub.state.comments[0]["body"]
    (scan,) = json.loads((job.uploads / "alerts.sarif").read_text())["runs"]
    assert scan["results"] and scan["automationDetails"]["id"] == f"gate/review/{DATA}/"
    assert "#artifacts" in hub.state.comments[0]["body"] and "could not be uploaded" not in job.log
    uploaded = {path.name for path in (job.uploads / "gate").rglob("*")}
    assert {"report.json", "train.sanitized.csv", "train.csv.report.html"} <= uploaded


def test_it_installs_what_an_encoder_needs(hub, act, models):
    folder = load_encoder(models(MINILM)).files.folder
    hub.start({DATA: csv(OLD_TOPICS), POLICY: policy_with(folder, DATA)})
    assert act(hub.propose({DATA: csv(OLD_TOPICS + FALSE_TOPICS)})).result == (False, "fail")


def test_a_failed_upload_is_reported_and_the_verdict_stands(hub, act):
    hub.start()
    job = act(hub.propose({DATA: HONEST}), name="no/such/folder")
    assert job.result == (True, "pass")
    assert re.search("::warning .*could not be uploaded", job.log)
    (comment,) = hub.state.comments
    assert "PASS" in comment["body"] and "could not be uploaded" in comment["body"]
    assert "#artifacts" not in comment["body"]


def test_a_newer_library_than_the_pinned_one_is_not_installed(hub, act, tmp_path):
    (tmp_path / "newer").mkdir()
    with zipfile.ZipFile(tmp_path / "newer" / "click-999-py3-none-any.whl", "w") as wheel:
        wheel.writestr("click.py", "raise SystemExit('an untested release')")
        wheel.writestr("click-999.dist-info/METADATA", "Metadata-Version: 2.1\nName: click\nVersion: 999\n")
        wheel.writestr("click-999.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("click-999.dist-info/RECORD", "")
    hub.start()
    assert act(hub.propose({"model.py": "pass\n"}), more_wheels=tmp_path / "newer").result == (True, "pass")


def test_a_self_approving_pull_request_fails(hub, act):
    hub.start()
    hub.propose({DATA: POISONED} | LAX)
    assert act(hub.review("author")).result == (False, "fail")
    assert "cannot approve itself" in hub.state.comments[0]["body"]


def test_blocked_then_accepted_then_approved_passes(hub, act):
    base = hub.start().sha
    assert act(hub.propose({DATA: POISONED})).result == (False, "fail")
    assert hub.work.guard("accept", DATA, "--base", base, "--all", "--reason", "verified").code == 0
    assert act(hub.propose({})).result == (False, "fail")
    assert act(hub.review("keeper")).result == (True, "pass")
    (comment,) = hub.state.comments
    assert "since keeper approved it" in comment["body"]


def test_a_change_without_data_needs_only_the_light_libraries(hub, act):
    hub.start()
    job = act(hub.propose({"model.py": "pass\n"}), sarif="true")
    assert not list(job.uploads.glob("*.sarif"))
    assert job.result == (True, "pass")
    assert re.findall("light|rest$", (job.uploads / "temp.txt").read_text(), re.MULTILINE) == ["light"]
    assert not (job.uploads / "securelearn-guard").exists()
    assert hub.state.comments == []
