"""Tell a title, a header and a first row of data apart, from the cells of the first records."""

import numpy as np

from securelearn_guard.arrow import from_strings
from securelearn_guard.config.settings import Settings
from securelearn_guard.model.arrays import Mask
from securelearn_guard.read.columns.kinds import TEXT_WORDS
from securelearn_guard.read.columns.numbers import are_numbers
from securelearn_guard.read.columns.words import GAPS
from securelearn_guard.read.formats import CONVENTIONAL_LABELS
from securelearn_guard.read.labels import is_position


def count_titles(head: list[list[str]], width: int, settings: Settings) -> int:
    """Above a header, a title is whatever cannot be a row. With no header, it is a lone phrase."""
    for count, cells in enumerate(head[:-1]):
        below = [row for row in head[count + 1 :] if len(row) == width]
        is_comment = cells[0].startswith("#") and len(cells) != width
        is_named = len(cells) == width and bool(_label_names(cells, settings.label))
        is_full = not is_comment and sum(map(bool, cells)) > max(1, width / 2)
        if is_named or (is_full and not _stands_above_label(cells, below, settings.label)):
            if count and is_header(cells, below, settings):
                return count
            break
    phrases = (len(cells) < width and (cells[0].startswith("#") or is_phrase(cells)) for cells in head)
    return next((count for count, is_title in enumerate(phrases) if not is_title), 0)


def _stands_above_label(cells: list[str], below: list[list[str]], label: str | None) -> bool:
    """Whether the next record names the label, and this one holds none of its classes."""
    for position in _label_names(below[0], label) if len(below) > 2 else ():
        if not {row[position] for row in below[1:]} & {below[0][position], *cells}:
            return not _label_names(cells, label)
    return False


def is_phrase(cells: list[str]) -> bool:
    return not any(cells[1:]) and any(character.isalpha() for character in cells[0])


def is_header(top: list[str], below: list[list[str]], settings: Settings) -> bool:
    """In order of weight: the label's name, a class in the label's place, words over numbers, repeats."""
    if settings.read.header is not None:
        return settings.read.header
    below = [row for row in below if row != top]
    if not below or len(top) != len(below[0]):
        return not is_position(settings.label)
    recurring = {n for n, cell in enumerate(top) if cell and any(row[n] == cell for row in below)}
    named = _label_names(top, settings.label)
    if named - recurring or (_counts_columns(top) and len(recurring) < len(top)):
        return True
    if settings.label and is_position(settings.label) and int(settings.label) in recurring:
        return False
    point, comma, gaps = number_masks([top, *below], len(top))
    numbers = point | comma
    over_numbers = (numbers[1:].sum(axis=0) > (~numbers & ~gaps)[1:].sum(axis=0)) & ~gaps[0]
    if over_numbers.any():
        return bool(numbers[0, over_numbers].mean() < 0.5)
    is_named_text = any(cell.lower() in TEXT_WORDS for cell in top)
    return not (recurring - named) and (is_named_text or not is_position(settings.label))


def _label_names(top: list[str], label: str | None) -> set[int]:
    """The positions of the cells that read as the label's name."""
    if label is None:
        return {position for position, cell in enumerate(top) if cell.lower() in CONVENTIONAL_LABELS}
    if is_position(label):
        return {position for position in _label_names(top, None) & {int(label)} if len(top[position]) > 1}
    return {position for position, cell in enumerate(top) if cell.casefold() == label.casefold()}


def _counts_columns(top: list[str]) -> bool:
    """Whether these are the names 0, 1, 2... that pandas gives to the columns of an array."""
    names = top[1:] if top[0] == "" else top
    return len(names) > 2 and names == [str(position) for position in range(len(names))]


def number_masks(rows: list[list[str]], width: int) -> tuple[Mask, Mask, Mask]:
    """Rows x columns: the numbers if the decimal mark is a point, those if it is a comma, and the gaps."""
    cells = [cell for row in rows for cell in row]
    strings = from_strings(cells)
    gaps = np.array([cell in GAPS for cell in cells], bool)
    point, comma = are_numbers(strings, "."), are_numbers(strings, ",")
    return point.reshape(-1, width), comma.reshape(-1, width), gaps.reshape(-1, width)
