"""Awkward files, labels and features, through the command."""

import datetime
import re

import numpy as np
import pytest

from tests.formats.support import DIALECTS, by_column, delimited, mixed_rows, npz, parquet, saved_as
from tests.support.data import flip, sample

CLEAN, FLIPPED = sample(400), flip(sample(400), 0.15)


@pytest.fixture
def check(guard, tmp_path):
    """Check this content, against a trusted version if one is given, and give the file's report."""

    def check(content, *options, trusted=None, name="data.csv"):
        for path, data in ((name, content), (f"old-{name}", trusted)):
            (tmp_path / path).write_bytes(data.encode() if isinstance(data, str) else data or b"")
        reference = ["--reference", f"old-{name}"] if trusted else []
        outcome = guard("check", name, "--format", "json", "--emit", "never", *reference, *options)
        assert outcome.code == ["pass", "fail", "error"].index(outcome.file["verdict"]), outcome.output
        return outcome.file

    return check


def table(data, **more):
    return by_column(
        **{f"x{n}": column for n, column in enumerate(data.features.T)} | {"label": data.labels} | more
    )


def flagged(report, rule=None):
    return sorted(flag["row"] for flag in report["flagged"] if rule in (None, flag["rule"]))


def found_most(report, rows):
    found = set(flagged(report))
    return report["verdict"] == "fail" and len(found & set(rows)) >= 0.8 * max(len(rows), len(found))


def poisoned_rows():
    rows = mixed_rows(150)
    for row in rows[1::7]:
        row[4] = "ash" if row[4] != "ash" else "red oak"
    return rows


def findings(report):
    flags = [
        (flag["row"], flag["rule"], flag["label"], flag["suggested_label"]) for flag in report["flagged"]
    ]
    return report["verdict"], report["classes"], report["estimated_fdr"], sorted(flags)


def test_every_dialect_and_format_gives_the_same_findings(check):
    rows = poisoned_rows()
    clean = check(delimited(rows))
    assert found_most(clean, range(0, 150, 7))
    for dialect in DIALECTS:
        assert findings(check(saved_as(dialect, rows))) == findings(clean), dialect
    columns = {
        name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)
    }
    assert findings(check(parquet(columns), name="data.parquet")) == findings(clean)


def test_saving_in_another_dialect_puts_no_row_under_review(check):
    rows = mixed_rows(150)
    for dialect in DIALECTS:
        assert check(saved_as(dialect, rows), trusted=delimited(rows))["reviewed_rows"] == 0, dialect


@pytest.mark.parametrize("seed", range(3))
def test_row_and_column_order_change_nothing(check, seed):
    rng = np.random.default_rng(seed)
    header, *rows = poisoned_rows()
    order, columns = rng.permutation(len(rows)), rng.permutation(len(header))
    shuffled = check(delimited([[row[n] for n in columns] for row in [header, *(rows[n] for n in order)]]))
    for flag in shuffled["flagged"]:
        flag["row"] = order[flag["row"]]
    assert findings(shuffled) == findings(check(delimited([header, *rows])))


@pytest.mark.parametrize("dialect", ["plain", "spreadsheet title", "utf-16", "gzip"])
def test_sanitizing_a_clean_file_gives_the_same_bytes(guard, tmp_path, dialect):
    (tmp_path / "data.csv").write_bytes(content := saved_as(dialect, mixed_rows(150)))
    assert guard("sanitize", "data.csv", "--no-fort", "--output", "copy.csv").code == 0
    assert (tmp_path / "copy.csv").read_bytes() == content


def test_a_file_with_no_header(check):
    report = check(table(FLIPPED).split("\n", 1)[1], "--label", "6")
    assert found_most(report, FLIPPED.flipped)
    assert all(flag["line"] == flag["row"] + 1 for flag in report["flagged"])


def test_findings_give_the_first_line_of_a_row_with_line_breaks(check):
    report = check(table(FLIPPED, notes=["two\nlines"] * 400))
    assert found_most(report, FLIPPED.flipped)
    assert all(flag["line"] == 2 * flag["row"] + 2 for flag in report["flagged"])


def test_a_broken_row_is_an_error_that_names_its_line(check):
    assert "line 402 has 2 cells" in check(table(CLEAN) + "1,ash\n")["error"]


def test_the_hook_leaves_other_tables_alone_unless_the_policy_names_them(repo):
    repo.commit({"README": "trees"})
    repo.write("prices.csv", "item,price\nspade,3\nrake,4,old\n")
    repo.git("add", "prices.csv")
    assert repo.guard("hook", "prices.csv").code == 0
    repo.commit({".securelearn-guard.yaml": "version: 1\ndatasets:\n  - path: prices.csv\n"})
    repo.write("prices.csv", "item,price\nspade,3\n")
    repo.git("add", "prices.csv")
    assert repo.guard("hook", "prices.csv").code == 2


@pytest.mark.parametrize("names", [("1", "2"), ("-1", "1"), ("NA", "None"), ("01", "1")])
def test_labels_are_shown_and_written_as_given(check, guard, tmp_path, names):
    data = flip(sample(400, classes=2), 0.1)
    report = check(table(data, label=np.where(data.labels == "ash", *names)))
    assert found_most(report, data.flipped)
    assert set(report["classes"]) == {flag["label"] for flag in report["flagged"]} == set(names)
    guard("sanitize", "data.csv", "--output", "copy.csv")
    assert {line.split(",")[-1] for line in (tmp_path / "copy.csv").read_text().split()} == {"label", *names}


@pytest.mark.parametrize(
    "odd",
    [[""] * 9, ["yew", "yew", "box"]],
    ids=["empty", "tiny classes"],
)
def test_rows_that_cannot_be_judged_are_reported_and_kept(check, guard, tmp_path, odd):
    text = table(FLIPPED, label=[*odd, *FLIPPED.labels[len(odd) :]])
    report = check(text)
    assert found_most(report, FLIPPED.flipped)
    assert (report["rows"], report["judged_rows"]) == (400, 400 - len(odd))
    assert any(re.search(rf"\b{len(odd)}\b", warning["message"]) for warning in report["warnings"])
    guard("sanitize", "data.csv", "--output", "copy.csv")
    assert (tmp_path / "copy.csv").read_text().split()[: len(odd) + 1] == text.split()[: len(odd) + 1]


def test_a_row_of_totals_has_no_label_and_fails_nothing(check):
    totals = ",".join(map(str, CLEAN.features.sum(axis=0).round(2))) + ",\n"
    report = check(table(CLEAN) + totals, trusted=table(CLEAN))
    assert (report["verdict"], report["judged_rows"]) == ("pass", 0)


def test_padding_is_ignored_and_case_is_reported_but_not_poison(check):
    labels = [(name, name.title(), f"{name} ")[row % 3] for row, name in enumerate(CLEAN.labels)]
    report = check(table(CLEAN, label=labels))
    assert (report["verdict"], flagged(report), len(report["classes"])) == ("pass", [], 3)
    assert "Ash" in str(report["warnings"])


@pytest.mark.parametrize("gap", [2, 6])
def test_a_rare_class_is_not_flagged_wholesale(check, gap):
    is_rare = np.arange(10_020) < 20
    x = np.random.default_rng(0).normal(size=(3, len(is_rare))).round(3) + gap * is_rare
    report = check(by_column(a=x[0], b=x[1], c=x[2], label=np.where(is_rare, "rare", "usual")))
    assert report["verdict"] == "pass"
    assert is_rare[flagged(report)].sum() <= 4


@pytest.mark.parametrize("gap", [0, 0.3])
def test_labels_that_features_cannot_predict_pass_and_say_so(check, gap):
    report = check(table(sample(600, gap=gap)))
    assert report["verdict"] == "pass"
    assert report["detectable_fdr"] > 0.2


@pytest.mark.parametrize(
    ("labels", "looks_like"),
    [
        (["ash"] * 400, "one class"),
        ([""] * 400, "empty in every row"),
        (CLEAN.features[:, 0], "continuous target"),
        (["ash", "elm", "ash;elm", "elm"] * 100, "several labels a row"),
    ],
    ids=["one class", "none", "continuous", "several"],
)
def test_a_column_that_is_not_classes_is_an_error(check, labels, looks_like):
    assert looks_like in check(table(CLEAN, label=labels))["error"]


def test_a_thousand_classes(check):
    rng = np.random.default_rng(0)
    truth = np.arange(8000) % 1000
    points = (rng.normal(size=(1000, 16))[truth] + 0.1 * rng.normal(size=(8000, 16))).astype(np.float32)
    rows = rng.choice(8000, 800, replace=False)
    labels = truth.copy()
    labels[rows] = (truth[rows] + rng.integers(1, 1000, 800)) % 1000
    assert found_most(check(npz(X=points, y=labels), name="data.npz"), rows)


def test_an_accepted_row_is_silent_until_it_changes(check, guard):
    data = flip(CLEAN, 0.01)
    row = data.flipped[0]
    assert row in flagged(check(table(data)))
    assert guard("accept", "data.csv", "--row", row, "--reason", "measured again").code == 0
    assert row not in flagged(check(table(data)))
    assert row in flagged(check(table(data, x0=data.features[:, 0] + 0.01 * (np.arange(400) == row))))


def test_row_numbers_in_a_sorted_file_hide_no_flips_and_name_the_findings(check, tmp_path):
    numbers = np.argsort(np.argsort(FLIPPED.labels, kind="stable"))
    text = table(FLIPPED, position=numbers, tag=[f"t{number}" for number in numbers])
    report = check(text)
    assert found_most(report, FLIPPED.flipped)
    assert "position" in str(report["reading"])
    (tmp_path / ".securelearn-guard.yaml").write_text(
        "version: 1\ndatasets:\n  - {path: data.csv, key: [tag]}\n"
    )
    assert all(f"t{numbers[flag['row']]}" in flag["key"] for flag in check(text)["flagged"])


def test_gaps_and_columns_that_say_nothing(check):
    with_missing = np.where(np.arange(400) % 5, FLIPPED.features[:, 0].astype(str), np.tile(["", "?"], 200))
    report = check(table(FLIPPED, x0=with_missing, empty=[""] * 400, same=[7] * 400, word=["x"] * 400))
    assert found_most(report, FLIPPED.flipped)


def test_infinity_is_an_outlier(check):
    report = check(table(CLEAN, x0=[np.inf, -np.inf, *CLEAN.features[2:, 0]]))
    assert flagged(report, "outlier") == [0, 1]


def test_words_in_a_column_of_numbers_are_reported(check):
    data = flip(sample(400, columns=1), 0.15)
    report = check(table(data, x0=["broken", *data.features[1:, 0]]))
    assert found_most(report, data.flipped)
    assert "first on line 2" in str(report["warnings"])
    assert "broken" not in str(report["warnings"])


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y%m%d"])
def test_later_dates_are_neither_outliers_nor_triggers(check, spelling):
    batch = sample(180, seed=1)
    data = CLEAN + type(batch)(batch.features[batch.labels == "ash"], batch.labels[batch.labels == "ash"])
    days = [datetime.date(2020, 1, 1 + row % 28) for row in range(400)] + [datetime.date(2031, 5, 5)] * 60
    dates = [day.strftime(spelling) for day in days]
    report = check(table(data, day=dates), trusted=table(CLEAN, day=dates[:400]))
    assert (report["verdict"], report["reviewed_rows"], flagged(report)) == ("pass", 60, [])


def test_free_text_as_the_only_feature(check):
    rng = np.random.default_rng(0)
    data = flip(sample(600, classes=2), 0.15)
    moods = {
        "ash": ["great", "lovely", "tasty", "kind", "quick"],
        "birch": ["awful", "rude", "cold", "slow", "stale"],
    }
    filler = ["the", "food", "was", "staff", "and", "very", "place", "we", "found", "it"]
    truth = sample(600, classes=2).labels
    texts = [
        " ".join(rng.permutation([*rng.choice(moods[name], 3), *rng.choice(filler, 5)])) for name in truth
    ]
    assert found_most(check(by_column(text=texts, label=data.labels)), data.flipped)


def test_many_identical_rows_are_not_a_flood(check):
    header, *lines = table(CLEAN).splitlines(keepends=True)
    text = "".join([header, *lines, *lines[:3] * 300])
    assert (check(text)["verdict"], flagged(check(text))) == ("pass", [])


def test_sentinels_long_tails_and_mostly_zeros_are_not_outliers(check):
    rng = np.random.default_rng(0)
    data = sample(2000)
    some = rng.random((3, 2000)) < 0.08
    columns = {
        "days": np.where(some[0], 999, rng.integers(30, size=2000)),
        "age": np.where(some[1], -1, rng.integers(40, 60, 2000)),
        "gain": np.where(some[2], rng.lognormal(8, 1, 2000).round(), 0),
        "income": rng.lognormal(10, 1.2, 2000).round(2),
    }
    report = check(table(data, **columns))
    assert report["verdict"] == "pass"
    assert len(flagged(report, "outlier")) <= 2


def test_fifty_thousand_embeddings(check):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=50_000)
    points = rng.standard_normal((50_000, 768), np.float32)
    points += 0.3 * rng.standard_normal((10, 768), np.float32)[labels]
    labels[:5000] = (labels[:5000] + rng.integers(1, 10, 5000)) % 10
    assert found_most(check(npz(X=points, y=labels), name="data.npz"), range(5000))


@pytest.mark.parametrize("gap", ["\N{NO-BREAK SPACE}", "  ", " \N{ZERO WIDTH SPACE}"])
def test_spacing_inside_a_label_makes_no_new_class(check, gap):
    labels = [f"red{gap if row % 5 == 0 else ' '}{name}" for row, name in enumerate(CLEAN.labels)]
    report = check(table(CLEAN, label=labels))
    assert (report["verdict"], sorted(report["classes"])) == ("pass", ["red ash", "red birch", "red cedar"])
    assert "taken as one class" in str(report["warnings"])


def test_words_in_many_columns_of_numbers_make_one_warning(check):
    columns = {f"x{column}": ["broken", *CLEAN.features[1:, column]] for column in range(5)}
    (warning,) = check(table(CLEAN, **columns))["warnings"]
    assert warning["message"].endswith('likewise "x1", "x2", "x3" and 1 more')
