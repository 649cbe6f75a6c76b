"""Find a repository's data sets, and propose each one's label and source."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from securelearn_guard.arrow import from_strings
from securelearn_guard.encoder_trial import EncoderTrial, try_encoder
from securelearn_guard.errors import GuardError, NoLabelError, OtherTaskError
from securelearn_guard.formats.cells import parse_numbers
from securelearn_guard.formats.labels import NUMBER_WORDS
from securelearn_guard.formats.paths import HELD_OUT, is_json, is_unread_data_file, partition_glob
from securelearn_guard.formats.sheet import is_sheet
from securelearn_guard.pipeline import review
from securelearn_guard.result import FileResult
from securelearn_guard.review import Review
from securelearn_guard.sources import dvc
from securelearn_guard.sources.job import Job
from securelearn_guard.sources.linked import named_images
from securelearn_guard.sources.plan import job_for
from securelearn_guard.sources.scope import Scope, holds_classes, may_be_data
from securelearn_guard.sources.versions import Stored, Versions, own_policy

_LABEL_WORDS = re.compile(
    r"(?i)(?<![a-z])(label|target|class|outcome|categor|species|diagnos|sentiment|intent|churn|fraud|"
    r"spam|surviv|topic)"
)
_MAX_GUESSES = 2
_SOURCE_NAME = re.compile(
    r"(?i)_?(annotator|labell?er|rater|grader|coder|worker|vendor|(annotated|labell?ed)[ _-]?by|"
    r"((data|label|annotation)[ _-]?)?source)([ _.-]?(id|name))?"
)
_MIN_SOURCE_ROWS = 5  # on average
_MIN_QUANTITIES = 10  # fewer numbers, such as stars, are checked well as classes
# What marks a shard in the names that Hugging Face, TensorFlow, Spark, Dask and Arrow give.
_SHARD = re.compile(
    r"(\d+-of-\d+(-[0-9a-f]+)?|(?<=\bpart[-._])\d+([-_][\w-]+?)?(\.c\d+)?)(?=(\.[A-Za-z]\w*)*$)"
)


@dataclass(frozen=True)
class Proposal:
    """A data set that `init` could put in the policy, or why a file is none."""

    path: str  # a file or glob, from the root
    audit: FileResult | None = None  # None if it does not seem to be a data set
    is_guess: bool = False  # its label has no conventional name
    why_not: str = ""
    has_no_label: bool = False  # it was read, and no column can be learnt
    trial: EncoderTrial | None = None
    labels: str | None = None  # the file that holds its labels, from the root
    images: frozenset[str] = frozenset()  # those that its cells name

    @property
    def encoder(self) -> str | None:
        """The encoder that was found to help."""
        return self.trial.model if self.trial and self.trial.helps else None

    @property
    def is_held_out(self) -> bool:
        return re.search(rf"(?i)(^|[/_.-])({HELD_OUT})[_.-][^/]*$", self.path) is not None


def known_files(versions: Versions) -> set[str]:
    """The files that git or DVC tracks, or that git would add."""
    git = versions.git
    untracked = git.fields("ls-files", "-z", "--others", "--exclude-standard")
    outputs = dvc.outputs(filter(dvc.is_record, untracked), versions.disk.read, git.root, "")
    return {*Stored(git, git.index()).files, *untracked, *outputs}


def data_files(known: Iterable[str], versions: Versions) -> list[str]:
    """Those of the files that are data, in any format. JSON must hold records, and a sheet is no data."""
    paths = [path for path in known if may_be_data(path) or is_unread_data_file(path)]
    paths = [path for path in paths if not is_sheet(versions.disk.root / path)]
    return [
        path for path in paths if not is_json(path) or holds_classes(path, [versions.disk.file(path)], None)
    ]


def as_data_sets(paths: Iterable[str]) -> list[str]:
    """The files, with numbered or partitioned ones as one glob of shards."""
    found = []
    for glob, same in groupby(sorted(set(map(with_other_shards, paths)), key=_numbered), _numbered):
        shards = sorted(same)
        found += [glob] if len(shards) > 1 else shards
    return found


def with_other_shards(path: str) -> str:
    """A glob if the name is a shard's, even of the only one: the next export may write others."""
    return _SHARD.sub("[0-9]*", path)


def _numbered(path: str) -> str:
    """Only a number that ends a name counts shards, and one after "v" counts versions."""
    return partition_glob(path) or re.sub(r"(?<![vV\d])\d+(?=(\.[A-Za-z]\w*)+$)", "[0-9]*", path)


def propose_all(
    paths: Iterable[str], labels: Mapping[str, str], versions: Versions, progress: Callable[[str], None]
) -> list[Proposal]:
    """`labels` has the file that may hold each one's labels. One that does is no data set by itself."""
    found: dict[str, Proposal] = {}
    for path in sorted(paths := list(paths), key=lambda it: it not in labels):
        if path not in {it.labels for it in found.values()}:
            found[path] = propose(path, versions, progress, labels.get(path))
    return [found[path] for path in paths if path in found]


def propose_folders(
    folders: Iterable[str], tables: Sequence[Proposal], versions: Versions, progress: Callable[[str], None]
) -> Iterator[Proposal]:
    """Folders of images that nobody named. Those that hold a table or its images are left to that table."""
    taken = {path for it in tables if it.audit for path in (it.path, *it.images)}
    for folder in folders:
        if not any(path.startswith(f"{folder}/") for path in taken):
            found = propose(folder, versions, progress)
            if found.audit and not (found.encoder or _is_learnable(found.audit)):
                found = Proposal(folder, why_not="its images do not look like classes; name it to add it")
            yield found


def propose(
    path: str, versions: Versions, progress: Callable[[str], None], labels: str | None = None
) -> Proposal:
    """Audit a file, folder or glob. If it has no conventional label, try the file `labels`, or else guess."""
    request = replace(versions.request, files=(versions.shown(path),), no_base=True)
    try:
        job = job_for(request)
        try:
            is_chosen = "task" in request.overrides or Scope(own_policy(versions).policy).owner(path)
            audit = _with_source((_audit if is_chosen else _with_task)(job, progress), progress)
        except NoLabelError as error:
            if labels and not job.settings.labels:
                request = replace(request, overrides={**request.overrides, "labels": versions.shown(labels)})
                paired = propose(path, replace(versions, request=request), progress)
                if paired.audit or not error.columns:  # or else it may only list the classes' names
                    return paired
            return _guess(path, job, error.columns, progress)
    except GuardError as error:
        return Proposal(path, why_not=str(error).removeprefix(f"{versions.shown(path)}: "))
    if audit.result.judged_rows or job.settings.label:
        return _of_audit(path, audit, progress)
    return Proposal(
        path, why_not=f'too few rows of each class in "{audit.result.label}" to learn from', has_no_label=True
    )


def _of_audit(path: str, audit: Review, progress: Callable[[str], None]) -> Proposal:
    job = audit.job
    shards = job.shards if audit.result.has_image_files else ()
    images = frozenset(image for shard in shards for image in named_images(shard, job.settings))
    return Proposal(
        path, audit.result, trial=try_encoder(audit, progress), labels=job.settings.labels, images=images
    )


def _with_task(job: Job, progress: Callable[[str], None], **settings: Any) -> Review:
    """The audit by the task that suits the label."""
    try:
        audit = _audit(job, progress, **settings)
    except OtherTaskError as error:
        return _audit(job, progress, **settings, task=error.task)
    return _audit(job, progress, **settings, task="regression") if _is_quantity(audit) else audit


def _is_quantity(audit: Review) -> bool:
    """Whether the classes are many numbers, and a model that often misses them misses by little."""
    classes, model = audit.change.classes, audit.model
    if audit.change.task != "classification" or not model or len(model.training.learnt) < _MIN_QUANTITIES:
        return False
    values = parse_numbers(from_strings(classes))[model.training.learnt]
    given, predicted = values[model.left_out.labels], values[model.left_out.proba.argmax(1)]
    if np.isnan(values).any() or (is_missed := given != predicted).mean() < 0.5:
        return False
    return bool(
        np.ptp(predicted[is_missed]) and np.corrcoef(given[is_missed], predicted[is_missed])[0, 1] > 0.4
    )


def _guess(path: str, job: Job, columns: Sequence[str], progress: Callable[[str], None]) -> Proposal:
    for label in _likeliest(columns):
        try:
            audit = _with_task(job, progress, label=label)
        except GuardError:
            continue
        if _is_learnable(audit.result):
            return replace(_of_audit(path, _with_source(audit, progress), progress), is_guess=True)
    return Proposal(path, why_not="no column looks like a class label", has_no_label=True)


def _audit(job: Job, progress: Callable[[str], None], **settings: Any) -> Review:
    return review(replace(job, settings=replace(job.settings, **settings)), None, progress)


def _with_source(audit: Review, progress: Callable[[str], None]) -> Review:
    """The audit by source, if a column is named like one and its values repeat, as a text's do not."""
    if audit.job.settings.source or not audit.result.judged_rows:
        return audit
    reading = audit.shards[0].table().reading
    for name in filter(_SOURCE_NAME.fullmatch, [*reading.columns, *reading.metadata]):
        with suppress(GuardError):
            other = _audit(audit.job, progress, source=name)
            if 1 < len(other.result.sources) <= other.result.rows / _MIN_SOURCE_ROWS:
                return other
    return audit


def _likeliest(columns: Sequence[str]) -> Iterable[str]:
    named = [column for column in columns if _LABEL_WORDS.search(column) or NUMBER_WORDS.search(column)]
    return list(dict.fromkeys([*named, *columns]))[:_MAX_GUESSES]


def _is_learnable(audit: FileResult) -> bool:
    if audit.settings.task != "classification":
        return audit.judged_rows >= 30 and audit.estimate.detectable_fdr < 1
    by_chance = 1 - 1 / len(audit.classes)
    return audit.judged_rows >= max(30, audit.rows / 2) and audit.estimate.model_fdr < 0.9 * by_chance
