"""The digests in version 1 of the file of accepted rows. They must never change: users keep them in git.

A digest is hex: a tag and two halves, then, if the data set has a key, a tag and a hash of key and label.
Each half is a SHA-256 of the label and every second column. A tag is cheap to work out for all rows, and
says which few are worth hashing properly.
"""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from securelearn_guard.arrays import Hashes, Ints, Mask
from securelearn_guard.diff.hashing import canonical, fingerprint, hash_columns
from securelearn_guard.diff.shards import fingerprint_in
from securelearn_guard.diff.view import View, decode
from securelearn_guard.formats.table import Table, normalize_label

# Whether the features were all recomputed. An audit has nothing to compare them with, so it cannot tell.
Recomputed = Literal["no", "yes", "unknown"]
SHAPE = re.compile(r"[0-9a-f]{56}([0-9a-f]{32})?")


class Digest(NamedTuple):
    tag: str
    even: str
    odd: str
    key_tag: str = ""
    key: str = ""

    @classmethod
    def parse(cls, text: str) -> Digest:
        return cls(text[:8], text[8:32], text[32:56], text[56:64], text[64:])


def digest_rows(table: Table, rows: Ints, key: Sequence[str]) -> list[str]:
    features = View.of(table)(table.features, rows)
    columns = [decode(strings) for strings in (*features.categories.values(), *features.texts.values())]
    keys = [decode(table.others[name].take(rows)) for name in sorted(key)]
    tags, key_tags = tags_of(fingerprint(features)).tolist(), _key_tags(table, rows, key).tolist()
    digests = []
    for row, spelling in enumerate(decode(table.labels.take(rows))):
        label, strings = spelling and normalize_label(spelling), [column[row] for column in columns]
        numbers = canonical(features.numbers[row]).astype("<f8")
        halves = short_hash([label, *strings[::2]], numbers[::2].tobytes()) + short_hash(
            [label, *strings[1::2]], numbers[1::2].tobytes()
        )
        by_key = f"{key_tags[row]:08x}{short_hash([label, *(each[row] for each in keys)])}" if key else ""
        digests.append(f"{tags[row]:08x}{halves}{by_key}")
    return digests


def find_accepted(
    table: Table, rows: Ints, key: Sequence[str], accepted: Collection[str], recomputed: Recomputed
) -> tuple[Mask, Mask]:
    """Of `rows`, those that have the accepted values, and those whose values seem to be recomputed."""
    same, moved = np.zeros((2, len(rows)), bool)
    stored = [Digest.parse(each) for each in accepted if SHAPE.fullmatch(each)]
    if not stored:
        return same, moved
    by_values = {each[:3] for each in stored}
    by_key = {each.key: each for each in stored if each.key and key and recomputed != "no"}

    def has_moved(digest: Digest) -> bool:
        old = by_key.get(digest.key)
        # An edit of a cell changes one half; recomputing changes both.
        return old is not None and (
            recomputed == "yes" or (old.even != digest.even and old.odd != digest.odd)
        )

    tags = tags_of(fingerprint_in(View.of(table), table.features)[rows])
    found = among(tags, {each.tag for each in stored})
    if by_key:
        found |= among(_key_tags(table, rows, key), {each.key_tag for each in by_key.values()})
    digests = [Digest.parse(each) for each in digest_rows(table, rows[found], key)]
    same[found] = [digest[:3] in by_values for digest in digests]
    moved[found] = [has_moved(digest) for digest in digests]
    moved &= ~same
    if same.any() and np.count_nonzero(moved) == 1:
        moved[:] = False  # one row that differs, among others that do not, was edited
    return same, moved


def short_hash(strings: list[str | None], numbers: bytes = b"") -> str:
    return hashlib.sha256(json.dumps(strings).encode() + numbers).hexdigest()[:24]


def tags_of(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(32)


def _key_tags(table: Table, rows: Ints, key: Sequence[str]) -> Hashes:
    return tags_of(hash_columns({name: table.others[name].take(rows) for name in key}, len(rows)))


def among(tags: Hashes, wanted: set[str]) -> Mask:
    return np.isin(tags, np.array([int(each, 16) for each in wanted], np.uint64))
