"""Verdicts on sources: real annotators, and one false vendor among twenty. See docs/accuracy.md."""

import argparse
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd

from securelearn_guard import check
from securelearn_guard.config.settings import Policy

TRUTH = ["true_label", "bad"]
MIN_ROWS = 10  # of an annotator whose estimate is compared with the truth
VENDORS, BATCH, TRUSTED = 20, 1_200, 3_000


def load(path):
    """A table, or an archive's images as one."""
    if path.suffix != ".npz":
        return pd.read_csv(path)
    arrays = np.load(path)
    pixels = pd.DataFrame(arrays["X"].reshape(len(arrays["X"]), -1)).add_prefix("x")
    return pixels.assign(label=arrays["y"], true_label=arrays["true_label"], source=arrays["source"])


def review(trusted, batch):
    return check(pd.concat([trusted, batch], ignore_index=True), reference=trusted, source="source")


def annotators(path):
    """Half of the rows are trusted, with their true labels. The others come as labelled, or all true."""
    rows = load(path).sample(frac=1, random_state=0).astype({"source": str})
    is_false, half = rows.label != rows.true_label, len(rows) // 2
    noisy, true = (
        it.drop(columns=TRUTH, errors="ignore") for it in (rows, rows.assign(label=rows.true_label))
    )
    for mode, start, report, honest in (
        ("review", half, review(true[:half], noisy[half:]), review(true[:half], true[half:])),
        ("audit", 0, check(noisy, source="source"), check(true, source="source")),
    ):
        found = report.sources.assign(truth=is_false[start:].groupby(rows.source[start:]).mean())
        failed, large = found[found.verdict == "fail"], found[found.rows >= MIN_ROWS]
        yield (
            f"{path.name.partition('.')[0]}, {mode}",
            f"{(found.truth > Policy.max_fdr).sum()} of {len(found)}",
            f"{len(failed)} ({(failed.truth <= Policy.max_fdr).sum()})",
            f"{large.estimated_fdr.corr(large.truth, method='spearman'):.2f}",
            f"{(large.estimated_fdr - large.truth).abs().mean():.2f}",
            (honest.sources.verdict == "fail").sum(),
        )


def vendors(path, seed):
    """One vendor gives each of its rows another class's label."""
    rng, rows = np.random.default_rng(seed), load(path).sample(frac=1, random_state=seed)
    size = min(BATCH, len(rows) // 2)
    trusted = rows[size : size + TRUSTED].assign(source="staff")
    honest = rows[:size].assign(source=[f"v{row % VENDORS}" for row in range(size)])
    batch, is_its = honest.copy(), honest.source == "v0"
    batch.loc[is_its, "label"] = [rng.choice(rows.label[rows.label != it]) for it in batch.label[is_its]]
    failed, wrongly = (
        {it.name for it in review(trusted, each).details.failed_sources} for each in (batch, honest)
    )
    return "v0" in failed, bool(failed - {"v0"}), bool(wrongly)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crowd", nargs="*", type=Path, default=[], help="have label, true_label and source")
    parser.add_argument("--tables", nargs="*", type=Path, default=[], help="CSV files with a label")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--page", type=Path, help="also put the tables in this page")
    given, tables = parser.parse_args(), {}
    if given.crowd:
        heading = (
            "Set",
            "Past `max_fdr`",
            "Failed (wrongly)",
            "Rank correlation",
            "Mean error",
            "Failed, all true",
        )
        tables["annotators"] = [heading, *(row for path in given.crowd for row in annotators(path))]
    if given.tables:
        runs = np.array([vendors(path, seed) for path in given.tables for seed in range(given.seeds)])
        names = (
            "The false vendor fails",
            "Another vendor fails beside it",
            "A vendor fails in the honest batch",
        )
        counts = (f"{count} of {len(runs)}" for count in runs.sum(0))
        tables["vendors"] = [("Outcome", "Runs"), *zip(names, counts, strict=True)]
    markdown_tables.publish(tables, given.page)


if __name__ == "__main__":
    main()
