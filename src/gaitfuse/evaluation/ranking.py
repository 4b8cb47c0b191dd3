"""Where each probe's own person ranks, by counting and not by sorting. Of equal distances the earlier walk wins."""

from typing import NamedTuple

import numpy as np

from gaitfuse.jit import jit
from gaitfuse.scoring.distance import distance_blocks

# Positive floats sort as their bits do, so the top bits make histogram bins, each 0.012% wide.
_DROPPED_BITS = 10


class Ranks(NamedTuple):
    """Each (probes, groups), for the gallery's groups searched one by one. Zero where the person is not in a group."""

    first: np.ndarray
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray
    nearest: np.ndarray
    """The row of the nearest walk, whoever it shows."""
    equal_error_rate: float


def rank(
    embeddings: np.ndarray,
    probes: np.ndarray,
    groups: list[np.ndarray],
    searched: np.ndarray,
    people: np.ndarray,
    sessions: np.ndarray,
) -> Ranks:
    """Search `groups` of rows for `probes`, where `searched` (probes, groups) says so.

    `people` and `sessions` are a number for each row. A probe never sees its own person in its own session.
    """
    gallery, edges = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
    outcomes = np.zeros((len(probes), len(groups), 4))
    histograms = np.zeros((2, 1 << (31 - _DROPPED_BITS)), np.int64)  # strangers, then the same person
    known = people[gallery], sessions[gallery]
    for block, distances in distance_blocks(embeddings, probes, embeddings, gallery):
        own = people[probes[block]], sessions[probes[block]]
        _count(distances.view(np.int32), edges, searched[block], own, known, outcomes[block], histograms)
    first, precision, penalty, nearest = outcomes.transpose(2, 0, 1)
    error_rate = _equal_error_rate(*histograms[:, histograms.any(0)])
    return Ranks(first.astype(np.int64), precision, penalty, gallery[nearest.astype(np.int64)], error_rate)


@jit()
def _count(
    distances: np.ndarray,
    edges: np.ndarray,
    searched: np.ndarray,
    own: tuple[np.ndarray, np.ndarray],
    known: tuple[np.ndarray, np.ndarray],
    outcomes: np.ndarray,
    histograms: np.ndarray,
) -> None:
    people, sessions = known
    matches, ahead = np.empty(len(people), np.int64), np.empty(len(people) + 1, np.int64)
    for probe in range(len(distances)):
        row, person, session = distances[probe], own[0][probe], own[1][probe]
        for group in range(len(edges) - 1):
            if not searched[probe, group]:
                continue
            count = 0
            for walk in range(edges[group], edges[group + 1]):
                if people[walk] == person and sessions[walk] != session:
                    matches[count] = np.int64(row[walk]) << 32 | walk  # the distance, then the position
                    histograms[1, row[walk] >> _DROPPED_BITS] += 1
                    count += 1
            ordered = np.sort(matches[:count])
            ahead[: count + 1] = 0
            nearest = ordered[0] if count else np.iinfo(np.int64).max
            for walk in range(edges[group], edges[group + 1]):
                if people[walk] != person:
                    key = np.int64(row[walk]) << 32 | walk
                    histograms[0, row[walk] >> _DROPPED_BITS] += 1
                    nearest = min(nearest, key)
                    if count and key < ordered[count - 1]:
                        ahead[np.searchsorted(ordered, key)] += 1
            position, outcome = 0, outcomes[probe, group]
            for match in range(count):
                position += ahead[match] + 1
                outcome[0] = outcome[0] or position
                outcome[1] += (match + 1) / position / count
                outcome[2] = count / position
            outcome[3] = min(nearest & 0xFFFFFFFF, edges[group + 1] - 1)


def _equal_error_rate(strangers: np.ndarray, genuine: np.ndarray) -> float:
    """Where as many strangers' pairs are accepted as genuine pairs are refused, from histograms of their distances."""
    if not strangers.any() or not genuine.any():
        return float("nan")
    accepted = np.r_[0, strangers.cumsum()] / strangers.sum()
    refused = 1 - np.r_[0, genuine.cumsum()] / genuine.sum()
    return float(np.interp(0, accepted - refused, accepted))
