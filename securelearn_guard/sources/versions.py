"""The two versions that a change is between, and the policy and accepted rows that it is judged by."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from securelearn_guard.config.accepted import Accepted, parse_accepted
from securelearn_guard.config.policy_file import Dataset, PathPattern, PolicyFile, parse_policy
from securelearn_guard.config.settings import ACCEPTED_FILE, POLICY_FILE, Settings
from securelearn_guard.errors import PolicyError, VersionError
from securelearn_guard.sources.git import Git, find_root
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.paths import is_outside, relative
from securelearn_guard.sources.trees import Disk, Stored

Deletions = Sequence[tuple[str, list[str]]]  # newest first: a commit, and the files that it deleted


def enclosing_disk(file: str = ".") -> Disk:
    """The repository that holds the file. Outside git, the nearest folder with a policy stands for one."""
    here = Path.cwd()
    if root := find_root(Path(os.path.abspath(file))):  # noqa: PTH100 - a link out of the repository stays in it
        return Disk(root, Git(root))
    with_policy = (folder for folder in (here, *here.parents) if (folder / POLICY_FILE).is_file())
    return Disk(find_root(here) or next(with_policy, here))


@dataclass(frozen=True)
class Versions:
    """The current and the trusted version of a repository, as a request picks them."""

    request: Request
    disk: Disk
    base: Stored | None = None  # in place of the base that the request implies

    @property
    def git(self) -> Git:
        if self.disk.git:
            return self.disk.git
        if (self.disk.root / "objects").is_dir():  # a bare repository
            return Git(self.disk.root)
        where = self.request.files[0] if self.request.files else "this folder"
        raise VersionError(f"{where} is not in a git repository; compare with a file by --reference FILE")

    @cached_property
    def current(self) -> Stored | Disk:
        if self.request.head is not None:
            return self.at(self.request.head)
        return Stored(self.git, self.git.index()) if self.request.staged else self.disk

    @cached_property
    def trusted(self) -> Stored | None:
        request = self.request
        if self.base:
            return self.base
        if request.no_base or request.reference is not None:
            return None
        if request.base is not None:
            return self.at(self._fork(request.base) if request.base.endswith("...") else request.base)
        if isinstance(self.current, Stored) and self.current.commit:
            parent = self.git.parent(self.current.commit)
            return self.at(parent) if parent else None
        head = self.disk.git and self.git.find_commit("HEAD")
        return Stored.at(self.git, head, "HEAD") if head else None

    def _fork(self, base: str) -> str:
        branch, head = base.removesuffix("..."), self.request.head or "HEAD"
        if fork := self.git.merge_base(self.git.commit(branch), self.git.commit(head)):
            return fork
        raise VersionError(
            f"{branch} and {head} share no commit; in a shallow clone, run `git fetch --unshallow`"
        )

    def at(self, ref: str, fetch: str = "git fetch origin") -> Stored:
        if ref not in self._commits:
            self._commits[ref] = Stored.at(self.git, self.git.commit(ref, fetch), ref)
        return self._commits[ref]

    @cached_property
    def _commits(self) -> dict[str, Stored]:
        return {}

    def deletions(self, patterns: Iterable[PathPattern]) -> Deletions:
        """What the trusted version's history deleted under these paths, and of DVC's records."""
        stems = {pattern.stem or "." for pattern in patterns}
        if not (stems and self.trusted):
            return []
        specs = [f":(literal){stem}" for stem in stems if not is_outside(stem)]
        return self.git.deletions(self.trusted.commit, [*specs, "*.dvc", "*dvc.lock"])

    def inside(self, path: str) -> str:
        """A path that the user typed, from the root."""
        return relative(path or ".", self.disk.root)

    def shown(self, path: str) -> str:
        """A path from the root, as the user would type it."""
        return self._typed.get(path) or relative(self.disk.root / path)

    @cached_property
    def _typed(self) -> dict[str, str]:
        typed = (*self.request.files, self.request.reference)
        return {self.inside(path): path for path in typed if path and Path(path).is_absolute()}


@dataclass(frozen=True)
class EffectivePolicy:
    """The policy and accepted rows that a change is judged by."""

    policy: PolicyFile
    accepted: list[Accepted]
    proposed: PolicyFile  # the change's own policy, which under --policy-from is not yet in force
    remarks: tuple[str, ...] = ()

    @property
    def additions(self) -> tuple[Dataset, ...]:
        """Data sets that only the change names. It may say how they are read, but not how they are judged."""
        known = {dataset.pattern for dataset in self.policy.datasets}
        return tuple(
            Dataset(dataset.pattern, read_as(self.policy.defaults, dataset.settings))
            for dataset in self.proposed.datasets
            if dataset.pattern not in known
        )


def read_as(settings: Settings, other: Settings) -> Settings:
    """`settings`, but with the way in which `other` reads a file."""
    return replace(
        settings,
        label=other.label,
        key=other.key,
        ignore=other.ignore,
        holdout=other.holdout,
        read=other.read,
    )


def policy_path(versions: Versions) -> str:
    """The policy file's path from the root."""
    return versions.inside(versions.request.config) if versions.request.config else POLICY_FILE


def own_policy(versions: Versions) -> EffectivePolicy:
    """The current version's policy and accepted rows. A policy that git lacks is taken from the disk."""
    if versions.request.settings:
        return EffectivePolicy(PolicyFile(versions.request.settings), [], PolicyFile())
    path = policy_path(versions)
    content = versions.current.read(path)
    if content is None:
        content = versions.disk.read(path)
    if content is None and versions.request.config:
        raise PolicyError(f"there is no policy file {versions.request.config}")
    policy = parse_policy(content or b"", versions.shown(path))
    return EffectivePolicy(policy, _accepted(versions.current, versions.shown(ACCEPTED_FILE)), policy)


def _with_unstaged(own: EffectivePolicy, versions: Versions) -> EffectivePolicy:
    name = versions.shown(ACCEPTED_FILE)
    if set(_accepted(versions.disk, name)) <= set(own.accepted):
        return own
    return replace(own, remarks=(f"some accepted rows do not count until you run `git add {name}`",))


def effective_policy(versions: Versions, own: EffectivePolicy) -> EffectivePolicy:
    """The policy that counts: that of `--policy-from` if there is one, and else the change's own."""
    if versions.request.policy_from is None:
        return _with_unstaged(own, versions) if versions.request.staged else own
    source, path = versions.at(versions.request.policy_from), policy_path(versions)
    content = source.read(path)
    if content is None:
        return own
    policy = parse_policy(content, f"{source.name}:{path}")
    accepted = _accepted(source, f"{source.name}:{ACCEPTED_FILE}")
    pending = [path] if policy != own.policy else []
    pending += [ACCEPTED_FILE] if set(own.accepted) - set(accepted) else []
    remark = (
        f"judged by {' and '.join(pending)} as of {source.name}, since a change cannot approve itself; its "
        "own edits there count once a maintainer other than its author approves the pull request, or once "
        "they are merged on their own"
    )
    return EffectivePolicy(policy, accepted, own.policy, (remark,) if pending else ())


def _accepted(tree: Stored | Disk, name: str) -> list[Accepted]:
    return parse_accepted(tree.read(ACCEPTED_FILE) or b"", name)
