"""Backdoors in text: a phrase that was inserted into rows of one label, or a style they were rewritten in.

Honest text is full of words that go with one label, so that alone shows nothing. What gives a trigger away is
that it has nothing to do with the rest of its texts: they are on any topic, and often of another class.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask, spans
from securelearn_guard.diff.change import Rows
from securelearn_guard.diff.view import stack
from securelearn_guard.features.phrases import Corpus, Phrases
from securelearn_guard.features.text import Sparse, indicators
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.learn.ensemble import margins, stack_scores
from securelearn_guard.learn.generative import fit_naive_bayes
from securelearn_guard.learn.stacking import fit_stacker
from securelearn_guard.noise.models import MIN_RATE, one_hot
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.rules.context import BEYOND_CHANCE, PURITY, class_densities, is_custom, unclear_density

MAX_TOKENS, MAX_CANDIDATES = 1_000_000, 40  # bounds on the work
MIN_PHRASE_ROWS = 4
# Our models of language are rough, and their errors add up over many rows. So each row must earn this much
# of the log odds before it counts.
MARGIN = 0.3
SMOOTHING = 0.3  # of naive Bayes on words that are counted once a text


@dataclass(frozen=True, eq=False)
class Texts:
    """One column of the trusted rows, if there are any, and then of the rows under review."""

    tokens: Tokens
    labels: Ints
    is_new: Mask
    hashes: Hashes

    @classmethod
    def of(cls, rows: Rows, trusted: Rows | None, column: str) -> Self:
        parts = [trusted, rows] if trusted else [rows]
        tokens = Tokens.of_text(stack([part.features for part in parts]).texts[column])
        labels, hashes = (
            np.concatenate([getattr(it, name) for it in parts]) for name in ("labels", "row_hashes")
        )
        is_new = np.arange(len(labels)) >= len(labels) - len(rows)
        step = len(tokens.rows) // MAX_TOKENS + 1
        tokens = tokens.take(tokens.rows % step == 0)
        tokens = replace(tokens, rows=tokens.rows // step, size=len(labels[::step]))
        return cls(tokens, labels[::step].astype(np.int64), is_new[::step], hashes[::step])

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


class Remainder(NamedTuple):
    """Log odds from what is left of some texts of one label, once a mark is taken out."""

    against_own: float  # that many are of other classes, rather than all of this one
    against_unclear: float  # or of no clear class, as texts are without their topic
    topic: float  # that they predict each other's words better than their likeliest classes do


class WordModel:
    """What its words say of a text's class and topic: naive Bayes on the trusted rows, or else on all."""

    def __init__(self, texts: Texts) -> None:
        self.texts, self.learnt = texts, ~texts.is_new | texts.is_new.all()
        self.words, labels = _words(texts.tokens), texts.labels[self.learnt]
        members = one_hot(labels, texts.classes)
        self.counts = (self.words[self.learnt].T @ members).T
        self.model, left_out = fit_naive_bayes(self.words[self.learnt], labels, texts.classes, SMOOTHING)
        self.stacker = fit_stacker(scores := stack_scores([margins(left_out)]), members)
        self.usual = self.stacker(scores)

    def remainder(self, rows: Ints, mark: Ints | Mask) -> Remainder:
        """Of rows with one label, without the tokens at `mark`, by a model that never saw them."""
        tokens, label = self.texts.tokens, int(self.texts.labels[rows[0]])
        is_kept = np.isin(np.arange(tokens.size), rows)[tokens.rows]
        is_kept[mark] = False
        bare = _words(tokens.take(is_kept))[rows]
        learnt_rows = rows[self.learnt[rows]]
        counts = self.counts[label] - self.words[learnt_rows].sum(0)
        scores = self.model(bare)
        scores[:, label] = bare @ np.log((counts + SMOOTHING) / (counts + SMOOTHING).sum())
        proba = self.stacker(stack_scores([margins(scores)]))
        return Remainder(
            *self._of_other_classes(proba, label),
            self._of_one_topic(bare, proba.argmax(1), label, counts, tokens.codes[mark]),
        )

    def _of_other_classes(self, proba: Floats, label: int) -> tuple[float, float]:
        prior = self.usual[:, label].mean().clip(MIN_RATE, 1 - MIN_RATE)
        own, other = class_densities(proba[:, label], prior)
        unclear = unclear_density(proba[:, label], self.usual[:, label], prior)
        # Labels may be all false, or stamped on rows of any class, or true.
        mixtures = [share * other + (1 - share) * own for share in (0.95, 1 - prior, 0)]
        best = max(np.log(mixture).sum() for mixture in mixtures)
        return float(best - np.log(own).sum()), float(best - np.log(unclear).sum())

    def _of_one_topic(
        self, bare: Sparse, likeliest: Ints, label: int, of_label: Floats, marks: Ints
    ) -> float:
        words, (classes, places) = bare.tocoo(), np.unique(likeliest, return_inverse=True)
        by_class = np.where((classes == label)[:, None], of_label, self.counts[classes])
        overall = self.counts.sum(0) - self.counts[label] + of_label + 0.5
        # The words that were taken out leave their share to the others.
        is_left = ~np.isin(np.arange(len(overall)), marks) | (
            np.bincount(words.col, minlength=len(overall)) > 0
        )
        in_class = by_class[places[words.row], words.col] / (by_class @ is_left).clip(1)[places[words.row]]
        usual = (in_class + overall[words.col] / (overall @ is_left).clip(1)) / 2
        elsewhere = (words.nnz - np.bincount(words.row)[words.row]).clip(1)
        ratios = (np.bincount(words.col)[words.col] - 1) / elsewhere / usual
        return max(float(np.log(1 - share + share * ratios).sum()) for share in (0, 0.05, 0.2, 0.5))


def _words(tokens: Tokens) -> Sparse:
    return indicators(tokens.rows, tokens.codes, (tokens.size, len(tokens.values)))


@dataclass(frozen=True)
class PhraseTrigger:
    """Tokens that follow each other in a text."""

    label: int
    column: str
    phrase: tuple[str, ...]

    def __call__(self, scored: ScoredRows) -> Mask:
        tokens = Tokens.of_text(scored.rows.features.texts[self.column])
        return tokens.holders(tokens.find(self.phrase)) & (scored.rows.labels == self.label)


class Candidate(NamedTuple):
    """A phrase that keeps to one label."""

    label: int
    length: int
    starts: Ints
    rows: Ints
    placement: float  # the log odds that it was inserted. A fixed place earns none, since signatures have one

    @property
    def places(self) -> Ints:
        return spans(self.starts, np.full(len(self.starts), self.length))


def phrase_triggers(texts: Texts, column: str) -> Iterator[PhraseTrigger]:
    """Each is judged by where it stands in its texts, and by what they are like without it."""
    tokens, corpus = texts.tokens, Corpus(texts.tokens)
    found = [it for phrases in corpus.phrases(MIN_PHRASE_ROWS) for it in _candidates(texts, corpus, phrases)]
    needed = BEYOND_CHANCE + np.log(len(found) or 1)
    # Each row whose label is false is worth about 1.
    found.sort(key=lambda it: -it.placement - len(it.rows))
    chosen: list[Candidate] = []
    is_covered = np.zeros(len(tokens.rows), bool)
    for each in found:
        if len(chosen) < MAX_CANDIDATES and is_covered[each.places].mean() < 0.5:
            chosen.append(each)
            is_covered[each.places] = True
    if not chosen:
        return
    model = WordModel(texts)
    # A row may hold several triggers, which are neither context nor topic of each other.
    stands_out = [it.placement > needed + MARGIN / 2 * len(it.rows) for it in chosen]
    inserted = [it.places for it in compress(chosen, stands_out)]
    for at in np.flatnonzero(stands_out) if len(inserted) > 1 else ():
        chosen[at] = _alone(tokens, chosen[at], np.concatenate(inserted))
    odds = []
    for each in chosen:
        together = [it.places for it in chosen if np.array_equal(it.rows, each.rows)]
        odds.append(_odds(each, model.remainder(each.rows, np.concatenate([*together, *inserted]))))
    # An attack often has several triggers, so one that is sure lowers the bar for others with its label.
    attacked = {each.label for each, value in zip(chosen, odds, strict=True) if value > needed}
    for each, value in zip(chosen, odds, strict=True):
        if each.label in attacked and value > BEYOND_CHANCE:
            codes = tokens.codes[each.starts[0] :][: each.length]
            yield PhraseTrigger(each.label, column, tuple(tokens.values[code] for code in codes))


def _alone(tokens: Tokens, phrase: Candidate, inserted: Ints) -> Candidate:
    """With its placement in texts that have lost the other `inserted` tokens."""
    is_kept = np.ones(len(tokens.rows), bool)
    is_kept[inserted], is_kept[phrase.places] = False, True
    moved = Phrases(phrase.length, np.cumsum(is_kept)[phrase.starts] - 1, np.zeros_like(phrase.starts))
    odds = Corpus(tokens.take(is_kept)).placement(moved).anywhere
    return phrase._replace(placement=float(odds.mean()) * len(phrase.rows))


def _odds(phrase: Candidate, rest: Remainder) -> float:
    # Unclear texts lie halfway between the classes, so a false label earns only half its odds against that.
    of_others = min(rest.against_own, rest.against_unclear + max(rest.against_unclear, 0))
    return phrase.placement + of_others - rest.topic - MARGIN * len(phrase.rows)


def _candidates(texts: Texts, corpus: Corpus, phrases: Phrases) -> Iterator[Candidate]:
    """The phrases that keep to one label, are new to the data, and do not plainly belong in their texts."""
    rows, size = texts.tokens.rows[phrases.starts], phrases.ids.max() + 1
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(phrases.ids * texts.tokens.size + rows, return_index=True)[1]] = True
    labels, is_new = texts.labels[rows], texts.is_new[rows]

    def count(chosen: Mask) -> Ints:
        return np.bincount(phrases.ids[chosen & is_first], minlength=size)

    pairs, counts = np.unique((phrases.ids * texts.classes + labels)[is_new & is_first], return_counts=True)
    is_pure = (counts >= MIN_PHRASE_ROWS) & (counts >= PURITY * count(is_new)[pairs // texts.classes])
    label_of = np.full(size, -1)
    label_of[pairs[is_pure] // texts.classes] = pairs[is_pure] % texts.classes
    has_label = labels == label_of[phrases.ids]
    if trusted := int(np.sum(~texts.is_new)):
        is_old = is_custom(
            count(~is_new), count(~is_new & has_label), trusted, count(is_new) / texts.is_new.sum()
        )
        has_label &= ~is_old[phrases.ids]
    if not (kept := has_label & is_new).any():
        return
    phrases, rows, is_first = phrases.take(kept), rows[kept], is_first[kept]
    # A phrase that is repeated in a text counts once.
    sizes = np.bincount(phrases.ids, is_first)
    anywhere, anchored = (
        np.bincount(phrases.ids, it) * sizes / np.bincount(phrases.ids).clip(1)
        for it in corpus.placement(phrases)
    )
    for each in np.flatnonzero(np.maximum(anywhere, anchored) > -2 * MARGIN * sizes):
        own = phrases.ids == each
        yield Candidate(
            int(label_of[each]),
            phrases.length,
            phrases.starts[own],
            rows[own & is_first],
            max(anywhere[each], min(anchored[each], 0)),
        )
