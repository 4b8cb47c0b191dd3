"""Pose files as estimators write them."""

import contextlib
import pickle

import numpy as np
import pytest
from helpers import OPENPOSE_18, alphapose, in_order, openpose, write
from hypothesis import given
from hypothesis import strategies as st
from test_models import Trap

from gaitfuse import GaitfuseError, read_walks
from gaitfuse.io.arrays import read_array

BODY_25 = [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]
MEDIAPIPE = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
SIZE = np.array([1920, 1080, 1], np.float32)
COCO = list(range(17))


def frames(folder, name, contents):
    for number, content in enumerate(contents):
        write(folder / name.format(number), content)
    return folder


def mmpose(joints):
    people = ({"keypoints": pose[:, :2].tolist(), "keypoint_scores": pose[:, 2].tolist()} for pose in joints)
    return [{"frame_id": number, "instances": [person]} for number, person in enumerate(people)]


def mediapipe(keypoints):
    joints = np.insert(in_order(keypoints / SIZE, MEDIAPIPE, 33), 2, -0.3, -1).reshape(len(keypoints), -1)
    header = ["frame", *(f"L{joint}_{name}" for joint in range(33) for name in ("x", "y", "z", "visibility"))]
    return "\n".join(
        ",".join(map(str, row)) for row in [header, *([number, *row] for number, row in enumerate(joints))]
    )


WRITERS = {
    "npy": lambda k, at: write(at / "a.npy", k),
    "npy of 18": lambda k, at: write(at / "a.npy", in_order(k, OPENPOSE_18, 18)),
    "pickle": lambda k, at: write(at / "a.pkl", k.astype(float)),
    "flat pickle": lambda k, at: write(at / "a.pkl", np.c_[np.full((len(k), 2), 300), k.reshape(-1, 51)]),
    "alphapose": lambda k, at: write(at / "a.json", alphapose(k)[::-1]),
    "halpe": lambda k, at: write(at / "a.json", alphapose(in_order(k, COCO, 26))),
    "mmpose": lambda k, at: write(at / "a.json", mmpose(k)),
    "whole body": lambda k, at: write(
        at / "a.json", {"meta_info": {}, "instance_info": mmpose(in_order(k, COCO, 133))}
    ),
    "openpose 18": lambda k, at: frames(at, "v_{:012d}_keypoints.json", map(openpose, in_order(k, OPENPOSE_18, 18))),
    "body 25": lambda k, at: frames(at, "cam1.{}.json", map(openpose, in_order(k, BODY_25, 25))),
    "body 25b": lambda k, at: frames(at, "cam1.{}.json", map(openpose, in_order(k, COCO, 25))),
    "yolo": lambda k, at: frames(
        at, "clip_{}.txt", ("0 .5 .5 .2 .6 " + " ".join(map(str, p.ravel())) for p in k / SIZE)
    ),
    "mediapipe": lambda k, at: write(at / "a.csv", mediapipe(k)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_same_keypoints(kind, walk, tmp_path):
    (found,) = read_walks(WRITERS[kind](walk.keypoints, tmp_path), image_size=(1920, 1080))
    np.testing.assert_allclose(found.keypoints, walk.keypoints, rtol=1e-5)


def test_gaps_nan_and_no_confidence(walk, tmp_path):
    points = walk.keypoints[..., :2].copy()
    points[3], points[5, 9], points[6, 10] = np.nan, np.nan, 0
    (found,) = read_walks(write(tmp_path / "a.npy", points))
    assert found.frames.tolist() == [0, 1, 2, *range(4, 40)]
    assert np.argwhere(found.keypoints[..., 2] != 1).tolist() == [[4, 9], [5, 10]]
    assert np.isfinite(found.keypoints).all()


def test_the_walker_is_followed_past_bystanders_and_empty_frames(walk, tmp_path):
    walker = in_order(walk.keypoints, OPENPOSE_18, 18)
    bystander = walker[0] * (1.1, 1.1, 1) + (150, -60, 0)  # larger, and in view for longer
    people = [[bystander, pose][:: 1 if number % 3 else -1] for number, pose in enumerate(walker)]
    people[7], people[20] = [], [bystander]
    (found,) = read_walks(frames(tmp_path, "{}.json", (openpose(*each) for each in people)))
    np.testing.assert_array_equal(found.keypoints, np.delete(walk.keypoints, [7, 20], 0))


def test_anatomy_tells_h36m_from_coco(walk, tmp_path):
    k = walk.keypoints
    hips, neck = k[:, 11:13].mean(1), k[:, 5:7].mean(1)
    chain = [hips, *k[:, [12, 14, 16, 11, 13, 15]].swapaxes(0, 1), (hips + neck) / 2, neck, k[:, 0], k[:, 1]]
    (found,) = read_walks(write(tmp_path / "a.npy", np.hstack([np.stack(chain, 1), k[:, [5, 7, 9, 6, 8, 10]]])))
    np.testing.assert_array_equal(found.keypoints[:, 5:], k[:, 5:])


def test_what_a_file_leaves_open_is_asked_for(walk, tmp_path):
    jumbled = write(tmp_path / "jumbled.npy", np.roll(walk.keypoints, 3, 1))
    for path, options, message in [
        (jumbled, {}, "give --joints coco or --joints h36m"),
        (jumbled, {"joints": "BODY_25"}, "so it is coco or h36m"),
        (WRITERS["mediapipe"](walk.keypoints, tmp_path), {}, "--image-size"),
        (write(tmp_path / "depth.npy", walk.keypoints - (0, 0, 0.8)), {}, "3D poses"),
        (write(tmp_path / "hand.npy", np.ones((9, 21, 3)) * (9, 9, 1)), {}, "21 joints"),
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
    close_up = read_walks(folder / "alphapose_coco17/alphapose-results.json")[0].keypoints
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
        with pytest.raises(GaitfuseError, match=r"numbers more objects|expected 68719476736 bytes|repeats"):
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
        ("a.json", [{"keypoints": [1.0] * 51}], "is not a pose file"),
        ("a.csv", "name,silhouettes\nada,masks", "neither a manifest"),
        ("a.csv", "", "neither a manifest"),
    ],
)
def test_a_file_of_no_known_kind_is_named(name, content, message, tmp_path):
    with pytest.raises(GaitfuseError, match=f"{name}.*{message}"):
        read_walks(write(tmp_path / name, content))


@pytest.mark.parametrize("kind", ["npy", "pickle", "alphapose", "mmpose", "body 25", "yolo", "mediapipe"])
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
