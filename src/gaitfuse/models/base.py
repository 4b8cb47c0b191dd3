"""The outline that all the networks share."""

import torch
from torch import Tensor, nn

from gaitfuse.errors import GaitfuseError
from gaitfuse.models.card import ModelCard
from gaitfuse.models.config import ModelConfig

INPUT_CHANNELS = {"silhouettes": 1, "keypoints": 2, "stacked": 3}


class GaitModel(nn.Module):
    """Features of each frame, pooled over time, then an embedding for each horizontal part.

    Pooling is the only step that sees the whole walk, so a walk of any length can go through in pieces.
    """

    card: ModelCard

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config

    def trunk_features(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        """(batch, channel, time, height, width) from each trunk. `inputs` is keyed by modality."""
        raise NotImplementedError

    def refine(self, pooled: Tensor) -> Tensor:
        """The last feature map, (batch, channel, height, width)."""
        return pooled

    def project(self, feature_map: Tensor) -> Tensor:
        """(batch, part, dim)."""
        raise NotImplementedError

    def embed(self, feature_map: Tensor) -> Tensor:
        parts = self.project(feature_map)
        if not self.config.unit_length:
            return parts
        return parts * parts.float().square().sum(2, keepdim=True).mean(1, keepdim=True).clamp(min=1e-12).rsqrt()

    def forward(self, silhouettes: Tensor | None, maps: Tensor | None) -> Tensor:
        """(batch, 1, time, 64, 44) from 0 to 1, and (batch, 2, time, 64, 44), to (batch, part, dim)."""
        return self.embed(self.refine(self.pool(silhouettes, maps)))

    def pool(self, silhouettes: Tensor | None, maps: Tensor | None, frames: slice = slice(None)) -> Tensor:
        """All trunks' features, pooled over `frames`: (batch, channel, height, width)."""
        return self.pool_trunks([trunk[:, :, frames] for trunk in self.frame_features(silhouettes, maps)])

    def pool_trunks(self, trunks: list[Tensor]) -> Tensor:
        return torch.cat([self.over_time(trunk) for trunk in trunks], 1)

    def over_time(self, features: Tensor) -> Tensor:
        return features.amax(2) if self.config.temporal_pooling == "max" else features.mean(2)

    def merge(self, earlier: Tensor | None, later: Tensor, share: Tensor | float) -> Tensor:
        """Pool two pooled pieces of a walk, of which the later has `share` of the frames."""
        if earlier is None:
            return later
        return (
            torch.maximum(earlier, later)
            if self.config.temporal_pooling == "max"
            else earlier + share * (later - earlier)
        )

    def frame_features(self, silhouettes: Tensor | None, maps: Tensor | None) -> list[Tensor]:
        config = self.config
        offered = {"silhouettes": silhouettes, "keypoints": maps}
        inputs = {name: tensor for name, tensor in offered.items() if tensor is not None and name in config.modalities}
        if missing := config.missing_modalities(inputs):
            raise GaitfuseError(f"{self.card.name} needs {' and '.join(missing).replace('keypoints', 'skeleton maps')}")
        for name, tensor in inputs.items():
            if tensor.ndim != 5 or (tensor.shape[1], *tensor.shape[3:]) != (INPUT_CHANNELS[name], 64, 44):
                expected = f"(batch, {INPUT_CHANNELS[name]}, time, 64, 44)"
                raise GaitfuseError(f"the input from {name} must be {expected}, not {tuple(tensor.shape)}")
        if "keypoints" in inputs and config.map_channels != "both":
            first = (config.map_channels == "joints") == (config.map_style != "opengait")
            inputs["keypoints"] = inputs["keypoints"] * inputs["keypoints"].new_tensor([first, not first]).view(
                2, 1, 1, 1
            )
        return self.trunk_features(inputs)
