import tracemalloc

import numpy as np
import pytest
from helpers import alphapose, masks_of, write, write_images

from gaitfuse import read_walks
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.io.entries import read_entry
from gaitfuse.io.layouts import list_walks
from gaitfuse.io.pairing import pair_frames
from gaitfuse.io.poses import Poses, read_pose_tracks
from gaitfuse.simulation.walkers import simulate_person


@pytest.fixture(scope="module")
def long_walks():
    """From the side and at 45 degrees."""
    return [walk for person in range(3) for walk in simulate_person(person, seed=3, frames=80)[1:4]]


def pair(numbers, silhouettes, *tracks):
    """Each track is its frame numbers and its keypoints."""
    return pair_frames(numbers, silhouettes, numbers, [Poses(*track, None, []) for track in tracks], False)


@pytest.mark.parametrize("offset", [0, 2, -3, 7, -13, 26, 500])
def test_a_planted_offset_is_recovered(offset, long_walks):
    for walk in long_walks:  # cut so that neither the first nor the last frames give the answer
        found = pair(np.arange(9, 70), walk.silhouettes[9:70], (np.arange(4, 78) + offset, walk.keypoints[4:78]))
        np.testing.assert_array_equal(found.keypoints, walk.keypoints[9:70])
        assert (found.correction is None) == (offset == 0) and not found.notes


@pytest.mark.parametrize(("mask_step", "pose_step"), [(1, 5), (40_000, 1), (5, 5), (33, 33_333)])
def test_masks_and_poses_may_be_numbered_in_different_steps(mask_step, pose_step, long_walks):
    walk = long_walks[1]
    found = pair(np.arange(70) * mask_step, walk.silhouettes[10:], (np.arange(80) * pose_step, walk.keypoints))
    np.testing.assert_array_equal(found.keypoints, walk.keypoints[10:])


def test_every_second_mask_keeps_its_own_pose(long_walks):
    walk = long_walks[1]
    found = pair(np.arange(0, 80, 2), walk.silhouettes[::2], (np.arange(80), walk.keypoints))
    np.testing.assert_array_equal(found.keypoints, walk.keypoints[::2])


def test_the_masks_choose_their_track_and_bridge_its_gap(long_walks):
    walk, other, numbers = long_walks[1], long_walks[3], np.arange(80)
    tracks = (numbers, other.keypoints), (numbers, walk.keypoints)
    np.testing.assert_array_equal(pair(numbers, walk.silhouettes, *tracks).keypoints, walk.keypoints)
    found = pair(numbers, walk.silhouettes, (numbers[:24], walk.keypoints[:24]), (numbers[58:], walk.keypoints[58:]))
    assert found.frames.tolist() == [*range(24), *range(58, 80)]
    assert found.notes == ["34 of 80 silhouettes have no pose and were dropped"]


def test_a_few_dropped_frames_are_reported_but_not_doubted(walk):
    found = pair(np.arange(40), walk.silhouettes, (np.arange(2, 40), walk.keypoints[2:]))
    assert (found.notes, found.correction) == ([], "2 of 40 silhouettes have no pose and were dropped")


def test_a_long_walk_is_paired_in_little_memory(walk):
    silhouettes, keypoints = np.tile(walk.silhouettes, (150, 1, 1)), np.tile(walk.keypoints, (150, 1, 1))
    pair(np.arange(40), walk.silhouettes, (np.arange(40), walk.keypoints))  # loads the compiled code
    tracemalloc.start()
    found = pair(np.arange(6000), silhouettes, (np.arange(6000), keypoints))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.frames) == 6000 and peak < silhouettes.nbytes


def test_renumbered_masks_get_their_own_poses(long_walks, tmp_path):
    walk = long_walks[1]
    masks = masks_of(walk)[11:]
    masks[5] = 0
    poses = write(tmp_path / "poses.json", alphapose(walk.keypoints))
    with pytest.warns(GaitfuseWarning, match=r"corrected.*\+11"):
        (found,) = read_walks(write_images(tmp_path / "masks", masks), poses)
    np.testing.assert_array_equal(found.keypoints, np.delete(walk.keypoints[11:], 5, 0))


def test_an_array_pairs_by_position_even_where_masks_are_dropped_or_skip_numbers(walk, tmp_path):
    masks = masks_of(walk)
    masks[3] = 0
    folder = write_images(tmp_path / "masks", masks, "{}0.png", first=1)
    (found,) = read_walks(folder, write(tmp_path / "poses.npy", walk.keypoints))
    np.testing.assert_array_equal(found.keypoints, np.delete(walk.keypoints, 3, 0))


def test_what_cannot_be_confirmed_is_left_and_reported(walk):
    found = pair(np.arange(40), walk.silhouettes, (np.arange(40), walk.keypoints[:1].repeat(40, 0)))
    assert len(found.keypoints) == 40 and "not confirmed" in found.notes[0]


def test_an_unconfirmed_pairing_does_not_cost_the_walk_its_silhouettes(walk, tmp_path):
    poses = write(tmp_path / "poses.json", alphapose(walk.keypoints[:5], first=19))
    with pytest.warns(GaitfuseWarning, match="poses were not used.*keeps 1 of 20"):
        (found,) = read_walks(write_images(tmp_path / "masks", masks_of(walk)[:20], first=0), poses)
    assert len(found) == 20 and found.kind == "silhouettes"


def test_psymo_s_side_views_line_up_as_described(unzipped):
    listing, agree = list_walks(unzipped("psymo10") / "manifest.csv"), []
    for entry in (entry for entry in listing.entries if entry.view == "90"):
        walk, tracks = read_entry(entry, listing.options)[0].walk, read_pose_tracks(entry.poses)
        if walk.keypoints is None:
            agree.append(False)
            continue
        numbers = np.concatenate([track.numbers for track in tracks])
        keypoints = np.concatenate([track.keypoints for track in tracks])
        found = numbers[(keypoints == walk.keypoints[0]).all((1, 2))][0] - walk.frames[0]
        from_the_end = numbers.max() - (len(list(entry.silhouettes.glob("*.png"))) - 1)
        agree.append(abs(found - (from_the_end if entry.silhouettes.name.split("_")[2] == "0" else 0)) <= 1)
    assert len(agree) == 160 and np.mean(agree) >= 0.9
