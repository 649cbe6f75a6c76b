"""Make a data set's job."""

from dataclasses import replace

from securelearn_guard.config.patterns import Pattern
from securelearn_guard.config.settings import Settings
from securelearn_guard.config.settings_file import override, parse_policy
from securelearn_guard.errors import PolicyError
from securelearn_guard.model.job import Job, Source
from securelearn_guard.pipeline.plan.scope import Group, Scope, takes
from securelearn_guard.pipeline.plan.sides import Sides
from securelearn_guard.pipeline.plan.survey import outline
from securelearn_guard.pipeline.plan.terms import Terms, policy_path, read_as
from securelearn_guard.read.shard_names import held_out_shards, partitions
from securelearn_guard.versions.contents import Files, Unavailable
from securelearn_guard.versions.disk import Disk
from securelearn_guard.versions.stored import Stored


def assemble(group: Group, sides: Sides, terms: Terms) -> Job:
    request = sides.request
    asked = [path for path in map(sides.inside, request.files) if path in group.new]
    audit = Job(
        path=sides.shown(next(iter(group.new)) if len(group.new) == 1 else group.pattern.text),
        shards=_sources(_current(group, sides), group.pattern, sides),
        settings=override(group.settings, request.overrides),
        accepted=_accepted(group, sides, terms),
        focus=sides.shown(asked[0]) if len(asked) == 1 and len(group.new) > 1 else None,
        held_out=frozenset(map(sides.shown, group.held_out)),
        guessed=not group.named,
        remarks=terms.remarks,
    )
    if request.reference is not None:
        return replace(audit, trusted=_reference(request.reference, sides), against=request.reference)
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
    if not pinned or pinned in (group.old, group.new):
        return job
    return replace(_against(audit, pin, pinned, group.pattern, sides), unpinned=job if job.trusted else None)


def _is_in(group: Group, path: str, terms: Terms) -> bool:
    owner = Scope(terms.policy).owner(path)
    return owner.pattern == group.pattern if owner else path in group.old


def _against(job: Job, side: Stored, files: Files, pattern: Pattern, sides: Sides) -> Job:
    files = {path: content for path, content in files.items() if not isinstance(content, Unavailable)}
    if not files:
        return job
    trusted = _sources(files, pattern, sides)
    former = _former_settings(side, min(files), job.settings, sides)
    if former and outline(trusted[0], job.settings):
        former = None
    return replace(job, trusted=trusted, against=side.name, trusted_settings=former)


def _current(group: Group, sides: Sides) -> Files:
    """The disk is quicker to read than git or DVC, where it has the same file."""
    if isinstance(sides.new, Stored):
        return group.new
    there = [path for path in group.new if path in group.old and (sides.disk.root / path).is_file()]
    return group.new | {path: sides.disk.file(path) for path in there}


def _sources(files: Files, pattern: Pattern, sides: Sides) -> tuple[Source, ...]:
    held_out = held_out_shards(files)
    return tuple(
        Source(sides.shown(path), files[path], files[path].store, path in held_out, partitions(path, pattern))
        for path in sorted(files)
    )


def _reference(reference: str, sides: Sides) -> tuple[Source, ...]:
    pattern = Pattern(sides.inside(reference))
    paths = [path for path in sides.disk.find(pattern) if takes(pattern, path)] or [pattern.text]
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


def _accepted(group: Group, sides: Sides, terms: Terms) -> frozenset[str]:
    """Rows are accepted for one data set. Those of a file that is gone may have moved to any."""

    def is_elsewhere(path: str) -> bool:
        new = sides.new
        exists = (new.root / path).exists() if isinstance(new, Disk) else path in new.files
        return exists and path not in group.new and path not in group.old

    elsewhere = set(filter(is_elsewhere, {row.path for row in terms.accepted}))
    return frozenset(row.digest for row in terms.accepted if row.path not in elsewhere)
