"""Every network's shape, as data. Where the papers leave a gap, the defaults are our reading (docs/models.md)."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gaitfuse.errors import get_choice
from gaitfuse.settings import Settings

Width = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=1, le=64)]
Blocks = tuple[Annotated[int, Field(ge=0, le=64)], Count, Count, Count]  # the first stage may be left out


class ModelConfig(Settings):
    inputs: Literal["both", "silhouettes", "keypoints"] = "both"
    map_style: Literal["paper", "opengait"] = "paper"
    map_channels: Literal["both", "joints", "limbs"] = "both"
    stem_stride: Literal[1, 2] = 1
    """2 halves the resolution of everything that follows, and so quarters the arithmetic."""
    temporal_pooling: Literal["max", "mean"] = "max"
    embedding: Width = 256
    unit_length: bool = False
    """Scale each embedding so that its parts are about 1 long, which lets one threshold serve all walks."""

    @property
    def modalities(self) -> tuple[str, ...]:
        """The fields of a `Walk` that the network reads."""
        return ("silhouettes", "keypoints") if self.inputs == "both" else (self.inputs,)

    @property
    def channels(self) -> int:
        """Of those inputs stacked: one for the silhouette and two for the maps."""
        return {"silhouettes": 1, "keypoints": 2, "both": 3}[self.inputs]

    @property
    def needs_every_input(self) -> bool:
        return True

    def missing_modalities(self, present: Collection[str]) -> list[str]:
        """The modalities without which a walk that has those `present` cannot be embedded."""
        absent = [name for name in self.modalities if name not in present]
        return absent if self.needs_every_input or len(absent) == len(self.modalities) else []

    def unstack(self, clips: Any) -> tuple[Any, Any]:
        """A stacked array or tensor of (batch, channel, ...) as the two arguments of a network."""
        return None if self.inputs == "keypoints" else clips[:, :1], None if self.inputs == "silhouettes" else clips[
            :, -2:
        ]

    @property
    def parts(self) -> int:
        raise NotImplementedError

    @property
    def temporal_radius(self) -> int:
        """How many frames on each side bear on one frame's features."""
        return 0


def _check_strips(strips: int, rows: int) -> None:
    if rows % strips:
        raise ValueError(f"{strips} strips do not divide the {rows} rows of the last feature map")


class GaitMAFFConfig(ModelConfig):
    widths: tuple[Width, ...] = Field((32, 64, 128, 128), min_length=3, max_length=12)
    """The stems, then each WFFM. The last is WFFM′, which gives twice its width."""
    fusion: Literal["adaptive", "add", "concatenate"] = "adaptive"
    fusion_reduction: Count = 4
    block: Literal["wffm", "plain"] = "wffm"
    regions: tuple[Count, ...] = (8, 32, 16, 8)
    """Rows of the 64 for head, upper body, legs and feet."""
    pyramid: tuple[Count, ...] = Field((1, 2, 4, 8, 16), min_length=1, max_length=8)
    gem_exponent: float = Field(6.5, gt=0)

    @model_validator(mode="after")
    def _fits_the_frame(self) -> Self:
        shrink = 2 * self.stem_stride
        if sum(self.regions) != 64 or any(rows % shrink for rows in self.regions):
            raise ValueError(f"regions must be multiples of {shrink} that add up to 64")
        for strips in self.pyramid:
            _check_strips(strips, 64 // shrink)
        return self

    @property
    def parts(self) -> int:
        return sum(self.pyramid)

    @property
    def temporal_radius(self) -> int:
        return len(self.widths)


class ResidualConfig(ModelConfig):
    """A residual trunk of four stages, cut into horizontal strips."""

    widths: tuple[Width, Width, Width, Width]
    blocks: Blocks
    strips: Count = 16

    @model_validator(mode="after")
    def _fits_the_frame(self) -> Self:
        _check_strips(self.strips, 16 // self.stem_stride)
        return self

    @property
    def parts(self) -> int:
        return self.strips


class GaitCSFConfig(ResidualConfig):
    widths: tuple[Width, Width, Width, Width] = (32, 64, 128, 256)
    blocks: Blocks = (1, 2, 2, 1)
    embedding: Width = 512
    cfs: bool = True
    cfs_groups: Count = 8
    sfl: bool = True
    sfl_reduction: Count = 16
    either_input: bool = False
    """Drop the stacked trunk, and embed a walk from whichever of the two modalities it has."""
    keypoint_weight: float = Field(1.0, gt=0, le=1)
    """Scales the keypoints' trunk once training is over, for real poses that are unlike the training ones."""
    mirror: bool = False
    """Once training is over, embed a walk together with its mirror image: steadier, at twice the arithmetic."""

    @model_validator(mode="after")
    def _splits_into_groups(self) -> Self:
        if self.cfs and self.widths[-1] % (2 * self.cfs_groups):
            raise ValueError(f"CFS halves {self.cfs_groups} groups, which the last width does not allow")
        return self

    @property
    def trunks(self) -> tuple[str, ...]:
        return (*self.modalities, "stacked") if self.inputs == "both" and not self.either_input else self.modalities

    @property
    def needs_every_input(self) -> bool:
        return not self.either_input


class BaselineConfig(ResidualConfig):
    """GaitBase, DeepGaitV2, SkeletonGait and SkeletonGait++, which differ only in these fields."""

    map_style: Literal["paper", "opengait"] = "opengait"
    widths: tuple[Width, Width, Width, Width] = (64, 128, 256, 512)
    blocks: Blocks = (1, 1, 1, 1)
    block: Literal["2d", "pseudo-3d", "3d"] = "2d"
    """The kind of stages 2 to 4; stage 1 is always 2D."""
    fusion_width: Width = 4
    neck: bool = False
    """Retrieve with the neck's output, as one released OpenGait checkpoint needs."""

    @property
    def temporal_radius(self) -> int:
        return {"2d": 0, "pseudo-3d": 1, "3d": 2}[self.block] * sum(self.blocks[1:])


PRESETS: dict[str, tuple[type[ModelConfig], dict[str, Any]]] = {
    "gaitmaff": (GaitMAFFConfig, {}),
    "gaitcsf": (GaitCSFConfig, {}),
    "gaitmaff-lite": (GaitMAFFConfig, {"stem_stride": 2, "widths": (16, 32, 64, 64), "embedding": 64}),
    "gaitcsf-lite": (
        GaitCSFConfig,
        {"stem_stride": 2, "widths": (16, 32, 64, 128), "blocks": (1, 1, 1, 1), "strips": 8, "embedding": 128},
    ),
    "gaitbase": (BaselineConfig, {"inputs": "silhouettes"}),
    "deepgaitv2": (BaselineConfig, {"inputs": "silhouettes", "block": "pseudo-3d"}),
    "skeletongait++": (BaselineConfig, {"block": "pseudo-3d"}),
}


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(PRESETS)


def model_config(name: str, overrides: Mapping[str, Any]) -> ModelConfig:
    kind, preset = get_choice(PRESETS, name, "model")
    return kind.parse({**preset, **overrides}, f"model {name}")
