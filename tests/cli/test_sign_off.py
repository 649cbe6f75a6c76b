"""`accept --change`, through real git."""

import csv
import io
import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import pipeline, signoff
from tests.support.changes import ACCEPTED, POLICY, check, policy, staged
from tests.support.data import HONEST, POISONED, TRUSTED, Data, flip, sample

FILE = "train.csv"


@pytest.fixture(autouse=True)
def _poisoned(repo):
    repo.commit({FILE: TRUSTED, POLICY: policy(FILE)}, "Start")
    repo.write(FILE, POISONED)


def sign_off(repo, *args, file=FILE):
    outcome = repo.guard("accept", file, "--change", "--reason", "a new meaning", *args)
    assert outcome.code == 0, outcome.output
    return outcome


def entries(repo):
    return [json.loads(line) for line in (repo.path / ACCEPTED).read_text().splitlines()[1:]]


def with_notes(data):
    """The rows as lists, with an ID and a note of two lines."""
    header, *rows = csv.reader(io.StringIO(data.csv()))
    return [["id", "note", *header], *([f"r{n}", "two\nlines", *row] for n, row in enumerate(rows))]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def test_one_entry_lets_the_change_in_on_disk_in_the_index_and_as_a_commit(repo):
    reasons = check(repo).file["reasons"]
    sign_off(repo)
    assert [(it["kind"], it["path"], it["reason"]) for it in entries(repo)] == [
        ("change", FILE, "a new meaning")
    ]
    outcomes = [check(repo), staged(repo)]
    repo.commit()
    for outcome in [*outcomes, check(repo, "--head", "HEAD")]:
        file = outcome.file
        assert (outcome.code, file["signed_off"], file["reasons"], file["flagged"]) == (
            0,
            "a new meaning",
            [],
            [],
        )
        assert file["warnings"][: len(reasons)] == [
            {"rule": it["rule"], "message": f"{it['message']}; signed off: a new meaning"} for it in reasons
        ]


def test_it_holds_whatever_the_order_quoting_and_line_ends(repo):
    repo.commit({FILE: as_csv(with_notes(TRUSTED))})
    header, *rows = with_notes(POISONED)
    repo.write(FILE, as_csv([header, *rows]))
    sign_off(repo)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        shuffled = np.array([header, *rng.permutation(rows)])[:, rng.permutation(len(header))]
        text = as_csv(shuffled.tolist(), quoting=csv.QUOTE_ALL).replace("\n", "\r\n")
        (repo.path / FILE).write_bytes(text.encode())
        assert check(repo).file["signed_off"] == "a new meaning"


@pytest.mark.parametrize("column", [0, 1, 2, -1], ids=["id", "ignored", "number", "label"])
@pytest.mark.parametrize("version", ["current", "trusted"])
def test_an_edit_of_any_cell_of_either_version_lapses_it(repo, column, version):
    versions = {"trusted": with_notes(TRUSTED), "current": with_notes(POISONED)}
    repo.commit({FILE: as_csv(versions["trusted"]), POLICY: policy(FILE, more="ignore: [note]")})
    repo.write(FILE, as_csv(versions["current"]))
    sign_off(repo)
    row = versions[version][5]
    row[column] = {0: "other", 1: "other", 2: "0.5", -1: "ash" if row[-1] != "ash" else "birch"}[column]
    if version == "trusted":
        repo.commit({FILE: as_csv(versions["trusted"])})
    repo.write(FILE, as_csv(versions["current"]))
    assert check(repo).code == 1


def test_a_row_swapped_for_a_copy_of_another_lapses_it(repo):
    lines = POISONED.csv().splitlines(keepends=True)
    repo.write(FILE, "".join([*lines, lines[1]]))
    sign_off(repo)
    repo.write(FILE, "".join([*lines, lines[2]]))
    assert check(repo).code == 1


def test_a_change_cannot_sign_itself_off(repo):
    sign_off(repo)
    repo.commit()
    outcome = check(repo, "--head", "HEAD", "--policy-from", "HEAD^")
    assert (outcome.code, "cannot approve itself" in outcome.stdout) == (1, True)


def test_under_another_commits_policy_the_hint_says_what_makes_a_sign_off_count(repo):
    def report():
        return repo.guard("check", "--policy-from", "HEAD", "--emit", "never")

    repo.write(FILE, replace(TRUSTED, labels=np.where(TRUSTED.labels == "ash", "birch", TRUSTED.labels)))
    hint = report().stdout
    assert ("no effect until it is merged" in hint, "sign it off" in hint) == (True, False)
    pasted = repo.guard(*shlex.split(hint.rpartition("securelearn-guard ")[2]))
    assert ("no effect until HEAD has it" in pasted.stdout, report().code) == (True, 1)
    repo.git("add", ACCEPTED)
    repo.git("commit", "-m", "Sign off")
    assert report().code == 0


@pytest.mark.parametrize("args", [(), ("--base", "HEAD")], ids=["by hand", "as the Action suggests"])
def test_one_entry_covers_a_pinned_base_and_the_latest_change(repo, args):
    repo.git("tag", "v1")
    repo.commit({FILE: HONEST, POLICY: policy(FILE, more="base: v1")})
    repo.write(FILE, HONEST + flip(sample(120, seed=2), 0.5))
    assert "move the policy's `base`" in sign_off(repo, *args).stdout
    repo.commit()
    assert (len(entries(repo)), check(repo, "--head", "HEAD").file["signed_off"]) == (1, "a new meaning")


def test_history_lets_it_in_and_starts_its_sum_again(repo):
    signed = repo.commit(message="Poison")
    repo.commit({FILE: POISONED + sample(60, seed=2)}, "More")
    assert repo.guard("history", FILE).code == 1
    sign_off(repo, "--head", signed)
    outcome = repo.guard("history", FILE, "--format", "json")
    assert (outcome.code, outcome.report["sum"]["against"]) == (0, signed[:10])
    assert [it["alone"]["signed_off"] for it in outcome.report["commits"]] == [None, "a new meaning", None]


def test_rows_may_move_between_the_shards_of_a_folder(repo):
    repo.commit({FILE: TRUSTED, "data/a.csv": TRUSTED, POLICY: policy("data")})
    header, *rows = POISONED.csv().splitlines(keepends=True)
    for cut in 300, 100:
        repo.write("data/a.csv", "".join([header, *rows[:cut]]))
        repo.write("data/b.csv", "".join([header, *rows[cut:]]))
        if cut == 300:
            sign_off(repo, file="data")
        assert check(repo).file["signed_off"] == "a new meaning"


def test_a_deletion_can_be_signed_off(repo):
    repo.commit({FILE: TRUSTED, POLICY: policy(FILE, more="policy: {rules: {deletion: fail}}")})
    assert staged(repo, {FILE: None}).code == 1
    sign_off(repo)
    assert staged(repo).code == 0


def test_a_broken_trusted_version_is_told_from_another(repo):
    repo.commit({FILE: TRUSTED.csv() + "1,2\n"})
    repo.write(FILE, flip(TRUSTED))
    sign_off(repo)
    assert check(repo).code == 0
    repo.commit({FILE: TRUSTED.csv() + "1,3\n"})
    repo.write(FILE, flip(TRUSTED))
    assert check(repo).code == 1


def test_no_repair_undoes_what_was_signed_off(repo):
    sign_off(repo)
    assert repo.guard("sanitize", FILE, "--in-place").code == 0
    assert (repo.path / FILE).read_text() == POISONED.csv()


def test_nothing_is_recorded_twice_or_for_a_pass(repo):
    sign_off(repo)
    assert "signed off already" in sign_off(repo).stdout
    repo.write(FILE, HONEST)
    assert "the check passes" in sign_off(repo).stdout
    assert len(entries(repo)) == 1


@pytest.mark.parametrize(("data", "code"), [(HONEST, 0), (POISONED + sample(3, seed=2), 1)])
def test_nothing_is_hashed_for_a_pass_or_for_another_number_of_rows(repo, monkeypatch, data, code):
    sign_off(repo)
    monkeypatch.setattr(signoff, "row_hashes", None)
    repo.write(FILE, data)
    assert check(repo).code == code


def test_a_stored_digest_never_changes(repo):
    repo.commit(
        {
            FILE: "x,town,label\n1,Ayr,a\n2,,b\n",
            POLICY: policy(FILE, more="policy: {rules: {deletion: fail}}"),
        }
    )
    repo.git("rm", "--force", FILE)
    sign_off(repo)
    trusted = "17091a4fb50aed7c7a7299f87aa591f174b4cc4e7b283354cf02bfdf8ec22d08"
    assert entries(repo)[0]["digest"] == f"change:0:none:{trusted}"


def test_a_change_that_needs_sign_off_gets_no_copy_and_a_command_that_works(repo, monkeypatch):
    def review(*args, real=pipeline.review):
        done = real(*args)
        reasons = tuple(replace(reason, needs_sign_off=True) for reason in done.result.reasons)
        return replace(done, result=replace(done.result, reasons=reasons))

    monkeypatch.setattr(pipeline, "review", review)
    outcome = repo.guard("check", "--emit", "always", "--also", "html=page.html")
    assert (outcome.code, list(repo.path.rglob("*sanitized*"))) == (1, [])
    assert repo.guard(*shlex.split(outcome.stdout.rpartition("securelearn-guard ")[2])).code == 0
    assert check(repo).code == 0


@pytest.mark.parametrize(
    "args", ["--change --all", "--change --line 5", "--all --id 0123456789ab", "--change --head="]
)
def test_a_bad_choice_records_nothing(repo, args):
    assert repo.guard("accept", FILE, "--reason", "seen", *args.split()).code == 2
    assert not (repo.path / ACCEPTED).exists()


@pytest.mark.parametrize("ending", [".npz", ".parquet"])
def test_it_follows_the_values_of_a_packed_file(repo, ending):
    def save(data):
        if ending == ".npz":
            data.save(repo.path / file)
        else:
            pd.read_csv(io.StringIO(data.csv())).to_parquet(repo.path / file)

    file = f"packed{ending}"
    save(TRUSTED)
    repo.commit()
    save(POISONED)
    sign_off(repo, file=file)
    features, labels = POISONED.features[::-1].copy(), POISONED.labels[::-1]
    save(Data(features, labels))
    assert check(repo, file).file["signed_off"] == "a new meaning"
    features[0, 0] += 0.0001
    save(Data(features, labels))
    assert check(repo, file).code == 1


def test_a_commit_that_left_the_file_alone_is_refused(repo):
    repo.commit({FILE: TRUSTED, "README": "words"})
    outcome = repo.guard("accept", FILE, "--change", "--head", "HEAD", "--reason", "seen")
    assert (outcome.code, outcome.stderr) == (2, "error: the commit HEAD did not change train.csv\n")
