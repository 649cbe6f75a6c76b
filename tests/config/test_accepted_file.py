import json
from pathlib import Path

import pytest

from securelearn_guard.config.accepted import Accepted, format_accepted, parse_accepted
from securelearn_guard.errors import PolicyError

VERSION_1 = Path(__file__).with_name("accepted-v1.jsonl").read_bytes()
ROWS = [
    Accepted("0a1b2c3d4e5f60718293a4b5c6d7e8f9", "data/train.csv", "repaid", "checked in the ledger"),
    Accepted("f9e8d7c6b5a4938271605f4e3d2c1b0a", "data/größe.npz", "7", 'a "7"\nwith a bar'),
]


def test_a_stored_file_of_version_1_is_read_whole():
    assert parse_accepted(VERSION_1, "accepted") == ROWS


def test_rows_are_written_once_each_and_in_one_order():
    assert format_accepted(ROWS[::-1] * 2) == VERSION_1.replace(b'"version": 1', b'"version": 2')


def test_fields_and_kinds_of_a_later_release_survive_a_rewrite():
    later = [
        {"digest": "change:0a", "kind": "change", "path": "a.csv", "reason": "merged", "version": [1, None]},
        {"digest": "row:0b", "path": "a.csv", "label": "7", "reason": "seen", "by": "Å", "key": {"id": 4}},
    ]
    content = VERSION_1 + "".join(json.dumps(line) + "\n" for line in [{"version": 2}, *later]).encode()
    entries = parse_accepted(content, "accepted")
    rewritten = format_accepted(entries)
    assert [line for line in map(json.loads, rewritten.splitlines()) if line in later] == later
    assert set(parse_accepted(rewritten, "accepted")) == set(entries)


def test_it_is_read_after_an_editor_or_a_merge_has_been_at_it():
    content = b"\xef\xbb\xbf" + (VERSION_1 + b"\n" + VERSION_1).replace(b"\n", b"\r\n")
    assert parse_accepted(content, "accepted") == ROWS * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"<<<<<<< HEAD", "merge conflict"),
        (b'{"version": 3}', "upgrade"),
        (b'{"digest": "0a"}', "not a line"),
        (b"[1]", "not a line"),
        (b"\xff", "not a line"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(PolicyError, match=f"accepted:4: .*{message}"):
        parse_accepted(VERSION_1 + line, "accepted")
