"""What version 1 stored must open whole in every release. Never regenerate `formats/v1`: add a folder beside it."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from gaitfuse import Dataset, Gallery, Recognizer, train
from gaitfuse.models.file import load_model


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "formats/v1", tmp_path / "v1")


def test_the_data_set_and_the_model(stored):
    dataset, expected = Dataset(stored / "data"), np.load(stored / "expected.npz")
    assert [(walk.person, walk.view, len(walk)) for walk in dataset] == [
        (name, view, 3) for name in "abc" for view in ("000", "045")
    ]
    np.testing.assert_allclose(
        Recognizer.load(stored / "run/model.safetensors").embed(dataset), expected["embeddings"], atol=1e-4
    )


def test_the_run_resumes(stored):
    model = load_model(train(stored / "recipe.toml", stored / "data", stored / "run", device="cpu", steps=3))
    np.testing.assert_allclose(
        model.head.weight.detach(), np.load(stored / "expected.npz")["head_at_step_3"], atol=1e-4
    )


def test_the_gallery(stored):
    dataset = Dataset(stored / "data")
    with Gallery.open(stored / "people.db", Recognizer.load(stored / "run")) as gallery:
        for walk, match in zip(dataset, gallery.identify(dataset), strict=True):
            assert match.person == walk.person and match.threshold == pytest.approx(
                np.load(stored / "expected.npz")["threshold"]
            )
            kept = gallery.walk(match.candidates[0].walk)
            np.testing.assert_equal((kept.silhouettes, kept.keypoints), (walk.silhouettes, walk.keypoints))


def test_a_newer_version_is_refused_by_name(stored, cli):
    def refusals():
        yield cli("train", stored / "recipe.toml", "--data", data, "--out", stored / "run").error
        yield cli("model", "info", stored / "run").error
        yield cli("data", "check", stored / "data").error
        yield cli("gallery", "list", "--gallery", stored / "people.db").error

    data = shutil.copytree(stored / "data", stored / "intact")
    for name in ("data/dataset.json", "run/model.safetensors", "run/checkpoint.safetensors"):
        content = (stored / name).read_bytes()
        (stored / name).write_bytes(
            content.replace(b'version": 1', b'version": 9').replace(b'version\\":1', b'version\\":9')
        )
    with sqlite3.connect(stored / "people.db") as gallery:
        gallery.execute("PRAGMA user_version = 9")
    assert all("has format version 9" in refusal for refusal in refusals())
