"""Run git, and work out what a push should be reviewed against."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from securelearn_guard.errors import VersionError

LINK, SUBMODULE = "120000", "160000"

_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}

Listing = Mapping[str, tuple[str, str]]  # path -> mode and object


def find_root(start: Path) -> Path | None:
    """The top of the work tree that holds `start`, found as git finds it but without running git."""
    if "GIT_DIR" in os.environ:
        return Path(os.environ.get("GIT_WORK_TREE", ".")).resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    for folder in (start, *start.parents):
        if folder != start and str(folder) in ceilings:
            break
        if (folder / ".git").is_file() or (folder / ".git" / "HEAD").exists():
            return folder
    return None


@dataclass(frozen=True)
class Git:
    """Keeps the environment, through which git tells a hook its index and quarantined objects."""

    root: Path

    def attempt(self, *args: str, stdin: bytes = b"", **env: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", *args], cwd=self.root, input=stdin, env=os.environ | _QUIET | env, capture_output=True
            )
        except OSError as error:
            raise VersionError(f"cannot run git ({error.strerror}); install it, or pass --no-base") from error

    def start(self, *args: str, **env: str) -> subprocess.Popen[bytes]:
        """A command to converse with, through its standard input and output."""
        return subprocess.Popen(
            ["git", *args],
            cwd=self.root,
            env=os.environ | _QUIET | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            raise _failure(args[0], done)
        return done.stdout

    def fields(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def answer(self, *args: str) -> str | None:
        """The output of a command that exits 1 for "there is none"."""
        done = self.attempt(*args)
        if done.returncode > 1:
            raise _failure(args[0], done)
        return os.fsdecode(done.stdout).strip() or None

    def would_add(self, path: str) -> bool:
        """Whether the path is in the work tree and not ignored, as DVC's data is."""
        return self.attempt("check-ignore", "--quiet", "--", path).returncode == 1

    def find_commit(self, ref: str) -> str | None:
        return self.answer("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def commit(self, ref: str, fetch: str = "git fetch origin") -> str:
        if commit := self.find_commit(ref):
            return commit
        raise VersionError(f'git has no commit "{ref}"; check the name, or fetch it with `{fetch} {ref}`')

    def main_branch(self, remote: str = "origin") -> str:
        """The remote's default branch if it is known, else a customary name that exists, else this branch."""
        if default := self.answer("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD"):
            return default.removeprefix(f"refs/remotes/{remote}/")
        customary = (name for name in ("main", "master") if self.find_commit(f"refs/heads/{name}"))
        return next(customary, None) or self.answer("symbolic-ref", "--quiet", "--short", "HEAD") or "main"

    def merge_base(self, one: str, *others: str) -> str | None:
        return self.answer("merge-base", one, *others)

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, since git hides them at the edge of a shallow clone."""
        header = self.run("cat-file", "commit", commit).partition(b"\n\n")[0].decode(errors="replace")
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    def parent(self, commit: str) -> str | None:
        return next(iter(self.parents(commit)), None)

    def is_shallow(self) -> bool:
        return self.answer("rev-parse", "--is-shallow-repository") == "true"

    def deletions(self, commit: str, pathspecs: Iterable[str]) -> list[tuple[str, list[str]]]:
        """Each commit that deleted such files, and those files: from this one back, along first parents."""
        specs = "".join(f"{spec}\n" for spec in pathspecs if "\n" not in spec)
        options = (
            "--first-parent",
            "-m",
            "--no-renames",
            "--diff-filter=D",
            "--name-only",
            "--no-show-signature",
        )
        log = self.run(
            "log", "-z", *options, "--format=%x00%H", "--stdin", stdin=os.fsencode(f"{commit}\n--\n{specs}")
        )
        entries = (entry.partition("\0\n") for entry in f"\0{os.fsdecode(log)}".split("\0\0")[1:])
        return [(name, paths.removesuffix("\0").split("\0")) for name, _, paths in entries]

    def tree(self, commit: str) -> Listing:
        entries = (entry.partition("\t") for entry in self.fields("ls-tree", "-rz", "--full-tree", commit))
        return {path: (head[:6], head.rpartition(" ")[2]) for head, _, path in entries}

    def index(self) -> Listing:
        entries = (entry.partition("\t") for entry in self.fields("ls-files", "--stage", "-z"))
        return {path: (head[:6], head[7:-2]) for head, _, path in entries}

    def intents(self) -> list[str]:
        """The files of `git add -N`, which the index lists as empty and a commit leaves out."""
        return self.fields("diff-files", "-z", "--name-only", "--diff-filter=A", "--ita-invisible-in-index")

    def sizes(self, objects: Iterable[str]) -> list[int]:
        """In bytes; 0 for an object that is missing."""
        request = "".join(f"{name}\n" for name in objects).encode()
        lines = self.run("cat-file", "--batch-check=%(objectsize)", stdin=request).splitlines()
        return [int(line) if line.isdigit() else 0 for line in lines]

    def blobs(self, objects: Iterable[str]) -> list[bytes]:
        """Many small objects, in one call."""
        request = "".join(f"{name}\n" for name in objects).encode()
        output = self.run("cat-file", "--batch=%(objectsize)", stdin=request) if request else b""
        contents, start = [], 0
        while start < len(output):
            end = output.index(b"\n", start)
            if not output[start:end].isdigit():
                raise VersionError(f"git object {output[start:end].decode()}; run `git fetch origin`")
            start = end + int(output[start:end]) + 2
            contents.append(output[end + 1 : start - 1])
        return contents


def _failure(command: str, done: subprocess.CompletedProcess[bytes]) -> VersionError:
    return VersionError(f"git {command} failed: {' '.join(done.stderr.decode(errors='replace').split())}")


@dataclass(frozen=True)
class Push:
    """The range of commits to review, and the commit whose policy judges it."""

    head: str
    base: str | None  # None if the other side has nothing that it builds on
    policy_from: str | None = None


def received(git: Git, updates: str) -> dict[Push, str]:
    """Each distinct change among a pre-receive hook's lines of input, and the ref that brings it."""
    main = git.answer("symbolic-ref", "--quiet", "HEAD")
    tip = git.find_commit("HEAD")
    pushes: dict[Push, str] = {}
    for line in filter(str.strip, updates.split("\n")):
        if line.count(" ") != 2:
            raise VersionError(f'expected "OLD NEW REF" from git on standard input, not "{line}"')
        old, new, ref = line.split(" ")
        if head := git.find_commit(new):  # else the ref is deleted, or is no commit's
            before = git.find_commit(old)
            push = _branch(git, before, head, tip) if tip and ref != main else Push(head, before, before)
            pushes.setdefault(push, ref)
    return pushes


def sent(git: Git, remote: str, updates: str) -> dict[Push, str]:
    """Each distinct change among a pre-push hook's lines of input, and the remote's ref that it goes to.

    It is reviewed against what a server would choose, as far as this clone knows the remote's branches.
    """
    prefix = f"refs/remotes/{remote}/"
    listed = git.answer("for-each-ref", "--format=%(refname) %(objectname)", prefix) or ""
    known = dict(line.removeprefix(prefix).split(" ") for line in listed.split("\n") if line)
    main = git.main_branch(remote) if known else None
    pushes: dict[Push, str] = {}
    for line in filter(str.strip, updates.split("\n")):
        if line.count(" ") < 3:
            raise VersionError(f'expected "REF NEW REF OLD" from git on standard input, not "{line}"')
        _, new, ref, old = line.rsplit(" ", 3)  # the first is as it was typed, and may hold spaces
        if head := git.find_commit(new):  # else the ref is deleted, or is no commit's
            before = git.find_commit(old)
            if main in known and not (before and ref == f"refs/heads/{main}"):
                push = replace(_branch(git, before, head, known[main]), policy_from=None)
            else:
                push = Push(head, before or (git.merge_base(head, *known.values()) if known else None))
            pushes.setdefault(push, ref)
    return pushes


def _branch(git: Git, before: str | None, head: str, tip: str) -> Push:
    """A branch that is new, rebased or brought up to date builds on the main one, whose rows are trusted."""
    fork = git.merge_base(tip, head)
    if (
        before
        and git.merge_base(before, head) == before
        and (not fork or git.merge_base(fork, before) == fork)
    ):
        return Push(head, before, before)
    return Push(head, fork, tip)
