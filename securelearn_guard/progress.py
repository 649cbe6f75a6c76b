"""The steps of long work deep in a check. They go to a logger, which the command's progress line shows."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG = logging.getLogger(__name__)


def report_step(step: str) -> None:
    _LOG.info(step)


@contextmanager
def listening(tell: Callable[[str], None]) -> Iterator[None]:
    """Hands each step, from any thread, to `tell` instead of the log."""

    def divert(record: logging.LogRecord) -> bool:
        tell(record.getMessage())
        return False

    level = _LOG.level
    _LOG.setLevel(logging.INFO)
    _LOG.addFilter(divert)
    try:
        yield
    finally:
        _LOG.removeFilter(divert)
        _LOG.setLevel(level)
