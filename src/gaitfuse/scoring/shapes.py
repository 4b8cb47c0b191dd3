"""What a silhouette shows, by a small perceptron that tools/fit_shapes.py fits to simulated people."""

from functools import cache
from importlib.resources import files

import numpy as np
from safetensors.numpy import load

from gaitfuse.jit import jit
from gaitfuse.walk import HEIGHT, WIDTH

SHAPES = ("whole body", "no legs", "no upper body", "one side", "not upright", "no person")
WEIGHTS = "shapes.safetensors"
_BLOCK = 1024  # frames, so that a long walk needs little memory


def halve(silhouettes: np.ndarray) -> np.ndarray:
    """uint8 (frames, 64, 44) as float32 (frames, 32, 22), from 0 to 1."""
    rows = np.add(silhouettes[:, 0::2], silhouettes[:, 1::2], dtype=np.uint16)
    return (rows[..., 0::2] + rows[..., 1::2]) * np.float32(1 / (4 * 255))


def shape_probabilities(silhouettes: np.ndarray) -> np.ndarray:
    """(frames, shape), for each of `SHAPES`."""
    logits = np.concatenate([_logits(silhouettes[at : at + _BLOCK]) for at in range(0, len(silhouettes), _BLOCK)])
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _logits(silhouettes: np.ndarray) -> np.ndarray:
    *hidden_layers, (last_weight, last_bias) = _layers()
    values = halve(silhouettes).reshape(-1, HEIGHT * WIDTH // 4)
    for weight, bias in hidden_layers:
        values = np.maximum(_linear(values, weight, bias), 0)
    return _linear(values, last_weight, last_bias)


@jit(fastmath=True)
def _linear(inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """`inputs @ weight + bias`. BLAS's threads would spin afterwards, and halve the speed of the embedding."""
    out = np.empty((len(inputs), len(bias)), np.float32)
    for frame in range(len(inputs)):
        sums = out[frame]
        for output in range(len(bias)):
            sums[output] = bias[output]
        for position in range(len(weight)):
            value = inputs[frame, position]
            if value != 0:  # most pixels and activations are zero
                for output in range(len(bias)):
                    sums[output] += value * weight[position, output]
    return out


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    stored = {
        name: array.astype(np.float32) for name, array in load((files(__package__) / WEIGHTS).read_bytes()).items()
    }
    return [(stored[f"{layer}.weight"], stored[f"{layer}.bias"]) for layer in range(len(stored) // 2)]
