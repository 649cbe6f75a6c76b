"""Fetch from DVC's remote what a check needs and the cache lacks, and nothing else.

`dvc fetch` cannot name a commit, and its `--all-commits` misses those that a shallow clone holds under no
branch or tag. So DVC's library does the fetching, in a process of its own, at the version that we pin.
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from securelearn_guard.errors import VersionError
from securelearn_guard.sources.dvc import Output
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.plan import Plan, plan
from securelearn_guard.sources.trees import Stored

_FETCH = """\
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
                if not self._fetch(content for job in planned.jobs for content in _contents(job)):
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
        command = [sys.executable, "-I", "-S", "-c", _FETCH, str(self.install())]
        done = subprocess.run(command, cwd=project, input=json.dumps(by_commit).encode(), capture_output=True)
        return (done.stdout + done.stderr).decode(errors="replace")


def _contents(job: Job) -> Iterator[object]:
    yield from (source.load for source in (*job.shards, *(job.trusted or ())))
    if job.unpinned:
        yield from _contents(job.unpinned)


def _is_missing(output: Output) -> bool:
    try:
        output()
    except VersionError:
        return True
    return False
