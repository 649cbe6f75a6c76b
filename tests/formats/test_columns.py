import datetime

import numpy as np
import pytest

from securelearn_guard.config.settings import ReadOptions
from securelearn_guard.errors import InputError
from tests.formats.support import by_column, contents, delimited, read, rewritten, strings

RNG = np.random.default_rng(0)
SIZE = 200
ROWS = np.arange(SIZE)
NOISE = RNG.normal(size=SIZE).round(3)
DAYS = [datetime.datetime(2023, 1, 1, 9, 30) + datetime.timedelta(days=int(day)) for day in 3 * ROWS]
WORDS = np.array(["good", "bad", "film", "very", "slow", "plot", "fine", "cast"])

KINDS = [
    ("n", ROWS, "id"),
    ("n", ROWS + 5000, "id"),
    ("n", RNG.permutation(3 * SIZE)[:SIZE], "id"),
    ("n", np.append(ROWS[:180], ROWS[:20]), "id"),
    ("n", ROWS.astype(float), "id"),
    ("customer_id", RNG.integers(10**8, size=SIZE), "id"),
    ("PatientID", ROWS // 2 * 977, "id"),
    ("Invoice No", RNG.integers(10**8, size=SIZE), "id"),
    ("file", [f"cat_{row}.jpg" for row in ROWS], "id"),
    ("store_id", ROWS % 7, "category"),
    ("paid", RNG.integers(10**8, size=SIZE), "number"),
    ("age", RNG.integers(18, 90, SIZE), "number"),
    ("score", RNG.integers(SIZE, size=SIZE), "number"),
    ("mass_index", RNG.integers(18, 40, SIZE), "number"),
    ("year", RNG.integers(1950, 2020, SIZE), "number"),
    ("empty", [""] * SIZE, "number"),
    ("mostly unknown", np.where(ROWS % 3, "unknown", NOISE.astype(str)), "number"),
    ("doors", RNG.choice(["2", "3", "4", "5more"], SIZE), "category"),
    ("range", RNG.choice(["10-14", "15-19", "5-9"], SIZE), "category"),
    ("version", RNG.choice(["1.2.3", "1.10.0", "2.0.1"], SIZE), "category"),
    ("payment", RNG.choice(["by bank transfer every month", "in cash"], SIZE), "category"),
    ("review", [" ".join(RNG.choice(WORDS, 6)) for _ in ROWS], "text"),
    ("review", ["".join(RNG.choice(list("很好不错电影太慢"), 9)) for _ in ROWS], "text"),
    ("id", [" ".join(RNG.choice(WORDS, 6)) for _ in ROWS], "text"),
    ("SMILES", [f"CC(=O){'C' * row}N" for row in ROWS], "text"),
    ("query", [f"word{row // 2}" for row in ROWS], "text"),
    ("seat", [f"{row // 6}{'ABCDEF'[row % 6]}" for row in ROWS], "id"),
    ("floor", [f"{4 + row % 9}th" for row in ROWS], "category"),
    ("views", RNG.choice(["900", "12", "1.5k", "2k", "31k"], SIZE), "category"),
    ("day", 45000 + ROWS // 4, "date"),
    ("created_at", [int(day.timestamp()) for day in DAYS], "date"),
    ("timestamp", [day.timestamp() * 1000 + 0.5 for day in DAYS], "date"),
    ("order date", 45000 + ROWS // 4, "date"),
    *(
        ("when", [day.strftime(spelling) for day in DAYS], "date")
        for spelling in (
            *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%Y-%m", "%b %Y"),
            *("%d %B %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", "%Y年%m月%d日", "%Y%m%d%H%M%S"),
            *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S+01:00", "%m/%d/%Y %I:%M %p"),
            *("%a %b %d %H:%M:%S +0000 %Y", "%a, %d %b %Y %H:%M:%S GMT"),
        )
    ),
]


@pytest.mark.parametrize(("name", "cells", "kind"), KINDS, ids=[f"{n} {c[1]}" for n, c, _ in KINDS])
def test_kind_in_any_row_order(name, cells, kind):
    cells = np.array(cells)
    for order in (ROWS, np.random.default_rng(1).permutation(SIZE)):
        assert read(by_column(**{name: cells[order]}, x=NOISE)).reading.columns[name] == kind


def test_row_numbers_in_a_tiny_file():
    assert read(by_column(n=range(1, 7), x=[3, 1, 4, 1, 5, 9])).reading.columns == {"n": "id", "x": "number"}


def test_distinct_words_are_text_if_there_is_nothing_else():
    table = read(by_column(id=ROWS, n=[f"{row}" for row in ROWS], site=[f"s{row}.example" for row in ROWS]))
    assert table.reading.columns == {"id": "id", "n": "id", "site": "text"}


def test_empty_and_constant_columns_do_not_turn_the_only_feature_into_an_id():
    text = by_column(site=[f"s{row}.example" for row in ROWS], empty=[""] * SIZE, source=["web"] * SIZE)
    assert read(text).reading.columns["site"] == "text"


def test_a_number_in_another_unit_is_missing_and_reported():
    table = read(by_column(x=[*(f"{row}.5 mm" for row in range(30)), "4 cm"]))
    assert contents(table)["x"][-2:] == [29.5, None]
    assert "line 32" in table.reading.notes[0]


@pytest.mark.parametrize("format", ["text", "markdown", "sarif", "junit"])
def test_output_for_ci_does_not_quote_a_stray_cell(guard, tmp_path, format):
    (tmp_path / "a.csv").write_text(by_column(x=[*NOISE[1:], "Jo Private"], z=ROWS % 2 + NOISE / 9))
    outcome = guard("check", "a.csv", "--format", format)
    assert (outcome.code, "Private" in outcome.output, "line 201" in outcome.output) == (0, False, True)


def test_a_file_with_no_feature_is_refused():
    with pytest.raises(InputError, match='no feature beside the label: "id"'):
        read(by_column(id=ROWS))


def test_long_ids_and_keys_keep_every_digit():
    ids = [f"{10**18 + row}" for row in ROWS]
    table = read(by_column(id=ids, code=[f"{row:05}" for row in ROWS], x=NOISE), key=("code",))
    assert strings(table.others["id"]) == ids
    assert strings(table.others["code"])[7] == "00007"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1 234,5", "0,5", "-3"], [1234.5, 0.5, -3]),
        (["1'234.5", ".5", "+3"], [1234.5, 0.5, 3]),
        (["1\N{RIGHT SINGLE QUOTATION MARK}234.5", "1.e2", "3."], [1234.5, 100, 3]),
        (["$1,200", "-$3.50", "($4.00)"], [1200, -3.5, -4]),
        (["12,50 €", "\N{MINUS SIGN}3,00 €", "€4"], [12.5, -3, 4]),
        (["12.5-", "1,200-", "3"], [-12.5, -1200, 3]),
        (["12%", "7.5 %", "1e-3"], [12, 7.5, 0.001]),
        (["inf", "-Infinity", "1"], [np.inf, -np.inf, 1]),
        (["?", "NA", " ", "nan", "2"], [None, None, None, None, 2]),
        (["40.6 mm", "-3mm", "1,200 mm"], [40.6, -3, 1200]),
        (["40,6 °C", "7 °C", ""], [40.6, 7, None]),
        (["1 year", "2 years", "0"], [1, 2, 0]),
        (["1.5 m/s2", "2e3 m/s2"], [1.5, 2000]),
        (["1", "2", "3 kg", "4 kg", "9 kg"], [1, 2, 3, 4, 9]),
        (["USD 1,200", "USD 3.5"], [1200, 3.5]),
        (["\uff13\uff0e\uff18", "2.5"], [3.8, 2.5]),
        (["1.5", "2.5", "3,5"], [1.5, 2.5, 3.5]),
    ],
)
def test_spellings_of_numbers(cells, numbers):
    table = read(by_column(x=cells))
    assert (contents(table)["x"], table.reading.notes) == (numbers, ())
    for row in range(len(cells)):
        copy, _ = rewritten(table, numbers={row: [-7.25]})
        assert contents(read(copy, like=table))["x"][row] == -7.25


def test_semicolons_make_an_ambiguous_comma_decimal():
    assert contents(read("x;label\n1,234;a\n2,345;b\n"))["x"] == [1.234, 2.345]


@pytest.mark.parametrize("row", [0, 150])
def test_a_few_words_among_numbers_are_missing_and_reported(row):
    cells = NOISE.astype(object)
    cells[[row, row + 1]] = "error", "see note"
    table = read(by_column(x=cells, z=NOISE))
    assert np.flatnonzero(np.isnan(table.features.numbers[:, 0])).tolist() == [row, row + 1]
    assert table.reading.notes == (
        f'"x" is a column of numbers with words in 2 cells, read as missing (first on line {row + 2})',
    )


def test_a_later_version_keeps_the_kinds_of_the_trusted_one():
    trusted = read(by_column(n=ROWS, x=NOISE, doors=["2", "5more"] * 100))
    current = read(by_column(n=[1, 1], x=["high", "1"], doors=[2.0, 2.0], new=[1.5, 2]), like=trusted)
    assert current.reading.columns == {"n": "id", "x": "number", "doors": "category", "new": "number"}
    assert strings(current.features.categories["doors"]) == ["2", "2"]


def test_cells_that_programs_save_differently_read_alike():
    saved = read(by_column(flag=["TRUE", "FALSE", "NA"], doors=["2", "more", "4"], k=[1, 2, 3]), key=("k",))
    again = read(
        by_column(flag=["true", "false", ""], doors=["2.0", "more", "4.0"], k=[1.0, 2.0, 3.0]), key=("k",)
    )
    assert contents(saved) == contents(again)
    assert contents(read(by_column(town=["Ko\N{COMBINING DIAERESIS}ln", "Köln"])))["town"] == ["Köln"] * 2


def test_keys_ignored_and_holdout_columns_teach_nothing():
    text = by_column(k=[1, 1, 2], notes=[5, 6, 7], fold=[1, 2, 3], x=[1, 5, 9])
    table = read(text, key=("k",), ignore=("notes", "gone"), holdout={"fold": ("2", "3")})
    assert (table.features.number_names, list(table.others)) == (("x",), ["k", "notes", "fold"])
    assert table.holdout.tolist() == [False, True, True]
    assert table.reading.notes == ('the policy names "gone", which is not a column',)
    assert read(text, holdout=True).holdout.all()


def test_a_missing_key_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match='no column "loan"; did you mean "loan_id"'):
        read(by_column(loan_id=[1, 2], x=[1, 2]), key=("loan",))


def test_a_split_column_marks_held_out_rows_by_default():
    text = by_column(part=["train", "Test", "val", "train"], x=[1, 5, 9, 3])
    assert read(text).holdout.tolist() == [False, True, True, False]
    assert not read(text, read=ReadOptions(columns={"part": "category"})).holdout.any()


def test_a_category_that_happens_to_say_test_holds_nothing_out():
    assert not read(by_column(team=["dev", "test", "dev", "test"], x=[1, 5, 9, 3])).holdout.any()


def blobs(side):
    centres = RNG.uniform(2, side - 2, (2, SIZE, 1, 1))
    down, across = np.indices((side, side))
    return (255 * np.exp(-((down - centres[0]) ** 2 + (across - centres[1]) ** 2) / side)).astype(np.uint8)


@pytest.mark.parametrize(
    ("numbers", "shape"),
    [
        (blobs(16), (16, 16)),
        (blobs(8), (8, 8)),
        (np.stack([blobs(8)] * 3, axis=-1), (8, 8, 3)),
        (np.stack([blobs(8)] * 3, axis=1), (3, 8, 8)),
        (RNG.normal(size=(SIZE, 256)).round(2), None),
        (RNG.normal(size=(SIZE, 256)).cumsum(axis=1).round(2), None),
    ],
    ids=["16", "8", "colour", "planes", "embeddings", "series"],
)
def test_flattened_images_in_any_column_order(numbers, shape):
    flat = numbers.reshape(SIZE, -1)
    order = np.random.default_rng(1).permutation(flat.shape[1])
    rows = [[*row, "ab"[n % 2]] for n, row in enumerate(flat[:, order].tolist())]
    features = read(delimited([[*(f"pixel{n}" for n in order), "label"], *rows])).features
    assert features.image_shape == shape
    assert np.array_equal(features.numbers, flat)
