"""JSON Lines and arrays of records: read, repaired in place, and restored byte for byte."""

import gzip
import json
import random
import re

import numpy as np
import pytest

from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats.json import records
from tests.formats.support import contents, read, rewritten, strings

ROWS = [
    {"size": row + 0.5, "about": {"town": town, "new": row % 3 == 0}, "v": [row, -1.5], "label": row % 2}
    for row, town in enumerate(["Köln", 'the "Loop" {[', "C:\\"] * 2)
]


def lines(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows)


SAVED_AS = {
    "lines": lines,
    "crlf": lambda rows: lines(rows, "\r\n"),
    "cr": lambda rows: lines(rows, "\r"),
    "no final newline": lambda rows: lines(rows).rstrip(),
    "blank lines": lambda rows: "\n" + lines(rows, " \n\n"),
    "bom": lambda rows: lines(rows, ensure_ascii=False).encode("utf-8-sig"),
    "joined files": lambda rows: b"".join(lines([row]).encode("utf-8-sig") for row in rows),
    "utf-16": lambda rows: lines(rows, ensure_ascii=False).encode("utf-16"),
    "gzip": lambda rows: gzip.compress(lines(rows).encode(), compresslevel=4, mtime=0),
    "stream": lambda rows: lines(rows, indent=2),
    "array": lambda rows: json.dumps(rows, indent=4),
    "minified": lambda rows: json.dumps(rows, separators=(",", ":")),
    "under a key": lambda rows: json.dumps(
        {"label": "x", "by": [{"a": 1}], "data": rows, "n": [1]}, indent=1
    ),
    "under any one key": lambda rows: json.dumps({"tags": [], "trees": rows}),
}


def saved_as(form, rows):
    content = SAVED_AS[form](rows)
    return content.encode() if isinstance(content, str) else content


def table_of(content, **settings):
    return read(content, "data.json", **settings)


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_records_reads_alike(form):
    assert contents(table_of(saved_as(form, ROWS))) == {
        "size": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
        "v[0]": [0, 1, 2, 3, 4, 5],
        "v[1]": [-1.5] * 6,
        "about.town": ["Köln", 'the "Loop" {[', "C:\\"] * 2,
        "about.new": ["True", "False", "False"] * 2,
        "label": ["0", "1"] * 3,
    }


@pytest.mark.parametrize(
    ("form", "first_lines"),
    [("lines", [1, 2, 3]), ("cr", [1, 2, 3]), ("blank lines", [2, 4, 6]), ("array", [2, 14, 26])],
)
def test_each_row_has_its_line(form, first_lines):
    assert table_of(saved_as(form, ROWS)).lines[:3].tolist() == first_lines


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("drop", [[0], [2, 3], [4, 5]])
def test_a_copy_is_the_file_that_the_repaired_records_would_make(form, drop):
    content = saved_as(form, ROWS)
    copy, back = rewritten(
        table_of(content),
        drop=drop,
        labels={1: "0"},
        strings={1: {"about.town": "Ávila", "about.new": "True"}},
        copy_from=[1],
        copy_numbers=[[7, 0.25, -1.5]],
    )
    mended = ROWS[1] | {"about": {"town": "Ávila", "new": True}, "label": 0}
    rows = [row for number, row in enumerate([ROWS[0], mended, *ROWS[2:]]) if number not in drop]
    expected = saved_as(form, [*rows, mended | {"size": 7.0, "v": [0.25, -1.5]}])
    assert contents(table_of(copy)) == contents(table_of(expected))
    assert copy == expected or form in ("joined files", "blank lines", "no final newline")
    assert back == content


@pytest.mark.parametrize("classes", [[0, 1], [0.0, 1.0], ["0", "1"], [False, True], ["a", 1], [["a"], ["b"]]])
def test_a_label_keeps_its_json_type(classes):
    table = table_of(lines({"x": row / 2, "label": classes[row % 2]} for row in range(4)))
    first, second = strings(table.labels)[:2]
    copy, _ = rewritten(table, labels={0: second, 1: first})
    assert copy.decode() == lines({"x": row / 2, "label": classes[it]} for row, it in enumerate([1, 0, 0, 1]))


def test_missing_keys_and_mixed_types():
    rows = [{"x": 1.5, "a": {"b": "p"}, "label": "u"}, {"x": "2.5", "a": None, "label": 1}, {"x": None}, {}]
    table = table_of(lines(rows))
    assert contents(table) == {
        "x": [1.5, 2.5, None, None],
        "a.b": ["p", None, None, None],
        "label": ["u", "1", None, None],
    }
    words = {0: {"a.b": None}, 1: {"a.b": "q"}, 2: {"a.b": "p"}}
    copy, _ = rewritten(table, labels={3: "1"}, numbers={0: [np.nan], 1: [3], 3: [4.5]}, strings=words)
    assert list(map(json.loads, copy.splitlines())) == [
        {"x": None, "a": {"b": None}, "label": "u"},
        {"x": "3", "a": {"b": "q"}, "label": 1},
        {"x": None, "a": {"b": "p"}},
        {"x": 4.5, "label": 1},
    ]


@pytest.mark.parametrize(
    "values",
    [
        (["New York", 'a "b"\n\\'], []),
        ([1, 2, 3.5], [4]),
        ([{"content": "Hello there", "role": "user"}], [{"content": "Bye", "role": "user"}]),
    ],
)
def test_other_lists_are_text_and_are_restored_as_lists(values):
    table = table_of(lines({"words": values[row % 2], "label": row % 2} for row in range(4)))
    assert table.reading.columns == {"words": "text"}
    copy, _ = rewritten(table, strings={1: {"words": contents(table)["words"][0]}})
    assert copy.splitlines()[1].decode() == json.dumps({"words": values[0], "label": 1})


def test_a_vector_of_another_length_is_reported_and_can_be_restored():
    rows = [{"v": [row, None] if row else [9], "label": row % 2} for row in range(20)]
    table = table_of(lines(rows))
    assert table.features.is_embedding
    assert "but for 1 cell" in table.reading.notes[0]
    copy, _ = rewritten(table, numbers={0: [1, np.nan], 1: [1, 2]})
    assert [json.loads(line)["v"] for line in copy.splitlines()[:2]] == [[1, None], [1, 2]]


def test_dates_and_long_ids_keep_their_spelling():
    rows = [
        {"id": 2**60 + row if row % 2 else row, "x": 0.5, "label": f"2024-01-0{row % 2 + 1}"}
        for row in range(900)
    ]
    found = contents(table_of(lines(rows), key=("id",)))
    assert (found["id"][:2], found["label"][:2]) == (["0", str(2**60 + 1)], ["2024-01-01", "2024-01-02"])


def test_a_key_that_only_one_record_of_many_has_is_read():
    rows = [{"x": 0.5, "label": row % 2} | ({"flag": 7} if row == 501 else {}) for row in range(900)]
    assert contents(table_of(lines(rows)))["flag"][500:503] == [None, 7, None]


def test_ignoring_an_object_ignores_its_columns():
    table = table_of(lines(ROWS), ignore=("about", "v"))
    assert (table.features.names, table.reading.notes) == (("size",), ())


@pytest.mark.parametrize("form", ["lines", "array", "under a key"])
def test_a_damaged_file_is_refused_unless_it_is_still_json(form):
    rng, content = random.Random(0), saved_as(form, ROWS)
    for _ in range(300):
        place = rng.randrange(len(content))
        damaged = content[:place] + rng.choice([b"", *(bytes([it]) for it in b'"\\{}[],:\n1')])
        damaged += content[place + rng.choice([0, 1, 1, 30]) :]
        try:
            table = table_of(damaged)
        except InputError:
            continue
        if form == "lines":
            rows = [json.loads(part) for part in re.split(rb"(?<=\})\s*(?=\{)", damaged)]
        else:
            rows = json.loads(damaged)
        assert len(table) == len(rows["data"] if form == "under a key" else rows)


def test_a_lone_record_is_a_row():
    assert len(table_of(lines([{"messages": [{"content": "Hello"}], "label": "a"}]))) == 1


GOOD = '{"x": 1.5, "label": "a"}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{GOOD}\n{{"x": 1,\n{GOOD}\n', "line 2 is not valid JSON"),
        (f'{GOOD}\n{{"x": "cut\n{GOOD}\n', "line 2 is not valid JSON"),
        (f"{GOOD}\n{GOOD}\n{{'x': 1}}\n", "line 3 is not valid JSON"),
        (f"{GOOD},\n{GOOD}\n", "line 1 is not valid JSON"),
        (f"{GOOD}\n[1, 2]\n", "line 2 holds a value that is not a record"),
        (f"{GOOD}\nnull\n", "line 2 holds a value that is not a record"),
        (f"[\n{GOOD},\n7,\n{GOOD}]", "line 3 holds a value that is not a record"),
        (f"[\n{GOOD}\n{GOOD}]", "line 3 is not valid JSON"),
        (f"[\n{GOOD},\n{GOOD},", "line 3 is not valid JSON"),
        (f"[\n{GOOD}}}", "line 2 is not valid JSON"),
        (f'{{"data": [{GOOD}],\n"n": oops}}', "line 2 is not valid JSON"),
        (f"{GOOD}\n<<<<<<< HEAD\n{GOOD}\n=======\n>>>>>>> b\n", "line 2 is a merge conflict marker"),
        (f'{GOOD}\n{{"label": "a", "label": "b"}}\n', "line 2 cannot be read: it has a key twice"),
        (f'{GOOD}\n{{"x": {"[" * 9999}{"]" * 9999}}}\n', "nesting on line 2 is 10,000, past the limit"),
        (f'{{"train": [{GOOD}], "test": [{GOOD}]}}', '"train", "test" each hold records'),
        (lines({f"k{row}": 1} for row in range(20_001)), "past the limit"),
        (f"// notes\n{GOOD}\n", "line 1 is not valid JSON: it holds a comment"),
        (f"[{GOOD},]", "line 1 is not valid JSON: .*comma"),
        ("x,label\n1,a\n", "line 1 is not valid JSON"),
    ],
    ids=range(19),
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        table_of(text)


@pytest.mark.parametrize("text", ["", "[]", '{"data": []}'])
def test_a_file_with_no_rows_says_so(text):
    with pytest.raises(NoRowsError):
        table_of(text)


def test_columns_as_pandas_saves_them_by_default_are_refused_with_the_fix():
    with pytest.raises(NoLabelError, match='orient="records"'):
        table_of('{"x": {"0": 1.5}, "label": {"0": "a"}}')


@pytest.mark.parametrize("seed", range(30))
def test_arrow_and_python_read_alike_in_blocks_of_any_size(seed, monkeypatch):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices('ab "\\{}[],:\né😀', k=rng.randrange(6)))

    makers = [
        word,
        rng.random,
        lambda: rng.randrange(4),
        lambda: rng.random() < 0.5,
        lambda: {"in": word()},
        lambda: [rng.random(), 1],
        lambda: [word() for _ in range(rng.randrange(3))],
        lambda: [rng.randrange(9) / 2 for _ in range(rng.randrange(5))],
    ]
    rows = [
        {
            f"k{n}": make() if rng.random() < 0.9 else None
            for n, make in enumerate(makers)
            if rng.random() < 0.9
        }
        | {"label": "ab"[row % 2]}
        for row in range(30)
    ]
    content = saved_as(rng.choice(sorted(SAVED_AS)), rows)
    with monkeypatch.context() as patch:
        patch.setattr(records, "_column", None)  # so that only Arrow can read it
        patch.setattr(records, "_SLAB_BYTES", rng.randrange(50, 2000))
        patch.setattr(records, "_SCAN_BYTES", rng.randrange(5, 200))
        by_arrow = contents(table_of(content))
    monkeypatch.setattr(records, "_with_arrow", lambda *_: None)
    assert by_arrow == contents(table_of(content))
