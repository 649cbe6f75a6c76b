"""Which rows are a test or validation split."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from securelearn_guard.arrow import matches
from securelearn_guard.config.settings import Settings
from securelearn_guard.model.arrays import Mask
from securelearn_guard.model.table import Table, Words
from securelearn_guard.read.columns.words import holding
from securelearn_guard.read.shard_names import HELD_OUT, TRAINING


def holdout_columns(settings: Settings) -> Mapping[str, tuple[str, ...]]:
    return {} if isinstance(settings.holdout, bool) else settings.holdout


def is_split(name: str, words: Words) -> bool:
    """Whether a column says nothing but "train", "test" and the like."""
    held = _held_out_values(words)
    return held is not None and (len(held) < len(words.values) or name.lower() == "split")


def held_out(others: Mapping[str, Words], settings: Settings, rows: int) -> Mask:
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
        words = table.others[name]
        splits = splits * (len(words.values) + 1) + words.codes + 1
    is_hidden &= ~np.isin(splits, splits[~is_hidden & (labels.codes >= 0)])
    return replace(table, labels=replace(labels, codes=np.where(is_hidden, -1, labels.codes)))


def _marks(others: Mapping[str, Words], settings: Settings) -> dict[str, tuple[str, ...]]:
    """The columns that mark rows as held out, and the values that do."""
    named = holdout_columns(settings) or {
        name: _held_out_values(words) or () for name, words in others.items()
    }
    return {name: values for name, values in named.items() if values}


def _held_out_values(words: Words) -> tuple[str, ...] | None:
    """None if the column holds anything but the names of splits."""
    values = words.values.to_pylist() if len(words.values) <= 6 else []
    if values and all(re.fullmatch(f"{TRAINING}|{HELD_OUT}", value.lower()) for value in values):
        return tuple(value for value in values if re.fullmatch(HELD_OUT, value.lower()))
    return None
