"""Counts, names and lists, as every message words them. Nothing here is escaped, and nothing is heavy."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches

MAX_QUOTED = 40  # characters of a name or cell
_INVISIBLE = re.compile(
    r"[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u2060-\u2064\u3164\ufeff\U000e0000-\U000e007f]"
    r"|(?<![^\0-\x7f])[\u200c\u200d\ufe00-\ufe0f]"
)


def number(value: float) -> str:
    """A cell's value, short enough to read and never with an exponent in the everyday range."""
    if value != value:
        return ""
    return f"{value:.2f}".rstrip("0").rstrip(".") if 100 <= abs(value) < 1e15 else f"{value:.4g}"


def percent(share: float) -> str:
    """A whole percentage that agrees with the same share printed to two decimals."""
    return f"{round(float(share), 2):.0%}"


def counted(count: int, noun: str) -> str:
    """A count and its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    """The text, cut to `limit` characters with an ellipsis."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quoted(text: str) -> str:
    """A name or cell in double quotes. A long one loses its middle: names often differ only at the end."""
    if len(text) > MAX_QUOTED:
        text = shorten(text, MAX_QUOTED // 2) + text[-MAX_QUOTED // 2 :]
    return spell_invisible(json.dumps(text, ensure_ascii=False))


def spell_invisible(text: str) -> str:
    """The text with characters that have no width spelt out, but for joiners within a word or an emoji."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def from_source(name: str) -> str:
    """Who supplied some rows. The name is empty for those that do not say."""
    return f"from {quoted(name)}" if name else "with no source"


def first_of(items: Sequence[str], total: int) -> str:
    """The first items of a list of `total`, such as "a, b and 7 more"."""
    return ", ".join(items) + (f" and {total - len(items):,} more" if total > len(items) else "")


def listed(texts: Sequence[str], limit: int = 12) -> str:
    """The first `limit` texts in quotes, and how many more there are."""
    return first_of([quoted(text) for text in texts[:limit]], len(texts))


def not_found(noun: str, name: str, names: Sequence[str]) -> str:
    """The message for an unknown name, with the nearest of `names` or a list of them."""
    folded = {other.casefold(): other for other in names}
    near = get_close_matches(name.casefold(), folded, n=1)
    hint = f"did you mean {quoted(folded[near[0]])}?" if near else f"the {noun}s are {listed(names)}"
    return f"there is no {noun} {quoted(name)}; {hint}"
