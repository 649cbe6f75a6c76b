"""One row's case, for the terminal: the vote, the neighbours, and the columns that decide it."""

import textwrap
from collections import Counter

import numpy as np

from securelearn_guard.arrays import Array
from securelearn_guard.explain.marks import Box, marked_spans
from securelearn_guard.explain.rows import DisplayRows, Explanation
from securelearn_guard.formats.tags import split_tags
from securelearn_guard.phrases import number, quoted, shorten, spell_invisible
from securelearn_guard.report.escape import Lines, visible
from securelearn_guard.report.render import Context
from securelearn_guard.report.wording import centre_figure, evidence_lines, locate, question, remedies, where
from securelearn_guard.result import LABEL_FLIP

WIDTH = 110
SHADES = " .-+*%@"
PATCH = "X"
MAX_PICTURE_WIDTH = 32
MIN_CELL_WIDTH = 24

# The row and its neighbours: each one's name, and where its values are.
NamedRows = list[tuple[str, DisplayRows, int]]


def render(case: Explanation, context: Context) -> str:
    """The explanation as text."""
    out = Lines(context.colour)
    _verdict(out, case)
    _texts(out, case)
    out.table("What its features point to:", _votes(case))
    out.table("Cells far outside their column:", _extremes(case))
    out.table(f'Columns that speak for "{case.other_class}":', _contributions(case))
    if case.comparison.nearest.size:
        kind = (
            "rows" if case.result.mode == "audit" else f"trusted rows, as they are in {case.result.against}"
        )
        show = _cells if case.comparison.rows.thumbnails is None else _pictures
        patch = f" ({PATCH} marks the patch)" if any(case.comparison.rows.patches) else ""
        out.table(f"Beside the nearest {kind}{patch}:", show(_named_rows(case)))
    if case.flag:
        out.table("Next:", remedies(case.result, context, case.flag.place))
    return str(out)


def _verdict(out: Lines, case: Explanation) -> None:
    (place,), (label,), flag = case.comparison.rows.places, case.comparison.rows.labels, case.flag
    claim = f'labelled "{label}"' if label else "no label"
    if flag and flag.old_label is not None:
        claim += f' (was "{flag.old_label}")'
    if flag and flag.suggested_label is not None:
        claim += f', looks like "{flag.suggested_label}"'
    status = f"flagged by {flag.rule}, score {flag.score:.2f}" if flag else _why_not_flagged(case)
    out.add(f"{where(place)}: {claim}", claim, bold=True)
    out.add(f"  {status}", status, fg="red" if flag else "green")
    if case.finding and len(case.finding.flags) > 1:
        out.add(f"  one of a pattern: {case.finding.summary}")
    if case.finding and flag and flag.rule != LABEL_FLIP:
        for line in evidence_lines(case.finding):
            out.add(f"    {line}")
    if label and not case.is_class_learnt:
        out.add(f'  the model below has not learnt "{label}", so it can point only to other classes')
    out.add(f"  {question(case.result)}", dim=True)


def _texts(out: Lines, case: Explanation) -> None:
    """In full, each cell that holds a trigger word or is too long to be sure of a place in the table."""
    words = [it for it in case.finding.evidence if it.statistic == "word"] if case.finding else []
    for column, (cell,) in case.comparison.rows.cells.items():
        spans = marked_spans(cell, column, words)
        if spans or len(cell) > MIN_CELL_WIDTH:
            for start, end in reversed(spans):
                cell = f"{cell[:start]}>>{spell_invisible(cell[start:end])}<<{cell[end:]}"
            lines = [line for part in cell.splitlines() for line in textwrap.wrap(visible(part), WIDTH - 2)]
            marked = ", with the trigger between >> and <<" if spans else ""
            out.table(f"Its {quoted(column)}{marked}:", [(line,) for line in lines])


def _why_not_flagged(case: Explanation) -> str:
    if case.accepted:
        return "accepted, so it is not flagged"
    if not case.under_review:
        return "not under review: the change left this row as it was"
    return "not flagged" if case.comparison.rows.labels[0] else "not judged, and kept as it is"


def _votes(case: Explanation) -> list[tuple[str, ...]]:
    neighbours = case.comparison.neighbours.labels
    votes = Counter(neighbours[each] for each in case.comparison.nearest[0])
    if not votes:
        return []
    if case.expected:
        median, low, high = map(number, case.expected)
        return [("expected target", median), ("90% of honest targets", f"{low} to {high}")]
    if case.result.settings.task == "multilabel":
        return _tag_votes(case, votes)
    shown = [
        name
        for name, chance in case.proba.items()
        if chance >= 0.05 or votes[name] or (case.is_class_learnt and name in case.comparison.rows.labels)
    ]
    rows = [(name, f"{votes[name]} of {votes.total()}", f"{case.proba[name]:.0%}") for name in shown]
    return [("class", "neighbours' vote", "model's chance"), *rows]


def _tag_votes(case: Explanation, sets: Counter[str]) -> list[tuple[str, ...]]:
    own = split_tags(case.comparison.rows.labels[0])
    votes = Counter(tag for label in sets.elements() for tag in split_tags(label))
    shown = [tag for tag, chance in case.proba.items() if chance >= 0.1 or 2 * votes[tag] > sets.total()]
    rows = [
        (
            tag,
            "has it" if tag in own else "lacks it",
            f"{votes[tag]} of {sets.total()}",
            f"{case.proba[tag]:.0%}" if tag in case.proba else "too rare to judge",
        )
        for tag in dict.fromkeys(filter(None, [*shown, *own]))
    ]
    return [("tag", "this row", "neighbours' vote", "model's chance"), *rows]


def _extremes(case: Explanation) -> list[tuple[str, ...]]:
    rows = [
        (
            each.column,
            number(each.value),
            f"{number(each.low)} to {number(each.high)}",
        )
        for each in case.extremes
    ]
    return [("column", "this row", "90% of rows"), *rows] if rows else []


def _contributions(case: Explanation) -> list[tuple[str, ...]]:
    rows = []
    for contribution in case.contributions:
        here, *in_classes = contribution.figures
        if contribution.word is None:
            figures = [f"{contribution.statistic} {centre_figure(each)}" for each in in_classes]
            rows.append((contribution.column, centre_figure(here), *figures))
        else:
            rows.append(
                (
                    contribution.column,
                    quoted(contribution.word),
                    *(f"{each:.0%} of rows" for each in in_classes),
                )
            )
    header = ("column", "this row", f'in "{case.own_class}"', f'in "{case.other_class}"')
    return [header, *rows] if rows else []


def _named_rows(case: Explanation) -> NamedRows:
    comparison, neighbours = case.comparison, case.comparison.neighbours
    homes = comparison.rows.places[0].path, case.result.against
    others = [(locate(neighbours.places[i], *homes), neighbours, i) for i in comparison.nearest[0]]
    return [("this row", comparison.rows, 0), *others]


def _cells(named: NamedRows) -> list[tuple[str, ...]]:
    names = named[0][1].cells
    columns = [
        ["", *(name for name, _, _ in named)],
        ["label", *(rows.labels[i] for _, rows, i in named)],
        *([column, *(rows.cells[column][i] for _, rows, i in named)] for column in names),
    ]
    longest = max(WIDTH * 2 // 3 // max(len(names), 1), MIN_CELL_WIDTH)
    return _fit(
        [
            [shorten(visible(cell), longest if n else WIDTH) for cell in column]
            for n, column in enumerate(columns)
        ]
    )


def _pictures(named: NamedRows) -> list[tuple[str, ...]]:
    return _fit(
        [
            [name, f'labelled "{rows.labels[i]}"', *_draw(rows.thumbnails[i], *rows.patches[i : i + 1])]
            for name, rows, i in named
            if rows.thumbnails is not None
        ]
    )


def _draw(image: Array, patch: Box | None = None) -> list[str]:
    """A character is twice as tall as it is wide."""
    height, width = image.shape[:2]
    across = min(max(width, 16), MAX_PICTURE_WIDTH)
    down = max(across * height // width // 2, 1)
    grey = image.mean(axis=2)[np.arange(down) * height // down][:, np.arange(across) * width // across]
    characters = np.array(list(SHADES))[(grey * len(SHADES) // 256).astype(int)]
    if patch:
        (top, bottom), (left, right) = patch
        lines = slice(top * down // height, -(-bottom * down // height))
        characters[lines, left * across // width : -(-right * across // width)] = PATCH
    return ["|" + "".join(line) + "|" for line in characters]


def _fit(columns: list[list[str]]) -> list[tuple[str, ...]]:
    """The rows of as many columns as a terminal has room for."""
    ends = np.cumsum([max(map(len, column)) + 2 for column in columns])
    return list(zip(*columns[: max((ends <= WIDTH).sum(), 3)], strict=True))
