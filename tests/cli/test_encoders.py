"""`check` and `init` with a real pretrained model."""

import shutil

import pytest
import yaml

from securelearn_guard import encoder_trial
from securelearn_guard.features import pretrained
from tests.support.changes import POLICY
from tests.support.command import run_guard
from tests.support.data import TRUSTED
from tests.support.models import FALSE_TOPICS, MINILM, NEW_TOPICS, OLD_TOPICS, TOPICS, csv, policy_with

HOOKS = ".pre-commit-config.yaml"
INIT = ("init", "--repository", "https://example.invalid/guard", "--rev", "v1")


def test_it_sees_flips_that_words_alone_do_not_show(repo, models):
    repo.commit({"train.csv": csv(OLD_TOPICS)})
    repo.write("train.csv", csv(OLD_TOPICS + NEW_TOPICS))
    assert repo.guard("check", "train.csv", "--encoder", models(MINILM)).code == 0
    repo.write("train.csv", csv(OLD_TOPICS + FALSE_TOPICS))
    assert repo.guard("check", "train.csv", "--emit", "never").code == 0
    assert repo.guard("check", "train.csv", "--emit", "never", "--encoder", MINILM).code == 1


def test_a_folder_in_the_policy_is_found_from_the_root(repo, models):
    shutil.copytree(pretrained.load_encoder(models(MINILM)).files.folder, repo.path / "models/small")
    repo.write(".gitignore", "models")
    repo.commit({"data/train.csv": csv(OLD_TOPICS), POLICY: policy_with("./models/small", "data/train.csv")})
    repo.write("data/train.csv", csv(OLD_TOPICS + FALSE_TOPICS))
    assert run_guard("check", "train.csv", cwd=repo.path / "data").code == 1


@pytest.mark.parametrize("name", ["nobody/nothing", "./nowhere"])
def test_a_missing_encoder_is_an_error(repo, name):
    repo.write("train.csv", csv(TOPICS))
    outcome = repo.guard("check", "train.csv", "--encoder", name)
    assert (outcome.code, f"encoder {name}:" in outcome.output) == (2, True)


def test_init_proposes_one_where_it_helps_and_pins_it(repo, models):
    name = pretrained.load_encoder(models(encoder_trial.ENGLISH)).files.pinned_name
    repo.commit({"topics.csv": csv(TOPICS), "table.csv": TRUSTED})
    assert "is proposed" in repo.guard(*INIT).stdout
    assert yaml.safe_load((repo.path / POLICY).read_text())["datasets"] == [
        {"path": "table.csv", "label": "label"},
        {"path": "topics.csv", "label": "label", "encoder": name},
    ]
    (hook,) = yaml.safe_load((repo.path / HOOKS).read_text())["repos"][0]["hooks"]
    assert (hook["language_version"], hook["additional_dependencies"]) == ("python3.14", [".[text]"])


def test_init_proposes_none_where_it_does_not_help(repo, models):
    models(encoder_trial.ENGLISH)
    repo.commit({"noise.csv": csv((text, "ab"[row % 2]) for row, (text, _) in enumerate(TOPICS))})
    assert "is not needed" in repo.guard(*INIT).stdout
    assert "encoder" not in (repo.path / POLICY).read_text()
    assert "language_version" not in (repo.path / HOOKS).read_text()


def test_init_says_how_to_install_one(repo, monkeypatch):
    monkeypatch.setitem(pretrained.PACKAGES, "text", ("absent",))
    repo.commit({"topics.csv": csv(TOPICS)})
    assert "pip install '.[text]'" in " ".join(repo.guard(*INIT).stdout.split())


def test_init_goes_on_without_the_hub(repo):
    repo.commit({"topics.csv": csv(TOPICS)})
    outcome = repo.guard(*INIT)
    assert (outcome.code, "not tried" in outcome.stdout) == (0, True)
    assert "encoder" not in (repo.path / POLICY).read_text()


def test_init_says_what_a_hook_that_is_there_lacks(repo, models):
    repo.commit({"table.csv": TRUSTED})
    repo.guard(*INIT)
    repo.commit({"train.csv": csv(TOPICS), POLICY: policy_with(models(MINILM), "train.csv")})
    assert "`language_version: python3.14`" in " ".join(repo.guard(*INIT).stdout.split())
