"""`init` finds each layout, and writes a policy under which the next change is reviewed."""

import pytest
import yaml

from securelearn_guard.sources.conventions import image_folders, label_files
from tests.support.changes import POLICY, gist, staged
from tests.support.data import POISONED, TRUSTED
from tests.support.images import arrays, misfiled, npy, path_table, picture, pictures, saved, write_all

CLEAN, WRONG = pictures(), misfiled()


def names(files):
    return path_table(files).replace("data/", "")


@pytest.mark.parametrize(
    ("files", "arguments", "entry", "change"),
    [
        (arrays(TRUSTED), [], {"path": "data/X.npy", "labels": "data/y.npy"}, arrays(POISONED)),
        (CLEAN, [], {"path": "data"}, WRONG),
        (
            {**CLEAN, "list.csv": path_table(CLEAN)},
            [],
            {"path": "list.csv", "label": "label"},
            {**WRONG, "list.csv": path_table(CLEAN | WRONG)},
        ),
        (
            {**CLEAN, "list.csv": names(CLEAN)},
            ["data", "--labels", "list.csv"],
            {"path": "data", "labels": "list.csv"},
            {**WRONG, "list.csv": names(CLEAN | WRONG)},
        ),
    ],
    ids=["arrays", "folder", "table", "named"],
)
def test_a_layout_is_found(repo, files, arguments, entry, change):
    write_all(repo.path, files)
    outcome = repo.guard("init", *arguments)
    assert (outcome.code, "Left out" in outcome.output) == (0, False), outcome.output
    assert yaml.safe_load((repo.path / POLICY).read_text())["datasets"] == [entry]
    repo.commit()
    assert "Left out" not in repo.guard("init").output
    assert gist(staged(repo, change))[:2] == ("fail", "review")


def test_pictures_that_are_no_classes_and_a_lone_array_are_left_out(repo):
    plots = {f"docs/{'ab'[seed % 2]}/{seed}.png": saved(picture("ash", seed)) for seed in range(24)}
    write_all(repo.path, {**plots, "weights.npy": npy(TRUSTED.features)})
    said = repo.guard("init").output
    assert yaml.safe_load((repo.path / POLICY).read_text())["datasets"] == []
    assert "docs" in said and "one array with no labels" in said


@pytest.mark.parametrize(
    ("paths", "pairs"),
    [
        ("X_train.npy y_train.npy X_test.npy y_test.npy", "X_test.npy y_test.npy X_train.npy y_train.npy"),
        ("train_features.parquet train-labels.csv.gz", "train_features.parquet train-labels.csv.gz"),
        ("train.csv trainLabels.csv test.csv", "train.csv trainLabels.csv"),
        ("X.npy y.npy labels.txt", "X.npy y.npy"),
        ("X.npy y.npy labels.npy", ""),
        ("a/X.npy b/y.npy", ""),
        ("x.py y.py taxi.csv y.csv", ""),
    ],
)
def test_files_of_labels_go_by_their_names(paths, pairs):
    assert [path for pair in sorted(label_files(paths.split()).items()) for path in pair] == pairs.split()


@pytest.mark.parametrize(
    ("folders", "found"),
    [
        ("data/train/cat data/train/dog data/val/cat data/val/dog", ["data"]),
        ("train/cat train/dog", ["train"]),
        ("data/train data/test", []),
        ("a/cat a/dog a/dog/big a/dog/small b/cat", ["a"]),
        (".cache/cat .cache/dog", []),
    ],
)
def test_folders_of_classes(folders, found):
    assert image_folders(f"{it}/{number}.jpg" for it in folders.split() for number in range(10)) == found
