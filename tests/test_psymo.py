"""The shipped model and the walk checks on real walks."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import compress
from operator import attrgetter

import numpy as np
import pytest

from gaitfuse import GaitfuseError, Gallery, Recognizer, evaluate
from gaitfuse.data.importing import import_listing
from gaitfuse.io.layouts import list_walks
from gaitfuse.scoring.quality import assess_walk


@pytest.fixture(scope="module")
def psymo(unzipped, tmp_path_factory):
    return import_listing(list_walks(unzipped("psymo10") / "manifest.csv"), tmp_path_factory.mktemp("psymo") / "data")


def test_gei_on_psymo(psymo):
    scores = evaluate("gei", psymo)["scores"]
    assert len(psymo) == 480
    assert (scores["same-view"]["rank1"], scores["cross-view"]["rank1"]) == pytest.approx((60, 13), abs=3)


def test_the_default_model_on_psymo(psymo, recognizer):
    """The figures of docs/default-model.md."""
    scores = evaluate(recognizer, psymo)["scores"]
    assert (scores["same-view"]["rank1"], scores["cross-view"]["rank1"]) == pytest.approx((93, 64), abs=1)


def test_adapting_on_psymo(psymo, recognizer):
    result = evaluate(recognizer, psymo, adapt="test")
    assert result["adapt"] == "test" and result["scores"]["cross-view"]["rank1"] >= 80


@pytest.mark.parametrize("modalities", [["silhouettes"], ["keypoints"], ["silhouettes", "keypoints"]])
def test_psymo_s_walks_are_judged(psymo, modalities):
    assert np.mean([assess_walk(walk, modalities).problem is None for walk in psymo]) >= 0.99


class _Remembering:
    """The default model, which embeds each walk only once."""

    def __init__(self):
        self._recognizer, self._embeddings = Recognizer.load(), {}
        self.card, self.shape, self.fingerprint = attrgetter("card", "shape", "fingerprint")(self._recognizer)

    def embed(self, walks):
        for walk in walks:
            if (key := (walk.source, len(walk))) not in self._embeddings:
                self._embeddings[key] = self._recognizer.embed([walk])[0]
            yield self._embeddings[key]


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(_Remembering())


def test_naming_people_across_psymo_s_cameras(psymo, recognizer, tmp_path):
    """Half of the people are enrolled from one camera. The shipped thresholds were fitted to these walks too."""
    walks, counts = list(psymo), defaultdict(Counter)
    people, first = sorted({walk.person for walk in walks}), [record.role == "gallery" for record in psymo.records]
    for number, (enrolled, camera) in enumerate([(people[::2], "00"), (people[1::2], "45"), (people[::2], "90")]):
        gallery = Gallery.open(tmp_path / f"{number}.db", recognizer)
        for person in enrolled:
            own = [walk for walk in compress(walks, first) if (walk.person, walk.view) == (person, camera)]
            assert gallery.enroll(person, own) == 2
        for state in ("default", "adapted"):
            if state == "adapted":
                gallery.adapt(replace(walk, person="") for walk in walks)
            for name, outcomes in gallery.test(walks).cameras.items():
                counts[state, name == camera].update(outcomes)
    least_named = {("default", False): 0.08, ("adapted", False): 0.3, ("default", True): 0.5, ("adapted", True): 0.5}
    for case, own in counts.items():
        assert own["right"] >= least_named[case] * (own["right"] + own["wrong"] + own["unknown"]), (case, own)
        assert own["strangers_named"] <= 0.05 * own["strangers_unknown"], (case, own)


@pytest.mark.parametrize(
    "people", [["000"] * 3, ["003"] * 3, ["001", "002", "003"], ["004 005 006", "007 008 009", "000 001 002"]]
)
def test_a_few_of_psymo_s_people_teach_nothing(people, psymo, recognizer, tmp_path):
    seen = dict(zip(("00", "45", "90"), people, strict=True))
    (gallery := Gallery.open(tmp_path / "a.db", recognizer)).enroll(psymo[2].person, psymo[2])
    with pytest.raises(GaitfuseError, match="held back"):
        gallery.adapt(walk for walk in psymo if walk.person in seen[walk.view])
