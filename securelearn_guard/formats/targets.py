"""Read a label that is a number or a set of tags, however the file holds it, and write one the same way.

Each such label has one spelling in a `Table`: the shortest for a number, and that of `tags.py` for a set.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy
from securelearn_guard.config.settings import Task
from securelearn_guard.errors import InputError, NoLabelError, OtherTaskError
from securelearn_guard.formats.cells import (
    Cells,
    parse_measurements,
    to_dict_column,
    with_units,
    without_missing,
)
from securelearn_guard.formats.table import DictColumn, LabelStyle
from securelearn_guard.formats.tags import NO_TAGS, join_tags, normalize_tag, split_tags
from securelearn_guard.phrases import counted, listed, not_found, quoted

MAX_NUMBER = 1e100  # so that no sum of squares overflows
FLAGS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("", "x"))
_ITEM = re.compile(r"""(?:np\.\w+\()?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s,'"()]+))\)?""")


def label_columns(wanted: str | None, names: Sequence[str]) -> list[str]:
    """The columns that `a,b,c` or `tag_*` names. Empty if it is the name of one column."""
    if wanted is None or wanted.strip() in names or not re.search("[,*]", wanted):
        return []
    found: list[str] = []
    for part in map(str.strip, wanted.split(",")):
        if not (some := [part] if part in names else [name for name in names if fnmatchcase(name, part)]):
            raise NoLabelError(not_found("column", part, names), found=names)
        found += some
    return list(dict.fromkeys(found))


def read_targets(
    cells: Mapping[str, Cells], task: Task, mark: str = ".", lines: Ints | None = None
) -> tuple[DictColumn, LabelStyle | None]:
    """The labels in these columns, and how to write another. `mark` is the file's usual decimal mark."""
    if len(cells) > 1:
        if task != "multilabel":
            raise OtherTaskError(
                f"the label is several columns ({listed(list(cells), 3)}); add --task multilabel",
                "multilabel",
            )
        return _tags_in_columns({name: _strings(column) for name, column in cells.items()})
    ((name, column),) = cells.items()
    if task == "classification":
        return to_dict_column(column), None
    return _numbers(name, column, mark, lines) if task == "regression" else _tags_in_cells(name, column)


def spell_numbers(numbers: Floats) -> pa.Array:
    """The one spelling of each."""
    return from_numpy(numbers + 0.0).cast(pa.string())


def _strings(cells: Cells) -> DictColumn:
    return to_dict_column(from_numpy(cells, np.isnan(cells)) if isinstance(cells, np.ndarray) else cells)


def _recoded(codes: Ints, spellings: pa.Array) -> DictColumn:
    """`codes` are positions in `spellings`, which may repeat."""
    encoded = pc.dictionary_encode(spellings)
    return DictColumn(np.append(to_numpy(encoded.indices), np.int32(-1))[codes], encoded.dictionary)


# Numbers


@dataclass(frozen=True)
class NumberStyle:
    column: str
    mark: str
    decimals: int  # that every cell has at least, as in 12.0 or 3.50
    example: str  # a cell, for its currency or unit

    def canonical(self, label: str) -> str:
        value = parse_measurements(from_strings([label.strip()]), self.mark if "," in label else ".")
        if not abs(value[0]) < MAX_NUMBER:
            raise InputError(f"{quoted(label)} is not a number")
        return str(spell_numbers(value)[0].as_py())

    def cells(self, label: str) -> dict[str, str | None]:
        whole, _, fraction = np.format_float_positional(float(self.canonical(label)), trim="-").partition(".")
        spelling = self.mark.join(filter(None, (whole, fraction.ljust(self.decimals, "0"))))
        return {self.column: with_units(spelling, self.example)}


def _numbers(name: str, cells: Cells, mark: str, lines: Ints | None) -> tuple[DictColumn, NumberStyle]:
    strings = without_missing(_strings(cells))
    values = parse_measurements(strings.values, mark)
    is_bad = ~(np.abs(values) < MAX_NUMBER)
    if len(rows := np.flatnonzero(np.append(is_bad, False)[strings.codes])):
        first = f"row {rows[0]}" if lines is None else f"line {lines[rows[0]]}"
        raise NoLabelError(
            f"for regression the label {quoted(name)} must be a finite number or empty, "
            f"and it is not in {counted(len(rows), 'row')} (first on {first})"
        )
    examples = strings.values[:1000].to_pylist()
    if any(re.search(r"\d,\d\d?\b", it) for it in examples):
        mark = ","
    fractions = [re.search(rf"[{mark}](\d*)(?![\d{mark}eE])", it) for it in examples]
    decimals = min((len(found[1]) if found else 0 for found in fractions), default=0)
    style = NumberStyle(name, mark, decimals, examples[0] if examples else "")
    return _recoded(strings.codes, spell_numbers(values)), style


# Sets of tags


@dataclass(frozen=True)
class TagStyle:
    """
    joined   cat|dog, by `separator`
    list     ["cat", "dog"], inside `wrapper`
    vector   [0, 1, 1], in which a tag is a position
    flags    a column for each tag, with one of `words`
    slots    columns that each hold one tag or none
    """

    kind: Literal["joined", "list", "vector", "flags", "slots"]
    columns: tuple[str, ...]
    separator: str = "|"
    wrapper: str = "%s"
    quote: str = '"'  # none if the tags are numbers
    words: tuple[tuple[str, str], ...] = ()  # for no and yes: of each column, or of each position

    def canonical(self, label: str) -> str:
        """From a set as a person types it: joined by |, or as the file has it."""
        label = label.strip()
        if (items := _items(label)) is not None:
            return join_tags(items)
        is_joined = self.kind == "joined" and "|" not in label
        tags = _split(label, self.separator) if is_joined else split_tags(label)
        return join_tags(tags)

    def cells(self, label: str) -> dict[str, str | None]:
        tags = split_tags(self.canonical(label))
        if self.kind == "joined":
            return {self.columns[0]: self.separator.join(tags)}
        if self.kind == "slots":
            if len(tags) > len(self.columns):
                raise InputError(f"{quoted(label)} has more tags than the file has columns for")
            return dict(zip(self.columns, [*tags, *[None] * len(self.columns)], strict=False))
        if self.kind == "list":
            return {self.columns[0]: self.wrapper % f"[{self.separator.join(map(self._quoted, tags))}]"}
        names = self.columns if self.kind == "flags" else list(map(str, range(len(self.words))))
        held, keys = set(map(normalize_tag, tags)), list(map(normalize_tag, names))
        if unknown := held - set(keys):
            raise InputError(f"the file has no place for the tag {listed(sorted(unknown), 3)}")
        flags = [words[key in held] for key, words in zip(keys, self.words, strict=True)]
        if self.kind == "flags":
            return dict(zip(self.columns, flags, strict=True))
        return {self.columns[0]: f"[{self.separator.join(flags)}]"}

    def _quoted(self, tag: str) -> str:
        if not self.quote and re.fullmatch(r"-?\d+", tag):
            return tag
        return repr(tag) if self.quote == "'" else json.dumps(tag, ensure_ascii=False)


def _items(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python, NumPy or Label Studio writes one. None if it is no list."""
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    try:
        value = json.loads(cell, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        inner = re.sub(r"(?s)^\{\s*'choices'\s*:\s*(.*?)\s*\}$", r"\1", cell)[1:-1]
        if "," in inner and not re.search("['\"]", inner):
            return inner.split(",")
        return [re.sub(r"\\(['\"\\])", r"\1", "".join(groups)) for groups in _ITEM.findall(inner)]
    value = value.get("choices", value or []) if isinstance(value, dict) else value
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        raise NoLabelError(
            'a label holds objects or nested lists, and not a list of tags or {"choices": [...]}'
        )
    return [str(item) for item in value if item is not None]


def _split(cell: str, separator: str) -> list[str]:
    return re.split({",": "[,;|]", " ": r"[\s;|]"}.get(separator.strip() or " ", "[;|]"), cell)


def _separator(cells: Sequence[str]) -> str:
    """A comma or a space may be part of a name, so each parts tags only if nothing plainer does."""
    for mark in "|;,":
        if holders := [cell for cell in cells if mark in cell]:
            return f"{mark} " if all(f"{mark} " in cell for cell in holders) else mark
    # Words that are tags come without their neighbours too, which "hate" and "speech" do not.
    sets = [cell.split() for cell in cells]
    uses = Counter(word for words in sets for word in words)
    pairs = Counter(pair for words in sets for pair in pairwise(words))
    free = sum(min(uses[first], uses[second]) > count for (first, second), count in pairs.items())
    return " " if 2 * free > len(pairs) else "|"


def _tags_in_cells(name: str, cells: Cells) -> tuple[DictColumn, TagStyle]:
    """An empty cell is the empty set, and only a null is no label."""
    strings = _strings(cells)
    texts = strings.values.to_pylist()
    lists = list(map(_items, texts))
    style = _cell_style(name, texts, lists)
    if style.kind == "vector":
        sets = [[str(at) for at, item in enumerate(items or ()) if _flag(item)] for items in lists]
    else:
        separator = style.separator if style.kind == "joined" else "|"
        sets = [_split(text, separator) if it is None else it for text, it in zip(texts, lists, strict=True)]
    is_null = np.isnan(cells) if isinstance(cells, np.ndarray) else to_numpy(cells.is_null())
    codes = np.where((strings.codes < 0) & ~is_null, len(sets), strings.codes)
    return _recoded(codes, from_strings([*map(join_tags, sets), NO_TAGS])), style


def _cell_style(name: str, texts: list[str], lists: list[list[str] | None]) -> TagStyle:
    filled = [(text, items) for text, items in zip(texts, lists, strict=True) if items]
    is_wrapped = any("choices" in text[:20] and text[0] == "{" for text, _ in filled)
    if 2 * len(filled) < len(texts) - 1 and not is_wrapped:
        return TagStyle(
            "joined", (name,), _separator([t for t, it in zip(texts, lists, strict=True) if it is None])
        )
    if not filled:
        return TagStyle(
            "list" if any(it is not None for it in lists) else "joined", (name,), "," if texts else "|"
        )
    text, items = max(filled[:1000], key=lambda each: len(each[1]))
    separator = ", " if ", " in text or len(items) < 2 else "," if "," in text else " "
    flags = [[_flag(item) for item in each] for _, each in filled]
    # A list of tag numbers has no repeats, and its length varies.
    if all(len(each) == len(items) > 1 and None not in each for each in flags):
        words = ("false", "true") if items[0].lower() in ("false", "true") else ("0", "1")
        return TagStyle("vector", (name,), separator, words=(words,) * len(items))
    quote = next((mark for mark in text.partition("[")[2] if mark in "'\""), "")
    return TagStyle("list", (name,), separator, '{"choices": %s}' if is_wrapped else "%s", quote)


def _flag(cell: str) -> bool | None:
    """None if it says neither yes nor no."""
    word = normalize_tag(cell).removesuffix(".")
    return next((word == yes for no, yes in FLAGS if word in (no, yes)), None)


def _tags_in_columns(columns: Mapping[str, DictColumn]) -> tuple[DictColumn, TagStyle]:
    columns = {name: without_missing(strings) for name, strings in columns.items()}
    texts = [strings.values.to_pylist() for strings in columns.values()]
    flags = [[_flag(text) for text in each] for each in texts]
    codes = np.column_stack([strings.codes for strings in columns.values()])
    if odd := [name for name, each in zip(columns, flags, strict=True) if None in each]:
        if (
            any(each and None not in each for each in flags)
            or matches(columns[odd[0]].values, r"-?\d*\.\d+").any()
        ):
            raise NoLabelError(f"the label's column {quoted(odd[0])} holds more than 0 and 1, or yes and no")
        distinct, places = np.unique(codes, axis=0, return_inverse=True)
        sets = (
            [each[code] for each, code in zip(texts, row, strict=True) if code >= 0]
            for row in distinct.tolist()
        )
        return _recoded(places.ravel(), from_strings(map(join_tags, sets))), TagStyle("slots", tuple(columns))
    held = np.column_stack(
        [np.array([*each, False])[column] for each, column in zip(flags, codes.T, strict=True)]
    )
    words = tuple(_flag_words(*each) for each in zip(texts, flags, strict=True))
    labels = tags_of_matrix(held, list(columns))
    if any(no for no, _ in words):  # where a file says "no" in so many words, a blank row has no label yet
        labels = replace(labels, codes=np.where((codes < 0).all(1), -1, labels.codes))
    return labels, TagStyle("flags", tuple(columns), words=words)


def _flag_words(texts: list[str], flags: list[bool | None]) -> tuple[str, str]:
    """A column's own words for no and yes."""
    own = dict(zip(flags, texts, strict=True))
    no, yes = next((pair for pair in FLAGS if texts and normalize_tag(texts[0]) in pair), FLAGS[0])
    return own.get(False, no), own.get(True, yes)


def tags_of_matrix(held: Mask, names: Sequence[str]) -> DictColumn:
    """The label of each row of rows x tags."""
    packed = np.ascontiguousarray(np.packbits(held, 1))
    _, firsts, places = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    sets = (join_tags(names[at] for at in np.flatnonzero(held[row]).tolist()) for row in firsts)
    return _recoded(places, from_strings(sets))


def array_targets(name: str, labels: Array, task: Task) -> tuple[DictColumn, LabelStyle | None]:
    """As `read_targets`, for an array, which may be rows x tags."""
    if labels.size == len(labels):
        flat = labels.reshape(-1).astype(labels.dtype.newbyteorder("="))
        is_number = flat.dtype.kind in "iu" or flat.dtype in (np.float32, np.float64)
        cells = from_numpy(flat, flat != flat) if is_number else from_strings(flat.astype(str).tolist())
        return read_targets({name: cells}, task)
    if task == "regression":
        raise InputError(
            f"the label {quoted(name)} has shape {labels.shape}; regression checks one number a row"
        )
    if labels.ndim != 2 or labels.dtype.kind not in "biuf" or not ((labels == 0) | (labels == 1)).all():
        raise InputError(f"the label {quoted(name)} must be a matrix of 0 and 1, with a column for each tag")
    style = TagStyle("vector", (name,), ",", words=(FLAGS[0],) * labels.shape[1])
    return tags_of_matrix(labels != 0, list(map(str, range(labels.shape[1])))), style


def lists_as_json(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow's lists, or structs such as Label Studio's, as the text that `read_targets` takes."""
    values = joined(cells).to_pylist()
    texts = from_strings(json.dumps(value, ensure_ascii=False, default=str) for value in values)
    return pc.if_else(joined(cells).is_null(), pa.nulls(len(values), pa.string()), texts)
