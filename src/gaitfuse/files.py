"""Private, crash-safe writing, and directory listings in natural order."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gaitfuse.errors import BusyError, GaitfuseError, OutputExistsError, format_list, wrap_errors

PathLike = str | os.PathLike[str]

PRIVATE_FILE, PRIVATE_DIRECTORY = 0o600, 0o700
_DRAFT_PREFIX, _LOCK = ".gaitfuse-draft-", ".gaitfuse-lock"
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_DIGITS = re.compile(r"([0-9]+)")


def as_path(path: PathLike) -> Path:
    """A `Path`, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise GaitfuseError(f"a path is needed here, not a {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for a name such as ~draft)


def private_opener(path: PathLike, flags: int) -> int:
    """For `open(..., opener=private_opener)`: a new file is readable by its owner alone."""
    return os.open(path, flags, PRIVATE_FILE)


def sync_directory(folder: Path) -> None:
    """Make a rename or a new file in this folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary path to write, which replaces `path` once it is complete.

    A new file is readable by its owner alone, and a replaced file keeps its mode.
    """
    with wrap_errors(path, "cannot be written", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(path.suffix, _DRAFT_PREFIX, path.parent)
        os.close(descriptor)
        draft = Path(name)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
            sync_directory(path.parent)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_to_overwrite(path: Path | None, overwrite: bool, suffixes: Collection[str]) -> None:
    """Even with `overwrite`, only a file of the output's own kind is replaced, and so never a gallery or an input."""
    if path is None or not path.exists():
        return
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise OutputExistsError(
            f"{path}: already exists, and is not a {format_list(suffixes, 3)} file; choose another name"
        )
    if not overwrite:
        raise OutputExistsError(f"{path}: already exists; choose another name or add `overwrite=True`")


@contextmanager
def lock_directory(folder: Path, is_own: Callable[[Path], bool], kind: str) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty, or by `is_own` already of this `kind`.

    A new folder is its owner's alone.
    """
    if folder.is_file() or (folder.exists() and list_directory(folder) and not is_own(folder)):
        raise OutputExistsError(f"{folder}: already exists and is not {kind}; choose a new or empty folder")
    lock = FileLock(folder / _LOCK, timeout=0, mode=PRIVATE_FILE)
    with wrap_errors(folder, "cannot be written", OSError):
        folder.mkdir(PRIVATE_DIRECTORY, parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise BusyError(f"{folder}: another process is writing here") from None
    try:
        for draft in folder.glob(f"{_DRAFT_PREFIX}*"):  # left by a writer that was killed
            draft.unlink()
        yield
    finally:
        lock.release()


def natural_order(name: str) -> list[str | int]:
    """A sort key under which frame 2 comes before frame 10."""
    return [int(piece) if position % 2 else piece for position, piece in enumerate(_DIGITS.split(name))]


def list_directory(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries in natural order, without hidden files and those that operating systems add."""
    with wrap_errors(folder, "cannot be listed", OSError), os.scandir(folder) as listing:
        found = [entry for entry in listing if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FILES]
    return sorted(found, key=lambda entry: (natural_order(entry.name), entry.name))


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in list_directory(folder) if entry.is_dir()]
