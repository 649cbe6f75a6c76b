"""Where in a row a finding's evidence lies, so that a report can mark it: in a cell, or in an image."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from securelearn_guard.arrays import pixel_axes
from securelearn_guard.result import Evidence

Span = tuple[int, int]  # the first position, and the one after the last
Box = tuple[Span, Span]  # down an image, and across it

# How Unicode's names start for the scripts that have no spaces, in which a character is a token by itself.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA LETTER", "HALFWIDTH KATAKANA LETTER")


def marked_spans(cell: str, column: str, evidence: Sequence[Evidence]) -> list[Span]:
    """The parts of a cell that hold the trigger, or all of it if its number is the evidence."""
    here = [each for each in evidence if each.column == column]
    if cell and any(each.statistic in ("value", "range") for each in here):
        return [(0, len(cell))]
    phrases = tuple(str(each.values[0]) for each in here if each.statistic == "word" and each.values)
    spans: list[Span] = []
    start = 0
    while found := _pattern(phrases).search(cell, start):
        if any(_is_one_word(cell[max(end - 1, 0) : end + 1]) for end in found.span()):
            start = found.start() + 1
        else:
            spans.append(found.span())
            start = found.end()
    return spans


@lru_cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    """A phrase is tokens joined by spaces. In a text they have any case, and only words need the space."""
    choices = []
    for tokens in filter(None, map(str.split, sorted(phrases, key=len, reverse=True))):
        gaps = [r"\s+" if _is_one_word(a[-1] + b[0]) else r"\s*" for a, b in pairwise(tokens)]
        choices.append("".join(gap + re.escape(it) for gap, it in zip(["", *gaps], tokens, strict=True)))
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


def _is_one_word(pair: str) -> bool:
    """Whether two characters side by side belong to one token: letters, digits and their accents do."""
    return len(pair) == 2 and all(
        unicodedata.category(it)[0] in "LNM" and not unicodedata.name(it, "").startswith(_UNSPACED)
        for it in pair
    )


def patch_box(evidence: Sequence[Evidence], shape: tuple[int, ...] | None) -> Box | None:
    """The pixels that a patch covers in an image of this shape, if the evidence names one."""
    for each in evidence:
        if shape and each.statistic == "patch" and len(each.values) == 2 * len(shape):
            ends = [int(end or 0) for end in each.values]
            down, across = [(ends[at], ends[at + 1] + 1) for at in range(0, len(ends), 2)][pixel_axes(shape)]
            return down, across
    return None
