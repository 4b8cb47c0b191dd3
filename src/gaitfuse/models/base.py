"""What our own networks share: a config, and checks of their inputs."""

from torch import Tensor

from gaitfuse.errors import GaitfuseError
from gaitfuse.models.blocks import UnitLength
from gaitfuse.models.card import ModelCard
from gaitfuse.models.config import ModelConfig
from gaitfuse.models.pooled import PooledModel
from gaitfuse.walk import HEIGHT, WIDTH

INPUT_CHANNELS = {"silhouettes": 1, "keypoints": 2, "stacked": 3}


class GaitModel(PooledModel):
    card: ModelCard

    def __init__(self, config: ModelConfig, unit_length: bool = False) -> None:
        super().__init__(config.temporal_pooling)
        self.config, self.spec = config, config.spec
        if unit_length:
            self.normalize = UnitLength()

    def trunk_features(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        """As `frame_features`, from checked inputs that are keyed by modality."""
        raise NotImplementedError

    def frame_features(self, silhouettes: Tensor | None, maps: Tensor | None) -> list[Tensor]:
        given = {"silhouettes": silhouettes, "keypoints": maps}
        inputs = {name: clips for name, clips in given.items() if clips is not None and name in self.spec.modalities}
        if missing := self.spec.missing_modalities(inputs):
            raise GaitfuseError(f"{self.card.name} needs {' and '.join(missing).replace('keypoints', 'skeleton maps')}")
        for name, clips in inputs.items():
            if clips.ndim != 5 or (clips.shape[1], *clips.shape[3:]) != (INPUT_CHANNELS[name], HEIGHT, WIDTH):
                expected = f"(batch, {INPUT_CHANNELS[name]}, time, {HEIGHT}, {WIDTH})"
                raise GaitfuseError(f"the input from {name} must be {expected}, not {tuple(clips.shape)}")
        if "keypoints" in inputs and self.config.map_channels != "both":
            order = ("limbs", "joints") if self.config.map_style == "opengait" else ("joints", "limbs")
            used = inputs["keypoints"].new_tensor([channel == self.config.map_channels for channel in order])
            inputs["keypoints"] = inputs["keypoints"] * used.view(2, 1, 1, 1)
        return self.trunk_features(inputs)
