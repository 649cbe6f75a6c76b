"""A table whose cells are the paths of images."""

import json
import shutil

import pytest

from tests.support.changes import POLICY, check, gist, policy, staged
from tests.support.images import misfiled, path_table, pictures, write_all

JSON = ("--format", "json")
CLEAN, MORE, WRONG = pictures(), pictures(count=8, start=30), misfiled()
TABLE = "data/list.csv"
PASSED, FAILED = ("pass", "review", len(MORE)), ("fail", "review", len(WRONG))


def with_table(files):
    return {**files, TABLE: path_table(files).replace("data/", "")}


def test_a_review_through_the_hook(repo, record):
    write_all(repo.path, {**with_table(CLEAN), POLICY: policy(TABLE)})
    record()
    repo.commit()
    write_all(repo.path, with_table(CLEAN | MORE))
    assert gist(check(repo)) == PASSED
    write_all(repo.path, with_table(CLEAN | WRONG))
    record()
    assert gist(repo.guard("hook", *JSON)) == FAILED


def test_a_change_to_the_images_alone_is_reviewed(repo, record):
    write_all(repo.path, {**with_table(CLEAN), POLICY: policy(TABLE)})
    record()
    repo.commit()
    write_all(repo.path, dict(zip(CLEAN, WRONG.values(), strict=False)))
    assert gist(check(repo)) == FAILED
    record()
    assert gist(repo.guard("hook", *JSON)) == FAILED


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"list.csv": path_table(CLEAN | WRONG).replace("/", "\\")}, ["list.csv"]),
        ({"lists/all.csv": path_table(CLEAN | WRONG)}, ["lists/all.csv"]),
        ({"all.csv": with_table(CLEAN | WRONG)[TABLE], POLICY: "read: {images: data}"}, ["all.csv"]),
        ({"all.csv": with_table(CLEAN | WRONG)[TABLE]}, ["data", "--labels", "all.csv"]),
    ],
    ids=["backslashes", "from the root", "read.images", "labels"],
)
def test_where_paths_start(repo, files, arguments):
    write_all(repo.path, CLEAN | WRONG | files)
    assert check(repo, *arguments).file["reading"]["images"] == "image"


def test_sanitize_edits_the_table_alone(guard, tmp_path):
    write_all(tmp_path, {**with_table(CLEAN | WRONG), "data/old.csv": with_table(CLEAN)[TABLE]})
    assert guard("sanitize", TABLE, "--reference", "data/old.csv", "--in-place").code == 0
    mended = (tmp_path / TABLE).read_text().removeprefix(with_table(CLEAN)[TABLE])
    assert all(line.endswith(",cedar") for line in mended.splitlines())
    assert all((tmp_path / path).read_bytes() == content for path, content in (CLEAN | WRONG).items())


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "linked folder"])
@pytest.mark.parametrize("where", ["no repository", "disk", "index"])
def test_no_path_leads_out(repo, guard, tmp_path, decoded, way, where):
    root, private = tmp_path / "plain" if where == "no repository" else repo.path, next(iter(WRONG.values()))
    write_all(tmp_path, {"private/me.png": private})
    cell = {"dots": "../../private/me.png", "absolute": tmp_path / "private/me.png", "link": "link.png"}
    write_all(root, {**CLEAN, TABLE: f"{with_table(CLEAN)[TABLE]}{cell.get(way, 'far/me.png')},ash\n"})
    (root / "data/link.png").symlink_to("../../private/me.png")
    (root / "data/far").symlink_to("../../private")
    outcome = staged(repo, None, TABLE) if where == "index" else guard("check", root / TABLE, *JSON)
    assert (outcome.code, private in decoded) == (2, False)
    assert "line 92 leads" in outcome.file["error"] and "private" not in json.dumps(outcome.report)


def test_an_image_that_is_deleted_but_still_listed_is_an_error(repo):
    repo.commit({**with_table(CLEAN), POLICY: policy(TABLE)})
    assert "line 2 leads to no file" in staged(repo, {next(iter(CLEAN)): None}).file["error"]


def test_paths_without_their_images_never_pass(guard, tmp_path):
    write_all(tmp_path, {"list.csv": path_table(CLEAN)})
    outcome = guard("check", "list.csv")
    assert (outcome.code, 'the images that "image" names were not found' in outcome.output) == (2, True)


@pytest.mark.parametrize("record", ["dvc"], indirect=True)
def test_images_that_dvc_has_not_fetched_never_pass(repo, record):
    write_all(repo.path, {**CLEAN, "list.csv": path_table(CLEAN), POLICY: policy("list.csv")})
    record()
    repo.commit()
    write_all(repo.path, dict(zip(CLEAN, WRONG.values(), strict=False)))
    record()
    shutil.rmtree(repo.path / ".dvc/cache")
    assert "data: its content in DVC is missing" in check(repo, "--staged").file["error"]


def test_images_that_git_ignores_come_from_the_disk(repo):
    repo.commit({**with_table(CLEAN), POLICY: policy(TABLE), ".gitignore": "*.png"})
    assert gist(staged(repo, with_table(CLEAN | WRONG))) == FAILED
