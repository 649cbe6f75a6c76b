"""SARIF 2.1.0, for code scanning. A result is a pattern, not a row."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from securelearn_guard.report.escape import message
from securelearn_guard.report.github import Annotation, annotate
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult
from securelearn_guard.rules.registry import rules_in_force

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
MAX_RESULTS = 5_000  # as many as GitHub shows
MAX_RELATED = 100
MAX_RUNS = 20  # as many as GitHub takes in one upload

POLICY_REMARK = "A change to the policy or the accepted rows that does not count yet"
OTHER_RULE = "A remark on how the data set was checked"
HELP = (
    "`securelearn-guard explain` shows why a row was flagged, `accept` keeps a row that you have verified, "
    "and `sanitize` repairs the data set."
)


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as one SARIF run."""
    return _document([_run(results)])


def render_by_data_set(results: Sequence[FileResult], category: str) -> str:
    """A run for each result, in a category of its own, such as `CATEGORY/review/data/train.csv`.

    Code scanning closes the alerts of a category that its new run lacks. This way a check closes none of
    another data set's, and a review of some rows closes none that an audit of them all has raised.
    """
    ids = (f"{category}/{it.mode}/{quote(it.path, errors='surrogateescape')}/" for it in results)
    return _document(
        [{**_run([it]), "automationDetails": {"id": id}} for it, id in zip(results, ids, strict=True)]
    )


def _document(runs: list[dict[str, Any]]) -> str:
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": runs}) + "\n"


def _run(results: Sequence[FileResult]) -> dict[str, Any]:
    notes = annotate(results)[:MAX_RESULTS]
    errors = [{"level": "error", "message": _message(it.error.split("\n"))} for it in results if it.error]
    named = {id for result in results for id in result.settings.policy.rules}
    descriptions = {rule.id: rule.description for rule in rules_in_force(named)} | {"policy": POLICY_REMARK}
    ids = dict.fromkeys([*descriptions, *(note.rule for note in notes)])
    rules = [_rule(id, descriptions.get(id, OTHER_RULE)) for id in ids]
    return {
        "tool": {"driver": {"name": "securelearn-guard", "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": [_result(note) for note in notes],
    }


def _rule(id: str, description: str) -> dict[str, Any]:
    return {
        "id": id,
        "shortDescription": _message([description]),
        "fullDescription": _message([f"{description}."]),
        "help": {"text": HELP},
    }


def _result(note: Annotation) -> dict[str, Any]:
    others = [place for place in note.places[1 : MAX_RELATED + 1] if place.line]
    return {
        "ruleId": note.rule,
        "level": note.level,
        "message": _message(note.sentences),
        "locations": [_location(note.path, note.line)],
        "relatedLocations": [{"id": n, **_location(it.path, it.line)} for n, it in enumerate(others, 1)],
    }


def _message(sentences: Iterable[str]) -> dict[str, str]:
    # Even plain text in SARIF may hold a [link](target).
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", message(sentences))}


def _location(path: str, line: int | None) -> dict[str, Any]:
    file = Path(path)
    uri = file.as_uri() if file.is_absolute() else quote(file.as_posix(), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}
