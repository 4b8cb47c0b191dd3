"""A model as an ONNX file that takes any number of frames."""

import io
import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from gaitfuse.acceleration.onnx_session import OnnxSession, disable_onnx_telemetry
from gaitfuse.errors import GaitfuseError, require_extra, wrap_errors
from gaitfuse.files import PathLike, as_path, write_atomically
from gaitfuse.inference.adaptive_pooling import ExportableAdaptivePooling
from gaitfuse.inference.snapshot import Snapshot
from gaitfuse.models.building import TYPICAL_CLIP, example_inputs
from gaitfuse.models.card import METADATA_KEY

_CHECKED_LENGTHS = (3, 8, 45, 140)


class _WholeWalks(nn.Module):
    """The model's `forward`, from only the inputs that it takes."""

    outputs = ["embedding"]

    def __init__(self, snapshot: Snapshot, modalities: Sequence[str] = ()) -> None:
        super().__init__()
        self.model, self.snapshot, self.spec = snapshot.model, snapshot, snapshot.card.spec
        self.modalities = modalities or self.spec.modalities
        self.takes_blanks = self.spec.either_input and not modalities

    def examples(self, batch: int, frames: int) -> dict[str, Tensor]:
        inputs = zip(
            ("silhouettes", "keypoints"), self.spec.input_names, example_inputs(self.spec, batch, frames), strict=True
        )
        return {name: clips for modality, name, clips in inputs if clips is not None and modality in self.modalities}

    def time_axis(self, name: str) -> int:
        return self.spec.time_axes[self.spec.input_names.index(name)]

    def optional_inputs(self) -> dict[str, np.ndarray]:
        return {}

    def arguments(self, clips: tuple[Tensor, ...]) -> tuple[Tensor | None, Tensor | None]:
        given = dict(zip(self.modalities, map(self.snapshot.with_sides, clips), strict=True))
        return given.get("silhouettes"), given.get("keypoints")

    def forward(self, clips: tuple[Tensor, ...], optional: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        with ExportableAdaptivePooling():
            return self.compute(clips, optional)

    def compute(self, clips: tuple[Tensor, ...], optional: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return (self.model(*self.arguments(clips)).float(),)


class _Windows(_WholeWalks):
    """The model's stages, with optional inputs to feed a long walk in windows."""

    outputs = ["embedding", "pooled"]

    def optional_inputs(self) -> dict[str, np.ndarray]:
        pooled = self.model.pool_trunks(self.model.frame_features(*example_inputs(self.spec, 1, 1)))
        return {
            "context": np.zeros(2, np.int64),
            "carried": np.full((self.snapshot.sides, *pooled.shape[1:]), self.model.over_time.initial, np.float32),
            "share": np.ones(1, np.float32),
            "present": np.zeros(2, bool),
        }

    def compute(self, clips: tuple[Tensor, ...], optional: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        model, (context, carried, share, present) = self.model, optional
        arguments = self.arguments(clips)
        trunks = model.frame_features(*arguments)
        time = torch.arange(trunks[0].shape[2])
        own = (time >= context[0]) & (time < trunks[0].shape[2] - context[1])
        # Features without temporal kernels are the same in any window, so a maximum may take overlapping frames.
        counted = None if self.spec.temporal_radius == 0 and model.over_time.mode == "max" else own
        pooled = torch.cat([model.over_time(trunk, counted) for trunk in trunks], 1)
        if self.takes_blanks:  # a blank input stands for an absent one, unless it is marked as present
            not_blank = [clip.amax(tuple(range(1, clip.ndim))) > 0 for clip in arguments if clip is not None]
            pooled = model.drop_absent(pooled, torch.stack(not_blank, 1) | present)
        by_walk = pooled.unflatten(0, (-1, self.snapshot.sides))
        pooled = model.over_time.merge(carried, by_walk, share).flatten(0, 1)
        return model.embed(model.refine(pooled)), pooled


def export_onnx(model: nn.Module, path: PathLike) -> None:
    """Inputs `silhouettes` and `maps` or `keypoints`, as far as the model takes them; output `embedding`."""
    require_extra("onnx", "onnxscript")
    disable_onnx_telemetry()
    snapshot = Snapshot.of(model)
    if not snapshot.takes_windows:  # one graph of `forward` cannot leave an input out
        spec = snapshot.card.spec.model_copy(update={"either_input": False})
        snapshot = replace(snapshot, card=snapshot.card.model_copy(update={"spec": spec}))
    network = (_Windows if snapshot.takes_windows else _WholeWalks)(snapshot).eval()
    with wrap_errors(f"model {snapshot.card.name}", "cannot be exported to ONNX for any number of frames", Exception):
        try:
            content = _serialize(network)
        except torch.onnx.OnnxExporterError as error:
            raise (error.__cause__ or error) from None  # the cause names the operation; the wrapper only gives advice
        if not (snapshot.builtin and snapshot.takes_windows):
            _check_export(content, network)
    write_atomically(as_path(path), content)


def trace_windows(snapshot: Snapshot, modalities: Sequence[str]) -> bytes:
    """A graph for one walk that has just these modalities.

    This uses the TorchScript exporter, which is ten times as quick, and is known to suit only our own networks.
    """
    network, file = _Windows(snapshot, modalities).eval(), io.BytesIO()
    examples, optional = network.examples(1, 3), network.optional_inputs()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (tuple(examples.values()), tuple(map(torch.from_numpy, optional.values()))),
            file,  # type: ignore[arg-type]
            input_names=[*examples, *optional],
            output_names=network.outputs,
            dynamic_axes={name: {network.time_axis(name): "time"} for name in examples},
            dynamo=False,
        )
    return _with_defaults_and_card(onnx.load_from_string(file.getvalue()), optional, snapshot)


def _serialize(network: _WholeWalks) -> bytes:
    examples, optional = network.examples(2, TYPICAL_CLIP), network.optional_inputs()
    free_axes = [{0: torch.export.Dim.AUTO, network.time_axis(name): torch.export.Dim.DYNAMIC} for name in examples]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it mentions libraries that no model here uses
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (tuple(examples.values()), tuple(map(torch.from_numpy, optional.values()))),
            input_names=[*examples, *optional],
            output_names=network.outputs,
            dynamic_shapes=(tuple(free_axes), (None,) * len(optional)),
            verbose=False,
        )
    assert program is not None
    return _with_defaults_and_card(program.model_proto, optional, network.snapshot)


def _with_defaults_and_card(exported: Any, optional: dict[str, np.ndarray], snapshot: Snapshot) -> bytes:
    # An input that is also an initialiser is optional.
    exported.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in optional.items())
    _clear_metadata(exported)
    card = snapshot.card.redacted().model_dump_json()
    onnx.helper.set_model_props(exported, {METADATA_KEY: card, "fingerprint": snapshot.fingerprint})
    return exported.SerializeToString()


def _clear_metadata(message: Any) -> None:
    """At every depth of the graph, since stack traces hold the paths of the machine that exported it."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                _clear_metadata(child)


def _check_export(content: bytes, network: _WholeWalks) -> None:
    """Tracing fixes each branch that Python takes on the number of frames, so compare at other lengths."""
    session = OnnxSession(content)
    for frames in _CHECKED_LENGTHS:
        examples = network.examples(1, frames)
        try:
            with torch.no_grad():
                expected = network.model(*network.arguments(tuple(examples.values()))).float().numpy()
        except Exception:  # the model itself does not take this length
            continue
        (found,) = session.run(["embedding"], {name: clips.numpy() for name, clips in examples.items()})
        if not np.allclose(found, expected, atol=1e-3 * np.abs(np.nan_to_num(expected)).max(), equal_nan=True):
            raise GaitfuseError(
                f"model {network.snapshot.card.name}: its ONNX graph differs from its forward on {frames} frames; "
                "an export cannot follow code that branches on the length, or draws random numbers"
            )
