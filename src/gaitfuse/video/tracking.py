"""Following people through a video, a second at a time. A track ends wherever it could pass to someone else.

The detector sees each second's last frame. People whom it finds there are followed backwards through that second,
so their first steps are not lost, and then forwards by the pose model alone. Where several people are about, it also
looks at each track's two ends.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gaitfuse.video.appearance import colour_difference
from gaitfuse.video.decoding import Frame
from gaitfuse.video.observing import Observation, observe, overlap
from gaitfuse.video.pose_model import PoseModel, Square

if TYPE_CHECKING:
    from gaitfuse.video.detector import Detector

LEAST_HEIGHT = 48  # pixels
_TOUCHING = 0.15
_LONGEST_TRACK = 20.0  # seconds; a longer one is handed over in pieces, which bounds memory
_LONGEST_LAPSE = 0.15  # seconds
_END_STEP = 0.25  # seconds
_MOST_COLOUR_CHANGE = 22.0


@dataclass(eq=False)
class _Track:
    square: Square
    seen: list[Observation] = field(default_factory=list)
    colours: np.ndarray | None = None
    alive: bool = True
    unconfirmed: int = 0
    starts_alone: bool = False


class Tracker:
    def __init__(self, detector: "Detector", pose_model: PoseModel) -> None:
        self._detector, self._pose_model = detector, pose_model
        self._tracks: list[_Track] = []
        self._in_frame: dict[int, list[tuple[_Track, Observation]]] = {}
        self._detected: dict[int, list[np.ndarray]] = {}
        self._empty_scene: np.ndarray | None = None
        self.passed_over: Counter[str] = Counter()
        """Detections that started no track, by reason."""

    def follow(self, frames: Iterable[Frame]) -> Iterator[list[Observation]]:
        """Each track, once it has ended."""
        people_before = 0
        for _, group in groupby(frames, lambda frame: int(frame.seconds)):
            second = list(group)
            self._in_frame.clear()
            self._detected.clear()
            self._advance(self._tracks, second)
            boxes = self._detect(second[-1])
            self._start_tracks(self._check_tracks(boxes), second)
            several = max(len(boxes), people_before) > 1
            for track in self._tracks:
                track.starts_alone = track.starts_alone or not several or self._check_end(track.seen, second)
                if several and not track.alive:
                    self._check_end(track.seen[::-1], second)
            people_before = len(boxes)
            for track in self._tracks:
                if track.seen and (not track.alive or track.seen[-1].seconds - track.seen[0].seconds > _LONGEST_TRACK):
                    yield track.seen[:]
                    del track.seen[:-1]
            self._tracks = [track for track in self._tracks if track.alive]
        yield from (track.seen for track in self._tracks)

    def _advance(self, tracks: list[_Track], frames: list[Frame]) -> None:
        for frame in frames:
            for track in [track for track in tracks if track.alive]:
                self._look(track, frame, own=tracks)

    def _look(self, track: _Track, frame: Frame, own: list[_Track]) -> None:
        person = self._pose_model(frame.image, track.square)
        found = None if person is None else observe(frame, track.square, person)
        if person is None or found is None or (track.seen and _jumps(track, found)):
            # The pose model fails on odd frames. Someone else, or a cut, would still be there a moment later.
            track.alive = bool(track.seen) and abs(frame.seconds - track.seen[-1].seconds) < _LONGEST_LAPSE
            return
        track.square = person.next_square
        track.seen.append(found)
        if found.whole:
            track.colours = found.colours if track.colours is None else 0.85 * track.colours + 0.15 * found.colours
        for other, beside in self._in_frame.setdefault(frame.number, []):
            if overlap(found.box, beside.box) > _TOUCHING:
                found.crowded = beside.crowded = True
                track.alive, other.alive = False, other.alive and other not in own
        self._in_frame[frame.number].append((track, found))

    def _detect(self, frame: Frame) -> list[np.ndarray]:
        """Hours of an empty scene cost little: while it looks as it did when it was found empty, it still is."""
        thumbnail = cv2.resize(frame.image, (96, 72), interpolation=cv2.INTER_AREA)
        if self._empty_scene is not None and cv2.absdiff(thumbnail, self._empty_scene).max() < 12:
            return []
        if frame.number not in self._detected:
            self._detected[frame.number] = _without_halves(self._detector(frame.image))
        self._empty_scene = None if self._detected[frame.number] else thumbnail
        return self._detected[frame.number]

    def _check_end(self, inwards: list[Observation], frames: list[Frame]) -> bool:
        """A track may run into someone whom no track follows. Step in from its end, and say if its person is alone.

        The very end is not trusted: the detector sees one person where another is wholly hidden.
        """
        by_number, doubted = {frame.number: frame for frame in frames}, inwards[0].seconds if inwards else 0
        for seen in inwards:
            if not seen.crowded and abs(seen.seconds - doubted) > _END_STEP:
                if seen.number not in by_number or _touched(seen.box, self._detect(by_number[seen.number])) <= 1:
                    return True
                doubted = seen.seconds
            seen.crowded = True
        return False

    def _check_tracks(self, boxes: list[np.ndarray]) -> list[np.ndarray]:
        """End the tracks that the detector does not bear out, and return the people whom none follows."""
        lone = [box for box in boxes if _touched(box, boxes) == 1]
        self.passed_over["crowded"] += len(boxes) - len(lone)
        for track in [track for track in self._tracks if track.alive]:
            last = track.seen[-1]
            touched = _touched(last.box, boxes)
            track.unconfirmed = 0 if touched else track.unconfirmed + 1
            last.crowded |= touched > 1
            track.alive = touched <= 1 and track.unconfirmed < 2
        followed = [track.seen[-1].box for track in self._tracks if track.alive]
        return [box for box in lone if not _touched(box, followed)]

    def _start_tracks(self, boxes: list[np.ndarray], frames: list[Frame]) -> None:
        born = []
        for left, top, right, bottom in boxes:
            square = Square.around((left + right) / 2, (top + bottom) / 2, 1.3 * max(bottom - top, right - left))
            if bottom - top < LEAST_HEIGHT:
                self.passed_over["small"] += 1
            elif (person := self._pose_model(frames[-1].image, square)) is None:
                self.passed_over["unclear"] += 1
            else:
                born.append(_Track(person.next_square))
        self._advance(born, frames[-1:])
        onwards = [(track.square, track.colours, track.alive) for track in born]
        self._advance(born, frames[-2::-1])
        for track, state in zip(born, onwards, strict=True):
            track.square, track.colours, track.alive = state
            track.seen.reverse()
        self._tracks += born


def _without_halves(boxes: np.ndarray) -> list[np.ndarray]:
    """A detector may find a person and their upper half too, which would pass for two people who overlap."""
    kept: list[np.ndarray] = []
    for box in sorted(boxes, key=lambda box: -box[3]):
        if all(np.abs(box[:3] - whole[:3]).max() > 0.1 * (whole[2] - whole[0]) for whole in kept):
            kept.append(box)
    return kept


def _touched(box: np.ndarray, others: list[np.ndarray]) -> int:
    return sum(overlap(box, other) > 2 * _TOUCHING for other in others)


def _jumps(track: _Track, found: Observation) -> bool:
    """More change than one person makes between two frames: a cut in the video, or someone else."""
    last = track.seen[-1]
    height, seconds = max(last.height, found.height), abs(found.seconds - last.seconds)
    moved = np.linalg.norm(found.keypoints[5:13, :2].mean(0) - last.keypoints[5:13, :2].mean(0)) / height
    recoloured = (
        found.whole
        and track.colours is not None
        and colour_difference(track.colours, found.colours) > _MOST_COLOUR_CHANGE
    )
    return bool(moved > 0.15 + 1.5 * seconds or abs(found.height - last.height) / height > 0.25 or recoloured)
