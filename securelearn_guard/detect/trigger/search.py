"""Finds sets of exact values that the rows of one class share."""

from collections.abc import Iterator, Mapping

import numpy as np

from securelearn_guard.arrays import Array, Floats, Ints, Mask
from securelearn_guard.detect.trigger.marks import LEAST_ROWS, MOST_SEEDS
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.hashing import occurrences

COINCIDENCE = 12.0  # minus the log of a chance too small to believe
MANY_VALUES = 20  # a column with this many is a measurement, not a code

Cells = Mapping[int, float]


def holders(numbers: Array, cells: Cells) -> Mask:
    return (numbers[:, list(cells)] == np.array(list(cells.values()), numbers.dtype)).all(1)


def shared_cells(rows: Rows, trusted: Rows | None) -> Iterator[tuple[Cells, int]]:
    """Each set of cells, with its label."""
    numbers, explained = rows.features.numbers, np.zeros(len(rows), bool)
    for _, column, value, label in sorted(_seeds(rows, trusted), reverse=True)[:MOST_SEEDS]:
        seeded = np.flatnonzero(holders(numbers, {column: value}) & (rows.labels == label))
        if explained[seeded].mean() < 0.5:
            cells = _grow(numbers, seeded, column)
            explained[seeded[holders(numbers[seeded], cells)]] = True
            yield cells, label


def _seeds(rows: Rows, trusted: Rows | None) -> Iterator[tuple[float, int, float, int]]:
    """For each column, the value that one class holds more often than anything explains."""
    mix = np.bincount(rows.labels).clip(1) / len(rows)
    columns = np.ascontiguousarray(rows.features.numbers.T)
    ordered = np.sort(columns, kind="stable" if columns.itemsize == 1 else None)
    repeats = ordered[:, LEAST_ROWS - 1 :] == ordered[:, : 1 - LEAST_ROWS]
    for column in np.flatnonzero(repeats.any(1)).tolist():
        values, counts = _tabulate(columns[column], ordered[column], rows.labels, len(mix))
        labels, most, totals = counts.argmax(1), counts.max(1), counts.sum(1)
        if trusted:
            held = occurrences(np.sort(trusted.features.numbers[:, column]), values)
            scores = _surprise(most, (held + 0.5) / len(trusted) * len(rows) * mix[labels])
        else:
            beside = np.convolve(totals, [1, 1, 0, 1, 1])[2:-2] / 4 + 0.5
            spike = _surprise(most, beside) * (len(values) >= MANY_VALUES)
            scores = (spike - most * np.log(mix[labels])) * (most >= 0.7 * totals) * (totals < len(rows) / 4)
        scores[(most < LEAST_ROWS) | ~np.isfinite(values)] = 0
        if scores[best := scores.argmax()] > COINCIDENCE / 3:
            yield float(scores[best]), column, values[best].item(), int(labels[best])


def _tabulate(column: Array, ordered: Array, labels: Ints, classes: int) -> tuple[Array, Ints]:
    """A column's values, and values x classes: how many rows hold each."""
    if column.dtype == np.uint8:  # pixels need no search
        values, codes = np.arange(256, dtype=np.uint8), column.astype(np.intp)
    else:
        values = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
        codes = np.searchsorted(values, column)  # a gap lands past the end
    counts = np.bincount(codes * classes + labels, minlength=(len(values) + 1) * classes)
    return values, counts.reshape(-1, classes)[:-1]


def _surprise(count: Array, expected: Array) -> Floats:
    """Minus the log of the chance of so high a Poisson count."""
    count = np.maximum(count, expected)
    return count * np.log(count / expected) - count + expected


def _grow(numbers: Array, seeded: Ints, column: int) -> Cells:
    """The seed, and the other values that most of its rows share, far more often than other rows do."""
    inside = np.sort(numbers[seeded[:300]], 0)
    # A value that a third of the rows hold lies at one of these ranks.
    tries = inside[[len(inside) // 4, len(inside) // 2, 3 * len(inside) // 4]]
    others = np.delete(np.arange(len(numbers)), seeded)[:: len(numbers) // 500 + 1]
    usual = ((numbers[others] == tries[:, None]).sum(1) + 0.5) / (len(others) + 1)
    share = (inside == tries[:, None]).mean(1).clip(usual, 0.9999)
    scores = len(inside) * (share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual)))
    values, scores = np.take_along_axis(tries, scores.argmax(0)[None], 0)[0], scores.max(0)
    cells, held = {column: numbers[seeded[0], column].item()}, seeded
    for other in np.argsort(-scores)[: (scores > COINCIDENCE).sum()].tolist():
        kept = held[numbers[held, other] == values[other]]
        if other != column and len(kept) >= max(LEAST_ROWS, (0.3 if len(cells) == 1 else 0.9) * len(held)):
            cells[other], held = values[other].item(), kept
    return cells
