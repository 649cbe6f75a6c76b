"""What `evaluate` is asked to run, and what it measures. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from securelearn_guard.config.settings import ModelKind, Settings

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
