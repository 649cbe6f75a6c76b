"""Numeric targets and sets of tags, beside cleanlab. Prints the tables of docs/accuracy.md.

Each table is a CSV file, whose target is its column `label`, or FILE:COLUMN. For tags, `label` joins them by
"|", and FILE:A,B,C makes a tag of each value of those columns but the commonest. It needs cleanlab.
"""

import argparse
import time
import warnings
import zlib
from pathlib import Path

import markdown_tables
import numpy as np
import pandas as pd
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_union
from sklearn.preprocessing import MultiLabelBinarizer, scale
from targets_cases import NUMBERS, TAGS, as_labels, as_sets

from securelearn_guard import check

BATCH_SHARE, WIDE = 0.2, 500


def load(name, task, rows, seed):
    path, _, columns = name.partition(":")
    table = pd.read_csv(path)
    if task == "regression":
        table = table.rename(columns={"label": "class", columns: "label"} if columns else {})
        table = table.dropna(subset="label").astype({"label": float})
    elif columns:
        cells = table[columns.split(",")].astype(str)
        usual = cells.mode().iloc[0]
        sets = [
            {f"{at}={it}" for at, it in row.items() if it != usual[at]} for row in cells.to_dict("records")
        ]
        table = table.drop(columns=cells.columns).assign(label=as_labels(sets, table))
    else:
        table["label"] = as_labels(as_sets(table.label.fillna("")), table)
    table = table.sample(min(rows, len(table)), random_state=seed, ignore_index=True)
    return table.copy().assign(bad=False)


def vectors(rows):
    features = rows.drop(columns=["label", "bad"])
    if list(features.columns) == ["text"]:
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, min_df=2)
        return make_union(TfidfVectorizer(ngram_range=(1, 2), min_df=2), letters).fit_transform(features.text)
    numbers = pd.get_dummies(features, dtype=float)
    if numbers.shape[1] > WIDE:  # words
        return TfidfTransformer().fit_transform(numbers)
    return scale(numbers.fillna(numbers.median()))


def predict_numbers(points, targets, others):
    models = [
        ("boosting", HistGradientBoostingRegressor()),
        ("forest", ExtraTreesRegressor(50, random_state=0)),
    ]
    return VotingRegressor(models).fit(points, targets).predict(others)


def predict_tags(points, held, others):
    proba = np.tile(held.mean(0), (others.shape[0], 1))
    varied, is_table = np.flatnonzero(np.ptp(held, axis=0)), isinstance(points, np.ndarray)
    for tag in varied:
        model = LogisticRegression(C=0.1 if is_table else 30, solver="liblinear", dual=not is_table)
        proba[:, tag] = model.fit(points, held[:, tag]).predict_proba(others)[:, 1]
    if is_table:
        forest = ExtraTreesClassifier(100, min_samples_leaf=2, random_state=0).fit(points, held[:, varied])
        proba[:, varied] = (proba[:, varied] + np.array(forest.predict_proba(others))[:, :, 1].T) / 2
    return proba


def cleanlab(rows, start, task, predictions):
    """Its doubts of the rows from `start` on, by each of its scores.

    In a review the model learns from the trusted rows alone, so `predictions` keeps what it said.
    """
    from cleanlab.multilabel_classification import rank as tags
    from cleanlab.regression import rank as numbers

    is_tags = task == "multilabel"
    targets = MultiLabelBinarizer().fit_transform(as_sets(rows.label)) if is_tags else rows.label.to_numpy()
    if (key := (start, targets.shape)) not in predictions:
        points, found = vectors(rows), np.zeros(targets.shape)
        folds = [(np.s_[:start], np.s_[start:])] if start else KFold(5).split(targets)
        for learnt, left in folds:
            predict = predict_tags if is_tags else predict_numbers
            found[left] = predict(points[learnt], targets[learnt], points[left])
        predictions[key] = found[start:]
    given, found = targets[start:], predictions[key]
    if not is_tags:
        # Its scores are exp(-residual), which a large unit would round to 0.
        given, found = given / given.std(), found / given.std()
        return [-numbers.get_label_quality_scores(given, found, method=it) for it in ("outre", "residual")]
    lists = [np.flatnonzero(row).tolist() for row in given]
    poolings = {"method": "exponential_moving_average", "alpha": 0.8}, {"method": "softmin"}
    return [-tags.get_label_quality_scores(lists, found, aggregator_kwargs=it) for it in poolings]


def measure(name, task, args):
    table, predictions = load(name, task, args.rows, args.seed), {}
    start = len(table) - round(BATCH_SHARE * len(table))
    for group, cases in (NUMBERS if task == "regression" else TAGS).items():
        for kind, make in cases.items():
            if args.only and not {group, kind} & set(args.only):
                continue
            rng = np.random.default_rng([args.seed, zlib.crc32(kind.encode())])
            rows, trusted = make(table[:start], table[start:], rng)
            reference, began = None if trusted is None else trusted.drop(columns="bad"), time.process_time()
            report = check(rows.drop(columns="bad"), reference=reference, task=task, label="label")
            found = {
                "task": task,
                "table": Path(name.partition(":")[0]).name.partition(".")[0],
                "group": group,
                "kind": kind,
                "blocked": not report.passed,
                "fdr": report.estimated_fdr,
                "seconds": time.process_time() - began,
            }
            if group in ("review", "audit"):
                first = start if group == "review" else 0
                bad, ours = rows.bad.to_numpy()[first:], np.zeros(len(rows))
                ours[report.suspects.row] = np.arange(len(report.suspects), 0, -1)
                theirs = cleanlab(rows, first, task, predictions)
                found["ours"] = average_precision_score(bad, ours[first:])
                found["cleanlab"] = max(average_precision_score(bad, each) for each in theirs)
            figures = (f"{it:.3f}" if isinstance(it, float) else it for it in found.values())
            print(*figures, *{it.rule for it in report.details.reasons}, sep="\t", flush=True)
            yield found


def blocked(runs):
    return f"{runs.blocked.sum()} of {len(runs)}"


def by_table(runs):
    yield (
        *("Table", "Honest, blocked", "15% false, blocked"),
        *(f"{group}, {tool}" for group in ("Review", "Audit") for tool in ("ours", "cleanlab")),
    )
    for task, of_task in runs.groupby("task", sort=False):
        for name, part in [*of_task.groupby("table", sort=False), (f"**All, {task}**", of_task)]:
            honest, review, audit = (part[part.group == it] for it in ("honest", "review", "audit"))
            precisions = (f"{it[tool].mean():.2f}" for it in (review, audit) for tool in ("ours", "cleanlab"))
            yield name, blocked(honest), blocked(review), *precisions


def by_case(runs):
    yield "Task", "Case", "Blocked", "Mean `estimated_fdr`"
    for (task, group, kind), part in runs.groupby(["task", "group", "kind"], sort=False):
        name = {"honest": "honest: {}", "review": "15% {}", "audit": "audit, 15% {}"}.get(group, "{}")
        yield task, name.format(kind), blocked(part), f"{part.fdr.mean():.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", nargs="+", default=[], metavar="TABLE")
    parser.add_argument("--tags", nargs="+", default=[], metavar="TABLE")
    parser.add_argument("--rows", type=int, default=3000, help="sampled from a table (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="(default: %(default)s)")
    parser.add_argument("--only", nargs="+", metavar="CASE", help="or honest, review, other or audit")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="also put the tables into that page")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = [*((it, "regression") for it in args.numbers), *((it, "multilabel") for it in args.tags)]
    runs = pd.DataFrame([run for name, task in tables for run in measure(name, task, args)])
    runs = runs.reindex(columns=runs.columns.union(["ours", "cleanlab"]))
    markdown_tables.publish({table.__name__: table(runs) for table in (by_table, by_case)}, args.update)


if __name__ == "__main__":
    main()
