"""DETR ResNet-50 (Carion et al., 2020) as an ONNX graph in 8-bit integers, made from its published weights.

Activations in the backbone have fixed ranges, which tools/calibrate_detector.py measures.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from gaitfuse.errors import wrap_errors
from gaitfuse.video.detector_weights import read_weights

RANGES = Path(__file__).with_name("detector_ranges.json")
BACKBONE = "model.backbone.model."

_BLOCKS = (3, 4, 6, 3)  # in each stage of the backbone
_LAYERS, _HEADS, _WIDTH = 6, 8, 256  # of the encoder, and of the decoder
_PIXEL_RANGE = (-2.12, 2.64)  # of a normalised image
# With full 8-bit weights, CPUs without VNNI overflow when they add two products in 16 bits.
_LARGEST_WEIGHT = 63
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators


class _Quantised(NamedTuple):
    """A uint8 tensor that stands for `scale * (value - zero)`. Its fields are in the order that operators take."""

    value: str
    scale: np.float32
    zero: np.uint8


def quantised_graph(path: Path) -> bytes:
    """From `pixels` (1, height, width, 3) and `positions` (1, cell, 256) to `probabilities` and `boxes`."""
    graph = _Graph(read_weights(path))
    with wrap_errors(path, "is not DETR ResNet-50; delete it and it will be fetched again", KeyError):
        queries = graph.decoder(graph.encoder(graph.backbone()))
        graph.heads(queries)
    return graph.serialize()


def _scale_and_zero(low: float, high: float) -> tuple[np.float32, np.uint8]:
    scale = (high - low) / 255
    return np.float32(scale), np.uint8(round(-low / scale))


def _quantise_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 values, and a scale for each output channel."""
    rows = weight.reshape(len(weight), -1)
    scales = np.abs(rows).max(1).clip(1e-6) / np.float32(_LARGEST_WEIGHT)
    return np.rint(rows / scales[:, None]).astype(np.int8).reshape(weight.shape), scales


class _Graph:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights, self._ranges = weights, json.loads(RANGES.read_text("utf-8"))
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        self._model = helper.make_model(helper.make_graph([], "detr", [], []), opset_imports=opsets, ir_version=8)

    def serialize(self) -> bytes:
        graph, declare = self._model.graph, helper.make_tensor_value_info
        graph.input.append(declare("pixels", TensorProto.FLOAT, [1, "height", "width", 3]))
        graph.input.append(declare("positions", TensorProto.FLOAT, [1, "cell", _WIDTH]))
        graph.output.extend(declare(name, TensorProto.FLOAT, None) for name in ("probabilities", "boxes"))
        return self._model.SerializeToString()

    def backbone(self) -> str:
        """To (1, cell, channel)."""
        scale_and_zero = _scale_and_zero(*_PIXEL_RANGE)
        pixels = self._node("QuantizeLinear", "pixels", *scale_and_zero)
        x = _Quantised(self._node("Transpose", pixels, perm=[0, 3, 1, 2]), *scale_and_zero)
        x = self._convolution(x, "embedder.embedder", stride=2)
        x = x._replace(value=self._node("MaxPool", x.value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
        for stage, blocks in enumerate(_BLOCKS):
            for block in range(blocks):
                x = self._bottleneck(x, f"encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1)
        channels_last = self._node("DequantizeLinear", self._node("Transpose", x.value, perm=[0, 2, 3, 1]), *x[1:])
        return self._node("Reshape", channels_last, np.array([1, -1, 2048], np.int64))

    def encoder(self, features: str) -> str:
        x = self._linear(features, "model.input_projection")
        for layer in range(_LAYERS):
            name = f"model.encoder.layers.{layer}"
            placed = self._node("Add", x, "positions")
            x = self._attention(x, placed, placed, x, f"{name}.self_attn")
            x = self._feed_forward(x, name)
        return x

    def decoder(self, cells: str) -> str:
        placed_cells = self._node("Add", cells, "positions")
        places = self._weights["model.query_position_embeddings.weight"][None]
        x = self._node("Identity", np.zeros_like(places))
        for layer in range(_LAYERS):
            name = f"model.decoder.layers.{layer}"
            placed = self._node("Add", x, places)
            x = self._attention(x, placed, placed, x, f"{name}.self_attn")
            x = self._attention(x, self._node("Add", x, places), placed_cells, cells, f"{name}.encoder_attn")
            x = self._feed_forward(x, name)
        return self._layer_norm(x, "model.decoder.layernorm")

    def heads(self, queries: str) -> None:
        self._node("Softmax", self._linear(queries, "class_labels_classifier"), output="probabilities")
        for layer in range(2):
            queries = self._node("Relu", self._linear(queries, f"bbox_predictor.layers.{layer}"))
        self._node("Sigmoid", self._linear(queries, "bbox_predictor.layers.2"), output="boxes")

    def _bottleneck(self, x: _Quantised, name: str, stride: int) -> _Quantised:
        shortcut = self._convolution(x, f"{name}.shortcut", stride) if f"{name}.shortcut" in self._ranges else x
        for layer, layer_stride in enumerate((1, stride, 1)):
            x = self._convolution(x, f"{name}.layer.{layer}", layer_stride)
        scale_and_zero = _scale_and_zero(*self._ranges[name])
        return _Quantised(self._node("QLinearAdd", *x, *shortcut, *scale_and_zero, domain=_RUNTIME), *scale_and_zero)

    def _convolution(self, x: _Quantised, name: str, stride: int) -> _Quantised:
        """With its batch norm folded in. Where the output's range starts at zero, clipping to it is the ReLU."""
        gain, shift, mean, variance = (
            self._weights[f"{BACKBONE}{name}.normalization.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + 1e-5)
        weight, scales = _quantise_weight(
            self._weights[f"{BACKBONE}{name}.convolution.weight"] * gain[:, None, None, None]
        )
        bias = np.rint((shift - mean * gain) / (x.scale * scales)).clip(-(2**30), 2**30).astype(np.int32)
        scale_and_zero = _scale_and_zero(*self._ranges[name])
        inputs = *x, weight, scales, np.zeros(len(weight), np.int8), *scale_and_zero, bias
        value = self._node("QLinearConv", *inputs, strides=[stride] * 2, pads=[weight.shape[-1] // 2] * 4)
        return _Quantised(value, *scale_and_zero)

    def _attention(self, x: str, query: str, key: str, value: str, name: str) -> str:
        """With the residual connection from `x`, and the norm after it."""
        projected = (
            self._linear(*pair) for pair in zip((query, key, value), (f"{name}.{p}_proj" for p in "qkv"), strict=True)
        )
        attended = self._node("MultiHeadAttention", *projected, domain=_RUNTIME, num_heads=_HEADS)
        return self._layer_norm(self._node("Add", x, self._linear(attended, f"{name}.out_proj")), f"{name}_layer_norm")

    def _feed_forward(self, x: str, name: str) -> str:
        hidden = self._node("Relu", self._quantised_linear(x, f"{name}.fc1"))
        total = self._node("Add", x, self._quantised_linear(hidden, f"{name}.fc2"))
        return self._layer_norm(total, f"{name}.final_layer_norm")

    def _linear(self, x: str, name: str) -> str:
        weight, bias = self._weight_and_bias(name)
        return self._node("Add", self._node("MatMul", x, weight.reshape(len(weight), -1).T), bias)

    def _quantised_linear(self, x: str, name: str) -> str:
        """Its input's range is measured in each run."""
        weight, bias = self._weight_and_bias(name)
        weight, scales = _quantise_weight(weight)
        return self._node("DynamicQuantizeMatMul", x, weight.T, scales, "", bias, domain=_RUNTIME)

    def _layer_norm(self, x: str, name: str) -> str:
        return self._node("LayerNormalization", x, *self._weight_and_bias(name))

    def _weight_and_bias(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _node(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input is another node's output, or a constant."""
        graph, names = self._model.graph, []
        for given in inputs:
            if not isinstance(given, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(given), f"c{len(graph.initializer)}"))
            names.append(given if isinstance(given, str) else graph.initializer[-1].name)
        output = output or f"n{len(graph.node)}"
        graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output
