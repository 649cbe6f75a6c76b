"""Input that is refused: past a limit on size, or not what its name promises."""

import re
from dataclasses import dataclass

from securelearn_guard.errors import InputError

# How large an input may be. docs/formats.md lists the same figures.

GIB = 2**30


@dataclass(frozen=True)
class Limit:
    """The largest amount of something that is read, and what to do about more."""

    what: str
    maximum: int
    advice: str

    def check(self, amount: int, where: str = "") -> None:
        if amount > self.maximum:
            raise InputError(
                f"{self.what}{where} is {amount:,}, past the limit of {self.maximum:,}; {self.advice}"
            )


FILE_BYTES = Limit("the file's size in bytes", 2 * GIB, "split it into shards")
UNPACKED_BYTES = Limit("the unpacked size in bytes", 2 * GIB, "split it into shards")
COLUMNS = Limit("the number of columns", 20_000, "store wide data as an array in an NPZ file")
ARRAY_WIDTH = Limit("the number of values in a row", 1_000_000, "check smaller images or their embeddings")
CLASSES = Limit("the number of classes", 5_000, "is this the right label?")
ROW_BYTES = Limit("the length in bytes of the row", 10_000_000, "shorten its longest cell")
NESTING = Limit("the depth of nesting", 64, "flatten the records")
CELL_BYTES = Limit("the length in bytes of a cell", 1_000_000, "shorten it, or ignore its column")
IMAGES = Limit("the number of images", 500_000, "check their embeddings, or make them several data sets")
IMAGE_BYTES = Limit("the size in bytes", 50_000_000, "scale the image down")
IMAGE_PIXELS = Limit("the number of pixels", 80_000_000, "scale the image down")


# What a file is, by its first bytes

_PLACEHOLDERS = {
    rb"(\xef\xbb\xbf)?\s*\Z": "the file is empty",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the data; run `git lfs pull`",
    rb"\S*/annex/objects/": "this is a git-annex pointer, not the data; run `git annex get`",
}
_KINDS = {
    rb"PK\x03\x04.*?(\[Content_Types\]\.xml|xl/|opendocument)": "a spreadsheet or other office document",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet or other office document",
    rb"PK(\x03\x04|\x05\x06)": "a zip or NPZ archive",
    rb"\x1f\x8b": "a gzip archive",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "a bzip2, xz, Zstandard or 7z archive",
    rb"PAR1[\x00-\x1f]": "a Parquet file",
    rb"ARROW1\x00": "an Arrow or Feather file",
    rb"\x93NUMPY": "a single NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format 3": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"(?i:\s*<(!doctype|html|\?xml))": "a web page or XML",
    rb'\s*(\[\s*)?\{\s*"': "JSON",
}


def refuse_placeholders(content: bytes) -> None:
    """Raise if the file is empty, or a pointer to content that is kept elsewhere."""
    for pattern, message in _PLACEHOLDERS.items():
        if re.match(pattern, content):
            raise InputError(message)


def kind_of(content: bytes) -> str | None:
    """Such as "a Parquet file". None for plain text and for bytes that are not known."""
    head = content[:4096]
    return next((kind for pattern, kind in _KINDS.items() if re.match(pattern, head, re.DOTALL)), None)
