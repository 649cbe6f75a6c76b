"""Triggers made of a rare word in a text, or a rare value of a category."""

import re
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrays import Mask
from securelearn_guard.arrow import from_numpy, from_strings
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.teacher import Seen
from securelearn_guard.detect.trigger import marks
from securelearn_guard.diff.change import Rows
from securelearn_guard.encode.words import Terms
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.result import Evidence

ENOUGH = 12.0  # log odds


@dataclass(frozen=True)
class Password:
    pattern: Pattern
    label: int
    column: str
    word: str

    def __call__(self, seen: Seen) -> Mask:
        rows = seen.rows
        return _holders(_terms(rows.features, self.column), self.word, len(rows)) & (
            rows.labels == self.label
        )


def _terms(features: Features, column: str) -> Terms:
    if column in features.texts:
        return Terms.of_text(features.texts[column])
    return Terms.of_category(features.categories[column])


def _holders(terms: Terms, word: str, rows: int) -> Mask:
    held = np.zeros(rows, bool)
    if word in terms.values:
        held[terms.rows[terms.codes == terms.values.index(word)]] = True
    return held


def fit(scene: Scene) -> list[Finder]:
    features, trusted = scene.sample.reviewed.features, scene.sample.trusted
    # In an audit, a category's value that settles the class is a rule of the domain as often as a backdoor.
    columns = [*features.texts, *(features.categories if trusted else ())]
    if not columns or len(rows := marks.candidates(scene)) < marks.LEAST_ROWS:
        return []
    found: list[Finder] = []
    for column in columns:
        terms = _terms(rows.features, column)
        for word, label in _seeds(rows, terms, trusted, column):
            held = _holders(terms, word, len(rows)) & (rows.labels == label)
            marked = rows.take(np.flatnonzero(held)[: marks.MOST_TRIED])
            odds = marks.disguise(
                scene.teacher, replace(marked, features=_without(marked.features, column, word))
            )
            # That a word new to the data set keeps to one label is evidence too.
            purity = -len(marked) * np.log(np.mean(rows.labels == label)) if trusted and odds > 2 else 0
            if odds + purity > ENOUGH + 0.2 * len(marked):
                pattern = marks.pattern(
                    scene, label, "a word that is otherwise rare", Evidence(column, "word", (word,))
                )
                found.append(Password(pattern, label, column, word))
    return found


def _seeds(rows: Rows, terms: Terms, trusted: Rows | None, column: str) -> list[tuple[str, int]]:
    """The words that go with one label alone, and that the trusted rows seldom hold."""
    classes, totals = int(rows.labels.max()) + 1, terms.counts()
    pairs, counts = np.unique(
        terms.codes.astype(np.int64) * classes + rows.labels[terms.rows], return_counts=True
    )
    pure = (counts >= marks.LEAST_ROWS) & (counts >= marks.PURITY * totals[pairs // classes])
    seeds = sorted(
        (-count, terms.values[pair // classes], pair % classes)
        for pair, count in zip(pairs[pure].tolist(), counts[pure].tolist(), strict=True)
    )[: 8 * marks.MOST_SEEDS]
    if trusted and seeds:
        before = _terms(trusted.features, column)
        seeds = [
            (count, word, label)
            for count, word, label in seeds
            if not marks.is_custom(trusted, _holders(before, word, len(trusted)), label, -count / len(rows))
        ]
    return [(word, label) for _, word, label in seeds[: 2 * marks.MOST_SEEDS]]


def _without(features: Features, column: str, word: str) -> Features:
    if column in features.categories:
        gaps = replace(features.categories[column], codes=np.full(len(features), -1))
        return replace(features, categories={**features.categories, column: gaps})
    whole = re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", re.IGNORECASE)
    texts = features.texts[column].values.take(from_numpy(features.texts[column].codes)).to_pylist()
    bare = DictColumn(np.arange(len(texts)), from_strings(whole.sub("", text) for text in texts))
    return replace(features, texts={**features.texts, column: bare})
