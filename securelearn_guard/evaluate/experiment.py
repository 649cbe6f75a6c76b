"""What `evaluate` is asked to run, what it measures, and its figures as text. Imports nothing heavy."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import takewhile
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from securelearn_guard.config.settings import ModelKind, Settings
from securelearn_guard.phrases import counted

Mode = Literal["audit", "review"]
Protocol = Literal["clean", "paper"]

NO_ATTACK = "none"
NO_DEFENCE = "none"
ATTACK_NAMES = {"oop": "outlier-oriented", "subp": "subpopulation", "rlpa": "random-label"}
DEFENCES = (NO_DEFENCE, "calibrated", "calibrated+fort", "paper", "paper+fort", "paudice", "roni")
MODEL_NAMES: Mapping[ModelKind, str] = {
    "rf": "random forest",
    "dt": "decision tree",
    "gnb": "Gaussian naive Bayes",
    "mlp": "MLP",
}
MODEL_METRICS = ("accuracy", "recall", "f1", "fdr")
DEFENCE_METRICS = ("detection", "correction", "harmed", "blocked")
METRICS = MODEL_METRICS + DEFENCE_METRICS

TEST_SHARE = 0.25
BATCH_SHARE = 0.2  # of the training rows, in a review


class Trial(NamedTuple):
    """One poisoned copy."""

    mode: Mode
    attack: str
    rate: float
    seed: int


@dataclass(frozen=True)
class Experiment:
    """A slice of the matrix. The defaults are the quick run."""

    attacks: tuple[str, ...] = tuple(ATTACK_NAMES)
    rates: tuple[float, ...] = (0.03, 0.06, 0.1, 0.2)
    defences: tuple[str, ...] = (NO_DEFENCE, "calibrated")
    models: tuple[ModelKind, ...] = ("rf",)
    modes: tuple[Mode, ...] = ("audit", "review")
    protocol: Protocol = "clean"
    seeds: int = 3
    rows: int = 5000

    def trials(self) -> list[Trial]:
        poisons = [(NO_ATTACK, 0.0), *((attack, rate) for attack in self.attacks for rate in self.rates)]
        return [
            Trial(mode, attack, rate, seed)
            for mode in self.modes
            for attack, rate in poisons
            for seed in range(self.seeds)
        ]

    def models_for(self, mode: Mode) -> tuple[ModelKind, ...]:
        """One batch hardly moves a model, so beside an audit, a review trains none."""
        return self.models if mode == "audit" or "audit" not in self.modes else ()


WHOLE_MATRIX = Experiment(
    rates=(0.1, 0.15, 0.2), defences=DEFENCES, models=tuple(MODEL_NAMES), modes=("audit",)
)


class Cell(NamedTuple):
    """One cell of the matrix."""

    mode: Mode
    attack: str
    rate: float
    defence: str
    model: ModelKind | None


@dataclass(frozen=True)
class Spread:
    """The values of one metric over the seeds."""

    values: tuple[float, ...]  # one for each seed that gave the metric

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def sd(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None


@dataclass(frozen=True)
class Evaluation:
    """The results of an experiment."""

    path: str
    label: str
    classes: int
    rows: int  # of the data set
    used_rows: int
    settings: Settings
    experiment: Experiment
    cells: Mapping[Cell, Mapping[str, Spread]]  # a metric that does not apply to a cell is left out

    def scores(
        self, mode: Mode, attack: str, rate: float, defence: str, model: ModelKind | None = None
    ) -> Mapping[str, Spread]:
        """Of the first model, unless one is named. At a rate of 0 all attacks are the same cell."""
        model = model or next(iter(self.experiment.models_for(mode)), None)
        return self.cells.get(Cell(mode, attack if rate else NO_ATTACK, rate, defence, model), {})


# The figures as a plain answer, a table, CSV and JSON. Nothing is escaped yet.

SCHEMA_VERSION = 1
_TITLES = ("accuracy", "recall", "F1", "FDR", "detected", "corrected", "harmed", "blocked")
HEADINGS = dict(zip(METRICS, _TITLES, strict=True))
QUESTIONS = {
    "audit": "Audit of the whole file",
    "review": f"Review of a new batch ({BATCH_SHARE:.0%} of the rows) against the rest",
}
PROTOCOLS = {
    "clean": f"{TEST_SHARE:.0%} of them are set aside first, to test on, and stay clean",
    "paper": f"{TEST_SHARE:.0%} are set aside to test on after the defence, as in the paper",
}


def setting(evaluation: Evaluation) -> list[str]:
    """The sentences that say which rows were used, and how they were split."""
    rows, used, experiment = evaluation.rows, evaluation.used_rows, evaluation.experiment
    sample = counted(rows, "row") if used == rows else f"{used:,} of {rows:,} rows"
    return [
        f'{sample}, in {evaluation.classes} classes of "{evaluation.label}", are taken to be true;',
        f"{PROTOCOLS[experiment.protocol]}.",
    ]


def answers(evaluation: Evaluation) -> dict[str, list[str]]:
    """The conclusions, as sentences under headings. They are about the policy's method, if that was run."""
    gates = [each for each in evaluation.experiment.defences if each.startswith(("calibrated", "paper"))]
    if not gates:
        return {}
    gate = next((each for each in gates if each.startswith(evaluation.settings.method)), gates[0])
    return {
        f"{QUESTIONS[mode]}, by {gate}:": [
            *_catches(evaluation, mode, gate),
            *_repairs(evaluation, mode, gate),
            *_harms(evaluation, mode, gate),
        ]
        for mode in evaluation.experiment.modes
    }


def percent(rate: float) -> str:
    """A rate in percent, with no needless decimals."""
    return f"{100 * rate:.4g}%"


def _catches(evaluation: Evaluation, mode: Mode, gate: str) -> Iterator[str]:
    def blocked(attack: str, rate: float) -> Spread:
        return evaluation.scores(mode, attack, rate, gate)["blocked"]

    max_fdr = evaluation.settings.policy.max_fdr
    honest, limit = blocked(NO_ATTACK, 0), f"max_fdr {percent(max_fdr)}"
    if honest.mean:
        yield f"The gate ({limit}) fails your rows as they are, in {_runs(honest)}: run `check` to see why."
    else:
        yield f"The gate ({limit}) passes your rows as they are."
    # A gate that fails everything has caught nothing.
    for attack in evaluation.experiment.attacks if honest.mean < 1 else ():
        runs = [(rate, blocked(attack, rate)) for rate in sorted(evaluation.experiment.rates, reverse=True)]
        caught = list(takewhile(lambda run: run[1].mean == 1, runs))
        name, (rate, spread) = ATTACK_NAMES[attack], runs[min(len(caught), len(runs) - 1)]
        allowed = f"{'under' if rate < max_fdr else 'not over'} max_fdr" if rate <= max_fdr else ""
        if caught:
            below = f"and {_runs(spread)} at {percent(rate)}" + (allowed and f", which is {allowed}")
            below = "the lowest tried" if caught == runs else below
            yield f"It stops {name} poison from {percent(caught[-1][0])}, {below}."
        elif allowed:
            yield f"{percent(rate)} {name} poison is {allowed}, so meant to pass: it stops {_runs(spread)}."
        else:
            yield f"It misses {name} poison: at {percent(rate)} it stops {_runs(spread)}."


def _repairs(evaluation: Evaluation, mode: Mode, gate: str) -> Iterator[str]:
    rate = max(evaluation.experiment.rates)
    for attack in evaluation.experiment.attacks:
        after = evaluation.scores(mode, attack, rate, gate)
        if "detection" not in after:  # too few rows for that rate to poison any
            continue
        sentence = (
            f"At {percent(rate)} {ATTACK_NAMES[attack]}, repair finds {after['detection'].mean:.0%} of it"
        )
        before = evaluation.scores(mode, attack, rate, NO_DEFENCE)
        if "accuracy" in before and "accuracy" in after:
            clean = evaluation.scores(mode, NO_ATTACK, 0, NO_DEFENCE)["accuracy"].mean
            sentence += (
                f"; {evaluation.experiment.models[0]} accuracy goes from {before['accuracy'].mean:.1%} "
                f"to {after['accuracy'].mean:.1%} (unpoisoned: {clean:.1%})"
            )
        yield f"{sentence}."


def _harms(evaluation: Evaluation, mode: Mode, gate: str) -> Iterator[str]:
    """The runs in which repair made a model worse, which a mean over the seeds would hide."""
    for model in evaluation.experiment.models_for(mode):
        runs = list(_accuracies(evaluation, mode, gate, model))
        if worse := [(trial, before, after) for trial, before, after in runs if after < before]:
            trial, before, after = min(worse, key=lambda run: run[2] - run[1])
            poison = f"{percent(trial.rate)} {ATTACK_NAMES[trial.attack]}" if trial.rate else "no poison"
            yield (
                f"Repair lowers {model} accuracy in {len(worse)} of {counted(len(runs), 'run')}; "
                f"at worst from {before:.1%} to {after:.1%} ({poison}, seed {trial.seed})."
            )


def _accuracies(
    evaluation: Evaluation, mode: Mode, gate: str, model: ModelKind
) -> Iterator[tuple[Trial, float, float]]:
    """Each trial, with the model's accuracy before and after repair."""
    for trial in (each for each in evaluation.experiment.trials() if each.mode == mode):
        cells = (evaluation.scores(mode, trial.attack, trial.rate, it, model) for it in (NO_DEFENCE, gate))
        before, after = (cell.get("accuracy", Spread(())).values for cell in cells)
        if len(before) == len(after) == evaluation.experiment.seeds:  # or the seeds cannot be paired
            yield trial, before[trial.seed], after[trial.seed]


def _runs(blocked: Spread) -> str:
    return f"{sum(blocked.values):.0f} of {counted(len(blocked.values), 'run')}"


def lines(evaluation: Evaluation, outputs: Mapping[str, str]) -> list[str]:
    """The report for the terminal. The answer comes last, where the eye lands when the run ends."""
    found = [evaluation.path, *setting(evaluation), legend(evaluation)]
    for mode in evaluation.experiment.modes:
        found += ["", QUESTIONS[mode], *_aligned(rows(evaluation, mode))]
    found += ["", *(f"{kind:<5}{path}" for kind, path in outputs.items())] if outputs else []
    for heading, sentences in answers(evaluation).items():
        found += ["", heading, *(f"  {sentence}" for sentence in sentences)]
    return found


def legend(evaluation: Evaluation) -> str:
    """The sentence that says how to read the table's figures."""
    seeds = evaluation.experiment.seeds
    return f"Figures are in %: {'the mean ± standard deviation of ' * (seeds > 1)}{counted(seeds, 'seed')}."


def rows(evaluation: Evaluation, mode: Mode) -> list[list[str]]:
    """The table of one mode: a heading, then a row for each cell."""
    cells = {cell: scores for cell, scores in evaluation.cells.items() if cell.mode == mode}
    metrics = [metric for metric in METRICS if any(metric in scores for scores in cells.values())]
    table = [["attack", "rate", "defence", "model", *(HEADINGS[metric] for metric in metrics)]]
    for cell, scores in cells.items():
        figures = [_figure(metric, scores[metric]) if metric in scores else "" for metric in metrics]
        table.append([cell.attack, percent(cell.rate), cell.defence, cell.model or "-", *figures])
    return table


def _figure(metric: str, spread: Spread) -> str:
    if metric == "blocked":
        return f"{sum(spread.values):.0f}/{len(spread.values)}"
    return f"{100 * spread.mean:.1f}" + ("" if spread.sd is None else f"±{100 * spread.sd:.1f}")


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if position in (0, 2, 3) else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    ]


def as_csv(evaluation: Evaluation) -> str:
    """The cells as CSV. It holds no text of the user's, which could be taken for a formula."""
    figures = [name for metric in METRICS for name in (metric, f"{metric}_sd")]
    output = io.StringIO()
    writer = csv.DictWriter(output, ["protocol", *Cell._fields, *figures], lineterminator="\n")
    writer.writeheader()
    for cell, scores in evaluation.cells.items():
        means = {metric: f"{spread.mean:.4f}" for metric, spread in scores.items()}
        sds = {
            f"{metric}_sd": f"{spread.sd:.4f}" for metric, spread in scores.items() if spread.sd is not None
        }
        writer.writerow({"protocol": evaluation.experiment.protocol, **cell._asdict(), **means, **sds})
    return output.getvalue()


def as_json(evaluation: Evaluation) -> str:
    """The whole evaluation as JSON."""
    record = {
        "schema_version": SCHEMA_VERSION,
        "path": evaluation.path,
        "label": evaluation.label,
        "classes": evaluation.classes,
        "rows": evaluation.rows,
        "used_rows": evaluation.used_rows,
        "experiment": asdict(evaluation.experiment),
        "settings": asdict(evaluation.settings),
        "answer": answers(evaluation),
        "results": [
            cell._asdict()
            | {
                metric: {"mean": each.mean, "sd": each.sd, "values": each.values}
                for metric, each in scores.items()
            }
            for cell, scores in evaluation.cells.items()
        ],
    }
    return json.dumps(record, indent=2, allow_nan=False) + "\n"
