"""The sentences that all formats share: verdict, evidence, places and next steps. Nothing is escaped yet.

They say only what is known. An estimate is worded as a guess, and an audit's as a lower bound. A check that
could see little says so first. A change that is left to a person is not called false.
"""

from collections import Counter
from collections.abc import Sequence
from numbers import Real

from securelearn_guard.config.settings import ACCEPTED_FILE
from securelearn_guard.phrases import counted, first_of, number, percent, quoted
from securelearn_guard.report.escape import shell
from securelearn_guard.report.render import Context
from securelearn_guard.result import (
    LABEL_FLIP,
    Evidence,
    FileResult,
    Finding,
    Flag,
    Notice,
    Place,
    SpotCheckResult,
    Verdict,
)

MIN_SHARE = 0.005  # less would read "about 0%"
WELL_ABOVE = 2  # times `max_fdr`: a check that cannot detect that share is weak
# A weak check is put down to its few rows if this many flips would fail it, and if not, from this
# `detectable_fdr` on, to its features.
FEW_FLIPS, BLIND_SHARE = 20, 0.25
FEW_ROWS = 50  # so many can still be looked at, and accepted, one by one
REASONS_PER_RULE = 3
SOURCES_SHOWN = 5
MAX_NAME = 200  # characters of a source's name in a command
WORST_FIRST: tuple[Verdict, ...] = ("error", "fail", "pass")
MOVES_SHOWN = KEYS_SHOWN = 3
SHEET_ROWS = 50  # that `suspects` lists by default
SHEET = "sheet"


# The verdict


def overall(results: Sequence[FileResult]) -> Verdict:
    """The worst of the verdicts."""
    verdicts = {result.verdict for result in results}
    return next((verdict for verdict in WORST_FIRST if verdict in verdicts), "pass")


def headline(result: FileResult) -> str:
    """The first line: what the verdict rests on."""
    if result.error is not None:
        return result.error.removeprefix(f"{result.path}: ")
    if result.reasons:
        return reason_text(result.reasons[0])
    if result.signed_off is not None:
        return f"this change is signed off in {ACCEPTED_FILE}"
    if not result.reviewed_rows:
        return "no row to review"
    if result.spot_check:
        return _spot_check(result.spot_check, result.settings.policy.max_fdr)
    if not result.judged_rows:
        return "no label was judged"
    (name, value), policy = gated_rate(result), result.settings.policy
    if result.settings.method == "paper":
        return f"{name} {rate(value)} (max_fdr {policy.max_fdr:g})"
    if is_weak(result):
        return _weak_headline(result)
    is_unsure = value > policy.max_fdr and policy.level(LABEL_FLIP) == "fail"
    return _estimate(result) + (", on too little evidence to fail" if is_unsure else "")


def _spot_check(found: SpotCheckResult, max_fdr: float) -> str:
    unsure = ", on too little evidence to fail" if found.estimated_fdr > max_fdr else ""
    return found.sentence(max_fdr) + unsure


def _weak_headline(result: FileResult) -> str:
    detectable = result.estimate.detectable_fdr
    share = "any share" if detectable >= 1 else f"up to about {percent(detectable)}"
    figures = f"(detectable FDR {rate(detectable)}, max_fdr {result.settings.policy.max_fdr:g})"
    if is_lower_bound(result) and detectable < 1:
        figures = f"even if random {figures}"
    unverified = min(result.judged_rows, result.reviewed_rows - result.accepted_rows)
    if detectable * unverified < FEW_FLIPS:
        rows = counted(unverified, "row")
        return f"{_false_share(result)}, but with only {rows} to judge, {share} could pass {figures}"
    if detectable >= BLIND_SHARE:
        return f"the features say little about the labels, so {share} could be false and pass {figures}"
    return f"{_false_share(result)}, but {share} could pass {figures}"


def summary(result: FileResult) -> list[str]:
    """The sentences under the headline. A pass gets one, and one on its sources."""
    if result.verdict == "error":
        return []
    if result.verdict == "pass":
        flags = result.flags
        return [
            question(result) + (f"; doubtful: {positions(flags, result.path, 3)}" if flags else ""),
            *_sources(result),
        ]
    if result.needs_sign_off:
        why = "this may well be meant, but the data cannot show it, so a person must say"
        return [*_other_reasons(result), *_moves(result), why, *_approval(result), question(result)]
    sentences = [*_other_reasons(result), *_about_estimate(result), *_sources(result)]
    if not result.blames_rows:
        sentences.append(
            "no single row is to blame: undo or correct the change, or sign it off if it is meant"
        )
    return [*sentences, *_approval(result), question(result)]


def _approval(result: FileResult) -> list[str]:
    """Under `--policy-from`, that `accept` alone changes nothing."""
    if not result.policy_from:
        return []
    return [
        f"accepted rows and sign-offs are read from {result.policy_from}: a new one has no effect until it "
        "is merged on its own or, in the Action, approved"
    ]


def question(result: FileResult) -> str:
    """Which question the check answered, against what, and about which label."""
    label = f'; labels in "{result.label}"' if result.label else ""
    if result.mode == "audit":
        return f"audit of {counted(result.rows, 'row')}, with no trusted version{label}"
    change = result.change
    kinds = {"added": change.added, "edited": change.edited, "removed": change.removed}
    done = ", ".join(f"{counted(rows, 'row')} {kind}" for kind, rows in kinds.items() if rows)
    return f"review against {result.against}: {done or 'no row changed'}{label}"


def reason_text(reason: Notice) -> str:
    """A reason for failing, as a sentence."""
    return f"needs sign-off: {reason.message}" if reason.needs_sign_off else reason.message


def _other_reasons(result: FileResult) -> list[str]:
    """The reasons after the first, but only a few of each rule, which may give one for every class."""
    seen: Counter[str] = Counter()
    shown = []
    for reason in result.reasons:
        seen[reason.rule] += 1
        if seen[reason.rule] <= REASONS_PER_RULE:
            shown.append(reason_text(reason))
    rest = len(result.reasons) - len(shown)
    return shown[1:] + ([f"{counted(rest, 'more reason')} like these, in the JSON report"] if rest else [])


def _sources(result: FileResult) -> list[str]:
    """A sentence on the sources, worst first, if the policy names their column."""
    if not result.sources or result.is_left_to_person:
        return []
    failed, total = len(result.failed_sources), len(result.sources)
    shown = [
        f"{quoted(it.name)} {rate(it.estimated_fdr)} in {counted(it.rows, 'row')}"
        for it in result.sources[:SOURCES_SHOWN]
    ]
    verdict = f"{failed:,} of" if failed else "none of"
    verb = "fail" if failed > 1 else "fails"
    return [f"{verdict} {counted(total, 'source')} {verb}; estimated FDR: {first_of(shown, total)}"]


def _moves(result: FileResult) -> list[str]:
    """A sentence on the labels that the change edited, if there are any."""
    moves = Counter(result.change.moves).most_common()
    largest = [f"{rows:,} from {quoted(old)} to {quoted(new)}" for (old, new), rows in moves[:MOVES_SHOWN]]
    rest = sum(rows for _, rows in moves[MOVES_SHOWN:])
    return [f"labels changed: {first_of(largest, len(largest) + rest)}"] if moves else []


# The estimate


def rate(value: float) -> str:
    """A rate with two decimals, or three where two would hide a small one."""
    return f"{value:.3f}" if 0.0005 <= value < 0.0995 and f"{value:.3f}"[-1] != "0" else f"{value:.2f}"


def gated_rate(result: FileResult) -> tuple[str, float]:
    """The name and value of the figure that the method holds against `max_fdr`."""
    if result.settings.method == "paper":
        return "model FDR", result.estimate.model_fdr
    return "estimated FDR", result.estimate.fdr


def is_lower_bound(result: FileResult) -> bool:
    """Whether that figure is an audit's estimate, which misses labels that are consistently false."""
    return result.mode == "audit" and result.settings.method != "paper"


def is_weak(result: FileResult) -> bool:
    """Whether a share of false labels well above `max_fdr` could have passed."""
    limit = WELL_ABOVE * result.settings.policy.max_fdr
    return result.settings.method != "paper" and result.estimate.detectable_fdr > min(limit, 1 - MIN_SHARE)


def rests_on_estimate(result: FileResult) -> bool:
    """Whether the gated rate is what decided the verdict, so that a report may make much of it."""
    if not result.judged_rows or result.is_left_to_person:
        return False
    if result.verdict == "pass":
        return not is_weak(result)
    return _fails_on_labels(result) and gated_rate(result)[1] > result.settings.policy.max_fdr


def _fails_on_labels(result: FileResult) -> bool:
    return any(reason.rule == LABEL_FLIP and not reason.needs_sign_off for reason in result.reasons)


def _false_share(result: FileResult) -> str:
    share = result.estimate.fdr
    if share <= MIN_SHARE:
        return "no sign of false labels"
    if is_lower_bound(result):
        return f"at least about {percent(share)} of the labels look false"
    return f"about {percent(share)} of the new labels look false"


def _estimate(result: FileResult) -> str:
    figures = f"estimated FDR {rate(result.estimate.fdr)}, max_fdr {result.settings.policy.max_fdr:g}"
    return f"{_false_share(result)} ({figures})"


def _about_estimate(result: FileResult) -> list[str]:
    """What a failed check adds to its reasons about the share of false labels."""
    estimate, sentences = result.estimate, []
    if found := result.spot_check:
        return [] if found.fails else [found.sentence(result.settings.policy.max_fdr)]
    if result.settings.method == "paper" or not result.judged_rows:
        return []
    # A reason of the label-flip rule gives the share itself.
    if result.blames_rows and estimate.fdr > MIN_SHARE and not _fails_on_labels(result):
        sentences.append(_estimate(result))
    if rests_on_estimate(result):
        sentences += _uncertainty(result)
    if is_weak(result):
        share = "could pass at any share"
        if estimate.detectable_fdr < 1:
            share = f"are reliably caught only from about {percent(estimate.detectable_fdr)}"
        sentences.append(f"here false labels {share} (detectable FDR {rate(estimate.detectable_fdr)})")
    if result.blames_rows and (estimate.mended or estimate.broken):
        sentences.append(
            f"edited labels that look corrected: {estimate.mended:,}; worse: {estimate.broken:,}"
        )
    return sentences


def _uncertainty(result: FileResult) -> list[str]:
    if is_lower_bound(result):
        return ["an audit cannot see labels that are consistently false, so there may be more"]
    estimate, baseline = result.estimate, result.estimate.baseline_fdr or 0
    beyond = f", beyond the trusted rows' own {baseline:.0%}" if baseline > MIN_SHARE else ""
    low, high = f"{estimate.low:.0%}", f"{estimate.high:.0%}"
    return [f"90% interval, if the flips are random: {low} to {high}{beyond}"] if low != high else []


# Findings and their evidence


def leading(result: FileResult, limit: int) -> list[Finding]:
    """The largest findings, and the largest of each rule, so that a small backdoor is never cut off."""
    findings = result.as_shown().findings
    firsts = {finding.rule: finding for finding in reversed(findings)}
    return [each for rank, each in enumerate(findings) if rank < limit or firsts[each.rule] is each]


def totals(result: FileResult, shown: int) -> str:
    """How many findings and flagged rows there are, of which `shown` findings are listed."""
    parts = [f"{counted(len(result.findings), 'finding')} in {counted(len(result.flags), 'row')}"]
    if shown < len(result.findings):
        parts.append(f"{shown} shown here, all in the HTML and JSON reports")
    if result.accepted_rows:
        parts.append(f"{counted(result.accepted_rows, 'accepted row')} not shown")
    return "; ".join(parts)


def key_lines(result: FileResult, finding: Finding) -> list[str]:
    """A sentence on the keys of a finding's worst rows, if the policy lets a log have them."""
    keys = [quoted(key) for flag in finding.flags[:KEYS_SHOWN] if (key := flag.place.key) is not None]
    return [f"keys: {first_of(keys, len(finding.flags))}"] if keys and result.settings.show_keys else []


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
            return f"exactly {value:.{10 if abs(value) < 1e9 else 16}g}"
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


# Places


def where(place: Place) -> str:
    """`path:line`, which terminals and editors turn into a link, or the row's place in its array."""
    return f"{place.path}:{place.line}" if place.line is not None else f"{place.path}: {position(place)}"


def position(place: Place) -> str:
    """A row's line, or its position in a file that has no lines."""
    if place.line is not None:
        return f"line {place.line}"
    return f"{place.array}[{place.row}]" if place.array else f"row {place.row}"


def locate(place: Place, *homes: str | None) -> str:
    """A row's position, with its path unless the reader already knows the file."""
    return position(place) if place.path in homes else where(place)


def positions(flags: Sequence[Flag], home: str, limit: int) -> str:
    """Where flagged rows are, such as "lines 5, 9 and 30 more". Those outside `home` get their path."""
    places = sorted((flag.place for flag in flags[:limit]), key=lambda place: place.index)
    names = [locate(place, home) for place in places]
    unit = names[0].partition(" ")[0]
    if len(names) > 1 and all(name.startswith(f"{unit} ") for name in names) and unit in {"line", "row"}:
        names = [names[0].replace(" ", "s "), *(name.removeprefix(f"{unit} ") for name in names[1:])]
    return first_of(names, len(flags))


# What to type next


def next_steps(result: FileResult, context: Context) -> list[tuple[str, str]]:
    """What to do about a failed check: each purpose, and its command."""
    if result.verdict != "fail":
        return []
    steps, has_flags = [], bool(result.findings)
    if result.spot_check and result.spot_check.fails:
        return _verifying(result, context, result.spot_check)
    if result.blames_rows:
        if has_flags:
            place, top = result.findings[0].flags[0].place, _enough_rows(result, result.estimate.fdr)
            steps += [
                ("see why a row was flagged", _on_row(result, context, "explain", place)),
                ("verify the worst in a sheet", _sheet(result, context, SHEET, *top)),
                *remedies(result, context, place),
            ]
        else:
            steps.append(_repair(result, context, "drop the most doubtful rows"))
        steps += _drop_sources(result, context)
        if "sanitized" not in result.outputs and not result.is_image_folder:
            steps.append(("or write a sanitized copy", command(context, "sanitize", result.path)))
    if result.unrepairable_reasons or not has_flags:
        action = "propose a sign-off" if result.policy_from else "sign it off"
        steps.append((f"if the change is meant, {action}", sign_off(context, result)))
    return steps


def _verifying(result: FileResult, context: Context, found: SpotCheckResult) -> list[tuple[str, str]]:
    """No model could find what a spot check did, so only more verified rows answer it."""
    top = _enough_rows(result, found.estimated_fdr)
    return [
        ("verify the likeliest to be false", _sheet(result, context, f"top-{SHEET}", *top)),
        ("then measure what is left", spot_check(result, context, found.rows)),
    ]


def _drop_sources(result: FileResult, context: Context) -> list[tuple[str, str]]:
    """The step that rejects the sources that fail, if they are few, and others would be left."""
    names = [source.name for source in result.failed_sources]
    fits = all(len(name) <= MAX_NAME and "\0" not in name for name in names)
    if not (fits and 0 < len(names) < len(result.sources) and len(names) <= SOURCES_SHOWN):
        return []
    words = [word for name in names for word in ("--drop-source", name)]
    purpose = "or drop the sources that fail" if len(names) > 1 else "or drop the source that fails"
    return [(purpose, command(context, "sanitize", result.path, *words, "--in-place"))]


def _enough_rows(result: FileResult, share: float) -> tuple[str, ...]:
    """The option for a sheet as long as the number of false labels, unless the default is."""
    false = share * (result.reviewed_rows - result.accepted_rows)
    return ("--top", str(SHEET_ROWS * (1 + int(false // SHEET_ROWS)))) if false > SHEET_ROWS else ()


def _sheet(result: FileResult, context: Context, name: str, *options: str) -> str:
    """Each round gets a file of its own, since `suspects` replaces no sheet that has answers."""
    file = f"{name}-after-{result.accepted_rows}.csv" if result.accepted_rows else f"{name}.csv"
    return command(context, "suspects", result.path, *options, "--output", file)


def spot_check(result: FileResult, context: Context, rows: int = 100) -> str:
    """The command that draws a spot check."""
    return _sheet(result, context, f"sample-{SHEET}", "--sample", str(rows))


def remedies(result: FileResult, context: Context, place: Place) -> list[tuple[str, str]]:
    """What to do about the flagged row at `place`: each purpose, and its command."""
    if result.needs_sign_off:
        return next_steps(result, context)
    accept_row = _on_row(result, context, "accept", place, "--reason", "row verified")
    accept_all = command(context, "accept", result.path, "--all", "--reason", "rows verified")
    return [
        (f"{'propose to keep' if result.policy_from else 'keep'} a row you verified", accept_row),
        *([("or all, if you verified them", accept_all)] if len(result.flags) > FEW_ROWS else []),
        _repair(result, context, "repair the other flagged rows"),
    ]


def _repair(result: FileResult, context: Context, purpose: str) -> tuple[str, str]:
    if result.is_image_folder:
        return "list the images to keep", command(context, "sanitize", result.path)
    return purpose, command(context, "sanitize", result.path, "--in-place")


def sign_off(context: Context, result: FileResult, *arguments: str) -> str:
    """The command that signs off the result's change."""
    return command(context, "accept", result.path, *arguments, "--change", "--reason", "change verified")


def _on_row(result: FileResult, context: Context, name: str, place: Place, *arguments: str) -> str:
    """A command on the flagged row at `place`. By its id, it finds that row after an edit, or refuses."""
    id = next(flag.id for flag in result.flags if flag.place.index == place.index)
    return command(context, name, place.path, "--id", id, *arguments)


def within(context: Context, name: str, place: Place) -> str:
    """A command on the file or array that holds this place. It lacks only the rows."""
    return command(context, name, place.path, *(("--array", place.array) if place.array else ()))


def selector(place: Place) -> tuple[str, int]:
    """The option and number that pick a row."""
    return ("--row", place.row) if place.line is None else ("--line", place.line)


def command(context: Context, name: str, path: str, *arguments: str) -> str:
    """One of our commands on a file, with the user's own options, ready to paste."""
    file = f"./{path}" if path.startswith("-") else path
    return shell([context.program, name, file, *context.options, *arguments])
