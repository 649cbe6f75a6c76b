"""Turn a request into jobs: each data set's files, trusted version, settings and accepted rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from securelearn_guard.config.accepted import CHANGE, Accepted
from securelearn_guard.config.policy_file import PathPattern, override, parse_policy
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, PolicyError, VersionError
from securelearn_guard.formats.paths import held_out_shards, is_json, partitions
from securelearn_guard.sources.contents import Files, Unavailable
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.renames import (
    RenameDetector,
    summarize,
)
from securelearn_guard.sources.scope import FileGroup, Scope, shards
from securelearn_guard.sources.select import select
from securelearn_guard.sources.trees import Disk, Stored
from securelearn_guard.sources.versions import (
    Deletions,
    EffectivePolicy,
    Versions,
    enclosing_disk,
    policy_path,
    read_as,
)


def build_job(group: FileGroup, versions: Versions, effective: EffectivePolicy) -> Job:
    """The job for one data set, with the trusted version that it is reviewed against, if any."""
    request = versions.request
    asked = [path for path in map(versions.inside, request.files) if path in group.current]
    accepted = _accepted(group, versions, effective)
    audit = Job(
        path=versions.shown(next(iter(group.current)) if len(group.current) == 1 else group.pattern.text),
        shards=_sources(_current_files(group, versions), group.pattern, versions),
        settings=override(group.settings, request.overrides),
        accepted=frozenset(entry.digest for entry in accepted if entry.kind != CHANGE),
        sign_offs={entry.digest: entry.reason or "" for entry in accepted if entry.kind == CHANGE},
        focus=versions.shown(asked[0]) if len(asked) == 1 and len(group.current) > 1 else None,
        held_out=frozenset(map(versions.shown, group.held_out)),
        guessed=not group.named,
        remarks=effective.remarks,
    )
    if request.reference is not None:
        return replace(
            audit, trusted=_reference(request.reference, audit.settings, versions), against=request.reference
        )
    if not versions.trusted:
        return audit
    if request.on_disk and request.base is not None:
        return _against(audit, versions.trusted, group.trusted, group.pattern, versions)
    # An unchanged file is audited, since reviewing nothing would make a bare check in CI an empty pass.
    job = (
        _against(audit, versions.trusted, group.trusted, group.pattern, versions) if group.changed else audit
    )
    if not group.settings.base:
        return job
    pin = versions.at(group.settings.base, "git fetch origin tag")
    pinned = {path: content for path, content in pin.files.items() if _is_in(group, path, effective)}
    data = shards(group.pattern, audit.settings.label, pinned)
    pinned = {
        path: it for path, it in pinned.items() if path in data or path in group.trusted or not is_json(path)
    }
    if not pinned or pinned in (group.trusted, group.current):
        return job
    return replace(
        _against(audit, pin, pinned, group.pattern, versions), unpinned=job if job.trusted else None
    )


def _is_in(group: FileGroup, path: str, effective: EffectivePolicy) -> bool:
    owner = Scope(effective.policy).owner(path)
    return owner.pattern == group.pattern if owner else path in group.trusted


def _against(job: Job, tree: Stored, files: Files, pattern: PathPattern, versions: Versions) -> Job:
    files = {path: content for path, content in files.items() if not isinstance(content, Unavailable)}
    if not files:
        return job
    trusted = _sources(files, pattern, versions)
    former = _former_settings(tree, min(files), job.settings, versions)
    if former and summarize(trusted[0], job.settings):
        former = None
    return replace(job, trusted=trusted, against=tree.name, trusted_settings=former)


def _current_files(group: FileGroup, versions: Versions) -> Files:
    """The disk is quicker to read than git or DVC, where it has the same file."""
    if isinstance(versions.current, Stored):
        return group.current
    there = [
        path for path in group.current if path in group.trusted and (versions.disk.root / path).is_file()
    ]
    return group.current | {path: versions.disk.file(path) for path in there}


def _sources(files: Files, pattern: PathPattern, versions: Versions) -> tuple[Source, ...]:
    held_out = held_out_shards(files)
    return tuple(
        Source(
            versions.shown(path), files[path], files[path].store, path in held_out, partitions(path, pattern)
        )
        for path in sorted(files)
    )


def _reference(reference: str, settings: Settings, versions: Versions) -> tuple[Source, ...]:
    pattern = PathPattern(versions.inside(reference))
    found = {path: versions.disk.file(path) for path in versions.disk.find(pattern)}
    paths = shards(pattern, settings.label, found) or [pattern.text]
    files = {path: replace(versions.disk.file(path), path=versions.shown(path)) for path in paths}
    return _sources(files, pattern, versions)


def _former_settings(tree: Stored, path: str, settings: Settings, versions: Versions) -> Settings | None:
    """How the trusted version's own policy read the file, if otherwise: a label may be renamed."""
    try:
        policy = parse_policy(tree.read(policy_path(versions)) or b"", tree.name)
    except PolicyError:
        return None
    owner = Scope(policy).owner(path)
    former = read_as(settings, owner.settings if owner else policy.defaults)
    is_flag_alone = "label" in versions.request.overrides and former.label is None
    return None if is_flag_alone or former == settings else former


def _accepted(group: FileGroup, versions: Versions, effective: EffectivePolicy) -> list[Accepted]:
    """Rows are accepted for one data set. Those of a file that is gone may have moved to any."""

    def is_elsewhere(path: str) -> bool:
        current = versions.current
        exists = (current.root / path).exists() if isinstance(current, Disk) else path in current.files
        return exists and path not in group.current and path not in group.trusted

    elsewhere = set(filter(is_elsewhere, {row.path for row in effective.accepted}))
    return [row for row in effective.accepted if row.path not in elsewhere]


@dataclass(frozen=True)
class Plan:
    """The jobs of a request."""

    jobs: tuple[Job, ...]
    notes: tuple[str, ...]  # about what is not checked


def plan(request: Request) -> Plan:
    """For the index or a commit, only the data sets that differ from the base."""
    jobs: list[Job] = []
    notes: list[str] = []
    for versions in _by_repository(request):
        if selection := select(versions):
            jobs += jobs_with_history(selection.groups(), versions, selection.effective)
            notes += selection.notes()
    return Plan(tuple(jobs), tuple(notes))


def may_have_jobs(request: Request) -> bool:
    """Errs towards yes where `plan` would read a data file, and so needs neither NumPy nor Arrow."""
    return any(selection.is_touched() for selection in map(select, _by_repository(request)) if selection)


def needs_history(request: Request) -> bool:
    """Whether `plan` would look for deletions that a shallow clone cannot show. Loads no NumPy."""
    return any(selection.needs_history() for selection in map(select, _by_repository(request)) if selection)


def job_for(request: Request) -> Job:
    """The job of a request that names one data set."""
    jobs = plan(request).jobs
    if len(jobs) != 1:
        names = ", ".join(job.path for job in jobs)
        raise InputError(f"{request.files[0]} holds {len(jobs)} data sets; name one of them: {names}")
    return jobs[0]


def _by_repository(request: Request) -> list[Versions]:
    files: dict[Disk, list[str]] = {}
    for file in request.files:
        files.setdefault(enclosing_disk(file), []).append(file)
    return [
        Versions(replace(request, files=tuple(named)), disk)
        for disk, named in (files or {enclosing_disk(): []}).items()
    ]


def jobs_with_history(
    groups: list[FileGroup], versions: Versions, effective: EffectivePolicy
) -> Iterator[Job]:
    """Each group's job. One that the base lacks is looked for in the base's history.

    Otherwise two commits, one that deletes it and one that adds it with other labels, would each pass.
    """
    added = dict.fromkeys(group for group in groups if group.is_added)
    deletions = versions.deletions(group.pattern for group in added)
    for group in groups:
        job = build_job(group, versions, effective)
        try:
            job = (group in added and _restored(group, deletions, versions, effective)) or job
        except VersionError as error:
            remark = f"it is not compared with the version that was deleted earlier: {error}"
            job = replace(job, remarks=(*job.remarks, remark))
        yield job


def _shards_of(group: FileGroup, version: Stored, versions: Versions) -> Files:
    label = override(group.settings, versions.request.overrides).label
    return {path: version.files[path] for path in shards(group.pattern, label, version.files)}


def _restored(
    group: FileGroup, deletions: Deletions, versions: Versions, effective: EffectivePolicy
) -> Job | None:
    scope = Scope(effective.policy)
    for commit, deleted in deletions:
        if not any(map(group.may_track, deleted)):
            continue
        last = versions.at(versions.git.parents(commit)[0])
        trusted = {
            path: it for path, it in _shards_of(group, last, versions).items() if not scope.excludes(path)
        }
        if not trusted:
            continue
        now = (
            versions.current.since(last, group.current)
            if isinstance(versions.current, Disk)
            else group.current
        )
        back = replace(group, current={path: now[path] for path in group.current}, trusted=trusted)
        # Other data under the same name is a new data set.
        is_same = RenameDetector([replace(back, current={})]).of(back)
        return build_job(back, replace(versions, base=last), effective) if is_same else None
    return None
