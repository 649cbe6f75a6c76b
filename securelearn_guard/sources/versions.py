"""The two versions that a change is between, their files, and the policy and accepted rows that count."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from securelearn_guard.config.accepted import Accepted, parse_accepted
from securelearn_guard.config.policy_file import Dataset, PathPattern, PolicyFile, parse_policy
from securelearn_guard.config.settings import ACCEPTED_FILE, POLICY_FILE, Settings
from securelearn_guard.errors import PolicyError, VersionError
from securelearn_guard.files import is_outside, relative
from securelearn_guard.formats.paths import is_image
from securelearn_guard.sources import dvc
from securelearn_guard.sources.contents import Blob, Content, Files, OnDisk, Unavailable
from securelearn_guard.sources.dvc import Output
from securelearn_guard.sources.git import LINK, SUBMODULE, Git, Listing, find_root
from securelearn_guard.sources.job import Request

# The files of one version: in a commit or the index, or on the disk

_MAX_HOPS = 8
_EMPTY = ("e69de29bb2d1d643", "473a0f4c3be8a936")  # how the empty file's name starts, by SHA-1 and SHA-256


@dataclass(frozen=True)
class Stored:
    """A commit or the index."""

    git: Git
    listing: Listing = field(default_factory=dict)
    commit: str = ""  # empty for the index
    name: str = ""

    @classmethod
    def at(cls, git: Git, commit: str, name: str) -> Self:
        return cls(git, git.tree(commit), commit, name[:12] if name == commit else name)

    @cached_property
    def links(self) -> dict[str, str]:
        """Each symbolic link's target, as a path from the root."""
        paths = [path for path, (mode, _) in self.listing.items() if mode == LINK]
        return {
            path: posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(target)))
            for path, target in self._read_all(paths).items()
        }

    @cached_property
    def files(self) -> Files:
        """Every file, with those that DVC tracks and those that links lead to."""
        records = self._read_all([path for path in self.listing if dvc.is_record(path)])

        def read(path: str) -> bytes | None:
            path = self.links.get(path, path)
            if path in records or path not in self.listing:
                return records.get(path)
            return self._read_all([path])[path]

        files: dict[str, Content] = dict(dvc.outputs(records, read, self.git.root, self.commit[:12]))
        for path, (mode, name) in self.listing.items():
            if mode not in (LINK, SUBMODULE):
                files[path] = Blob(name, self.git, path, self.commit)
        if not self.commit and any(name.startswith(_EMPTY) for _, name in self.listing.values()):
            for path in self.git.intents():
                files.pop(path, None)
        return files | _follow(self.links, files)

    @cached_property
    def images(self) -> Files:
        """Its images, and the folders in DVC that might hold some."""
        return {path: it for path, it in self.files.items() if is_image(path) or dvc.is_unlisted(it)}

    def bears_on_dvc(self, paths: Collection[str]) -> bool:
        """Whether a change to these files may change what DVC tracks, or where."""
        if any(map(dvc.is_record, paths)):
            return True
        plans = self._read_all([path for path in self.listing if f"/{path}".endswith("/dvc.yaml")])
        return any(dvc.may_read(plan, path) for plan in plans.values() for path in paths)

    def read(self, path: str) -> bytes | None:
        """A small file, such as the policy."""
        if path not in self.listing:
            return None
        mode, name = self.listing[path]
        return self.files[path]() if mode == LINK else self.git.run("cat-file", "blob", name)

    def _read_all(self, paths: list[str]) -> dict[str, bytes]:
        return dict(zip(paths, self.git.blobs(self.listing[path][1] for path in paths), strict=True))


def _follow(links: Mapping[str, str], files: Files) -> dict[str, Content]:
    found: dict[str, Content] = {}
    for link, target in links.items():
        for _ in range(_MAX_HOPS):
            hop = next((step for step in _steps(target) if step in links), None)
            target = links[hop] + target.removeprefix(hop) if hop else target
        if target in files:
            found[link] = files[target]
        else:
            inside = {
                link + p.removeprefix(target): c for p, c in files.items() if p.startswith(f"{target}/")
            }
            found |= inside or {link: _broken(link, target)}
    return found


def _steps(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[:end]) for end in range(1, len(parts) + 1))


def _broken(link: str, target: str) -> Unavailable:
    return Unavailable(
        f"{link}: it is a link to {target}, which neither git nor DVC tracks, so a change to it cannot be "
        "reviewed; track that file, or add the link to `exclude` in the policy"
    )


@dataclass(frozen=True)
class Disk:
    """The working tree, or a folder outside git."""

    root: Path
    git: Git | None = None

    def file(self, path: str) -> OnDisk:
        return OnDisk(self.root / path, path, self.git)

    def read(self, path: str) -> bytes | None:
        return self.file(path)() if (self.root / path).exists() else None

    def find(self, pattern: PathPattern) -> Iterator[str]:
        """The files that the pattern may take, leaving out hidden folders that it does not spell."""
        literal = self.root / pattern.text
        if os.path.lexists(literal) and not literal.is_dir():
            yield pattern.text
            return
        start = literal if literal.is_dir() else self.root / pattern.stem
        for folder, folders, names in os.walk(start, followlinks=True):
            here = Path(relative(folder, self.root))
            folders[:] = [
                name for name in folders if name[0] != "." and pattern.reaches((here / name).as_posix())
            ]
            yield from ((here / name).as_posix() for name in names)

    def since(self, trusted: Stored, found: Iterable[str]) -> Files:
        """The trusted files as they are now, and those in `found`. An unchanged one keeps its content."""
        files, edits = dict(trusted.files), edits_since(trusted)
        if trusted.bears_on_dvc(edits):
            staged = Stored(trusted.git, trusted.git.index()).files
            files = {path: content for path, content in files.items() if content.store != "dvc"}
            files |= {path: content for path, content in staged.items() if content.store == "dvc"}
        for path in edits:
            if (self.root / path).is_file():
                files[path] = self.file(path)
            else:
                files.pop(path, None)
        for path in found:
            before = trusted.files.get(path)
            files[path] = before if before and self._is_same(path, before, edits) else self.file(path)
        return files

    def _is_same(self, path: str, before: Content, edits: dict[str, bool]) -> bool:
        if isinstance(before, Output):
            return before.is_held_by(self.file(path)())
        if not isinstance(before, Blob):
            return False
        if path == before.path and edits.get(path):
            return False
        return not {path, before.path} & edits.keys() or self.file(path)() == before()


def edits_since(trusted: Stored) -> dict[str, bool]:
    """Each path that git sees as changed on disk, and whether its bytes surely are."""
    if not trusted.commit:
        return {}
    fields = trusted.git.fields(
        "diff", "--raw", "-z", "--no-renames", "--ignore-submodules", trusted.commit, "--"
    )
    return {path: modes[1:7] == modes[8:14] for modes, path in zip(fields[::2], fields[1::2], strict=True)}


# The two versions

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
    head: Stored | Disk | None = None  # likewise for the current version

    def between(self, trusted: Stored, current: Stored | Disk) -> Self:
        return replace(self, base=trusted, head=current)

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
        if self.head:
            return self.head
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
    source: str | None = None  # the name of the commit that it comes from, unless it is the change's own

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
        labels=other.labels,
        key=other.key,
        source=other.source,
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
    remark = f"some accepted rows or sign-offs do not count until you run `git add {name}`"
    return replace(own, remarks=(remark,))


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
    return EffectivePolicy(policy, accepted, own.policy, (remark,) if pending else (), source.name)


def _accepted(tree: Stored | Disk, name: str) -> list[Accepted]:
    return parse_accepted(tree.read(ACCEPTED_FILE) or b"", name)
