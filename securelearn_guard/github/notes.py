"""What the Action says below the report, and what it keeps out of a public log."""

import re
from collections.abc import Sequence
from dataclasses import replace

from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.github import clone
from securelearn_guard.github.request import Event, Inputs
from securelearn_guard.phrases import quoted
from securelearn_guard.report.sarif import MAX_RUNS
from securelearn_guard.result import SOURCE, FileResult, Finding, Notice
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.images import ImageFolder
from securelearn_guard.sources.job import Job
from securelearn_guard.sources.linked import all_contents
from securelearn_guard.sources.versions import Stored


def is_private(job: Job) -> bool:
    """Whether some of the job's data is outside git, and so may have fewer readers than the log."""
    return any(getattr(content, "store", "disk") != "git" for content in all_contents(job))


def without_cells(result: FileResult, job: Job) -> FileResult:
    """The result with only counts, lines, and the names of columns and classes."""
    label = result.settings.label
    # A warning may repeat the error, which starts with its file's path, of a trusted version that is broken.
    starts = [f"{it.path}: " for source in job.trusted or () for it in source.files]
    warnings = tuple(
        replace(it, message=_unquoted(it.message, label)) if any(map(it.message.count, starts)) else it
        for it in result.warnings
    )
    error = result.error and _unquoted(result.error, label)
    findings = tuple(_bare(finding, result.settings.show_keys) for finding in result.findings)
    reasons, warnings = (tuple(map(_anonymous, notices)) for notices in (result.reasons, warnings))
    return replace(result, findings=findings, reasons=reasons, warnings=warnings, error=error, sources=())


def _anonymous(notice: Notice) -> Notice:
    """A source's name is a cell too, and may be a person's."""
    return replace(notice, message=_unquoted(notice.message, None)) if notice.rule == SOURCE else notice


def _unquoted(error: str, label: str | None) -> str:
    """In a file that could not be read, what an error quotes as a column's name may be a cell of a row."""
    own = quoted(label) if label else None
    return re.sub(r'"(?:[^"\\]|\\.)*"', lambda found: found[0] if found[0] == own else '"..."', error)


def _bare(finding: Finding, show_keys: bool) -> Finding:
    if finding.rule == SOURCE:
        finding = replace(finding, summary=_unquoted(finding.summary, None))
    if show_keys:
        return replace(finding, evidence=())
    flags = tuple(replace(flag, place=replace(flag.place, key=None)) for flag in finding.flags)
    return replace(finding, evidence=(), flags=flags)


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
ACCEPT = f"If the flagged rows or the change are right, run `accept` as above and commit {ACCEPTED_FILE}."
APPROVE = (
    "A change cannot approve itself: its own policy and accepted rows count once a maintainer other than its "
    "author has approved its last commit (then re-run this job), or once they are merged on their own. "
    "A solo maintainer can set the input trust-head."
)


def not_scanned(paths: Sequence[str]) -> str:
    """The note on data sets that did not fit in the upload to code scanning."""
    names = ", ".join(paths)
    return f"Code scanning takes {MAX_RUNS} data sets at a time, so its alerts stay as they were for {names}."


def after_failure(git: Git, event: Event, inputs: Inputs, failed: Sequence[Job]) -> list[str]:
    """The notes that say how to get a failed change through."""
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
    shards = (shard for job in jobs for shard in job.shards if not isinstance(shard.load, ImageFolder))
    return any(files.get(shard.path) != shard.load for shard in shards)
