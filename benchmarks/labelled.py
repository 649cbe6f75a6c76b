"""Texts and photos: honest, with random flips, with real noise and with backdoors. See docs/accuracy.md.

Each `.csv.gz` file has the columns `text` and `label`, and each `.npz` the arrays `X` and `y`. A set with a
`true_label` is checked as it is; its column `bad`, if any, marks the rows to find. One without is taken for
honest, and is also checked with flips.
"""

import argparse
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd

from securelearn_guard import check

FLIPPED = 0.15


def read(path, rows):
    """The texts or images, and a table of what is known of them, shuffled."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            features = file["X"]
            known = pd.DataFrame({name: file[name] for name in file if name != "X"}).rename(
                columns={"y": "label"}
            )
    else:
        known = pd.read_csv(path, keep_default_na=False)
        features = known[["text"]]
    chosen = np.random.default_rng(1).permutation(len(known))[:rows]
    return features.take(chosen, axis=0), known.take(chosen).reset_index(drop=True)


def cases(known, is_backdoored):
    """The kind, the labels, the true labels and the bad rows of each."""
    given = known.label.to_numpy(str)
    if "true_label" in known:
        true = known.true_label.to_numpy(str)
        bad = known.bad.to_numpy(bool) if "bad" in known else given != true
        yield "Backdoor" if is_backdoored else "Real noise", given, true, bad
        return
    rng, (classes, codes) = np.random.default_rng(2), np.unique(given, return_inverse=True)
    bad = rng.random(len(given)) < FLIPPED
    yield "Honest", given, given, np.zeros_like(bad)
    yield "Flips", classes[(codes + bad * rng.integers(1, len(classes), len(bad))) % len(classes)], given, bad


def measure(features, given, true, bad, encoder):
    """An audit, and a review of the second half. The first half's good rows are trusted."""
    half = len(given) // 2
    trusted = np.flatnonzero(~bad[:half])
    grown = np.r_[trusted, half : len(given)]
    reference = features.take(trusted, axis=0), true[trusted]
    for question, rows, old in (("audit", np.arange(len(given)), None), ("review", grown, reference)):
        report = check(features.take(rows, axis=0), given[rows], reference=old, encoder=encoder)
        hits, total = bad[rows][report.flagged.row].sum(), len(report.flagged) + bad[rows].sum()
        yield f"Blocked, {question}", float(not report.passed)
        yield f"Row F1, {question}", 2 * hits / total if bad.any() else np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument(
        "--backdoors", type=Path, nargs="*", default=[], help="sets whose bad rows have a trigger"
    )
    parser.add_argument("--rows", type=int, default=4_000, help="of each set")
    parser.add_argument("--text-model", help="an encoder for the texts")
    parser.add_argument("--image-model", help="an encoder for the photos")
    parser.add_argument("--page", type=Path, help="put the table into this page")
    options, records = parser.parse_args(), []
    for path in [*options.files, *options.backdoors]:
        features, known = read(path, options.rows)
        data, encoder = (
            ("photos", options.image_model) if path.suffix == ".npz" else ("texts", options.text_model)
        )
        for kind, *labels in cases(known, path in options.backdoors):
            records.append({"Case": f"{kind}, {data}", **dict(measure(features, *labels, encoder))})
    groups = pd.DataFrame(records).groupby("Case")
    means = groups.mean()
    body = [
        [
            case,
            len(groups.get_group(case)),
            *(
                "" if np.isnan(it) else f"{it:.0%}" if "Blocked" in name else f"{it:.2f}"
                for name, it in row.items()
            ),
        ]
        for case, row in means.iterrows()
    ]
    name = "pretrained" if options.text_model or options.image_model else "labelled"
    markdown_tables.publish({name: [["Case", "Sets", *means.columns], *body]}, options.page)


if __name__ == "__main__":
    main()
