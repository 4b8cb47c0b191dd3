"""What a gallery answers. None of it ever changes, so threads can share it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    person: str
    distance: float
    """To their nearest walk, or less where the mean of their walks is nearer still."""
    walk: int
    """Their nearest walk's number, for `Gallery.walk`."""


@dataclass(frozen=True)
class Match:
    """The answer for one walk or one track. It never changes, so it is safe to share between threads."""

    source: str
    frames: tuple[int, int]
    person: str | None
    """The nearest candidate, if within the threshold. It is a lead, never proof."""
    candidates: list[Candidate]
    """Up to five people, nearest first."""
    threshold: float
    """The distance that a name needs, for this walk. It is 0 where no distance would do."""
    seconds: tuple[float, float] | None = None
    track: int | None = None
    camera: str | None = None
    reason: str | None = None
    """Why `person` is None."""
    adapted: bool = False
    """Whether the distances are corrected for the cameras."""
    clock: str | None = None
    """The clock time of the first of `seconds`, in ISO 8601, if the video says when it was recorded."""
    box: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom in the video, halfway through `seconds`."""
    walks: int = 1
    """How many were judged together. It is 0 for a track that gave none."""


@dataclass(frozen=True)
class CameraStatus:
    camera: str
    kind: str
    walks: int
    """The unlabelled walks that it is learnt from, over all the times that the gallery was adapted."""
    enrolled_people: int
    learnt: bool
    held_back: str | None = None
    """Why the walks just given taught nothing of it."""


@dataclass(frozen=True)
class AdaptationSummary:
    cameras: list[CameraStatus]
    new_walks: int
    """The unlabelled walks that were just learnt from."""
    paired_walks: int
    """All the unlabelled walks that were matched with one on another camera."""
    labelled_walks: int
    """The enrolled walks that show how one person's walks differ."""
    poor_walks: int
    """Those just given that could not be judged."""
    advice: str | None
    """What to do about cameras that were held back, or a missing threshold."""
