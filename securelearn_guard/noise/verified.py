"""Learn from verified rows what each label really means, which finds labels that are consistently false.

A model that was trained on labels from a rule repeats the rule's mistakes. A few verified rows cannot train a
model of their own, but they can correct that one, as in gold loss correction (Hendrycks et al., 2018). Here a
multinomial logistic regression gives the true class from the model's probabilities, the given label and the
embedding. Its ridge penalty pulls it towards what is believed without any verified row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Ints, expit, logit
from securelearn_guard.learn.stacking import softmax
from securelearn_guard.noise.models import one_hot

MIN_PROBA = 1e-3
EMBEDDING_LENGTH = 2.0  # the prior deviation of a logit, between unrelated rows
# The priors of the weights of the model's log probability and of the given label. All others are N(0, 1).
PRIOR_MEANS, PRIOR_PRECISIONS = (0.5, 1.0), (0.5, 0.1)
PRIOR_MISTAKES = 5  # with so many verified false labels, the correction counts as much as the model


class Observed(NamedTuple):
    """What is known of some rows before anyone verifies them."""

    proba: Floats  # rows x classes, by the reference model
    embedding: Floats
    labels: Ints  # as they were given


@dataclass(frozen=True, eq=False)
class LabelCorrector:
    """The probability of each true class, given what is observed of a row."""

    centre: Floats  # of the embedding
    shared: Floats  # the two weights that all classes share
    weights: Floats  # the columns of `_design` x classes; the last row is each class's trust in its own label

    @classmethod
    def fit(cls, verified: Observed, true: Ints, centre: Floats) -> LabelCorrector:
        from scipy.optimize import minimize

        classes = verified.proba.shape[1]
        (evidence, design), targets = _design(verified, centre), one_hot(true, classes)
        size = (design.shape[1] + 1) * classes
        means, precisions = np.r_[PRIOR_MEANS, np.zeros(size)], np.r_[PRIOR_PRECISIONS, np.ones(size)]

        def unpack(theta: Floats) -> LabelCorrector:
            return cls(centre, theta[:2], theta[2:].reshape(-1, classes))

        def loss(theta: Floats) -> tuple[float, Floats]:
            proba, shift = unpack(theta)._proba(evidence, design), theta - means
            errors = proba - targets
            shared = evidence * errors
            gradient = np.r_[shared.sum((1, 2)), (design.T @ errors).ravel(), shared[1].sum(0)]
            value = precisions @ shift**2 / 2 - np.log((proba * targets).sum(1).clip(1e-30)).sum()
            return float(value), gradient + precisions * shift

        return unpack(minimize(loss, means, jac=True, method="L-BFGS-B").x)

    def __call__(self, rows: Observed) -> Floats:
        return self._proba(*_design(rows, self.centre))

    def _proba(self, evidence: Floats, design: Floats) -> Floats:
        by_class = design @ self.weights[:-1] + evidence[1] * self.weights[-1]
        return softmax(np.tensordot(self.shared, evidence, 1) + by_class)


def pool(uncorrected: Floats, corrected: Floats, mistakes: int) -> Floats:
    """Chances of a false label, averaged in log odds: a correction from few mistakes is mostly noise."""
    weight = mistakes / (mistakes + PRIOR_MISTAKES)
    return expit((1 - weight) * logit(uncorrected) + weight * logit(corrected))


def _design(rows: Observed, centre: Floats) -> tuple[Floats, Floats]:
    """The features with a value for each class (2 x rows x classes), and those with a weight for each."""
    given, points = one_hot(rows.labels, rows.proba.shape[1]), rows.embedding - centre
    points = EMBEDDING_LENGTH * points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-9)
    evidence = np.array([np.log(rows.proba.clip(MIN_PROBA)), given], float)
    return evidence, np.column_stack([np.ones(len(given)), given, points])
