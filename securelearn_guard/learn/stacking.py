"""Stacking (Wolpert, 1992): a softmax of the base learners' scores, fitted through a model of label noise.

The likelihood is that of the given labels, once the true class has passed through the noise: forward
correction (Patrini et al., 2017). The softmax absorbs the overlap of the classes, so a noise rate that is
fitted with it rests on wrong labels where the classes are otherwise clear.

SciPy's optimizer takes longer to import than a small check takes in all, so Newton's method is written out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, expit, logit

MAX_CELLS, MIN_ROWS = 80_000, 600  # rows x classes that a fit looks at
MAX_BIASES = 32  # with more classes, each has too few rows for a bias of its own
WEIGHT_PENALTY, BIAS_PENALTY = 0.02, 0.2  # wide Gaussian priors, which keep the fit finite on separable data
NO_NOISE = 1e-4
SOFT_START = 4  # the sum of the weights, from which a search for unsure probabilities begins


def softmax(scores: Floats) -> Floats:
    """Over the last axis, which holds the classes."""
    weights = np.exp((scores - scores.max(-1, keepdims=True)).clip(-30))
    return weights / weights.sum(-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class SoftmaxStacker:
    weights: Floats  # one for each base learner's score
    biases: Floats
    noise_rate: float
    loss: float  # the penalized negative log likelihood

    def __call__(self, scores: Floats) -> Floats:
        """From learners x rows x classes, to the probability of each true class."""
        return softmax(np.tensordot(self.weights, scores.transpose(0, 2, 1), 1).T + self.biases)


def fit_stacker(
    scores: Floats, p_label_given_class: Floats, start: SoftmaxStacker | None = None
) -> SoftmaxStacker:
    """For noise that is already known, or for none."""
    loss = StackerLoss(scores, p_label_given_class, p_label_given_class)
    return loss.minimize(start or SOFT_START, NO_NOISE, NO_NOISE)


class Step(NamedTuple):
    """A point of the search. The arrays are classes x rows."""

    theta: Floats  # the weights, the biases, and the noise rate as log odds
    loss: float
    prior: Floats  # the probability of each true class, before the label is seen
    posterior: Floats
    flipped: Floats  # the part of the posterior in which the label is false


class StackerLoss:
    """The negative log likelihood of the labels, and the search for its minimum.

    `if_kept` and `if_flipped` are rows x classes: the probability of the row's label, given that true class.
    """

    def __init__(self, scores: Floats, if_kept: Floats, if_flipped: Floats) -> None:
        self.learners, size, classes = scores.shape
        rows = np.s_[:: -(-size // max(MAX_CELLS // classes, MIN_ROWS))]
        self.scores = scores[:, rows]
        self.if_kept, self.if_flipped = (
            np.ascontiguousarray(part[rows].T, np.float32) for part in (if_kept, if_flipped)
        )
        self.biases = classes if classes <= MAX_BIASES else 0
        indicators = np.eye(self.biases, classes, dtype=np.float32)[:, :, None]
        self.terms = np.concatenate(
            [self.scores.transpose(0, 2, 1), np.broadcast_to(indicators, (self.biases, *self.if_kept.shape))],
            out=np.empty((self.learners + self.biases, *self.if_kept.shape), np.float32),
        )
        self.penalty = np.r_[np.full(self.learners, WEIGHT_PENALTY), np.full(self.biases, BIAS_PENALTY), 0]

    def minimize(self, start: SoftmaxStacker | float, rate: float, max_rate: float) -> SoftmaxStacker:
        """From a stacker, or from equal weights of this sum. The noise rate starts at `rate`."""
        least, first, most = logit(np.array([NO_NOISE, rate, max_rate]))
        if isinstance(start, SoftmaxStacker):
            theta = np.r_[start.weights, start.biases[: self.biases], first]
        else:
            theta = np.r_[np.full(self.learners, start / self.learners), np.zeros(self.biases), first]
        low = np.r_[np.zeros(self.learners), np.full(self.biases, -np.inf), least]
        best = self._newton(self.at(theta), low, np.r_[np.full(len(self.terms), np.inf), most])
        single = best.theta.astype(np.float32)
        biases = single[self.learners : -1] if self.biases else np.zeros(1, np.float32)
        return SoftmaxStacker(single[: self.learners], biases, float(expit(best.theta[-1])), best.loss)

    def _newton(self, step: Step, low: Floats, high: Floats) -> Step:
        """Newton's method within bounds, damped until each step lowers the loss (Levenberg-Marquardt)."""
        damping = 1.0
        for _ in range(40):
            gradient, hessian = self.derivatives(step)
            free = ~((step.theta <= low) & (gradient >= 0) | (step.theta >= high) & (gradient <= 0))
            sizes, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
            for _ in range(10):
                theta = step.theta.copy()
                theta[free] -= axes @ (gradient[free] @ axes / (np.abs(sizes) + damping))
                if (tried := self.at(theta.clip(low, high))).loss < step.loss:
                    break
                damping = 5 * damping + 0.05
            else:
                break
            gain, step, damping = step.loss - tried.loss, tried, damping / 5
            if gain < 0.02 and damping < 0.1:
                break
        return step

    def at(self, theta: Floats) -> Step:
        prior = softmax(np.tensordot(theta[:-1].astype(np.float32), self.terms, 1).T).T
        rate = float(expit(theta[-1]))
        flipped = prior * self.if_flipped * rate
        joint = prior * self.if_kept * (1 - rate) + flipped
        total = joint.sum(0) + 1e-12
        loss = float(self.penalty @ theta**2 / 2 - np.log(total).sum(dtype=float))
        return Step(theta, loss, prior, joint / total, flipped / total)

    def derivatives(self, step: Step) -> tuple[Floats, Floats]:
        """The gradient and Hessian: prior less posterior, of the terms' means and of their covariances."""
        terms, rate = self.terms.reshape(len(self.terms), -1), expit(step.theta[-1])
        false = step.flipped.sum(0)
        expected, found = (np.einsum("scn,cn->sn", self.terms, it) for it in (step.prior, step.posterior))
        squares = terms * (step.prior - step.posterior).ravel() @ terms.T
        hessian = np.diag(self.penalty)
        hessian[:-1, :-1] += squares - expected @ expected.T + found @ found.T
        hessian[-1, :-1] = hessian[:-1, -1] = found @ false - terms @ step.flipped.ravel()
        hessian[-1, -1] = len(false) * rate * (1 - rate) - false @ (1 - false)
        return np.r_[(expected - found).sum(1), (rate - false).sum()] + self.penalty * step.theta, hessian
