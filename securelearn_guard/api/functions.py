"""`check` and `sanitize`, for DataFrames, arrays and paths."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from securelearn_guard.api.packing import Packed, pack
from securelearn_guard.api.results import Repaired, Report
from securelearn_guard.attempt import decisive
from securelearn_guard.config.policy_file import as_policy, override
from securelearn_guard.config.settings import Method, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.repair import sanitize as repair
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.plan import job_for


class Options(TypedDict, total=False):
    """The command's options, and `settings` for all else, shaped like the policy file."""

    label: str | int
    key: str | Sequence[str]
    ignore: str | Sequence[str]
    method: Method
    max_fdr: float
    k: int
    min_vote: float
    z: float
    settings: Mapping[str, Any]


def check(data: Any, y: Any = None, *, reference: Any = None, **options: Unpack[Options]) -> Report:
    """Look for false labels, outliers and backdoors. Writes nothing.

    `data` is a path, a DataFrame that holds its label, or features with their labels in `y`. Given a trusted
    `reference` (a path, a DataFrame, or a pair of features and labels), only rows that differ from it are
    judged. A path is checked as the command would check it: by its repository's policy, against HEAD.

    Raises `GuardError` if the input or an option is not valid.
    """
    job, packed = _job(data, y, reference, options)
    return Report(decisive(job), packed.index if packed else None)


def sanitize(
    data: Any, y: Any = None, *, reference: Any = None, fort: bool = True, **options: Unpack[Options]
) -> Repaired:
    """Check as `check` does, and return a repaired copy with FORT rows appended. Writes nothing."""
    job, packed = _job(data, y, reference, options)
    if len(job.shards) != 1 and job.focus is None:
        raise InputError(f"{job.path} has {len(job.shards)} shards; name one of them")
    checked = decisive(job)
    (copy,) = repair.sanitize(checked, fort)
    rows = np.append(np.delete(np.arange(copy.rows), copy.edits.drop), copy.edits.copy_from)
    data, y = packed.unpack(copy.content, rows) if packed else (copy.content, None)
    return Repaired(
        data, y, rows, copy.counts, copy.manifest, Report(checked, packed.index if packed else None)
    )


def _job(data: Any, y: Any, reference: Any, options: Options) -> tuple[Job, Packed | None]:
    overrides = _overrides(options)
    if _is_path(data):
        if y is not None:
            raise InputError("a file holds its own labels: name their column with label=, and leave out y")
        trusted = os.fspath(reference) if _is_path(reference) else None
        job, packed = job_for(Request((os.fspath(data),), reference=trusted, overrides=overrides)), None
        if trusted:
            return job, None
    else:
        name = overrides.get("label", getattr(y, "name", None))
        packed = pack(data, y, None if name is None else str(name))
        settings = override(override(Settings(), packed.settings), overrides)
        settings = replace(settings, label=packed.settings.get("label", settings.label))
        source = packed.source("data")
        job = Job(source.path, (source,), settings)
    if reference is not None:
        source = _reference(reference, job.settings.label)
        job = replace(job, trusted=(source,), against="reference", trusted_settings=None, unpinned=None)
    return job, packed


def _reference(reference: Any, label: str | None) -> Source:
    if _is_path(reference):
        return Source(os.fspath(reference), OnDisk(Path(reference), os.fspath(reference)))
    data, y = reference if isinstance(reference, tuple) and len(reference) == 2 else (reference, None)
    return pack(data, y, label).source("reference")


def _overrides(options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown option {min(unknown)!r}; there are {', '.join(Options.__annotations__)}")
    # A grid search passes NumPy's numbers, and YAML knows only Python's.
    given = {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in options.items()
        if name != "settings" and value is not None
    }
    settings = options.get("settings") or {}
    override(Settings(), settings)
    return as_policy(given, settings)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
