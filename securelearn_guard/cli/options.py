"""The options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import click

from securelearn_guard.config.policy_file import as_policy, override
from securelearn_guard.config.settings import Method, Settings, Task
from securelearn_guard.errors import InputError
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.plan import job_for, plan
from securelearn_guard.sources.versions import Versions, enclosing_disk

Function = Callable[..., Any]

DATA_PATH = click.Path(readable=False)  # a file that cannot be read gets a result of its own

_OVERRIDES = ("label", "labels", "task", "source", "encoder", "method", "max_fdr", "k", "min_vote", "z")
_VERSIONS = ("reference", "reference_labels", "base", "no_base", "config", "policy_from", "shard_of")


def together(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    """One decorator that applies all of these, as if they were stacked in this order."""
    return lambda function: functools.reduce(
        lambda inner, outer: outer(inner), reversed(decorators), function
    )


_version_options = together(
    click.option(
        "--shard-of", metavar="PATH", multiple=True, help="The folder or glob that FILE is part of."
    ),
    click.option("--reference", type=DATA_PATH, metavar="FILE", help="Review against this trusted file."),
    click.option("--reference-labels", type=DATA_PATH, metavar="FILE", help="The file of its labels."),
    click.option("--base", metavar="REF", help="Review against this commit.  [default: HEAD]"),
    click.option("--no-base", is_flag=True, help="Trust nothing, and audit every row."),
    click.option("--policy-from", metavar="REF", help="Take the policy and accepted rows from this commit."),
)
_setting_options = together(
    click.option("--label", metavar="NAME", help="The label's column or array; its position if no header."),
    click.option("--labels", metavar="FILE", help="Another file that holds the labels."),
    click.option("--task", type=click.Choice(get_args(Task)), help="What a label is."),
    click.option("--source", metavar="COLUMN", help="The column that says who supplied a row."),
    click.option("--encoder", metavar="NAME", help="A pretrained model for texts or images."),
    click.option("--config", type=DATA_PATH, metavar="FILE", help="The policy file to use."),
    click.option("--method", type=click.Choice(get_args(Method)), help="How rows are judged."),
    click.option("--max-fdr", type=float, metavar="X", help="The largest share of false labels that passes."),
    click.option("--k", type=int, metavar="N", help="How many neighbours vote on a label."),
    click.option("--min-vote", type=float, metavar="X", help="The share of the vote that a new label needs."),
    click.option("--z", type=float, metavar="X", help="How many deviations out an outlier must be."),
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work out on a Dask cluster, or on `local` workers."
)


@dataclass(frozen=True)
class Options:
    """The shared options of one command, parsed."""

    request: Request
    words: tuple[str, ...]  # as typed, to repeat in the commands that we suggest

    def job(self, file: str) -> Job:
        request = replace(self.request, files=(str(file),))
        if not request.on_disk and not plan(request).jobs:
            what = f"the commit {request.head}" if request.head else "what is staged"
            raise InputError(f"{what} did not change {file}")
        return job_for(request)

    def words_for(self, jobs: Sequence[Job]) -> tuple[str, ...]:
        """The options of a suggested command, which acts on the disk, against the same trusted version."""
        request = self.request
        is_named = (
            request.base or request.reference or request.no_base or any(it.settings.base for it in jobs)
        )
        if not request.head or is_named or not jobs:
            return self.words
        parent = Versions(request, enclosing_disk(jobs[0].path)).trusted
        return (*self.words, *(("--base", parent.commit[:12]) if parent else ("--no-base",)))


def setting_options(function: Function) -> Function:
    """Adds the options that stand in for the policy's settings, and passes them as one `options`."""

    @_setting_options
    @functools.wraps(function)
    def gathering(**values: Any) -> Any:
        given = {name: values.pop(name, None) for name in (*_OVERRIDES, *_VERSIONS)}
        given = {
            name: value for name, value in given.items() if value is not False and value not in (None, ())
        }
        return function(options=_options(given), **values)

    return gathering


def shared_options(function: Function) -> Function:
    """As `setting_options`, with those that choose the trusted version."""
    return _version_options(setting_options(function))


def stored_options(function: Function) -> Function:
    """Adds --staged and --head to `options`. It goes below `shared_options`."""

    @click.option("--staged", is_flag=True, help="Take the data as it is staged, not as it is on the disk.")
    @click.option(
        "--head", metavar="REF", help="Take the data of this commit, by default against its parent."
    )
    @functools.wraps(function)
    def gathering(options: Options, staged: bool, head: str | None, **values: Any) -> Any:
        if head == "":
            raise click.UsageError("--head needs a value")
        at_most_one(staged=staged, head=head)
        request = replace(options.request, staged=staged, head=head)
        return function(options=replace(options, request=request), **values)

    return gathering


def examples(*commands: str) -> str:
    """An epilog for --help."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def at_most_one(**given: object) -> None:
    """Refuse the command if more than one of these options was given."""
    if len(names := [_flag(name) for name, value in given.items() if value]) > 1:
        raise click.UsageError(f"{' and '.join(names)} cannot be used together")


def _options(given: dict[str, Any]) -> Options:
    if empty := [name for name, value in given.items() if value == ""]:
        raise click.UsageError(f"{_flag(empty[0])} needs a value")
    at_most_one(**{name: given.get(name) for name in ("reference", "base", "no_base")})
    if "reference_labels" in given and "reference" not in given:
        raise click.UsageError("--reference-labels needs --reference")
    overrides = as_policy({name: given[name] for name in _OVERRIDES if name in given}, {})
    override(Settings(), overrides)
    request = Request(overrides=overrides, **{name: given[name] for name in _VERSIONS if name in given})
    return Options(request, tuple(word for option in given.items() for word in _words(*option)))


def _words(name: str, value: Any) -> list[str]:
    values = value if isinstance(value, tuple) else (value,)
    return [_flag(name)] if value is True else [word for each in values for word in (_flag(name), str(each))]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
