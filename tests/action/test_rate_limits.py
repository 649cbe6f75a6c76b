"""A rate limit is waited out, and is never taken for a missing permission."""

from types import SimpleNamespace

import pytest

from securelearn_guard.github import api
from tests.action.hub import DATA, LAX
from tests.support.data import POISONED

NOW = 1_800_000_000


def spent(seconds):
    return 403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(NOW + seconds)}, ""


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=taken.append, time=lambda: NOW))
    return taken


@pytest.fixture
def approved(hub):
    hub.start()
    hub.propose({DATA: POISONED} | LAX)
    return hub.review("keeper")


@pytest.mark.parametrize(
    ("limit", "pause"),
    [
        ((403, {"Retry-After": "7"}, ""), 7),
        ((429, {"retry-after": "0"}, ""), 1),
        (spent(20), 21),
        ((403, {"x-ratelimit-remaining": "900"}, "You have exceeded a secondary rate limit."), 60),
        ((429, {}, ""), 60),
    ],
)
def test_the_approval_counts_and_the_comment_is_written_after_the_wait(
    hub, action, approved, pauses, limit, pause
):
    hub.state.limits = {"GET reviews": [limit], "POST comments": [limit]}
    assert action(approved, emit="never").result == ("pass", 0)
    assert pauses == [pause, pause]
    (comment,) = hub.state.comments
    assert "since keeper approved it" in comment["body"]


@pytest.mark.parametrize(
    ("limits", "expected"), [([spent(3000)], []), ([(403, {"retry-after": "60"}, "")] * 9, [60, 60, 120])]
)
def test_a_limit_that_lasts_is_named(hub, action, approved, pauses, limits, expected):
    hub.state.limits = {"GET reviews": list(limits), "POST comments": list(limits)}
    job = action(approved, emit="never")
    assert job.result == ("fail", 1)
    assert pauses == expected * 2
    assert "rate limit is reached" in job.summary and "re-run this job later" in job.summary
    assert "No comment was written" in job.log
    assert "pull-requests:" not in job.log


def test_a_missing_permission_is_not_waited_for(hub, action, approved, pauses):
    hub.state.limits = {"GET reviews": [(403, {"x-ratelimit-remaining": "900"}, "Resource not accessible")]}
    assert "the job needs `pull-requests: read`" in action(approved, emit="never").log
    assert pauses == []


def test_a_limit_does_not_make_another_bots_comment_ours(hub, action, approved, pauses):
    body = "<!-- securelearn-guard: gate -->\nPassed"
    hub.state.user = {"login": "robot", "type": "User"}
    hub.state.comments.append({"id": 0, "user": {"login": "other[bot]", "type": "Bot"}, "body": body})
    hub.state.limits = {"GET user": [spent(3000)]}
    action(approved, emit="never", name="gate")
    assert [comment["body"] for comment in hub.state.comments] == [body]
