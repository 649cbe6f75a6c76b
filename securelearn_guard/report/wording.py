"""Phrases that several formats share. Nothing here is escaped yet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from numbers import Real

from securelearn_guard.phrases import counted, first_of, number, quoted
from securelearn_guard.report.escape import shell
from securelearn_guard.report.render import Context
from securelearn_guard.result import Evidence, FileResult, Finding, Flag, Place, Verdict

FEW_ROWS = 50  # so many can still be looked at, and accepted, one by one


def command(context: Context, name: str, path: str, *arguments: str) -> str:
    file = f"./{path}" if path.startswith("-") else path
    return shell([context.program, name, file, *context.options, *arguments])


def within(context: Context, name: str, place: Place) -> str:
    """A command on the file or array that holds this place. It lacks only the rows."""
    return command(context, name, place.path, *(("--array", place.array) if place.array else ()))


def selector(place: Place) -> tuple[str, int]:
    return ("--row", place.row) if place.line is None else ("--line", place.line)


def explain(context: Context, place: Place) -> str:
    return "{} {} {}".format(within(context, "explain", place), *selector(place))


def accept(context: Context, place: Place) -> str:
    return '{} {} {} --reason "row verified"'.format(within(context, "accept", place), *selector(place))


def remedies(result: FileResult, context: Context, place: Place) -> list[tuple[str, str]]:
    accept_all = command(context, "accept", result.path, "--all", "--reason", "rows verified")
    return [
        ("keep a row you verified", accept(context, place)),
        *([("or all, if you verified them", accept_all)] if len(result.flags) > FEW_ROWS else []),
        ("repair the other flagged rows", command(context, "sanitize", result.path, "--in-place")),
    ]


def next_steps(result: FileResult, context: Context) -> list[tuple[str, str]]:
    """What to do about a failed check: each purpose, and its command."""
    if result.verdict != "fail" or not result.findings:
        return []
    place = result.findings[0].flags[0].place
    steps = [("see why a row was flagged", explain(context, place)), *remedies(result, context, place)]
    if "sanitized" not in result.outputs:
        steps.append(("or write a sanitized copy", command(context, "sanitize", result.path)))
    return steps


REASONS_PER_RULE = 3
_WORST_FIRST: tuple[Verdict, ...] = ("error", "fail")


def overall(results: Sequence[FileResult]) -> Verdict:
    verdicts = {result.verdict for result in results}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), "pass")


def rate(value: float) -> str:
    """Two decimals, or three where two would hide a small rate."""
    return f"{value:.3f}" if 0.0005 <= value < 0.0995 and f"{value:.3f}"[-1] != "0" else f"{value:.2f}"


def where(place: Place) -> str:
    """`path:line`, which terminals and editors turn into a link, or the row's place in its array."""
    return f"{place.path}:{place.line}" if place.line is not None else f"{place.path}: {position(place)}"


def position(place: Place) -> str:
    if place.line is not None:
        return f"line {place.line}"
    return f"{place.array}[{place.row}]" if place.array else f"row {place.row}"


def locate(place: Place, *homes: str | None) -> str:
    """With its path, unless the reader already knows the file."""
    return position(place) if place.path in homes else where(place)


def positions(flags: Sequence[Flag], home: str, limit: int) -> str:
    """Such as "lines 5, 9, 12 and 30 more". Rows outside the file `home` come with their path."""
    places = sorted((flag.place for flag in flags[:limit]), key=lambda place: place.index)
    names = [locate(place, home) for place in places]
    unit = names[0].partition(" ")[0]
    if len(names) > 1 and all(name.startswith(f"{unit} ") for name in names) and unit in {"line", "row"}:
        names = [names[0].replace(" ", "s "), *(name.removeprefix(f"{unit} ") for name in names[1:])]
    return first_of(names, len(flags))


def headline(result: FileResult) -> str:
    """What the verdict rests on."""
    if result.error is not None:
        return result.error.removeprefix(f"{result.path}: ")
    if result.reasons:
        return result.reasons[0].message
    if not result.reviewed_rows:
        return "no row to review"
    if not result.judged_rows:
        return "no label was judged"
    (name, value), policy = gated_rate(result), result.settings.policy
    unsure = value > policy.max_fdr and policy.level("label-flip") == "fail"
    figures = f"{name} {rate(value)} (max_fdr {policy.max_fdr:g})"
    return figures + (", on too little evidence to fail" if unsure else "")


def gated_rate(result: FileResult) -> tuple[str, float]:
    """The figure that the method holds against `max_fdr`."""
    if result.settings.method == "paper":
        return "model FDR", result.estimate.model_fdr
    return "estimated FDR", result.estimate.fdr


def meaning(result: FileResult) -> str:
    """The estimated FDR, in rows."""
    estimate = result.estimate
    baseline = estimate.baseline_fdr or 0
    beyond = f", beyond the trusted rows' own {baseline:.0%}" if baseline >= 0.01 else ""
    return (
        f"about {estimate.fdr:.0%} of the labels under review are false "
        f"(90% interval {estimate.low:.0%} to {estimate.high:.0%}){beyond}"
    )


def question(result: FileResult) -> str:
    """Which question the check answered, against what, and about which label."""
    label = f'; labels in "{result.label}"' if result.label else ""
    if result.mode == "audit":
        return f"audit of {counted(result.rows, 'row')}, with no trusted version{label}"
    change = result.change
    kinds = {"added": change.added, "edited": change.edited, "removed": change.removed}
    done = ", ".join(f"{counted(rows, 'row')} {kind}" for kind, rows in kinds.items() if rows)
    return f"review against {result.against}: {done or 'no row changed'}{label}"


def summary(result: FileResult) -> list[str]:
    """The sentences under the headline. A pass gets one."""
    if result.verdict == "error":
        return []
    if result.verdict == "pass":
        flags = result.flags
        return [question(result) + (f"; doubtful: {positions(flags, result.path, 3)}" if flags else "")]
    estimate = result.estimate
    sentences = [meaning(result)] if estimate.fdr >= 0.01 else []
    sentences += _other_reasons(result)
    if estimate.mended or estimate.broken:
        sentences.append(f"edited labels: {estimate.mended:,} mended, {estimate.broken:,} broken")
    return [*sentences, question(result)]


def _other_reasons(result: FileResult) -> list[str]:
    """Beyond the headline. A rule may give a reason for every class."""
    seen: Counter[str] = Counter()
    shown = []
    for reason in result.reasons:
        seen[reason.rule] += 1
        if seen[reason.rule] <= REASONS_PER_RULE:
            shown.append(reason.message)
    rest = len(result.reasons) - len(shown)
    return shown[1:] + ([f"{counted(rest, 'more reason')} like these, in the JSON report"] if rest else [])


def evidence_lines(finding: Finding) -> list[str]:
    """A sentence for each piece of evidence."""
    return [": ".join(filter(None, (each.column, evidence_text(each)))) for each in finding.evidence]


def evidence_text(evidence: Evidence) -> str:
    """What the evidence says of its column. Values of another shape than expected are only listed."""
    values = [float(value) if isinstance(value, Real) else value for value in evidence.values]
    match evidence.statistic, values, evidence.classes:
        case ("median" | "mean") as centre, [float() | None as here, float(own), float(other)], [_, _]:
            figures = [None if each is None else centre_figure(each) for each in (here, own, other)]
            return _contrast(centre, figures, evidence.classes)
        case "share", [str(word), float() | None as here, float(own), float(other)], [_, _]:
            figures = [None if each is None else f"{each:.0%}" for each in (here, own, other)]
            return _contrast(quoted(word), figures, evidence.classes)
        case "range", [float(low), float(high)], []:
            subject = "" if evidence.column else "distance from the usual shapes: "
            return f"{subject}the other rows lie between {number(low)} and {number(high)}"
        case "value", [float(value)], []:
            return f"exactly {value:.10g}"
        case "word", [str(word)], []:
            return quoted(word)
        case "patch", ends, [] if ends and len(ends) % 2 == 0:
            spans = (f"{_plain(a)} to {_plain(b)}" for a, b in zip(ends[::2], ends[1::2], strict=True))
            return f"the patch lies at [{', '.join(spans)}]"
    classes = f" in {', '.join(map(quoted, evidence.classes))}" if evidence.classes else ""
    return f"{evidence.statistic} {', '.join(map(_plain, values))}".strip() + classes


def centre_figure(value: float) -> str:
    """A median or mean, without the decimals of a large one."""
    return number(round(value, 0) if abs(value) >= 1000 else value)


def _contrast(what: str, figures: Sequence[str | None], classes: Sequence[str]) -> str:
    (here, in_own, in_other), (own, other) = figures, classes
    if here is None:
        return f'nearer to "{other}" ({what} {in_other}) than to "{own}" ({in_own})'
    return f'{what} {here} in these rows, {in_own} in "{own}", {in_other} in "{other}"'


def _plain(value: float | str | None) -> str:
    return number(value) if isinstance(value, float) else "none" if value is None else quoted(str(value))


def totals(result: FileResult, shown: int) -> str:
    parts = [f"{counted(len(result.findings), 'finding')} in {counted(len(result.flags), 'row')}"]
    if shown < len(result.findings):
        parts.append(f"{shown} shown here, all in the HTML and JSON reports")
    if result.accepted_rows:
        parts.append(f"{counted(result.accepted_rows, 'accepted row')} not shown")
    return "; ".join(parts)


def leading(result: FileResult, limit: int) -> list[Finding]:
    """The largest findings, and the largest of each rule, so that a small backdoor is never cut off."""
    firsts = {finding.rule: finding for finding in reversed(result.findings)}
    return [each for rank, each in enumerate(result.findings) if rank < limit or firsts[each.rule] is each]
