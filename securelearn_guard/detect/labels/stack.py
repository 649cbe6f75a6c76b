"""Turns the judges' opinions into chances, fitted together with a rate of false labels.

Overlap is absorbed by the softmax, so the rate rests on disagreement where the classes are clear.
"""

from dataclasses import replace

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.detect.labels.flips import Even, best_rate, one_hot
from securelearn_guard.detect.labels.likelihood import NONE, Likelihood, Stack

FEW, MANY, MOST = -5.3, -1.7, -0.2  # rates as log odds: 0.005, 0.15 and 0.45
SOFT, STEEP = 4, 24  # sums of weights to start from, since the loss has a minimum near each
TELLING = 8.0  # signals that gain less log likelihood than this on a guess cannot show a false label
SHARP = 0.975  # the mean chance of the likeliest class, where classes do not overlap
TIE = 3.0  # log likelihoods this close are a tie


def fit_even(signals: Floats, labels: Ints, worth: float) -> Stack:
    """Believes in false labels if they gain `worth` in log likelihood, or leave the classes sharp.

    Where all rows are equally clear, a soft softmax explains flips as well as a rate does. But then nothing
    in the features shows any overlap, so the tie goes to the rate.
    """
    stays = one_hot(labels, signals.shape[1])
    likelihood = Likelihood(signals, stays, Even(1).labelled(stays))
    clean, flipped = likelihood.descend(SOFT, FEW, most=FEW), likelihood.descend(STEEP, MANY, most=MOST)
    likeliest = min(clean, flipped, key=lambda stack: stack.loss)
    if _loss_of_guessing(likelihood) - likeliest.loss < TELLING:
        return replace(clean, weights=0 * clean.weights, biases=np.log(stays.mean(1).clip(1e-6)))
    best = flipped if clean.loss - flipped.loss > worth else clean
    sharp = _sharpened(likeliest, likelihood)
    return sharp if sharp and sharp.loss < best.loss + TIE and sharp.rate > 1.5 * best.rate else best


def fit_given(signals: Floats, emitted: Floats, start: Stack | None = None) -> Stack:
    """`emitted` is classes x rows: the chance of the row's label, were that its true class."""
    return Likelihood(signals, emitted, emitted).descend(start or 6, NONE, most=NONE)


def _loss_of_guessing(likelihood: Likelihood) -> float:
    sizes = likelihood.stays.sum(1, dtype=float).clip(1e-9)
    return float(-sizes @ np.log(sizes / sizes.sum()))


def _sharpened(stack: Stack, likelihood: Likelihood) -> Stack | None:
    """The same boundaries with no overlap. None if that leaves one class, or labels near chance."""
    stack = replace(stack, weights=4 * stack.weights, biases=4 * stack.biases)
    chances = stack(likelihood.signals)
    honest, false = (chances * likelihood.stays).sum(0), (chances * likelihood.moves).sum(0)
    rate = best_rate(honest, false)
    if chances.max(0).mean() <= SHARP or chances.mean(1).max() >= 0.9 or rate >= (1 - 1 / len(chances)) / 2:
        return None
    return replace(stack, rate=rate, loss=-float(np.log(honest + rate * (false - honest)).sum()))
