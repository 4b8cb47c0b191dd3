"""Pose files as estimators write them."""

import contextlib
import pickle

import numpy as np
import pytest
from helpers import alphapose, in_order, openpose, write
from hypothesis import given, settings
from hypothesis import strategies as st
from pose_files import (
    BODY_25,
    COCO,
    NAMES,
    WRITERS,
    frames,
    long,
    read,
    table,
    wide,
)
from test_models import Trap

from gaitfuse import GaitfuseError, read_walks
from gaitfuse.io.arrays import read_array
from gaitfuse.io.poses import may_hold_poses


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_same_keypoints(kind, walk, tmp_path):
    (found,) = read_walks(WRITERS[kind](walk.keypoints, tmp_path), image_size=(1920, 1080))
    np.testing.assert_allclose(found.keypoints, walk.keypoints, rtol=1e-5)
    assert found.frames.tolist() == list(range(40))


def test_gaps_nan_and_no_confidence(walk, tmp_path):
    points = walk.keypoints[..., :2].copy()
    points[3], points[5, 9], points[6, 10] = np.nan, np.nan, 0
    with pytest.warns(match="1 of 40 poses have no joint"):
        (found,) = read_walks(write(tmp_path / "a.npy", points))
    assert found.frames.tolist() == [0, 1, 2, *range(4, 40)]
    assert np.argwhere(found.keypoints[..., 2] != 1).tolist() == [[4, 9], [5, 10]]
    assert np.isfinite(found.keypoints).all()


@pytest.mark.parametrize("point", [(0, 0), (-1, -1), (9999, 9999), (-100, -100), (1920, 1080), (0.5, -77.25)])
@pytest.mark.parametrize("kind", ["npy", "wide", "named"])
def test_a_placeholder_is_a_missing_joint(point, kind, walk, tmp_path):
    missing = np.random.default_rng(0).random((40, 17)) < 0.15
    missing[20, 5:], missing[30] = True, True
    keypoints = np.where(missing[..., None], (*point, 1), walk.keypoints)
    (found,) = read(WRITERS[kind](keypoints, tmp_path))
    np.testing.assert_allclose(found.keypoints, np.delete(walk.keypoints * ~missing[..., None], 30, 0))


@pytest.mark.parametrize("scale", [6, 100])
@pytest.mark.parametrize("kind", ["npy", "alphapose", "mmpose", "long"])
def test_confidences_are_brought_into_range(scale, kind, walk, tmp_path):
    (found,) = read(WRITERS[kind](walk.keypoints * (1, 1, scale), tmp_path))
    np.testing.assert_allclose(found.keypoints, walk.keypoints, rtol=1e-5)
    assert found.notes == ["confidences above 1 were scaled to 0 to 1"]


def test_blank_confidences_are_certain_and_absent_joints_are_missing(walk, tmp_path):
    rows = [row | {"score": ""} for row in long(walk.keypoints) if "ear" not in row["joint"]]
    (found,) = read(write(tmp_path / "a.csv", table(rows)))
    assert (found.keypoints[..., 2] == ["ear" not in name for name in NAMES]).all()


def test_what_was_not_used_is_named(walk, tmp_path):
    csv = write(tmp_path / "a.csv", table(wide(walk.keypoints, shoes="red", box_x=1, box_y=2)))
    json = write(tmp_path / "a.json", [pose | {"shoes": "red"} for pose in alphapose(walk.keypoints)])
    assert read(csv)[0].notes == ["columns or keys that were not used: shoes, box_x, box_y"]
    assert read(json)[0].notes == ["columns or keys that were not used: shoes"]
    assert may_hold_poses(csv) and not may_hold_poses(write(tmp_path / "boxes.csv", "frame,x,y,w,h\n1,2,3,4,5"))


def test_other_lists_of_numbers_are_not_poses(walk, tmp_path):
    extra = {"part_candidates": [{"0": [5.0, 6.0, 0.5] * 25}]}
    (found,) = read(frames(tmp_path, "{}.json", (openpose(p) | extra for p in in_order(walk.keypoints, BODY_25, 25))))
    assert len(found.numbers) == 40 and found.notes == ["columns or keys that were not used: part_candidates"]
    (found,) = read(write(tmp_path / "a.json", {"speeds": [1.5] * 51, "walk": walk.keypoints.tolist()}))
    assert len(found.numbers) == 40 and found.notes == ["columns or keys that were not used: speeds"]


@pytest.mark.filterwarnings("ignore::gaitfuse.errors.GaitfuseWarning")
@pytest.mark.parametrize(
    ("name", "has_confidences"),
    [
        ("long-form-csv/walk.csv", True),
        ("long-form-csv/blank-visibility.csv", False),
        ("long-form-csv/coco-pixels.csv", False),
        ("named-joints-json/walk_AlphaPose.json", False),
        ("named-joints-json/ultralytics", True),
        ("named-joints-json/alphapose-open.json", True),
        ("timestamp-frame-names/alphapose-results.json", True),
        ("two-people-spliced/street.csv", False),
    ],
)
def test_the_shared_inputs_give_their_expected_keypoints(name, has_confidences, shared):
    path = shared / "inputs" / name
    expected = np.load(path.parent / "expected.npy")
    if not has_confidences:
        expected[..., 2] = 1
    np.testing.assert_allclose(read_walks(path, image_size=(640, 480))[0].keypoints, expected, atol=0.01)


def test_anatomy_tells_h36m_from_coco(walk, tmp_path):
    k = walk.keypoints
    hips, neck = k[:, 11:13].mean(1), k[:, 5:7].mean(1)
    chain = [hips, *k[:, [12, 14, 16, 11, 13, 15]].swapaxes(0, 1), (hips + neck) / 2, neck, k[:, 0], k[:, 1]]
    (found,) = read_walks(write(tmp_path / "a.npy", np.hstack([np.stack(chain, 1), k[:, [5, 7, 9, 6, 8, 10]]])))
    np.testing.assert_array_equal(found.keypoints[:, 5:], k[:, 5:])


def test_what_a_file_leaves_open_is_asked_for(walk, tmp_path):
    jumbled = write(tmp_path / "jumbled.npy", np.roll(walk.keypoints, 3, 1))
    for path, options, message in [
        (jumbled, {}, "give `joints='coco'` or `joints='h36m'`"),
        (jumbled, {"joints": "BODY_25"}, "so it is coco or h36m"),
        (WRITERS["mediapipe"](walk.keypoints, tmp_path), {}, "`image_size`"),
        (write(tmp_path / "depth.npy", walk.keypoints - (0, 0, np.median(walk.keypoints[..., 2]))), {}, "3D poses"),
        (write(tmp_path / "millimetres.npy", np.add(walk.keypoints, (0, 0, 3000))), {}, "3D poses"),
        (WRITERS["openpose 0 to 1"](walk.keypoints[:2], tmp_path / "fractions"), {}, "`image_size`"),
        (write(tmp_path / "hand.npy", in_order(walk.keypoints, COCO, 21)), {}, "21 joints"),
        (write(tmp_path / "nobody.json", []), {}, "shows nobody"),
        (write(tmp_path / "other.json", {"a": 1}), {}, "is not the JSON of"),
    ]:
        with pytest.raises(GaitfuseError, match=f"{path.name}.*{message}"):
            read_walks(path, **options)
    assert len(read_walks(jumbled, joints="coco-17")[0]) == 40


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("alphapose_halpe26/alphapose-results.json", 809),
        ("mediapipe/pose_landmarks.csv", 176),
        ("mmpose_inferencer/walk1.json", 152),
        ("openpose_body25", 50),
        *((f"openpose_pose2sim/pose-2d/cam{camera}_json", 100) for camera in range(1, 5)),
    ],
)
def test_real_files_give_upright_skeletons(name, frames, unzipped):
    keypoints = read_walks(unzipped("pose-outputs") / name, image_size=(1080, 1920))[0].keypoints
    heights = np.ma.masked_where(keypoints[..., 2] < 0.2, keypoints[..., 1])
    face, shoulders, hips, knees, ankles = (
        heights[:, part].mean(1) for part in np.split(np.r_[:7, 11:17], [5, 7, 9, 11])
    )
    assert len(keypoints) >= frames
    assert (
        min((face < shoulders).mean(), (shoulders < hips).mean(), (hips < knees).mean(), (knees < ankles).mean()) > 0.8
    )


def test_real_files_of_people_who_are_not_standing(unzipped):
    folder = unzipped("pose-outputs")
    shots = read_walks(folder / "alphapose_coco17/alphapose-results.json")
    close_up = np.concatenate([shot.keypoints for shot in shots])
    clear = close_up[(close_up[:, [0, 5, 6], 2] > 0.6).all(1)]
    assert len(clear) > 50 and np.mean(clear[:, 0, 1] < clear[:, 5:7, 1].mean(1)) > 0.95
    with pytest.warns(match="only 1 frames"):
        (pose,) = read_walks(folder / "yolo_pose/image0.txt", image_size=(1000, 2000))[0].keypoints
    np.testing.assert_allclose(pose[[0, 5]], [(0, 0, 0), (508.022, 923.786, 0.875042)], rtol=1e-5)
    with pytest.raises(GaitfuseError, match="3D poses"):
        read_walks(folder / "mmpose/results_demo.json")


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_every_protocol_and_layout(protocol, tmp_path):
    base = np.arange(24.0).reshape(2, 3, 4)
    for array in (base, base.T, base.transpose(1, 0, 2), base.astype(">i2"), base > 3):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(array, protocol))
        np.testing.assert_array_equal(read_array(tmp_path / "a.pkl"), array)


def test_a_small_pickle_cannot_ask_for_much_memory(tmp_path):
    for content in (
        b"\x80\x02Nr\xff\xff\xff\x7f.",
        b"\x80\x05\x96" + (1 << 36).to_bytes(8, "little"),
        pickle.dumps([np.zeros((999, 999))] * 9999),
    ):
        (tmp_path / "a.pkl").write_bytes(content)
        with pytest.raises(GaitfuseError, match=r"more objects|expected 68719476736 bytes|repeated"):
            read_array(tmp_path / "a.pkl")


def test_arrays_cannot_run_code(tmp_path):
    trap = Trap(tmp_path / "sprung")
    for path in (
        write(tmp_path / "a.pkl", trap),
        write(tmp_path / "b.pkl", np.array([trap])),
        write(tmp_path / "c.npy", np.array([trap])),
    ):
        with pytest.raises(GaitfuseError, match=path.name):
            read_walks(path)
    assert not trap.path.exists()


@pytest.mark.filterwarnings("ignore::gaitfuse.errors.GaitfuseWarning")
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", [{"keypoints": [1.0] * 50 + ["a"]}], "is not a pose file"),
        ("a.csv", "frame,joint,x,y\n1,0,2,three", "'three' in the column y is not a number"),
        ("a.csv", "frame;joint;x;y\n1;0;1,234;56", "1,234 may have a decimal comma or"),
        ("a.csv", "frame,joint,x,y\n1,0,2,5,3,5", "line 2: has more cells"),
        ("a.csv", "name,silhouettes\nada,masks", "neither a manifest"),
        ("a.csv", "", "neither a manifest"),
    ],
)
def test_a_file_of_no_known_kind_is_named(name, content, message, tmp_path):
    with pytest.raises(GaitfuseError, match=f"{name}.*{message}"):
        read_walks(write(tmp_path / name, content))


@pytest.mark.filterwarnings("ignore::gaitfuse.errors.GaitfuseWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "kind",
    [
        *("npy", "pickle", "alphapose", "mmpose", "body 25", "yolo", "mediapipe", "alphapose open", "ultralytics"),
        *("named", "coco annotations", "json records", "decimal commas", "dates", "long"),
    ],
)
@settings(max_examples=20)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 30),
            st.sampled_from([b"", b"[", b"null", b'"', b",", b"\n", b"1e99", b"\xff", b"9"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_damaged_files_are_read_or_refused(kind, edits, walk, tmp_path_factory):
    path = WRITERS[kind](walk.keypoints[:2], tmp_path_factory.mktemp("fuzz"))
    file = next(path.iterdir()) if path.is_dir() else path
    content = bytearray(file.read_bytes())
    for place, removed, inserted in edits:
        start = int(place**3 * len(content))
        content[start : start + removed] = inserted
    file.write_bytes(content)
    with contextlib.suppress(GaitfuseError):
        assert np.isfinite(read_walks(path, image_size=(9, 9))[0].keypoints).all()
