import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support.changes import FAILED, PASSED, check, gist, staged
from tests.support.data import HONEST, POISONED, TRUSTED, flip
from tests.support.tools import require


@pytest.fixture(autouse=True)
def _trusted(repo):
    require("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.csv")
    repo.commit({"train.csv": TRUSTED})
    assert repo.git("cat-file", "blob", "HEAD:train.csv").startswith("version https://git-lfs")


def test_both_versions_resolve_to_their_content(repo):
    assert gist(staged(repo, {"train.csv": HONEST})) == PASSED
    assert gist(staged(repo, {"train.csv": POISONED})) == gist(check(repo, "train.csv")) == FAILED


def test_a_clone_that_holds_only_pointers_fetches_both_versions(repo, tmp_path):
    repo.commit({"train.csv": POISONED})
    clone = repo.clone(tmp_path / "clone", "--config", "lfs.fetchexclude=*")
    assert (clone.path / "train.csv").stat().st_size < 200
    for which in ["--head", "HEAD"], ["train.csv", "--base", "HEAD^"]:
        assert gist(check(clone, *which, env={"GIT_LFS_SKIP_SMUDGE": "1"})) == FAILED


def test_missing_content_is_an_error_that_names_the_fetch(repo):
    base = repo.git("rev-parse", "HEAD")
    shutil.rmtree(repo.path / ".git/lfs/objects")
    outcome = staged(repo, {"train.csv": HONEST})
    assert (outcome.code, f"git lfs fetch origin {base}" in outcome.file["error"]) == (2, True)


def test_altered_content_is_an_error(repo):
    (stored,) = (path for path in (repo.path / ".git/lfs/objects").rglob("*") if path.is_file())
    stored.chmod(0o644)
    stored.write_bytes(stored.read_bytes().replace(b"birch", b"cedar", 5))
    outcome = staged(repo, {"train.csv": flip(TRUSTED)})
    assert (outcome.code, "missing or damaged" in outcome.file["error"]) == (2, True)


def test_the_error_of_git_lfs_is_passed_on_without_a_password(repo):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(403)
            self.send_header("Content-Type", "application/vnd.git-lfs+json")
            self.end_headers()
            self.wfile.write(b'{"message": "Over its data quota: https://me:secret@host/a?sig=secret"}')

    shutil.rmtree(repo.path / ".git/lfs/objects")
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        repo.git("config", "lfs.url", f"http://127.0.0.1:{server.server_port}")
        error = staged(repo, {"train.csv": HONEST}).file["error"]
        server.shutdown()
    assert "Over its data quota: https://host/a" in error
    assert "secret" not in error and "damaged" not in error
