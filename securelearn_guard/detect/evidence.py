"""What the rules found in the rows under review, before any policy is applied."""

from dataclasses import dataclass

from securelearn_guard import result
from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.result import Notice


@dataclass(frozen=True, eq=False)
class Doubts:
    """One entry a row. Odds are logarithms, and are those of a label being false beyond the baseline."""

    judged: Mask
    prior_odds: Floats  # before a look at the row's label
    odds: Floats  # after it
    usual: Floats  # the chance that the label is false at the baseline rate
    edit_odds: Floats  # for an edited label, how much better the old one fits
    rival: Ints  # the likeliest class other than the label
    clear: Mask  # the rival is sure enough to relabel the row


@dataclass(frozen=True)
class Pattern:
    rule: str
    summary: str  # follows "12 rows"
    evidence: tuple[result.Evidence, ...] = ()
    least: int = 1  # fewer rows than this are no pattern
    mendable: bool = False  # only the label is wrong, so the row may be relabelled
    damning: bool = True  # breaks its rule by being there, rather than through a rate


@dataclass(frozen=True, eq=False)
class Evidence:
    doubts: Doubts
    novelty: Floats  # how much each row counts: 1, or less if it only repeats another
    patterns: tuple[tuple[Pattern, Ints], ...]  # with positions among the rows under review
    baseline_fdr: float | None
    model_fdr: float
    taught: int  # how many rows the model learnt from, which bounds how sure it can be
    warnings: tuple[Notice, ...]
