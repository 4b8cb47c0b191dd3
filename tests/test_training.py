import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, QUICK, QUICK_OPTIONS, relative_error, write
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitfuse import GaitfuseError, create_model, evaluate, train
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.models.file import load_model, save_model
from gaitfuse.training.distributed import Distributed
from gaitfuse.training.plan import make_plan
from gaitfuse.training.recipe import list_shipped, load_recipe, read_toml
from gaitfuse.training.trainer import Trainer


def flat(path):
    return torch.cat([weight.detach().flatten() for weight in load_model(path).parameters()])


def assert_same_weights(one, other):
    one, other = load_file(one), load_file(other)
    assert one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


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
        "steps = = 3": "is not valid TOML",
    }.items():
        with pytest.raises(GaitfuseError, match=f"mine.toml.*{message}"):
            load_recipe(write(tmp_path / "mine.toml", text))


def test_training_learns_people_it_never_saw(tmp_path):
    dataset = simulate_dataset(tmp_path / "data", 90, test_people=30)
    model = train("demo", dataset, tmp_path / "run", steps=200, architecture={"inputs": "silhouettes"})
    trained, gei = (evaluate(each, dataset)["scores"]["cross-view"]["rank1"] for each in (model, "gei"))
    assert trained >= 1.5 * gei


@pytest.mark.parametrize("recipe", ["gaitcsf-lite", "gaitmaff-tiny", "default"])
def test_a_killed_run_ends_with_the_same_weights(recipe, dataset, tmp_path):
    changes = QUICK | {"steps": 30, "machine.checkpoint_seconds": 0}
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    with subprocess.Popen(
        [*COMMAND, "train", recipe, "--data", dataset.path, "--out", tmp_path / "killed", "--device", "cpu", *options]
    ) as process:
        while not (tmp_path / "killed/model.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.15)
        process.kill()
    assert 0 < load_model(tmp_path / "killed/model.safetensors").card.step < 30
    assert_same_weights(
        *(train(recipe, dataset, tmp_path / name, device="cpu", **changes) for name in ("killed", "alone"))
    )


def test_two_processes_give_the_gradients_of_one(dataset, tmp_path):
    # With no momentum or decay, one step moves each weight by the rate times its gradient.
    changes = {"steps": 1, "freeze_norm": "true", "batch.people": 3, "batch.walks": 2, "batch.frames": 2}
    changes |= {"optimizer.weight_decay": 0, "optimizer.learning_rate": 1, "optimizer.milestones": []}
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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("recipe", ["gaitcsf-lite", "gaitmaff-lite"])
def test_mixed_precision_on_a_gpu_follows_the_cpu(recipe, dataset):
    losses = []
    for world in (Distributed(torch.device(name)) for name in ("cpu", "cuda")):
        plan = make_plan(recipe, load_recipe(recipe), load_recipe(recipe, QUICK), dataset, world)
        trainer = Trainer(plan.model, plan.recipe, 5, world)
        losses.append([trainer.step(plan.batches.at(step), 0.001)["loss"] for step in range(3)])
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


def test_a_lasting_non_finite_loss_stops_the_run_and_says_why(dataset, cli, tmp_path):
    options = "--set", "steps=500", "--set", "optimizer.learning_rate=1e30"
    error = cli("train", "gaitcsf-lite", "--data", dataset.path, "--out", tmp_path, *QUICK_OPTIONS, *options).error
    assert "has not been finite since step 2" in error and "lower optimizer.learning_rate" in error
    assert not (tmp_path / "model.safetensors").exists()


def test_one_bad_batch_changes_nothing(dataset):
    recipe, world = load_recipe("gaitcsf-tiny", QUICK), Distributed(torch.device("cpu"))
    plan = make_plan("", recipe, recipe, dataset, world)
    trainer, batch = Trainer(plan.model, recipe, 5, world), plan.batches.at(0)
    before = {name: value.clone() for name, value in trainer.state().items() if value.is_floating_point()}
    batch.clips[0, 0, 0, 0, 0] = float("inf")
    assert not torch.tensor(trainer.step(batch, 0.1)["loss"]).isfinite()
    assert all(torch.equal(value, trainer.state()[name]) for name, value in before.items())


def test_logs_and_validation_on_held_out_people(dataset, tmp_path, capsys):
    model = train("gaitcsf-tiny", dataset, tmp_path, **QUICK, validation={"every": 2, "people": 2})
    assert len(load_model(model).card.people) == 3
    assert "step 2: rank-1 same-view" in capsys.readouterr().err
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in logs.Scalars("train/triplet")] == [1, 3]
    assert [event.step for event in logs.Scalars("validation/cross-view/rank1")] == [2]


def test_a_run_goes_on_only_as_itself(dataset, tmp_path):
    train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK)
    with pytest.raises(GaitfuseError, match="seed was 0, not 1"):
        train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK, seed=1)
    with pytest.raises(GaitfuseError, match="on other data"):
        train("gaitcsf-tiny", simulate_dataset(tmp_path / "other", 4), tmp_path / "run", **QUICK)
    assert load_model(train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK | {"steps": 5})).card.step == 5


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
        "batch.people = 3 (recipe: 16)",
        "trained on 3 of these 3",
    ):
        assert fact in printed
    assert printed.split("same-view")[1].split()[0] == "45"  # probes


def test_fine_tuning_starts_from_the_given_model(dataset, model_file, tmp_path):
    tuned = train("gaitmaff-lite", dataset, tmp_path, **QUICK, init=model_file, optimizer={"learning_rate": 1e-6})
    assert 0 < relative_error(flat(tuned), flat(model_file)) < 1e-4


def test_a_run_keeps_its_architecture_when_its_first_model_changes(dataset, tmp_path):
    def tune(**fields):
        save_model(create_model("gaitcsf-lite", **fields), tmp_path / "init.safetensors")
        return load_model(train("gaitcsf-lite", dataset, tmp_path / "run", **QUICK, init=tmp_path / "init.safetensors"))

    assert tune().card == tune(mirror=True).card
    with pytest.raises(GaitfuseError, match="does not fit"):
        tune(embedding=16)


def test_fresh_frames_scenes_can_be_learnt():
    recipe = load_recipe("default", {"steps": 60, "batch.people": 8, "architecture.inputs": "silhouettes"})
    plan = make_plan("default", recipe, recipe, None, world := Distributed(torch.device("cpu")))
    trainer = Trainer(plan.model, recipe, 0, world)
    losses = [trainer.step(plan.batches.at(step), recipe.learning_rate(step)) for step in range(60)]
    assert sum(each["scenes"] for each in losses[-10:]) / 10 < 0.95  # unrelated targets would stay at 1


def test_the_stream_of_strangers_needs_no_data(tmp_path):
    first, again = (train("default", None, tmp_path / name, device="cpu", **QUICK) for name in "ab")
    assert_same_weights(first, again)
    with pytest.raises(GaitfuseError, match="--data"):
        train("gaitcsf-lite", None, tmp_path / "c")


@pytest.mark.parametrize("study", list_shipped("studies"))
def test_every_study_s_variants_fit_the_paper_s_recipe_and_the_tiny_one(study):
    content = read_toml(study, "studies")
    for recipe in (f"{content['family']}-tiny", f"{content['family']}-gait3d"):
        variants = {
            (load_recipe(recipe, each.get("set")).config, each.get("keypoint_noise")) for each in content["variants"]
        }
        assert len(variants) == len(content["variants"])


def test_a_study_trains_resumes_and_tabulates(dataset, cli, tmp_path):
    def ablate(study):
        return cli(
            "ablate", study, "--data", dataset.path, "--out", tmp_path, "--seeds", 2, *QUICK_OPTIONS, "--json"
        ).json

    table = ablate("gaitmaff-wffm")
    assert table == json.loads((tmp_path / "gaitmaff-wffm.json").read_text())
    assert "3 simulated people" in table["method"]
    runs = sorted((tmp_path / "runs").iterdir())
    scores = {evaluate(Path(run), dataset)["scores"]["same-view"]["rank1"] for run in runs}
    assert scores == {seed for variant in table["variants"] for seed in variant["rank1"]["same-view"]["seeds"]}
    noise = ablate("gaitmaff-noise")["variants"]
    assert len(runs) == 4 and sorted((tmp_path / "runs").iterdir()) == runs
    assert noise[0]["scores"] == table["variants"][1]["scores"] != noise[-1]["scores"]
