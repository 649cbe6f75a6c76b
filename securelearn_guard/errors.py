"""Errors that the user can put right. The command prints their message and exits 2."""

from collections.abc import Sequence
from typing import Literal


class GuardError(Exception):
    """Bad input or usage. The message names the cause and, where there is one, the fix."""


class InputError(GuardError):
    """A data file is missing, unreadable, ambiguous or past a limit."""


class NoRowsError(InputError):
    """The file is whole but holds no rows. As one shard of several, it is skipped."""


class NoLabelError(InputError):
    """The file has no column of class labels, so it may not be training data at all."""

    def __init__(self, message: str, columns: Sequence[str] = (), found: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(columns)  # those that could be named as the label
        self.found = tuple(found)  # all the columns, if the one that was named is not among them


class OtherTaskError(NoLabelError):
    """The label holds no classes, but another task could check it."""

    def __init__(self, message: str, task: Literal["regression", "multilabel"] = "multilabel") -> None:
        super().__init__(message)
        self.task = task


class PolicyError(GuardError):
    """The policy, an option or the file of accepted rows is not valid."""


class VersionError(GuardError):
    """git, LFS or DVC could not give a version's content."""


class OutputError(GuardError):
    """An output could not be written, or would replace an input."""
