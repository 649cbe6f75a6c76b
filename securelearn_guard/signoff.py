"""Sign-offs: the digest under which `accept --change` stores a whole change, and letting that change in.

The digest is `change:ROWS:CURRENT:TRUSTED`, with one more trusted version if the base is pinned. ROWS counts
the current rows, which rules out most old entries unread. The others are SHA-256 hashes of a version's parsed
rows, so they do not depend on row order, quoting or line ends. Users keep them in git: they must not change.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

import numpy as np

from securelearn_guard.arrays import Array
from securelearn_guard.config.accepted import CHANGE
from securelearn_guard.diff.hashing import canonical
from securelearn_guard.diff.shard_files import File
from securelearn_guard.diff.shards import open_files, open_trusted
from securelearn_guard.errors import InputError, NoRowsError
from securelearn_guard.formats.table import DictColumn, Table
from securelearn_guard.result import Notice
from securelearn_guard.review import Review
from securelearn_guard.runner import Runner
from securelearn_guard.sources.job import Job, Source

NO_VERSION = "none"  # the trusted version of an audit, or the current one of a deletion
HASH_BYTES = sha256().digest_size
BLOCK_CELLS = 1 << 20  # hashed at a time, to bound the memory


def change_digest(job: Job, rows: int, run: Runner = map) -> str:
    """The digest of the job's change, whose current version has `rows` rows."""
    trusted = [_trusted_hash(each, run) for each in (job, job.unpinned) if each]
    return ":".join([CHANGE, str(rows), _current_hash(job, run), *dict.fromkeys(trusted)])


def apply_sign_off(review: Review) -> Review:
    """The failed review as a pass, if its change was signed off. Its reasons then become warnings."""
    job, result = review.job, review.result
    prefix = f"{CHANGE}:{result.rows}:"
    entries = [
        (digest.removeprefix(prefix).split(":"), reason)
        for digest, reason in job.sign_offs.items()
        if digest.startswith(prefix)
    ]
    if not entries:
        return review
    current, trusted = _current_hash(job, review.run), _trusted_hash(job, review.run)
    reason = next((text for hashes, text in entries if hashes[0] == current and trusted in hashes[1:]), None)
    if reason is None:
        return review
    waived = (Notice(each.rule, f"{each.message}; signed off: {reason}") for each in result.reasons)
    warnings = (*waived, *result.warnings)
    passed = replace(result, verdict="pass", signed_off=reason, reasons=(), warnings=warnings, findings=())
    # Its rows are as good as accepted, so that no repair undoes what was signed off.
    doubts = np.zeros_like(review.decision.p_mislabelled)
    decision = replace(review.decision, reasons=(), groups=(), p_mislabelled=doubts)
    return replace(review, result=passed, decision=decision)


def _current_hash(job: Job, run: Runner) -> str:
    return _version_hash(job.shards, partial(open_files, job.shards, job.settings), run)


def _trusted_hash(job: Job, run: Runner) -> str:
    sources = job.trusted or ()
    return _version_hash(sources, partial(open_trusted, sources, job.trusted_settings or job.settings), run)


def _version_hash(sources: Sequence[Source], open_version: Callable[[], list[File]], run: Runner) -> str:
    """A hash of the multiset of a version's rows. It is read by itself, so that it keeps all its columns."""
    if not sources:
        return NO_VERSION
    try:
        hashes = np.concatenate(list(run(_file_hashes, open_version())))
    except InputError:  # a broken trusted version is still one version and not another
        hashes = _hash_each(source.load() for source in sources)
    return sha256(np.sort(hashes).tobytes()).hexdigest()


def _file_hashes(file: File) -> Array:
    try:
        return row_hashes(file.table())
    except NoRowsError:
        return _hash_each([])


def row_hashes(table: Table) -> Array:
    """The SHA-256 of each row: its columns' names, its numbers, its strings, its label and its split.

    The 64-bit hashes that match rows are far quicker, but someone could craft other rows that share them.
    """
    features = table.features
    strings = sorted({**features.strings, **table.others}.items())
    order = sorted(range(len(features.number_names)), key=features.number_names.__getitem__)
    names = [table.reading.label, sorted(features.number_names), [name for name, _ in strings]]
    header = sha256(json.dumps(names).encode()).digest()
    columns = [(_string_hashes(it), it.codes) for it in (table.labels, *(column for _, column in strings))]

    def hash_block(rows: slice) -> Array:
        cells = [
            np.ascontiguousarray(canonical(features.numbers[rows][:, order]), "<f8").view(np.uint8),
            *(hashes[codes[rows]] for hashes, codes in columns),
            table.holdout[rows, None].astype(np.uint8),
        ]
        return _hash_each(header + row.tobytes() for row in np.hstack(cells))

    step = BLOCK_CELLS // (len(order) + len(columns)) + 1
    return np.concatenate([hash_block(slice(start, start + step)) for start in range(0, len(table), step)])


def _string_hashes(column: DictColumn) -> Array:
    """The bytes of a hash for each distinct string, and last for a missing one."""
    # Git converts the line ends inside a quoted cell too.
    strings = (word.replace("\r\n", "\n").encode() for word in column.values.to_pylist())
    return _hash_each([*strings, b""]).view(np.uint8).reshape(-1, HASH_BYTES)


def _hash_each(contents: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join(sha256(content).digest() for content in contents), f"S{HASH_BYTES}")
