"""A folder of images with a folder a class."""

import csv
import io
import json
import sys

import numpy as np
import pytest
from PIL import Image

import securelearn_guard
from securelearn_guard.diff.view import View, stack
from securelearn_guard.features.pretrained import load_encoder
from securelearn_guard.formats import images, limits
from securelearn_guard.formats.io import read_table
from securelearn_guard.sources import images as image_sources
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.plan import job_for
from tests.support.changes import POLICY, check, gist, policy, staged
from tests.support.images import misfiled, picture, pictures, saved, write_all
from tests.support.models import RESNET
from tests.support.models import images as as_features

JSON = ("--format", "json")
CLEAN, MORE, WRONG = pictures(), pictures(count=8, start=30), misfiled()
MANY, MANY_WRONG = pictures(count=80), misfiled(count=60)  # enough for an audit to be sure
PASSED, FAILED = ("pass", "review", len(MORE)), ("fail", "review", len(WRONG))


def on_disk(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def listed(path):
    return {row["path"]: row["label"] for row in csv.DictReader(io.StringIO(path.read_text()))}


def test_an_audit_names_the_misfiled_images(guard, tmp_path):
    write_all(tmp_path, MANY)
    assert gist(guard("check", "data", *JSON)) == ("pass", "audit", 240)
    write_all(tmp_path, MANY_WRONG)
    outcome = guard("check", "data", *JSON)
    named = {it["key"] for it in outcome.file["flagged"]}
    assert outcome.code == 1 and named <= set(MANY_WRONG) and len(named) > 50


def test_a_review_through_the_hook(repo, record):
    write_all(repo.path, {**CLEAN, POLICY: policy("data")})
    record()
    repo.commit()
    assert gist(check(repo, "--base", "HEAD")) == ("pass", "review", 0)
    write_all(repo.path, MORE)
    assert gist(check(repo)) == PASSED
    record()
    assert gist(repo.guard("hook", *JSON)) == PASSED
    repo.commit()
    write_all(repo.path, WRONG)
    record()
    assert gist(repo.guard("hook", *JSON)) == FAILED


def test_a_review_reads_a_sample_of_the_unchanged_images(repo, tmp_path, monkeypatch, decoded):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repo.commit({**pictures(count=1000), POLICY: policy("data")})
    hashed, load_all = [], image_sources.load_all
    monkeypatch.setattr(
        image_sources, "load_all", lambda *it, **kw: hashed.extend(it[0]) or load_all(*it, **kw)
    )
    assert gist(staged(repo, pictures(count=2, start=1000))) == ("pass", "review", 6)
    assert len(decoded) < 2500 < len(hashed)
    hashed.clear()
    assert gist(staged(repo, pictures(count=3, start=1000))) == ("pass", "review", 9)
    assert len(hashed) == 3


def test_a_move_is_a_new_label_and_a_new_name_is_nothing(repo):
    repo.commit({**CLEAN, POLICY: policy("data")})
    ash = [path for path in CLEAN if "/ash/" in path][:12]
    for path in ash:
        (repo.path / path).rename(repo.path / path.replace("/a0", "/new-"))
    assert gist(staged(repo)) == ("pass", "review", 0)
    for path in ash:
        (repo.path / path.replace("/a0", "/new-")).rename(repo.path / path.replace("/ash/", "/birch/"))
    assert gist(staged(repo)) == ("fail", "review", 12)


def test_the_index_is_judged_and_not_the_disk(repo):
    repo.commit({**CLEAN, POLICY: policy("data")})
    staged(repo, WRONG)
    write_all(repo.path, dict(zip(WRONG, pictures(count=40, start=500).values(), strict=False)))
    assert gist(check(repo, "--staged")) == FAILED


def test_sanitize_writes_a_list_and_moves_no_file(guard, tmp_path):
    write_all(tmp_path, MANY | MANY_WRONG)
    before = on_disk(tmp_path / "data")
    assert guard("sanitize", "data", "--output", "kept.csv").code == 0
    kept = listed(tmp_path / "kept.csv")
    assert all(kept[path] == path.split("/")[1] for path in MANY)
    assert sum(kept.get(path, "cedar") == "cedar" for path in MANY_WRONG) > 50
    assert gist(guard("check", "kept.csv", *JSON))[0] == "pass"
    assert guard("sanitize", "data", "--in-place").code == 2
    assert on_disk(tmp_path / "data") == before


def test_an_encoder_sees_detail_that_the_rules_do_not(tmp_path, monkeypatch, models):
    """At 64 pixels, both are one flat grey."""
    stripes = np.tile(np.uint8([0, 255]), (128, 64))
    files = {
        "data/a/1.png": saved(Image.fromarray(stripes)),
        "data/b/1.png": saved(Image.fromarray(stripes.T)),
    }
    write_all(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    job = job_for(Request(files=("data",)))
    table = read_table(job.shards[0], job.settings)
    rows = stack([View.of(table)(table.features, np.array([row])) for row in (1, 0)])
    encoder = load_encoder(models(RESNET))
    assert np.array_equal(*rows.numbers) and not np.allclose(*encoder(rows), atol=0.01)
    assert np.array_equal(encoder(rows), encoder(as_features(np.stack([stripes.T, stripes]))))


def test_the_python_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_all(tmp_path, CLEAN | WRONG | pictures("old"))
    result = securelearn_guard.check("data", reference="old")
    assert (result.verdict, result.details.reviewed_rows) == ("fail", len(WRONG))


def test_accepted_images_pass(repo):
    repo.commit({**CLEAN, POLICY: policy("data")})
    write_all(repo.path, WRONG)
    outcome = repo.guard("accept", "data", "--all", "--reason", "verified")
    assert outcome.code == 0, outcome.output
    assert gist(staged(repo))[0] == "pass"


def test_a_sheet_gives_the_commands_that_move_the_images(repo):
    repo.commit({**CLEAN, POLICY: policy("data")})
    write_all(repo.path, WRONG)
    repo.guard("suspects", "data", "--output", "sheet.csv")
    rows = list(csv.DictReader(io.StringIO((repo.path / "sheet.csv").read_text())))
    assert {row["key"] for row in rows} == set(WRONG)
    answers = [f"{rows[0]['id']},,yes", *(f"{row['id']},cedar," for row in rows[1:])]
    repo.write("sheet.csv", "\n".join(["id,verified_label,drop", *answers]))
    before = on_disk(repo.path / "data")
    said = repo.guard("apply", "data", "sheet.csv").stdout
    assert on_disk(repo.path / "data") == before
    commands = [line for line in said.splitlines() if line.startswith(("  mv ", "  rm "))]
    repo.run("sh", "-ec", "\n".join(commands), check=True)
    assert len(list(repo.path.glob("data/cedar/x*"))) == len(list(repo.path.glob("data/*/x*"))) == 15
    assert gist(staged(repo))[0] == "pass"


def test_a_log_names_images_only_if_git_holds_them(repo, record):
    write_all(repo.path, {**CLEAN, POLICY: policy("data")})
    record()
    repo.commit()
    write_all(repo.path, WRONG)
    record()
    said = repo.guard("check", "--staged", "--format", "markdown").stdout
    assert ("/x1" in said) != (repo.path / ".dvc").exists()


def test_splits_and_strays(guard, tmp_path):
    strays = {"data/train/ash/.DS_Store": "x", "data/train/ash/._a.png": "x", "data/README.md": "x"}
    write_all(
        tmp_path,
        pictures("data/train", 70) | pictures("data/test", 10, 70) | misfiled("data/test", 60) | strays,
    )
    outcome = guard("check", "data", *JSON)
    manifest = json.loads((tmp_path / outcome.file["outputs"]["manifest"]).read_text())
    assert outcome.file["rows"] == 300
    assert {it["action"] for it in manifest["flagged"]} == {"held_out"}


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        *(lambda it, name=name: saved(it, name) for name in ("BMP", "TIFF", "PPM", "GIF", "WEBP", "JPEG")),
        lambda it: saved(it.convert("CMYK"), "JPEG"),
        lambda it: saved(it.convert("RGBA")),
        lambda it: saved(it.resize((900, 300)), "JPEG"),
        turned,
    ],
)
def test_an_image_is_the_same_however_it_was_saved(save):
    image = picture("ash", 0, (64, 64))
    pixels = np.frombuffer(images.decode(save(image)), np.uint8)
    assert np.abs(pixels - np.ravel(image).astype(int)).mean() < 4


def test_sixteen_bits_are_not_clipped():
    content = saved(Image.fromarray(np.full((8, 8), 0x4000, np.uint16)))
    assert set(images.decode(content)) == {0x40}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"<html>404</html>", "this is no image that can be read"),
        (b"", "the file is empty"),
        (saved(picture("ash", 0, (200, 200)))[:900], "this image is cut off or damaged"),
        (saved(Image.new("1", (9_000, 9_000))), "past the limit of 80,000,000"),
    ],
    ids=["html", "empty", "cut", "large"],
)
def test_a_bad_image_is_named_and_can_be_removed(repo, content, said):
    repo.commit({**CLEAN, POLICY: policy("data")})
    error = staged(repo, {"data/ash/bad.png": content}).file["error"]
    assert "data/ash/bad.png" in error and said in error
    repo.commit()
    assert gist(staged(repo, {"data/ash/bad.png": None, **MORE})) == PASSED


@pytest.mark.parametrize("name", ["IMAGES", "IMAGE_BYTES"])
def test_past_a_limit_no_image_is_decoded(guard, tmp_path, monkeypatch, decoded, name):
    monkeypatch.setattr(limits, name, limits.Limit("it", 50, "less"))
    write_all(tmp_path, CLEAN)
    outcome = guard("check", "data")
    assert (outcome.code, "past the limit of 50" in outcome.output, decoded) == (2, True, [])


def test_a_commit_of_a_picture_that_is_no_data_loads_no_library(repo):
    repo.commit({**CLEAN, POLICY: policy("data")})
    repo.write("docs/logo.png", saved(picture("ash", 0)))
    repo.git("add", "--all")
    outcome = repo.run(sys.executable, "-X", "importtime", "-m", "securelearn_guard", "hook", check=True)
    assert "numpy" not in outcome.stderr
