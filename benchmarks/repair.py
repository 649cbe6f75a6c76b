"""Is the sanitized copy worth training on? Prints the tables of docs/accuracy.md.

DATA is a folder of CSV files with a column `label`, and NPZ files with arrays `X` and `y`. Their own labels
count as true. The run needs `pip install cleanlab`.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from joblib import Parallel, delayed
from markdown_tables import show, show_heading
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from securelearn_guard import sanitize
from securelearn_guard.evaluate.attacks import ATTACKS

TRAIN_ROWS, TEST_ROWS, POISON = 2000, 2000, 0.15
FORTS = {
    "Defaults": {},
    "`share: 0.03`": {"share": 0.03},
    "`share: 0.3`": {"share": 0.3},
    "`c: 0.3`": {"c": 0.3},
    "`model: dt`": {"model": "dt"},
    "`model: gnb`": {"model": "gnb"},
    "`model: mlp`": {"model": "mlp"},
}


@dataclass(frozen=True)
class Case:
    features: pd.DataFrame | np.ndarray
    points: np.ndarray  # as the attacks and cleanlab see the features
    labels: np.ndarray
    trusted: int = 0  # how many of the first rows are the trusted version


def load(path, seed):
    """Training rows, and test rows that no attack or repair sees."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            features, labels = arrays["X"], arrays["y"]
    else:
        features = pd.read_csv(path, dtype={"label": str})
        labels = features.pop("label").to_numpy(str)
    labels = np.unique(labels, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(len(labels))
    cut = min(TRAIN_ROWS, len(labels) * 3 // 4)
    train, test = (
        (features.take(rows, axis=0), labels[rows]) for rows in (order[:cut], order[cut:][:TEST_ROWS])
    )
    scaler = PCA(48, whiten=True, random_state=0) if path.suffix == ".npz" else StandardScaler()
    return Case(train[0], np.nan_to_num(scaler.fit_transform(matrices(train[0])[0])), train[1]), test


def matrices(*parts):
    if isinstance(parts[0], np.ndarray):
        return [part.reshape(len(part), -1) for part in parts]
    whole = pd.get_dummies(pd.concat(parts)).to_numpy(float)
    return np.split(whole, np.cumsum([len(part) for part in parts])[:-1])


def accuracies(train, test):
    """In points, of a tree (the mean of three) and of a forest."""
    seen, unseen = matrices(train[0], test[0])
    trees = [DecisionTreeClassifier(max_features=0.3, random_state=seed) for seed in range(3)]
    models = [*trees, RandomForestClassifier(25, random_state=0)]
    scores = [100 * model.fit(seen, train[1]).score(unseen, test[1]) for model in models]
    return np.array([np.mean(scores[:-1]), scores[-1]])


def guard(case, **options):
    """Each repair gives the features, the labels, and the rows of the input that it kept."""
    known = np.arange(case.trusted)
    reference = (case.features.take(known, axis=0), case.labels[known]) if case.trusted else None
    copy = sanitize(case.features, case.labels, reference=reference, **options)
    return copy.data, copy.y, copy.rows[: len(copy.rows) - copy.counts["fort"]]


def cleanlab(case):
    """Drops the rows under review that confident learning finds in a forest's out-of-bag probabilities."""
    forest = RandomForestClassifier(50, min_samples_leaf=3, oob_score=True, random_state=0)
    codes = np.unique(case.labels, return_inverse=True)[1]
    flagged = find_label_issues(codes, forest.fit(case.points, codes).oob_decision_function_, n_jobs=1)
    flagged[: case.trusted] = False
    kept = np.flatnonzero(~flagged)
    return case.features.take(kept, axis=0), case.labels[kept], kept


REPAIRS = {
    "`sanitize`": guard,
    "`sanitize --no-fort`": lambda case: guard(case, fort=False),
    "`sanitize --method paper`": lambda case: guard(case, method="paper"),
    "cleanlab, dropping what it flags": cleanlab,
}


def poisoned_cases(clean, seed):
    rng = np.random.default_rng(seed)
    for question, trusted in {"audit": 0, "review": len(clean.labels) // 2}.items():
        for attack in ATTACKS.values():
            new = attack(clean.points[trusted:], clean.labels[trusted:], POISON, rng)
            yield question, replace(clean, labels=np.append(clean.labels[:trusted], new), trusted=trusted)


def measure_repairs(path, seed):
    clean, test = load(path, seed)
    best, sizes, records = (
        accuracies((clean.features, clean.labels), test).mean(),
        np.bincount(clean.labels),
        [],
    )
    for question, case in [("clean", clean), *poisoned_cases(clean, seed)]:
        before = accuracies((case.features, case.labels), test).mean()
        for name, repair in REPAIRS.items():
            features, labels, kept = repair(case)
            right = np.bincount(clean.labels[kept], labels[: len(kept)] == clean.labels[kept], len(sizes))
            gain = accuracies((features, labels), test).mean() - before
            records.append((name, question, gain, best - before, np.min(right[sizes > 0] / sizes[sizes > 0])))
    return records


def measure_forts(path, seed):
    clean, test = load(path, seed)
    seen, unseen = matrices(clean.features, test[0])
    before, records = accuracies((seen, clean.labels), (unseen, test[1])), []
    for name, changes in FORTS.items():
        # Against itself no row is under review, so the copy differs by its FORT rows alone.
        copy = sanitize(seen, clean.labels, reference=(seen, clean.labels), settings={"fort": changes})
        if copy.counts["fort"]:
            train = copy.data, copy.y
            records.append((name, *(accuracies(train, (unseen, test[1])) - before)))
    return records


def gather(measure, paths, seeds, columns):
    batches = Parallel(n_jobs=-1)(delayed(measure)(path, seed) for path in paths for seed in seeds)
    return pd.DataFrame([record for batch in batches for record in batch], columns=["name", *columns])


def points(values):
    return f"{values.mean():+.2f} ± {values.sem():.2f}"


def repairs(paths, seed):
    results = gather(measure_repairs, paths, [seed], ["question", "gain", "damage", "kept"])
    show_heading("Repair", "Clean: accuracy", "Clean: worst class kept", "Undone: audit", "Undone: review")
    for name, rows in results.groupby("name", sort=False):
        clean, sums = rows[rows.question == "clean"], rows.groupby("question")[["gain", "damage"]].sum()
        undone = [f"{sums.gain[question] / sums.damage[question]:.0%}" for question in ("audit", "review")]
        show(name, points(clean.gain), f"{clean.kept.min():.0%}", *undone)


def forts(paths, seed):
    results = gather(measure_forts, paths, range(seed, seed + 2), ["tree", "forest"])
    show_heading("FORT", "Tree", "Forest")
    for name, rows in results.groupby("name", sort=False):
        show(name, points(rows.tree), points(rows.forest))


def main():
    tables = {"repairs": repairs, "fort": forts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", help="names of data sets; by default all")
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = [path for path in sorted(options.data.iterdir()) if not options.sets or path.stem in options.sets]
    for name in options.only:
        tables[name](paths, options.seed)
        print()


if __name__ == "__main__":
    main()
