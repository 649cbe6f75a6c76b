"""The report for a pull request's comment or a job's summary."""

import re
from collections.abc import Iterator, Sequence

from securelearn_guard.phrases import quoted, shorten
from securelearn_guard.report import wording
from securelearn_guard.report.escape import MAX_SENTENCE, markdown
from securelearn_guard.report.render import Context
from securelearn_guard.result import FileResult, Finding

# GitHub refuses a comment of over 65,536 characters. The rest is for the Action's own lines.
MAX_BYTES = 60_000
FINDINGS_SHOWN = 10
SOURCES_LISTED = 50
MARKS = {"pass": "✅ Passed", "fail": "❌ Failed", "error": "⚠️ Could not check"}
SIGN_OFF_MARK = "✋ Needs sign-off"


def render(results: Sequence[FileResult], context: Context) -> str:
    """The results as Markdown, failures first, cut short where GitHub would refuse it."""
    waiting = {result.needs_sign_off for result in results if result.verdict != "pass"} == {True}
    blocks = [f"## {SIGN_OFF_MARK if waiting else MARKS[wording.overall(results)]}: securelearn-guard"]
    room = MAX_BYTES - 200
    for result in sorted(results, key=lambda each: each.verdict == "pass"):
        for block in _blocks(result, context):
            room -= len(block.encode()) + 2
            if room < 0:
                return "\n\n".join([*blocks, "*Cut short here. The HTML and JSON reports hold the rest.*\n"])
            blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(result: FileResult, context: Context) -> Iterator[str]:
    sentences = [_text(sentence) for sentence in wording.summary(result)]
    sentences += [f"**warning** {_rule(each.rule)}: {_text(each.message)}" for each in result.warnings]
    title = f"### {result.verdict.upper()} {_text(result.path)}"
    yield f"{title}\n\n**{_text(wording.headline(result).strip())}**"
    if sentences:
        yield "\n".join(f"- {sentence}" for sentence in sentences)
    if len(result.sources) > wording.SOURCES_SHOWN and not result.is_left_to_person:
        yield _sources(result)
    if result.verdict == "fail" and (shown := wording.leading(result, FINDINGS_SHOWN)):
        rows = [_row(finding, result) for finding in shown]
        yield "\n".join(["| Rule | Finding | Where |", "| --- | --- | --- |", *rows])
        yield wording.totals(result, len(shown))
    yield from (_step(*step) for step in wording.next_steps(result, context))


def _sources(result: FileResult) -> str:
    """More of them than the summary names, folded away."""
    shown = result.sources[:SOURCES_LISTED]
    rows = [
        f"| {_text(quoted(it.name))} | {it.rows:,} | {wording.rate(it.estimated_fdr)} | {it.verdict} |"
        for it in shown
    ]
    title = "Every source" if len(shown) == len(result.sources) else f"The worst {len(shown)} sources"
    head = ["| Source | Rows | Estimated FDR | Verdict |", "| --- | --: | --: | --- |"]
    return "\n".join([f"<details><summary>{title}</summary>", "", *head, *rows, "", "</details>"])


def _row(finding: Finding, result: FileResult) -> str:
    lines = "<br>".join([f"**{_text(finding.summary)}**", *map(_text, wording.evidence_lines(finding))])
    where = [wording.positions(finding.flags, result.path, 4), *wording.key_lines(result, finding)]
    return f"| {_rule(finding.rule)} | {lines} | {'<br>'.join(map(_text, where))} |"


def _rule(id: str) -> str:
    """Another package chooses its own rule's name, which could end a code span or a table cell."""
    return f"`{id}`" if re.fullmatch(r"[\w.-]+", id) else _text(id)


def _step(purpose: str, command: str) -> str:
    """A block of its own, since GitHub's button copies a whole block."""
    fence = "```" + max(re.findall("`+", command), key=len, default="")
    return f"{purpose.capitalize()}:\n\n{fence}sh\n{command}\n{fence}"


def _text(text: str) -> str:
    return markdown(shorten(text, MAX_SENTENCE))
