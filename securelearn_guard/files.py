"""Hash files, write them whole or not at all and no more readable than their inputs, and name their paths.

Imports nothing heavy. The Action writes its reports before any library is installed, so only a write of
data, which names its `Readers`, takes a lock.
"""

import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from securelearn_guard.errors import OutputError

_PREFIX, _SUFFIX = ".securelearn-guard-", ".tmp"  # of a temporary folder
_LOCK, _IGNORE, _NEW, _OLD = "lock", ".gitignore", ".new", ".old"
_DAY = 24 * 60 * 60


def sha256(content: bytes) -> str:
    """The SHA-256 digest, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


class _Restriction(NamedTuple):
    folder: Path | None  # the folder that imposes it; None if a file's own mode does
    group: int | None  # the group that may still read


class Readers:
    """Who may read all of some input files, by their modes and those of the folders that they are in."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        files = {Path(os.path.realpath(path)) for path in inputs if path.exists()}
        self._restrictions: set[_Restriction] = set()
        for path in files.union(*(file.parents for file in files)):
            status, is_file = path.stat(), path in files
            group, other = (stat.S_IRGRP, stat.S_IROTH) if is_file else (stat.S_IXGRP, stat.S_IXOTH)
            if not (status.st_mode & group and status.st_mode & other):
                allowed = status.st_gid if status.st_mode & group else None
                self._restrictions.add(_Restriction(None if is_file else path, allowed))

    def restrict(self, draft: Path) -> None:
        """Take away the permissions that the inputs do not give. A folder that holds both guards both."""
        groups = {each.group for each in self._restrictions if each.folder not in draft.parents}
        if groups:
            group = groups.pop()
            is_shared = not groups and group is not None and _chown(draft, -1, group)
            draft.chmod(draft.stat().st_mode & (0o770 if is_shared else 0o700))


class Transaction:
    """Files that are written together or not at all, when the `with` block ends without an error.

    Until then each is a draft in a temporary folder beside its target. Only its owner can enter that folder,
    and git ignores it. A link is followed, missing folders are made, and a file that is replaced keeps its
    owner and permissions, less those that `readers` rules out.
    """

    def __init__(self, readers: Readers | None = None) -> None:
        self._readers = readers
        self._cleanup = ExitStack()
        self._folders: dict[Path, Path] = {}
        self._drafts: dict[Path, Path] = {}  # by target, in the order of writing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                self._commit()

    def write(self, path: Path, content: bytes, *, in_place: bool = False) -> None:
        """A file that is edited `in_place` keeps all of its permissions, and is replaced after the others."""
        with _writing(path):
            if path.exists() and not path.is_file():
                # Renaming over /dev/null or a pipe would replace it.
                path.write_bytes(content)
                return
            target = Path(os.path.realpath(path))
            draft = self._folder(target.parent) / f"{os.urandom(6).hex()}{_NEW}"
            with draft.open("xb") as file:
                if target.exists():
                    _copy_permissions(target, draft)
                if self._readers and not in_place:
                    self._readers.restrict(draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        self._drafts = self._drafts | {target: draft} if in_place else {target: draft} | self._drafts

    def _folder(self, parent: Path) -> Path:
        if parent not in self._folders:
            parent.mkdir(parents=True, exist_ok=True)
            folder = self._folders[parent] = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
            self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            (folder / _IGNORE).write_bytes(b"*\n")
            if self._readers:
                from filelock import FileLock

                self._cleanup.enter_context(FileLock(folder / _LOCK))
                remove_abandoned_drafts(parent)
        return self._folders[parent]

    def _commit(self) -> None:
        with ExitStack() as rollback:
            for target, draft in self._drafts.items():
                with _writing(target):
                    if not target.exists():
                        rollback.callback(target.unlink, missing_ok=True)
                    elif len(self._drafts) > 1:
                        rollback.callback(_back_up(target, draft.with_suffix(_OLD)).replace, target)
                    draft.replace(target)
            rollback.pop_all()


def write_atomically(path: Path, content: bytes, readers: Readers | None = None) -> None:
    """Create or replace one file. Give `readers` if it holds anything of a data set."""
    with Transaction(readers) as transaction:
        transaction.write(path, content)


def remove_abandoned_drafts(parent: Path) -> None:
    """Remove the temporary folders that killed runs left here. A live run holds the lock in its own."""
    for folder in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):  # which a lock that is held raises too
            if folder.is_symlink():
                continue
            drafts = [*folder.glob(f"*{_NEW}"), *folder.glob(f"*{_OLD}")]
            if drafts and (folder / _LOCK).exists():
                from filelock import FileLock

                with FileLock(folder / _LOCK, blocking=False):
                    pass
            elif time.time() - folder.stat().st_mtime < _DAY:
                continue  # its run takes no lock, or has yet to
            for path in (*drafts, folder / _LOCK, folder / _IGNORE):
                path.unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _copy_permissions(old: Path, new: Path) -> None:
    """Only root can give a file away. If its group cannot be kept either, no other group gains by that."""
    status = old.stat()
    has_group = _chown(new, status.st_uid, status.st_gid) or _chown(new, -1, status.st_gid)
    shutil.copystat(old, new)  # with its access control list
    os.utime(new)
    if not has_group:
        new.chmod(status.st_mode & (0o707 | (status.st_mode & 0o007) << 3))


def _chown(path: Path, owner: int, group: int) -> bool:
    """Says whether the file now has this owner and group. -1 is any owner."""
    status = path.stat()
    try:
        if owner not in (-1, status.st_uid) or group != status.st_gid:
            os.chown(path, owner, group)
    except OSError:
        return False
    return True


def _back_up(path: Path, backup: Path) -> Path:
    try:
        backup.hardlink_to(path)
    except OSError:  # FAT and many network drives have no hard links
        shutil.copy2(path, backup)
    return backup


# Paths from one folder to a file, written with `/` on every system


def relative(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """The path from `start`, or the absolute path if there is none, as between two drives on Windows."""
    try:
        found = os.path.relpath(path, start)
    except ValueError:
        found = os.path.abspath(path)  # noqa: PTH100 - links stay as they are, as in relpath
    return found.replace(os.path.sep, "/")


def is_outside(path: str) -> bool:
    """Whether a path that `relative` gave leaves the folder that it starts from."""
    return path.partition("/")[0] == ".." or os.path.isabs(path)  # noqa: PTH117 - to match `relative`
