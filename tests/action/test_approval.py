"""A change cannot approve itself, yet an honest one is never stuck."""

import shlex

import pytest

from tests.action.hub import DATA, LAX
from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED


@pytest.fixture
def lax(hub):
    """A poisoned pull request that also turns the rules off."""
    hub.start()
    return hub.propose({DATA: POISONED} | LAX)


def verdict(job):
    return job.outputs["verdict"]


def test_a_pull_request_cannot_approve_itself_and_is_told_the_way_through(action, lax):
    job = action(lax)
    assert verdict(job) == "fail"
    for text in (job.log, job.summary):
        assert "a maintainer other than its author" in text
        assert "merged on their own" in text
        assert "trust-head" in text


def test_deleting_the_policy_or_excluding_the_file_is_no_way_round(hub, action):
    hub.start()
    assert verdict(action(hub.propose({DATA: POISONED, POLICY: "exclude: [data]\n"}))) == "fail"
    (hub.work.path / POLICY).unlink()
    assert verdict(action(hub.propose({}))) == "fail"


@pytest.mark.parametrize(
    ("reviews", "expected"),
    [
        ([("keeper", "APPROVED")], "pass"),
        ([("keeper", "APPROVED"), ("keeper", "COMMENTED")], "pass"),
        ([("keeper", "CHANGES_REQUESTED"), ("keeper", "APPROVED")], "pass"),
        ([("visitor", "COMMENTED")] * 150 + [("keeper", "APPROVED")], "pass"),
        ([("author", "APPROVED")], "fail"),
        ([("visitor", "APPROVED")], "fail"),
        ([("keeper", "APPROVED", "Bot")], "fail"),
        ([("keeper", "COMMENTED")], "fail"),
        ([("keeper", "DISMISSED")], "fail"),
        ([("keeper", "APPROVED"), ("keeper", "CHANGES_REQUESTED")], "fail"),
    ],
)
def test_whose_review_counts(hub, action, lax, reviews, expected):
    events = [hub.review(*review) for review in reviews]
    job = action(events[-1], emit="never")
    assert verdict(job) == expected
    assert ("since keeper approved it" in job.summary) == (expected == "pass")


def test_an_approval_does_not_reach_a_later_commit(hub, action, lax):
    hub.review("keeper")
    assert verdict(action(lax)) == "pass"
    assert verdict(action(hub.propose({"notes.txt": "later"}))) == "fail"


def test_a_sign_off_counts_once_it_is_approved(hub, action):
    base = hub.start().sha
    hub.propose({DATA: POISONED})
    assert hub.work.guard("accept", DATA, "--base", base, "--change", "--reason", "a new meaning").code == 0
    assert verdict(action(hub.propose({}))) == "fail"
    job = action(hub.review("keeper"))
    assert (verdict(job), "signed off: a new meaning" in job.summary) == ("pass", True)


def test_an_approval_alone_does_not_let_poison_in(hub, action):
    hub.start()
    hub.propose({DATA: POISONED})
    assert verdict(action(hub.review("keeper"))) == "fail"


@pytest.mark.parametrize(("reviewer", "expected"), [("keeper", "pass"), ("visitor", "fail")])
def test_an_approval_follows_the_change_through_the_queue_and_onto_main(hub, action, lax, reviewer, expected):
    hub.review(reviewer)
    assert verdict(action(hub.enqueue())) == expected
    assert verdict(action(hub.merge())) == expected


def test_a_commit_pushed_along_with_an_approved_merge_is_not_approved(hub, action):
    hub.start()
    hub.propose({"notes.txt": "harmless"})
    hub.review("keeper")
    hub.switch("main")
    hub.work.commit({DATA: POISONED} | LAX)
    assert verdict(action(hub.merge())) == "fail"


def test_approvals_that_cannot_be_read_do_not_count(hub, action, lax):
    hub.review("keeper")
    hub.state.refused = ["GET"]
    job = action(lax)
    assert verdict(job) == "fail"
    assert "Approvals could not be read" in job.summary


def test_a_solo_maintainer_can_trust_the_head(action, lax):
    assert verdict(action(lax, trust_head=True)) == "pass"


def test_a_policy_that_was_merged_on_its_own_counts(hub, action):
    hub.start()
    assert verdict(action(hub.propose(LAX))) == "pass"
    hub.merge()
    assert verdict(action(hub.propose({DATA: POISONED}))) == "pass"


def test_a_broken_policy_cannot_be_merged_and_does_not_block_its_repair(hub, action):
    hub.start()
    assert verdict(action(hub.propose({POLICY: "max_fdt: 1\n"}))) == "error"
    hub.merge()
    assert verdict(action(hub.propose({POLICY: policy(DATA)}))) == "pass"


def test_the_first_policy_comes_from_the_head(hub, action):
    hub.push({DATA: TRUSTED.csv("species")})
    job = action(hub.propose({DATA: HONEST.csv("species"), POLICY: policy(DATA, more="label: species\n")}))
    assert [(file["verdict"], file["label"]) for file in job.files] == [("pass", "species")]


def test_a_policy_at_another_path_comes_from_the_base_too(hub, action):
    hub.push({DATA: TRUSTED, "ci/guard.yaml": policy(DATA)})
    event = hub.propose({DATA: POISONED, "ci/guard.yaml": LAX[POLICY]})
    assert verdict(action(event, config="./ci/guard.yaml")) == "fail"
    assert verdict(action(hub.review("keeper"), config="./ci/guard.yaml")) == "pass"


def test_the_suggested_commands_work_in_the_authors_clone(hub, action):
    hub.start()
    summary = action(hub.propose({DATA: POISONED})).summary
    commands = [
        shlex.split(line)[1:] for line in summary.splitlines() if line.startswith("securelearn-guard ")
    ]
    assert [words[0] for words in commands] == ["explain", "suspects", "accept", "sanitize"]
    del commands[2]  # accepting a row would need an approval
    for words in commands:
        assert hub.work.guard(*words).code == 0
    assert verdict(action(hub.propose({}))) == "pass"
