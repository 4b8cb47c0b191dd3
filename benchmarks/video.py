"""From video to names, on a KTH clip enlarged to 720p: real walking, at a size that it was not filmed in."""

from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.timing import SHARED, command, compare_times
from gaitfuse import FrontEnd, Gallery, read_walks
from gaitfuse.video.decoding import Video

_CLIP = SHARED / "data/kth/person03_walking_d1.mp4"


def _write_video(path: Path, frames: int, size: tuple[int, int], shake: float = 0, pause: int = 0) -> Path:
    """The clip in a loop, each time followed by `pause` frames of its empty scene."""
    with Video(_CLIP) as video:
        images = [frame.image for frame in video.frames()]
    images += [np.median(images[::9], 0).astype(np.uint8)] * pause
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 25, options={"preset": "ultrafast"})
        stream.width, stream.height = size
        for number in range(frames):
            sway = shake * np.sin(number * np.array([0.31, 0.43, 0.23])) * (25, 20, 1.5)
            transform = cv2.getRotationMatrix2D((80, 60), sway[2], 0.95 * size[1] / 120)
            transform[:, 2] += np.array(size) / 2 - (80, 60) + sway[:2]
            image = cv2.warpAffine(images[number % len(images)], transform, size, borderMode=cv2.BORDER_REPLICATE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


def one_walker(folder: Path) -> None:
    if not _CLIP.exists():
        print("\nvideo: not measured; GAITFUSE_SHARED names the folder with data/kth")
        return
    front_end, frames = FrontEnd(), 600
    fixed, shaken = (_write_video(folder / f"{shake}.mp4", frames, (1280, 720), shake) for shake in (0, 1))
    with Gallery.open(folder / "people.db") as gallery:
        gallery.enroll("walker", [sighting.walk for sighting in islice(front_end.sightings(fixed), 1)])

        def identify(path: Path) -> None:
            walks = read_walks(path, front_end=front_end)
            print(f"{path.name}: {[match.frames for match in gallery.identify(walks)]}")

        variants = {"fixed camera": partial(identify, fixed), "added shake": partial(identify, shaken)}
        variants["command line, fixed"] = partial(command, "identify", fixed, "--gallery", folder / "people.db")
        compare_times("identifying from 720p video", variants, frames, rounds=1, warm=False)


def half_an_hour(folder: Path) -> None:
    """Someone passes four times every three minutes."""
    if _CLIP.exists():
        videos = {
            minutes: _write_video(folder / f"{minutes}.mp4", minutes * 1500, (160, 120), pause=3900)
            for minutes in (3, 30)
        }
        variants = {
            f"{minutes} minutes": partial(command, "extract", path, "--out", folder / str(minutes))
            for minutes, path in videos.items()
        }
        compare_times("extracting from ten times as much video", variants, rounds=1, warm=False)
