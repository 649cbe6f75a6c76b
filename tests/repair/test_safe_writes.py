"""No write loses a user's file, leaves half a change, or shows rows to someone who cannot read the input."""

import os
import shlex
import signal
import stat
import sys
from pathlib import Path

import pytest

from securelearn_guard.files import Readers, Transaction, remove_abandoned_drafts, write_atomically
from tests.support.command import run
from tests.support.data import POISONED, TRUSTED, flip, sample

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")

# Dies as it is about to put the named file in place.
KILLED = """
import os, signal, sys
from securelearn_guard.cli.main import main
name = sys.argv.pop(1)
def hook(event, args):
    if event == "os.rename" and os.path.basename(args[1]) == name:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
main()
"""


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def shards(repo):
    repo.commit({f"data/{part}.csv": flip(sample(200, seed=part), 0.15) for part in range(3)})
    return repo


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def undo_words(outcome):
    return shlex.split(outcome.stdout.split("undo this")[1])[1:]


@pytest.mark.parametrize("earlier", [False, True], ids=["alone", "beside an earlier copy"])
@pytest.mark.parametrize("name", ["c.csv.manifest.json", "c.csv.report.html"])
def test_output_keeps_the_users_files_beside_it(guard, tmp_path, name, earlier):
    POISONED.save(tmp_path / "train.csv")
    if earlier:
        guard("sanitize", "train.csv", "--output", "c.csv")
    with Path(name).open("a") as file:
        file.write('{"notes": "mine"}')
    before = contents(tmp_path)
    outcome = guard("sanitize", "train.csv", "--output", "c.csv")
    assert (outcome.code, contents(tmp_path)) == (2, before)
    assert (name if not earlier else "c.csv") in outcome.stderr


@pytest.mark.parametrize("left", ["no copy", "the report alone", "a report with no hash"])
def test_output_replaces_what_an_earlier_run_left(guard, tmp_path, left):
    POISONED.save(tmp_path / "train.csv")
    guard("sanitize", "train.csv", "--output", "c.csv")
    before, report = contents(tmp_path), Path("c.csv.report.html")
    Path("c.csv").unlink()
    if left == "the report alone":
        Path("c.csv.manifest.json").unlink()
    if left == "a report with no hash":
        report.write_bytes(report.read_bytes().rpartition(b"<!-- sha256")[0])
    assert guard("sanitize", "train.csv", "--output", "c.csv").code == 0
    assert contents(tmp_path) == before


def test_one_read_only_shard_leaves_all_as_they_were(shards):
    (shards.path / "data/2.csv").chmod(0o444)
    before = contents(shards.path / "data")
    outcome = shards.guard("sanitize", "data", "--in-place")
    assert (outcome.code, "2.csv is read-only" in outcome.stderr) == (2, True)
    assert contents(shards.path / "data") == before
    assert not list(shards.path.rglob("*.manifest.json"))


@pytest.mark.parametrize(("error", "code"), [(PermissionError(13, "in use"), 2), (KeyboardInterrupt(), 130)])
def test_shards_are_put_back_if_the_last_cannot_be_replaced(shards, monkeypatch, error, code):
    before, replace = contents(shards.path / "data"), Path.replace

    def failing(draft, target):
        if target.name == "2.csv" and draft.suffix == ".new":
            raise error
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", failing)
    assert shards.guard("sanitize", "data", "--in-place").code == code
    assert contents(shards.path / "data") == before


@pytest.mark.parametrize("dataset", ["data", "data/*.csv"])
def test_the_printed_command_undoes_all_shards_or_none(shards, dataset):
    before = contents(shards.path / "data")
    words = undo_words(shards.guard("sanitize", dataset, "--in-place"))
    mended = contents(shards.path / "data")
    assert all(mended[path] != before[path] for path in before)

    last = shards.write("data/2.csv", TRUSTED)
    assert "has changed since" in shards.guard(*words).stderr
    last.write_bytes(mended[last])
    assert shards.guard("sanitize", "other", *words[2:]).code == 2
    assert contents(shards.path / "data") == mended
    assert "byte for byte" in shards.guard(*words).stdout
    assert contents(shards.path / "data") == before


def test_a_kill_leaves_nothing_for_git_and_can_be_undone(shards):
    outcome = run(sys.executable, "-c", KILLED, "1.csv", "sanitize", "data", "--in-place", cwd=shards.path)
    assert outcome.code == -signal.SIGKILL
    assert shards.git("status", "--porcelain") == "M data/0.csv"
    assert len(list(shards.path.glob("data/*.tmp"))) == 1
    shards.guard("check", "data", "--emit", "never")
    assert not list(shards.path.glob("data/*.tmp"))
    (listed,) = shards.path.glob(".securelearn-guard/shards.*")
    assert shards.guard("sanitize", "data", "--undo", listed, "--in-place").code == 0
    assert shards.git("status", "--porcelain") == ""


@pytest.mark.parametrize("readers", [None, Readers([])], ids=["no lock", "lock"])
def test_the_drafts_of_a_live_run_are_left_alone(tmp_path, readers):
    with Transaction(readers) as transaction:
        transaction.write(tmp_path / "copy.csv", b"rows")
        remove_abandoned_drafts(tmp_path)
    assert contents(tmp_path) == {tmp_path / "copy.csv": b"rows"}


@as_root
def test_mending_and_undoing_keep_the_owner(guard, tmp_path):
    path = POISONED.save(tmp_path / "train.csv")
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    done = guard("sanitize", "train.csv", "--in-place")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)
    assert guard(*undo_words(done)).code == 0
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("check new.csv --reference old.csv --also html=page.html --also json=report.json", 5),
        ("sanitize new.csv --reference old.csv --output c.csv", 3),
        ("sanitize new.csv --reference old.csv --in-place", 1),
    ],
)
@pytest.mark.parametrize(
    ("new", "old", "expected"), [(0o600, 0o644, 0o600), (0o644, 0o440, 0o640), (0o644, 0o444, 0o644)]
)
def test_outputs_are_as_private_as_the_most_private_input(
    guard, tmp_path, command, count, new, old, expected
):
    POISONED.save(tmp_path / "new.csv").chmod(new)
    TRUSTED.save(tmp_path / "old.csv").chmod(old)
    inputs = contents(tmp_path)
    guard(*command.split())
    written = [path for path in contents(tmp_path).keys() - inputs if path.suffix]
    assert [mode(path) for path in written if path.parent.name != ".written"] == [expected] * count
    assert mode("new.csv") == new


def test_a_rebuilt_input_and_an_evaluation_are_private_too(guard, tmp_path):
    POISONED.save(tmp_path / "train.csv").chmod(0o600)
    guard("sanitize", "train.csv", "--output", "c.csv")
    Path("c.csv").chmod(0o644)
    guard("sanitize", "c.csv", "--undo", "c.csv.manifest.json", "--output", "again.csv")
    quick = "--seeds 1 --jobs 1 --model dt --attack subp --rate 10% --emit-dir out"
    guard("evaluate", "train.csv", *quick.split())
    assert [mode(path) for path in ("again.csv", *Path("out").glob("train.*"))] == [0o600] * 4


def test_a_file_is_private_before_it_has_content_even_if_it_replaces_a_public_one(tmp_path):
    (data := tmp_path / "data.csv").touch(0o600)
    (page := tmp_path / "page.html").touch(0o644)
    with Transaction(Readers([data])) as transaction:
        transaction.write(page, b"rows")
        (draft,) = tmp_path.glob("*.tmp/*.new")
        assert (mode(draft.parent), mode(draft)) == (0o700, 0o600)
    assert mode(page) == 0o600


def test_rows_from_a_private_folder_stay_private_outside_it(tmp_path):
    (private := tmp_path / "private").mkdir(0o700)
    (data := private / "data.csv").touch(0o644)
    for copy, expected in {tmp_path / "copy.csv": 0o600, private / "copy.csv": 0o644}.items():
        write_atomically(copy, b"rows", Readers([data]))
        assert mode(copy) == expected


@as_root
@pytest.mark.parametrize(("groups", "expected"), [([77], 0o640), ([77, 78], 0o600)])
def test_only_the_group_of_the_inputs_may_read(tmp_path, groups, expected):
    for group in groups:
        (tmp_path / f"{group}.csv").touch(0o640)
        os.chown(tmp_path / f"{group}.csv", -1, group)
    write_atomically(copy := tmp_path / "copy", b"rows", Readers(tmp_path.glob("*.csv")))
    assert (mode(copy), copy.stat().st_gid == 77) == (expected, expected == 0o640)
