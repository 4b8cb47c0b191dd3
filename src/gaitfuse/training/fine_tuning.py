"""The model that a run with `init` starts from."""

from typing import Any

import torch
from torch import nn

from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.models.building import build, card_of
from gaitfuse.models.card import ModelCard
from gaitfuse.models.devices import seeded
from gaitfuse.models.file import build_with_weights, model_tensors
from gaitfuse.models.migration import migrate_architecture
from gaitfuse.models.registry import resolve_architecture
from gaitfuse.training.keys import flatten_keys
from gaitfuse.training.recipe import Recipe


def apply_model_changes(pretrained: nn.Module, recipe: Recipe) -> nn.Module:
    """The pretrained weights in the model that the recipe asks for. A change that they do not allow is refused."""
    card = card_of(pretrained)
    name, architecture = _changed_model(card, recipe)
    if (name, architecture) == (card.name, card.architecture):
        return pretrained
    changed = card.updated(name=name, architecture=architecture)
    keys = ["model"] if name != card.name else [*model_differences(card, changed)]
    refusal = f"{format_list(keys)} cannot be changed with init {recipe.init}"
    model = build_with_weights(changed, model_tensors(pretrained), refusal)
    if name == card.name and (overwritten := _tensors_set_by_change(card, changed)):
        raise GaitfuseError(f"{refusal}: it gives the first value of {format_list(overwritten)}, which init replaces")
    return model


def model_differences(before: ModelCard, after: ModelCard) -> dict[str, tuple[Any, Any]]:
    """By a recipe's dotted key, the one model's value and the other's."""
    old, new = (flatten_keys({"model": card.name, "architecture": card.architecture}) for card in (before, after))
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def _changed_model(card: ModelCard, recipe: Recipe) -> tuple[str, dict[str, Any]]:
    name = recipe.model or card.name
    inherited = card.architecture if name == card.name else {}
    name, architecture = migrate_architecture(name, inherited | recipe.architecture)
    return name, resolve_architecture(name, architecture)


def _tensors_set_by_change(before: ModelCard, after: ModelCard) -> list[str]:
    """Those that differ between two new models from one seed."""
    versions = []
    for card in (before, after):
        with seeded(0, torch.device("cpu")):
            versions.append(model_tensors(build(card.name, card.architecture)))
    old, new = versions
    return [name for name in old if name in new and not torch.equal(old[name], new[name])]
