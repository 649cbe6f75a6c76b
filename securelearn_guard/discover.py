"""Find a repository's data sets, and propose each one's label and source."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from securelearn_guard.encoder_trial import EncoderTrial, try_encoder
from securelearn_guard.errors import GuardError, NoLabelError
from securelearn_guard.formats.paths import HELD_OUT, is_json, is_unread_data_file, partition_glob
from securelearn_guard.pipeline import review
from securelearn_guard.result import FileResult
from securelearn_guard.review import Review
from securelearn_guard.sources import dvc
from securelearn_guard.sources.job import Job
from securelearn_guard.sources.plan import job_for
from securelearn_guard.sources.scope import holds_classes, may_be_data
from securelearn_guard.sources.versions import Stored, Versions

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

    @property
    def encoder(self) -> str | None:
        """The encoder that was found to help."""
        return self.trial.model if self.trial and self.trial.helps else None

    @property
    def is_held_out(self) -> bool:
        return re.search(rf"(?i)(^|[/_.-])({HELD_OUT})[_.-][^/]*$", self.path) is not None


def data_files(versions: Versions) -> list[str]:
    """The data files that git or DVC tracks or that git would add, in any format. JSON must hold records."""
    git = versions.git
    untracked = git.fields("ls-files", "-z", "--others", "--exclude-standard")
    outputs = dvc.outputs(filter(dvc.is_record, untracked), versions.disk.read, git.root, "")
    known = {*Stored(git, git.index()).files, *untracked, *outputs}
    paths = [path for path in known if may_be_data(path) or is_unread_data_file(path)]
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


def propose(path: str, versions: Versions, progress: Callable[[str], None]) -> Proposal:
    """Audit a file or glob, with a guess at its label if that has no conventional name."""
    try:
        job = job_for(replace(versions.request, files=(versions.shown(path),), no_base=True))
        try:
            audit = _with_source(review(job, None, progress), progress)
        except NoLabelError as error:
            return _guess(path, job, error.columns, progress)
    except GuardError as error:
        return Proposal(path, why_not=str(error).removeprefix(f"{versions.shown(path)}: "))
    if audit.result.judged_rows or job.settings.label:
        return Proposal(path, audit.result, trial=try_encoder(audit, progress))
    return Proposal(
        path, why_not=f'too few rows of each class in "{audit.result.label}" to learn from', has_no_label=True
    )


def _guess(path: str, job: Job, columns: Sequence[str], progress: Callable[[str], None]) -> Proposal:
    for label in _likeliest(columns):
        try:
            audit = _audit(job, progress, label=label)
        except GuardError:
            continue
        if _is_learnable(audit.result):
            audit = _with_source(audit, progress)
            return Proposal(path, audit.result, is_guess=True, trial=try_encoder(audit, progress))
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
    named = [column for column in columns if _LABEL_WORDS.search(column)]
    return list(dict.fromkeys([*named, *columns]))[:_MAX_GUESSES]


def _is_learnable(audit: FileResult) -> bool:
    by_chance = 1 - 1 / len(audit.classes)
    return audit.judged_rows >= max(30, audit.rows / 2) and audit.estimate.model_fdr < 0.9 * by_chance
