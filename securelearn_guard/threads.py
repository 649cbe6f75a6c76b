"""Work on rows a chunk at a time, on every core. NumPy lets go of the interpreter's lock as it works."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

from threadpoolctl import threadpool_limits

CHUNK_ROWS = 8_192
CHUNK_CELLS = 2_000_000
MAX_THREADS = 8  # each holds a chunk's temporary arrays


def serial_blas() -> AbstractContextManager[object]:
    """Our matrices are small, and BLAS's own threads stall on them as soon as another program is busy."""
    return threadpool_limits(1, "blas")


def side_by_side[Outcome, Other](
    first: Callable[[], Outcome], second: Callable[[], Other]
) -> tuple[Outcome, Other]:
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def in_chunks[Outcome](work: Callable[[slice], Outcome], rows: int, width: int) -> list[Outcome]:
    """The outcomes in order. The chunks do not depend on the machine, and there is at least one."""
    step = max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, width)))
    chunks = [slice(start, start + step) for start in range(0, max(1, rows), step)]
    if len(chunks) == 1:
        return [work(chunks[0])]
    with serial_blas():
        return in_parallel(work, chunks)


def in_parallel[Item, Outcome](work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """The outcomes in order. Of several errors, the first in that order is raised."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(min(cores, MAX_THREADS)) as pool:
        return list(pool.map(work, items))
