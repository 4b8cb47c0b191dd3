from dataclasses import replace

import numpy as np
import pytest
from helpers import alphapose, masks_of, write, write_images

from gaitfuse import read_walks
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.io.entries import read_entry
from gaitfuse.io.layouts import list_walks
from gaitfuse.io.pairing import find_offset
from gaitfuse.io.poses import read_poses
from gaitfuse.simulation.walkers import simulate_person


@pytest.fixture(scope="module")
def long_walks():
    """From the side and at 45 degrees."""
    return [walk for person in range(3) for walk in simulate_person(person, seed=3, frames=80)[1:4]]


@pytest.mark.parametrize("offset", [0, 2, -3, 7, -13, 26, 500])
def test_a_planted_offset_is_recovered(offset, long_walks):
    for walk in long_walks:  # cut so that neither the first nor the last frames give the answer
        found = find_offset(np.arange(9, 70), walk.silhouettes[9:70], np.arange(4, 78) + offset, walk.keypoints[4:78])
        assert found.offset == offset
        assert (found.note is None) == (offset == 0)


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
    frozen = replace(walk, keypoints=walk.keypoints[:1].repeat(40, 0))
    found = find_offset(np.arange(40), frozen.silhouettes, np.arange(40), frozen.keypoints)
    assert found.offset == 0 and "not confirmed" in found.note


def test_psymo_s_side_views_line_up_as_described(unzipped):
    listing, agree = list_walks(unzipped("psymo10") / "manifest.csv"), []
    for entry in (entry for entry in listing.entries if entry.view == "90"):
        walk, poses = read_entry(entry, listing.options)[0].walk, read_poses(entry.poses)
        found = poses.numbers[(poses.keypoints == walk.keypoints[0]).all((1, 2))][0] - walk.frames[0]
        from_the_end = poses.numbers[-1] - (len(list(entry.silhouettes.glob("*.png"))) - 1)
        agree.append(abs(found - (from_the_end if entry.silhouettes.name.split("_")[2] == "0" else 0)) <= 1)
    assert len(agree) == 160 and np.mean(agree) >= 0.9
