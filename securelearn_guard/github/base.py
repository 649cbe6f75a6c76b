"""What each event is reviewed against."""

from securelearn_guard.errors import VersionError
from securelearn_guard.github import clone
from securelearn_guard.github.runner import Event
from securelearn_guard.versions.git import Git
from securelearn_guard.versions.pushes import Push

AUDITS = ("schedule", "workflow_dispatch")


def change(git: Git, event: Event) -> Push:
    """Rests on the event's commit, so it does not matter which one the job checked out."""
    finders = {
        "pull_request": _pull_request,
        "pull_request_review": _pull_request,
        "merge_group": _merge_group,
        "push": _push,
    }
    if event.name not in (*finders, *AUDITS):
        raise VersionError(
            f"a {event.name} job has the default branch and not the change, so the check would pass "
            "without seeing it; run this Action on pull_request"
        )
    head = git.commit(clone.obtain(git, event.sha))
    return Push(head, None) if event.name in AUDITS else finders[event.name](git, event, head)


def _pull_request(git: Git, event: Event, head: str) -> Push:
    proposed, branch = event.pull_request["head"]["sha"], event.pull_request["base"]["ref"]
    parents = git.parents(head)
    if parents[1:] == [proposed]:
        # The event's base.sha can be stale. So can the merge: GitHub keeps it when the base branch is
        # changed, and its first parent may then hold rows that the new base branch has never had.
        base, tip = clone.obtain(git, parents[0]), clone.branch_tip(git, branch)
        if clone.fork_point(git, tip, base) == base:
            return Push(head, base, tip)
        return _since_fork(git, clone.obtain(git, proposed), branch)
    if head == proposed:
        return _since_fork(git, head, branch)
    raise VersionError(
        f"{head[:12]} is not the merge of the pull request's head {proposed[:12]}; "
        "resolve any conflict with the base branch, and push again"
    )


def _merge_group(git: Git, event: Event, head: str) -> Push:
    base = clone.obtain(git, event.payload["merge_group"]["base_sha"])
    return Push(head, base, base)


def _push(git: Git, event: Event, head: str) -> Push:
    payload = event.payload
    main, is_new = payload["repository"]["default_branch"], not payload["before"].strip("0")
    if payload["ref"] != f"refs/heads/{main}" and (is_new or payload.get("forced") or payload.get("deleted")):
        return _since_fork(git, head, main)
    base = None if is_new else clone.obtain(git, payload["before"])
    return Push(head, base, base)


def _since_fork(git: Git, head: str, branch: str) -> Push:
    """The policy is the branch's latest, so that forking from an old commit gains nothing."""
    tip = clone.branch_tip(git, branch)
    return Push(head, clone.fork_point(git, tip, head), tip)
