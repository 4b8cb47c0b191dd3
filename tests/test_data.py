"""The store, and checking it."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import masks_of, write, write_images
from hypothesis import given
from hypothesis import strategies as st

from gaitfuse import Dataset, GaitfuseError, Walk, read_walks, write_dataset
from gaitfuse.data.check import check, summarise
from gaitfuse.data.store import Header
from gaitfuse.data.writer import LabelledWalk, open_writer
from gaitfuse.names import name_key
from gaitfuse.simulation.walkers import simulate_person

HEADER = Header(fingerprint="job", layout="tree", alignment="robust")


@given(st.lists(st.tuples(st.text(max_size=6), st.integers(1, 9), st.sampled_from([1, 2, 3])), min_size=1, max_size=5))
def test_what_is_stored_comes_back(tmp_path_factory, listed):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("store")
    walks = [
        Walk(
            rng.integers(2, 256, (frames, 64, 44), np.uint8) if has & 1 else None,
            rng.random((frames, 17, 3)) if has & 2 else None,
            name,
        )
        for name, frames, has in listed
    ]
    with open_writer(folder, HEADER) as writer:
        for walk in walks:
            writer.append([LabelledWalk(walk)])
    for found, walk in zip(Dataset(folder), walks, strict=True):
        assert name_key(found.person) == name_key(walk.person)
        np.testing.assert_equal((found.silhouettes, found.keypoints), (walk.silhouettes, walk.keypoints))


def test_a_half_written_tail_is_dropped_on_resuming(walks, tmp_path):
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path, HEADER) as writer:
        writer.append([LabelledWalk(walks[0])])
        writer.commit()
        raise KeyboardInterrupt
    for name in ("index.jsonl", "silhouettes.bin"):
        with (tmp_path / name).open("ab") as file:
            file.write(b'[[["half')
    with pytest.raises(GaitfuseError, match="never finished"):
        Dataset(tmp_path)
    with open_writer(tmp_path, HEADER) as writer:
        assert writer.done == 1
        writer.append([LabelledWalk(walks[1])])
    np.testing.assert_array_equal(
        [walk.silhouettes for walk in Dataset(tmp_path)], [walk.silhouettes for walk in walks[:2]]
    )


def test_check_names_every_dropped_and_doubtful_walk(walks, cli, tmp_path):
    rows = {"good": masks_of(walks[0]), "copy": masks_of(walks[0]), "short": masks_of(walks[1])[:4]}
    rows |= {"frozen": masks_of(walks[2])[[0] * 12], "blank": 0 * masks_of(walks[3]), "unposed": masks_of(walks[4])}
    for name, masks in rows.items():
        write_images(tmp_path / name, masks)
    lines = [f"a,{name},{'absent.json' if name == 'unposed' else ''}" for name in [*rows, "gone"]]
    manifest = write(tmp_path / "walks.csv", "\n".join(["person,silhouettes,poses", *lines]))
    assert cli("data", "import", manifest, tmp_path / "data").status == 0
    found = cli("data", "check", tmp_path / "data", "--json").json
    assert found["walks"] == 5
    assert found["dropped"] == [f"{tmp_path}/blank: every mask is empty", f"{tmp_path}/gone: does not exist"]
    assert {doubt["source"].rpartition("/")[2]: doubt["reason"][:13] for doubt in found["doubtful"]} == {
        "copy": "is a copy of ",
        "short": "only 4 frames",
        "frozen": "nothing moves",
        "unposed": "kept with one",
    }
    with pytest.raises(GaitfuseError, match=r"blank: every mask is empty \(and 2 more"):
        read_walks(manifest)


def test_preview_draws_skeletons_on_their_silhouettes(dataset, cli, tmp_path):
    assert cli("data", "preview", dataset.path, "--out", tmp_path / "sheet.png", "--walks", 1).status == 0
    sheet = cv2.imread(str(tmp_path / "sheet.png"))[18:146, :704].astype(int)
    skeleton = np.ptp(sheet, axis=2) > 60
    body = cv2.resize(np.hstack(dataset[0].silhouettes[2::5]), None, fx=2, fy=2) > 60
    assert skeleton.sum() > 1000 and body[skeleton].mean() > 0.85


def test_simulated_people_repeat_with_their_seed_and_differ_otherwise(walks):
    np.testing.assert_array_equal(simulate_person(0, seed=7)[3].silhouettes, walks[3].silhouettes)
    assert not np.array_equal(simulate_person(0, seed=8)[3].silhouettes, walks[3].silhouettes)
    front, side = (np.ptp(walk.keypoints[:, 15, 0] - walk.keypoints[:, 16, 0]) for walk in (walks[0], walks[2]))
    assert side > 3 * front


def test_write_dataset(walks, tmp_path):
    given = [
        replace(walk, person=person, track=np.int64(number), seconds=(1.0, 2.5))
        for number, (walk, person) in enumerate(zip(walks, ["Ada", "ada\u00a0", "Bo"], strict=False), 1)
    ]
    written = write_dataset(
        iter(given),
        str(tmp_path / "data"),
        split=["train", "test", "test"],
        role=lambda walk: "probe" if walk.track == 3 else "gallery",
        protocol="retrieval",
    )
    assert [(each.person, each.split, each.role) for each in written.records] == [
        ("Ada", "train", "gallery"),
        ("Ada", "test", "gallery"),
        ("Bo", "test", "probe"),
    ]
    assert written.header.protocol == "retrieval"
    assert "both the training and the test split: Ada" in summarise(written)["warnings"][0]
    for found, walk in zip(written, given, strict=True):
        np.testing.assert_equal((found.silhouettes, found.keypoints), (walk.silhouettes, walk.keypoints))
        assert (found.track, found.seconds) == (walk.track, walk.seconds)
    if os.name == "posix":
        assert not any(path.stat().st_mode & 0o077 for path in [written.path, *written.path.iterdir()])

    for arguments, message in [
        ({"walks": given, "overwrite": False}, "already holds a data set"),
        ({"walks": []}, "no walks"),
        ({"walks": given, "split": "val"}, "`split` is 'val'"),
        ({"walks": given, "role": ["probe"] * 4}, "4 values, for 3 walks"),
        ({"walks": [given[0], replace(given[1], alignment="opengait")]}, "has opengait alignment"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            write_dataset(path=written.path, **{"overwrite": True} | arguments)
        assert Dataset(written.path).records == written.records
    shorter = write_dataset(written[1:], written.path, overwrite=True)  # from its own memory-mapped walks
    np.testing.assert_array_equal([walk.silhouettes for walk in shorter], [walk.silhouettes for walk in given[1:]])


def test_a_pickled_data_set_carries_its_path(dataset):
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 1000
    np.testing.assert_array_equal(pickle.loads(pickled)[7].silhouettes, dataset[7].silhouettes)


def test_check_flags_implausible_silhouettes(walks, tmp_path):
    good = walks[2].silhouettes
    sideways = np.array([cv2.resize(frame.T[8:-8], (44, 64)) for frame in good])
    kinds = {
        "good": good,
        "dark": good // 23,
        "sideways": sideways,
        "gaps": good * (np.arange(40) % 2 == 0)[:, None, None],
    }
    found = check(write_dataset([Walk(silhouettes, source=name) for name, silhouettes in kinds.items()], tmp_path))
    assert {doubt["source"] for doubt in found["doubtful"]} == {"dark", "sideways", "gaps"}


def test_format_version_2_opens():
    (first, second) = dataset = Dataset(Path(__file__).parent / "formats/v2/data")
    assert (first.person, first.track, first.seconds, first.frames.tolist()) == ("a", 3, (1.0, 1.04), [25, 26])
    assert (first.silhouettes.sum(), second.kind, second.keypoints.sum()) == (2 * 64 * 10 * 255, "keypoints", 102)
    assert dataset.records[0].notes == [("corrected", "a note")] and dataset.dropped == ["c.mp4: no walk found"]


def test_the_notes_of_format_version_1_keep_their_kinds(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "formats/v1/data", tmp_path / "data")
    notes = '["pairing corrected: +1","kept with one modality: gone","only 3 frames"]'
    write(folder / "index.jsonl", (folder / "index.jsonl").read_text().replace("[]", notes, 1))
    summary = summarise(Dataset(folder))
    assert [note["reason"] for note in summary["corrected"] + summary["doubtful"]] == json.loads(notes)
