"""A run's folder: resuming, fine-tuning, older formats, and the user's own files."""

import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from helpers import QUICK, relative_error, write
from safetensors.torch import load_file
from training_helpers import assert_same_weights, cancelled_at, flat

from gaitfuse import GaitfuseError, GaitfuseWarning, OutputExistsError, create_model, train
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.models.file import load_model, read_tensors, save_model, write_tensors
from gaitfuse.training import recipe as recipe_module
from gaitfuse.training.recipe import load_recipe
from gaitfuse.training.run import run_folder

FORMATS = Path(__file__).parent / "formats"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_goes_on_only_as_itself(dataset, tmp_path):
    train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK)
    for change, message in {"seed": "seed was 0, not 1", "loss.margin": "margin was 0.2, not 1"}.items():
        with pytest.raises(OutputExistsError, match=message):
            train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK | {change: 1})
    with pytest.raises(OutputExistsError, match="on other data"):
        train("gaitcsf-tiny", simulate_dataset(tmp_path / "other", 4), tmp_path / "run", **QUICK)
    assert load_model(train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK | {"steps": 5})).card.step == 5


def test_a_simulated_run_notices_another_simulator(tmp_path, monkeypatch):
    train("default", None, tmp_path, **QUICK | {"steps": 1})
    monkeypatch.setattr("gaitfuse.simulation.config.VERSION", 99)
    with pytest.warns(GaitfuseWarning, match="earlier simulator"):
        assert load_model(train("default", None, tmp_path, **QUICK)).card.step == 3


@pytest.mark.parametrize("step", [2, 3])
def test_a_cancelled_run_is_saved_and_resumes(step, dataset, model_file, tmp_path):
    with cancelled_at(step):
        train("gaitcsf-tiny", dataset, tmp_path, **QUICK)
    assert load_model(tmp_path / "model.safetensors").card.step == step
    assert_same_weights(train("gaitcsf-tiny", dataset, tmp_path, **QUICK), model_file)


def test_threads_that_train_at_once_do_not_disturb_each_other(dataset, model_file, tmp_path):
    before = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda name: train("gaitcsf-tiny", dataset, tmp_path / name, **QUICK), "abc"))
    for model in models:
        assert_same_weights(model, model_file)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "name", ["recipe.json", "logs/notes.txt", "model.safetensors", "checkpoint.safetensors", "results.csv"]
)
def test_a_folder_with_a_user_s_file_is_refused(name, dataset, tmp_path):
    write(tmp_path / "recipe.json", {"model": "mine", "steps": 5})
    write(tmp_path / name, "mine")
    before = contents(tmp_path)
    with pytest.raises(OutputExistsError, match="is not a run"):
        train("gaitcsf-tiny", dataset, tmp_path, **QUICK)
    assert contents(tmp_path) == before


def test_resuming_keeps_the_files_that_a_user_added(dataset, tmp_path):
    mine = [write(tmp_path / name, "mine") for name in (".gitignore", ".notes.tmp", ".lock")]
    train("gaitcsf-tiny", dataset, tmp_path, **QUICK | {"steps": 1})
    mine += [write(tmp_path / name, "mine") for name in ("logs/notes.txt", ".model.safetensors.bak")]
    model = train("gaitcsf-tiny", dataset, tmp_path, **QUICK | {"steps": 2})
    assert all(path.read_text() == "mine" for path in mine)
    save_model(create_model("gaitcsf-lite"), model)
    replaced = model.read_bytes()
    with pytest.raises(OutputExistsError, match="is not from this run's checkpoint"):
        train("gaitcsf-tiny", dataset, tmp_path, **QUICK)
    assert model.read_bytes() == replaced


def test_a_run_is_private_and_its_model_names_no_one(dataset, model_file, tmp_path):
    first = shutil.copy(model_file, tmp_path / "clinic-patients.safetensors")
    model = train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK, init=first)
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [model.parent, *model.parent.rglob("*")])
    assert b"clinic-patients" not in model.read_bytes() and not load_model(model).card.people


def test_fine_tuning_starts_from_the_given_model(dataset, model_file, tmp_path):
    tuned = train("gaitmaff-tiny", dataset, tmp_path, **QUICK, init=model_file, optimizer={"learning_rate": 1e-6})
    assert 0 < relative_error(flat(tuned), flat(model_file)) < 1e-4
    card = load_model(tuned).card
    assert card.recipe["model"] == card.name == "gaitcsf-lite" and card.recipe["architecture"] == card.architecture


def test_a_change_to_the_first_model_is_applied(dataset, model_file, tmp_path):
    text = f'extends = "gaitmaff-tiny"\ninit = {json.dumps(str(model_file))}\narchitecture.temporal_pooling = "max"'
    in_a_file = train(write(tmp_path / "mine.toml", text), dataset, tmp_path / "a", **QUICK)
    changes = QUICK | {"init": model_file, "architecture.temporal_pooling": "max"}
    for steps in (2, 3):
        model = load_model(train("gaitcsf-tiny", dataset, tmp_path / "b", **changes | {"steps": steps}))
        assert model.card.changes["architecture.temporal_pooling"] == ("mean", "max")
    assert model.over_time.mode == load_model(in_a_file).over_time.mode == "max"
    with pytest.raises(OutputExistsError, match="temporal_pooling was max"):
        train("gaitcsf-tiny", dataset, tmp_path / "b", **QUICK, init=model_file)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("architecture.embedding", 16, "architecture.embedding cannot be changed with init .* head.weight"),
        ("architecture.gem_exponent", 3, "gives the first value of gem.exponent"),
        ("architecture.cfs", False, "unknown key 'cfs'"),
        ("model", "gaitcsf-lite", "model cannot be changed with init"),
    ],
)
def test_a_change_that_the_first_weights_do_not_allow_is_refused(key, value, message, dataset, tmp_path):
    save_model(create_model("gaitmaff-lite", widths=(4, 4, 4)), first := tmp_path / "first.safetensors")
    with pytest.raises(GaitfuseError, match=message):
        train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK | {"init": first, key: value})
    assert not (tmp_path / "run").exists()


def test_a_resumed_run_knows_its_first_model_by_its_weights(dataset, model_file, tmp_path):
    def tune(init, steps):
        return load_model(train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK | {"steps": steps, "init": init}))

    tune(model_file, 1)
    moved = Path(shutil.copy(model_file, tmp_path / "moved.safetensors"))
    assert tune(moved, 2).card.step == 2
    with pytest.raises(OutputExistsError, match=r"init was .*, not default"):
        tune("default", 3)
    save_model(create_model("gaitcsf-lite"), moved)
    with pytest.raises(OutputExistsError, match="had other weights"):
        tune(moved, 3)
    moved.unlink()
    assert tune(moved, 3).card.step == 3


@pytest.mark.filterwarnings("ignore:.*began without the change")
@pytest.mark.parametrize("run", ["v1/tuned-run", "v2/run"])
def test_a_stored_run_resumes_as_the_release_that_wrote_it_would(run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMATS / "v1", tmp_path / "v1"))
    folder = shutil.copytree(FORMATS / run, tmp_path / "stored")
    before = load_file(folder / "model.safetensors")
    expected = load_file(folder / "model-at-step-7.safetensors")
    found = load_file(train(folder / "recipe.toml", "data", folder, device="cpu", steps=7))
    names = [name for name in expected if expected[name].is_floating_point()]
    moved, due = (torch.cat([(model[name] - before[name]).flatten() for name in names]) for model in (found, expected))
    assert relative_error(moved, due) < 1e-3
    assert load_model(train(folder / "recipe.toml", "data", folder, device="cpu", steps=8)).card.step == 8


def test_a_run_on_the_first_simulator_goes_on_from_its_weights(tmp_path):
    folder = shutil.copytree(FORMATS / "v1/simulated-run", tmp_path / "stored")
    before = flat(folder / "model.safetensors")
    with pytest.warns(GaitfuseWarning, match="earlier simulator"):
        path = train(folder / "recipe.toml", None, folder, device="cpu", steps=7)
    assert load_model(path).card.step == 7 and 0 < relative_error(flat(path), before) < 0.1


def test_a_change_that_version_1_ignored_is_reported_and_not_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMATS / "v1", tmp_path / "v1"))
    with pytest.warns(GaitfuseWarning, match="without the change to architecture.temporal_pooling"):
        card = load_model(train("tuned-run/recipe.toml", "data", "tuned-run", steps=6)).card
    assert card.architecture["temporal_pooling"] == card.recipe["architecture"]["temporal_pooling"] == "max"


def test_a_study_finds_the_runs_that_it_began_under_other_names(tmp_path):
    earlier = shutil.copytree(FORMATS / "v1/run", tmp_path / "gaitcsf-lite-0123abcd-seed0")
    assert run_folder(tmp_path, load_recipe(FORMATS / "v1/recipe.toml")) == earlier
    assert not run_folder(tmp_path, load_recipe(FORMATS / "v1/recipe.toml", {"loss.margin": 1})).exists()


@contextmanager
def upgraded(**changes):
    """As after a release that changes the shipped recipes."""
    read_toml = recipe_module.read_toml

    def read(name, folder):
        return read_toml(name, folder) | (changes if name == "gaitcsf-tiny" else {})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe_module, "read_toml", read)
        yield


@pytest.mark.parametrize("extended", [False, True])
def test_a_run_keeps_the_shipped_recipe_that_it_began_under(extended, dataset, model_file, tmp_path):
    recipe = write(tmp_path / "mine.toml", 'extends = "gaitcsf-tiny"') if extended else "gaitcsf-tiny"
    with cancelled_at(1):
        train(recipe, dataset, tmp_path / "run", **QUICK)
    with pytest.raises(OutputExistsError, match=r"optimizer\.name was adamw"):
        train(recipe, dataset, tmp_path / "run", batch={"people": 2})
    with upgraded(optimizer={"name": "sgd"}, architecture={"embedding": 8}, epochs=0.1):
        with cancelled_at(2):
            train(recipe, dataset, tmp_path / "run", **QUICK)
        assert_same_weights(train(recipe, dataset, tmp_path / "run"), model_file)
        assert load_model(tmp_path / "run/model.safetensors").card.changes == load_model(model_file).card.changes
        with pytest.raises(OutputExistsError, match="seed was 0, not 1"):
            train(recipe, dataset, tmp_path / "run", seed=1)
        if extended:
            with pytest.raises(OutputExistsError, match="model was gaitcsf-lite"):
                train(write(recipe, 'extends = "gaitmaff-tiny"'), dataset, tmp_path / "run", **QUICK)


def test_a_run_of_an_earlier_release_resumes_by_the_shipped_recipe_s_name(tmp_path):
    folder = shutil.copytree(FORMATS / "v2/run", tmp_path / "run")
    tensors, header = read_tensors(folder / "checkpoint.safetensors", "a checkpoint")
    header = json.loads(header)
    header["card"]["recipe_name"] = "gaitcsf-lite"
    write_tensors(tmp_path / "renamed", tensors, json.dumps(header))
    (tmp_path / "renamed").replace(folder / "checkpoint.safetensors")
    twin = shutil.copytree(FORMATS / "v2/run", tmp_path / "twin")
    by_name, by_file = (
        flat(train(recipe, FORMATS / "v1/data", run, device="cpu", steps=7))
        for recipe, run in (("gaitcsf-lite", folder), (twin / "recipe.toml", twin))
    )
    assert torch.equal(by_name, by_file)


def test_chosen_steps_are_kept_as_runs_of_their_own(dataset, model_file, tmp_path):
    with pytest.warns(GaitfuseWarning, match="step 9 is not kept"):
        last = train("gaitcsf-tiny", dataset, tmp_path, **QUICK, machine={"keep": [2, 9]})
    assert_same_weights(last, model_file)
    assert load_model(tmp_path / "step-2/model.safetensors").card.step == 2
    assert_same_weights(train("gaitcsf-tiny", dataset, tmp_path / "step-2", **QUICK), model_file)
    mine = write(tmp_path / "step-4/notes.txt", "mine")
    with pytest.raises(OutputExistsError, match="step-4: already exists"):
        train("gaitcsf-tiny", dataset, tmp_path, **QUICK | {"steps": 4, "machine.keep": [4]})
    assert mine.read_text() == "mine"
