import random

import pytest
import yaml

from securelearn_guard.discover import as_data_sets
from tests.support.changes import FAILED, POLICY, gist, staged
from tests.support.data import POISONED, TRUSTED, flip, sample

HOOKS, WORKFLOW = ".pre-commit-config.yaml", ".github/workflows/securelearn-guard.yml"


def loaded(repo, name):
    return yaml.safe_load((repo.path / name).read_text())


def test_it_finds_the_data_sets_and_their_labels(repo):
    repo.commit(
        {
            "data/part-1.csv": TRUSTED,
            "data/part-2.csv": sample(seed=1),
            "data/test.npz": flip(TRUSTED, 0.1),
            "desks.csv": "desk,floor\n"
            + "".join(f"{n * 37 % 101},{'ab'[n * n % 7 % 2]}\n" for n in range(99)),
            ".gitignore": "scratch",
            "scratch/copy.csv": TRUSTED,
        }
    )
    repo.write("trees.csv", TRUSTED.csv("kind"))
    outcome = repo.guard("init")
    assert loaded(repo, POLICY)["datasets"] == [
        {"path": "data/part-[0-9]*.csv", "label": "label"},
        {"path": "data/test.npz", "label": "y", "holdout": True},
        {"path": "trees.csv", "label": "kind"},
    ]
    baseline = next(line for line in outcome.stdout.splitlines() if "data/test.npz" in line).split()[4]
    assert float(baseline) == pytest.approx(0.1, abs=0.03)
    assert "kind (a guess)" in outcome.stdout and "desks.csv" in outcome.stdout.partition("Left out:")[2]


def test_what_it_writes_stops_a_poisoned_commit(repo):
    repo.commit({"train.csv": TRUSTED.csv("kind")})
    assert repo.guard("init").code == 0
    repo.run("pre-commit", "install", check=True)
    assert (repo.path / ".git/hooks/pre-merge-commit").exists()
    repo.commit()
    assert gist(staged(repo, {"train.csv": POISONED.csv("kind")})) == FAILED
    outcome = repo.run("git", "commit", "--message", "More")
    assert (outcome.code, "FAIL train.csv" in outcome.output) == (1, True)


def test_the_hook_and_the_workflow_name_the_repository_that_is_given(repo):
    repo.git("switch", "--create", "trunk")
    repo.guard("init", "--repository", "git@github.com:team/guard.git", "--rev", "v1")
    assert loaded(repo, HOOKS)["repos"] == [
        {"repo": "git@github.com:team/guard.git", "rev": "v1", "hooks": [{"id": "securelearn-guard"}]}
    ]
    workflow = (repo.path / WORKFLOW).read_text()
    assert "team/guard@v1" in workflow and "trunk" in workflow


def test_it_harms_nothing_that_is_there(repo):
    hooks = "# ours\nrepos:\n- repo: local\n  hooks: []\n"
    kept = {POLICY: "datasets: [{path: a.csv}]  # ours\n", WORKFLOW: "ours"}
    repo.commit({"a.csv": TRUSTED, "b.csv": TRUSTED, HOOKS: hooks, **kept})
    assert "- path: b.csv" in repo.guard("init").stdout
    assert {name: (repo.path / name).read_text() for name in kept} == kept
    assert (repo.path / HOOKS).read_text().startswith(hooks + "- repo: local")
    repo.commit()
    repo.guard("init")
    assert repo.git("status", "--short") == ""


@pytest.mark.parametrize("args", ["missing.csv", "a.csv --label kind", "--rev v1", "../a.csv"])
def test_bad_input_writes_nothing(repo, args):
    repo.commit({"a.csv": TRUSTED})
    assert repo.guard("init", *args.split()).code == 2
    assert repo.git("status", "--short") == ""


def test_it_needs_a_repository(guard):
    outcome = guard("init")
    assert (outcome.code, "git init" in outcome.stderr) == (2, True)


def test_it_names_the_files_whose_format_is_not_read(repo):
    repo.commit(
        {"train.xlsx": "1", "x-1.h5": "1", "x-2.h5": "1", "model.pkl": "1", POLICY: "exclude: '*.pkl'"}
    )
    lines = repo.guard("init").stdout.partition("Left out:\n")[2].splitlines()
    assert [line.split()[0] for line in lines if "cannot be read" in line] == ["train.xlsx", "x-[0-9]*.h5"]


@pytest.mark.parametrize("args", [[], ["data/train-00000-of-00001.csv"]])
def test_a_lone_shard_may_be_resharded(repo, args):
    repo.commit({"data/train-00000-of-00001.csv": TRUSTED})
    repo.guard("init", *args)
    repo.commit()
    header, *rows = POISONED.csv().splitlines(keepends=True)
    shards = {f"data/train-0000{n}-of-00002.csv": header + "".join(rows[n::2]) for n in range(2)}
    assert gist(staged(repo, {"data/train-00000-of-00001.csv": None, **shards})) == FAILED


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("test-00000-of-00001-9f3a61c2d07be845.parquet", "test-[0-9]*.parquet"),
        ("t/part-00000-3c1f-77ab-c000.snappy.parquet", "t/part-[0-9]*.snappy.parquet"),
        ("t/part.0.parquet", "t/part.[0-9]*.parquet"),
        ("part-1/counterpart-1.csv", "part-1/counterpart-1.csv"),
        ("sales-2024.csv", "sales-2024.csv"),
    ],
)
def test_only_a_name_that_says_so_is_a_shard_by_itself(path, expected):
    assert as_data_sets([path]) == [expected]


def test_it_finds_a_category_of_many_classes_beside_text(repo):
    draw = random.Random(0)
    topics = ["".join(draw.choices("abcdefghij", k=7)) for _ in range(60)]
    filler = ["my", "card", "why", "is", "the", "help", "please", "not"]
    rows = [f"{' '.join(draw.choices(filler, k=6))} {it},about_{it}\n" for it in topics for _ in range(20)]
    repo.commit({"train.csv": "text,category\n" + "".join(rows)})
    repo.guard("init")
    assert loaded(repo, POLICY)["datasets"] == [{"path": "train.csv", "label": "category"}]
