"""Pick the data sets that a request is about."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from securelearn_guard.config.policy_file import Dataset, PathPattern
from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.errors import PolicyError
from securelearn_guard.formats.paths import UNREAD_ADVICE, is_unread_data_file
from securelearn_guard.sources.contents import Content, Files, Unavailable
from securelearn_guard.sources.dvc import Unplaced, is_record
from securelearn_guard.sources.git import LINK, SUBMODULE
from securelearn_guard.sources.renames import follow_moves
from securelearn_guard.sources.scope import FileGroup, Scope, may_be_data, takes, unnamed_dataset
from securelearn_guard.sources.sides import EffectivePolicy, Sides, own_terms, policy_path, terms_in_force
from securelearn_guard.sources.trees import Disk, Stored


def or_missing(group: FileGroup, scope: Scope, sides: Sides) -> FileGroup:
    """The group or, if it has no file or lacks one that was asked for, one that fails to load."""
    known = group.new if sides.request.on_disk and scope.asked else group.new | group.old
    asked = [it.text for it in scope.asked if it.stem == it.text and takes(group.pattern, it.text)]
    absent = [path for path in asked if path not in known and path != group.pattern.text]
    if known and not absent:
        return group
    path = absent[0] if absent else group.pattern.text
    why = f"{sides.shown(path)}: {_why(path, sides)}"
    if not scope.asked and not (sides.disk.root / f"{path}.dvc").exists():
        why += f"; if it is gone for good, take it out of {sides.shown(policy_path(sides))}"
    return FileGroup(PathPattern(path), group.settings, True, {path: Unavailable(why)})


def _why(path: str, sides: Sides) -> str:
    root = sides.disk.root
    if not sides.request.on_disk:
        return f"no such file in {sides.request.head or 'the index'}"
    if (root / f"{path}.dvc").exists():
        return "it is in DVC, and not on the disk; run `dvc pull`"
    return "the folder holds no data file" if (root / path).is_dir() else "no such file"


def refuse_submodules(side: Stored, scope: Scope) -> None:
    for folder in (path for path, (mode, _) in side.listing.items() if mode == SUBMODULE):
        for pattern in (dataset.pattern for dataset in scope.policy.datasets):
            if f"{pattern.stem}/".startswith(f"{folder}/"):
                raise PolicyError(
                    f"{pattern.text} is in a submodule, whose changes cannot be reviewed from here; "
                    f"take it out of this policy, and run `securelearn-guard init` in {folder}"
                )


def select(sides: Sides) -> Selection | None:
    """None if the change cannot have touched any data. That is the usual commit, so it is found quickly."""
    new, old = sides.new, sides.old
    own = own_terms(sides)
    if isinstance(new, Disk) or not old or sides.request.files:
        return Selection(sides, terms_in_force(sides, own))
    paths = {path for path, _ in new.listing.items() ^ old.listing.items()}
    if paths <= {policy_path(sides), ACCEPTED_FILE}:  # so a broken policy cannot block its own repair
        return None
    terms = terms_in_force(sides, own)
    links = [path for path, (mode, _) in new.listing.items() if mode == LINK]
    patterns = [dataset.pattern for dataset in (*terms.policy.datasets, *terms.additions)]
    is_named = any(pattern.reaches(path) for path in (*paths, *links) for pattern in patterns)
    is_data = any(may_be_data(path) or is_unread_data_file(path) for path in paths) or new.bears_on_dvc(paths)
    return Selection(sides, terms) if is_named or is_data or paths & set(links) else None


def not_checked(paths: list[str], why: str) -> list[str]:
    """One note for all the paths, or none."""
    return [f"Not checked: {', '.join(paths[:3])}{' and more' if paths[3:] else ''}, {why}"] if paths else []


@dataclass(frozen=True)
class Selection:
    sides: Sides
    terms: EffectivePolicy

    def groups(self) -> list[FileGroup]:
        groups = follow_moves(self._gathered, self._matters, self.terms)
        if self.sides.request.files:
            groups.sort(key=lambda group: self._wanted.get(group.pattern, 0))
        return [or_missing(group, self._scope, self.sides) for group in groups if self._is_due(group)]

    def is_touched(self) -> bool:
        return any(self._matters(group) and self._is_due(group) for group in self._gathered)

    def needs_history(self) -> bool:
        """Whether a data set is added, or has no file while other data changes."""
        due = [group for group in self._gathered if self._matters(group)]
        return any(group.is_added or (self._strays and not (group.new or group.old)) for group in due)

    def notes(self) -> list[str]:
        """What a reader might wrongly take to have been checked."""
        unread = not_checked(list(map(self.sides.shown, self._unread())), UNREAD_ADVICE)
        if self.sides.request.on_disk or self.sides.request.files:
            return unread
        watched = [group for group in self._gathered if group.named or self._matters(group)]
        checked = {content for group in watched for content in group.new.values()}
        others = [it.pattern.text for it in self._gathered if set(it.new.values()) - checked]
        why = "which the policy has in neither `datasets` nor `exclude`"
        return not_checked(list(map(self.sides.shown, others)), why) + unread

    def _unread(self) -> list[str]:
        """The data files that changed, or that a hook was given, and whose format is not read."""
        new, old, scope = self.sides.new, self._old, self._scope
        paths = self._among
        if isinstance(new, Stored) and not self.sides.request.files:
            paths = [path for path, content in new.files.items() if content != old.get(path)]
        unread = filter(is_unread_data_file, paths)
        return sorted(path for path in unread if not (scope.owner(path) or scope.excludes(path)))

    @cached_property
    def _scope(self) -> Scope:
        """The policy's data sets, then those that the change adds to it, then those on the command line."""
        policy, request = self.terms.policy, self.sides.request
        asked = tuple(PathPattern(self.sides.inside(file)) for file in request.files)
        scope = Scope(policy, asked, request.overrides.get("label")).with_datasets(
            filter(self._may_add, self.terms.additions)
        )
        if request.shard_of:
            wholes = (PathPattern(self.sides.inside(path)) for path in request.shard_of)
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
        return bool(self.terms.policy.datasets) or not any(takes(dataset.pattern, path) for path in self._old)

    @cached_property
    def _among(self) -> list[str]:
        paths = list(map(self.sides.inside, self.sides.request.among))
        if not any(map(is_record, paths)):
            return paths
        staged = Stored(self.sides.git, self.sides.git.index()).files
        return paths + [path for path, content in staged.items() if content.store == "dvc"]

    @cached_property
    def _wanted(self) -> dict[PathPattern, int]:
        """The data sets to check, each with its place in the order in which they were asked for."""
        scope = self._scope
        if self._among and policy_path(self.sides) not in self._among:
            datasets = [owner for path in self._among if (owner := scope.owner(path))]
        else:
            asked = [dataset for pattern in scope.asked for dataset in scope.asked_for(pattern)]
            datasets = asked or list(scope.policy.datasets)
        return {pattern: place for place, pattern in enumerate(dict.fromkeys(it.pattern for it in datasets))}

    def _matters(self, group: FileGroup) -> bool:
        """Where nothing at all is named, any data file that changed may be a data set."""
        request = self.sides.request
        is_narrowed = request.files or request.among or self.terms.policy.datasets
        is_unplaced = not request.files and any(isinstance(it, Unplaced) for it in group.new.values())
        return group.pattern in self._wanted or not is_narrowed or is_unplaced

    def _is_due(self, group: FileGroup) -> bool:
        request = self.sides.request
        return request.on_disk or group.changed or (not group.new and self._is_misplaced(group))

    def _is_misplaced(self, group: FileGroup) -> bool:
        """Whether a data set with no file is an error: data that changed may be it, by another path."""
        if self.sides.request.files or any(it.store == "dvc" for it in self._strays):
            return True
        return bool(self._strays) and self._never_existed(group)

    def _never_existed(self, group: FileGroup) -> bool:
        """A data set that was deleted, or that only the disk has, is not mistyped."""
        sides = self.sides
        if (
            any(takes(group.pattern, path) for path in sides.disk.find(group.pattern))
            or sides.git.is_shallow()
        ):
            return False
        return not any(
            group.may_track(path) for _, paths in sides.deletions([group.pattern]) for path in paths
        )

    @cached_property
    def _strays(self) -> list[Content]:
        """The data files that changed and are in no data set."""
        others = (group.new for group in self._gathered if not self._matters(group))
        return [content for files in others for path, content in files.items() if may_be_data(path)]

    @property
    def _old(self) -> Files:
        return self.sides.old.files if self.sides.old else {}

    @cached_property
    def _gathered(self) -> list[FileGroup]:
        new, old, scope = self.sides.new, self.sides.old, self._scope
        if isinstance(new, Stored):
            refuse_submodules(new, scope)
            return scope.gather(new.files, self._old)
        if not self._wanted and not self._among:
            raise PolicyError("name a file to check, or run `securelearn-guard init` to write a policy")
        found = {path: new.file(path) for it in self._wanted for path in new.find(it) if scope.owner(path)}
        return scope.gather(new.since(old, found) if old else found, self._old)
