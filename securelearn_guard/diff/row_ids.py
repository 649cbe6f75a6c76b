"""The `id` of a row: a name made from its features, label and key, by which it is found wherever it moves.

An id is letters, so that no spreadsheet takes it for a number or a date. Rows that are alike in all three
are told apart by an ending, such as `-2of3`, which lapses when a copy is added or removed.
"""

from collections.abc import Sequence

import numpy as np

from securelearn_guard.arrays import Array, Hashes, Ints
from securelearn_guard.diff.hashing import combine, hash_columns, mix, pair, seed
from securelearn_guard.diff.shards import AlignedVersion, Shard, fingerprint_in, fingerprint_of
from securelearn_guard.diff.view import View, used
from securelearn_guard.formats.table import normalize_label

DIGITS = b"bcdfghjklmnpqrst"  # sixteen consonants, which spell no word
LENGTH = 14
LOST = "the row was edited, copied or removed since it was listed, or the file is read with other options"


def row_ids(version: AlignedVersion, rows: Ints) -> list[str]:
    """The ids of these rows, which may be in any order."""
    if not len(rows):
        return []
    alike = pair(version.row_hashes, version.labels)
    candidates = np.flatnonzero(np.isin(alike, alike[rows]))
    return _names(*_hashes(version, candidates), np.searchsorted(candidates, rows))


def find_rows(version: AlignedVersion, ids: Sequence[str]) -> Ints:
    """The row that each id names, or -1 if there is none."""
    if not len(version.labels):
        return np.full(len(ids), -1)
    contents, others = _hashes(version, np.arange(len(version.labels)))
    wanted = np.array([id.lower().encode("ascii", "replace") for id in ids], f"S{LENGTH}")
    rows = np.flatnonzero(np.isin(_spell(contents), wanted))
    found = dict(zip(_names(contents[rows], others[rows], np.arange(len(rows))), rows.tolist(), strict=True))
    return np.array([found.get(id.lower(), -1) for id in ids], int)


def _hashes(version: AlignedVersion, rows: Ints) -> tuple[Hashes, Hashes]:
    contents, others = (np.concatenate(it) for it in zip(*version.visit(_hash_rows, rows), strict=True))
    return contents >> np.uint64(64 - 4 * LENGTH), others


def _hash_rows(shard: Shard, rows: Ints) -> tuple[Hashes, Hashes]:
    """What the id is made from; and the other columns, by which copies keep their order in a sorted file."""
    table = shard.values()
    view, labels = View.of(table), used(table.labels.take(rows))
    if table.image_column:  # by their files, so that finding one decodes none
        features = fingerprint_in(view, table.features)[rows]
    else:
        features = fingerprint_of(view, table.features, rows)
    classes = np.array([*(seed(normalize_label(it)) for it in labels.values.to_pylist()), 0], np.uint64)
    others = {name: column.take(rows) for name, column in table.others.items()}
    keys = hash_columns({name: others[name] for name in shard.file.settings.key}, len(rows))
    return mix(combine([features, classes[labels.codes], keys])), hash_columns(others, len(rows))


def _names(contents: Hashes, others: Hashes, chosen: Ints) -> list[str]:
    """The ids of the chosen rows. The hashes must include those of all their copies."""
    order = np.lexsort((others, contents))
    first, end = (np.searchsorted(contents[order], contents[chosen], side) for side in ("left", "right"))
    numbers, copies = np.argsort(order)[chosen] - first + 1, end - first
    columns = (_spell(contents[chosen]).astype(str), numbers, copies)
    return [
        name if total == 1 else f"{name}-{number}of{total}"
        for name, number, total in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _spell(contents: Hashes) -> Array:
    letters, digits = np.empty((len(contents), LENGTH), np.uint8), np.frombuffer(DIGITS, np.uint8)
    for place in range(LENGTH):
        letters[:, place] = digits[(contents >> np.uint64(4 * place)) & np.uint64(15)]
    return letters.view(f"S{LENGTH}")[:, 0]
