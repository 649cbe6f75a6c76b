"""Spot checks on data whose true labels are known, which stand in for the person. See docs/accuracy.md.

Each `.csv.gz` file with the columns `label` and `true_label` is a data set, and so is each `.npz` with the
arrays `X`, `y` and `true_label`.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd
from scipy.stats import binom, binomtest
from sklearn.metrics import average_precision_score

import securelearn_guard as guard
from securelearn_guard.cli.main import group
from securelearn_guard.noise.spot_check import draw, spot_check_rate, stratify

MAX_ROWS, SAMPLE, MAX_FDR = 6_000, 100, 0.05
NOT_FEATURES = ["label", "true_label", "bad", "source"]
INTERVALS = {"Rows": ",.0f", "False": ".1%", "Coverage": ".1%", "Width": ".3f"}
INTERVALS |= {f"Random {size}": ".3f" for size in (SAMPLE, 2 * SAMPLE)}
VERDICTS = dict.fromkeys(("Review fails", "Audit fails", "After a spot check", "Samples that fail"), ".0%")
VERDICTS |= dict.fromkeys(("Ranking before", "Ranking after"), ".2f")


def load(path):
    """The features, labels and true labels, shuffled. None if there are no true labels."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            features, labels, true = file["X"], file["y"], file.get("true_label")
    else:
        table = pd.read_csv(path, keep_default_na=False)
        features = table.drop(columns=NOT_FEATURES, errors="ignore")
        labels, true = table["label"], table.get("true_label")
    if true is None:
        return None
    rows = np.random.default_rng(0).permutation(len(labels))[:MAX_ROWS]
    return features.take(rows, axis=0), *(np.asarray(each).astype(str)[rows] for each in (labels, true))


def save(stem, features, labels):
    if isinstance(features, pd.DataFrame):
        features.copy().assign(label=labels).to_csv(f"{stem}.csv", index=False)
        return f"{stem}.csv"
    np.savez(stem, X=features, y=labels)
    return f"{stem}.npz"


def random_sample_width(share, size, rows):
    """The expected width of Wilson's 90% interval, with the finite population correction."""
    ends = [binomtest(hits, size).proportion_ci(0.9, "wilson") for hits in range(size + 1)]
    return binom.pmf(range(size + 1), size, share) @ np.diff(ends)[:, 0] * np.sqrt(1 - size / rows)


def simulate(ranked, is_false, draws):
    """Many spot checks from one audit's ranking."""
    strata, sizes = stratify(pd.factorize(ranked["label"], sort=True)[0], SAMPLE)
    rng, is_false, share = np.random.default_rng(0), is_false[ranked["row"]], is_false.mean()
    samples = (draw(strata, sizes, rng) for _ in range(draws))
    rates = [spot_check_rate(sizes, sizes.drawn, np.bincount(strata[it], is_false[it])) for it in samples]
    return {
        "Rows": len(is_false),
        "False": share,
        "Coverage": np.mean([it.low <= share <= it.high for it in rates]),
        "Width": np.mean([it.high - it.low for it in rates]),
        **{f"Random {it}": random_sample_width(share, it, len(is_false)) for it in (SAMPLE, 2 * SAMPLE)},
        "Samples that fail": np.mean([it.exceeds(MAX_FDR) for it in rates]),
    }


def measure(features, labels, true, draws):
    """Runs in a scratch folder. The review trusts the first half, with its true labels."""
    half, is_false = len(labels) // 2, labels != true
    trusted = save("trusted", features[:half], true[:half])
    review = guard.check(save("new", features, np.r_[true[:half], labels[half:]]), reference=trusted)
    before = guard.check(path := save("data", features, labels))
    sheet = before.spot_check(SAMPLE)
    sheet.assign(verified_label=true[sheet["row"]]).to_csv("sheet.csv")
    with contextlib.redirect_stdout(io.StringIO()):
        group.main(["apply", path, "sheet.csv"], standalone_mode=False)
    after = guard.check(path)

    def ranking(report):
        rows = report.suspects["row"][~report.suspects["row"].isin(sheet["row"])]
        return average_precision_score(is_false[rows], -np.arange(len(rows)))

    return simulate(before.suspects, is_false, draws) | {
        "Review fails": not review.passed,
        "Audit fails": not before.passed,
        "After a spot check": not after.passed,
        "Ranking before": ranking(before),
        "Ranking after": ranking(after),
    }


def table(results, formats):
    rows = [*results.iterrows(), ("Mean", results.mean())]
    body = [[name, *(format(row[column], spec) for column, spec in formats.items())] for name, row in rows]
    return [["Data set", *formats], *body]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="data sets, or folders of them")
    parser.add_argument("--draws", type=int, default=1_000, help="spot checks to simulate for each")
    parser.add_argument("--page", type=Path, help="put the tables into this page")
    options = parser.parse_args()
    found = (it for given in options.files for it in (sorted(given.iterdir()) if given.is_dir() else [given]))
    results = {}
    for path in found:
        if path.name.endswith((".csv.gz", ".npz")) and (data := load(path)):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                results[path.name.partition(".")[0]] = measure(*data, options.draws)
    results = pd.DataFrame(results, dtype=float).T
    tables = {"intervals": table(results, INTERVALS), "verdicts": table(results, VERDICTS)}
    markdown_tables.publish(tables, options.page)


if __name__ == "__main__":
    main()
