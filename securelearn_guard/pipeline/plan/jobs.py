"""Turn a request into jobs: each data set's files, trusted version, settings and accepted rows."""

from dataclasses import dataclass, replace

from securelearn_guard.errors import InputError
from securelearn_guard.model.job import Job
from securelearn_guard.model.request import Request
from securelearn_guard.pipeline.plan.restored import jobs_with_history
from securelearn_guard.pipeline.plan.select import select
from securelearn_guard.pipeline.plan.sides import Sides, home
from securelearn_guard.versions.disk import Disk


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Job, ...]
    notes: tuple[str, ...]  # about what is not checked


def plan(request: Request) -> Plan:
    """For the index or a commit, only the data sets that differ from the base."""
    jobs: list[Job] = []
    notes: list[str] = []
    for sides in _by_repository(request):
        if selection := select(sides):
            jobs += jobs_with_history(selection.groups(), sides, selection.terms)
            notes += selection.notes()
    return Plan(tuple(jobs), tuple(notes))


def may_have_jobs(request: Request) -> bool:
    """Errs towards yes where `plan` would read a data file, and so needs neither NumPy nor Arrow."""
    return any(selection.is_touched() for selection in map(select, _by_repository(request)) if selection)


def job_for(request: Request) -> Job:
    """The job of a request that names one data set."""
    jobs = plan(request).jobs
    if len(jobs) != 1:
        names = ", ".join(job.path for job in jobs)
        raise InputError(f"{request.files[0]} holds {len(jobs)} data sets; name one of them: {names}")
    return jobs[0]


def _by_repository(request: Request) -> list[Sides]:
    files: dict[Disk, list[str]] = {}
    for file in request.files:
        files.setdefault(home(file), []).append(file)
    return [
        Sides(replace(request, files=tuple(named)), disk) for disk, named in (files or {home(): []}).items()
    ]
