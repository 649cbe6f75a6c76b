"""The outcome of a check, which is all that a report needs. Imports nothing heavy."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from securelearn_guard.config.settings import Settings
from securelearn_guard.phrases import counted, percent

# "held_out" and "spared" rows are flagged but left as they are; a spared row's class would have been erased.
Action = Literal["relabelled", "restored", "dropped", "held_out", "spared", "fort"]

RepairCounts = Counter[Action]

Verdict = Literal["pass", "fail", "error"]

LABEL_FLIP = "label-flip"  # the rule that holds the estimate against `max_fdr`
GIVEAWAY, LEAKAGE = "giveaway", "leakage"
SOURCE = "source"  # and the one that holds each source's against it


@dataclass(frozen=True)
class Notice:
    """A sentence about the data set as a whole: a reason for failing, or a warning."""

    rule: str
    message: str
    needs_sign_off: bool = False  # it may be honest, but only a person can tell


@dataclass(frozen=True, slots=True)
class Place:
    """The position of a row in a data set."""

    index: int  # from 0 through all shards and arrays
    path: str
    array: str | None
    row: int  # from 0 within its shard or array
    line: int | None
    key: str | None  # the values of the policy's `key` columns


@dataclass(frozen=True, slots=True)
class Flag:
    """A flagged row."""

    place: Place
    rule: str
    label: str
    suggested_label: str | None  # None where no label is clear
    score: float
    old_label: str | None  # if the change edited the label
    id: str = ""  # names the row by its content, so that it is found wherever it moves


@dataclass(frozen=True)
class Evidence:
    """A figure that backs a finding, as data. `report/wording.py` turns it into a sentence.

    These statistics have a sentence of their own, and any other reads "column: statistic values":

        statistic       values
        median, mean    in the flagged rows, in `classes[0]` (their label), in `classes[1]` (their look-alike)
        share           a word or category, then the share of rows that hold it, in those three groups
        range           the lowest and highest value of the other rows; with no column, of a row's distance
        value           the exact number that the flagged rows share
        word            the word or category that they share
        patch           the first and last pixel along each axis of an image; there is no column

    The figure for the flagged rows is None if they are so few that it would give their cells away.
    """

    column: str | None
    statistic: str
    values: tuple[float | str | None, ...] = ()
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """Flagged rows that share a pattern."""

    rule: str
    summary: str  # such as: 37 rows labelled "repaid" look like "defaulted"
    evidence: tuple[Evidence, ...]  # in the user's column and class names; never whole rows
    flags: tuple[Flag, ...]  # worst first


@dataclass(frozen=True)
class Estimate:
    """The share of false labels among the rows under review: their false discovery rate (FDR)."""

    fdr: float = 0.0  # in an audit, a lower bound
    low: float = 0.0  # a 90% interval, if the flips are random
    high: float = 0.0
    baseline_fdr: float | None = None  # the trusted rows' own share, which `fdr` leaves out
    model_fdr: float = 0.0  # of a model's out-of-sample predictions
    mended: int = 0  # edited labels that now fit their rows better
    broken: int = 0  # and worse
    detectable_fdr: float = 1.0  # the smallest share of random flips that would fail nine times in ten


@dataclass(frozen=True)
class ChangeCounts:
    """How many rows a change added, edited and removed."""

    added: int = 0
    edited: int = 0
    removed: int = 0
    moves: Mapping[tuple[str, str], int] = field(default_factory=dict)  # (old label, new label) -> rows


@dataclass(frozen=True)
class SourceResult:
    """The verdict on the rows under review that one annotator or vendor supplied."""

    name: str
    rows: int
    estimated_fdr: float
    verdict: Verdict


@dataclass(frozen=True)
class SpotCheckResult:
    """The share of false labels among the unverified rows under review, by a verified sample."""

    rows: int  # of the sample
    at: str
    estimated_fdr: float
    interval: tuple[float, float]  # 90%, whatever the noise
    fails: bool

    def sentence(self, max_fdr: float) -> str:
        low, high = map(percent, self.interval)
        return (
            f"about {percent(self.estimated_fdr)} of the unverified labels are false, by a spot check of "
            f"{counted(self.rows, 'row')} (90% interval {low} to {high}, max_fdr {max_fdr:g})"
        )


@dataclass(frozen=True)
class FileResult:
    """The result of checking one data set."""

    path: str
    verdict: Verdict
    settings: Settings
    mode: Literal["review", "audit"] = "audit"
    against: str | None = None
    error: str | None = None
    label: str | None = None
    rows: int = 0
    reviewed_rows: int = 0
    judged_rows: int = 0
    accepted_rows: int = 0
    classes: Mapping[str, int] = field(default_factory=dict)
    change: ChangeCounts = ChangeCounts()
    estimate: Estimate = Estimate()
    reasons: tuple[Notice, ...] = ()  # why it failed, weightiest first
    warnings: tuple[Notice, ...] = ()
    findings: tuple[Finding, ...] = ()  # largest first; a row is in at most one
    sources: tuple[SourceResult, ...] = ()  # worst first; only if the policy names a `source`
    spot_check: SpotCheckResult | None = None
    reading: Mapping[str, str] = field(default_factory=dict)  # how the file was read, and what was left out
    outputs: Mapping[str, str] = field(default_factory=dict)  # "sanitized", "manifest", "report" -> path
    policy_from: str | None = None  # the commit whose accepted rows count, if the change's own do not
    signed_off: str | None = None  # the reason given to `accept --change`, if it passes only by that

    @property
    def needs_sign_off(self) -> bool:
        """Whether it failed only for what may be honest, and a person must decide."""
        return self.verdict == "fail" and bool(self.reasons) and all(it.needs_sign_off for it in self.reasons)

    @property
    def unrepairable_reasons(self) -> list[Notice]:
        """The reasons for failing that no repair or acceptance of single rows removes."""
        about_rows = {LABEL_FLIP, SOURCE, *(finding.rule for finding in self.findings)}
        return [reason for reason in self.reasons if reason.needs_sign_off or reason.rule not in about_rows]

    @property
    def is_image_folder(self) -> bool:
        """Whether the labels are the names of folders, so that a repair is a list and edits no file."""
        return self.reading.get("format") == "images"

    @property
    def has_image_files(self) -> bool:
        return self.is_image_folder or "images" in self.reading

    @property
    def failed_sources(self) -> list[SourceResult]:
        return [source for source in self.sources if source.verdict == "fail"]

    @property
    def blames_rows(self) -> bool:
        """Whether some reason for failing is about rows, which can be accepted or repaired."""
        return len(self.unrepairable_reasons) < len(self.reasons)

    @property
    def is_left_to_person(self) -> bool:
        """Whether a sign-off decides the change, so that no report may call its labels false."""
        return self.needs_sign_off or self.signed_off is not None

    def as_shown(self) -> FileResult:
        """The result as people see it: a change that needs sign-off has no findings."""
        return replace(self, findings=()) if self.needs_sign_off else self

    @property
    def flags(self) -> list[Flag]:
        return [flag for finding in self.findings for flag in finding.flags]

    @property
    def numbered_flags(self) -> list[tuple[Flag, int]]:
        """Each flag, with the position of its finding."""
        return [(flag, number) for number, finding in enumerate(self.findings) for flag in finding.flags]
