"""Finding the COCO-17 joints among a file's: by their names, or by the order in which an estimator lists them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, get_choice
from gaitfuse.features.skeleton import ANKLES, FACE, FROM_MEDIAPIPE, HIPS, KNEES, SHOULDERS
from gaitfuse.walk import JOINTS


class JointOrder(NamedTuple):
    counts: tuple[int, ...]
    coco: Sequence[int]
    """Where each COCO-17 joint is found; −1 for one that the order lacks."""


JOINT_ORDERS = {
    "coco": JointOrder((17,), range(17)),
    "h36m": JointOrder((17,), (9, -1, -1, -1, -1, 11, 14, 12, 15, 13, 16, 4, 1, 5, 2, 6, 3)),
    "openpose18": JointOrder((18,), (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10)),
    "body25": JointOrder((25,), (0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11)),
    "body25b": JointOrder((25, 135), range(17)),
    "halpe": JointOrder((26, 68, 136), range(17)),
    "wholebody": JointOrder((23, 133), range(17)),
    "mediapipe": JointOrder((33,), FROM_MEDIAPIPE),
}
JOINT_COUNTS = frozenset(count for order in JOINT_ORDERS.values() for count in order.counts)

# The left joint's index, its spellings, and a joint that stands in where a skeleton lacks it.
_PAIRED_JOINTS = (
    (1, ("eye",), ()),
    (3, ("ear",), ()),
    (5, ("shoulder", "sho", "shldr"), ()),
    (7, ("elbow", "elb"), ()),
    (9, ("wrist", "wri"), ("hand",)),
    (11, ("hip",), ()),
    (13, ("knee", "kne"), ()),
    (15, ("ankle", "ank"), ("foot",)),
)
_SPELLINGS = {"nose": (0, 0), "neckbase": (0, 1), "head": (0, 2)} | {
    spelling: (left + is_right, int(part in stand_ins))
    for left, parts, stand_ins in _PAIRED_JOINTS
    for part in parts + stand_ins
    for side, is_right in {"left": 0, "l": 0, "right": 1, "r": 1}.items()
    for spelling in (side + part, part + side)
}
"""Each spelling's COCO joint, and its rank among the names for that joint."""


def order_name(typed: str) -> str:
    """`BODY_25`, `coco-17` and the like, as a key of `JOINT_ORDERS`."""
    spellings = {f"{name}{count}": name for name, order in JOINT_ORDERS.items() for count in ("", *order.counts)}
    name = spellings.get(typed.lower().replace("_", "").replace("-", ""), typed)
    get_choice(JOINT_ORDERS, name, "joint order")
    return name


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """`LShoulder_x2` as l, shoulder, x, 2."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|[0-9]+", name))


@lru_cache(maxsize=256)
def match_joint_names(names: tuple[str, ...]) -> tuple[int, ...]:
    """Where each COCO-17 joint is among `names`; −1 for one that is absent. `left_eye` beats `left_eye_inner`."""
    matches = []
    for place, name in enumerate(names):
        words = [word for word in split_words(name) if not word.isdigit()]
        for start in range(len(words)):
            for phrase in (words[start : start + 1], words[start : start + 2]):
                if spelling := _SPELLINGS.get("".join(phrase)):
                    joint, rank = spelling
                    other_words = len(words) - len(phrase)
                    if rank == 0 or other_words == 0:  # `left_foot_index` is no ankle
                        matches.append((rank, other_words, place, joint))
    places = {joint: place for *_, place, joint in sorted(matches, reverse=True)}
    return tuple(places.get(joint, -1) for joint in range(JOINTS))


def select_joints(poses: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """The joints of (..., joints, 3) at `places`, with a missing joint for each −1."""
    indices = np.array(places)
    return np.where(indices[:, None] >= 0, poses[..., indices, :], np.float32(0))


def as_coco(poses: np.ndarray, known_orders: Sequence[str], chosen: str | None, source: object) -> np.ndarray:
    """(poses, joints, 3) as (poses, 17, 3). `known_orders` are those that the file's format needs no check for."""
    count = poses.shape[1]
    possible = [name for name, order in JOINT_ORDERS.items() if count in order.counts]
    if not possible:
        raise GaitfuseError(f"{source}: has {count} joints a person, which is none of {', '.join(JOINT_ORDERS)}")
    if chosen is not None:
        fitting = [order_name(chosen)]
        if fitting[0] not in possible:
            raise GaitfuseError(
                f"{source}: has {count} joints a person, so it is {' or '.join(possible)}, not {chosen}"
            )
    else:
        fitting = [name for name in possible if name in known_orders]
        fitting = fitting or [name for name in possible if _is_human(select_joints(poses, JOINT_ORDERS[name].coco))]
    if len(fitting) != 1:
        choices = " or ".join(f"`joints={name!r}`" for name in possible)
        raise GaitfuseError(f"{source}: the order of its {count} joints cannot be told from the poses; give {choices}")
    return select_joints(poses, JOINT_ORDERS[fitting[0]].coco)


def _is_human(poses: np.ndarray) -> bool:
    """Whether, from any side and any way up, face, shoulders, hips and legs mostly follow one another."""
    points = np.ma.masked_where(np.repeat(poses[..., 2:] < 0.1, 2, -1), poses[..., :2].astype(float))
    face, shoulders, hips, knees, ankles = (points[:, part].mean(1) for part in (FACE, SHOULDERS, HIPS, KNEES, ANKLES))

    def distance(one: np.ndarray, other: np.ndarray) -> np.ma.MaskedArray:
        return np.ma.sqrt(((one - other) ** 2).sum(-1))

    trunk = distance(shoulders, hips)
    upper_body = (distance(points[:, FACE], face[:, None]).max(1) < 0.5 * trunk) & (distance(face, hips) > trunk)
    legs = (distance(shoulders, knees) > trunk).filled(True) & (distance(shoulders, ankles) > trunk).filled(True)
    verdicts = (upper_body & legs & (distance(face, shoulders) < trunk)).compressed()
    return len(verdicts) > 0 and bool(verdicts.mean() > 0.6)
