import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from securelearn_guard import GuardError, check, sanitize
from tests.support.command import run
from tests.support.data import POISONED, TRUSTED, flip, sample

CLEAN = sample(300)
NOISY = flip(CLEAN, 0.15)
CODES = np.unique(NOISY.labels, return_inverse=True)[1]


def frame(data):
    return pd.read_csv(io.StringIO(data.csv())).rename(index="tree {}".format)


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, securelearn_guard; print({'numpy', 'pandas', 'pyarrow'} & sys.modules.keys())"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


@pytest.mark.parametrize(
    ("ending", "call"),
    [
        (".csv", lambda: check("new.csv", reference="old.csv")),
        (".csv", lambda: check("new.csv", reference=frame(TRUSTED))),
        (".csv", lambda: check(frame(POISONED), reference="old.csv")),
        (".csv", lambda: check(frame(POISONED), reference=frame(TRUSTED))),
        (
            ".npz",
            lambda: check(POISONED.features, POISONED.labels, reference=(TRUSTED.features, TRUSTED.labels)),
        ),
    ],
)
def test_the_findings_are_the_commands(guard, tmp_path, ending, call):
    new, old = POISONED.save(tmp_path / f"new{ending}"), TRUSTED.save(tmp_path / f"old{ending}")
    expected = guard("check", new, "--reference", old, "--format", "json", "--emit", "never").file
    report = call()

    (found,) = json.loads(report.render("json"))["files"]
    assert (report.passed, bool(report)) == (False, False)
    assert (found["estimated_fdr"], found["findings"]) == (expected["estimated_fdr"], expected["findings"])
    assert sorted(report.flagged["row"]) == [flag["row"] for flag in expected["flagged"]]
    assert sorted(tmp_path.iterdir()) == [new, old]


def test_a_path_is_checked_against_head_by_its_repositorys_policy(repo):
    repo.commit({"train.csv": TRUSTED, ".securelearn-guard.yaml": "knn: {k: 9}"})
    details = check(repo.write("train.csv", POISONED)).details
    assert (details.against, details.settings.knn.k) == ("HEAD", 9)


def test_flagged_rows_have_the_users_index():
    flagged = check(frame(NOISY)).flagged
    assert set(flagged.index) == {f"tree {row}" for row in NOISY.flipped}
    assert (flagged["label"] == frame(NOISY).loc[flagged.index, "label"]).all()
    assert flagged["score"].is_monotonic_decreasing


def test_clean_data_passes_with_an_empty_frame():
    report = check(frame(CLEAN))
    assert report
    assert report.flagged.empty
    assert "suggested_label" in report.flagged


def test_options_reach_the_settings():
    report = check(
        frame(NOISY), max_fdr=0.5, k=np.int64(9), ignore="x0", settings={"policy": {"max_class_fdr": 1}}
    )
    assert report.passed
    assert (report.details.settings.knn.k, report.details.settings.ignore) == (9, ("x0",))


def test_a_notebook_shows_markup_as_text():
    marked = frame(NOISY).replace("ash", "<script>").rename(columns={"x0": "<img>"}, index="<b>{}".format)
    page = check(marked)._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<img>", "<b>"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check(NOISY.features), "labels as y"),
        (lambda: check(NOISY.features, NOISY.labels[1:]), "one label a row"),
        (lambda: check(frame(NOISY), label="species"), "species"),
        (lambda: check(frame(NOISY), max_fdr=7), "max_fdr"),
        (lambda: check(frame(NOISY)[:0]), "no rows"),
        (lambda: check(frame(NOISY), frame(NOISY)["label"]), "still holds its labels"),
        (lambda: check([[1, 2], [3]], [0, 1]), "rows differ in length"),
        (lambda: check([[1], [3]], [[0], [0, 1]]), "y is ragged"),
        (lambda: check(3, 3), "give a path"),
        (lambda: check(frame(NOISY), max_fdr=0.1, settings={"policy": 3}), "policy must be a mapping"),
        (lambda: check("missing.csv"), "missing.csv"),
        (lambda: check(frame(NOISY), reference="missing.csv"), "missing.csv"),
        (lambda: check("train.csv", NOISY.labels), "leave out y"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(GuardError, match=message):
        call()


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="max_fdr"):
        check(frame(NOISY), maxfdr=0.1)


def test_a_frame_keeps_its_dtypes_and_index():
    rows = np.arange(300)
    given = frame(NOISY).assign(
        x0=lambda it: it.x0.astype("float32"),
        x1=lambda it: (100 * it.x1).round().astype("Int16").mask(rows % 50 == 0),
        x2=lambda it: pd.cut(it.x2, 20),
        x3=lambda it: (10 * it.x3).round().astype(int).astype("category"),
        label=lambda it: it.label.astype("category"),
        planted=pd.date_range("2020-01-01", periods=300, tz="UTC"),
        mixed=[1, "two", None] * 100,
        shape=[{"tall": True}] * 300,
    )
    before = given.copy()
    repaired = sanitize(given, reference=given.assign(label=CLEAN.labels))

    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_series_equal(repaired.data.dtypes, given.dtypes)
    expected = given.assign(label=pd.Categorical(CLEAN.labels)).iloc[repaired.rows]
    kept = len(expected) - repaired.counts["fort"]
    assert 300 == kept < len(expected)
    pd.testing.assert_frame_equal(repaired.data[:kept], expected[:kept])
    fixed = ["x2", "x3", "label", "planted", "mixed", "shape"]
    pd.testing.assert_frame_equal(repaired.data[fixed], expected[fixed])
    assert not repaired.data[kept:].equals(expected[kept:])


@pytest.mark.parametrize("features", [NOISY.features, pd.DataFrame(NOISY.features)], ids=["array", "frame"])
@pytest.mark.parametrize(
    "spell",
    [
        lambda labels: labels,
        lambda labels: labels.astype(object),
        lambda labels: labels[:, None],
        lambda labels: np.char.add(labels, " "),
        lambda labels: np.char.str_len(labels).astype(np.int8) + (labels == "cedar"),
        lambda labels: np.char.str_len(labels).astype(float) + (labels == "cedar"),
        lambda labels: pd.Series(labels, name="kind", dtype="category"),
    ],
    ids=["strings", "objects", "column", "padded", "int8", "floats", "series"],
)
def test_labels_come_back_as_they_were_spelt(features, spell):
    repaired = sanitize(features, spell(NOISY.labels))
    expected = spell(CLEAN.labels)[repaired.rows]
    assert (type(repaired.data), type(repaired.y)) == (type(features), type(expected))
    assert repaired.y.dtype == expected.dtype
    np.testing.assert_array_equal(repaired.y, expected)


def test_sparse_features_and_one_hot_labels_stay_so():
    repaired = sanitize(sparse.csr_matrix(NOISY.features), np.eye(3)[CODES])
    assert isinstance(repaired.data, sparse.csr_matrix)
    assert (np.unique(CLEAN.labels)[repaired.y.argmax(axis=1)] == CLEAN.labels[repaired.rows]).all()


@pytest.mark.parametrize("kind", [pd.Series, np.array, lambda texts: np.array(texts, object)])
def test_texts_come_back_as_one_column(kind):
    texts = kind(
        [f"tree number {row} has the bark of a young {name}" for row, name in enumerate(CLEAN.labels)]
    )
    repaired = sanitize(texts, NOISY.labels, reference=(texts, CLEAN.labels))
    assert (type(repaired.data), repaired.data.dtype) == (type(texts), texts.dtype)
    assert repaired.data.tolist() == texts[repaired.rows].tolist()
    assert (repaired.y == CLEAN.labels[repaired.rows]).all()


def test_images_keep_their_shape():
    digits = load_digits()
    repaired = sanitize(digits.images[:500].astype(np.uint8), digits.target[:500])
    assert (repaired.data.shape[1:], repaired.data.dtype) == ((8, 8), np.uint8)
    assert repaired.counts["fort"] > 30


def test_a_path_gives_the_bytes_that_the_command_writes(guard, tmp_path):
    NOISY.save(tmp_path / "train.csv")
    guard("sanitize", "train.csv", "--output", "copy.csv")
    repaired = sanitize("train.csv")
    assert repaired.data == (tmp_path / "copy.csv").read_bytes()
    assert repaired.manifest == (tmp_path / "copy.csv.manifest.json").read_bytes()


def test_rows_of_numbers_and_words_may_be_plain_lists():
    rows = [[*row, "word"] for row in NOISY.features.tolist()]
    assert sorted(check(rows, NOISY.labels.tolist()).flagged["row"]) == sorted(NOISY.flipped)
