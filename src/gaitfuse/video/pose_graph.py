"""BlazePose "full" with less to compute. Its tensors are named by their numbers in the file, which a checksum pins."""

import copy
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_KEPT_WIDTH = 3 / 4
_TRUNK_END, _DEEP_START = 251, 252  # the deep layers take over at 16 × 16
_DEEP_END, _DECODER_START = 274, 275
_NARROWED = (0, *range(203, _TRUNK_END + 1), 253, 254, *range(_DECODER_START, 299))  # (1, row, column, channel)
_UPSAMPLED = (276, 278, 282, 290)


def narrowed_graph(path: Path) -> bytes:
    """The same weights on the middle three quarters of the square's width, beyond which no walker reaches.

    The deep layers lose anyone who is off centre unless they see a square, so the outermost features are repeated.
    """
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    (graph,) = model.subgraphs
    makers = {operator.outputs[0]: operator for operator in graph.operators}
    for number in _NARROWED:
        tensor = graph.tensors[number]
        batch, rows, columns, channels = tensor.shape
        border = columns % 8  # that a convolution's padding added
        tensor.shape = [batch, rows, round((columns - border) * _KEPT_WIDTH) + border, channels]
        tensor.shapeSignature = None
    for number in _UPSAMPLED:
        makers[number].inputs = [makers[number].inputs[0], _add_constant(model, graph.tensors[number].shape[1:3])]

    wide, narrow = graph.tensors[_TRUNK_END].shape[1:3]
    margin = (wide - narrow) // 2
    _insert_gather(model, makers[_DEEP_START], _TRUNK_END, (np.arange(wide) - margin).clip(0, narrow - 1))
    _insert_gather(model, makers[_DECODER_START], _DEEP_END, np.arange(narrow) + margin)

    builder = flatbuffers.Builder(2 * path.stat().st_size)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _insert_gather(model: Any, reader: Any, source: int, columns: np.ndarray) -> None:
    """Make an operator read these columns of its input `source`."""
    (graph,), code, gather = model.subgraphs, schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.GATHER
    model.operatorCodes.append(code)
    gather.opcodeIndex = len(model.operatorCodes) - 1
    gather.builtinOptionsType, gather.builtinOptions = schema.BuiltinOptions.GatherOptions, schema.GatherOptionsT()
    gather.builtinOptions.axis = 2
    result = copy.copy(graph.tensors[source])
    result.shape = [*result.shape[:2], len(columns), result.shape[3]]
    gather.inputs, gather.outputs = [source, _add_constant(model, columns)], [_add_tensor(model, result)]
    graph.operators.insert(graph.operators.index(reader), gather)
    reader.inputs = [gather.outputs[0] if number == source else number for number in reader.inputs]


def _add_constant(model: Any, values: Any) -> int:
    buffer: Any = schema.BufferT()  # its annotation says a list, though packing takes an array
    tensor = schema.TensorT()
    buffer.data = np.array(values, "<i4").view(np.uint8)
    model.buffers.append(buffer)
    tensor.shape, tensor.type, tensor.buffer = [len(values)], schema.TensorType.INT32, len(model.buffers) - 1
    return _add_tensor(model, tensor)


def _add_tensor(model: Any, tensor: Any) -> int:
    model.subgraphs[0].tensors.append(tensor)
    return len(model.subgraphs[0].tensors) - 1
