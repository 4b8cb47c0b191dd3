import cv2
import numpy as np
import pytest
from helpers import masks_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gaitfuse import GaitfuseError, Walk, align_silhouettes


def test_opengait_style_matches_the_reference(shared):
    reference = np.load(shared / "reference/alignment.npz")
    aligned, kept = align_silhouettes(reference["masks"], "opengait")
    np.testing.assert_array_equal(kept, reference["kept"])
    assert np.abs(aligned.astype(int) - reference["aligned"]).max() <= 1


def test_robust_style_is_a_crop_an_area_average_and_a_median():
    mask = np.zeros((200, 300), np.uint8)
    cv2.ellipse(mask, (120, 100), (25, 70), 0, 0, 360, 255, -1)
    mask[:36] = mask[164:] = 0
    mask[:, 121:242] = mask[:, 120::-1]  # symmetric about the edge of a pixel
    expected = cv2.resize(mask[36:164, 121 - 44 : 121 + 44], (44, 64), interpolation=cv2.INTER_AREA)
    assert np.abs(align_silhouettes([mask])[0][0].astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda masks: masks // 255,
        lambda masks: masks > 0,
        lambda masks: masks / 255,
        lambda masks: masks.astype(np.uint16) * 257,
        lambda masks: masks // 255 * (1 + np.arange(160, dtype=np.uint8) // 20)[:, None],  # body parts
        lambda masks: 255 - masks,
        lambda masks: masks == 0,
        lambda masks: masks / 10 - 12,  # logits
        lambda masks: np.asfortranarray(masks),
    ],
)
def test_mask_values_do_not_matter(walk, convert):
    masks = masks_of(walk)[:5]
    np.testing.assert_array_equal(align_silhouettes(convert(masks))[0], align_silhouettes(masks)[0])


def test_specks_and_bystanders_are_ignored_but_a_detached_head_is_kept(walk):
    masks = masks_of(walk)[:5]
    masks[:, 30:32] = 0
    dirty = masks.copy()
    dirty[:, 2:4, 50:52] = dirty[:, 155, 60] = dirty[:, 60:100, 200:215] = 255
    aligned = align_silhouettes(dirty)[0]
    np.testing.assert_array_equal(aligned, align_silhouettes(masks)[0])
    assert (aligned[:, 9].max(1) < 60).all()  # the gap under the head


@given(top=st.integers(0, 40), left=st.integers(0, 40))
def test_position_does_not_matter(walk, top, left):
    mask = masks_of(walk)[0]
    aligned = align_silhouettes([mask, np.pad(mask, ((top, 3), (left, 0)))])[0].astype(int)
    assert np.abs(aligned[0] - aligned[1]).max() <= 1


@pytest.mark.parametrize("style", ["robust", "opengait"])
@given(masks=arrays(np.uint8, st.tuples(st.just(3), st.integers(1, 70), st.integers(1, 70))))
def test_any_masks_give_silhouettes_or_are_dropped(style, masks):
    masks[1] = 0
    aligned, kept = align_silhouettes(masks, style)
    assert aligned.shape == (len(kept), 64, 44) and set(kept) <= {0, 2}


def test_a_walk_refuses_what_a_network_would_misread(walk):
    for fields, message in [
        ({}, "silhouettes, keypoints or both"),
        ({"silhouettes": walk.silhouettes / 255}, "uint8"),
        ({"silhouettes": masks_of(walk)}, "align_silhouettes"),
        ({"silhouettes": walk.silhouettes, "keypoints": walk.keypoints[1:]}, "40 silhouettes and 39 keypoints"),
        ({"keypoints": np.zeros((0, 17, 3))}, "0 frames"),
        ({"keypoints": np.zeros((100_001, 17, 3))}, "1 to 100,000"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            Walk(**fields)
    assert Walk((walk.silhouettes > 127).astype(np.uint8)).silhouettes.max() == 255
