"""The private copy of a model that an engine runs, and test-time mirroring."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gaitfuse.errors import GaitfuseError
from gaitfuse.features.skeleton import MIRRORED
from gaitfuse.models.building import as_built, card_of, example_inputs, is_as_built, with_measured_shape
from gaitfuse.models.card import ModelCard
from gaitfuse.models.file import model_fingerprint
from gaitfuse.models.pooled import follows_outline
from gaitfuse.models.structure import frozen_copy


@dataclass(frozen=True)
class Snapshot:
    model: Any
    """Frozen, and on the CPU."""
    card: ModelCard
    """Its spec has a temporal radius only if windows are sure to give the model's `forward`."""
    fingerprint: str
    builtin: bool
    """One of our own networks, unchanged."""

    @classmethod
    def of(cls, model: nn.Module) -> "Snapshot":
        card, fingerprint, unchanged = card_of(model), model_fingerprint(model), is_as_built(model)
        copy, spec = frozen_copy(model).cpu(), card.spec
        if as_built(model).builtin:
            copy.float()
        if not unchanged:
            spec = with_measured_shape(copy, spec, card.name)
        in_stages = unchanged and follows_outline(model)
        if not in_stages:
            spec = spec.model_copy(update={"temporal_radius": None})
        elif spec.temporal_radius is not None and not as_built(model).builtin:
            _check_temporal_radius(copy, card, spec.temporal_radius)
        if spec.mirror:
            copy.normalize = nn.Sequential(_MeanOfSides(), copy.get_submodule("normalize"))
        return cls(copy, card.model_copy(update={"spec": spec}), fingerprint, unchanged and as_built(model).builtin)

    @property
    def takes_windows(self) -> bool:
        return self.card.spec.temporal_radius is not None

    @property
    def sides(self) -> int:
        return 2 if self.card.spec.mirror else 1

    def with_sides(self, clips: Any) -> Any:
        """In one argument of `forward`, follow each clip by its mirror image, if the model averages the two."""
        if clips is None or self.sides == 1:
            return clips
        mirrored = _mirror_keypoints(clips) if clips.ndim == 4 else clips.flip(-1)
        return torch.stack([clips, mirrored], 1).flatten(0, 1)


def _mirror_keypoints(keypoints: Tensor) -> Tensor:
    """About x = 0, which is the same in every window, and leaves a missing joint as zeros."""
    swapped = keypoints[:, :, MIRRORED.tolist()]
    return torch.cat([-swapped[..., :1], swapped[..., 1:]], -1)


def _check_temporal_radius(model: Any, card: ModelCard, radius: int) -> None:
    """The middle frame of a clip must have the same features when the frames beyond the radius are cut off."""
    margin = 8
    length = 2 * (margin + radius) + 1
    clips = example_inputs(card.spec, 1, length)
    window = [
        None if clip is None else clip.narrow(time_axis, margin, 2 * radius + 1).contiguous()
        for clip, time_axis in zip(clips, card.spec.time_axes, strict=True)
    ]
    whole = model.frame_features(*clips)
    if not isinstance(whole, list | tuple) or any(trunk.shape[2:3] != (length,) for trunk in whole):
        raise GaitfuseError(f"model {card.name}: frame_features must give a list of (batch, channel, time, ...)")
    for of_whole, of_window in zip(whole, model.frame_features(*window), strict=True):
        expected = of_whole[:, :, margin + radius]
        if (of_window[:, :, radius] - expected).norm() > 1e-4 * expected.norm():
            raise GaitfuseError(
                f"model {card.name}: a frame's features depend on frames beyond `temporal_radius={radius}`; "
                "raise it, or leave it out to be given the whole walk"
            )


class _MeanOfSides(nn.Module):
    """Averages the embeddings of each clip and its mirror image, before they are normalised."""

    def forward(self, parts: Tensor) -> Tensor:
        return parts.unflatten(0, (-1, 2)).mean(1)
