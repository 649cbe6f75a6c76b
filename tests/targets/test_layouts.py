"""However a file or `y` holds the targets, they are read alike, repaired in kind, and the repair undone."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from securelearn_guard import sanitize
from tests.support.targets import BAD, FALSE, OLD, PRICES, TAGGED, TAGS, sets


def flags(table):
    return pd.DataFrame([[int(tag in tags) for tag in TAGS] for tags in sets(table)], columns=TAGS)


def points(table):
    return table.drop(columns="label")


def cells(spell):
    return lambda table: table.assign(label=list(map(spell, sets(table))))


def choices(tags):
    return tags[0] if len(tags) == 1 else {"choices": tags}


def save(table, path):
    match path.suffix:
        case ".csv":
            table.to_csv(path, index=False)
        case ".parquet":
            table.to_parquet(path)
        case ".npz":
            np.savez(path, X=table.iloc[:, :4], y=table.iloc[:, 4:].squeeze())
        case _:
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))
    return path


def repaired(guard, folder, suffix, current, trusted, *options):
    """Checks that the copy is the trusted file again, and that its manifest gives the edited one back."""
    new, old = save(current, folder / f"new{suffix}"), save(trusted, folder / f"old{suffix}")
    copy, options = folder / f"copy{suffix}", ("--reference", old, *options)
    found = guard("check", new, *options, "--format", "json", "--emit", "never").file
    assert (found["verdict"], found["reviewed_rows"]) == ("fail", len(BAD))
    assert guard("sanitize", new, *options, "--no-fort", "--output", copy).code == 0
    assert guard("check", copy, *options, "--format", "json").file["reviewed_rows"] == 0
    if suffix in (".csv", ".jsonl"):
        assert copy.read_text().replace('"', "") == old.read_text().replace('"', "")
    assert (
        guard(
            "sanitize",
            copy,
            "--undo",
            next(folder.glob("**/*manifest*")),
            "--output",
            (back := folder / f"back{suffix}"),
        ).code
        == 0
    )
    assert (
        guard("check", back, "--reference", new, *options[2:], "--format", "json").file["reviewed_rows"] == 0
    )


def with_flags(table):
    return points(table).join(flags(table))


@pytest.mark.parametrize(
    ("suffix", "layout", "label"),
    [
        pytest.param(".csv", cells("; ".join), "label", id="joined"),
        pytest.param(".csv", cells(str), "label", id="Python list"),
        pytest.param(".csv", cells(lambda it: json.dumps({"choices": it})), "label", id="Label Studio CSV"),
        pytest.param(".csv", with_flags, ",".join(TAGS), id="columns"),
        pytest.param(".jsonl", cells(list), "label", id="JSON list"),
        pytest.param(".jsonl", cells(lambda it: {"choices": it}), "label", id="Label Studio JSON"),
        pytest.param(".parquet", cells(list), "label", id="Parquet list"),
        pytest.param(".parquet", cells(lambda it: [tag in it for tag in TAGS]), "label", id="Parquet flags"),
        pytest.param(".npz", with_flags, "y", id="matrix"),
    ],
)
def test_tags_in_a_file(guard, tmp_path, suffix, layout, label):
    tables = layout(FALSE["multilabel"]), layout(TAGGED)
    repaired(guard, tmp_path, suffix, *tables, "--task", "multilabel", "--label", label)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".npz"])
def test_numbers_in_a_file(guard, tmp_path, suffix):
    repaired(guard, tmp_path, suffix, FALSE["regression"], PRICES, "--task", "regression")


def test_label_studio_writes_a_single_choice_as_a_string(guard, tmp_path):
    old, new = save(TAGGED, tmp_path / "old.jsonl"), save(cells(choices)(TAGGED), tmp_path / "new.jsonl")
    found = guard("check", new, "--reference", old, "--task", "multilabel", "--format", "json").file
    assert (found["verdict"], found["reviewed_rows"]) == ("pass", 0)


@pytest.mark.parametrize(
    ("data", "y"),
    [
        pytest.param(points, sets, id="lists"),
        pytest.param(points, flags, id="frame"),
        pytest.param(points, lambda it: pd.Series(map(set, sets(it))), id="sets"),
        pytest.param(points, lambda it: pl.Series("tags", sets(it)), id="Polars"),
        pytest.param(lambda it: points(it).to_numpy(), lambda it: flags(it).to_numpy(), id="matrix"),
        pytest.param(lambda it: points(it).to_numpy(), lambda it: csr_array(flags(it)), id="sparse"),
    ],
)
def test_tags_as_y(data, y):
    def plain(labels):
        if hasattr(labels, "toarray") or getattr(labels, "ndim", 1) == 2:
            return csr_array(labels).toarray().tolist()
        return list(map(sorted, labels))

    rows, reference = FALSE["multilabel"], (data(TAGGED[:OLD]), y(TAGGED[:OLD]))
    copy = sanitize(data(rows), y(rows), reference=reference, task="multilabel", fort=False)
    assert type(copy.y) is type(y(rows))
    assert copy.counts["relabelled"] > len(BAD) / 3
    pairs = zip(plain(copy.y), plain(y(TAGGED.iloc[copy.rows])), strict=True)
    assert sum(written != true for written, true in pairs) <= 2
