"""Fetch what a job's clone lacks: commits, their files, and data on DVC's remote."""

import json
import os
import re
import subprocess
import sys
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from securelearn_guard.config.policy_file import parse_policy
from securelearn_guard.errors import PolicyError, VersionError
from securelearn_guard.sources.dvc import Output
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.linked import all_contents
from securelearn_guard.sources.plan import Plan, plan
from securelearn_guard.sources.versions import Stored

# Git. The clone is usually shallow, and often keeps no credentials.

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


# DVC: what a check needs and the cache lacks, and nothing else
#
# `dvc fetch` cannot name a commit, and its `--all-commits` misses those that a shallow clone holds under no
# branch or tag. So DVC's library does the fetching, in a process of its own, at the version that we pin.

_DVC_FETCH = """\
import json, os, site, sys
site.addsitedir(sys.argv[1])
import pygit2
from dvc.repo import Repo

# DVC reads git through libgit2, which must find the `.gitconfig` that names the workspace as safe.
settings = os.path.dirname(os.environ["GIT_CONFIG_GLOBAL"])
pygit2.settings.search_path[pygit2.enums.ConfigLevel.GLOBAL] = settings
with Repo() as repo:
    for commit, (folders, files) in json.load(sys.stdin).items():
        with repo.switch(commit):
            for folder in folders:  # only its list of files, most of which may be no data set's
                if repo.find_outs_by_path(folder)[0].get_dir_cache() is None:
                    files.append(folder)  # fetching it says what is wrong
        if files:
            repo.fetch(files, revs=[commit], workspace=False)
"""


@dataclass
class Remote:
    """A repository's DVC remote, from which missing content is fetched."""

    git: Git
    install: Callable[[], Path]  # gives the folder that holds DVC's packages
    failures: list[str] = field(default_factory=list)  # DVC's own words, which may hold a remote's address
    _seen: set[Output] = field(default_factory=set)

    def plan(self, request: Request, commits: Sequence[str]) -> Plan:
        """The request's plan, once its content is fetched. `commits` are those that it may read.

        It takes several rounds, since a folder's files are known only once its list has arrived.
        """
        while True:
            try:
                planned = plan(request)
            except VersionError as error:  # it had to read a file, as it does to follow a rename
                files = (it for commit in commits for it in Stored.at(self.git, commit, commit).files.items())
                if not self._fetch(content for path, content in files if str(error).startswith(f"{path}: ")):
                    raise
            else:
                if not self._fetch(content for job in planned.jobs for content in all_contents(job)):
                    return planned

    def _fetch(self, contents: Iterable[object]) -> bool:
        """Tells whether there was anything new to try. What stays missing is the check's to report."""
        unseen = [it for it in contents if isinstance(it, Output) and it not in self._seen]
        self._seen.update(unseen)
        missing = list(filter(_is_missing, dict.fromkeys(unseen)))
        wanted: dict[Path, dict[str, tuple[list[str], list[str]]]] = defaultdict(dict)
        for output in missing:
            file = self.git.root / output.path
            project = next((folder for folder in file.parents if (folder / ".dvc").is_dir()), self.git.root)
            folders, files = wanted[project].setdefault(self.git.commit(output.ref), ([], []))
            (folders if output.is_folder else files).append(f"./{file.relative_to(project).as_posix()}")
        said = "".join(self._run_dvc(project, by_commit) for project, by_commit in wanted.items())
        if any(map(_is_missing, missing)):  # DVC reports success though the remote lacks a file
            self.failures.append(said)
        return bool(missing)

    def _run_dvc(self, project: Path, by_commit: object) -> str:
        command = [sys.executable, "-I", "-S", "-c", _DVC_FETCH, str(self.install())]
        done = subprocess.run(command, cwd=project, input=json.dumps(by_commit).encode(), capture_output=True)
        return (done.stdout + done.stderr).decode(errors="replace")


def _is_missing(output: Output) -> bool:
    try:
        output()
    except VersionError:
        return True
    return False
