"""The commands, on numbers and on tags."""

import csv
import io

import pandas as pd
import pytest
import yaml

from securelearn_guard import check, sanitize
from tests.support.changes import POLICY, gist, policy, staged
from tests.support.models import MINILM
from tests.support.targets import BAD, FALSE, HONEST, NEW, OLD, PRICES, TAGGED, as_csv

TASKS = pytest.mark.parametrize("task", ["regression", "multilabel"])


def changed(repo, task):
    repo.commit(
        {POLICY: policy("data.csv", more=f"    task: {task}\n"), "data.csv": as_csv(HONEST[task][:OLD])}
    )
    repo.write("data.csv", as_csv(FALSE[task]))


def test_init_proposes_the_task_and_the_hook_then_follows_it(repo):
    files = {
        "tags.csv": TAGGED[:OLD],
        "prices.csv": PRICES[:OLD].rename(columns={"label": "sale_price"}),
        "rings.csv": PRICES[:OLD].assign(label=(PRICES.label / 3).round().astype(int) - 10),
        "digits.csv": PRICES[:OLD].assign(label=(PRICES.x0 > 0).astype(int)),
    }
    repo.commit({name: as_csv(table) for name, table in files.items()})
    assert repo.guard("init").code == 0
    entries = yaml.safe_load((repo.path / POLICY).read_text())["datasets"]
    assert {it["path"]: (it["label"], it.get("task")) for it in entries} == {
        "tags.csv": ("label", "multilabel"),
        "prices.csv": ("sale_price", "regression"),
        "rings.csv": ("label", "regression"),
        "digits.csv": ("label", None),
    }
    repo.commit()
    for rows, code in (TAGGED, 0), (FALSE["multilabel"], 1):
        repo.write("tags.csv", as_csv(rows))
        repo.git("add", "tags.csv")
        assert repo.guard("hook").code == code


def test_json_whose_targets_never_repeat_is_still_checked(repo):
    def lines(table):
        return table.to_json(orient="records", lines=True)

    repo.commit({POLICY: policy("*.jsonl", more="    task: regression\n"), "a.jsonl": lines(PRICES[:OLD])})
    outcome = staged(repo, {"a.jsonl": lines(FALSE["regression"])})
    assert (gist(outcome), outcome.file["task"]) == (("fail", "review", NEW), "regression")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("regression", ["expected target", "90% of honest targets", "x0"]),
        ("multilabel", ["model's chance", '"not dog"']),
    ],
)
def test_explain_says_what_was_expected(repo, task, words):
    changed(repo, task)
    text = repo.guard("explain", "data.csv", "--line", BAD[0] + 2).stdout
    assert [it for it in ["flagged by label-flip", *words] if it not in text] == []


@pytest.mark.parametrize(("task", "slip"), [("regression", "high"), ("multilabel", "cat|dgo")])
def test_a_sheet_of_suspects_is_applied_and_a_slip_refused(repo, task, slip):
    changed(repo, task)
    lines = list(
        csv.DictReader(
            io.StringIO(repo.guard("suspects", "data.csv", "--format", "csv").stdout.lstrip("\ufeff"))
        )
    )

    def apply(answer):
        sheet = [{**line, "verified_label": answer(int(line["row"]))} for line in lines[: len(BAD)]]
        (repo.path.parent / "sheet.csv").write_text(as_csv(pd.DataFrame(sheet)))
        return repo.guard("apply", "data.csv", repo.path.parent / "sheet.csv")

    refused = apply(lambda row: slip)
    assert (refused.code, slip in refused.stderr) == (2, True)
    assert apply(lambda row: HONEST[task].label[row] or "[]").code == 0
    assert (repo.path / "data.csv").read_text() == as_csv(HONEST[task])
    assert staged(repo).file["accepted_rows"] == len(BAD)


@TASKS
def test_a_sanitized_copy_passes_and_its_fort_rows_keep_their_targets(task):
    rows, options = FALSE[task], {"reference": HONEST[task][:OLD], "task": task}
    copy = sanitize(rows, **options)
    assert copy.counts["fort"] > 20
    assert copy.counts["dropped"] + copy.counts["relabelled"] >= 0.8 * len(BAD)
    assert task == "multilabel" or not copy.counts["relabelled"]
    assert (copy.data.label.to_numpy() != HONEST[task].label.to_numpy()[copy.rows]).sum() <= 2
    assert check(copy.data, **options).passed


@TASKS
def test_evaluate_says_that_it_is_for_classes(repo, task):
    changed(repo, task)
    assert "attacks are on classes" in repo.guard("evaluate", "data.csv").stderr


@TASKS
def test_shards_on_dask_give_the_result_of_one_file(repo, task):
    trusted, batch = as_csv(HONEST[task][:OLD]), as_csv(FALSE[task][OLD:])
    repo.commit({POLICY: policy("part-*.csv", more=f"    task: {task}\n"), "part-0.csv": trusted})
    found = staged(repo, {"part-1.csv": batch}, "--scheduler", "local").file
    expected = check(FALSE[task], reference=HONEST[task][:OLD], task=task).estimated_fdr
    assert (found["verdict"], found["estimated_fdr"]) == ("fail", pytest.approx(expected, abs=0.01))


@TASKS
def test_targets_may_be_in_another_file(guard, tmp_path, task):
    rows = HONEST[task].rename_axis("id").reset_index()
    (tmp_path / "x.csv").write_text(as_csv(rows.drop(columns="label")))
    (tmp_path / "y.csv").write_text(as_csv(rows[["id", "label"]][::-1]))
    found = guard("check", "x.csv", "--labels", "y.csv", "--task", task, "--format", "json").file
    assert (found["verdict"], found["judged_rows"]) == ("pass", len(rows))
    assert found["detectable_fdr"] < 0.3


def test_a_pretrained_encoder_judges_tags_in_words_that_are_new(models):
    old = {"pet": ["dog", "cat", "puppy", "rabbit"], "food": ["bread", "soup", "rice", "cheese"]}
    new = {"pet": ["kitten", "hamster"], "food": ["pasta", "salad"]}
    frames = "I saw the {}", "where is my {}", "she likes that {}", "{} again today", "what a nice {}"

    def rows(words):
        cells = [(word, tag) for tag in words for word in words[tag]]
        cells += [(f"{a} and {b}", "food|pet") for a, b in zip(*words.values(), strict=True)]
        return pd.DataFrame(
            [(it.format(word), tag) for it in frames for word, tag in cells], columns=["text", "label"]
        )

    trusted, batch = rows(old), rows(new)
    batch.loc[0, "label"] = "food"
    both = pd.concat([trusted, batch], ignore_index=True)
    report = check(both, reference=trusted, task="multilabel", encoder=models(MINILM))
    assert report.suspects.row.iloc[0] == len(trusted)
