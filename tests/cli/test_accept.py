import json
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.changes import ACCEPTED, POLICY, check, policy, staged
from tests.support.command import run
from tests.support.data import POISONED, TRUSTED, Data, flip, sample


@pytest.fixture(autouse=True)
def _poisoned(repo):
    repo.commit({"train.csv": TRUSTED})
    repo.write("train.csv", POISONED)


def accept(repo, *args, file="train.csv"):
    return repo.guard("accept", file, "--reason", "checked by hand", *args)


def flagged(repo, file="train.csv"):
    return {flag["row"] for flag in check(repo, file).file["flagged"]}


def stored(repo):
    entries = map(json.loads, (repo.path / ACCEPTED).read_text().splitlines()[1:])
    return [entry for entry in entries if "kind" not in entry]


def test_accepted_rows_stop_counting_wherever_they_move_until_they_change(repo):
    first, second, *others = POISONED.flipped
    assert accept(repo, "--line", first + 2, "--row", second).code == 0
    assert flagged(repo) == set(others)
    assert {(row["path"], row["label"], row["reason"]) for row in stored(repo)} == {
        ("train.csv", POISONED.labels[row], "checked by hand") for row in (first, second)
    }
    features = POISONED.features.copy()
    features[first, 0] += 0.01
    repo.write("train.csv", Data(features[::-1], POISONED.labels[::-1]))
    assert flagged(repo) == {359 - row for row in (first, *others)}


def test_the_commit_goes_in_once_the_file_is_staged_too(repo):
    assert f"git add {ACCEPTED}" in accept(repo, "--all").stdout
    repo.git("add", "train.csv")
    outcome = check(repo, "--staged")
    assert (outcome.code, f"git add {ACCEPTED}" in outcome.stdout) == (1, True)
    assert staged(repo).code == 0


def test_an_id_finds_its_row_after_a_line_is_deleted_and_refuses_one_that_was_edited(repo):
    first, second, *others = check(repo, "train.csv").file["flagged"]
    features = POISONED.features.copy()
    features[second["row"], 0] += 0.01
    repo.write("train.csv", Data(features[1:], POISONED.labels[1:]))
    refused = accept(repo, "--id", first["id"], "--id", second["id"])
    assert (refused.code, second["id"] in refused.stderr) == (2, True)
    assert accept(repo, "--id", first["id"]).code == 0
    assert flagged(repo) == {flag["row"] - 1 for flag in (second, *others)}


def test_a_command_from_the_report_on_a_commit_acts_on_that_reports_rows(repo):
    repo.commit()
    report = repo.guard("check", "--head", "HEAD", "--emit", "never").stdout
    assert "Accepted 1 row" in repo.guard(*shlex.split(re.search("guard (accept .*)", report)[1])).stdout
    result = check(repo, "train.csv", "--base", "HEAD~").file
    assert (result["accepted_rows"], len(result["flagged"])) == (1, len(POISONED.flipped) - 1)


def test_accepting_some_rows_leaves_every_other_flag(repo):
    repo.write("noisy.csv", flip(sample(600, gap=1.0), 0.15))
    before = sorted(check(repo, "noisy.csv").file["flagged"], key=lambda flag: -flag["score"])
    accept(repo, *(word for flag in before[:25] for word in ("--id", flag["id"])), file="noisy.csv")
    assert flagged(repo, "noisy.csv") == {flag["row"] for flag in before[25:]}


KEYED = "".join(f"{f'k{row}' if row else 'code'},{line}\n" for row, line in enumerate(POISONED.csv().split()))


@pytest.mark.parametrize(("setting", "key"), [("", None), ("show_keys: true\n", "k7")])
def test_the_key_of_data_that_git_ignores_stays_out_of_git(repo, setting, key):
    more = f"key: code\n{setting}"
    repo.commit({POLICY: policy("keyed.csv", more=more), ".gitignore": "/keyed.csv", "keyed.csv": KEYED})
    accept(repo, "--line", 8, file="keyed.csv")
    assert [row.get("key") for row in stored(repo)] == [key]
    assert check(repo, "keyed.csv").file["accepted_rows"] == 1


def test_an_entry_says_who_when_and_the_key(repo):
    repo.commit({POLICY: policy("keyed.csv", more="key: code\n"), "keyed.csv": KEYED})
    accept(repo, "--line", 8, file="keyed.csv")
    accept(repo, "--line", 9, "--by", "the lab", file="keyed.csv")
    assert {(row["key"], row["by"]) for row in stored(repo)} == {("k7", "Test"), ("k8", "the lab")}
    assert abs(datetime.fromisoformat(stored(repo)[0]["at"]) - datetime.now(UTC)) < timedelta(hours=1)


def test_accepting_again_changes_nothing(repo):
    accept(repo, "--row", 301)
    before = stored(repo)
    assert "accepted already" in accept(repo, "--row", 301).stdout
    assert stored(repo) == before


def test_rows_are_accepted_for_one_data_set_and_follow_its_rename(repo):
    for name in "a.csv", "b.csv":
        repo.write(name, flip(TRUSTED))
    accept(repo, "--all", file="a.csv")
    (repo.path / "train.csv").write_text(TRUSTED.csv())
    assert (check(repo, "a.csv").code, check(repo, "b.csv").code) == (0, 1)
    (repo.path / "a.csv").rename(repo.path / "c.csv")
    assert check(repo, "c.csv").code == 0


def test_a_line_counts_within_the_shard_that_is_named(repo):
    batch = flip(sample(60, seed=1), 0.4)
    repo.commit({"train.csv": TRUSTED, POLICY: policy("train*.csv")})
    repo.write("train_2.csv", batch)
    accept(repo, "--line", batch.flipped[0] + 2, file="train_2.csv")
    assert flagged(repo) == set(batch.flipped[1:])


def test_two_branches_that_accept_rows_merge_by_themselves(repo):
    repo.commit({".gitattributes": "*.png binary"})
    for branch, row in ("one", 301), ("two", 302):
        repo.git("switch", "--create", branch, "main")
        accept(repo, "--row", row)
        repo.commit()
    repo.git("merge", "--no-edit", "one")
    assert check(repo, "train.csv").file["accepted_rows"] == 2
    assert (repo.path / ".gitattributes").read_text().startswith("*.png binary\n")


# Waits, between reading the file and replacing it, for the other run to have read it too.
SLOW = """
import pathlib, sys, time
from securelearn_guard.cli import accept, main
write, arrived = accept.format_accepted, pathlib.Path(sys.argv.pop(1))
def slowly(entries):
    (arrived / sys.argv[-1]).touch()
    for _ in range(40):
        time.sleep(0.05 * (len(list(arrived.iterdir())) < 2))
    return write(entries)
accept.format_accepted = slowly
sys.exit(main.main())
"""


def test_two_runs_at_once_both_keep_their_rows(repo, tmp_path):
    (arrived := tmp_path / "arrived").mkdir()
    words = [sys.executable, "-c", SLOW, arrived, "accept", "train.csv", "--reason", "seen", "--row"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda row: run(*words, row, cwd=repo.path, check=True), [301, 302]))
    assert check(repo, "train.csv").file["accepted_rows"] == 2
    assert "lock" not in repo.git("status", "--porcelain", "--untracked-files=all")


@pytest.mark.parametrize("args", ["", "--all --line 5", "--line 1", "--row 360", "--all --reason="])
def test_a_bad_choice_records_nothing(repo, args):
    assert accept(repo, *args.split()).code == 2
    assert not (repo.path / ACCEPTED).exists()
