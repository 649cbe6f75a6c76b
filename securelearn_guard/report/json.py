"""The report for programs. `report.schema.json` describes every field."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any

from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import evidence_lines, overall
from securelearn_guard.result import Evidence, FileResult, Finding, Flag, Notice

SCHEMA_VERSION = 1


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as JSON."""
    report = {
        "schema_version": SCHEMA_VERSION,
        "verdict": overall(results),
        "files": [file_entry(result) for result in results],
    }
    # Indenting would turn off the encoder's fast path.
    return json.dumps(report, allow_nan=False) + "\n"


def file_entry(result: FileResult) -> dict[str, Any]:
    """One data set's entry in the report."""
    estimate, change, policy = result.estimate, result.change, result.settings.policy
    flags = sorted(result.numbered_flags, key=lambda pair: pair[0].place.index)
    return {
        "path": result.path,
        "verdict": result.verdict,
        "needs_sign_off": result.needs_sign_off,
        "signed_off": result.signed_off,
        "error": result.error,
        "mode": result.mode,
        "against": result.against,
        "method": result.settings.method,
        "task": result.settings.task,
        "label": result.label,
        "rows": result.rows,
        "reviewed_rows": result.reviewed_rows,
        "judged_rows": result.judged_rows,
        "accepted_rows": result.accepted_rows,
        "classes": dict(result.classes),
        "estimated_fdr": _number(estimate.fdr),
        "estimated_fdr_interval": [_number(estimate.low), _number(estimate.high)],
        "detectable_fdr": _number(estimate.detectable_fdr),
        "baseline_fdr": _number(estimate.baseline_fdr),
        "model_fdr": _number(estimate.model_fdr),
        "max_fdr": policy.max_fdr,
        "change": {
            "added": change.added,
            "edited": change.edited,
            "removed": change.removed,
            "mended": estimate.mended,
            "broken": estimate.broken,
            "moves": [{"from": old, "to": new, "rows": n} for (old, new), n in sorted(change.moves.items())],
        },
        "reasons": [
            {**_notice(notice), "needs_sign_off": notice.needs_sign_off} for notice in result.reasons
        ],
        "warnings": [_notice(notice) for notice in result.warnings],
        "findings": [_finding(finding) for finding in result.findings],
        "sources": [asdict(source) for source in result.sources],
        "spot_check": result.spot_check and asdict(result.spot_check),
        "reading": dict(result.reading),
        "outputs": dict(result.outputs),
        "flagged": [_flag(flag, number) for flag, number in flags],
    }


def _notice(notice: Notice) -> dict[str, str]:
    return {"rule": notice.rule, "message": notice.message}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "summary": finding.summary,
        "evidence": evidence_lines(finding),
        "evidence_data": [_evidence(each) for each in finding.evidence],
        "rows": len(finding.flags),
    }


def _evidence(evidence: Evidence) -> dict[str, Any]:
    return {
        "column": evidence.column,
        "statistic": evidence.statistic,
        "values": [_value(value) for value in evidence.values],
        "classes": evidence.classes,
    }


def _value(value: object) -> float | str | None:
    """Not rounded, since a trigger's value is exact."""
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    return None if value is None else str(value)


def row_fields(flag: Flag) -> dict[str, Any]:
    """The fields that say which row is flagged."""
    place = flag.place
    return {
        "id": flag.id,
        "path": place.path,
        "array": place.array,
        "row": place.row,
        "line": place.line,
        "key": place.key,
    }


def _flag(flag: Flag, finding: int) -> dict[str, Any]:
    return row_fields(flag) | {
        "rule": flag.rule,
        "finding": finding,
        "label": flag.label,
        "old_label": flag.old_label,
        "suggested_label": flag.suggested_label,
        "score": _number(flag.score),
    }


def _number(value: float | None) -> float | None:
    """Rounded, since the last digits depend on the machine. JSON has no infinity."""
    return round(float(value), 6) if value is not None and math.isfinite(value) else None
