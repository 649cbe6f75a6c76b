"""A data set in several files, in one process and on Dask."""

import contextlib
import json
import os
import shutil
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from securelearn_guard.config.policy_file import PathPattern
from securelearn_guard.config.settings import Settings
from securelearn_guard.evaluate.run import EvalDataset
from securelearn_guard.formats.paths import held_out_shards, partitions
from securelearn_guard.pipeline import review
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.plan import job_for
from tests.diff.tables import arrays, flipped, joined, loans, warnings

POLICY = {".securelearn-guard.yaml": "version: 1\ndatasets: [{path: 'data/*.csv'}]"}
FLIPS = list(range(5, 600, 50))


def split(table, parts=3):
    rows = np.array_split(np.arange(len(table)), parts)
    return {f"data/{part}.csv": table.iloc[each].to_csv(index=False) for part, each in enumerate(rows)}


def check(repo, files, *options):
    for name, text in files.items():
        repo.write(name, text)
    return repo.guard("check", "--format", "json", "--emit", "never", *options).file


@pytest.fixture
def sharded(repo, old):
    repo.commit({**POLICY, **split(old)})
    return repo


def test_shards_are_judged_as_one_file_would_be(repo, old):
    table = flipped(old.sort_values("label"), list(range(0, 600, 7)))
    repo.commit({**POLICY, "whole.csv": table.to_csv(index=False), **split(table)})
    parts, whole = check(repo, {}), check(repo, {}, "whole.csv")
    assert (parts["verdict"], parts["estimated_fdr"]) == ("fail", whole["estimated_fdr"])
    places = [(flag["path"], flag["row"], flag["line"]) for flag in parts["flagged"]]
    rows = [flag["row"] for flag in whole["flagged"]]
    assert places == [(f"data/{row // 200}.csv", row % 200, row % 200 + 2) for row in rows]


def test_only_a_new_shard_is_under_review(sharded):
    entry = check(sharded, {"data/00.csv": flipped(loans(90, seed=1), list(range(30))).to_csv(index=False)})
    assert (entry["verdict"], entry["rows"], entry["reviewed_rows"]) == ("fail", 690, 90)
    assert {flag["path"] for flag in entry["flagged"]} == {"data/00.csv"}


def test_moving_rows_between_shards_hides_no_flip(sharded, old):
    entry = check(sharded, split(old.sample(frac=1, random_state=0), 4))
    assert (entry["reviewed_rows"], warnings(entry)) == (0, "")
    entry = check(sharded, split(flipped(old, FLIPS).sample(frac=1, random_state=0).round(2), 4))
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", len(FLIPS))


def test_a_shard_cannot_take_columns_away_from_the_others(sharded):
    narrow = loans(30, seed=1).drop(columns=["income", "debt"])
    entry = check(sharded, {"data/00.csv": narrow.to_csv(index=False)})
    assert entry["verdict"] == "error"
    assert 'only one has "debt"' in entry["error"]


def test_a_scheduler_that_is_no_address_is_bad_usage(sharded):
    assert "cannot use the Dask scheduler" in check(sharded, {}, "--scheduler", "nonsense://")["error"]


def test_local_workers_check_and_sanitize_as_one_process_does(sharded, old):
    for name, text in split(flipped(old, FLIPS)).items():
        sharded.write(name, text)

    def outcome(*options):
        done = sharded.run("securelearn-guard", "check", "--format", "json", "--emit-dir", "out", *options)
        copies = {path.name: path.read_bytes() for path in (sharded.path / "out").rglob("*.csv")}
        shutil.rmtree(sharded.path / "out")
        return done, copies

    done, copies = outcome()
    assert (done.code, len(copies)) == (1, 3)
    assert outcome("--scheduler", "local") == (done, copies)


def load_or_die(path, marker, parent):
    if os.getpid() != parent and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return path.read_bytes()


def test_a_cluster_finds_the_same_though_a_worker_is_killed(tmp_path, old):
    def sources(folder, table):
        (tmp_path / folder / "data").mkdir(parents=True)
        for name, text in split(table, 4).items():
            (tmp_path / folder / name).write_text(text)
            yield Source(name, (tmp_path / folder / name).read_bytes)

    new = list(sources("new", joined(flipped(old, FLIPS), loans(200, seed=1))))
    job = Job("data", tuple(new), Settings(), tuple(sources("old", old)))
    expected = review(job).result
    assert expected.verdict == "fail"

    marker = tmp_path / "killed"
    new[3] = Source(new[3].path, partial(load_or_die, tmp_path / "new" / new[3].path, marker, os.getpid()))
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        assert review(replace(job, shards=tuple(new)), cluster.scheduler_address).result == expected
    assert marker.exists()


def test_a_broken_trusted_shard_does_not_block_its_repair(sharded, old):
    sharded.commit({"data/2.csv": "income,label\n1,paid,extra\n2,late\n"})
    entry = check(sharded, split(old))
    assert (entry["verdict"], entry["mode"]) == ("pass", "audit")
    assert "cannot be read" in warnings(entry)


def test_a_broken_new_shard_is_bad_input(sharded):
    entry = check(sharded, {"data/2.csv": "income,label\n1,paid,extra\n2,late\n"})
    assert (entry["verdict"], "data/2.csv" in entry["error"]) == ("error", True)


FOLDER = {".securelearn-guard.yaml": "version: 1\ndatasets: [{path: data}]"}
SAVE = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: path.write_text(table.to_csv(index=False, sep="\t") if len(table) else ""),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "npz": lambda table, path: np.savez(path, **arrays(table)),
}


def save(repo, shards):
    shutil.rmtree(repo.path / "data", ignore_errors=True)
    for name, table in shards.items():
        path = repo.path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        SAVE[path.name.partition(".")[2]](table, path)


@pytest.mark.parametrize("ending", SAVE)
def test_shards_with_no_rows_are_skipped(repo, old, ending):
    def shards(*tables):
        return {f"{part}.{ending}": table for part, table in enumerate(tables)}

    save(repo, shards(old[:0], old[:300], old[:0], old[300:]))
    repo.commit(FOLDER)
    save(repo, shards(old[:0], old[:0], flipped(old, FLIPS), old[:0]))
    entry = check(repo, {})
    assert (entry["verdict"], entry["rows"], entry["reviewed_rows"]) == ("fail", 600, len(FLIPS))
    assert "skipped 3 shards with no rows" in warnings(entry)
    assert "has no rows" in repo.guard("sanitize", f"data/0.{ending}", "--output", f"copy.{ending}").stderr
    save(repo, shards(old[:0], old[:0]))
    assert "nor has any other shard" in check(repo, {})["error"]


def partitioned(table, *columns):
    return {
        "".join(f"{name}={value}/" for name, value in zip(columns, values, strict=True))
        + "0.parquet": rows.drop(columns=list(columns))
        for values, rows in table.groupby(list(columns))
    }


def test_partitioning_a_data_set_changes_no_row(repo, old):
    save(repo, {"all.parquet": old})
    repo.commit(FOLDER)
    save(repo, partitioned(old, "label", "rooms"))
    entry = check(repo, {})
    assert (entry["verdict"], entry["rows"], entry["reviewed_rows"]) == ("pass", 600, 0)


def test_rows_moved_to_another_label_s_folder_are_found_dropped_and_brought_back(repo, old):
    save(repo, partitioned(old, "label"))
    repo.commit(FOLDER)
    save(repo, partitioned(flipped(old, FLIPS), "label"))
    entry = check(repo, {})
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", len(FLIPS))

    poisoned = pd.read_parquet(repo.path / "data")
    assert repo.guard("sanitize", "data", "--in-place").code == 0
    mended = pd.read_parquet(repo.path / "data").astype({"label": str}).sort_values("id")
    pd.testing.assert_frame_equal(mended.reset_index(drop=True), old.drop(FLIPS).reset_index(drop=True))
    outputs = repo.path / ".securelearn-guard"
    manifests = [json.loads(path.read_text()) for path in outputs.glob("data/*/*.manifest.json")]
    assert [row["action"] for each in manifests for row in each["flagged"]] == ["dropped"] * len(FLIPS)
    (undo,) = outputs.glob("*.manifest.json")
    assert repo.guard("sanitize", "data", "--undo", undo, "--in-place").code == 0
    pd.testing.assert_frame_equal(pd.read_parquet(repo.path / "data"), poisoned)


def test_an_edit_within_a_partition_is_undone_in_place(repo, old):
    save(repo, partitioned(old, "label"))
    repo.commit(FOLDER)
    trusted, spoilt = pd.read_parquet(repo.path / "data"), old.copy()
    spoilt.loc[FLIPS, "income"] *= 1000
    save(repo, partitioned(spoilt, "label"))
    assert repo.guard("sanitize", "data", "--in-place").code == 0
    pd.testing.assert_frame_equal(pd.read_parquet(repo.path / "data"), trusted)


def test_evaluate_samples_partitions_and_skips_empty_shards(repo, old):
    save(repo, {"label=a/0.parquet": old[:0].drop(columns="label"), **partitioned(old, "label")})
    with contextlib.chdir(repo.path):
        subject = EvalDataset.sample(job_for(Request(files=("data",), no_base=True)), 600)
    moved = (subject.labels + 1) % 3
    assert subject.load(subject.copy(np.ones(600, bool), moved))[1].tolist() == moved.tolist()


def test_init_takes_a_partitioned_folder_for_one_data_set(repo, old):
    save(repo, partitioned(old, "label", "rooms"))
    assert repo.guard("init").code == 0
    entry = check(repo, {})
    assert (entry["path"], entry["label"], entry["rows"]) == ("data/label=*/rooms=*/*.parquet", "label", 600)


def test_only_folders_within_the_data_set_give_columns():
    path = "runs/lr=0.1/data/town=S%C3%A3o%2FPaulo/day=__HIVE_DEFAULT_PARTITION__/a=b.parquet"
    assert partitions(path, PathPattern("runs/lr=0.1/data")) == (("town", "São/Paulo"), ("day", None))
    assert partitions(path, PathPattern(path)) == ()


@pytest.mark.parametrize(
    ("held", "others"),
    [
        (["d/test-00000-of-00001.parquet"], []),
        (
            ["d/validation-a.csv", "d/Test.csv", "d/val_2.npz"],
            ["d/train.csv", "d/testimony.csv", "d/latest.csv"],
        ),
        (["d/test/0.parquet"], ["d/train/0.parquet"]),
        ([], ["test/a.csv", "test/b.csv"]),
        ([], ["test-results.csv"]),
    ],
)
def test_shards_named_as_a_test_split_are_held_out(held, others):
    assert held_out_shards([*held, *others]) == set(held)


def test_sanitize_leaves_test_and_validation_shards_alone(repo, old):
    table = flipped(old, list(range(0, 600, 9)))
    shards = {"train-0.csv": table[:400], "validation-0.csv": table[400:500]}
    save(repo, shards | {"test-0.csv": table[500:].assign(label=-1)})
    repo.commit(FOLDER)
    before = {path.name: path.read_bytes() for path in (repo.path / "data").iterdir()}
    entry = check(repo, {})
    assert (entry["verdict"], set(entry["classes"])) == ("fail", set(old["label"]))
    assert {flag["path"] for flag in entry["flagged"]} == {f"data/{name}" for name in shards}
    assert repo.guard("sanitize", "data", "--in-place").code == 0
    changed = [
        name for name, content in before.items() if (repo.path / "data" / name).read_bytes() != content
    ]
    assert changed == ["train-0.csv"]
