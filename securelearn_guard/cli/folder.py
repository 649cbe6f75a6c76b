"""The folder that outputs go to. It records what it wrote, so that it never removes anything else."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from securelearn_guard.errors import OutputError
from securelearn_guard.files import Readers, Transaction, remove_abandoned_drafts, sha256, write_atomically
from securelearn_guard.model.job import Source
from securelearn_guard.pipeline.plan.sides import home
from securelearn_guard.versions.git import Git, find_root
from securelearn_guard.versions.paths import is_outside, relative

DEFAULT_NAME = ".securelearn-guard"
RECORDS = ".written"


@dataclass(frozen=True)
class Record:
    """The files written for one input. Each input has its own, since hooks run side by side."""

    input: str  # from the root
    input_hash: str
    verdict: str
    files: Mapping[str, str]  # path in the folder -> hash


class OutputFolder:
    def __init__(self, path: Path | None, inputs: Iterable[Path] = (), root: Path | None = None) -> None:
        self._root = root or home().root
        self._is_default = path is None
        self._inputs = {file.resolve() for file in inputs}
        self.path = path or Path(relative(self._root / DEFAULT_NAME))

    def place(self, source: str) -> Path:
        """The input's own path, mirrored in the folder."""
        path = self._from_root(source)
        parts = Path(path).parts
        if is_outside(path):
            parts = (sha256(os.fsencode(Path(source).absolute().parent))[:8], parts[-1])
        return self.path.joinpath(*parts)

    def create(self) -> None:
        """Have git ignore the folder, unless that would hide files of the user's."""
        ignore = self.path / ".gitignore"
        if self._is_default and self.path.is_symlink():
            raise OutputError(f"{self.path} is a link; remove it, or name another folder")
        if not os.path.lexists(ignore) and (self._is_default or not any(self.path.glob("*"))):
            write_atomically(ignore, b"*\n")

    def write(
        self, source: str, input_hash: str, verdict: str, files: Mapping[Path, bytes], readers: Readers
    ) -> None:
        """Put `files` in place of what was last written for this input."""
        self.create()
        record_path = self._record_path(source)
        self._remove(record_path)
        for path in files:
            if os.path.lexists(path) or not self._holds(path):
                raise OutputError(f"{path} is an input, is tracked or has been edited; move it away first")
        hashes = {path.relative_to(self.path).as_posix(): sha256(content) for path, content in files.items()}
        record = Record(self._from_root(source), input_hash, verdict, hashes)
        # The record goes first, so that a run which is cut short leaves no file unclaimed.
        write_atomically(record_path, json.dumps(asdict(record)).encode())
        with Transaction(readers) as transaction:
            for path, content in files.items():
                transaction.write(path, content)

    def sweep(self, sources: Sequence[Source], verdict: str | None = None) -> None:
        """Remove what was written for an input that is gone, or for other bytes or another verdict."""
        beside = {Path(os.path.realpath(source.path)).parent for source in sources}
        for folder in beside | {self.place(source.path).parent for source in sources}:
            remove_abandoned_drafts(folder)
        checked = {self._record_path(source.path): source for source in sources}
        for path in self.path.glob(f"{RECORDS}/*.json"):
            record, source = _read(path), checked.get(path)
            if record and source:
                if record.verdict != verdict or record.input_hash != sha256(source.load()):
                    self._remove(path)
            elif record and not (self._root / record.input).exists():
                self._remove(path)

    def _remove(self, record_path: Path) -> None:
        if not (record := _read(record_path)):
            return
        with suppress(OSError):  # in a read-only folder, `write` says what is wrong
            for name, written in record.files.items():
                if self._is_ours(self.path / name, written):
                    (self.path / name).unlink()
            record_path.unlink()

    def _is_ours(self, path: Path, written: str) -> bool:
        if not (path.is_file() and self._holds(path)) or path.resolve() in self._inputs | self._tracked:
            return False
        return sha256(path.read_bytes()) == written

    def _holds(self, path: Path) -> bool:
        """A record or a link could have come in with a pull request, and lead anywhere."""
        folder = self._root.resolve() / DEFAULT_NAME if self._is_default else self.path.resolve()
        return path.resolve().is_relative_to(folder)

    @cached_property
    def _tracked(self) -> set[Path]:
        folder = self.path.resolve()
        root = find_root(folder)
        if not root or not folder.is_relative_to(root):
            return set()
        return {root / name for name in Git(root).fields("ls-files", "-z", "--", str(folder))}

    def _from_root(self, source: str) -> str:
        return relative(source, self._root)

    def _record_path(self, source: str) -> Path:
        return self.path / RECORDS / f"{sha256(os.fsencode(self._from_root(source)))[:16]}.json"


def _read(path: Path) -> Record | None:
    try:
        return Record(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
