"""A pretrained model that the policy names by its folder in the repository."""

import posixpath
from dataclasses import replace
from pathlib import Path

from securelearn_guard.config.encoders import HUB_NAME
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import PolicyError
from securelearn_guard.sources.versions import Versions


def with_encoder_folder(settings: Settings, versions: Versions) -> Settings:
    """The policy gives the folder from the root; these settings, from the working directory.

    Where a change may not bring its own policy, it may not bring its own model either.
    """
    name, request = settings.encoder, versions.request
    if not name or HUB_NAME.fullmatch(name) or name.startswith("~") or Path(name).is_absolute():
        return settings
    if request.settings or "encoder" in request.overrides:
        return settings
    folder = posixpath.normpath(name.replace("\\", "/"))
    if request.policy_from is not None and _is_changed(folder, request.policy_from, versions):
        raise PolicyError(
            f"the change alters {name}, the encoder that judges it; have a maintainer other than its author "
            "approve it, or merge the model on its own"
        )
    return replace(settings, encoder=posixpath.join(".", versions.shown(folder)))


def _is_changed(folder: str, since: str, versions: Versions) -> bool:
    """A link, submodule or DVC record at or above the folder counts too."""
    commits = [versions.git.commit(ref) for ref in (since, versions.request.head) if ref is not None]
    changed = versions.git.fields("diff", "--name-only", "--no-renames", "-z", *commits, "--")
    paths = (f"{path.removesuffix('.dvc').casefold()}/" for path in changed)
    inside = f"{folder.casefold()}/"
    return any(path.startswith(inside) or inside.startswith(path) for path in paths)
