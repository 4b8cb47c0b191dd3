"""Sampling, augmentation and batches."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitfuse import create_model, skeleton_maps
from gaitfuse.training import augment
from gaitfuse.training.augment import Augmentation
from gaitfuse.training.batches import Batches
from gaitfuse.training.sampling import Sampling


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
