"""Videos of people abreast, composited from KTH's single walkers: real walking, by people who were never together."""

from pathlib import Path

import av
import cv2
import numpy as np

from gaitfuse.video.decoding import Video

WALKERS = ("person03_walking_d1", "person04_walking_d1", "person07_walking_d1", "person09_walking_d1")
_ZOOM, _FPS = 3, 25
_HEIGHT = 88  # of each walker, in KTH's pixels
_REACH = 34  # from a walker's middle to beyond their longest stride


def write_abreast(path: Path, kth: Path, people: int = 4, spacing: float = 0.6, seconds: float = 8) -> np.ndarray:
    """Write walkers side by side, all wholly in view throughout, as a swaying camera that keeps pace would film them.

    `spacing` is between their middles, in body heights: at 0.6, long strides almost touch. Each walker repeats one
    pass. Returns each one's middle in each frame, as (frame, person) pixels from the left.
    """
    walkers = [_cut_out(kth / f"{name}.mp4") for name in WALKERS[:people]]
    middles = 45 + np.round(np.arange(people) * spacing * _HEIGHT).astype(int)
    width = 2 * ((middles[-1] + 45) // 2)
    sways = 8 * np.sin(np.arange(round(seconds * _FPS))[:, None] * (0.11, 0.17))
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", _FPS, options={"preset": "veryfast", "crf": "18"})
        stream.width, stream.height = size = _ZOOM * width, _ZOOM * 120
        for number, sway in enumerate(sways):
            scene = np.full((120, width), 170, np.float32)
            for middle, frames in zip(middles, walkers, strict=True):
                own = scene[:, middle - _REACH : middle + _REACH]
                np.minimum(own, 170 * frames[number % len(frames)], out=own)
            transform = np.c_[_ZOOM * np.eye(2), sway]
            image = cv2.warpAffine(scene.astype(np.uint8), transform, size, borderMode=cv2.BORDER_REPLICATE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return _ZOOM * middles + sways[:, :1]


def _cut_out(path: Path) -> np.ndarray:
    """Whole steps of the first pass, centred, as (frame, 120, 68) brightness relative to the empty scene."""
    with Video(path) as video:
        images = np.array([frame.image[..., 0] for frame in video.frames()], np.float32)
    relative = images / np.median(images[::5], 0).clip(1)
    relative /= np.median(relative, (1, 2), keepdims=True)
    frames, heights = [], []
    for image in relative:
        rows, columns = np.nonzero(cv2.medianBlur(image, 3)[:, 4:-4] < 0.7)
        middle = 4 + np.median(columns) if len(rows) > 400 else 0
        if 22 < middle < 138:
            shift = np.array([(1, 0, _REACH - middle), (0, 1, 0)])
            frames.append(cv2.warpAffine(image, shift, (2 * _REACH, 120), borderValue=1))
            heights.append(np.percentile(rows, (0.2, 99.8)))
        elif len(frames) > 25:
            break
    top, bottom = np.median(heights, 0)
    scale = _HEIGHT / (bottom - top)
    fit = np.array([(scale, 0, _REACH * (1 - scale)), (0, scale, 16 - scale * top)])
    loop = 20 + int(np.argmin([np.abs(frame - frames[0]).mean() for frame in frames[20:]]))
    return np.array([cv2.warpAffine(frame, fit, (2 * _REACH, 120), borderValue=1) for frame in frames[:loop]])
