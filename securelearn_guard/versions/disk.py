"""The files of the work tree, or of a folder that is not in git."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from securelearn_guard.config.patterns import Pattern
from securelearn_guard.versions.contents import Blob, Content, Files, OnDisk
from securelearn_guard.versions.dvc import Output
from securelearn_guard.versions.git import Git
from securelearn_guard.versions.paths import relative
from securelearn_guard.versions.stored import Stored


@dataclass(frozen=True)
class Disk:
    root: Path
    git: Git | None = None

    def file(self, path: str) -> OnDisk:
        return OnDisk(self.root / path, path, self.git)

    def read(self, path: str) -> bytes | None:
        return self.file(path)() if (self.root / path).exists() else None

    def find(self, pattern: Pattern) -> Iterator[str]:
        """The files that the pattern may take, leaving out hidden folders that it does not spell."""
        literal = self.root / pattern.text
        if os.path.lexists(literal) and not literal.is_dir():
            yield pattern.text
            return
        start = literal if literal.is_dir() else self.root / pattern.stem
        for folder, folders, names in os.walk(start, followlinks=True):
            here = Path(relative(folder, self.root))
            folders[:] = [
                name for name in folders if name[0] != "." and pattern.reaches((here / name).as_posix())
            ]
            yield from ((here / name).as_posix() for name in names)

    def since(self, old: Stored, found: Iterable[str]) -> Files:
        """The files of `old` as they are now, and those in `found`. An unchanged one keeps its content."""
        files, edits = dict(old.files), _edits(old)
        if old.bears_on_dvc(edits):
            staged = Stored(old.git, old.git.index()).files
            files = {path: content for path, content in files.items() if content.store != "dvc"}
            files |= {path: content for path, content in staged.items() if content.store == "dvc"}
        for path in edits:
            if (self.root / path).is_file():
                files[path] = self.file(path)
            else:
                files.pop(path, None)
        for path in found:
            before = old.files.get(path)
            files[path] = before if before and self._is_same(path, before, edits) else self.file(path)
        return files

    def _is_same(self, path: str, before: Content, edits: dict[str, bool]) -> bool:
        if isinstance(before, Output):
            return before.is_held_by(self.file(path)())
        if not isinstance(before, Blob):
            return False
        if path == before.path and edits.get(path):
            return False
        return not {path, before.path} & edits.keys() or self.file(path)() == before()


def _edits(old: Stored) -> dict[str, bool]:
    """Each path that git sees as changed on disk, and whether its bytes surely are."""
    if not old.commit:
        return {}
    fields = old.git.fields("diff", "--raw", "-z", "--no-renames", "--ignore-submodules", old.commit, "--")
    return {path: modes[1:7] == modes[8:14] for modes, path in zip(fields[::2], fields[1::2], strict=True)}
