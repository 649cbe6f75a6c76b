"""What a path says about its file: its format, its split and its partition. Imports nothing heavy."""

import posixpath
import re
from collections.abc import Collection
from urllib.parse import unquote

from securelearn_guard.config.policy_file import PathPattern

Partitions = tuple[tuple[str, str | None], ...]  # the column and value of each `name=value` folder

CONVENTIONAL_LABELS = ("label", "labels", "target", "class", "y")

DELIMITED = "securelearn_guard.formats.delimited.format"
JSON = "securelearn_guard.formats.json.format"

# Each module has `read`, `rewrite` and `restore`; see `Format` in io.py.
FORMATS = {
    ".csv": DELIMITED,
    ".tsv": DELIMITED,
    ".csv.gz": DELIMITED,
    ".tsv.gz": DELIMITED,
    **{f".{name}{gz}": JSON for name in ("jsonl", "ndjson", "json") for gz in ("", ".gz")},
    ".npz": "securelearn_guard.formats.npz",
    ".parquet": "securelearn_guard.formats.parquet",
}

# An NPY file is half of a data set, or none of one, so it is read only when it is named.
NPY = "securelearn_guard.formats.npy"

# With some that are not decoded, such as HEIC: a class's photo is an error, and is never passed over.
IMAGE_ENDING = r"\.(?:jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgnp]m|avif|hei[cf]|jxl|jp2|dcm)"
_IMAGE = re.compile(rf"(?i){IMAGE_ENDING}\Z")
_HIDDEN = re.compile(r"(?:^|/)(?:\.(?!\.?/)|__MACOSX/)")

# Endings of data that no module reads. A change to such a file is said to be unchecked.
_UNREAD = re.compile(
    r"\.(csv|tsv|parquet|npz|xls[xmb]?|ods|feather|arrow|ipc|orc|avro|pq|h5|hdf5?|h5ad|nc|mat|npy|pkl|pickle|"
    r"arff|libsvm|svmlight|tfrecords?|jsonl|ndjson|sav|dta|sas7bdat|xpt|rds|rdata|rda|sqlite3?|duckdb)"
    r"(-\d+-of-\d+)?(\.(gz|bz2|xz|zst|lz4|zip|7z))?$"
)
READABLE = "CSV, JSON Lines, Parquet or NPZ"


def unread_advice(path: str) -> str:
    """Why a data file that nobody named is not read, and what to do."""
    if module_for(path) == NPY:
        return "one array with no labels; list it under `datasets` with its `labels`, or under `exclude`"
    return f"in a format that cannot be read; save it as {READABLE}, or list it under `exclude`"


def is_data_file(path: str) -> bool:
    """Whether the name alone suggests a data set. Others, such as .txt and .data, are read when named."""
    return path.lower().endswith(tuple(FORMATS)) and not is_json(path)


def is_image(path: str) -> bool:
    """Whether the name is that of an image."""
    return _IMAGE.search(path) is not None


def is_hidden(path: str) -> bool:
    """Whether the file, or a folder above it, is one that a system or an editor left, such as ._1.jpg."""
    return _HIDDEN.search(path) is not None


def is_packed(path: str) -> bool:
    """Whether the file's text is compressed, so that a search of its bytes would miss it."""
    return path.lower().endswith((".gz", ".parquet"))


def is_json(path: str) -> bool:
    """Whether the name is that of JSON. Only the content tells whether such a file is data."""
    return module_for(path) == JSON


def is_json_lines(path: str) -> bool:
    """Whether the name promises a record on each line."""
    return is_json(path) and not path.lower().endswith((".json", ".json.gz"))


def is_unread_data_file(path: str) -> bool:
    """Whether the name suggests data, in a format or a compression that is not read."""
    return not path.lower().endswith(tuple(FORMATS)) and _UNREAD.search(path.lower()) is not None


def module_for(path: str) -> str:
    """The name of the module that reads this file. An unknown ending is delimited text."""
    if path.lower().endswith(".npy"):
        return NPY
    return next((module for ending, module in FORMATS.items() if path.lower().endswith(ending)), DELIMITED)


HELD_OUT = r"test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|hold_?out"
TRAINING = r"train(?:ing)?"

_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_split(folder: str) -> bool:
    """Whether a folder's name is that of a training, test or validation split."""
    return re.fullmatch(f"(?i){TRAINING}|{HELD_OUT}", folder) is not None


def held_out_shards(paths: Collection[str]) -> set[str]:
    """Those of one data set's files that are named as a test or validation split.

    test-00000-of-00002.parquet always is. test.csv, val_2.npz and test/0.parquet are beside other shards.
    """
    numbered = {path for path in paths if re.search(rf"(?i)(^|/)({HELD_OUT})-\d+-of-\d+[^/]*$", path)}
    shared = posixpath.commonprefix(list(paths)).rfind("/") + 1
    named = {path for path in paths if re.search(rf"(?i)(^|/)({HELD_OUT})(/|[-_.][^/]*$)", path[shared:])}
    return numbered | (named if len(named) < len(paths) else set())


def partitions(path: str, dataset: PathPattern) -> Partitions:
    """The columns of a Parquet file's `name=value` folders, as Hive, Spark, pandas and DuckDB write them.

    The folders that lead to the data set itself, such as runs/lr=0.1/, give none.
    """
    if not path.lower().endswith(".parquet"):
        return ()
    outer = _columns(dataset.stem.split("/"))
    return tuple(item for item in _columns(path.split("/")[:-1]).items() if item[0] not in outer)


def partition_glob(path: str) -> str | None:
    """The glob for a partitioned Parquet file and its siblings, such as data/label=*/*.parquet."""
    if not partitions(path, PathPattern(".")):
        return None
    return re.sub(r"=[^/]*", "=*", path.rpartition("/")[0]) + "/*" + path[path.rindex(".") :]


def _columns(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(name).strip(): None if value == _NULL else unquote(value)
        for name, sign, value in pairs
        if sign and name.strip()
    }
