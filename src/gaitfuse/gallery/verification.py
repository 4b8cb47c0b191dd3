"""Whether two sets of walks show one person: a gallery of one, which is never stored."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from gaitfuse.errors import GaitfuseError, SeveralPeopleError
from gaitfuse.gallery.encoder import Encoder
from gaitfuse.gallery.enrolment import one_person_problem
from gaitfuse.scoring.index import Index
from gaitfuse.scoring.scorer import NO_THRESHOLD, Scorer
from gaitfuse.walk import Walk


class Verification(TypedDict):
    distance: float
    threshold: float | None
    same: bool | None
    """None where there is no verdict."""
    reason: str | None
    """Why there is none."""


def verify_walks(one: Sequence[Walk], other: Sequence[Walk], encoder: Encoder, false_names: float) -> Verification:
    """The distance is from the second side's walks to the first side's person, averaged."""
    (first, first_problem), (second, second_problem) = (_usable(side, encoder) for side in (one, other))
    index = Index.build(encoder.embed(first), [""] * len(first), encoder.domains(first))
    comparison = Scorer(index, encoder.rules).compare(encoder.embed(second), encoder.domains(second))
    distance, threshold = float(comparison.neighbours.distances.mean()), float(comparison.thresholds(false_names).min())
    if reason := first_problem or second_problem or (NO_THRESHOLD if np.isnan(threshold) else None):
        return Verification(distance=distance, threshold=None, same=None, reason=reason)
    return Verification(distance=distance, threshold=threshold, same=distance <= threshold, reason=None)


def _usable(walks: Sequence[Walk], encoder: Encoder) -> tuple[list[Walk], str | None]:
    """The walks that can be judged. If there is none, all of them and the reason."""
    if not walks:
        raise GaitfuseError("each side needs a walk")
    if problem := one_person_problem(walks):
        raise SeveralPeopleError(f"{problem}; verifying takes one on each side")
    assessed = [encoder.assess(walk) for walk in walks]
    if usable := [part for part, problem in assessed if not problem]:
        return usable, None
    return list(walks), f"{walks[0].name}: {assessed[0].problem}"
