"""Whether the walks in one video can be one person's, before they are given one name."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gaitfuse.walk import Walk

_OTHER_CLOTHES = 12.0  # CIELAB units; one person's passes differ less, in the same light


def colour_difference(one: np.ndarray, other: np.ndarray) -> float:
    """Of the upper or the lower clothes, whichever differ more."""
    return float(np.linalg.norm(one - other, axis=-1).max())


def several_people_reason(walks: Sequence[Walk]) -> str | None:
    """Why one video's walks seem to be of several people, if they do."""
    for one, other in combinations(walks, 2):
        if max(one.span[0], other.span[0]) < min(one.span[1], other.span[1]):
            return "two people walk at the same time"
        if (
            one.clothes is not None
            and other.clothes is not None
            and colour_difference(one.clothes, other.clothes) > _OTHER_CLOTHES
        ):
            return "its walkers wear different clothes"
    return None
