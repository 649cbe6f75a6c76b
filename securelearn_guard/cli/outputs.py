"""Write sanitized copies, with their manifests and the HTML report. Light until there is one to write."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from securelearn_guard.cli.folder import OutputFolder
from securelearn_guard.errors import GuardError, OutputError
from securelearn_guard.files import Readers
from securelearn_guard.model.context import Context
from securelearn_guard.model.result import FileResult, Notice
from securelearn_guard.report.render import render

if TYPE_CHECKING:
    from securelearn_guard.model.review import Review
    from securelearn_guard.model.sanitized import Sanitized

ENDINGS = {"sanitized": "", "manifest": ".manifest.json", "report": ".report.html"}

Outputs = dict[str, str]  # as `FileResult.outputs`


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
    from securelearn_guard.pipeline.sanitize import sanitize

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
    """Each shard gets a copy and a manifest. The one report goes beside the first."""
    written: list[dict[str, Path]] = []
    readers = Readers(review.job.inputs)
    for copy in copies:
        place = folder.place(copy.path)
        stem, dot, ending = place.name.partition(".")
        paths = beside(place.with_name(f"{stem}.sanitized{dot}{ending}"))
        paths["report"] = beside(place)["report"]
        files = {paths["manifest"]: copy.manifest, paths["sanitized"]: copy.content}
        if not written:
            files[paths["report"]] = html_report(review, context)
        folder.write(copy.path, copy.input_hash, review.result.verdict, files, readers)
        written.append(paths)
        del copy, files  # or two shards' copies would be in memory at once
    return {
        kind: common_place([paths[kind] for paths in written]) if kind != "report" else path.as_posix()
        for kind, path in written[0].items()
    }


def beside(copy: Path) -> dict[str, Path]:
    return {kind: copy.with_name(copy.name + ending) for kind, ending in ENDINGS.items()}


def common_place(paths: list[Path]) -> str:
    """The path, or the folder that holds them if there are several."""
    return Path(os.path.commonpath(paths)).as_posix()


def html_report(review: Review, context: Context) -> bytes:
    from securelearn_guard.pipeline.exhibit import exhibit

    exhibits = {review.result.path: context.exhibits.get(review.result.path) or exhibit(review)}
    page = render("html", [review.result], replace(context, exhibits=exhibits))
    return page.encode(errors="backslashreplace")


def refuse_inputs(target: Path, inputs: Iterable[Path]) -> None:
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise OutputError(f"{target} is an input, and no output may replace it; choose another name")
