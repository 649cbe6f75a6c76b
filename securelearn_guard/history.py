"""Review each commit that touched a data set, and all of them together, by today's policy."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from securelearn_guard.attempt import decisive
from securelearn_guard.config.policy_file import PathPattern
from securelearn_guard.errors import GuardError, InputError
from securelearn_guard.files import is_outside, relative
from securelearn_guard.recent import sharing
from securelearn_guard.result import FileResult
from securelearn_guard.sources.contents import Unavailable
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.linked import named_images
from securelearn_guard.sources.plan import job_for, plan
from securelearn_guard.sources.scope import takes
from securelearn_guard.sources.versions import Versions, enclosing_disk


@dataclass(frozen=True)
class Commit:
    """A commit, as `git log` describes it."""

    id: str
    date: str
    author: str
    subject: str


@dataclass(frozen=True)
class CommitResult:
    """A commit's results: by itself, and summed with the commits before it."""

    commit: Commit
    alone: FileResult  # against its parent
    so_far: FileResult | None  # against the version that the sum starts from; None for that version


def all_results(steps: Sequence[CommitResult]) -> list[FileResult]:
    """The results that the verdict rests on. A sum that failed counts, though later rows may thin it."""
    return [result for step in steps for result in (step.alone, step.so_far) if result]


@sharing()
def history(request: Request, since: str | None, progress: Callable[[str], None]) -> list[CommitResult]:
    """A step for each commit, oldest first.

    `since` is the commit to start after; without it, the first version is audited. The sum starts again after
    a change that was signed off, or it would fail for that change ever after.
    """
    versions = Versions(request, enclosing_disk(request.files[0]))
    today = job_for(replace(request, no_base=True))
    changes = list(_changes(versions, today, since))[::-1]
    if not changes:
        raise InputError(f"no commit{f' since {since}' if since else ''} has touched {today.path}")
    steps: list[CommitResult] = []
    first = None
    for number, (commit, job) in enumerate(changes, 1):
        progress(f"commit {number} of {len(changes)}")
        alone = _result(job)
        if alone.signed_off is not None:
            first = None
        elif not first and job.trusted:
            first = replace(job, against=steps[-1].commit.id[:10]) if steps else job
        so_far = _result(_since(first, job)) if first else None
        steps.append(CommitResult(commit, alone, so_far))
        if so_far and so_far.signed_off is not None:
            first = None
    return steps


def _since(first: Job, job: Job) -> Job:
    """The job, with the trusted version of the first."""
    settings = first.trusted_settings or first.settings
    return replace(job, trusted=first.trusted, against=first.against, trusted_settings=settings)


def _changes(versions: Versions, today: Job, since: str | None) -> Iterator[tuple[Commit, Job]]:
    """Newest first, along first parents, and on through renames."""
    git, path = versions.git, versions.inside(today.path)
    stop = [f"^{git.commit(since)}"] if since else []
    linked = _linked_paths(today)
    commits = _log(git, [path, *linked], git.commit("HEAD"), *stop)
    settings = replace(today.settings, base=None)
    while commits:
        commit = commits.pop(0)
        for job in plan(Request((versions.shown(path),), head=commit.id, settings=settings)).jobs:
            if job.shards and isinstance(job.shards[0].load, Unavailable):
                continue
            yield commit, replace(job, accepted=today.accepted, sign_offs=today.sign_offs)
            settings = job.trusted_settings or settings
            former = [versions.inside(source.path) for source in job.trusted or ()]
            if former and not any(takes(PathPattern(path), each) for each in former):
                path = posixpath.commonpath(former) or "."
                commits = _log(git, [path, *linked], f"{commit.id}^", *stop)


def _linked_paths(job: Job) -> list[str]:
    """The job's file of labels, and the folder of the images that it names, from the root."""
    images = [path for source in job.shards for path in named_images(source, job.settings)]
    folders = [posixpath.commonpath(images) or "."] if images else []
    return [*folders, *filter(None, [job.settings.labels])]


def _log(git: Git, paths: Sequence[str], *revisions: str) -> list[Commit]:
    """The commits that may have changed it: by itself, through a link, or through any of DVC's records."""
    targets = [relative(os.path.realpath(git.root / it), os.path.realpath(git.root)) for it in paths]
    stems = [PathPattern(it).stem or "." for it in (*paths, *targets) if not is_outside(it)]
    specs = [*(f":(literal){stem}" for stem in stems), "*.dvc", "*dvc.lock"]
    fields = git.fields(
        "log",
        "-z",
        "--no-show-signature",
        "--first-parent",
        "--format=%H%x00%as%x00%an%x00%s",
        *revisions,
        "--",
        *specs,
    )
    return [Commit(*fields[start : start + 4]) for start in range(0, len(fields), 4)]


def _result(job: Job) -> FileResult:
    try:
        return decisive(job).result
    except GuardError as error:
        return FileResult(job.path, "error", job.settings, error=str(error))
