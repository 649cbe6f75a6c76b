"""Run the paper's experiment, and print the tables of docs/paper.md.

DATA is a folder that holds iris.csv, usps.npz and mnist.npz.
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import markdown_tables

from securelearn_guard.config.settings import Settings
from securelearn_guard.evaluate.experiment import (
    ATTACK_NAMES,
    DEFENCES,
    MODEL_NAMES,
    NO_ATTACK,
    WHOLE_MATRIX,
    Experiment,
)
from securelearn_guard.evaluate.run import evaluate
from securelearn_guard.sources.job import Job, Source

FILES = {"iris": "iris.csv", "usps": "usps.npz", "mnist": "mnist.npz"}
PROTOCOLS = ("paper", "clean")
METHODS = ("paper", "calibrated")
DETECTION_ROWS = 10_000

# Published by Paracha et al. (arXiv 2510.22274), in %.
# Table IV, random forest: the bounds of the detection rate, and of the correction rate.
TABLE_IV = {
    ("iris", "oop"): ((86.6, 100), (80, 90.9)),
    ("iris", "subp"): ((86.6, 100), (80, 91)),
    ("iris", "rlpa"): ((76.6, 100), (76.6, 93.3)),
    ("usps", "oop"): ((87.94, 89.13), (44.47, 49)),
    ("usps", "subp"): ((56.29, 65.78), (38.42, 44.54)),
    ("usps", "rlpa"): ((50.48, 62.56), (35.22, 43.24)),
    ("mnist", "oop"): ((56.3, 65.5), (33.5, 49.2)),
    ("mnist", "subp"): ((56.3, 66.3), (33.5, 49.2)),
    ("mnist", "rlpa"): ((52.4, 66.3), (29.7, 47.6)),
}
# Tables V to IX, as means over the attacks and rates, in the order of COMPARED.
TABLES_V_TO_IX = {
    ("iris", "rf"): (94.5, 94.4, 5.1, 13.0, 90.4, 86.4),
    ("iris", "dt"): (92.4, 92.1, 6.2, 13.0, 88.1, 84.9),
    ("iris", "gnb"): (95.7, 95.4, 4.3, 9.3, 87.1, 89.9),
    ("iris", "mlp"): (99.2, 99.3, 3.3, 11.2, 95.8, 28.7),
    ("usps", "rf"): (91.9, 91.5, 7.0, 16.6, 86.9, 80.8),
    ("usps", "dt"): (83.2, 81.7, 17.0, 22.4, 82.1, 77.0),
    ("usps", "gnb"): (77.3, 77.2, 19.4, 21.3, 75.6, 75.6),
    ("usps", "mlp"): (98.0, 98.0, 1.3, 13.3, 86.6, 79.2),
    ("mnist", "rf"): (87.2, 85.5, 10.4, 14.1, 85.3, 86.4),
    ("mnist", "dt"): (82.7, 81.4, 17.3, 21.8, 82.3, 84.9),
    ("mnist", "gnb"): (57.7, 54.1, 28.7, 31.1, 56.9, 89.9),
    ("mnist", "mlp"): (97.5, 97.6, 1.8, 7.6, 95.8, 28.7),
}
COMPARED = {
    "Recall, SecureLearn": ("paper+fort", "recall"),
    "F1, SecureLearn": ("paper+fort", "f1"),
    "FDR, SecureLearn": ("paper+fort", "fdr"),
    "FDR, no defence": ("none", "fdr"),
    "Recall, Paudice": ("paudice", "recall"),
    "Recall, RONI": ("roni", "recall"),
}
CLAIMS = {
    "Accuracy of 90% or more": (MODEL_NAMES, lambda mean: mean["accuracy"] >= 90),
    "Recall and F1 of 75% or more": (MODEL_NAMES, lambda mean: min(mean["recall"], mean["f1"]) >= 75),
    "MLP: recall and F1 of 97% or more": (["mlp"], lambda mean: min(mean["recall"], mean["f1"]) >= 97),
    "FDR of 0.06 or less": (MODEL_NAMES, lambda mean: mean["fdr"] <= 6),
}


def experiments(rows, seeds):
    matrix = replace(WHOLE_MATRIX, rows=rows, seeds=seeds)
    whole = Experiment(("rlpa",), (0.15,), ("none", "paper+fort", "calibrated+fort"), ("mlp",), ("audit",))
    return {
        "detection": replace(
            matrix, defences=METHODS, models=(), modes=("audit", "review"), rows=DETECTION_ROWS
        ),
        **{protocol: replace(matrix, protocol=protocol) for protocol in PROTOCOLS},
        **{f"whole {each}": replace(whole, protocol=each, seeds=1, rows=sys.maxsize) for each in PROTOCOLS},
    }


def measure(data, rows, seeds, jobs):
    runs = {}
    for (name, file), (kind, experiment) in product(FILES.items(), experiments(rows, seeds).items()):
        print(name, kind, file=sys.stderr)
        job = Job(file, (Source(file, (data / file).read_bytes),), Settings())
        runs[name, kind] = evaluate(job, experiment, jobs)
    return runs


def means(run, **wanted):
    """The mean of each metric over the seeds, in %, for every poisoned cell that matches."""
    return [
        {metric: 100 * spread.mean for metric, spread in scores.items()}
        for cell, scores in run.cells.items()
        if (cell.rate or "attack" in wanted) and wanted.items() <= cell._asdict().items()
    ]


def mean(run, metric, **wanted):
    return f"{fmean(each[metric] for each in means(run, **wanted)):.1f}"


def bounds(run, **wanted):
    cells = means(run, **wanted)
    rates = ([each[metric] for each in cells] for metric in ("detection", "correction"))
    return [(min(values), max(values)) for values in rates]


def spans(pair):
    return " / ".join(f"{low:.0f}-{high:.0f}" for low, high in pair)


def against_table_iv(ours, published):
    """Our worst rate against the paper's best."""
    (detected, _), (corrected, _), (_, their_detected), (_, their_corrected) = *ours, *published
    if detected < their_detected or corrected < their_corrected:
        return "no"
    return "beats, halves" if 100 - corrected <= (100 - their_corrected) / 2 else "beats"


def sizes(runs):
    yield "Data set", "Rows", "Rows for the matrix", "Rows for detection", "Seeds"
    for name in FILES:
        matrix, detection = runs[name, "clean"], runs[name, "detection"]
        rows = (matrix.rows, matrix.used_rows, detection.used_rows)
        yield name, *(f"{each:,}" for each in rows), matrix.experiment.seeds


def detection(runs):
    ours = ("`calibrated`, audit", "Against Table IV", "`calibrated`, review", "Against Table IV")
    yield "Data set", "Attack", "Table IV", "`paper`, audit", *ours
    for (name, attack), published in TABLE_IV.items():
        run = runs[name, "detection"]
        row = [
            name,
            attack,
            spans(published),
            spans(bounds(run, attack=attack, defence="paper", mode="audit")),
        ]
        for mode in ("audit", "review"):
            found = bounds(run, attack=attack, defence="calibrated", mode=mode)
            row += [spans(found), against_table_iv(found, published)]
        yield row


def harm(runs):
    blocked = (f"Blocked, {attack}" for attack in ATTACK_NAMES)
    yield (
        "Data set",
        "Method",
        "Mode",
        "Harmed, no poison",
        "Harmed, poisoned",
        "Blocked, no poison",
        *blocked,
    )
    for name, method, mode in product(FILES, METHODS, ("audit", "review")):
        run, wanted = runs[name, "detection"], {"defence": method, "mode": mode}
        harmed = mean(run, "harmed", attack=NO_ATTACK, **wanted), mean(run, "harmed", **wanted)
        gate = (mean(run, "blocked", attack=attack, **wanted) for attack in (NO_ATTACK, *ATTACK_NAMES))
        yield name, f"`{method}`", mode, *harmed, *gate


def claims(runs):
    yield "Claim", "Protocol", *(f"`{method}+fort`, {name}" for method in METHODS for name in FILES)
    for (claim, (models, holds)), protocol in product(CLAIMS.items(), PROTOCOLS):
        row = [claim, protocol]
        for method, name in product(METHODS, FILES):
            run = runs[name, protocol]
            cells = [each for model in models for each in means(run, defence=f"{method}+fort", model=model)]
            row.append(f"{sum(map(holds, cells))} of {len(cells)}")
        yield row


def published(runs):
    yield "Data set", "Model", *COMPARED
    for (name, model), figures in TABLES_V_TO_IX.items():
        row = [name, model]
        for figure, (defence, metric) in zip(figures, COMPARED.values(), strict=True):
            ours = (
                mean(runs[name, protocol], metric, defence=defence, model=model) for protocol in PROTOCOLS
            )
            row.append(" / ".join([f"**{figure}**", *ours]))
        yield row


def accuracy(runs):
    yield "Protocol", "Data set", "Model", "No poison", *(f"`{defence}`" for defence in DEFENCES)
    for protocol, name, model in product(PROTOCOLS, FILES, MODEL_NAMES):
        run = runs[name, protocol]
        clean = mean(run, "accuracy", attack=NO_ATTACK, defence="none", model=model)
        yield (
            protocol,
            name,
            model,
            clean,
            *(mean(run, "accuracy", defence=each, model=model) for each in DEFENCES),
        )


def by_attack(runs):
    yield "Data set", "Attack", *(f"`{defence}`" for defence in DEFENCES)
    for name, attack in product(FILES, (NO_ATTACK, *ATTACK_NAMES)):
        run = runs[name, "clean"]
        yield name, attack, *(mean(run, "accuracy", defence=each, attack=attack) for each in DEFENCES)


def whole(runs):
    defences = runs["iris", "whole clean"].experiment.defences
    yield "Data set", "Protocol", "No poison", *(f"`{defence}`" for defence in defences)
    for name, protocol in product(FILES, PROTOCOLS):
        run = runs[name, f"whole {protocol}"]
        clean = mean(run, "recall", attack=NO_ATTACK, defence="none")
        yield name, protocol, clean, *(mean(run, "recall", defence=each) for each in defences)


def fort(runs):
    yield "Protocol", "Added to", *MODEL_NAMES
    for protocol, method in product(PROTOCOLS, METHODS):
        row = [protocol, f"`{method}`"]
        for model in MODEL_NAMES:
            gains = [
                after["accuracy"] - before["accuracy"]
                for name in FILES
                for before, after in zip(
                    means(runs[name, protocol], defence=method, model=model),
                    means(runs[name, protocol], defence=f"{method}+fort", model=model),
                    strict=True,
                )
            ]
            row.append(f"{fmean(gains):+.1f} ± {stdev(gains):.1f}")
        yield row


def report(runs, page):
    tables = sizes, claims, whole, published, accuracy, by_attack, fort, detection, harm
    markdown_tables.publish({table.__name__: table(runs) for table in tables}, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--rows", type=int, default=2500, help="sampled for the matrix (default: %(default)s)"
    )
    parser.add_argument("--seeds", type=int, default=2, help="(default: %(default)s)")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="also put the tables into docs/paper.md")
    args = parser.parse_args()
    report(measure(args.data, args.rows, args.seeds, args.jobs), args.update)


if __name__ == "__main__":
    main()
