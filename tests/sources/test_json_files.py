"""Which JSON files are data sets, and which are left alone."""

import json
import sys

import pytest

from tests.support.changes import ACCEPTED, FAILED, PASSED, POLICY, check, gist, policy, staged
from tests.support.data import HONEST, POISONED, TRUSTED, flip


def records(data, label="label"):
    pairs = zip(data.features.tolist(), data.labels.tolist(), strict=True)
    return [{f"x{place}": value for place, value in enumerate(row)} | {label: name} for row, name in pairs]


def jsonl(data, label="label"):
    return "".join(json.dumps(record) + "\n" for record in records(data, label))


OTHER_JSON = {
    "package.json": json.dumps({"name": "app", "label": "App", "files": [{"a": 1}]}, indent=2),
    "package-lock.json": json.dumps({"packages": {f"p{n}": {"version": "1"} for n in range(50)}}),
    "tsconfig.json": '{\n  // comment\n  "target": "es5",\n}',
    "tasks.json": json.dumps({"tasks": [{"label": "build", "type": "shell"}] * 30}),
    "menu.json": json.dumps([{"label": f"Page {n}", "url": f"/{n}"} for n in range(50)]),
    "layout.json": json.dumps([{"x": n, "y": n % 2} for n in range(50)]),
    "log.jsonl": "".join(json.dumps({"step": n, "loss": 1 / (n + 1)}) + "\n" for n in range(50)),
    "report.json": json.dumps({"version": 1, "files": [{"path": "a.csv", "label": "label"}] * 30}),
    "empty.json": "",
    "damaged.json.gz": b"\x1f\x8b\x08 no archive",
    f"old/{ACCEPTED}": jsonl(TRUSTED),
}


@pytest.mark.parametrize("files", [{}, {POLICY: policy("train.csv"), "train.csv": TRUSTED}])
@pytest.mark.parametrize("by_hand", [False, True])
def test_the_hook_leaves_other_json_alone_in_silence_and_loads_no_numpy(repo, files, by_hand):
    repo.commit(files)
    for name, content in OTHER_JSON.items():
        repo.write(name, content)
    repo.git("add", "--all")
    command = [sys.executable, "-X", "importtime", "-m", "securelearn_guard", "hook"]
    outcome = repo.run(*command, *(OTHER_JSON if by_hand else ()))
    said = [line for line in outcome.stderr.splitlines() if not line.startswith("import time:")]
    assert (outcome.code, outcome.stdout.strip(), said) == (0, "", [])
    assert "numpy" not in outcome.stderr


def test_init_proposes_json_records_and_names_no_other_json(repo):
    repo.commit(OTHER_JSON | {"train.jsonl": jsonl(TRUSTED, "kind")})
    outcome = repo.guard("init")
    assert "- path: train.jsonl\n    label: kind\npolicy:" in (repo.path / POLICY).read_text()
    assert [name for name in OTHER_JSON if name in outcome.stdout] == []


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("train.jsonl", jsonl),
        ("train.json", jsonl),
        ("train.json", lambda data: json.dumps(records(data), indent=2)),
        ("train.json", lambda data: json.dumps({"version": {"of": 1}, "data": records(data)}, indent=2)),
    ],
)
def test_records_with_a_label_are_checked_with_no_policy(repo, name, save):
    repo.commit({name: save(TRUSTED)})
    assert gist(staged(repo, {name: save(HONEST)})) == PASSED
    assert gist(staged(repo, {name: save(POISONED)})) == FAILED
    assert staged(repo, {name: "{}"}).code == 2


def test_a_folder_takes_its_json_shards_but_not_the_json_that_describes_them(repo):
    about = {"data/dataset_info.json": '{"rows": 300}', "data/classes.json": '["ash", "birch"]'}
    repo.commit({POLICY: policy("data"), "data/a.json": json.dumps(records(TRUSTED)), **about})
    assert staged(repo, {"data/dataset_info.json": '{"rows": 303}'}).report["files"] == []
    assert staged(repo, {"data/b.json": json.dumps(records(POISONED)[-3:])}).file["reviewed_rows"] == 3
    assert staged(repo, {"data/b.json": '[{"x0": 1, "lab'}).code == 2


def test_a_folder_of_csv_leaves_out_records_with_no_label(repo):
    repo.commit({POLICY: policy("data"), "data/a.csv": TRUSTED, "data/log.jsonl": OTHER_JSON["log.jsonl"]})
    assert check(repo).file["rows"] == 300


def test_json_cannot_be_moved_out_of_the_policy_unseen(repo):
    content = jsonl(TRUSTED, "kind")
    repo.commit({POLICY: policy("a.jsonl", more="    label: kind\n"), "a.jsonl": content})
    assert "was moved to b.jsonl" in staged(repo, {"a.jsonl": None, "b.jsonl": content}).file["error"]


def test_a_repair_is_undone_byte_for_byte(repo):
    content = json.dumps(records(flip(TRUSTED)), indent=1)
    repo.write("a.json", content)
    assert repo.guard("sanitize", "a.json", "--output", "b.json").code == 0
    assert check(repo, "b.json").code == 0
    repo.guard("sanitize", "b.json", "--undo", "b.json.manifest.json", "--output", "c.json")
    assert (repo.path / "c.json").read_text() == content


def test_no_report_replaces_json_data_but_one_may_replace_a_report(repo):
    repo.commit({"a.csv": TRUSTED, "b.json": jsonl(TRUSTED, "kind")})
    codes = [check(repo, "a.csv", "--output", name).code for name in ("r.json", "r.json", "b.json")]
    assert codes == [0, 0, 2]
