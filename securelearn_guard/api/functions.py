"""`check` and `sanitize`, for frames, arrays and paths."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from securelearn_guard.api.inputs import Input, as_input
from securelearn_guard.api.results import Repaired, Report
from securelearn_guard.attempt import decisive
from securelearn_guard.config.policy_file import as_policy, override
from securelearn_guard.config.settings import Method, Settings
from securelearn_guard.errors import InputError
from securelearn_guard.formats.edits import plan_edits
from securelearn_guard.repair import sanitize as repair
from securelearn_guard.sources.contents import OnDisk
from securelearn_guard.sources.job import Job, Request, Source
from securelearn_guard.sources.plan import job_for


class CheckOptions(TypedDict, total=False):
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


def check(data: Any, y: Any = None, *, reference: Any = None, **options: Unpack[CheckOptions]) -> Report:
    """Look for false labels, outliers and backdoors. Writes nothing.

    `data` is a path, a frame (pandas, Polars or Arrow) that holds its label, or features with their labels in
    `y`. Given a trusted `reference` (a path, a frame, or a pair of features and labels), only rows that
    differ from it are judged. A path is checked as the command would check it: by its repository's policy,
    against HEAD.

    Raises `GuardError` if the input or an option is not valid.
    """
    job, given = _job(data, y, reference, options)
    return Report(decisive(job), given.index if given else None)


def sanitize(
    data: Any, y: Any = None, *, reference: Any = None, fort: bool = True, **options: Unpack[CheckOptions]
) -> Repaired:
    """Check as `check` does, and return a repaired copy with FORT rows appended. Writes nothing."""
    job, given = _job(data, y, reference, options)
    if len(job.shards) != 1 and job.focus is None:
        raise InputError(f"{job.path} has {len(job.shards)} shards; name one of them")
    checked = decisive(job)
    (copy,) = repair.sanitize(checked, fort)
    report = Report(checked, given.index if given else None)
    data, y = copy.content, None
    if given:
        table = checked.shards[0].table()
        data, y = given.edited(table, plan_edits(table, copy.edits))
    rows = np.append(np.delete(np.arange(copy.rows), copy.edits.drop), copy.edits.copy_from)
    return Repaired(data, y, rows, copy.counts, copy.manifest, report)


def _job(data: Any, y: Any, reference: Any, options: CheckOptions) -> tuple[Job, Input | None]:
    overrides = _overrides(options)
    if _is_path(data):
        if y is not None:
            raise InputError("a file holds its own labels: name their column with label=, and leave out y")
        trusted = os.fspath(reference) if _is_path(reference) else None
        job, given = job_for(Request((os.fspath(data),), reference=trusted, overrides=overrides)), None
        if trusted:
            return job, None
    else:
        name = overrides.get("label", getattr(y, "name", None))
        given = as_input(data, y, None if name in (None, "") else str(name))
        settings = override(override(Settings(), given.settings), overrides)
        settings = replace(settings, label=given.settings.get("label", settings.label))
        source = given.source("data")
        job = Job(source.path, (source,), settings)
    if reference is not None:
        source = _reference(reference, job.settings.label)
        job = replace(job, trusted=(source,), against="reference", trusted_settings=None, unpinned=None)
    return job, given


def _reference(reference: Any, label: str | None) -> Source:
    if _is_path(reference):
        return Source(os.fspath(reference), OnDisk(Path(reference), os.fspath(reference)))
    data, y = reference if isinstance(reference, tuple) and len(reference) == 2 else (reference, None)
    return as_input(data, y, label).source("reference")


def _overrides(options: CheckOptions) -> dict[str, Any]:
    if unknown := options.keys() - CheckOptions.__optional_keys__:
        known = ", ".join(CheckOptions.__annotations__)
        raise TypeError(f"unknown option {min(unknown)!r}; there are {known}")
    # A grid search passes NumPy's numbers, and YAML knows only Python's.
    plain = {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in options.items()
        if name != "settings" and value is not None
    }
    settings = options.get("settings") or {}
    override(Settings(), settings)
    return as_policy(plain, settings)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
