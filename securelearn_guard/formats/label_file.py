"""Join a table's rows to labels that another file holds, by key or by position, and split edits again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securelearn_guard.arrays import Ints, Mask
from securelearn_guard.arrow import to_numpy
from securelearn_guard.config.settings import ReadOptions, Settings
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.formats.columns import column_roles, held_out, holdout_columns
from securelearn_guard.formats.labels import NO_LABEL
from securelearn_guard.formats.table import DictColumn, Edits, Reading, Table, normalize_label
from securelearn_guard.phrases import counted, listed

ReadFile = Callable[[Settings, Reading | None], Table]


@dataclass(frozen=True, eq=False)
class JoinedLayout:
    """The two files behind a table. Its rows are those of `features`, in their order."""

    features: Table
    labels: Table
    label_rows: Ints  # where each row is in `labels`

    def file_edits(self, edits: Edits) -> list[tuple[Table, Edits]]:
        """Each file with its share of the edits. A dropped row goes from both, so that they still join."""
        rows = self.label_rows
        of_labels = Edits(
            drop=np.sort(rows[edits.drop]),
            labels={int(rows[row]): label for row, label in edits.labels.items()},
            numbers={},
            strings={},
            copy_from=rows[edits.copy_from],
            copy_numbers=self.labels.features.numbers[rows[edits.copy_from]],
        )
        return [(self.features, replace(edits, labels={})), (self.labels, of_labels)]


def read_joined(
    read_features: ReadFile, read_labels: ReadFile, settings: Settings, like: Reading | None
) -> Table:
    """The features of one file with the labels of another. Rows that do not pair one to one are an error."""
    features, labels = _read_both(read_features, read_labels, settings, like)
    key = _policy_key(features, labels, settings.key)
    if not key and (key := _ids_out_of_step(features, labels, settings)):
        features, labels = _read_both(read_features, read_labels, replace(settings, key=key), like)
    keyed = labels
    if not key and (names := _renamed_id(features, labels)):
        key, keyed = names[:1], replace(labels, others={names[0]: labels.others[names[1]]})
    rows = _by_key(features, keyed, key) if key else _by_position(features, labels)

    added = {
        name: column.take(rows)
        for name, column in labels.others.items()
        if name in _named_columns(settings) and name not in features.others
    }
    others = {**features.others, **added}
    kinds = {**features.reading.columns, **{name: labels.reading.columns[name] for name in added}}
    if missing := [name for name in settings.key if name not in others]:
        raise InputError(f"neither {features.path} nor {labels.path} has the column {listed(missing)}")
    how = f"{labels.path}, joined by {', '.join(key) or 'position'}"
    reading = replace(
        labels.reading,
        format=features.reading.format,
        columns=kinds,
        roles=column_roles(kinds, features.features, others, settings),
        details={**features.reading.details, "labels": how},
        notes=features.reading.notes,
        unread=features.reading.unread,
    )
    return replace(
        features,
        labels=labels.labels.take(rows),
        others=others,
        holdout=features.holdout | labels.holdout[rows] | held_out(others, settings, len(rows)),
        reading=reading,
        layout=JoinedLayout(features, labels, rows),
        takes_copies=not key,
    )


def _named_columns(settings: Settings) -> list[str]:
    """The columns that the policy gives a part, which may be in either file."""
    return [*settings.key, *holdout_columns(settings), *filter(None, [settings.source])]


def _read_both(
    read_features: ReadFile, read_labels: ReadFile, settings: Settings, like: Reading | None
) -> tuple[Table, Table]:
    of_labels = Settings(
        label=settings.label,
        task=settings.task,
        key=settings.key,
        ignore=tuple(_named_columns(settings)),
        read=ReadOptions(encoding=settings.read.encoding),
    )
    labels = _with_any_key(partial(_read_labels, read_labels), of_labels, like)
    own = replace(
        settings,
        label=NO_LABEL,
        source=None if settings.source in labels.others else settings.source,
        holdout=False if labels.others.keys() & holdout_columns(settings) else settings.holdout,
    )
    features = _with_any_key(read_features, own, like)
    # A copy of the label among the features would vouch for itself.
    twins = {labels.reading.label, *_named_columns(settings)} & features.reading.columns.keys()
    if twins := twins - features.others.keys():
        features = _with_any_key(read_features, replace(own, ignore=(*own.ignore, *twins)), like)
    return features, labels


def _with_any_key(read: ReadFile, settings: Settings, like: Reading | None) -> Table:
    """One of the two files may lack the key, as a bare array does."""
    try:
        return read(settings, like)
    except InputError:
        if not settings.key:
            raise
        return read(replace(settings, key=(), ignore=(*settings.ignore, *settings.key)), like)


def _read_labels(read: ReadFile, settings: Settings, like: Reading | None) -> Table:
    like = like and replace(like, columns={}, details={})
    try:
        return read(settings, like)
    except NoLabelError:
        if settings.label is not None:
            raise
        # A lone column is the label, whatever its name, and so is the only one beside the IDs.
        kinds = read(replace(settings, label=NO_LABEL), None).reading.columns
        names = [name for name in kinds if kinds[name] != "id" or len(kinds) == 1]
        if len(names) != 1:
            raise
        return read(replace(settings, label=names[0]), like)


def _policy_key(features: Table, labels: Table, key: tuple[str, ...]) -> tuple[str, ...]:
    """The key, if both files have it. Only a bare array or list may go without."""
    lacking = [table for table in (features, labels) if set(key) - table.others.keys()]
    for table in lacking:
        if table.reading.format not in ("npy", "npz") and table.reading.columns:
            raise InputError(f"{table.path} lacks the key {listed(key)}, so the labels cannot be joined")
    return () if lacking else key


def _ids_out_of_step(features: Table, labels: Table, settings: Settings) -> tuple[str, ...]:
    """The ID columns that both files have, unless they agree row by row: position would misjoin them."""
    shared = tuple(
        name
        for name, kind in features.reading.columns.items()
        if name in labels.reading.columns
        and "id" in (kind, labels.reading.columns[name])
        and kind != "text"
        and features.reading.roles[name] != "split"
        and name not in _named_columns(settings)
    )

    def is_in_step(name: str) -> bool:
        if not (name in features.others and name in labels.others):
            return False
        return np.array_equal(*_shared_codes(features.others[name], labels.others[name]))

    return () if all(map(is_in_step, shared)) else shared


def _renamed_id(features: Table, labels: Table) -> tuple[str, ...]:
    """The two names of an ID column whose order differs: alike but for case, or with the same values."""
    own, theirs = (
        [name for name in table.others if table.reading.columns.get(name) == "id"]
        for table in (features, labels)
    )
    for names in product(sorted({*own} - {*theirs}), sorted({*theirs} - {*own})):
        first, second = _shared_codes(features.others[names[0]], labels.others[names[1]])
        is_same = normalize_label(names[0]) == normalize_label(names[1])
        is_same = is_same or np.array_equal(np.unique(first), np.sort(second))
        if is_same and not np.array_equal(first, second):
            return names
    return ()


def _by_position(features: Table, labels: Table) -> Ints:
    if len(features) != len(labels):
        found = labels.reading.details.get("header")
        header = f" (header: {found})" if found else ""
        raise InputError(
            f"{features.path} has {counted(len(features), 'row')}, but {labels.path} has "
            f"{counted(len(labels), 'label')}{header}; with no key in both files, they are joined by position"
        )
    return np.arange(len(features))


def _by_key(features: Table, labels: Table, key: Sequence[str]) -> Ints:
    codes = np.zeros(len(features) + len(labels), np.int64)
    for name in key:
        for table in (features, labels):
            _refuse(table, table.others[name].codes < 0, f"no {listed([name])}")
        column = np.concatenate(_shared_codes(features.others[name], labels.others[name]))
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    sides = np.split(codes, [len(features)])
    counts = [np.bincount(side, minlength=len(codes)) for side in sides]
    for table, side, count in zip((features, labels), sides, counts, strict=True):
        _refuse(table, count[side] > 1, f"the same {listed(key)} as another")
    _refuse(features, counts[1][sides[0]] == 0, f"a {listed(key)} that {labels.path} lacks")
    _refuse(labels, counts[0][sides[1]] == 0, f"a {listed(key)} that {features.path} lacks")
    return np.argsort(sides[1])[sides[0]]


def _shared_codes(one: DictColumn, other: DictColumn) -> tuple[Ints, Ints]:
    """The rows of both columns, as numbers that are equal where the strings are. -1 is missing."""
    merged = to_numpy(pc.dictionary_encode(pa.concat_arrays([one.values, other.values])).indices)
    first, second = np.split(merged, [len(one.values)])
    return np.concatenate([first, [-1]])[one.codes], np.concatenate([second, [-1]])[other.codes]


def _refuse(table: Table, is_wrong: Mask, fault: str) -> None:
    """Says where the rows are, but not their keys, which may be private."""
    if len(rows := np.flatnonzero(is_wrong)):
        raise InputError(
            f"{table.path} has {counted(len(rows), 'row')} with {fault} "
            f"(first on {table.position(int(rows[0]))}), so the labels cannot be joined; "
            "each key must be in both files, once"
        )
