import os
import signal
import stat
import sys

import pytest

from securelearn_guard.errors import OutputError
from securelearn_guard.files import write_atomically
from tests.support.command import run
from tests.support.data import flip, sample

# A limit on file size stops a write part-way, as a full disk does. Its signal kills unless it is ignored.
WITH_SMALL_DISK = """
import resource, signal, sys
from securelearn_guard.cli.main import main
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
sys.exit(main())
"""


def test_a_link_and_the_permissions_survive(tmp_path):
    target, link = tmp_path / "data.csv", tmp_path / "link.csv"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (
        True,
        b"new",
        0o640,
    )


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"report")
    assert (os.read(reader, 10), pipe.is_fifo()) == (b"report", True)
    os.close(reader)


def test_ctrl_c_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    (path := tmp_path / "data.csv").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_folder_that_cannot_be_written_to_is_named(tmp_path):
    folder = tmp_path / "locked"
    if os.geteuid() == 0:
        folder.touch()  # root writes through any permissions, but not into a file
    else:
        folder.mkdir(0o555)
    with pytest.raises(OutputError, match=r"cannot write .*locked"):
        write_atomically(folder / "copy.csv", b"new")


@pytest.mark.parametrize("target", [["--in-place"], ["--output", "copy.csv"]], ids=["in place", "copy"])
@pytest.mark.parametrize(
    ("handler", "code"), [("SIG_IGN", 2), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "kill"]
)
def test_a_full_disk_or_a_kill_leaves_the_input_whole(tmp_path, target, handler, code):
    path = flip(sample(3000), 0.08).save(tmp_path / "data.csv")
    before = path.read_bytes()
    outcome = run(
        sys.executable, "-c", WITH_SMALL_DISK, handler, "sanitize", "data.csv", *target, cwd=tmp_path
    )
    assert outcome.code == code, outcome.output
    assert path.read_bytes() == before
    assert list(tmp_path.rglob("*.csv")) == [path]
