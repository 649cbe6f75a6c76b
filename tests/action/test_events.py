"""Each event is reviewed against the commit that it builds on, whatever the clone holds."""

import shutil
from dataclasses import replace

import pytest

from tests.action.hub import DATA, LAX, Event
from tests.action.server import BASIC, TOKEN
from tests.support import targets
from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample
from tests.support.tools import require

PASS, FAIL, ERROR = ("pass", 0), ("fail", 1), ("error", 2)


def reviewed(job):
    (file,) = job.files
    return file["verdict"], file["mode"], file["reviewed_rows"]


@pytest.mark.parametrize("depth", [1, 2, 0])
def test_a_pull_request_is_reviewed_in_a_clone_of_any_depth(hub, action, depth):
    hub.start()
    hub.propose({DATA: POISONED})
    event = hub.propose({"notes.txt": "The poison is not in the last commit."})
    clone = hub.checkout(event.sha, depth)
    assert reviewed(action(event, clone)) == ("fail", "review", 60)
    assert clone.git("rev-parse", "--is-shallow-repository") == str(depth > 0).lower()
    assert clone.git("status", "--porcelain", "--ignored") == ""
    assert "extraheader" not in clone.git("config", "--list")


def test_rows_that_the_base_gained_meanwhile_are_not_the_pull_requests(hub, action):
    hub.start()
    hub.propose({DATA: POISONED})
    hub.push({DATA: sample(40, seed=5) + TRUSTED})
    job = action(hub.propose())
    assert reviewed(job) == ("fail", "review", 60)
    assert "Merge the base branch into yours" in job.summary


@pytest.mark.parametrize("ref", ["main", "topic"])
def test_checking_out_another_commit_hides_nothing(hub, action, ref):
    hub.start()
    event = hub.propose({DATA: POISONED})
    assert action(event, hub.checkout(hub.work.git("rev-parse", ref))).result == FAIL


def test_without_a_merge_commit_the_base_is_the_fork_point(hub, action):
    hub.start()
    event = hub.propose({DATA: POISONED})
    event = replace(event, sha=hub.pull["head"]["sha"])
    assert reviewed(action(event)) == ("fail", "review", 60)


def test_a_merge_of_an_earlier_head_is_an_error(hub, action):
    hub.start()
    stale = hub.propose({DATA: HONEST})
    hub.propose({DATA: POISONED})
    job = action(stale)
    assert job.result == ERROR
    assert "is not the merge of the pull request's head" in job.log


@pytest.mark.parametrize("depth", [1, 2, 0])
def test_a_retargeted_pull_request_answers_for_the_branch_that_it_was_stacked_on(hub, action, depth):
    hub.start()
    hub.push({DATA: POISONED} | LAX, "parent")
    hub.work.git("branch", "topic", "parent")
    stacked = hub.propose({"notes.txt": "harmless"}, onto="parent")
    assert action(stacked).outputs["checked"] == "0"
    hub.push({"other.txt": "Main moves on."})
    event = hub.retarget("main")
    assert reviewed(action(event, hub.checkout(event.sha, depth))) == ("fail", "review", 60)


def test_a_merge_with_a_time_of_lax_policy_gains_nothing(hub, action):
    hub.start(LAX)
    hub.push(None, "old")
    hub.propose({DATA: POISONED}, onto="old")
    hub.push({POLICY: policy(DATA)})
    assert action(hub.retarget("main")).result == FAIL
    assert action(hub.review("keeper")).result == FAIL


def test_the_merge_is_still_reviewed_once_the_base_has_moved_on_and_the_clone_loses_no_history(hub, action):
    for _ in range(12):
        base = hub.start().sha
    event = hub.propose({DATA: POISONED})
    clone = hub.checkout(event.sha, depth=9)
    history = set(clone.git("rev-list", "HEAD").split())
    for _ in range(6):
        hub.work.git("switch", "main")
        hub.work.commit({DATA: HONEST})
    hub.push()
    job = action(event, clone)
    assert reviewed(job) == ("fail", "review", 60)
    assert f"--base {base}" in job.summary
    assert history <= set(clone.git("rev-list", "HEAD").split())


def test_a_workspace_that_another_user_owns_is_checked(hub, action):
    hub.start()
    event = hub.propose({DATA: POISONED})
    clone = hub.checkout(event.sha)
    job = action(event, clone, env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert reviewed(job) == ("fail", "review", 60)
    assert "dubious" in clone.run("git", "status", env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}).stderr


def test_the_runners_own_git_settings_still_hold(hub, action, monkeypatch):
    hub.start()
    event = hub.propose({DATA: HONEST})
    (hub.folder / ".gitconfig").write_text('[protocol "http"]\nallow = never\n')
    clone = hub.checkout(event.sha)
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    assert "transport 'http' not allowed" in action(event, clone, env={"HOME": str(hub.folder)}).log


def test_a_push_is_reviewed_whole(hub, action):
    hub.start()
    hub.work.commit({DATA: POISONED})
    assert reviewed(action(hub.push({"notes.txt": "later"}))) == ("fail", "review", 60)


def test_the_first_push_is_audited(hub, action):
    assert reviewed(action(hub.start({DATA: flip(TRUSTED)}))) == ("fail", "audit", 300)


@pytest.mark.parametrize("forced", [False, True])
def test_a_new_or_rewritten_branch_is_reviewed_from_its_fork_point(hub, action, forced):
    hub.start()
    hub.switch("topic")
    if forced:
        hub.push({DATA: POISONED}, "topic")
    for _ in range(6):
        hub.work.commit({DATA: POISONED})
    hub.push({DATA: flip(TRUSTED, 0.02)})
    assert reviewed(action(hub.push(None, "topic", forced))) == ("fail", "review", 60)


def test_forking_from_a_time_of_lax_policy_gains_nothing(hub, action):
    hub.start(LAX)
    hub.switch("topic")
    hub.push({POLICY: policy(DATA)})
    assert action(hub.push({DATA: POISONED}, "topic")).result == FAIL


@pytest.mark.parametrize(("data", "result"), [(HONEST, PASS), (POISONED, FAIL)])
def test_a_merge_queue(hub, action, data, result):
    hub.start()
    hub.propose({DATA: data})
    assert action(hub.enqueue()).result == result


def test_a_scheduled_run_audits(hub, action):
    hub.start({DATA: flip(TRUSTED)})
    event = Event("schedule", hub.push({"notes.txt": "later"}).sha, {})
    assert reviewed(action(event)) == ("fail", "audit", 300)


@pytest.mark.parametrize("name", ["pull_request_target", "issue_comment", "workflow_run"])
def test_an_event_that_does_not_hold_the_change_is_refused(hub, action, name):
    main = hub.start().sha
    job = action(replace(hub.propose({DATA: POISONED}), name=name, sha=main), report_only=True)
    assert job.result == ERROR
    assert "run this Action on pull_request" in job.log


def test_a_pinned_tag_is_fetched(hub, action):
    hub.start({POLICY: policy(DATA, more="base: v1\n")})
    hub.origin.git("tag", "v1", "main")
    hub.push({DATA: HONEST})
    job = action(hub.propose({DATA: HONEST + sample(30, seed=2)}))
    assert reviewed(job) == ("pass", "review", 90)


@pytest.mark.parametrize("kept", [False, True])
def test_both_versions_come_from_lfs(hub, action, kept):
    require("git-lfs")
    hub.work.git("lfs", "install", "--local")
    hub.work.git("lfs", "track", "*.csv")
    hub.start()
    event = hub.propose({DATA: POISONED})
    clone = hub.checkout(event.sha)
    assert (clone.path / DATA).read_text().startswith("version https://git-lfs")
    if kept:  # as the checkout leaves it, unless told not to persist credentials
        clone.git("config", "http.extraheader", f"AUTHORIZATION: {BASIC}")
    assert reviewed(action(event, clone)) == ("fail", "review", 60)


def test_a_base_that_cannot_be_fetched_is_an_error(hub, action):
    hub.start()
    job = action(hub.propose({DATA: HONEST}), token=TOKEN + "-expired")
    assert job.result == ERROR
    assert "git fetch failed" in job.summary


def test_a_job_without_a_checkout_is_told_so(hub, action, monkeypatch):
    event = hub.start()
    clone = hub.checkout(event.sha)
    shutil.move(clone.path / ".git", hub.folder / "moved")
    monkeypatch.setattr(type(clone), "git", lambda *args: "")
    job = action(event, clone)
    assert job.result == ERROR
    assert "run actions/checkout" in job.log


@pytest.mark.parametrize("can_filter", ["true", "false"])
def test_a_data_set_that_comes_back_is_reviewed_though_the_clone_is_shallow(hub, action, can_filter):
    hub.origin.git("config", "uploadpack.allowFilter", can_filter)
    hub.start()
    hub.work.git("rm", DATA)
    for number in range(3):
        hub.push({"notes.txt": str(number)})
    assert reviewed(action(hub.propose({DATA: POISONED}))) == ("fail", "review", 60)


def test_a_mistyped_path_is_an_error_though_the_clone_is_shallow(hub, action):
    hub.start({POLICY: policy("data/trian.csv")})
    hub.push({"notes.txt": "Later."})
    assert action(hub.propose({DATA: POISONED})).result == ERROR


def test_json_that_is_no_data_installs_nothing(hub, action):
    hub.push({"README": "No policy."})
    job = action(hub.propose({"package.json": '{"name": "app", "label": "App"}'}))
    assert (job.result, job.installed, "package.json" in job.summary) == (PASS, [], False)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_pull_request_of_false_numbers_or_tags_fails(hub, action, task):
    hub.start()
    trusted = targets.as_csv(targets.HONEST[task][: targets.OLD])
    hub.push({POLICY: policy(DATA, more=f"    task: {task}\n"), DATA: trusted})
    job = action(hub.propose({DATA: targets.as_csv(targets.FALSE[task])}))
    assert reviewed(job) == ("fail", "review", targets.NEW)
