import hashlib
import shutil
import sys

import pytest

from securelearn_guard.sources.dvc import Pipeline
from tests.support.changes import FAILED, POLICY, check, gist, policy, staged
from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample
from tests.support.tools import require

CONFIG = "[core]\nanalytics = false\ncheck_update = false\n"
PIPELINE = """\
stages:
  copy:
    wdir: data
    cmd: cp raw.txt train.csv
    deps: [raw.txt]
    outs: [train.csv]
"""


@pytest.fixture
def dvc(repo, tmp_path):
    program = require("dvc")
    repo.write(".dvc/config", CONFIG)
    repo.write(".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")
    env = {"DVC_SITE_CACHE_DIR": tmp_path / "site", "DVC_GLOBAL_CONFIG_DIR": tmp_path / "global"}
    return lambda *args: repo.run(program, *args, env=env, check=True)


def test_a_file(repo, dvc, tmp_path):
    repo.write("data/train.csv", TRUSTED)
    dvc("add", "data/train.csv")
    repo.guard("init")
    assert "path: data/train.csv\n" in (repo.path / POLICY).read_text()
    repo.commit()
    assert gist(repo.guard("hook", "data/train.csv.dvc", "--format", "json")) == ("pass", "audit", 300)
    assert gist(check(repo, "data/train.csv")) == ("pass", "audit", 300)
    repo.write("data/train.csv", POISONED)
    assert gist(check(repo, "data/train.csv")) == FAILED
    assert staged(repo).report["files"] == []
    dvc("add", "data/train.csv")
    repo.write("data/train.csv", HONEST)
    assert gist(staged(repo)) == FAILED
    repo.commit()

    clone = repo.clone(tmp_path / "clone")
    for which in ["--head", "HEAD"], ["data/train.csv"]:
        outcome = check(clone, *which)
        assert (outcome.code, "`dvc " in outcome.file["error"]) == (2, True)
    shared = {"SECURELEARN_GUARD_DVC_CACHE": str(repo.path / ".dvc/cache")}
    assert gist(check(clone, "--head", "HEAD", env=shared)) == FAILED

    for stored in (repo.path / ".dvc/cache/files/md5").glob("*/*"):
        stored.chmod(0o644)
        HONEST.save(stored)
    assert "missing or damaged" in check(repo, "--head", "HEAD").file["error"]


def test_a_folder_in_a_cache_elsewhere(repo, dvc, tmp_path):
    repo.write(".dvc/config.local", "[cache]\n    dir = ../../store\n")
    repo.write("data/part-1.csv", TRUSTED)
    dvc("add", "data")
    repo.commit({POLICY: policy("data/part-*.csv")})
    repo.write("data/part-2.csv", flip(sample(60, seed=1), 0.4))
    dvc("add", "data")
    assert gist(staged(repo)) == gist(check(repo)) == FAILED

    shutil.rmtree(tmp_path / "store")
    for named in policy("data/part-*.csv"), "":
        outcome = staged(repo, {POLICY: named})
        assert (outcome.code, "`dvc " in outcome.file["error"]) == (2, True)
    assert staged(repo, {POLICY: policy("elsewhere.csv")}).code == 0


def test_records_and_cache_as_dvc_2_left_them(repo):
    for data in TRUSTED, POISONED:
        repo.commit({".gitignore": ".dvc"})
        md5 = hashlib.md5(data.csv().encode()).hexdigest()
        repo.write(f".dvc/cache/{md5[:2]}/{md5[2:]}", data.csv().replace("\n", "\r\n"))
        repo.write("train.csv.dvc", f"outs:\n- md5: {md5}\n  path: train.csv\n")
    assert gist(staged(repo)) == FAILED


def test_a_record_with_a_conflict_is_an_error(repo):
    outcome = staged(repo, {"train.csv.dvc": "outs:\n<<<<<<< HEAD\n- md5: 1\n=======\n"})
    assert (outcome.code, "train.csv.dvc is not as DVC writes it" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("link", ["symlink", "hardlink"])
@pytest.mark.parametrize("mode", [0o444, 0o644])
def test_mending_in_place_leaves_the_cache_alone(repo, dvc, link, mode):
    repo.write(".dvc/config", f"{CONFIG}[cache]\ntype = {link}\n")
    path = repo.write("train.csv", flip(TRUSTED))
    dvc("add", "train.csv")
    (cached,) = (repo.path / ".dvc/cache/files").glob("*/*/*")
    assert path.samefile(cached)
    cached.chmod(mode)
    outcome = repo.guard("sanitize", "train.csv", "--in-place")
    assert cached.read_text() == flip(TRUSTED).csv()
    assert "dvc unprotect" in outcome.stderr or path.read_text() == TRUSTED.csv()


COPY = "cmd: cp raw.txt train.csv, deps: [raw.txt], outs: [train.csv]"
TEMPLATES = {
    "plain": {"dvc.yaml": PIPELINE},
    "merge key": {"dvc.yaml": "vars: [base: &base {wdir: data}]\nstages: {copy: {<<: *base, COPY}}"},
    "params": {"dvc.yaml": "stages: {copy: {wdir: '${to.dir}', COPY}}", "params.yaml": "to: {dir: data}"},
    "foreach": {"dvc.yaml": "stages: {copy: {foreach: [data], do: {wdir: '${item}', COPY}}}"},
}


def pipeline(repo, files):
    for name, text in files.items():
        repo.write(name, text.replace("COPY", COPY))


@pytest.mark.parametrize("files", TEMPLATES.values(), ids=TEMPLATES)
def test_an_output_of_a_pipeline(repo, dvc, files):
    pipeline(repo, files | {POLICY: policy("data/train.csv")})
    for data in TRUSTED, POISONED:
        repo.commit()
        repo.write("data/raw.txt", data)
        dvc("repro")
    outcome = staged(repo)
    assert (outcome.file["path"], gist(outcome)) == ("data/train.csv", FAILED)


EVERY_TEMPLATE = r"""
vars:
  - more.json:sizes
  - more.toml
  - more.py
  - to: {inner: b}
stages:
  nested: {wdir: "out/${to.outer}${ to.inner }/${langs[1]}", STEP}
  files: {wdir: "out/${toml.dir}-${Paths.dir}", STEP}
  scalars: {foreach: [no, 010, 1e-3, 0.50, True], do: {wdir: "out/s${item}", STEP}}
  records: {foreach: [{dir: x}, {dir: "${to.outer}"}], do: {wdir: "out/r${item.dir}", STEP}}
  mapping: {foreach: "${sizes}", do: {wdir: "out/${key}${item.n}", STEP}}
  grid: {matrix: {lang: "${langs}", size: [{n: 1}, {n: 2}]}, wdir: "out/${item.size.n}/${key}", STEP}
"""


def test_each_stage_has_the_folder_that_dvc_gives_it(repo, dvc):
    files = {
        "sub/dvc.yaml": EVERY_TEMPLATE.replace("STEP", "cmd: make, outs: [train.csv]"),
        "sub/params.yaml": "to: {outer: a}\nlangs: [en, no]",
        "sub/more.json": '{"sizes": {"small": {"n": 1}}, "langs": []}',
        "sub/more.toml": "[toml]\ndir = 't'",
        "sub/more.py": "import os\nclass Paths:\n    dir: str = 'p'",
    }
    repo.commit(files)
    ask = "from dvc.repo import Repo\nfor it in Repo().index.stages: print(it.name, it.outs[0])"
    expected = dict(map(str.split, repo.run(sys.executable, "-c", ask, check=True).stdout.splitlines()))
    plan = Pipeline("sub/dvc.yaml", lambda path: files[path].encode())
    assert len(expected) == 14
    assert {title: f"sub/{plan.folder(title)}/train.csv" for title in expected} == expected


def lock(repo, **stages):
    """Write a lock file, and the cache, as if each stage had made a train.csv."""
    entries = []
    for title, data in stages.items():
        md5 = hashlib.md5(data.csv().encode()).hexdigest()
        repo.write(f".dvc/cache/files/md5/{md5[:2]}/{md5[2:]}", data.csv())
        entries.append(f"  {title}: {{outs: [{{path: train.csv, md5: {md5}}}]}}\n")
    repo.write(".gitignore", ".dvc")
    repo.write("dvc.lock", "stages:\n" + "".join(entries))


@pytest.mark.parametrize("named", [policy("data/train.csv"), policy("data"), ""])
def test_a_changed_output_whose_folder_is_unknown_is_an_error(repo, named):
    pipeline(repo, {"dvc.yaml": TEMPLATES["params"]["dvc.yaml"], POLICY: named})
    lock(repo, copy=TRUSTED)
    repo.commit()
    assert staged(repo, {"prices.csv": "item,price\ntea,3\n"}).code == 0
    lock(repo, copy=flip(TRUSTED))
    outcome = staged(repo)
    assert (outcome.code, "sets ${to.dir}" in outcome.file["error"]) == (2, True)
    repo.commit()
    assert gist(staged(repo, {"params.yaml": "to: {dir: data}"})) == ("fail", "audit", 300)


def test_a_data_set_that_dvc_has_under_another_path_is_an_error(repo):
    lock(repo, copy=TRUSTED)
    repo.commit({"dvc.yaml": PIPELINE, POLICY: policy("train.csv")})
    lock(repo, copy=POISONED)
    outcome = staged(repo)
    assert (outcome.code, outcome.file["error"].partition(";")[0]) == (
        2,
        "train.csv: no such file in the index",
    )


def test_the_lock_of_a_stage_that_is_gone_hides_no_change(repo):
    lock(repo, copy=TRUSTED, former=TRUSTED)
    repo.commit({"dvc.yaml": PIPELINE.replace("data", ".")})
    lock(repo, copy=POISONED, former=TRUSTED)
    assert gist(staged(repo)) == FAILED


@pytest.mark.parametrize(
    ("level", "variable"),
    [("--global", "XDG_CONFIG_HOME"), ("--global", "DVC_GLOBAL_CONFIG_DIR"), ("--system", "XDG_CONFIG_DIRS")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="the variables are those of Linux")
def test_a_cache_that_is_set_outside_the_repository(repo, tmp_path, monkeypatch, level, variable):
    lock(repo, copy=TRUSTED)
    repo.commit({"dvc.yaml": PIPELINE, ".dvc/config": CONFIG})
    lock(repo, copy=POISONED)
    (repo.path / ".dvc/cache").rename(tmp_path / "store")
    monkeypatch.delenv("DVC_GLOBAL_CONFIG_DIR")
    monkeypatch.setenv(variable, str(tmp_path / "settings"))
    repo.run(require("dvc"), "cache", "dir", level, "../store", check=True)
    assert gist(staged(repo)) == FAILED


def test_a_file_that_comes_back_is_reviewed_while_its_last_version_is_in_the_cache(repo, dvc):
    repo.write("train.csv", TRUSTED)
    dvc("add", "train.csv")
    (cached,) = (repo.path / ".dvc/cache/files").glob("*/*/*")
    repo.commit()
    repo.git("rm", "train.csv.dvc")
    repo.commit()
    repo.write("train.csv", POISONED)
    dvc("add", "train.csv")
    assert gist(staged(repo)) == gist(check(repo, "train.csv")) == FAILED
    cached.unlink()
    outcome = staged(repo)
    assert (outcome.file["mode"], "deleted earlier" in outcome.stdout) == ("audit", True)


def test_a_broken_file_of_parameters_is_named_with_its_line(repo):
    lock(repo, copy=TRUSTED)
    pipeline(repo, TEMPLATES["params"] | {"params.yaml": "to:\n\tdir: data\n"})
    outcome = staged(repo)
    assert (outcome.code, "params.yaml" in outcome.stderr, "line 2" in outcome.stderr) == (2, True, True)
