"""The orders in which pose estimators list joints, and telling them apart by anatomy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError, get_choice
from gaitfuse.features.skeleton import ANKLES, FACE, FROM_MEDIAPIPE, HIPS, KNEES, SHOULDERS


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


def order_name(typed: str) -> str:
    """`BODY_25`, `coco-17` and the like, as a key of `JOINT_ORDERS`."""
    spellings = {f"{name}{count}": name for name, order in JOINT_ORDERS.items() for count in ("", *order.counts)}
    name = spellings.get(typed.lower().replace("_", "").replace("-", ""), typed)
    get_choice(JOINT_ORDERS, name, "joint order")
    return name


def as_coco(joints: np.ndarray, settled: Sequence[str], chosen: str | None, source: object) -> np.ndarray:
    """(poses, joints, 3) as (poses, 17, 3). `settled` names the orders that the file's format vouches for."""
    count = joints.shape[1]
    possible = [name for name, order in JOINT_ORDERS.items() if count in order.counts]
    if not possible:
        raise GaitfuseError(f"{source}: has {count} joints a person, which is none of {', '.join(JOINT_ORDERS)}")
    if chosen is not None:
        if order_name(chosen) not in possible:
            raise GaitfuseError(
                f"{source}: has {count} joints a person, so it is {' or '.join(possible)}, not {chosen}"
            )
        return _reordered(joints, order_name(chosen))
    fitting = [name for name in possible if name in settled]
    fitting = fitting or [name for name in possible if _is_human(_reordered(joints, name))]
    if len(fitting) != 1:
        choices = " or ".join(f"`joints={name!r}`" for name in possible)
        raise GaitfuseError(f"{source}: the order of its {count} joints cannot be told from the poses; give {choices}")
    return _reordered(joints, fitting[0])


def _reordered(joints: np.ndarray, name: str) -> np.ndarray:
    places = np.array(JOINT_ORDERS[name].coco)
    return joints[:, places] * (places >= 0)[:, None].astype(np.float32)


def _is_human(poses: np.ndarray) -> bool:
    """Whether, from any side and any way up, face, shoulders, hips and legs mostly follow one another."""
    points = np.ma.masked_where(np.repeat(poses[..., 2:] < 0.1, 2, -1), poses[..., :2].astype(float))
    face, shoulders, hips, knees, ankles = (points[:, part].mean(1) for part in (FACE, SHOULDERS, HIPS, KNEES, ANKLES))

    def apart(one: np.ndarray, other: np.ndarray) -> np.ma.MaskedArray:
        return np.ma.sqrt(((one - other) ** 2).sum(-1))

    trunk = apart(shoulders, hips)
    upper_body = (apart(points[:, FACE], face[:, None]).max(1) < 0.5 * trunk) & (apart(face, hips) > trunk)
    legs = (apart(shoulders, knees) > trunk).filled(True) & (apart(shoulders, ankles) > trunk).filled(True)
    verdicts = (upper_body & legs & (apart(face, shoulders) < trunk)).compressed()
    return len(verdicts) > 0 and bool(verdicts.mean() > 0.6)
