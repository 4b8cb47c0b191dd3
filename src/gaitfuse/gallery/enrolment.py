"""What enrolment checks before it stores walks under a name."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gaitfuse.errors import GaitfuseError, SeveralPeopleError, format_list, warn
from gaitfuse.gallery.encoder import Encoder
from gaitfuse.names import Spellings, name_key
from gaitfuse.scoring.appearance import several_people_reason
from gaitfuse.scoring.distance import distances
from gaitfuse.scoring.domain import Domain
from gaitfuse.scoring.index import Index
from gaitfuse.scoring.scorer import Rules, Scorer
from gaitfuse.scoring.thresholds import MIN_FALSE_NAMES, Thresholds
from gaitfuse.walk import Walk

OVERRULE = "if that is wrong, add `chosen=True`"
_SOMEONE_ELSE_RATE = 0.002  # at which one enrolment of a new person is taken for someone who is enrolled
_MAX_COMPARED = 500


def keep_usable(walks: Sequence[Walk], encoder: Encoder) -> tuple[list[Walk], list[Walk]]:
    """The walks that can be judged, and the part of each to embed. If there is none, that is an error."""
    assessed = [(walk, encoder.assess(walk)) for walk in walks]
    problems = [f"{walk.name}: {problem}" for walk, (_, problem) in assessed if problem]
    if len(problems) == len(walks):
        raise GaitfuseError(f"{problems[0]}, so it cannot be enrolled")
    if problems:
        warn(f"not enrolled: {format_list(problems, 3)}")
    usable = [(walk, part) for walk, (part, problem) in assessed if not problem]
    return [walk for walk, _ in usable], [part for _, part in usable]


def one_person_problem(walks: Sequence[Walk]) -> str | None:
    """Why the labels or the recordings show that these are several people's walks, if they do."""
    spelling = Spellings()
    if len(labels := sorted({spelling(walk.person) for walk in walks} - {""})) > 1:
        return f"{walks[0].name}: seems to show several people: the walks are labelled {format_list(labels)}"
    tracks = defaultdict[str, dict[object, Walk]](dict)
    for walk in walks:
        if walk.track is not None or walk.clothes is not None:
            tracks[walk.source][walk.track or id(walk)] = walk
    for own in (list(each.values()) for each in tracks.values() if len(each) > 1):
        reason = several_people_reason(own)
        if not (reason or labels) and all(walk.clothes is None and walk.seconds is None for walk in own):
            reason = "it holds several tracks, and nothing shows that they are one person's"
        if reason:
            return f"{own[0].name}: seems to show several people: {reason}"
    return None


def check_labels(name: str, walks: Sequence[Walk]) -> None:
    if problem := one_person_problem(walks):
        raise SeveralPeopleError(f"{problem}; {OVERRULE}")
    for walk in walks:
        if name_key(walk.person) not in ("", name_key(name)):
            raise GaitfuseError(f"{walk.name}: is labelled {walk.person!r}, and not {name!r}; {OVERRULE}")


def check_alike(
    name: str, walks: Sequence[Walk], embeddings: np.ndarray, domains: Sequence[Domain], index: Index, known: Thresholds
) -> None:
    """Refuse walks that are further apart than one person's almost ever are. Only walks of one kind are compared."""
    for kind in known.any_camera_gap:
        new = [row for row, domain in enumerate(domains) if domain.kind == kind][:_MAX_COMPARED]
        old = [row for row in index.rows_of(name) if index.domains[row].kind == kind][-_MAX_COMPARED:]
        if not new:
            continue
        compared = np.concatenate([index.embeddings[old], embeddings[new]])
        apart, gap = distances(compared, compared), known.one_camera_gap[kind]
        # Within one recording neither camera nor clothes change, so one such pair is enough.
        recordings = [""] * len(old) + [walks[row].source if walks[row].track else "" for row in new]
        if len(unlike := np.flatnonzero((_are_equal(recordings) & (apart > gap)).any(1))):
            reason = "its walks are as unlike as strangers'"
            raise SeveralPeopleError(f"{recordings[unlike[0]]}: seems to show several people: {reason}; {OVERRULE}")
        cameras = [index.domains[row].camera for row in old] + [domains[row].camera for row in new]
        joined = _join(apart <= np.where(_are_equal(cameras), gap, known.any_camera_gap[kind]), max(len(old), 1))
        if not joined.all():
            odd = walks[new[int(np.argmin(joined)) - len(old)]]
            others = f"{name}'s walks" if old else walks[new[0]].name
            raise SeveralPeopleError(f"{odd.name}: seems to show another person: it is unlike {others}; {OVERRULE}")


def _are_equal(names: Sequence[str]) -> np.ndarray:
    """(N, N). An empty name equals nothing."""
    array = np.array(names)
    return (array[:, None] == array) & (array != "")


def _join(alike: np.ndarray, first: int) -> np.ndarray:
    """Which walks a chain of like walks joins to the `first` few."""
    joined = np.arange(len(alike)) < first
    while (grown := joined | alike[joined].any(0)).sum() > joined.sum():
        joined = grown
    return joined


def check_nobody_else(
    name: str, walks: Sequence[Walk], embeddings: np.ndarray, domains: Sequence[Domain], index: Index, rules: Rules
) -> None:
    """Refuse a walk that is named as another person even at a very strict threshold."""
    if not index.names:
        return
    comparison = Scorer(index, rules).compare(embeddings, [domain._replace(camera="") for domain in domains])
    answers = comparison.answers(max(_SOMEONE_ELSE_RATE / len(walks), MIN_FALSE_NAMES))
    for walk, answer in zip(walks, answers, strict=True):
        if answer >= 0 and index.names[answer] != name:
            raise GaitfuseError(f"{walk.name}: seems to show {index.names[answer]!r}, who is enrolled; {OVERRULE}")
