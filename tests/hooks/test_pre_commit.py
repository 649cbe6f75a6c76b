"""The hook as pre-commit installs it from this repository, and runs it."""

import re

import pytest

from tests.support.changes import POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED, flip
from tests.support.models import FALSE_TOPICS, MINILM, OLD_TOPICS, csv, policy_with
from tests.support.repo import Repo

CONFIG = "repos:\n  - repo: {}\n    rev: {}\n    hooks:\n      - id: securelearn-guard\n"


@pytest.fixture(autouse=True)
def _installed(repo, wheels, monkeypatch):
    for name, value in wheels.env.items():
        monkeypatch.setenv(name, value)
    repo.write(
        ".pre-commit-config.yaml", CONFIG.format(wheels.source.path, wheels.source.git("rev-parse", "HEAD"))
    )
    repo.run(
        "pre-commit", "install", "-t", "pre-commit", "-t", "pre-merge-commit", "-t", "pre-push", check=True
    )


def commit(repo, files=None):
    for name, content in (files or {}).items():
        repo.write(name, content)
    repo.git("add", "--all")
    return repo.run("git", "commit", "--message", "Change")


def refused(outcome, name="train.csv"):
    return outcome.code != 0 and f"FAIL {name}" in outcome.output


def test_honest_goes_in_and_poison_only_once_it_is_repaired(repo):
    assert commit(repo, {"train.csv": TRUSTED}).code == 0
    outcome = commit(repo, {"train.csv": POISONED})
    assert refused(outcome)
    assert "files were modified by this hook" not in outcome.output
    repair = re.search(r"\S+ sanitize train.csv --in-place", outcome.output)[0]
    repo.run("sh", "-c", repair, check=True)
    outcome = commit(repo)
    assert (outcome.code, "PASS train.csv" in outcome.output) == (0, True)


def test_the_hook_that_init_writes_has_what_the_encoder_needs(repo, wheels, models):
    repo.commit({"train.csv": csv(OLD_TOPICS), POLICY: policy_with(models(MINILM), "train.csv")})
    outcome = commit(repo, {"train.csv": csv(OLD_TOPICS + FALSE_TOPICS)})
    assert outcome.code and "additional_dependencies" in outcome.output
    (repo.path / ".pre-commit-config.yaml").unlink()
    repo.guard("init", "--repository", wheels.source.path, "--rev", wheels.source.git("rev-parse", "HEAD"))
    assert refused(commit(repo))


def test_what_is_staged_counts_even_in_a_file_named_like_an_option(repo):
    repo.commit({"-b.csv": TRUSTED})
    repo.write("-b.csv", POISONED)
    repo.git("add", "--all")
    repo.write("-b.csv", HONEST)
    assert refused(repo.run("git", "commit", "--message", "More"), "-b.csv")


def test_a_deletion_is_seen_though_no_file_is_passed(repo):
    repo.commit({"train.csv": TRUSTED})
    (repo.path / "train.csv").unlink()
    assert "deletes the data set" in commit(repo).output


def test_a_file_that_merged_cleanly_beside_a_conflict(repo):
    repo.commit({"train.csv": TRUSTED})
    repo.git("switch", "--create", "topic")
    repo.commit({"train.csv": POISONED, "README": "theirs"})
    repo.git("switch", "main")
    repo.commit({"README": "ours"})
    assert "CONFLICT" in repo.run("git", "merge", "topic").output
    assert refused(commit(repo, {"README": "both"}))


@pytest.mark.parametrize(
    ("name", "named"), [("train.csv", {}), ("train.data", {POLICY: policy("train.data")})]
)
def test_all_files_audits_what_is_committed(repo, name, named):
    repo.commit({name: flip(TRUSTED), "prices.csv": "item,price\ntea,3\n", **named})
    outcome = repo.run("pre-commit", "run", "--all-files")
    assert refused(outcome, name) and "ERROR" not in outcome.output
    assert repo.run("pre-commit", "run").code == 0


def test_a_push_is_judged_by_its_commits_not_by_the_disk(repo, tmp_path):
    repo.git("remote", "add", "origin", Repo.create(tmp_path / "server.git", "--bare").path)
    repo.commit({"train.csv": flip(TRUSTED)})
    repo.write("train.csv", TRUSTED)
    assert refused(repo.run("git", "push", "origin", "main"))
    repo.commit()
    repo.git("push", "origin", "main")
    repo.git("switch", "--create", "topic")
    repo.commit({"train.csv": POISONED})
    repo.git("switch", "main")
    assert refused(repo.run("git", "push", "origin", "topic"))


def test_a_range_starts_where_the_branch_left(repo):
    repo.commit({"train.csv": POISONED})
    repo.git("branch", "topic")
    repo.commit({"train.csv": TRUSTED})
    assert repo.run("pre-commit", "run", "--from-ref", "main", "--to-ref", "topic").code == 0
