import ntpath
from types import SimpleNamespace

import pytest

from securelearn_guard import files


@pytest.mark.parametrize(
    ("path", "expected", "is_outside"),
    [
        (r"C:\repo\data\a.csv", "data/a.csv", False),
        (r"C:\repo\..a.csv", "..a.csv", False),
        (r"C:\other\a.csv", "../other/a.csv", True),
        ("C:\\", "..", True),
        (r"D:\data\a.csv", "D:/data/a.csv", True),
        (r"\\server\share\a.csv", "//server/share/a.csv", True),
    ],
)
def test_a_path_by_the_rules_of_windows(monkeypatch, path, expected, is_outside):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath))
    found = files.relative(path, r"C:\repo")
    assert (found, files.is_outside(found)) == (expected, is_outside)
