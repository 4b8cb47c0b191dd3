"""Streaming one recording's files to a folder."""

import re
from contextlib import closing
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.files import private_opener

MAX_FILES = 20_000
_MAX_NAME_BYTES, _MAX_HEADER_BYTES = 200, 4096
_UNSAFE_LETTERS = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
_HOW = "send the recording's files as multipart/form-data"


def safe_name(name: str) -> str:
    """A file's own name, without any folder. Its end is kept, which has the frame's number and the suffix."""
    name = _UNSAFE_LETTERS.sub("_", re.split(r"[/\\]", name)[-1])
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").rstrip(". ")
    is_device = PureWindowsPath(name).stem.upper() in ("CON", "NUL", "AUX", "PRN")
    return f"_{name}" if is_device or not name else name


async def receive_upload(request: Request, folder: Path, name: str, max_bytes: int) -> Path:
    """The one file that was sent, or else a folder of them called `name`. Either is in `folder`."""
    kind, options = parse_options_header(request.headers.get("content-type", ""))
    if kind != b"multipart/form-data" or not options.get(b"boundary"):
        raise GaitfuseError(f"The upload has no file; {_HOW}")
    too_large = HTTPException(413, f"The upload is over the limit of {max_bytes / 1e6:,.0f} MB; cut it into parts")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    received = 0
    with (
        wrap_errors("The upload", "cannot be stored", OSError),
        wrap_errors("The upload", f"is damaged; {_HOW}", FormParserError),
        wrap_errors("The upload", "was interrupted; send it again", ClientDisconnect),
        closing(_FileWriter(folder / "incoming", options[b"boundary"])) as writer,
    ):
        async for chunk in request.stream():
            if (received := received + len(chunk)) > max_bytes:
                raise too_large
            await run_in_threadpool(writer.parser.write, chunk)
    if not writer.is_complete:
        raise GaitfuseError("The upload was interrupted; send it again")
    if not writer.files:
        raise GaitfuseError(f"The upload has no file; {_HOW}")
    if len(writer.files) == 1 and not writer.files[0].stat().st_size:
        raise GaitfuseError(f"{writer.files[0].name}: is empty")
    if len(writer.files) == 1:
        return writer.files[0]
    (folder / "folder").mkdir()
    return (folder / "incoming").rename(folder / "folder" / safe_name(name or "folder"))


class _FileWriter:
    """Writes each file of a multipart body as it comes. Starlette's own parser would spool them somewhere else."""

    def __init__(self, folder: Path, boundary: bytes) -> None:
        folder.mkdir()
        self.files: list[Path] = []
        self.is_complete = False
        self._folder, self._header = folder, bytearray()
        self._file: BinaryIO | None = None
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_value": self._read_header,
                "on_header_end": self._open_file,
                "on_part_data": self._write,
                "on_part_end": self.close,
                "on_end": self._finish,
            },
        )

    def _read_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]
        if len(self._header) > _MAX_HEADER_BYTES:
            raise GaitfuseError("The upload has a file whose name is too long")

    def _open_file(self) -> None:
        kind, options = parse_options_header(bytes(self._header))
        self._header.clear()
        if kind != b"form-data":
            return
        if b"filename" not in options:
            raise GaitfuseError("The upload has a field that is no file; put the camera and the person in the address")
        if len(self.files) == MAX_FILES:
            raise HTTPException(413, f"The upload is over the limit of {MAX_FILES:,} files; cut it into parts")
        path = self._folder / safe_name(options[b"filename"].decode(errors="replace"))
        if path.exists():
            raise GaitfuseError(f"{path.name}: is in the upload twice; send one recording at a time")
        self.close()
        self._file = open(path, "xb", opener=private_opener)  # noqa: SIM115 (closed at the end of the part)
        self.files.append(path)

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(data[start:end])

    def _finish(self) -> None:
        self.is_complete = True

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
