"""`init`: set a repository up."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from securelearn_guard.cli.console import progress, say, show, wants_colour
from securelearn_guard.cli.options import DATA_PATH, examples
from securelearn_guard.config import starters
from securelearn_guard.config.encoders import EXTRAS, INTERPRETER, hook_advice, install_advice
from securelearn_guard.config.settings import POLICY_FILE, Task
from securelearn_guard.config.starters import Origin
from securelearn_guard.errors import InputError, PolicyError, VersionError
from securelearn_guard.files import is_outside, write_atomically
from securelearn_guard.formats.paths import NPY, is_json, is_unread_data_file, module_for, unread_advice
from securelearn_guard.phrases import counted, quoted
from securelearn_guard.report.escape import Lines, shell
from securelearn_guard.report.wording import rate
from securelearn_guard.result import FileResult
from securelearn_guard.sources.conventions import image_folders, label_files
from securelearn_guard.sources.encoder_folder import with_encoder_folder
from securelearn_guard.sources.job import Request
from securelearn_guard.sources.scope import Scope
from securelearn_guard.sources.versions import Versions, enclosing_disk, own_policy

if TYPE_CHECKING:
    from securelearn_guard.discover import Proposal
    from securelearn_guard.encoder_trial import EncoderTrial

HOOKS_FILE = ".pre-commit-config.yaml"
WORKFLOW_FILE = ".github/workflows/securelearn-guard.yml"
UNKNOWN_ACTION = "OWNER/securelearn-guard@REF"


@click.command(
    "init",
    epilog=examples(
        "securelearn-guard init",
        "securelearn-guard init data/train.csv --label outcome",
        "securelearn-guard init --repository URL --rev v0.1.0",
    ),
)
@click.argument("files", nargs=-1, type=DATA_PATH)
@click.option("--label", metavar="NAME", help="The label's column, in place of the one that is proposed.")
@click.option("--labels", metavar="FILE", help="Another file that holds the labels of the one that you name.")
@click.option(
    "--task", type=click.Choice(get_args(Task)), help="What a label is, in place of what is proposed."
)
@click.option("--repository", metavar="URL", help="Where the hook and the workflow get this tool from.")
@click.option("--rev", metavar="REF", help="The tag or commit of that repository to use.")
@click.option("--no-workflow", is_flag=True, help="Write no workflow for GitHub Actions.")
def command(
    files: tuple[str, ...],
    label: str | None,
    labels: str | None,
    task: Task | None,
    repository: str | None,
    rev: str | None,
    no_workflow: bool,
) -> None:
    """Set up the policy, the hook and the workflow.

    Finds the repository's data sets, or takes FILES, and shows each one's label and baseline FDR. A policy or
    workflow that is there is left alone, and the hook is added after any others.
    """
    if bool(repository) != bool(rev):
        raise click.UsageError("--repository and --rev go together")
    if labels and len(files) != 1:
        raise click.UsageError("--labels goes with one file or folder")
    overrides = {
        name: value for name, value in {"label": label, "labels": labels, "task": task}.items() if value
    }
    versions = Versions(Request(overrides=overrides), enclosing_disk())
    if not versions.disk.git:
        raise VersionError("this folder is not in a git repository; run `git init` first")
    origin = Origin(repository, rev) if repository and rev else Origin.installed()
    proposals = _survey(files, versions)
    _show(proposals)
    extras = _extras(proposals, versions)
    written = [_write_policy(proposals, versions), _write_hook(origin, extras, versions)]
    written += [] if no_workflow else [_write_workflow(origin, versions)]
    paths = [versions.shown(path) for path in written if path]
    say("", "Next:", "  pre-commit install -t pre-commit -t pre-merge-commit")
    if paths:
        say(f"  {shell(['git', 'add', *paths])}")


def _survey(files: tuple[str, ...], versions: Versions) -> list[Proposal]:
    from securelearn_guard import discover

    scope, known = Scope(own_policy(versions).policy), discover.known_files(versions)
    free = {it for it in known if not (scope.owner(it) or scope.excludes(it) or scope.labelled_by(it))}
    listed = sorted(dataset.pattern.text for dataset in scope.policy.datasets)
    named = (it if scope.owner(it) else discover.with_other_shards(it) for it in map(versions.inside, files))
    paths = list(dict.fromkeys(named)) or listed + discover.as_data_sets(discover.data_files(free, versions))
    if outside := [path for path in paths if is_outside(path)]:
        raise InputError(f"{versions.shown(outside[0])} is outside the repository")
    labels = label_files(free)
    unread = set() if files else set(filter(is_unread_data_file, paths)) - {*listed}
    unread -= {path for path in labels if module_for(path) == NPY}
    with progress() as tell:
        proposals = discover.propose_all((it for it in paths if it not in unread), labels, versions, tell)
        proposals += discover.propose_folders([] if files else image_folders(free), proposals, versions, tell)
    unread -= {labels.get(it.path) for it in proposals}
    proposals += [discover.Proposal(it, why_not=unread_advice(it)) for it in paths if it in unread]
    if files and (bad := [proposal for proposal in proposals if not proposal.audit]):
        raise InputError(f"{versions.shown(bad[0].path)}: {bad[0].why_not}")
    # Most JSON is no data at all, so it is listed only as a data set.
    return [it for it in proposals if not (it.has_no_label and is_json(it.path) and it.path not in listed)]


def _sources(audit: FileResult) -> str:
    return (
        f"{quoted(audit.settings.source or '')} names {counted(len(audit.sources), 'source')}, of which "
        f"{len(audit.failed_sources):,} would fail an audit. As `source` in the policy, it is no feature"
    )


def _show(proposals: list[Proposal]) -> None:
    out = Lines(wants_colour())
    rows: list[tuple[str, ...]] = [
        (
            it.path,
            _label(it, it.audit),
            f"{it.audit.rows:,}",
            _classes(it.audit),
            rate(it.audit.estimate.fdr) + (" (fails an audit)" if it.audit.verdict == "fail" else ""),
        )
        for it in proposals
        if it.audit
    ]
    if not rows:
        out.add(
            "No data set found. Until the policy lists one, any file with a conventional label is checked."
        )
    out.table("Data sets:", [("path", "label", "rows", "classes", "baseline FDR"), *rows] if rows else [])
    out.table(
        "Sources:", [(it.path, _sources(it.audit)) for it in proposals if it.audit and it.audit.sources]
    )
    if any(it.is_guess for it in proposals):
        out.add(f"Where a guess is wrong, put it right in {POLICY_FILE}.")
    if any(it.audit and it.audit.verdict == "fail" for it in proposals):
        out.add("Run `check` to see why an audit fails. The hook judges only the rows that a commit changes.")
    out.table("Pretrained encoders:", [(it.path, _outcome(it.trial)) for it in proposals if it.trial])
    out.table("Left out:", [(it.path, it.why_not) for it in proposals if not it.audit])
    show(str(out).lstrip("\n") + "\n")


def _label(proposal: Proposal, audit: FileResult) -> str:
    if audit.is_image_folder:
        return "a folder a class"
    where = f" in {proposal.labels}" if proposal.labels else ""
    return f"{audit.label}{where}{' (a guess)' if proposal.is_guess else ''}"


def _label_keys(proposal: Proposal, audit: FileResult) -> dict[str, str]:
    """A file of labels may have no name for them, and needs one only if it was given or guessed."""
    label = {} if audit.label is None else {"label": audit.label}
    if proposal.labels:
        return {"labels": proposal.labels} | (label if audit.settings.label else {})
    return {} if audit.is_image_folder else label


def _classes(audit: FileResult) -> str:
    count, task = f"{len(audit.classes):,}", audit.settings.task
    return {
        "classification": count,
        "regression": "none (regression)",
        "multilabel": f"{count} (multilabel)",
    }[task]


def _outcome(trial: EncoderTrial) -> str:
    if not trial.errors:
        if trial.failure:
            return f"not tried: {trial.failure}"
        return f"one may help, but is not installed; {install_advice([trial.extra])}"
    before, after = trial.errors
    model, verdict = trial.model.partition("@")[0], "proposed" if trial.helps else "not needed"
    return f"{model} is {verdict}: {after:.1%} of {trial.measure} with it, and {before:.1%} without"


def _extras(proposals: list[Proposal], versions: Versions) -> list[str]:
    """Those that the proposed encoders need, and the policy's own. One that cannot be loaded may need any."""
    from securelearn_guard.features.pretrained import load_encoder

    needed = {it.trial.extra for it in proposals if it.trial and it.encoder}
    policy = own_policy(versions).policy
    for settings in (policy.defaults, *(dataset.settings for dataset in policy.datasets)):
        if name := with_encoder_folder(settings, versions).encoder:
            try:
                needed.add(load_encoder(name).extra)
            except PolicyError:
                needed.update(EXTRAS)
    return [extra for extra in EXTRAS if extra in needed]


def _write_policy(proposals: list[Proposal], versions: Versions) -> str | None:
    scope = Scope(own_policy(versions).policy)
    entries: list[dict[str, Any]] = [
        {"path": it.path, **_label_keys(it, it.audit)}
        | ({"task": task} if (task := it.audit.settings.task) != scope.policy.defaults.task else {})
        | ({"holdout": True} if it.is_held_out else {})
        | ({"source": it.audit.settings.source} if it.audit.settings.source else {})
        | ({"encoder": it.encoder} if it.encoder else {})
        for it in proposals
        if it.audit and not scope.owner(it.path)
    ]
    if _create(POLICY_FILE, starters.policy_text(entries), versions):
        return POLICY_FILE
    if entries:
        say("To check the others, add under `datasets`:", *starters.dataset_entries(entries).splitlines())
    for it in proposals:
        if it.encoder and scope.owner(it.path):
            say(f"To use the encoder, add to the entry of {it.path}:", f"    encoder: {it.encoder}")
    return None


def _write_hook(origin: Origin | None, extras: list[str], versions: Versions) -> str | None:
    entry, name = starters.hook_entry(origin, extras), versions.shown(HOOKS_FILE)
    before = (versions.disk.read(HOOKS_FILE) or b"").decode(errors="surrogateescape")
    after = starters.with_hook(before or starters.NEW_HOOKS_FILE, entry)
    if after is None:
        say(f"Kept {name}; add the hook to it yourself:", *str(starters.with_hook("", entry)).splitlines())
    elif after == before:
        say(f"Kept {name}")
        if starters.lacks_extras(before, extras):
            say(f"  For the encoder, {hook_advice(extras)}")
    else:
        write_atomically(versions.disk.root / HOOKS_FILE, after.encode(errors="surrogateescape"))
        say(f"Added the hook to {name}")
        if origin and extras:
            say(f"  For the encoder it runs on {INTERPRETER}, which all who commit must have")
        return HOOKS_FILE
    return None


def _write_workflow(origin: Origin | None, versions: Versions) -> str | None:
    from securelearn_guard.config.starters import workflow

    action = origin and origin.action
    text = workflow(
        action or UNKNOWN_ACTION, versions.git.main_branch(), dvc=(versions.disk.root / ".dvc").is_dir()
    )
    if not _create(WORKFLOW_FILE, text, versions):
        return None
    if not action:
        say(f"  In it, replace {UNKNOWN_ACTION} with this tool's repository on GitHub, and a commit of it")
    return WORKFLOW_FILE


def _create(path: str, text: str, versions: Versions) -> bool:
    target: Path = versions.disk.root / path
    is_new = not (target.exists() or target.is_symlink())
    if is_new:
        write_atomically(target, text.encode())
    say(f"{'Wrote' if is_new else 'Kept'} {versions.shown(path)}")
    return is_new
