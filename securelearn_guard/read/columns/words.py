"""Columns of strings, each distinct string held once."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy
from securelearn_guard.model.arrays import Ints, Mask, count_codes
from securelearn_guard.model.table import Words

# How R, pandas, SQL and spreadsheets write a missing value. A label or a key may be spelt so.
GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N")
_GAPS, _EMPTY = from_strings(GAPS), from_strings([""])


def to_words(cells: pa.Array | pa.ChunkedArray) -> Words:
    """Cells of any type, as strings without their padding. Only an empty cell is a gap."""
    if not (pa.types.is_dictionary(cells.type) or pa.types.is_integer(cells.type)):
        cells = cells.cast(pa.string())
    encoded = joined(cells if pa.types.is_dictionary(cells.type) else pc.dictionary_encode(cells))
    words = Words(to_numpy(encoded.indices.cast(pa.int32()), -1), encoded.dictionary.cast(pa.string()))
    return _without(_respelt(words, pc.utf8_trim_whitespace(words.values)), _EMPTY)


def are_gaps(cells: pa.Array | pa.ChunkedArray) -> Mask:
    return to_numpy(pc.is_in(pc.ascii_trim_whitespace(cells), _GAPS))


def without_gaps(words: Words) -> Words:
    return _without(words, _GAPS)


def plainly_spelt(words: Words) -> Words:
    """1 for 1.0, True for TRUE, composed accents: each program saves these its own way, which is no edit."""
    spellings = words.values
    if not to_numpy(pc.string_is_ascii(spellings)).all() and matches(spellings, r"(?s).*\pM.*").any():
        # Not Arrow's utf8_normalize, whose older releases never compose.
        spellings = from_strings(unicodedata.normalize("NFC", value) for value in spellings.to_pylist())
    if len(spellings) <= 6 and {value.lower() for value in spellings.to_pylist()} <= {"true", "false"}:
        spellings = pc.utf8_capitalize(spellings)
    elif pc.any(pc.ends_with(spellings, ".0")).as_py():
        spellings = pc.replace_substring_regex(spellings, r"^(-?\d+)\.0$", r"\1")
    return _respelt(words, spellings)


def counts_of(words: Words) -> Ints:
    """How many rows hold each string."""
    return count_codes(words.codes, len(words.values))


def in_use(words: Words) -> tuple[pa.Array, Ints]:
    """The strings that some row holds, and how many rows hold each."""
    counts = counts_of(words)
    return words.values.filter(from_numpy(counts > 0)), counts[counts > 0]


def holding(words: Words, wanted: tuple[str, ...]) -> Mask:
    """Which rows hold one of the `wanted` strings, in any case."""
    spellings = pc.utf8_lower(plainly_spelt(to_words(from_strings(wanted))).values)
    return np.append(to_numpy(pc.is_in(pc.utf8_lower(words.values), spellings)), False)[words.codes]


def _respelt(words: Words, spellings: pa.Array) -> Words:
    if spellings.equals(words.values):
        return words
    encoded = pc.dictionary_encode(spellings)
    return _recoded(words, to_numpy(encoded.indices, -1), encoded.dictionary)


def _without(words: Words, gaps: pa.Array) -> Words:
    kept = ~to_numpy(pc.is_in(words.values, gaps))
    if kept.all():
        return words
    return _recoded(words, np.where(kept, np.cumsum(kept) - 1, -1), words.values.filter(from_numpy(kept)))


def _recoded(words: Words, new_codes: Ints, values: pa.Array) -> Words:
    return Words(np.concatenate([new_codes, [-1]], dtype=np.int32)[words.codes], values)
