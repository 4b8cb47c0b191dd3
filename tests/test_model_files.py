"""Model files and exports of each format version, and what a file may reveal.

Release 0.2.0 wrote `formats/v1-models`, and embedded the second walk of `formats/v1/data`. Never regenerate it.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from gaitfuse import Dataset, Recognizer, create_model
from gaitfuse.inference.export import export_onnx
from gaitfuse.models.card import walk_digests
from gaitfuse.models.file import load_model, save_model
from gaitfuse.models.migration import migrate_recipe
from gaitfuse.models.registry import resolve_architecture

FORMATS = Path(__file__).parent / "formats"
CASES = [json.loads(line) for line in (FORMATS / "v1-models/cases.jsonl").read_text().splitlines()]
EVERY_FLAG = CASES[15]


def write_version_1(case, path):
    save_file(load_file(FORMATS / "v1-models" / case["weights"]), path, {"gaitfuse": json.dumps(case["card"])})
    return path


def assert_as_released(path, case):
    recognizer, walk = Recognizer.load(path, "cpu"), Dataset(FORMATS / "v1/data")[1]
    walks = [walk, replace(walk, keypoints=None), replace(walk, silhouettes=None)][: len(case["embeddings"])]
    np.testing.assert_allclose(recognizer.embed(walks), case["embeddings"], rtol=1e-4, atol=1e-5)
    assert recognizer.fingerprint == case["fingerprint"]


@pytest.mark.parametrize("case", CASES)
def test_a_version_1_model_keeps_its_embeddings_and_fingerprint(case, tmp_path):
    model = load_model(write_version_1(case, tmp_path / "old.safetensors"))
    assert_as_released(tmp_path / "old.safetensors", case)
    save_model(model, tmp_path / "new.safetensors")
    assert_as_released(tmp_path / "new.safetensors", case)
    recipe = model.card.recipe
    assert recipe == migrate_recipe(case["card"]["recipe"]) == migrate_recipe(recipe)
    assert resolve_architecture(recipe["model"], recipe["architecture"]) == model.card.architecture


def test_a_version_1_export_runs():
    assert_as_released(FORMATS / "v1-models/every-flag.onnx", EVERY_FLAG)


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_a_version_2_model_keeps_its_embeddings_and_fingerprint(name):
    assert_as_released(FORMATS / "v2/models" / name, json.loads((FORMATS / "v2/models/expected.json").read_text()))


def test_an_old_model_gives_up_its_names_and_paths_when_it_is_saved_or_exported(tmp_path):
    old = write_version_1(EVERY_FLAG, tmp_path / "old.safetensors")
    model = load_model(old)
    assert model.card.was_trained_on("ada", []) and not model.card.was_trained_on("grace", [])
    save_model(model, tmp_path / "new.safetensors")
    export_onnx(model, tmp_path / "new.onnx")
    assert_as_released(tmp_path / "new.onnx", EVERY_FLAG)
    for secret in (hashlib.sha256(b"ada").hexdigest()[:12].encode(), b"/home/ada", b"first.safetensors"):
        assert secret in old.read_bytes()
        assert all(secret not in (tmp_path / name).read_bytes() for name in ("new.safetensors", "new.onnx"))
    assert b".py" not in (tmp_path / "new.onnx").read_bytes()


def test_a_training_person_is_known_by_a_walk_and_not_by_a_name(walks):
    card = create_model("gaitflex").card.updated(training_walks=walk_digests(walks[3]))
    assert card.was_trained_on("renamed", walks)
    assert card.was_trained_on("", [replace(walks[3], keypoints=None)])
    assert not card.was_trained_on(walks[3].person, walks[:3])
