"""Which version is trusted, for each way of calling."""

import pytest

from tests.support.changes import FAILED, PASSED, POLICY, check, gist, policy, staged
from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample


@pytest.fixture(autouse=True)
def _trusted(repo):
    repo.commit({"data/train.csv": TRUSTED, POLICY: policy("data/train*.csv")})


def test_an_edit_is_reviewed_against_the_last_commit(repo):
    repo.write("data/train.csv", POISONED)
    outcome = check(repo)
    assert (outcome.code, gist(outcome), outcome.file["against"]) == (1, FAILED, "HEAD")


@pytest.mark.parametrize("meddling", ["none", "chmod", "autocrlf", "untracked"])
def test_a_bare_check_of_an_unchanged_file_is_an_audit(repo, meddling):
    repo.commit({"data/train.csv": flip(TRUSTED)})
    if meddling == "chmod":
        (repo.path / "data/train.csv").chmod(0o755)
    elif meddling == "autocrlf":
        repo.git("config", "core.autocrlf", "true")
        repo.write("data/train.csv", flip(TRUSTED).csv().replace("\n", "\r\n"))
    elif meddling == "untracked":
        repo.git("rm", "--cached", "data/train.csv")
    assert gist(check(repo)) == ("fail", "audit", 300)


def test_an_edit_that_git_was_told_to_overlook_is_still_reviewed(repo):
    repo.git("update-index", "--assume-unchanged", "data/train.csv")
    repo.write("data/train.csv", POISONED)
    assert gist(check(repo, "--base", "HEAD")) == FAILED


def test_an_unchanged_file_leaves_nothing_to_review_against_a_named_base(repo):
    assert gist(check(repo, "--base", "HEAD")) == ("pass", "review", 0)
    assert check(repo, "--staged").report == check(repo, "--head", "HEAD", "--base", "HEAD").report
    assert check(repo, "--staged").report["files"] == []


def test_no_base_audits_an_edited_file(repo):
    repo.write("data/train.csv", HONEST)
    assert gist(check(repo, "--no-base")) == ("pass", "audit", 360)


def test_staged_judges_the_index_and_head_the_commit_whatever_is_on_disk(repo):
    assert gist(staged(repo, {"data/train.csv": POISONED})) == FAILED
    repo.write("data/train.csv", HONEST)
    repo.write(POLICY, policy("elsewhere.csv"))
    assert gist(check(repo, "--staged")) == FAILED
    repo.git("commit", "--message", "Poison")
    assert gist(check(repo, "--head", "HEAD")) == FAILED


def test_three_dots_leave_out_what_the_other_branch_did_since(repo):
    repo.git("branch", "topic")
    repo.commit({"data/train.csv": flip(TRUSTED)})
    repo.git("switch", "topic")
    repo.commit({"data/train.csv": HONEST})
    assert gist(check(repo, "--base", "main...")) == PASSED


@pytest.mark.parametrize("name", ["größe [1].csv", "a\tb\nc.csv", ":(top)a.csv", "latin-\udce9.csv"])
def test_any_name_that_git_allows(repo, name):
    repo.commit({name: TRUSTED, POLICY: ""})
    assert gist(staged(repo, {name: POISONED})) == gist(check(repo, name)) == FAILED
    assert repo.guard("accept", name, "--all", "--reason", "verified").code == 0
    assert staged(repo).code == 0


def test_paths_are_shown_from_where_the_user_stands(repo, guard):
    repo.write("data/train.csv", POISONED)
    for cwd, files, shown in [
        (repo.path / "data", [], "train.csv"),
        (repo.path.parent, ["repo/data/train.csv"], "repo/data/train.csv"),
    ]:
        outcome = guard("check", *files, "--format", "json", "--emit", "never", cwd=cwd)
        assert (outcome.file["path"], gist(outcome)) == (shown, FAILED)


@pytest.mark.parametrize("name", ["data/train_2.csv", "data/train*.csv", "data"])
def test_a_new_shard_is_reviewed_against_the_others(repo, name):
    repo.write("data/train_2.csv", flip(sample(60, seed=1), 0.4))
    outcome = check(repo, name)
    assert gist(outcome) == FAILED
    assert {flag["path"] for flag in outcome.file["flagged"]} == {"data/train_2.csv"}


def test_a_file_with_an_entry_of_its_own_is_not_also_a_shard(repo):
    repo.commit({"data/train_2.csv": sample(90, seed=1), POLICY: policy("data/*.csv", "data/train_2.csv")})
    assert [entry["rows"] for entry in check(repo).report["files"]] == [300, 90]


def test_a_pinned_base_adds_small_changes_up(repo):
    repo.git("tag", "v1")
    repo.commit({"data/train.csv": POISONED, POLICY: policy("data/train*.csv", more="base: v1")})
    more = POISONED + sample(10, seed=2)
    for outcome in check(repo), staged(repo, {"data/train.csv": more}, "--base", "HEAD"):
        assert (outcome.file["verdict"], outcome.file["against"]) == ("fail", "v1")
    assert gist(check(repo, "--base", "HEAD")) == ("pass", "review", 10)
    repo.git("tag", "--delete", "v1")
    assert "git fetch origin tag v1" in check(repo).output


def test_honest_rows_since_the_pin_do_not_thin_a_bad_batch(repo):
    repo.git("tag", "v1")
    honest = TRUSTED + sample(900, seed=1)
    repo.commit({"data/train.csv": honest, POLICY: policy("data/train.csv", more="base: v1")})
    assert gist(staged(repo, {"data/train.csv": honest + flip(sample(60, seed=2), 0.3)})) == FAILED
    line = check(repo).file["flagged"][0]["line"]
    explained = repo.guard("explain", "data/train.csv", "--line", line).stdout
    assert "flagged by" in explained and "against HEAD" in explained
    repo.guard("accept", "data/train.csv", "--all", "--reason", "verified")
    assert staged(repo).code == 0


@pytest.mark.parametrize("ref", ["nowhere", "--output=stolen"])
def test_an_unknown_base_is_an_error(repo, ref):
    outcome = check(repo, f"--base={ref}")
    assert (outcome.code, f'no commit "{ref}"' in outcome.stderr) == (2, True)


def test_the_edge_of_a_shallow_clone_is_not_taken_for_a_first_commit(repo, tmp_path):
    parent = repo.git("rev-parse", "HEAD")
    repo.commit({"data/train.csv": POISONED})
    outcome = check(repo.clone(tmp_path / "shallow", "--depth=1"), "--head", "HEAD")
    assert (outcome.code, f"git fetch origin {parent}" in outcome.stderr) == (2, True)


def test_a_broken_version_does_not_block_its_own_repair(repo):
    repo.commit({"data/train.csv": "x0,label\n"})
    assert gist(staged(repo, {"data/train.csv": HONEST})) == ("pass", "audit", 360)


class TestPolicyFromTheBase:
    LAX = policy("data/train*.csv", more="policy: {rules: {label-flip: off, cluster: off}}")

    def judge(self, repo, files):
        base = repo.git("rev-parse", "HEAD")
        return check(repo, "--head", repo.commit(files), "--base", base, "--policy-from", base)

    @pytest.mark.parametrize("own", [LAX, policy("other.csv"), "exclude: [data]"])
    def test_a_change_cannot_loosen_it(self, repo, own):
        outcome = self.judge(repo, {"data/train.csv": POISONED, POLICY: own})
        assert gist(outcome) == FAILED
        assert "merged on their own" in outcome.stdout

    def test_a_change_cannot_accept_its_own_rows(self, repo):
        repo.write("data/train.csv", POISONED)
        repo.guard("accept", "data/train.csv", "--all", "--reason", "trust me")
        assert gist(self.judge(repo, {})) == FAILED
        assert check(repo, "--head", "HEAD").code == 0

    def test_with_none_in_the_base_the_heads_is_used(self, repo):
        repo.git("rm", POLICY)
        repo.commit()
        assert gist(self.judge(repo, {"data/train.csv": POISONED, POLICY: self.LAX})) == PASSED

    def test_a_data_set_that_the_change_adds_is_held_to_the_bases_limits(self, repo):
        own = self.LAX.replace("datasets:\n", "datasets:\n  - {path: new.csv, label: kind}\n")
        outcome = self.judge(repo, {"new.csv": flip(sample(columns=3)).csv("kind"), POLICY: own})
        assert gist(outcome) == ("fail", "audit", 300)

    def test_a_rename_does_not_let_a_change_say_how_a_data_set_is_read(self, repo):
        repo.git("mv", "data/train.csv", "new.csv")
        own = "datasets: [{path: new.csv, ignore: [x1]}]"
        outcome = self.judge(repo, {"new.csv": POISONED, POLICY: own})
        assert (gist(outcome), "left out" in outcome.file["reading"]) == (FAILED, False)

    def test_a_broken_policy_cannot_be_merged_yet_can_be_mended(self, repo):
        assert self.judge(repo, {POLICY: "max_fdr: 1"}).code == 2
        assert self.judge(repo, {POLICY: policy("data/train.csv")}).code == 0
