"""Tracking people through a video, a second at a time. A track ends wherever it could switch to someone else.

The detector sees each second's last frame. People whom it finds there are tracked backwards through that second,
so that their first steps are not lost, and then forwards by the pose model alone. Where several people are about, the
detector also checks both ends of each track.

Detections are never assigned to tracks: a track that overlaps two of them ends, since a guess could mix two people.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gaitfuse.scoring.appearance import colour_difference
from gaitfuse.video.decoding import Frame
from gaitfuse.video.observing import Observation, observe, overlap
from gaitfuse.video.pose_model import PoseModel, Square

if TYPE_CHECKING:
    from gaitfuse.video.detector import Detector

MIN_HEIGHT = 48  # pixels
_MAX_TRACK_OVERLAP, _MAX_DETECTION_OVERLAP = 0.15, 0.3  # of the smaller box
_MAX_TRACK_SECONDS = 20.0  # a longer track is given in pieces, which bounds memory
_MAX_LOST_SECONDS = 0.15
_END_CHECK_SECONDS = 0.25
_MAX_COLOUR_CHANGE = 22.0  # CIELAB units
_MAX_EMPTY_SCENE_CHANGE = 12  # grey levels
_SHOULDERS_TO_HIPS = slice(5, 13)


@dataclass(eq=False)
class _Track:
    square: Square
    """Where to look in the next frame."""
    observations: list[Observation] = field(default_factory=list)
    colours: np.ndarray | None = None
    """A moving average of the clothes' colours."""
    active: bool = True
    missed_detections: int = 0
    start_checked: bool = False

    @property
    def duration(self) -> float:
        return self.observations[-1].seconds - self.observations[0].seconds


class Tracker:
    """The state of tracking in one video."""

    def __init__(self, detector: "Detector", pose_model: PoseModel) -> None:
        self._detector, self._pose_model = detector, pose_model
        self._tracks: list[_Track] = []
        self._observed: dict[int, list[tuple[_Track, Observation]]] = {}
        self._detections: dict[int, list[np.ndarray]] = {}
        """These two hold the current second, by frame number."""
        self._empty_scene: np.ndarray | None = None
        self.rejected: Counter[str] = Counter()
        """Detections that started no track, by reason."""

    @property
    def first_open_frame(self) -> float:
        """No track that `follow` has yet to give starts before this frame."""
        return min((track.observations[0].number for track in self._tracks), default=np.inf)

    def follow(self, frames: Iterable[Frame]) -> Iterator[list[list[Observation]]]:
        """After each second, the tracks that ended in it. All end where the frames' size changes."""
        for _, same_size in groupby(frames, lambda frame: (frame.image.shape, frame.scale)):
            yield from self._follow_at_one_size(same_size)

    def _follow_at_one_size(self, frames: Iterable[Frame]) -> Iterator[list[list[Observation]]]:
        previous_count = 0
        for _, group in groupby(frames, lambda frame: int(frame.seconds)):
            second = list(group)
            self._observed.clear()
            self._detections.clear()
            self._advance(self._tracks, second)
            boxes = self._detect(second[-1])
            self._start_tracks(self._check_tracks(boxes), second)
            several_people = max(len(boxes), previous_count) > 1
            previous_count = len(boxes)
            for track in self._tracks:
                if not track.start_checked:
                    track.start_checked = not several_people or self._check_end(track.observations, second)
                if several_people and not track.active:
                    self._check_end(track.observations[::-1], second)
            yield self._take_finished()
        for track in self._tracks:
            track.active = False
        yield self._take_finished()

    def _take_finished(self) -> list[list[Observation]]:
        finished = []
        for track in self._tracks:
            if not track.active or track.duration > _MAX_TRACK_SECONDS:
                finished.append(track.observations)
                track.observations = track.observations[-1:]
        self._tracks = [track for track in self._tracks if track.active]
        return finished

    def _advance(self, tracks: list[_Track], frames: list[Frame]) -> None:
        for frame in frames:
            for track in [track for track in tracks if track.active]:
                self._update(track, frame, tracks)

    def _update(self, track: _Track, frame: Frame, advancing: list[_Track]) -> None:
        person = self._pose_model(frame.image, track.square)
        found = None if person is None else observe(frame, track.square, person)
        if person is None or found is None or (track.observations and _is_jump(track, found)):
            # The pose model fails on odd frames. Someone else, or a cut, would still be there a moment later.
            lost_for = abs(frame.seconds - track.observations[-1].seconds) if track.observations else np.inf
            track.active = lost_for < _MAX_LOST_SECONDS
            return
        track.square = person.next_square
        track.observations.append(found)
        if found.in_full_view:
            track.colours = found.colours if track.colours is None else 0.85 * track.colours + 0.15 * found.colours
        for other, neighbour in self._observed.setdefault(frame.number, []):
            if overlap(found.box, neighbour.box) > _MAX_TRACK_OVERLAP:
                found.crowded = neighbour.crowded = True
                track.active = False
                if other in advancing:
                    other.active = False
        self._observed[frame.number].append((track, found))

    def _detect(self, frame: Frame) -> list[np.ndarray]:
        """The detector is skipped while the scene looks as it did when it was last found empty."""
        thumbnail = cv2.resize(frame.image, (96, 72), interpolation=cv2.INTER_AREA)
        if self._empty_scene is not None and cv2.absdiff(thumbnail, self._empty_scene).max() < _MAX_EMPTY_SCENE_CHANGE:
            return []
        if frame.number not in self._detections:
            self._detections[frame.number] = _drop_upper_body_boxes(self._detector(frame.image))
        self._empty_scene = None if self._detections[frame.number] else thumbnail
        return self._detections[frame.number]

    def _check_end(self, from_end: list[Observation], frames: list[Frame]) -> bool:
        """Mark a track's end as crowded, up to where the detector sees its person alone. Returns whether it ever does.

        A track may have run into someone who is not tracked. Its very end is always marked, because the detector sees
        one person where another is wholly hidden.
        """
        by_number = {frame.number: frame for frame in frames}
        last_check = from_end[0].seconds if from_end else 0
        for observation in from_end:
            if not observation.crowded and abs(observation.seconds - last_check) > _END_CHECK_SECONDS:
                frame = by_number.get(observation.number)
                if frame is None or _count_overlaps(observation.box, self._detect(frame)) <= 1:
                    return True
                last_check = observation.seconds
            observation.crowded = True
        return False

    def _check_tracks(self, boxes: list[np.ndarray]) -> list[np.ndarray]:
        """End the tracks that the detections do not confirm, and return the boxes of people who are not tracked."""
        isolated = [box for box in boxes if _count_overlaps(box, boxes) == 1]
        self.rejected["crowded"] += len(boxes) - len(isolated)
        for track in [track for track in self._tracks if track.active]:
            last = track.observations[-1]
            overlaps = _count_overlaps(last.box, boxes)
            track.missed_detections = 0 if overlaps else track.missed_detections + 1
            last.crowded |= overlaps > 1
            track.active = overlaps <= 1 and track.missed_detections < 2
        tracked = [track.observations[-1].box for track in self._tracks if track.active]
        return [box for box in isolated if not _count_overlaps(box, tracked)]

    def _start_tracks(self, boxes: list[np.ndarray], frames: list[Frame]) -> None:
        new_tracks = []
        for left, top, right, bottom in boxes:
            square = Square.around((left + right) / 2, (top + bottom) / 2, 1.3 * max(bottom - top, right - left))
            if bottom - top < MIN_HEIGHT:
                self.rejected["small"] += 1
            elif (person := self._pose_model(frames[-1].image, square)) is None:
                self.rejected["unclear"] += 1
            else:
                new_tracks.append(_Track(person.next_square))
        self._advance(new_tracks, frames[-1:])
        forward_states = [(track.square, track.colours, track.active) for track in new_tracks]
        self._advance(new_tracks, frames[-2::-1])
        for track, state in zip(new_tracks, forward_states, strict=True):
            track.square, track.colours, track.active = state
            track.observations.reverse()
        self._tracks += new_tracks


def _drop_upper_body_boxes(boxes: np.ndarray) -> list[np.ndarray]:
    """A detector may find a person and their upper half too, which would pass for two people who overlap."""
    kept: list[np.ndarray] = []
    for box in sorted(boxes, key=lambda box: -box[3]):
        if all(np.abs(box[:3] - whole[:3]).max() > 0.1 * (whole[2] - whole[0]) for whole in kept):
            kept.append(box)
    return kept


def _count_overlaps(box: np.ndarray, others: list[np.ndarray]) -> int:
    return sum(overlap(box, other) > _MAX_DETECTION_OVERLAP for other in others)


def _is_jump(track: _Track, found: Observation) -> bool:
    """More change than one person makes between two frames: a cut in the video, or someone else."""
    last = track.observations[-1]
    height, seconds = max(last.height, found.height), abs(found.seconds - last.seconds)
    shift = found.keypoints[_SHOULDERS_TO_HIPS, :2].mean(0) - last.keypoints[_SHOULDERS_TO_HIPS, :2].mean(0)
    moved = np.linalg.norm(shift) / height > 0.15 + 1.5 * seconds
    resized = abs(found.height - last.height) / height > 0.25
    recoloured = (
        found.in_full_view
        and track.colours is not None
        and colour_difference(track.colours, found.colours) > _MAX_COLOUR_CHANGE
    )
    return bool(moved or resized or recoloured)
