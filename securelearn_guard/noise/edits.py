"""False labels among the labels that a change edits: each edit corrects its row, or breaks it.

The evidence is the density of a row's features under each of its two labels, so the sizes of the classes
do not matter. Rows that needed correcting are often borderline, so a correction may look like its new
class or lie between the two. A broken row looks like any other of its old class.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.learn.reference import ReferenceModel, TrainingSet, of_label
from securelearn_guard.noise.models import MIN_RATE, one_hot
from securelearn_guard.noise.rate import HONEST_SLIPS, Rate

CORRECTIONS_A_BREAK = 4  # a campaign of relabelling may break one label for this many that it corrects


# Classes that never meet have no borderline rows, and their clear rows must not pass for such.
MIN_OVERLAP = 0.5


class Densities(NamedTuple):
    """Of each row's features, relative to the whole population's."""

    old: Floats
    between: Floats  # the geometric mean of the two, over their Bhattacharyya coefficient
    new: Floats


def class_densities(proba: Floats, training: TrainingSet) -> Floats:
    """Rows x classes, and last a column of ones for a class that was not learnt."""
    return np.column_stack([proba / training.class_prior + 2 * MIN_RATE, np.ones(len(proba), np.float32)])


@dataclass(frozen=True, eq=False)
class EditNoise:
    training: TrainingSet
    overlaps: Floats  # classes x classes: the Bhattacharyya coefficients
    typical_evidence: Floats  # old x new class: what a row of the new class gives for not being borderline
    typical: float  # of the corrections, the share that look like their new class

    @classmethod
    def fit(cls, model: ReferenceModel, proba: Floats, old: Ints, new: Ints) -> Self:
        """`old` and `new` are the rows' classes. The shares of the three kinds of edit are fitted by EM."""
        known, training = model.left_out, model.training
        roots = np.sqrt(class_densities(known.proba, training))
        overlaps, members = roots.T @ roots / len(roots), one_hot(known.labels, roots.shape[1])
        means = np.log(roots).T @ members / members.sum(0).clip(1)
        noise = cls(training, overlaps, (means.diagonal() - means + np.log(overlaps)).clip(0), 0)
        densities, shares = np.array(noise.densities(proba, old, new)), np.ones(3)
        for _ in range(30):
            joint = densities * shares[:, None]
            shares = (joint / joint.sum(0)).sum(1) + 1
        return replace(noise, typical=float(shares[2] / shares[1:].sum()))

    def densities(self, proba: Floats, old: Ints, new: Ints, min_overlap: float = MIN_OVERLAP) -> Densities:
        every, columns = class_densities(proba, self.training), self.training.columns
        old, new = columns[old], columns[new]
        of_old, of_new = of_label(every, old), of_label(every, new)
        return Densities(of_old, np.sqrt(of_old * of_new) / self.overlaps[old, new].clip(min_overlap), of_new)

    def log_odds(self, proba: Floats, old: Ints, new: Ints) -> tuple[Floats, Floats]:
        """That each edit broke its row; and that the row is typical of its new class, not borderline."""
        found = self.densities(proba, old, new)
        corrected = self.typical * found.new + (1 - self.typical) * found.between
        evidence = np.log(found.new / self.densities(proba, old, new, 0).between)
        # Rows on the far side of a boundary give some, and real members of the class give far more.
        expected = self.typical_evidence[self.training.columns[old], self.training.columns[new]]
        return np.log(found.old / corrected), evidence - expected / 2


def are_borderline(model: ReferenceModel, proba: Floats, old: Ints) -> bool:
    """Whether the edits keep to the doubtful half of their old classes, where corrections are needed.

    Rows that were broken blindly fall in both halves alike, so twice the share in the clear half estimates
    them, as in Storey's (2002) estimate of the share of true null hypotheses.
    """
    known, old = model.left_out, model.training.columns[old]
    if not len(old) or (old < 0).any():
        return False
    medians = {it: np.median(known.self_confidence[known.labels == it]) for it in np.unique(old).tolist()}
    is_clear = of_label(proba, old) >= [medians[it] for it in old.tolist()]
    return not net_share(2 * float(is_clear.mean()))


def net_share(broken: float) -> float:
    """The share of edits that break labels, beyond those that the corrections make up for."""
    return max(broken - (1 - broken) / CORRECTIONS_A_BREAK, 0)


def net_rate(broken: Rate) -> Rate:
    """As `net_share`. Honest edits stay well inside their allowance, as honest rows do inside the limit."""
    share, low, high = map(net_share, (broken.share, broken.low, broken.high))
    return Rate(share, low, high, net_share(min(broken.at_least / HONEST_SLIPS, broken.share)))
