"""Stores on the disk for values that are slow to compute, keyed by a digest of all that they depend on.

They change speed alone. A value that is damaged is a miss, and so is every value of a store that cannot be
opened or trusted. A value that cannot be written is forgotten.
"""

import hashlib
import mmap
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
import zlib
from collections.abc import Buffer, Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from securelearn_guard.errors import GuardError

SIZE_VARIABLE = "SECURELEARN_GUARD_CACHE_MB"  # sets the limit of each store; 0 turns them off
MAX_BYTES = 2**30  # of a `Cache`
MAX_FOLDER_BYTES = 2**32  # of a `FileCache`
MIN_FREE_BYTES = 2**31  # that a `FileCache` leaves on its disk, for the outputs of a check and other programs
_IN_USE_SECONDS = 3_600
_CHECKSUM_BYTES = 4
_BLOCK_BYTES = 2**20
# Or each mapped value would hold a file open, and a data set may have more shards than the limit on those.
_WITHOUT_DESCRIPTOR: dict[str, Any] = {"trackfd": False} if os.name == "posix" else {}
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


def size_limit(default: int) -> int:
    """In bytes."""
    if not (megabytes := os.environ.get(SIZE_VARIABLE, "").strip()):
        return default
    if not megabytes.isdecimal():
        raise GuardError(f"{SIZE_VARIABLE} must be a whole number of megabytes, or 0 for no cache")
    return int(megabytes) * 2**20


def is_tracked(folder: Path) -> bool:
    """Whether git may track a file in the folder, which a change under review could then have written."""
    folder = folder.resolve()
    top = next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
    if not (top and folder.exists()):
        return False
    command = ["git", "ls-files", "--", f":(literal,icase){folder.relative_to(top).as_posix()}"]
    try:
        return bool(subprocess.run(command, cwd=top, capture_output=True, check=True).stdout)
    except OSError, subprocess.CalledProcessError:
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
            while _bytes_in_use(store) > size_limit(self.max_bytes) and _drop_oldest(store):
                pass

        self._attempt(write)

    def _attempt(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """One transaction. An error of the store ends it quietly, and a damaged file is removed."""
        if not size_limit(self.max_bytes):
            return
        with suppress(OSError, RuntimeError):  # the latter if there is no home folder
            path = _private(cache_folder() / f"{self.name}-v1.sqlite", partial(Path.touch, mode=0o600))
            try:
                with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS)) as store, store:
                    store.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut leaves
                    store.execute(_TABLE)
                    work(store)
            except (sqlite3.Error, ValueError, MemoryError) as error:
                if not getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT):
                    path.unlink()


@dataclass(frozen=True)
class FileCache:
    """For large values: a file each, in a folder that only its owner can open.

    Past `max_bytes` the least recently used go, except those of the last hour. Otherwise a data set that is
    larger than the limit would push out each of its shards just before the next check needs it.
    """

    name: str
    max_bytes: int = MAX_FOLDER_BYTES

    def get(self, key: bytes, *, verify: bool = True) -> memoryview | None:
        """The value, mapped into memory. Only who has just written or verified it may skip the checksum."""
        with suppress(OSError, RuntimeError, ValueError), (self._folder() / key.hex()).open("rb") as file:
            size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
            if verify:
                checksum = zlib.crc32(key)
                for start in range(0, size, _BLOCK_BYTES):
                    checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, size - start)), checksum)
                if file.read() != checksum.to_bytes(_CHECKSUM_BYTES):
                    return None
                with suppress(OSError):
                    os.utime(file.name)
            return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, **_WITHOUT_DESCRIPTOR))
        return None

    def put(self, key: bytes, parts: Sequence[Buffer]) -> bool:
        """Store the parts as one value, and say whether that was done."""
        with suppress(OSError, RuntimeError):
            folder, checksum = self._folder(), zlib.crc32(key)
            if not self._make_room(folder, sum(memoryview(it).nbytes for it in parts) + _CHECKSUM_BYTES):
                return False
            with tempfile.NamedTemporaryFile(dir=folder, delete_on_close=False) as file:
                for part in parts:
                    file.write(part)
                    checksum = zlib.crc32(part, checksum)
                file.write(checksum.to_bytes(_CHECKSUM_BYTES))
                file.close()
                Path(file.name).replace(folder / key.hex())
            return True
        return False

    def _folder(self) -> Path:
        if not size_limit(self.max_bytes):
            raise PermissionError("the cache is turned off")
        return _private(cache_folder() / f"{self.name}-v1", partial(Path.mkdir, mode=0o700))

    def _make_room(self, folder: Path, size: int) -> bool:
        files = []
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):  # another process has just removed it
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        room = size_limit(self.max_bytes) - sum(taken for _, taken, _ in files)
        room = min(room, shutil.disk_usage(folder).free - MIN_FREE_BYTES)
        for used, taken, path in sorted(files):
            if room < size and abs(time.time() - used) > _IN_USE_SECONDS:
                Path(path).unlink(missing_ok=True)
                room += taken
        return room >= size


def _private(path: Path, make: Callable[[Path], None]) -> Path:
    """A store's file or folder, made if need be."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():
        with suppress(FileExistsError):
            make(path)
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
