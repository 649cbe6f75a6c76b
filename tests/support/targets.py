"""Seeded tables whose label is a number or a set of tags, and false targets to put in them."""

import numpy as np
import pandas as pd

TAGS = ("cat", "dog", "fox", "owl")
OLD, NEW = 400, 150  # rows that are trusted, and added
BAD = np.arange(OLD, OLD + NEW, 5)


def features(rows, rng):
    return pd.DataFrame(rng.normal(size=(rows, 4)).round(3), columns=[f"x{at}" for at in range(4)])


def prices(rows=OLD + NEW, seed=0):
    rng = np.random.default_rng(seed)
    table = features(rows, rng)
    return table.assign(label=(100 + 20 * table.x0 + 8 * table.x1 + rng.normal(0, 2, rows)).round(2))


def tagged(rows=OLD + NEW, seed=0):
    """Each tag goes with one column. Some rows have none."""
    rng = np.random.default_rng(seed)
    held = rng.random((rows, len(TAGS))) < 0.4
    table = (features(rows, rng) + 6 * held).round(3)
    return table.assign(label=["|".join(np.array(TAGS)[row]) for row in held])


def sets(table):
    return [label.split("|") if label else [] for label in table.label]


def edited(table, change, rows=BAD):
    table = table.copy()
    table.loc[rows, "label"] = table.label[rows].map(change)
    return table


def toggle(tag):
    return lambda label: "|".join(sorted({*label.split("|")} - {""} ^ {tag}))


PRICES, TAGGED = prices(), tagged()
HONEST = {"regression": PRICES, "multilabel": TAGGED}
FALSE = {
    "regression": edited(PRICES, lambda price: round(price + 40, 2)),
    "multilabel": edited(TAGGED, toggle("dog")),
}


def as_csv(table):
    return table.to_csv(index=False, lineterminator="\n")
