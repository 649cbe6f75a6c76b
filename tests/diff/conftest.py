import numpy as np
import pandas as pd
import pytest
import yaml

from tests.diff.tables import loans


@pytest.fixture
def old():
    return loans()


@pytest.fixture
def policy(tmp_path):
    """`policy(key=["id"])` sets up `new.csv`, or the `path` given, as a data set."""

    def write(path="new.csv", **settings):
        entry = {"path": path, **settings}
        (tmp_path / ".securelearn-guard.yaml").write_text(yaml.safe_dump({"version": 1, "datasets": [entry]}))

    return write


@pytest.fixture
def review(guard, tmp_path):
    """Check one version against another, and give the JSON report's entry.

    A version is a data frame, the text of a CSV file, or a dictionary of arrays.
    """

    def save(name, version):
        if isinstance(version, dict):
            np.savez(tmp_path / f"{name}.npz", **version)
            return f"{name}.npz"
        text = version.to_csv(index=False) if isinstance(version, pd.DataFrame) else version
        (tmp_path / f"{name}.csv").write_text(text, newline="")
        return f"{name}.csv"

    def run(new, old=None):
        base = ["--no-base"] if old is None else ["--reference", save("old", old)]
        outcome = guard("check", save("new", new), *base, "--format", "json", "--emit", "never")
        assert outcome.code == {"pass": 0, "fail": 1, "error": 2}[outcome.file["verdict"]]
        return outcome.file

    return run
