"""Hugging Face's `ClassLabel`: a column of codes, whose names are in the file's metadata."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from securelearn_guard.arrow import from_numpy, from_strings
from securelearn_guard.errors import InputError
from securelearn_guard.model.change import fold
from securelearn_guard.model.table import Words
from securelearn_guard.phrases import quoted
from securelearn_guard.read.columns.words import to_words

_UNLABELLED = "-1"
_UNNAMED = " (no name)"


def class_names(schema: pa.Schema, column: str) -> tuple[str, ...]:
    """The name of each code, or none. A name that is empty or stands for two codes gets the code added."""
    try:
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        names = [str(name).strip() for name in feature["names"]] if feature["_type"] == "ClassLabel" else []
    except (LookupError, TypeError, ValueError, RecursionError):
        return ()
    uses = Counter(map(fold, names))
    return tuple(
        name if name and uses[fold(name)] == 1 else f"{name} ({code})".strip()
        for code, name in enumerate(names)
    )


def named(codes: Words, names: Sequence[str]) -> Words:
    """Labels as their names. -1 is no label."""
    known = {_UNLABELLED: ""} | {str(code): name for code, name in enumerate(names)}
    spellings = from_strings([*(known.get(code, code + _UNNAMED) for code in codes.values.to_pylist()), ""])
    positions = np.where(codes.codes < 0, len(codes.values), codes.codes)
    return to_words(pa.DictionaryArray.from_arrays(from_numpy(positions), spellings))


def coded(labels: Sequence[str | None], names: Sequence[str]) -> list[str | None]:
    """The codes that `named` reads as these labels."""
    known = {"": _UNLABELLED} | {fold(name): str(code) for code, name in enumerate(names)}

    def code_of(label: str) -> str:
        if fold(label) not in known and not label.endswith(_UNNAMED):
            raise InputError(f"the repaired label {quoted(label)} is not among the file's class names")
        return known.get(fold(label), label.removesuffix(_UNNAMED))

    return [code_of(label or "") for label in labels]
