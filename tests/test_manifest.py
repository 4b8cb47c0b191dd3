"""Manifests as spreadsheets save them."""

import contextlib

import pytest
from helpers import alphapose, masks_of, write, write_images
from hypothesis import given
from hypothesis import strategies as st

from gaitfuse import GaitfuseError, read_walks
from gaitfuse.api.read import Reader
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.io.entries import ReadOptions
from gaitfuse.io.layouts import list_walks
from gaitfuse.io.manifest import read_manifest

CLEAN = "person,view,silhouettes,role\n007,090,masks/a,gallery\nZoë 李,000,masks/b,probe\n"


def read(folder, content):
    (folder / "walks.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_manifest(folder / "walks.csv")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("person,view", "Person,VIEW").replace("probe", "Probe"),
        CLEAN.replace(",", " , ").replace("007", "\u00a0007"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "Walks of 2026, by person,,\n\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("007", '"007"').replace("ë", "e\u0308"),
        CLEAN + CLEAN.split("\n")[0],
    ],
)
def test_each_spelling_gives_the_same_walks(content, tmp_path):
    found = [(entry.person, entry.view, entry.silhouettes, entry.role) for entry in read(tmp_path, content).entries]
    assert found == [("007", "090", tmp_path / "masks/a", "gallery"), ("Zoë 李", "000", tmp_path / "masks/b", "probe")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("person", "subject"), "no line names a person column"),
        (CLEAN.replace("probe", "query"), "line 3: role is 'query'"),
        (CLEAN.replace("007", ""), "line 2: names no person"),
        (CLEAN.replace("007", "Lee, Ada"), "line 2: has more cells"),
        (CLEAN.replace("masks/b", "masks/a"), "line 3: lists the same files as line 2"),
        (CLEAN.replace("masks/b", ""), "line 3: must name a video"),
        (CLEAN.replace("090", "090\0"), "line 2: view has a control character"),
        (CLEAN.replace("view", "person"), "two person columns"),
        (CLEAN.split("\n")[0], "lists no walks"),
    ],
)
def test_what_is_ambiguous_is_named(content, message, tmp_path):
    with pytest.raises(GaitfuseError, match=f"walks.csv.*{message}"):
        read(tmp_path, content)


def test_a_misspelt_column_is_not_dropped_silently(tmp_path):
    assert "ignored: veiw" in read(tmp_path, CLEAN.replace("view", "veiw")).notes[0]


@given(place=st.integers(0, len(CLEAN)), inserted=st.text('",;\n\r\t\0 a\\', max_size=4))
def test_damaged_manifests_are_read_or_refused(place, inserted, tmp_path_factory):
    with contextlib.suppress(GaitfuseError):
        entries = read(tmp_path_factory.mktemp("fuzz"), CLEAN[:place] + inserted + CLEAN[place:]).entries
        assert all(entry.person and entry.source for entry in entries)


def test_camera_is_another_name_for_view(tmp_path):
    listing = read(tmp_path, CLEAN.replace("view", "Camera"))
    assert [entry.view for entry in listing.entries] == ["090", "000"] and not listing.notes


def test_spellings_of_a_name_are_one_person(tmp_path):
    names = ["Ada Lee", "ada lee", "Ada\u00a0Lee", "Ada  Lee", "A\u200bda Lee", "Ada Leigh"]
    read(tmp_path, "person,view,poses\n" + "".join(f"{name},{'Dd'[n % 2]}oor,{n}\n" for n, name in enumerate(names)))
    listing = list_walks(tmp_path / "walks.csv")
    assert [entry.person for entry in listing.entries] == ["Ada Lee"] * 5 + ["Ada Leigh"]
    assert {entry.view for entry in listing.entries} == {"Door"} and "'ada lee' as 'Ada Lee'" in listing.notes[0]


def test_unlabelled_walks_come_from_manifests_and_mixed_folders(walk, tmp_path):
    write_images(tmp_path / "door/one", masks_of(walk)[:12])
    for name in ("two", "three"):
        write(tmp_path / f"door/{name}.json", alphapose(walk.keypoints))
    manifest = write(tmp_path / "walks.csv", "camera,silhouettes\nhall,door/one")
    reader = Reader()
    assert [(each.person, each.view) for each in reader.unlabelled_walks(manifest)] == [("", "hall")]
    reader = Reader(ReadOptions(camera="door"))
    found = [(each.kind, each.view) for each in reader.unlabelled_walks(tmp_path / "door")]
    assert (found, reader.failures) == ([("silhouettes", "door"), ("keypoints", "door"), ("keypoints", "door")], [])


def test_a_name_goes_to_one_walk_of_a_pose_file(walks, tmp_path):
    write(tmp_path / "street.json", alphapose(walks[2].keypoints) + alphapose(walks[1].keypoints[:20], first=400))
    with pytest.warns(GaitfuseWarning, match="other people were left out: frames 400 to 419"):
        (found,) = read_walks(write(tmp_path / "walks.csv", "person,poses\nada,street.json"))
    assert found.span == (0, 39)
