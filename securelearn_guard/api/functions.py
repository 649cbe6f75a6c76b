"""`check`, `sanitize` and `apply`, for frames, arrays and paths, and what they return."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from securelearn_guard.api.inputs import Input, as_input
from securelearn_guard.arrays import Ints
from securelearn_guard.attempt import decisive
from securelearn_guard.config.policy_file import as_policy, override
from securelearn_guard.config.settings import Method, Settings, Task
from securelearn_guard.errors import GuardError, InputError
from securelearn_guard.explain.rows import gather_html_data
from securelearn_guard.explain.suspects import name_rows, rank
from securelearn_guard.formats.sheet import DROP, SAMPLE, VERIFIED, read_frame, read_sheet
from securelearn_guard.formats.table import plan_edits
from securelearn_guard.repair import sanitize as repair
from securelearn_guard.repair.answers import Answers, edited_copies, match_sheet
from securelearn_guard.repair.plan import dropping_sources, plan_repair
from securelearn_guard.report import applied, repairs, wording
from securelearn_guard.report.escape import terminal
from securelearn_guard.report.render import FORMATS, Context, render
from securelearn_guard.result import FileResult, Flag, RepairCounts, Verdict
from securelearn_guard.review import Review
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.plan import job_for
from securelearn_guard.spot_check import draw_sample

# The results

FINDINGS_SHOWN = 5
ROWS_SHOWN = 10
COLUMNS = ["row", "rule", "label", "suggested_label", "score", "id", "key"]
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
        return self._frame(sorted(self.details.flags, key=lambda flag: (-flag.score, flag.place.index)))

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """Every row under review, most doubtful first, in the columns of `flagged`, even after a pass."""
        return self._frame(name_rows(self._review, rank(self._review)))

    def spot_check(self, rows: int = 100, seed: int = 0) -> pd.DataFrame:
        """A random sample to verify, as a sheet for `apply`, which measures the share of false labels."""
        if rows < 1 or seed < 0:
            raise InputError("a spot check needs at least one row, and a seed of 0 or more")
        ranking, draws = draw_sample(self._review, rows, seed)
        empty = np.full(len(draws), None)
        columns = {SAMPLE: list(map(str, draws)), VERIFIED: empty, DROP: empty}
        return self._frame(name_rows(self._review, ranking)).assign(**columns)

    def _frame(self, flags: Sequence[Flag]) -> pd.DataFrame:
        records = [
            (p.row, it.rule, it.label, it.suggested_label, it.score, it.id, p.key, p.path, p.array, p.line)
            for it in flags
            for p in [it.place]
        ]
        positions = pd.Index([flag.place.index for flag in flags], dtype=int)
        frame = pd.DataFrame(records, positions, COLUMNS + FILE_COLUMNS).astype({"row": int, "score": float})
        return frame if self._index is None else frame[COLUMNS].set_axis(self._index[positions])

    @cached_property
    def sources(self) -> pd.DataFrame:
        """The estimate and verdict for each annotator or vendor, worst first. Empty without `source`."""
        records = [astuple(source) for source in self.details.sources]
        return pd.DataFrame(records, columns=["name", "rows", "estimated_fdr", "verdict"]).set_index("name")

    def render(self, format: str = "html") -> str:
        """The whole report, in any of the command's formats."""
        if format not in FORMATS:
            raise GuardError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
        html_data = {self.details.path: gather_html_data(self._review)} if format == "html" else {}
        return render(format, [self.details], Context(html_data=html_data, in_python=True))

    def __bool__(self) -> bool:
        """So that `assert check(...)` is no empty pass."""
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(map(terminal, self._lines()))

    def _repr_html_(self) -> str:
        table = (
            self.flagged.drop(columns=["id", "key"])
            .head(ROWS_SHOWN)
            .to_html(float_format="{:.2f}".format, na_rep="")
        )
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
    y: Any  # None unless it was given; for a file of labels, the bytes of its copy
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


@dataclass(frozen=True, eq=False, repr=False)
class Applied:
    """A copy with the edits that a sheet asks for."""

    data: Any  # as in `Repaired`, like the next two
    y: Any
    rows: Ints
    report: Report  # of the input
    _answers: Answers

    @property
    def counts(self) -> Mapping[str, int]:
        """How many rows were "confirmed", "relabelled" and "dropped"."""
        return self._answers.counts

    @property
    def estimated_fdr(self) -> float | None:
        """The share of false labels before the edits, if the sheet is a spot check."""
        return sample.rate.share if (sample := self._answers.sample) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Its 90% interval, whatever the noise."""
        return (sample.rate.low, sample.rate.high) if (sample := self._answers.sample) else None

    def __repr__(self) -> str:
        lines = [applied.headline(self._answers), *applied.remarks(self._answers, self.report.details)]
        return "\n  ".join(map(terminal, lines))


def _notebook(text: str, table: str) -> str:
    """The classes keep MathJax from taking a label with dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore"><pre>{escape(text)}</pre>{table}</div>'


# The functions


class CheckOptions(TypedDict, total=False):
    """The command's options, and `settings` for all else, shaped like the policy file."""

    label: str | int
    labels: str
    task: Task
    source: str
    encoder: str
    key: str | Sequence[str]
    ignore: str | Sequence[str]
    method: Method
    max_fdr: float
    k: int
    min_vote: float
    z: float
    settings: Mapping[str, Any]
    model: Any  # a scikit-learn classifier
    pred_probs: Any  # rows x classes, out of sample


def check(data: Any, y: Any = None, *, reference: Any = None, **options: Unpack[CheckOptions]) -> Report:
    """Look for false labels, outliers and backdoors. Writes nothing.

    `data` is a path, a frame (pandas, Polars or Arrow) that holds its label, or features with their labels in
    `y`. Given a trusted `reference` (a path, a frame, or a pair of features and labels), only rows that
    differ from it are judged. A path is checked as the command would check it: by its repository's policy,
    against HEAD. A classifier as `model`, or out-of-sample `pred_probs`, joins the built-in learners.

    Raises `GuardError` if the input or an option is not valid.
    """
    job, given = _job(data, y, reference, options)
    return Report(_review(job, options), given.index if given else None)


def sanitize(
    data: Any,
    y: Any = None,
    *,
    reference: Any = None,
    fort: bool = True,
    drop_source: str | Sequence[str] = (),
    **options: Unpack[CheckOptions],
) -> Repaired:
    """Check as `check` does, and return a repaired copy with FORT rows appended. Writes nothing.

    `drop_source` names annotators or vendors whose rows under review all go, flagged or not.
    """
    checked, given = _check_one_shard(data, y, reference, options)
    checked = dropping_sources(checked, [str(name) for name in np.array(drop_source, object).ravel()])
    copy, *of_labels = repair.sanitize(checked, fort)
    report = Report(checked, given.index if given else None)
    return Repaired(*_edited(checked, given, copy, *of_labels), copy.counts, copy.manifest, report)


def apply(
    data: Any, sheet: Any, *, y: Any = None, reference: Any = None, **options: Unpack[CheckOptions]
) -> Applied:
    """Return a copy with rows relabelled and dropped as a filled sheet says. Writes and records nothing.

    `sheet` is the path of a CSV file, or a pandas DataFrame with the columns `id` and `verified_label` or
    `drop`, such as part of `Report.suspects` or a `Report.spot_check`.
    """
    if _is_path(sheet):
        lines = read_sheet(OnDisk(Path(sheet), os.fspath(sheet))(), os.fspath(sheet))
    elif isinstance(sheet, pd.DataFrame):
        cells = sheet.astype(object).where(sheet.notna(), "").astype(str)
        lines = read_frame({str(name): column.tolist() for name, column in cells.items()}, "the sheet")
    else:
        raise InputError("give the sheet as a path or a pandas DataFrame")
    checked, given = _check_one_shard(data, y, reference, options)
    if len(checked.shards) > 1:
        raise InputError(f"{checked.job.path} has {len(checked.shards)} shards; use the command `apply`")
    answers = match_sheet(checked, lines, {})
    edited = _edited(checked, given, *edited_copies(checked, answers))
    return Applied(*edited, Report(checked, given.index if given else None), answers)


def _check_one_shard(data: Any, y: Any, reference: Any, options: CheckOptions) -> tuple[Review, Input | None]:
    job, given = _job(data, y, reference, options)
    if len(job.shards) != 1 and job.focus is None:
        raise InputError(f"{job.path} has {len(job.shards)} shards; name one of them")
    return _review(job, options), given


def _review(job: Job, options: CheckOptions) -> Review:
    checked = decisive(job)
    if options.get("pred_probs") is not None and checked.result.verdict == "pass":
        from securelearn_guard.api.own_model import refuse_in_sample

        refuse_in_sample(job)
    return checked


def _edited(
    checked: Review, given: Input | None, copy: repair.Sanitized, of_labels: repair.Sanitized | None = None
) -> tuple[Any, Any, Ints]:
    """The copy's data and labels, and the position in the input of each of its rows."""
    data, y = copy.content, of_labels and of_labels.content
    if given:
        table = checked.shards[0].table()
        data, y = given.edited(table, plan_edits(table, copy.edits))
    return data, y, np.append(np.delete(np.arange(copy.rows), copy.edits.drop), copy.edits.copy_from)


def _job(data: Any, y: Any, reference: Any, options: CheckOptions) -> tuple[Job, Input | None]:
    overrides, own = _overrides(options), (options.get("model"), options.get("pred_probs"))
    has_own = any(it is not None for it in own)
    if has_own and (_is_path(data) or (own[0] is not None and _is_path(reference))):
        raise InputError("model= and pred_probs= take data in memory; load the file first")
    if _is_path(data):
        if y is not None:
            raise InputError("a file holds its own labels: name their column with label=, and leave out y")
        trusted = os.fspath(reference) if _is_path(reference) else None
        job, given = job_for(Request((os.fspath(data),), reference=trusted, overrides=overrides)), None
        if trusted:
            return job, None
    elif "labels" in overrides:
        raise InputError("labels= names the file that labels another file; give labels in memory as y")
    else:
        name = overrides.get("label", getattr(y, "name", None))
        given = as_input(
            data, y, None if name in (None, "") else str(name), override(Settings(), overrides).task
        )
        settings = override(override(Settings(), given.settings), overrides)
        settings = replace(settings, label=given.settings.get("label", settings.label))
        source = given.source("data")
        job = Job(source.path, (source,), settings)
    if reference is not None:
        source = _reference(reference, job.settings)
        job = replace(job, trusted=(source,), against="reference", trusted_settings=None, unpinned=None)
    if has_own:
        from securelearn_guard.api.own_model import own_probabilities

        pair = None if reference is None else _as_pair(reference)
        job = replace(job, own_probabilities=own_probabilities((data, y), pair, job.settings, *own))
    return job, given


def _as_pair(reference: Any) -> tuple[Any, Any]:
    return reference if isinstance(reference, tuple) and len(reference) == 2 else (reference, None)


def _reference(reference: Any, settings: Settings) -> Source:
    if _is_path(reference):
        return Source(os.fspath(reference), OnDisk(Path(reference), os.fspath(reference)))
    data, y = _as_pair(reference)
    return as_input(data, y, settings.label, settings.task).source("reference")


def _overrides(options: CheckOptions) -> dict[str, Any]:
    if unknown := options.keys() - CheckOptions.__optional_keys__:
        known = ", ".join(CheckOptions.__annotations__)
        raise TypeError(f"unknown option {min(unknown)!r}; there are {known}")
    # A grid search passes NumPy's numbers, and YAML knows only Python's.
    plain = {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in options.items()
        if name not in ("settings", "model", "pred_probs") and value is not None
    }
    settings = options.get("settings") or {}
    override(Settings(), settings)
    return as_policy(plain, settings)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
