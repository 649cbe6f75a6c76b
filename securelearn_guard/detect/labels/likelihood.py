"""The likelihood of the labels under a stack, and the search for its maximum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, expit, softmax

MOST_CELLS = 80_000  # classes x rows that a fit looks at
MOST_BIASES = 32  # with more classes, each has too few rows for a bias of its own
WEIGHT_PENALTY, BIAS_PENALTY = 0.02, 0.2
NONE = -9.0  # the lowest rate, as log odds


@dataclass(frozen=True, eq=False)
class Stack:
    """A softmax of the signals gives the true class; then, at some rate, the label is moved to another."""

    weights: Floats
    biases: Floats
    rate: float
    loss: float

    def __call__(self, signals: Floats) -> Floats:
        """Classes x rows: the chance of each true class."""
        return softmax(np.tensordot(self.weights, signals, 1) + self.biases[:, None])


class _Point(NamedTuple):
    theta: Floats  # a weight for each signal, a bias for each class, and the rate as log odds
    loss: float
    before: Floats  # the chance of each class before the label is seen
    after: Floats
    flipped: Floats  # after, and with a false label


class Likelihood:
    """`stays` and `moves` are classes x rows: the chance of each row's label, if unmoved and if moved."""

    def __init__(self, signals: Floats, stays: Floats, moves: Floats) -> None:
        self.width, classes, size = signals.shape
        rows = np.s_[..., :: -(-size // max(MOST_CELLS // classes, 600))]
        self.signals, self.stays, self.moves = (
            part[rows].astype(np.float32) for part in (signals, stays, moves)
        )
        self.biases = classes if classes <= MOST_BIASES else 0
        indicators = np.eye(self.biases, classes, dtype=np.float32)[:, :, None]
        self.terms = np.concatenate(
            [self.signals, np.broadcast_to(indicators, (self.biases, *self.stays.shape))]
        )
        self.penalty = np.r_[np.full(self.width, WEIGHT_PENALTY), np.full(self.biases, BIAS_PENALTY), 0]

    def descend(self, start: Stack | float, odds: float, most: float) -> Stack:
        """From a stack, or equal weights of this sum. The rate starts at `odds` and stays under `most`."""
        if isinstance(start, Stack):
            theta = np.r_[start.weights, start.biases[: self.biases], odds]
        else:
            theta = np.r_[np.full(self.width, start / self.width), np.zeros(self.biases), odds]
        low = np.r_[np.zeros(self.width), np.full(self.biases, -np.inf), NONE]
        best = self._minimize(self._at(theta), low, np.r_[np.full(len(self.terms), np.inf), most])
        single = best.theta.astype(np.float32)
        biases = single[self.width : -1] if self.biases else np.zeros(1, np.float32)
        return Stack(single[: self.width], biases, float(expit(best.theta[-1])), best.loss)

    def _minimize(self, point: _Point, low: Floats, high: Floats) -> _Point:
        """Newton's method within bounds, damped until each step lowers the loss (Levenberg and Marquardt)."""
        damping = 1.0
        for _ in range(40):
            slope, curvature = self._derivatives(point)
            free = ~((point.theta <= low) & (slope >= 0) | (point.theta >= high) & (slope <= 0))
            sizes, axes = np.linalg.eigh(curvature[np.ix_(free, free)])
            for _ in range(10):
                theta = point.theta.copy()
                theta[free] -= axes @ (slope[free] @ axes / (np.abs(sizes) + damping))
                if (tried := self._at(theta.clip(low, high))).loss < point.loss:
                    break
                damping = 5 * damping + 0.05
            else:
                break
            gain, point, damping = point.loss - tried.loss, tried, damping / 5
            if gain < 0.02 and damping < 0.1:
                break
        return point

    def _at(self, theta: Floats) -> _Point:
        before = softmax(np.tensordot(theta[:-1].astype(np.float32), self.terms, 1))
        rate = float(expit(theta[-1]))
        flipped = before * self.moves * rate
        after = before * self.stays * (1 - rate) + flipped
        total = after.sum(0) + 1e-12
        loss = float(self.penalty @ theta**2 / 2 - np.log(total).sum(dtype=float))
        return _Point(theta, loss, before, after / total, flipped / total)

    def _derivatives(self, point: _Point) -> tuple[Floats, Floats]:
        """Differences, before and after the label, of the means and of the covariances."""
        terms, rate, false = (
            self.terms.reshape(len(self.terms), -1),
            expit(point.theta[-1]),
            point.flipped.sum(0),
        )
        expected, found = (np.einsum("scn,cn->sn", self.terms, each) for each in (point.before, point.after))
        squares = terms * (point.before - point.after).ravel() @ terms.T
        curvature = np.diag(self.penalty)
        curvature[:-1, :-1] += squares - expected @ expected.T + found @ found.T
        curvature[-1, :-1] = curvature[:-1, -1] = found @ false - terms @ point.flipped.ravel()
        curvature[-1, -1] = len(false) * rate * (1 - rate) - false @ (1 - false)
        return np.r_[(expected - found).sum(1), (rate - false).sum()] + self.penalty * point.theta, curvature
