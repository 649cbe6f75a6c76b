"""Time whole processes beside cleanlab and tabaudit, and print the tables of docs/performance.md.

DATA is a folder with spambase.csv, adult.csv and dry_bean.csv, each with a column `label`, and mnist.npz
with arrays `X` and `y`. The run needs git, the `dask` extra, and 6 GB of temporary files.
The table `encoders` needs banking77.csv.gz there too, with columns `text` and `label`, and the `text` extra.
"""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from markdown_tables import show, show_heading

GUARD = Path(sys.executable).with_name("securelearn-guard")
REPEAT_UNDER = 3  # seconds; a quicker command is run three times, and its median taken

CLEANLAB = """
import sys, numpy, pandas, cleanlab
from sklearn.preprocessing import scale
if sys.argv[1].endswith(".npz"):
    stored = numpy.load(sys.argv[1])
    labels, features = stored["y"], stored["X"].reshape(len(stored["y"]), -1).astype("float32")
else:
    frame = pandas.read_csv(sys.argv[1])
    labels, features = frame.pop("label").to_numpy(), numpy.nan_to_num(scale(pandas.get_dummies(frame)))
cleanlab.Datalab({"y": labels}, "classification", "y").find_issues(
    features=features, issue_types={"label": {}, "outlier": {}}
)
"""
# Embeds the texts that its second argument, a file of embeddings, does not have yet.
CLEANLAB_ENCODED = """
import os, sys, numpy, pandas, cleanlab, sentence_transformers
def main():  # Datalab fails to pickle its data if an array is a global
    frame = pandas.read_csv(sys.argv[1])
    known = numpy.load(sys.argv[2]) if os.path.exists(sys.argv[2]) else numpy.zeros((0, 384), "float32")
    model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    features = numpy.vstack([known, model.encode(frame["text"][len(known) :].tolist())])
    numpy.save(sys.argv[2], features)
    cleanlab.Datalab({"y": frame["label"].to_numpy()}, "classification", "y").find_issues(
        features=features, issue_types={"label": {}, "outlier": {}}
    )
main()
"""
ENCODER = "Xenova/all-MiniLM-L6-v2"
API = "import pandas, securelearn_guard as g; g.check(pandas.read_csv('adult.csv'), label='label')"

# What is timed: its name, the arguments, and the exit code that it must give.
BESIDE_PEERS = [
    ("Audit spambase, 4,601 rows", "check spambase.csv", 0),
    ("Audit adult, 48,842 rows", "check adult.csv", 0),
    ("Fail adult with 15% flipped, writing the copy and report", "check poisoned.csv", 1),
    ("Audit MNIST, 70,000 images", "check mnist.npz", 0),
    ("Audit a million rows", "check appended.csv", 0),
    ("Review 1,000 rows added to a million", "check appended.csv --reference million.csv", 0),
]
SIZES = [
    ("Audit 100,000 rows", "check tenth.csv", 0),
    ("Audit a million rows of Parquet", "check million.parquet", 0),
    ("Fail a million rows with 10% flipped", "check million-poisoned.csv --emit never", 1),
    ("The same, writing the copy and report", "check million-poisoned.csv", 1),
    (
        "Fail 1,000 added rows with 15% flipped",
        "check appended-poisoned.csv --reference million.csv --emit never",
        1,
    ),
    ("Fail 1,000 flips in a re-sorted million", "check sorted.csv --reference million.csv --emit never", 1),
]
SHARDS = [
    ("Audit ten million rows in ten shards", "check --config shards.yaml", 0),
    ("The same with `--scheduler local`", "check --config shards.yaml --scheduler local", 0),
]
SHAPES = [
    ("5,000 rows of 5,000 columns", "check wide.csv", 0),
    ("100,000 rows in 1,000 classes", "check classes.csv", 0),
    ("20,000 texts of 300 words", "check text.csv", 0),
    ("500,000 rows with a column of 100,000 words", "check words.csv", 0),
    ("50,000 embeddings of 768 numbers", "check embeddings.npz", 0),
]
INTERFACES = [
    ("`--help`", "--help", 0),
    ("`check --format html`, 15% flipped", "check poisoned.csv --emit never --format html", 1),
    ("`sanitize`, 15% flipped", "sanitize poisoned.csv", 0),
    ("`explain`", "explain poisoned.csv --row 0", 0),
]


class Timing(NamedTuple):
    seconds: float
    mib: float
    stopped: bool = False
    cpu_seconds: float = 0

    def __str__(self):
        return f"over {self.seconds:.0f} s" if self.stopped else f"{self.seconds:.2f} s"


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.make, self.peer = cache(self._make), cache(self._peer)

    def _make(self, group):
        script = Path(__file__).with_name("speed_data.py")
        subprocess.run([sys.executable, script, group, self.options.data, self.folder], check=True)

    def once(self, command, codes, limit, folder, cache=None):
        """Peak memory is that of the largest process. Without a `cache` folder, it has an empty one."""
        with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"XDG_CACHE_HOME": str(cache or empty)}
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
            timer = threading.Timer(limit, child.kill)
            timer.start()
            _, status, usage = os.wait4(child.pid, 0)
            seconds, code = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            timer.cancel()
            log.seek(0)
            said = log.read()
        if seconds < limit and (code not in codes or "Traceback" in said):
            sys.exit(f"{command} exited {code}:\n{said[-2000:]}")
        mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Timing(min(seconds, limit), mib, seconds >= limit, usage.ru_utime + usage.ru_stime)

    def time(self, command, codes=(0,), limit=300, folder=None):
        runs = [self.once(command, codes, limit, folder or self.folder)]
        if runs[0].seconds < REPEAT_UNDER:
            runs += [self.once(command, codes, limit, folder or self.folder) for _ in range(2)]
        seconds = statistics.median(run.seconds for run in runs)
        return Timing(seconds, max(run.mib for run in runs), runs[0].stopped)

    def guard(self, arguments, code=0, folder=None):
        return self.time([GUARD, *arguments.split()], (code,), folder=folder)

    def _peer(self, name, file):
        tools = self.options.peers.absolute() / "bin"
        if name == "cleanlab":
            return self.time([tools / "python", "-c", CLEANLAB, file], limit=self.options.limit)
        if not file.endswith(".csv"):
            return None
        arguments = f"gate {file} --target label --checks label_noise --max-rows 2000000".split()
        return self.time([tools / "tabaudit", *arguments], (0, 1), self.options.limit)

    def rows(self, workloads):
        for name, arguments, code in workloads:
            yield name, self.guard(arguments, code)


def table(heading, rows):
    show_heading(heading, "Time", "Peak MiB")
    for name, timing in rows:
        show(name, timing, f"{timing.mib:,.0f}")


def peers(bench):
    bench.make("everyday")
    bench.make("large")
    show_heading("Workload", "Time", "Peak MiB", "cleanlab", "tabaudit", "Times faster")
    for name, arguments, code in BESIDE_PEERS:
        ours, file = bench.guard(arguments, code), arguments.split()[1]
        theirs = [
            bench.peer(peer, file) if bench.options.peers else None for peer in ("cleanlab", "tabaudit")
        ]
        best = min(filter(None, theirs), default=None)
        ratio = best and f"{'over ' * best.stopped}{best.seconds / ours.seconds:.0f}"
        show(name, ours, f"{ours.mib:,.0f}", *(each or "not run" for each in theirs), ratio or "")


def sizes(bench):
    bench.make("large")
    bench.make("shards")
    (bench.folder / "shards.yaml").write_text("version: 1\ndatasets: [{path: shards}]\n")
    table("Workload", bench.rows(SIZES + SHARDS))


def shapes(bench):
    bench.make("shapes")
    table("Audit of", bench.rows(SHAPES))


def interfaces(bench):
    bench.make("everyday")
    api = "`securelearn_guard.check(frame)`, with importing pandas", bench.time([sys.executable, "-c", API])
    table("On adult", [*bench.rows(INTERFACES), api, *in_git(bench)])


def encoders(bench):
    """In CPU time. Each command runs once, since it fills the cache."""
    from huggingface_hub.constants import HF_HOME

    bench.make("intents")
    environment = ["env", f"HF_HOME={HF_HOME}", f"XDG_CACHE_HOME={bench.folder / 'cache'}"]

    def seconds(*command):
        return bench.once([*environment, *command], (0,), 3_600, bench.folder).cpu_seconds

    def ours(*arguments):
        return seconds(GUARD, "check", *arguments, "--encoder", ENCODER)

    def theirs(file):
        python = bench.options.peers and bench.options.peers.absolute() / "bin/python"
        return python and seconds(python, "-c", CLEANLAB_ENCODED, file, "embeddings.npy")

    seconds(
        sys.executable,
        "-c",
        f"import securelearn_guard.features.pretrained as p; p.load_encoder({ENCODER!r})",
    )
    audit, review = ours("intents.csv"), ours("intents-added.csv", "--reference", "intents.csv")
    whole, with_saved = theirs("intents.csv"), theirs("intents-added.csv")
    show_heading("Workload", "CPU time", "cleanlab", "Times faster")
    for name, cost, peer in [
        ("Audit 13,000 texts, nothing cached", audit, whole),
        ("Review 100 added texts; cleanlab embeds all", review, whole),
        ("The same; cleanlab has the old embeddings saved", review, with_saved),
    ]:
        show(name, f"{cost:.1f} s", *((f"{peer:.1f} s", f"{peer / cost:.1f}") if peer else ("not run", "")))


def run_git(repo, *arguments):
    settings = ["-c", "user.name=speed", "-c", "user.email=speed@example.invalid"]
    subprocess.run(["git", "-C", repo, *settings, *arguments], check=True, capture_output=True)


def cached(bench):
    """Each command runs once, since it fills the cache."""
    bench.make("growing")
    repo, kept = bench.folder / "growing", bench.folder / "cache"

    def run(arguments, cache=None):
        return bench.once([GUARD, *arguments.split()], (0,), 600, repo, cache)

    def rows():
        run_git(repo, "init")
        (repo / ".securelearn-guard.yaml").write_text("version: 1\ndatasets: [{path: shards}]\n")
        yield "Audit", run("check", kept)
        yield "The same with `--scheduler local`", run("check --scheduler local")
        run_git(repo, "add", ".")
        run_git(repo, "commit", "--no-verify", "--message", "Four million rows")
        shutil.copy(bench.folder / "batch.csv", repo / "shards" / "16.csv")
        yield "Review an added shard of 1,000 rows", run("check")
        yield "The same, if the others were checked before", run("check", kept)
        run_git(repo, "add", ".")
        yield "The hook, likewise", run("hook", kept)

    table("On four million rows in 16 shards", rows())


def in_git(bench):
    """Adult, committed as 39,000 rows and nine batches of 1,000, with the rest of it staged."""
    repo, lines = bench.folder / "repo", (bench.folder / "adult.csv").read_text().splitlines(keepends=True)
    git = partial(run_git, repo)

    def stage(rows):
        (repo / "adult.csv").write_text("".join(lines[: rows + 1]))
        git("add", ".")

    repo.mkdir()
    git("init")
    (repo / ".securelearn-guard.yaml").write_text("version: 1\ndatasets: [{path: adult.csv}]\n")
    for rows in range(39_000, 49_000, 1_000):
        stage(rows)
        git("commit", "--no-verify", "--message", f"{rows} rows")
    yield "`history` of ten commits", bench.guard("history adult.csv", folder=repo)
    checks = [bench.guard(f"check adult.csv --head HEAD~{back}", folder=repo) for back in range(10)]
    yield "Ten checks, one for each", Timing(sum(it.seconds for it in checks), max(it.mib for it in checks))
    yield "The hook, with no data change", bench.guard("hook", folder=repo)
    stage(len(lines))
    yield "The hook, with 842 rows added", bench.guard("hook", folder=repo)


def main():
    tables = {each.__name__: each for each in (peers, sizes, cached, shapes, interfaces, encoders)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--peers", type=Path, help="a virtual environment with cleanlab, tabaudit and sentence-transformers"
    )
    parser.add_argument("--limit", type=float, default=75, help="the seconds after which a peer is stopped")
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    options = parser.parse_args()
    print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python", platform.python_version()
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for name in options.only:
            print()
            tables[name](bench)


if __name__ == "__main__":
    main()
