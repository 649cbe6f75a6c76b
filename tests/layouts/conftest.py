import pytest

from securelearn_guard.formats import images
from tests.support.tools import require


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded since the test began."""
    contents, decode = [], images.decode
    monkeypatch.setattr(images, "_CACHE", images._PixelCache())
    monkeypatch.setattr(images, "decode", lambda *it: (contents.append(it[0]), decode(*it))[1])
    return contents


@pytest.fixture(params=["git", "lfs", "dvc"])
def record(request, repo):
    """`record()` stages all that is in the folder `data`, which git, LFS or DVC holds."""
    if request.param == "lfs":
        require("git-lfs")
        repo.git("lfs", "install", "--local")
        repo.git("lfs", "track", "data/**")
    if request.param == "dvc":
        repo.write(".dvc/config", "")
        repo.write(".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")

    def stage():
        if request.param == "dvc":
            repo.run(require("dvc"), "add", "data", check=True)
        repo.git("add", "--all")

    return stage
