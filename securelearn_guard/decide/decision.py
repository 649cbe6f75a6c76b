"""What `decide` concludes, before rows are given their places and names."""

from dataclasses import dataclass

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.result import Estimate, Evidence, Notice


@dataclass(frozen=True, eq=False)
class Group:
    """Flagged rows that share a pattern, worst first."""

    rule: str
    summary: str
    evidence: tuple[Evidence, ...]
    rows: Ints  # current rows, numbered as in `Change`
    scores: Floats
    suggested: Ints  # a class for each row; -1 where none is clear
    contrast: tuple[int, int] | None = None  # (labelled as, look like), if most rows share both
    damning: bool = False  # breaks its rule by being there


@dataclass(frozen=True)
class Decision:
    estimate: Estimate
    judged: int
    reasons: tuple[Notice, ...]  # the check fails if there are any
    warnings: tuple[Notice, ...]
    groups: tuple[Group, ...]  # largest first; a row is in at most one
    p_mislabelled: Floats  # of each of `Change.reviewed`, beyond the baseline; 0 if accepted or not judged
    unfound: float  # how many false labels probably remain among the rows that are not flagged
