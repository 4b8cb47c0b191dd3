"""A recipe: everything that decides a run, from TOML, with no key ignored."""

import math
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from gaitfuse.errors import GaitfuseError, get_choice, wrap_errors
from gaitfuse.files import PathLike, as_path
from gaitfuse.models.config import PRESETS, ModelConfig, model_config
from gaitfuse.settings import Settings
from gaitfuse.training.augment import Augmentation
from gaitfuse.training.sampling import Sampling


class Optimizer(Settings):
    name: Literal["sgd", "adamw", "soap"] = "sgd"
    learning_rate: PositiveFloat = 0.1
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0005
    milestones: tuple[PositiveFloat, ...] = ()
    """Steps at which the rate falls tenfold. One below 1 is a share of the run."""
    cosine: bool = False
    warmup: float = Field(0, ge=0, lt=1)
    """The share of the run over which the rate rises from zero."""
    fine_tuning: PositiveFloat = 0.1
    """The rate's factor in a run that starts from `init`."""


class Loss(Settings):
    triplet: NonNegativeFloat = 1.0
    cross_entropy: NonNegativeFloat = 1.0
    contrastive: NonNegativeFloat = 0.0
    traits: NonNegativeFloat = 0.0
    scenes: NonNegativeFloat = 0.0
    """The five weights. The last two are for reading what only the simulator knows: a person's build and gait from
    their embedding, and the view, the pose and the outfit from each frame's features."""
    margin: NonNegativeFloat = 0.2
    smoothing: float = Field(0.1, ge=0, lt=1)
    scale: PositiveFloat = 16.0
    temperature: PositiveFloat = 0.2


class Validation(Settings):
    every: NonNegativeInt = 500
    """Steps; 0 for never."""
    people: NonNegativeInt = 0
    """How many to hold out of training for it. With 0 it uses the test split, if there is one."""
    walks: int = Field(500, ge=4)
    """About how many, at most."""


class Machine(Settings):
    """How the run is carried out. These may change when it resumes."""

    precision: Literal["mixed", "float32"] = "mixed"
    """Mixed applies on GPUs."""
    compile: bool = True
    """Applies on GPUs that Triton supports."""
    recompute: bool = False
    """Activation checkpointing: a third more time for a fraction of the memory."""
    checkpoint_seconds: NonNegativeFloat = 20.0


class Recipe(Settings):
    model: str
    architecture: dict[str, Any] = {}
    init: str | None = None
    """A model to start from. Its architecture replaces the recipe's."""
    steps: int = Field(ge=1)
    seed: NonNegativeInt = 0
    simulate: bool = False
    """Train on an endless stream of simulated strangers. A data set then serves for validation only."""
    freeze_norm: bool = False
    batch: Sampling = Sampling()
    augment: Augmentation = Augmentation()
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    validation: Validation = Validation()
    machine: Machine = Machine()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _ = self.config
        if self.simulate and self.loss.cross_entropy:
            raise ValueError("simulated strangers never come twice, so loss.cross_entropy must be 0")
        if (self.loss.traits or self.loss.scenes) and not self.simulate:
            raise ValueError("loss.traits and loss.scenes are known for simulated people only, so they need simulate")
        if not (self.loss.triplet or self.loss.cross_entropy or self.loss.contrastive):
            raise ValueError("every loss has a weight of 0")
        return self

    @property
    def config(self) -> ModelConfig:
        return model_config(self.model, self.architecture)

    def learning_rate(self, step: int) -> float:
        """For the update that follows `step` finished ones."""
        settings = self.optimizer
        passed = sum(
            step >= (milestone * self.steps if milestone < 1 else milestone) for milestone in settings.milestones
        )
        rate = settings.learning_rate * 0.1**passed * (settings.fine_tuning if self.init else 1)
        rate *= (1 + math.cos(math.pi * step / self.steps)) / 2 if settings.cosine else 1
        return rate * min((step + 1) / max(settings.warmup * self.steps, 1), 1)

    def differences(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """By dotted key, this recipe's value and the other's, wherever that bears on the trained model."""
        own, others = (flatten_keys(recipe.model_dump(mode="json", exclude={"machine"})) for recipe in (self, other))
        keys = [key for key in own | others if key not in ("validation.every", "validation.walks")]
        if self.model == other.model:  # a field that is spelt out at its default is no difference
            for flat, recipe in ((own, self), (others, other)):
                flat |= flatten_keys(recipe.config.model_dump(mode="json"), "architecture.")
        return {key: (own.get(key), others.get(key)) for key in keys if own.get(key) != others.get(key)}


def flatten_keys(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flatten_keys(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def _nested(flat: Mapping[str, Any], source: object) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in flat.items():
        *tables, name = key.split(".")
        table = root
        for step in tables:
            table = table.setdefault(step, {})
            if not isinstance(table, dict):
                raise GaitfuseError(f"{source}: unknown key {key!r}")
        table[name] = str(value) if isinstance(value, Path) else value
    return root


def list_shipped(folder: str) -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in (files(__package__) / folder).iterdir())


def read_toml(name_or_path: PathLike, folder: str) -> dict[str, Any]:
    """One of the package's `recipes` or `studies` by name, or a file."""
    is_shipped = name_or_path in list_shipped(folder)
    file = files(__package__) / folder / f"{name_or_path}.toml" if is_shipped else as_path(name_or_path)
    if not file.is_file():
        raise GaitfuseError(
            f"{name_or_path}: is not a TOML file or one of the {folder} {', '.join(list_shipped(folder))}"
        )
    with wrap_errors(name_or_path, "is not valid TOML", OSError, ValueError):
        return tomllib.loads(file.read_text("utf-8-sig"))


def _settings(name_or_path: PathLike, depth: int = 0) -> dict[str, Any]:
    flat = flatten_keys(read_toml(name_or_path, "recipes"))
    if (base := flat.pop("extends", None)) is None:
        return flat
    if depth > 8:
        raise GaitfuseError(f"{name_or_path}: extends itself")
    return (
        _settings(base if base in list_shipped("recipes") else as_path(name_or_path).parent / str(base), depth + 1)
        | flat
    )


def load_recipe(name_or_path: PathLike, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Overrides are nested as the recipe is, or have dotted keys."""
    source = f"recipe {name_or_path}"
    settings, changes = _settings(name_or_path), flatten_keys(overrides or {})
    if changes.get("model", settings.get("model")) != settings.get("model"):  # another network has other fields
        fields = get_choice(PRESETS, str(changes["model"]), "model")[0].model_fields
        settings = {
            key: value
            for key, value in settings.items()
            if not key.startswith("architecture.") or key.partition(".")[2] in fields
        }
    return Recipe.parse(_nested(settings | changes, source), source)
