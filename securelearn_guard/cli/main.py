"""The entry point, and the one place where an outcome becomes an exit code."""

import atexit
import gc
import os
import traceback
from importlib import import_module

import click

from securelearn_guard.cli.console import Exit, complain
from securelearn_guard.errors import GuardError

# Each is `command` in the module of its name, which is loaded only to run it.
COMMANDS = {
    "check": "Check data sets, and fail if they break the policy.",
    "explain": "Show why a row was flagged.",
    "suspects": "List the most doubtful rows, or draw a spot check.",
    "apply": "Relabel, drop and accept rows as a filled sheet says.",
    "accept": "Record rows that you have verified, or sign off a change.",
    "sanitize": "Write a repaired copy of a data set.",
    "init": "Set up the policy, the hook and the workflow.",
    "history": "Review each commit that touched a data set.",
    "evaluate": "Measure the defences against attacks on your data.",
    "demo": "See a poisoned commit stopped and repaired.",
    "hook": "Check what pre-commit or a git hook is asked about.",
}

EPILOG = """\b
Examples:
  securelearn-guard init
  securelearn-guard check data/train.csv --label outcome

\b
Exit codes:
  0 passed, 1 failed the policy, 2 bad input or usage, 3 our bug,
  130 interrupted

\b
Shell completion (or zsh_source, fish_source):
  eval "$(_SECURELEARN_GUARD_COMPLETE=bash_source securelearn-guard)"
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__package__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, epilog=EPILOG)
@click.version_option(package_name="securelearn-guard", message="%(package)s %(version)s")
def group() -> None:
    """A gate for training data: finds false labels, outliers and backdoors in a change to a data set."""


def main() -> int:
    """Run the command line, and return its exit code."""
    _start_quickly()
    try:
        return int(group.main(prog_name="securelearn-guard", standalone_mode=False) or Exit.PASSED)
    except (click.Abort, KeyboardInterrupt) as stop:
        if isinstance(stop.__cause__, EOFError):  # click takes that for Ctrl-D, but we never prompt
            return report_bug()
        complain("Interrupted.")
        return Exit.INTERRUPTED
    except click.ClickException as error:
        complain(*_usage(error))
        return Exit.BAD_INPUT
    except (GuardError, OSError) as error:
        complain(*f"error: {error}".split("\n"))
        return Exit.BAD_INPUT
    except Exception:
        return report_bug()


def report_bug() -> Exit:
    """Print the traceback of the exception in hand, and return the exit code for a bug."""
    complain(*traceback.format_exc().splitlines(), "This is a bug in securelearn-guard; please report it.")
    return Exit.BUG


def _start_quickly() -> None:
    """A check makes few cycles and runs its own threads, so the collector and those of BLAS only delay it."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    bytes(30 << 20)  # after freeing a block this large, glibc reuses memory rather than map it anew


def _usage(error: click.ClickException) -> list[str]:
    lines = error.format_message().split("\n")
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        return lines
    ctx = getattr(error, "ctx", None)
    return [f"error: {lines[0]}", *lines[1:], *([f"See `{ctx.command_path} --help`."] if ctx else [])]
