"""The GitHub Action: check once, then publish the results in every form. `action/main.py` starts it."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from securelearn_guard.cli.check import Gate, check_jobs, left_alone, shard_words
from securelearn_guard.cli.console import Exit, exit_code, say, show
from securelearn_guard.cli.main import report_bug
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import GuardError, VersionError
from securelearn_guard.files import write_atomically
from securelearn_guard.github import clone, notes
from securelearn_guard.github.api import Api, ApiError, keep_comment
from securelearn_guard.github.clone import Remote
from securelearn_guard.github.models import keep_verified
from securelearn_guard.github.notes import is_private, without_cells
from securelearn_guard.github.request import Event, Inputs, format_outputs, request_for
from securelearn_guard.phrases import shorten
from securelearn_guard.report.escape import markdown
from securelearn_guard.report.github import command
from securelearn_guard.report.render import Context, render
from securelearn_guard.report.sarif import MAX_RUNS, render_by_data_set
from securelearn_guard.report.wording import overall
from securelearn_guard.result import FileResult
from securelearn_guard.sources.git import Git
from securelearn_guard.sources.job import Job, Request
from securelearn_guard.sources.plan import Plan, may_have_jobs, needs_history, plan
from securelearn_guard.sources.versions import enclosing_disk

TITLE = "securelearn-guard"
REPORTS = {"json": "report.json", "markdown": "report.md", "sarif": "report.sarif"}
MAX_NOTE = 500


class Installer(Protocol):
    """Gets the packages that only some changes need."""

    def libraries(self) -> None: ...

    def encoders(self) -> None: ...

    def dvc(self, extras: str) -> Path:
        """Gives the folder that holds them."""


@dataclass
class Run:
    """One run of the Action: what it was given, and the results and notes that it gathers."""

    inputs: Inputs
    event: Event
    api: Api
    folder: Path  # the artifact
    scratch: Path  # for files that are no part of it
    context: Context = field(default_factory=Context)
    results: list[FileResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def main(install: Installer) -> None:
    """Check and publish. The exit code goes in an output, so that the uploads come before the verdict."""
    try:
        code = _run(install)
    except GuardError as error:
        show(command("error", [str(error)], title=TITLE))
        code = Exit.BAD_INPUT
    except Exception:
        code = report_bug()
    verdict = {"verdict": "error"} if code >= Exit.BAD_INPUT else {}
    _append("GITHUB_OUTPUT", format_outputs({"exit-code": str(code.value), **verdict}))


def report_failed_upload(folder: Path) -> None:
    """Say that there is no artifact wherever the check was published, and take back the comment's link."""
    run = _start(folder)
    note = f"\n{markdown(notes.NO_ARTIFACT)}\n"
    show(command("warning", [notes.NO_ARTIFACT], title=TITLE))
    _append("GITHUB_STEP_SUMMARY", note)
    _comment(run, (folder / REPORTS["markdown"]).read_text("utf-8") + note, create=False)


def _start(folder: Path) -> Run:
    env = os.environ
    inputs = Inputs.parse(env["GUARD_INPUTS"])
    payload = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
    return Run(
        inputs,
        Event(env["GITHUB_EVENT_NAME"], env["GITHUB_SHA"], payload),
        Api(env["GITHUB_API_URL"], env["GITHUB_REPOSITORY"], inputs.token),
        folder,
        _new_folder(),
    )


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="securelearn-guard-", dir=os.environ["RUNNER_TEMP"]))


def _run(install: Installer) -> Exit:
    run = _start(_new_folder())
    try:
        _check(run, install)
    except GuardError as error:
        run.results.append(FileResult(TITLE, "error", Settings(), error=str(error)))
    _publish(run)
    return exit_code(run.results, run.inputs.report_only)


def _check(run: Run, install: Installer) -> None:
    if not (git := enclosing_disk().git):
        raise VersionError("the workspace holds no git repository; run actions/checkout before this Action")
    os.environ.update(clone.safe_directory(git, os.environ, Path.cwd(), run.scratch / ".gitconfig"))
    os.environ.update(clone.credentials(git, os.environ, run.inputs.token))
    request, run.notes = request_for(git, run.api, run.event, run.inputs)
    if request.base and git.is_shallow() and needs_history(request):
        clone.obtain_history(git, request.base)
    planned = _fetch_and_plan(run, git, request, install) if may_have_jobs(request) else plan(request)
    run.context = Context(options=_options(request, run.inputs) + shard_words(planned.jobs, request))
    os.environ["XDG_CACHE_HOME"] = str(run.scratch / "cache")  # other jobs may write to the runner's own
    has_encoder = any(job.settings.encoder for job in planned.jobs)
    with _encoders(install) if has_encoder else nullcontext():
        failed = [job for job in planned.jobs if _check_job(run, job)]
    run.notes += [*planned.notes, *left_alone(planned.jobs, run.results)]
    if failed:
        run.notes += notes.after_failure(git, run.event, run.inputs, failed)


@contextmanager
def _encoders(install: Installer) -> Iterator[None]:
    """Installs the extras, and names the models in an output if the cache lacked one."""
    install.encoders()
    models = Path(os.environ["HF_HUB_CACHE"])
    restored = keep_verified(models)
    yield
    if (now := keep_verified(models)) != restored:
        digest = hashlib.sha256(" ".join(now).encode()).hexdigest()
        _append("GITHUB_OUTPUT", format_outputs({"new-models": digest}))


def _fetch_and_plan(run: Run, git: Git, request: Request, install: Installer) -> Plan:
    install.libraries()
    pins = clone.obtain_pins(git, run.inputs.policy_path, filter(None, (request.head, request.policy_from)))
    remote = Remote(git, lambda: install.dvc(run.inputs.dvc_extras))
    try:
        return remote.plan(request, [*filter(None, (request.head, request.base)), *pins])
    finally:
        for failure in remote.failures:
            say(*failure.splitlines())
            run.notes.append(notes.DVC_FAILED)


def _check_job(run: Run, job: Job) -> bool:
    """Adds the job's result to the run, and tells whether it failed."""
    hidden = is_private(job) and not run.inputs.publish_private_rows
    gate = Gate(emit="never" if hidden else run.inputs.emit, emit_dir=run.folder / "data")
    results, _ = check_jobs([job], gate, context=run.context)
    run.results += [without_cells(result, job) for result in results] if hidden else results
    if hidden and results:
        run.notes.append(notes.PRIVATE)
    return overall(results) == "fail"


def _options(request: Request, inputs: Inputs) -> tuple[str, ...]:
    """What the suggested commands need, to see in a clone what this job saw."""
    given = {
        "--base": request.base,
        "--label": inputs.label,
        "--max-fdr": inputs.max_fdr,
        "--config": inputs.config,
    }
    words = [word for option, value in given.items() if value for word in (option, value)]
    return tuple(words if request.base else ["--no-base", *words])


def _publish(run: Run) -> None:
    alerts = _write_alerts(run) if run.inputs.sarif else ""
    remarks = list(dict.fromkeys(run.notes)) if run.results else [notes.NO_CHANGE, *run.notes]
    show(render("text", run.results, run.context))
    say("", *remarks)
    show(render("github", run.results, run.context))
    reports = {format: render(format, run.results, run.context) for format in REPORTS}
    reports["markdown"] += "".join(f"\n{markdown(shorten(remark, MAX_NOTE))}\n" for remark in remarks)
    for format, name in REPORTS.items():
        write_atomically(run.folder / name, reports[format].encode())
    _append("GITHUB_STEP_SUMMARY", reports["markdown"])
    _append("GITHUB_OUTPUT", format_outputs(_outputs(run) | {"alerts": alerts}))
    page = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    link = (
        f"\n[Reports and sanitized copies]({page}#artifacts)\n" if run.results and run.inputs.artifact else ""
    )
    _comment(run, reports["markdown"] + link, create=bool(run.results))


def _write_alerts(run: Run) -> str:
    """The path of the SARIF file for code scanning, or nothing if no data set was checked."""
    checked = [it for it in run.results if it.verdict != "error"]
    checked.sort(key=lambda it: (it.verdict == "pass", not it.findings))
    if left_out := checked[MAX_RUNS:]:
        run.notes.append(notes.not_scanned([it.path for it in left_out]))
    if not checked:
        return ""
    file = run.scratch / "alerts.sarif"
    write_atomically(file, render_by_data_set(checked[:MAX_RUNS], run.inputs.name).encode())
    return str(file)


def _outputs(run: Run) -> dict[str, str]:
    rates = [result.estimate.fdr for result in run.results if result.verdict != "error"]
    copies = [result.outputs["sanitized"] for result in run.results if "sanitized" in result.outputs]
    return {
        "verdict": overall(run.results),
        "estimated-fdr": f"{max(rates):.4f}" if rates else "",
        "checked": str(len(run.results)),
        "folder": str(run.folder),
        "report": str(run.folder / REPORTS["json"]),
        "sarif": str(run.folder / REPORTS["sarif"]),
        "sanitized": "\n".join(copies),
    }


def _comment(run: Run, text: str, *, create: bool) -> None:
    if not (run.inputs.comment and run.event.pull_request):
        return
    try:
        keep_comment(run.api, run.event.pull_request["number"], run.inputs.name, text, create=create)
    except ApiError as error:
        why = "A fork's token is read-only; otherwise the job needs `pull-requests: write`."
        sentences = [f"No comment was written ({error}). The report is in the job's summary."]
        show(command("warning", sentences + [why] * error.is_forbidden, title=TITLE))


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)
