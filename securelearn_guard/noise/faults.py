"""What a model of numbers and a model of tags have in common: forecasts, and a mixture of faults.

A fault is one way in which targets come to be false. A row's evidence for it is a likelihood ratio: how much
likelier its target is to have come about in that way than honestly.
"""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from securelearn_guard.arrays import SURE, Floats, Hashes, Ints, Mask
from securelearn_guard.diff.change import Rows
from securelearn_guard.learn.regressors import Estimates, Regressors
from securelearn_guard.noise.rate import Z_ALARM

REFIT_RATE = 0.02  # past this share of false targets, the learners are fitted again without them
MIN_WEIGHT = 0.02  # of a row in that fit
SELECTION_ODDS = Z_ALARM**2 / 2  # that the features must give for a batch's having been chosen by its targets


class Fault(NamedTuple):
    kind: Literal["shuffled", "scaled", "shifted", "constant", "wrong", "missing", "swapped"]
    amount: float = 0.0  # the factor, the bias or the constant


class Forecast(NamedTuple):
    """The honest distribution of some rows' targets, formed without a look at those."""

    parameters: Floats  # rows x parameters
    row_hashes: Hashes
    estimates: Estimates

    def take(self, rows: Ints | slice) -> Forecast:
        return Forecast(self.parameters[rows], self.row_hashes[rows], self.estimates.take(rows))


class Indicator(NamedTuple):
    """A question about a target that is answered yes or no, such as whether it has some tag."""

    position: int  # in the model's own terms
    names: tuple[str, str]  # for no and for yes
    members: Mask  # the answer for each class of the change


class FaultMixture(Protocol):
    """The faults that were found among some rows. The first is always "shuffled"."""

    @property
    def faults(self) -> tuple[Fault, ...]: ...

    @property
    def shares(self) -> Floats:
        """Of each fault among the false targets."""

    def ratios(self, forecast: Forecast, labels: Ints) -> tuple[Floats, Floats]:
        """Rows x faults: the likelihood ratios. And each row's chance of being false at the baseline rate."""

    def support(self, forecast: Forecast, old: Ints, new: Ints) -> tuple[Floats, Floats]:
        """For edits: how much likelier the features make each of the two targets."""


class TargetModel(Protocol):
    """The honest distribution of a target that is no class. It must pickle, to run on Dask."""

    @property
    def learners(self) -> Regressors: ...

    @property
    def noise_rate(self) -> float:
        """The share of false targets among its own rows."""

    def forecast(self, rows: Rows, estimates: Estimates) -> Forecast: ...

    def mixture(self, forecast: Forecast, labels: Ints, baseline: float | None) -> FaultMixture:
        """`baseline` is the share of false targets that counts as honest. It is None in an audit."""

    def is_judged(self, labels: Ints) -> Mask: ...

    def has_news(self, labels: Ints) -> bool:
        """Whether these rows bring something that the model lacks and could learn, such as a new tag."""

    def suggest(self, forecast: Forecast, labels: Ints, mixture: FaultMixture) -> tuple[Ints, Mask]:
        """A code for each row's likeliest true target, and whether that is sure enough to write."""

    def name_suggestions(self, labels: Ints, codes: Ints) -> tuple[Ints, tuple[str, ...]]:
        """Those codes as classes, and the classes that this adds to the change's."""

    def indicators(self, forecast: Forecast, labels: Ints) -> list[Indicator]:
        """The few questions to which a backdoor in these rows would tie its mark."""

    def indicator_proba(self, forecast: Forecast, position: int) -> Floats: ...


def fit_shares(ratios: Floats, prior_rows: Floats) -> tuple[Floats, float]:
    """By EM: the share of rows with each fault, and the log likelihood that this gains over none at all."""
    ratios = ratios.clip(max=np.exp(SURE))
    shares = np.full(ratios.shape[1], 0.1 / ratios.shape[1])
    for _ in range(40):
        totals = 1 - shares.sum() + ratios @ shares
        shares = (shares * (1 / totals @ ratios) + prior_rows) / (len(ratios) + prior_rows.sum() + 1)
    return shares, float(np.log(1 - shares.sum() + ratios @ shares).sum())
