"""Frame numbers from file names."""

import re
from collections.abc import Sequence

import numpy as np

from gaitfuse.errors import GaitfuseError

_NUMBER = re.compile(r"[0-9]{1,18}")


def frame_numbers(names: Sequence[str], source: object) -> np.ndarray:
    """The last number that differs among the names, as in `001-bg-01-000-017.png` or `00017_2d_pose.txt`."""
    found = [_NUMBER.findall(name) for name in names]
    if len(names) == 1:
        return np.array([int(found[0][-1]) if found[0] else 0])
    for name, own in zip(names, found, strict=True):
        if not own:
            raise GaitfuseError(f"{source}: {name} has no frame number in its name; rename it or move it away")
    for place in range(1, min(map(len, found), default=0) + 1):
        numbers = np.array([int(each[-place]) for each in found], np.int64)
        values, counts = np.unique(numbers, return_counts=True)
        if len(values) == len(names):
            return numbers
        if len(values) > 1:
            one, other = np.flatnonzero(numbers == values[counts.argmax()])[:2]
            raise GaitfuseError(f"{source}: {names[one]} and {names[other]} have the same frame number")
    if names:
        raise GaitfuseError(f"{source}: {names[0]} and {names[1]} have the same frame number")
    return np.empty(0, np.int64)
