"""Read, rewrite and restore NPY files. Each is one array, so a data set is two: features and labels."""

from dataclasses import replace

import numpy as np

from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError, NoRowsError
from securelearn_guard.formats import npz
from securelearn_guard.formats.labels import NO_LABEL
from securelearn_guard.formats.limits import kind_of
from securelearn_guard.formats.npz_arrays import as_archive, load_arrays, to_bytes
from securelearn_guard.formats.table import ARRAY_NAME, Edits, Features, Reading, Table, Undo

LABELS = "y"


def read(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """The array as features without labels."""
    if settings.label != NO_LABEL:
        raise NoLabelError("it is one array, so name the file that holds its labels with --labels")
    table = npz.read(
        _archive(content, ARRAY_NAME), replace(settings, read=replace(settings.read, features=None)), like
    )
    return replace(table, reading=replace(table.reading, format="npy"))


def read_labels(content: bytes, settings: Settings, like: Reading | None) -> Table:
    """The array as labels without features."""
    (labels,) = load_arrays(_archive(content, LABELS)).values()
    if labels.ndim == 0 or len(labels) == 0:
        raise NoRowsError("the array has no rows")
    arrays = {ARRAY_NAME: np.zeros(len(labels)), LABELS: labels}
    table = npz.read_arrays(arrays, Settings(task=settings.task), None)
    assert isinstance(table.layout, npz.ArchiveLayout)
    splits = [replace(split, aligned=(LABELS,)) for split in table.layout.splits]
    return replace(
        table,
        features=Features(np.empty((len(labels), 0)), ()),
        reading=replace(table.reading, format="npy", columns={}, roles={}, details={}),
        layout=npz.ArchiveLayout(splits, np.arange(0)),
    )


def rewrite(table: Table, edits: Edits) -> tuple[bytes, Undo]:
    """The array with `edits` made, and the rows that `restore` needs to undo them."""
    name = ARRAY_NAME if table.reading.label == NO_LABEL else LABELS
    copy, undo = npz.rewrite(replace(table, content=_archive(table.content, name)), edits)
    return to_bytes(load_arrays(copy)[name]), undo | {"array": name}


def restore(copy: bytes, undo: Undo) -> bytes:
    """The file that `rewrite` made this copy from."""
    name = undo["array"]
    return to_bytes(load_arrays(npz.restore(_archive(copy, name), undo))[name])


def _archive(content: bytes, name: str) -> bytes:
    if (kind := kind_of(content)) != "a single NumPy array":
        raise InputError(f"this is {kind or 'text or other bytes'}, not an NPY file; save it with numpy.save")
    return as_archive(name, content)
