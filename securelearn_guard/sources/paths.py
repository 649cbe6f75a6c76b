"""Paths from one folder to a file, written with `/` on every system. Imports nothing heavy."""

import os


def relative(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """The path from `start`, or the absolute path if there is none, as between two drives on Windows."""
    try:
        found = os.path.relpath(path, start)
    except ValueError:
        found = os.path.abspath(path)  # noqa: PTH100 - links stay as they are, as in relpath
    return found.replace(os.path.sep, "/")


def is_outside(path: str) -> bool:
    """Whether a path that `relative` gave leaves the folder that it starts from."""
    return path.partition("/")[0] == ".." or os.path.isabs(path)  # noqa: PTH117 - to match `relative`
