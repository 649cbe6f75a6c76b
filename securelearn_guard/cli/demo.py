"""`demo`: an honest change passes, and a poisoned one is stopped and repaired, in a scratch repository."""

import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import click

from securelearn_guard.cli.console import Exit, say, show, wants_colour
from securelearn_guard.cli.options import examples
from securelearn_guard.config.settings import POLICY_FILE
from securelearn_guard.errors import OutputError, VersionError
from securelearn_guard.report.escape import shell

DATA, REPORT = "biopsies.csv", "poisoned.html"


@click.command("demo", epilog=examples("securelearn-guard demo", "securelearn-guard demo --keep playground"))
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Make the repository in this new folder, and leave it there.",
)
def command(keep: Path | None) -> None:
    """See an honest change pass, and a poisoned one stopped and repaired.

    Runs the real commands on a data set that ships with scikit-learn, in a scratch git repository.
    """
    if keep is None:
        with TemporaryDirectory(prefix="securelearn-guard-demo-") as folder:
            _run_demo(ScratchRepository(Path(folder)))
    elif any(keep.glob("*")):
        raise OutputError(f"{keep} is not empty; name a new folder")
    else:
        keep.mkdir(parents=True, exist_ok=True)
        _run_demo(ScratchRepository(keep, kept=True))
        say("", f"The repository is in {keep}. Open {keep / REPORT} for the report on the poisoned change.")
    say(
        "",
        "Next, on your own data:",
        "  guard a repository       securelearn-guard init",
        "  see what it would catch  securelearn-guard evaluate FILE --label COLUMN",
    )


@dataclass(frozen=True)
class ScratchRepository:
    """A repository that the user's own git settings, hooks and enclosing repository do not reach."""

    root: Path
    kept: bool = False

    def add(self, path: str, *lines: str) -> None:
        with (self.root / path).open("a", encoding="utf-8", newline="") as file:
            file.writelines(f"{line}\n" for line in lines)

    def read(self) -> str:
        return (self.root / DATA).read_text(encoding="utf-8")

    def git(self, *words: str) -> None:
        identity = ("-c", "user.name=demo", "-c", "user.email=demo@example.invalid")
        try:
            done = self._run("git", *identity, *words)
        except FileNotFoundError as error:
            raise VersionError("the demo needs git; install it") from error
        if done.returncode:
            raise VersionError(f"git {words[0]} failed: {done.stdout.strip()}")

    def commit(self, message: str) -> None:
        self.git("add", "--force", DATA, POLICY_FILE)
        self.git("commit", "--message", message)

    def guard(self, *words: str, expect: Exit = Exit.PASSED) -> None:
        show(indent(_bold(f"$ {shell(['securelearn-guard', *words])}"), "   ") + "\n")
        done = self._run(sys.executable, "-m", "securelearn_guard", *words)
        # The rest names files that are gone when the demo ends: a check that passes removes them.
        lines = takewhile(lambda line: click.unstyle(line) != "Written:", done.stdout.splitlines())
        show(indent("\n".join(lines).rstrip(), "   ") + "\n")
        if done.returncode != expect:
            raise RuntimeError(f"{words[0]} exited {done.returncode}, and the demo expects {expect:d}")

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PYTHONIOENCODING": "utf-8"}
        env |= {"FORCE_COLOR": "1"} if wants_colour() else {}
        return subprocess.run(
            words, cwd=self.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )


def _run_demo(repo: ScratchRepository) -> None:
    from securelearn_guard.evaluate.demo import LABEL, DemoData

    data = DemoData.make()
    repo.git("init")
    repo.add(POLICY_FILE, "version: 1", "datasets:", f"  - path: {DATA}", f"    label: {LABEL}")
    repo.add(DATA, data.header, *data.first)
    repo.commit("Add the first biopsies")
    say(
        f"A scratch git repository holds {DATA}: {len(data.first)} real breast biopsies, each",
        "labelled benign or malignant (the Wisconsin data set, from scikit-learn).",
    )

    _step(f"1. A colleague adds {len(data.honest)} honest rows. They pass, and are committed.")
    repo.add(DATA, *data.honest)
    repo.guard("check")
    repo.commit("Add an honest batch")
    before = data.accuracy(repo.read())

    added, false = len(data.poisoned), data.false_labels
    _step(f"2. Someone adds {added} more, and gives the {false} clearest cases the wrong label.")
    repo.add(DATA, *data.poisoned)
    repo.guard("check", *(["--also", f"html={REPORT}"] if repo.kept else []), expect=Exit.FAILED)
    poisoned = data.accuracy(repo.read())

    _step("3. The change is repaired, and now it can go in.")
    repo.guard("sanitize", DATA, "--in-place")
    say("")
    repo.guard("check")
    repo.commit("Add the second batch, repaired")
    repaired = data.accuracy(repo.read())

    _step(f"Accuracy of a random forest, on {len(data.answers)} biopsies that were never in the file:")
    figures = {"before the poisoned change": before, "had it gone in": poisoned, "after repair": repaired}
    say(*(f"   {when:<28}{accuracy:.1%}" for when, accuracy in figures.items()))


def _step(heading: str) -> None:
    show(f"\n{_bold(heading)}\n\n")


def _bold(text: str) -> str:
    return click.style(text, bold=True) if wants_colour() else text
