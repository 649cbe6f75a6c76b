"""What the names of files say of a layout: which folders hold classes of images, and which files labels."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from securelearn_guard.formats.paths import is_hidden, is_image, is_split
from securelearn_guard.sources.images import has_classes

_FEATURES = re.compile(r"(?i)(?<![a-z])(x|features?|feats|embeddings?|inputs?|images?|data)(?![a-z])")
_LABELS = re.compile(r"(?i)(?<![a-z])(y|labels?|targets?)(?![a-z])")
_ENDING = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|np[yz]|parquet|txt)(\.gz)?\Z")


def image_folders(paths: Iterable[str]) -> list[str]:
    """The folders whose images fill class folders. Splits count as one, unless they lie at the root."""
    found: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folders = path.split("/")[:-1]
        if is_image(path) and not is_hidden(path) and len(folders) > 1 and not is_split(folders[-1]):
            depth = 2 if len(folders) > 2 and is_split(folders[-2]) else 1
            found["/".join(folders[:-depth])].append(path)
    folders = [folder for folder, images in found.items() if has_classes(folder, images)]
    return sorted(it for it in folders if not any(it.startswith(f"{outer}/") for outer in folders))


def label_files(paths: Iterable[str]) -> dict[str, str]:
    """A file of features -> the one beside it that is named as its labels: X_train.npy -> y_train.npy.

    Of several, one in the same format is taken. If that leaves a choice, none is.
    """
    names = {path: name for path in paths if (name := _name(path))}
    labels: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, name in names.items():
        if _LABELS.search(name):
            labels[_without(_LABELS, path, name)].append(path)
    pairs = {}
    for path, name in names.items():
        found = [] if _LABELS.search(name) else labels.get(_without(_FEATURES, path, name), [])
        alike = [it for it in found if posixpath.splitext(it)[1] == posixpath.splitext(path)[1]]
        if len(alike or found) == 1:
            pairs[path] = (alike or found)[0]
    return pairs


def _name(path: str) -> str | None:
    """Without its folder and its ending. None if it is not that of a table or an array."""
    name, is_read = _ENDING.subn("", posixpath.basename(path))
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name) if is_read else None


def _without(word: re.Pattern[str], path: str, name: str) -> tuple[str, str]:
    return posixpath.dirname(path), re.sub(r"[\W_]", "", word.sub("", name)).casefold()
