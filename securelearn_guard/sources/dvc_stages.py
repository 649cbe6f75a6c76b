"""The working folder (`wdir`) of each stage in a `dvc.yaml`, which `dvc.lock` does not record.

It follows DVC's templating: merge keys, `${variables}` from `params.yaml` and `vars`, `foreach` and `matrix`.
"""

import ast
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

import yaml

from securelearn_guard.errors import VersionError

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
            return _parse(path, content) or {}
        except (yaml.YAMLError, SyntaxError, ValueError) as error:
            raise VersionError(f"cannot read {path} for DVC: {' '.join(str(error).split())}") from error


def may_read(plan: bytes, path: str) -> bool:
    """Whether a stage's folder in this `dvc.yaml` might depend on that file. Quick, and errs towards yes."""
    name = posixpath.basename(path)
    return b"wdir" in plan and b"${" in plan and (name == PARAMS or name in plan.decode(errors="replace"))


def _parse(path: str, content: bytes) -> Any:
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
