"""The text that `init` writes: the policy, the hook's entry and the workflow."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.resources import files
from string import Template
from textwrap import indent
from typing import Any, Self

import yaml

from securelearn_guard.config.encoders import INTERPRETER, requirement
from securelearn_guard.config.schema import VERSION
from securelearn_guard.config.settings import Policy

HOOK = "securelearn-guard"
# So that a bare `pre-commit install` guards merges too.
NEW_HOOKS_FILE = "default_install_hook_types: [pre-commit, pre-merge-commit]\n"


@dataclass(frozen=True)
class Origin:
    """The git repository that this tool comes from."""

    url: str
    rev: str

    @classmethod
    def installed(cls) -> Self | None:
        """Known if pip installed it from git. A password in the address is left out."""
        record = json.loads(metadata.distribution(HOOK).read_text("direct_url.json") or "{}")
        if "vcs_info" not in record:
            return None
        return cls(re.sub(r"^(https?://)[^/]*@", r"\1", record["url"]), record["vcs_info"]["commit_id"])

    @property
    def action(self) -> str | None:
        found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", self.url)
        return found and f"{found[1]}@{self.rev}"


def policy_text(datasets: Sequence[Mapping[str, Any]]) -> str:
    """A new policy file that lists these data sets."""
    listed = f"datasets:\n{dataset_entries(datasets)}" if datasets else "datasets: []\n"
    limit = f"  max_fdr: {Policy.max_fdr}  # the share of false labels that a change may bring\n"
    return f"version: {VERSION}\n{listed}policy:\n{limit}"


def dataset_entries(datasets: Sequence[Mapping[str, Any]]) -> str:
    """The data sets as YAML, indented to stand under `datasets`."""
    return indent(_dump(list(datasets)), "  ")


def hook_entry(origin: Origin | None, extras: Sequence[str] = ()) -> dict[str, Any]:
    """With no address to give pre-commit, the hook runs the command that is installed."""
    if origin:
        needs = {"language_version": INTERPRETER, "additional_dependencies": [requirement(extras)]}
        more = needs if extras else {}
        return {"repo": origin.url, "rev": origin.rev, "hooks": [{"id": HOOK, **more}]}
    hook = {
        "id": HOOK,
        "name": HOOK,
        "entry": f"{HOOK} hook",
        "language": "system",
        "stages": ["pre-commit", "pre-merge-commit", "pre-push", "manual"],
        "always_run": True,
        "files": r"(?i)\.(csv|tsv|jsonl?|ndjson|np[yz]|txt|parquet|gz|dvc"
        r"|jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgnp]m|avif)$"
        r"|(^|/)dvc\.lock$|^\.securelearn-guard\.yaml$",
        "require_serial": True,
        "verbose": True,
    }
    return {"repo": "local", "hooks": [hook]}


def with_hook(config: str, entry: dict[str, Any]) -> str | None:
    """pre-commit's configuration with the entry put last and all else as it was; None if that is not sure."""
    try:
        before = yaml.safe_load(config) or {}
        repos = before.get("repos") or []
        if any(hook["id"] == HOOK for repo in repos for hook in repo["hooks"]):
            return config
        after = _with_item(config, _dump([entry]))
        return after if yaml.safe_load(after) == {**before, "repos": [*repos, entry]} else None
    except yaml.YAMLError, AttributeError, KeyError, TypeError:
        return None


def lacks_extras(config: str, extras: Sequence[str]) -> bool:
    """Whether pre-commit, with this configuration, installs our hook without one of the extras."""
    hooks = (hook for repo in yaml.safe_load(config)["repos"] for hook in repo["hooks"] if hook["id"] == HOOK)
    added = [str(hook.get("additional_dependencies")) for hook in hooks if hook.get("language") != "system"]
    return any(extra not in listed for listed in added for extra in extras)


def _with_item(config: str, item: str) -> str:
    newline = "\r\n" if "\r\n" in config else "\n"
    config += "" if config.endswith("\n") or not config else newline
    config = re.sub(r"(?m)^repos: *\[\]", "repos:", config)
    config += "" if re.search(r"(?m)^\ufeff?repos:", config) else f"repos:{newline}"
    # The list runs to the next line that starts a key.
    block = re.search(r"(?m)^\ufeff?repos:.*\n(?:(?:#.*\n|\r?\n)*[ -].*\n)*", config)
    assert block
    margin = re.search(r"(?m)^( *)-", block[0])
    lines = indent(item, margin[1] if margin else "  ").replace("\n", newline)
    return config[: block.end()] + lines + config[block.end() :]


def _dump(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=200)


# The workflow

_DVC_INPUTS = """\
        # When data in DVC changes, the Action fetches it. Give it the remote's credentials under `env`.
        with:
          dvc-extras: "" # your remote's, such as s3, gs, azure or ssh
"""


def workflow(action: str, branch: str, dvc: bool = False) -> str:
    """`action` is OWNER/REPOSITORY@REF, and `branch` the default branch."""
    template = Template(files(__package__).joinpath("workflow.yml").read_text(encoding="utf-8"))
    return template.safe_substitute(
        action=action, branch=json.dumps(branch), inputs=_DVC_INPUTS if dvc else ""
    )
