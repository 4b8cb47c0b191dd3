"""From a video file to walks, as a stream."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gaitfuse.errors import NoWalkError, require_extra
from gaitfuse.progress import ProgressTask
from gaitfuse.walk import Walk

if TYPE_CHECKING:
    from gaitfuse.video.decoding import Frame, Video
    from gaitfuse.video.detector import Detector
    from gaitfuse.video.pose_model import PoseModel

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".avi",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".ts",
    ".wmv",
    ".flv",
    ".3gp",
    ".ogv",
    ".mxf",
    ".gif",
)
_MOST_FRAMES_A_SECOND = 35
_REASONS = {
    "small": "people are too small, under 48 pixels tall",
    "cut off": "the image cuts the body off; show it from head to feet",
    "crowded": "people overlap",
    "unclear": "people are seen, but too unclearly for a pose",
    "still": "people are not walking",
    "short": "the walking is too short, under one second",
}


class Sighting(NamedTuple):
    """A walk, and where it is in its video."""

    walk: Walk
    boxes: np.ndarray
    """(frame, 4), in the pixels of `Video.frames`."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


class FrontEnd:
    """Each model is a callable, a path to other weights, or None for the default. They load on first use."""

    def __init__(
        self,
        detector: "Detector | Path | None" = None,
        pose_model: "PoseModel | Path | None" = None,
        device: str = "auto",
    ) -> None:
        self._chosen, self._device = (detector, pose_model), device

    @cached_property
    def _models(self) -> tuple["Detector", "PoseModel"]:
        from gaitfuse.video.pose_model import BlazePose

        detector, pose_model = self._chosen
        if not callable(detector):
            from gaitfuse.video.detector import DetrDetector

            detector = DetrDetector(detector, self._device)
        return detector, pose_model if callable(pose_model) else BlazePose(pose_model)

    def prepare(self) -> None:
        """Load the models now. A failure here is no video's fault."""
        require_extra("video", "av", "ai_edge_litert", "transformers")
        _ = self._models

    def sightings(self, path: Path) -> Iterator[Sighting]:
        """Each walk as its track ends. If there is none, the error says why."""
        self.prepare()
        from gaitfuse.video.decoding import Video
        from gaitfuse.video.segments import cut_into_walks
        from gaitfuse.video.tracking import Tracker

        dropped, found = Counter[str](), False
        with Video(path) as video:
            tracker = Tracker(*self._models)
            for track in tracker.follow(_with_progress(video)):
                for stretch in cut_into_walks(track, dropped):
                    found = True
                    silhouettes, keypoints, numbers, boxes, colours = (
                        np.array([getattr(seen, name) for seen in stretch])
                        for name in ("silhouette", "keypoints", "number", "box", "colours")
                    )
                    keypoints[..., :2] /= video.scale
                    rate = round((len(stretch) - 1) / (stretch[-1].seconds - stretch[0].seconds), 2)
                    walk = Walk(
                        silhouettes,
                        keypoints,
                        source=str(path),
                        frames=numbers,
                        fps=rate,
                        alignment="robust",
                        clothes=np.median(colours, 0),
                    )
                    yield Sighting(walk, boxes)
        if not found:
            dropped += Counter({reason: round(count * video.rate) for reason, count in tracker.passed_over.items()})
            main = [_REASONS[reason] for reason, count in dropped.most_common(2) if count >= dropped.total() / 4]
            raise NoWalkError(f"{path}: no walk found: {', and '.join(main) or 'nobody is seen'}")


def _with_progress(video: "Video") -> Iterator["Frame"]:
    with ProgressTask(f"seconds of {video.path.name!r}", math.ceil(video.seconds or 0)) as meter:
        shown = 0
        for frame in video.frames(_MOST_FRAMES_A_SECOND):
            meter.advance(int(frame.seconds) - shown)
            shown = int(frame.seconds)
            yield frame
