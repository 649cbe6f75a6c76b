"""The files of a pretrained model: in a folder, in Hugging Face's cache, or downloaded to that."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from securelearn_guard.cache import is_tracked
from securelearn_guard.config.encoders import HUB_NAME
from securelearn_guard.errors import PolicyError
from securelearn_guard.progress import report_step

_COMMIT = re.compile("[0-9a-f]{40}")
_MAX_WAIT_SECONDS = 86_400  # a setting that stands for "no limit" overflows in the client's HTTP library


@dataclass(frozen=True)
class ModelFolder:
    """A model's files, by their names in its repository."""

    name: str  # as the user gave it
    folder: Path

    def find(self, file: str) -> Path | None:
        """None if the model has no such file."""
        return self.folder / file if (self.folder / file).is_file() else None

    def settings(self, file: str) -> dict[str, Any]:
        """A JSON file's content, which is empty if there is no such file."""
        path = self.find(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise self.error(f"its {file} cannot be read: {error}") from error

    def fingerprint(self, file: str) -> str:
        """Differs if the file's content does."""
        with (self.folder / file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    @property
    def pinned_name(self) -> str:
        """A name that will always give these files."""
        return self.name

    def error(self, cause: str) -> PolicyError:
        return PolicyError(f"encoder {self.name}: {cause}")


@dataclass(frozen=True)
class HubSnapshot(ModelFolder):
    """One commit of a model on the hub. Each file is downloaded when it is first asked for.

    The cache is read by its documented layout, since importing the hub's client takes as long as a review.
    """

    @property
    def pinned_name(self) -> str:
        return f"{self.name.partition('@')[0]}@{self.folder.name}"

    def find(self, file: str) -> Path | None:
        model, commit = self.name.partition("@")[0], self.folder.name
        absence = self.folder.parent.parent / ".no_exist" / commit / file
        if not super().find(file) and not absence.exists():
            with _hub(self.name, f"its {file} could not be reached") as client:
                # A mirror may answer for a missing file as it does for a fault, so ask for the list.
                if file in [it.rfilename for it in client.model_info(model, revision=commit).siblings]:
                    client.hf_hub_download(model, file, revision=commit)
                else:
                    with suppress(OSError):
                        absence.parent.mkdir(parents=True, exist_ok=True)
                        absence.touch()
        return super().find(file)

    def fingerprint(self, file: str) -> str:
        return self.pinned_name


def find_model(name: str) -> ModelFolder:
    """`owner/model[@revision]` is on the hub, even if a folder has that path. Anything else is a folder."""
    hub = HUB_NAME.fullmatch(name)
    if not hub:
        folder = Path(name).expanduser()
        if not folder.is_dir():
            raise PolicyError(
                f"encoder {name}: there is no such folder, and a name on the hub is owner/model"
            )
        return ModelFolder(name, folder.resolve())

    from huggingface_hub.constants import HF_HUB_CACHE

    if is_tracked(Path(HF_HUB_CACHE)):
        raise PolicyError(
            f"encoder {name}: git tracks files in Hugging Face's cache, so a change could replace the "
            "model; remove them, or set HF_HOME to a folder outside the repository"
        )
    stored = Path(HF_HUB_CACHE, f"models--{hub['model'].replace('/', '--')}")
    commit = hub["revision"] or "main"
    if (reference := stored / "refs" / commit).is_file():
        commit = reference.read_text(errors="replace")
    if _COMMIT.fullmatch(commit) and (stored / "snapshots" / commit / "config.json").is_file():
        return HubSnapshot(name, stored / "snapshots" / commit)
    with _hub(name, "it could not be found") as client:
        config = client.hf_hub_download(hub["model"], "config.json", revision=hub["revision"])
    return HubSnapshot(name, Path(config).parent)


@contextmanager
def _hub(name: str, failure: str) -> Iterator[Any]:
    """The hub's client, with its errors as ours."""
    from huggingface_hub import HfApi, constants
    from huggingface_hub.utils.tqdm import disable_progress_bars

    model = name.partition("@")[0]
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_WAIT_SECONDS)
    report_step(f"downloading {model}")
    try:
        with disable_progress_bars():
            yield HfApi()
    except Exception as error:  # the client lets those of its HTTP library through
        fix = (
            f"for the folder of that name, write ./{model}"
            if Path(model).is_dir()
            else "check the name and the connection, set HF_TOKEN for a private model, or name a folder"
        )
        raise PolicyError(
            f"encoder {name}: {failure} on Hugging Face ({type(error).__name__}); {fix}"
        ) from error
