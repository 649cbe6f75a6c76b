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
    outline,
)
from securelearn_guard.sources.scope import FileGroup, Scope, shards
from securelearn_guard.sources.select import select
from securelearn_guard.sources.sides import Deletions, EffectivePolicy, Sides, home, policy_path, read_as
from securelearn_guard.sources.trees import Disk, Stored


def assemble(group: FileGroup, sides: Sides, terms: EffectivePolicy) -> Job:
    request = sides.request
    asked = [path for path in map(sides.inside, request.files) if path in group.new]
    accepted = _accepted(group, sides, terms)
    audit = Job(
        path=sides.shown(next(iter(group.new)) if len(group.new) == 1 else group.pattern.text),
        shards=_sources(_current(group, sides), group.pattern, sides),
        settings=override(group.settings, request.overrides),
        accepted=frozenset(entry.digest for entry in accepted if entry.kind != CHANGE),
        sign_offs={entry.digest: entry.reason or "" for entry in accepted if entry.kind == CHANGE},
        focus=sides.shown(asked[0]) if len(asked) == 1 and len(group.new) > 1 else None,
        held_out=frozenset(map(sides.shown, group.held_out)),
        guessed=not group.named,
        remarks=terms.remarks,
    )
    if request.reference is not None:
        return replace(
            audit, trusted=_reference(request.reference, audit.settings, sides), against=request.reference
        )
    if not sides.old:
        return audit
    if request.on_disk and request.base is not None:
        return _against(audit, sides.old, group.old, group.pattern, sides)
    # An unchanged file is audited, since reviewing nothing would make a bare check in CI an empty pass.
    job = _against(audit, sides.old, group.old, group.pattern, sides) if group.changed else audit
    if not group.settings.base:
        return job
    pin = sides.at(group.settings.base, "git fetch origin tag")
    pinned = {path: content for path, content in pin.files.items() if _is_in(group, path, terms)}
    data = shards(group.pattern, audit.settings.label, pinned)
    pinned = {
        path: it for path, it in pinned.items() if path in data or path in group.old or not is_json(path)
    }
    if not pinned or pinned in (group.old, group.new):
        return job
    return replace(_against(audit, pin, pinned, group.pattern, sides), unpinned=job if job.trusted else None)


def _is_in(group: FileGroup, path: str, terms: EffectivePolicy) -> bool:
    owner = Scope(terms.policy).owner(path)
    return owner.pattern == group.pattern if owner else path in group.old


def _against(job: Job, side: Stored, files: Files, pattern: PathPattern, sides: Sides) -> Job:
    files = {path: content for path, content in files.items() if not isinstance(content, Unavailable)}
    if not files:
        return job
    trusted = _sources(files, pattern, sides)
    former = _former_settings(side, min(files), job.settings, sides)
    if former and outline(trusted[0], job.settings):
        former = None
    return replace(job, trusted=trusted, against=side.name, trusted_settings=former)


def _current(group: FileGroup, sides: Sides) -> Files:
    """The disk is quicker to read than git or DVC, where it has the same file."""
    if isinstance(sides.new, Stored):
        return group.new
    there = [path for path in group.new if path in group.old and (sides.disk.root / path).is_file()]
    return group.new | {path: sides.disk.file(path) for path in there}


def _sources(files: Files, pattern: PathPattern, sides: Sides) -> tuple[Source, ...]:
    held_out = held_out_shards(files)
    return tuple(
        Source(sides.shown(path), files[path], files[path].store, path in held_out, partitions(path, pattern))
        for path in sorted(files)
    )


def _reference(reference: str, settings: Settings, sides: Sides) -> tuple[Source, ...]:
    pattern = PathPattern(sides.inside(reference))
    found = {path: sides.disk.file(path) for path in sides.disk.find(pattern)}
    paths = shards(pattern, settings.label, found) or [pattern.text]
    files = {path: replace(sides.disk.file(path), path=sides.shown(path)) for path in paths}
    return _sources(files, pattern, sides)


def _former_settings(side: Stored, path: str, settings: Settings, sides: Sides) -> Settings | None:
    """How the trusted version's own policy read the file, if otherwise: a label may be renamed."""
    try:
        policy = parse_policy(side.read(policy_path(sides)) or b"", side.name)
    except PolicyError:
        return None
    owner = Scope(policy).owner(path)
    former = read_as(settings, owner.settings if owner else policy.defaults)
    is_flag_alone = "label" in sides.request.overrides and former.label is None
    return None if is_flag_alone or former == settings else former


def _accepted(group: FileGroup, sides: Sides, terms: EffectivePolicy) -> list[Accepted]:
    """Rows are accepted for one data set. Those of a file that is gone may have moved to any."""

    def is_elsewhere(path: str) -> bool:
        new = sides.new
        exists = (new.root / path).exists() if isinstance(new, Disk) else path in new.files
        return exists and path not in group.new and path not in group.old

    elsewhere = set(filter(is_elsewhere, {row.path for row in terms.accepted}))
    return [row for row in terms.accepted if row.path not in elsewhere]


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


def _by_repository(request: Request) -> list[Sides]:
    files: dict[Disk, list[str]] = {}
    for file in request.files:
        files.setdefault(home(file), []).append(file)
    return [
        Sides(replace(request, files=tuple(named)), disk) for disk, named in (files or {home(): []}).items()
    ]


def jobs_with_history(groups: list[FileGroup], sides: Sides, terms: EffectivePolicy) -> Iterator[Job]:
    """Each group's job. One that the base lacks is looked for in the base's history.

    Otherwise two commits, one that deletes it and one that adds it with other labels, would each pass.
    """
    fresh = dict.fromkeys(group for group in groups if group.is_added)
    deletions = sides.deletions(group.pattern for group in fresh)
    for group in groups:
        job = assemble(group, sides, terms)
        try:
            job = (group in fresh and _restored(group, deletions, sides, terms)) or job
        except VersionError as error:
            remark = f"it is not compared with the version that was deleted earlier: {error}"
            job = replace(job, remarks=(*job.remarks, remark))
        yield job


def _shards_of(group: FileGroup, version: Stored, sides: Sides) -> Files:
    label = override(group.settings, sides.request.overrides).label
    return {path: version.files[path] for path in shards(group.pattern, label, version.files)}


def _restored(group: FileGroup, deletions: Deletions, sides: Sides, terms: EffectivePolicy) -> Job | None:
    scope = Scope(terms.policy)
    for commit, deleted in deletions:
        if not any(map(group.may_track, deleted)):
            continue
        last = sides.at(sides.git.parents(commit)[0])
        old = {path: it for path, it in _shards_of(group, last, sides).items() if not scope.excludes(path)}
        if not old:
            continue
        now = sides.new.since(last, group.new) if isinstance(sides.new, Disk) else group.new
        back = replace(group, new={path: now[path] for path in group.new}, old=old)
        # Other data under the same name is a new data set.
        is_same = RenameDetector([replace(back, new={})]).of(back)
        return assemble(back, replace(sides, trusted=last), terms) if is_same else None
    return None
