"""Read every shard once, and keep a few bytes of each row."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.model.arrays import Hashes, Mask
from securelearn_guard.model.review import Runner
from securelearn_guard.pipeline.compare.files import File
from securelearn_guard.pipeline.compare.shards import Side
from securelearn_guard.read.matching.classes import Classes
from securelearn_guard.read.matching.identity import Marks
from securelearn_guard.read.matching.summary import Summary, summarize
from securelearn_guard.read.matching.view import View


@dataclass(frozen=True, eq=False)
class Census:
    files: Sequence[File]
    views: Sequence[View]
    summaries: Sequence[Summary]
    prints: Hashes  # of all the files' rows
    seals: Hashes

    @classmethod
    def of(cls, files: Sequence[File], views: Sequence[View], summaries: Sequence[Summary]) -> Self:
        """The summaries are left with views of the joined hashes, so that those are held only once."""
        prints, seals = (
            np.concatenate([np.empty(0, np.uint64), *parts])
            for parts in ([each.prints for each in summaries], [each.seals for each in summaries])
        )
        spans = pairwise(np.cumsum([0, *(len(each.labels) for each in summaries)]))
        summaries = [
            replace(each, prints=prints[start:stop], seals=seals[start:stop])
            for each, (start, stop) in zip(summaries, spans, strict=True)
        ]
        return cls(files, views, summaries, prints, seals)

    @cached_property
    def spellings(self) -> Counter[str]:
        return sum((summary.counts() for summary in self.summaries), Counter())

    @property
    def columns(self) -> View:
        """All of the version's own features."""
        return self.summaries[0].columns

    @property
    def kinds(self) -> dict[str, str]:
        return {**self.summaries[0].reading.columns, **dict.fromkeys(self.columns.numbers, "number")}

    def holdout(self, whole: Collection[str]) -> Mask:
        """The rows that their own file marks as held out, and all those of the files `whole`."""
        shards = zip(self.files, self.summaries, strict=True)
        parts = (summary.holdout | (file.source.path in whole) for file, summary in shards)
        return np.concatenate([np.empty(0, bool), *parts])

    def side(self, classes: Classes, run: Runner) -> Side:
        labels = [classes.encode(summary.spellings)[summary.labels] for summary in self.summaries]
        return Side(
            files=self.files,
            views=self.views,
            starts=np.cumsum([0, *map(len, labels)]),
            labels=np.concatenate([np.empty(0, np.int32), *labels]),
            prints=self.prints,
            run=run,
        )

    def marks(self, side: Side) -> Marks:
        names = set.intersection(*(set(summary.ids) for summary in self.summaries))
        return Marks(
            labels=side.labels,
            prints=side.prints,
            seals=self.seals,
            ids={name: np.concatenate([each.ids[name] for each in self.summaries]) for name in names},
        )


def take_census(
    files: Sequence[File], view: View, run: Runner, salt: int | None = None, other: Census | None = None
) -> Census:
    """Files that `other` has already counted are not read again. Shards with no rows are left out."""
    known = (
        dict(zip(other.files, zip(other.views, other.summaries, strict=True), strict=True)) if other else {}
    )
    work = partial(_summarize, view, View.of(files[0].table()), files[0].source.path, salt)
    unread = [file for file in files if file not in known]
    # The first file is already parsed here, so a cluster would only read it again.
    summaries = [*map(work, unread[:1]), *run(work, unread[1:])]
    known |= {file: (view, summary) for file, summary in zip(unread, summaries, strict=True) if summary}
    files = [file for file in files if file in known]
    return Census.of(files, [known[file][0] for file in files], [known[file][1] for file in files])


def _summarize(view: View, expected: View, first: str, salt: int | None, file: File) -> Summary | None:
    try:
        table = file.table()
    except NoRowsError:
        return None
    if (found := View.of(table)) != expected:
        odd = sorted(set(found.names) ^ set(expected.names))
        cause = f'only one has "{odd[0]}"' if odd else "their kinds or shapes differ"
        raise InputError(
            f"{table.path} and {first} are shards of one data set, so they need the same columns, but "
            f"{cause}. List the column under `ignore` in the policy, or make them separate data sets"
        )
    return summarize(table, view, file.settings.key, salt)
