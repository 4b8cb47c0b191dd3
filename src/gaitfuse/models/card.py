"""What a model file says of itself: enough to rebuild the network, feed it and judge its scores."""

import hashlib
import math
from functools import cached_property
from statistics import NormalDist
from typing import Any

from pydantic import NonNegativeFloat

from gaitfuse.models.config import ModelConfig, model_config
from gaitfuse.settings import Settings
from gaitfuse.walk import Alignment

METADATA_KEY = "gaitfuse"
FALSE_NAMES = 0.03


def person_digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


class Threshold(Settings):
    """Where a match ends and "unknown" begins, from how far strangers lie from an enrolled person."""

    centre: float
    spread: NonNegativeFloat
    """The mean and the deviation of the logarithm of that distance."""

    def distance(self, people: int) -> float:
        """At which a stranger is given one of so many people's names with a chance of `FALSE_NAMES`."""
        return math.exp(self.centre + self.spread * NormalDist().inv_cdf(1 - (1 - FALSE_NAMES) ** (1 / people)))


class ModelCard(Settings):
    format_version: int = 1
    name: str
    architecture: dict[str, Any]
    """Every field of the config, so that a later change of a default cannot alter a stored model."""
    alignment: Alignment | None = None
    """Of the silhouettes that it was trained on."""
    thresholds: dict[str, Threshold] = {}
    """For each `Walk.kind` of probe."""
    step: int = 0
    recipe_name: str | None = None
    recipe: dict[str, Any] = {}
    changes: dict[str, tuple[Any, Any]] = {}
    """Where the run differed from its recipe: the recipe's value, then the run's."""
    people: tuple[str, ...] = ()
    """Digests of the training people's names, by which an evaluation can tell that it scores them."""
    dataset: str | None = None
    """The training set's fingerprint."""

    @cached_property
    def config(self) -> ModelConfig:
        return model_config(self.name, self.architecture)

    def updated(self, **changes: Any) -> "ModelCard":
        return ModelCard.model_validate(self.model_dump() | changes)
