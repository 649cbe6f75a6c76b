"""Does the gate pass honest data and stop poison? Prints the tables of docs/accuracy.md.

Each DATA is a table or a folder of tables: CSV with a column `label`, NPZ with square grey images in `X` and
labels in `y`, or TXT with a sentence, a tab and a label on each line. The run needs `pip install cleanlab`.
"""

import argparse
import warnings
import zlib
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd
from accuracy_cases import AUDITS, CLEAN_AUDIT, FLIPS, HONEST, NEW_BATCH, REVIEWS
from accuracy_stock import NOT_FEATURES, Unsuited, load, vectors
from cleanlab.filter import find_label_issues
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

from securelearn_guard import check
from securelearn_guard.config.settings import Policy

SUFFIXES = {".csv", ".npz", ".txt"}
CASES = {"honest": HONEST, "review": REVIEWS, "audit": AUDITS}
TOOLS = {"calibrated": "`calibrated`", "cleanlab": "cleanlab", "paper": "`paper`"}


def under_review(rows, trusted):
    """Which rows the trusted version lacks, counting each copy by itself."""
    if trusted is None:
        return np.ones(len(rows), bool)
    both = pd.concat([rows, trusted], join="inner").drop(columns="bad")
    hashes = pd.util.hash_pandas_object(both, index=False)
    new, old = hashes.iloc[: len(rows)], hashes.iloc[len(rows) :]
    copies_before = new.groupby(new.to_numpy()).cumcount()
    return (copies_before >= new.map(old.value_counts()).fillna(0)).to_numpy()


def guard(rows, trusted, image, method):
    def pair(table):
        features = table.drop(columns=NOT_FEATURES)
        return features.to_numpy() if image else features, table.label.to_numpy(str)

    report = check(*pair(rows), reference=None if trusted is None else pair(trusted), method=method)
    estimate, flagged = report.details.estimate, np.isin(np.arange(len(rows)), report.flagged.row)
    return flagged, {
        "blocked": not report.passed,
        "fdr": estimate.fdr,
        "low": estimate.low,
        "high": estimate.high,
    }


def cleanlab(rows, reviewed, image):
    """Confident learning on a forest's out-of-bag probabilities, as a gate on the share that it flags."""
    forest = RandomForestClassifier(50, min_samples_leaf=3, oob_score=True, random_state=0)
    codes = np.unique(rows.label, return_inverse=True)[1]
    with warnings.catch_warnings(action="ignore"):  # of classes with very few rows
        proba = forest.fit(vectors(rows, image), codes).oob_decision_function_
        flagged = find_label_issues(codes, proba, n_jobs=1) & reviewed
    share = flagged[reviewed].mean()
    return flagged, {"blocked": share > Policy().max_fdr, "fdr": share}


def trial(rows, trusted, image):
    reviewed, bad = under_review(rows, trusted), rows.bad.to_numpy()
    for tool in TOOLS:
        flagged, answer = (
            cleanlab(rows, reviewed, image) if tool == "cleanlab" else guard(rows, trusted, image, tool)
        )
        f1 = 2 * (flagged & bad).sum() / max(flagged.sum() + bad.sum(), 1)
        yield answer | {
            "tool": tool,
            "f1": f1,
            "flagged": flagged[reviewed].mean(),
            "truth": bad[reviewed].mean(),
        }


def measure(path, groups, max_rows, seed):
    stock, records = load(path, max_rows, seed), []
    for group, cases in groups.items():
        for kind, make in cases.items():
            stock.rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
            try:
                rows, trusted = make(stock)
            except Unsuited:
                continue
            case = {"table": path.stem, "group": group, "kind": kind}
            records += [case | record for record in trial(rows, trusted, stock.image)]
    return records


def of_tool(runs, tool="calibrated"):
    return runs[runs.tool == tool]


def each_tool(runs, column, form):
    return [format(of_tool(runs, tool)[column].mean(), form) for tool in TOOLS]


def headings(title):
    return [f"{title}, {name}" for name in TOOLS.values()]


def kinds(runs, group, names):
    """The runs of each kind that some table suited, and then all of them."""
    runs = runs[runs.group == group]
    found = [(name, runs[runs.kind == name]) for name in names if name in set(runs.kind)]
    return [*found, ("**All**", runs)] if found else []


def honest(runs, group="honest"):
    yield "Change", "Cases", *headings("Blocked"), *headings("Rows flagged")
    for name, part in kinds(runs, group, HONEST):
        yield name, len(of_tool(part)), *each_tool(part, "blocked", ".0%"), *each_tool(part, "flagged", ".1%")


def other_tables(runs):
    return honest(runs, "other")


def false_alarms(runs):
    yield "Change", "Tables on which `calibrated` blocks it"
    alarms = of_tool(runs).query("blocked and group in ('honest', 'other')")
    for name, part in alarms.groupby("kind", sort=False):
        yield name, ", ".join(sorted(set(part.table)))


def reviews(runs, group="review"):
    yield "Attack", "Cases", *headings("Blocked"), *headings("Row F1")
    for name, part in kinds(runs, group, CASES[group]):
        yield name, len(of_tool(part)), *each_tool(part, "blocked", ".0%"), *each_tool(part, "f1", ".2f")


def audits(runs):
    return reviews(runs, "audit")


def estimates(runs):
    yield "Question", "Labels", *headings("Mean error"), "Interval holds the share", "Mean width"
    runs = runs.assign(error=(runs.fdr - runs.truth).abs())
    for question, clean in {"review": NEW_BATCH, "audit": CLEAN_AUDIT}.items():
        for group, kind in [("honest", clean), *((question, kind) for kind in FLIPS)]:
            if len(part := runs[(runs.group == group) & (runs.kind == kind)]):
                ours = of_tool(part)
                holds, width = ours.truth.between(ours.low, ours.high).mean(), (ours.high - ours.low).mean()
                yield question, kind, *each_tool(part, "error", ".3f"), f"{holds:.0%}", f"{width:.3f}"


def report(runs, page):
    parts = honest, other_tables, false_alarms, reviews, audits, estimates
    markdown_tables.publish({table.__name__: table(runs) for table in parts}, page)


def tables(paths):
    found = (file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    return [file for file in found if file.suffix in SUFFIXES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA")
    parser.add_argument(
        "--other", type=Path, nargs="+", default=[], metavar="DATA", help="for false alarms only"
    )
    parser.add_argument("--rows", type=int, default=2000, help="sampled from a table (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="(default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one for each core)")
    parser.add_argument(
        "--update", type=Path, metavar="PAGE", help="also put the tables into docs/accuracy.md"
    )
    args = parser.parse_args()
    work = [(path, CASES) for path in tables(args.data)] + [
        (path, {"other": HONEST}) for path in tables(args.other)
    ]
    parts = Parallel(args.jobs)(delayed(measure)(*each, args.rows, args.seed) for each in work)
    report(pd.DataFrame([record for part in parts for record in part]), args.update)


if __name__ == "__main__":
    main()
