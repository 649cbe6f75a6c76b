"""The command works where it is installed, with nothing from the checkout and none of the tests' packages."""

import ast
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import PROJECT
from tests.support.command import run
from tests.support.data import HONEST, POISONED, TRUSTED

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_command_does_the_main_job(wheels, repo, tmp_path, origin):
    requirement = wheels.wheel if origin == "wheel" else f"git+{wheels.source.path.as_uri()}"
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv, check=True)
    run(sys.executable, "-m", "pip", "--python", venv, "install", requirement, env=wheels.env, check=True)

    def guard(*args):
        return repo.run(venv / "bin" / "securelearn-guard", *args, env={"PYTHONPATH": ""})

    assert guard("--version").stdout == f"securelearn-guard {METADATA['version']}\n"
    repo.commit({"train.csv": TRUSTED})
    assert guard("init").code == 0
    assert (repo.path / ".github/workflows/securelearn-guard.yml").exists()
    repo.write("train.csv", HONEST)
    assert guard("check").code == 0
    repo.write("train.csv", POISONED)
    failed = guard("check", "--format", "json")
    assert failed.code == 1
    assert "<script" in (repo.path / failed.file["outputs"]["report"]).read_text()
    assert guard("sanitize", "train.csv", "--in-place").code == 0
    assert guard("check").code == 0


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheels):
    with zipfile.ZipFile(wheels.wheel) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == set(wheels.source.git("ls-files", "securelearn_guard").splitlines())


def imported_packages():
    for file in (PROJECT / "securelearn_guard").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_code_imports():
    outside = set(imported_packages()) - sys.stdlib_module_names - {"securelearn_guard"}
    owners = packages_distributions()
    extras = METADATA["optional-dependencies"]
    declared = METADATA["dependencies"] + extras["dask"] + extras["text"] + extras["images"]
    assert {canonicalize_name(owners[name][0]) for name in outside} == {
        Requirement(it).name for it in declared
    }
