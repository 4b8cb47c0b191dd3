"""The private copy of a model that an engine runs, and test-time mirroring."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gaitfuse.models.building import as_built, card_of, is_as_built, with_measured_shape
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
        if spec.mirror:
            copy.normalize = nn.Sequential(_MeanOfSides(), copy.get_submodule("normalize"))
        return cls(copy, card.model_copy(update={"spec": spec}), fingerprint, in_stages and as_built(model).builtin)

    @property
    def takes_windows(self) -> bool:
        return self.card.spec.temporal_radius is not None

    @property
    def sides(self) -> int:
        return 2 if self.card.spec.mirror else 1

    def with_sides(self, clips: Any) -> Any:
        """Follow each clip of a batch by its mirror image, if the model averages the two."""
        if clips is None or self.sides == 1:
            return clips
        return torch.stack([clips, clips.flip(-1)], 1).flatten(0, 1)


class _MeanOfSides(nn.Module):
    """Averages the embeddings of each clip and its mirror image, before they are normalised."""

    def forward(self, parts: Tensor) -> Tensor:
        return parts.unflatten(0, (-1, 2)).mean(1)
