"""Run a function on each shard: in this process, or on Dask Distributed."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, Protocol

from securelearn_guard.errors import GuardError


class Runner(Protocol):
    def __call__[Item, Outcome](
        self, work: Callable[[Item], Outcome], items: Iterable[Item], /
    ) -> Iterator[Outcome]:
        """Like `map`, here or on a cluster, so all of it must pickle. `work` may be run twice."""


CONNECT_SECONDS = 10
WORKER_SECONDS = 60

# By default Dask has glibc give back each freed array at once, so that workers keep mapping memory anew.
_LOCAL_SETTINGS = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.worker.profile.enabled": False,
}
_INSTALL = "install this release of securelearn-guard on the scheduler and on every worker"


def runner(scheduler: str | None) -> Runner:
    return map if scheduler is None else partial(_on_cluster, _client(scheduler))


@cache
def _client(scheduler: str) -> Any:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise GuardError("--scheduler needs Dask: run `pip install '.[dask]'` in your clone") from error
    if scheduler == "local":
        with dask.config.set(_LOCAL_SETTINGS):
            # One thread a worker, so that a process holds one shard at a time.
            return Client(
                threads_per_worker=1,
                dashboard_address=None,
                # Even with no dashboard, the scheduler would claim port 8787 and warn if it is taken.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
                set_as_default=False,
            )
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise GuardError(f"cannot use the Dask scheduler at {scheduler}: {error}") from error
    if problems := _unfit(client):
        client.close()
        raise GuardError(f"cannot use the Dask cluster at {scheduler}: {problems[0]}; {_INSTALL}")
    return client


def _unfit(client: Any) -> list[str]:
    """What keeps the cluster from running our tasks. The scheduler unpickles them too."""

    # Nested, so that it is pickled whole and runs where this package is missing.
    def probe() -> str:
        from importlib import metadata

        try:
            __import__("securelearn_guard.pipeline")
            return f"has release {metadata.version('securelearn-guard')}"
        except metadata.PackageNotFoundError:
            return ""  # run from a folder of source, which has no release to compare
        except ImportError as error:
            return f"cannot import {error.name or error}"

    ours = probe()
    found = {"the scheduler": client.run_on_scheduler(probe)}
    found |= {f"worker {address}": answer for address, answer in client.run(probe).items()}
    return [
        f"{who} {answer}"
        for who, answer in found.items()
        if answer.startswith("cannot") or (ours and answer not in ("", ours))
    ]


def _on_cluster[Item, Outcome](
    client: Any, work: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[Outcome]:
    """Dask runs a task again if its worker dies, before or after it has finished."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    ahead = 2 * max(1, sum(client.nthreads().values()))  # finished results wait in the workers' memory
    pending: deque[Any] = deque()
    try:
        for item in items:
            with warnings.catch_warnings():
                # It is large only by a few bytes for each row of a shard.
                warnings.filterwarnings("ignore", "Sending large graph")
                # Inside a partial, an item is not taken apart as Dask looks for other tasks in it.
                pending.append(client.submit(partial(work, item), pure=False))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except ImportError as error:  # from a worker that joined later
        raise GuardError(f"a Dask worker cannot run the check ({error}); {_INSTALL}") from error
    except (KilledWorker, CancelledError) as error:
        raise GuardError(f"the Dask cluster could not finish a shard; is it too large? {error}") from error
