"""Give each column of a file its kind, and sort them into label, features and identifiers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.arrow import from_numpy, matches, to_numpy
from securelearn_guard.config.settings import ColumnKind, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import (
    Cells,
    counts_of,
    holding,
    in_use,
    normalize_spelling,
    parse_measurements,
    to_dict_column,
    without_missing,
)
from securelearn_guard.formats.paths import HELD_OUT, TRAINING
from securelearn_guard.formats.table import ColumnRole, DictColumn, Features, Reading, Table
from securelearn_guard.formats.targets import label_columns, read_targets
from securelearn_guard.phrases import counted, listed, not_found, quoted
from securelearn_guard.threads import in_parallel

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
    """Whether a column's name says that it holds IDs."""
    words = _words_in(name)
    return bool(_ID_WORDS & {words[0], words[-1]}) or name.startswith("Unnamed: ")


def are_mostly_numbers(numbers: Floats, counts: Ints) -> bool:
    """`numbers` has each distinct cell's value, or NaN for a word, and `counts` has how many rows hold it."""
    words = np.isnan(numbers)
    are_placeholders = words.sum() <= min(5, (~words).sum() / 8)
    return bool(counts[words].sum() <= 0.1 * counts.sum() or are_placeholders)


def kind_of_numbers(name: str, numbers: Array) -> ColumnKind:
    """The kind of a column of numbers: measurements, IDs, dates or codes."""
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


def kind_of_strings(name: str, values: pa.Array, counts: Ints, rows: int) -> ColumnKind:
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


_MIN_IMAGE_SIDE = 8


def square_shapes(width: int) -> list[tuple[int, ...]]:
    """The grey and colour images that `width` values could make."""
    grey, colour = isqrt(width), isqrt(width // 3)
    if grey >= _MIN_IMAGE_SIDE and grey**2 == width:
        return [(grey, grey)]
    if colour >= _MIN_IMAGE_SIDE and 3 * colour**2 == width:
        return [(colour, colour, 3), (3, colour, colour)]
    return []


def flattened_shape(numbers: Array, like: Reading | None) -> tuple[int, ...] | None:
    """The shape of the images that the rows flatten, or None if they are not pixels."""
    shapes = square_shapes(numbers.shape[1])
    if like:
        return next((shape for shape in shapes if describe_shape(shape) == like.details.get("image")), None)
    sample = np.nan_to_num(numbers[:: len(numbers) // 500 + 1], posinf=0, neginf=0) if shapes else numbers
    return next((shape for shape in shapes if _look_like_pixels(sample.astype(float), shape)), None)


def describe_shape(shape: tuple[int, ...]) -> str:
    """An image's shape as reports give it, such as 28 x 28."""
    return " x ".join(map(str, shape))


def in_natural_order(names: Sequence[str]) -> list[str]:
    """pixel2 before pixel10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def _look_like_pixels(sample: Array, shape: tuple[int, ...]) -> bool:
    """In a picture, each pixel is nearer to those beside and below it than to one half a row away.

    Embeddings fail on both neighbours, and spectra or time series on the one below.
    """
    images = (sample - sample.mean(axis=0)).reshape(-1, *shape)
    if len(shape) == 3:
        images = images.mean(axis=1 if shape[0] == 3 else 3)
    beside, below = np.abs(np.diff(images, axis=2)).mean(), np.abs(np.diff(images, axis=1)).mean()
    far = np.abs(images - np.roll(images, images.shape[2] // 2, axis=2)).mean()
    return bool(max(beside, below) < 0.85 * far)


_BLOCK_CELLS = 2**20
# Surveys number a few dozen questions. The smallest embeddings in common use have this many dimensions.
MIN_NUMBERED_COLUMNS = 64


def to_features(columns: Mapping[str, Column], rows: int, like: Reading | None) -> Features:
    """The columns that a model learns from, with the numbers in one matrix."""
    names = [name for name, column in columns.items() if column.kind == "number"]
    categories, texts = words_of(columns, "category"), words_of(columns, "text")
    if square_shapes(len(names)):
        names = in_natural_order(names)
    numbers = _matrix([columns[name].numbers for name in names], rows)
    shape = flattened_shape(numbers, like)
    embedding = frozenset() if shape else _embedding_names(names)
    return Features(numbers, tuple(names), categories, texts, shape, embedding)


def _embedding_names(names: Sequence[str]) -> frozenset[str]:
    """The elements of vectors, such as v[0], and long runs of numbered columns, such as dim_0 to dim_383."""
    runs = defaultdict(list)
    for name in names:
        if numbered := re.fullmatch(r"(?s)(|.*\D)\d+(\]?)", name):
            runs[numbered.groups()].append(name)
    return frozenset(
        name
        for (_, bracket), run in runs.items()
        if bracket or len(run) >= MIN_NUMBERED_COLUMNS
        for name in run
    )


def column_roles(
    kinds: Mapping[str, ColumnKind], features: Features, others: Mapping[str, DictColumn], settings: Settings
) -> dict[str, ColumnRole]:
    """The role of each column in `kinds`, where an array is one entry."""
    named = set(features.number_names)

    def role(name: str) -> ColumnRole:
        if name in others:
            return "split" if name in holdout_columns(settings) or is_split(name, others[name]) else "id"
        if kinds[name] != "number":
            return "feature"
        if features.image_shape:
            return "image"
        is_embedded = name in features.embedding_names if name in named else features.is_embedding
        return "embedding" if is_embedded else "feature"

    return {name: role(name) for name in kinds}


def words_of(columns: Mapping[str, Column], *kinds: ColumnKind) -> dict[str, DictColumn]:
    """The columns of strings that are of these kinds."""
    return {
        name: column.strings for name, column in columns.items() if column.strings and column.kind in kinds
    }


def _matrix(columns: Sequence[Cells], rows: int) -> Floats:
    if (parsed := _shared_matrix(columns)) is not None:
        return parsed
    limits.UNPACKED_BYTES.check(8 * rows * len(columns))
    numbers = np.empty((rows, len(columns)))
    # A block of rows at a time, which stays in the processor's cache.
    step = max(_BLOCK_CELLS // (len(columns) + 1), 4096)
    for start in range(0, rows, step):
        for position, column in enumerate(columns):
            numbers[start : start + step, position] = as_floats(column[start : start + step])
    return numbers


def _shared_matrix(columns: Sequence[Cells]) -> Floats | None:
    """The matrix that these are the columns of, all and in order, if there is one: it needs no copy."""
    matrix = getattr(columns[0], "base", None) if columns else None
    if not isinstance(matrix, np.ndarray) or matrix.shape[1:] != (len(columns),):
        return None
    in_place = (np.may_share_memory(column[:1], matrix[0, i : i + 1]) for i, column in enumerate(columns))
    return matrix if all(isinstance(column, np.ndarray) for column in columns) and all(in_place) else None


def holdout_columns(settings: Settings) -> Mapping[str, tuple[str, ...]]:
    """The columns that the policy names as marking held-out rows, with the values that do."""
    return {} if isinstance(settings.holdout, bool) else settings.holdout


def is_split(name: str, strings: DictColumn) -> bool:
    """Whether a column says nothing but "train", "test" and the like."""
    held = _held_out_values(strings)
    return held is not None and (len(held) < len(strings.values) or name.lower() == "split")


def held_out(others: Mapping[str, DictColumn], settings: Settings, rows: int) -> Mask:
    """The policy's `holdout` or, if it has none, the rows that a split column marks."""
    held = np.full(rows, settings.holdout is True)
    for name, values in _marks(others, settings).items():
        held |= holding(others[name], values)
    return held


def with_test_split(table: Table, settings: Settings, is_held_out: bool) -> Table:
    """Hold out all rows if `is_held_out`. In a held-out split whose only label is -1, no row has a label.

    That is how benchmarks hide their test labels. Where training rows have it too, -1 is a class.
    """
    if is_held_out:
        table = replace(table, holdout=np.ones(len(table), bool))
    if not table.holdout.any():
        return table
    labels = table.labels
    is_hidden = np.append(matches(labels.values, r"-1(?:\.0*)?"), False)[labels.codes]
    if not is_hidden.any() or (is_hidden & ~table.holdout).any():
        return table
    sizes = [size for _, size in table.arrays] or [len(table)]
    splits = np.repeat(np.arange(len(sizes)), sizes)
    for name in _marks(table.others, settings):
        strings = table.others[name]
        splits = splits * (len(strings.values) + 1) + strings.codes + 1
    is_hidden &= ~np.isin(splits, splits[~is_hidden & (labels.codes >= 0)])
    return replace(table, labels=replace(labels, codes=np.where(is_hidden, -1, labels.codes)))


def _marks(others: Mapping[str, DictColumn], settings: Settings) -> dict[str, tuple[str, ...]]:
    """The columns that mark rows as held out, and the values that do."""
    named = holdout_columns(settings) or {
        name: _held_out_values(strings) or () for name, strings in others.items()
    }
    return {name: values for name, values in named.items() if values}


def _held_out_values(strings: DictColumn) -> tuple[str, ...] | None:
    """None if the column holds anything but the names of splits."""
    values = strings.values.to_pylist() if len(strings.values) <= 6 else []
    if values and all(re.fullmatch(f"{TRAINING}|{HELD_OUT}", value.lower()) for value in values):
        return tuple(value for value in values if re.fullmatch(HELD_OUT, value.lower()))
    return None


MAX_NOTES = 3


@dataclass(frozen=True)
class RawTable:
    """A file as named columns, before anything is known of their kinds."""

    format: str
    cells: Mapping[str, Cells]
    label: str
    lines: Ints | None = None
    mark: str = "."  # the usual decimal mark
    details: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # those that the format settles


def unique_names(names: Sequence[str]) -> list[str]:
    """Fill in empty and repeated names as pandas does, so that saving a file with it renames nothing."""
    limits.COLUMNS.check(len(names))
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, given in enumerate(names):
        name = first = given.strip() or f"Unnamed: {position}"
        while name in unique:
            repeats[first] += 1
            name = f"{first}.{repeats[first]}"
        unique[name] = None
    return list(unique)


def non_feature_columns(settings: Settings) -> set[str]:
    """The columns that the policy keeps out of the features."""
    return {*settings.key, *settings.ignore, *holdout_columns(settings), *filter(None, [settings.source])}


def known_kinds(settings: Settings, like: Reading | None) -> dict[str, ColumnKind]:
    """The kinds that need no inference: the policy's, and else the trusted version's."""
    return {**(like.columns if like else {}), **settings.read.columns}


def to_table(raw: RawTable, settings: Settings, like: Reading | None) -> Table:
    """Infer each column's kind and role, and sort the columns into label, features and identifiers."""
    rows = len(next(iter(raw.cells.values())))
    names = label_columns(settings.label, list(raw.cells)) or [raw.label]
    targets = {name: raw.cells[name] if name else pa.nulls(rows, pa.string()) for name in names}
    labels, style = read_targets(targets, settings.task, raw.mark, raw.lines)
    columns = _read_columns(raw, targets, settings, like)
    features = to_features(columns, rows, like)
    others = words_of(columns, "id", "date")
    image = {"image": describe_shape(features.image_shape)} if features.image_shape else {}
    notes = (
        *raw.notes,
        *_column_notes(columns),
        *(
            f"the policy names {quoted(name)}, which is not a column"
            for name in (*settings.ignore, *settings.read.columns)
            if name not in columns
        ),
    )
    kinds = {name: column.kind for name, column in columns.items()}
    roles = column_roles(kinds, features, others, settings)
    label = raw.label if len(targets) == 1 else settings.label or raw.label
    return Table(
        path="",
        features=features,
        labels=labels,
        others=others,
        holdout=held_out(others, settings, len(features)),
        lines=raw.lines,
        arrays=(),
        reading=Reading(
            raw.format, label, kinds, {**raw.details, **image}, notes, roles=roles, label_style=style
        ),
    )


def _column_notes(columns: Mapping[str, Column]) -> list[str]:
    """A batch that was saved another way can touch every column, and must not bury the findings."""
    notes = {name: column.note for name, column in columns.items() if column.note}
    if len(notes) <= MAX_NOTES:
        return list(notes.values())
    first, *others = notes
    return [f"{notes[first]}; likewise {listed(others, MAX_NOTES)}"]


def _read_columns(
    raw: RawTable, targets: Collection[str], settings: Settings, like: Reading | None
) -> dict[str, Column]:
    cells = {name: values for name, values in raw.cells.items() if name not in targets}
    for name in (*settings.key, *holdout_columns(settings)):
        if name not in cells:
            raise InputError(f"for the policy's key or holdout, {not_found('column', name, list(cells))}")
    if (twin := f"{raw.label}.1") in cells and twin not in settings.ignore:
        raise InputError(f"two columns are named {quoted(raw.label)}; rename one, or ignore {quoted(twin)}")
    aside, known = non_feature_columns(settings), {**raw.kinds, **known_kinds(settings, like)}

    def read(name: str) -> Column:
        if name in aside:
            return Column("id", strings=normalize_spelling(to_dict_column(cells[name])))
        return read_column(name, cells[name], known.get(name), raw.mark, raw.lines)

    spelt = [name for name, values in cells.items() if not are_stored_as_numbers(values)]
    parsed = dict(zip(spelt, in_parallel(read, spelt), strict=True))
    columns = {name: parsed.get(name) or read(name) for name in cells}
    open_names = [name for name in columns if name not in aside and name not in known]
    for name in open_names:
        if (strings := columns[name].strings) and is_split(name, strings):
            columns[name] = replace(columns[name], kind="id")
    if not any(_is_varying_feature(column) for column in columns.values()):
        # With nothing else to go on, distinct words such as names or addresses must be the feature.
        for name in open_names:
            is_plain_id = is_named_id(name) or are_stored_as_numbers(cells[name])
            strings = columns[name].strings
            if columns[name].kind == "id" and not is_plain_id and not (strings and is_split(name, strings)):
                columns[name] = replace(columns[name], kind="text")
    return columns


def _is_varying_feature(column: Column) -> bool:
    """A constant column says nothing, nor does the empty one that a trailing delimiter makes."""
    if column.strings:
        return column.kind in ("category", "text") and len(in_use(column.strings)[0]) > 1
    numbers = as_floats(column.numbers)
    return bool(np.fmin.reduce(numbers, initial=np.inf) < np.fmax.reduce(numbers, initial=-np.inf))


@dataclass(frozen=True)
class Column:
    """One column, parsed as its kind."""

    kind: ColumnKind
    numbers: Cells | None = None  # if the kind is "number"
    strings: DictColumn | None = None  # otherwise
    note: str | None = None


def read_column(name: str, cells: Cells, kind: ColumnKind | None, mark: str, lines: Ints | None) -> Column:
    """`kind` is None if it is to be worked out, and `mark` is the file's usual decimal mark."""
    if are_stored_as_numbers(cells):
        kind = kind or kind_of_numbers(name, as_floats(cells))
        return Column(kind, numbers=cells) if kind == "number" else Column(kind, strings=spelt(cells))
    assert not isinstance(cells, np.ndarray)
    if pa.types.is_temporal(cells.type):
        return Column(kind if kind in ("category", "id") else "date", strings=to_dict_column(cells))
    strings = without_missing(to_dict_column(cells))
    if kind == "number" or (kind is None and not _are_too_long_for_floats(strings)):
        values = parse_measurements(strings.values, mark)
        numbers = np.append(values, np.nan)[strings.codes]
        if kind is None and are_mostly_numbers(values, counts_of(strings)):
            kind = kind_of_numbers(name, numbers)
        if kind == "number":
            return Column(kind, numbers=numbers, note=_stray_words(name, strings, values, lines))
    kind = kind or kind_of_strings(name, *in_use(strings), len(cells))
    if kind in ("category", "text"):
        longest = to_numpy(pc.binary_length(strings.values)).max(initial=0)
        limits.CELL_BYTES.check(int(longest), f" in {quoted(name)}")
    return Column(kind, strings=normalize_spelling(strings))


def is_numeric(type: pa.DataType) -> bool:
    """Whether this is one of Arrow's types of number."""
    return bool(pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_decimal(type))


def are_stored_as_numbers(cells: Cells) -> bool:
    """Whether the file holds the cells as numbers, and not as strings that may spell some."""
    return isinstance(cells, np.ndarray) or is_numeric(cells.type)


def as_floats(cells: Cells) -> Floats:
    """Cells that are stored as numbers, with NaN for missing values."""
    return cells if isinstance(cells, np.ndarray) else to_numpy(cells.cast(pa.float64(), safe=False), np.nan)


def spelt(numbers: Cells) -> DictColumn:
    """Whole numbers are spelt alike whether the file held them as integers or as floats."""
    cells = from_numpy(numbers, np.isnan(numbers)) if isinstance(numbers, np.ndarray) else numbers
    try:
        return to_dict_column(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return without_missing(to_dict_column(cells))


def _are_too_long_for_floats(strings: DictColumn) -> bool:
    return len(strings.values) > 0 and bool(matches(strings.values, r"\d{17,}").all())


def _stray_words(name: str, strings: DictColumn, values: Floats, lines: Ints | None) -> str | None:
    """Where they are, but not what they say: notes reach logs and comments, and a cell may be private."""
    rows = np.flatnonzero(np.append(np.isnan(values), False)[strings.codes])
    if len(rows) == 0:
        return None
    first = f"row {rows[0]}" if lines is None else f"line {lines[rows[0]]}"
    return (
        f"{quoted(name)} is a column of numbers with words in {counted(len(rows), 'cell')}, "
        f"read as missing (first on {first})"
    )
