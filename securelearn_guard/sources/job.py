"""What the user asked to have checked, and the jobs that it becomes. Imports nothing heavy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from securelearn_guard.config.accepted import SpotCheck
from securelearn_guard.config.settings import Settings
from securelearn_guard.formats.paths import Partitions
from securelearn_guard.sources.contents import Store
from securelearn_guard.sources.images import ImageFiles, ImageFolder

if TYPE_CHECKING:
    from securelearn_guard.arrays import Floats, Ints


@dataclass(frozen=True)
class Request:
    """What to check, and against which version and policy."""

    files: tuple[str, ...] = ()  # files, folders or globs; none means the policy's data sets
    among: tuple[str, ...] = ()  # files that may or may not be data; only those that are get checked
    shard_of: tuple[str, ...] = ()  # folders or globs whose files are shards, besides those in the policy
    staged: bool = False
    head: str | None = None
    reference: str | None = None
    reference_labels: str | None = None  # the file of labels that goes with `reference`
    base: str | None = None
    no_base: bool = False
    config: str | None = None
    policy_from: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # shaped like the policy file
    settings: Settings | None = None  # if given, no policy file is read

    @property
    def on_disk(self) -> bool:
        return not self.staged and self.head is None


@dataclass(frozen=True)
class Source:
    """One version of one file."""

    path: str  # as shown to the user; its ending picks the format
    load: Callable[[], bytes]  # picklable, so that a worker can call it
    store: Store = "disk"
    held_out: bool = False  # it is a test or validation split throughout
    partitions: Partitions = ()  # of the folders between it and its data set's own
    labels: Source | None = None  # the file that holds its labels, if it does not
    images: ImageFiles | None = field(default=None, compare=False)  # where its paths of images lead

    @property
    def files(self) -> tuple[Source, ...]:
        """Itself, and its file of labels."""
        return (self, self.labels) if self.labels else (self,)


@dataclass(frozen=True)
class Counterpart:
    """Another data set that holds the test rows of a job's training rows, or the other way round."""

    path: str
    shards: tuple[Source, ...]
    settings: Settings
    is_held_out: bool
    trusted: tuple[Source, ...] | None  # None if no earlier version is known
    is_older: bool  # the trusted version has it, and not yet the job's data set


@dataclass(frozen=True, eq=False)
class OwnProbabilities:
    """Out-of-sample class probabilities from the user's own model, with the user's columns."""

    columns: Ints  # of each current row's label; -1 for none
    current: Floats
    trusted: Floats | None = None


@dataclass(frozen=True)
class Job:
    """One data set. A single file is a data set of one shard."""

    path: str
    shards: tuple[Source, ...]  # empty if the change deletes the data set
    settings: Settings
    trusted: tuple[Source, ...] | None = None  # None asks for an audit
    against: str | None = None  # the trusted version's name in reports: "HEAD", "v1.0", "old.csv"
    accepted: frozenset[str] = frozenset()  # digests of the rows that someone has verified
    former_labels: Mapping[str, str] = field(default_factory=dict)  # by digest, of those that were corrected
    sign_offs: Mapping[str, str] = field(default_factory=dict)  # the digest of a change -> the reason given
    spot_checks: tuple[SpotCheck, ...] = ()
    trusted_settings: Settings | None = None  # how to read `trusted`, if its label had another name
    focus: str | None = None  # the shard that the user named, if the data set has others
    held_out: frozenset[str] = frozenset()  # shards that are test data, whatever `settings` says
    counterparts: tuple[Counterpart, ...] = ()  # with which it may share no rows
    unpinned: Job | None = None  # if `trusted` is pinned: the latest change by itself, which must pass too
    guessed: bool = False  # nobody named it, so it may turn out not to be training data
    policy_from: str | None = None  # the commit whose accepted rows count, if the change's own do not
    remarks: tuple[str, ...] = ()  # about the policy, to be shown with the result
    own_probabilities: OwnProbabilities | None = None

    @property
    def is_image_folder(self) -> bool:
        return any(isinstance(source.load, ImageFolder) for source in self.shards)

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        return [Path(it.path) for source in (*self.shards, *(self.trusted or ())) for it in source.files]
