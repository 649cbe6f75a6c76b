"""Where in a row a finding's evidence lies, so that a report can mark it: in a cell, or in an image."""

import re
from collections.abc import Sequence
from functools import lru_cache

from securelearn_guard.arrays import pixel_axes
from securelearn_guard.result import Evidence

Span = tuple[int, int]  # the first position, and the one after the last
Box = tuple[Span, Span]  # down an image, and across it

# A letter or digit of a script that has spaces. A Chinese, Japanese or Korean character is a token by itself.
_LETTER = r"[^\W_\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"


def marked_spans(cell: str, column: str, evidence: Sequence[Evidence]) -> list[Span]:
    """The parts of a cell that hold the trigger, or all of it if its number is the evidence."""
    here = [each for each in evidence if each.column == column]
    if cell and any(each.statistic in ("value", "range") for each in here):
        return [(0, len(cell))]
    phrases = tuple(str(each.values[0]) for each in here if each.statistic == "word" and each.values)
    return [found.span() for found in _pattern(phrases).finditer(cell) if found[0]] if phrases else []


@lru_cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    """A phrase is tokens joined by spaces. In a text they have any case, and any or no space between them."""
    choices = (r"\s*".join(map(re.escape, it.split())) for it in sorted(phrases, key=len, reverse=True))
    not_within_a_word = f"(?!(?<={_LETTER}){_LETTER})"
    return re.compile(f"{not_within_a_word}(?:{'|'.join(choices)}){not_within_a_word}", re.IGNORECASE)


def patch_box(evidence: Sequence[Evidence], shape: tuple[int, ...] | None) -> Box | None:
    """The pixels that a patch covers in an image of this shape, if the evidence names one."""
    for each in evidence:
        if shape and each.statistic == "patch" and len(each.values) == 2 * len(shape):
            ends = [int(end or 0) for end in each.values]
            down, across = [(ends[at], ends[at + 1] + 1) for at in range(0, len(ends), 2)][pixel_axes(shape)]
            return down, across
    return None
