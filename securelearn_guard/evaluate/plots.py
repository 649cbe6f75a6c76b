"""The page: each metric against the poison rate, a plot for each attack and a line for each defence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil, floor

from securelearn_guard.config.settings import ModelKind
from securelearn_guard.evaluate import experiment
from securelearn_guard.evaluate.experiment import (
    ATTACK_NAMES,
    DEFENCES,
    MODEL_NAMES,
    Evaluation,
    Mode,
    Spread,
)
from securelearn_guard.report.page import page

TITLES = {
    "blocked": "Runs that the gate blocked",
    "detection": "Poisoned rows detected",
    "correction": "Poisoned rows given their true label again",
    "harmed": "Honest rows relabelled or dropped",
}
STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25)

Line = Mapping[float, Spread]  # by poison rate


@dataclass(frozen=True)
class PlotRow:
    """The plots of one metric, side by side on one scale."""

    title: str
    plots: Mapping[str, Mapping[str, Line]]  # attack -> defence -> line
    ticks: list[float]


def as_html(evaluation: Evaluation) -> str:
    """The evaluation as a page of plots."""
    return page(
        "evaluation.html",
        styles=("base.css", "evaluation.css"),
        scripts=(),
        evaluation=evaluation,
        plot_rows={mode: list(_plot_rows(evaluation, mode)) for mode in evaluation.experiment.modes},
        report=experiment,
        attack_names=ATTACK_NAMES,
        defences=DEFENCES,
    )


def _plot_rows(evaluation: Evaluation, mode: Mode) -> Iterator[PlotRow]:
    models = evaluation.experiment.models_for(mode)
    wanted = [(f"Accuracy: {MODEL_NAMES[model]}", "accuracy", model) for model in models]
    for title, metric, model in [*wanted, *((title, metric, None) for metric, title in TITLES.items())]:
        plots = {
            attack: _lines(evaluation, mode, attack, model, metric)
            for attack in evaluation.experiment.attacks
        }
        spreads = [spread for plot in plots.values() for line in plot.values() for spread in line.values()]
        if values := [value for spread in spreads for value in spread.values]:
            yield PlotRow(
                title, plots, _ticks(min(values), max(values)) if metric != "blocked" else _ticks(0, 1)
            )


def _lines(
    evaluation: Evaluation, mode: Mode, attack: str, model: ModelKind | None, metric: str
) -> dict[str, Line]:
    def line(defence: str) -> Line:
        rates = sorted((0, *evaluation.experiment.rates))
        points = {rate: evaluation.scores(mode, attack, rate, defence, model) for rate in rates}
        return {rate: scores[metric] for rate, scores in points.items() if metric in scores}

    # FORT only adds rows, so it changes nothing but the models' scores.
    defences = evaluation.experiment.defences
    twins = {f"{each}+fort" for each in defences} if metric in TITLES else set()
    return {defence: line(defence) for defence in defences if defence not in twins}


def _ticks(low: float, high: float) -> list[float]:
    """Round values that span `low` to `high`: at least two, and none past 1."""
    step = next(step for step in STEPS if high - low <= 4 * step)
    last = max(ceil(round(high / step, 6)), 1)
    return [index * step for index in range(min(floor(round(low / step, 6)), last - 1), last + 1)]
