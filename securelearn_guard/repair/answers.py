"""Match a sheet with the rows and classes of a data set, and make the edits that it asks for."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property, partial
from math import isclose
from typing import NamedTuple

import numpy as np

from securelearn_guard.arrays import Floats
from securelearn_guard.diff.row_ids import LOST, find_rows
from securelearn_guard.errors import InputError
from securelearn_guard.formats.sheet import SAMPLE, VERIFIED, Draw, SheetRow
from securelearn_guard.formats.table import LabelStyle, normalize_label
from securelearn_guard.formats.tags import TagSets, join_tags, split_tags
from securelearn_guard.noise.rate import Rate
from securelearn_guard.noise.spot_check import Strata, spot_check_rate
from securelearn_guard.phrases import counted, listed, not_found, quoted
from securelearn_guard.repair.plan import RowRepairs
from securelearn_guard.repair.sanitize import Sanitized, make_repairs
from securelearn_guard.review import Review
from securelearn_guard.sources.images import ImageFolder

CONFIRMS = "ok"  # as a verified label, unless a class has that name
RULE = "sheet"  # in a manifest, in place of the rule that flagged the row


class Answer(NamedTuple):
    """What a person said of one row."""

    label: str  # that it had; "" if none
    verified_label: str | None  # None if it was only dropped
    drop: bool

    @property
    def is_false(self) -> bool:
        """A label that was dropped without being confirmed counts as false."""
        return self.verified_label != self.label

    @property
    def action(self) -> str:
        return "dropped" if self.drop else "relabelled" if self.is_false else "confirmed"


class SampleOutcome(NamedTuple):
    """What a spot check found."""

    rows: int  # that it was drawn from
    drawn: int
    answered: int
    false: int
    ids: frozenset[str]
    rate: Rate  # among `rows`, before the sheet's edits


@dataclass(frozen=True)
class Answers:
    """A sheet's answers, by id."""

    new: Mapping[str, Answer]
    rows: Mapping[str, int]  # of each id that is in the data set, numbered as in `Place.index`
    applied_before: int
    unanswered: int
    sample: SampleOutcome | None

    @property
    def edits(self) -> dict[str, Answer]:
        return {id: answer for id, answer in self.new.items() if answer.action != "confirmed"}

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(answer.action for answer in self.new.values())


def match_sheet(review: Review, sheet: Sequence[SheetRow], earlier: Mapping[str, Answer]) -> Answers:
    """Refuses the whole sheet if any line is in doubt.

    `earlier` has the answers that were applied already, so that a sheet can be applied as it fills up.
    """
    names, ids = (*review.change.classes, ""), [line.id for line in sheet]
    rows = {id: row for id, row in zip(ids, find_rows(review.aligned, ids).tolist(), strict=True) if row >= 0}
    meanings = cache(_reader(review))
    known = review.change.classes if review.change.task == "classification" else tuple(review.result.classes)
    answers: dict[str, Answer] = {}
    sources: dict[str, str] = {}
    lost = []
    for line in sheet:
        if line.id not in rows and line.id not in earlier:
            lost += [line] if line.is_answered else []
            continue
        label = names[review.change.labels[rows[line.id]]] if line.id in rows else earlier[line.id].label
        if line.label and (shown := meanings(line.label)) and label not in shown:
            raise InputError(
                f"{line.where}: label is {quoted(line.label)}, but that row has {quoted(label)}; "
                f"a new label goes in {VERIFIED}, and a sheet must be sorted whole"
            )
        if line.is_answered:
            verified = _verified(line, label, meanings(line.verified_label), known)
            answer = Answer(label, verified, line.drop)
            if answers.setdefault(line.id, answer) != answer:
                raise InputError(f"{line.where}: {sources[line.id]} gives another answer for the same row")
            sources.setdefault(line.id, line.where)
            lost += [line] if line.id not in rows and answer != earlier[line.id] else []
    if lost:
        more = f", nor with those of {counted(len(lost) - 1, 'later line')}" if lost[1:] else ""
        raise InputError(
            f"{lost[0].where}: {review.job.path} has no row with the id {quoted(lost[0].id)}{more}: {LOST}. "
            "Clear its answer, or list the rows again"
        )
    new = {id: answer for id, answer in answers.items() if id in rows}
    if sum(answer.drop for answer in new.values()) == len(review.change.labels) > 0:
        raise InputError(f"the sheet drops every row of {review.job.path}; delete the file instead")
    return Answers(new, rows, len(answers) - len(new), len(rows) - len(new), _sample(sheet, answers))


def edited_copies(review: Review, answers: Answers) -> Iterator[Sanitized]:
    """Each file with the sheet's edits made, one at a time. Writes nothing."""
    edits = sorted((answers.rows[id], it) for id, it in answers.edits.items())
    count, dropped = len(edits), answers.counts["dropped"]
    repairs = RowRepairs(
        rows=np.array([row for row, _ in edits], int),
        rules=np.full(count, RULE),
        actions=np.array([answer.action for _, answer in edits], str),
        labels=np.arange(count),
        origins=np.full(count, -1),
        trimmed=np.zeros(count, bool),
    )
    labels = tuple(answer.verified_label or "" for _, answer in edits)
    for copy in make_repairs(replace(review, job=replace(review.job, focus=None)), repairs, labels):
        if (dropped := dropped - copy.counts["dropped"]) < 0:
            raise InputError(f"{copy.path} has its label in a folder's name, so its rows can only be dropped")
        yield copy


def image_moves(review: Review, answers: Answers) -> dict[str, str | None]:
    """What the edits ask of a folder of images: each file's new folder, or None to delete it."""
    source = review.job.shards[0]
    if not (isinstance(folder := source.load, ImageFolder) and source.images):
        return {}
    paths, shown = list(folder.images), source.images.shown
    edits = sorted((paths[answers.rows[id]], answer) for id, answer in answers.edits.items())
    return {
        shown(path): None if it.drop else shown(folder.class_folder(path, it.verified_label or ""))
        for path, it in edits
    }


# From a cell to the class that it means


def _verified(line: SheetRow, label: str, meanings: Sequence[str], classes: Sequence[str]) -> str | None:
    cell = line.verified_label
    if len(meanings) > 1:
        raise InputError(
            f"{line.where}: a spreadsheet may have made {quoted(cell)} of any of {listed(meanings)}; "
            "copy the label from a cell that starts with an apostrophe"
        )
    if meanings or not cell:
        return meanings[0] if meanings else None
    if cell.lower() == CONFIRMS and label:
        return label
    hint = " (if a spreadsheet made a date of it, format the column as text)" * bool(re.search(r"\d", cell))
    cause = not_found("label", cell, classes) if classes else f"{quoted(cell)} is not a number"
    raise InputError(f"{line.where}: {cause}{hint}")


def _reader(review: Review) -> Callable[[str], list[str]]:
    """From a cell to the labels that it may stand for."""
    classes, task = review.change.classes, review.change.task
    if task == "classification":
        return partial(_meanings, classes)
    style = review.shards[0].table().reading.label_style
    assert style
    if task == "regression":
        return partial(_number_meant, style, classes, np.array(classes, float))
    return partial(_tags_meant, style, {normalize_label(it): it for it in classes}, TagSets.of(classes).names)


def _number_meant(style: LabelStyle, classes: Sequence[str], values: Floats, cell: str) -> list[str]:
    """A spreadsheet drops the last digits of a long number, so one that near a target is taken for it."""
    try:
        label = style.canonical(cell.removeprefix("'"))
    except InputError:
        return []
    nearest = int(np.abs(values - float(label)).argmin())
    is_rounded = not cell.startswith("'") and isclose(values[nearest], float(label), rel_tol=1e-9)
    return [classes[nearest] if is_rounded and not values[nearest].is_integer() else label]


def _tags_meant(style: LabelStyle, sets: Mapping[str, str], tags: Sequence[str], cell: str) -> list[str]:
    """Any set of the data set's tags. Another tag is likelier a slip than meant."""
    spelt = [_spelt(tags, tag) for tag in split_tags(style.canonical(cell.removeprefix("'")))]
    if not (cell and all(spelt)):
        return []
    label = join_tags(each[0] for each in spelt)
    return [sets.get(normalize_label(label), label)]


def _meanings(classes: Sequence[str], cell: str) -> list[str]:
    """The classes that a cell may stand for. Without an apostrophe, a number may have been respelt."""
    if cell.startswith("'") and (exact := _spelt(classes, cell[1:])):
        return exact
    if (number := _number(cell)) is not None and (equal := [it for it in classes if _number(it) == number]):
        return equal
    return _spelt(classes, cell)


def _spelt(classes: Sequence[str], text: str) -> list[str]:
    wanted = normalize_label(text)
    return [text] if text in classes else [it for it in classes if normalize_label(it) == wanted]


def _number(text: str) -> Decimal | None:
    with suppress(InvalidOperation):
        number = Decimal(text.removesuffix("%").replace(",", "."))
        if number.is_finite() and "_" not in text:
            return number.scaleb(-2) if text.endswith("%") else number
    return None


# The spot check, if the sheet is one


def _sample(sheet: Sequence[SheetRow], answers: Mapping[str, Answer]) -> SampleOutcome | None:
    """Rows that were deleted from the sheet count as unanswered."""
    members: dict[Draw, set[str]] = {}
    for line in sheet:
        if draw := line.draw:
            members.setdefault(draw, set()).add(line.id)
            if draw[-2:] != next(iter(members))[-2:] or len(members[draw]) > draw.stratum_drawn:
                raise _mixed(line)
    if not members:
        return None
    drawn, rows = next(iter(members))[-2:]
    table = [
        (draw.stratum_rows, draw.stratum_drawn, len(said), sum(answers[id].is_false for id in said))
        for draw, named in members.items()
        for said in [named & answers.keys()]
    ]
    rest = (rows - sum(each[0] for each in table), drawn - sum(each[1] for each in table), 0, 0)
    if any(rest) and not 0 < rest[1] <= rest[0]:
        raise _mixed(next(line for line in reversed(sheet) if line.draw))
    sizes, draws, answered, false = np.array([*table, rest] if any(rest) else table).T
    if not answered.any():
        return None
    rate = spot_check_rate(Strata(sizes, draws), answered, false)
    ids = frozenset().union(*members.values())
    return SampleOutcome(rows, drawn, int(answered.sum()), int(false.sum()), ids, rate)


def _mixed(line: SheetRow) -> InputError:
    return InputError(
        f"{line.where}: its {SAMPLE} does not fit the other lines; give each spot check a sheet"
    )
