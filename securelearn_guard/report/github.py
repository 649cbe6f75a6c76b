"""Results as notes on lines of files, and as the workflow commands that GitHub turns into annotations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from securelearn_guard.report import wording
from securelearn_guard.report.escape import message, terminal
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult, Finding, Place

Level = Literal["error", "warning", "note"]

FINDINGS_SHOWN = 100
COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}

_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class Annotation:
    """A note on a line of a file."""

    level: Level
    rule: str
    path: str
    sentences: tuple[str, ...]
    places: tuple[Place, ...] = ()  # worst first; none if it is about the whole data set

    @property
    def line(self) -> int:
        return (self.places and self.places[0].line) or 1


def annotate(results: Sequence[FileResult]) -> list[Annotation]:
    """The annotations of all the results.

    Each data set's first comes before any second one, since a service keeps only the first few.
    """
    ranked = [pair for result in results for pair in enumerate(_of(result))]
    return [annotation for _, annotation in sorted(ranked, key=lambda pair: pair[0])]


def _of(result: FileResult) -> Iterator[Annotation]:
    for reason in result.reasons:
        sentences: tuple[str, ...] = (wording.reason_text(reason), wording.question(result))
        yield Annotation("error", reason.rule, result.path, sentences)
    for finding in wording.leading(result, FINDINGS_SHOWN):
        places = tuple(flag.place for flag in finding.flags)
        path = places[0].path
        rows = wording.positions(finding.flags, path, 10)
        sentences = (
            finding.summary,
            *wording.evidence_lines(finding),
            rows,
            *wording.key_lines(result, finding),
        )
        yield Annotation(_level(result, finding), finding.rule, path, sentences, places)
    for warning in result.warnings:
        yield Annotation("warning", warning.rule, result.path, (warning.message,))


def _level(result: FileResult, finding: Finding) -> Level:
    if result.verdict == "pass":
        return "note"
    return "error" if result.settings.policy.level(finding.rule) == "fail" else "warning"


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as workflow commands."""
    errors = [
        command("error", result.error.split("\n"), file=result.path, title="could not check")
        for result in results
        if result.error
    ]
    notes = [
        command(COMMANDS[note.level], note.sentences, file=note.path, line=str(note.line), title=note.rule)
        for note in annotate(results)
    ]
    return "".join(errors + notes)


def command(name: str, sentences: Iterable[str], **properties: str) -> str:
    """A workflow command, such as `::error file=a.csv::message`."""
    listed = ",".join(f"{key}={terminal(value).translate(_PROPERTY)}" for key, value in properties.items())
    return f"::{name} {listed}::{message(sentences).translate(_MESSAGE)}\n"
