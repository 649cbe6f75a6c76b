"""The cache of parsed shards changes speed alone."""

import gc
import os
import random
import stat
import weakref
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from securelearn_guard.cache import SIZE_VARIABLE, FileCache, cache_folder
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff import shard_files
from securelearn_guard.diff.hashing import are_among
from securelearn_guard.diff.packing import UnpackableError, pack, unpack
from securelearn_guard.errors import GuardError, InputError
from securelearn_guard.formats.io import read_table
from securelearn_guard.pipeline import review
from securelearn_guard.sources.contents import Blob
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.plan import job_for
from tests.diff.tables import flipped, loans
from tests.diff.test_shards import FOLDER, save

EVERY = [f"{part}.csv" for part in range(4)]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that get parsed."""
    names = []

    def spy(source, *rest):
        names.append(Path(source.path).name)
        return read_table(source, *rest)

    monkeypatch.setattr(shard_files, "read_table", spy)
    return names


@pytest.fixture
def grown(repo, old, monkeypatch):
    """Commits three shards, and adds one with false labels."""

    def grow(ending="csv"):
        shards = {f"{part}.{ending}": old[200 * part : 200 * part + 200] for part in range(3)}
        save(repo, shards)
        repo.commit(FOLDER)
        save(repo, shards | {f"3.{ending}": flipped(loans(90, seed=1), list(range(30)))})
        monkeypatch.chdir(repo.path)

    return grow


def result(**request):
    return review(job_for(Request(files=("data",), **request))).result


def entries():
    return sorted((cache_folder() / "shards-v1").iterdir())


@pytest.mark.parametrize("ending", ["csv", "parquet", "npz"])
def test_a_second_check_parses_nothing_and_finds_the_same(grown, parsed, monkeypatch, ending):
    grown(ending)
    first = result()
    parsed.clear()
    assert (first.verdict, result(), parsed) == ("fail", first, [])
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    assert result() == first
    assert len(set(parsed)) == 4


def test_shards_that_were_checked_and_then_committed_are_not_read_again(grown, repo, parsed, monkeypatch):
    grown()
    result()
    repo.commit({})
    repo.write("data/4.csv", loans(50, seed=2).to_csv(index=False))
    parsed.clear()
    monkeypatch.setattr(Blob, "stored", lambda blob: pytest.fail(f"{blob.path} was taken from git"))
    assert (result().reviewed_rows, parsed) == (50, ["4.csv"])


def test_an_edit_that_keeps_a_shard_s_size_and_time_is_seen(grown):
    grown()
    result()
    file = Path("data/1.csv")
    before = file.stat()
    file.write_text(file.read_text().replace("paid", "late", 3))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert result().change.edited == 3


def test_other_settings_or_other_code_read_the_shards_again(grown, parsed, monkeypatch):
    grown()
    result()
    parsed.clear()
    result(overrides={"policy": {"max_fdr": 0.5}})
    assert not parsed
    assert "debt" in result(overrides={"ignore": ["debt"]}).reading["left out"]
    assert sorted(set(parsed)) == EVERY
    parsed.clear()
    monkeypatch.setattr(shard_files, "_code_version", lambda: b"another release")
    result()
    assert sorted(set(parsed)) == EVERY


def test_a_damaged_cache_changes_no_result_and_is_mended(grown, parsed):
    grown()
    expected, rng = result(), random.Random(0)

    def flip_a_bit(content):
        content[rng.randrange(len(content))] ^= 4
        return content

    another = entries()[0].read_bytes()
    for damage in (flip_a_bit, lambda it: it[: len(it) // 2], lambda _: b"", lambda _: another):
        for file in entries():
            content = damage(bytearray(file.read_bytes()))
            file.unlink()
            file.write_bytes(content)
        assert result() == expected
    parsed.clear()
    assert (result(), parsed) == (expected, [])


@pytest.mark.parametrize("trouble", ["full", "no folder", "open to all", "in git"])
def test_a_cache_that_cannot_be_used_changes_no_result(grown, repo, parsed, monkeypatch, trouble):
    grown()
    monkeypatch.setenv("XDG_CACHE_HOME", str(repo.path / "cache"))
    expected = result()
    if trouble == "full":
        for file in entries():
            file.unlink()
        monkeypatch.setattr("securelearn_guard.cache.MIN_FREE_BYTES", 2**62)
    elif trouble == "no folder":
        monkeypatch.setenv("XDG_CACHE_HOME", str(repo.path / "data/0.csv"))
    elif trouble == "open to all":
        entries()[0].parent.chmod(0o777)
    else:
        repo.git("add", "cache")
    parsed.clear()
    assert result() == expected
    assert sorted(parsed) == ["0.csv", *EVERY]  # the first is read for each version


def test_only_its_owner_can_read_it(grown):
    grown()
    result()
    assert {stat.S_IMODE(it.stat().st_mode) for it in entries()} == {0o600}
    assert stat.S_IMODE(entries()[0].parent.stat().st_mode) == 0o700


def test_past_the_limit_old_values_go_and_those_in_use_stay():
    store, keys = FileCache("shards", max_bytes=3_100), [bytes([number]) for number in range(4)]
    assert [store.put(key, [key * 1_000]) for key in keys] == [True, True, True, False]
    for day, file in enumerate(entries()):
        os.utime(file, (day * 86_400,) * 2)
    assert store.get(keys[0])
    assert store.put(keys[3], [keys[3] * 1_000])
    assert [store.get(key) == key * 1_000 for key in keys] == [True, False, True, True]


def test_a_limit_that_is_no_number_is_refused(grown, monkeypatch):
    grown()
    monkeypatch.setenv(SIZE_VARIABLE, "4GB")
    with pytest.raises(GuardError, match="whole number of megabytes"):
        result()


def test_a_shard_that_is_written_during_the_check_is_not_stored_under_its_old_bytes(old):
    versions = iter(table.to_csv(index=False).encode() for table in (old, flipped(old, [1])))
    with pytest.raises(InputError, match="changed while it was being checked"):
        shard_files.File(Source("0.csv", partial(next, versions)), Settings(), None).table()


def logged_load(file):
    with file.with_name("loads").open("a") as log:
        log.write(f"{file.name}\n")
    return file.read_bytes()


def test_workers_parse_each_shard_once(tmp_path, old):
    for part in range(4):
        flipped(old, list(range(0, 600, 7)))[part::4].to_csv(tmp_path / f"{part}.csv", index=False)
    job = Job(
        "data", tuple(Source(name, partial(logged_load, tmp_path / name)) for name in EVERY), Settings()
    )
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        assert review(job, cluster.scheduler_address).result.verdict == "fail"
    # Once for its digest, and once to parse it.
    assert Counter((tmp_path / "loads").read_text().split()) == dict.fromkeys(EVERY, 2)


@pytest.mark.parametrize(
    ("task", "labels"),
    [("classification", "ab"), ("regression", ["1.50", "2.25"]), ("multilabel", ["a|b", "b"])],
)
def test_a_packed_table_is_the_same_table(task, labels):
    rows = (f"{row},{row / 7},{row % 9},Århus {row % 3},{labels[row % 2]}\n" for row in range(40))
    content = "".join(["id,x,z,town,label\n", *rows]).encode()
    table = shard_files.values_of(read_table(Source("a.csv", lambda: content), Settings(task=task)))
    types = shard_files.TABLE_TYPES
    copy = unpack(memoryview(b"".join(pack(table, types))), types)
    assert repr(copy.reading) == repr(table.reading)
    np.testing.assert_array_equal(copy.features.numbers, table.features.numbers, strict=True)
    assert copy.features.numbers.strides == table.features.numbers.strides
    assert copy.features.strings["town"].values == table.features.strings["town"].values
    with pytest.raises(UnpackableError):
        pack(replace(table, layout=print), types)


def test_packing_keeps_nothing_in_memory_until_the_collector_runs():
    gc.disable()
    try:
        numbers = np.ones(100)
        stored = np.frombuffer(b"".join(pack([numbers], ())), np.uint8)
        assert unpack(memoryview(stored), ())[0].sum() == 100
        watched = weakref.ref(numbers), weakref.ref(stored)
        del numbers, stored
        assert [each() for each in watched] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("size", [0, 1, 5_000])
def test_hashes_are_found_as_numpy_finds_them(size):
    hashes = np.random.default_rng(size).integers(2**64, size=50_000, dtype=np.uint64)
    wanted = np.concatenate([hashes[:size], hashes[:size] ^ np.uint64(1 << 63)])
    assert are_among(wanted, hashes).tolist() == np.isin(wanted, hashes).tolist()
