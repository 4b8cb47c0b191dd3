"""The rank of each probe's own person, by counting and not by sorting. Of equal distances the earlier walk wins."""

from typing import NamedTuple

import numpy as np

from gaitfuse.evaluation.open_set import PairCounts
from gaitfuse.jit import jit
from gaitfuse.scoring.distance import distance_blocks

# Positive floats sort as their bits do, so the top bits make histogram bins, each 0.012% wide.
_DROPPED_BITS = 10
_NO_WALK = 0x7F800000 << 32 | 0xFFFFFFFF  # the sort key of an infinite distance


class Ranks(NamedTuple):
    """The arrays are (probes, groups), for the groups of the gallery that are searched one by one."""

    first_match: np.ndarray
    """The rank of the nearest walk of the probe's person, from 1. It is 0 where the person is not in the group."""
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray
    nearest_walk: np.ndarray
    """The index of the nearest walk, whoever it shows."""
    genuine_distance: np.ndarray
    impostor_distance: np.ndarray
    """To the nearest walk of the same person, and of anyone else. They are infinite where there is none."""
    pairs: PairCounts


def rank(
    embeddings: np.ndarray,
    probes: np.ndarray,
    groups: list[np.ndarray],
    searched: np.ndarray,
    people: np.ndarray,
    sessions: np.ndarray,
) -> Ranks:
    """Search `groups` of walks for `probes`, where `searched` (probes, groups) says so.

    `people` and `sessions` have a number for each walk. A probe never sees its own person in its own session.
    """
    gallery, edges = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
    metrics = np.zeros((len(probes), len(groups), 3))
    keys = np.full((len(probes), len(groups), 2), _NO_WALK)
    histograms = np.zeros((2, 1 << (31 - _DROPPED_BITS)), np.int64)  # of genuine pairs, and of impostor pairs
    gallery_labels, farthest = (people[gallery], sessions[gallery]), 0
    for block, distances in distance_blocks(embeddings, probes, embeddings, gallery):
        probe_labels = people[probes[block]], sessions[probes[block]]
        bits = distances.view(np.int32)
        _rank_block(bits, edges, searched[block], probe_labels, gallery_labels, metrics[block], keys[block], histograms)
        farthest = max(farthest, int(bits.max()))
    first_match, precision, penalty = metrics.transpose(2, 0, 1)
    genuine, impostor = (keys >> 32).astype(np.int32).view(np.float32).transpose(2, 0, 1)
    nearest = gallery[np.minimum(keys.min(2) & 0xFFFFFFFF, len(gallery) - 1)]
    histograms = histograms[:, keys.min() >> 32 >> _DROPPED_BITS : (farthest >> _DROPPED_BITS) + 1]
    pairs = PairCounts(*histograms[:, histograms.any(0)])
    return Ranks(first_match.astype(np.int64), precision, penalty, nearest, genuine, impostor, pairs)


@jit()
def _rank_block(
    distance_bits: np.ndarray,
    edges: np.ndarray,
    searched: np.ndarray,
    probe_labels: tuple[np.ndarray, np.ndarray],
    gallery_labels: tuple[np.ndarray, np.ndarray],
    metrics: np.ndarray,
    nearest_keys: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Fills the last three. A walk's sort key is its distance's bits, and then its position in the gallery."""
    people, sessions = gallery_labels
    match_keys = np.empty(len(people), np.int64)
    impostors_before = np.empty(len(people) + 1, np.int64)  # between each match and the one before it
    for probe in range(len(distance_bits)):
        row, person, session = distance_bits[probe], probe_labels[0][probe], probe_labels[1][probe]
        for group in range(len(edges) - 1):
            if not searched[probe, group]:
                continue
            count = 0
            for walk in range(edges[group], edges[group + 1]):
                if people[walk] == person and sessions[walk] != session:
                    match_keys[count] = np.int64(row[walk]) << 32 | walk
                    histograms[0, row[walk] >> _DROPPED_BITS] += 1
                    count += 1
            matches = np.sort(match_keys[:count])
            impostors_before[: count + 1] = 0
            nearest_impostor = np.int64(_NO_WALK)
            for walk in range(edges[group], edges[group + 1]):
                if people[walk] != person:
                    key = np.int64(row[walk]) << 32 | walk
                    histograms[1, row[walk] >> _DROPPED_BITS] += 1
                    nearest_impostor = min(nearest_impostor, key)
                    if count and key < matches[count - 1]:
                        impostors_before[np.searchsorted(matches, key)] += 1
            position = 0
            for match in range(count):
                position += impostors_before[match] + 1
                metrics[probe, group, 1] += (match + 1) / position / count
            if count:
                metrics[probe, group, 0] = impostors_before[0] + 1
                metrics[probe, group, 2] = count / position
                nearest_keys[probe, group, 0] = matches[0]
            nearest_keys[probe, group, 1] = nearest_impostor
