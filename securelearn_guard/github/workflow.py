"""The workflow that `init` writes."""

import json
from importlib.resources import files
from string import Template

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
