"""The one type that flows through everything."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gaitfuse.errors import GaitfuseError

HEIGHT, WIDTH = 64, 44
JOINTS = 17
MAX_FRAMES = 100_000
UNKNOWN = "unknown"  # shown for a stranger, and so no one's name
DISTRACTOR = "distractor"  # the condition of GREW's unlabelled gallery walks

Alignment = Literal["robust", "opengait"]


@dataclass(frozen=True, eq=False)
class Walk:
    """One pass of one person: silhouettes, keypoints or both, frame for frame."""

    silhouettes: np.ndarray | None = field(default=None, repr=False)
    """Aligned, uint8 (frames, 64, 44), from 0 to 255."""
    keypoints: np.ndarray | None = field(default=None, repr=False)
    """COCO-17, float32 (frames, 17, 3): x, y downwards, confidence. Zero confidence marks a missing joint."""
    person: str = ""
    condition: str = ""
    view: str = ""
    source: str = ""
    frames: np.ndarray | None = field(default=None, repr=False)
    """The frames' numbers in the source."""
    fps: float | None = None
    alignment: Alignment | None = None
    """The style of the silhouettes' alignment, where it is known."""
    clothes: np.ndarray | None = field(default=None, repr=False)
    """Colours from a video, which tell its people apart. They are never stored, and never used to recognise."""
    track: int | None = None
    """In a video, the number of the person's track, from 1. Walks of one source with one number are one pass."""
    seconds: tuple[float, float] | None = None
    """In a video, the times of the first and the last frame."""

    def __post_init__(self) -> None:
        if isinstance(self.silhouettes, tuple) and len(self.silhouettes) == 2 and np.ndim(self.silhouettes[1]) == 1:
            raise GaitfuseError("align_silhouettes() gives (aligned, kept); a walk takes the first of the two")
        if self.silhouettes is not None:
            object.__setattr__(self, "silhouettes", self._checked_silhouettes(np.asarray(self.silhouettes)))
        if self.keypoints is not None:
            keypoints = np.asarray(self.keypoints, np.float32)
            if keypoints.shape[1:] != (JOINTS, 3):
                raise GaitfuseError(f"{self.name}: keypoints must be (frames, 17, 3), not {keypoints.shape}")
            object.__setattr__(self, "keypoints", keypoints)
        if self.frames is not None:
            object.__setattr__(self, "frames", np.asarray(self.frames, np.int64))
        if self.silhouettes is None and self.keypoints is None:
            raise GaitfuseError(f"{self.name}: needs silhouettes, keypoints or both")
        arrays = {"silhouettes": self.silhouettes, "keypoints": self.keypoints, "frame numbers": self.frames}
        lengths = {name: len(array) for name, array in arrays.items() if array is not None}
        if len(set(lengths.values())) > 1:
            counts = " and ".join(f"{length} {name}" for name, length in lengths.items())
            raise GaitfuseError(f"{self.name}: has {counts}, which must match frame for frame")
        if not 0 < len(self) <= MAX_FRAMES:
            raise GaitfuseError(f"{self.name}: has {len(self):,} frames; a walk has 1 to {MAX_FRAMES:,}")

    def _checked_silhouettes(self, silhouettes: np.ndarray) -> np.ndarray:
        if silhouettes.dtype != np.uint8 or silhouettes.shape[1:] != (HEIGHT, WIDTH):
            raise GaitfuseError(
                f"{self.name}: silhouettes must be uint8 (frames, 64, 44), not {silhouettes.dtype} "
                f"{silhouettes.shape}; align_silhouettes() makes them from any masks"
            )
        # A network would see masks of 0 and 1 as black. Whatever an aligner made is from 0 to 255 already.
        if self.alignment is None and silhouettes.size and silhouettes.max() == 1:
            return silhouettes * np.uint8(255)
        return silhouettes

    def __len__(self) -> int:
        return next(len(array) for array in (self.silhouettes, self.keypoints) if array is not None)

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(name for name in ("silhouettes", "keypoints") if getattr(self, name) is not None)

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last frame's numbers."""
        return (0, len(self) - 1) if self.frames is None else (int(self.frames[0]), int(self.frames[-1]))

    @property
    def kind(self) -> str:
        """`silhouettes`, `keypoints` or `both`."""
        return "both" if len(self.modalities) == 2 else self.modalities[0]

    @property
    def name(self) -> str:
        """What messages call this walk."""
        return self.source or "/".join(filter(None, (self.person, self.condition, self.view))) or "a walk"


def iter_walks(walks: Iterable[Walk]) -> Iterator[Walk]:
    """What a caller gave as walks. One walk alone will do."""
    for walk in walks if isinstance(walks, Iterable) else [walks]:
        if not isinstance(walk, Walk):
            raise GaitfuseError(f"walks are needed here, as read_walks() gives them, not a {type(walk).__name__}")
        yield walk
