"""From a video file to walks, as a stream."""

import hashlib
import marshal
import math
import os
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

import cv2
import numpy as np

from gaitfuse.errors import NoWalkError, require_extra, warn
from gaitfuse.files import PathLike, as_path
from gaitfuse.progress import ProgressTask
from gaitfuse.video.tracks import Track
from gaitfuse.walk import Walk

if TYPE_CHECKING:
    from gaitfuse.video.decoding import Frame, Video
    from gaitfuse.video.detector import Detector
    from gaitfuse.video.observing import Observation
    from gaitfuse.video.pose_model import PoseModel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_CONTAINER_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv"),
    *(".3gp", ".3g2", ".ogv", ".mxf", ".gif", ".asf", ".vob", ".mod", ".tod", ".m2t", ".f4v", ".qt", ".divx", ".dv"),
    *(".dav", ".y4m"),
)
_RAW_STREAM_SUFFIXES = (".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg")
VIDEO_SUFFIXES = _CONTAINER_SUFFIXES + _RAW_STREAM_SUFFIXES

_VERSION = 2  # raise it whenever a video can give other walks than before, so that imports are redone
_MAX_FPS = 35
_NO_WALK_REASONS = {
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


@dataclass
class _ProcessState:
    """What a forked child cannot inherit: locks may be held, and the models' worker threads are gone."""

    models: "tuple[Detector, PoseModel] | None" = None
    loading: threading.Lock = field(default_factory=threading.Lock)
    detecting: threading.Lock = field(default_factory=threading.Lock)
    estimating: threading.Lock = field(default_factory=threading.Lock)


class FrontEnd:
    """Finds the walks in videos. Its models load on first use.

    It is safe to share between threads, which take turns at each model, and it can be pickled or inherited by a fork.

    Args:
        detector: A function from an RGB image to people's boxes, the folder of a DETR-family model saved by
            Transformers, or None for the default.
        pose_model: A function from an image and a square to a person's mask and keypoints, a BlazePose file, or None
            for the default.
        device: Where the detector runs: "auto", "cpu", "cuda" or "mps".
    """

    def __init__(
        self,
        detector: "Detector | PathLike | None" = None,
        pose_model: "PoseModel | PathLike | None" = None,
        device: str = "auto",
    ) -> None:
        self._detector = detector if detector is None or callable(detector) else as_path(detector)
        self._pose_model = pose_model if pose_model is None or callable(pose_model) else as_path(pose_model)
        self._device = device
        self._instance_id = uuid.uuid4().hex
        self._states: dict[int, _ProcessState] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_states": {}}

    @property
    def fingerprint(self) -> str:
        """Differs between front ends that may find different walks in one video. It loads no model."""
        facts = [_VERSION, self._identify(self._detector), self._identify(self._pose_model)]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def _identify(self, model: object) -> object:
        if model is None:
            return None
        if isinstance(model, Path):
            files = [file for file in (model, *sorted(model.glob("*"))) if file.is_file()]
            return [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        if isinstance(model, FunctionType) and not (model.__closure__ or model.__defaults__ or model.__kwdefaults__):
            return model.__module__, marshal.dumps(model.__code__, 2)  # later versions vary with reference counts
        return self._instance_id  # its state is hidden, so it is assumed to differ from every other

    @property
    def _state(self) -> _ProcessState:
        return self._states.setdefault(os.getpid(), _ProcessState())

    @property
    def _models(self) -> tuple["Detector", "PoseModel"]:
        state = self._state
        with state.loading:
            if state.models is None:
                state.models = self._load_detector(), self._load_pose_model()
            return state.models

    def _load_detector(self) -> "Detector":
        if callable(self._detector):
            return self._detector
        require_extra("video", "transformers")
        from gaitfuse.video.detector import DetrDetector

        return DetrDetector(self._detector, self._device)

    def _load_pose_model(self) -> "PoseModel":
        if callable(self._pose_model):
            return self._pose_model
        require_extra("video", "ai_edge_litert")
        from gaitfuse.video.pose_model import BlazePose

        return BlazePose(self._pose_model)

    def prepare(self) -> None:
        """Load the models now, so that a failure to load is not reported as a video's fault."""
        require_extra("video", "av")
        _ = self._models

    def tracks(self, video: PathLike) -> Iterator[Track]:
        """Everyone who is seen in a video."""
        from gaitfuse.video.decoding import Video

        with suppress(NoWalkError):
            for walk, boxes in self.sightings(video):
                assert walk.frames is not None and walk.seconds is not None and walk.track is not None
                left, top, right, bottom = boxes[len(boxes) // 2].clip(0).astype(int)
                with Video(as_path(video)) as opened:
                    image = next(each.image for each in opened.frames() if each.number >= walk.frames[len(walk) // 2])
                crop, times = (
                    cv2.resize(image[top:bottom, left:right], (64, 128)),
                    np.linspace(*walk.seconds, len(walk)),
                )
                yield Track(walk.source, walk.track, walk.frames, times, boxes, crop, [walk])

    def sightings(self, path: PathLike) -> Iterator[Sighting]:
        """The video's walks in the order in which they start, which is that of their track numbers.

        Args:
            path: A video file.

        Raises:
            NoWalkError: There is no walk. The message says why.
        """
        self.prepare()
        from gaitfuse.video.decoding import Video
        from gaitfuse.video.segments import walks_in_order
        from gaitfuse.video.tracking import Tracker

        detector, pose_model = self._models
        tracker = Tracker(_locked(detector, self._state.detecting), _locked(pose_model, self._state.estimating))
        dropped, track = Counter[str](), 0
        with Video(as_path(path)) as video:
            for track, segment in enumerate(walks_in_order(tracker, _frames_with_progress(video), dropped), 1):
                yield _to_sighting(segment, track, video)
        for loss in video.losses:
            warn(f"{video.path}: {loss}")
        if not track:
            # The detector runs once a second, so each detection stands for a second's frames.
            dropped += Counter({reason: round(count * video.fps) for reason, count in tracker.rejected.items()})
            main = [reason for reason, count in dropped.most_common(2) if count >= dropped.total() / 4]
            cause = ", and ".join(_NO_WALK_REASONS[reason] for reason in main) or "nobody is seen"
            raise NoWalkError(f"{video.path}: no walk found: {cause}")


def _locked(model: Callable[Arguments, Result], lock: threading.Lock) -> Callable[Arguments, Result]:
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with lock:
            return model(*arguments, **keywords)

    return call


def _to_sighting(segment: "list[Observation]", track: int, video: "Video") -> Sighting:
    keypoints = np.array([observation.keypoints for observation in segment])
    keypoints[..., :2] /= segment[0].scale
    start, end = segment[0].seconds, segment[-1].seconds
    walk = Walk(
        np.array([observation.silhouette for observation in segment]),
        keypoints,
        source=str(video.path),
        frames=np.array([observation.number for observation in segment]),
        fps=round((len(segment) - 1) / (end - start), 2),
        alignment="robust",
        clothes=np.median([observation.colours for observation in segment], 0),
        track=track,
        seconds=(round(start, 3), round(end, 3)),
    )
    return Sighting(walk, np.array([observation.box for observation in segment]))


def _frames_with_progress(video: "Video") -> Iterator["Frame"]:
    with ProgressTask(f"seconds of {video.path.name!r}", math.ceil(video.duration or 0)) as progress:
        reported = 0
        for frame in video.frames(_MAX_FPS):
            progress.advance(int(frame.seconds) - reported)
            reported = int(frame.seconds)
            yield frame
