"""What the Action says below the report."""

from collections.abc import Sequence

from securelearn_guard.config.names import ACCEPTED_FILE
from securelearn_guard.github import clone
from securelearn_guard.github.runner import Event, Inputs
from securelearn_guard.model.job import Job
from securelearn_guard.report.sarif import MAX_RUNS
from securelearn_guard.versions.git import Git
from securelearn_guard.versions.stored import Stored

NO_CHANGE = "No data set changed."
REPORT_ONLY = "This job does not fail on the verdict, since the input report-only is set."
PRIVATE = (
    "For data that is not in git, no cell, sanitized copy or HTML report is published. "
    "Run the check in your clone to see them, or set the input publish-private-rows."
)
DVC_FAILED = (
    "DVC could not fetch the data; see the job's log. Check that `dvc push` was run, that the input "
    "dvc-extras names the remote's kind, and that this step has its credentials. A fork's job has no secrets."
)
NO_ARTIFACT = (
    "The reports and sanitized copies could not be uploaded; the job's log says why. On GitHub Enterprise "
    "Server, set `artifact: false` and upload the output `folder` in a step of your own."
)
MERGED_LINES = (
    "The base branch has changed this data too, and lines are counted in the merge of the two. "
    "Merge the base branch into yours before you run the commands above."
)
ACCEPT = f"If the flagged rows are right, accept them and commit {ACCEPTED_FILE}."
APPROVE = (
    "A change cannot approve itself: its own policy and accepted rows count once a maintainer other than its "
    "author has approved its last commit (then re-run this job), or once they are merged on their own. "
    "A solo maintainer can set the input trust-head."
)


def not_scanned(paths: Sequence[str]) -> str:
    names = ", ".join(paths)
    return f"Code scanning takes {MAX_RUNS} data sets at a time, so its alerts stay as they were for {names}."


def after_failure(git: Git, event: Event, inputs: Inputs, failed: Sequence[Job]) -> list[str]:
    applies = {
        MERGED_LINES: _lines_differ(git, event, failed),
        ACCEPT: True,
        APPROVE: not inputs.trust_head,
        REPORT_ONLY: inputs.report_only,
    }
    return [note for note in applies if applies[note]]


def _lines_differ(git: Git, event: Event, jobs: Sequence[Job]) -> bool:
    """Whether a file that was checked is not the one on the pull request's own branch."""
    if not event.pull_request:
        return False
    proposed = clone.obtain(git, event.pull_request["head"]["sha"])
    files = Stored.at(git, proposed, proposed).files
    return any(files.get(shard.path) != shard.load for job in jobs for shard in job.shards)
