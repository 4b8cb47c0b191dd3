"""Which files are videos."""

import re
from contextlib import suppress
from pathlib import Path

from gaitfuse.files import list_directory

_CONTAINER_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv"),
    *(".3gp", ".3g2", ".ogv", ".mxf", ".gif", ".asf", ".vob", ".mod", ".tod", ".m2t", ".f4v", ".qt", ".divx", ".dv"),
    *(".dav", ".y4m"),
)
_RAW_STREAM_SUFFIXES = (".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg")
VIDEO_SUFFIXES = _CONTAINER_SUFFIXES + _RAW_STREAM_SUFFIXES

_MAX_FOLDER_DEPTH = 4
_TELLING_SUFFIX = re.compile(r"\.(?!(tmp|temp|bin|dat|blob|upload|file)$)[a-z][a-z0-9]{0,7}")
_SIGNATURES = re.compile(
    rb"....(ftyp(?!hei|mif|avif|M4A)|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|\x30\x26\xb2\x75|OggS|GIF8"
    rb"|\x00\x00\x01[\xba\xb3]|\x00\x00\x00\x01[\x09\x27\x40\x46\x67]|\x06\x0e\x2b\x34|DHAV|YUV4MPEG2"
    rb"|(\x47.{187}){5}|(....\x47.{187}){5}",  # MPEG-TS's packets
    re.DOTALL,
)


def is_video(path: Path) -> bool:
    """By its suffix or, where that says nothing of the format, as with an upload, by its first bytes."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return not path.is_dir()
    with suppress(OSError):
        if not _TELLING_SUFFIX.fullmatch(suffix) and path.is_file():
            with path.open("rb") as file:
                return _SIGNATURES.match(file.read(1024)) is not None
    return False


def find_videos(folder: Path, depth: int = _MAX_FOLDER_DEPTH) -> list[Path]:
    """Those in a folder and in its subfolders, by name."""
    videos = []
    for child in (folder / entry.name for entry in list_directory(folder)):
        if is_video(child):
            videos.append(child)
        elif depth > 1 and child.is_dir():
            videos += find_videos(child, depth - 1)
    return videos
