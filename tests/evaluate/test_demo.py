import re

from tests.support.repo import Repo


def test_the_demo_passes_fails_and_repairs_without_touching_the_users_repository(repo):
    repo.commit({"notes.txt": "mine"})
    env = {"GIT_DIR": str(repo.path / ".git"), "GIT_WORK_TREE": str(repo.path)}
    outcome = repo.guard("demo", env=env)
    assert outcome.code == 0, outcome.output
    assert re.findall(r"\b(PASS|FAIL) biopsies", outcome.stdout) == ["PASS", "FAIL", "PASS"]
    before, poisoned, repaired = map(float, re.findall(r"([\d.]+)%$", outcome.stdout, re.MULTILINE)[-3:])
    assert poisoned < min(before, repaired) - 2
    assert ".securelearn-guard/" not in outcome.stdout
    assert len(repo.git("log", "--oneline").splitlines()) == 1
    assert not repo.git("status", "--porcelain")


def test_keep_leaves_a_repository_and_never_reuses_a_folder(guard, tmp_path):
    outcome = guard("demo", "--keep", "play")
    assert outcome.code == 0
    (report,) = re.findall(r"Open (\S+\.html)", outcome.stdout)
    assert "labels look false" in (tmp_path / report).read_text(encoding="utf-8")
    assert ".securelearn-guard/" not in outcome.stdout
    assert len(Repo(tmp_path / "play").git("log", "--oneline").splitlines()) == 3
    again = guard("demo", "--keep", "play")
    assert (again.code, again.stderr) == (2, "error: play is not empty; name a new folder\n")
