"""How large an input may be. docs/formats.md lists the same figures."""

from dataclasses import dataclass

from securelearn_guard.errors import InputError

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
