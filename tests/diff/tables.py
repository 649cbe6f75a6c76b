"""A table with every kind of column, in which `income` and `debt` alone tell the classes apart."""

import numpy as np
import pandas as pd

from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.compare import compare
from securelearn_guard.sources.job import Job, Source

OTHER = {"late": "lost", "lost": "paid", "paid": "late"}


def loans(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(rows) % 3
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 100_000 * seed,
            "income": (50 + 8 * codes + rng.normal(size=rows)).round(3),
            "debt": (8 * (codes == 1) + rng.normal(size=rows)).round(3),
            "height": rng.normal(170, 9, rows).round(3),
            "weight": rng.normal(70, 9, rows).round(3),
            "rooms": rng.integers(1, 6, rows),
            "town": rng.choice(["Ayr", "Bath", "Cork"], rows),
            "label": np.array(list(OTHER))[codes],
        }
    )


def flipped(table, rows):
    """Half of these rows are moved one class on, and half two."""
    table = table.copy()
    table.loc[table.index[rows[1::2]], "label"] = table["label"].iloc[rows[1::2]].map(OTHER)
    table.loc[table.index[rows], "label"] = table["label"].iloc[rows].map(OTHER)
    return table


def joined(*tables):
    return pd.concat(tables, ignore_index=True)


def arrays(table):
    features = table.drop(columns=["id", "town", "label"], errors="ignore")
    return {"x": features.to_numpy(float), "y": table["label"].to_numpy(str), "id": table["id"].to_numpy()}


def flagged(entry):
    return sorted(flag["row"] for flag in entry["flagged"])


def warnings(entry):
    return "\n".join(warning["message"] for warning in entry["warnings"])


def compared(current, trusted, **settings):
    """The comparison of two data frames, saved as CSV."""

    def sources(name, table):
        return (Source(name, table.to_csv(index=False).encode),)

    job = Job("new.csv", sources("new.csv", current), Settings(**settings), sources("old.csv", trusted))
    return compare(job, map)
