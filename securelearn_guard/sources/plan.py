"""Turn a request into jobs: each data set's files, trusted version, settings and accepted rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from securelearn_guard.config.accepted import CHANGE, SPOT_CHECK, Accepted, SpotCheck
from securelearn_guard.config.policy_file import Dataset, PathPattern, override, parse_policy
from securelearn_guard.config.settings import ACCEPTED_FILE, Settings
from securelearn_guard.errors import InputError, PolicyError, VersionError
from securelearn_guard.files import relative
from securelearn_guard.formats.paths import (
    is_image,
    is_unread_data_file,
    unread_advice,
)
from securelearn_guard.sources.contents import Content, Files, Unavailable
from securelearn_guard.sources.counterparts import SplitFinder
from securelearn_guard.sources.dvc import Unplaced, is_record
from securelearn_guard.sources.encoder_folder import with_encoder_folder
from securelearn_guard.sources.git import LINK, SUBMODULE
from securelearn_guard.sources.job import Counterpart, Job, Request, Source
from securelearn_guard.sources.linked import SourceBuilder
from securelearn_guard.sources.renames import (
    RenameDetector,
    follow_moves,
    summarize,
)
from securelearn_guard.sources.scope import FileGroup, Scope, may_be_data, shards, takes, unnamed_dataset
from securelearn_guard.sources.versions import (
    Deletions,
    Disk,
    EffectivePolicy,
    Stored,
    Versions,
    effective_policy,
    enclosing_disk,
    own_policy,
    policy_path,
    read_as,
)

# Which data sets a request is about


def or_unavailable(group: FileGroup, scope: Scope, versions: Versions) -> FileGroup:
    """The group or, if it has no file or lacks one that was asked for, one that fails to load."""
    known = group.current if versions.request.on_disk and scope.asked else group.current | group.trusted
    asked = [it.text for it in scope.asked if it.stem == it.text and takes(group.pattern, it.text)]
    absent = [path for path in asked if path not in known and path != group.pattern.text]
    if known and not absent:
        return group
    path = absent[0] if absent else group.pattern.text
    why = f"{versions.shown(path)}: {_why(path, versions)}"
    if not scope.asked and not (versions.disk.root / f"{path}.dvc").exists():
        why += f"; if it is gone for good, take it out of {versions.shown(policy_path(versions))}"
    return FileGroup(PathPattern(path), group.settings, True, {path: Unavailable(why)})


def _why(path: str, versions: Versions) -> str:
    root = versions.disk.root
    if not versions.request.on_disk:
        return f"no such file in {versions.request.head or 'the index'}"
    if (root / f"{path}.dvc").exists():
        return "it is in DVC, and not on the disk; run `dvc pull`"
    return "the folder holds no data file" if (root / path).is_dir() else "no such file"


def refuse_submodules(tree: Stored, scope: Scope) -> None:
    """Raise if a data set is in a submodule, whose content git does not hold here."""
    for folder in (path for path, (mode, _) in tree.listing.items() if mode == SUBMODULE):
        for pattern in (dataset.pattern for dataset in scope.policy.datasets):
            if f"{pattern.stem}/".startswith(f"{folder}/"):
                raise PolicyError(
                    f"{pattern.text} is in a submodule, whose changes cannot be reviewed from here; "
                    f"take it out of this policy, and run `securelearn-guard init` in {folder}"
                )


def select(versions: Versions) -> Selection | None:
    """None if the change cannot have touched any data. That is the usual commit, so it is found quickly."""
    current, trusted = versions.current, versions.trusted
    own = own_policy(versions)
    if isinstance(current, Disk) or not trusted or versions.request.files:
        return Selection(versions, effective_policy(versions, own))
    paths = {path for path, _ in current.listing.items() ^ trusted.listing.items()}
    if paths <= {policy_path(versions), ACCEPTED_FILE}:  # so a broken policy cannot block its own repair
        return None
    effective = effective_policy(versions, own)
    links = [path for path, (mode, _) in current.listing.items() if mode == LINK]
    patterns = [dataset.pattern for dataset in (*effective.policy.datasets, *effective.additions)]
    label_files = [it.settings.labels for it in (*effective.policy.datasets, *effective.additions)]
    patterns += [PathPattern(path) for path in label_files if path]
    is_named = any(pattern.reaches(path) for path in (*paths, *links) for pattern in patterns)
    is_data = current.bears_on_dvc(paths) or any(
        may_be_data(path) or is_unread_data_file(path) or is_image(path) for path in paths
    )
    return Selection(versions, effective) if is_named or is_data or paths & set(links) else None


def not_checked(paths: list[str], why: str) -> list[str]:
    """One note for all the paths, or none."""
    return [f"Not checked: {', '.join(paths[:3])}{' and more' if paths[3:] else ''}, {why}"] if paths else []


@dataclass(frozen=True)
class Selection:
    """The data sets that a request is about in one repository."""

    versions: Versions
    effective: EffectivePolicy

    def groups(self) -> list[FileGroup]:
        for group in self._may_name_images():
            settings = job_settings(group, self.versions)
            group.links_changed = self.sources.images_changed(group.current, group.pattern, settings)
        groups = follow_moves(self._gathered, self._matters, self.effective)
        if self.versions.request.files:
            groups.sort(key=lambda group: self._wanted.get(group.pattern, 0))
        return [or_unavailable(group, self._scope, self.versions) for group in groups if self._is_due(group)]

    def is_touched(self) -> bool:
        is_due = any(self._matters(group) and self._is_due(group) for group in self._gathered)
        return is_due or any(
            self.sources.may_name_changed_image(it.current) for it in self._may_name_images()
        )

    @cached_property
    def sources(self) -> SourceBuilder:
        return SourceBuilder(self.versions)

    def _may_name_images(self) -> list[FileGroup]:
        """The data sets that are unchanged, unless an image that they name is not."""
        return [group for group in self._gathered if self._matters(group) and not group.changed]

    def needs_history(self) -> bool:
        """Whether a data set is added, or has no file while other data changes."""
        due = [group for group in self._gathered if self._matters(group)]
        return any(
            group.is_added or (self._unlisted_changes and not (group.current or group.trusted))
            for group in due
        )

    def notes(self) -> list[str]:
        """What a reader might wrongly take to have been checked."""
        by_advice = groupby(
            sorted(map(self.versions.shown, self._unread()), key=unread_advice), unread_advice
        )
        unread = [note for why, paths in by_advice for note in not_checked(list(paths), why)]
        if self.versions.request.on_disk or self.versions.request.files:
            return unread
        watched = [group for group in self._gathered if group.named or self._matters(group)]
        checked = {content for group in watched for content in group.current.values()}
        others = [it.pattern.text for it in self._gathered if set(it.current.values()) - checked]
        why = "which the policy has in neither `datasets` nor `exclude`"
        return not_checked(list(map(self.versions.shown, others)), why) + unread

    def _unread(self) -> list[str]:
        """The data files that changed, or that a hook was given, and whose format is not read."""
        current, trusted, scope = self.versions.current, self._trusted, self._scope
        paths = self._among
        if isinstance(current, Stored) and not self.versions.request.files:
            paths = [path for path, content in current.files.items() if content != trusted.get(path)]
        unread = (path for path in paths if is_unread_data_file(path) and not scope.labelled_by(path))
        return sorted(path for path in unread if not (scope.owner(path) or scope.excludes(path)))

    @cached_property
    def _scope(self) -> Scope:
        """The policy's data sets, then those that the change adds to it, then those on the command line."""
        policy, request = self.effective.policy, self.versions.request
        asked = tuple(PathPattern(self.versions.inside(file)) for file in request.files)
        scope = Scope(
            policy, asked, request.overrides.get("label"), _typed_labels(self.versions)
        ).with_datasets(filter(self._may_add, self.effective.additions))
        if request.shard_of:
            wholes = (PathPattern(self.versions.inside(path)) for path in request.shard_of)
            scope = scope.with_datasets(Dataset(pattern, policy.defaults) for pattern in wholes)
        elif request.reference is not None:
            # The reference stands for the very files that were named, not for the shards beside them.
            alone = [Dataset(it, owner.settings) for it in asked if (owner := scope.owner(it.text))]
            scope = replace(scope, policy=replace(policy, datasets=(*alone, *policy.datasets)))
        if request.among and not policy.datasets:
            paths = [path for path in self._among if may_be_data(path) and not scope.excludes(path)]
            return scope.with_datasets(
                {(it := unnamed_dataset(path, policy.defaults)).pattern: it for path in paths}.values()
            )
        return scope.with_datasets(Dataset(it, policy.defaults) for it in asked if not scope.asked_for(it))

    def _may_add(self, dataset: Dataset) -> bool:
        """A change may not say how to read a file that would be checked without its word."""
        return bool(self.effective.policy.datasets) or not any(
            may_be_data(path) and (takes(dataset.pattern, path) or path == dataset.settings.labels)
            for path in self._trusted
        )

    @cached_property
    def _among(self) -> list[str]:
        paths = list(map(self.versions.inside, self.versions.request.among))
        if not any(map(is_record, paths)):
            return paths
        staged = Stored(self.versions.git, self.versions.git.index()).files
        return paths + [path for path, content in staged.items() if content.store == "dvc"]

    @cached_property
    def _wanted(self) -> dict[PathPattern, int]:
        """The data sets to check, each with its place in the order in which they were asked for."""
        scope = self._scope
        if self._among and policy_path(self.versions) not in self._among:
            datasets = [owner for path in self._among if (owner := scope.owner(path))]
            datasets += [dataset for path in self._among for dataset in scope.labelled_by(path)]
        else:
            asked = [dataset for pattern in scope.asked for dataset in scope.asked_for(pattern)]
            datasets = asked or list(scope.policy.datasets)
        return {pattern: place for place, pattern in enumerate(dict.fromkeys(it.pattern for it in datasets))}

    def _matters(self, group: FileGroup) -> bool:
        """Where nothing at all is named, any data file that changed may be a data set."""
        request = self.versions.request
        is_narrowed = request.files or request.among or self.effective.policy.datasets
        is_unplaced = not request.files and any(isinstance(it, Unplaced) for it in group.current.values())
        return group.pattern in self._wanted or not is_narrowed or is_unplaced

    def _is_due(self, group: FileGroup) -> bool:
        request = self.versions.request
        return request.on_disk or group.changed or (not group.current and self._is_misplaced(group))

    def _is_misplaced(self, group: FileGroup) -> bool:
        """Whether a data set with no file is an error: data that changed may be it, by another path."""
        if self.versions.request.files or any(it.store == "dvc" for it in self._unlisted_changes):
            return True
        return bool(self._unlisted_changes) and self._never_existed(group)

    def _never_existed(self, group: FileGroup) -> bool:
        """False if the data set was deleted, is only on the disk, or may be in a DVC stage."""
        versions = self.versions
        if any(isinstance(content, Unplaced) for content in self._trusted.values()):
            return False
        if (
            any(takes(group.pattern, path) for path in versions.disk.find(group.pattern))
            or versions.git.is_shallow()
        ):
            return False
        return not any(
            group.may_track(path) for _, paths in versions.deletions([group.pattern]) for path in paths
        )

    @cached_property
    def _unlisted_changes(self) -> list[Content]:
        """The data files that changed and are in no data set."""
        others = (group.current for group in self._gathered if not self._matters(group))
        return [content for files in others for path, content in files.items() if may_be_data(path)]

    @property
    def _trusted(self) -> Files:
        return self.versions.trusted.files if self.versions.trusted else {}

    @cached_property
    def _gathered(self) -> list[FileGroup]:
        groups = self._gather()
        for group in filter(self._matters, groups):
            labels = _typed_labels(self.versions) or group.settings.labels
            group.links_changed = bool(group.current) and self.sources.labels_changed(labels)
        return groups

    def _gather(self) -> list[FileGroup]:
        current, trusted, scope = self.versions.current, self.versions.trusted, self._scope
        if isinstance(current, Stored):
            refuse_submodules(current, scope)
            return scope.gather(current.files, self._trusted, self.sources.changed_images)
        if not self._wanted and not self._among:
            raise PolicyError("name a file to check, or run `securelearn-guard init` to write a policy")
        found = {
            path: current.file(path) for it in self._wanted for path in current.find(it) if scope.owner(path)
        }
        return scope.gather(current.since(trusted, found) if trusted else found, self._trusted)


# A job for each


def _typed_labels(versions: Versions) -> str | None:
    typed = versions.request.overrides.get("labels")
    return versions.inside(typed) if typed else None


def job_settings(group: FileGroup, versions: Versions) -> Settings:
    """The data set's settings, with the options of the request. `labels` is a path from the root."""
    settings = override(group.settings, versions.request.overrides)
    return replace(settings, labels=_typed_labels(versions) or settings.labels)


def build_job(group: FileGroup, versions: Versions, effective: EffectivePolicy) -> Job:
    """The job for one data set, with the trusted version that it is reviewed against, if any."""
    request = versions.request
    asked = [it for it in map(versions.inside, request.files) if it in group.current and not is_image(it)]
    accepted = _accepted(group, versions, effective)
    settings, sources = with_encoder_folder(job_settings(group, versions), versions), SourceBuilder(versions)
    audit = Job(
        path=versions.shown(next(iter(group.current)) if len(group.current) == 1 else group.pattern.text),
        shards=sources.current(_current_files(group, versions), group.pattern, settings),
        settings=settings,
        accepted=frozenset(entry.digest for entry in accepted if entry.kind not in (CHANGE, SPOT_CHECK)),
        former_labels={it.digest: was for it in accepted if (was := it.former_label) is not None},
        sign_offs={entry.digest: entry.reason or "" for entry in accepted if entry.kind == CHANGE},
        spot_checks=tuple(SpotCheck.of(entry) for entry in accepted if entry.kind == SPOT_CHECK),
        focus=versions.shown(asked[0]) if len(asked) == 1 and len(group.current) > 1 else None,
        held_out=frozenset(map(versions.shown, group.held_out)),
        counterparts=tuple(_counterparts(group, versions, effective)),
        guessed=not group.named,
        policy_from=effective.source,
        remarks=effective.remarks,
    )
    if audit.is_image_folder:  # it has none of the columns that the policy may name for all data sets
        # Its keys are its files' names, which git shows to whoever reads the report.
        show_keys = settings.show_keys or audit.shards[0].store == "git"
        audit = replace(
            audit, settings=replace(settings, key=(), source=None, ignore=(), show_keys=show_keys)
        )
    if request.reference is not None:
        return replace(
            audit, trusted=_reference(request.reference, audit, sources), against=request.reference
        )
    if not versions.trusted:
        return audit
    if request.on_disk and request.base is not None:
        return _against(audit, versions.trusted, group.trusted, group.pattern, sources)
    # An unchanged file is audited, since reviewing nothing would make a bare check in CI an empty pass.
    job = _against(audit, versions.trusted, group.trusted, group.pattern, sources) if group.changed else audit
    if not group.settings.base:
        return job
    pin = versions.at(group.settings.base, "git fetch origin tag")
    pinned = {path: content for path, content in pin.files.items() if _is_in(group, path, effective)}
    data = shards(group.pattern, audit.settings.label, pinned)
    pinned = {
        path: it
        for path, it in pinned.items()
        if path != settings.labels
        and (path in data or path in group.trusted or not takes(group.pattern, path))
    }
    others = (versions.trusted, group.trusted), (versions.current, group.current)
    if not pinned or any(
        pinned == files
        and not SourceBuilder(versions.between(pin, tree)).differ(files, group.pattern, settings)
        for tree, files in others
    ):
        return job
    return replace(
        _against(audit, pin, pinned, group.pattern, sources), unpinned=job if job.trusted else None
    )


def _counterparts(group: FileGroup, versions: Versions, effective: EffectivePolicy) -> Iterator[Counterpart]:
    scope = Scope(effective.policy).with_datasets(effective.additions)
    sources, own = SourceBuilder(versions), replace(group, settings=job_settings(group, versions))
    tree = versions.trusted
    for pattern, settings, is_held_out, current, trusted in SplitFinder(scope, versions).of(own):
        yield Counterpart(
            path=versions.shown(min(current) if len(current) == 1 else pattern.text),
            shards=sources.current(current, pattern, settings),
            settings=settings,
            is_held_out=is_held_out,
            trusted=sources.trusted(tree, trusted, pattern, settings.labels) if tree else None,
            is_older=group.is_added and bool(trusted),
        )


def _is_in(group: FileGroup, path: str, effective: EffectivePolicy) -> bool:
    owner = Scope(effective.policy).owner(path)
    return owner.pattern == group.pattern if owner else path in group.trusted


def _against(job: Job, tree: Stored, files: Files, pattern: PathPattern, sources: SourceBuilder) -> Job:
    files = {path: content for path, content in files.items() if not isinstance(content, Unavailable)}
    if not files:
        return job
    trusted = sources.trusted(tree, files, pattern, job.settings.labels)
    former = _former_settings(tree, min(files), job.settings, sources.versions)
    if former and former.labels not in (None, job.settings.labels) and former.labels in tree.files:
        trusted = sources.trusted(tree, files, pattern, former.labels)
    if former and summarize(trusted[0], job.settings):
        former = None
    return replace(job, trusted=trusted, against=tree.name, trusted_settings=former)


def _current_files(group: FileGroup, versions: Versions) -> Files:
    """The disk is quicker to read than git or DVC, where it has the same file."""
    if isinstance(versions.current, Stored) or any(map(is_image, group.current)):
        return group.current
    there = [
        path for path in group.current if path in group.trusted and (versions.disk.root / path).is_file()
    ]
    return group.current | {path: versions.disk.file(path) for path in there}


def _reference(reference: str, job: Job, sources: SourceBuilder) -> tuple[Source, ...]:
    versions = sources.versions
    pattern, labels = PathPattern(versions.inside(reference)), _reference_labels(reference, job, versions)
    found = {path: versions.disk.file(path) for path in versions.disk.find(pattern) if path != labels}
    if not found and Path(reference).is_dir():
        raise InputError(f"the reference {reference} is a folder with no data in it")
    paths = shards(pattern, job.settings.label, found) or [pattern.text]
    files = {path: replace(versions.disk.file(path), path=versions.shown(path)) for path in paths}
    return sources.trusted(versions.disk, files, pattern, labels)


def _reference_labels(reference: str, job: Job, versions: Versions) -> str | None:
    """The file that was named, or else the one that is to the reference as `labels` is to the data."""
    if typed := versions.request.reference_labels:
        if not Path(typed).is_file():
            raise InputError(f"{typed}: no such file")
        return versions.inside(typed)
    if not (labels := job.settings.labels):
        return None
    beside = versions.inside(
        str(Path(reference).parent / relative(versions.shown(labels), Path(job.path).parent))
    )
    if beside == labels or not (versions.disk.root / beside).is_file():
        raise InputError(f"name the file that holds the labels of {reference} with --reference-labels")
    return beside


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
