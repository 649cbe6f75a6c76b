"""Fetch what a job's clone lacks. It is usually shallow, and often keeps no credentials."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from securelearn_guard.config.policy_file import parse_policy
from securelearn_guard.errors import PolicyError, VersionError
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.trees import Stored

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


def safe_directory(git: Git, env: Mapping[str, str], workspace: Path, file: Path) -> dict[str, str]:
    """Variables that let git use the workspace though another user owns it, as in a `container:` job.

    Before 2.38, git reads `safe.directory` only from the system's and the user's settings. So `file` takes
    the place of the user's, and includes them.
    """
    usual = [f"{env.get('XDG_CONFIG_HOME') or '~/.config'}/git/config", "~/.gitconfig"]
    own = [env["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in env else usual
    settings = [("include.path", os.path.expanduser(path)) for path in own if path]  # noqa: PTH111 - never raises
    for key, value in [*settings, ("safe.directory", workspace.as_posix())]:
        git.run("config", "--file", str(file), "--add", key, value)
    return {"GIT_CONFIG_GLOBAL": str(file)}


def credentials(git: Git, env: Mapping[str, str], token: str) -> dict[str, str]:
    """Variables that give git and LFS the token for this server alone, and leave it in no file."""
    server = env["GITHUB_SERVER_URL"] + "/"
    # A second Authorization header, beside one that the checkout kept, is refused.
    if not token or git.answer("config", "--get-urlmatch", "http.extraheader", server):
        return {}
    slot = int(env.get("GIT_CONFIG_COUNT") or 0)
    secret = b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": str(slot + 1),
        f"GIT_CONFIG_KEY_{slot}": f"http.{server}.extraheader",
        f"GIT_CONFIG_VALUE_{slot}": f"Authorization: Basic {secret}",
    }


def obtain(git: Git, commit: str) -> str:
    """Fetch the commit if the clone lacks it, and give it back."""
    if not git.find_commit(commit):
        _fetch(git, commit)
    return commit


def branch_tip(git: Git, branch: str) -> str:
    """The latest commit of a branch on the server, fetched if need be."""
    ref = f"refs/heads/{branch}"
    for line in os.fsdecode(git.run("ls-remote", "origin", ref)).split("\n"):
        commit, _, name = line.partition("\t")
        if name == ref:
            return obtain(git, commit)
    raise VersionError(f'the repository has no branch "{branch}" to compare with')


def fork_point(git: Git, one: str, other: str) -> str | None:
    """The merge base. History is fetched in growing steps, since all of a data set's may be large."""
    for step in ("--deepen=3", "--deepen=32", "--deepen=256", "--unshallow"):
        if git.merge_base(one, other) or not git.is_shallow():
            break
        git.run(*_FETCH, step, "origin", one, other)
    return git.merge_base(one, other)


def obtain_history(git: Git, commit: str) -> None:
    """Fetch the commit's whole history but no file's content, which git then fetches when it is read."""
    git.run(*_FETCH, "--unshallow", "--filter=blob:none", "origin", commit)


def obtain_pins(git: Git, policy_path: str, commits: Iterable[str]) -> list[str]:
    """Fetch each `base` that the policy names at these commits, and give those that are now there.

    The check reports what goes wrong here.
    """
    pins: set[str] = set()
    for commit in commits:
        with suppress(PolicyError):
            policy = parse_policy(Stored.at(git, commit, commit).read(policy_path) or b"", policy_path)
            bases = (policy.defaults.base, *(dataset.settings.base for dataset in policy.datasets))
            pins.update(filter(None, bases))
    for pin in pins:
        if not git.find_commit(pin):
            with suppress(VersionError):
                _fetch(git, pin if _COMMIT.fullmatch(pin) else f"refs/tags/{pin}:refs/tags/{pin}")
    return sorted(filter(None, map(git.find_commit, pins)))


def _fetch(git: Git, refspec: str) -> None:
    # A depth would cut off the history of a full clone, which later steps may need.
    git.run(*_FETCH, *(["--depth=1"] if git.is_shallow() else []), "origin", "--end-of-options", refspec)
