"""Columns that give the label away, such as its name beside its number, and a change as seen without them.

A model would learn nothing but such a column, and pass any false label that the column agrees with.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, first_rows
from securelearn_guard.diff.change import Rows, Sample
from securelearn_guard.diff.compare import DiffView
from securelearn_guard.diff.hashing import lookup, pair
from securelearn_guard.diff.shards import Version
from securelearn_guard.diff.view import cells

MAX_ERRORS = 0.02  # of those made by always guessing the largest class: one less Goodman and Kruskal's lambda
MAX_VALUES = 5  # for each class, as stars are to a sentiment. With more, a column is a measurement
MIN_ROWS = 10  # for each value, on average; fewer could be of one class by chance
SCREENED_ROWS = 256


class Giveaways(NamedTuple):
    names: tuple[str, ...]
    are_contradicted: bool  # by the label of some row under review


def find_giveaways(sample: Sample) -> Giveaways:
    """The columns whose value says which label a known row has."""
    known, reviewed = sample.known, sample.reviewed
    names: list[str] = []
    contradictions = 0
    for name in _candidates(known.take(slice(SCREENED_ROWS))):
        if found := _label_of_values(known, name):
            (values, labels), names = found, [*names, name]
            places = lookup(values, cells(reviewed.features, name))
            contradictions += int(np.count_nonzero((places >= 0) & (labels[places] != reviewed.labels)))
    return Giveaways(tuple(names), contradictions > 0)


def _candidates(some: Rows) -> Iterator[str]:
    """The columns that have few values and, sorted by which, these rows seldom change their label."""
    features, labels = some.features, some.labels
    if len(some) < 2 * MIN_ROWS:
        return
    plain = [
        position
        for position, name in enumerate(() if features.image_shape else features.number_names)
        if name not in features.embedding_names
    ]
    numbers = [np.nan_to_num(features.numbers[:, plain], nan=np.inf)] if plain else []
    columns = np.column_stack([*numbers, *(each.codes for each in features.strings.values()), labels]).T
    order = np.argsort(columns, kind="stable")
    ordered = np.take_along_axis(columns, order, 1)
    is_same = ordered[:, 1:] == ordered[:, :-1]
    changes, values = (is_same & (np.diff(labels[order]) != 0)).sum(1), 1 + (~is_same).sum(1)
    is_likely = (4 * changes <= np.count_nonzero(np.diff(labels))) & (values <= MAX_VALUES * values[-1])
    names = [*(features.number_names[position] for position in plain), *features.strings]
    yield from (names[position] for position in np.flatnonzero((is_likely & (values > 1))[:-1]))


def _label_of_values(known: Rows, name: str) -> tuple[Hashes, Ints] | None:
    """A column's values, ascending, and the label that goes with each. None if it is no giveaway."""
    rows = first_rows(pair(known.row_hashes, known.labels))
    values, codes = np.unique(cells(known.features, name)[rows], return_inverse=True)
    classes, labels = np.unique(known.labels[rows], return_inverse=True)
    if len(values) > min(MAX_VALUES * len(classes), len(rows) / MIN_ROWS):
        return None
    tally = np.bincount(codes * len(classes) + labels, minlength=len(values) * len(classes))
    counts = tally.reshape(len(values), -1)
    errors, by_guessing = len(rows) - counts.max(1).sum(), len(rows) - counts.sum(0).max()
    is_given = by_guessing >= MIN_ROWS and errors <= MAX_ERRORS * by_guessing
    return (values, np.array(classes[counts.argmax(1)])) if is_given else None


def without(view: DiffView, names: tuple[str, ...]) -> DiffView:
    """The same change in the other columns."""
    columns = view.current.views[0]
    kept = set(columns.names) - set(names)
    narrow, current = replace(columns.only(kept), renamed={}), view.current.only(kept)
    change = replace(view.change, row_hashes=current.row_hashes, giveaways=names)
    if not (trusted := view.trusted):
        return replace(view, change=change, current=current)
    assert trusted.hashes_in
    hashes = trusted.hashes_in(kept)

    def fetch(rows: Ints) -> Rows:
        whole = trusted.rows(rows)
        return Rows(narrow(whole.features), whole.labels, hashes[rows])

    change = replace(change, trusted_row_hashes=hashes)
    return replace(
        view, change=change, current=current, trusted=Version(fetch, trusted.places), originals=trusted
    )
