"""The Action reviews arrays and images, from git, LFS and DVC's remote."""

import pytest

from tests.support.changes import POLICY, policy
from tests.support.data import POISONED, TRUSTED
from tests.support.images import arrays, misfiled, path_table, pictures, write_all
from tests.support.tools import require

CLEAN, WRONG = pictures(count=15), misfiled()
LAYOUTS = {
    "arrays": ("datasets: [{path: data/X.npy, labels: data/y.npy}]", arrays(TRUSTED), arrays(POISONED), 60),
    "folder": (policy("data"), CLEAN, WRONG, len(WRONG)),
    "table": (
        policy("list.csv"),
        {**CLEAN, "list.csv": path_table(CLEAN)},
        {**WRONG, "list.csv": path_table(CLEAN | WRONG)},
        len(WRONG),
    ),
}


@pytest.mark.parametrize("store", ["git", "lfs", "dvc"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pull_request(hub, action, layout, store):
    rules, before, after, rows = LAYOUTS[layout]
    work = hub.work
    if store == "lfs":
        require("git-lfs")
        work.git("lfs", "install", "--local")
        work.git("lfs", "track", "data/**")
        work.git("config", "--file", ".lfsconfig", "lfs.url", hub.origin.path.as_uri())
    if store == "dvc":
        work.write(".dvc/config", f"[core]\nremote = store\n['remote \"store\"']\nurl = {hub.folder}/store\n")
        work.write(".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")

    def write(files):
        write_all(work.path, files)
        if store == "dvc":
            work.run(require("dvc"), "add", "data", check=True)
            work.run(require("dvc"), "push", check=True)

    write(before)
    hub.push({POLICY: rules})
    hub.switch("topic")
    write(after)
    job = action(hub.propose({}))
    assert [(it["verdict"], it.get("reviewed_rows")) for it in job.files] == [("fail", rows)], job.log
