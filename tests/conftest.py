import os
import sysconfig

import pytest
from filelock import FileLock

from tests.support.command import run_guard
from tests.support.models import Models
from tests.support.repo import Repo
from tests.support.wheels import Wheels

# Before NumPy loads. The workers already fill the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

GIT_CONFIG = """\
[user]
name = Test
email = test@example.invalid
[init]
defaultBranch = main
"""
DVC_CONFIG = """\
[core]
analytics = false
check_update = false
"""


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keep out the git, hook or CI run that started the tests, and the user's settings and caches."""
    home = tmp_path_factory.mktemp("settings")
    (home / "gitconfig").write_text(GIT_CONFIG)
    (home / "config").write_text(DVC_CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "GITHUB_", "PRE_COMMIT")) or name in {"CI", "FORCE_COLOR"}:
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path_factory.getbasetemp()))
        patch.setenv("PRE_COMMIT_HOME", str(home / "pre-commit"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("HF_HOME", str(home / "huggingface"))
        patch.setenv("HF_HUB_CACHE", str(home / "huggingface" / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "1")  # only the fixture `models` downloads
        patch.setenv("DVC_GLOBAL_CONFIG_DIR", str(home))
        patch.setenv("DVC_SITE_CACHE_DIR", str(home / "dvc"))
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        yield


@pytest.fixture
def guard(tmp_path, monkeypatch):
    """`guard("check", ...)` runs the command in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return run_guard


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "repo")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Built once, by whichever xdist worker asks first."""
    shared = _shared(tmp_path_factory)
    wheels, built = Wheels(shared / "wheels"), shared / "wheels.built"
    with FileLock(shared / "wheels.lock"):
        if not built.exists():
            wheels.build()
            built.touch()
    return wheels


@pytest.fixture
def models(tmp_path_factory, tmp_path, monkeypatch):
    """`models(NAME)` downloads that real model, once for all tests. Each test starts with no embeddings."""
    from securelearn_guard.features import pretrained

    hub = Models(_shared(tmp_path_factory) / "models")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.folder))
    monkeypatch.setenv("HF_HUB_CACHE", str(hub.folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained, "_REMEMBERED", {})
    return hub.fetch


def _shared(tmp_path_factory):
    """A folder that all xdist workers have in common."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
