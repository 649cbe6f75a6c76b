"""The Action with a real pretrained model, and what a pull request can do to that."""

import shutil

import pytest

from securelearn_guard.cache import cache_folder
from securelearn_guard.features.pretrained import load_encoder
from tests.action.hub import DATA
from tests.support.changes import POLICY
from tests.support.data import HONEST
from tests.support.models import FALSE_TOPICS, MINILM, NEW_TOPICS, OLD_TOPICS, csv, policy_with


@pytest.fixture
def restored(hub, models, monkeypatch):
    """The folder that the Action's cache fills. The hub can be reached."""
    models(MINILM)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.folder / "models"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    return hub.folder / "models"


def test_without_an_encoder_no_extra_is_installed(hub, action):
    hub.start()
    assert action(hub.propose({DATA: HONEST})).installed == ["libraries"]


def test_a_model_is_saved_once_and_restored_only_if_it_is_intact(hub, action, restored):
    hub.start({DATA: csv(OLD_TOPICS), POLICY: policy_with(MINILM, DATA)})
    event = hub.propose({DATA: csv(OLD_TOPICS + FALSE_TOPICS)})
    first = action(event)
    assert (first.result, first.installed) == (("fail", 1), ["encoders", "libraries"])
    assert not cache_folder().exists()  # the runner's own, which other jobs can write to

    second = action(event)
    assert (second.result, "new-models" in second.outputs) == (("fail", 1), False)

    weights = max(restored.glob("*/blobs/*"), key=lambda file: file.stat().st_size)
    weights.unlink()
    weights.write_bytes(b"another model")
    third = action(event)
    assert (third.result, third.outputs["new-models"]) == (("fail", 1), first.outputs["new-models"])


def test_a_pull_request_cannot_replace_the_folder_that_judges_it(hub, action, models):
    shutil.copytree(load_encoder(models(MINILM)).files.folder, hub.work.path / "model")
    hub.start({DATA: csv(OLD_TOPICS), POLICY: policy_with("./model", DATA)})
    assert action(hub.propose({DATA: csv(OLD_TOPICS + NEW_TOPICS)})).result == ("pass", 0)
    job = action(hub.propose({"model/1_Pooling/config.json": '{"pooling_mode": "cls"}'}))
    assert job.result == ("error", 2) and "the encoder that judges it" in job.log
