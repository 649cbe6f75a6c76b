"""What a shard's path says about its rows: their split, and their partition. Imports nothing heavy."""

import posixpath
import re
from collections.abc import Collection
from urllib.parse import unquote

from securelearn_guard.config.patterns import Pattern
from securelearn_guard.model.job import Partitions

HELD_OUT = r"test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|hold_?out"
TRAINING = r"train(?:ing)?"

_NULL = "__HIVE_DEFAULT_PARTITION__"


def held_out_shards(paths: Collection[str]) -> set[str]:
    """Those of one data set's files that are named as a test or validation split.

    test-00000-of-00002.parquet always is. test.csv, val_2.npz and test/0.parquet are beside other shards.
    """
    numbered = {path for path in paths if re.search(rf"(?i)(^|/)({HELD_OUT})-\d+-of-\d+[^/]*$", path)}
    shared = posixpath.commonprefix(list(paths)).rfind("/") + 1
    named = {path for path in paths if re.search(rf"(?i)(^|/)({HELD_OUT})(/|[-_.][^/]*$)", path[shared:])}
    return numbered | (named if len(named) < len(paths) else set())


def partitions(path: str, dataset: Pattern) -> Partitions:
    """The columns of a Parquet file's `name=value` folders, as Hive, Spark, pandas and DuckDB write them.

    The folders that lead to the data set itself, such as runs/lr=0.1/, give none.
    """
    if not path.lower().endswith(".parquet"):
        return ()
    outer = _columns(dataset.stem.split("/"))
    return tuple(item for item in _columns(path.split("/")[:-1]).items() if item[0] not in outer)


def _columns(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(name).strip(): None if value == _NULL else unquote(value)
        for name, sign, value in pairs
        if sign and name.strip()
    }
