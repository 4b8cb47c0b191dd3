"""Cards and recipes of format version 1, in which GaitFlex was four flags on GaitCSF."""

from collections.abc import Mapping
from typing import Any

from gaitfuse.models.config import model_config

_FLAGS_OFF = {"either_input": False, "keypoint_weight": 1.0, "mirror": False, "unit_length": False}


def migrate_architecture(name: str, architecture: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Today's name and settings for the same network. The settings may be all of them, or only overrides."""
    if name not in ("gaitcsf", "gaitcsf-lite"):
        return name, dict(architecture)
    flags = {key: architecture.get(key, off) for key, off in _FLAGS_OFF.items()}
    others = {key: value for key, value in architecture.items() if key not in flags}
    if flags == _FLAGS_OFF:
        return name, others
    return "gaitflex", model_config(name, others).model_dump(mode="json") | flags


def migrate_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's nested table, for the same network. One that is up to date comes back equal."""
    if not isinstance(recipe.get("model"), str) or not isinstance(recipe.get("architecture"), Mapping):
        return dict(recipe)
    name, architecture = migrate_architecture(recipe["model"], recipe["architecture"])
    return {**recipe, "model": name, "architecture": architecture}


def migrate_card(card: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(card.get("name"), str) or not isinstance(card.get("architecture"), Mapping):
        return dict(card)  # damaged, which validation reports
    name, architecture = migrate_architecture(card["name"], card["architecture"])
    config, recipe = model_config(name, architecture), card.get("recipe", {})
    return {
        **card,
        "format_version": 2,
        "name": name,
        "architecture": config.model_dump(mode="json"),
        "spec": config.spec,
        "version_1_architecture": card["architecture"],
        "recipe": migrate_recipe(recipe) if isinstance(recipe, Mapping) else recipe,
    }
