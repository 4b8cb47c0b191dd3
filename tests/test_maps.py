import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gaitfuse import GaitfuseError, skeleton_maps
from gaitfuse.features.skeleton import add_keypoint_noise

LIMBS = [(0, 1), (0, 2), (1, 3), (2, 4), (0, 5), (0, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12), (11, 12)]
LIMBS += [(11, 13), (13, 15), (12, 14), (14, 16)]


def equations_1_and_2(pose):
    points, confidence = pose[:, :2].astype(float), pose[:, 2]
    seen = confidence > 0
    hips = points[[joint for joint in (11, 12) if seen[joint]]].mean(0)
    points = (points - hips) * 85 / np.ptp(points[seen, 1]) + 64
    pixels = np.stack(np.meshgrid(2 * np.arange(44) + 20.5, 2 * np.arange(64) + 0.5), -1)
    joints = sum(c * np.exp(-((pixels - p) ** 2).sum(-1) / (2 * 8**2)) for p, c in zip(points, confidence, strict=True))
    limbs = 0
    for one, other in LIMBS:
        along = points[other] - points[one]
        nearest = points[one] + ((pixels - points[one]) @ along / (along @ along)).clip(0, 1)[..., None] * along
        limbs += min(confidence[one], confidence[other]) * np.exp(-((pixels - nearest) ** 2).sum(-1) / (2 * 8**2))
    return np.stack([joints, limbs])


def test_paper_maps_follow_equations_1_and_2(walks):
    keypoints = np.concatenate([walk.keypoints[::13] for walk in walks])
    keypoints[::3, [0, 11, 16]] = np.array([(9e3, -9e3, 0), (-50, 70, 0), (1, 2, 0)])
    assert np.abs(skeleton_maps(keypoints) - [equations_1_and_2(pose) for pose in keypoints]).max() < 0.002


def test_opengait_maps_match_the_reference(shared):
    reference = np.load(shared / "reference/skeleton_maps.npz")
    maps = skeleton_maps(reference["keypoints"], "opengait")
    assert np.abs(maps * 255 - reference["maps"][..., 10:54]).max() <= 1.01


def test_opengait_maps_match_known_pixels():
    xs = [100, 104, 96, 109, 91, 120, 80, 128, 72, 130, 70, 112, 88, 118, 84, 122, 78]
    ys = [20, 16, 16, 19, 19, 50, 50, 85, 85, 115, 115, 120, 120, 170, 170, 220, 220]
    maps = skeleton_maps(np.c_[xs, ys, [0.9] * 17][None], "opengait")[0] * 255
    found = maps[:, [8, 20, 32, 45, 58, 32], np.array([32, 32, 32, 28, 27, 16]) - 10]
    np.testing.assert_allclose(found, [[197, 154, 228, 229, 91, 12], [197, 109, 195, 177, 91, 12]], atol=1.01)


@pytest.mark.parametrize("style", ["paper", "opengait"])
@given(keypoints=arrays(np.float32, (2, 17, 3), elements=st.floats(width=32)))
def test_any_coordinates_give_finite_maps(style, keypoints):
    maps = skeleton_maps(keypoints, style)
    assert maps.shape == (2, 2, 64, 44) and maps.dtype == np.float32
    assert np.isfinite(maps).all() and maps.min() >= 0


@given(scale=st.floats(0.05, 20), shift=st.floats(-500, 500))
def test_maps_ignore_the_image_s_scale_and_origin(walk, scale, shift):
    moved = walk.keypoints[:2] * (scale, scale, 1) + (shift, -shift, 0)
    np.testing.assert_allclose(skeleton_maps(moved), skeleton_maps(walk.keypoints[:2]), atol=2e-3)


@pytest.mark.parametrize("style", ["paper", "opengait"])
@pytest.mark.parametrize(("scale", "tolerance"), [(6, 0.01), (100, 0.01), (255, 0.01), (2.5, 0.1), (17, 0.1)])
def test_confidences_on_another_scale_draw_the_same_maps(style, scale, tolerance, walk):
    keypoints = walk.keypoints[:4].copy()
    keypoints[..., 2] = np.random.default_rng(0).uniform(0.5, 1, (4, 17))
    expected = skeleton_maps(keypoints, style)
    assert np.abs(skeleton_maps(keypoints * (1, 1, scale), style) - expected).max() < tolerance * expected.max()


def test_one_wild_confidence_leaves_the_others_as_they_are(walk):
    keypoints = walk.keypoints.copy()
    keypoints[0, 0, 2] = 1e6
    maps = skeleton_maps(keypoints)
    np.testing.assert_array_equal(maps[1:], skeleton_maps(walk.keypoints)[1:])
    assert maps.max() < 10


def test_noise_is_measured_in_canvas_pixels(walk):
    moved = add_keypoint_noise(walk.keypoints, 4, np.random.default_rng(0)) - walk.keypoints
    on_canvas = moved[..., :2] * 85 / np.ptp(walk.keypoints[..., 1], axis=1)[:, None, None]
    assert on_canvas.std() == pytest.approx(4, rel=0.1)
    assert not moved[..., 2].any()


def test_other_shapes_and_styles_are_named():
    with pytest.raises(GaitfuseError, match=r"\(4, 18, 3\)"):
        skeleton_maps(np.zeros((4, 18, 3)))
    with pytest.raises(GaitfuseError, match="paper, opengait"):
        skeleton_maps(np.zeros((4, 17, 3)), "gait")
