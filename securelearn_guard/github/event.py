"""What a job tells the Action: its inputs and its event."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from securelearn_guard.config.settings import POLICY_FILE
from securelearn_guard.errors import PolicyError

EMIT = ("always", "on-fail", "never")


@dataclass(frozen=True)
class Inputs:
    """Those of action.yml, which holds their defaults."""

    files: str
    label: str
    max_fdr: str
    config: str
    report_only: bool
    trust_head: bool
    comment: bool
    artifact: bool
    emit: str
    publish_private_rows: bool
    dvc_extras: str
    sarif: bool
    name: str
    token: str

    @classmethod
    def parse(cls, text: str) -> Self:
        given = {name.replace("-", "_"): str(value).strip() for name, value in json.loads(text).items()}
        values: dict[str, Any] = {field.name: given[field.name] for field in fields(cls)}
        for field in fields(cls):
            if field.type is bool:
                values[field.name] = (
                    _choice(field.name, given[field.name].lower(), ("true", "false")) == "true"
                )
        _choice("emit", given["emit"], EMIT)
        if not re.fullmatch(r"[\w, -]*", extras := given["dvc_extras"]):
            raise PolicyError(f'the input dvc-extras must be names such as "s3" or "gs,ssh", not "{extras}"')
        return cls(**values)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(line.strip() for line in self.files.splitlines() if line.strip())

    @property
    def policy_path(self) -> str:
        return posixpath.normpath(self.config or POLICY_FILE)

    @property
    def overrides(self) -> dict[str, Any]:
        """Shaped like the policy file."""
        overrides: dict[str, Any] = {"label": self.label} if self.label else {}
        try:
            return overrides | ({"policy": {"max_fdr": float(self.max_fdr)}} if self.max_fdr else {})
        except ValueError as error:
            raise PolicyError(f'the input max-fdr must be a number, not "{self.max_fdr}"') from error


@dataclass(frozen=True)
class Event:
    """The GitHub event that started the job."""

    name: str
    sha: str  # the commit to check; for a pull request, its merge with the base
    payload: Mapping[str, Any]

    @property
    def pull_request(self) -> Any:
        return self.payload.get("pull_request") if self.name.startswith("pull_request") else None


def format_outputs(outputs: Mapping[str, str]) -> str:
    """For $GITHUB_OUTPUT. A path may hold a line break, so each value ends at a mark that it lacks."""
    mark = "END"
    while any(mark in value for value in outputs.values()):
        mark += "_"
    return "".join(f"{name}<<{mark}\n{value}\n{mark}\n" for name, value in outputs.items())


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise PolicyError(f'the input {name.replace("_", "-")} must be {" or ".join(choices)}, not "{value}"')
    return value
