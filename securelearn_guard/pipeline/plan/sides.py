"""The two sides of a change: what is to be checked, and what it builds on."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from securelearn_guard.config.names import POLICY_FILE
from securelearn_guard.errors import VersionError
from securelearn_guard.model.request import Request
from securelearn_guard.versions.disk import Disk
from securelearn_guard.versions.git import Git, find_root
from securelearn_guard.versions.paths import relative
from securelearn_guard.versions.stored import Stored


def home(file: str = ".") -> Disk:
    """The repository that holds the file. Outside git, the nearest folder with a policy stands for one."""
    here = Path.cwd()
    if root := find_root(Path(os.path.abspath(file))):  # noqa: PTH100 - a link out of the repository stays in it
        return Disk(root, Git(root))
    with_policy = (folder for folder in (here, *here.parents) if (folder / POLICY_FILE).is_file())
    return Disk(find_root(here) or next(with_policy, here))


@dataclass(frozen=True)
class Sides:
    request: Request
    disk: Disk
    trusted: Stored | None = None  # in place of the base that the request implies

    @property
    def git(self) -> Git:
        if self.disk.git:
            return self.disk.git
        if (self.disk.root / "objects").is_dir():  # a bare repository
            return Git(self.disk.root)
        where = self.request.files[0] if self.request.files else "this folder"
        raise VersionError(f"{where} is not in a git repository; compare with a file by --reference FILE")

    @cached_property
    def new(self) -> Stored | Disk:
        if self.request.head is not None:
            return self.at(self.request.head)
        return Stored(self.git, self.git.index()) if self.request.staged else self.disk

    @cached_property
    def old(self) -> Stored | None:
        request = self.request
        if self.trusted:
            return self.trusted
        if request.no_base or request.reference is not None:
            return None
        if request.base is not None:
            return self.at(self._fork(request.base) if request.base.endswith("...") else request.base)
        if isinstance(self.new, Stored) and self.new.commit:
            parent = self.git.parent(self.new.commit)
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
