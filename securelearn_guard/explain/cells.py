"""The cells of some rows as text, for a person who must judge their labels."""

import numpy as np

from securelearn_guard.arrays import Ints
from securelearn_guard.diff.shards import AlignedVersion, Shard
from securelearn_guard.diff.view import decode

MAX_NUMBER_COLUMNS = 1_000  # nobody reads more, and some spreadsheets stop at 1,024


def cells_of(version: AlignedVersion, rows: Ints) -> dict[str, list[str]]:
    """Each column but the label, in the file's order. Pixels and embeddings are left out."""
    wanted, positions = np.unique(rows, return_inverse=True)
    parts = list(version.visit(_cells, wanted))
    names = [name for name in parts[0] if all(name in part for part in parts)] if parts else []
    columns = {name: [cell for part in parts for cell in part[name]] for name in names}
    return {name: [column[at] for at in positions.tolist()] for name, column in columns.items()}


def excerpts(version: AlignedVersion, rows: Ints) -> dict[int, str]:
    """Each row's texts on one line; "" if the data has no column of text."""
    if not len(rows):
        return {}
    columns = [decode(column) for column in version.rows(rows).features.texts.values()]
    return {
        row: " | ".join(" ".join(text.split()) for column in columns if (text := column[at]))
        for at, row in enumerate(rows.tolist())
    }


def _cells(shard: Shard, rows: Ints) -> dict[str, list[str]]:
    table = shard.values()
    features, order = table.features, table.reading.columns
    found = {
        name: [cell or "" for cell in decode(column.take(rows))]
        for name, column in {**table.others, **features.strings}.items()
    }
    named = [at for at, name in enumerate(features.number_names) if name in order][:MAX_NUMBER_COLUMNS]
    for at, column in zip(named, features.numbers[:, named][rows].T.astype(str).tolist(), strict=True):
        found[features.number_names[at]] = ["" if it == "nan" else it.removesuffix(".0") for it in column]
    return {name: found[name] for name in order if name in found}
