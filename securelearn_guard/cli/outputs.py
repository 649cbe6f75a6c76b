"""Write sanitized copies, manifests and reports to the output folder, which removes only what it wrote."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from securelearn_guard.errors import GuardError, OutputError
from securelearn_guard.files import (
    Readers,
    Transaction,
    is_outside,
    relative,
    remove_abandoned_drafts,
    sha256,
    write_atomically,
)
from securelearn_guard.report.render import Context, render
from securelearn_guard.result import FileResult, Notice
from securelearn_guard.sources.git import Git, find_root
from securelearn_guard.sources.job import Source
from securelearn_guard.sources.versions import enclosing_disk

if TYPE_CHECKING:
    from securelearn_guard.repair.sanitize import Sanitized
    from securelearn_guard.review import Review


DEFAULT_NAME = ".securelearn-guard"
RECORDS = ".written"
IMAGE_LIST = "images.csv"  # what stands for a folder of images, whose copy is a list
ENDINGS = {"sanitized": "", "manifest": ".manifest.json", "report": ".report.html"}

Outputs = dict[str, str]  # as `FileResult.outputs`


@dataclass(frozen=True)
class WrittenFiles:
    """The files written for one input. Each input has its own, since hooks run side by side."""

    input: str  # from the root
    input_hash: str
    verdict: str
    files: Mapping[str, str]  # path in the folder -> hash


class OutputFolder:
    """The folder for copies, manifests and reports. It records what it writes, and removes nothing else."""

    def __init__(self, path: Path | None, inputs: Iterable[Path] = (), root: Path | None = None) -> None:
        self._root = root or enclosing_disk().root
        self._is_default = path is None
        self._inputs = {file.resolve() for file in inputs}
        self.path = path or Path(relative(self._root / DEFAULT_NAME))

    def place(self, source: str) -> Path:
        """The input's own path, mirrored in the folder."""
        path = self._from_root(source)
        parts = Path(path).parts
        if is_outside(path):
            parts = (sha256(os.fsencode(Path(source).absolute().parent))[:8], parts[-1])
        return self.path.joinpath(*parts)

    def create(self) -> None:
        """Have git ignore the folder, unless that would hide files of the user's."""
        ignore = self.path / ".gitignore"
        if self._is_default and self.path.is_symlink():
            raise OutputError(f"{self.path} is a link; remove it, or name another folder")
        if not os.path.lexists(ignore) and (self._is_default or not any(self.path.glob("*"))):
            write_atomically(ignore, b"*\n")

    def write(
        self, source: str, input_hash: str, verdict: str, files: Mapping[Path, bytes], readers: Readers
    ) -> None:
        """Put `files` in place of what was last written for this input."""
        self.create()
        record_path = self._record_path(source)
        self._remove(record_path)
        for path in files:
            if os.path.lexists(path) or not self._holds(path):
                raise OutputError(f"{path} is an input, is tracked or has been edited; move it away first")
        hashes = {path.relative_to(self.path).as_posix(): sha256(content) for path, content in files.items()}
        record = WrittenFiles(self._from_root(source), input_hash, verdict, hashes)
        # The record goes first, so that a run which is cut short leaves no file unclaimed.
        write_atomically(record_path, json.dumps(asdict(record)).encode())
        with Transaction(readers) as transaction:
            for path, content in files.items():
                transaction.write(path, content)

    def sweep(self, sources: Sequence[Source], verdict: str | None = None) -> None:
        """Remove what was written for an input that is gone, or for other bytes or another verdict."""
        sources = [file for source in sources for file in source.files]
        beside = {Path(os.path.realpath(source.path)).parent for source in sources}
        for folder in beside | {self.place(source.path).parent for source in sources}:
            remove_abandoned_drafts(folder)
        checked = {self._record_path(source.path): source for source in sources}
        for path in self.path.glob(f"{RECORDS}/*.json"):
            record, source = _read(path), checked.get(path)
            if record and source:
                if record.verdict != verdict or record.input_hash != sha256(source.load()):
                    self._remove(path)
            elif record and not (self._root / record.input).exists():
                self._remove(path)

    def _remove(self, record_path: Path) -> None:
        if not (record := _read(record_path)):
            return
        with suppress(OSError):  # in a read-only folder, `write` says what is wrong
            for name, written in record.files.items():
                if self._is_removable(self.path / name, written):
                    (self.path / name).unlink()
            record_path.unlink()

    def _is_removable(self, path: Path, written: str) -> bool:
        if not (path.is_file() and self._holds(path)) or path.resolve() in self._inputs | self._tracked:
            return False
        return sha256(path.read_bytes()) == written

    def _holds(self, path: Path) -> bool:
        """A record or a link could have come in with a pull request, and lead anywhere."""
        folder = self._root.resolve() / DEFAULT_NAME if self._is_default else self.path.resolve()
        return path.resolve().is_relative_to(folder)

    @cached_property
    def _tracked(self) -> set[Path]:
        folder = self.path.resolve()
        root = find_root(folder)
        if not root or not folder.is_relative_to(root):
            return set()
        return {root / name for name in Git(root).fields("ls-files", "-z", "--", str(folder))}

    def _from_root(self, source: str) -> str:
        return relative(source, self._root)

    def _record_path(self, source: str) -> Path:
        return self.path / RECORDS / f"{sha256(os.fsencode(self._from_root(source)))[:16]}.json"


def _read(path: Path) -> WrittenFiles | None:
    try:
        return WrittenFiles(**json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def emit(
    review: Review,
    when: str,
    folder: Path | None = None,
    inputs: Iterable[Path] = (),
    context: Context | None = None,
) -> FileResult:
    """Write a check's outputs `on-fail`, `always` or `never`, and return its result with their paths."""
    result, failed = review.result, review.result.verdict == "fail"
    destination = OutputFolder(folder, [*inputs, *review.job.inputs])
    destination.sweep(review.job.shards, result.verdict)
    if not review.job.shards or not (when == "always" or (when == "on-fail" and failed)):
        return result
    from securelearn_guard.repair.sanitize import sanitize

    try:
        outputs = write_to_folder(review, sanitize(review), destination, context or Context())
    except GuardError as error:
        if not failed:
            raise
        # The findings matter more than the copy, and the check fails either way.
        return replace(result, warnings=(*result.warnings, Notice("output", f"no sanitized copy: {error}")))
    return replace(result, outputs=outputs)


def write_to_folder(
    review: Review, copies: Iterable[Sanitized], folder: OutputFolder, context: Context
) -> Outputs:
    """Write a copy and a manifest for each shard. The one report goes beside the first."""
    written: list[dict[str, Path]] = []
    readers = Readers(review.job.inputs)
    for copy in copies:
        place = folder.place(f"{copy.path}/{IMAGE_LIST}" if review.result.is_image_folder else copy.path)
        stem, dot, ending = place.name.partition(".")
        paths = beside(place.with_name(f"{stem}.sanitized{dot}{ending}"))
        paths["report"] = beside(place)["report"]
        files = {paths["manifest"]: copy.manifest, paths["sanitized"]: copy.content}
        if not written:
            files[paths["report"]] = html_report(review, context)
        folder.write(copy.path, copy.input_hash, review.result.verdict, files, readers)
        written.append(paths)
        del copy, files  # or two shards' copies would be in memory at once
    if review.job.shards[0].labels and len(written) == 2:
        return with_label_copy(*written)
    return {
        kind: _common_place([paths[kind] for paths in written]) if kind != "report" else path.as_posix()
        for kind, path in written[0].items()
    }


def with_label_copy(paths: Mapping[str, Path], of_labels: Mapping[str, Path] | None = None) -> Outputs:
    """The paths of a copy and, if its labels have a file of their own, of that one's copy and manifest."""
    more = {"labels": of_labels["sanitized"], "labels_manifest": of_labels["manifest"]} if of_labels else {}
    return {kind: path.as_posix() for kind, path in {**paths, **more}.items()}


def beside(copy: Path) -> dict[str, Path]:
    """The paths of a copy, its manifest and its report."""
    return {kind: copy.with_name(copy.name + ending) for kind, ending in ENDINGS.items()}


def _common_place(paths: list[Path]) -> str:
    """The path, or the folder that holds them if there are several."""
    return Path(os.path.commonpath(paths)).as_posix()


def html_report(review: Review, context: Context) -> bytes:
    """The page that goes with a copy."""
    from securelearn_guard.explain.rows import gather_html_data

    html_data = {review.result.path: context.html_data.get(review.result.path) or gather_html_data(review)}
    page = render("html", [review.result], replace(context, html_data=html_data))
    return page.encode(errors="backslashreplace")


def refuse_inputs(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse a target that is one of the inputs, by any name."""
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise OutputError(f"{target} is an input, and no output may replace it; choose another name")
