"""What the text formats share: from a file's bytes to UTF-8 text and back, and edits that can be undone."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.paths import READABLE
from securelearn_guard.formats.signatures import kind_of, refuse_placeholders
from securelearn_guard.formats.table import Undo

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
