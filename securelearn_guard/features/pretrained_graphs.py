"""ONNX graphs of three architectures, made from their safetensors weights, so that none needs PyTorch.

Each takes one item, with no padding. The weights have the names that `transformers` and `timm` give them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from securelearn_guard.arrays import Array

Config = Mapping[str, Any]

_OPSET, _IR_VERSION = 20, 9
_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators


def build(architecture: str, config: Config, weights: Path, side: int) -> tuple[bytes, dict[str, Array]]:
    """The serialized model, and the weights that it takes as inputs. Images are about `side` pixels wide."""
    # A checkpoint with a head keeps the rest under the architecture's name. Early BERTs say gamma and beta.
    graph = _Graph(
        {
            name.removeprefix(f"{architecture}.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): tensor
            for name, tensor in load_file(weights).items()
        }
    )
    if architecture == "bert":
        output = _bert(graph, config)
    else:
        output = _dinov2(graph, config, side) if architecture == "dinov2" else _resnet(graph, side)
    return graph.serialized(output), graph.fed


class _Graph:
    """Collects nodes. Each method gives the name of the value that it adds."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.fed: dict[str, Array] = {}
        self._model = helper.make_model(
            helper.make_graph([], "encoder", [], []),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid(_RUNTIME_DOMAIN, 1)],
        )
        self._names = (f"value{number}" for number in count())

    def __getitem__(self, name: str) -> Array:
        return self.weights[name].astype(np.float32, copy=False)

    def numbered(self, pattern: str, first: int = 0) -> list[str]:
        """The layers whose names are `pattern` with a number in it."""
        layers = map(pattern.format, count(first))
        return list(takewhile(lambda layer: any(it.startswith(f"{layer}.") for it in self.weights), layers))

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        self._model.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def large(self, name: str) -> str:
        """Weights that are an input, since a constant is copied several times on its way to the runtime."""
        self.fed[name] = self[name]
        return self.input(name, TensorProto.FLOAT, self.fed[name].shape)

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = next(self._names)
        self._model.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Array) -> str:
        name = next(self._names)
        self._model.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def serialized(self, output: str) -> bytes:
        self._model.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))
        return self._model.SerializeToString()

    def linear(self, states: str, layer: str) -> str:
        """With weights of 7 bits, a scale for each output: 8 would overflow on processors without VNNI."""
        weights = self[f"{layer}.weight"].T
        scales = np.abs(weights).max(0).clip(1e-12) / 63
        whole = (weights / scales).round().astype(np.int8)
        inputs = whole, scales, np.zeros(len(scales), np.int8), self[f"{layer}.bias"]
        return self.node("DynamicQuantizeMatMul", states, *inputs, domain=_RUNTIME_DOMAIN)

    def layer_norm(self, states: str, layer: str, config: Config) -> str:
        terms = self[f"{layer}.weight"], self[f"{layer}.bias"]
        return self.node("LayerNormalization", states, *terms, epsilon=float(config["layer_norm_eps"]))

    def attention(self, states: str, layer: str, config: Config) -> str:
        parts = [self.linear(states, f"{layer}.{part}") for part in ("query", "key", "value")]
        heads = config["num_attention_heads"]
        return self.node("MultiHeadAttention", *parts, num_heads=heads, domain=_RUNTIME_DOMAIN)

    def feed_forward(self, states: str, first: str, second: str) -> str:
        return self.linear(self.node("Gelu", self.linear(states, first)), second)

    def convolution(self, maps: str, layer: str, batch_norm: str, stride: int) -> str:
        kernels = self[f"{layer}.weight"]
        maps = self.node("Conv", maps, kernels, strides=[stride] * 2, pads=[kernels.shape[-1] // 2] * 4)
        terms = (self[f"{batch_norm}.{term}"] for term in ("weight", "bias", "running_mean", "running_var"))
        return self.node("BatchNormalization", maps, *terms)


def _bert(graph: _Graph, config: Config) -> str:
    """The states of all tokens (Devlin et al., 2019)."""
    ids = graph.input("input_ids", TensorProto.INT64, [1, "tokens"])
    positions = (
        graph["embeddings.position_embeddings.weight"] + graph["embeddings.token_type_embeddings.weight"][0]
    )
    places = graph.node("Slice", positions, np.zeros(1, np.int64), graph.node("Shape", ids, start=1))
    words = graph.node("Gather", graph.large("embeddings.word_embeddings.weight"), ids)
    states = graph.layer_norm(graph.node("Add", words, places), "embeddings.LayerNorm", config)
    for layer in graph.numbered("encoder.layer.{}"):
        mixed = graph.attention(states, f"{layer}.attention.self", config)
        states = graph.node("Add", states, graph.linear(mixed, f"{layer}.attention.output.dense"))
        states = graph.layer_norm(states, f"{layer}.attention.output.LayerNorm", config)
        step = graph.feed_forward(states, f"{layer}.intermediate.dense", f"{layer}.output.dense")
        states = graph.layer_norm(graph.node("Add", states, step), f"{layer}.output.LayerNorm", config)
    return states


def _dinov2(graph: _Graph, config: Config, side: int) -> str:
    """The states of the class token and of each patch (Oquab et al., 2023)."""
    patch, width = config["patch_size"], config["hidden_size"]
    grid, positions = side // patch, graph["embeddings.position_embeddings"]
    trained = positions[0, 1:].T.reshape(1, width, isqrt(positions.shape[1] - 1), -1)
    places = graph.node("Resize", trained, "", "", np.array([1, width, grid, grid], np.int64), mode="cubic")
    pixels = graph.input("pixel_values", TensorProto.FLOAT, [1, 3, grid * patch, grid * patch])
    projection = (graph[f"embeddings.patch_embeddings.projection.{term}"] for term in ("weight", "bias"))
    patches = graph.node("Add", graph.node("Conv", pixels, *projection, strides=[patch] * 2), places)
    patches = graph.node(
        "Transpose", graph.node("Reshape", patches, np.array([1, width, -1])), perm=[0, 2, 1]
    )
    states = graph.node("Concat", graph["embeddings.cls_token"] + positions[:, :1], patches, axis=1)
    for layer in graph.numbered("encoder.layer.{}"):
        normal = graph.layer_norm(states, f"{layer}.norm1", config)
        mixed = graph.attention(normal, f"{layer}.attention.attention", config)
        step = graph.linear(mixed, f"{layer}.attention.output.dense")
        states = graph.node("Add", states, graph.node("Mul", step, graph[f"{layer}.layer_scale1.lambda1"]))
        normal = graph.layer_norm(states, f"{layer}.norm2", config)
        step = graph.feed_forward(normal, f"{layer}.mlp.fc1", f"{layer}.mlp.fc2")
        states = graph.node("Add", states, graph.node("Mul", step, graph[f"{layer}.layer_scale2.lambda1"]))
    return graph.layer_norm(states, "layernorm", config)


def _resnet(graph: _Graph, side: int) -> str:
    """The last maps of features (He et al., 2016). A block has two convolutions, or three."""
    pixels = graph.input("pixel_values", TensorProto.FLOAT, [1, 3, side, side])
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
