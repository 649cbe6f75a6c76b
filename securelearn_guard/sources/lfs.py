"""Resolve a Git LFS pointer to its content."""

import re

from securelearn_guard.errors import VersionError
from securelearn_guard.phrases import shorten
from securelearn_guard.sources.git import Git

_POINTER = re.compile(rb"version https://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")


def resolve(git: Git, content: bytes, path: str, ref: str = "") -> bytes:
    """`content` itself, unless it is a pointer. `ref` is the commit that it comes from."""
    pointer = _POINTER.fullmatch(content) if len(content) <= 1024 else None
    if not pointer:
        return content
    import hashlib

    # A setting that spares a checkout the download would hand the pointer back.
    everything = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=")
    done = git.attempt(*everything, "lfs", "smudge", "--", path, stdin=content, GIT_LFS_SKIP_SMUDGE="0")
    found = done.stdout
    if len(found) == int(pointer[2]) and hashlib.sha256(found).hexdigest().encode() == pointer[1]:
        return found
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
