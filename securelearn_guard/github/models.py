"""Pretrained models in the Action's cache.

GitHub lets a pull request's jobs write to the cache that its later jobs read. So of what was restored, only
files that are named by their own SHA-256 are kept, and the hub says which of those a model has.
"""

import hashlib
import shutil
from pathlib import Path


def keep_verified(folder: Path) -> list[str]:
    """Remove all else from this cache of Hugging Face's. Gives the names of the files that are left."""
    if folder.is_symlink():
        folder.unlink()
    return sorted(_verified(folder, 0)) if folder.is_dir() else []


def _verified(folder: Path, depth: int) -> list[str]:
    """The files lie in MODEL/blobs."""
    kept = []
    for path in list(folder.iterdir()):
        if path.is_symlink() or not path.is_dir():
            if depth == 2 and _is_named_by_content(path):
                kept.append(path.name)
            else:
                path.unlink()
        elif depth == 0 or (depth == 1 and path.name == "blobs"):
            kept += _verified(path, depth + 1)
        else:
            shutil.rmtree(path)
    return kept


def _is_named_by_content(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == path.name
