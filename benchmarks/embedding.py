"""Embedding, beside the same modules in eager PyTorch, ONNX Runtime and OpenVINO.

`python -m benchmarks.embedding gaitset default` times only those models.
"""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.timing import compare_times, walk_of
from gaitfuse import Recognizer, Walk, create_model, list_models
from gaitfuse.inference.clips import Clip
from gaitfuse.inference.recognizer import model_path
from gaitfuse.inference.snapshot import Snapshot
from gaitfuse.models.file import load_model
from gaitfuse.threads import usable_cores

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402 (only once its usage reports cannot load)

Run = Callable[[list[np.ndarray]], np.ndarray]
_HALF = "gaitfuse, bfloat16"
_HEADER = """
| Model | Frames/s | × eager PyTorch | × the faster of ONNX Runtime and OpenVINO, float32 | × OpenVINO's default \
| In bfloat16, × OpenVINO's default | Error: ours in bfloat16, OpenVINO's default |
|---|---|---|---|---|---|---|"""


class _Plain(nn.Module):
    """The plain module, from only the inputs that it takes, and with their mirror images if it averages the two."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.snapshot = Snapshot.of(model)
        self.model, self.spec = self.snapshot.model, self.snapshot.card.spec

    def inputs(self, walk: Walk) -> list[np.ndarray]:
        (window,) = Clip(walk, self.snapshot.card).windows(len(walk))
        return [np.ascontiguousarray(clip) for clip in self.spec.views(window.stacked) if clip is not None]

    def forward(self, clips: list[Tensor]) -> Tensor:
        given = dict(zip(self.spec.modalities, map(self.snapshot.with_sides, clips), strict=True))
        return self.model(given.get("silhouettes"), given.get("keypoints"))


def _export(plain: _Plain, path: Path) -> None:
    example = list(map(torch.from_numpy, plain.inputs(walk_of(30))))
    axes = dict(zip(("silhouettes", "keypoints"), plain.spec.time_axes, strict=True))
    shapes = [{axes[name]: torch.export.Dim.DYNAMIC} for name in plain.spec.modalities]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(plain.eval(), (example,), path, dynamic_shapes=(shapes,), verbose=False)


def _rivals(plain: _Plain, path: Path) -> tuple[dict[str, Run], str]:
    """And OpenVINO's default precision on this CPU. Where that is float32, it is not timed twice."""
    _export(plain, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session, core = onnxruntime.InferenceSession(path, options), openvino.Core()
    names = [given.name for given in session.get_inputs()]
    precision = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()

    def with_openvino(precision: str) -> Run:
        compiled = core.compile_model(
            path, "CPU", {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
        )
        return lambda clips: compiled(clips)[0]

    return {
        "eager PyTorch": torch.inference_mode()(lambda clips: plain(list(map(torch.from_numpy, clips))).numpy()),
        "ONNX Runtime": lambda clips: session.run(None, dict(zip(names, clips, strict=True)))[0],
        **{f"OpenVINO, {each}": with_openvino(each) for each in dict.fromkeys(("f32", precision))},
    }, precision


def _embed_each(run: Run, plain: _Plain, walks: list[Walk]) -> np.ndarray:
    return np.concatenate([run(plain.inputs(walk)) for walk in walks])


def _table_row(name: str, folder: Path) -> str:
    model = load_model(model_path(name)) if name == "default" else create_model(name)
    plain, exact, half = _Plain(model), Recognizer(model, "cpu"), Recognizer(model, "cpu", "bfloat16")
    runs, precision = _rivals(plain, folder / f"{name}.onnx")
    cells, default = [], f"OpenVINO, {precision}"
    for frames in (30, 120):
        walks = [walk_of(frames)] * (4 if "lite" in name else 1)
        jobs = {"gaitfuse": partial(exact.embed, walks), _HALF: partial(half.embed, walks)}
        jobs |= {label: partial(_embed_each, run, plain, walks) for label, run in runs.items()}
        found = {label: job() for label, job in jobs.items()}
        expected = found["eager PyTorch"]
        errors = {label: np.linalg.norm(each - expected) / np.linalg.norm(expected) for label, each in found.items()}
        title = f"embed, {name}, {frames} frames (error {errors['gaitfuse']:.0e})"
        seconds = compare_times(title, jobs, frames * len(walks), rounds=5, warm=False)
        rivals = seconds["eager PyTorch"], min(seconds["ONNX Runtime"], seconds["OpenVINO, f32"]), seconds[default]
        ours = seconds["gaitfuse"]
        ratios = *(rival / ours for rival in rivals), seconds[default] / seconds[_HALF]
        cells.append([f"{frames * len(walks) / ours:,.0f}", *(f"{ratio:.1f}" for ratio in ratios)])
    columns = " | ".join(map(", ".join, zip(*cells, strict=True)))
    return f"| `{name}` | {columns} | {errors[_HALF]:.1%}, {errors[default]:.1%} |"


def embedding(folder: Path, names: Sequence[str] = ()) -> None:
    rows = [_table_row(name, folder) for name in names or ("default", *list_models())]
    print(_HEADER, *rows, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        embedding(Path(temporary), sys.argv[1:])
