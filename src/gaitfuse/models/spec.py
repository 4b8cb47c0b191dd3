"""What a model takes and gives. It is stored in the card, so an exported model runs without its code."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from gaitfuse.settings import Settings
from gaitfuse.walk import HEIGHT, JOINTS, WIDTH

Inputs = Literal["both", "silhouettes", "keypoints", "raw_keypoints"]
MapStyle = Literal["paper", "opengait"]


class ModelSpec(Settings):
    inputs: Inputs
    """`keypoints` reach the model as skeleton maps, and `raw_keypoints` as coordinates."""
    either_input: bool = False
    """Whether one of the two modalities is enough."""
    map_style: MapStyle = "paper"
    shape: tuple[Annotated[int, Field(ge=1, le=1024)], Annotated[int, Field(ge=1, le=65536)]]
    """Of one embedding: parts and dim."""
    temporal_radius: NonNegativeInt | None = None
    """How many frames on each side affect one frame's features. None if the model needs the whole walk at once."""
    mirror: bool = False
    """Whether inference averages each walk with its mirror image."""

    @property
    def modalities(self) -> tuple[str, ...]:
        """The fields of a `Walk` that the model reads."""
        return ("silhouettes", "keypoints") if self.inputs == "both" else (self.inputs.removeprefix("raw_"),)

    @property
    def raw_keypoints(self) -> bool:
        return self.inputs == "raw_keypoints"

    @property
    def input_names(self) -> tuple[str, str]:
        """Of the two arguments of `forward`, as an exported model calls them."""
        return "silhouettes", "keypoints" if self.raw_keypoints else "maps"

    def missing_modalities(self, present: Collection[str]) -> list[str]:
        """The modalities without which a walk that has those `present` cannot be embedded."""
        absent = [name for name in self.modalities if name not in present]
        return [] if self.either_input and len(absent) < len(self.modalities) else absent

    def clip_shape(self, frames: int) -> tuple[int, ...]:
        """(channel, time, 64, 44) with the silhouette before the two maps, or (time, 17, 3) for raw keypoints."""
        if self.raw_keypoints:
            return frames, JOINTS, 3
        return {"silhouettes": 1, "keypoints": 2, "both": 3}[self.inputs], frames, HEIGHT, WIDTH

    def unstack(self, clips: Any) -> tuple[Any, Any]:
        """A batch of clips as the two arguments of `forward`. Arrays give views, and tensors are contiguous."""
        if self.inputs != "both":
            return (clips, None) if self.inputs == "silhouettes" else (None, clips)
        silhouettes, maps = clips[:, :1], clips[:, 1:]
        return (silhouettes.contiguous(), maps.contiguous()) if hasattr(clips, "contiguous") else (silhouettes, maps)
