"""What `check` and `sanitize` return."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd

from securelearn_guard.arrays import Ints
from securelearn_guard.errors import GuardError
from securelearn_guard.explain.html_data import gather_html_data
from securelearn_guard.repair.plan import plan_repair
from securelearn_guard.report import repairs, wording
from securelearn_guard.report.escape import terminal
from securelearn_guard.report.render import FORMATS, Context, render
from securelearn_guard.result import FileResult, RepairCounts, Verdict
from securelearn_guard.review import Review

FINDINGS_SHOWN = 5
ROWS_SHOWN = 10
COLUMNS = ["row", "rule", "label", "suggested_label", "score"]
FILE_COLUMNS = ["path", "array", "line"]


class Report:
    """The outcome of a check."""

    def __init__(self, review: Review, index: pd.Index | None) -> None:
        self._review, self._index = review, index

    @property
    def details(self) -> FileResult:
        """All that the JSON report holds: the interval, the findings, the warnings."""
        return self._review.result

    @property
    def verdict(self) -> Verdict:
        """Either "pass" or "fail"."""
        return self.details.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def estimated_fdr(self) -> float:
        """The estimated share of false labels among the rows under review."""
        return self.details.estimate.fdr

    @property
    def detectable_fdr(self) -> float:
        """The smallest share of random false labels that this check would fail nine times in ten."""
        return self.details.estimate.detectable_fdr

    @property
    def needs_sign_off(self) -> bool:
        """Whether it fails only because a person has to approve the change, with no label called false."""
        return self.details.needs_sign_off

    @cached_property
    def flagged(self) -> pd.DataFrame:
        """The rows that look bad, worst first, under the input's own index. `row` is the position."""
        flags = sorted(self.details.flags, key=lambda flag: (-flag.score, flag.place.index))
        records = [
            (at.row, flag.rule, flag.label, flag.suggested_label, flag.score, at.path, at.array, at.line)
            for flag in flags
            for at in [flag.place]
        ]
        positions = pd.Index([flag.place.index for flag in flags], dtype=int)
        frame = pd.DataFrame(records, positions, COLUMNS + FILE_COLUMNS).astype({"row": int, "score": float})
        return frame if self._index is None else frame[COLUMNS].set_axis(self._index[positions])

    def render(self, format: str = "html") -> str:
        """The whole report, in any of the command's formats."""
        if format not in FORMATS:
            raise GuardError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
        html_data = {self.details.path: gather_html_data(self._review)} if format == "html" else {}
        return render(format, [self.details], Context(html_data=html_data))

    def __bool__(self) -> bool:
        """So that `assert check(...)` is no empty pass."""
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(map(terminal, self._lines()))

    def _repr_html_(self) -> str:
        table = self.flagged.head(ROWS_SHOWN).to_html(float_format="{:.2f}".format, na_rep="")
        return _notebook(repr(self), table if len(self.flagged) else "")

    def _lines(self) -> Iterator[str]:
        result = self.details
        yield f"{result.verdict.upper()}: {wording.headline(result)}"
        yield from (f"  {sentence}" for sentence in wording.summary(result))
        yield from (f"  warning: {warning.rule}: {warning.message}" for warning in result.warnings)
        if not self.passed:
            for finding in wording.leading(result, FINDINGS_SHOWN):
                yield f"{finding.rule}: {finding.summary}"
                yield from (f"  {line}" for line in wording.evidence_lines(finding))


@dataclass(frozen=True, eq=False, repr=False)
class Repaired:
    """A sanitized copy."""

    data: Any  # of the type that was given; for a path, the bytes of the copy
    y: Any  # None unless it was given
    rows: Ints  # for each row of the copy, its position in the input; a FORT row has its source's
    counts: RepairCounts
    manifest: bytes
    report: Report  # of the input

    @property
    def unfound(self) -> float:
        """How many false labels probably remain in the training rows that were under review."""
        return plan_repair(self.report._review).unfound

    def __repr__(self) -> str:
        remarks = repairs.remarks(self.report._review, self.counts, fort=False)
        return "\n  ".join(map(terminal, [repairs.headline(self.counts), *remarks]))

    def _repr_html_(self) -> str:
        return _notebook(repr(self), "")


def _notebook(text: str, table: str) -> str:
    """The classes keep MathJax from taking a label with dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore"><pre>{escape(text)}</pre>{table}</div>'
