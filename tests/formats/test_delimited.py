import csv
import gzip

import numpy as np
import pytest

from securelearn_guard.config.settings import ReadOptions
from securelearn_guard.errors import InputError, NoLabelError
from tests.formats.support import (
    DIALECTS,
    contents,
    delimited,
    mixed_rows,
    read,
    rewritten,
    saved_as,
    strings,
)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_dialect_gives_the_same_table(dialect, seed):
    rows = mixed_rows(30 + 150 * seed, seed)
    table = read(saved_as(dialect, rows))
    assert contents(table) == {
        name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)
    }
    assert table.reading.columns == read(delimited(rows)).reading.columns
    assert table.reading.notes == ()


def test_the_reading_says_what_was_found():
    content = "Größen\nwidth;label\n1,5;a\n2,5;b\n".encode("cp1252")
    assert read(content).reading.details == {
        "encoding": "cp1252",
        "delimiter": "semicolon",
        "header": "line 2",
        "decimal": "comma",
        "titles and repeated headers": "line 1",
    }


def test_the_policy_overrides_every_guess():
    options = ReadOptions("cp1251", ":", ",", True, columns={"2020": "category"})
    table = read("2019:2020:2021\n1,234:1:да\n2,345:2:нет\n".encode("cp1251"), label="2021", read=options)
    assert contents(table) == {"2019": [1.234, 2.345], "2020": ["1", "2"], "2021": ["да", "нет"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ReadOptions(encoding="klingon"), "not a known encoding"),
        (ReadOptions(encoding="hex"), "not a known encoding"),
        (ReadOptions(encoding="ascii"), "the text is not ascii"),
        (ReadOptions(delimiter="\\t"), "read.delimiter"),
    ],
)
def test_a_wrong_override_is_named(options, message):
    with pytest.raises(InputError, match=message):
        read("x,label\n1,é\n", read=options)


@pytest.mark.parametrize(
    ("text", "label", "labels"),
    [
        ("1.5,2,a\n2.5,3,b\n3.5,4,a\n", "2", ["a", "b", "a"]),
        ("?,unknown,7,8,9,a\n2.5,3,1,1,1,b\n3.5,4,1,1,1,a\n", "5", ["a", "b", "a"]),
        ("red,big,rare\nblue,small,b\nblue,small,b\n", "2", ["rare", "b", "b"]),
        ("1,5;2,5;0\n2,5;3,5;1\n3,5;1,25;1\n", "2", ["0", "1", "1"]),
        ("Good, very good.\t1\nBad, so bad.\t0\nFine, I think.\t1\n", "1", ["1", "0", "1"]),
        ("error,a\n2.5,b\n3.5,a\n", "1", ["a", "b", "a"]),
        ("0,1,2\n0,0,1\n1,1,2\n", "2", ["2", "1", "2"]),
        ("A title\n1.5,2,a\n2.5,3,b\n3.5,4,a\n", "2", ["a", "b", "a"]),
        ("3,target,a\n2.5,source,b\n3.5,source,a\n", "2", ["a", "b", "a"]),
        ("red,big,y\nblue,small,n\nblue,small,n\n", "2", ["y", "n", "n"]),
    ],
)
def test_without_a_header_the_first_row_is_data(text, label, labels):
    assert strings(read(text, label=label).labels) == labels


@pytest.mark.parametrize(
    ("text", "label", "name"),
    [
        ("2019,2020,2021,kind\n1,2,3,a\n4,5,6,b\n", "kind", "kind"),
        ("0,1,2,label\n1,2,3,a\n4,5,6,b\n", None, "label"),
        ("0,1,2\n1.5,2,a\n4.5,5,b\n", "2", "2"),
        (",0,1,2\n0,1.5,2,a\n1,4.5,5,b\n", "2", "2"),
        ("width,kind\n1.5,a\n4.5,b\n", "1", "kind"),
        ("colour,size,y\nred,big,a\nblue,small,b\n", None, "y"),
        ("colour,answer,y\nred,y,a\nblue,n,b\n", None, "y"),
        ("x1,x2,y\n1,2,y\n3,4,n\n", "y", "y"),
        ("text,spam\nbuy now,spam\nsee you,ham\n", "spam", "spam"),
        ("x,y,Label\n1,2,a\n3,4,b\n", None, "Label"),
        ('"x","label"\n"r1",1,"a"\n"r2",3,"b"\n', None, "label"),
        ("x,label\n1,a,\n3,b,\n", None, "label"),
        ("x,label,,\n1,a\n3,b\n", None, "label"),
        ("sentence,intent\nhi there,greet\nsee you,leave\n", "1", "intent"),
        ("#x,label\n1,a\n3,b\n", None, "label"),
    ],
)
def test_a_header_is_not_data(text, label, name):
    table = read(text, label=label)
    assert (table.reading.label, table.lines.tolist()) == (name, [2, 3])


def test_a_title_as_wide_as_the_table_is_not_its_header():
    table = read("Reviews, 2024\ntext,label\ngood,a\nbad,b\nfine,a\n")
    assert table.lines.tolist() == [3, 4, 5]


def test_one_row_in_another_encoding_is_named():
    content = "x,label\n1,été\n2,hiver\n".encode() + "3,été\n".encode("latin-1")
    with pytest.raises(InputError, match="line 4 is not UTF-8"):
        read(content)


def test_a_file_without_a_header_asks_for_a_position():
    with pytest.raises(NoLabelError, match="from --label 0 to --label 2"):
        read("1,2,a\n3,4,b\n5,6,a\n")


def test_empty_and_repeated_names_are_filled_in_as_pandas_does():
    assert list(read(",x,x,label\n0,1,2,a\n1,3,4,b\n").reading.columns) == ["Unnamed: 0", "x", "x.1"]


@pytest.mark.parametrize("seed", range(20))
def test_each_row_knows_its_first_line(seed):
    rng = np.random.default_rng(seed)
    pieces = ["\n", "\n\n", '"', ",", " ", "word", '",\n"', "\r\n", "x,note,label\n"]
    notes = ["a" + "".join(rng.choice(pieces, rng.integers(6))) + "z" for _ in range(40)]
    records = [
        delimited([[row, note, "ab"[row % 2]]]) + "\n" * rng.integers(2) for row, note in enumerate(notes)
    ]
    table = read("x,note,label\n" + "".join(records), read=ReadOptions(columns={"note": "text"}))
    assert strings(table.features.texts["note"]) == notes
    assert table.lines.tolist() == np.cumsum([2, *(record.count("\n") for record in records[:-1])]).tolist()


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_stray_quotes_swallow_no_row(delimiter):
    rows = [('"Never again', "0"), ("It was fine", "1"), ('A 12" pizza', "1"), ('"So good" she said', "1")]
    rows += [("Bad", "0")] * 3
    table = read("".join(delimiter.join(row) + "\n" for row in [("text", "label"), *rows]))
    assert strings(table.labels) == ["0", "1", "1", "1", "0", "0", "0"]


def test_one_lost_quote_does_not_turn_quoting_off():
    with pytest.raises(InputError, match="line 3 opens a quote"):
        read('"x","label"\n"1","a"\n"2","b\n"3","a"\n')


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,a", "line 42 has 2 cells, but the header has 6"),
        ("r,1,2,x,ash,3,4", "line 42 has 7 cells"),
        ("Total: 60 rows", "line 42 has 1 cell,"),
        ("<<<<<<< HEAD", "line 42 is a merge conflict marker"),
        ('r,1,2,"x,ash,3', "line 42 "),
        ("r,1,2,x,ash,3\rr,1,2,x,ash,3", "line 42 holds a line end of another kind"),
        ("r,1,2,x\0,ash,3", "line 42 holds a zero byte"),
    ],
)
def test_a_broken_row_is_named(line, message):
    rows = mixed_rows()
    with pytest.raises(InputError, match=f"^data.csv: {message}"):
        read(delimited(rows[:41]) + line + "\n" + delimited(rows[41:]))


@pytest.mark.parametrize("first", ["1.5", "1.5,a", "1.5,2,3,a", "red,big"])
def test_a_broken_first_row_is_not_taken_for_a_title(first):
    with pytest.raises(InputError, match="line 1 has"):
        read(first + "\n" + ("red,2,a\n" if "red" in first else "1.5,2,a\n") * 5, label="2")


def test_a_file_of_many_slabs_with_a_late_word():
    rows = [f"{row}.5,{row % 7},{'ab'[row % 2]},{'x' * 200}\n" for row in range(45_000)]
    table = read("u,v,label,w\n" + "".join(rows) + "1.5,oops,a,x\n")
    assert table.features.numbers[:, 0].tolist() == [row + 0.5 for row in range(45_000)] + [1.5]
    assert np.array_equal(
        table.features.numbers[:, 1], np.append(np.arange(45_000) % 7, np.nan), equal_nan=True
    )
    assert "line 45002" in table.reading.notes[0]


def test_every_member_of_a_gzip_archive_is_read():
    content = gzip.compress(b"x,label\n1,a\n") + gzip.compress(b"2,b\n")
    assert strings(read(content, "data.csv.gz").labels) == ["a", "b"]


NUMBERED = [[row + 0.5, 3 * row % 7, "ab"[row % 2]] for row in range(12)]


@pytest.mark.parametrize(
    ("above", "below", "details"),
    [
        ([["mm", "", ""]], [], {"units": "line 2"}),
        ([["[mm]", "[kg]", "[-]"]], [], {"units": "line 2"}),
        ([["float", "int", "string"]], [], {"units": "line 2"}),
        ([], [["Total", 37, ""], ["Mean:", 3.1, ""]], {"totals": "line 14, 15"}),
        ([], [["", "", ""], [72, sum(row[1] for row in NUMBERED), ""]], {"totals": "line 15"}),
        ([["```"]], [["# More to come"], ["```"]], {"titles and repeated headers": "line 2, 15, 16"}),
    ],
)
def test_units_totals_and_comments_are_not_rows(above, below, details):
    content = delimited([["x", "z", "label"], *above, *NUMBERED, *below]).encode()
    table = read(content)
    assert (table.features.numbers.tolist(), table.reading.notes) == ([row[:2] for row in NUMBERED], ())
    assert details.items() <= table.reading.details.items()
    copy, restored = rewritten(table, drop=[0])
    assert (copy, restored) == (content.replace(b"0.5,0,a\n", b"", 1), content)


@pytest.mark.parametrize(
    ("first", "last", "rows"),
    [
        ("a,1,2", "Total,40,50", 11),
        ("total,1,2", "total,40,50", 12),
        ("a,1,2", "average,4,5", 12),
        ("a,error,error", ",4,5", 12),
        ("rare,?,?", "b,4,", 12),
    ],
)
def test_a_row_with_a_class_is_never_taken_for_units_or_totals(first, last, rows):
    assert len(read(f"label,x,z\n{first}\n" + "a,1,2\nb,3,4\n" * 5 + last)) == rows


def test_a_total_of_numeric_labels_is_not_a_class():
    assert strings(read("name,x,label\nu,1,1\nv,5,0\nw,2,1\nTotal,8,2\n").labels) == ["1", "0", "1"]


def test_a_restored_number_keeps_its_unit_and_decimal_mark():
    table = read("x;label\n" + "".join(f"{row},5 m2;a\n" for row in range(10)) + "3 oops;b\n")
    lines = rewritten(table, numbers={0: [7.25], 10: [3.0]})[0].splitlines()
    assert (lines[1], lines[-1]) == (b"7,25 m2;a", b"3;b")


@pytest.mark.parametrize("swallowed", [1, 20])
@pytest.mark.parametrize("order", [1, -1])
def test_rows_between_two_stray_quotes_are_refused(order, swallowed):
    rows = [["label", "text"], *(["ab"[row % 2], f"review {row}"] for row in range(40))]
    rows[5][1], rows[5 + swallowed][1] = '"Never again', 'a screen of 12"'
    with pytest.raises(InputError, match=f"line 6 opens a quote that takes in the next {swallowed} line"):
        read("".join(",".join(row[::order]) + "\n" for row in rows))


def test_a_line_that_looks_like_a_row_by_chance_is_part_of_its_cell():
    texts = ["Look\n1,000 people came", *(f"Dear {row}\nthanks, and\nbye" for row in range(9))]
    assert len(read(delimited([["label", "text"], *([row % 2, t] for row, t in enumerate(texts))]))) == 10


@pytest.mark.parametrize(
    "rows",
    [
        [['"We came', 'and left"', "a"], ["one", "two", "b"], ["three", "four", "a"]],
        [['"We came', 'a "b" c', "a"], ['He said "no"', "two", "b"], ['a 12" pie', "four", "a"]],
        [['say \\"hi\\"', "C:\\", "a"], ["one", "two", "b"], ["three", "four", "a"]],
    ],
)
def test_tabs_with_no_quoting(rows):
    table = read("".join("\t".join(row) + "\n" for row in [["s", "t", "label"], *rows]))
    assert contents(table) == dict(zip(["s", "t", "label"], map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("saved", [{}, {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}])
def test_backslashes_anywhere_in_cells_and_anywhere_in_the_file(saved, seed):
    rng = np.random.default_rng(seed)
    texts = ["plain words, and more of them"] * (seed % 2 * 1000)
    texts += ["a" + "".join(rng.choice(["\\", '"', ",", " b", '\\"c'], 5)) for _ in range(20)]
    table = read(delimited([["text", "label"], *([t, "ab"[n % 2]] for n, t in enumerate(texts))], **saved))
    assert contents(table)["text"] == texts


@pytest.mark.parametrize(
    ("delimiter", "text"),
    [(",", "one\tand more"), (";", "one, two, three"), (",", 'if (a) {\n\tx = "s\\"";\n\ty;\n\tz;\n}' * 9)],
    ids=["tabs", "commas", "source code"],
)
def test_other_delimiters_in_every_cell_of_text(delimiter, text):
    texts = [f"{text} {row}" for row in range(300)]
    rows = [["text", "label"], *([text, "ab"[row % 2]] for row, text in enumerate(texts))]
    assert contents(read(delimited(rows, delimiter=delimiter)))["text"] == texts
