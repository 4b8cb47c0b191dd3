"""The gallery's SQLite file. It keeps each walk beside its embedding, so that a new model can embed it again."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gaitfuse.errors import GaitfuseError, format_list, require_known_version, wrap_errors
from gaitfuse.models.card import Threshold
from gaitfuse.walk import HEIGHT, JOINTS, MAX_FRAMES, WIDTH, Walk

FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"gait")
_SCHEMA = (
    """CREATE TABLE walks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, person TEXT NOT NULL, digest BLOB NOT NULL UNIQUE,
        model TEXT NOT NULL, embedding BLOB NOT NULL,
        fps REAL, alignment TEXT, keypoints BLOB, silhouettes BLOB)""",
    "CREATE INDEX walks_by_person ON walks (person)",
    "CREATE INDEX walks_by_model ON walks (model)",
    "CREATE TABLE thresholds (model TEXT PRIMARY KEY, centre REAL NOT NULL, spread REAL NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def digest_of(walk: Walk) -> bytes:
    arrays = (array for array in (walk.silhouettes, walk.keypoints) if array is not None)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


class GalleryFile:
    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path
        if not path.exists():
            if not create:
                raise GaitfuseError(f"{path}: does not exist; `gaitfuse enroll` makes a gallery")
            with wrap_errors(path, "cannot be made", OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its journal the same permissions
        with wrap_errors(path, "is not a gaitfuse gallery, or is damaged", sqlite3.Error, OSError):
            self._db = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF")
            if self._is_blank():
                path.chmod(0o600)
                with self.transaction():
                    for statement in _SCHEMA if self._is_blank() else ():  # another process may have come first
                        self._db.execute(statement)
            application, version = self._pragma("application_id"), self._pragma("user_version")
        if application != _APPLICATION:
            raise GaitfuseError(f"{path}: is a database, but not a gaitfuse gallery")
        require_known_version(path, version, FORMAT_VERSION)

    def close(self) -> None:
        self._db.close()

    def _is_blank(self) -> bool:
        return self._pragma("schema_version") == 0

    def _pragma(self, name: str) -> int:
        return self._db.execute(f"PRAGMA {name}").fetchone()[0]

    @contextmanager
    def _guarded(self) -> Iterator[sqlite3.Connection]:
        with wrap_errors(self.path, "cannot be read or written", sqlite3.Error, zlib.error, ValueError, TypeError):
            yield self._db

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._guarded() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @property
    def version(self) -> int:
        """Changes whenever another connection has written."""
        with self._guarded():
            return self._pragma("data_version")

    def counts(self) -> dict[str, int]:
        """Each person's number of walks."""
        with self._guarded() as db:
            return dict(db.execute("SELECT person, count(*) FROM walks GROUP BY person ORDER BY person"))

    def add(self, person: str, walks: Iterable[Walk], embeddings: np.ndarray, model: str) -> int:
        """All or none. Returns how many were new."""
        added = 0
        with self.transaction() as db:
            for walk, embedding in zip(walks, embeddings, strict=True):
                digest = digest_of(walk)
                owner = db.execute("SELECT person FROM walks WHERE digest = ?", (digest,)).fetchone()
                if owner is None:
                    keypoints = None if walk.keypoints is None else walk.keypoints.astype("<f4").tobytes()
                    silhouettes = None if walk.silhouettes is None else zlib.compress(walk.silhouettes.tobytes(), 1)
                    row = (
                        person,
                        digest,
                        model,
                        embedding.astype("<f4").tobytes(),
                        walk.fps,
                        walk.alignment,
                        keypoints,
                        silhouettes,
                    )
                    db.execute("INSERT INTO walks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
                    added += 1
                elif owner[0] != person:
                    raise GaitfuseError(
                        f"{walk.name}: this very walk is enrolled as {owner[0]!r}; forget them first if that is wrong"
                    )
        return added

    def forget(self, person: str) -> int:
        with self.transaction() as db:
            removed = db.execute("DELETE FROM walks WHERE person = ?", (person,)).rowcount
        with self._guarded() as db:
            db.execute("VACUUM")  # pages that were rearranged earlier may still hold copies
        if not removed:
            raise GaitfuseError(
                f"{self.path}: has nobody named {person!r}; it has {format_list(map(repr, self.counts())) or 'nobody'}"
            )
        return removed

    def walk(self, number: int) -> Walk:
        with self._guarded() as db:
            query = "SELECT person, fps, alignment, keypoints, silhouettes FROM walks WHERE id = ?"
            person, fps, alignment, keypoints, silhouettes = db.execute(query, (number,)).fetchone()
            if silhouettes is not None:
                pixels = zlib.decompressobj().decompress(silhouettes, MAX_FRAMES * HEIGHT * WIDTH)
                silhouettes = np.frombuffer(pixels, np.uint8).reshape(-1, HEIGHT, WIDTH)
            if keypoints is not None:
                keypoints = np.frombuffer(keypoints, "<f4").reshape(-1, JOINTS, 3)
        return Walk(
            silhouettes, keypoints, person, source=f"{self.path}: a walk of {person!r}", fps=fps, alignment=alignment
        )

    def embedded_otherwise(self, model: str) -> list[int]:
        with self._guarded() as db:
            return [number for (number,) in db.execute("SELECT id FROM walks WHERE model < ?1 OR model > ?1", (model,))]

    def replace_embeddings(self, numbers: list[int], embeddings: np.ndarray, model: str) -> None:
        rows = (
            (model, embedding.astype("<f4").tobytes(), number)
            for number, embedding in zip(numbers, embeddings, strict=True)
        )
        with self.transaction() as db:
            db.executemany("UPDATE walks SET model = ?, embedding = ? WHERE id = ?", rows)

    def embeddings(self, model: str, after: int, shape: tuple[int, int]) -> Iterator[tuple[int, str, np.ndarray]]:
        with self._guarded() as db:
            query = "SELECT id, person, embedding FROM walks WHERE model = ? AND id > ? ORDER BY id"
            for number, person, embedding in db.execute(query, (model, after)):
                yield number, person, np.frombuffer(embedding, "<f4").reshape(shape)

    def threshold(self, model: str) -> Threshold | None:
        with self._guarded() as db:
            row = db.execute("SELECT centre, spread FROM thresholds WHERE model = ?", (model,)).fetchone()
            return row and Threshold(centre=row[0], spread=row[1])

    def set_threshold(self, model: str, threshold: Threshold) -> None:
        with self.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO thresholds VALUES (?, ?, ?)", (model, threshold.centre, threshold.spread)
            )
