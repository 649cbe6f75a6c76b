"""Line up the columns of two versions: which are shared, renamed, rounded, rescaled or rewritten."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrays import Floats, Hashes
from securelearn_guard.diff.hashing import ODD, canonical, fingerprint, hash_words
from securelearn_guard.diff.pairs import Pairs, common
from securelearn_guard.diff.rescaling import find_rescaling, find_rounding
from securelearn_guard.diff.view import View, is_array
from securelearn_guard.formats.table import Features, Table

QUANTILES = np.linspace(0.02, 0.98, 25)
ALIKE = 0.3  # the most that the profiles of one column differ by, once rows were added or removed
RIVALS = 4  # how many of the columns with the nearest profiles are compared value by value


def find_renamed(
    current: Features, trusted: Features, new: Sequence[str], old: Sequence[str]
) -> dict[str, str]:
    """New name -> old name. Of columns that are equally alike, the next in order is taken."""
    if not new or not old:
        return {}
    ours, theirs = kinds(current), kinds(trusted)
    profiles, old_kinds = (
        np.array([_profile(trusted, name) for name in old]),
        np.array([theirs[name] for name in old]),
    )
    scales = np.abs(profiles - np.median(profiles, axis=1, keepdims=True)).sum(axis=1) + 1e-12
    candidates = []
    for position, name in enumerate(new):
        gaps = np.abs(profiles - _profile(current, name)).sum(axis=1) / scales
        gaps[old_kinds != ours[name]] = np.inf
        rivals = {*np.argsort(gaps, kind="stable")[:RIVALS].tolist(), min(position, len(old) - 1)}
        for rival in (each for each in rivals if gaps[each] <= ALIKE):
            overlap = len(common(cells(current, name), cells(trusted, old[rival]))[0])
            candidates.append((-overlap, gaps[rival], abs(rival - position), name, old[rival]))
    renamed: dict[str, str] = {}
    taken = set()
    for *_, name, rival_name in sorted(candidates):
        if name not in renamed and rival_name not in taken:
            renamed[name] = rival_name
            taken.add(rival_name)
    return renamed


def kinds(features: Features) -> dict[str, str]:
    groups = {"number": features.number_names, "category": features.categories, "text": features.texts}
    return {name: kind for kind, names in groups.items() for name in names}


def cells(features: Features, name: str) -> Hashes:
    if name in features.words:
        return hash_words(features.words[name], ODD)
    return canonical(features.numbers[:, features.number_names.index(name)]).view(np.uint64)


def _profile(features: Features, name: str) -> Floats:
    """The quantiles and mean of numbers; for words, the share of the rows in each of some hash buckets."""
    if name in features.texts:
        return np.zeros(len(QUANTILES) + 1)
    if name in features.categories:
        buckets = (cells(features, name) % np.uint64(len(QUANTILES) + 1)).astype(np.intp)
        return np.bincount(buckets, minlength=len(QUANTILES) + 1) / len(features)
    column = np.nan_to_num(cells(features, name).view(np.float64), posinf=0, neginf=0)
    return np.append(np.quantile(column, QUANTILES), column.mean())


WIDEST_SHUFFLE = 200  # in a wider array of the same width, no one moves columns about
STUDIED_CELLS = 2_000_000


@dataclass(frozen=True)
class Alignment:
    current: View
    trusted: View  # the same columns under the same names
    lost: tuple[str, ...] = ()  # trusted features that are gone, emptied or of another kind
    gained: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        return not (self.trusted.rounding or self.trusted.single)

    @property
    def blurred(self) -> bool:
        """Whether the shared columns say less about a row than the trusted version's did."""
        return bool(self.lost or self.trusted.rounding)

    def matches(self, current: Table, trusted: Table) -> int:
        ours, theirs = self.current(current.features), self.trusted(trusted.features)
        return len(Pairs(len(current), len(trusted)).join([fingerprint(ours)], [fingerprint(theirs)]))


def align(current: Table, trusted: Table) -> Alignment:
    if is_array(current) or is_array(trusted):
        return _align_arrays(current, trusted)
    plain = _share(current, trusted)
    ours, theirs = current.reading.columns, trusted.reading.columns
    gained, lost = set(plain.gained) - set(theirs), set(plain.lost) - set(ours)
    new, old = [name for name in ours if name in gained], [name for name in theirs if name in lost]
    guesses = [find_renamed(current.features, trusted.features, new, old)]
    if len(new) == len(old):
        guesses.insert(0, dict(zip(new, old, strict=True)))
    kept = {name: name for name in plain.current.names}
    options = [_share(current, trusted, kept | guess) for guess in guesses if guess]
    if not options:
        return plain
    scores = [_worth(option, current, trusted) for option in options]
    if max(scores) == 0 and not guesses[-1]:
        return plain
    best = options[int(np.argmax(scores))] if max(scores) else options[-1]
    # Unrelated columns can be distributed alike, but then rows that matched without them no longer do.
    return plain if kept and 2 * best.matches(current, trusted) < plain.matches(current, trusted) else best


def _worth(option: Alignment, current: Table, trusted: Table) -> int:
    """The fewer the columns, the more rows match by chance."""
    return option.matches(current, trusted) * len(option.current.names) ** 2


def rounded(alignment: Alignment, current: Table, trusted: Table) -> Alignment:
    """The alignment, at whichever precision and in whichever units it matches most rows."""
    ours, theirs = alignment.current(current.features), alignment.trusted(trusted.features)
    if is_array(current):
        step = max(1, ours.numbers.size // STUDIED_CELLS, theirs.numbers.size // STUDIED_CELLS)
        found = [find_rounding(ours.numbers[::step].ravel(), theirs.numbers[::step].ravel())]
        found *= len(ours.number_names)
    else:
        found = [find_rounding(a, b) for a, b in zip(ours.numbers.T, theirs.numbers.T, strict=True)]
    rounding = {name: each for name, each in zip(ours.number_names, found, strict=True) if each}
    options = [
        replace(
            alignment,
            current=replace(alignment.current, single=single),
            trusted=replace(alignment.trusted, single=single, rounding=columns),
        )
        for columns in ([{}, rounding] if rounding else [{}])
        for single in (False, True)
    ]
    matches = [option.matches(current, trusted) for option in options]
    if len(current) == len(trusted) > 2 * max(matches):
        columns = zip(ours.number_names, ours.numbers.T, theirs.numbers.T, strict=True)
        units = {name: each for name, new, old in columns if (each := find_rescaling(new, old))}
        rescaled = replace(alignment, trusted=replace(alignment.trusted, rounding={**rounding, **units}))
        if units and 2 * rescaled.matches(current, trusted) > len(current) + max(matches):
            return rescaled
    return options[int(np.argmax(matches))]


def steady_columns(alignment: Alignment, current: Table, trusted: Table) -> set[str]:
    """The shared columns that still hold mostly the same values, and so may tell which row is which."""
    ours, theirs = alignment.current(current.features), alignment.trusted(trusted.features)
    enough = 0.8 * min(len(current), len(trusted))
    return {
        name
        for name in alignment.current.names
        if len(common(cells(ours, name), cells(theirs, name))[0]) >= enough
    }


def _align_arrays(current: Table, trusted: Table) -> Alignment:
    """An array's columns have no names, so one that is added or moved shifts those after it."""
    new, old = current.features.number_names, trusted.features.number_names
    in_order = dict(zip(new, old, strict=False))
    if len(new) == len(old) and (len(new) > WIDEST_SHUFFLE or current.features.image_shape):
        return _share(current, trusted, in_order)
    options = [_share(current, trusted, in_order)]
    if not current.features.image_shape:
        moved = find_renamed(current.features, trusted.features, new, old)
        # A few columns, such as those of zeros, look the same in any units.
        is_chance = len(new) == len(old) and 2 * len(moved) < len(new)
        options += [_share(current, trusted, moved)] if moved and not is_chance else []
    scores = [_worth(option, current, trusted) for option in options]
    if max(scores) or len(new) == len(old) or len(options[-1].lost) == 0:
        return options[int(np.argmax(scores))]
    return _share(current, trusted, {})


def _share(current: Table, trusted: Table, names: Mapping[str, str] | None = None) -> Alignment:
    """`names` gives the trusted name of each column that may be shared, if it is not its own."""
    ours, theirs = kinds(current.features), kinds(trusted.features)
    names = {name: name for name in ours} if names is None else names
    blank, was_blank = _empty(current.features), _empty(trusted.features)
    shared = {
        new: old
        for new, old in names.items()
        if ours[new] == theirs.get(old) and (is_array(current) or (new in blank) == (old in was_blank))
    }
    view = View.of(current).only(set(shared))
    renamed = {new: old for new, old in shared.items() if new != old}
    lost, gained = sorted(theirs.keys() - shared.values()), sorted(ours.keys() - shared.keys())
    return Alignment(view, replace(view, renamed=renamed), tuple(lost), tuple(gained))


def _empty(features: Features) -> set[str]:
    suspects = np.flatnonzero(np.isnan(features.numbers[:100]).all(axis=0))
    empty = {features.number_names[each] for each in suspects if np.isnan(features.numbers[:, each]).all()}
    return empty | {name for name, column in features.words.items() if (column.codes < 0).all()}
