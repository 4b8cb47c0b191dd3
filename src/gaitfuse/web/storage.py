"""The folder for uploads, which does not outlive the server."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from gaitfuse.files import PRIVATE_FILE

_PREFIX, _LOCK = "gaitfuse-serve-", "lock"


@contextmanager
def private_folder() -> Iterator[Path]:
    """A new folder for its owner alone. Those that crashed servers left are deleted first."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):  # which includes the timeout on a running server's lock
            if os.name != "posix" or lock.parent.lstat().st_uid == os.getuid():
                with FileLock(lock, timeout=0, mode=PRIVATE_FILE):
                    delete(lock.parent / "files")
                delete(lock.parent)
    root = Path(tempfile.mkdtemp(prefix=_PREFIX))
    try:
        with FileLock(root / _LOCK, mode=PRIVATE_FILE):
            (root / "files").mkdir()
            try:
                yield root / "files"
            finally:
                delete(root / "files")  # before the lock, by which the next start would find the rest
    finally:
        delete(root)


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
