"""A video file as upright RGB frames with their times, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import av
import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.video.display import Picture, Renderer, filter_pictures
from gaitfuse.video.timestamps import steady_times
from gaitfuse.video.truncation import check_size, ends_in_zeros

MAX_SIDE = 8192
_WORKING_SIDE = 1920
_MAX_PLAUSIBLE_FPS = 1000
# Plain containers and raw streams only: a playlist could make FFmpeg read other files, or the network.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv,gif,dhav,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe"
)


class Frame(NamedTuple):
    number: int
    seconds: float
    """From the first frame. It always increases."""
    image: np.ndarray
    """uint8 (height, width, 3). Its size can change within a video."""
    scale: float = 1.0
    """The image's size, relative to the video as it is displayed."""


def file_url(path: Path) -> str:
    """A name that FFmpeg cannot take for another protocol, as it would `12:30.mp4`."""
    return f"file:{path.absolute()}"


class Video:
    """An open video, to be read once by one thread. Frames are shrunk to at most `max_side` pixels."""

    def __init__(self, path: Path, max_side: int = _WORKING_SIDE) -> None:
        self.path, self._max_side = path, max_side
        options = {"protocol_whitelist": "file", "format_whitelist": _DEMUXERS}
        options["merge_pmt_versions"] = "1"  # follow an MPEG-TS whose pictures move to another packet identifier
        with wrap_errors(path, "is not a video that can be read, or is cut short", av.FFmpegError, OSError, ValueError):
            self._container: Any = av.open(file_url(path), container_options=options, metadata_errors="ignore")
            self._demuxer = self._container.format.name.partition(",")[0]
            try:
                self._missing_bytes = check_size(path, self._demuxer)
                self._stream = stream = self._video_stream()
            except BaseException:
                self._container.close()
                raise
        rates = (stream.guessed_rate, stream.average_rate, 25)
        self.fps = float(next(rate for rate in rates if rate and rate < _MAX_PLAUSIBLE_FPS))
        """The usual frame rate. Frames' own times may differ from it."""
        self.duration: float | None = None
        """In seconds, where the file declares it."""
        if stream.duration:
            self.duration = float(stream.duration * stream.time_base)
        elif self._container.duration:
            self.duration = self._container.duration / av.time_base
        self._damaged_frames = 0
        covers = [bool(each.disposition & av.stream.Disposition.attached_pic) for each in self._container.streams.video]
        self._has_other_streams = covers.count(False) > 1

    @property
    def losses(self) -> list[str]:
        """What has been left out or patched so far."""
        losses = []
        if self._missing_bytes:
            losses.append(f"its last {self._missing_bytes:,} bytes are missing")
        if self._damaged_frames:
            losses.append(f"{self._damaged_frames:,} of its frames are damaged")
        if self._has_other_streams:
            losses.append("it has several streams, as from several cameras or joined files, and only one was read")
        return losses

    def _video_stream(self) -> Any:
        stream = self._container.streams.best("video")
        if stream is None or stream.codec_context is None or not 0 < stream.width * stream.height <= MAX_SIDE**2:
            raise GaitfuseError(f"{self.path}: has no picture that can be decoded, of up to 8192 × 8192 pixels")
        stream.thread_type = "AUTO"
        stream.codec_context.options = {"max_pixels": str(MAX_SIDE**2)}  # the size can change later
        return stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._container.close()

    def frames(self, max_fps: float = np.inf) -> Iterator[Frame]:
        """Frames that would exceed `max_fps` are skipped. They still count in the frame numbers."""
        renderer, seconds, next_due = Renderer(self._max_side), None, 0.0
        with wrap_errors(self.path, "is damaged or cut short", av.FFmpegError):
            for number, (seconds, picture) in enumerate(filter_pictures(steady_times(self._decode(), 1 / self.fps))):
                if seconds >= next_due:
                    next_due = seconds + 1 / max_fps
                    yield Frame(number, seconds, renderer.render(picture), renderer.scale)
        if seconds is None:
            raise GaitfuseError(f"{self.path}: is damaged or cut short: it has no frame that can be decoded")
        if self.duration and seconds + 1 / self.fps < 0.9 * self.duration and ends_in_zeros(self.path):
            raise GaitfuseError(f"{self.path}: is cut short: it ends after {seconds:.1f} s of {self.duration:.1f} s")

    def _packets(self) -> Iterator[Any]:
        try:
            yield from self._container.demux(self._stream)
        except IndexError:  # PyAV raises it after the last packet, if a new stream began within the file
            self._has_other_streams = True

    def _decode(self) -> Iterator[tuple[float | None, Picture]]:
        """Pictures in display order, with their timestamps in seconds."""
        decoder, time_base = self._stream.codec_context, self._stream.time_base
        # A container's own pixel aspect overrides the codec's, which can change within the stream.
        declared_aspect = self._stream.sample_aspect_ratio
        overriding_aspect = declared_aspect if declared_aspect != decoder.sample_aspect_ratio else None
        started, pixel_aspect = False, 1.0
        for packet in self._packets():
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if started:
                    raise
                continue  # a recording may begin between key frames
            for frame in frames:
                if frame.key_frame or not started:  # at other frames, the decoder may be ahead in the next part
                    started, pixel_aspect = True, float(overriding_aspect or decoder.sample_aspect_ratio or 1)
                self._damaged_frames += frame.is_corrupt
                # AVI stores no presentation times, and FFmpeg's guesses at them are out of order with B-frames.
                ticks = frame.dts if self._demuxer == "avi" else frame.pts
                stamp = None if ticks is None else ticks * time_base.numerator / time_base.denominator
                yield stamp, Picture(frame, pixel_aspect)
