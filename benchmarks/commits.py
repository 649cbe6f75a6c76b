"""Verdicts on real commits: as they were made, and with false labels put into them. See docs/accuracy.md."""

import argparse
import csv
import tarfile
import tempfile
import zlib
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from securelearn_guard.errors import GuardError
from securelearn_guard.formats.io import rewrite
from securelearn_guard.formats.table import Edits
from securelearn_guard.pipeline import review
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.plan import job_for

COMMITS, AUDITS = "Commits, as they were made", "The last version of each file, audited"
ADDED, KEPT = "A fifth of the added labels flipped", "A tenth of the untouched labels flipped"
VERDICTS = ("Passed", "Sent for sign-off", "Failed", "Refused")
MIN_FLIPS = 10


def checked(after, before, label):
    """The finished check, or None if it was refused."""
    trusted = {"reference": str(before)} if before else {"no_base": True}
    try:
        return review(job_for(Request((str(after),), overrides={"label": label}, **trusted)))
    except GuardError:
        return None


def outcome(done):
    if done is None:
        return {"verdict": "Refused"}
    result = done.result
    if result.verdict == "pass":
        return {"verdict": "Passed"}
    verdict = "Sent for sign-off" if result.needs_sign_off else "Failed"
    return {"verdict": verdict, "reason": result.reasons[0].message}


def with_flips(table, rows, share, rng):
    """The file with that share of the rows given the label of a row of another class. None if too few."""
    codes, names = table.labels.codes, table.labels.values.to_pylist()
    rows = rows[codes[rows] >= 0]
    rows = rng.choice(rows, round(share * len(rows)), replace=False)
    if len(rows) < MIN_FLIPS:
        return None
    labels = {int(row): names[rng.choice(codes[(codes >= 0) & (codes != codes[row])])] for row in rows}
    none = rows[:0]
    return rewrite(table, Edits(none, labels, {}, {}, none, table.features.numbers[none]))[0]


def measure(archive, commits, seed):
    """A record for each case of one source."""
    records = []
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as versions:
        versions.extractall(folder, filter="data")
        for number, commit in enumerate(commits, 1):
            before, after = (Path(folder, commit[side]) for side in ("before", "after"))
            name, label = f"{commit['source']}, {after.stem}", commit["label"]
            cases = {COMMITS: (done := checked(after, before, label))}
            if number == len(commits):
                cases[AUDITS] = checked(after, None, label)
            # A flip that is caught says nothing of a commit that is stopped anyway.
            if done and done.result.verdict == "pass" and not done.change.audit:
                change, table = done.change, done.shards[0].table()
                rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
                untouched = np.setdiff1d(np.arange(len(table)), change.reviewed)
                for kind, rows, share in (
                    (ADDED, change.reviewed[change.origins < 0], 0.2),
                    (KEPT, untouched, 0.1),
                ):
                    if content := with_flips(table, rows, share, rng):
                        (twin := after.with_stem("poisoned")).write_bytes(content)
                        cases[kind] = checked(twin, before, label)
            records += [{"kind": kind, "name": name, **outcome(done)} for kind, done in cases.items()]
    return records


def commits(runs):
    yield "Case", "Cases", *VERDICTS
    for kind in (COMMITS, AUDITS, ADDED, KEPT):
        verdicts = runs.verdict[runs.kind == kind]
        yield kind, len(verdicts), *((verdicts == each).sum() for each in VERDICTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, metavar="COMMITS", help="index.csv, and an archive for each source"
    )
    parser.add_argument("--seed", type=int, default=1, help="(default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one for each core)")
    parser.add_argument(
        "--update", type=Path, metavar="PAGE", help="also put the table into docs/accuracy.md"
    )
    args = parser.parse_args()
    sources = {}
    with (args.data / "index.csv").open(encoding="utf-8", newline="") as index:
        for commit in csv.DictReader(index):
            if commit["truth"] == "honest":
                sources.setdefault(args.data / f"{commit['source']}.tar.xz", []).append(commit)
    parts = Parallel(args.jobs)(delayed(measure)(*each, args.seed) for each in sources.items())
    runs = pd.DataFrame([record for part in parts for record in part])
    markdown_tables.publish({"commits": commits(runs)}, args.update)
    is_wrong = (runs.verdict == "Passed") != runs.kind.isin([COMMITS, AUDITS])
    print(runs[is_wrong].to_csv(index=False))


if __name__ == "__main__":
    main()
