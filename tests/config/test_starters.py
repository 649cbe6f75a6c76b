import json
import re
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from securelearn_guard.config.starters import Origin, hook_entry, with_hook
from securelearn_guard.formats.paths import FORMATS
from tests.support import PROJECT

ENTRY = hook_entry(Origin("https://example.invalid/guard", "v1"))


@pytest.mark.parametrize(
    "before",
    [
        "",
        "ci: {autofix_prs: false}",
        "repos:\n- repo: local\n  hooks: []",
        "# ours\nrepos:\n\n# lint\n-   repo: local  # why\n    hooks: []\n\n# for CI\nci:\n  skip: []\n",
        "repos:\r\n  - repo: local\r\n    hooks: []\r\n",
    ],
)
def test_the_hook_goes_last_and_every_line_stays(before):
    after = with_hook(before, ENTRY)
    assert yaml.safe_load(after)["repos"][-1] == ENTRY
    remaining = iter(after.splitlines())
    assert all(line in remaining for line in before.splitlines())
    assert with_hook(after, ENTRY) == after


@pytest.mark.parametrize("before", ["repos: [{repo: local, hooks: []}]", "repos: [", "- a"])
def test_a_configuration_that_cannot_be_extended_safely_is_not_touched(before):
    assert with_hook(before, ENTRY) is None


def test_the_local_hook_is_run_like_the_published_one():
    (published,) = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())
    (local,) = hook_entry(None)["hooks"]
    assert published.keys() - local.keys() == {"description", "minimum_pre_commit_version"}
    assert {key for key in local if local[key] != published[key]} == {"language"}
    assert all(re.search(local["files"], f"a{ending.upper()}") for ending in FORMATS)


def test_a_token_in_the_address_of_the_install_is_not_written_out(monkeypatch):
    record = {"url": "https://me:secret@github.com/team/guard.git", "vcs_info": {"commit_id": "abc"}}
    installed = SimpleNamespace(read_text=lambda _: json.dumps(record))
    monkeypatch.setattr(metadata, "distribution", lambda _: installed)
    origin = Origin.installed()
    assert (origin.url, origin.action) == ("https://github.com/team/guard.git", "team/guard@abc")
