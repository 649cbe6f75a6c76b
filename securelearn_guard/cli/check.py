"""`check`: judge data sets against the policy."""

from dataclasses import replace

import click

from securelearn_guard.cli.console import Exit
from securelearn_guard.cli.gate import Gate, gate_options, run_gate
from securelearn_guard.cli.options import DATA_PATH, Options, at_most_one, examples, shared_options


@click.command(
    "check",
    epilog=examples(
        "securelearn-guard check",
        "securelearn-guard check data/train.csv --label outcome",
        "securelearn-guard check new.csv --reference old.csv",
        "securelearn-guard check --base origin/main... --also junit=data.xml",
    ),
)
@click.argument("files", nargs=-1, type=DATA_PATH)
@click.option("--staged", is_flag=True, help="Check what is staged, not what is on the disk.")
@click.option("--head", metavar="REF", help="Check this commit, by default against its parent.")
@shared_options
@gate_options
def command(files: tuple[str, ...], staged: bool, head: str | None, options: Options, gate: Gate) -> Exit:
    """Check data sets, and fail if they break the policy.

    Rows that differ from the trusted version, by default the last commit, are reviewed against it. A file
    that is new or unchanged is audited whole. FILES may be folders or quoted globs of shards; with none, the
    policy's data sets are checked.
    """
    if head == "":
        raise click.UsageError("--head needs a value")
    at_most_one(staged=staged, head=head)
    request = replace(options.request, files=files, staged=staged, head=head)
    return run_gate(replace(options, request=request), gate, if_idle="No data set has changed.")
