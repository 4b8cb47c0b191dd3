"""The store, and checking it."""

import cv2
import numpy as np
import pytest
from helpers import masks_of, write, write_images
from hypothesis import given
from hypothesis import strategies as st

from gaitfuse import Dataset, GaitfuseError, Walk, evaluate, read_walks
from gaitfuse.data.store import Header
from gaitfuse.data.writer import LabelledWalk, open_writer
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
        assert found.person == walk.person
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


def test_gei_on_psymo(unzipped, cli, tmp_path):
    assert cli("data", "import", unzipped("psymo10") / "manifest.csv", tmp_path / "data", "--json").json["walks"] == 480
    scores = evaluate("gei", tmp_path / "data")["scores"]
    assert (scores["same-view"]["rank1"], scores["cross-view"]["rank1"]) == pytest.approx((60, 13), abs=3)
