"""The file of rows that someone has verified, and of changes that someone has signed off.

An entry is a line, and lines are sorted by digest. So two branches seldom add at the same place, and where
they do, keeping both sides is always right. A digest's shape tells its version, so one file may mix entries
of both. Fields and kinds of entry that this release does not know are kept as they are.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from securelearn_guard.errors import PolicyError
from securelearn_guard.files import sha256

VERSION = 2
# The kinds of entry: a verified row, the columns that some rows had then, a change that was signed off, and
# what a spot check found.
ROW, COLUMNS, CHANGE, SPOT_CHECK = "row", "columns", "change", "spot_check"


@dataclass(frozen=True)
class Accepted:
    """An entry of the file."""

    digest: str  # from version 2 on, it starts with the entry's kind
    path: str  # from the repository's root
    label: str | None = None  # of a row
    reason: str | None = None  # for a row or a change
    kind: str = ROW
    extra: str = "{}"  # any other fields, such as who made the entry and when, as a JSON object

    @property
    def former_label(self) -> str | None:
        """The label that a row had, if `apply` corrected it."""
        was = json.loads(self.extra).get("was")
        return was if isinstance(was, str) else None

    def with_fields(self, **fields: Any) -> Self:
        """With these as its other fields, less those that are None."""
        given = {name: value for name, value in fields.items() if value is not None}
        return replace(self, extra=json.dumps(given, sort_keys=True))


@dataclass(frozen=True)
class SpotCheck:
    """What a spot check says of the rows that it was drawn from."""

    at: str
    answered: int
    rows: int
    false_labels: tuple[float, ...]  # among those that nobody has verified; a count for each field of `Rate`
    anchors: tuple[str, ...]  # the ids of some of them

    @classmethod
    def of(cls, entry: Accepted) -> Self:
        fields = json.loads(entry.extra)
        share, low, high, at_least = map(float, fields["false_labels"])
        counts, anchors = (share, low, high, at_least), tuple(map(str, fields["anchors"]))
        return cls(str(fields["at"]), int(fields["answered"]), int(fields["rows"]), counts, anchors)

    def entry(self, path: str) -> Accepted:
        digest = f"{SPOT_CHECK}:{sha256(json.dumps(asdict(self)).encode())[:16]}"
        return Accepted(digest, path, kind=SPOT_CHECK).with_fields(**asdict(self))


def parse_accepted(content: bytes, name: str) -> list[Accepted]:
    """The entries of a file, which errors call `name`."""
    entries = []
    for number, line in enumerate(content.splitlines(), 1):
        if line.startswith((b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")):
            raise PolicyError(f"{name}:{number}: a merge conflict; keep both sides and delete the markers")
        try:
            fields = json.loads(line) if line.strip() else {"version": VERSION}
            if "digest" in fields:
                entries.append(_entry(fields))
            elif fields["version"] not in range(1, VERSION + 1):
                raise PolicyError(f"{name}:{number}: this release reads up to version {VERSION}; upgrade it")
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise PolicyError(f"{name}:{number}: not a line that `accept` wrote; delete it") from error
    return entries


def format_accepted(entries: Iterable[Accepted]) -> bytes:
    """The file that holds these entries."""
    lines = sorted({_line(entry) for entry in entries})
    return "\n".join([json.dumps({"version": VERSION}), *lines, ""]).encode(errors="backslashreplace")


def _entry(fields: dict[str, Any]) -> Accepted:
    is_row = fields.get("kind", ROW) == ROW
    required = ("digest", "path", "label", "reason") if is_row else ("digest", "path")
    optional = [name for name in ("label", "reason", "kind") if isinstance(fields.get(name), str)]
    known = {name: str(fields.pop(name)) for name in {*required, *optional}}
    entry = Accepted(**known, extra=json.dumps(fields, sort_keys=True))
    if entry.kind == SPOT_CHECK:
        SpotCheck.of(entry)  # so that a damaged one is named by its line
    return entry


def _line(entry: Accepted) -> str:
    kind = None if entry.kind == ROW else entry.kind
    known = {"digest": entry.digest, "kind": kind, "path": entry.path}
    known |= {"label": entry.label, "reason": entry.reason}
    fields = {name: value for name, value in known.items() if value is not None}
    return json.dumps(fields | json.loads(entry.extra), ensure_ascii=False)
