import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gaitfuse import GaitfuseError, distances, score
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.evaluation.metrics import apply_protocol
from gaitfuse.evaluation.results import Scoring
from gaitfuse.scoring import distance

pytestmark = pytest.mark.filterwarnings("ignore::gaitfuse.errors.GaitfuseWarning")


def plain_distances(a, b):
    return np.linalg.norm(a[:, None].astype(float) - b, axis=-1).mean(-1)


def plain_cosine(a, b):
    a, b = (each / np.maximum(np.linalg.norm(each.astype(float), axis=2, keepdims=True), 1e-12) for each in (a, b))
    return 1 - (a[:, None] * b).sum(-1).mean(-1)


def on_a_line(*positions):
    return np.array(positions, np.float32).reshape(-1, 1, 1)


@pytest.mark.parametrize("protocol", ["ccpg", "ccpg-reid", "casia-b", "sustech1k", "gait3d"])
def test_scores_match_opengait_s(protocol, shared):
    data = np.load(shared / f"reference/{protocol.removesuffix('-reid')}.npz")
    found = score(data["embeddings"], data["people"], data["conditions"], data["views"], protocol, data.get("probe"))
    for condition, expected in json.loads((shared / "reference/scores.json").read_text())[protocol].items():
        assert {metric: found[condition][metric] for metric in expected} == pytest.approx(expected, abs=0.002)


def test_ccgr_mini_s_scores_match_opengait_s(shared):
    data = np.load(shared / "reference/ccgr-mini.npz")
    found = score(data["embeddings"], data["people"], data["conditions"], data["views"], "ccgr-mini", data["probe"])
    expected = json.loads((shared / "reference/ccgr-mini.json").read_text())["ccgr-mini"]["all"]
    assert {metric: found["all"][metric] for metric in expected} == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("offset", [0, 300])
def test_cosine_distances_are_the_mean_over_parts(offset, monkeypatch):
    monkeypatch.setattr(distance, "_COSINE_BLOCK", 11)
    a, b = (np.random.default_rng(n).normal(offset, 1, (n, 3, 7)).astype(np.float32) for n in (3, 30))
    b[5], b[26, 1], a[2, 1] = 2 * a[0], 0, 0
    np.testing.assert_allclose(distances(a, b, "cosine"), plain_cosine(a, b), rtol=2e-3, atol=1e-9)
    with pytest.raises(GaitfuseError, match="unknown distance 'cos'"):
        distances(a, b, "cos")


def plain_reranking(apart):
    """Zhong et al.'s method, step by step, on the distances of all pairs."""
    apart = apart / apart.max(1, keepdims=True)
    order, vectors = np.argsort(apart, kind="stable"), np.zeros_like(apart)

    def reciprocal(walk, k):
        return {other for other in order[walk, : k + 1] if walk in order[other, : k + 1]}

    for walk in range(len(apart)):
        own = reciprocal(walk, 6)
        others = (reciprocal(member, 3) for member in own)
        members = list(own.union(*(other for other in others if len(other & own) > 2 / 3 * len(other))))
        vectors[walk, members] = np.exp(-apart[walk, members]) / np.exp(-apart[walk, members]).sum()
    vectors = vectors[order[:, :6]].mean(1)
    overlap = np.minimum(vectors[:, None], vectors).sum(2)
    return 0.7 * (1 - overlap / (2 - overlap)) + 0.3 * apart


@pytest.mark.parametrize(("name", "walks"), [("euclidean", 120), ("cosine", 120), ("euclidean", 4)])
def test_reranking_in_blocks_gives_the_plain_method_s_distances(name, walks, monkeypatch):
    monkeypatch.setattr(distance, "_MAX_PROBES", 7)
    rng, people, probe = np.random.default_rng(0), np.arange(walks) // 8, np.arange(walks) % 3 == 1
    embeddings = rng.normal(size=(15, 2, 4))[people] + 0.7 * rng.normal(size=(walks, 2, 4))
    expected = plain_reranking({"euclidean": plain_distances, "cosine": plain_cosine}[name](embeddings, embeddings))
    labels = people, [""] * walks, [""] * walks, "retrieval", probe
    ranks = apply_protocol(embeddings, *labels, Scoring(name, rerank=True)).rows["all"].ranks
    expected = expected[probe][:, ~probe]
    np.testing.assert_allclose(ranks.nearest_distances[:, 0, :3], np.sort(expected)[:, :3], atol=1e-5)
    rank1 = 100 * np.mean(people[~probe][expected.argmin(1)] == people[probe])
    assert score(embeddings, *labels, distance=name, rerank=True)["all"]["rank1"] == pytest.approx(rank1)


def test_reranking_equal_embeddings_gives_numbers():
    found = score(np.ones((20, 1, 2)), np.arange(20) % 2, [""] * 20, [""] * 20, "retrieval", rerank=True)["all"]
    assert np.isfinite(list(found.values())).all()


@given(seed=st.integers(0, 999), rows=st.integers(1, 9), offset=st.sampled_from([0, 1000]))
def test_distances_are_the_mean_over_parts(seed, rows, offset):
    a, b = (np.random.default_rng([seed, n]).normal(offset, 1, (n, 3, 7)).astype(np.float32) for n in (rows, 600))
    b[5] = a[0]
    np.testing.assert_allclose(distances(a, b), plain_distances(a, b), rtol=1e-4)
    assert distances(a, b)[0, 5] == 0


@given(seed=st.integers(0, 999), coarse=st.booleans())
def test_counting_ranks_as_a_stable_sort_does(seed, coarse):
    rng = np.random.default_rng(seed)
    people, probe = np.r_[0, 0, rng.integers(8, size=58)], np.r_[True, False, rng.random(58) < 0.3]
    embeddings = rng.integers(4, size=(60, 2, 1)) if coarse else rng.normal(size=(60, 2, 4))  # coarse ones tie
    rows = []
    for row, person in zip(plain_distances(embeddings[probe], embeddings[~probe]), people[probe], strict=True):
        ranks = np.flatnonzero(people[~probe][np.argsort(row, kind="stable")] == person) + 1
        if len(ranks):
            rows.append(
                [
                    *(ranks[0] <= k for k in (1, 5, 10, 20)),
                    np.mean(np.arange(1, len(ranks) + 1) / ranks),
                    len(ranks) / ranks[-1],
                ]
            )
    found = score(embeddings, people, [""] * 60, [""] * 60, "retrieval", probe)["all"]
    assert list(found.values())[:6] == pytest.approx(100 * np.mean(rows, 0))


def test_blocks_of_probes_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(90, 2, 4)), rng.integers(9, size=90), [""] * 90, rng.integers(3, size=90), "cross-view"
    whole = score(*arguments)
    monkeypatch.setattr(distance, "_MAX_PROBES", 7)
    monkeypatch.setattr(distance, "_GALLERY_BLOCK", 11)
    for condition, scores in score(*arguments).items():
        assert scores == pytest.approx(whole[condition], abs=0.01)


def test_equal_error_rate():
    rng = np.random.default_rng(0)
    people, probe = np.arange(400) % 40, np.arange(400) < 120
    embeddings = rng.normal(size=(40, 2, 6))[people] + rng.normal(size=(400, 2, 6))
    apart, same = plain_distances(embeddings[probe], embeddings[~probe]), people[probe, None] == people[~probe]
    expected = min(max(np.mean(apart[~same] <= limit), np.mean(apart[same] > limit)) for limit in apart[same])
    found = score(embeddings, people, [""] * 400, [""] * 400, "retrieval", probe)["all"]["EER"]
    assert found == pytest.approx(100 * expected, abs=0.1)


def best_rate(wanted, unwanted, limit):
    """The largest share of `wanted` at or under a threshold that lets through at most `limit` of `unwanted`."""
    wanted, unwanted = np.array(wanted), np.array(unwanted)
    thresholds = [each for each in wanted[np.isfinite(wanted)] if np.mean(unwanted <= each) <= limit]
    return 100 * np.mean(wanted <= max(thresholds, default=-1))


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize(("protocol", "row"), [("retrieval", "all"), ("cross-view", "cross-view")])
def test_open_set_rates_match_a_search_over_every_threshold(protocol, row, coarse):
    rng = np.random.default_rng(0)
    people, views, probe = np.arange(400) % 40, rng.integers(3, size=400), np.arange(400) < 200
    probe |= people >= 35  # five people are in no gallery
    embeddings = 2 * rng.normal(size=(40, 1, 5))[people] + rng.normal(size=(400, 1, 5))
    embeddings = embeddings.round() if coarse else embeddings  # coarse ones tie
    genuine, impostor, mated, non_mated = [], [], [], []
    for walk in np.flatnonzero(probe):
        other_views = [~probe & (views == view) for view in range(3) if view != views[walk]]
        for gallery in other_views if protocol == "cross-view" else [~probe]:
            apart, same = plain_distances(embeddings[[walk]], embeddings[gallery])[0], people[gallery] == people[walk]
            genuine += [*apart[same]]
            impostor += [*apart[~same]]
            non_mated.append(apart[~same].min())
            if same.any():
                mated.append(apart.min() if same[apart.argmin()] else np.inf)
    found = score(embeddings, people, [""] * 400, views, protocol, probe)[row]
    for rate in (1, 0.1):  # from histograms, so a pair may fall on the other side
        assert found[f"TAR@FAR={rate}%"] == pytest.approx(best_rate(genuine, impostor, rate / 100), abs=0.2)
    for rate in (10, 3, 1):
        assert 0 < found[f"DIR@FPIR={rate}%"] == pytest.approx(best_rate(mated, non_mated, rate / 100))


def test_a_rate_needs_enough_trials_for_one_error():
    people = np.arange(20) % 10  # 20 searches, and 360 pairs of different people
    found = score(on_a_line(*people), people, [""] * 20, [""] * 20, "retrieval")["all"]
    assert {name: value for name, value in found.items() if "@" in name} == {"TAR@FAR=1%": 100, "DIR@FPIR=10%": 100}


def test_view_pairs_weigh_alike_and_an_absent_person_is_a_miss():
    walks = [("a", "0", 0, False), ("b", "0", 10, False), ("a", "90", 0, False)]  # b has no gallery walk at 90
    walks += [("a", "0", 1, True), ("a", "0", 2, True), ("a", "0", 9, True), ("b", "0", 8, True), ("b", "90", 9, True)]
    people, views, positions, probe = zip(*walks, strict=True)
    found = score(on_a_line(*positions), people, [""] * 8, views, "cross-view", np.array(probe))
    assert found["same-view"]["rank1"] == (75 + 0) / 2
    assert found["cross-view"]["rank1"] == (75 + 100) / 2


def test_without_a_list_each_walk_searches_all_the_others():
    assert score(on_a_line(0, 1, 1.5, 9), list("aabb"), [""] * 4, [""] * 4, "retrieval")["all"]["rank1"] == 50


def test_oumvlp_probes_with_walk_00():
    people, conditions, views = list("aabb" * 2), ["00"] * 4 + ["01"] * 4, ["000", "015"] * 4
    assert score(on_a_line(0, 0, 9, 4, 0, 0, 9, 9), people, conditions, views, "oumvlp")["NM"]["rank1"] == 75


def test_grew_s_distractors_have_a_row_of_their_own():
    conditions, probe = ["probe", "gallery", "gallery", "distractor"], np.array([True, False, False, False])
    found = score(on_a_line(0, 2, 5, 1), ["a", "a", "b", ""], conditions, [""] * 4, "grew", probe)
    assert (found["all"]["rank1"], found["with distractors"]["rank1"], found["with distractors"]["mAP"]) == (100, 0, 50)


def test_partial_data_is_scored_and_says_what_is_missing():
    labels = list("aabb" * 2), ["nm-01"] * 4 + ["bg-01"] * 4, ["000", "018"] * 3 + ["000", "036"]
    with pytest.warns(GaitfuseWarning) as warnings:
        found = score(on_a_line(0, 0, 9, 9, 1, 1, 8, 8), *labels, "casia-b")
    assert list(found) == ["BG"] and found["BG"]["rank1"] == 100
    assert [str(warning.message)[:32] for warning in warnings] == [
        "NM is left out: it has no probe ",
        "BG: 2 of 6 pairs of views have n",
        "CL is left out: it has no probe ",
    ]


def test_intervals_resample_people_and_not_walks():
    people, probe = np.arange(1020) % 20, np.arange(1020) >= 20
    positions = np.where(probe & (people < 10), 19, people)  # half of the people are always missed
    row = apply_protocol(on_a_line(*positions), people, [""] * 1020, [""] * 1020, "retrieval", probe).rows["all"]
    assert row.intervals()["rank1"] == pytest.approx(100 * np.array(binomtest(10, 20).proportion_ci()), abs=3)


def test_the_interval_of_five_people_covers_the_truth_19_times_in_20():
    rng, people, probe = np.random.default_rng(0), np.r_[np.arange(55) % 5, -1], np.arange(56) % 55 >= 5
    names, covered = [str(person) if person >= 0 else "" for person in people], []
    for _ in range(200):
        hits = (rng.random(56) < rng.beta(8, 2, 5)[people]) | ~probe  # a miss lies on the distractor
        row = apply_protocol(on_a_line(*np.where(hits, people, -1)), names, [""] * 56, [""] * 56, "retrieval", probe)
        low, high = row.rows["all"].intervals()["rank1"]
        covered.append((low <= 80 <= high, high - low))
    assert np.mean(covered, 0)[0] >= 0.95 and np.mean(covered, 0)[1] < 55


@pytest.mark.parametrize(
    ("embeddings", "protocol", "probe", "message"),
    [
        (on_a_line(0, np.nan, 2), "retrieval", None, "1 of 3 embeddings are not finite"),
        (on_a_line(0, 1), "retrieval", None, "2 embeddings and 3 people"),
        (on_a_line(0, 1, 2), "gait3d", None, "needs its list of probes"),
        (on_a_line(0, 1, 2), "retrieval", [0, 1, 2], "boolean mask"),
        (on_a_line(0, 1, 2), "ccpg", None, "the data's conditions are 'x'"),
        (on_a_line(0, 1, 2), "casiab", None, "unknown protocol"),
    ],
)
def test_mistakes_are_named(embeddings, protocol, probe, message):
    with pytest.raises(GaitfuseError, match=message):
        score(embeddings, ["a", "a", "b"], ["x"] * 3, ["0"] * 3, protocol, probe)
