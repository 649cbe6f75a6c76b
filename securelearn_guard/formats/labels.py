"""Find the label column, and make sure that it holds classes."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.arrow import from_strings
from securelearn_guard.errors import InputError, NoLabelError, OtherTaskError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import in_use, parse_numbers
from securelearn_guard.formats.paths import CONVENTIONAL_LABELS
from securelearn_guard.formats.table import DictColumn, Reading
from securelearn_guard.formats.targets import label_columns
from securelearn_guard.phrases import listed, not_found, quoted

ONE_LABEL_A_ROW = "to check sets of tags, add --task multilabel"
NO_LABEL = ""  # as `Settings.label`: the file is read without one, since another file holds the labels
NUMBER_WORDS = re.compile(r"(?i)(?<![a-z])(target|label|outcome|price|rating)s?$")  # how a target's name ends
_SAMPLE_CELLS = 100_000


def label_column(
    names: Sequence[str],
    wanted: str | None,
    like: Reading | None,
    sample: Callable[[], Sequence[Sequence[str]]],
) -> str:
    """`sample` gives some rows from all over the file, to suggest candidates if there is no label."""
    if wanted == NO_LABEL:
        return NO_LABEL
    if wanted is not None:
        wanted = wanted.strip()
        if wanted in names:
            return wanted
        if len(alike := [name for name in names if name.casefold() == wanted.casefold()]) == 1:
            return alike[0]
        if several := label_columns(wanted, names):
            return several[0]
        if is_position(wanted) and int(wanted) < len(names):
            return names[int(wanted)]
        hint = "If the label was renamed, give its new name in the policy or by --label"
        raise NoLabelError(not_found("column", wanted, names) + (f"\n{hint}" if like else ""), found=names)
    if like and like.label in names:
        return like.label
    found = [name for name in names if name.lower() in CONVENTIONAL_LABELS]
    # Beside another conventional name, y is a coordinate.
    found = [name for name in found if name.lower() != "y"] or found
    if len(found) > 1:
        raise InputError(f"{listed(found)} could each be the label; choose one with --label")
    if not found:
        candidates = label_candidates(names, sample())
        raise NoLabelError(
            "no column is named label, target, class or y; "
            f"choose one with --label: {listed(candidates or names)}",
            [*candidates, *(name for name in names if name not in candidates and NUMBER_WORDS.search(name))],
        )
    return found[0]


def label_candidates(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The columns whose values repeat as classes do, likeliest first: labels mostly stand at the end."""
    found = []
    for position, name in enumerate(names):
        values = {row[position] for row in rows}
        if 1 < len(values) <= max(3, len(rows) / 3):
            numbers = parse_numbers(from_strings(value or "" for value in values))
            found += [] if _is_continuous(numbers, len(rows)) else [name]
    return sorted(found, key=lambda name: name != names[-1])


def sample_step(rows: int, columns: int) -> int:
    """The stride of a sample for `label_candidates`: many rows, so that even many classes repeat in it."""
    return rows // max(200, min(3 * limits.CLASSES.maximum, _SAMPLE_CELLS // columns)) + 1


def is_position(label: str | None) -> bool:
    """Whether the label is given as a column's number."""
    return label is not None and re.fullmatch(r" *[0-9]{1,9} *", label) is not None


def refuse_non_classes(labels: DictColumn, name: str, *, is_first: bool) -> None:
    """A later version or shard is held to the limit alone: the first showed that the column holds classes."""
    values, counts = in_use(labels)
    if is_first:
        _refuse(values, counts, f"the label {quoted(name)}")
    limits.CLASSES.check(len(values), f" in {quoted(name)}")


def _refuse(values: pa.Array, counts: Ints, label: str) -> None:
    rows = int(counts.sum())
    spread = f"{len(values):,} distinct values in {rows:,} rows"
    if _is_continuous(parse_numbers(values), rows):
        advice = "to check numbers, add --task regression"
        raise OtherTaskError(f"{label} looks like a continuous target ({spread}); {advice}", "regression")
    texts = values[: limits.CLASSES.maximum].to_pylist()
    lists = _lists_among(texts)
    if counts[lists].sum() > 0.05 * (rows := int(counts[: len(texts)].sum())):
        share = f"{counts[lists].sum():,} of {rows:,} rows"
        raise OtherTaskError(f"{label} holds several labels a row ({share}); {ONE_LABEL_A_ROW}", "multilabel")
    if len(values) > max(20, 0.9 * counts.sum()):
        raise NoLabelError(f"{label} looks like an ID or free text ({spread}); is this the right label?")


def _is_continuous(numbers: Floats, rows: int) -> bool:
    known = numbers[np.isfinite(numbers)]
    if len(known) <= 0.9 * len(numbers):
        return False
    if (known % 1).any():
        return len(known) > min(20, max(5, rows / 2))
    are_class_numbers = known.min() <= 1 and len(known) > (known.max() - known.min()) / 3
    return not are_class_numbers and len(known) > max(40, rows / 10)


def _lists_among(texts: Sequence[str]) -> list[int]:
    """The positions of values such as cat;dog, a b c, [1, 2], ['a' 'b'] and {"choices": ["a", "b"]}."""
    alone = set(texts)
    words = [text.split() for text in texts]
    all_classes = [len(set(each)) == len(each) > 1 and set(each) <= alone for each in words]
    # Two classes may make the name of a third, as in "north east". Three in one value are a list.
    is_spaced = any(len(each) > 2 for each, is_made in zip(words, all_classes, strict=True) if is_made)

    def is_list(text: str) -> bool:
        if text[0] + text[-1] in ("[]", "()", "{}"):
            return re.search(r""",|['"]\s+['"]|^\[[\d.\s]*[\d.]\s+\d""", text) is not None
        parts = {part.strip() for part in re.split("[,;|]", text)}
        # A comma may be part of one name, as in "asthma, severe".
        return len(parts) > 1 and (parts <= alone if "," in text else bool(parts & alone))

    return [
        position
        for position, text in enumerate(texts)
        if is_list(text) or (is_spaced and all_classes[position])
    ]
