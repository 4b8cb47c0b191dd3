import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import COMMAND, QUICK, QUICK_OPTIONS, relative_error, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_helpers import assert_same_weights, flat, start_training

from gaitfuse import Dataset, GaitfuseError, ablate, evaluate, train
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.models.file import load_model
from gaitfuse.training.distributed import Distributed
from gaitfuse.training.losses import triplet_loss
from gaitfuse.training.plan import make_plan
from gaitfuse.training.recipe import Recipe, list_shipped, load_recipe, read_layers, read_toml
from gaitfuse.training.study import plan_study
from gaitfuse.training.train_step import TrainStep


@pytest.mark.parametrize("name", list_shipped("recipes"))
def test_shipped_recipes_load(name):
    recipe = load_recipe(name)
    assert recipe.learning_rate(recipe.steps - 1) < recipe.optimizer.learning_rate / 9


def test_the_papers_schedules():
    maff, csf = load_recipe("gaitmaff-ccpg"), load_recipe("gaitcsf-grew")
    assert [maff.learning_rate(step) for step in (0, 19_999, 20_000, 40_000, 70_000)] == pytest.approx(
        [0.01, 0.01, 1e-3, 1e-4, 1e-5]
    )
    assert (maff.steps, maff.batch.people, maff.batch.walks, maff.batch.order) == (80_000, 8, 16, "ordered")
    assert (csf.steps, csf.learning_rate(0), csf.batch.people, csf.batch.walks) == (180_000, 0.05, 32, 2)


def test_recipes_reject_what_they_do_not_know(tmp_path):
    for text, message in {
        'model = "gaitcsf"\nsteps = 5\n[batch]\npeeple = 3': "unknown key 'batch.peeple'",
        'extends = "gaitcsf-lite"\n[architecture]\nwidth = 3': "unknown key 'width'",
        'extends = "gaitcsf-lite"\nsteps = "many"': "steps: Input should be a valid integer",
        'extends = "mine.toml"': "extends itself",
        'extends = "gaitcsf-lite"\nloss.tripplet = 1': "unknown key 'loss.tripplet'; load the plug-in",
        'extends = "gaitcsf-lite"\nloss.triplet.margn = 1': "loss.triplet: unknown key 'margn'",
        'extends = "gaitcsf-lite"\nloss.margin = -1': "margin: Input should be greater than or equal to 0",
        'extends = "gaitcsf-lite"\naugment.flip = 2': "augment.flip: its probability is a number from 0 to 1",
        'extends = "gaitcsf-lite"\nloss = 2': "loss",
        "steps = 5": "needs a model",
        "steps = = 3": "is not valid TOML",
    }.items():
        with pytest.raises(GaitfuseError, match=f"mine.toml.*{message}"):
            load_recipe(write(tmp_path / "mine.toml", text))


def test_short_keys_and_full_keys_are_one_setting(tmp_path):
    text = (
        'extends = "gaitcsf-lite"\n[loss]\ntriplet = 2\nmargin = 0.5\n[augment.rotation]\nprobability = 1\ndegrees = 5'
    )
    recipe = load_recipe(write(tmp_path / "mine.toml", text), {"loss.triplet.margin": 0.3, "augment.rotation": 0.4})
    assert recipe.loss["triplet"] == {"weight": 2, "margin": 0.3}
    assert recipe.augment["rotation"] == {"probability": 0.4, "degrees": 5}


def test_epochs_shorten_a_run_on_few_walks_unless_steps_are_given(tmp_path):
    base = write(tmp_path / "base.toml", 'extends = "gaitcsf-tiny"\nsteps = 1000\nepochs = 10\nbatch.people = 8')
    assert [load_recipe(base).fitted_to(walks, 20).steps for walks in (16, 320, 1600, 16_000)] == [100, 200, 1000, 1000]
    assert load_recipe(base).fitted_to(160, people=4).steps == 200
    longer = write(tmp_path / "longer.toml", 'extends = "base.toml"\nsteps = 700')
    assert (
        load_recipe(longer).fitted_to(160, 20).steps
        == load_recipe(base, {"steps": 700}).fitted_to(160, 20).steps
        == 700
    )


def test_some_keys_apply_only_from_the_shipped_model(tmp_path):
    mine = write(
        tmp_path / "mine.toml", 'extends = "gaitcsf-tiny"\nseed = 1\n[from_default]\nseed = 2\nloss.margin = 3'
    )
    assert [load_recipe(mine, {"init": init}).seed for init in (None, "other.safetensors", "default")] == [1, 1, 2]
    recipe = load_recipe(mine, {"init": "default", "seed": 5})
    assert (recipe.seed, recipe.loss["triplet"]["margin"]) == (5, 3)


def test_some_keys_apply_only_to_few_people(dataset, tmp_path):
    text = 'extends = "gaitcsf-tiny"\nseed = 1\nfew_people.seed = 2\n[from_default]\nseed = 3\nfew_people.seed = 4'
    mine = write(tmp_path / "mine.toml", text)
    cases = [
        read_layers(mine, {"init": init})._replace(people=people) for init in (None, "default") for people in (20, 19)
    ]
    assert [layers.recipe().seed for layers in cases] == [1, 2, 3, 4]
    card = load_model(train(mine, dataset, tmp_path / "run", **QUICK)).card
    assert card.recipe["seed"] == 2 and "seed" not in card.changes


@pytest.mark.parametrize("people", [5, 74])
def test_both_lite_recipes_fine_tune_the_shipped_model_alike(people):
    recipes = (
        read_layers(each, {"init": "default"})._replace(people=people).recipe()
        for each in ("gaitmaff-lite", "gaitcsf-lite")
    )
    assert not Recipe.differences(*recipes)


def test_several_data_sets_share_each_batch_and_no_triplet(dataset, tmp_path):
    other = simulate_dataset(tmp_path / "other", 4, seed=1, test_people=2)
    recipe = load_recipe("gaitcsf-tiny", QUICK | {"batch.people": 6, "loss": {"triplet": 1, "contrastive": 0}})
    processes = Distributed(torch.device("cpu"))
    plan = make_plan("", read_layers("gaitcsf-tiny"), recipe, [dataset, other], processes)
    source = plan.batches.source
    walks, labels, _ = source.sample(recipe.batch, 3, np.arange(12), np.random.default_rng(0))
    assert [walk.person[:4] for walk in walks] == ["sim0"] * 8 + ["sim1"] * 4
    assert len({*zip(labels, (walk.person for walk in walks), strict=True)}) == len(set(labels)) == 6

    objective = TrainStep(plan.model, recipe, source, processes, None).objective
    embeddings, labels = torch.randn(12, *plan.model.spec.shape), torch.from_numpy(labels)
    own = [triplet_loss(embeddings[rows], labels[rows])[0] for rows in (slice(8), slice(8, 12))]
    assert objective([embeddings], labels)[1]["triplet"] == pytest.approx((2 * own[0] + own[1]) / 3)


def test_training_on_several_data_sets(dataset, cli, tmp_path):
    other = simulate_dataset(tmp_path / "other", 4, seed=1, test_people=2).path
    command = "train", "gaitcsf-tiny", "--out", tmp_path / "run", "--data", dataset.path, *QUICK_OPTIONS
    assert "at least 4, two for each data set" in cli(*command, "--data", other).error
    assert "is given twice" in cli(*command, "--data", dataset.path).error
    command += "--set", "batch.people=4", "--set", "validation.every=3"
    printed = cli(*command, "--data", other).err
    assert f"3 held-out people in {dataset.path}" in printed and f"2 held-out people in {other}" in printed
    assert "on other data" in cli(*command).error


def test_training_learns_people_it_never_saw(tmp_path):
    dataset = simulate_dataset(tmp_path / "data", 90, test_people=30)
    model = train("demo", dataset, tmp_path / "run", steps=100, architecture={"inputs": "silhouettes"})
    trained, gei = (evaluate(each, dataset)["scores"]["cross-view"]["rank1"] for each in (model, "gei"))
    assert trained >= 1.5 * gei


NARROW = {"architecture.widths": [16, 16, 16], "architecture.context": 16, "architecture.keypoint_width": 16}


@pytest.mark.parametrize(("recipe", "sizes"), [("gaitmaff-tiny", {}), ("default", NARROW)])
def test_a_killed_run_ends_with_the_same_weights(recipe, sizes, dataset, tmp_path):
    changes = QUICK | sizes | {"steps": 12, "optimizer.name": "soap", "machine.checkpoint_seconds": 0}
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    with subprocess.Popen(
        [*COMMAND, "train", recipe, "--data", dataset.path, "--out", tmp_path / "killed", "--device", "cpu", *options]
    ) as process:
        while not (tmp_path / "killed/model.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.03)
        process.kill()
    assert 0 < load_model(tmp_path / "killed/model.safetensors").card.step < 12
    assert_same_weights(
        *(train(recipe, dataset, tmp_path / name, device="cpu", **changes) for name in ("killed", "alone"))
    )


def test_two_processes_give_the_gradients_of_one(dataset, tmp_path):
    # With no momentum or decay, one step moves each weight by the rate times its gradient.
    changes = {"steps": 1, "freeze_norm": "true", "batch.people": 3, "batch.walks": 2, "batch.frames": 2}
    changes |= {"optimizer.name": "sgd", "optimizer.weight_decay": 0, "optimizer.learning_rate": 1}
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    job = [
        "-m",
        "gaitfuse",
        "train",
        "gaitcsf-lite",
        "--data",
        dataset.path,
        "--out",
        tmp_path / "two",
        "--device",
        "cpu",
    ]
    printed = subprocess.run([*launcher, *job, *options], check=True, stdout=subprocess.PIPE, text=True).stdout
    one = flat(train("gaitcsf-lite", dataset, tmp_path / "one", device="cpu", **changes))
    start = flat(train("gaitcsf-lite", dataset, tmp_path / "start", **changes | {"optimizer.learning_rate": 1e-30}))
    assert printed.split() == [str(tmp_path / "two/model.safetensors")]
    assert relative_error(flat(printed.strip()) - start, one - start) < 1e-3


@pytest.mark.parametrize("recipe", ["gaitcsf-tiny", "gaitmaff-tiny"])
def test_recomputing_activations_changes_nothing(recipe, dataset, tmp_path):
    models = [
        load_model(train(recipe, dataset, tmp_path / str(on), device="cpu", **QUICK, machine={"recompute": on}))
        for on in (False, True)
    ]
    for (name, plain), recomputed in zip(models[0].state_dict().items(), models[1].state_dict().values(), strict=True):
        assert torch.equal(plain, recomputed) or name.endswith("num_batches_tracked")


def test_a_lasting_non_finite_loss_stops_the_run_and_says_why(dataset, cli, tmp_path):
    options = "--set", "steps=500", "--set", "optimizer.learning_rate=1e30"
    error = cli("train", "gaitcsf-lite", "--data", dataset.path, "--out", tmp_path, *QUICK_OPTIONS, *options).error
    assert "has not been finite since step 2" in error and "lower optimizer.learning_rate" in error
    assert not (tmp_path / "model.safetensors").exists()


def test_one_bad_batch_changes_nothing(dataset):
    plan, trainer = start_training(load_recipe("gaitcsf-tiny", QUICK), dataset)

    def state():
        return {name: value.clone() for name, value in (trainer.model.state_dict() | trainer.state()).items()}

    before, batch = state(), plan.batches.at(0)
    batch.clips[0, 0, 0, 0, 0] = float("inf")
    assert not torch.tensor(trainer.step(batch, 0.1)["loss"]).isfinite()
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


def test_logs_and_validation_on_held_out_people(dataset, tmp_path, caplog):
    with caplog.at_level("INFO", "gaitfuse"):
        model = train("gaitcsf-tiny", dataset, tmp_path, **QUICK, validation={"every": 2, "people": 2})
    people = {walk.person: [other for other in dataset if other.person == walk.person] for walk in dataset}
    assert sum(load_model(model).card.was_trained_on(*person) for person in people.items()) == 3
    assert "step 2: rank-1 same-view" in caplog.text
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in logs.Scalars("train/triplet")] == [1, 3]
    assert [event.step for event in logs.Scalars("validation/cross-view/rank1")] == [2]


def test_scores_come_with_all_that_bears_on_them(cli, tmp_path):
    dataset = simulate_dataset(tmp_path / "data", 3, test_people=0)
    index = dataset.path / "index.jsonl"
    index.write_text(index.read_text().replace('"train"', '""'))  # no split
    with pytest.warns(GaitfuseWarning, match="a batch has 3 people"):
        model = train("gaitcsf-tiny", dataset.path, tmp_path / "run", steps=2)
    printed = cli("evaluate", model, "--data", dataset.path).out
    for fact in (
        "protocol: cross-view",
        "3 simulated people",
        "step 2 of 2",
        "batch.people = 3 (recipe: 24)",
        "trained on 3 of these 3",
    ):
        assert fact in printed
    assert printed.split("same-view")[1].split()[0] == "45"  # probes


def test_fresh_frames_scenes_can_be_learnt():
    recipe = load_recipe(
        "default",
        NARROW | {"steps": 60, "mesh_share": 0, "batch.people": 8, "batch.frames": 4},
    )
    plan, trainer = start_training(recipe, None)
    losses = [trainer.step(plan.batches.at(step), recipe.learning_rate(step)) for step in range(60)]
    assert sum(each["scenes"] for each in losses[-10:]) / 10 < 0.95  # unrelated targets would stay at 1


def test_the_simulated_stream_needs_no_data(tmp_path):
    first, again = (train("default", None, tmp_path / name, device="cpu", **QUICK) for name in "ab")
    assert_same_weights(first, again)
    with pytest.raises(GaitfuseError, match="`data`"):
        train("gaitcsf-lite", None, tmp_path / "c")


@pytest.mark.parametrize("study", list_shipped("studies"))
def test_every_study_s_variants_fit_the_paper_s_recipe_and_the_tiny_one(study):
    content = read_toml(study, "studies")
    for recipe in (f"{content['family']}-tiny", f"{content['family']}-gait3d"):
        variants = {
            (str(load_recipe(recipe, each.get("set")).decisive_keys()), each.get("keypoint_noise"))
            for each in content["variants"]
        }
        assert len(variants) == len(content["variants"])


def test_a_study_tells_apart_variants_that_differ_only_with_few_people(dataset, tmp_path):
    variants = '[[variants]]\nname = "a"\n[[variants]]\nname = "b"\nset.loss.cross_entropy = 1'
    study = write(tmp_path / "study.toml", f'title = "Mine"\nrecipe = "gaitcsf-lite"\n{variants}')
    assert len(plan_study(study, dataset, tmp_path, seeds=1).runs()) == 2


def test_a_study_s_table_names_no_person(dataset, tmp_path):
    noted = Dataset(dataset.path)
    noted.header = noted.header.model_copy(update={"notes": ("1 people are not in split.json: Zoe",)})
    study = write(tmp_path / "study.toml", 'title = "Mine"\nrecipe = "gaitcsf-tiny"\n[[variants]]\nname = "a"')
    with pytest.warns(GaitfuseWarning, match="Zoe"):
        method = ablate(study, noted, tmp_path, QUICK, seeds=1)["method"]
    assert "import gave warnings" in method and "Zoe" not in method


def test_a_study_trains_resumes_and_tabulates(dataset, cli, tmp_path):
    def run_study(study):
        return cli(
            "ablate", study, "--data", dataset.path, "--out", tmp_path, "--seeds", 2, *QUICK_OPTIONS, "--json"
        ).json

    table = run_study("gaitmaff-wffm")
    assert table == json.loads((tmp_path / "gaitmaff-wffm.json").read_text())
    assert "3 simulated people" in table["method"]
    runs = sorted((tmp_path / "runs").iterdir())
    scores = {evaluate(Path(run), dataset)["scores"]["same-view"]["rank1"] for run in runs}
    assert scores == {seed for variant in table["variants"] for seed in variant["rank1"]["same-view"]["seeds"]}
    plain, wffm = table["variants"]
    assert table["reference"] == "WFFM" and not wffm["over_reference"]
    assert table["gei"]["cross-view"] == evaluate("gei", dataset)["scores"]["cross-view"]["rank1"]
    for key, baseline in (
        ("over_reference", wffm["rank1"]["cross-view"]["mean"]),
        ("over_gei", table["gei"]["cross-view"]),
    ):
        difference = plain[key]["cross-view"]
        assert difference["value"] == pytest.approx(plain["rank1"]["cross-view"]["mean"] - baseline, abs=0.01)
        assert difference["low"] < difference["value"] < difference["high"]
    noise = run_study("gaitmaff-noise")["variants"]
    assert len(runs) == 4 and sorted((tmp_path / "runs").iterdir()) == runs
    assert noise[0]["scores"] == table["variants"][1]["scores"] != noise[-1]["scores"]
