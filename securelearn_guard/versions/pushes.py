"""What a push should be reviewed against."""

from dataclasses import dataclass, replace

from securelearn_guard.errors import VersionError
from securelearn_guard.versions.git import Git


@dataclass(frozen=True)
class Push:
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
