from unittest.mock import Mock

from securelearn_guard.formats.io import read_table
from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample


def history(repo, *args):
    return repo.guard("history", *args, "--format", "json")


def verdicts(outcome):
    return [(commit["subject"], commit["alone"]["verdict"]) for commit in outcome.report["commits"]]


def test_it_names_the_commit_through_a_rename_by_todays_policy(repo):
    repo.commit({"old.csv": TRUSTED.csv("kind")}, "Start")
    poison = repo.commit({"old.csv": POISONED.csv("kind")}, "Poison")
    repo.commit({"README": "words"}, "Unrelated")
    repo.git("mv", "old.csv", "new.csv")
    repo.commit({POLICY: policy("new.csv", more="label: kind")}, "Rename")
    outcome = history(repo, "new.csv")
    assert (outcome.code, verdicts(outcome)) == (
        1,
        [("Start", "pass"), ("Poison", "fail"), ("Rename", "pass")],
    )
    steps = [line for line in repo.guard("history", "new.csv").stdout.splitlines() if "guard check" in line]
    assert poison[:10] in steps[0]
    assert [repo.guard(*step.partition("guard ")[2].split()).code for step in steps] == [1, 1]
    assert history(repo, "new.csv", "--since", poison).code == 0


def drip(repo):
    """Commit ten small batches with one false label each, and return all the rows."""
    data = TRUSTED
    repo.commit({"train.csv": data})
    for seed in range(1, 11):
        data += flip(sample(6, seed=seed), 1 / 6, seed=seed)
        repo.commit({"train.csv": data})
    return data


def test_the_sum_shows_poison_that_came_a_row_at_a_time(repo):
    drip(repo)
    outcome = history(repo, "train.csv")
    assert {verdict for _, verdict in verdicts(outcome)} == {"pass"}
    assert (outcome.code, outcome.report["sum"]["verdict"], outcome.report["sum"]["reviewed_rows"]) == (
        1,
        "fail",
        60,
    )


def test_a_merge_is_one_step_and_a_broken_commit_does_not_hide_the_rest(repo):
    repo.commit({"train.csv": TRUSTED}, "Start")
    repo.git("switch", "--create", "topic")
    repo.commit({"train.csv": POISONED})
    repo.commit({"train.csv": HONEST})
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "--message", "Merge", "topic")
    repo.commit({"train.csv": HONEST.csv() + "1,2\n"}, "::error::Break")
    assert verdicts(history(repo, "train.csv")) == [
        ("Start", "pass"),
        ("Merge", "pass"),
        ("::error::Break", "error"),
    ]


def test_it_follows_a_label_that_was_renamed(repo):
    repo.commit({"train.csv": TRUSTED.csv("kind"), POLICY: "label: kind"}, "Start")
    repo.commit({"train.csv": POISONED.csv("sort"), POLICY: "label: sort"}, "Poison")
    outcome = history(repo, "train.csv")
    assert verdicts(outcome) == [("Start", "pass"), ("Poison", "fail")]
    assert (outcome.report["sum"]["verdict"], outcome.report["sum"]["mode"]) == ("fail", "review")


def test_a_file_with_no_history_is_an_error(repo):
    repo.commit()
    repo.write("train.csv", TRUSTED)
    outcome = history(repo, "train.csv")
    assert (outcome.code, "no commit has touched train.csv" in outcome.stderr) == (2, True)


def test_a_sum_that_failed_counts_though_later_rows_thin_it(repo):
    repo.commit({"train.csv": drip(repo) + sample(900, seed=11)})
    report = history(repo, "train.csv").report
    assert {it["alone"]["verdict"] for it in report["commits"]} == {report["sum"]["verdict"]} == {"pass"}
    onset = next(it for it in report["commits"][1:] if it["so_far"]["verdict"] == "fail")
    outcome = repo.guard("history", "train.csv")
    assert (outcome.code, report["verdict"], outcome.stdout[:4]) == (1, "fail", "FAIL")
    assert f"{onset['id'][:10]}  {onset['so_far']['reasons'][0]['message']}" in outcome.stdout
    assert repo.guard(*outcome.stdout.rpartition("securelearn-guard ")[2].split()).code == 1


def test_each_version_is_parsed_once_and_judged_as_a_check_would(repo, monkeypatch):
    data, commits = TRUSTED, [repo.commit({"train.csv": TRUSTED})]
    for seed in range(1, 5):
        data += flip(sample(60, seed=seed), 0.3 * (seed == 3), seed=seed)
        commits.append(repo.commit({"train.csv": data}))
    spy = Mock(wraps=read_table)
    monkeypatch.setattr("securelearn_guard.diff.shard_files.read_table", spy)
    steps = history(repo, "train.csv").report["commits"]
    assert spy.call_count == len(commits)
    for step in steps[2:]:
        for name, base in (("alone", f"{step['id']}^"), ("so_far", commits[0])):
            options = "--head", step["id"], "--base", base, "--emit", "never", "--format", "json"
            checked = repo.guard("check", "train.csv", *options).file
            for field in ("verdict", "estimated_fdr", "flagged", "warnings", "change"):
                assert step[name][field] == checked[field]
