"""The shipped model and the walk checks on real walks."""

import numpy as np
import pytest

from gaitfuse.data.importing import import_listing
from gaitfuse.io.layouts import list_walks
from gaitfuse.scoring.quality import assess_walk


@pytest.fixture(scope="module")
def psymo(unzipped, tmp_path_factory):
    return import_listing(list_walks(unzipped("psymo10") / "manifest.csv"), tmp_path_factory.mktemp("psymo") / "data")


def test_adapting_on_psymo(psymo, cli):
    result = cli("evaluate", "default", "--data", psymo.path, "--adapt", "test", "--json").json
    assert result["adapt"] == "test" and result["scores"]["cross-view"]["rank1"] >= 80


@pytest.mark.parametrize("modalities", [["silhouettes"], ["keypoints"], ["silhouettes", "keypoints"]])
def test_psymo_s_walks_are_judged(psymo, modalities):
    assert np.mean([assess_walk(walk, modalities).problem is None for walk in psymo]) >= 0.99
