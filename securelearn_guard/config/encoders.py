"""How the setting `encoder` names a model, and which extras run one."""

import re
import sys
from collections.abc import Sequence
from typing import Literal

Extra = Literal["text", "images"]
EXTRAS: tuple[Extra, ...] = ("text", "images")
PYTHON = (3, 14)  # the latest that ONNX Runtime is built for
INTERPRETER = "python{}.{}".format(*PYTHON)

# A name of this form is on the hub even if a folder has that path, which a change could add.
HUB_NAME = re.compile(r"(?P<model>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)


def requirement(extras: Sequence[str]) -> str:
    """What pip installs in a clone of this tool, such as pre-commit's."""
    return f".[{','.join(extras)}]"


def install_advice(extras: Sequence[str]) -> str:
    pip = f"run `pip install '{requirement(extras)}'` in your clone of securelearn-guard"
    if sys.version_info[:2] <= PYTHON:
        return pip
    running = "{}.{}".format(*sys.version_info)
    return f"ONNX Runtime has no build for Python {running}, so use `{INTERPRETER} -m venv` and {pip}"


def hook_advice(extras: Sequence[str]) -> str:
    return (
        f"give the hook `language_version: {INTERPRETER}` and "
        f'`additional_dependencies: ["{requirement(extras)}"]`'
    )
