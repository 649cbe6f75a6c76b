"""Exit codes, printing and the progress line. Text is escaped here, so no log takes it for a command."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from securelearn_guard.phrases import shorten
from securelearn_guard.progress import listening
from securelearn_guard.report.escape import terminal
from securelearn_guard.result import FileResult

PATIENCE = 1.0  # seconds before the progress line appears
_ERASE = "\r\x1b[K"


class Exit(IntEnum):
    """The command's exit codes."""

    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    BUG = 3
    INTERRUPTED = 130


def exit_code(results: Iterable[FileResult], exit_zero: bool = False) -> Exit:
    """The highest of the results' codes."""
    codes = {"pass": Exit.PASSED, "fail": Exit.PASSED if exit_zero else Exit.FAILED, "error": Exit.BAD_INPUT}
    return max((codes[result.verdict] for result in results), default=Exit.PASSED)


def say(*lines: str) -> None:
    """Print lines to standard output, escaped."""
    show("".join(f"{terminal(line)}\n" for line in lines))


def complain(*lines: str) -> None:
    """Print lines to standard error, escaped."""
    for line in lines:
        click.echo(terminal(line), err=True)


def show(report: str) -> None:
    """Print a rendered report, which has escaped its own text."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        click.echo(report.encode(encoding, "backslashreplace").decode(encoding), nl=False, color=True)
    except BrokenPipeError:  # as in `check | head`; the exit code must still be the verdict's
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def is_watched() -> bool:
    """Whether standard output is a person's terminal, and no log. Some CI services give their jobs one."""
    return sys.stdout.isatty() and not any(map(os.environ.get, ("CI", "TF_BUILD", "JENKINS_URL")))


def wants_colour() -> bool:
    """Whether standard output should get colour."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A progress line on a terminal. It yields a function that takes the name of the step under way."""
    steps = ["working"]
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield steps.append
        return
    done = threading.Event()
    painter = threading.Thread(target=_paint, args=(steps, done), daemon=True)
    painter.start()
    try:
        with listening(steps.append):
            yield steps.append
    finally:
        done.set()
        painter.join()


def _paint(steps: list[str], done: threading.Event) -> None:
    start = time.monotonic()
    if done.wait(PATIENCE):
        return
    while True:
        line = terminal(f"{time.monotonic() - start:.0f}s {steps[-1]}")
        _write(_ERASE + shorten(line, shutil.get_terminal_size().columns - 1))
        if done.wait(0.2):
            return _write(_ERASE)


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
