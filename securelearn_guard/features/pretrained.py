"""A pretrained encoder: the texts or images of rows as a model's embeddings, which are cached by content."""

import json
import platform
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from typing import Any

import numpy as np

from securelearn_guard.arrays import Array, Floats
from securelearn_guard.arrow import from_numpy
from securelearn_guard.cache import Cache, content_key
from securelearn_guard.config.encoders import EXTRAS, Extra, hook_advice, install_advice
from securelearn_guard.errors import GuardError, PolicyError
from securelearn_guard.features import pretrained_models as models
from securelearn_guard.features.pretrained_files import ModelFolder, find_model
from securelearn_guard.formats.images import ImageFile, load_images
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.progress import report_step

_RUNTIME = ("huggingface_hub", "onnx", "onnxruntime", "safetensors")
PACKAGES: dict[Extra, tuple[str, ...]] = {"text": (*_RUNTIME, "tokenizers"), "images": (*_RUNTIME, "pillow")}

_METHOD = 1  # part of each key in the cache: raise it with any change that moves an embedding
_STORED = np.dtype("<f2")
_STEP_ITEMS = 256  # between two writes to the cache, so that an interrupted check keeps its work
_MAX_REMEMBERED = 200_000  # embeddings in memory
_CACHE = Cache("embeddings")
_REMEMBERED: dict[bytes, bytes] = {}
_LOCK = threading.Lock()


def load_encoder(name: str) -> PretrainedEncoder:
    """The model `owner/model[@revision]` of Hugging Face, or the one in a folder.

    Its files are downloaded if need be. The weights are loaded only for an embedding that is not cached.
    """
    _versions(name, _RUNTIME, EXTRAS)
    files = find_model(name)
    extra: Extra = "images" if models.is_for_images(files) else "text"
    versions = _versions(name, PACKAGES[extra], [extra])
    del versions["huggingface_hub"]
    try:
        recipe = (models.ImageRecipe if extra == "images" else models.TextRecipe).of(files)
        contents = [files.fingerprint(file) for file in recipe.files]
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise files.error(f"its files cannot be read: {type(error).__name__}: {error}") from error
    processor = platform.machine(), np.show_config("dicts").get("SIMD Extensions")  # rounding follows it
    identity = json.dumps([_METHOD, contents, repr(recipe), versions, processor])
    return PretrainedEncoder(extra, files, recipe, content_key(identity.encode()))


def is_installed(extra: Extra) -> bool:
    try:
        return bool(_versions("", PACKAGES[extra], [extra]))
    except PolicyError:
        return False


def _versions(name: str, packages: Sequence[str], extras: Sequence[str]) -> dict[str, str]:
    try:
        return {package: metadata.version(package) for package in packages}
    except metadata.PackageNotFoundError as error:
        raise PolicyError(
            f"encoder {name} needs {error.name}; {install_advice(extras)}. "
            f"Under pre-commit, {hook_advice(extras)}"
        ) from error


@dataclass(frozen=True)
class PretrainedEncoder:
    """Gives rows x dimensions. An image, or each text of a row, has a vector of length 1; a missing text, 0.

    A row's vector is the same, bit for bit, whichever rows come with it and whatever is cached.
    """

    extra: Extra
    files: ModelFolder
    recipe: models.TextRecipe | models.ImageRecipe
    identity: bytes  # of all that an embedding depends on, apart from its text or image

    def reads(self, features: Features) -> bool:
        """Whether these rows have anything of the model's kind."""
        return bool(features.texts) if self.extra == "text" else models.is_picture(features.image_shape)

    def __call__(self, features: Features) -> Floats:
        if not self.reads(features):
            raise self.files.error(f"it is a model of {self.extra}, and the data has none")
        if self.extra == "text":
            return np.hstack([self._of_texts(texts) for texts in features.texts.values()])
        assert features.image_shape
        if features.image_files is not None and len(features):
            return self._embed(features.image_files[:], lambda file: b"file" + file.digest)
        pixels = np.asarray(features.numbers).reshape(-1, *features.image_shape)
        if not len(pixels):  # only the model knows how many dimensions it gives
            return self._embed(np.zeros((1, *features.image_shape)), np.ndarray.tobytes)[:0]
        form = repr(features.image_shape).encode()
        return self._embed(pixels, lambda image: form + models.as_bytes(image).tobytes())

    def _load(self, items: list[Any]) -> list[Any]:
        """Image files are decoded at the model's own size, and only if their embeddings are not cached."""
        if isinstance(self.recipe, models.ImageRecipe) and isinstance(items[0], ImageFile):
            return load_images(items, self.recipe.side)
        return items

    def _of_texts(self, texts: DictColumn) -> Floats:
        codes, places = np.unique(texts.codes, return_inverse=True)
        known = texts.values.take(from_numpy(codes[codes >= 0])).to_pylist()
        # A missing text is embedded as an empty one, which also tells the dimensions if there is no other.
        vectors = self._embed([""] * (len(codes) - len(known)) + known or [""], str.encode)
        return vectors[places] * (texts.codes >= 0)[:, None]

    def _embed(self, items: list[str] | Array, content: Callable[..., bytes]) -> Floats:
        keys = [content_key(self.identity, content(item)) for item in items]
        with _LOCK:  # two threads may want the same rows, and one model already fills the cores
            if len(_REMEMBERED) > _MAX_REMEMBERED:
                _REMEMBERED.clear()
            wanted = {key: item for key, item in zip(keys, items, strict=True) if key not in _REMEMBERED}
            if wanted:
                _REMEMBERED.update(_CACHE.get(list(wanted)))
            fresh = [key for key in wanted if key not in _REMEMBERED]
            fresh.sort(key=lambda key: -len(wanted[key]))  # texts of like length make fuller batches
            for start in range(0, len(fresh), _STEP_ITEMS):
                report_step(f"encoding {self.extra}: {start:,} of {len(fresh):,}")
                some = fresh[start : start + _STEP_ITEMS]
                loaded = self._load([wanted[key] for key in some])
                computed = dict(zip(some, self._compute(loaded), strict=True))
                _CACHE.put(computed)
                _REMEMBERED.update(computed)
            if fresh:
                report_step("checking")
            stored = b"".join([_REMEMBERED[key] for key in keys])
        return np.frombuffer(stored, _STORED).reshape(len(keys), -1).astype(np.float32)

    def _compute(self, items: list[Any]) -> list[bytes]:
        try:
            vectors = _model(self)(items).astype(np.float64)
        except GuardError, MemoryError:
            raise
        except Exception as error:  # the libraries raise their own kinds, and plain `Exception`
            raise self.files.error(f"it could not be run: {type(error).__name__}: {error}") from error
        if not np.isfinite(vectors).all():
            raise self.files.error("it gives values that are not finite")
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return [vector.tobytes() for vector in vectors.astype(_STORED)]


@lru_cache(2)
def _model(encoder: PretrainedEncoder) -> Callable[..., Floats]:
    return encoder.recipe.load(encoder.files)
