"""A researcher's own models, losses and augmentations in training."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import QUICK, QUICK_OPTIONS, write
from safetensors.torch import load_file
from torch import nn
from training_helpers import assert_same_weights, cancelled_at, start_training

from gaitfuse import GaitfuseError, plugins, register_augmentation, register_loss, register_model, train
from gaitfuse.evaluation.protocols import PROTOCOLS
from gaitfuse.models.registry import MODELS
from gaitfuse.training.recipe import load_recipe
from gaitfuse.training.registry import AUGMENTATIONS, LOSSES

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    """What a test registers is gone after it."""
    for registry in (MODELS, PROTOCOLS, LOSSES.registry, AUGMENTATIONS.registry):
        monkeypatch.setattr(registry, "_entries", dict(registry._loaded()))


def test_the_example_runs_from_the_installed_wheel(wheel_command, dataset, cli, tmp_path):
    def run(*arguments):
        command = [*wheel_command, "--plugin", "attention.py", *map(str, arguments), "--data", dataset.path, "--json"]
        return json.loads(subprocess.check_output(command, cwd=folder))

    folder = shutil.copytree(EXAMPLES, tmp_path / "mine")
    options = *QUICK_OPTIONS, "--set", "validation.every=2"
    table = run("ablate", "attention-study.toml", "--out", "study", "--seeds", 1, *options)
    assert [list(variant["rank1"]) for variant in table["variants"]] == [["same clothes", "other clothes"]] * 3
    recipes = {path.parent: json.loads(path.read_text()) for path in folder.glob("study/runs/*/recipe.json")}
    (both,) = (
        path for path, recipe in recipes.items() if "center" in recipe["loss"] and len(recipe["architecture"]) == 1
    )
    assert len(recipes) == 3

    run("train", "attention.toml", "--out", both, *options, "--set", "steps=5")
    assert load_file(both / "checkpoint.safetensors")["objective.center_loss.centres"].any()
    result = run("evaluate", both, "--protocol", "outfits", "--set", "views=same")
    assert result["step"] == 5 and list(result["scores"]) == ["same clothes", "other clothes"]

    error = cli("evaluate", both, "--data", dataset.path).error
    assert "'attention' is not registered" in error and "plug-in" in error


def test_the_manual_quotes_the_example():
    quoted = re.findall(r"```py\n(.*?)```", (EXAMPLES.parent / "docs/extending.md").read_text("utf-8"), re.S)
    assert len(quoted) == 4 and all(block in (EXAMPLES / "attention.py").read_text("utf-8") for block in quoted)


def test_an_installed_package_s_entry_point_is_loaded(tmp_path, monkeypatch):
    source = "import gaitfuse\n@gaitfuse.register_loss('norm')\ndef norm(embeddings, labels, power: int = 2): ...\n"
    write(tmp_path / "my_installed_losses.py", source)
    write(tmp_path / "mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    write(tmp_path / "mine-1.0.dist-info/entry_points.txt", "[gaitfuse.plugins]\nmine = my_installed_losses\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_entry_points_loaded", False)
    assert load_recipe("gaitcsf-tiny", {"loss.norm": 0.5}).loss["norm"] == {"weight": 0.5, "power": 2}


class NoBuffers(nn.Module):
    """With dropout, a parameter that is never used, and one that is frozen."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(44), nn.Dropout(0.5), nn.Linear(44, 4))
        self.unused, self.frozen = nn.Linear(2, 2), nn.Parameter(torch.ones(4), requires_grad=False)

    def forward(self, silhouettes, maps):
        return self.frozen * self.layers(silhouettes.mean((1, 2))[:, ::16])


class OddBuffers(nn.Module):
    """On raw keypoints, with tied weights, a random constant, and buffers of other shapes and types."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight, self.projection = self.first.weight, torch.randn(3, 3)
        self.register_buffer("mask", torch.full((17, 17), -torch.inf).triu(1))
        self.register_buffer("scale", torch.tensor(1.0))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, silhouettes, keypoints):
        if self.training:
            self.calls += 1
            self.scale = 0.9 * self.scale + 0.1 * keypoints.std()
        joints = self.mask.softmax(1) @ keypoints.mean(1) / self.scale
        return self.second(self.first(joints @ self.projection).tanh())


class ProxyLoss(nn.Module):
    def __init__(self, classes: int, dim: int, noise: float = 0.1):
        super().__init__()
        self.proxies, self.noise = nn.Parameter(torch.randn(classes, dim)), noise * torch.rand(dim)

    def forward(self, embeddings, labels):
        noisy = embeddings.mean(1) + self.noise * torch.randn_like(embeddings[:, 0])
        return nn.functional.cross_entropy(noisy @ self.proxies.T, labels)


def own_recipe(tmp_path, module=NoBuffers, inputs="silhouettes"):
    register_model("mine", inputs)(module)
    return write(tmp_path / "mine.toml", 'model = "mine"\nsteps = 1\noptimizer.learning_rate = 0.001')


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "soap"])
@pytest.mark.parametrize(("module", "inputs"), [(NoBuffers, "silhouettes"), (OddBuffers, "raw_keypoints")])
def test_any_plain_module_trains_and_resumes_exactly(module, inputs, optimizer, dataset, tmp_path):
    register_loss("proxy")(ProxyLoss)
    recipe = own_recipe(tmp_path, module, inputs)
    changes = QUICK | {"steps": 7, "optimizer.name": optimizer, "loss.proxy": 1, "augment.flip": 0.5}
    with cancelled_at(4):
        train(recipe, dataset, tmp_path / "resumed", **changes, validation={"every": 3})
    halfway = load_file(tmp_path / "resumed/checkpoint.safetensors")
    for name in ("resumed", "unbroken"):
        train(recipe, dataset, tmp_path / name, **changes)
    assert_same_weights(*(tmp_path / name / "checkpoint.safetensors" for name in ("resumed", "unbroken")))
    final = load_file(tmp_path / "resumed/checkpoint.safetensors")
    trained = "objective.proxy_loss.proxies", "model.first.weight" if module is OddBuffers else "model.layers.2.weight"
    assert not any(torch.equal(halfway[name], final[name]) for name in trained)


def test_a_bad_batch_leaves_any_buffer_as_it_was(dataset, tmp_path):
    plan, trainer = start_training(load_recipe(own_recipe(tmp_path, OddBuffers, "raw_keypoints"), QUICK), dataset)
    batch = plan.batches.at(0)
    batch.clips[0] = float("nan")
    trainer.step(batch, 0.1)
    assert (plan.model.scale, plan.model.calls) == (1, 0)


def test_settings_reach_a_loss_and_an_augmentation_in_their_own_types(dataset, tmp_path):
    @register_augmentation("fill")
    def fill(clip, rng, values: tuple[float, float] = (0, 0)):
        clip.silhouettes[:] = sum(values) * isinstance(values, tuple)

    @register_loss("constant")
    def constant(embeddings, labels, margin: float = 1.0):
        return 0 * embeddings.sum() + margin, {"walks": len(labels)}

    changes = {"loss": {"triplet": 0, "cross_entropy": 0, "margin": 9, "constant": {"weight": 2, "margin": 3}}}
    changes |= {"augment.fill": 1, "augment.fill.values": [0.25, 0.5]}
    plan, trainer = start_training(load_recipe(recipe := own_recipe(tmp_path), QUICK | changes), dataset)
    assert (plan.batches.at(0).clips == 0.75).all()
    assert trainer.step(plan.batches.at(0), 0.1) == {"loss": 6, "constant": 3, "walks": 4}
    with pytest.raises(GaitfuseError, match=r"loss\.constant: margin: Input should be a valid number"):
        load_recipe(recipe, {"loss.constant": 1, "loss.constant.margin": "wide"})
    with pytest.raises(GaitfuseError, match=r"loss\.constant: has settings, but no weight"):
        load_recipe(recipe, {"loss.constant.margin": 2})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss.per_walk": 1}, "loss per_walk: must return a tensor of one number"),
        ({"augment.returning": 1}, "augmentation returning: must change the clip's arrays"),
        ({"loss.traits": 1}, "only simulated people have"),
        ({"simulate": True}, "loss.cross_entropy must be 0"),
        ({"simulate": True, "loss.cross_entropy": 0, "loss.scenes": 1}, "only a PooledModel gives"),
        ({"machine.recompute": True}, "knows no block of model mine"),
        ({"validation.protocol": "mine"}, "unknown protocol 'mine'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(changes, message, dataset, tmp_path):
    register_loss("per_walk")(lambda embeddings, labels: embeddings.sum((1, 2)))
    register_augmentation("returning")(lambda clip, rng: clip.images * 2)
    with pytest.raises(GaitfuseError, match=message):
        train(own_recipe(tmp_path), dataset, tmp_path / "run", **QUICK | changes)


@pytest.mark.parametrize(("name", "message"), [("triplet", "already registered"), ("margin", "another meaning")])
def test_a_loss_cannot_take_a_name_that_recipes_use(name, message):
    with pytest.raises(GaitfuseError, match=message):
        register_loss(name)(ProxyLoss)
