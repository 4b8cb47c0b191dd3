"""A simulated site: enrolled people, and recordings of them and of strangers on three cameras."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gaitfuse.api.recordings import RecordedPass
from gaitfuse.gallery.gallery import Gallery
from gaitfuse.simulation.config import FPS
from gaitfuse.simulation.walkers import simulate_person
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.video.tracks import Track
from gaitfuse.walk import HEIGHT, WIDTH, Walk

_ENROLLED = ("Ada", "Bashir", "Chen", "Dara", "Emeka", "Freya", "Goran", "Hana", "Idris", "Juno")
_STRANGERS = ("Visitor 1", "Visitor 2", "Visitor 3", "Visitor 4")
_ENROLLED_TWICE = 6
_CAMERAS = {"door": "090", "hall": "045", "yard": "135"}
_TIMES = {"morning": "again", "afternoon": "changed"}
_SCENE_HEIGHT, _SCENE_WIDTH, _ZOOM = 360, 640, 3
_FRAMES, _FRAMES_APART, _CROP_MARGIN = 40, 26, 12
_SHIRTS = ((200, 70, 60), (40, 110, 190), (230, 170, 40), (50, 140, 100), (130, 80, 170), (225, 120, 150), (60, 65, 80))
_WALLS = {"door": (222, 214, 200), "hall": (204, 214, 224), "yard": (200, 218, 202)}


@dataclass(frozen=True)
class SimulatedRecording:
    name: str
    camera: str
    passes: list[RecordedPass]
    people: list[str]
    """Who each pass shows."""

    def frames(self) -> Iterator[tuple[float, np.ndarray, float]]:
        """Each frame's time, RGB image and scale."""
        scene, tracks = _scene(self.camera), [each.track for each in self.passes if each.track]
        for number in range(tracks[-1].span[1] + 1):
            image = scene.copy()
            for track in tracks:
                if track.span[0] <= number <= track.span[1]:
                    index = number - track.span[0]
                    _paint(image, track.walks[0], index, track.boxes[index], track.number)
            yield number / FPS, image, 1.0


def simulate_site(gallery: Gallery) -> list[SimulatedRecording]:
    """Enrol the simulated people, and return the recordings."""
    names = _ENROLLED + _STRANGERS
    simulated = prefetch_map(lambda number: simulate_person(number, frames=_FRAMES), range(len(names)), usable_cores())
    walks = {
        (name, walk.condition, walk.view): replace(walk, person="", condition="")
        for name, own in zip(names, simulated, strict=True)
        for walk in own
    }
    for number, name in enumerate(_ENROLLED):
        cameras = ("door", "hall") if number < _ENROLLED_TWICE else ("door",)
        own = [replace(walks[name, "first", _CAMERAS[camera]], view=camera) for camera in cameras]
        gallery.enroll(name, own, chosen=True, consent="A simulated person")
    rng, recordings = np.random.default_rng(0), []
    for camera, view in _CAMERAS.items():
        for time, condition in _TIMES.items():
            source, people = f"Simulated {camera}, {time}", rng.permutation(names).tolist()
            passes = [
                _to_pass(walks[name, condition, view], number, source, camera) for number, name in enumerate(people, 1)
            ]
            recordings.append(SimulatedRecording(source, camera, passes, people))
    return recordings


def _to_pass(walk: Walk, number: int, source: str, camera: str) -> RecordedPass:
    frames = (number - 1) * _FRAMES_APART + np.arange(len(walk))
    times, width, height = frames / FPS, _ZOOM * WIDTH, _ZOOM * HEIGHT
    left = np.linspace(_SCENE_WIDTH - width - 90, 90, len(walk)).round()
    top = np.full(len(walk), 110 + 24 * (number % 2))
    boxes = np.c_[left, top, left + width, top + height]
    image, middle = _scene(camera), len(walk) // 2
    _paint(image, walk, middle, boxes[middle], number)
    x, y = int(left[middle]) + _CROP_MARGIN, int(top[middle]) - _CROP_MARGIN
    figure = image[y : y + height + 2 * _CROP_MARGIN, x : x + width - 2 * _CROP_MARGIN]
    crop = cv2.resize(figure, (64, 128), interpolation=cv2.INTER_AREA)
    walk = replace(walk, source=source, frames=frames, track=number, seconds=(float(times[0]), float(times[-1])))
    return RecordedPass(number, [walk], Track(source, number, frames, times, boxes, crop, [walk]))


def _scene(camera: str) -> np.ndarray:
    image = np.full((_SCENE_HEIGHT, _SCENE_WIDTH, 3), _WALLS[camera], np.uint8)
    image[260:] = 0.78 * image[260:]
    for left in range(50, _SCENE_WIDTH, 200):
        image[70:180, left : left + 140] = (238, 243, 248)
    return cv2.putText(image, "SIMULATED", (14, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (90, 96, 110), 1, cv2.LINE_AA)


def _paint(image: np.ndarray, walk: Walk, index: int, box: np.ndarray, number: int) -> None:
    """Draw one silhouette in colour."""
    assert walk.silhouettes is not None
    left, top, right, bottom = box.astype(int)
    region = image[top:bottom, left:right]
    opacity = cv2.resize(walk.silhouettes[index], (right - left, bottom - top))[..., None] / 255
    head_shirt_trousers = (190, 150, 125), _SHIRTS[number % len(_SHIRTS)], (52, 60, 78)
    colours = np.repeat(head_shirt_trousers, _ZOOM * np.array([10, 24, HEIGHT - 34]), 0)[:, None]
    region[:] = opacity * colours + (1 - opacity) * region
