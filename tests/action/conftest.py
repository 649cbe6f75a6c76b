import contextlib
import json
import os
import re
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import yaml
from click.testing import CliRunner

from securelearn_guard.cli import action as entry
from tests.action.hub import Hub
from tests.action.server import REPOSITORY, TOKEN, serving
from tests.support import PROJECT
from tests.support.tools import require

INPUTS = yaml.safe_load((PROJECT / "action.yml").read_text())["inputs"]
DEFAULTS = {name: about["default"] for name, about in INPUTS.items()} | {"token": TOKEN}


@dataclass(frozen=True)
class Job:
    log: str
    summary: str
    outputs: dict
    installed: list  # the names of the installer's methods that were called

    @property
    def result(self):
        return self.outputs["verdict"], int(self.outputs["exit-code"])

    @property
    def files(self):
        return json.loads(Path(self.outputs["report"]).read_text())["files"]

    @property
    def artifact(self):
        paths = Path(self.outputs["folder"]).rglob("[!.]*.*")
        return {path.name: path.read_text() for path in paths if path.parent.name != ".written"}


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


@pytest.fixture
def action(hub):
    """Runs the Action's main step in this process, in a shallow clone that keeps no credentials."""
    with serving(hub.state) as url:

        def run(event, clone=None, env=None, **inputs):
            clone = clone or hub.checkout(event.sha)
            clone.git("-c", "safe.directory=*", "remote", "set-url", "origin", f"{url}/{REPOSITORY}.git")
            temp = Path(tempfile.mkdtemp(dir=hub.folder))
            (temp / "event").write_text(json.dumps(event.payload))
            (temp / "summary").touch()
            env = (env or {}) | {
                "GUARD_INPUTS": json.dumps(DEFAULTS | {k.replace("_", "-"): v for k, v in inputs.items()}),
                "GITHUB_API_URL": url,
                "GITHUB_SERVER_URL": url,
                "GITHUB_REPOSITORY": REPOSITORY,
                "GITHUB_RUN_ID": "7",
                "GITHUB_SHA": event.sha,
                "GITHUB_EVENT_NAME": event.name,
                "GITHUB_EVENT_PATH": str(temp / "event"),
                "GITHUB_OUTPUT": str(temp / "output"),
                "GITHUB_STEP_SUMMARY": str(temp / "summary"),
                "RUNNER_TEMP": str(temp),
                "HF_HUB_CACHE": str(hub.folder / "models"),
            }
            install = mock.Mock(**{"dvc.return_value": Path(sysconfig.get_path("purelib"))})
            with (
                contextlib.chdir(clone.path),
                mock.patch.dict(os.environ, env),
                CliRunner().isolation() as out,
            ):
                entry.main(install)
                log = out[2].getvalue().decode()
            pairs = re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2$", (temp / "output").read_text())
            outputs = {name: value for name, _, value in pairs}
            return Job(
                log, (temp / "summary").read_text(), outputs, sorted({call[0] for call in install.mock_calls})
            )

        yield run


@pytest.fixture
def add(hub):
    """`add(files, *targets)` writes the files, and tracks and pushes the targets or else each file."""
    dvc = require("dvc")
    hub.work.run(dvc, "init", check=True)
    hub.work.run(dvc, "remote", "add", "--default", "store", hub.folder / "store", check=True)

    def track(files, *targets):
        for name, content in files.items():
            hub.work.write(name, content)
        hub.work.run(dvc, "add", *(targets or files), check=True)
        hub.work.run(dvc, "push", check=True)

    return track
