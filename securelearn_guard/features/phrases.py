"""Repeated phrases of a corpus, and whether each reads as part of its texts or as something put into them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.features.tokens import Tokens

MAX_PHRASE_TOKENS = 40
USUAL = 0.7  # a token that stands beside a phrase this often fixes its place
DISCOUNT = 0.85  # of each count, in the bigram models (Ney, Essen and Kneser, 1994)


class Phrases(NamedTuple):
    """Where some phrases of one length stand. The arrays have an entry for each occurrence."""

    length: int
    starts: Ints  # among the tokens, ascending
    ids: Ints  # which phrase it is

    def take(self, chosen: Mask) -> Phrases:
        return Phrases(self.length, self.starts[chosen], self.ids[chosen])


class Placement(NamedTuple):
    """For each occurrence, the log odds that it was inserted, from the tokens on either side of it.

    A phrase that belongs has neighbours of its own. Those of an inserted one belong to each other.
    """

    anywhere: Floats
    anchored: Floats  # at a fixed place, such as the start, the end or a full stop


@dataclass(frozen=True, eq=False)
class Corpus:
    """Texts, and a model of which token follows which."""

    tokens: Tokens

    def phrases(self, min_count: int) -> Iterator[Phrases]:
        """By length, those that occur so often."""
        ids = self.tokens.codes
        starts: Ints = np.arange(len(ids))
        for length in range(1, MAX_PHRASE_TOKENS + 1):
            found = Phrases(length, starts, ids).take(np.bincount(ids)[ids] >= min_count)
            if not len(found.ids):
                return
            yield found
            right = self._beside(found)[1]
            starts = found.starts[right != self._edge]
            ids = np.unique((found.ids * self._edge + right)[right != self._edge], return_inverse=True)[1]

    def placement(self, phrases: Phrases) -> Placement:
        left, right = self._beside(phrases)
        counts, (pairs, together) = np.bincount(phrases.ids)[phrases.ids], self._bigrams
        # Each side by the phrase's other occurrences.
        by_left, by_right = (
            self._smoothed(_pair_counts(phrases.ids, it) - 1, counts - 1, _kinds(phrases.ids, it), it)
            for it in (left, right)
        )
        # Each side by the other, as if the phrase were not there.
        places = np.searchsorted(pairs, keys := left * (self._edge + 1) + right).clip(max=len(pairs) - 1)
        seen = together[places] * (pairs[places] == keys)
        followers, leaders = (np.bincount(it) for it in np.divmod(pairs, self._edge + 1))
        rightwards = self._smoothed(seen, self._counts[left], followers[left], right)
        leftwards = self._smoothed(seen, self._counts[right], leaders[right], left)
        anywhere = np.log(self._counts[left] / self._counts.sum()) + rightwards - by_left - by_right
        anchored = np.full(len(counts), -np.inf)
        for side, odds in ((left, rightwards - by_right), (right, leftwards - by_left)):
            is_fixed = (
                np.bincount(phrases.ids, _pair_counts(phrases.ids, side) >= USUAL * counts)[phrases.ids] > 0
            )
            is_better = (
                np.bincount(phrases.ids, odds)[phrases.ids] > np.bincount(phrases.ids, anchored)[phrases.ids]
            )
            anchored = np.where(is_fixed & is_better, odds, anchored)
        return Placement(anywhere, anchored)

    @property
    def _edge(self) -> int:
        """The code of the start or end of a text."""
        return len(self.tokens.values)

    @cached_property
    def _neighbours(self) -> tuple[Ints, Ints]:
        """The code before each token, and the one after."""
        codes, is_first = self.tokens.codes, self.tokens.positions == 0
        return (
            np.where(is_first, self._edge, np.roll(codes, 1)),
            np.where(np.roll(is_first, -1), self._edge, np.roll(codes, -1)),
        )

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(np.r_[self.tokens.codes, np.full(np.sum(self.tokens.positions == 0), self._edge)])

    @cached_property
    def _bigrams(self) -> tuple[Ints, Ints]:
        codes, (before, after), size = self.tokens.codes, self._neighbours, self._edge + 1
        keys = np.r_[before * size + codes, codes[after == self._edge] * size + self._edge]
        return np.unique(keys, return_counts=True)

    def _beside(self, phrases: Phrases) -> tuple[Ints, Ints]:
        return self._neighbours[0][phrases.starts], self._neighbours[1][phrases.starts + phrases.length - 1]

    def _smoothed(self, seen: Ints, total: Ints, kinds: Ints, codes: Ints) -> Floats:
        """The log probability of tokens that were `seen` so often, among `total` of so many `kinds`."""
        usual = self._counts[codes] / self._counts.sum()
        return np.log(((seen - DISCOUNT).clip(0) + (DISCOUNT * kinds + 1) * usual) / (total + 1))


def _pair_counts(ids: Ints, codes: Ints) -> Ints:
    """For each entry, how many have both its id and its code."""
    _, places, counts = np.unique(ids * (codes.max() + 1) + codes, return_inverse=True, return_counts=True)
    return counts[places]


def _kinds(ids: Ints, codes: Ints) -> Ints:
    """For each entry, how many different codes the other entries with its id have."""
    counts = _pair_counts(ids, codes)
    return np.rint(np.bincount(ids, 1 / counts)).astype(int)[ids] - (counts == 1)
