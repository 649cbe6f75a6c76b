"""A store on the disk for values that are slow to compute, keyed by a digest of all that they depend on.

It changes speed alone. A value that is damaged is a miss, and so is every value of a store that cannot be
opened or trusted. A value that cannot be written is forgotten.
"""

import hashlib
import os
import sqlite3
import subprocess
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 2**30  # of each store
_KEYS_A_QUERY = 500
_LOCK_SECONDS = 2.0  # to wait for another process, before going on without the store
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INT, checksum INT, value BLOB)"
_TRANSIENT = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_FULL",
    "SQLITE_READONLY",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
)


def content_key(*parts: bytes) -> bytes:
    """A digest of the parts, and of where each ends."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()


def cache_folder() -> Path:
    """Under `XDG_CACHE_HOME`, or in the platform's usual place."""
    from platformdirs import user_cache_path  # the Action starts without it

    return user_cache_path("securelearn-guard", appauthor=False)


def is_tracked(folder: Path) -> bool:
    """Whether git may track a file in the folder, which a change under review could then have written."""
    folder = folder.resolve()
    top = next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
    if not (top and folder.exists()):
        return False
    command = ["git", "ls-files", "--", f":(literal,icase){folder.relative_to(top).as_posix()}"]
    try:
        return bool(subprocess.run(command, cwd=top, capture_output=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        return True


@dataclass(frozen=True)
class Cache:
    """One SQLite file, which only its owner can read. Past `max_bytes`, the least recently used values go."""

    name: str
    max_bytes: int = MAX_BYTES

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that it has."""
        found: dict[bytes, bytes] = {}

        def read(store: sqlite3.Connection) -> None:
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

        self._attempt(read)
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        def write(store: sqlite3.Connection) -> None:
            today = _today()
            entries = ((key, today, _checksum(key, value), value) for key, value in values.items())
            store.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)
            while _bytes_in_use(store) > self.max_bytes and _drop_oldest(store):
                pass

        self._attempt(write)

    def _attempt(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """One transaction. An error of the store ends it quietly, and a damaged file is removed."""
        with suppress(OSError, RuntimeError):  # the latter if there is no home folder
            path = _private_file(cache_folder() / f"{self.name}-v1.sqlite")
            try:
                with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS)) as store, store:
                    store.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut leaves
                    store.execute(_TABLE)
                    work(store)
            except (sqlite3.Error, ValueError, MemoryError) as error:
                if not getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT):
                    path.unlink()


def _private_file(path: Path) -> Path:
    """Makes it if need be."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    if is_tracked(path.parent):
        raise PermissionError("a change under review could write to it")
    for status in (path.parent.stat(), path.stat()):
        if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            raise PermissionError("another user could write to it")
    return path


def _today() -> int:
    return int(time.time() // 86_400)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _bytes_in_use(store: sqlite3.Connection) -> int:
    pages, free, size = (
        store.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _drop_oldest(store: sqlite3.Connection) -> int:
    """Removes a quarter of the values, and says how many."""
    oldest = "SELECT rowid FROM entries ORDER BY used, rowid LIMIT (SELECT count(*) / 4 + 1 FROM entries)"
    return store.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount
