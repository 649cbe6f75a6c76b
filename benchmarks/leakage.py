"""How often `leakage` fails an honest batch, and one with copies of test rows. See docs/accuracy.md."""

import argparse
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd

from securelearn_guard import check

MAX_ROWS, COPIES = 3_000, 20
NOISE = 0.01  # standard deviations


def disguised(rows):
    """With slight noise in each column of fractions, and one more word in each text."""
    numbers, rng = rows.drop(columns="label").select_dtypes(float), np.random.default_rng(0)
    rows = rows.assign(**(numbers + rng.normal(0, NOISE, numbers.shape) * numbers.std().to_numpy()))
    return rows.assign(text="so " + rows.text) if "text" in rows else rows


def failures(path):
    """Of the rows, 60% are for training, 20% are held out, and 20% are the batch."""
    rows = pd.read_csv(path).drop(columns=["true_label", "bad"], errors="ignore")
    rows = rows.sample(frac=1, random_state=0)[:MAX_ROWS]
    fifth = len(rows) // 5
    test, batch, train = rows[:fifth], rows[fifth : 2 * fifth], rows[2 * fifth :]
    before = pd.concat([train.assign(split="train"), test.assign(split="test")], ignore_index=True)

    def fails(copies):
        after = pd.concat([before, pd.concat([batch, copies]).assign(split="train")], ignore_index=True)
        report = check(after, reference=before, method="paper")  # the quicker method; this rule is the same
        return any(reason.rule == "leakage" for reason in report.details.reasons)

    near = disguised(test)
    found = {"Honest": fails(test[:0]), "With the whole test set": fails(test)}
    found[f"With {COPIES} test rows"] = fails(test[:COPIES])
    if not near.equals(test):
        found[f"With {COPIES} disguised test rows"] = fails(near[:COPIES])
    print(path.name, found, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="CSV files with a label")
    parser.add_argument("--page", type=Path, help="also put the table in this page")
    given = parser.parse_args()
    runs = pd.DataFrame(map(failures, given.tables))
    rows = [(name, f"{int(column.sum())} of {column.count()}") for name, column in runs.items()]
    markdown_tables.publish({"leakage": [("The batch", "Fails"), *rows]}, given.page)


if __name__ == "__main__":
    main()
