"""From a job's inputs and event to a request: which commits to compare, and whose policy counts."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, get_type_hints
from urllib.parse import quote

from securelearn_guard.config.settings import ACCEPTED_FILE, POLICY_FILE
from securelearn_guard.errors import PolicyError, VersionError
from securelearn_guard.github import clone
from securelearn_guard.github.api import Api, ApiError
from securelearn_guard.sources.git import Git, Push
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.versions import Stored

# What a job tells the Action: its inputs and its event

EMIT = ("always", "on-fail", "never")


@dataclass(frozen=True)
class Inputs:
    """Those of action.yml, which holds their defaults."""

    files: str
    label: str
    max_fdr: str
    config: str
    report_only: bool
    trust_head: bool
    comment: bool
    artifact: bool
    emit: str
    publish_private_rows: bool
    dvc_extras: str
    sarif: bool
    name: str
    token: str

    @classmethod
    def parse(cls, text: str) -> Self:
        given = {name.replace("-", "_"): str(value).strip() for name, value in json.loads(text).items()}
        values: dict[str, Any] = {field.name: given[field.name] for field in fields(cls)}
        for name, type in get_type_hints(cls).items():
            if type is bool:
                values[name] = _choice(name, given[name].lower(), ("true", "false")) == "true"
        _choice("emit", given["emit"], EMIT)
        if not re.fullmatch(r"[\w, -]*", extras := given["dvc_extras"]):
            raise PolicyError(f'the input dvc-extras must be names such as "s3" or "gs,ssh", not "{extras}"')
        return cls(**values)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(line.strip() for line in self.files.splitlines() if line.strip())

    @property
    def policy_path(self) -> str:
        return posixpath.normpath(self.config or POLICY_FILE)

    @property
    def overrides(self) -> dict[str, Any]:
        """Shaped like the policy file."""
        overrides: dict[str, Any] = {"label": self.label} if self.label else {}
        try:
            return overrides | ({"policy": {"max_fdr": float(self.max_fdr)}} if self.max_fdr else {})
        except ValueError as error:
            raise PolicyError(f'the input max-fdr must be a number, not "{self.max_fdr}"') from error


@dataclass(frozen=True)
class Event:
    """The GitHub event that started the job."""

    name: str
    sha: str  # the commit to check; for a pull request, its merge with the base
    payload: Mapping[str, Any]

    @property
    def pull_request(self) -> Any:
        return self.payload.get("pull_request") if self.name.startswith("pull_request") else None


def format_outputs(outputs: Mapping[str, str]) -> str:
    """For $GITHUB_OUTPUT. A path may hold a line break, so each value ends at a mark that it lacks."""
    mark = "END"
    while any(mark in value for value in outputs.values()):
        mark += "_"
    return "".join(f"{name}<<{mark}\n{value}\n{mark}\n" for name, value in outputs.items())


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise PolicyError(f'the input {name.replace("_", "-")} must be {" or ".join(choices)}, not "{value}"')
    return value


# The request

MAINTAINERS = ("admin", "write")  # the API gives the "maintain" role as "write"

_QUEUED = re.compile(r"/pr-(\d+)-[0-9a-f]+$")


def approver(api: Api, event: Event) -> str | None:
    """The approval follows a pull request through the merge queue and onto its base branch."""
    if event.pull_request:
        return _of_pull_request(api, event.pull_request)
    if event.name == "merge_group":
        queued = _QUEUED.search(event.payload["merge_group"]["head_ref"])
        return _of_pull_request(api, api.get(f"pulls/{queued[1]}")) if queued else None
    return _of_push(api, event)


def _of_pull_request(api: Api, pull: Any) -> str | None:
    """Each reviewer's last word counts, and only if it was about the head commit."""
    reviews = api.items(f"pulls/{pull['number']}/reviews")
    last_words = {
        review["user"]["login"]: review
        for review in reviews
        if review["user"]
        and review["user"]["type"] == "User"
        and review["state"] not in ("COMMENTED", "PENDING")
    }
    last_words.pop(pull["user"]["login"], None)
    for login, review in last_words.items():
        approves = review["state"] == "APPROVED" and review["commit_id"] == pull["head"]["sha"]
        if approves and api.get(f"collaborators/{quote(login)}/permission")["permission"] in MAINTAINERS:
            return login
    return None


def _of_push(api: Api, event: Event) -> str | None:
    """Every commit must have come with an approved pull request, and the last must end one."""
    approvers: dict[int, str | None] = {}
    names = set()
    for commit in dict.fromkeys([event.sha, *(commit["id"] for commit in event.payload.get("commits", ()))]):
        pulls = list(api.items(f"commits/{commit}/pulls"))
        if commit == event.sha:
            pulls = [pull for pull in pulls if commit in (pull["merge_commit_sha"], pull["head"]["sha"])]
        for pull in pulls:
            if pull["number"] not in approvers:
                approvers[pull["number"]] = _of_pull_request(api, pull)
        found = {name for pull in pulls if (name := approvers[pull["number"]])}
        if not found:
            return None
        names |= found
    return " and ".join(sorted(names))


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


def request_for(git: Git, api: Api, event: Event, inputs: Inputs) -> tuple[Request, list[str]]:
    """Also gives what the report should say about the choice."""
    push = change(git, event)
    trusts_head, notes = inputs.trust_head, []
    if not trusts_head and _edits_policy(git, push, inputs.policy_path):
        try:
            if name := approver(api, event):
                trusts_head = True
                notes = [f"The change's own policy and accepted rows count, since {name} approved it."]
        except ApiError as error:
            fix = "the job needs `pull-requests: read`" if error.is_forbidden else "re-run this job later"
            notes = [f"Approvals could not be read ({error}); {fix}."]
    request = Request(
        files=inputs.paths,
        head=push.head,
        base=push.base,
        no_base=push.base is None,
        config=inputs.config or None,
        policy_from=None if trusts_head else push.policy_from,
        overrides=inputs.overrides,
    )
    return request, notes


def _edits_policy(git: Git, push: Push, policy: str) -> bool:
    """A change that merely lags behind its base branch's policy has nothing to be approved."""
    if push.policy_from is None:
        return False
    old, new = (Stored.at(git, commit, commit) for commit in (push.base or push.policy_from, push.head))
    return any(old.read(path) != new.read(path) for path in (policy, ACCEPTED_FILE))
