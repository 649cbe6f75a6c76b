"""`hook`: work out from the way git or pre-commit called us what there is to check."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import click

from securelearn_guard.cli.check import Gate, gate_options, run_gate
from securelearn_guard.cli.console import Exit, complain
from securelearn_guard.cli.options import Options, examples, shared_options
from securelearn_guard.report.render import Context
from securelearn_guard.sources.git import Git, Push, received, sent
from securelearn_guard.sources.versions import Versions, enclosing_disk


@click.command(
    "hook",
    context_settings={"ignore_unknown_options": True},  # pre-commit passes a file named -b.csv bare
    epilog=examples(
        "securelearn-guard hook",
        "securelearn-guard hook --pre-push origin",
        "securelearn-guard hook --pre-receive",
    ),
)
@click.argument("files", nargs=-1, type=click.UNPROCESSED)
@click.option("--pre-push", metavar="REMOTE", help="Check the refs that git is about to push to REMOTE.")
@click.option("--pre-receive", is_flag=True, help="Check the pushed refs that git lists on standard input.")
@shared_options
@gate_options
def command(
    files: tuple[str, ...], pre_push: str | None, pre_receive: bool, options: Options, gate: Gate
) -> Exit:
    """Check what pre-commit or a git hook is asked about.

    On a commit that is the index, and on a push the commits that are pushed. When pre-commit is run by hand
    it is the data sets among FILES, as they are on the disk.
    """
    if unknown := [file for file in files if file.startswith("-") and not os.path.lexists(file)]:
        raise click.NoSuchOption(unknown[0])
    git = Versions(options.request, enclosing_disk()).git
    if pre_receive:
        return _check_each(received(git, _updates()), options, replace(gate, emit="never"))
    if pre_push is not None:
        return _check_each(sent(git, pre_push, _updates()), options, gate)
    if push := _pushed(git):
        options = _for_push(options, push)
    elif files and "GIT_INDEX_FILE" not in os.environ:  # git sets that for the hooks of a commit
        options = replace(options, request=replace(options.request, among=files))
    else:
        options = replace(options, request=replace(options.request, staged=True))
    return run_gate(options, gate, _program())


def _updates() -> str:
    """The lines in which git lists the refs of a push."""
    return os.fsdecode(sys.stdin.buffer.read())


def _check_each(pushes: dict[Push, str], options: Options, gate: Gate) -> Exit:
    codes = [Exit.PASSED]
    for push, ref in pushes.items():
        complain(f"securelearn-guard: {ref}")
        codes.append(run_gate(_for_push(options, push), gate))
    return max(codes)


def _pushed(git: Git) -> Push | None:
    """pre-commit's range, on a push or under --from-ref. A first push has no start, and may have no end."""
    start = os.environ.get("PRE_COMMIT_FROM_REF")
    end = os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH")
    if not end:
        return None
    head = git.commit(end)
    return Push(head, git.merge_base(git.commit(start), head) if start else None)


def _for_push(options: Options, push: Push) -> Options:
    request = replace(
        options.request, head=push.head, policy_from=options.request.policy_from or push.policy_from
    )
    if request.base or request.reference or request.no_base:
        return replace(options, request=request)
    words = ("--base", push.base[:12]) if push.base else ("--no-base",)
    return Options(replace(request, base=push.base, no_base=not push.base), options.words + words)


def _program() -> str:
    """How the user can call us. pre-commit puts its own copy first on the PATH, for the hook alone."""
    theirs = os.environ.get("PATH", "").partition(os.pathsep)[2]
    if "PRE_COMMIT" in os.environ and not shutil.which(Context.program, path=theirs):
        return str(Path(sys.argv[0]).absolute())
    return Context.program
