"""The SHA-256 of a file's bytes, wherever they are. A blob in git is read for it once at most."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from securelearn_guard.cache import Cache
from securelearn_guard.sources.contents import Blob, OnDisk
from securelearn_guard.sources.lfs import MAX_POINTER_BYTES, pointer_in

_DIGESTS = Cache("blob-digests")  # by the blob's name


def digest_of(load: Callable[[], bytes]) -> bytes:
    """A file on the disk is always read, since its size and time do not prove it unchanged."""
    if isinstance(load, Blob):
        return _of_blob(load)
    if isinstance(load, OnDisk):
        with suppress(OSError), load.file.open("rb") as file:  # loading it gives the error
            if len(file.read(MAX_POINTER_BYTES + 1)) > MAX_POINTER_BYTES:
                file.seek(0)
                return hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(load()).digest()


def remember_blob(load: Callable[[], bytes], content: bytes, digest: bytes) -> None:
    """Spare git the unpacking of a file on the disk, once that is committed. Blobs are named by SHA-1."""
    if isinstance(load, OnDisk) and load.git:
        name = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
        name.update(content)
        _DIGESTS.put({name.hexdigest().encode(): digest})


def _of_blob(blob: Blob) -> bytes:
    key = blob.name.encode()
    if not (digest := _DIGESTS.get([key]).get(key)):
        stored = blob.stored()
        pointer = pointer_in(stored)
        digest = bytes.fromhex(pointer.sha256) if pointer else hashlib.sha256(stored).digest()
        _DIGESTS.put({key: digest})
    return digest
