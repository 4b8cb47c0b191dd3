"""The store, checking it, and drawing batches from it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import masks_of, write, write_images
from hypothesis import given
from hypothesis import strategies as st

from gaitfuse import Dataset, GaitfuseError, Walk, create_model, evaluate, read_walks, skeleton_maps
from gaitfuse.data import augment
from gaitfuse.data.augment import Augmentation
from gaitfuse.data.batches import Batches
from gaitfuse.data.sampling import Sampling
from gaitfuse.data.store import Header
from gaitfuse.data.writer import Labelled, writing
from gaitfuse.simulate.walkers import simulate_person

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
    with writing(folder, HEADER) as writer:
        for walk in walks:
            writer.append([Labelled(walk)])
    for found, walk in zip(Dataset(folder), walks, strict=True):
        assert found.person == walk.person
        np.testing.assert_equal((found.silhouettes, found.keypoints), (walk.silhouettes, walk.keypoints))


def test_a_half_written_tail_is_dropped_on_resuming(walks, tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path, HEADER) as writer:
        writer.append([Labelled(walks[0])])
        writer.commit()
        raise KeyboardInterrupt
    for name in ("index.jsonl", "silhouettes.bin"):
        with (tmp_path / name).open("ab") as file:
            file.write(b'[[["half')
    with pytest.raises(GaitfuseError, match="never finished"):
        Dataset(tmp_path)
    with writing(tmp_path, HEADER) as writer:
        assert writer.done == 1
        writer.append([Labelled(walks[1])])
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


@given(available=st.integers(1, 80), seed=st.integers(0, 99))
def test_frame_sampling(available, seed):
    def draw(order):
        return Sampling(order=order).choose_frames(available, 30, np.random.default_rng(seed))

    assert len(set(draw("unordered"))) == 30 or available < 30
    assert np.ptp(np.diff(draw("uniform"))) <= 1 and draw("uniform")[-1] >= available - available / 30 - 1
    if available > 5:
        steps = np.diff(draw("ordered")) % available
        assert steps.min() >= 1 and steps.sum() < 34
    assert all(0 <= draw(order).min() <= draw(order).max() < available for order in ("ordered", "unordered", "uniform"))


def test_batches_are_p_by_k_and_shares_add_up(walks):
    by_person = [[0, 1, 2, 3], [4], [5, 6, 7], [8, 9, 10]]
    sampling, card = Sampling(people=4, walks=3, frames=(2, 5)), create_model("gaitcsf-lite").card
    chosen, people = sampling.choose_walks(by_person, np.random.default_rng(0))
    assert np.bincount(people).tolist() == [3] * 4 and len(set(chosen)) == 10
    assert all(walk in by_person[person] for walk, person in zip(chosen, people, strict=True))
    batches = Batches(card, sampling, Augmentation(perspective=0.5, erasing=0.5), 0, walks, by_person)
    halves = [replace(batches, share=(rank, 2)).at(5).clips for rank in range(2)]
    np.testing.assert_array_equal(np.concatenate(halves), batches.at(5).clips)
    assert {batches.at(step).clips.shape[2] for step in range(20)} == {2, 3, 4, 5}


def test_a_clip_s_maps_are_of_its_silhouettes_frames(walk):
    batches = Batches(
        create_model("gaitcsf-lite").card, Sampling(people=2, walks=2, frames=3), Augmentation(), 0, [walk], [[0], [0]]
    )
    for frame in batches.at(0).clips[0].swapaxes(0, 1):
        index = np.abs(walk.silhouettes / 255 - frame[0]).sum((1, 2)).argmin()
        np.testing.assert_allclose(frame[1:], skeleton_maps(walk.keypoints)[index], atol=1e-6)


@pytest.mark.parametrize("name", ["perspective", "flip", "rotation", "erasing"])
def test_each_augmentation_moves_all_channels_and_frames_alike(name):
    image = cv2.GaussianBlur(np.random.default_rng(0).random((64, 44), np.float32), (0, 0), 2)
    clip = np.tile(image, (3, 2, 1, 1))
    Augmentation(**{name: 1}).apply(clip, np.random.default_rng(1))
    assert (clip == clip[0, 0]).all()
    rng = np.random.default_rng(1)
    rng.random({"perspective": 1, "flip": 2, "rotation": 3, "erasing": 4}[name])
    if name == "perspective":  # pad to 64, warp and cut again
        square = np.float32([(0, 0), (0, 64), (64, 0), (64, 64)])
        moved = square + np.c_[np.r_[rng.integers(0, 10, 2), -rng.integers(1, 11, 2)], [0] * 4].astype(np.float32)
        expected = cv2.warpPerspective(
            np.pad(image, ((0, 0), (10, 10))), cv2.getPerspectiveTransform(moved, square), (64, 64)
        )[:, 10:54]
    elif name == "rotation":
        expected = cv2.warpAffine(image, cv2.getRotationMatrix2D((21.5, 31.5), -rng.uniform(-10, 10), 1), (44, 64))
    elif name == "flip":
        expected = image[:, ::-1]
    else:
        expected = image.copy()
        expected[augment._rectangle(rng)] = 0
        assert 0.04 < np.mean(expected == 0) < 0.21
    np.testing.assert_allclose(clip[0, 0], expected, atol=0.02)
