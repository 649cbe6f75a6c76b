"""What the text formats share: encodings, gzip, edits of spans of bytes, and vectors saved as text."""

import codecs
import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import Cells, are_missing, are_numbers, decode
from securelearn_guard.formats.columns import (
    RawTable,
    are_stored_as_numbers,
    known_kinds,
    non_feature_columns,
)
from securelearn_guard.formats.limits import kind_of, refuse_placeholders
from securelearn_guard.formats.paths import READABLE
from securelearn_guard.formats.table import EditPlan, Reading, Table, Undo
from securelearn_guard.phrases import counted, quoted

# Among all code pages the guess would change with a few rows, and every accent would then look edited.
_GUESSES = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
_DEFLATE_RATIO = 1032  # the most that deflate can shrink anything


@dataclass(frozen=True)
class TextCodec:
    """How a file stores its text."""

    encoding: str
    gzipped: bool

    @property
    def is_unicode(self) -> bool:
        return self.encoding.startswith("utf")

    def decode(self, content: bytes) -> bytes:
        return self.to_utf8(_gunzip(content) if self.gzipped else content)

    def to_utf8(self, raw: bytes) -> bytes:
        if self.encoding == "utf-8" and _is_utf8(raw):
            return raw
        try:
            return raw.decode(self.encoding).encode()
        except UnicodeError as error:
            raise InputError(f"the text is not {self.encoding}: {error}; set read.encoding") from error

    def encode(self, text: bytes) -> bytes:
        try:
            raw = text if self.encoding == "utf-8" else text.decode().encode(self.encoding)
        except UnicodeError as error:
            raise InputError(
                f"a restored cell cannot be written in {self.encoding}; save as UTF-8"
            ) from error
        return gzip.compress(raw, compresslevel=4, mtime=0) if self.gzipped else raw


def open_text(content: bytes, encoding: str | None, format: str) -> tuple[bytes, TextCodec]:
    """The text as UTF-8, with its byte order mark if it has one."""
    gzipped = content.startswith(b"\x1f\x8b")
    raw = _gunzip(content) if gzipped else content
    refuse_placeholders(raw)
    if (kind := kind_of(raw)) not in (None, format):
        raise InputError(f"this is {kind}, not {format}; save the table as {READABLE}, with that ending")
    codec = TextCodec(_exact(encoding or _guess(raw), raw), gzipped)
    text = codec.to_utf8(raw)
    if b"\0" in text:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(f"line {line} holds a zero byte, so the file is damaged or is not text")
    return text, codec


Splice = tuple[int, int, str]  # the bytes from one offset to another give way to this text


def _spliced(text: bytes, splices: Iterable[Splice]) -> tuple[bytes, list[Splice]]:
    """The new text, and the splices that turn it back. Splices are in the order of the text."""
    parts, reverse, done, shift = [], [], 0, 0
    for start, end, replacement in splices:
        new = replacement.encode()
        parts += [text[done:start], new]
        reverse.append((start + shift, start + shift + len(new), text[start:end].decode()))
        done, shift = end, shift + len(new) - (end - start)
    return b"".join([*parts, text[done:]]), reverse


def rewrite_text(text: bytes, codec: TextCodec, splices: Iterable[Splice]) -> tuple[bytes, Undo]:
    """The file with these splices made, and what `restore_text` needs to get it back."""
    copy, reverse = _spliced(text, splices)
    return codec.encode(copy), {"encoding": codec.encoding, "gzipped": codec.gzipped, "splices": reverse}


def restore_text(copy: bytes, undo: Undo) -> bytes:
    """The input of `rewrite_text`."""
    codec = TextCodec(undo["encoding"], undo["gzipped"])
    return codec.encode(_spliced(codec.decode(copy), undo["splices"])[0])


def _guess(raw: bytes) -> str:
    if _is_utf8(raw) and b"\0" not in raw[:4]:
        return "utf-8"
    from charset_normalizer import from_bytes

    best = from_bytes(raw, cp_isolation=_GUESSES, threshold=1, preemptive_behaviour=False).best()
    if best is None:
        raise InputError("the file is not text in a known encoding; set read.encoding")
    if not best.encoding.startswith("utf"):
        _refuse_mixture(raw)
    return best.encoding


def _refuse_mixture(raw: bytes) -> None:
    """One row pasted in from another encoding must not turn every other accent into two wrong letters."""
    text = raw.decode(errors="replace")
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\N{REPLACEMENT CHARACTER}") > 0:
        line = text.count("\n", 0, text.index("\N{REPLACEMENT CHARACTER}")) + 1
        raise InputError(
            f"line {line} is not UTF-8, though the rest of the file is; mend it, or set read.encoding"
        )


def _exact(encoding: str, raw: bytes) -> str:
    """The codec that leaves a byte order mark in the text, so that it is written back as it was."""
    try:
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        "".encode(name)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"read.encoding is {encoding!r}, which is not a known encoding") from error
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if raw.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else f"{name}-le"
    return name


def as_one_string(text: bytes) -> pa.Array:
    """An Arrow array of one string, with no copy."""
    offsets = pa.py_buffer(bytes(8) + len(text).to_bytes(8, "little"))
    return pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(text))


def _is_utf8(raw: bytes) -> bool:
    try:
        as_one_string(raw).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _gunzip(content: bytes) -> bytes:
    try:
        # The size in the trailer can lie, so an archive that could pass the limit is measured first.
        if len(content) * _DEFLATE_RATIO > limits.UNPACKED_BYTES.maximum:
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
                while file.read(2**22):
                    limits.UNPACKED_BYTES.check(file.tell(), " so far")
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            return file.read()
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"this gzip archive is cut off or damaged ({error})") from error


# Vectors that are saved as text or as JSON lists, read as columns of numbers and written back

# The patterns suit both Python's `re` and Arrow's RE2.
_NUMBER = r"-?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|infinity|inf))"
_CALL = r"(?:array|tensor|np\.u?(?:float|int)[0-9]+)\("
_KEYWORD = r",\s*(?:dtype|device|grad_fn|shape)=(?:\([^)]*\)|[^,)]*)"
_ITEM = rf"(?:{_CALL}{_NUMBER}\)|{_NUMBER})"
_ITEMS = rf"[\[\s]*{_ITEM}(?:[\[\]\s,]+{_ITEM})+[\]\s,]*"
_BRACKETED = rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|{_CALL}\[{_ITEMS}\](?:{_KEYWORD})*\)"
# Fewer numbers with no brackets could be a telephone number, or an amount with its thousands set apart.
_BARE = rf"{_NUMBER}(?:[\s,]+{_NUMBER}){{7,}}"
_VECTOR = rf"\s*(?:{_BRACKETED}|{_BARE})\s*"
_ABRIDGED = rf"\s*(?:{_CALL})?\[{_ITEMS}\.\.\.,?{_ITEMS}\](?:{_KEYWORD})*\)?\s*"
_PUNCTUATION_TO_SPACES = bytes.maketrans(b"[](){},", b" " * 7)
_SAMPLE_CELLS = 100


@dataclass(frozen=True)
class Element:
    """Where in the file a column of numbers comes from."""

    column: str
    position: int
    length: int  # of the whole vector


def with_vectors(
    raw: RawTable, settings: Settings, like: Reading | None
) -> tuple[RawTable, dict[str, Element]]:
    """The table with its vectors spread over columns, which are named as those of a Parquet list are."""
    known = known_kinds(settings, like)
    as_written = {raw.label, *non_feature_columns(settings), *known}
    known_vectors = {found[1] for name in known if (found := re.fullmatch(r"(.*)\[0+\]", name))}
    cells: dict[str, Cells] = {}
    elements, notes = {}, []
    for name, column in raw.cells.items():
        matrix = None
        if name not in as_written and not are_stored_as_numbers(column):
            matrix, note = _read_vectors(raw, name, name in known_vectors)
            notes += [note] if note else []
        if matrix is None:
            cells[name] = column
            continue
        length = matrix.shape[1]
        for position, values in enumerate(matrix.T):
            part = f"{name}[{position:0{len(str(length - 1))}}]"
            if part in raw.cells:
                raise InputError(f"{quoted(part)} is both a column and part of a vector; rename the column")
            cells[part], elements[part] = values, Element(name, position, length)
    limits.COLUMNS.check(len(cells))
    kinds: dict[str, ColumnKind] = dict.fromkeys(elements, "number")
    return replace(raw, cells=cells, notes=(*raw.notes, *notes), kinds=kinds), elements


def _read_vectors(raw: RawTable, name: str, is_known: bool) -> tuple[Floats | None, str | None]:
    """A row for each cell, if nine in ten are vectors of one length; and a note on the other cells."""
    column = raw.cells[name]
    assert not isinstance(column, np.ndarray) and raw.lines is not None
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if pa.types.is_nested(column.type):
        parsed = [(to_numpy(pc.list_value_length(it)), to_numpy(it.flatten(), np.nan)) for it in chunks]
        is_filled = to_numpy(pc.list_value_length(column)) > 0
    else:
        is_filled = to_numpy(column.is_valid()) & ~are_missing(column)
        if not _may_be_vectors(raw, name, np.flatnonzero(is_filled), is_known):
            return None, None
        parsed = [_parse_vectors(chunk) for chunk in chunks if len(chunk)]
    lengths = np.concatenate([lengths for lengths, _ in parsed])
    length = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    strays = np.flatnonzero(is_filled & (lengths != length))
    if length == 0 or (not is_known and len(strays) > 0.1 * is_filled.sum()):
        return None, None
    limits.COLUMNS.check(length, f" in the vectors of {quoted(name)}")
    limits.UNPACKED_BYTES.check(8 * len(column) * length)
    matrix, start = np.full((len(column), length), np.nan), 0
    for sizes, numbers in parsed:
        fits = sizes == length
        matrix[start : start + len(sizes)][fits] = numbers[np.repeat(fits, sizes)].reshape(-1, length)
        start += len(sizes)
    if len(strays) == 0:
        return matrix, None
    return matrix, (
        f"{quoted(name)} holds vectors of {length:,} numbers, but for {counted(len(strays), 'cell')}, "
        f"read as missing (first on line {raw.lines[strays[0]]})"
    )


def _may_be_vectors(raw: RawTable, name: str, filled: Ints, is_known: bool) -> bool:
    """Judges a column of strings by a sample of its `filled` cells."""
    if len(filled) == 0:
        return False
    assert raw.lines is not None
    rows = filled[:: len(filled) // _SAMPLE_CELLS + 1]
    sample = pc.take(raw.cells[name], from_numpy(rows))
    if not is_known and not matches(sample, r"\s*(?:array|tensor)?[-\[({0-9.](?s:.*)[\s,](?s:.*)").any():
        return False
    if (abridged := matches(sample, _ABRIDGED)).mean() > 0.5:
        raise InputError(
            f'the vectors in {quoted(name)} were saved with "..." for most of their numbers, as on line '
            f"{raw.lines[rows[abridged.argmax()]]}; save them as lists or in Parquet, or ignore the column"
        )
    return is_known or bool(_are_vectors(sample).mean() >= 0.5)


def _are_vectors(cells: pa.Array | pa.ChunkedArray) -> Mask:
    """(1,200) is a negative amount."""
    return matches(cells, _VECTOR) & ~are_numbers(cells, ".") & ~are_numbers(cells, ",")


def _parse_vectors(cells: pa.Array) -> tuple[Ints, Floats]:
    """How many numbers each cell holds, which is 0 if it is no vector, and all the numbers end to end."""
    lengths, found = np.zeros(len(cells), np.int64), _are_vectors(cells)
    if not found.any():
        return lengths, np.empty(0)
    vectors = cells.filter(from_numpy(found))
    if pc.any(pc.match_substring(vectors, "(")).as_py():
        vectors = pc.replace_substring_regex(vectors, f"{_CALL}|{_KEYWORD}", " ")
    _, offsets, text = vectors.buffers()
    spaced = pa.py_buffer(text.to_pybytes().translate(_PUNCTUATION_TO_SPACES))
    vectors = pa.StringArray.from_buffers(len(vectors), offsets, spaced, offset=vectors.offset)
    numbers = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(vectors))
    lengths[found] = to_numpy(pc.list_value_length(numbers))
    return lengths, to_numpy(numbers.flatten().cast(pa.float64()))


def vector_edits(
    table: Table, plan: EditPlan, elements: Mapping[str, Element]
) -> Iterator[tuple[str, int, int, dict[int, str], bool]]:
    """Each vector that changes: its column, row in the copy, length, new numbers, and if it was missing."""
    names = table.features.number_names
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        if name in elements:
            columns[elements[name].column].append(column)
    for name, own in columns.items():
        places = np.array([elements[names[column]].position for column in own])
        for edit in np.flatnonzero(plan.moved[:, own].any(axis=1)).tolist():
            row, moved = int(plan.number_rows[edit]), plan.moved[edit, own]
            new = zip(places[moved].tolist(), decode(plan.numbers[edit, own][moved], "."), strict=True)
            was_missing = bool(np.isnan(table.features.numbers[plan.sources[row], own]).all())
            yield name, row, elements[names[own[0]]].length, dict(new), was_missing


def edited_vector(old: str | None, length: int, spellings: Mapping[int, str], missing: str = "nan") -> str:
    """The cell with new numbers at some positions, and all else as it was. `old` is None if it held none."""
    if len(spellings) == length and not any(spellings.values()):
        return ""
    pieces = re.split(rf"(?<![\w.])({_NUMBER}|null)", old or f"[{', '.join([missing] * length)}]")
    for position, spelling in spellings.items():
        pieces[2 * position + 1] = spelling or missing
    return "".join(pieces)
