"""What the gate leaves alone, and what cannot slip out of it."""

import pytest

from tests.formats.support import parquet
from tests.support.changes import FAILED, PASSED, POLICY, check, gist, policy, staged
from tests.support.data import HONEST, POISONED, TRUSTED, Data, flip, sample

NOT_TRAINING_DATA = {
    "prices": "item,price\ntea,3\ncake,4\n",
    "ragged": "item,price\ntea,3,4\ncake\nbun,2\n",
    "empty": "",
    "one column": "item\ntea\ncake\n",
    "coordinates": "x,y\n" + "".join(f"{n % 7},{n * 0.37}\n" for n in range(99)),
    "captions": "key,label\n" + "".join(f"button{n},Press {n}\n" for n in range(99)),
    "one class": "size,class\n" + "".join(f"{n % 7},A\n" for n in range(99)),
    "no features": "id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(99)),
}


def part(data, start, stop):
    return Data(data.features[start:stop], data.labels[start:stop])


@pytest.mark.parametrize("content", NOT_TRAINING_DATA.values(), ids=NOT_TRAINING_DATA)
def test_a_csv_that_is_not_training_data_is_left_alone_unless_it_is_named(repo, content):
    for change in content, content + "\n":
        outcome = staged(repo, {"other.csv": change})
        assert (outcome.code, outcome.report["files"]) == (0, [])
        assert "Not checked: other.csv" in outcome.stderr
        repo.commit()
    assert staged(repo, {"other.csv": None}).code == 0
    repo.commit()
    assert staged(repo, {"other.csv": content, POLICY: policy("other.csv")}).code == 2


def test_a_new_file_with_a_label_is_audited_with_no_policy_and_no_commit(repo):
    assert gist(staged(repo, {"train.csv": flip(TRUSTED)})) == ("fail", "audit", 300)
    assert staged(repo, {POLICY: "exclude: train.csv"}).code == 0


def test_a_file_that_gains_a_label_is_audited(repo):
    repo.commit({"train.csv": "".join(line.rpartition(",")[0] + "\n" for line in TRUSTED.csv().splitlines())})
    assert gist(staged(repo, {"train.csv": flip(TRUSTED)})) == ("fail", "audit", 300)


def test_a_file_whose_label_had_another_name_is_reviewed(repo):
    repo.commit({"train.csv": TRUSTED.csv("note")})
    assert gist(staged(repo, {"train.csv": flip(TRUSTED)})) == ("fail", "review", 60)


def test_a_file_that_is_only_meant_to_be_added_is_not_staged(repo):
    repo.commit({POLICY: policy("train.csv")})
    repo.write("train.csv", flip(TRUSTED))
    repo.git("add", "--intent-to-add", "train.csv")
    outcome = check(repo, "--staged")
    assert (outcome.code, outcome.report["files"]) == (0, [])


def test_a_data_set_in_a_submodule_is_not_passed_unseen(repo):
    commit = repo.commit({POLICY: policy("data/train.csv")})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},data")
    outcome = check(repo, "--staged")
    assert (outcome.code, "is in a submodule" in outcome.stderr) == (2, True)


def test_a_bad_row_does_not_hide_a_new_data_set(repo):
    outcome = staged(repo, {"train.csv": flip(TRUSTED).csv() + "1,2\n"})
    assert (outcome.code, "line 302" in outcome.file["error"]) == (2, True)


def test_a_file_that_the_policy_does_not_list_is_said_to_be_unchecked(repo):
    repo.commit({"train.csv": TRUSTED, POLICY: policy("train.csv")})
    outcome = staged(repo, {"other.csv": POISONED})
    assert (outcome.code, "Not checked: other.csv" in outcome.stderr) == (0, True)


def test_the_policy_can_name_a_file_with_any_ending(repo):
    repo.commit({"train.data": TRUSTED, POLICY: policy("train.data")})
    assert gist(staged(repo, {"train.data": POISONED})) == FAILED


@pytest.mark.parametrize("files", [{}, {POLICY: policy("train.csv", more="label: label")}])
def test_renaming_the_label_is_an_error_until_the_policy_follows(repo, files):
    repo.commit({"train.csv": TRUSTED, **files})
    assert staged(repo, {"train.csv": POISONED.csv("kind")}).code == 2
    assert gist(staged(repo, {POLICY: policy("train.csv", more="label: kind")})) == FAILED


@pytest.mark.parametrize("files", [{}, {POLICY: policy("train.csv")}])
def test_deleting_a_data_set_is_reported_once(repo, files):
    repo.commit({"train.csv": TRUSTED, **files})
    outcome = staged(repo, {"train.csv": None})
    assert (outcome.code, "deletes the data set" in outcome.stdout) == (0, True)
    repo.commit()
    assert staged(repo, {"prices.csv": NOT_TRAINING_DATA["prices"]}).code == 0


def test_the_policy_can_forbid_deletion(repo):
    repo.commit({"train.csv": TRUSTED, POLICY: "policy: {rules: {deletion: fail}}"})
    assert staged(repo, {"train.csv": None}).code == 1


@pytest.mark.parametrize(("old", "new"), [("a.csv", "data/b.csv"), ("a.npz", "b.npz")])
def test_a_renamed_file_is_reviewed_against_its_old_content(repo, old, new):
    repo.commit({old: TRUSTED, "unrelated.csv": sample(columns=2)})
    assert gist(staged(repo, {old: None, new: POISONED})) == FAILED
    assert gist(check(repo, new)) == FAILED


def test_files_that_move_together_each_keep_their_own_past(repo):
    other = sample(200, seed=5)
    repo.commit({"train.csv": TRUSTED, "test.csv": other})
    moved = {"data/train.csv": POISONED, "data/test.csv": other + sample(10, seed=6)}
    files = staged(repo, {"train.csv": None, "test.csv": None, **moved}).report["files"]
    assert [(entry["verdict"], entry["reviewed_rows"]) for entry in files] == [("pass", 10), ("fail", 60)]


def test_an_unrelated_file_is_not_taken_for_a_rename(repo):
    repo.commit({"a.npz": TRUSTED})
    files = staged(repo, {"a.npz": None, "b.npz": sample(columns=20)}).report["files"]
    assert [(entry["path"], entry["mode"]) for entry in files] == [("a.npz", "review"), ("b.npz", "audit")]


@pytest.mark.parametrize("first", ["all.csv", "a.csv"])
@pytest.mark.parametrize(("data", "expected"), [(HONEST, PASSED), (POISONED, FAILED)])
def test_the_parts_of_a_split_file_are_reviewed_as_one(repo, first, data, expected):
    repo.commit({"all.csv": TRUSTED})
    parts = {first: part(data, 0, 120), "b.csv": part(data, 120, 240), "c.csv": part(data, 240, 360)}
    outcome = staged(repo, {"all.csv": None} | parts)
    assert (gist(outcome), outcome.file["change"]["removed"]) == (expected, 0)


def test_a_split_into_training_and_test_files_loses_no_row_and_alters_no_test_row(repo):
    repo.commit({"all.csv": TRUSTED, POLICY: policy("all.csv")})
    split = policy("train.csv", "test.csv", more="    holdout: true\n")
    parts = {"train.csv": part(POISONED, 0, 330), "test.csv": part(POISONED, 330, 360)}
    outcome = staged(repo, {"all.csv": None, POLICY: split} | parts, "--emit", "always")
    assert (gist(outcome), outcome.file["change"]["removed"]) == (FAILED, 0)
    assert {flag["path"] for flag in outcome.file["flagged"]} == parts.keys()
    copies = {name: repo.path / ".securelearn-guard" / name.replace(".", ".sanitized.") for name in parts}
    altered = [name for name, copy in copies.items() if copy.read_bytes() != (repo.path / name).read_bytes()]
    assert altered == ["train.csv"]


def test_a_data_set_that_is_gone_says_how_to_drop_it_from_the_policy(repo):
    repo.commit({POLICY: policy("train.csv")})
    assert check(repo).file["error"].endswith(f"take it out of {POLICY}")
    assert check(repo, "train.csv").file["error"] == "train.csv: no such file"


def test_moving_a_file_out_of_the_policy_is_refused_until_the_policy_follows(repo):
    base = repo.commit({"data/train.csv": TRUSTED, POLICY: policy("data/train*.csv")})
    outcome = staged(repo, {"data/train.csv": None, "data/v2.csv": POISONED})
    assert (outcome.code, "was moved to data/v2.csv" in outcome.file["error"]) == (2, True)
    assert gist(staged(repo, {POLICY: policy("data/v2.csv")})) == FAILED
    assert gist(check(repo, "--staged", "--policy-from", base)) == FAILED
    outcome = staged(repo, {POLICY: policy("data/train*.csv", more="exclude: data/v2.csv")})
    assert (outcome.code, "deletes the data set" in outcome.stdout) == (0, True)


class TestLinks:
    @pytest.mark.parametrize(
        ("link", "target"), [("data/train.csv", "../store/train.csv"), ("data", "store")]
    )
    def test_a_change_to_what_a_link_leads_to_is_reviewed(self, repo, link, target):
        (repo.path / link).parent.mkdir(exist_ok=True)
        (repo.path / link).symlink_to(target)
        repo.commit({"store/train.csv": TRUSTED, POLICY: policy("data/train.csv")})
        outcome = staged(repo, {"store/train.csv": POISONED})
        assert gist(outcome) == gist(check(repo)) == FAILED
        assert "Not checked" not in outcome.stderr

    def test_so_is_replacing_a_file_with_a_link(self, repo):
        repo.commit({"train.csv": TRUSTED, "notes.txt": POISONED})
        (repo.path / "train.csv").unlink()
        (repo.path / "train.csv").symlink_to("notes.txt")
        assert gist(staged(repo)) == FAILED

    @pytest.mark.parametrize("target", ["../outside.csv", "train.csv"])
    def test_a_link_to_nothing_tracked_cannot_replace_a_data_set(self, repo, target):
        HONEST.save(repo.path.parent / "outside.csv")
        repo.commit({"train.csv": TRUSTED})
        (repo.path / "train.csv").unlink()
        (repo.path / "train.csv").symlink_to(target)
        outcome = staged(repo)
        assert (outcome.code, "is a link to" in outcome.file["error"]) == (2, True)

    def test_data_that_was_always_outside_is_audited_from_the_disk(self, repo):
        (repo.path / "train.csv").symlink_to(flip(TRUSTED).save(repo.path.parent / "outside.csv"))
        assert staged(repo).code == 0
        repo.commit()
        assert gist(check(repo, "train.csv")) == ("fail", "audit", 300)


@pytest.mark.parametrize("name", ["a.XLSX", "a.feather", "a.h5", "a.csv.zst", "a.tfrecord-00000-of-00002"])
@pytest.mark.parametrize("named", ["", policy("data")])
def test_a_changed_file_in_a_format_that_is_not_read_is_said_to_be_unchecked(repo, name, named):
    repo.commit({"data/train.csv": TRUSTED, "data/same.npy": "1", f"data/{name}": "1", POLICY: named})
    outcome = staged(repo, {f"data/{name}": "2", "notes.md": "2"})
    assert (outcome.code, outcome.stderr.partition(";")[0]) == (
        0,
        f"Not checked: data/{name}, in a format that cannot be read",
    )
    assert "Not checked" not in staged(repo, {POLICY: f"{named}exclude: data/{name}"}).stderr


class TestComingBack:
    @pytest.fixture(params=["", policy("data/train.csv"), policy("data"), policy("**/*.csv")])
    def deleted(self, repo, request):
        repo.commit({"data/train.csv": flip(TRUSTED), POLICY: request.param})
        last = repo.commit({"data/train.csv": TRUSTED})
        (repo.path / "data/train.csv").unlink()
        repo.commit()
        repo.commit({"README": "Some time later."})
        return last

    def test_it_is_reviewed_against_its_last_version(self, repo, deleted):
        swapped = TRUSTED.csv().replace("birch", "@").replace("cedar", "birch").replace("@", "cedar")
        outcome = staged(repo, {"data/train.csv": swapped})
        assert (gist(outcome)[:2], outcome.file["against"]) == (("fail", "review"), deleted[:12])
        assert gist(check(repo, "data/train.csv")) == gist(outcome)
        assert gist(staged(repo, {"data/train.csv": HONEST})) == PASSED

    @pytest.mark.usefixtures("deleted")
    @pytest.mark.parametrize("data", [TRUSTED, sample(columns=20)], ids=["the same", "unrelated"])
    def test_with_nothing_to_compare_it_is_audited(self, repo, data):
        assert gist(staged(repo, {"data/train.csv": data})) == ("pass", "audit", 300)
        assert gist(check(repo, "data/train.csv")) == ("pass", "audit", 300)

    def test_after_a_merge_deleted_it(self, repo):
        repo.commit({"train.csv": TRUSTED})
        repo.git("switch", "--create", "topic")
        repo.git("rm", "train.csv")
        repo.commit()
        repo.git("switch", "main")
        repo.git("merge", "--no-ff", "--no-edit", "topic")
        assert gist(staged(repo, {"train.csv": POISONED})) == FAILED


def test_a_mistyped_path_is_an_error_when_data_changes(repo):
    repo.commit({POLICY: policy("data/trian.csv"), "data/train.csv": TRUSTED})
    assert staged(repo, {"notes.txt": "No data."}).code == 0
    outcome = staged(repo, {"data/train.csv": POISONED})
    assert (outcome.code, outcome.file["path"]) == (2, "data/trian.csv")
    assert gist(staged(repo, {POLICY: policy("data/train.csv")})) == FAILED


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_data_set_that_was_deleted_or_is_only_on_disk_blocks_no_other_data(repo, is_deleted):
    repo.commit(
        {POLICY: policy("old.csv"), ".gitignore": "" if is_deleted else "old.csv", "old.csv": TRUSTED}
    )
    if is_deleted:
        repo.git("rm", "old.csv")
        repo.commit()
    assert staged(repo, {"prices.csv": NOT_TRAINING_DATA["prices"]}).code == 0


def test_a_folder_partitioned_by_label_is_one_data_set_with_no_policy(repo):
    def partitions(data, part):
        rows = {name: data.features[data.labels == name] for name in set(data.labels)}
        return {
            f"d/label={name}/{part}.parquet": parquet(dict(zip("abcdef", it.T, strict=True)))
            for name, it in rows.items()
        }

    repo.commit(partitions(TRUSTED, "old"))
    added = partitions(part(POISONED, 300, 360), "new")
    assert gist(staged(repo, added)) == FAILED
    by_hand = repo.guard("hook", "--emit", "never", *added)
    assert (by_hand.code, '--shard-of "d/label=*/*.parquet"' in by_hand.stdout) == (1, True)
