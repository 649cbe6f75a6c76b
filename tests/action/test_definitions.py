"""action.yml and every workflow that we ship pass the linters, and the docs list what the Action takes."""

import re

import pytest
import yaml

from securelearn_guard.config.starters import workflow
from tests.support import PROJECT
from tests.support.command import run
from tests.support.tools import require

PINNED = "owner/securelearn-guard@" + "0123456789" * 4
ACTION = PROJECT / "action.yml"
PAGE = (PROJECT / "docs" / "ci.md").read_text()


@pytest.fixture
def workflows(tmp_path):
    folder = tmp_path / ".github" / "workflows"
    folder.mkdir(parents=True)
    (folder / "plain.yml").write_text(workflow(PINNED, "main"))
    (folder / "dvc.yml").write_text(workflow(PINNED, "1.0", dvc=True))
    return [*folder.iterdir(), *(PROJECT / ".github" / "workflows").iterdir()]


def test_zizmor(workflows):
    run(require("zizmor"), "--offline", "--strict-collection", ACTION, *workflows, check=True)


def test_actionlint(workflows):
    run(require("actionlint"), *workflows, check=True)


def test_upload_sarif_is_left_the_jobs_own_token():
    (step,) = (
        it
        for it in yaml.safe_load(ACTION.read_text())["runs"]["steps"]
        if "upload-sarif" in it.get("uses", "")
    )
    assert "token" not in step["with"]


def test_schemas(workflows):
    checker = require("check-jsonschema")
    run(checker, "--builtin-schema", "vendor.github-actions", ACTION, check=True)
    run(checker, "--builtin-schema", "vendor.github-workflows", *workflows, check=True)


@pytest.mark.parametrize("section", ["inputs", "outputs"])
def test_the_docs_list_every_name(section):
    table = PAGE.partition(f"## {section.title()}\n")[2].partition("\n## ")[0]
    assert re.findall(r"(?m)^\| `([\w-]+)`", table) == list(yaml.safe_load(ACTION.read_text())[section])


def test_the_docs_show_the_workflow_that_init_writes():
    assert workflow("OWNER/securelearn-guard@REF", "main") in PAGE
