"""Start the Action from its own checkout, installing no more than the change needs.

Run with `python -I -S`: neither the checked-out repository nor the job's own packages may stand in for ours.
"""

import importlib
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PINS = PROJECT / "constraints.txt"
LIGHT = ("click", "pyyaml")  # enough to tell whether any data changed


def install(name: str, requirements: list[str], *options: str) -> Path:
    """Install the pinned versions, into a folder that a second use of the Action in this job finds ready."""
    folder = Path(os.environ["RUNNER_TEMP"], f"securelearn-guard-{sys.implementation.cache_tag}-{name}")
    record, wanted = folder / "requirements.txt", "\n".join([*requirements, PINS.read_text("utf-8")])
    if not record.exists() or record.read_text("utf-8") != wanted:
        pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        # Compiling every module would take longer than the rest of the job.
        quick = ["--no-compile", "--no-warn-conflicts", "--root-user-action=ignore"]
        target = ["--constraint", str(PINS), "--upgrade", "--target", str(folder)]
        if subprocess.run([*pip, *quick, *options, *target, *requirements]).returncode:
            sys.exit(f"error: pip could not install {', '.join(requirements)}")
        record.write_text(wanted, "utf-8")
    return folder


def load(name: str, requirements: list[str]) -> None:
    sys.path.append(str(install(name, requirements, "--only-binary=:all:")))
    importlib.invalidate_caches()


@dataclass(frozen=True)
class Installer:
    rest: list[str]
    extras: list[str]

    def libraries(self) -> None:
        load("rest", self.rest)

    def encoders(self) -> None:
        load("encoders", self.extras)

    def dvc(self, extras: str) -> Path:
        # One of DVC's own dependencies has no wheel.
        return install("dvc", [f"dvc[{extras}]"], "--prefer-binary")


def main() -> None:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    needed, optional = project["dependencies"], project["optional-dependencies"]
    light = [requirement for requirement in needed if requirement.startswith(LIGHT)]
    sys.path.append(str(PROJECT))
    load("light", light)
    from securelearn_guard.cli import action

    if folder := os.environ.get("GUARD_FAILED_UPLOAD"):
        action.report_failed_upload(Path(folder))
    else:
        rest = [requirement for requirement in needed if requirement not in light]
        action.main(Installer(rest, sorted({*optional["text"], *optional["images"]})))


if __name__ == "__main__":
    main()
