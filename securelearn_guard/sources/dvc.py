"""Resolve the outputs of `.dvc` files and `dvc.lock` to their content, without running DVC."""

import configparser
import hashlib
import json
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import yaml

from securelearn_guard.errors import VersionError
from securelearn_guard.sources.contents import Unavailable
from securelearn_guard.sources.dvc_stages import Pipeline, Read, UnresolvedError
from securelearn_guard.sources.job import Store

CACHE_VARIABLE = "SECURELEARN_GUARD_DVC_CACHE"

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # keeps a hash such as 12e345... as text


@dataclass(frozen=True)
class Output:
    """A file, or a folder, whose content is the list of its files."""

    md5: str
    path: str = field(compare=False)
    root: Path = field(compare=False)
    ref: str = field(compare=False)
    store: ClassVar[Store] = "dvc"

    @property
    def is_folder(self) -> bool:
        return self.md5.endswith(".dir")

    def __call__(self) -> bytes:
        try:
            for file in self._places():
                if file.is_file() and self.is_held_by(content := file.read_bytes()):
                    return content
        except OSError as error:
            raise VersionError(f"{self.path}: cannot read {error.filename}: {error.strerror}") from error
        fetch = f"check out {self.ref} and run `dvc fetch`" if self.ref else "run `dvc pull`"
        raise VersionError(f"{self.path}: its content in DVC is missing or damaged; {fetch}")

    def is_held_by(self, content: bytes) -> bool:
        # DVC 2 hashed text with its line ends made Unix's.
        expected = self.md5.removesuffix(".dir")
        return _md5(content) == expected or _md5(content.replace(b"\r\n", b"\n")) == expected

    def _places(self) -> Iterator[Path]:
        if re.fullmatch(r"[0-9a-f]{32}(\.dir)?", self.md5):
            for cache in _caches(self.root, self.path):
                yield cache / "files" / "md5" / self.md5[:2] / self.md5[2:]
                yield cache / self.md5[:2] / self.md5[2:]
            yield self.root / self.path

    def files(self) -> list["Output"]:
        """A folder's files. One whose list is missing stands for them, and so fails when it is loaded."""
        try:
            entries = json.loads(self()) if self.is_folder else None
        except VersionError:
            entries = None
        return [self] if entries is None else self.listed(entries)

    def listed(self, entries: list[dict[str, str]]) -> list["Output"]:
        return [replace(self, md5=entry["md5"], path=f"{self.path}/{entry['relpath']}") for entry in entries]


@dataclass(frozen=True)
class Unplaced(Unavailable):
    """An output of a stage whose folder is unknown, so that it may be any data set of its name."""

    md5: str
    store: ClassVar[Store] = "dvc"


def is_record(path: str) -> bool:
    """Whether this is a `.dvc` file or `dvc.lock`, in which DVC records what it tracks."""
    return path.endswith(".dvc") or posixpath.basename(path) in ("dvc.lock", "dvc.yaml")


def is_in_cache(file: Path) -> bool:
    """Whether this is, or is a symbolic link to, a file that is named for its hash."""
    return re.search(r"/[0-9a-f]{2}/[0-9a-f]{30}$", file.resolve().as_posix()) is not None


def outputs(records: Iterable[str], read: Read, root: Path, ref: str) -> dict[str, Output | Unplaced]:
    """Every file that the records track. `read` gives them, and the files of parameters that they use."""
    found: dict[str, Output | Unplaced] = {}
    for name in records:
        try:
            for place, out, why in _declared(name, read):
                path = posixpath.normpath(posixpath.join(posixpath.dirname(name), place))
                if not re.match(r"/|\.\./|\w+:", path):  # DVC allows outputs outside the repository
                    output = Output(out.get("md5", ""), path, root, ref)
                    for file in output.listed(out["files"]) if "files" in out else output.files():
                        found[file.path] = Unplaced(f"{file.path}: {why}", file.md5) if why else file
        except (yaml.YAMLError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise VersionError(f"{name} is not as DVC writes it; look for a merge conflict") from error
    return found


def _declared(name: str, read: Read) -> Iterator[tuple[str, Any, str]]:
    """Each output of one record: its path from there, its entry and, if that path is a stand-in, why."""
    if name.endswith(".dvc"):
        record = _parse(read(name) or b"")
        for out in record.get("outs", ()):
            yield posixpath.join(record.get("wdir", ""), out["path"]), out, ""
    elif name.endswith(".lock"):
        pipeline = Pipeline(name.removesuffix("lock") + "yaml", read)
        for title, stage in _parse(read(name) or b"").get("stages", {}).items():
            outs = stage.get("outs", ())
            try:
                folder = pipeline.folder(title)
            except UnresolvedError as error:
                why = f"its stage in {name} has an unknown `wdir`, since {error}; `git add` that file"
                yield from ((f"({title})/{out['path'].replace('../', '')}", out, why) for out in outs)
                continue
            if folder is not None:
                yield from ((posixpath.join(folder, out["path"]), out, "") for out in outs)


def _parse(content: bytes) -> Any:
    return yaml.load(content, _LOADER) or {}


def _caches(root: Path, path: str) -> Iterator[Path]:
    """Every cache that any level of DVC's settings names. Content is verified, so any of them will do."""
    if CACHE_VARIABLE in os.environ:
        yield Path(os.environ[CACHE_VARIABLE])
    homes = [root / folder / ".dvc" for folder in Path(path).parents]
    settings = [home / name for home in homes for name in ("config.local", "config")]
    for file in (*settings, *_shared_settings()):
        config = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
        try:
            config.read(file, encoding="utf-8-sig")
        except (configparser.Error, ValueError) as error:
            raise VersionError(f"cannot read DVC's settings in {file}") from error
        if folder := config.get("cache", "dir", fallback="").strip("'\""):
            yield file.parent / Path(folder).expanduser()
    yield from (home / "cache" for home in homes)


def _shared_settings() -> list[Path]:
    """The files that `dvc config --global` and `--system` write."""
    given = os.environ.get
    folders = {
        "win32": [
            f"{given('LOCALAPPDATA', '~')}/iterative/dvc",
            f"{given('ALLUSERSPROFILE', '~')}/iterative/dvc",
        ],
        "darwin": ["~/Library/Application Support/dvc", "/Library/Application Support/dvc"],
    }.get(sys.platform, [])
    xdg = given("XDG_CONFIG_HOME") or "~/.config", (given("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")[0]
    chosen = filter(None, map(given, ("DVC_GLOBAL_CONFIG_DIR", "DVC_SYSTEM_CONFIG_DIR")))
    folders = [*chosen, *folders, *(f"{folder}/dvc" for folder in xdg)]
    return [Path(os.path.expanduser(folder), "config") for folder in folders]  # noqa: PTH111 - never raises


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
