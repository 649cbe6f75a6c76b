"""From Git LFS pointers to their content: one at a time, or many through one process."""

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, NamedTuple

from securelearn_guard.errors import VersionError
from securelearn_guard.phrases import shorten
from securelearn_guard.sources.git import Git

MAX_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")
# A setting that spares a checkout the download would hand the pointer back.
_LFS = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "lfs")


class Pointer(NamedTuple):
    """What git holds in place of a file that is in LFS."""

    sha256: str
    size: int

    def is_of(self, content: bytes) -> bool:
        return len(content) == self.size and hashlib.sha256(content).hexdigest() == self.sha256


def pointer_in(content: bytes) -> Pointer | None:
    """None if the content is no pointer."""
    found = _POINTER.fullmatch(content) if len(content) <= MAX_POINTER_BYTES else None
    return Pointer(found[1].decode(), int(found[2])) if found else None


def resolve_lfs(git: Git, content: bytes, path: str, ref: str = "") -> bytes:
    """`content` itself, unless it is a pointer. `ref` is the commit that it comes from."""
    if not (pointer := pointer_in(content)):
        return content
    done = git.attempt(*_LFS, "smudge", "--", path, stdin=content, GIT_LFS_SKIP_SMUDGE="0")
    if pointer.is_of(done.stdout):
        return done.stdout
    fetch = f"run `git lfs fetch origin {ref}`" if ref else "run `git lfs pull`"
    if git.attempt("lfs", "version").returncode:
        raise VersionError(f"{path}: its content is in Git LFS; install git-lfs and {fetch}")
    if said := _complaint(done.stderr):
        raise VersionError(f"{path}: git-lfs could not get its content; {fetch}\ngit-lfs says: {said}")
    raise VersionError(f"{path}: its content in Git LFS is missing or damaged; {fetch}")


def _complaint(stderr: bytes) -> str:
    """git-lfs's error, without its progress, and without the passwords and signatures of any address."""
    lines = stderr.decode(errors="replace").splitlines()
    said = " ".join(line for line in lines if not line.startswith(("Downloading", "Errors logged", "Use `")))
    return shorten(" ".join(re.sub(r"(?<=://)[^/\s]*@|(?<=\w)\?\w[^\s\"]*", "", said).split()), 1000)


def smudge_all(git: Git, pointers: Mapping[int, bytes]) -> dict[int, bytes]:
    """The content of those pointers that git-lfs can get. It downloads what it lacks in one request.

    This is git's long-running filter protocol, with its `delay` capability; see gitattributes(5).
    """
    found: dict[int, bytes] = {}
    with suppress(OSError, EOFError), git.start(*_LFS, "filter-process", GIT_LFS_SKIP_SMUDGE="0") as process:
        filter = _Filter(process)
        filter.ask("git-filter-client", "version=2")
        filter.ask("capability=clean", "capability=smudge", "capability=delay")
        for number, pointer in pointers.items():
            found[number] = filter.smudge(f"pathname={number}", "can-delay=1", content=pointer)
        while not all(found.values()) and (ready := filter.ask("command=list_available_blobs")):
            filter.read()
            for name in map(os.fsdecode, ready):
                found[int(name.partition("=")[2])] = filter.smudge(name.strip(), content=b"")
    return {
        number: it for number, it in found.items() if (of := pointer_in(pointers[number])) and of.is_of(it)
    }


class _Filter:
    """A conversation in pkt-lines: each has its length in four hex digits, and 0000 ends a message."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._to: IO[bytes] = process.stdin
        self._from: IO[bytes] = process.stdout

    def ask(self, *lines: str, content: bytes | None = None) -> list[bytes]:
        messages = [[f"{line}\n".encode() for line in lines], *([] if content is None else [[content]])]
        for packets in messages:
            self._to.write(b"".join(b"%04x%s" % (len(it) + 4, it) for it in packets if it) + b"0000")
        self._to.flush()
        return self.read()

    def read(self) -> list[bytes]:
        packets = []
        while (length := self._from.read(4)) != b"0000":
            if not re.fullmatch(rb"[0-9a-f]{4}", length):
                raise EOFError
            packets.append(self._from.read(int(length, 16) - 4))
        return packets

    def smudge(self, *lines: str, content: bytes) -> bytes:
        """Empty if the content is delayed, or cannot be had."""
        if self.ask("command=smudge", *lines, content=content) != [b"status=success\n"]:
            return b""
        smudged = b"".join(self.read())
        self.read()
        return smudged
