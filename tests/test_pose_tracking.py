"""Following one walker through a pose file, and where its walks end."""

import numpy as np
import pytest
from helpers import OPENPOSE_18, alphapose, in_order, openpose, write
from pose_files import SIZE, WRITERS, frames, long, read, renamed, table, timestamps, ultralytics, wide

from gaitfuse import GaitfuseError, read_walks
from gaitfuse.io.numbering import count_frames, frame_numbers


def test_the_walker_is_followed_past_bystanders_and_empty_frames(walk, tmp_path):
    walker = in_order(walk.keypoints, OPENPOSE_18, 18)
    bystander = walker[0] * (1.1, 1.1, 1) + (150, -60, 0)  # larger, and in view for longer
    people = [[bystander, pose][:: 1 if number % 3 else -1] for number, pose in enumerate(walker)]
    people[7], people[20] = [], [bystander]
    with pytest.warns(match="39 of 77 poses were left out"):
        (found,) = read_walks(frames(tmp_path, "{}.json", (openpose(*each) for each in people)))
    np.testing.assert_array_equal(found.keypoints, np.delete(walk.keypoints, [7, 20], 0))


@pytest.mark.parametrize("kind", ["npy", "alphapose", "wide", "long", "body 25", "yolo"])
@pytest.mark.parametrize("change", ["far", "near", "larger", "smaller"])
def test_a_jump_in_place_or_size_ends_a_walk(change, kind, walk, tmp_path):
    keypoints, height = walk.keypoints.copy(), np.ptp(walk.keypoints[20, :, 1])
    centre = keypoints[20, [5, 6, 11, 12], :2].mean(0)
    scale, shift = {"far": (1, 3), "near": (1, 0.5), "larger": (1.5, 0), "smaller": (0.6, 0)}[change]
    keypoints[20:, :, :2] = centre + (keypoints[20:, :, :2] - centre) * scale + (0, shift * height / 2)
    keypoints[20:, :, 0] += shift * height * np.sign(keypoints[-1, 0, 0] - keypoints[0, 0, 0]) / 2
    found = read(WRITERS[kind](keypoints, tmp_path))
    assert [track.numbers.tolist() for track in found] == [list(range(20)), list(range(20, 40))]


@pytest.mark.parametrize(("step", "gap", "lengths"), [(1, 320, [20, 20]), (5, 1000, [20, 20]), (50, 0, [40])])
def test_a_long_gap_ends_a_walk_and_a_large_step_does_not(step, gap, lengths, walk, tmp_path):
    rows = renamed(wide(walk.keypoints), "frame", lambda number: number * step + gap * (number >= 20))
    assert [len(each.numbers) for each in read(write(tmp_path / "a.csv", table(rows)))] == lengths


def test_no_ordinary_walk_is_split_by_a_short_gap_or_a_low_frame_rate(walks, tmp_path):
    for walk in walks:
        for kept in (np.r_[:12, 24:40], np.r_[:40:3]):
            rows = [row for row in wide(walk.keypoints) if row["frame"] in kept]
            (found,) = read(write(tmp_path / "a.csv", table(rows)))
            assert found.numbers.tolist() == kept.tolist()


def test_a_benchmark_s_walk_is_never_split(walk, tmp_path):
    keypoints = np.concatenate([walk.keypoints, np.add(walk.keypoints, (900, 0, 0))])
    assert len(read(write(tmp_path / "a.pkl", keypoints), one_walk=True)[0].numbers) == 80


SEVERAL_WALKS = {
    "video column": lambda a, b: table(wide(a, video="a.mp4") + wide(b, first=40, video="b.mp4")),
    "person column": lambda a, b: table(wide(a, person="ada") + wide(b, person="bob")),
    "one track after another": lambda a, b: table(wide(a, track_id=3) + wide(b, first=40, track_id=8)),
    "frames start again": lambda a, b: table(wide(a) + wide(b)),
    "joined files": lambda a, b: table(long(a)) + "\n" + table(long(b)),
    "long with trials": lambda a, b: table(long(a, trial=1) + long(b, trial=2)),
    "folders of images": lambda a, b: table(
        renamed(wide(a), "image_name", "./a/{}.jpg".format) + renamed(wide(b), "image_name", "./b/{}.jpg".format)
    ),
    "alphapose ids": lambda a, b: [
        pose | {"idx": id} for both in zip(alphapose(a), alphapose(b), strict=True) for id, pose in enumerate(both, 1)
    ],
    "joined alphapose": lambda a, b: alphapose(a) + alphapose(b),
    "keyed by video": lambda a, b: {"walk1": alphapose(a), "walk2": alphapose(b)},
    "keyed arrays": lambda a, b: {"ada": a.tolist(), "bob": b.tolist()},
}


@pytest.mark.parametrize("kind", SEVERAL_WALKS)
def test_a_file_that_lists_several_walks_is_split(kind, walk, tmp_path):
    one, other = walk.keypoints, walk.keypoints[::-1]  # the second starts where the first ends, and they cross
    content = SEVERAL_WALKS[kind](one, other)
    found = read(write(tmp_path / ("a.csv" if isinstance(content, str) else "a.json"), content))
    np.testing.assert_array_equal(
        sorted(track.keypoints.tolist() for track in found), sorted([one.tolist(), other.tolist()])
    )
    assert "2 separate walks" in found[0].notes[0]


@pytest.mark.parametrize("kind", ["json", "txt"])
def test_track_ids_are_followed_across_a_folder_s_files(kind, walk, tmp_path):
    def frame(pose, track_id):
        if kind == "json":
            return [ultralytics(pose, track_id=track_id)]
        return " ".join(map(str, [0, 0.5, 0.5, 0.2, 0.6, *(pose / SIZE).ravel(), 0.9, track_id]))

    contents = (frame(pose, 1 if number < 25 else 2) for number, pose in enumerate(walk.keypoints))
    assert [len(each.numbers) for each in read(frames(tmp_path, "{}." + kind, contents))] == [25, 15]


def test_ids_that_only_count_each_frame_s_people_are_not_followed(walk, tmp_path):
    bystander = np.add(walk.keypoints[:1].repeat(40, 0), (600, 0, 0))
    rows = [
        {"person": rank} | row
        for number, both in enumerate(zip(wide(walk.keypoints), wide(bystander), strict=True))
        for rank, row in enumerate(both[:: 1 if number % 7 < 3 else -1])
    ]
    (found,) = read(write(tmp_path / "a.csv", table(rows)))
    np.testing.assert_array_equal(found.keypoints, walk.keypoints)


@pytest.mark.parametrize(
    "names",
    [
        timestamps(60),
        timestamps(60, "cam2_%Y%m%d_%H%M%S_%f_mask"),
        timestamps(60, "%Y%m%d%H%M%S%f"),
        [name[:-3] for name in timestamps(60, "%Y%m%d%H%M%S%f")],
        [name.rstrip("0") for name in timestamps(60, "%Y-%m-%d %H.%M.%S.%f")],
        [f"10-59-{17 + n // 1000:02d}-{n % 1000}" for n in range(0, 2400, 40)],
        [f"10{n // 60_000:02d}{n % 60_000:05d}" for n in range(59_000, 61_400, 40)],
        [f"20200101_1000{n // 25:02d}_{n % 25}" for n in range(60)],
        [f"frame{n}_20200101_1000{n // 25:02d}" for n in range(60)],
        [str(1577872800.5 + n / 20) for n in range(60)],
        [str(1577872800_500_000_000 + n * 33_333_333) for n in range(60)],
        [f"t{n / 25}" for n in range(60)],
        [f"VID_20200101_100000_{n}" for n in range(60)],
        [f"f{n}_{n * 40}ms" for n in range(60)],
        [f"cam1.{n * 10}" for n in range(60)],
    ],
    ids=lambda names: names[1],
)
def test_frames_named_by_time_are_in_order_and_without_gaps(names):
    assert count_frames(frame_numbers(names[::-1], "walk"))[::-1].tolist() == list(range(60))


@pytest.mark.parametrize(
    "pattern",
    [
        "{who}_{all}",
        "00{walk}-nm-01-{all}",
        "01-02-0{walk}-{own:02d}",
        "VID_20200101_1{walk}0000_{own}",
        "c{walk}.{own:03d}",
    ],
)
def test_names_of_several_walks_are_refused(pattern):
    names = [pattern.format(who="ab"[n // 30], walk=n // 30 + 1, all=n, own=n % 30) for n in range(60)]
    with pytest.raises(GaitfuseError, match="several walks or people"):
        frame_numbers(names, "walk")
