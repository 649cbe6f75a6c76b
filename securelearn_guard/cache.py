"""A store on the disk for values that are slow to compute, keyed by a digest of all that they depend on.

It changes speed alone. A value that is damaged is a miss, and so is every value of a store that cannot be
opened, written or trusted.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

MAX_BYTES = 2**30  # of each store
_KEYS_A_QUERY = 500
_LOCK_SECONDS = 2.0  # to wait for another process, before going on without the store
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INT, checksum INT, value BLOB)"


def content_key(*parts: bytes) -> bytes:
    """A digest of the parts, and of where each ends."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()


def cache_folder() -> Path:
    """Under `XDG_CACHE_HOME`, or in the platform's usual place."""
    return user_cache_path("securelearn-guard", appauthor=False)


def is_in_checkout(folder: Path) -> bool:
    """Whether a commit could put files there. A home folder that is kept in git does not count."""
    folder = folder.resolve()
    tops = (top for top in (folder, *folder.parents) if os.path.lexists(top / ".git"))
    return any(top != Path.home().resolve() or Path.cwd().is_relative_to(top) for top in tops)


@dataclass(frozen=True)
class Cache:
    """One SQLite file, which only its owner can read. Past `max_bytes`, the least recently used values go."""

    name: str
    max_bytes: int = MAX_BYTES

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that it has."""
        found: dict[bytes, bytes] = {}
        with self._opened() as store:
            today, stale = _today(), []
            for start in range(0, len(keys), _KEYS_A_QUERY):
                some = keys[start : start + _KEYS_A_QUERY]
                query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(some))})"
                for key, used, checksum, value in store.execute(query, some):
                    if type(key) is type(value) is bytes and checksum == _checksum(key, value):
                        found[key] = value
                        if used != today:
                            stale.append((today, key))
            store.executemany("UPDATE entries SET used = ? WHERE key = ?", stale)
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        with self._opened() as store:
            today = _today()
            entries = ((key, today, _checksum(key, value), value) for key, value in values.items())
            store.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)
            while _bytes_in_use(store) > self.max_bytes and _drop_oldest(store):
                pass

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction. An error of the store ends it quietly, and a damaged file is removed."""
        with suppress(OSError, sqlite3.Error), closing(self._connect()) as store:
            try:
                with store:
                    yield store
            except sqlite3.DatabaseError as error:
                if _is_damage(error):
                    self._path().unlink()

    def _path(self) -> Path:
        return cache_folder() / f"{self.name}-v1.sqlite"

    def _connect(self) -> sqlite3.Connection:
        """Where the file is of no use, an empty store in memory stands in."""
        for _ in range(2):
            try:
                return _open_private(self._path())
            except (OSError, RuntimeError):
                break
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    break
                with suppress(OSError):
                    self._path().unlink()
        return _prepared(":memory:")


def _open_private(path: Path) -> sqlite3.Connection:
    if is_in_checkout(path.parent):
        raise PermissionError("a change under review could write to it")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder = path.parent.stat()
    if os.name == "posix" and (folder.st_uid != os.getuid() or folder.st_mode & 0o022):
        raise PermissionError("another user could write to it")
    if not path.exists():
        path.touch(0o600)
    return _prepared(path)


def _prepared(path: Path | str) -> sqlite3.Connection:
    store = sqlite3.connect(path, _LOCK_SECONDS)
    try:
        store.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut leaves
        store.execute(_TABLE)
    except sqlite3.Error:
        store.close()
        raise
    return store


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(
        ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
    )


def _today() -> int:
    return int(time.time() // 86_400)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _bytes_in_use(store: sqlite3.Connection) -> int:
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
    return store.execute(f"{query}, pragma_page_size").fetchone()[0]


def _drop_oldest(store: sqlite3.Connection) -> int:
    """Removes a quarter of the values, and says how many."""
    oldest = "SELECT rowid FROM entries ORDER BY used, rowid LIMIT (SELECT count(*) / 4 + 1 FROM entries)"
    return store.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount
