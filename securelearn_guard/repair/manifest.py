"""The record of what was done to a file, from which the file can be rebuilt, and the list of several."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from securelearn_guard.diff.view import decode
from securelearn_guard.errors import InputError
from securelearn_guard.files import sha256
from securelearn_guard.formats.table import Edits, Table, Undo
from securelearn_guard.repair.plan import RepairPlan, RowRepairs
from securelearn_guard.review import Review

VERSION = 1
LIST_VERSION = 1


class ManifestList(NamedTuple):
    """The manifests of the shards that one run mended. Paths start from the folder that the list is in."""

    dataset: str
    manifests: dict[str, str]  # by shard


def undo_hash(undo: Undo) -> str:
    """The checksum that tells a damaged manifest from a whole one."""
    return sha256(json.dumps(undo).encode())


def describe_check(review: Review, plan: RepairPlan) -> dict[str, Any]:
    """What the manifests of all a data set's shards have in common."""
    result = review.result
    return {
        "mode": result.mode,
        "against": result.against,
        "label": result.label,
        "estimated_fdr": round(float(result.estimate.fdr), 4),
        "unfound": round(plan.unfound),
        **({"dropped_sources": review.dropped_sources} if review.dropped_sources else {}),
        "settings": asdict(review.job.settings),
    }


def describe_rows(table: Table, repairs: RowRepairs, edits: Edits) -> list[dict[str, Any]]:
    """The manifest's `flagged`: an entry for each row that was flagged or taken out."""
    names = [*table.labels.values.to_pylist(), None]
    lines = [None] * len(repairs.rows) if table.lines is None else table.lines[repairs.rows].tolist()
    columns = (
        repairs.rows,
        repairs.rules,
        repairs.actions,
        repairs.trimmed,
        table.labels.codes[repairs.rows],
    )
    images = decode(table.others[table.image_column].take(repairs.rows)) if table.image_column else None
    entries = [
        {"row": row, "line": line, "rule": rule, "action": action}
        | {"label": names[code], "new_label": edits.labels.get(row), "trimmed": trimmed}
        for line, row, rule, action, trimmed, code in zip(
            lines, *(column.tolist() for column in columns), strict=True
        )
    ]
    return [it | {"image": path} for it, path in zip(entries, images, strict=True)] if images else entries


def write_manifest(fields: Mapping[str, Any]) -> bytes:
    """JSON with a line for each field, and for each flagged row."""
    texts = {name: json.dumps(value) for name, value in {"manifest_version": VERSION, **fields}.items()}
    texts["flagged"] = texts["flagged"].replace('{"row":', '\n  {"row":')
    return ("{\n" + ",\n".join(f' "{name}": {text}' for name, text in texts.items()) + "\n}\n").encode()


def read_manifest(content: bytes, name: str) -> dict[str, Any]:
    """A manifest's fields. Refuses one that is damaged, or from a later release."""
    try:
        manifest = json.loads(content)
    except ValueError as error:
        raise InputError(f"{name} is not a manifest: {error}") from error
    if not isinstance(manifest, dict) or "manifest_version" not in manifest:
        raise InputError(f"{name} is not a manifest: it has no manifest_version")
    if manifest["manifest_version"] != VERSION:
        raise InputError(f"{name} was written by a later release of securelearn-guard; upgrade to read it")
    if missing := {"path", "input_sha256", "copy_sha256", "undo", "undo_sha256"} - manifest.keys():
        raise InputError(f"{name} is damaged: it has no {min(missing)}")
    if undo_hash(manifest["undo"]) != manifest["undo_sha256"]:
        raise InputError(f"{name} is damaged: its undo does not match its hash")
    return manifest


def write_manifest_list(listed: ManifestList) -> bytes:
    """The list as JSON."""
    return (json.dumps({"manifest_list_version": LIST_VERSION, **listed._asdict()}, indent=1) + "\n").encode()


def read_manifest_list(content: bytes, name: str) -> ManifestList | None:
    """A list of manifests, or None if the content is something else."""
    try:
        record = json.loads(content)
        version = record["manifest_list_version"]
    except ValueError, KeyError, TypeError:
        return None
    if version != LIST_VERSION:
        raise InputError(f"{name} was written by a later release of securelearn-guard; upgrade to read it")
    match record:
        case {"dataset": str(dataset), "manifests": dict(manifests)}:
            return ManifestList(dataset, {shard: str(manifest) for shard, manifest in manifests.items()})
    raise InputError(f"{name} is damaged: it lists no manifests")
