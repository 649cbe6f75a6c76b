"""ONNX graphs of three architectures, made from their weights, so that none needs PyTorch.

BERT takes a batch of texts of one length, with no padding, and the others take one image. The weights have
the names that `transformers` and `timm` give them.
"""

from collections.abc import Mapping
from itertools import count, takewhile
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from securelearn_guard.arrays import Array
from securelearn_guard.features.onnx_protos import ModelProto, array_of, attribute, tensor, value_info

Config = Mapping[str, Any]

_OPSET, _IR_VERSION = 20, 9
_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_MAX_WEIGHT = 64  # as a whole number; with more, sums of products overflow on processors without VNNI
_GELU_FLOOR = 0.17  # no value of GELU is below minus this


def build(architecture: str, config: Config, file: Path, side: int) -> tuple[bytes, dict[str, Array]]:
    """The serialized model, and the weights that it takes as inputs. Images are about `side` pixels wide.

    Raises `KeyError` if the file lacks a weight.
    """
    weights = _exported_weights(file) if file.suffix == ".onnx" else load_file(file)
    graph = _Graph({_plain_name(name, architecture): values for name, values in weights.items()})
    if architecture == "bert":
        output = _bert(graph, config)
    else:
        output = _dinov2(graph, config, side) if architecture == "dinov2" else _resnet(graph, side)
    return graph.serialized(output), graph.fed


def _plain_name(name: str, architecture: str) -> str:
    """With a head, the rest is kept under the architecture's name. Early BERTs say gamma and beta."""
    return name.removeprefix(f"{architecture}.").replace(".gamma", ".weight").replace(".beta", ".bias")


def _exported_weights(file: Path) -> dict[str, Array]:
    """Those of a transformer that PyTorch exported with no head. Only its nodes tell whose a matrix is."""
    graph = ModelProto.FromString(file.read_bytes()).graph
    if graph.output[0].name != "last_hidden_state":
        return {}
    weights = {it.name: array_of(it) for it in graph.initializer if not it.external_data}
    for name in [name for name in weights if name.endswith("_quantized")]:
        stem = name.removesuffix("quantized")
        values = weights[name].astype(np.float32)
        values -= weights[f"{stem}zero_point"]
        values *= weights[f"{stem}scale"]
        weights[name] = weights[stem[:-1]] = values
    for node in graph.node:
        if node.op_type in ("MatMul", "MatMulInteger") and node.input[1] in weights:
            layer = ".".join(node.name.split("/")[1:-1])
            weights[f"{layer}.weight"] = weights[node.input[1]].T
    return weights


class _Quantized(NamedTuple):
    """States as bytes. Each token has a scale of its own, so it does not matter what else is in the batch."""

    values: str
    peaks: str  # what the largest byte stands for
    step: Array  # as a share of that
    zero: Array


class _Graph:
    """Collects nodes. Each method gives the name of the value that it adds."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.fed: dict[str, Array] = {}
        self._model = ModelProto(ir_version=_IR_VERSION)
        self._model.graph.name = "encoder"
        self._model.opset_import.add(domain="", version=_OPSET)
        self._model.opset_import.add(domain=_RUNTIME_DOMAIN, version=1)
        self._names = (f"value{number}" for number in count())

    def __getitem__(self, name: str) -> Array:
        return self.weights[name].astype(np.float32, copy=False)

    def numbered(self, pattern: str, first: int = 0) -> list[str]:
        """The layers whose names are `pattern` with a number in it."""
        layers = map(pattern.format, count(first))
        return list(takewhile(lambda layer: any(it.startswith(f"{layer}.") for it in self.weights), layers))

    def input(self, name: str, dtype: str, shape: tuple[int | str, ...]) -> str:
        self._model.graph.input.add(**value_info(name, dtype, shape))
        return name

    def large(self, name: str) -> str:
        """Weights that are an input, since a constant is copied several times on its way to the runtime."""
        self.fed[name] = self[name]
        return self.input(name, "float32", self.fed[name].shape)

    def node(self, operator: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = next(self._names)
        given = [attribute(name, value) for name, value in attributes.items()]
        self._model.graph.node.add(
            op_type=operator, domain=domain, input=names, output=[output], attribute=given
        )
        return output

    def _constant(self, values: Array) -> str:
        name = next(self._names)
        self._model.graph.initializer.add(**tensor(name, values))
        return name

    def serialized(self, output: str) -> bytes:
        self._model.graph.output.add(**value_info(output, "float32"))
        return self._model.SerializeToString()

    def quantized(self, states: str, floor: float | None = None) -> _Quantized:
        """States that are never below minus `floor` give nearly all their bytes to the positive side."""
        zero = 16 if floor else 128
        peaks = self.node(
            "ReduceMax", states if floor else self.node("Abs", states), np.array([-1], np.int64)
        )
        peaks = self.node("Max", peaks, np.array((floor or 1e-12) * (255 - zero) / zero, np.float32))
        scale = np.array(1 / (255 - zero), np.float32), np.array(zero, np.uint8)
        return _Quantized(self.node("QuantizeLinear", self.node("Div", states, peaks), *scale), peaks, *scale)

    def linear(self, states: _Quantized, layer: str) -> str:
        """In whole numbers, with a scale for each output's weights."""
        weights = self[f"{layer}.weight"]
        scales = np.abs(weights).max(1).clip(1e-12) / _MAX_WEIGHT
        whole = np.rint(weights / scales[:, None]).astype(np.int8).T
        inputs = states.values, whole, states.step, scales, states.zero
        product = self.node("MatMulIntegerToFloat", *inputs, domain=_RUNTIME_DOMAIN)
        return self.node("Add", self.node("Mul", product, states.peaks), self[f"{layer}.bias"])

    def layer_norm(self, states: str, layer: str, config: Config) -> str:
        terms = self[f"{layer}.weight"], self[f"{layer}.bias"]
        return self.node("LayerNormalization", states, *terms, epsilon=float(config["layer_norm_eps"]))

    def attention(self, states: str, layer: str, output: str, config: Config) -> str:
        quantized, heads = self.quantized(states), config["num_attention_heads"]
        parts = [self.linear(quantized, f"{layer}.{part}") for part in ("query", "key", "value")]
        mixed = self.node("MultiHeadAttention", *parts, num_heads=heads, domain=_RUNTIME_DOMAIN)
        return self.linear(self.quantized(mixed), output)

    def feed_forward(self, states: str, first: str, second: str) -> str:
        inner = self.node("Gelu", self.linear(self.quantized(states), first))
        return self.linear(self.quantized(inner, _GELU_FLOOR), second)

    def convolution(self, maps: str, layer: str, batch_norm: str, stride: int) -> str:
        kernels = self[f"{layer}.weight"]
        maps = self.node("Conv", maps, kernels, strides=[stride] * 2, pads=[kernels.shape[-1] // 2] * 4)
        terms = (self[f"{batch_norm}.{term}"] for term in ("weight", "bias", "running_mean", "running_var"))
        return self.node("BatchNormalization", maps, *terms)


def _bert(graph: _Graph, config: Config) -> str:
    """The states of all tokens (Devlin et al., 2019)."""
    ids = graph.input("input_ids", "int64", ("texts", "tokens"))
    positions = (
        graph["embeddings.position_embeddings.weight"] + graph["embeddings.token_type_embeddings.weight"][0]
    )
    places = graph.node("Slice", positions, np.zeros(1, np.int64), graph.node("Shape", ids, start=1))
    words = graph.node("Gather", graph.large("embeddings.word_embeddings.weight"), ids)
    states = graph.layer_norm(graph.node("Add", words, places), "embeddings.LayerNorm", config)
    for layer in map("encoder.layer.{}".format, range(config["num_hidden_layers"])):
        step = graph.attention(states, f"{layer}.attention.self", f"{layer}.attention.output.dense", config)
        states = graph.layer_norm(
            graph.node("Add", states, step), f"{layer}.attention.output.LayerNorm", config
        )
        step = graph.feed_forward(states, f"{layer}.intermediate.dense", f"{layer}.output.dense")
        states = graph.layer_norm(graph.node("Add", states, step), f"{layer}.output.LayerNorm", config)
    return states


def _dinov2(graph: _Graph, config: Config, side: int) -> str:
    """The states of the class token and of each patch (Oquab et al., 2023)."""
    patch, width = config["patch_size"], config["hidden_size"]
    grid, positions = side // patch, graph["embeddings.position_embeddings"]
    trained = positions[0, 1:].T.reshape(1, width, isqrt(positions.shape[1] - 1), -1)
    places = graph.node("Resize", trained, "", "", np.array([1, width, grid, grid], np.int64), mode="cubic")
    pixels = graph.input("pixel_values", "float32", (1, 3, grid * patch, grid * patch))
    projection = (graph[f"embeddings.patch_embeddings.projection.{term}"] for term in ("weight", "bias"))
    patches = graph.node("Add", graph.node("Conv", pixels, *projection, strides=[patch] * 2), places)
    patches = graph.node(
        "Transpose", graph.node("Reshape", patches, np.array([1, width, -1])), perm=[0, 2, 1]
    )
    states = graph.node("Concat", graph["embeddings.cls_token"] + positions[:, :1], patches, axis=1)
    for layer in map("encoder.layer.{}".format, range(config["num_hidden_layers"])):
        normal = graph.layer_norm(states, f"{layer}.norm1", config)
        step = graph.attention(
            normal, f"{layer}.attention.attention", f"{layer}.attention.output.dense", config
        )
        states = graph.node("Add", states, graph.node("Mul", step, graph[f"{layer}.layer_scale1.lambda1"]))
        normal = graph.layer_norm(states, f"{layer}.norm2", config)
        step = graph.feed_forward(normal, f"{layer}.mlp.fc1", f"{layer}.mlp.fc2")
        states = graph.node("Add", states, graph.node("Mul", step, graph[f"{layer}.layer_scale2.lambda1"]))
    return graph.layer_norm(states, "layernorm", config)


def _resnet(graph: _Graph, side: int) -> str:
    """The last maps of features (He et al., 2016). A block has two convolutions, or three."""
    pixels = graph.input("pixel_values", "float32", (1, 3, side, side))
    maps = graph.node("Relu", graph.convolution(pixels, "conv1", "bn1", 2))
    maps = graph.node("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, name in enumerate(graph.numbered("layer{}", 1)):
        for place, block in enumerate(graph.numbered(name + ".{}")):
            stride, shortcut = 2 if stage and not place else 1, maps
            if f"{block}.downsample.0.weight" in graph.weights:
                shortcut = graph.convolution(maps, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            layers = graph.numbered(block + ".conv{}", 1)
            for number, layer in enumerate(layers, 1):
                maps = graph.convolution(
                    maps, layer, f"{block}.bn{number}", stride if layer == layers[-2] else 1
                )
                maps = graph.node("Relu", graph.node("Add", maps, shortcut) if layer == layers[-1] else maps)
    return maps
