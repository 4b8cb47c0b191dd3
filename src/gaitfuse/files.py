"""Writing files so that a crash or a second writer loses nothing, and listing folders as people keep them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gaitfuse.errors import GaitfuseError, blaming, some

PathLike = str | os.PathLike[str]

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
_DIGITS = re.compile(r"([0-9]+)")


def as_path(path: PathLike) -> Path:
    """As a user typed it, with `~` for their home."""
    if not isinstance(path, str | os.PathLike):
        raise GaitfuseError(f"a path is needed here, not a {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for a name such as ~draft)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.stem}.{os.getpid()}.draft{path.suffix}")
    with blaming(path, "cannot be written", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_to_overwrite(path: Path | None, overwrite: bool, suffixes: Collection[str]) -> None:
    """Even when asked, only a file of the output's own kind is replaced, and so never a gallery or an input."""
    if path is None or not path.exists():
        return
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise GaitfuseError(f"{path}: already exists, and is not a {some(suffixes, 3)} file; choose another name")
    if not overwrite:
        raise GaitfuseError(f"{path}: already exists; choose another name or add --overwrite")


@contextmanager
def owning(folder: Path, marker: str, kind: str) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty, or ours by its `marker` file."""
    if folder.exists() and not (folder / marker).exists() and (folder.is_file() or children(folder)):
        raise GaitfuseError(f"{folder}: already exists and is not {kind}; choose a new or empty folder")
    lock = FileLock(folder / ".lock", timeout=0)
    with blaming(folder, "cannot be written", OSError):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise GaitfuseError(f"{folder}: another process is writing here") from None
    try:
        for draft in folder.glob(".*.draft.*"):  # left by a writer that was killed
            draft.unlink()
        yield
    finally:
        lock.release()


def natural_order(name: str) -> list[str | int]:
    """A sort key under which frame 2 comes before frame 10."""
    return [int(piece) if position % 2 else piece for position, piece in enumerate(_DIGITS.split(name))]


def children(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's content in natural order, less what operating systems leave lying about."""
    with blaming(folder, "cannot be listed", OSError), os.scandir(folder) as listing:
        found = [entry for entry in listing if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
    return sorted(found, key=lambda entry: (natural_order(entry.name), entry.name))


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in children(folder) if entry.is_dir()]
