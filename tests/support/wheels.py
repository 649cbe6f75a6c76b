"""The project as users get it: a git repository and a wheel, installable without a package index."""

import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.support import PROJECT
from tests.support.command import run
from tests.support.repo import Repo


@dataclass(frozen=True)
class Wheels:
    folder: Path

    @property
    def source(self):
        """A repository whose one commit is the work tree, with its uncommitted edits."""
        return Repo(self.folder / "source")

    @property
    def wheel(self):
        (wheel,) = (self.folder / "dist").glob("*.whl")
        return wheel

    @property
    def dependencies(self):
        return self.folder / "dependencies"

    @property
    def env(self):
        """Makes pip install from `dependencies` alone, and skip the slow step of compiling."""
        # pip reads PIP_NO_COMPILE as the value of "compile".
        return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.dependencies), "PIP_NO_COMPILE": "0"}

    def build(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self._snapshot()
        project = tomllib.loads((self.source.path / "pyproject.toml").read_text())
        needed = project["build-system"]["requires"] + project["project"]["dependencies"]
        needed += project["project"]["optional-dependencies"]["text"]
        pip = [sys.executable, "-m", "pip", "--quiet"]
        pinned = ["--constraint", self.source.path / "constraints.txt"]
        run(*pip, "download", *pinned, "--dest", self.dependencies, *needed, check=True)
        dist = self.folder / "dist"
        run(*pip, "wheel", "--no-deps", "--wheel-dir", dist, self.source.path, env=self.env, check=True)
        self.source.git("clean", "-dfx")

    def _snapshot(self):
        source = Repo.create(self.source.path)
        listing = Repo(PROJECT).git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in listing.split("\0"):
            if (PROJECT / name).is_file():
                (source.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(PROJECT / name, source.path / name)
        source.commit()
