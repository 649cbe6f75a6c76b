"""The scripts in hooks/, run by git."""

import shutil

import pytest

from tests.support import PROJECT
from tests.support.changes import ACCEPTED, POLICY, policy
from tests.support.data import HONEST, POISONED, TRUSTED, flip
from tests.support.repo import Repo
from tests.support.tools import require


def refused(outcome):
    return outcome.code != 0 and "FAIL train.csv" in outcome.output


class TestPreCommit:
    @pytest.fixture(autouse=True)
    def _installed(self, repo):
        repo.commit({"train.csv": TRUSTED})
        for name in "pre-commit", "pre-merge-commit":
            shutil.copy(PROJECT / "hooks/pre-commit", repo.path / ".git/hooks" / name)

    @pytest.mark.parametrize("how", ["--all", "train.csv"])
    def test_a_commit_with_an_index_of_its_own(self, repo, how):
        repo.write("train.csv", POISONED)
        assert refused(repo.run("git", "commit", "--message", "More", how))
        repo.write("train.csv", HONEST)
        assert repo.run("git", "commit", "--message", "More", how).code == 0

    def test_in_a_worktree(self, repo, tmp_path):
        repo.git("worktree", "add", tmp_path / "other")
        other = Repo(tmp_path / "other")
        other.write("train.csv", POISONED)
        assert refused(other.run("git", "commit", "--all", "--message", "More"))

    def test_a_clean_merge(self, repo):
        repo.git("switch", "--create", "topic")
        repo.commit({"train.csv": POISONED})
        repo.git("switch", "main")
        assert refused(repo.run("git", "merge", "--no-ff", "--no-edit", "topic"))


class TestPrePush:
    @pytest.fixture(autouse=True)
    def server(self, repo, tmp_path):
        server = Repo.create(tmp_path / "server.git", "--bare")
        repo.git("remote", "add", "origin", server.path.as_uri())
        repo.commit({"train.csv": TRUSTED})
        repo.git("push", "origin", "main", "main:old")
        shutil.copy(PROJECT / "hooks/pre-push", repo.path / ".git/hooks")
        return server

    @pytest.mark.parametrize("ref", ["refs/heads/main", "refs/heads/old", "refs/heads/new", "refs/tags/v1"])
    def test_every_ref_is_checked(self, repo, server, ref):
        before = server.git("for-each-ref")
        honest = repo.commit({"train.csv": HONEST})
        repo.commit({"train.csv": POISONED})
        repo.commit({"README": "The poison is not in the last commit."}, "At last")
        outcome = repo.run("git", "push", "origin", f"{honest}:refs/heads/a", f"HEAD^{{/At last}}:{ref}")
        assert refused(outcome) and "PASS train.csv" in outcome.output
        assert server.git("for-each-ref") == before

    def test_a_first_push_is_audited(self, repo, tmp_path):
        repo.commit({"train.csv": flip(TRUSTED)})
        repo.commit()
        assert refused(repo.run("git", "push", Repo.create(tmp_path / "empty.git", "--bare").path, "main"))

    def test_what_the_remote_has_is_trusted_and_a_branch_may_be_deleted(self, repo):
        repo.commit({"train.csv": POISONED})
        repo.git("push", "--no-verify", "origin", "main")
        for refs in ["main:old", "main:new"], [":old"], ["main"]:
            assert repo.run("git", "push", "origin", *refs).code == 0

    def test_pre_commit_passes_it_every_ref(self, repo):
        repo.commit({".pre-commit-config.yaml": "repos: []"})
        repo.run("pre-commit", "install", "-t", "pre-push", check=True)
        repo.git("branch", "a")
        repo.git("branch", "b", repo.commit({"train.csv": POISONED}))
        assert refused(repo.run("git", "push", "origin", "a", "b"))

    def test_lfs_still_uploads(self, repo, server):
        require("git-lfs")
        repo.git("lfs", "install", "--local", "--skip-repo")
        repo.git("lfs", "track", "*.csv")
        repo.commit({"train.csv": HONEST})
        for _ in range(2):  # the second has no refs to list
            repo.git("push", "origin", "main")
        assert [path.read_text() for path in server.path.glob("lfs/objects/*/*/*")] == [HONEST.csv()]


class TestPreReceive:
    @pytest.fixture(autouse=True)
    def server(self, repo, tmp_path):
        server = Repo.create(tmp_path / "server.git", "--bare")
        repo.git("remote", "add", "origin", server.path.as_uri())
        repo.commit({"train.csv": TRUSTED, POLICY: policy("train.csv")})
        repo.git("push", "origin", "main")
        shutil.copy(PROJECT / "hooks/pre-receive", server.path / "hooks")
        return server

    def push(self, repo, *refs):
        return repo.run("git", "push", "origin", *(refs or ["HEAD"]))

    def test_poison_is_refused_and_nothing_is_written(self, repo, server):
        before = set(server.path.rglob("*"))
        repo.commit({"train.csv": POISONED})
        assert refused(self.push(repo))
        assert set(server.path.rglob("*")) == before
        mended = repo.commit({"train.csv": HONEST})
        assert self.push(repo).code == 0
        assert server.git("rev-parse", "main") == mended

    def test_a_first_push_is_audited(self, repo, server):
        server.git("update-ref", "-d", "refs/heads/main")
        repo.commit({"train.csv": flip(TRUSTED)})
        assert refused(self.push(repo))

    @pytest.mark.parametrize("ref", ["refs/heads/topic", "refs/tags/v1"])
    def test_a_new_ref_is_reviewed_against_the_main_branch(self, repo, ref):
        repo.commit({"train.csv": POISONED, POLICY: policy("other.csv")})
        repo.commit({"README": "The poison is not in the last commit."})
        assert refused(self.push(repo, f"HEAD:{ref}"))

    def test_accepted_rows_count_once_they_are_pushed_on_their_own(self, repo):
        repo.write("train.csv", POISONED)
        repo.guard("accept", "train.csv", "--all", "--reason", "verified")
        repo.git("add", ACCEPTED, ".gitattributes")
        repo.git("commit", "--message", "Accept")
        repo.commit()
        outcome = self.push(repo)
        assert refused(outcome) and "cannot approve itself" in outcome.output
        assert self.push(repo, "HEAD^:main").code == 0
        assert self.push(repo).code == 0

    def test_a_branch_may_catch_up_with_the_main_one_and_be_deleted(self, repo, server):
        repo.git("push", "origin", "HEAD:topic")
        server.git("fetch", repo.path, f"{repo.commit({'train.csv': POISONED})}:main")
        assert self.push(repo, "HEAD:topic").code == 0
        assert self.push(repo, ":topic").code == 0

    def test_data_in_lfs(self, repo):
        require("git-lfs")
        repo.git("lfs", "install", "--local")
        repo.git("lfs", "track", "*.csv")
        repo.commit({"train.csv": POISONED})
        assert refused(self.push(repo))
