"""How a pretrained model is run: what it is fed for a text or an image, and how its output is pooled."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from securelearn_guard.arrays import Array, Floats
from securelearn_guard.features.pretrained_files import ModelFolder
from securelearn_guard.threads import in_parallel

MAX_TOKENS = 128  # of a text; the built-in features read the rest
MAX_CHARACTERS = 32 * MAX_TOKENS  # spares the tokenizer what would be cut off
RESNET_SIDE = 128  # pixels: a third of the work of its usual 224, and as accurate on small photos

SAFETENSORS = "model.safetensors"
_QUANTIZED, _EXPORTED = "onnx/model_quantized.onnx", ("onnx/model.onnx", "model.onnx")
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CHANNELS = (1, 3, 4)
_BATCH_TOKENS = 192
_SLOWER_WHEN_FUSED = ["SkipLayerNormFusion"]
_TIMM_RESNETS = {f"resnet{depth}" for depth in (18, 26, 34, 50, 101, 152)}


def is_for_images(files: ModelFolder) -> bool:
    config = files.settings("config.json")
    if not config:
        raise files.error("it has no config.json")
    return bool({"pretrained_cfg", "num_channels", "image_size"} & config.keys())


def architecture(config: dict[str, Any]) -> str | None:
    """Its name in `pretrained_graphs.py`, if that can build it from safetensors."""
    if config.get("architecture") in _TIMM_RESNETS and not config.get("model_args"):
        return "resnet"
    is_plain = (
        config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(config.get(variant) for variant in ("use_swiglu_ffn", "is_decoder", "auto_map"))
    )
    return config["model_type"] if is_plain and config.get("model_type") in ("bert", "dinov2") else None


def _weights(files: ModelFolder) -> str:
    """The quickest of its files of weights. One that is pickled is never taken."""
    built = [SAFETENSORS] if architecture(files.settings("config.json")) else []
    for file in (
        (*built, _QUANTIZED, *_EXPORTED) if is_for_images(files) else (_QUANTIZED, *built, *_EXPORTED)
    ):
        if files.find(file):
            return file
    raise files.error(
        f"it has no {_EXPORTED[0]}, nor the {SAFETENSORS} of a BERT, a DINOv2 or a timm ResNet; "
        "name an ONNX export of it, or another model"
    )


class _Network:
    """A model's weights in ONNX Runtime. Calling it gives its first output."""

    def __init__(self, files: ModelFolder, weights: str, side: int = 0) -> None:
        import onnxruntime

        built = _built(files, weights, side)
        # An export may round a whole batch to one scale, so that an item would depend on the others.
        self.takes_batches = bool(built)
        model, self._fed = built or ((files.folder / weights).read_bytes(), {})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # batches run side by side, so no sum depends on the number of cores
        options.log_severity_level = 4  # errors are raised
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_WHEN_FUSED
        )
        self._output = [self._session.get_outputs()[0].name]
        self.shapes = {it.name: it.shape for it in self._session.get_inputs() if it.name not in self._fed}

    def __call__(self, inputs: dict[str, Array]) -> Floats:
        """Inputs that it does not take are left out."""
        taken = {name: inputs[name] for name in self.shapes}
        return self._session.run(self._output, taken | self._fed)[0]


def _built(files: ModelFolder, weights: str, side: int) -> tuple[bytes, dict[str, Array]] | None:
    """Our graph for these weights, or None for an export that is run as it is. Ours of a BERT is quicker."""
    from securelearn_guard.features.pretrained_graphs import build

    config = files.settings("config.json")
    if weights == SAFETENSORS:
        return build(str(architecture(config)), config, files.folder / weights, side)
    if architecture(config) == "bert":
        with suppress(KeyError):  # it has a head, or its nodes were fused or renamed
            return build("bert", config, files.folder / weights, side)
    return None


@dataclass(frozen=True)
class TextRecipe:
    """What a text model's files say of its use."""

    weights: str
    max_tokens: int
    pools_first: bool  # the first token stands for the text; otherwise the mean of all does

    @classmethod
    def of(cls, files: ModelFolder) -> Self:
        weights = _weights(files)
        if not files.find("tokenizer.json"):
            raise files.error("it has no tokenizer.json")
        positions = files.settings("config.json").get("max_position_embeddings", MAX_TOKENS)
        pooling = files.settings("1_Pooling/config.json")
        is_first = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
        return cls(weights, min(MAX_TOKENS, positions), bool(is_first))

    @property
    def files(self) -> tuple[str, ...]:
        return "config.json", "tokenizer.json", self.weights

    def load(self, files: ModelFolder) -> Callable[[Sequence[str]], Floats]:
        from tokenizers import Tokenizer

        cut = {"max_length": self.max_tokens, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
        spec = json.dumps(files.settings("tokenizer.json") | {"padding": None, "truncation": cut})
        tokenizer = Tokenizer.from_str(spec).compile()
        network = _Network(files, self.weights)

        def run(batch: list[list[int]]) -> Floats:
            ids = np.array(batch, np.int64)
            states = network({"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids})
            return states if states.ndim == 2 else states[:, 0] if self.pools_first else states.mean(1)

        def embed(texts: Sequence[str]) -> Floats:
            tokens = [tokenizer.encode(text[:MAX_CHARACTERS]).ids for text in texts]
            batches = _batches([len(ids) for ids in tokens], _BATCH_TOKENS * network.takes_batches)
            vectors = in_parallel(run, [[tokens[row] for row in batch] for batch in batches])
            return np.concatenate(vectors)[np.argsort(np.concatenate(batches))]

        return embed


def _batches(lengths: Sequence[int], max_tokens: int) -> list[Array]:
    """The texts' places, in batches of one length each, so that none is padded. The longest come first."""
    batches = []
    for length in sorted(set(lengths), reverse=True):
        places = np.flatnonzero(np.equal(lengths, length))
        batches += np.array_split(places, math.ceil(len(places) / max(1, max_tokens // length)))
    return batches


@dataclass(frozen=True)
class ImageRecipe:
    """What an image model's files say of its use."""

    weights: str
    side: int  # in pixels, unless the weights fix another
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, files: ModelFolder) -> Self:
        weights, config = _weights(files), files.settings("config.json")
        if timm := config.get("pretrained_cfg"):
            side = RESNET_SIDE if weights == SAFETENSORS else timm["input_size"][-1]
            return cls(weights, side, tuple(timm["mean"]), tuple(timm["std"]))
        given = files.settings("preprocessor_config.json")
        size = given.get("crop_size") or given.get("size") or config.get("image_size", 224)
        side = min(size.values()) if isinstance(size, dict) else size
        mean, std = given.get("image_mean", _IMAGENET_MEAN), given.get("image_std", _IMAGENET_STD)
        return cls(weights, side, tuple(mean), tuple(std))

    @property
    def files(self) -> tuple[str, ...]:
        return "config.json", self.weights

    def load(self, files: ModelFolder) -> Callable[[Sequence[Array]], Floats]:
        from PIL import Image

        network = _Network(files, self.weights, self.side)
        ((name, shape),) = network.shapes.items()
        size = [side if isinstance(side, int) else self.side for side in shape[:1:-1]]
        mean, std = np.array([self.mean, self.std], np.float32) * 255

        def embed(image: Array) -> Floats:
            resized = Image.fromarray(_as_rgb(as_bytes(image))).resize(size, Image.Resampling.BICUBIC)
            pixels = ((np.asarray(resized, np.float32) - mean) / std).transpose(2, 0, 1)[None]
            states = network({name: np.ascontiguousarray(pixels)})[0]
            # A vector; a transformer's tokens, of which the first stands for the image; or maps of features.
            return states if states.ndim == 1 else states[0] if states.ndim == 2 else states.mean((1, 2))

        return lambda images: np.stack(in_parallel(embed, images))


def is_picture(shape: tuple[int, ...] | None) -> bool:
    """Whether arrays of this shape are grey or colour pictures, and not volumes or videos."""
    return bool(shape and (len(shape) == 2 or (len(shape) == 3 and {shape[0], shape[2]} & {*_CHANNELS})))


def as_bytes(image: Array) -> Array:
    """Pixels from 0 to 255. They may be on that scale or from 0 to 1; any others are stretched to fit."""
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if low < 0 or high > 255:
        values = (values - low) / ((high - low) or 1) * 255
    elif high <= 1:
        values = values * 255
    return values.round().astype(np.uint8)


def _as_rgb(image: Array) -> Array:
    image = np.atleast_3d(image)
    if image.shape[2] not in _CHANNELS:
        image = image.transpose(1, 2, 0)
    return image.repeat(3, 2) if image.shape[2] == 1 else image[..., :3]
