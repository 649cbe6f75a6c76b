"""Tell numbers, categories, text, dates and IDs apart. Nothing here depends on the order of the rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import matches, to_numpy
from securelearn_guard.config.settings import ColumnKind
from securelearn_guard.model.arrays import Array, Floats, Ints

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.]?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:[12]\d)?\d\d"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|[a-z]{3,4}))?(?: ?[-+]\d\d:?\d?\d?)?"
_CALENDAR = "|".join(
    (
        rf"[12]\d\d\d(?:[-/. ]|年)(?:[01]?\d|{_MONTH})(?:[-/. ]|月)[0-3]?\d日?",
        rf"[0-3]?\d[-/.] ?[0-3]?\d[-/.] ?{_YEAR}",
        rf"{_DAY}[-/. ]*\pL{{3,9}}[-/., ]+{_YEAR}|{_DAY}{_MONTH}{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}(?:[-/, ]+(?:{_TIME} )?{_YEAR})?|{_DAY}[- ]{_MONTH}|{_MONTH}[-/ ]{_YEAR}",
        r"(?:19|20)\d\d(?:[-/][01]\d|[- ]?q[1-4]|-?w[0-5]\d)|(?:[01]?\d/|q[1-4][- ])(?:19|20)\d\d",
        r"[12]\d{7}t\d{4,6}z?",
    )
)
_DATE = rf"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{_CALENDAR})(?:(?:t|,? +| at ){_TIME})?"

_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "rowid", "userid", "rownames", "idx"}
_SERIAL_WORDS = {"no", "nr", "num", "number", "index", "key", "row", "serial", "#"}
_TIME_WORDS = {"date", "datetime", "time", "timestamp", "ts", "epoch", "created", "updated", "at", "day"}
TEXT_WORDS = {
    *("text", "sentence", "utterance", "phrase", "query", "question", "prompt", "message", "comment"),
    *("review", "tweet", "content", "word", "command", "payload", "sequence", "smiles"),
}


def is_named_id(name: str) -> bool:
    words = _words_in(name)
    return bool(_ID_WORDS & {words[0], words[-1]}) or name.startswith("Unnamed: ")


def are_mostly_numbers(numbers: Floats, counts: Ints) -> bool:
    """`numbers` has each distinct cell's value, or NaN for a word, and `counts` has how many rows hold it."""
    words = np.isnan(numbers)
    are_placeholders = words.sum() <= min(5, (~words).sum() / 8)
    return bool(counts[words].sum() <= 0.1 * counts.sum() or are_placeholders)


def kind_of_numbers(name: str, numbers: Array) -> ColumnKind:
    is_named_time = bool(_TIME_WORDS & set(_words_in(name)))
    # One fraction settles it, and most columns that have any show one early.
    if not is_named_time and (np.modf(numbers[:100])[0] > 0).any():
        return "number"
    known = numbers[np.isfinite(numbers)]
    if len(known) == 0:
        return "number"
    low, high = float(known.min()), float(known.max())
    if is_named_time and _are_timestamps(name, low, high):
        return "date"
    if (known != np.rint(known)).any():
        return "number"
    if _are_compact_dates(known, low, high):
        return "date"
    is_named = is_named_id(name) or _words_in(name)[-1] in _SERIAL_WORDS
    if not is_named and high - low < len(known) / 2:
        return "number"
    distinct = 1 + int(np.count_nonzero(np.diff(np.sort(known))))
    if _is_counter(len(known), distinct, low, high) or _has_id_name(name, distinct, len(numbers)):
        return "id"
    # A store's number says which store, and not how much of anything.
    return "category" if _ID_WORDS & set(_words_in(name)[-1:]) else "number"


def kind_of_words(name: str, values: pa.Array, counts: Ints, rows: int) -> ColumnKind:
    """`values` are the distinct strings, and `counts` has how many rows hold each."""
    if _are_dates(values, counts):
        return "date"
    distinct = len(values)
    if _has_id_name(name, distinct, rows):
        return "text" if _words_a_cell(values) >= 4 and matches(values, r"(?s).* .*").mean() > 0.5 else "id"
    are_mostly_distinct = distinct >= max(5, 0.9 * rows) or distinct >= max(100, 0.5 * rows)
    if distinct <= 20 and not are_mostly_distinct:
        return "category"
    words = _words_a_cell(values)
    is_named_text = _words_in(name)[-1].removesuffix("s") in TEXT_WORDS or name.lower() in TEXT_WORDS
    if is_named_text or words >= 4 or (words >= 1.5 and (are_mostly_distinct or distinct > rows / 2)):
        return "text"
    return "id" if are_mostly_distinct else "category"


def _words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|#", name)] or [""]


def _has_id_name(name: str, distinct: int, rows: int) -> bool:
    if is_named_id(name):
        return distinct > rows / 3
    return _words_in(name)[-1] in _SERIAL_WORDS and distinct >= min(0.9 * rows, max(100, rows / 3))


def _is_counter(size: int, distinct: int, low: float, high: float) -> bool:
    """Whether whole numbers repeat far less than any measurement over the same range would.

    That holds for row numbers in any order, also once some rows have been dropped or copied.
    """
    span = high - low + 1
    if size == distinct == span and size >= (5 if low in (0, 1) else 12):
        return True
    expected = size + span * np.expm1(-size / span)  # the repeats among uniform draws, which have the fewest
    repeats = size - distinct
    return bool(repeats <= expected / 2 and expected - repeats >= 3.5 * np.sqrt(max(expected, 1)))


def _are_timestamps(name: str, low: float, high: float) -> bool:
    is_spreadsheet_day = bool({"date", "day"} & {*_words_in(name)}) and low >= 20_000 and high <= 60_000
    return is_spreadsheet_day or any(3e8 * unit <= low and high <= 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))


def _are_compact_dates(numbers: Array, low: float, high: float) -> bool:
    """Such as 20240131, perhaps followed by the time."""
    for unit in (1, 10**4, 10**6):
        if low >= 1900_01_01 * unit and high < 2101_01_01 * unit:
            month, day = divmod(numbers.astype(np.int64) // unit % 10_000, 100)
            return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
    return False


def _are_dates(values: pa.Array, counts: Ints) -> bool:
    # The full pattern is slow to compile, and most columns of words have no digits.
    enough = 0.9 * counts.sum()
    return all(counts[matches(values, pattern)].sum() >= enough for pattern in (r".*\d.*", _DATE))


def _words_a_cell(values: pa.Array) -> float:
    spaces = to_numpy(pc.count_substring(values, " ")).mean()
    # Scripts written without spaces take three bytes a character, and about two characters a word.
    extra_bytes = to_numpy(pc.binary_length(values)).mean() - to_numpy(pc.utf8_length(values)).mean()
    return float(1 + spaces + extra_bytes / 4)
