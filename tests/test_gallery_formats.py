"""Galleries that earlier releases stored."""

import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import pytest
from synthetic_site import site_recognizer, site_walks

from gaitfuse import (
    Dataset,
    GaitfuseError,
    Gallery,
    Recognizer,
)
from gaitfuse.errors import GaitfuseWarning


@pytest.fixture
def version_1(tmp_path):
    """A gallery as release 0.2.0 wrote it, its model and its walks."""
    folder = shutil.copytree(Path(__file__).parent / "formats/v1", tmp_path / "v1")
    return folder / "people.db", Recognizer.load(folder / "run"), Dataset(folder / "data")


def _format_version(path):
    with sqlite3.connect(path) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_spellings_in_an_old_gallery_are_one_person(version_1):
    path, recognizer, walks = version_1
    with sqlite3.connect(path) as db:
        db.executemany(
            "UPDATE walks SET person = ? WHERE id = ?", [("Zoë K", 1), ("zoë\u00a0k", 2), ("ZOË  K\u200b", 3)]
        )
    gallery = Gallery.open(path, recognizer)
    assert gallery.people() == ["Zoë K", "b", "c"] and len(gallery.walks("zoë k")) == 3
    assert [match.person for match in gallery.identify(walks)] == ["Zoë K"] * 3 + ["b", "c", "c"]
    assert gallery.forget("zoe\u0308 k") == 3 and "ë".encode() not in b"".join(
        name.encode() for name in gallery.people()
    )
    assert [walk.number for walk in gallery.walks()] == [4, 5, 6]


def test_an_old_gallery_is_migrated_only_when_that_is_needed(version_1, walk):
    path, recognizer, walks = version_1
    gallery, content = Gallery.open(path, recognizer), path.read_bytes()
    before = gallery.identify(walks)
    assert path.read_bytes() == content and gallery.walks()[0].enrolled is None
    gallery.false_names = 0.03
    assert _format_version(path) == 2 and Gallery.open(path, recognizer).identify(walks) == before
    assert gallery.enroll("d", replace(walk, person=""), chosen=True) == 1 and gallery.walks("d")[0].camera == "090"


def test_a_read_only_old_gallery_works_even_with_another_model(version_1, monkeypatch):
    path, _, walks = version_1
    content, connect = path.read_bytes(), sqlite3.connect
    # Permissions do not bind the superuser, so SQLite is told what it would otherwise find.
    monkeypatch.setattr(
        sqlite3, "connect", lambda name, *rest, **keys: connect(name.replace("=rw", "=ro"), *rest, **keys)
    )
    gallery = Gallery.open(path, "gei")
    with pytest.warns(GaitfuseWarning, match="embedded again"):
        assert [match.person for match in gallery.identify(walks)] == list("aabbcc")
    assert len(gallery.identify(walks)) == 6
    with pytest.raises(GaitfuseError, match="readonly"):
        gallery.forget("a")
    assert path.read_bytes() == content


def test_a_gallery_of_format_version_2_opens_whole(tmp_path):
    """Never regenerate the file. It was made as `synthetic_site` describes: enrolled, adapted and calibrated."""
    gallery = Gallery.open(shutil.copy(Path(__file__).parent / "formats/v2/people.db", tmp_path), site_recognizer())
    first, (match,) = gallery.walks()[0], gallery.identify(site_walks([1], ["hall"], [9]))
    assert (first.person, first.camera, first.consent, first.enrolled[:2]) == ("p0", "door", "signed", "20")
    assert (match.person, match.adapted, gallery.false_names, len(gallery.people())) == ("p1", True, 0.05, 6)
    assert (match.candidates[0].distance, match.threshold) == pytest.approx((0.6771, 1.1474), abs=1e-3)
    assert gallery.adapt(site_walks(range(30, 44), labelled=False)).new_walks == 84
    assert gallery.identify(site_walks([1], ["hall"], [9]))[0].person == "p1"
