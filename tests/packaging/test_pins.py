"""constraints.txt pins every library that a verdict rests on, so that none changes without a commit."""

import re
import tomllib
from importlib.metadata import PackageNotFoundError, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import PROJECT

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
LINES = [line for line in (PROJECT / "constraints.txt").read_text().splitlines() if line and line[0] != "#"]
PINS = dict(line.partition("==")[::2] for line in LINES)
RUNNERS = [
    {"sys_platform": platform, "platform_system": system, "os_name": name, "python_version": python}
    for platform, system, name in [
        ("linux", "Linux", "posix"),
        ("darwin", "Darwin", "posix"),
        ("win32", "Windows", "nt"),
    ]
    for python in ("3.14", "3.15")
]


def needed(requirements):
    """The names of these packages and of all that they need in turn, on any runner."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(map(requirement.marker.evaluate, RUNNERS)):
            yield canonicalize_name(requirement.name)
            try:
                yield from needed(requires(requirement.name) or ())
            except PackageNotFoundError:
                assert requirement.marker, f"{requirement.name} is not installed"


def test_each_line_is_one_exact_version_and_names_no_index():
    assert [line for line in LINES if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []


def test_every_dependency_is_pinned_and_nothing_else_but_the_extras_and_dvc():
    extras = [it for name in ("dask", "text", "images") for it in METADATA["optional-dependencies"][name]]
    assert set(PINS) == {*needed(METADATA["dependencies"]), *(Requirement(it).name for it in extras), "dvc"}


def test_the_pins_are_versions_that_the_package_allows():
    extras = [it for extra in METADATA["optional-dependencies"].values() for it in extra]
    declared = [it for it in map(Requirement, METADATA["dependencies"] + extras) if it.name in PINS]
    assert [str(it) for it in declared if PINS[it.name] not in it.specifier] == []
