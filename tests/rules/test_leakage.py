"""Held-out rows in training, and training rows in a held-out set."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import check, sanitize
from tests.rules.cases import failed_rules, flagged, jittered, join, reviews, shuffled, table, warned_rules
from tests.support import changes
from tests.support.changes import POLICY, policy, staged

TRAIN, TEST, FRESH = table(300), table(90, seed=1), table(120, seed=2)


def csv(*parts):
    return join(*parts).to_csv(index=False)


def said(outcome, kind="reasons"):
    entries = outcome.report["files"]
    return [it["message"] for entry in entries for it in entry[kind] if it["rule"] == "leakage"]


def split(train, test):
    return join(train.assign(split="train"), test.assign(split="test"))


def coarse(rows, seed):
    """A table of 729 possible rows."""
    cells = np.random.default_rng(seed).integers(0, 3, (rows, 6))
    return pd.DataFrame(cells).add_prefix("x").assign(label=np.where(cells[:, :3].sum(1) > 3, "high", "low"))


@pytest.fixture
def project(repo):
    repo.commit({"data/train.csv": csv(TRAIN), "data/test.csv": csv(TEST)})
    return repo


def test_the_test_file_appended_to_the_training_file_fails_everywhere(project):
    outcome = staged(project, {"data/train.csv": csv(TRAIN, FRESH, TEST)})
    assert (outcome.code, said(outcome)) == (1, ["90 rows for training copy held-out rows of data/test.csv"])
    assert {it["row"] for it in outcome.file["flagged"]} == set(range(420, 510))
    assert said(changes.check(project, "data/train.csv")) == said(outcome)
    assert project.guard("hook", "data/train.csv").code == 1
    project.commit()
    assert said(changes.check(project, "--head", "HEAD")) == said(outcome)


def test_sanitize_takes_the_copies_out(project):
    project.write("data/train.csv", csv(TRAIN, TEST, FRESH))
    assert project.guard("sanitize", "data/train.csv", "--in-place").code == 0
    assert (project.path / "data/train.csv").read_text() == csv(TRAIN, FRESH)


def test_training_rows_copied_into_the_test_file_fail(project):
    outcome = staged(project, {"data/test.csv": csv(TEST, TRAIN[:20])})
    assert said(outcome) == ["20 rows that are held out copy training rows of data/train.csv"]


def test_a_new_held_out_file_of_training_rows_fails(project):
    assert said(staged(project, {"data/val.csv": csv(TRAIN[:40], FRESH)}))


def test_new_ids_hide_nothing(repo):
    def numbered(rows, start):
        return csv(rows.assign(id=start + np.arange(len(rows))))

    repo.commit({"train.csv": numbered(TRAIN, 0), "test.csv": numbered(TEST, 5000)})
    assert said(staged(repo, {"train.csv": numbered(join(TRAIN, TEST), 0)}))


@pytest.mark.parametrize(
    ("train", "test", "more"),
    [
        ("train/a.csv", "test/a.csv", ""),
        ("trees_Train.csv", "trees_Valid.csv", ""),
        ("train-00000-of-00002.csv", "test-00000-of-00001.csv", ""),
        ("d/train.csv", "d/test.csv", policy("d")),
        ("trees.csv", "gold/set.csv", policy("trees.csv", "gold/set.csv", more="    holdout: true\n")),
    ],
)
def test_splits_are_paired_by_name_or_by_the_policy(repo, train, test, more):
    repo.commit({train: csv(TRAIN), test: csv(TEST), POLICY: more})
    assert said(staged(repo, {train: csv(TRAIN, TEST[:10])}))


def test_one_fold_may_train_on_the_test_rows_of_another(repo):
    names = [f"fold{fold}/{part}.csv" for fold in (1, 2) for part in ("train", "test")]
    repo.commit(
        {POLICY: policy(*names), **dict(zip(names, map(csv, [TRAIN, TEST, TRAIN, FRESH]), strict=True))}
    )
    outcome = staged(repo, {"fold2/train.csv": csv(TRAIN, TEST)})
    assert (outcome.code, said(outcome, "warnings")) == (0, [])


def test_what_was_there_before_only_warns(repo):
    repo.write("README", "")
    repo.commit()
    outcome = staged(repo, {"train.csv": csv(TRAIN, TEST[:30]), "test.csv": csv(TEST)})
    assert (outcome.code, len(said(outcome, "warnings"))) == (0, 2)
    repo.commit()
    outcome = staged(repo, {"train.csv": csv(TRAIN, TEST[:30], FRESH)})
    warning = "30 rows for training copy held-out rows of test.csv, as before this change"
    assert (outcome.code, said(outcome, "warnings")) == (0, [warning])
    assert said(staged(repo, {"train.csv": csv(TRAIN, TEST)}))


def test_mending_a_cell_of_old_copies_in_both_files_passes(repo):
    repo.commit({"train.csv": csv(TRAIN, TEST[:8]), "test.csv": csv(TEST)})
    mended = TEST.assign(x0=TEST.x0 + 0.5 * (TEST.index < 8))
    assert staged(repo, {"train.csv": csv(TRAIN, mended[:8]), "test.csv": csv(mended)}).code == 0


def test_a_new_split_moves_rows_though_they_have_twins(repo):
    train, test = join(TRAIN, TRAIN[:150]), join(TEST, TEST[:45])
    repo.commit({"train.csv": csv(train), "test.csv": csv(test)})
    rows = shuffled(join(train, test))
    outcome = staged(repo, {"train.csv": csv(rows[:450]), "test.csv": csv(rows[450:])})
    assert (outcome.code, said(outcome)) == (0, [])


def test_a_counterpart_that_cannot_be_read_is_named(project):
    project.commit({"data/val.parquet": b"", "data/train.parquet": b"", "data/val.csv": b"\0\1\2" * 50})
    outcome = staged(project, {"data/train.csv": csv(TRAIN, FRESH)})
    (warning,) = said(outcome, "warnings")
    assert warning.startswith("not compared with data/val.csv")


def test_a_test_file_with_no_labels_may_be_labelled_for_training(repo):
    repo.commit({"train.csv": csv(TRAIN), "test.csv": csv(TEST.drop(columns="label"))})
    outcome = staged(repo, {"train.csv": csv(TRAIN, TEST)})
    assert (outcome.code, said(outcome, "warnings")) == (0, [])


def test_a_split_column_is_enough():
    before = split(TRAIN, TEST)
    after = join(TEST[:20].assign(split="train"), before)
    assert flagged(check(after, reference=before), "leakage") == set(range(20))
    assert len(sanitize(after, reference=before, fort=False).data) == len(before)
    assert check(split(join(TRAIN, TEST[:20]), TEST[20:]), reference=before).passed
    audit = check(after)
    assert (audit.passed, "leakage" in warned_rules(audit)) == (True, True)


def test_one_or_two_copies_only_warn():
    report = check(split(join(TRAIN, TEST[:2]), TEST), reference=split(TRAIN, TEST))
    assert (report.passed, "leakage" in warned_rules(report)) == (True, True)


TEXTS = reviews(500)
DISGUISES = {
    "noise": (TRAIN, TEST, jittered),
    "rounding": (TRAIN, TEST, lambda rows: rows.round(1)),
    "case and marks": (TEXTS[:400], TEXTS[400:], lambda rows: rows.assign(text=rows.text.str.upper() + "!")),
    "one more word": (TEXTS[:400], TEXTS[400:], lambda rows: rows.assign(text="so " + rows.text)),
}


@pytest.mark.parametrize(("train", "test", "disguise"), DISGUISES.values(), ids=DISGUISES)
def test_near_copies_fail(train, test, disguise):
    after = split(join(train, disguise(test[:40])), test)
    report = check(after, reference=split(train, test))
    assert len(flagged(report, "leakage") & set(range(len(train), len(train) + 40))) >= 25
    assert "leakage" in failed_rules(report)
    assert "leakage" in warned_rules(check(after))


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_repeat_by_chance_pass_and_copies_among_them_fail(seed):
    train, test, fresh = coarse(500, seed), coarse(300, 10 + seed), coarse(300, 20 + seed)
    before = split(train, test)
    honest = check(split(join(train, fresh), test), reference=before)
    assert (honest.passed, warned_rules(honest)) == (True, set())
    assert "leakage" in failed_rules(check(split(join(train, test), test), reference=before))
