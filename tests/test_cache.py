"""The store on the disk: whatever state it is in, a value is either right or missing."""

import os
import random
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from securelearn_guard import cache
from securelearn_guard.cache import Cache, cache_folder, content_key

VALUES = {content_key(bytes([number])): random.Random(number).randbytes(700) for number in range(200)}
KEYS = list(VALUES)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    store = Cache("test")
    store.put(VALUES)
    return store


def its_file():
    (file,) = cache_folder().iterdir()
    return file


def test_it_gives_back_what_was_put_and_nothing_else(store):
    absent = [content_key(str(number).encode(), b"") for number in range(1_200)]
    assert store.get(absent + KEYS) == VALUES
    assert Cache("another").get(KEYS) == {}


def test_a_key_tells_where_its_parts_end():
    assert content_key(b"ab", b"c") != content_key(b"a", b"bc")


def test_only_its_owner_can_read_it(store):
    assert [stat.S_IMODE(it.stat().st_mode) for it in (cache_folder(), its_file())] == [0o700, 0o600]


@pytest.mark.parametrize("seed", range(40))
def test_damage_loses_values_and_alters_none(store, seed):
    rng, content = random.Random(seed), bytearray(its_file().read_bytes())
    for _ in range(rng.choice([1, 20, 500])):
        content[rng.randrange(rng.choice([100, 16_000, len(content)]))] = rng.randrange(256)
    its_file().write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
    assert store.get(KEYS).items() <= VALUES.items()
    store.put(VALUES)
    assert store.get(KEYS).items() <= VALUES.items()


def test_a_file_that_is_no_store_is_replaced(store):
    its_file().write_text("not a database" * 100)
    assert store.get(KEYS) == {}
    store.put(VALUES)
    assert store.get(KEYS) == VALUES


@pytest.mark.parametrize("limit", ["query_only = ON", "max_page_count = 1"], ids=["read-only", "full"])
def test_one_that_cannot_be_written_keeps_what_it_has(store, monkeypatch, limit):
    """SQLite's own limits give the errors of such a disk, even to root."""
    connect = sqlite3.connect

    def limited(*args, **options):
        connection = connect(*args, **options)
        connection.execute(f"PRAGMA {limit}")
        return connection

    monkeypatch.setattr(sqlite3, "connect", limited)
    monkeypatch.setattr(cache, "_today", lambda: 1)
    store.put({b"new": bytes(100_000)})
    assert store.get([b"new", *KEYS]) == VALUES


def test_with_nowhere_to_keep_it_every_value_is_missing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    Cache("test").put(VALUES)
    assert Cache("test").get(KEYS) == {}


def test_one_that_another_process_holds_is_gone_without(store, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_SECONDS", 0)
    with closing(sqlite3.connect(its_file())) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert store.get(KEYS) == {}
    assert store.get(KEYS) == VALUES


def test_writers_side_by_side_lose_nothing(store, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_SECONDS", 60)
    shared = Cache("shared")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.put, [{key: VALUES[key] for key in KEYS[part::8]} for part in range(8)]))
    assert shared.get(KEYS) == VALUES


def test_past_its_limit_the_least_recently_used_values_go(store, monkeypatch):
    small, favourites = Cache("test", max_bytes=300_000), KEYS[:10]
    for day in range(1, 20):
        monkeypatch.setattr(cache, "_today", lambda day=day: 10**6 + day)
        assert len(small.get(favourites)) == 10
        small.put({content_key(bytes([day, number])): bytes(700) for number in range(50)})
    assert its_file().stat().st_size < 360_000
    assert small.get(KEYS).keys() == set(favourites)


def test_one_that_others_can_write_to_is_not_believed(store):
    cache_folder().chmod(0o777)
    assert store.get(KEYS) == {}


def test_one_that_a_commit_brought_is_not_believed(repo, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(repo.path / ".cache"))
    store = Cache("test")
    store.put(VALUES)
    assert store.get(KEYS) == VALUES
    repo.commit()
    assert store.get(KEYS) == {}
