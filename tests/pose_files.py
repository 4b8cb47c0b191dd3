"""Keypoints, written as each pose estimator writes them."""

from datetime import datetime, timedelta

import numpy as np
from helpers import OPENPOSE_18, alphapose, in_order, openpose, write

from gaitfuse.io.poses import read_pose_tracks

BODY_25 = [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]
MEDIAPIPE = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
SIZE = np.array([1920, 1080, 1], np.float32)
COCO = list(range(17))
PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = ["nose", *(f"{side}_{part}" for part in PARTS for side in ("left", "right"))]
SHUFFLED = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15][::-1]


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


def table(records, delimiter=","):
    rows = [records[0], *(record.values() for record in records)]
    return "\n".join(delimiter.join(map(str, row)) for row in rows)


def wide(keypoints, column="{name}_{axis}", axes=("x", "y", "conf"), first=0, **labels):
    """A record for each frame, with the joints out of order."""
    return [
        {**labels, "frame": number}
        | {
            column.format(name=NAMES[joint], camel=NAMES[joint].title().replace("_", ""), joint=joint, axis=axis): value
            for joint in SHUFFLED
            for axis, value in zip(axes, pose[joint].tolist(), strict=False)
        }
        for number, pose in enumerate(keypoints, first)
    ]


def long(keypoints, label=NAMES.__getitem__, **labels):
    return [
        {**labels, "frame": number, "joint": label(joint), "x": x, "y": y, "score": score}
        for number, pose in enumerate(keypoints)
        for joint in SHUFFLED
        for x, y, score in [pose[joint].tolist()]
    ]


def renamed(records, name, value):
    """With another column in place of `frame`."""
    return [{name: value(record.pop("frame")), **record} for record in records]


def named(pose, confidence="confidence"):
    return {NAMES[joint]: dict(zip(("x", "y", confidence), pose[joint].tolist(), strict=True)) for joint in SHUFFLED}


def ultralytics(pose, **keys):
    keypoints = dict(zip(("x", "y", "visible"), pose.T.tolist(), strict=True))
    return {"name": "person", "class": 0, "confidence": 0.9, "box": {"x1": 1, "y1": 2}, "keypoints": keypoints, **keys}


def deeplabcut(keypoints):
    header = [
        ["scorer", *["net"] * 51],
        ["bodyparts", *np.repeat(NAMES, 3)],
        ["coords", *["x", "y", "likelihood"] * 17],
    ]
    rows = [[number, *pose.ravel()] for number, pose in enumerate(keypoints)]
    return "\n".join(",".join(map(str, row)) for row in header + rows)


def coco_annotations(keypoints):
    ids = np.random.default_rng(0).permutation(len(keypoints)).tolist()
    return {
        "images": [{"id": each, "file_name": f"clip/{number}.jpg"} for number, each in enumerate(ids)],
        "annotations": [
            {"id": each, "image_id": each, "keypoints": pose[SHUFFLED].ravel().tolist()}
            for each, pose in zip(ids, keypoints, strict=True)
        ],
        "categories": [{"name": "person", "keypoints": [NAMES[joint] for joint in SHUFFLED]}],
    }


def timestamps(count, pattern="%Y-%m-%dT%H_%M_%S.%f"):
    """At about 20 frames a second, past midnight at the new year."""
    start, jitter = datetime(2020, 12, 31, 23, 59, 59, 103_402), np.random.default_rng(0).uniform(-3, 3, count)
    return [(start + timedelta(milliseconds=50 * frame + jitter[frame])).strftime(pattern) for frame in range(count)]


def read(path, **options):
    return read_pose_tracks(path, image_size=(1920, 1080), **options)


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
    "ccgr": lambda k, at: write(at / "a.pkl", np.c_[np.full((len(k), 5), 30), k.reshape(-1, 51)]),
    "openpose 0 to 1": lambda k, at: frames(at, "{}.json", map(openpose, in_order(k / SIZE, BODY_25, 25))),
    "openpose -1 to 1": lambda k, at: frames(
        at, "{}.json", map(openpose, in_order(k / SIZE, BODY_25, 25) * (2, 2, 1) - (1, 1, 0))
    ),
    "alphapose open": lambda k, at: write(
        at / "a.json", {f"{n}.jpg": openpose(pose) for n, pose in enumerate(in_order(k, OPENPOSE_18, 18))}
    ),
    "alphapose cmu": lambda k, at: write(
        at / "a.json",
        {f"{n}.jpg": {"bodies": [{"joints": p.ravel().tolist()}]} for n, p in enumerate(in_order(k, OPENPOSE_18, 18))},
    ),
    "ultralytics": lambda k, at: frames(at, "frame_{}.json", ([ultralytics(pose)] for pose in k)),
    "ultralytics in one file": lambda k, at: write(at / "a.json", [[ultralytics(pose, track_id=4)] for pose in k]),
    "named": lambda k, at: write(at / "a.json", [{"frame": n, "joints": named(p)} for n, p in enumerate(k)][::-1]),
    "named alone": lambda k, at: write(at / "a.json", [named(pose, "visibility") for pose in k]),
    "named by frame": lambda k, at: write(at / "a.json", {"frames": {n: named(p, "c") for n, p in enumerate(k)}}),
    "named lists": lambda k, at: frames(at, "{}.json", ({NAMES[j]: p[j].tolist() for j in SHUFFLED} for p in k)),
    "tensorflow.js": lambda k, at: write(
        at / "a.json", [{"keypoints": [{"name": name, **xy} for name, xy in named(p, "score").items()]} for p in k]
    ),
    "parallel lists": lambda k, at: write(
        at / "a.json",
        {"keypoint_names": NAMES[::-1], "keypoints": k[:, ::-1, :2].tolist(), "scores": k[:, ::-1, 2].tolist()},
    ),
    "coco annotations": lambda k, at: write(at / "a.json", coco_annotations(k)),
    "totals beside the frames": lambda k, at: write(
        at / "a.json", {"frame_count": 40, "data": [{"frame": n, "pose": p.tolist()} for n, p in enumerate(k)][::-1]}
    ),
    "numbers as text": lambda k, at: write(at / "a.json", alphapose(k.astype(str))),
    "json array": lambda k, at: write(at / "a.json", k.tolist()),
    "json array for each frame": lambda k, at: frames(at, "{}.json", k.tolist()),
    "json records": lambda k, at: write(at / "a.json", wide(k)),
    "long json records": lambda k, at: write(at / "a.json", long(k)),
    "wide": lambda k, at: write(at / "a.csv", table(wide(k)[::-1])),
    "camel case": lambda k, at: write(at / "a.csv", table(wide(k, "{camel}{axis}", ("X", "Y", "Probability")))),
    "numbered": lambda k, at: write(at / "a.csv", table(wide(k, "{axis}{joint}", "xyc"))),
    "decimal commas": lambda k, at: write(at / "a.csv", "My walk\n\n" + table(wide(k), ";").replace(".", ",")),
    "tabs": lambda k, at: write(at / "a.tsv", table(wide(k, "{name} {axis}"), "\t")),
    "tabs as text": lambda k, at: write(at / "a.txt", table(wide(k), "\t")),
    "deeplabcut": lambda k, at: write(at / "a.csv", deeplabcut(k)),
    "image names": lambda k, at: write(at / "a.csv", table(renamed(wide(k), "image_name", "w/{}.jpg".format)[::-1])),
    "seconds": lambda k, at: write(at / "a.csv", table(renamed(wide(k), "time (s)", lambda n: n / 29.97)[::-1])),
    "dates": lambda k, at: write(at / "a.csv", table(renamed(wide(k), "timestamp", timestamps(40).__getitem__)[::-1])),
    "long": lambda k, at: write(at / "a.csv", table(long(k))),
    "long by joint": lambda k, at: write(at / "a.csv", table(sorted(long(k), key=lambda row: row["joint"]))),
    "long with ids and names": lambda k, at: write(
        at / "a.csv", table([row | {"name": NAMES[16 - row["joint"]]} for row in long(k, lambda joint: 16 - joint)])
    ),
    "long from 1": lambda k, at: write(at / "a.csv", table(long(k, lambda joint: joint + 1), ";")),
}
