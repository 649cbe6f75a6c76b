"""Record linkage: ways to pair rows that are no longer equal, and tests that the pairs are not chance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, first_rows
from securelearn_guard.diff.hashing import ODD, Pairs, canonical, common, mix, occurrences
from securelearn_guard.diff.rewrites import (
    MIN_ROWS,
    NEARLY_ALL,
    SAMPLE_ROWS,
    CodedColumn,
    ColumnPair,
    ranks,
    rotated_within,
    sample_of,
    unexplained,
    with_imputed,
)

Links = tuple[Ints, Ints]  # current rows, and the trusted row of each

MARGIN = 10  # how many times more pairs than chance would give must be found
DIMENSIONS = 8  # few enough for a k-d tree to be quick, and enough that rows seldom meet by chance
NEAR = 0.15  # standard deviations in a typical column
CLEAR = 2.5  # Lowe's ratio test: how many times farther the second nearest row must be
CERTAIN = 50  # the same, for a row on its own, when most added rows are not near a removed one
MAX_STEPS = 30_000_000  # of work on a search that may find nothing: rows times offsets, or times columns


# Rows as hashes and points


@dataclass(frozen=True, eq=False)
class Encoding:
    """The rows of both versions in one set of columns, in which unedited rows have equal values."""

    columns: Sequence[tuple[Floats, Floats, bool]]  # current values, trusted values, and if they are numbers

    def cell_hashes(self, side: int) -> Iterator[Hashes]:
        """Of each column. `side` is 0 for the current version and 1 for the trusted one."""
        for position, column in enumerate(self.columns):
            yield _hash_cells(np.asarray(column[side]), position)

    def hashes(self, side: int) -> Hashes:
        return sum(self.cell_hashes(side), np.zeros(np.size(self.columns[0][side]), np.uint64))

    def points(self) -> tuple[Floats, Floats]:
        """A random projection that keeps distances. Rows whose strings differ land far apart."""
        size = len(self.columns[0][0])
        total = size + len(self.columns[0][1])
        points, strings = np.zeros((DIMENSIONS, total), np.float32), np.zeros(total, np.uint64)
        width = sum(is_numeric for *_, is_numeric in self.columns)
        directions = np.random.default_rng(0).normal(size=(len(self.columns), DIMENSIONS, 1))
        for position, (current, trusted, is_numeric) in enumerate(self.columns):
            values = np.concatenate([current, trusted])
            if not is_numeric:
                strings += _hash_cells(values, position)
            elif len(known := trusted[np.isfinite(trusted)]):
                scores = np.nan_to_num((values - known.mean()) / (known.std() or 1), posinf=0, neginf=0)
                direction = directions[position] / np.sqrt(width * DIMENSIONS)
                points += direction.astype(np.float32) * scores.clip(-1e12, 1e12).astype(np.float32)
        located = points.T + mix(strings).view(np.int8).reshape(-1, DIMENSIONS) / np.float32(4)
        return located[:size], located[size:]


def _hash_cells(values: Floats, position: int) -> Hashes:
    return mix(canonical(values).view(np.uint64) + np.uint64((position + 1) * int(ODD) % 2**64))


# Guesses at most of the pairs


def by_unique(current: Hashes, trusted: Hashes) -> Links:
    """Pair the rows whose hash each version has once."""
    found = (np.unique(each, return_index=True, return_counts=True) for each in (current, trusted))
    rows, origins = (firsts[counts == 1] for _, firsts, counts in found)
    left, right = common(current[rows], trusted[origins])
    order = np.argsort(rows[left])
    return rows[left][order], origins[right][order]


def by_order(labels: Ints, trusted_labels: Ints) -> Links:
    """Pair rows in order. Rows that only one version has are skipped where that lines the labels up."""
    surplus = len(trusted_labels) - len(labels)
    (score, (rows, origins)), (other, (skipping, kept)) = (
        _skip_rows(labels, trusted_labels, surplus),
        _skip_rows(trusted_labels, labels, -surplus),
    )
    return (rows, origins) if score >= other else (kept, skipping)


def _skip_rows(labels: Ints, longer: Ints, surplus: int) -> tuple[float, Links]:
    """Sequence alignment by dynamic programming, with gaps in `longer` and at the ends alone.

    A gap that the lengths do not call for must mend `MIN_ROWS` labels, so that none is made to hide a flip.
    Gaps are few, since with enough of them any two lists of labels line up.
    """
    size = len(labels)
    few = min(
        max(surplus, 0) + int(np.sqrt(size)), int((1 - NEARLY_ALL) * size / 2), MAX_STEPS // MARGIN // size
    )
    offsets = few + 1
    padded = np.concatenate([longer, np.full(size + offsets, -2)])
    best, starts, scores = np.zeros(size + 1), [], []
    for offset in range(offsets):
        agrees = labels == padded[offset : offset + size]
        agreed = np.append(0, np.cumsum(agrees))
        lead = best - agreed if offset else best
        peak = np.maximum.accumulate(lead)
        starts.append(np.maximum.accumulate(np.where(lead == peak, np.arange(size + 1), 0)) * (offset > 0))
        best = agreed + peak
        scores.append(best[-1] - MIN_ROWS * abs(offset - max(surplus, 0)) * (offset > 0 or surplus > 0))
    origins, stop = np.arange(size), size
    for offset in range(int(np.argmax(scores)), 0, -1):
        start = starts[offset][stop]
        origins[start:stop] += offset
        stop = start
    rows = np.flatnonzero(origins < len(longer))
    return max(scores), (rows, origins[rows])


def is_kept(pair: ColumnPair) -> bool:
    """Whether a column holds nearly the same values as before, in whichever rows."""
    if not pair.comparable:
        return False
    smaller, larger = sorted((np.sort(it) for it in _as_it_is(pair)[:2]), key=len)
    places = np.sort(sample_of(len(smaller)))
    copies = places - np.searchsorted(smaller, smaller[places])
    held = occurrences(larger, smaller[places])
    return bool(np.mean(copies < held) >= NEARLY_ALL**2)


def by_kept_columns(columns: Sequence[ColumnPair]) -> Iterator[Links]:
    if kept := [pair for pair in columns if is_kept(pair)]:
        encoding = Encoding([(pair.current.normalized, pair.trusted.normalized, False) for pair in kept])
        yield by_unique(encoding.hashes(0), encoding.hashes(1))


def by_ranks(columns: Sequence[ColumnPair], labels: Ints, trusted_labels: Ints, *, whole: bool) -> Links:
    """Pair nearest neighbours, once each trusted column is mapped onto the current one by its quantiles.

    Labels choose among rows that are equal, and only if `columns` are the `whole` of the current features.
    """
    best: Links = np.empty(0, np.intp), np.empty(0, np.intp)
    for encoding in _quantile_encodings(columns):
        (points, trusted_points), hashes = encoding.points(), encoding.hashes(1)
        # The mapping itself lines one column up, so a row must be clear by more than a rank or two.
        found = nearest_of_most(points, trusted_points, hashes, 2 / len(points))
        if found is None:
            continue
        targets = np.where(found >= 0, hashes[found], ~hashes[0])
        if whole and len(encoding.columns) == len(columns):
            pairs = Pairs(len(points), len(hashes)).join([targets, labels], [hashes, trusted_labels])
            links = pairs.join([targets], [hashes]).linked()
        else:
            links = by_unique(targets, hashes)
        best = max(best, links, key=lambda each: len(each[0]))
        if len(best[0]) > NEARLY_ALL * min(len(points), len(hashes)):
            break
    return best


def _quantile_encodings(columns: Sequence[ColumnPair]) -> Iterator[Encoding]:
    """Guesses at the rewrite. Recoded categories are left out, or taken to keep their order or frequency."""
    kept = [pair for pair in columns if is_kept(pair)]
    numbers = [pair for pair in columns if pair.numeric and pair not in kept]
    recoded = [pair for pair in columns if not (pair.numeric or pair in kept or pair.trusted.kind == "text")]
    as_they_are = [_as_it_is(pair) for pair in kept]
    mapped = [_by_quantile(pair, pair.current.values, pair.trusted.values) for pair in numbers]
    if as_they_are or mapped:
        yield Encoding(as_they_are + mapped)
    # Numbers may just be rounded or jittered, among rows that were replaced and so shift the quantiles.
    if any(_has_moved(pair.trusted.values, new) for pair, (_, new, _) in zip(numbers, mapped, strict=True)):
        yield Encoding(as_they_are + [_as_it_is(pair) for pair in numbers])
    for key in (_sort_order, _frequency) if recoded else ():
        guessed = [_by_quantile(pair, key(pair.current), key(pair.trusted)) for pair in recoded]
        yield Encoding(as_they_are + mapped + guessed)
    # Values can stay the same but not in the same rows, as when 1 is taken from each of 1 to 20.
    if any(pair.numeric for pair in kept):
        shifted = [_by_quantile(it, it.current.values, it.trusted.values) for it in kept if it.numeric]
        yield Encoding([each for each in as_they_are if not each[2]] + mapped + shifted)


def _has_moved(before: Floats, after: Floats) -> bool:
    is_known = np.isfinite(before) & np.isfinite(after)
    before, after = before[is_known], after[is_known]
    return bool(len(before) and np.abs(after - before).mean() > before.std() * NEAR / CERTAIN)


def _as_it_is(pair: ColumnPair) -> tuple[Floats, Floats, bool]:
    current = pair.current.normalized
    return current, with_imputed(current, pair.trusted.normalized), pair.numeric


def _sort_order(column: CodedColumn) -> Floats:
    """A missing cell comes first, where encoders put it: as -1, or with no column hot."""
    order = column.look_up(column.vocabulary.order) if column.vocabulary else column.values
    return np.where(np.isnan(order), -np.inf, order)


def _frequency(column: CodedColumn) -> Floats:
    _, groups, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    return counts[groups] + ranks(_sort_order(column))


def _by_quantile(pair: ColumnPair, keys: Floats, trusted_keys: Floats) -> tuple[Floats, Floats, bool]:
    """Give each trusted row the current value at its own quantile. Missing cells may have been imputed."""
    values, is_missing = pair.current.values, np.isnan(trusted_keys)
    ordered = np.sort(values) if keys is values else values[np.argsort(keys)]
    ordered, fill = ordered[: np.count_nonzero(~np.isnan(keys))], np.nan
    if is_missing.any() and len(ordered) == len(values):
        distinct, counts = np.unique(ordered, return_counts=True)
        fill = float(distinct[counts.argmax()])
        ordered = np.delete(
            ordered, np.flatnonzero(ordered == fill)[: round(is_missing.mean() * len(values))]
        )
    mapped = np.full(len(trusted_keys), fill)
    if len(ordered) and not is_missing.all():
        mapped[~is_missing] = ordered[(ranks(trusted_keys[~is_missing]) * len(ordered)).astype(np.intp)]
    return values, mapped, pair.numeric


# Evidence that pairs are real


def disagreements(columns: Iterable[ColumnPair], links: Links, labels: Ints | None = None) -> Floats:
    """`unexplained` for each column that can show it.

    Given the trusted `labels`, it is a test of the pairs, which must also do better than `lagged` ones.
    """
    chosen, found = sample_of(len(links[0])), []
    rows, others, origins = links[0][chosen], lagged(links[0])[chosen], links[1][chosen]
    classes = None if labels is None else labels[origins]
    for pair in columns:
        share = unexplained(pair.take(rows, origins), classes)
        null = 1 if labels is None else unexplained(pair.take(others, origins), classes)
        if share is not None and null != 0:
            found.append(share / min(1, null or 1))
    return np.array(found)


def lagged(rows: Ints) -> Ints:
    """Each row's neighbour a few rows on. Two slow time series can agree by chance, but then so do these."""
    return np.roll(rows, -MIN_ROWS)


def label_agreement(labels: Ints, trusted_labels: Ints) -> float:
    """From 0 for chance to 1: Youden's J, averaged over classes, allowing for renamed ones."""
    is_known = (labels >= 0) & (trusted_labels >= 0)
    labels, trusted_labels = labels[is_known], trusted_labels[is_known]
    if len(labels) < MIN_ROWS:
        return 0
    size = int(max(labels.max(), trusted_labels.max())) + 1
    now, before = (np.bincount(each, minlength=size) for each in (labels, trusted_labels))
    moves, counts = np.unique(trusted_labels.astype(np.int64) * size + labels, return_counts=True)
    sources, targets = np.divmod(moves, size)
    gains = counts / before[sources] - (now[targets] - counts) / np.maximum(1, len(labels) - before[sources])
    best = np.zeros(size)
    np.maximum.at(best, sources, np.where((sources == targets) | (now[sources] == 0), gains, 0))
    return float(np.average(best, weights=np.sqrt(before))) if np.count_nonzero(before) > 1 else 0


def neighbours_agree(
    current: Sequence[CodedColumn],
    later: Sequence[CodedColumn],
    trusted: Sequence[CodedColumn],
    classes: Ints,
) -> bool:
    """Whether the nearest row of a class in the trusted columns is also near in the current ones.

    The rows are paired, and in the order of the file. There are two nulls, which both keep any drift through
    the file: the same rows rotated within their class, and the `lagged` rows in `later`.
    """
    is_rival = (classes[:, None] == classes) & ~np.eye(len(classes), dtype=bool)
    rows, distances = np.flatnonzero(is_rival.any(axis=1)), _distances(current)
    if len(rows) < MIN_ROWS:
        return False
    nearest = np.where(is_rival, _distances(trusted), np.inf).argmin(axis=1)

    def places(between: Floats) -> Floats:
        signs = np.sign(between[np.arange(len(classes)), nearest][:, None] - between)
        return (signs * is_rival).sum(axis=1)[rows] / is_rival.sum(axis=1)[rows]

    rotated = rotated_within(classes)
    gains = [places(null) - places(distances) for null in (distances[rotated][:, rotated], _distances(later))]
    return all(each.mean() > MIN_ROWS * each.std() / np.sqrt(len(rows)) for each in gains)  # standard errors


def _distances(columns: Sequence[CodedColumn]) -> Floats:
    """Squared, between ranks. Two categories are as far apart as two ranks are on average."""
    numbers = np.array([ranks(each.magnitudes) for each in columns if each.kind != "category"], ndmin=2)
    total = np.zeros((len(columns[0].values),) * 2)
    if numbers.size:
        norms = (numbers**2).sum(axis=0)
        total += norms[:, None] + norms - 2 * numbers.T @ numbers
    for codes in (ranks(each.values) for each in columns if each.kind == "category"):
        total += (codes[:, None] != codes) / 6
    return total.round(9)


def beyond_chance(found: int, added: int, removed: int, alike: int, sample: int) -> bool:
    """Whether `found` likenesses are far more than expected, if `alike` pairs of a sample are as alike."""
    scale = MARGIN * added * removed / max(1, sample * (sample - 1) // 2)
    # A sample with no such pair may just be too small to show one, unless most rows were found.
    return found > scale * (alike if 2 * found >= min(added, removed) else alike + 1)


def agree_beyond_chance(added: Hashes, removed: Hashes, sample: Hashes) -> bool:
    """Each is a hash of some of the columns; `sample` is of trusted rows that differ in some column."""
    counts = np.unique(sample, return_counts=True)[1]
    found, alike = len(common(added, removed)[0]), int(counts @ (counts - 1)) // 2
    return beyond_chance(found, len(added), len(removed), alike, len(sample))


# Near copies


def nearest_of_most(added: Floats, removed: Floats, hashes: Hashes, blur: float = 0) -> Ints | None:
    """For each added row, the removed row that is clearly nearest, or -1. None unless most rows have one.

    In a few dense columns, some unrelated rows are near by chance, but never half of them.
    """
    search, trial = _Search(removed, hashes), added[sample_of(len(added))]
    found = search.nearest(trial, CLEAR, NEAR * CLEAR, blur)
    if np.mean(found >= 0) * len(added) < min(len(added), len(removed)) / 2:
        return None
    # The search is far quicker if it goes little farther than rows were seen to move.
    moves = np.linalg.norm(trial[found >= 0] - removed[found[found >= 0]], axis=1)
    farthest = NEAR if len(added) <= SAMPLE_ROWS else min(NEAR, 2 * (float(moves.max()) + blur) + 1e-6)
    return search.nearest(added, CLEAR, farthest * CLEAR, blur)


def near_copies(added: Floats, removed: Floats, hashes: Hashes, sample: Floats, margin: float) -> Ints:
    """For each added row, the first removed row that it is clearly a near copy of, or -1.

    It must be `margin` times nearer than the next. `sample` holds distinct trusted rows, which show how often
    unrelated ones are that near.
    """
    search, radius = _Search(removed, hashes), NEAR * CLEAR / margin
    close = np.isfinite(search.tree.query(added, distance_upper_bound=radius, workers=-1)[0])
    found, usual = np.full(len(added), -1), _Search(sample, np.arange(len(sample), dtype=np.uint64)).tree
    alike = (usual.count_neighbors(usual, radius) - len(sample)) // 2
    if beyond_chance(int(close.sum()), len(added), len(removed), alike, len(sample)):
        found[close] = search.nearest(added[close], margin, NEAR * CLEAR)
    return found


class _Search:
    """A k-d tree of one point for each distinct hash."""

    def __init__(self, points: Floats, hashes: Hashes) -> None:
        from scipy.spatial import KDTree  # takes 0.3 s, and most changes do not get this far

        self._firsts = first_rows(hashes)
        self.tree = KDTree(points[self._firsts], balanced_tree=False)

    def nearest(self, points: Floats, margin: float, reach: float, blur: float = 0) -> Ints:
        distances, rows = self.tree.query(points, k=2, distance_upper_bound=reach, workers=-1)
        clear = np.maximum(distances[:, 0], min(blur, NEAR)) * margin <= np.minimum(distances[:, 1], reach)
        return np.where(clear, np.append(self._firsts, -1)[rows[:, 0]], -1)
