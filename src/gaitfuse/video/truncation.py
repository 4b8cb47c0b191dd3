"""Whether a video file is as long as its header says.

Durations cannot tell. A last frame that is held, or sound that runs on, makes the pictures of a whole file end early,
and FFmpeg shortens the duration that it reports for some cut files.
"""

import os
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

from gaitfuse.errors import GaitfuseError

_HEADER_BYTES = 1 << 16
_SLACK_BYTES = 16  # some writers miscount a chunk's own header
_MAX_MISSING_SHARE = 0.01  # a recorder that loses power leaves its last fragment unfinished
_JOINED = "is several files joined end to end, which this format does not allow; give them one by one"


class _JoinedError(Exception):
    pass


def check_size(file: BinaryIO, name: str, demuxer: str) -> int:
    """Refuse a file that is cut short, and return how many bytes are missing where they are too few for that.

    Streams such as MPEG-TS declare no size, and any length of them is whole.
    """
    if demuxer not in _DECLARED_SIZE:
        return 0
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    try:
        declared = _DECLARED_SIZE[demuxer](file)
    except _JoinedError:
        raise GaitfuseError(f"{name}: {_JOINED}") from None
    if demuxer in ("matroska", "flv", "asf") and 0 < declared < size:  # FFmpeg would not read all parts
        file.seek(0)
        signature = file.read(4)
        file.seek(declared)
        if file.read(4) == signature:
            raise GaitfuseError(f"{name}: {_JOINED}")
    missing = declared - size
    if missing <= _SLACK_BYTES:
        return 0
    if missing > _MAX_MISSING_SHARE * declared:
        raise GaitfuseError(f"{name}: is cut short: it has {size:,} of at least {declared:,} bytes")
    return missing


def ends_in_zeros(file: BinaryIO) -> bool:
    """As a download does whose space was reserved and never filled."""
    file.seek(max(file.seek(0, os.SEEK_END) - 512, 0))
    return not any(file.read())


def _mp4_size(file: BinaryIO) -> int:
    """The end of the last top-level box that holds video. Some cameras append data that is no box."""
    position = declared = movies = 0
    while len(header := file.read(16)) == 16:
        size, kind, large_size = struct.unpack(">I4sQ", header)
        size = large_size if size == 1 else size
        if not 8 <= size < 1 << 48:
            break
        position += size
        movies += kind == b"moov"
        if movies > 1:
            raise _JoinedError
        if kind in (b"moov", b"moof", b"mdat"):
            declared = position
        file.seek(min(position, 1 << 40))
    return declared


def _avi_size(file: BinaryIO) -> int:
    """A long file has several RIFF chunks. A recorder that could not seek back leaves their size at 0 or all ones."""
    position = 0
    while (header := file.read(8)).startswith(b"RIFF"):
        size = int.from_bytes(header[4:], "little")
        if size in (0, 0xFFFFFFFF):
            break
        position += 8 + size + size % 2
        file.seek(position)
    return position


def _matroska_size(file: BinaryIO) -> int:
    """The segment's size is an EBML number, whose leading zeros give its length. All ones means unknown."""
    segment = re.search(rb"\x18\x53\x80\x67(.{8})", file.read(_HEADER_BYTES), re.DOTALL)
    if segment is None:
        return 0
    length = 9 - segment[1][0].bit_length()
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(segment[1][:length]) & unknown
    return 0 if size == unknown else segment.start(1) + length + size


def _header_field(prefix: bytes, layout: str) -> Callable[[BinaryIO], int]:
    """A reader of the number that follows the pattern `prefix`, in the `struct` layout."""

    def read(file: BinaryIO) -> int:
        field = re.search(prefix + rb"(.{8})", file.read(_HEADER_BYTES), re.DOTALL)
        size = struct.unpack(layout, field[1])[0] if field else 0
        return int(size) if 0 < size < 1 << 48 else 0

    return read


_DECLARED_SIZE: dict[str, Callable[[BinaryIO], int]] = {
    "mov": _mp4_size,
    "avi": _avi_size,
    "matroska": _matroska_size,
    "flv": _header_field(rb"\x00\x08filesize\x00", ">d"),
    "asf": _header_field(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}", "<Q"),  # in the file properties object
    "mxf": _header_field(rb"\x0d\x01\x02\x01\x01\x02.\x00(?:\x83...|[\x00-\x7f]).{24}", ">Q"),  # the footer's offset
}
