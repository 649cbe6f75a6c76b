"""Read one column of cells as numbers, however people write them, or as strings."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Array, Floats, Ints, Mask, count_codes
from securelearn_guard.arrow import from_numpy, from_strings, joined, matches, to_numpy
from securelearn_guard.formats.table import DictColumn

# How R, pandas, SQL and spreadsheets write a missing value. A label or a key may be spelt so.
MISSING_VALUES = (
    "",
    "?",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NaT",
    "NULL",
    "null",
    "None",
    "\\N",
)
_MISSING, _EMPTY = from_strings(MISSING_VALUES), from_strings([""])


def to_dict_column(cells: pa.Array | pa.ChunkedArray) -> DictColumn:
    """Cells of any type, as strings without their padding. Only an empty cell is missing."""
    if not (pa.types.is_dictionary(cells.type) or pa.types.is_integer(cells.type)):
        cells = cells.cast(pa.string())
    encoded = joined(cells if pa.types.is_dictionary(cells.type) else pc.dictionary_encode(cells))
    strings = DictColumn(to_numpy(encoded.indices.cast(pa.int32()), -1), encoded.dictionary.cast(pa.string()))
    return _without(_respelt(strings, pc.utf8_trim_whitespace(strings.values)), _EMPTY)


def are_missing(cells: pa.Array | pa.ChunkedArray) -> Mask:
    """Which cells spell a missing value, such as NA."""
    return to_numpy(pc.is_in(pc.ascii_trim_whitespace(cells), _MISSING))


def without_missing(strings: DictColumn) -> DictColumn:
    """The column with each spelling of a missing value, such as NA, made missing."""
    return _without(strings, _MISSING)


def normalize_spelling(strings: DictColumn) -> DictColumn:
    """1 for 1.0, True for TRUE, composed accents: each program saves these its own way, which is no edit."""
    spellings = strings.values
    if not to_numpy(pc.string_is_ascii(spellings)).all() and matches(spellings, r"(?s).*\pM.*").any():
        # Not Arrow's utf8_normalize, whose older releases never compose.
        spellings = from_strings(unicodedata.normalize("NFC", value) for value in spellings.to_pylist())
    if len(spellings) <= 6 and {value.lower() for value in spellings.to_pylist()} <= {"true", "false"}:
        spellings = pc.utf8_capitalize(spellings)
    elif pc.any(pc.ends_with(spellings, ".0")).as_py():
        spellings = pc.replace_substring_regex(spellings, r"^(-?\d+)\.0$", r"\1")
    return _respelt(strings, spellings)


def counts_of(strings: DictColumn) -> Ints:
    """How many rows hold each string."""
    return count_codes(strings.codes, len(strings.values))


def in_use(strings: DictColumn) -> tuple[pa.Array, Ints]:
    """The strings that some row holds, and how many rows hold each."""
    counts = counts_of(strings)
    return strings.values.filter(from_numpy(counts > 0)), counts[counts > 0]


def holding(strings: DictColumn, wanted: tuple[str, ...]) -> Mask:
    """Which rows hold one of the `wanted` strings, in any case."""
    spellings = pc.utf8_lower(normalize_spelling(to_dict_column(from_strings(wanted))).values)
    return np.append(to_numpy(pc.is_in(pc.utf8_lower(strings.values), spellings)), False)[strings.codes]


def _respelt(strings: DictColumn, spellings: pa.Array) -> DictColumn:
    if spellings.equals(strings.values):
        return strings
    encoded = pc.dictionary_encode(spellings)
    return _recoded(strings, to_numpy(encoded.indices, -1), encoded.dictionary)


def _without(strings: DictColumn, missing: pa.Array) -> DictColumn:
    kept = ~to_numpy(pc.is_in(strings.values, missing))
    if kept.all():
        return strings
    return _recoded(strings, np.where(kept, np.cumsum(kept) - 1, -1), strings.values.filter(from_numpy(kept)))


def _recoded(strings: DictColumn, new_codes: Ints, values: pa.Array) -> DictColumn:
    return DictColumn(np.concatenate([new_codes, [-1]], dtype=np.int32)[strings.codes], values)


_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MINUS = "\N{MINUS SIGN}"
_OTHER_MARK = {".": ",", ",": "."}
_FULL_WIDTH = r"[\x{ff0b}-\x{ff19}]+"
_CURRENCY = r"[A-Z]{1,2}\$|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|Rs\.?|Rp\.?"
_UNIT = r"[\pL°℃℉‰][\pL°/²³·^%]{0,11}[23]?\.?"
_DIGITS = f"[0-9](?:[0-9.,'\N{RIGHT SINGLE QUOTATION MARK}{_SPACES}]*[0-9])?"
_AMOUNT = f"[-+{_MINUS}$€£¥₹]*[.,]?{_DIGITS}(?:[.,]?[eE][-+]?[0-9]+)?"
_MEASUREMENT = (
    f"^(?:(?P<currency>{_CURRENCY}) ?)?(?P<amount>{_AMOUNT})(?P<space>[{_SPACES}]?)(?P<unit>{_UNIT})?$"
)
_MULTIPLIER = r"(?i)k|m|b|bn|mn|mil|cr|thousand|[mb]illion|lakh|crore"


def are_numbers(cells: pa.Array, mark: str) -> Mask:
    """Which cells are numbers if `mark` is the decimal mark."""
    group = f"[{_OTHER_MARK[mark]}'\N{RIGHT SINGLE QUOTATION MARK}{_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d?\d?(?:{group}\d\d\d)+)"
    digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    unit = f"(?:[{_SPACES}]?[$€£¥₹%][{_SPACES}]?)?"
    sign = f"[-+{_MINUS}]"
    amount = f"(?:{sign}?{unit}|{unit}{sign}){digits}{unit}"
    return matches(cells, rf"{amount}|{digits}-|\({unit}{digits}{unit}\)|[-+]?(?i:inf|infinity)")


def parse_numbers(cells: pa.Array, usual_mark: str = ".") -> Floats:
    """NaN where a cell is not a number. 1,234 is read with the mark that suits more of the cells."""
    numbers = np.full(len(cells), np.nan)
    if not to_numpy(pc.string_is_ascii(cells)).all() and matches(cells, _FULL_WIDTH).any():
        cells = pc.utf8_normalize(cells, "NFKD")
    readable = {usual_mark: are_numbers(cells, usual_mark)}
    if not readable[usual_mark].all():
        readable = {_OTHER_MARK[usual_mark]: are_numbers(cells, _OTHER_MARK[usual_mark]), **readable}
    for mark, found in sorted(readable.items(), key=lambda item: item[1].sum()):
        if found.any():
            numbers[found] = _values(cells.filter(from_numpy(found)), mark)
    return numbers


def parse_measurements(cells: pa.Array, usual_mark: str) -> Floats:
    """As `parse_numbers`, for a column's distinct cells, which may share a unit. Other units give NaN."""
    # Most columns of words end here, before the larger patterns are compiled.
    if not pc.any(pc.match_substring_regex(cells, r"[0-9\x{ff10}-\x{ff19}]|(?i:inf)")).as_py():
        return np.full(len(cells), np.nan)
    numbers = parse_numbers(cells, usual_mark)
    found = np.isnan(numbers)
    if found.any():
        found &= matches(cells, r"[^\pL].*[\pL°℃℉‰].*|[A-Z].{0,4}[0-9][^\pL]*")
    if found.any():
        found &= matches(cells, _MEASUREMENT)
    if not found.any():
        return numbers
    currency, amounts, space, unit = pc.extract_regex(cells.filter(from_numpy(found)), _MEASUREMENT).flatten()
    singular = pc.replace_substring_regex(unit, r"(\pL{3})s$", r"\1")
    units = pc.dictionary_encode(pc.if_else(from_numpy(matches(unit, "")), currency, singular))
    codes = to_numpy(units.indices)
    usual = int(np.bincount(codes).argmax())
    has_usual, name = codes == usual, units.dictionary[usual].as_py()
    if name in ("st", "nd", "rd", "th"):
        return numbers
    if has_usual.sum() < 0.9 * (len(codes) + np.count_nonzero(np.nan_to_num(numbers))):
        # Beside bare numbers, 1.5k is another size, 12A is a code, and 5more is a category.
        is_code = len(name) == 1 and matches(space, "")[has_usual].any()
        if has_usual.sum() < 3 or is_code or re.fullmatch(_MULTIPLIER, name):
            return numbers
    numbers[np.flatnonzero(found)[has_usual]] = parse_numbers(
        amounts.filter(from_numpy(has_usual)), usual_mark
    )
    return numbers


def without_unit(cell: str) -> str:
    """The number in a cell such as `40.6 mm`, as it is spelt."""
    return _around_amount(cell)[1]


def _around_amount(cell: str) -> tuple[str, str, str]:
    """What stands before a number, the number, and its unit."""
    found = re.fullmatch(rf"[-+({_MINUS}]?((?:{_CURRENCY}) ?|[$€£¥₹]?)\s?({_AMOUNT})[-.,)]?(.*?)\)?", cell)
    return (found[1], found[2], found[3]) if found else ("", cell, "")


def _values(cells: pa.Array, mark: str) -> Floats:
    try:
        if mark == ".":
            return to_numpy(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        pass
    signed = pc.replace_substring_regex(cells, f"[({_MINUS}]|^(.+)-$", r"-\1")
    bare = pc.replace_substring_regex(signed, rf"[^-+\w{mark}]", "")
    return to_numpy(pc.replace_substring(bare, mark, ".").cast(pa.float64()))


def decode(numbers: Array, mark: str) -> list[str]:
    """The shortest spellings that read back as `numbers`. NaN is an empty cell."""
    values = numbers.astype(float)
    # Arrow would give a long whole number an exponent, and a column of integers would then load as floats.
    is_whole = (np.modf(values)[0] == 0) & (np.abs(values) < 2**63)
    wholes = from_numpy(np.where(is_whole, values, 0).astype(np.int64), ~is_whole)
    spellings = pc.coalesce(wholes.cast(pa.string()), from_numpy(values, np.isnan(values)).cast(pa.string()))
    return [spelling or "" for spelling in pc.replace_substring(spellings, ".", mark).to_pylist()]


def with_units(spelling: str, old: str) -> str:
    """With the currency, percent sign or unit of the `old` cell, which was read as a number."""
    before, _, after = _around_amount(old)
    return f"{before}{spelling}{after}" if spelling[-1:].isdigit() else spelling


type Cells = pa.Array | pa.ChunkedArray | Floats
