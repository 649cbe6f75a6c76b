import re
import subprocess
import sys

import pytest

from securelearn_guard.cli.main import COMMANDS, group
from tests.support import PROJECT
from tests.support.changes import POLICY, policy
from tests.support.command import run
from tests.support.data import TRUSTED, flip

PROGRAM = (sys.executable, "-m", "securelearn_guard")


def heavy_imports(*args, cwd=None):
    outcome = run(sys.executable, "-X", "importtime", *PROGRAM[1:], *args, cwd=cwd, check=True)
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert "click" in imported
    return imported & {"numpy", "pyarrow", "pandas", "scipy", "sklearn", "jinja2"}


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_help_imports_nothing_heavy(command):
    assert heavy_imports(*command, "--help") == set()


@pytest.mark.parametrize("changed", ["README", "prices.csv"])
def test_a_commit_that_changes_no_data_set_imports_nothing_heavy(repo, changed):
    repo.commit({"train.csv": TRUSTED, POLICY: policy("train.csv")})
    repo.write(changed, "item,price\ntea,3\n")
    repo.git("add", "--all")
    assert heavy_imports("hook", cwd=repo.path) == set()


def test_such_a_commit_calls_git_four_times(repo, tmp_path):
    repo.commit({"train.csv": TRUSTED, POLICY: policy("train.csv")})
    repo.write("README", "words")
    repo.git("add", "--all")
    assert repo.guard("hook", env={"GIT_TRACE": str(tmp_path / "trace")}).code == 0
    assert (tmp_path / "trace").read_text().count("built-in: git") == 4


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_and_is_in_the_manual(guard, name):
    assert f"securelearn-guard {name}" in guard(name, "--help").stdout.partition("Examples:")[2]
    page = (PROJECT / "docs/commands.md").read_text()
    flags = [flag for param in group.get_command(None, name).params for flag in param.opts if flag[0] == "-"]
    assert f"## {name}" in page
    assert [flag for flag in flags if not re.search(f"{flag}(?![a-z-])", page)] == []


@pytest.mark.parametrize(("words", "expected"), [("ch", "check"), ("check --format ju", "junit")])
def test_the_shell_completes(words, expected):
    env = {
        "_SECURELEARN_GUARD_COMPLETE": "bash_complete",
        "COMP_WORDS": f"securelearn-guard {words}",
        "COMP_CWORD": len(words.split()),
    }
    assert run("securelearn-guard", env=env).stdout.split() == [f"plain,{expected}"]


@pytest.mark.parametrize(("raised", "code"), [(KeyboardInterrupt, 130), (ValueError, 3), (EOFError, 3)])
def test_a_crash_or_an_interrupt_has_its_own_code(guard, monkeypatch, raised, code):
    def fail(*_):
        raise raised("\n::error::from a file")

    monkeypatch.setattr("securelearn_guard.cli.check.plan", fail)
    outcome = guard("check", "--exit-zero")
    assert outcome.code == code
    assert not re.search(r"(?m)^\s*::", outcome.output)


def test_a_reader_that_leaves_early_does_not_change_the_code(tmp_path):
    command = [*PROGRAM, "check", TRUSTED.save(tmp_path / "train.csv")]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_without_git_a_tracked_file_is_an_error_unless_there_is_no_base(repo):
    repo.commit({"train.csv": flip(TRUSTED)})
    env = {"PATH": str(repo.path)}
    assert "cannot run git" in repo.guard("check", "train.csv", env=env).stderr
    assert repo.guard("check", "train.csv", "--no-base", "--emit", "never", env=env).code == 1
