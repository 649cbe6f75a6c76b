"""A repository as GitHub holds it, and the events and shallow clones that GitHub makes of it."""

import tempfile
from dataclasses import dataclass

from tests.action.server import State
from tests.support.changes import POLICY, policy
from tests.support.data import TRUSTED
from tests.support.repo import Repo

DATA = "data/train.csv"
LAX = {POLICY: policy(DATA, more="policy: {rules: {label-flip: 'off', cluster: 'off', trigger: 'off'}}\n")}
NOTHING = "0" * 40


@dataclass(frozen=True)
class Event:
    name: str
    sha: str
    payload: dict


class Hub:
    def __init__(self, folder):
        self.folder = folder
        self.origin = Repo.create(folder / "origin.git", "--bare")
        self.work = Repo.create(folder / "work")
        self.work.git("remote", "add", "origin", self.origin.path.as_uri())
        self.state = State(origin=str(self.origin.path))
        self.state.pulls = [self.pull] = [
            {"number": 1, "state": "open", "user": {"login": "author"}, "reviews": [], "commits": []}
        ]

    def start(self, files=None):
        return self.push({DATA: TRUSTED, POLICY: policy(DATA)} | (files or {}))

    def push(self, files=None, branch="main", forced=False):
        """Commit `files`, if any, on a branch (a new one starts from main), and push it."""
        self.switch(branch)
        if files is not None:
            self.work.commit(files)
        ref = f"refs/heads/{branch}"
        before = self.origin.git("for-each-ref", "--format=%(objectname)", ref)
        self.work.git("push", "--quiet", "--force", "origin", branch)
        commits = self.work.git("rev-list", "--reverse", f"{before}..HEAD" if before else "HEAD").split()
        payload = {"ref": ref, "before": before or NOTHING, "forced": forced}
        payload |= {"commits": [{"id": it} for it in commits], "repository": {"default_branch": "main"}}
        return Event("push", self.work.git("rev-parse", "HEAD"), payload)

    def switch(self, branch):
        if self.work.git("branch", "--show-current") != branch:
            exists = self.work.git("branch", "--list", branch)
            self.work.git("switch", "--quiet", *([branch] if exists else ["--create", branch, "main"]))

    def propose(self, files=None, onto="main"):
        """Open the pull request, or update it."""
        head = self.push(files, "topic").sha
        self.work.git("switch", "--quiet", "--detach", onto)
        self.work.git("merge", "--quiet", "--no-ff", "--no-edit", "topic")
        self.work.git("push", "--quiet", "--force", "origin", "HEAD:refs/pull/1/merge")
        merge = self.work.git("rev-parse", "HEAD")
        self.pull.setdefault("base", {"ref": onto, "sha": self.work.git("rev-parse", onto)})
        self.pull.update(head={"ref": "topic", "sha": head}, merge_commit_sha=merge)
        self.pull["commits"] = self.work.git("rev-list", "main..topic").split()
        self.switch("topic")
        return Event("pull_request", merge, {"action": "synchronize", "number": 1, "pull_request": self.pull})

    def retarget(self, branch):
        """Change the base branch. GitHub keeps the merge commit until the next push."""
        self.pull["base"] = {"ref": branch, "sha": self.work.git("rev-parse", branch)}
        payload = {"action": "edited", "number": 1, "pull_request": self.pull}
        return Event("pull_request", self.pull["merge_commit_sha"], payload)

    def review(self, login, state="APPROVED", kind="User"):
        review = {
            "user": {"login": login, "type": kind},
            "state": state,
            "commit_id": self.pull["head"]["sha"],
        }
        self.pull["reviews"].append(review)
        payload = {"action": "submitted", "review": review, "pull_request": self.pull}
        return Event("pull_request_review", self.pull["merge_commit_sha"], payload)

    def enqueue(self):
        base = self.work.git("rev-parse", "main")
        group = {"base_sha": base, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-1-{base}"}
        return Event("merge_group", self.pull["merge_commit_sha"], {"merge_group": group})

    def merge(self):
        self.switch("main")
        self.work.git("merge", "--quiet", "--no-ff", "--message", "Merge pull request #1", "topic")
        self.pull["merge_commit_sha"] = self.work.git("rev-parse", "HEAD")
        self.pull["commits"].append(self.pull["merge_commit_sha"])
        return self.push()

    def checkout(self, commit, depth=1):
        """As actions/checkout does it. Depth 0 is all history."""
        clone = Repo.create(tempfile.mkdtemp(dir=self.folder))
        clone.git("remote", "add", "origin", self.origin.path.as_uri())
        limit = [f"--depth={depth}"] if depth else []
        clone.git("fetch", "--quiet", "--no-tags", *limit, "origin", f"{commit}:refs/remotes/checked-out")
        clone.git("checkout", "--quiet", "--detach", commit)
        return clone
