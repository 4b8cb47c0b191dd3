"""Connections to a gallery's SQLite file, and its schema.

Each operation has a connection of its own, so there is none to share with a thread, a child process or a pickle.
"""

import os
import sqlite3
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from gaitfuse.errors import GaitfuseError, require_known_version, wrap_errors
from gaitfuse.files import PRIVATE_FILE, sync_directory

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"gait")
_WAIT_SECONDS = 120
_DAMAGE = sqlite3.Error, zlib.error, zipfile.BadZipFile, OSError, ValueError, TypeError, KeyError, OverflowError
_VERSION_1 = (
    """CREATE TABLE walks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, person TEXT NOT NULL, digest BLOB NOT NULL UNIQUE,
        model TEXT NOT NULL, embedding BLOB NOT NULL,
        fps REAL, alignment TEXT, keypoints BLOB, silhouettes BLOB)""",
    "CREATE INDEX walks_by_person ON walks (person)",
    "CREATE INDEX walks_by_model ON walks (model)",
    "CREATE TABLE thresholds (model TEXT PRIMARY KEY, centre REAL NOT NULL, spread REAL NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_VERSION_2_TABLES = (
    # Apart from `walks`, where a new column would lie behind each row's frames and be slow to read.
    "details (walk INTEGER PRIMARY KEY, camera TEXT NOT NULL, enrolled TEXT NOT NULL, consent TEXT NOT NULL)",
    "calibrations (model TEXT PRIMARY KEY, thresholds TEXT NOT NULL)",
    "adaptations (model TEXT PRIMARY KEY, statistics BLOB NOT NULL)",
    "adapted_walks (model TEXT NOT NULL, digest BLOB NOT NULL, PRIMARY KEY (model, digest))",
    "settings (name TEXT PRIMARY KEY, value NOT NULL)",
)

LOCK = threading.RLock()
"""Held while any gallery is read, written or searched. A fork waits for it: a child would otherwise inherit SQLite's
record of a lock that nobody is left to release."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

Access = Literal["read", "write", "migrate", "create"]
"""`write` changes only the tables of version 1, and so leaves a file of that version as such."""


def is_missing(path: Path) -> bool:
    """True also of an empty file, which enrolment may turn into a gallery."""
    with wrap_errors(path, "cannot be read", OSError):
        return not path.exists() or (path.is_file() and path.stat().st_size == 0)


@contextmanager
def transaction(path: Path, access: Access = "read") -> Iterator[sqlite3.Connection]:
    """All of it happens or none, and it sees the tables of the current version whatever the file's."""
    with LOCK:
        if access == "create" and is_missing(path):
            _create_private(path)
        elif is_missing(path):
            cause = "is empty, and not a gaitfuse gallery" if path.exists() else "does not exist"
            raise GaitfuseError(f"{path}: {cause}; enrolling someone makes a gallery")
        with _connect(path) as db, db:
            db.execute("BEGIN" if access == "read" else "BEGIN IMMEDIATE")
            _prepare_tables(db, path, access)
            yield db


def vacuum(path: Path) -> None:
    """Rewrite the file, since pages that were rearranged earlier may hold copies of what was deleted."""
    with LOCK, _connect(path) as db:
        db.execute("VACUUM")


def _create_private(path: Path) -> None:
    with wrap_errors(path, "cannot be made", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(PRIVATE_FILE)
        path.chmod(PRIVATE_FILE)  # SQLite gives its journal the same permissions
        sync_directory(path.parent)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with wrap_errors(path, "is not a gaitfuse gallery, or is damaged", sqlite3.Error):
        db = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw", timeout=_WAIT_SECONDS, isolation_level=None, uri=True
        )
    with closing(db):
        with wrap_errors(path, "is not a gaitfuse gallery, or is damaged", sqlite3.Error):
            db.executescript("PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY")
            _pragma(db, "schema_version")
        with wrap_errors(path, "cannot be read or written", *_DAMAGE):
            yield db


def _prepare_tables(db: sqlite3.Connection, path: Path, access: Access) -> None:
    if access == "create" and _pragma(db, "schema_version") == _pragma(db, "page_count") - 1 == 0:
        for statement in _VERSION_1:
            db.execute(statement)
    if _pragma(db, "application_id") != _APPLICATION_ID:
        raise GaitfuseError(f"{path}: is a database, but not a gaitfuse gallery")
    version = _pragma(db, "user_version")
    require_known_version(path, version, FORMAT_VERSION)
    if version < FORMAT_VERSION:
        is_stored = access in ("migrate", "create")
        for table in _VERSION_2_TABLES:
            db.execute(f"CREATE TABLE {table}" if is_stored else f"CREATE TEMPORARY TABLE {table}")
        if is_stored:
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            mark_changed(db)


def mark_changed(db: sqlite3.Connection) -> None:
    """Tell whoever has the gallery in memory to load it again. New walks need no mark, since their ids show them."""
    db.execute("INSERT OR REPLACE INTO settings VALUES ('revision', ?)", (os.urandom(8).hex(),))


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return db.execute(f"PRAGMA {name}").fetchone()[0]
