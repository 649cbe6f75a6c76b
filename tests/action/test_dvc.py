"""The Action fetches from DVC's remote what the check needs, and only that."""

import hashlib
import os
import re
import shutil

import pytest

from tests.action.hub import DATA
from tests.action.test_gitlab import JOB, PAGE
from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED, sample

MODEL = "weights"


def is_cached(clone, text):
    md5 = hashlib.md5(text.encode()).hexdigest()
    return (clone.path / ".dvc/cache/files/md5" / md5[:2] / md5[2:]).exists()


def reviewed(job):
    return [(file["verdict"], file["reviewed_rows"]) for file in job.files]


@pytest.mark.parametrize("targets", [(), ("data",)], ids=["files", "folder"])
def test_a_push_of_several_commits_with_a_pinned_base(hub, action, add, targets):
    add({DATA: TRUSTED, "data/model.bin": "old"}, *targets)
    hub.push({POLICY: policy(DATA, more="base: v1\n")})
    hub.origin.git("tag", "v1", "main")
    add({DATA: HONEST}, *targets)
    hub.push({})
    add({DATA: HONEST + sample(30, seed=2), "data/model.bin": MODEL}, *targets)
    hub.work.commit()
    event = hub.push({"notes.txt": "later"})
    clone = hub.checkout(event.sha, depth=2)
    assert reviewed(action(event, clone)) == [("pass", 90)]
    assert is_cached(clone, TRUSTED.csv()) and not is_cached(clone, MODEL)
    assert clone.git("status", "--porcelain") == ""
    assert action(event, clone).installed == ["libraries"]


def test_a_renamed_data_set_is_followed(hub, action, add):
    add({DATA: TRUSTED})
    hub.push({POLICY: policy(DATA)})
    hub.switch("topic")
    (hub.work.path / f"{DATA}.dvc").unlink()
    add({"data/new.csv": POISONED})
    assert reviewed(action(hub.propose({POLICY: policy("data/new.csv")}))) == [("fail", 60)]


@pytest.mark.parametrize("targets", [(), ("data",)], ids=["files", "folder"])
def test_without_the_remote_only_a_change_to_data_is_an_error(hub, action, add, targets):
    add({DATA: TRUSTED}, *targets)
    hub.push({POLICY: policy(DATA)})
    hub.switch("topic")
    add({"model.bin": MODEL})
    code = hub.propose({"model.py": "pass\n"})
    shutil.rmtree(hub.folder / "store")
    job = action(code)
    assert (job.result, job.installed) == (("pass", 0), [])

    add({DATA: HONEST}, *targets)
    shutil.rmtree(hub.folder / "store")
    job = action(hub.propose({}))
    assert job.result == ("error", 2)
    assert "DVC could not fetch the data" in job.summary


def test_dvcs_own_error_goes_to_the_log_alone(hub, action, add):
    add({DATA: TRUSTED})
    event = hub.push({POLICY: policy(DATA), ".dvc/config": "[core]\nremote = forgotten\n"})
    job = action(event)
    assert job.result == ("error", 2)
    assert "forgotten" in job.log and "forgotten" not in job.summary


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a folder away")
def test_a_container_job_whose_workspace_another_user_owns(hub, action, add):
    add({DATA: POISONED})
    event = hub.push({POLICY: policy(DATA)})
    clone = hub.checkout(event.sha)
    clone.run("chown", "-R", "1001", ".", check=True)
    assert [file["rows"] for file in action(event, clone).files] == [360]


def test_the_gitlab_job_with_the_line_for_dvc(hub, add):
    add({DATA: TRUSTED})
    fork = hub.push({POLICY: policy(DATA)}).sha
    add({DATA: POISONED})
    head = hub.work.commit()
    hub.work.git("push", "origin", "HEAD:refs/heads/topic")
    *fetch, check = JOB["script"]
    script = "\n".join([*fetch, re.search("`(for commit .*done)`", PAGE)[1], check])
    variables = {
        "CI_COMMIT_SHA": head,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork,
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
    }
    outcome = hub.checkout(head).run("sh", "-ec", script, env=variables)
    assert (outcome.code, "60 rows added" in outcome.stdout) == (1, True), outcome.output
