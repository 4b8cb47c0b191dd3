"""A video file as upright RGB frames with their times, one at a time."""

import gc
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import av
import numpy as np

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.video.display import Picture, Renderer, filter_pictures
from gaitfuse.video.frames import MAX_SIDE, WORKING_SIDE, Frame, limit_rate
from gaitfuse.video.timestamps import steady_times
from gaitfuse.video.truncation import check_size, ends_in_zeros

_MAX_PLAUSIBLE_FPS = 1000
# Plain containers and raw streams only: a playlist could make FFmpeg read other files, or the network.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv,gif,dhav,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe"
)

# A forked child must not collect a decoder that its parent left in a reference cycle: freeing it would wait for threads
# that the child does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=gc.freeze)


def file_url(path: Path) -> str:
    """A name that FFmpeg cannot take for another protocol, as it would `12:30.mp4`."""
    return f"file:{path.absolute()}"


class Video:
    """An open video, to be read once by one thread. Frames are shrunk to at most `max_side` pixels."""

    def __init__(self, source: Path | BinaryIO, max_side: int = WORKING_SIDE, name: str | None = None) -> None:
        self.name, self._max_side = name or str(source), max_side
        options = {"protocol_whitelist": "file", "format_whitelist": _DEMUXERS}
        options["merge_pmt_versions"] = "1"  # follow an MPEG-TS whose pictures move to another packet identifier
        unreadable = "is not a video that can be read, or is cut short"
        with wrap_errors(self.name, unreadable, av.FFmpegError, OSError, ValueError), ExitStack() as resources:
            self._file = resources.enter_context(_seekable(source))
            self._container: Any = resources.enter_context(
                av.open(
                    file_url(source) if isinstance(source, Path) else self._file,
                    "r",
                    container_options=options,
                    metadata_errors="ignore",
                )
            )
            self._demuxer = self._container.format.name.partition(",")[0]
            position = self._file.tell()
            self._missing_bytes = check_size(self._file, self.name, self._demuxer)
            self._file.seek(position)
            self._stream = stream = self._video_stream()
            self._resources = resources.pop_all()
        self.recorded = _recording_time(self._container.metadata)
        """When the recording began, where the file says so."""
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
            raise GaitfuseError(f"{self.name}: has no picture that can be decoded, of up to 8192 × 8192 pixels")
        stream.thread_type = "AUTO"
        stream.codec_context.options = {"max_pixels": str(MAX_SIDE**2)}  # the size can change later
        return stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._resources.close()

    def frames(self, max_fps: float = np.inf) -> Iterator[Frame]:
        """Frames that would exceed `max_fps` are skipped. They still count in the frame numbers."""
        renderer, seconds = Renderer(self._max_side), None
        pictures = filter_pictures(steady_times(self._decode(), 1 / self.fps))
        with wrap_errors(self.name, "is damaged or cut short", av.FFmpegError):
            for number, seconds, picture in limit_rate(pictures, max_fps):
                render, size = renderer.prepare(picture)
                render = wrap_errors(self.name, "has a picture that cannot be converted", av.FFmpegError)(render)
                # A picture that is much larger than its image would take too much memory to hold.
                yield Frame(number, seconds, render() if renderer.scale < 0.7 else render, size, renderer.scale)
        if seconds is None:
            raise GaitfuseError(f"{self.name}: is damaged or cut short: it has no frame that can be decoded")
        if self.duration and seconds + 1 / min(self.fps, max_fps) < 0.9 * self.duration and ends_in_zeros(self._file):
            raise GaitfuseError(f"{self.name}: is cut short: it ends after {seconds:.1f} s of {self.duration:.1f} s")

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


@contextmanager
def _seekable(source: Path | BinaryIO) -> Iterator[BinaryIO]:
    """A caller's file is read from its start, and left open. A pipe is copied to a private file that has no name."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            yield file
    elif getattr(source, "seekable", bool)():
        source.seek(0)
        yield source
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield copy


def _recording_time(metadata: dict[str, str]) -> datetime | None:
    """Apple's tag has the local time zone. A camera whose clock was never set writes the start of some epoch."""
    for tag in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            if 1980 < (time := datetime.fromisoformat(metadata[tag])).year < 3000:
                return time
    return None
