"""Read the policy file: its YAML, checked against the schema, and the paths that it names."""

import difflib
import math
import operator
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.constructor import SafeConstructor
from yaml.representer import SafeRepresenter

from securelearn_guard.config.schema import POLICY, RULE_ID, SETTINGS, Schema
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import PolicyError
from securelearn_guard.rules.registry import find_rule

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class PathPattern:
    """A file, a folder, or a glob in which `*` stays within a folder and `**` crosses any number."""

    text: str

    @property
    def stem(self) -> str:
        """The part before any wildcard."""
        return "/".join(takewhile(lambda part: not _WILDCARD.search(part), self.text.split("/")))

    def names(self, path: str) -> bool:
        if path == self.text or not path.startswith(self.stem):
            return path == self.text
        return _fits(self.text.split("/"), path.split("/"), whole=True)

    def holds(self, path: str) -> bool:
        """Whether the path is in a folder that this names."""
        folder = path.rpartition("/")[0]
        return self.text == "." or (bool(folder) and (self.names(folder) or self.holds(folder)))

    def reaches(self, folder: str) -> bool:
        """Whether this could name or hold something in the folder."""
        return self.holds(folder) or _fits(self.text.split("/"), folder.split("/"), whole=False)


def _fits(globs: list[str], parts: list[str], *, whole: bool) -> bool:
    if not parts or not globs:
        return not parts and not (whole and globs)
    if globs[0] == "**":
        return _fits(globs[1:], parts, whole=whole) or _fits(globs, parts[1:], whole=whole)
    fits = parts[0] == globs[0] or fnmatchcase(parts[0], globs[0])
    return fits and _fits(globs[1:], parts[1:], whole=whole)


_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "exclusiveMinimum": (operator.gt, "above"),
    "maximum": (operator.le, "at most"),
}
_TYPES = {
    "object": "a mapping of keys to values",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}


def validated(node: Node, schema: Schema, name: str = "") -> Any:
    """The node's value. Raises a `yaml.MarkedYAMLError` if the schema does not allow it."""
    types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    empty = node.tag.endswith(":null")
    if isinstance(node, MappingNode) and "object" in types:
        return _mapping(node, schema, name)
    if isinstance(node, SequenceNode) and "array" in types:
        return tuple(validated(item, schema["items"], name) for item in node.value)
    if empty and (blanks := [kind for kind in ("null", "object", "array") if kind in types]):
        return {"null": None, "object": {}, "array": ()}[blanks[0]]
    if isinstance(node, ScalarNode) and not empty and (value := _scalar(node.value, types)) is not None:
        _check_limits(node, value, schema, name)
        return (value,) if "array" in types else value
    found = f", not {node.value}" if isinstance(node, ScalarNode) and node.value else ""
    raise _fault(node, f"{name or 'the policy'} must be {_TYPES[types[0]]}{found}")


def _scalar(text: str, types: list[str]) -> str | float | None:
    if "string" in types:
        return text or None
    if "boolean" in types:
        return SafeConstructor.bool_values.get(text.lower())
    if "integer" in types and re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    if "number" in types and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text) if math.isfinite(float(text)) else None
    return None


def _check_limits(node: Node, value: Any, schema: Schema, name: str) -> None:
    if value != schema.get("const", value):
        raise _fault(node, f"this release reads {name} {schema['const']}, not {value}; upgrade it")
    if value not in schema.get("enum", [value]):
        choices = ", ".join(f'"{choice}"' for choice in schema["enum"])
        raise _fault(node, f'{name} must be one of {choices}, not "{value}"')
    for bound, (holds, words) in _BOUNDS.items():
        if bound in schema and not holds(value, schema[bound]):
            raise _fault(node, f"{name} must be {words} {schema[bound]}, not {node.value}")


def _mapping(node: MappingNode, schema: Schema, name: str) -> dict[str, Any]:
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, ScalarNode):
            raise _fault(key, "a key must be a plain name")
        if key.value in seen:
            raise _fault(key, f'"{key.value}" is set twice')
        seen.add(key.value)
    merged = MappingNode(node.tag, list(node.value))
    SafeConstructor().flatten_mapping(merged)
    nodes = {key.value: (key, value) for key, value in merged.value}
    values = {}
    # A later format's version explains its unknown keys, so that is looked at first.
    for word, (key, value) in sorted(nodes.items(), key=lambda item: item[0] != "version"):
        values[word] = validated(value, _schema_of_key(key, schema), f"{name}.{word}" if name else word)
    for word in schema.get("required", ()):
        if word not in values:
            raise _fault(node, f'each entry of {name} needs a "{word}"')
    return values


def _schema_of_key(key: Node, schema: Schema) -> Schema:
    """The schema of a key's value, if the mapping may have that key."""
    word = key.value
    if schema.get("propertyNames") == {"format": RULE_ID} and not find_rule(word):
        raise _fault(key, f'no rule "{word}" is built in or installed; {_suggestion(word, schema)}')
    inner: Schema = schema.get("properties", {}).get(word) or schema["additionalProperties"]
    if not inner:
        raise _fault(key, f'unknown key "{word}"; {_suggestion(word, schema)}')
    return inner


def _suggestion(word: str, schema: Schema) -> str:
    places = dict(sorted(_keys(schema), key=lambda place: -len(place[1])))  # the shallowest wins
    nearest = difflib.get_close_matches(word.lower(), places, n=1)
    if not nearest:
        return f"the keys here are {', '.join(schema['properties'])}"
    section = places[nearest[0]]
    return f'did you mean "{nearest[0]}"' + (f', under "{section}"?' if section else "?")


def _keys(schema: Schema, section: str = "") -> Iterator[tuple[str, str]]:
    """Each key at or below this level, with the section that it belongs in."""
    properties = schema.get("properties", {})
    yield from ((word, section) for word in properties)
    for word, inner in properties.items():
        yield from _keys(inner.get("items", inner), f"{section}.{word}" if section else word)


def _fault(node: Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


_SECTIONS = {"max_fdr": "policy", "k": "knn", "min_vote": "knn", "z": "outliers"}


@dataclass(frozen=True)
class Dataset:
    pattern: PathPattern
    settings: Settings
    named: bool = True  # or only supposed to be one


@dataclass(frozen=True)
class PolicyFile:
    defaults: Settings = field(default_factory=Settings)
    datasets: tuple[Dataset, ...] = ()  # most exact first; a file belongs to the first that takes it
    exclude: tuple[PathPattern, ...] = ()


def parse_policy(content: bytes, name: str) -> PolicyFile:
    """`name` is how messages call the file."""
    try:
        node = yaml.compose(content, yaml.SafeLoader)
        values = validated(node, POLICY) if node else {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; put a value that starts with * in quotes" if "alias" in str(error) else ""
        raise PolicyError(f"{name}:{line}: {error.problem}{hint}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise PolicyError(f"{name} is not YAML in UTF-8") from error
    values.pop("version", None)
    entries, exclude = values.pop("datasets", ()), values.pop("exclude", ())
    defaults = _with_paths(_merged(Settings(), values), name)
    datasets = [
        Dataset(_pattern(entry.pop("path"), name), _with_paths(_merged(defaults, entry), name))
        for entry in entries
    ]
    paths = [dataset.pattern.text for dataset in datasets]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise PolicyError(f"{name}: {twice[0]} has two entries in datasets; keep one")
    datasets.sort(key=lambda dataset: -len(dataset.pattern.stem))
    return PolicyFile(defaults, tuple(datasets), tuple(_pattern(path, name) for path in exclude))


def override(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """The settings with some changed. `values` is shaped, and checked, like the policy file."""
    try:
        return _merged(settings, validated(SafeRepresenter().represent_data(dict(values)), SETTINGS))
    except yaml.YAMLError as error:
        raise PolicyError(str(error)) from error


def as_policy(options: Mapping[str, Any], rest: Mapping[str, Any]) -> dict[str, Any]:
    """`rest`, which is shaped like the policy file, with each option put in its place there."""
    values = dict(rest)
    for name, value in options.items():
        section = _SECTIONS.get(name)
        values |= {section: {**values.get(section, {}), name: value}} if section else {name: value}
    return values


def _merged(old: Any, new: Any) -> Any:
    if is_dataclass(old) and not isinstance(old, type):
        return replace(old, **{key: _merged(getattr(old, key), value) for key, value in new.items()})
    return {**old, **new} if isinstance(old, dict) and isinstance(new, dict) else new


def _with_paths(settings: Settings, name: str) -> Settings:
    """With the paths that the settings hold made normal, like those of the data sets."""
    labels, images = (path and _pattern(path, name).text for path in (settings.labels, settings.read.images))
    return replace(settings, labels=labels, read=replace(settings.read, images=images))


def _pattern(path: str, name: str) -> PathPattern:
    text = posixpath.normpath(path.replace("\\", "/"))
    if text.split("/")[0] in ("", ".."):
        raise PolicyError(f"{name}: {path} is outside the repository; give a path from its root")
    return PathPattern(text)
