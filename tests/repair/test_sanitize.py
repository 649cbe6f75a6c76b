import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample

STORED = Path(__file__).parent / "stored"
NOISY = flip(sample(600), 0.15)


def frame(data):
    return pd.read_csv(io.StringIO(data.csv()))


def save(data, path):
    if path.suffix == ".parquet":
        frame(data).to_parquet(path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(data.csv().encode()))
    else:
        data.save(path)
    return path


def load(path):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return pd.DataFrame(arrays["x"]).add_prefix("x").assign(label=arrays["y"])
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


def manifest_of(copy):
    return json.loads(Path(f"{copy}.manifest.json").read_text())


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".npz", ".parquet"])
def test_the_copy_is_mended_passes_and_can_be_undone(guard, tmp_path, ending):
    data, copy, again = (
        save(NOISY, tmp_path / f"train{ending}"),
        Path(f"copy{ending}"),
        Path(f"again{ending}"),
    )
    assert guard("sanitize", data, "--output", copy).code == 0

    manifest, rows = manifest_of(copy), load(copy)
    dropped = [entry["row"] for entry in manifest["flagged"] if entry["action"] == "dropped"]
    kept, sources = frame(sample(600)).drop(dropped), manifest["fort_sources"]
    assert len(dropped) < len(NOISY.flipped) / 3
    same = rows[: len(kept)].to_numpy() == kept.to_numpy()
    assert same[:, :-1].all()
    assert same[:, -1].mean() > 0.99
    moves = rows[len(kept) :].set_axis(sources) != frame(NOISY).loc[sources]
    assert len(sources) > 20
    assert moves.any(axis=1).all()
    assert not moves["label"].any()
    assert guard("check", copy).code == 0

    assert guard("sanitize", copy, "--undo", f"{copy}.manifest.json", "--output", again).code == 0
    assert load(again).equals(load(data))


@pytest.mark.parametrize("model", ["rf", "dt", "gnb", "mlp"])
def test_the_copy_passes_a_review_with_its_fort_rows(repo, model):
    repo.commit({"train.csv": TRUSTED, ".securelearn-guard.yaml": f"fort: {{model: {model}}}"})
    repo.write("train.csv", POISONED)
    done = repo.guard("sanitize", "train.csv", "--output", "copy.csv")

    assert "FORT rows appended" in done.stdout
    assert manifest_of(repo.path / "copy.csv")["settings"]["fort"]["model"] == model
    repo.write("train.csv", (repo.path / "copy.csv").read_bytes())
    assert repo.guard("check", "train.csv").code == 0


def test_untouched_rows_keep_their_bytes_and_the_input_comes_back_exactly(guard, tmp_path):
    content = (
        b"\xef\xbb\xbf" + NOISY.csv().replace(",", "; ").replace(".", ",").replace("\n", "\r\n").encode()
    )
    (tmp_path / "train.csv").write_bytes(content)
    guard("sanitize", "train.csv", "--output", "copy.csv")

    touched = {entry["line"] for entry in manifest_of("copy.csv")["flagged"]}
    untouched = [line for number, line in enumerate(content.splitlines(True), 1) if number not in touched]
    assert [line for line in Path("copy.csv").read_bytes().splitlines(True) if line in untouched] == untouched
    done = guard("sanitize", "copy.csv", "--undo", "copy.csv.manifest.json", "--output", "again.csv")
    assert "byte for byte" in done.stdout
    assert Path("again.csv").read_bytes() == content


def test_row_order_does_not_change_the_copy(guard, tmp_path):
    header, *lines = NOISY.csv().splitlines(True)
    copies = []
    for name, rows in {"a": lines, "b": lines[::-1]}.items():
        (tmp_path / f"{name}.csv").write_text(header + "".join(rows))
        guard("sanitize", f"{name}.csv", "--output", f"{name}.copy.csv")
        copies.append(sorted(Path(f"{name}.copy.csv").read_text().splitlines()))
    assert copies[0] == copies[1]


def test_a_review_leaves_the_trusted_rows_false_labels_alone(guard, tmp_path):
    trusted = flip(TRUSTED, 0.03)
    trusted.save(tmp_path / "old.csv")
    (trusted + flip(sample(60, seed=1), 0.4)).save(tmp_path / "new.csv")
    guard("sanitize", "new.csv", "--reference", "old.csv", "--output", "copy.csv")
    assert Path("copy.csv").read_text().startswith(trusted.csv())
    assert len(manifest_of("copy.csv")["flagged"]) >= 20


def test_edited_cells_and_labels_are_restored(repo):
    trusted = frame(TRUSTED).assign(id=np.arange(300), soil=["clay", "sand", "peat"] * 100)
    policy = "datasets: [{path: train.csv, key: id}]"
    repo.commit({"train.csv": trusted.iloc[:, ::-1].to_csv(index=False), ".securelearn-guard.yaml": policy})
    edited = trusted.copy()
    edited.loc[:19, "label"] = flip(TRUSTED, 1).labels[:20]
    edited.loc[20:29, ["x4", "soil"]] = [5000, "sand"]
    repo.write("train.csv", edited.iloc[:, ::-1].to_csv(index=False))

    assert "30 rows restored" in repo.guard("sanitize", "train.csv", "--in-place").stdout
    assert repo.git("status", "--porcelain") == ""


def test_held_out_rows_are_neither_altered_nor_copied(guard, tmp_path):
    test = flip(sample(300, seed=2), 0.15)
    splits = {
        "x_train": NOISY.features,
        "y_train": NOISY.labels,
        "x_test": test.features,
        "y_test": test.labels,
    }
    np.savez(tmp_path / "all.npz", **splits)
    done = guard("sanitize", "all.npz", "--output", "copy.npz")

    assert "held-out rows are never altered" in done.stdout
    assert max(manifest_of("copy.npz")["fort_sources"]) < len(NOISY)
    with np.load("copy.npz") as copy:
        assert (copy["x_test"] == test.features).all()
        assert (copy["y_test"] == test.labels).all()
        assert (copy["y_train"][:100] != NOISY.labels[:100]).any()


def test_a_table_of_words_is_told_that_it_gets_no_fort_rows(guard, tmp_path):
    rows = [f"rough,{soil},ash\nwhite,{soil},birch\n" for soil in ("clay", "sand", "peat", "loam", "chalk")]
    (tmp_path / "words.csv").write_text("bark,soil,label\n" + "".join(rows) * 10)
    assert "no FORT rows" in guard("sanitize", "words.csv", "--output", "copy.csv").stdout
    assert Path("copy.csv").read_bytes() == Path("words.csv").read_bytes()


def test_shards_of_one_class_each_get_a_copy_with_fort_rows(guard, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / ".securelearn-guard.yaml").write_text("datasets: [{path: data}]")
    for name, rows in frame(NOISY).groupby("label"):
        rows.to_csv(f"data/{name}.csv", index=False)
    assert guard("sanitize", "data").code == 0

    manifests = [manifest_of(copy) for copy in Path(".securelearn-guard/data").glob("*.csv")]
    assert len(manifests) == 3
    assert all(manifest["fort_sources"] for manifest in manifests)
    assert sum(len(manifest["flagged"]) for manifest in manifests) > 0.9 * len(NOISY.flipped)
    assert "3 shards" in guard("sanitize", "data", "--output", "copy.csv").stderr


def test_a_cluster_writes_the_same_copies(repo):
    def shards(data):
        return {f"data/{part}.csv": frame(data)[part::2].to_csv(index=False) for part in range(2)}

    repo.commit(shards(TRUSTED) | {".securelearn-guard.yaml": "datasets: [{path: data}]"})
    for name, text in shards(flip(TRUSTED, 0.05) + flip(sample(60, seed=1), 0.4)).items():
        repo.write(name, text)
    written = []
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
        for options in ([], ["--scheduler", cluster.scheduler_address]):
            assert "15 rows restored" in repo.guard("sanitize", "data", *options).stdout
            written.append({path: path.read_bytes() for path in repo.path.glob(".securelearn-guard/data/*")})
    assert len(written[0]) == 5
    assert written[0] == written[1]


def test_in_place_mends_unstaged_work_and_leaves_the_index_alone(repo):
    repo.commit({"train.csv": TRUSTED})
    repo.write("train.csv", POISONED)
    repo.git("add", "train.csv")
    unstaged = sample(10, seed=3)
    path = repo.write("train.csv", POISONED + unstaged)
    done = repo.guard("sanitize", "train.csv", "--in-place")

    assert path.read_text() == (HONEST + unstaged).csv()
    assert repo.git("show", ":train.csv") == POISONED.csv().strip()
    assert "git add train.csv" in done.stdout
    assert repo.guard("check", "train.csv").code == 0
    assert repo.guard(*done.stdout.split("undo this")[1].split()[1:]).code == 0
    assert path.read_text() == (POISONED + unstaged).csv()


def test_in_place_refuses_a_file_that_was_saved_meanwhile(guard, tmp_path, monkeypatch):
    from securelearn_guard.repair import sanitize

    path, rewrite = NOISY.save(tmp_path / "train.csv"), sanitize.rewrite
    monkeypatch.setattr(sanitize, "rewrite", lambda *args: HONEST.save(path) and rewrite(*args))
    assert guard("sanitize", "train.csv", "--in-place").code == 2
    assert path.read_text() == HONEST.csv()


def test_in_place_does_not_write_through_a_link_into_a_cache(guard, tmp_path):
    cached = NOISY.save(tmp_path / "cached")
    cached.chmod(0o444)
    (tmp_path / "train.csv").symlink_to(cached)
    assert "dvc unprotect" in guard("sanitize", "train.csv", "--in-place").stderr
    assert cached.read_text() == NOISY.csv()


@pytest.mark.parametrize("target", ["new.csv", "./old.csv", "link.csv", "notes.csv", "copy.npz"])
def test_output_replaces_nothing_but_an_earlier_copy(guard, tmp_path, target):
    POISONED.save(tmp_path / "new.csv")
    TRUSTED.save(tmp_path / "old.csv")
    (tmp_path / "link.csv").symlink_to("new.csv")
    (tmp_path / "notes.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert guard("sanitize", "new.csv", "--reference", "old.csv", "--output", target).code == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_earlier_copy_is_replaced(guard, tmp_path):
    NOISY.save(tmp_path / "train.csv")
    guard("sanitize", "train.csv", "--output", "copy.csv")
    assert guard("sanitize", "train.csv", "--output", "copy.csv", "--no-fort").code == 0
    assert len(load(Path("copy.csv"))) <= len(NOISY)


def test_a_manifest_of_version_1_still_rebuilds_its_input(guard):
    done = guard(
        "sanitize", STORED / "copy.txt", "--undo", STORED / "version-1.json", "--output", "input.txt"
    )
    assert "byte for byte" in done.stdout
    assert Path("input.txt").read_bytes() != (STORED / "copy.txt").read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda manifest: manifest | {"manifest_version": 2}, "later release"),
        (lambda manifest: manifest | {"copy_sha256": ""}, "has changed since"),
        (lambda manifest: manifest | {"undo": {}}, "damaged"),
        (lambda manifest: {"manifest_version": 1}, "damaged"),
        (lambda manifest: [manifest], "not a manifest"),
    ],
)
def test_undo_refuses_a_manifest_that_does_not_fit(guard, spoil, message):
    Path("manifest.json").write_text(json.dumps(spoil(json.loads((STORED / "version-1.json").read_text()))))
    done = guard("sanitize", STORED / "copy.txt", "--undo", "manifest.json", "--output", "input.txt")
    assert (done.code, Path("input.txt").exists()) == (2, False)
    assert message in done.stderr


def test_rows_that_cannot_be_repaired_are_given_a_way_forward(guard, tmp_path):
    NOISY.save(tmp_path / "test.csv")
    (tmp_path / ".securelearn-guard.yaml").write_text("holdout: true")
    assert "mend them by hand, or `accept`" in guard("sanitize", "test.csv", "--in-place").stdout
