"""What a pattern rule is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from securelearn_guard.arrays import Mask
from securelearn_guard.config.settings import Settings
from securelearn_guard.detect.copies import Copies
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.labels.batch import Batch
from securelearn_guard.detect.teacher import Seen, Teacher
from securelearn_guard.diff.change import Change, Sample


@dataclass(frozen=True, eq=False)
class Scene:
    sample: Sample
    change: Change
    settings: Settings
    teacher: Teacher
    seen: Seen  # the sample of the rows under review
    batch: Batch | None  # None in an audit
    copies: Copies | None  # likewise


class Finder(Protocol):
    """Picks out one pattern's rows in any chunk. Picklable."""

    @property
    def pattern(self) -> Pattern: ...

    def __call__(self, seen: Seen) -> Mask: ...


Rule = Callable[[Scene], list[Finder]]
