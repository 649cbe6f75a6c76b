"""Resolve the outputs of `.dvc` files and `dvc.lock` to their content, without running DVC."""

import ast
import configparser
import hashlib
import json
import os
import posixpath
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import yaml

from securelearn_guard.errors import VersionError
from securelearn_guard.sources.contents import Store, Unavailable

# The working folder (`wdir`) of each stage in a `dvc.yaml`, which `dvc.lock` does not record
#
# DVC's templating is followed: merge keys, `${variables}` of `params.yaml` and `vars`, `foreach`, `matrix`.

PARAMS = "params.yaml"

Read = Callable[[str], bytes | None]  # a file's content by its path from the root, or None if there is none

_VARIABLE = re.compile(r"(?<!\\)\$\{(.*?)\}")
_SCALARS = {
    "merge": r"<<",
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9][0-9_]*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
}


class _Loader(yaml.SafeLoader):
    """Reads YAML 1.2, as DVC does: `no` is a word, `010` is ten and `1e-3` is a number."""


_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{kind}", re.compile(rf"({form})\Z")) for kind, form in _SCALARS.items()]
}
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value.replace("_", "")))


class UnresolvedError(VersionError):
    """A stage's folder cannot be worked out from the files that git has."""


class Pipeline:
    """One `dvc.yaml`."""

    def __init__(self, path: str, read: Read) -> None:
        self._path, self._read = path, read
        self._generated: dict[str, dict[str, dict[str, Any]]] = {}

    def folder(self, title: str) -> str | None:
        """The `wdir` of a stage that `dvc.lock` names. None if that stage is gone, and DVC ignores it."""
        name, at, member = title.partition("@")
        stage = self._stages.get(name)
        if stage is None or bool(at) != ("foreach" in stage or "matrix" in stage):
            return None
        folder = _text(stage.get("do", stage).get("wdir") or "")
        if not _VARIABLE.search(folder):
            return folder
        if at and name not in self._generated:
            self._generated[name] = dict(self._members(stage))
        own = self._generated[name].get(member) if at else {}
        return None if own is None else _text(_filled(folder, self._variables | own))

    @cached_property
    def _plan(self) -> Any:
        return self._load(self._path)

    @cached_property
    def _stages(self) -> dict[str, Any]:
        return {_text(name): stage for name, stage in (self._plan.get("stages") or {}).items()}

    def _members(self, stage: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        """What follows the `@` in each generated stage's name, and its `item` and `key`."""
        if "matrix" in stage:
            axes = _filled(stage["matrix"], self._variables)
            for choice in product(*map(enumerate, axes.values())):
                picks = list(zip(axes, choice, strict=True))
                key = "-".join(f"{axis}{at}" if _is_nested(it) else _text(it) for axis, (at, it) in picks)
                yield key, {"key": key, "item": {axis: it for axis, (_, it) in picks}}
        elif isinstance(items := _filled(stage["foreach"], self._variables), dict):
            yield from ((_text(key), {"key": key, "item": item}) for key, item in items.items())
        else:
            by_position = any(map(_is_nested, items))
            yield from ((_text(at if by_position else it), {"item": it}) for at, it in enumerate(items))

    @cached_property
    def _variables(self) -> dict[str, Any]:
        """A file that git lacks is passed over: it matters only if a variable is then unknown."""
        variables: dict[str, Any] = {}
        for source in (PARAMS, *self._plan.get("vars", ())):
            with suppress(UnresolvedError):
                variables = _merged(variables, self._imported(source) if isinstance(source, str) else source)
        return variables

    def _imported(self, source: str) -> dict[str, Any]:
        """`source` is a file, or some of its keys, as in `params.yaml:clean,split`."""
        file, _, keys = source.partition(":")
        values = self._load(posixpath.normpath(posixpath.join(posixpath.dirname(self._path), file)))
        return {key: value for key, value in values.items() if not keys or key in keys.split(",")}

    def _load(self, path: str) -> Any:
        content = self._read(path)
        if content is None:
            raise UnresolvedError(f"git does not have {path}")
        try:
            return _parse_yaml(path, content) or {}
        except (yaml.YAMLError, SyntaxError, ValueError) as error:
            raise VersionError(f"cannot read {path} for DVC: {' '.join(str(error).split())}") from error


def may_read(plan: bytes, path: str) -> bool:
    """Whether a stage's folder in this `dvc.yaml` might depend on that file. Quick, and errs towards yes."""
    name = posixpath.basename(path)
    return b"wdir" in plan and b"${" in plan and (name == PARAMS or name in plan.decode(errors="replace"))


def _parse_yaml(path: str, content: bytes) -> Any:
    match posixpath.splitext(path)[1].lower():
        case ".json":
            return json.loads(content)
        case ".toml":
            return tomllib.loads(content.decode())
        case ".py":
            return dict(_constants(ast.parse(content).body))
    return yaml.load(content, _Loader)


def _constants(statements: list[ast.stmt]) -> Iterator[tuple[str, Any]]:
    """The literals that a Python file of parameters assigns, also within classes. Nothing is run."""
    for node in statements:
        if isinstance(node, ast.ClassDef):
            yield node.name, dict(_constants(node.body))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            with suppress(ValueError):
                yield ast.unparse(target), ast.literal_eval(node.value)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """With each `${name}` replaced. A text that is one variable becomes its value, which may be a list."""
    if isinstance(value, dict):
        return {_filled(key, variables): _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    if _VARIABLE.findall(value) == [value[2:-1]]:
        return _look_up(value[2:-1], variables)
    return _VARIABLE.sub(lambda found: _text(_look_up(found[1], variables)), value)


def _look_up(name: str, variables: dict[str, Any]) -> Any:
    value: Any = variables
    try:
        for step in map(str.strip, name.replace("[", ".").replace("]", "").split(".")):
            value = value[int(step) if isinstance(value, list | tuple) else step]
    except (LookupError, TypeError, ValueError) as error:
        raise UnresolvedError(f"no file of parameters that git has sets ${{{name}}}") from error
    return value


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


# The outputs, and their content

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

    def files(self) -> list[Output]:
        """A folder's files. One whose list is missing stands for them, and so fails when it is loaded."""
        try:
            entries = json.loads(self()) if self.is_folder else None
        except VersionError:
            entries = None
        return [self] if entries is None else self.listed(entries)

    def listed(self, entries: list[dict[str, str]]) -> list[Output]:
        return [replace(self, md5=entry["md5"], path=f"{self.path}/{entry['relpath']}") for entry in entries]


@dataclass(frozen=True)
class Unplaced(Unavailable):
    """An output of a stage whose folder is unknown, so that it may be any data set of its name."""

    md5: str
    store: ClassVar[Store] = "dvc"


def is_unlisted(content: object) -> bool:
    """Whether it is a DVC folder whose list of files is missing, and so might hold anything."""
    return isinstance(content, Output) and content.is_folder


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
