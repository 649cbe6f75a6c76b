"""Choose a bounded sample of rows by hash, so that the order of the rows changes nothing."""

import numpy as np

from securelearn_guard.arrays import Hashes, Ints
from securelearn_guard.diff.hashing import combine, mix, seed
from securelearn_guard.diff.pairs import distinct

CLASS_FLOOR = 100  # rows that a small class is topped up to, as long as that at most doubles the sample


def choose(row_hashes: Hashes, labels: Ints, size: int) -> Ints:
    """Positions of `size` labelled rows, and more from small classes, in the order of their hashes."""
    rows = np.flatnonzero(labels >= 0)
    labels = labels[rows]
    ranks = _ranks(combine([row_hashes[rows], labels]))
    if len(rows) > size:
        kept = _top_up(ranks, labels, size)
        rows, ranks = rows[kept], ranks[kept]
    return rows[np.argsort(ranks)]


def _ranks(hashes: Hashes) -> Hashes:
    # Each copy of a row has a draw of its own. Every draw depends on all the rows, so that the author
    # of a change cannot shape a row to land in the sample or out of it.
    hashes = distinct(hashes)
    return mix(hashes ^ seed(np.sort(hashes).tobytes()))


def _top_up(ranks: Hashes, labels: Ints, size: int) -> Ints:
    kept = ranks < np.partition(ranks, size)[size]
    counts = np.bincount(labels)
    floor = min(CLASS_FLOOR, max(2, size // int(np.count_nonzero(counts))))
    short = np.bincount(labels[kept], minlength=len(counts)) < np.minimum(counts, floor)
    rows = np.flatnonzero(short[labels])
    rows = rows[np.lexsort((ranks[rows], labels[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    kept[rows[places < floor]] = True
    return np.flatnonzero(kept)
