"""A table whose labels are taken to be true, and the means to spoil it.

Rows are a DataFrame with their labels in `label`. The column `bad` marks those that were spoilt.
"""

import csv
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from securelearn_guard.evaluate.attacks import random_labels
from securelearn_guard.evaluate.models import WORDS, leading_components

BATCH_SHARE = 0.25
RATE = 0.15
NOT_FEATURES = ["label", "bad"]


class Unsuited(Exception):
    """The table lacks what the case needs, such as a numeric column."""


def need(condition):
    if not condition:
        raise Unsuited


def load(path, max_rows, seed):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            pixels = arrays["X"].reshape(len(arrays["X"]), -1)
            rows = pd.DataFrame(pixels).rename(columns=str).assign(label=arrays["y"])
    elif path.suffix == ".txt":
        rows = pd.read_csv(path, sep="\t", names=["text", "label"], quoting=csv.QUOTE_NONE)
    else:
        rows = pd.read_csv(path)
    rows = rows.sample(min(max_rows, len(rows)), random_state=seed, ignore_index=True)
    rows = rows.assign(label=rows.label.astype(str), bad=False)
    return Stock(rows, path.suffix == ".npz", np.random.default_rng(seed))


def vectors(rows, image):
    features = rows.drop(columns=NOT_FEATURES)
    if image:
        return leading_components(features.to_numpy(float))
    words = [WORDS.transform(features.pop("text")).toarray()] if "text" in features else []
    columns = [scale(pd.get_dummies(features).to_numpy(float))] if features.size else []
    return np.nan_to_num(np.hstack(words + columns))


def join(*parts):
    return pd.concat(parts, ignore_index=True)


def relabel(rows, labels):
    return rows.assign(label=labels, bad=rows.bad | (rows.label != labels))


@dataclass
class Stock:
    """A shuffled table, split into trusted rows and a new batch."""

    whole: pd.DataFrame
    image: bool
    rng: np.random.Generator

    @property
    def trusted(self):
        return self.whole[: -round(BATCH_SHARE * len(self.whole))]

    @property
    def batch(self):
        return self.whole[len(self.trusted) :]

    @cached_property
    def points(self):
        points = leading_components(vectors(self.whole, self.image))
        return points / points.std()

    @cached_property
    def proba(self):
        model = LogisticRegression(max_iter=300, tol=1e-3).fit(self.points, self.whole.label)
        return pd.DataFrame(model.predict_proba(self.points), columns=model.classes_)

    @cached_property
    def measures(self):
        """The numeric columns that hold many values."""
        numbers = self.whole.drop(columns=NOT_FEATURES).select_dtypes("number")
        return list(numbers.columns[numbers.nunique() >= 20])

    @property
    def classes(self):
        """Largest first."""
        return list(self.whole.label.value_counts().index)

    def pick(self, rows, count):
        need(0 < count <= len(rows))
        return rows.sample(count, random_state=self.rng)

    def attack(self, rows, attack=random_labels, rate=RATE):
        names, codes = np.unique(rows.label, return_inverse=True)
        need(len(names) > 1)
        return relabel(rows, names[attack(self.points[rows.index], codes, rate, self.rng)])

    def flip(self, rows):
        """Every row gets the largest class that is not its own."""
        first, second = self.classes[:2]
        return relabel(rows, np.where(rows.label == first, second, first))

    def move(self, rows, chosen, label):
        return relabel(rows, rows.label.mask(rows.index.isin(chosen.index), label))

    def jitter(self, rows):
        """Near copies: every measurement moves by about a hundredth of its deviation."""
        need(self.measures)
        values = rows[self.measures].to_numpy(float)
        noise = self.rng.normal(size=values.shape) * self.whole[self.measures].std().to_numpy() / 100
        moved = pd.DataFrame(values + noise, rows.index, self.measures)
        return pd.concat([rows.drop(columns=self.measures), moved], axis=1)[rows.columns]

    def clearest(self, rows, count):
        own = self.proba.to_numpy()[rows.index, self.proba.columns.get_indexer(rows.label)]
        return rows.iloc[np.argsort(-own)[:count]]

    def added(self, *parts):
        return join(self.trusted, *parts), self.trusted
