"""Networks from names."""

from collections.abc import Callable
from typing import Any

from gaitfuse.models.base import GaitModel
from gaitfuse.models.baselines import Baseline
from gaitfuse.models.card import ModelCard
from gaitfuse.models.config import BaselineConfig, GaitCSFConfig, GaitMAFFConfig, model_config
from gaitfuse.models.gaitcsf import GaitCSF
from gaitfuse.models.gaitmaff import GaitMAFF

_NETWORKS: dict[type, Callable[[Any], GaitModel]] = {
    GaitMAFFConfig: GaitMAFF,
    GaitCSFConfig: GaitCSF,
    BaselineConfig: Baseline,
}


def create_model(name: str, /, **overrides: Any) -> GaitModel:
    """An untrained network from `list_models()`. Overrides are fields of its config."""
    return build(ModelCard(name=name, architecture=model_config(name, overrides).model_dump(mode="json")))


def build(card: ModelCard) -> GaitModel:
    model = _NETWORKS[type(card.config)](card.config)
    model.card = card
    return model
