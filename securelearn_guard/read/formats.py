"""Which module reads which file. Imports nothing heavy."""

import re

CONVENTIONAL_LABELS = ("label", "labels", "target", "class", "y")

DELIMITED = "securelearn_guard.read.delimited.format"

# Each module has `read`, `rewrite` and `restore`; see `Format` in tables.py.
FORMATS = {
    ".csv": DELIMITED,
    ".tsv": DELIMITED,
    ".csv.gz": DELIMITED,
    ".tsv.gz": DELIMITED,
    ".npz": "securelearn_guard.read.npz.format",
    ".parquet": "securelearn_guard.read.parquet.format",
}

# Endings of data that no module reads. A change to such a file is said to be unchecked.
_UNREAD = re.compile(
    r"\.(csv|tsv|parquet|npz|xls[xmb]?|ods|feather|arrow|ipc|orc|avro|pq|h5|hdf5?|h5ad|nc|mat|npy|pkl|pickle|"
    r"arff|libsvm|svmlight|tfrecords?|jsonl|ndjson|sav|dta|sas7bdat|xpt|rds|rdata|rda|sqlite3?|duckdb)"
    r"(-\d+-of-\d+)?(\.(gz|bz2|xz|zst|lz4|zip|7z))?$"
)
UNREAD_ADVICE = "in a format that cannot be read; save it as CSV, Parquet or NPZ, or list it under `exclude`"


def is_data_file(path: str) -> bool:
    """Whether the name alone suggests a data set. Others, such as .txt and .data, are read when named."""
    return path.lower().endswith(tuple(FORMATS))


def is_unread_data_file(path: str) -> bool:
    """Whether the name suggests data, in a format or a compression that is not read."""
    return not is_data_file(path) and _UNREAD.search(path.lower()) is not None


def module_for(path: str) -> str:
    return next((module for ending, module in FORMATS.items() if path.lower().endswith(ending)), DELIMITED)
