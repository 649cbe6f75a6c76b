"""The GitLab job in the docs, run line by line in a clone like a runner's."""

import re
from xml.etree import ElementTree

import pytest
import yaml

from tests.action.hub import DATA, LAX
from tests.support import PROJECT
from tests.support.command import run
from tests.support.data import HONEST, POISONED
from tests.support.tools import require

PAGE = (PROJECT / "docs" / "ci.md").read_text().partition("## Other CI")[2]
EXAMPLE = re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1]
JOB = yaml.safe_load(EXAMPLE)["securelearn-guard"]


def test_the_job_fits_gitlabs_schema(tmp_path):
    file = tmp_path / ".gitlab-ci.yml"
    file.write_text(EXAMPLE)
    run(require("check-jsonschema"), "--builtin-schema", "vendor.gitlab-ci", file, check=True)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(("files", "code"), [({DATA: HONEST}, 0), ({DATA: POISONED} | LAX, 1)])
def test_the_job_judges_a_merge_request(hub, files, code, merged):
    fork = hub.start().sha
    hub.switch("topic")
    target = hub.push({"notes.txt": "The target branch moves on."}).sha
    merge = hub.propose(files).sha
    head = merge if merged else hub.pull["head"]["sha"]
    variables = {
        "CI_COMMIT_SHA": head,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork,
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": target if merged else "",
    }
    clone = hub.checkout(head)
    outcome = clone.run("sh", "-ec", "\n".join(JOB["script"]), env=variables)
    assert outcome.code == code, outcome.output
    assert "60 rows added" in outcome.stdout
    suites = ElementTree.parse(clone.path / JOB["artifacts"]["reports"]["junit"]).getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("1", str(code))
    assert all((clone.path / path).exists() for path in JOB["artifacts"]["paths"]) == bool(code)
