"""Features in one file, and their labels in another."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import securelearn_guard
from tests.support.changes import FAILED, PASSED, POLICY, check, gist, staged
from tests.support.command import run_guard
from tests.support.data import HONEST, POISONED, TRUSTED, flip
from tests.support.images import arrays, npy, write_all

FLIPPED = flip(TRUSTED)
ARRAYS = "datasets:\n  - {path: data/X.npy, labels: data/y.npy}\n"
JSON = ("--format", "json")


def frames(data):
    """The features, and the labels in another order."""
    ids = [f"r{row}" for row in range(len(data))]
    features = pd.DataFrame(data.features).add_prefix("x").assign(id=ids)
    return features, pd.DataFrame({"id": ids, "label": data.labels}).sample(frac=1, random_state=0)


def tables(features, labels):
    return {"x.csv": features.to_csv(index=False), "y.csv": labels.to_csv(index=False)}


def flagged(outcome):
    return tuple(it["row"] for it in outcome.file["flagged"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.npy", npy(FLIPPED.labels)),
        ("y.npy", npy(np.unique(FLIPPED.labels, return_inverse=True)[1][:, None])),
        ("y.npy", npy(pd.get_dummies(FLIPPED.labels).to_numpy(float))),
        ("y.txt", "\r\n".join(FLIPPED.labels)),
        ("y.txt", "\n".join(map(str, np.unique(FLIPPED.labels, return_inverse=True)[1]))),
        ("y.csv", pd.DataFrame({"tree": FLIPPED.labels}).to_csv(index=False)),
        ("y.csv", pd.DataFrame({"tree": FLIPPED.labels}).to_csv()),
        ("y.csv", pd.Series(FLIPPED.labels).to_csv(index=False)),
        ("y.csv", "My labels\n\nLabel\n" + "".join(f'"{it}, a tree"\n' for it in FLIPPED.labels)),
        ("y.txt", "\n".join(f"tall {it}" for it in FLIPPED.labels)),
        ("y.jsonl", pd.DataFrame({"label": FLIPPED.labels}).to_json(orient="records", lines=True)),
        ("y.parquet", pd.DataFrame({"label": FLIPPED.labels}).to_parquet()),
    ],
    ids=lambda it: it if len(it) < 12 else "",
)
def test_labels_in_any_format_join_by_position(guard, tmp_path, name, content):
    write_all(tmp_path, {"X.npy": npy(FLIPPED.features), name: content})
    outcome = guard("check", "X.npy", "--labels", name, *JSON)
    assert (outcome.code, flagged(outcome)) == (1, FLIPPED.flipped)
    assert outcome.file["reading"]["labels"] == f"{name}, joined by position"
    outputs = outcome.file["outputs"]
    again = guard("check", outputs["sanitized"], "--labels", outputs["labels"], *JSON)
    assert (again.code, flagged(again)) == (0, ())


@pytest.mark.parametrize("ending", ["csv", "bare.csv", "jsonl", "parquet", "npz"])
def test_features_in_any_format(guard, tmp_path, ending):
    frame, path = pd.DataFrame(FLIPPED.features).add_prefix("x"), tmp_path / f"x.{ending}"
    {
        "csv": lambda: frame.to_csv(path, index=False),
        "bare.csv": lambda: frame.to_csv(path, index=False, header=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
        "npz": lambda: np.savez(path, embeddings=FLIPPED.features),
    }[ending]()
    np.save(tmp_path / "y.npy", FLIPPED.labels)
    outcome = guard("check", path.name, "--labels", "y.npy", *JSON)
    assert (outcome.code, flagged(outcome), "labels" in outcome.file["outputs"]) == (1, FLIPPED.flipped, True)


@pytest.mark.parametrize("policy", ["key: id\n", ""], ids=["named", "found"])
def test_labels_in_another_order_join_by_key(guard, tmp_path, policy):
    write_all(tmp_path, {**tables(*frames(FLIPPED)), POLICY: policy})
    outcome = guard("check", "x.csv", "--labels", "y.csv", *JSON)
    assert (flagged(outcome), outcome.file["reading"]["labels"]) == (FLIPPED.flipped, "y.csv, joined by id")


@pytest.mark.parametrize("name", ["ID", "sample_id"])
def test_an_id_under_another_name_still_joins(guard, tmp_path, name):
    features, labels = frames(FLIPPED)
    write_all(tmp_path, tables(features, labels.rename(columns={"id": name})))
    outcome = guard("check", "x.csv", "--labels", "y.csv", *JSON)
    assert (flagged(outcome), outcome.file["reading"]["labels"]) == (FLIPPED.flipped, "y.csv, joined by id")


def test_a_key_in_an_archive_joins(guard, tmp_path):
    features, labels = frames(FLIPPED)
    np.savez(tmp_path / "x.npz", X=FLIPPED.features, id=features.id.to_numpy(str))
    write_all(tmp_path, {"y.csv": labels.to_csv(index=False), POLICY: "key: id\n"})
    assert flagged(guard("check", "x.npz", "--labels", "y.csv", *JSON)) == FLIPPED.flipped


def test_a_copy_of_the_label_among_the_features_cannot_vouch_for_it(guard, tmp_path):
    features, labels = frames(FLIPPED)
    write_all(tmp_path, tables(features.assign(label=FLIPPED.labels), labels))
    outcome = guard("check", "x.csv", "--labels", "y.csv", *JSON)
    assert (flagged(outcome), "label" in outcome.file["reading"]["left out"]) == (FLIPPED.flipped, True)


def test_the_split_and_the_source_may_be_beside_the_labels(guard, tmp_path):
    features, labels = frames(FLIPPED)
    labels = labels.assign(split=np.where(labels.index < 150, "train", "test"), by=labels.index % 2)
    write_all(tmp_path, tables(features, labels))
    outcome = guard("check", "x.csv", "--labels", "y.csv", "--source", "by", *JSON)
    manifest = json.loads((tmp_path / outcome.file["outputs"]["manifest"]).read_text())
    held = [it["row"] for it in manifest["flagged"] if it["action"] == "held_out"]
    assert (held, len(outcome.file["sources"])) == ([row for row in FLIPPED.flipped if row >= 150], 2)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda x, y: (x, y[y.id != "r7"]), 'x.csv has 1 row with a "id" that y.csv lacks (first on line 9)'),
        (lambda x, y: (x[2:], y), 'y.csv has 2 rows with a "id" that x.csv lacks'),
        (lambda x, y: (x, pd.concat([y, y[:1]])), 'y.csv has 2 rows with the same "id" as another'),
        (lambda x, y: (pd.concat([x, x[:1]]), y), 'x.csv has 2 rows with the same "id" as another'),
        (lambda x, y: (x.replace("r0", ""), y), 'x.csv has 1 row with no "id" (first on line 2)'),
        (lambda x, y: (x, y.rename(columns={"id": "name"})), 'y.csv lacks the key "id"'),
        (lambda x, y: (x.drop(columns="id"), y), 'x.csv lacks the key "id"'),
        (lambda x, y: (x, y[["label"]][1:]), "x.csv has 300 rows, but y.csv has 299 labels"),
    ],
)
def test_a_misjoin_is_an_error(guard, tmp_path, edit, said):
    write_all(tmp_path, {**tables(*edit(*frames(TRUSTED))), POLICY: "key: id\n"})
    outcome = guard("check", "x.csv", "--labels", "y.csv")
    assert (outcome.code, said in outcome.output) == (2, True), outcome.output


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        ({}, (), "name the file that holds its labels with --labels"),
        ({}, ("--labels", "z.npy"), "z.npy, the file of labels: no such file"),
        ({"y.npy": npy(np.array([{}] * 300))}, ("--labels", "y.npy"), "never unpickled"),
        ({"y.npy": "ash\nbirch\n"}, ("--labels", "y.npy"), "y.npy: this is text or other bytes, not an NPY"),
        ({"y.npy": npy(TRUSTED.labels)[:-9]}, ("--labels", "y.npy"), "cut off or damaged"),
        ({"y.npy": npy(np.array(3))}, ("--labels", "y.npy"), "y.npy: the array has no rows"),
        ({"y.npy": npy(TRUSTED.labels)}, ("--labels", "y.npy", "--reference", "X.npy"), "--reference-labels"),
    ],
)
def test_bad_input_says_what_is_wrong(guard, tmp_path, files, options, said):
    write_all(tmp_path, {"X.npy": npy(TRUSTED.features), **files})
    outcome = guard("check", "X.npy", *options)
    assert (outcome.code, said in outcome.output) == (2, True), outcome.output


def test_a_change_to_the_labels_alone_is_reviewed(repo, record):
    write_all(repo.path, {**arrays(TRUSTED), POLICY: ARRAYS})
    record()
    repo.commit()
    assert gist(check(repo)) == ("pass", "audit", 300)
    write_all(repo.path, arrays(FLIPPED))
    assert gist(check(repo)) == gist(check(repo, "data/y.npy")) == ("fail", "review", 60)
    assert check(repo, "--staged").report["files"] == []
    record()
    outcome = repo.guard("hook", *JSON)
    assert (gist(outcome), flagged(outcome), outcome.stderr) == (("fail", "review", 60), FLIPPED.flipped, "")


def test_added_rows_are_reviewed_and_a_lost_file_is_an_error(repo):
    repo.commit({**arrays(TRUSTED), POLICY: ARRAYS})
    assert (gist(staged(repo, arrays(HONEST))), gist(staged(repo, arrays(POISONED)))) == (PASSED, FAILED)
    repo.git("reset", "--hard")
    repo.git("rm", "data/y.npy")
    assert "data/y.npy, the file of labels: no such file in the index" in staged(repo).file["error"]


def test_the_option_is_a_path_from_the_working_directory(repo):
    repo.commit(arrays(TRUSTED))
    write_all(repo.path, arrays(POISONED))
    assert gist(run_guard("check", "X.npy", "--labels", "y.npy", *JSON, cwd=repo.path / "data")) == FAILED


def test_the_labels_are_no_shard_of_the_folder_that_they_are_in(repo):
    files = {f"data/{name}": text for name, text in tables(*frames(TRUSTED)).items()}
    repo.commit({**files, POLICY: "datasets:\n  - {path: data, labels: data/y.csv, key: id}\n"})
    assert gist(staged(repo, {"data/y.csv": frames(FLIPPED)[1].to_csv(index=False)})) == (
        "fail",
        "review",
        60,
    )


def test_labels_that_move_to_another_file_are_reviewed_against_the_old_ones(repo):
    repo.commit({"x.csv": TRUSTED, POLICY: "datasets: [{path: x.csv}]\n"})
    features = pd.read_csv(repo.path / "x.csv").drop(columns="label").to_csv(index=False)
    moved = {
        "x.csv": features,
        "y.npy": npy(TRUSTED.labels),
        POLICY: "datasets: [{path: x.csv, labels: y.npy}]",
    }
    assert gist(staged(repo, moved)) == ("pass", "review", 0)
    repo.commit()
    repo.git("rm", "y.npy")
    renamed = {"z.npy": npy(FLIPPED.labels), POLICY: "datasets: [{path: x.csv, labels: z.npy}]"}
    assert gist(staged(repo, renamed)) == ("fail", "review", 60)


def test_a_change_cannot_hide_a_data_set_by_calling_it_labels(repo):
    for policy in "datasets: [{path: train.csv}]", "version: 1":
        base = repo.commit({"train.csv": TRUSTED, POLICY: policy})
        repo.commit({"train.csv": POISONED, POLICY: "datasets: [{path: X.npy, labels: train.csv}]"})
        files = check(repo, "--head", "HEAD", "--policy-from", base).report["files"]
        assert ("train.csv", "fail") in [(it["path"], it["verdict"]) for it in files]


def test_a_pinned_base_and_the_history_see_changes_to_the_labels(repo):
    repo.commit({**arrays(TRUSTED), POLICY: f"base: v1\n{ARRAYS}"})
    repo.git("tag", "v1")
    repo.commit(arrays(FLIPPED))
    assert gist(check(repo)) == ("fail", "review", 60)
    assert repo.guard("history", "data/X.npy").code == 1


def test_a_reference_has_its_own_labels(guard, tmp_path):
    write_all(tmp_path, {**arrays(TRUSTED, "old"), **arrays(POISONED, "new")})
    command = ("check", "new/X.npy", "--labels", "new/y.npy", "--reference", "old/X.npy", *JSON)
    assert gist(guard(*command)) == FAILED
    (tmp_path / "old/y.npy").rename(tmp_path / "before.npy")
    assert gist(guard(*command, "--reference-labels", "before.npy")) == FAILED


@pytest.mark.parametrize("is_keyed", [False, True])
def test_both_files_are_mended_in_place_and_put_back(guard, tmp_path, is_keyed):
    data = flip(POISONED, 0.1, seed=5)
    data = replace(data, features=data.features * np.where(np.arange(len(data)) < 4, 50, 1)[:, None])
    files = tables(*frames(data)) if is_keyed else arrays(data, ".")
    write_all(tmp_path, files)
    before, (x, y) = {name: (tmp_path / name).read_bytes() for name in files}, files
    outcome = guard("sanitize", x, "--labels", y, "--in-place")
    after = guard("check", x, "--labels", y, *JSON)
    assert (after.code, after.file["rows"] <= len(data) - 4) == (0, True)
    manifest = outcome.stdout.split("--undo ")[1].split()[0]
    assert guard("sanitize", x, "--undo", manifest, "--in-place").code == 0
    assert {name: (tmp_path / name).read_bytes() for name in files} == before


def test_a_copy_has_its_labels_beside_it(guard, tmp_path):
    write_all(tmp_path, arrays(FLIPPED, "."))
    assert guard("sanitize", "X.npy", "--labels", "y.npy", "--output", "clean.npy", "--no-fort").code == 0
    assert np.array_equal(np.load("clean.labels.npy"), TRUSTED.labels)
    assert np.array_equal(np.load("clean.npy"), TRUSTED.features)
    repaired = securelearn_guard.sanitize("X.npy", labels="y.npy", fort=False)
    assert np.array_equal(np.load(io.BytesIO(repaired.y)), TRUSTED.labels)
