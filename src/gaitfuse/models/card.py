"""A model file's metadata: enough to rebuild the network, feed it and judge its scores."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import NonNegativeFloat, model_validator

from gaitfuse.models.migration import migrate_card
from gaitfuse.models.spec import ModelSpec
from gaitfuse.settings import Settings
from gaitfuse.walk import Alignment, Walk

METADATA_KEY = "gaitfuse"
REDACTED = "(a file)"


def walk_digests(walk: Walk) -> set[str]:
    """For each modality, a digest of the walk's first, middle and last frames. Only the walk itself reproduces it."""
    samples = (getattr(walk, name)[[0, len(walk) // 2, -1]] for name in walk.modalities)
    return {hashlib.sha256(frames.tobytes()).hexdigest()[:16] for frames in samples if frames.any()}


def redact_paths(value: Any, key: str = "") -> Any:
    """A recipe, or its changes, without the file that `init` names or any other path."""
    if isinstance(value, Mapping):
        return {name: redact_paths(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_paths(item, key) for item in value]
    if not isinstance(value, str) or key == "model":
        return value
    return REDACTED if (key == "init" and value != "default") or "/" in value or "\\" in value else value


class Threshold(Settings):
    """The distance between a stranger and an enrolled person, as a log-normal distribution."""

    centre: float
    spread: NonNegativeFloat
    """The mean and the deviation of the logarithm of that distance."""


class ModelCard(Settings):
    format_version: int = 2
    name: str
    architecture: dict[str, Any]
    """Every setting, so that a later change of a default cannot alter a stored model."""
    spec: ModelSpec
    version_1_architecture: dict[str, Any] | None = None
    """As a file of format version 1 spelt it. That decides the model's fingerprint, which galleries have stored."""
    alignment: Alignment | None = None
    """Of the silhouettes that it was trained on."""
    thresholds: dict[str, Threshold] = {}
    """For each `Walk.kind` of probe."""
    step: int = 0
    recipe_name: str | None = None
    recipe: dict[str, Any] = {}
    changes: dict[str, tuple[Any, Any]] = {}
    """Where the run differed from its recipe: the recipe's value, then the run's."""
    training_walks: tuple[str, ...] = ()
    """The `walk_digests` of one walk of each training person."""
    people: tuple[str, ...] = ()
    """Version 1's digests of the training people's names. Guessing reverses them, so they are never written."""
    dataset: str | None = None
    """The training set's fingerprint."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        return migrate_card(values) if isinstance(values, Mapping) and values.get("format_version") == 1 else values

    def updated(self, **changes: Any) -> "ModelCard":
        if changes.get("architecture", self.architecture) != self.architecture:
            changes["version_1_architecture"] = None
        return ModelCard.model_validate(self.model_dump() | changes)

    def redacted(self) -> "ModelCard":
        """The card as it may be shared: with nothing that reveals a training person's name, or a path."""
        return self.updated(people=(), recipe=redact_paths(self.recipe), changes=redact_paths(self.changes))

    def was_trained_on(self, person: str, walks: Iterable[Walk]) -> bool:
        """Whether a person, given with all their walks, was among the training people."""
        if hashlib.sha256(person.encode()).hexdigest()[:12] in self.people:
            return True
        return bool(self.training_walks) and any(walk_digests(walk).intersection(self.training_walks) for walk in walks)
