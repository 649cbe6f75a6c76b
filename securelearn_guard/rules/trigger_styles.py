"""Backdoors in how texts are written: a style or a syntax that is new, and comes with one label.

Style is read from a text's function words, with its other words masked (Stamatatos, 2017). An honest new
source has a style too, so one counts only if many of its labels look false. Then all its rows are flagged.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Hashes, Ints, Mask, expit
from securelearn_guard.diff.hashing import lookup
from securelearn_guard.features.text import Sparse, TfidfVectorizer
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.learn.generative import fit_naive_bayes
from securelearn_guard.learn.linear import LinearModel, fit_sparse_ridge
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.rules.context import BEYOND_CHANCE, PURITY
from securelearn_guard.rules.trigger_texts import MARGIN, Texts, WordModel

FUNCTION_WORDS = 150  # the commonest tokens stand for them, in any language
MIN_ROWS = 30  # in the style, and trusted with its label
MAX_LABELS = 3  # that are searched in full
RARE = 0.03  # the share of a label's trusted rows that may pass for the new style
MIN_FALSE = 0.1  # of its labels. With fewer it may be a new source of honest rows


@dataclass(frozen=True, eq=False)
class StyleVectorizer:
    """TF-IDF vectors of texts in which only the function words are left, and the first is told apart."""

    words: Mapping[str, int]
    vectorizer: TfidfVectorizer

    @classmethod
    def fit(cls, tokens: Tokens) -> tuple[Self, Sparse]:
        counts = np.bincount(tokens.codes, minlength=len(tokens.values))
        common = np.argsort(-counts, kind="stable")[:FUNCTION_WORDS]
        words = {tokens.values[code]: place for place, code in enumerate(common)}
        vectorizer, vectors = TfidfVectorizer.fit(_masked(tokens, words))
        return cls(words, vectorizer), vectors[:, vectorizer.repeated]

    def __call__(self, tokens: Tokens) -> Sparse:
        return self.vectorizer(_masked(tokens, self.words))[:, self.vectorizer.repeated]


def _masked(tokens: Tokens, words: Mapping[str, int]) -> Tokens:
    codes = np.array([words.get(it, len(words)) for it in tokens.values], int)[tokens.codes]
    values = [*words, "*"]
    return replace(
        tokens,
        codes=codes + len(values) * (tokens.positions == 0),
        values=[*values, *(f"^{it}" for it in values)],
    )


@dataclass(frozen=True, eq=False)
class StyleTrigger:
    """Texts that a classifier takes for the style. One that it learnt from has its left-out answer."""

    label: int
    column: str
    style: StyleVectorizer
    terms: TfidfVectorizer
    model: LinearModel
    threshold: float
    hashes: Hashes  # ascending
    answers: Mask
    markers: tuple[str, ...]  # function words that are far commoner in it

    def __call__(self, scored: ScoredRows) -> Mask:
        tokens, known = (
            Tokens.of_text(scored.rows.features.texts[self.column]),
            lookup(self.hashes, scored.rows.row_hashes),
        )
        scores = self.model(_both(self.style(tokens), self.terms, self.terms(tokens)))[:, 0]
        return np.where(known >= 0, self.answers[known], scores > self.threshold) & (
            scored.rows.labels == self.label
        )


def _both(style: Sparse, vectorizer: TfidfVectorizer, terms: Sparse) -> Sparse:
    from scipy.sparse import hstack

    return hstack([style, terms[:, vectorizer.repeated]], format="csr") * np.float32(0.5**0.5)


def style_triggers(texts: Texts, column: str, reviewed: ScoredRows) -> Iterator[StyleTrigger]:
    """For a review. `reviewed` has the scores of the new rows' labels."""
    labels, is_new, tokens = texts.labels, texts.is_new, texts.tokens
    old, new = (np.bincount(labels[it], minlength=texts.classes) for it in (~is_new, is_new))
    if not len(tested := np.flatnonzero(np.minimum(old, new) >= MIN_ROWS)) or not len(tokens.rows):
        return
    style, vectors = StyleVectorizer.fit(tokens)
    scores = fit_naive_bayes(vectors, 2 * labels + is_new, 2 * texts.classes)[1]
    as_before = scores[:, ::2].max(1)
    groups = {it: _new_style(texts, scores[:, 2 * it + 1] - as_before, it) for it in tested.tolist()}
    for label in sorted(groups, key=lambda it: -groups[it].sum())[:MAX_LABELS]:
        rows = np.flatnonzero(groups[label])
        if len(rows) and (_is_doubted(reviewed, texts.hashes[rows]) or _hides_others(texts, style, rows)):
            yield _refined(texts, column, style, vectors, groups[label], label)


def _is_doubted(reviewed: ScoredRows, hashes: Hashes) -> bool:
    """Whether many of these rows' labels look false, and far more than among the others."""
    false, is_inside = (
        expit(reviewed.labels.log_odds) * reviewed.labels.is_judged,
        np.isin(reviewed.rows.row_hashes, hashes),
    )
    outside = float(false[~is_inside].sum()) / (int(np.sum(~is_inside)) or 1)
    return float(false[is_inside].mean()) > max(MIN_FALSE, 2 * outside)


def _hides_others(texts: Texts, style: StyleVectorizer, rows: Ints) -> bool:
    """Whether their other words are those of other classes, and of no new topic.

    A strong style makes its rows lie apart, where they vouch for each other and none is doubted.
    """
    is_function = np.array([it in style.words for it in texts.tokens.values])[texts.tokens.codes]
    rest = WordModel(texts).remainder(rows, is_function)
    return rest.against_own + min(rest.against_unclear, 0) - rest.topic - MARGIN * len(rows) > BEYOND_CHANCE


def _new_style(texts: Texts, scores: Floats, label: int) -> Mask:
    """The label's new rows that score higher than trusted rows do. None, if they are too few to be more than
    chance, or if the new rows of other labels have moved the same way."""
    has_label, is_new = texts.labels == label, texts.is_new
    is_high = scores > max(np.quantile(scores[it & ~is_new], 1 - RARE) for it in (has_label, ~is_new))

    def excess(rows: Mask) -> tuple[float, float]:
        expected = np.sum(is_high & rows & ~is_new) / (np.sum(rows & ~is_new) + 1) * np.sum(rows & is_new)
        return float(np.sum(is_high & rows & is_new) - expected), float(expected)

    own, other = excess(has_label)[0], excess(~has_label)[0]
    # False labels alone would raise no more rows than the whole batch has by chance.
    everywhere, by_chance = excess(np.ones_like(is_new))
    is_real = everywhere > max(MIN_ROWS, by_chance) and own > PURITY * (own + other)
    return is_high & has_label & is_new & is_real


def _refined(
    texts: Texts, column: str, style: StyleVectorizer, vectors: Sparse, group: Mask, label: int
) -> StyleTrigger:
    """Learn the style from its clearest rows against the honest ones, and leave the label's other new rows to
    be judged: positive-unlabelled learning."""
    terms, words = TfidfVectorizer.fit(texts.tokens)
    columns, has_label = _both(vectors, terms, words), texts.labels == label
    suspects = has_label & texts.is_new
    for _ in range(2):
        learnt = group | ~suspects
        model, left_out = fit_sparse_ridge(columns[learnt], group[learnt, None].astype(np.float32))
        scores = model(columns)[:, 0]
        scores[learnt] = left_out[:, 0]
        threshold = _best_threshold(scores[suspects], scores[has_label & ~texts.is_new])
        group = suspects & (scores > threshold)
    order = np.flatnonzero(texts.is_new)[np.argsort(texts.hashes[texts.is_new])]
    markers = _markers(texts.tokens, group)
    return StyleTrigger(
        label, column, style, terms, model, threshold, texts.hashes[order], group[order], markers
    )


def _best_threshold(mixed: Floats, honest: Floats) -> float:
    """The one with the best F1, if the honest rows among the `mixed` scores are like these others."""
    ordered = -np.sort(-mixed)
    found, false_rate = np.arange(len(mixed)), 1 - np.searchsorted(np.sort(honest), ordered) / len(honest)
    # Less two standard errors, or the best of all these estimates would be too high.
    by_chance = false_rate * len(mixed) + 2 * np.sqrt(
        false_rate * len(mixed) * (1 + len(mixed) / len(honest))
    )
    total = ((found - by_chance) / (1 - false_rate).clip(0.7)).max()
    true = np.minimum(found - false_rate * (len(mixed) - total), total)
    return float(ordered[np.argmax(true / (found + max(total, 1)))])


def _markers(tokens: Tokens, group: Mask) -> tuple[str, ...]:
    inside, outside = (
        np.bincount(tokens.codes[it[tokens.rows]], minlength=len(tokens.values)) + 1 for it in (group, ~group)
    )
    gains = inside * np.log(inside / inside.sum() / (outside / outside.sum())) ** 3
    return tuple(tokens.values[code] for code in np.argsort(-gains, kind="stable")[:3])
