"""What a rule is given, and what it gives back. A rule sees nothing else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.change import Change, Rows, Schema
from securelearn_guard.diff.splits import Splits
from securelearn_guard.learn.reference import ReferenceModel
from securelearn_guard.noise.duplicates import DuplicateIndex
from securelearn_guard.noise.estimate import FalseLabels
from securelearn_guard.noise.models import MIN_RATE
from securelearn_guard.noise.scores import LabelScores, ScoredRows
from securelearn_guard.noise.sources import SourceShares
from securelearn_guard.phrases import counted
from securelearn_guard.result import Evidence, Notice

if TYPE_CHECKING:
    from securelearn_guard.noise.targets import TargetScorer

MIN_PATTERN_ROWS = 8  # fewer rows share almost anything by chance, and teach a model little
# Log odds of about a thousand to one. A pattern fails a check by itself, so it needs these.
BEYOND_CHANCE = 7.0
PURITY = 0.9  # of the rows with a mark, the share that must have one label


def class_densities(proba: Floats, prior: Floats | float) -> tuple[Floats, Floats]:
    """From the probability of one class: how typical each row is of that class, and of the others."""
    own = proba.clip(MIN_RATE, 1 - MIN_RATE)
    return own / prior, (1 - own) / (1 - prior)


def unclear_density(proba: Floats, usual: Floats, prior: Floats | float) -> Floats:
    """How typical each row is of those between that class and the others. `usual` is for all rows."""
    found, everywhere = (np.sqrt(np.multiply(*class_densities(it, prior))) for it in (proba, usual))
    return found / everywhere.mean()


def is_custom(held: Ints, with_label: Ints, trusted_rows: int, share: Floats | float) -> Mask:
    """Whether the trusted rows hold a mark nearly as often as `share`, or already tie it to the label."""
    return ((held >= 3) & (with_label >= PURITY * held)) | (share < (3 * held + 1) / trusted_rows)


class Learnability(NamedTuple):
    """How well each version's own features predict its labels: from 0 for a guess to 1 for certainty."""

    current: float
    trusted: float


@dataclass(frozen=True, eq=False)
class ChangeContext:
    """The change as a whole."""

    settings: Settings
    change: Change
    schema: Schema
    learnability: Learnability | None  # measured only if the change altered the feature columns
    trusted_labelled: int  # how many labelled rows the trusted version has, even if it could not be matched
    splits: Splits | None = None  # the training and the held-out rows; only in the first view of a change


@dataclass(frozen=True, eq=False)
class RuleContext:
    """A bounded sample of the rows, and what the reference model makes of them."""

    settings: Settings
    change: Change
    reviewed: ScoredRows
    old_labels: Ints  # of those rows: the label that the change replaced, or -1
    trusted: Rows | None  # None in an audit, or if they are too few to learn from
    model: ReferenceModel  # of the trusted rows or, without them, of all rows
    # From that model's probabilities, to those of each label in an honest batch like this one.
    honest_proba: Callable[[Floats], Floats] | None = None
    duplicates: DuplicateIndex | None = None
    new_version: ReferenceModel | None = (
        None  # with the rows under review, if they lie apart or have new classes
    )
    lies_apart: bool = False  # the added rows lie apart from the trusted ones, so the new version judges them
    edits_contradict_trusted: bool = False  # though the new version bears them out
    edits_are_borderline: bool = False  # so the features cannot tell whether they correct or break
    overrules_trusted: bool = False  # the added rows outnumber the trusted ones, and contradict most of them
    targets: TargetScorer | None = None  # for numbers or tags; `model` then answers one question about them


class Summary(NamedTuple):
    """What some rows have in common, as it follows "12 rows" and "1 row"."""

    plural: str
    singular: str = ""

    def of(self, rows: int) -> str:
        return f"{counted(rows, 'row')} {self.singular or self.plural if rows == 1 else self.plural}"


@dataclass(frozen=True, eq=False)
class Pattern:
    """Something that marks rows out. It is tried on every row under review, a chunk at a time."""

    summary: Summary
    matches: Callable[[ScoredRows], Mask]  # it must pickle, to run on Dask
    evidence: tuple[Evidence, ...] = ()
    min_rows: int = 1  # fewer are no pattern
    relabellable: bool = False  # only the label is wrong, so a row may be relabelled rather than dropped
    always_fails: bool = True  # it breaks its rule by being there, rather than through a rate


@dataclass(frozen=True, eq=False)
class Flagged:
    """Rows that a rule flags together, as positions among the rows under review."""

    summary: Summary
    rows: Ints
    scores: Floats
    evidence: tuple[Evidence, ...] = ()
    relabellable: bool = False


class Remark(Notice):
    """A warning that breaks no rule, and so stays one whatever the rule's level."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is known once every row is scored. The arrays have an entry for each row under review."""

    change: Change  # its classes include any that only a suggestion has
    scores: LabelScores
    false_labels: FalseLabels
    sources: SourceShares
    accepted: Mask
    is_free: Mask  # neither accepted nor flagged yet
    matched: int  # the rows that this rule's own patterns flagged


@dataclass(frozen=True, eq=False)
class FittedRule:
    """A rule's patterns and breaches. The policy's level for the rule decides what a breach does."""

    patterns: Sequence[Pattern] = ()
    breaches: Sequence[Notice] = ()
    conclude: Callable[[Outcome], Iterable[Notice | Flagged]] | None = (
        None  # for what depends on all the rows
    )
