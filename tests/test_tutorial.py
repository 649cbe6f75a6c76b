"""The tutorial's commands work as they are typed, and print what it shows, figures aside."""

import re

from tests.support import PROJECT
from tests.support.command import run
from tests.support.repo import Repo

STEPS = (PROJECT / "docs/tutorial.md").read_text(encoding="utf-8").partition("## 2.")[2]


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", STEPS)


def without_figures(text):
    return re.sub(r"\d[\d.]*( rows?)?", "N", text)


def test_the_tutorial_ends_in_a_repaired_commit(tmp_path):
    script = "exec 2>&1; trap 'echo \"stopped: $BASH_COMMAND\"' ERR\n" + "".join(blocks("sh"))
    output = run("bash", "-c", script, cwd=tmp_path).stdout

    assert re.findall("stopped: (.*)", output) == ['git commit -am "Add a batch"']
    printed = iter(without_figures(output).splitlines())
    for line in without_figures("".join(blocks("text"))).splitlines():
        assert line in printed, line  # and in this order

    repo = Repo(tmp_path / "tutorial/repo")
    assert repo.git("log", "--format=%s").splitlines() == ["Add a batch, verified", "Add the training set"]
    assert repo.git("status", "--short") == ""
    truth = set((tmp_path / "tutorial/truth.csv").read_text().splitlines())
    rows = [line.split(",") for line in repo.git("show", "HEAD:train.csv").splitlines()]
    assert len(rows) == 570
    assert sum(f"{row[0]},{row[-1]}" not in truth for row in rows) < 0.02 * 269
