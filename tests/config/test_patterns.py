import pytest

from securelearn_guard.config.policy_file import PathPattern
from securelearn_guard.sources.scope import takes


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("data/train.csv", "data/train.csv", True),
        ("data/train.csv", "old/data/train.csv", False),
        ("data/train[1].csv", "data/train[1].csv", True),
        ("iris.data", "iris.data", True),
        ("data/*.txt", "data/a.txt", True),
        ("data/*.csv", "data/old/a.csv", False),
        ("data/**/*.csv", "data/a.csv", True),
        ("**/train.csv", "a/b/train.csv", True),
        ("data/*", "data/a.csv.dvc", False),
        ("data", "data/2024/a.parquet", True),
        ("data", "data/README.md", False),
        ("data", "database/a.csv", False),
        (".", "a.csv", True),
    ],
)
def test_what_a_path_in_the_policy_takes(pattern, path, expected):
    assert takes(PathPattern(pattern), path) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("data/raw/*.csv", True), ("data", True), ("**/a.csv", True), ("data/*.csv", False), ("docs", False)],
)
def test_which_patterns_reach_into_a_folder(pattern, expected):
    assert PathPattern(pattern).reaches("data/raw") == expected
