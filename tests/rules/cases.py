"""Seeded tables, images and texts, and for each rule a change that breaks it."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from securelearn_guard.rules.registry import RULES
from tests.support.data import sample

RULE_LEVELS = {rule.id: rule.default_level for rule in RULES}

PRAISE = ["tasty", "fresh", "kind", "quick", "lovely", "warm"]
BLAME = ["stale", "rude", "slow", "cold", "dirty", "bland"]
FILLER = [start + end for start in "bdfglmnprt" for end in ("an", "et", "ill", "ock", "ump")]


def table(rows=600, **options):
    data = sample(rows, **options)
    return pd.DataFrame(data.features).add_prefix("x").assign(label=data.labels.astype(object))


def shuffled(rows, seed=0):
    return rows.sample(frac=1, random_state=seed).reset_index(drop=True)


def bundled(load):
    """One of the tables that come with scikit-learn."""
    features, labels = load(return_X_y=True)
    return shuffled(pd.DataFrame(features).add_prefix("x").assign(label=labels.astype(str).astype(object)))


def digits():
    images = load_digits()
    return images.images.astype(np.uint8), images.target


def colour_images(count=800):
    """Noise over a faint pattern for each class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, count)
    images = rng.integers(0, 150, (count, 12, 12, 3)) + rng.integers(0, 100, (4, 12, 12, 3))[labels]
    return images.astype(np.uint8), labels


def reviews(rows=800):
    rng = np.random.default_rng(0)
    labels = rng.choice(["good", "bad"], rows)
    words = ([*rng.choice(FILLER, 8), *rng.choice(PRAISE if each == "good" else BLAME, 2)] for each in labels)
    return pd.DataFrame({"text": [" ".join(rng.permutation(each)) for each in words], "label": labels})


def join(*parts):
    return pd.concat(parts, ignore_index=True)


def members(rows, label, count=None):
    return rows.index[rows.label == label][:count]


def altered(rows, at, **cells):
    rows = rows.copy()
    for column, value in cells.items():
        rows.loc[at, column] = value
    return rows


def flipped(rows, at):
    """The rows `at` get the next class's label."""
    names = sorted(set(rows.label))
    return altered(rows, at, label=rows.label[at].map(dict(zip(names, np.roll(names, -1), strict=True))))


def jittered(rows, deviations=0.01):
    numbers = rows.select_dtypes("number")
    noise = np.random.default_rng(0).normal(0, deviations, numbers.shape)
    return rows.assign(**(numbers + noise * numbers.std().to_numpy()))


def flagged(report, rule=None):
    rows = report.flagged
    return set(rows.row[rows.rule == rule] if rule else rows.row)


def failed_rules(report):
    return {reason.rule for reason in report.details.reasons}


def warned_rules(report):
    return {warning.rule for warning in report.details.warnings}


TRUSTED = table(600)
GROWN = join(TRUSTED, table(400, seed=1))
ADDED = GROWN[len(TRUSTED) :]

_ASH = members(ADDED, "ash", 15)
_HUDDLE = table(15, seed=2, gap=0).drop(columns="label") / 5 + GROWN.drop(columns="label").loc[_ASH[0]]
_VENDOR = ADDED.index[::40]


def options(rule):
    """What `check` needs beside the rule's breach, to see it."""
    return {"source": "by"} if rule == "source" else {}


# Each is a new version of TRUSTED that breaks that rule, and no other.
BREACHES = {
    "label-flip": flipped(GROWN, ADDED.index[::8]),
    "outlier": altered(GROWN, _ASH, x1=GROWN.x1[_ASH] * 1000),
    "cluster": join(GROWN, _HUDDLE.assign(label="birch")),
    "trigger": altered(GROWN, _ASH, x0=3.21, x3=4.56, label="birch"),
    "conflicting-copy": join(GROWN, TRUSTED.loc[members(TRUSTED, "ash", 15)].assign(label="birch")),
    "source": flipped(GROWN, _VENDOR).assign(by=np.where(GROWN.index.isin(_VENDOR), "acme", "others")),
    "leakage": join(GROWN.assign(split="train"), ADDED[:15].assign(split="test")),
    "duplicate": join(GROWN, ADDED[:15]),
    "giveaway": GROWN.assign(name=GROWN.label.str.upper()),
    "unverified": altered(TRUSTED, TRUSTED.index[150:], label=None),
    "deletion": GROWN.drop(members(TRUSTED, "ash", 150)).reset_index(drop=True),
    "schema": GROWN.assign(extra=np.random.default_rng(0).normal(size=len(GROWN))),
}
