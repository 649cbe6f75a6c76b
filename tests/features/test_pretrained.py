"""Real pretrained models: their embeddings, their files, and the cache."""

import json
import pickle
import random
import shutil
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from securelearn_guard.cache import cache_folder
from securelearn_guard.errors import PolicyError
from securelearn_guard.features import pretrained
from securelearn_guard.features.pretrained import load_encoder
from securelearn_guard.progress import listening
from tests.features import reference_embeddings as reference
from tests.features.reference_embeddings import pictures
from tests.support.models import MINILM, RESNET, TOPICS, images, texts

EXPECTED = json.loads(reference.FILE.read_text())
WORDS = [text.split()[3] for text, _ in TOPICS]


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 9))) for _ in range(count)]


def forget(*, disk):
    """As in a new process."""
    pretrained._REMEMBERED.clear()
    if disk:
        shutil.rmtree(cache_folder())


def steps_of(work):
    steps = []
    with listening(steps.append):
        work()
    return steps


def assert_like_pytorch(found, name):
    """Each vector is near PyTorch's, and far nearer than those of two different inputs are."""
    expected = np.array(EXPECTED[name]) / 1000
    errors = np.linalg.norm(found - expected, axis=1)
    assert errors.max() < 0.15
    assert errors.max() < 0.4 * np.linalg.norm(expected - np.roll(expected, 1, 0), axis=1).min()


@pytest.fixture
def folder(models, tmp_path):
    """A copy of MiniLM's files, to edit."""
    return Path(shutil.copytree(load_encoder(models(MINILM)).files.folder, tmp_path / "model"))


@pytest.mark.parametrize("name", EXPECTED)
def test_embeddings_are_those_of_the_model_s_own_library(models, name):
    rows = texts(reference.TEXTS) if name in reference.TEXT_MODELS else images(pictures(3))
    assert_like_pytorch(load_encoder(models(name))(rows), name)


def test_an_export_of_another_architecture_is_run_as_it_is(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "unheard-of"}))
    encoder = load_encoder(str(folder))
    together = encoder(texts(sentences(30)))
    forget(disk=True)
    assert (encoder(texts(sentences(30)[:3])) == together[:3]).all()
    assert np.abs((encoder(texts(reference.TEXTS)) * EXPECTED[MINILM]).sum(1)).min() > 980


def test_the_head_of_an_export_is_kept(folder):
    plain = load_encoder(str(folder))(texts(["a dog"]))
    model = onnx.load(file := folder / "onnx/model_quantized.onnx")
    model.graph.node.append(onnx.helper.make_node("Neg", ["last_hidden_state"], ["negated"]))
    model.graph.output[0].name = "negated"
    onnx.save(model, file)
    assert (load_encoder(str(folder))(texts(["a dog"])) * plain).sum() < -0.98


@pytest.mark.parametrize("seed", range(3))
def test_a_text_s_vector_does_not_depend_on_the_others(models, seed):
    encoder, cells = load_encoder(models(MINILM)), sentences(120, seed)
    together = encoder(texts(cells))
    forget(disk=True)
    some = random.Random(seed).sample(range(120), 15)
    assert (encoder(texts([cells[row] for row in some])) == together[some]).all()


def test_missing_empty_and_odd_texts(models):
    encoder = load_encoder(models(MINILM))
    found = encoder(texts(["a", None, "", "\0\u200b😀", "long " * 100_000], ["b"] * 5))
    assert found.shape == (5, 2 * 384)
    assert np.linalg.norm(found[:, :384], axis=1) == pytest.approx([1, 0, 1, 1, 1], abs=0.01)
    assert encoder(texts([])).shape == (0, 384)


def test_a_picture_is_the_same_however_it_is_stored(models):
    encoder, colour = load_encoder(models(RESNET)), pictures(2)
    expected, opaque = encoder(images(colour)), np.full((2, 32, 32, 1), 255, np.uint8)
    for stored in (colour / 255, colour * 1.0, colour.transpose(0, 3, 1, 2), np.block([colour, opaque])):
        assert (encoder(images(stored)) == expected).all()
    assert (encoder(images(colour[..., 0])) == encoder(images(colour[..., [0, 0, 0]]))).all()
    assert encoder(images(colour[:0])).shape == (0, 512)


def test_only_new_texts_are_encoded_and_the_cache_changes_no_bit(models):
    encoder, rows = load_encoder(models(MINILM)), texts(WORDS[:30])
    assert steps_of(lambda: encoder(texts(WORDS[:20])))[0] == "encoding text: 0 of 20"
    forget(disk=False)
    assert steps_of(lambda: encoder(rows))[0] == "encoding text: 0 of 10"
    forget(disk=False)
    assert steps_of(lambda: encoder(rows)) == []
    cached = encoder(rows)
    (file,) = cache_folder().iterdir()
    content = file.read_bytes()
    assert b"giraffe" not in content and "giraffe" in WORDS[:30]
    file.write_bytes(content.replace(cached[3].astype("<f2").tobytes(), cached[4].astype("<f2").tobytes()))
    forget(disk=False)
    assert steps_of(lambda: encoder(rows))[0] == "encoding text: 0 of 1"
    assert (encoder(rows) == cached).all()
    forget(disk=True)
    assert (encoder(rows) == cached).all()


def test_a_folder_and_a_pinned_commit_give_what_the_name_does(models, folder):
    named, rows = load_encoder(models(MINILM)), texts(WORDS[:3])
    assert named.files.pinned_name == f"{MINILM}@{named.files.folder.name}"
    for name in (str(folder), named.files.pinned_name, f"{MINILM}@main"):
        assert (load_encoder(name)(rows) == named(rows)).all()
    with pytest.raises(PolicyError, match="could not be found"):
        load_encoder(f"{MINILM}@{'0' * 40}")


def test_an_edited_model_does_not_get_the_embeddings_of_the_old(folder):
    before = load_encoder(str(folder))(texts(["a dog"]))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert (load_encoder(str(folder))(texts(["a dog"])) * before).sum() < 0.9


def test_it_can_be_sent_to_a_worker(models):
    encoder = load_encoder(models(MINILM))
    expected = encoder(texts(["a dog"]))
    forget(disk=True)
    assert (pickle.loads(pickle.dumps(encoder))(texts(["a dog"])) == expected).all()


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "onnx/model_quantized.onnx"])
@pytest.mark.parametrize("size", [None, 0, 200])
def test_a_missing_or_damaged_file_is_a_clear_error(folder, file, size):
    content = (folder / file).read_bytes()
    (folder / file).unlink()
    if size is not None:
        (folder / file).write_bytes(content[:size])
    with pytest.raises(PolicyError, match=f"^encoder {folder}: it"):
        load_encoder(str(folder))(texts(["a dog"]))


def test_neither_pickled_weights_nor_a_model_s_own_code_are_run(tmp_path):
    ran = tmp_path / "ran"

    class Weights:
        def __reduce__(self):
            return Path.touch, (ran,)

    config = {"model_type": "bert", "hidden_act": "gelu", "auto_map": {"AutoModel": "modeling.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "modeling.py").write_text(f"open({str(ran)!r}, 'w')")
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Weights()))
    with pytest.raises(PolicyError, match="name an ONNX export"):
        load_encoder(str(tmp_path))
    assert not ran.exists()


def test_a_folder_cannot_stand_in_for_a_model_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team/model").mkdir(parents=True)
    with pytest.raises(PolicyError, match=r"write \./team/model"):
        load_encoder("team/model")


def test_models_that_a_commit_brought_are_refused(repo, monkeypatch):
    repo.commit({"hub/models--team--model/refs/main": "0" * 40})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repo.path / "hub"))
    with pytest.raises(PolicyError, match="git tracks files"):
        load_encoder("team/model")


def test_a_missing_package_is_named_with_its_extra(models, monkeypatch):
    name, version = models(MINILM), metadata.version
    monkeypatch.setattr(metadata, "version", lambda it: version("absent" if it == "tokenizers" else it))
    with pytest.raises(PolicyError, match=r"needs absent; run `pip install '\.\[text\]'`"):
        load_encoder(name)


def test_a_python_that_is_too_new_is_told_which_to_use(monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda it: version("absent" if it == "onnxruntime" else it))
    monkeypatch.setattr("securelearn_guard.config.encoders.sys", SimpleNamespace(version_info=(3, 15, 0)))
    with pytest.raises(PolicyError, match=r"3\.15, so use `python3\.14 -m venv`.*version: python3\.14"):
        load_encoder(MINILM)
