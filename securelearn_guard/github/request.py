"""Turn an event into a request: which commits to compare, and whose policy and accepted rows count."""

from securelearn_guard.config.names import ACCEPTED_FILE
from securelearn_guard.github.api import Api, ApiError
from securelearn_guard.github.approval import approver
from securelearn_guard.github.base import change
from securelearn_guard.github.runner import Event, Inputs
from securelearn_guard.model.request import Request
from securelearn_guard.versions.git import Git
from securelearn_guard.versions.pushes import Push
from securelearn_guard.versions.stored import Stored


def request_for(git: Git, api: Api, event: Event, inputs: Inputs) -> tuple[Request, list[str]]:
    """Also gives what the report should say about the choice."""
    push = change(git, event)
    trusts_head, notes = inputs.trust_head, []
    if not trusts_head and _edits_terms(git, push, inputs.policy_path):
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


def _edits_terms(git: Git, push: Push, policy: str) -> bool:
    """A change that merely lags behind its base branch's policy has nothing to be approved."""
    if push.policy_from is None:
        return False
    old, new = (Stored.at(git, commit, commit) for commit in (push.base or push.policy_from, push.head))
    return any(old.read(path) != new.read(path) for path in (policy, ACCEPTED_FILE))
