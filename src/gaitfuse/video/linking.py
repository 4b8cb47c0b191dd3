"""Joining tracklets into tracks, where only one person can have gone on from each."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from gaitfuse.scoring.appearance import colour_difference
from gaitfuse.video.bodies import within
from gaitfuse.video.observing import MIN_HEIGHT, Observation, Problem
from gaitfuse.video.pose_model import Square
from gaitfuse.video.segments import cut_into_walks
from gaitfuse.video.tracklets import Tracklet
from gaitfuse.video.tracks import Track
from gaitfuse.walk import Walk

REASONS: dict[Problem, str] = {
    "small": f"too small, under {MIN_HEIGHT} pixels tall",
    "cut off": "the image cuts the body off",
    "crowded": "overlaps someone else",
    "unclear": "too unclear for a pose",
    "still": "not walking",
    "short": "the walking is too short, under a second or two steps",
}
_MAX_GAP_SECONDS = 3.0
_MAX_COLOUR_DIFFERENCE = 12.0  # CIELAB units
_MAX_HEIGHT_RATIO = 1.3
_HEADING_SECONDS = 1.0
# These bound memory.
_MAX_WALK_SECONDS, _KEPT_SECONDS = 20.0, 2.0
_MAX_TRACK_FRAMES = 5000
_MAX_HOLDING_SECONDS = 60.0


class _OpenTrack:
    """A track that may yet go on."""

    def __init__(self, source: str, number: int, tracklet: Tracklet) -> None:
        self.source, self.number, self.tracklet = source, number, tracklet
        self.start = tracklet.observations[0].seconds
        self._places: list[tuple[float, ...]] = []
        self._walks: list[Walk] = []
        self._lost_seconds = defaultdict[Problem, float](float)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._walks)) > _MAX_TRACK_FRAMES

    def go_on_with(self, tracklet: Tracklet) -> None:
        self._take(self.tracklet.observations)
        tracklet.crop = max(self.tracklet.crop, tracklet.crop, key=lambda crop: crop.quality)
        self.tracklet = tracklet

    def trim(self) -> None:
        """Cut a long tracklet's earlier part into walks now."""
        observations = self.tracklet.observations
        if observations[-1].seconds - observations[0].seconds > _MAX_WALK_SECONDS + _KEPT_SECONDS:
            self.tracklet.observations = self.tracklet.recent(_KEPT_SECONDS)
            self._take(observations[: -len(self.tracklet.observations)])

    def _take(self, observations: list[Observation]) -> None:
        self._walks += [_to_walk(segment, self.source, self.number) for segment in cut_into_walks(observations)]
        durations = np.diff([each.seconds for each in observations], append=observations[-1].seconds + 0.1)
        for each, duration in zip(observations, durations, strict=True):
            self._places.append((each.number, each.seconds, *(each.body.box / each.scale)))
            if each.problem:
                self._lost_seconds[each.problem] += duration

    def close(self, recorded: datetime | None, *, is_over: bool = True) -> Track:
        if is_over:
            self._take(self.tracklet.observations)
        places, lost = np.array(self._places), self._lost_seconds
        reason = None if self._walks else REASONS[max(lost, key=lambda problem: lost[problem])]
        clock = recorded and recorded + timedelta(seconds=round(self.start, 3))
        frames, times, boxes = places[:, 0].astype(np.int64), places[:, 1], places[:, 2:]
        return Track(
            self.source, self.number, frames, times, boxes, self.tracklet.crop.image, self._walks, reason, clock
        )


class Linker:
    """Numbers one video's tracks, and gives each when it is over."""

    def __init__(self, source: str, recorded: datetime | None) -> None:
        self._source, self._recorded = source, recorded
        self._open: list[_OpenTrack] = []
        self._over: list[Track] = []
        self._count = 0

    def add(self, started: list[Tracklet]) -> None:
        started = sorted(started, key=lambda each: (each.observations[0].seconds, each.observations[0].centre[0]))
        glimpses = [each for each in started if each.is_glimpse]
        started = [each for each in started if not each.is_glimpse]
        lost = [track for track in self._open if not track.tracklet.active and not track.tracklet.is_glimpse]
        possible = np.array([[_may_go_on(track.tracklet, new) for track in lost] for new in started], bool)
        for new, candidates in zip(started, possible, strict=True):
            if candidates.sum() == 1 and possible[:, candidates].sum() == 1:
                lost[candidates.argmax()].go_on_with(new)
            else:
                self._begin(new)
        for glimpse in glimpses:
            hidden = [each.tracklet.body_at(glimpse.last.seconds) for each in self._open if not each.tracklet.active]
            if not within(Square.around_box(glimpse.last.body.box), hidden):  # or else they are accounted for
                self._begin(glimpse)

    def _begin(self, tracklet: Tracklet) -> None:
        self._count += 1
        self._open.append(_OpenTrack(self._source, self._count, tracklet))

    def take_finished(self, now: float) -> Iterator[Track]:
        """In the order of their numbers, but that someone who stays for minutes holds back nobody.

        An infinite `now` ends every track.
        """
        for track in list(self._open):
            is_lost = not track.tracklet.active and now - track.tracklet.last.seconds > _MAX_GAP_SECONDS
            if is_lost or now == np.inf:
                self._open.remove(track)
                self._over.append(track.close(self._recorded))
                continue
            track.trim()
            if track.is_full:
                self._open.remove(track)
                self._over.append(track.close(self._recorded, is_over=False))
                self._begin(track.tracklet)
        awaited = min((each.number for each in self._open if now - each.start < _MAX_HOLDING_SECONDS), default=np.inf)
        self._over.sort(key=lambda track: track.number)
        while self._over and self._over[0].number < awaited:
            yield self._over.pop(0)


def _may_go_on(earlier: Tracklet, later: Tracklet) -> bool:
    """Whether each leads to where the other is, and they look alike. Whoever leaves the image ends their pass."""
    backwards = later.reversed()
    end, start = earlier.last, backwards.last
    gap, heights = start.seconds - end.seconds, (end.body.height, start.body.height)
    if not 0 < gap <= _MAX_GAP_SECONDS or max(heights) > _MAX_HEIGHT_RATIO * min(heights):
        return False
    step = start.centre - end.centre
    if end.at_side and start.at_side and (_is_moving(earlier) or _is_moving(backwards)):
        return False
    errors = []
    if len(earlier.observations) > 2:
        errors.append(step - earlier.shift_at(start.seconds, _HEADING_SECONDS))
    if len(later.observations) > 2:
        errors.append(step + backwards.shift_at(end.seconds, _HEADING_SECONDS))
    tolerance = max(heights) * (0.25 + (0.3 if errors else 0.9) * gap)  # a walker covers their height in about 1.2 s
    is_near = all(np.linalg.norm(error) < tolerance for error in errors or [step])
    return is_near and colour_difference(_colours(earlier), _colours(backwards)) < _MAX_COLOUR_DIFFERENCE


def _is_moving(tracklet: Tracklet) -> bool:
    shift = tracklet.shift_at(tracklet.last.seconds + 1, _HEADING_SECONDS)
    return bool(np.linalg.norm(shift) > 0.15 * tracklet.last.body.height)


def _colours(tracklet: Tracklet) -> np.ndarray:
    recent = tracklet.recent(2 * _HEADING_SECONDS)
    clear = [each for each in recent if each.problem not in ("crowded", "cut off")]
    return np.median([each.colours for each in clear or recent], 0)


def _to_walk(segment: list[Observation], source: str, track: int) -> Walk:
    keypoints = np.array([observation.body.keypoints for observation in segment])
    keypoints[..., :2] /= segment[0].scale
    start, end = segment[0].seconds, segment[-1].seconds
    return Walk(
        np.array([observation.silhouette for observation in segment]),
        keypoints,
        source=source,
        frames=np.array([observation.number for observation in segment]),
        fps=round((len(segment) - 1) / (end - start), 2),
        alignment="robust",
        clothes=np.median([observation.colours for observation in segment], 0),
        track=track,
        seconds=(round(start, 3), round(end, 3)),
    )
