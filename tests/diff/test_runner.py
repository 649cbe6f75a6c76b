import subprocess
import sys

import pytest

from securelearn_guard.errors import GuardError
from securelearn_guard.runner import runner

CLUSTER = """
import sys
from distributed import LocalCluster

if __name__ == "__main__":
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, host="127.0.0.1", **options) as cluster:
        if sys.argv[1] == "scheduler":
            sys.modules["securelearn_guard"] = None
        else:
            cluster.get_client().run(exec, "import sys; sys.modules['securelearn_guard'] = None")
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""


@pytest.mark.parametrize("lacking", ["scheduler", "worker"])
def test_a_cluster_without_this_package_is_told_to_install_it(tmp_path, lacking):
    (tmp_path / "cluster.py").write_text(CLUSTER)
    command = [sys.executable, tmp_path / "cluster.py", lacking]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster,
        pytest.raises(GuardError, match=rf"{lacking} (\S+ )?cannot import securelearn_guard.*install this"),
    ):
        runner(cluster.stdout.readline().strip())
